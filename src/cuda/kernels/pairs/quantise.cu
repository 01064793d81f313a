/* Makes a panel's int8 copy by the recipe of exact/filter.h. A few lanes share a row, four
 * neighbouring columns to a lane, and read it twice: for its peak, then to quantise it. */
#include "cuda/kernels/pairs/filter.h"
#include "cuda/kernels/pairs/rows.cuh"

constexpr int WORD = 4, CHUNK = 16;

struct centred_word {
    double z[WORD], centre[WORD];
    char *place; /* of its bytes */
};

/* The whole block calls this. A row that is not `present` is read as having no columns. */
template <typename Row>
RF_INLINE rf_filter_row quantise(const rf_quantise_arguments &args, int64_t index, bool present,
                                 double weight) {
    const rf_panel &panel = args.panel;
    const Row row(panel.x, present ? index : 0);
    const int64_t cols = present ? panel.x.cols : 0, width = args.slabs * RF_SLAB_COLS;
    char *out = static_cast<char *>(panel.packed) + index / RF_TILE * RF_TILE * width +
                index % RF_TILE * CHUNK;
    const auto walk = [&](auto use) {
        const auto load = [&](int64_t col) {
            centred_word word = {{}, {}, out + (col & -CHUNK) * RF_TILE + (col & (CHUNK - 1))};
#pragma unroll
            for (int k = 0; k < WORD; k++)
                if (col + k < cols) {
                    word.centre[k] = __ldg(args.centre + col + k);
                    word.z[k] = rf_filter_centred(row.at(col + k), weight, word.centre[k]);
                }
            return word;
        };
        rf_walk<(RF_ROW_BATCH<Row> + WORD - 1) / WORD, RF_ROW_AHEAD, WORD>(panel, row, width, load,
                                                                           use);
    };

    double peak = 0;
    walk([&](const centred_word &word) {
        for (const double z : word.z)
            peak = fabs(z) > peak ? fabs(z) : peak;
    });
    peak = rf_row_merge(panel, peak, [](double a, double b) { return fmax(a, b); });
    const float scale = rf_filter_scale(peak, args.levels);
    const double inverse = scale > 0 ? 1 / (double)scale : 0;

    rf_filter_sums sums = {};
    walk([&](const centred_word &word) {
        uint32_t bytes = 0;
#pragma unroll
        for (int k = 0; k < WORD; k++) {
            /* Adding the anchor rounds to a whole number and leaves that in the lowest bits. The
             * scale is within 2^-24 of peak / levels, so no size rounds beyond `levels`. */
            constexpr double ANCHOR = 0x1.8p52;
            const double z = word.z[k], anchored = fma(z, inverse, ANCHOR);
            const double residual = fma(ANCHOR - anchored, (double)scale, z);
            bytes |= ((uint32_t)rf_bits(anchored) & 0xff) << 8 * k;
            sums.squares = fma(z, z, sums.squares);
            sums.along = fma(z, word.centre[k], sums.along);
            sums.residue = fma(residual, residual, sums.residue);
        }
        if (word.place)
            *reinterpret_cast<uint32_t *>(word.place) = bytes;
    });
    const auto add = [](rf_filter_sums a, rf_filter_sums b) {
        return rf_filter_sums{a.squares + b.squares, a.along + b.along, a.residue + b.residue};
    };
    return rf_filter_row_of(args.frame, scale, rf_row_merge(panel, sums, add));
}

/* The grid covers the padded rows exactly. */
RF_KERNEL(rf_pairs_quantise, RF_PAIRS_THREADS, 3, rf_quantise_arguments) {
    const rf_panel &panel = args.panel;
    const int64_t index = rf_grid_thread() >> panel.lane_bits;
    const rf_row_summary &summary = panel.summaries[rf_min(index, panel.x.rows - 1)];
    const bool present = index < panel.x.rows && !rf_is_nan(summary.norm);
    const double weight = rf_filter_weight(args.frame, summary.squares.hi, summary.norm);
    const rf_filter_row row = rf_with_rows(panel.x, panel.x, [&](auto kind) {
        return quantise<typename decltype(kind)::row>(args, index, present, weight);
    });
    if (rf_row_lane(panel) == 0)
        static_cast<rf_filter_row *>(panel.table)[index] = present ? row : rf_filter_absent_row();
}
