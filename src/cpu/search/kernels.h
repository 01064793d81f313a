/* What the files that are compiled for each instruction set share. */
#ifndef RF_CPU_SEARCH_KERNELS_H
#define RF_CPU_SEARCH_KERNELS_H

#include "cpu/simd/lanes.h"

#include "cpu/search/engine.h"
#include "exact/pair.h"

#define rf_fetch RF_ISA(rf_fetch)
#define rf_nonzeros RF_ISA(rf_nonzeros)
#define rf_mark RF_ISA(rf_mark)
#define rf_refine RF_ISA(rf_refine)
#define rf_refine_doubled RF_ISA(rf_refine_doubled)
#define rf_refine_pairs RF_ISA(rf_refine_pairs)
#define rf_fetch_floats RF_ISA(rf_fetch_floats)
#define rf_fetch_columns RF_ISA(rf_fetch_columns)
#define rf_gather_columns RF_ISA(rf_gather_columns)
#define rf_grains RF_ISA(rf_grains)
#define rf_blocked_engine RF_ISA(rf_blocked_engine)
#define rf_blocked_csr_engine RF_ISA(rf_blocked_csr_engine)
#define rf_plain_engine RF_ISA(rf_plain_engine)
#define rf_argmin_engine RF_ISA(rf_argmin_engine)
#define rf_tree_engine RF_ISA(rf_tree_engine)
#define rf_find_origin RF_ISA(rf_find_origin)
#define rf_find_frame RF_ISA(rf_find_frame)
#define rf_direct_engine RF_ISA(rf_direct_engine)
#define rf_tiles_engine RF_ISA(rf_tiles_engine)
#define rf_sparse_engine RF_ISA(rf_sparse_engine)
#define rf_filter_engine RF_ISA(rf_filter_engine)
#define rf_terms_engine RF_ISA(rf_terms_engine)
#define rf_bits_engine RF_ISA(rf_bits_engine)
#define rf_equal_engine RF_ISA(rf_equal_engine)
#define rf_overlap_engine RF_ISA(rf_overlap_engine)

/* Rows are read this many columns at a time, so that no buffer grows with their length. */
enum { RF_SPAN = 256, RF_SPAN_LANES = RF_SPAN / RF_LANES };

/* Widens `count` elements of any matrix from (row, col) on, and pads the last vector with +0. */
void rf_fetch(const rf_matrix *x, int64_t row, int64_t col, int64_t count, rf_lane *out);

/* The same as floats, for a dense matrix whose elements floats hold, or are doubles to be rounded.
 * It may write to the end of a vector. */
void rf_fetch_floats(const rf_matrix *x, int64_t row, int64_t col, int64_t count, float *out);

/* Either of the two, for RF_F64 or RF_F32. Gives the buffer. */
RF_INLINE const char *rf_fetch_as(const rf_matrix *x, int64_t row, int64_t col, int64_t count,
                                  rf_type type, char *buffer) {
    if (type == RF_F64)
        rf_fetch(x, row, col, count, (rf_lane *)buffer);
    else
        rf_fetch_floats(x, row, col, count, (float *)buffer);
    return buffer;
}

/* Whether a dense matrix's rows can be read as one. */
RF_INLINE bool rf_rows_adjoin(const rf_matrix *x) {
    return x->col_stride == 1 && x->row_stride == x->cols;
}

/* Converts `count` such rows in one go, and points at each. */
RF_INLINE void rf_convert_rows(const rf_matrix *x, int64_t first, int count, rf_type type,
                               char *buffer, const char **found) {
    rf_fetch_as(x, first, 0, count * x->cols, type, buffer);
    for (int r = 0; r < count; r++)
        found[r] = buffer + r * x->cols * rf_type_size(type);
}

/* For each RF_LANES of some dense rows, a vector for each column. The last row fills spare lanes.
 */
void rf_fetch_columns(const rf_matrix *x, rf_range rows, rf_lane *out);

/* The same for any RF_LANES rows. */
void rf_gather_columns(const rf_matrix *x, const int64_t rows[RF_LANES], rf_lane *out);

/* The least rf_grain in each lane of some columns. */
RF_INLINE rf_lane rf_least_grains(const rf_lane *columns, int64_t count) {
    rf_lane least = rf_splat(rf_infinity());
    for (int64_t k = 0; k < count; k++)
        least = rf_smaller(rf_grain(columns[k]), least);
    return least;
}

/* The same for each of the first RF_LANES of some dense rows. The last fills spare lanes. */
rf_lane rf_grains(const rf_matrix *x, rf_range rows);

int64_t rf_nonzeros(const rf_matrix *x, int64_t row, int64_t *columns, void *values, rf_type type);

int64_t rf_mark(const rf_pairs_job *job, const void *values, int64_t count, double threshold,
                bool ties, uint64_t *marks);

