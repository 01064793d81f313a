/* The rounded value of a pair of short finite rows, by one thread. A `Pair` gives the two elements
 * of each of `cols` columns as a double2. There are at most RF_CARRY_INTERVAL.
 *
 * As in refine.cuh, an f32 result is tried in plain f64 and then doubled, and an f64 result
 * doubled. The bounds are those of exact/refine.h and exact/pair.h, with sizes and grains that are
 * gathered along with the terms. */
#ifndef RF_CUDA_SEARCH_KERNELS_SHORT_ROWS_CUH
#define RF_CUDA_SEARCH_KERNELS_SHORT_ROWS_CUH

#include "cuda/runtime/kernels/common.cuh"
#include "cuda/search/kernels/short_rows.h"
#include "exact/exact_pair.h"
#include "exact/pair_sums.h"
#include "exact/product_gaps.h"

RF_INLINE bool rf_precedes(rf_neighbour a, rf_neighbour b) {
    return rf_ranks_before(a.score, a.index, b.score, b.index);
}

RF_INLINE void rf_store_neighbour(const rf_pairs_job &job, int64_t place, rf_neighbour found) {
    const int64_t index = found.index == RF_NO_ROW_INDEX ? RF_NO_INDEX : found.index;
    rf_store_neighbour(&job, place, rf_entry_of(found.score, 0, index, false));
}

RF_INLINE rf_metric_traits rf_squared_differences() {
    return rf_traits_with(RF_TERM_SQUARED_DIFFERENCE, RF_STEP_NONE);
}

/* Calls use(x, y) on each column. BATCH of them are loaded at a time, and the last batch is filled
 * with zeros, which add nothing to any metric and round nothing. */
template <int BATCH, typename Pair, typename Use>
RF_INLINE void rf_for_columns(Pair pair, int cols, Use use) {
#pragma unroll 1
    for (int first = 0; first < cols; first += BATCH) {
        double2 x[BATCH];
#pragma unroll
        for (int n = 0; n < BATCH; n++)
            x[n] = n == 0 || first + n < cols ? pair(first + n) : double2{};
#pragma unroll
        for (const double2 both : x)
            use(both.x, both.y);
    }
}

/* A kind of pair may ask for more, where the registers are worth it. */
template <typename Pair> constexpr int RF_COLUMN_BATCH = 1;

/* A sum of products or of squared differences. */
template <bool DOUBLED> class rf_short_sum {
    rf_ball sum = {};
    double sizes = 0, grain = rf_infinity(); /* which divides every term that is not zero */

  public:
    __device__ void add(rf_term_kind term, double x, double y) {
        rf_add_term(&sum, term, x, y, DOUBLED);
        if (term == RF_TERM_PRODUCT) {
            sizes = fma(fabs(x), fabs(y), sizes);
            grain = rf_lesser(rf_grain(x) * rf_grain(y), grain);
        } else {
            const double finer = rf_lesser(rf_grain(x), rf_grain(y));
            sizes = sum.hi;
            grain = x == y ? grain : rf_lesser(finer * finer, grain);
        }
    }

    /* A squared difference counts as three terms. That covers its own roundings, and the 2 u of it
     * that it adds to the sizes in a low word. Plain sums are of f32 data, which cannot underflow.
     */
    __device__ rf_ball close(rf_term_kind term, int cols, bool wide) const {
        const double depth = term == RF_TERM_PRODUCT ? cols : 3 * cols;
        if (!DOUBLED)
            return rf_ball_of(sum.hi, 0, rf_sum_error(sizes, depth, false));
        const rf_ball ball =
            rf_ball_normalise(rf_ball_of(sum.hi, sum.lo, rf_dot_radius(sizes, grain, depth, true)));
        return wide ? ball : rf_ball_flatten(ball);
    }
};

template <bool DOUBLED, typename Pair>
RF_INLINE rf_rounded rf_combine_short(Pair pair, int cols, bool wide, rf_metric_traits metric) {
    rf_combined all = {};
    rf_for_columns<DOUBLED ? 1 : RF_COLUMN_BATCH<Pair>>(
        pair, cols, [&](double x, double y) { rf_combine(metric, &all, x, y, DOUBLED); });
    return rf_round_combined(metric, all, cols, DOUBLED, wide);
}

/* `sums` is a constant, and `root` the one last step that it leaves out. */
template <bool DOUBLED, typename Pair>
RF_INLINE rf_rounded rf_add_short(Pair pair, int cols, bool wide, bool root,
                                  rf_metric_traits sums) {
    rf_short_sum<DOUBLED> both, left, right;
    rf_for_columns<DOUBLED ? 1 : RF_COLUMN_BATCH<Pair>>(pair, cols, [&](double x, double y) {
        both.add(sums.term, x, y);
        left.add(RF_TERM_PRODUCT, x, x);
        right.add(RF_TERM_PRODUCT, y, y);
    });
    const rf_ball sum = both.close(sums.term, cols, wide);
    if (sums.term == RF_TERM_SQUARED_DIFFERENCE)
        return rf_ball_round(root ? rf_ball_sqrt(sum, wide) : sum, wide);
    return rf_finish(rf_formula_of(sums), wide, sum, left.close(RF_TERM_PRODUCT, cols, wide),
                     right.close(RF_TERM_PRODUCT, cols, wide), 0, 0);
}

