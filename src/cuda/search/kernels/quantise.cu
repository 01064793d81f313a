/* Makes a panel's int8 or f16 copy by the recipe of exact/filter.h. A few lanes share a row, four
 * neighbouring columns to a lane, and read it twice: for its peak, then to quantise it. The
 * fine filter quantises the residual again, into a second plane. */
#include "cuda/search/kernels/filter.h"
#include "cuda/search/kernels/rows.cuh"

constexpr int WORD = 4;

struct centred_word {
    double z[WORD], centre[WORD];
};

/* From column `col` on, with zeros beyond the row's end. */
template <bool CENTRED, typename Row>
RF_INLINE centred_word read_word(const rf_quantise_arguments &args, const Row &row,
                                 rf_filter_standard standard, int col) {
    centred_word word = {};
#pragma unroll
    for (int k = 0; k < WORD; k++)
        if (col + k < (int)args.panel.x.cols) {
            word.centre[k] = CENTRED ? __ldg(args.centre + col + k) : 0;
            word.z[k] =
                rf_filter_centred(row.at(col + k) - standard.mean, standard.weight, word.centre[k]);
        }
    return word;
}

template <bool CENTRED, typename T>
RF_INLINE centred_word read_word(const rf_quantise_arguments &args, const rf_aligned_row<T> &row,
                                 rf_filter_standard standard, int col) {
    const float4 x = row.four(col);
    const double2 *halves = reinterpret_cast<const double2 *>(args.centre + col);
    const double2 low = CENTRED ? __ldg(halves) : double2{},
                  high = CENTRED ? __ldg(halves + 1) : double2{};
    centred_word word = {{x.x, x.y, x.z, x.w}, {low.x, low.y, high.x, high.y}};
#pragma unroll
    for (int k = 0; k < WORD; k++)
        word.z[k] = fma(word.z[k] - standard.mean, standard.weight, -word.centre[k]);
    return word;
}

/* Takes the nearest multiple of `step` off each of `rest`, and gives those multiples as bytes. */
RF_INLINE uint32_t take_multiples(double (&rest)[WORD], double step, double inverse,
                                  double &squares) {
    uint32_t bytes = 0;
#pragma unroll
    for (int k = 0; k < WORD; k++) {
        /* Adding the anchor rounds to a whole number and leaves that in the lowest bits. */
        constexpr double ANCHOR = 0x1.8p52;
        const double anchored = fma(rest[k], inverse, ANCHOR), multiple = anchored - ANCHOR;
        rest[k] = fma(-multiple, step, rest[k]);
        squares = fma(multiple, multiple, squares);
        bytes |= ((uint32_t)rf_bits(anchored) & 0xff) << 8 * k;
    }
    return bytes;
}

/* The same for the nearest f16 multiples, with 0 for subnormal ones. Only a double's upper word has
 * bits that an f16 keeps. A row that is out of range gets finite numbers too. */
RF_INLINE uint2 take_halves(double (&rest)[WORD], double step, double inverse) {
    constexpr uint32_t DROPPED = 10, REBIAS = (1023 - 15) << 20, LEAST = REBIAS + (1 << 20),
                       MOST = REBIAS + (30 << 20), SIGN = 1U << 31;
    uint32_t words[2] = {};
#pragma unroll
    for (int k = 0; k < WORD; k++) {
        const uint32_t upper = (uint32_t)(rf_bits(rest[k] * inverse) >> 32);
        const uint32_t size = ((upper & ~SIGN) + (1 << (DROPPED - 1))) >> DROPPED << DROPPED;
        const uint32_t kept = size - LEAST < MOST - LEAST ? size | (upper & SIGN) : 0;
        rest[k] = fma(-rf_from_bits((uint64_t)kept << 32), step, rest[k]);
        const uint32_t half = kept ? (size - REBIAS) >> DROPPED | (upper & SIGN) >> 16 : 0;
        words[k / 2] |= half << k % 2 * 16;
    }
    return {words[0], words[1]};
}