/* The rounded value of row i of a with row j of b. */
double rf_refine(const rf_cpu_plan *plan, int64_t i, int64_t j);

/* The same, for a pair on which plain sums have failed already. */
double rf_refine_doubled(const rf_cpu_plan *plan, int64_t i, int64_t j);

typedef struct rf_pair {
    int64_t i, j;
} rf_pair;

/* The pairs that are worth refining together, and the most that rf_refine_pairs gathers. */
enum { RF_BATCH = 32, RF_WIDE_BATCH = 128 };

/* rf_refine for each pair, but faster. `values` has room for whole vectors. It does not poll for
 * cancelling between pairs. */
void rf_refine_pairs(const rf_cpu_plan *plan, const rf_pair *pairs, int64_t count, double *values);

/* Polls for cancelling now and then, as `count` pairs are refined after `done`. */
RF_INLINE bool rf_refining_interrupted(const rf_cpu_plan *plan, int64_t done, int64_t count) {
    const int64_t steps = rf_min(plan->b.cols, RF_POLL_STEPS) + 64;
    return plan->context->cancelling ||
           rf_interrupted_between(plan->context, done * steps, (done + count) * steps);
}

/* The `centring` of the tiles, and of the filter. */
bool rf_find_origin(rf_cpu_plan *plan);
bool rf_find_frame(rf_cpu_plan *plan);

/* What each pair of a search pays for either. Both read a sample of fixed size twice or more. */
static inline double rf_centring_share(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const double pairs = (double)problem->a_rows * (double)problem->b_rows;
    return rf_uses_prepared(plan) ? 0 : 800 * (double)problem->cols / RF_LANES / pairs;
}

/* For rf_refining_share, if a bound is too high by `slack` of the rows' norms. Far from the origin,
 * dot products differ little beside those, and cosines and distances less still. */
static inline double rf_plain_margin(const rf_problem *problem, double slack) {
    const rf_metric_traits traits = rf_traits(problem->metric);
    const double apart = fmax(1 - problem->likeness, 0x1p-50);
    const bool dot = !traits.grows_apart && traits.last_step == RF_STEP_NONE;
    /* In one column, half of the cosines tie. Under a cut-off, the sample has counted those. */
    if (problem->cols == 1 && traits.last_step == RF_STEP_NORMALISE)
        return problem->goal == RF_GOAL_MATCHES ? 0 : rf_infinity();
    return traits.term == RF_TERM_OWN || traits.less_means
               ? 0
               : slack * sqrt((double)problem->cols) / (dot ? sqrt(apart) : apart);
}

extern const rf_cpu_engine rf_direct_engine, rf_tiles_engine, rf_plain_engine, rf_filter_engine,
    rf_sparse_engine, rf_tree_engine, rf_argmin_engine, rf_terms_engine, rf_bits_engine,
    rf_equal_engine, rf_overlap_engine, rf_blocked_engine, rf_blocked_csr_engine;

RF_INLINE int64_t rf_lanes_for(int64_t count) {
    return (count + RF_LANES - 1) / RF_LANES;
}

/* Takes `shift` from `count` elements, and leaves their padding zeros. */
RF_INLINE void rf_shift_span(rf_lane *span, int64_t count, double shift) {
    if (shift == 0)
        return;
    for (int64_t v = 0; v < count / RF_LANES; v++)
        span[v] -= shift;
    if (count % RF_LANES)
        span[count / RF_LANES] -=
            rf_only_if(rf_leading_as(RF_F64, count % RF_LANES), rf_splat(shift));
}

/* Writes row i of the job's matrix, for a vector of `cols` from `column` on. Both that and `first`,
 * before which nothing is written, count from their start. */
RF_INLINE void rf_write_values(const rf_pairs_job *job, int64_t i, rf_range cols, int64_t first,
                               int64_t column, rf_lane values) {
    const int64_t start = (i - job->first_row) * job->stride + cols.first;
    const int64_t end = rf_min(column + RF_LANES, rf_length(cols));
    if (column >= first && end == column + RF_LANES && !rf_any(rf_nan_as(RF_F64, values))) {
        rf_store_lane(job->values, job->type, start + column, values);
        return;
    }
    for (int64_t c = rf_max(column, first); c < end; c++)
        rf_store(job->values, job->type, start + c, values[c - column]);
}

/* Starts loading what rf_fetch will read. */
RF_INLINE void rf_fetch_ahead(const rf_matrix *x, int64_t row, int64_t col, int64_t count) {
    if (rf_is_sparse(x) || x->col_stride != 1)
        return;
    const char *first = rf_element_address(x, row, col);
    const int64_t bytes = count * rf_type_size(x->type);
    for (int64_t offset = 0; offset < bytes; offset += RF_CACHE_LINE)
        __builtin_prefetch(first + offset);
    __builtin_prefetch(first + bytes - 1);
}

#endif