template <bool DOUBLED, typename Pair>
RF_COLD rf_rounded rf_short_moments(rf_metric metric, Pair pair, int cols, bool wide) {
    rf_pair_sums sums = {};
    rf_for_columns<DOUBLED ? 1 : RF_COLUMN_BATCH<Pair>>(pair, cols, [&](double x, double y) {
        rf_add_elements(&sums, x, y, rf_moments_kind(), DOUBLED);
    });
    return rf_finish_moments(rf_traits(metric), sums.of, cols + 2, cols, DOUBLED, wide);
}

template <bool DOUBLED, typename Pair>
RF_INLINE rf_rounded rf_attempt_short(rf_metric metric, bool wide, Pair pair, int cols) {
    if (rf_needs_moments(metric))
        return rf_short_moments<DOUBLED>(metric, pair, cols, wide);
    RF_RETURN_WITH_OWN_TRAITS(metric, rf_combine_short<DOUBLED>, pair, cols, wide)
    return RF_WITH_SUMS_OF(rf_traits(metric), rf_add_short<DOUBLED>, pair, cols, wide,
                           rf_takes_root(metric));
}

/* If rows differ in one column alone, the root undoes the square. That difference is often on a tie
 * of f64, which no ball around a root settles, but which one subtraction rounds correctly. */
template <typename Pair>
RF_COLD rf_rounded rf_doubled_short(rf_metric metric, bool wide, Pair pair, int cols) {
    const rf_rounded result = rf_attempt_short<true>(metric, wide, pair, cols);
    if (result.settled || !wide || !rf_takes_root(metric))
        return result;
    int differing = 0;
    double difference = 0;
    for (int c = 0; c < cols; c++) {
        const double2 x = pair(c);
        differing += x.x != x.y;
        difference += fabs(x.x - x.y);
    }
    return {difference, differing <= 1};
}

template <typename Pair>
RF_COLD double rf_count_short(rf_metric metric, bool wide, Pair pair, int cols) {
    const rf_metric_traits traits = rf_traits(metric);
    rf_bit_counts counts = {};
    rf_for_columns<1>(pair, cols,
                      [&](double x, double y) { rf_count_elements(&counts, traits.packed, x, y); });
    return rf_round_bit_counts(traits, counts.differing, counts.either, wide);
}

/* Under a correlation, `pair` must give every column. */
template <typename Pair>
RF_INLINE rf_rounded rf_short_value(rf_metric metric, bool wide, Pair pair, int cols) {
    if (rf_counts_bits(metric))
        return {rf_count_short(metric, wide, pair, cols), true};
    const rf_rounded plain =
        wide ? rf_rounded{} : rf_attempt_short<false>(metric, false, pair, cols);
    return plain.settled ? plain : rf_doubled_short(metric, wide, pair, cols);
}

template <typename Pair>
RF_COLD double rf_exact_short(const rf_pairs_job &job, Pair pair, int cols,
                              rf_exact_workspace *workspace) {
    const rf_exact_pair sums = {job.metric, &workspace->superacc, workspace->totals};
    rf_exact_pair_clear(sums);
    for (int c = 0; c < cols; c++) {
        const double2 x = pair(c);
        rf_exact_pair_add(sums, x.x, x.y);
    }
    return rf_exact_pair_round(sums, job.type, cols, &workspace->scratch);
}

/* Sets the score of each `open` lane's pair. The whole warp calls this, and its lanes take turns.
 */
template <typename Pair>
RF_INLINE void rf_settle_short(const rf_queries &queries, bool open, Pair pair, int cols,
                               double &score) {
    for (unsigned lanes = __ballot_sync(RF_ALL_LANES, open); lanes; lanes &= lanes - 1) {
        if (rf_lane_index() == __ffs((int)lanes) - 1) {
            rf_exact_workspace *workspace = queries.workspaces + rf_grid_thread() / RF_WARP;
            score =
                rf_score(queries.job.metric, rf_exact_short(queries.job, pair, cols, workspace));
            rf_count_fallbacks(queries.status, 1);
        }
        __syncwarp();
    }
}

/* An element of a dense matrix. */
RF_INLINE double rf_dense_element(const rf_matrix &x, int64_t row, int col) {
    return rf_load(x.data, x.type, row * x.row_stride + col * x.col_stride);
}

/* Rows of the job's dense matrices. */
struct rf_stored_pair {
    const rf_pairs_job *job;
    int64_t i, j;

    __device__ double2 operator()(int col) const {
        return {rf_dense_element(job->a, i, col), rf_dense_element(job->b, j, col)};
    }
};

#endif