struct row_sums : rf_filter_sums {
    double fine; /* the second plane's squares */
};

/* With two planes, a product counts 2^fine_bits times for the first two, and once for each first
 * with the other second; so each scale takes the root of that. The product of the second planes,
 * whose lengths are f_a and f_b, is left out. It is at most f_a^2 |z_b| / (2 |z_a|) plus the same
 * the other way round, so each residual grows by f^2 / (2 |z|). */
RF_INLINE rf_filter_row row_of(const rf_quantise_arguments &args, float scale, row_sums sums) {
    const int fine_bits = args.format.fine_bits;
    if (sums.fine > 0) {
        const double step = (double)scale / (1 << fine_bits);
        const double residual =
            sqrt(sums.residue) + sums.fine * step * step / (2 * sqrt(sums.squares));
        sums.residue = residual * residual;
    }
    return rf_filter_row_of(args.frame, scale * (float)rf_power_of_two(-fine_bits / 2),
                            args.format.halves ? rf_half_filter_sums(sums, args.panel.x.cols)
                                               : sums);
}

/* The row's mean and weight. A correlation's take a pass of their own, and so does the weight of a
 * cosine without a summary. */
template <typename Row>
RF_INLINE rf_filter_standard standard_of(const rf_quantise_arguments &args, const Row &row,
                                         int64_t index, int cols) {
    const rf_cuda_panel &panel = args.panel;
    const bool less_mean = rf_subtracts_means(args.frame->metric);
    if (!rf_normalises(args.frame->metric))
        return {0, rf_filter_weight(args.frame, 0, 0)};
    if (panel.summaries && !less_mean)
        return {0, rf_filter_weight(args.frame, panel.summaries[index].squares.hi,
                                    panel.summaries[index].norm)};
    struct row_moments {
        double total, squares, sizes;
    } sums = {};
    const double first = less_mean && cols ? read_word<false>(args, row, {0, 1}, 0).z[0] : 0;
#pragma unroll 2
    for (int col = WORD * rf_row_lane(panel); col < cols; col += WORD * rf_row_lanes(panel))
        for (const double x : read_word<false>(args, row, {first, 1}, col).z)
            sums = {sums.total + x, fma(x, x, sums.squares), sums.sizes + fabs(x)};
    sums = rf_row_merge(panel, sums, [](row_moments a, row_moments b) {
        return row_moments{a.total + b.total, a.squares + b.squares, a.sizes + b.sizes};
    });
    if (less_mean)
        return rf_filter_standardise(args.frame, cols, first, sums.total, sums.squares, sums.sizes);
    return {0, rf_filter_weight(args.frame, sums.squares, sums.sizes)};
}

