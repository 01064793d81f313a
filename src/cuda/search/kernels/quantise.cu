/* Makes a panel's int8 copy by the recipe of exact/filter.h. A few lanes share a row, four
 * neighbouring columns to a lane, and read it twice: for its peak, then to quantise it. The
 * fine filter quantises the residual again, into a second plane. */
#include "cuda/search/kernels/filter.h"
#include "cuda/search/kernels/rows.cuh"

constexpr int WORD = 4, CHUNK = RF_CORE_COLS;

struct centred_word {
    double z[WORD], centre[WORD];
};

/* From column `col` on, with zeros beyond the row's end. */
template <typename Row>
RF_INLINE centred_word read_word(const rf_quantise_arguments &args, const Row &row, double weight,
                                 int col) {
    centred_word word = {};
#pragma unroll
    for (int k = 0; k < WORD; k++)
        if (col + k < (int)args.panel.x.cols) {
            word.centre[k] = __ldg(args.centre + col + k);
            word.z[k] = rf_filter_centred(row.at(col + k), weight, word.centre[k]);
        }
    return word;
}

RF_INLINE centred_word read_word(const rf_quantise_arguments &args, const rf_aligned_row &row,
                                 double weight, int col) {
    const float4 x = row.four(col);
    const double2 *halves = reinterpret_cast<const double2 *>(args.centre + col);
    const double2 low = __ldg(halves), high = __ldg(halves + 1);
    centred_word word = {{x.x, x.y, x.z, x.w}, {low.x, low.y, high.x, high.y}};
#pragma unroll
    for (int k = 0; k < WORD; k++)
        word.z[k] = fma(word.z[k], weight, -word.centre[k]);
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

struct row_sums : rf_filter_sums {
    double fine; /* the second plane's squares */
};

/* With two planes, a product counts 2^fine_bits times for the first two, and once for each first
 * with the other second; so each scale takes the root of that. The product of the second planes,
 * whose lengths are f_a and f_b, is left out. It is at most f_a^2 |z_b| / (2 |z_a|) plus the same
 * the other way round, so each residual grows by f^2 / (2 |z|). */
RF_INLINE rf_filter_row row_of(const rf_quantise_arguments &args, float scale, row_sums sums) {
    if (sums.fine > 0) {
        const double step = (double)scale / (1 << args.fine_bits);
        const double residual =
            sqrt(sums.residue) + sums.fine * step * step / (2 * sqrt(sums.squares));
        sums.residue = residual * residual;
    }
    return rf_filter_row_of(args.frame, scale / (float)(1 << args.fine_bits / 2), sums);
}

/* The whole block calls this. A row that is not `present` is read as having no columns. */
template <typename Row>
RF_INLINE rf_filter_row quantise(const rf_quantise_arguments &args, int64_t index, bool present,
                                 double weight) {
    constexpr int BATCH = RF_ROW_BATCH < Row >> 1 ? 4 : 1;
    const rf_cuda_panel &panel = args.panel;
    const Row row(panel.x, present ? index : 0);
    const int cols = present ? (int)panel.x.cols : 0, width = (int)args.slabs * RF_SLAB_COLS;
    const int first = WORD * rf_row_lane(panel), step = WORD * rf_row_lanes(panel);

    double peak = 0;
#pragma unroll BATCH
    for (int col = first; col < cols; col += step)
        for (const double z : read_word(args, row, weight, col).z)
            peak = fabs(z) > peak ? fabs(z) : peak;
    peak = rf_row_merge(panel, peak, [](double a, double b) { return fmax(a, b); });
    const float scale = rf_filter_scale(peak, args.levels);
    const double inverse = scale > 0 ? 1 / (double)scale : 0;
    const double fineness = 1 << args.fine_bits, fine_step = (double)scale / fineness;

    /* The scale is within 2^-24 of peak / levels, so no size rounds beyond `levels`, nor in the
     * second plane beyond half the fineness. */
    row_sums sums = {};
    const int64_t plane = (int64_t)width * RF_TILE / WORD, planes = args.fine_bits ? 2 : 1;
    uint32_t *out = static_cast<uint32_t *>(panel.packed) + index / RF_TILE * planes * plane +
                    (first / CHUNK * RF_TILE + index % RF_TILE) * (CHUNK / WORD) +
                    first % CHUNK / WORD;
    int col = first;
#pragma unroll BATCH
    for (; col < cols; col += step, out += step * RF_TILE / WORD) {
        centred_word word = read_word(args, row, weight, col);
#pragma unroll
        for (int k = 0; k < WORD; k++) {
            sums.squares = fma(word.z[k], word.z[k], sums.squares);
            sums.along = fma(word.z[k], word.centre[k], sums.along);
        }
        double unused = 0;
        *out = take_multiples(word.z, scale, inverse, unused);
        if (args.fine_bits)
            out[plane] = take_multiples(word.z, fine_step, inverse * fineness, sums.fine);
        for (const double residual : word.z)
            sums.residue = fma(residual, residual, sums.residue);
    }
    for (; col < width; col += step, out += step * RF_TILE / WORD)
        out[0] = out[(planes - 1) * plane] = 0;
    const auto add = [](row_sums a, row_sums b) {
        return row_sums{{a.squares + b.squares, a.along + b.along, a.residue + b.residue},
                        a.fine + b.fine};
    };
    return row_of(args, scale, rf_row_merge(panel, sums, add));
}

/* The grid covers the padded rows exactly. */
RF_KERNEL(rf_pairs_quantise, RF_PAIRS_THREADS, 3, rf_quantise_arguments) {
    const rf_cuda_panel &panel = args.panel;
    const int64_t index = rf_grid_thread() >> panel.lane_bits;
    const rf_row_summary &summary = panel.summaries[rf_min(index, panel.x.rows - 1)];
    const bool present = index < panel.x.rows && !rf_is_nan(summary.norm);
    const double weight = rf_filter_weight(args.frame, summary.squares.hi, summary.norm);
    const auto of_kind = [&](auto kind) {
        return quantise<typename decltype(kind)::row>(args, index, present, weight);
    };
    const rf_filter_row row = rf_aligned_row::suits(panel.x)
                                  ? of_kind(rf_row_kind<rf_aligned_row>())
                                  : rf_with_rows(panel.x, panel.x, of_kind);
    if (rf_row_lane(panel) == 0)
        static_cast<rf_filter_row *>(panel.table)[index] = present ? row : rf_filter_absent_row();
}
