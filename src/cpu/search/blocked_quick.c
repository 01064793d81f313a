/* The blocked engine's first attempt at short rows of floats: plain sums that stay in registers
 * until they are rounded, with a fixed relative margin. It settles neither a tie nor a product of
 * 0.
 *
 * Products of floats neither overflow nor underflow in f64. With n columns, and but for terms of
 * higher order, a dot product is off by at most n u |a| |b|, and a squared distance by (n + 2) u of
 * itself. A root halves that and adds u. A norm's inverse is off by (n / 2 + 2) u, so a cosine is
 * off by (2 n + 6) u. The ends of the interval round once more. So (n + 4) u of |a| |b| or of the
 * distance is enough, and twice that for a cosine. An element that is not finite makes an end NaN.
 */
#include "cpu/search/blocked.h"

enum { STEP = 4 }; /* rows of b whose additions overlap */

typedef int32_t lane_bits __attribute__((vector_size(sizeof(rf_lane_floats))));

/* Of a group of rows: their norms, or for a cosine the inverses. */
RF_INLINE rf_lane scales_of(const rf_lane *columns, int64_t cols, rf_metric_traits kind) {
    rf_lane squares = rf_splat(0);
    for (int64_t k = 0; k < cols; k++)
        squares = rf_multiply_add(columns[k], columns[k], squares);
    return kind.last_step == RF_STEP_NORMALISE ? 1.0 / rf_sqrt(squares) : rf_sqrt(squares);
}

typedef struct query_group {
    const rf_lane *columns;
    rf_lane scales, slack;
    rf_lane *values;
} query_group;

#define EACH_COLUMN RF_UNROLL for (int n = 0; n < count; n++)

/* For `count` columns from c on, in one vector of the others. Gives the lanes that all settled. */
RF_INLINE lane_bits round_columns(const workspace *work, query_group queries, int64_t c, int count,
                                  rf_metric_traits kind) {
    const int64_t cols = work->plan->b.cols;
    const double *y = others_at(work, c), *scales = (const double *)work->squares + c;
    rf_lane sums[STEP];
    EACH_COLUMN sums[n] = rf_splat(0);
    int64_t k = 0;
    do
        EACH_COLUMN {
            const rf_lane x = queries.columns[k], other = rf_splat(y[k * RF_LANES + n]);
            sums[n] = kind.term == RF_TERM_PRODUCT ? rf_multiply_add(x, other, sums[n])
                                                   : rf_multiply_add(x - other, x - other, sums[n]);
        }
    while (++k < cols);
    lane_bits settled = ~(lane_bits){0};
    EACH_COLUMN {
        const bool normalises = kind.last_step == RF_STEP_NORMALISE;
        const rf_lane value = normalises ? sums[n] * queries.scales * scales[n]
                              : kind.last_step == RF_STEP_ROOT ? rf_sqrt(sums[n])
                                                               : sums[n];
        const rf_lane margin = normalises ? 2.0 * queries.slack
                               : kind.term == RF_TERM_PRODUCT
                                   ? queries.slack * queries.scales * scales[n]
                                   : queries.slack * value;
        const rf_lane_floats low = rf_to_floats(value - margin),
                             high = rf_to_floats(value + margin);
        settled &= (low == high) & ((lane_bits)low == (lane_bits)high);
        queries.values[c + n] = rf_widen(high);
    }
    return settled;
}

RF_INLINE bool round_groups(workspace *work, const groups *all, rf_metric_traits kind) {
    const int step = RF_LANES < STEP ? RF_LANES : STEP;
    const int64_t cols = work->plan->b.cols, count = rf_lanes_for(rf_length(all->rows));
    const rf_range others = work->cols;
    lane_bits settled = ~(lane_bits){0};
    for (int64_t g = 0; g < count; g++) {
        query_group queries = {.columns = work->queries + (all->first + g) * cols,
                               .slack = rf_splat((double)(cols + 4) * RF_UNIT),
                               .values = all->values + g * others.end};
        if (kind.term == RF_TERM_PRODUCT)
            queries.scales = scales_of(queries.columns, cols, kind);
        int64_t c = others.first & -step;
        for (; c + step <= others.end; c += step)
            settled &= round_columns(work, queries, c, step, kind);
        for (; c < others.end; c++)
            settled &= round_columns(work, queries, c, 1, kind);
    }
    memset(all->open, 0, (size_t)(count * others.end));
    for (int lane = 0; lane < RF_LANES; lane++)
        if (!settled[lane])
            return false;
    return true;
}

void rf_measure_quickly(const workspace *work) {
    const rf_metric_traits metric = work->plan->traits;
    const int64_t cols = work->plan->b.cols;
    for (int64_t g = 0; g < rf_lanes_for(work->cols.end) && metric.term == RF_TERM_PRODUCT; g++)
        work->squares[g] = scales_of(work->others + g * cols, cols, metric);
}

bool rf_round_quickly(workspace *work, const groups *all) {
    if (work->plan->traits.last_step == RF_STEP_ROOT)
        return round_groups(work, all, rf_traits_with(RF_TERM_SQUARED_DIFFERENCE, RF_STEP_ROOT));
    return RF_WITH_SUMS_OF(work->plan->traits, round_groups, work, all);
}