/* The whole block calls this. A row that is not `present` is read as having no columns. */
template <typename Row, bool HALVES>
RF_INLINE rf_filter_row quantise(const rf_quantise_arguments &args, int64_t index, bool present) {
    constexpr int BATCH = RF_ROW_BATCH < Row >> 1 ? 4 : 1, SIZE = HALVES ? 2 : 1;
    const rf_cuda_panel &panel = args.panel;
    const int64_t source = present ? rf_member_row(&panel, index) : 0;
    const Row row(panel.x, source);
    const int cols = present ? (int)panel.x.cols : 0, fine_bits = args.format.fine_bits;
    const int first = WORD * rf_row_lane(panel), step = WORD * rf_row_lanes(panel);
    const rf_filter_standard standard = standard_of(args, row, source, cols);

    /* A double's upper word orders as a float does. From 2^1017 up it is a NaN and is passed over,
     * but then the squares overflow, and the row is out of range. */
    float peak = 0;
#pragma unroll BATCH
    for (int col = first; col < cols; col += step)
        for (const double z : read_word<true>(args, row, standard, col).z)
            peak = fmaxf(peak, fabsf(rf_from_bits32((uint32_t)(rf_bits(z) >> 32))));
    peak = rf_row_merge(panel, peak, [](float a, float b) { return fmaxf(a, b); });
    const float scale = rf_filter_scale(rf_from_bits((uint64_t)rf_bits32(peak) << 32), args.levels);
    const double inverse = scale > 0 ? 1 / (double)scale : 0;
    const double fineness = 1 << fine_bits, fine_step = (double)scale * rf_power_of_two(-fine_bits);

    char *out = static_cast<char *>(panel.packed) + rf_packed_offset(args.format, index);
    const auto store = [&](int plane, int col, auto word) {
        const unsigned byte = (unsigned)col * SIZE;
        const int64_t slab = plane * args.format.slabs + (int)(byte / RF_SLAB_COLS);
        *reinterpret_cast<decltype(word) *>(out + slab * RF_STRIP_SLAB_BYTES +
                                            rf_slab_offset(0, (int)(byte % RF_SLAB_COLS))) = word;
    };

    /* The scale is within 2^-19 of peak / levels, so no size rounds beyond `levels`, nor in the
     * second plane beyond half the fineness. */
    row_sums sums = {};
    int col = first;
#pragma unroll BATCH
    for (; col < cols; col += step) {
        centred_word word = read_word<true>(args, row, standard, col);
#pragma unroll
        for (int k = 0; k < WORD; k++) {
            sums.squares = fma(word.z[k], word.z[k], sums.squares);
            sums.along = fma(word.z[k], word.centre[k], sums.along);
        }
        if constexpr (HALVES) {
            store(0, col, take_halves(word.z, scale, inverse));
        } else {
            double unused = 0;
            store(0, col, take_multiples(word.z, scale, inverse, unused));
            if (fine_bits)
                store(1, col, take_multiples(word.z, fine_step, inverse * fineness, sums.fine));
        }
        for (const double residual : word.z)
            sums.residue = fma(residual, residual, sums.residue);
    }
    for (; col < args.format.slabs * RF_SLAB_COLS / SIZE; col += step)
        for (int plane = 0; plane <= (fine_bits > 0); plane++)
            store(plane, col, std::conditional_t<HALVES, uint2, uint32_t>{});
    const auto add = [](row_sums a, row_sums b) {
        return row_sums{{a.squares + b.squares, a.along + b.along, a.residue + b.residue},
                        HALVES ? 0 : a.fine + b.fine};
    };
    sums = rf_row_merge(panel, sums, add);
    bool finite = true;
    if (rf_any_merging(panel, !rf_is_finite(sums.squares))) {
#pragma unroll 1
        for (col = first; col < cols; col += step)
            for (const double x : read_word<false>(args, row, {0, 1}, col).z)
                finite &= rf_is_finite(x);
        finite = rf_row_merge(panel, (int)finite, [](int a, int b) { return a & b; });
    }
    return present && finite ? row_of(args, scale, sums) : rf_filter_absent_row();
}

/* The grid covers the padded rows exactly. */
template <bool HALVES> RF_INLINE void quantise_rows(const rf_quantise_arguments &args) {
    const rf_cuda_panel &panel = args.panel;
    const int64_t index = rf_grid_thread() >> panel.lane_bits;
    rf_prefetch_row(panel, rf_member_row(&panel, index + args.rows_ahead));
    const auto of_kind = [&](auto kind) {
        return quantise<typename decltype(kind)::row, HALVES>(args, index, index < panel.x.rows);
    };
    const rf_filter_row row = rf_with_aligned_rows(
        panel.x, panel.x, of_kind, [&] { return rf_with_rows(panel.x, panel.x, of_kind); });
    if (rf_row_lane(panel) == 0)
        static_cast<rf_filter_row *>(panel.table)[index] = row;
}

RF_KERNEL(rf_pairs_quantise, RF_PAIRS_THREADS, 4, rf_quantise_arguments) {
    quantise_rows<false>(args);
}

RF_KERNEL(rf_pairs_quantise_halves, RF_PAIRS_THREADS, 3, rf_quantise_arguments) {
    quantise_rows<true>(args);
}
