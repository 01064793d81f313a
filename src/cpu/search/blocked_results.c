/* From the blocked engine's values to a matrix, a list of matches, neighbours or a sink. */
#include "cpu/search/blocked.h"
#include "cpu/search/ranking.h"

enum { NARROW = 8 }; /* rows of b up to which a matrix is written value by value */

static __attribute__((noinline)) void refine_lanes(workspace *work, int64_t c, unsigned lanes) {
    const int64_t j = work->task->block.cols.first + c;
    for (; lanes; lanes &= lanes - 1, work->refined++) {
        const int lane = __builtin_ctz(lanes);
        work->values[c][lane] = rf_pair_counts(work->plan, work->rows.first + lane, j)
                                    ? rf_refine_doubled(work->plan, work->rows.first + lane, j)
                                    : rf_nan();
    }
}

/* The keys of a column. Those that are within their limits are of rounded values. */
RF_INLINE rf_lane keys_within(workspace *work, int64_t c, rf_lane limits) {
    const rf_lane keys = rf_flipped(work->plan, work->values[c]);
    if (__builtin_expect(!work->open[c], true))
        return keys;
    refine_lanes(work, c, work->open[c] & rf_mask_bits(keys <= limits));
    return rf_flipped(work->plan, work->values[c]);
}

/* Makes NaN, which passes nothing, of pairs outside the triangle and of a row as its own neighbour.
 */
static void drop_diagonal(const workspace *work) {
    const rf_cpu_plan *plan = work->plan;
    const rf_range cols = work->task->block.cols;
    for (int64_t i = work->rows.first; i < work->rows.end; i++) {
        for (int64_t c = work->cols.first; c < rf_first_column(plan, i, cols); c++)
            work->values[c][i - work->rows.first] = rf_nan();
        if (plan->sink->keeps && i >= cols.first && i < cols.end)
            work->values[i - cols.first][i - work->rows.first] = rf_nan();
    }
}

/* Spare lanes get NaN. */
RF_INLINE rf_lane limits_of(const workspace *work) {
    const rf_cpu_plan *plan = work->plan;
    rf_lane thresholds = rf_splat(rf_cutoff_of(plan->sink->job, work->rows.first));
    if (plan->selection || (plan->sink->keeps && !plan->ranks))
        for (int64_t i = work->rows.first; i < work->rows.end; i++)
            thresholds[i - work->rows.first] =
                plan->sink->threshold(plan->sink, i, work->task->block.cols.first);
    return rf_select(rf_leading_as(RF_F64, rf_length(work->rows)),
                     rf_flipped(work->plan, thresholds), rf_splat(rf_nan()));
}

static void offer_values(workspace *work) {
    const rf_cpu_plan *plan = work->plan;
    rf_cpu_sink *sink = plan->sink;
    const int worker = work->task->worker;
    rf_lane limits = limits_of(work);
    for (int64_t c = work->cols.first; c < work->cols.end; c++) {
        const int64_t j = work->task->block.cols.first + c;
        double *theirs = &work->column_thresholds[c];
        const rf_lane either =
            plan->mirrored ? rf_larger(rf_flipped(work->plan, rf_splat(*theirs)), limits) : limits;
        const rf_lane keys = keys_within(work, c, either);
        for (unsigned lanes = rf_mask_bits(keys <= either); lanes; lanes &= lanes - 1) {
            const int lane = __builtin_ctz(lanes);
            const int64_t i = work->rows.first + lane;
            const double value = work->values[c][lane];
            if (keys[lane] <= limits[lane])
                limits[lane] = rf_flipped(
                    work->plan, rf_splat(sink->offer(sink, worker, i, j, value, j + 1)))[0];
            if (plan->mirrored && rf_passes(plan->metric, value, *theirs))
                *theirs = sink->offer(sink, worker, j, i, value, i + 1);
        }
    }
}

/* Lists the matches in order, with no branch that depends on one. */
static void list_matches(workspace *work) {
    const rf_lane limits = limits_of(work);
    const int64_t left = work->task->block.cols.first;
    struct {
        uint16_t column, lanes;
    } hits[RF_MOST_OTHERS];
    int64_t count = 0;
    for (int64_t c = work->cols.first; c < work->cols.end; c++) {
        const unsigned lanes = rf_mask_bits(keys_within(work, c, limits) <= limits);
        hits[count].column = (uint16_t)c;
        hits[count].lanes = (uint16_t)lanes;
        count += lanes != 0;
    }
    rf_match *next = work->matches + work->listed;
    const int64_t top = work->rows.first;
    const double *values = (const double *)work->values;
    for (int64_t lane = 0; count && lane < RF_LANES; lane++)
        for (int64_t h = 0; h < count; h++) {
            *next = (rf_match){top + lane, left + hits[h].column,
                               values[(int64_t)hits[h].column * RF_LANES + lane]};
            next += hits[h].lanes >> lane & 1;
        }
    work->listed = next - work->matches;
}

/* For a matrix. A pair that fails a cut-off may keep any value that fails it too. */
RF_INLINE void close_values(workspace *work) {
    rf_lane *values = work->values;
    for (int64_t c = work->cols.first; work->has_open && c < work->cols.end; c++)
        if (work->open[c]) {
            keys_within(work, c, limits_of(work));
            values[c] = rf_select(rf_nan_as(RF_F64, values[c]), rf_splat(rf_nan()), values[c]);
        }
}

/* The lanes are neighbouring columns of the job's matrix. */
RF_INLINE void write_transposed(rf_type type, const workspace *work) {
    const rf_pairs_job *job = work->plan->sink->job;
    const int64_t height = rf_length(work->rows), stride = job->stride;
    int64_t place = (work->task->block.cols.first - job->first_row) * stride + work->rows.first;
    for (int64_t c = 0; c < work->cols.end; c++, place += stride) {
        if (height == RF_LANES)
            rf_store_lane(job->values, type, place, work->values[c]);
        for (int64_t r = 0; r < height % RF_LANES; r++)
            rf_store(job->values, type, place + r, work->values[c][r]);
    }
}

/* Writes the group's part of the matrix: whole squares by vectors, and what is left one by one. */
RF_INLINE void write_values(rf_type type, const workspace *work) {
    const rf_pairs_job *job = work->plan->sink->job;
    const rf_range rows = work->rows, cols = work->task->block.cols;
    const int64_t height = rf_length(rows), stride = job->stride, end = work->cols.end;
    const int64_t start = (rows.first - job->first_row) * stride + cols.first;
    rf_lane *values = work->values;
    void *out = job->values;
    const int64_t whole = rf_first_column(work->plan, rows.end - 1, cols);
    for (int64_t r = 0; work->cols.first < whole && r < height; r++)
        for (int64_t c = rf_first_column(work->plan, rows.first + r, cols); c < whole; c++)
            rf_store(out, type, start + r * stride + c, values[c][r]);
    int64_t c = whole;
    for (; c + RF_LANES <= end; c += RF_LANES) {
        rf_lane square[RF_LANES];
        RF_UNROLL
        for (int n = 0; n < RF_LANES; n++)
            square[n] = values[c + n];
        rf_transpose_square(RF_F64, square);
        RF_UNROLL
        for (int r = 0; r < RF_LANES; r++)
            if (r < height)
                rf_store_lane(out, type, start + r * stride + c, square[r]);
    }
    for (; c < end; c++)
        for (int64_t r = 0; r < height; r++)
            rf_store(out, type, start + r * stride + c, values[c][r]);
}

/* The same for several groups with a few columns, all of whose values are rounded. */
RF_INLINE void write_narrow(rf_type type, const workspace *work, const groups *all) {
    const rf_pairs_job *job = work->plan->sink->job;
    const int64_t height = rf_length(all->rows), width = work->cols.end, stride = job->stride;
    const int64_t start =
        (all->rows.first - job->first_row) * stride + work->task->block.cols.first;
    const rf_lane *values = all->values;
    void *out = job->values;
    int64_t top = 0;
    for (; stride == 1 && top + RF_LANES <= height; top += RF_LANES)
        rf_store_lane(out, type, start + top, *values++);
    for (; top < height; top += RF_LANES, values += width)
        for (int64_t r = 0; r < rf_min(height - top, RF_LANES); r++)
            for (int64_t c = 0; c < width; c++)
                rf_store(out, type, start + (top + r) * stride + c, values[c][r]);
}

RF_INLINE void rank(workspace *work, int64_t k) {
    const rf_lane limits = limits_of(work);
    rf_lane keys[MOST_RANKED], indices[MOST_RANKED];
    rf_vacate_ranks(keys, indices, k);
    /* Up to this column, a branch that skips one would often be mispredicted. Sparse rows mostly
     * tie. */
    const int64_t crowded =
        work->method == BY_INDEX && work->plan->traits.term == RF_TERM_PRODUCT ? k : 8 * k;
    rf_lane column = rf_splat(0);
    for (int64_t c = 0; c < work->cols.end; c++, column += 1) {
        const rf_lane key = keys_within(work, c, rf_smaller(keys[k - 1], limits));
        const rf_lane_mask wanted = key <= limits;
        if (c <= crowded || k == 1 || rf_any(wanted & ~(key >= keys[k - 1])))
            rf_insert_ranks(keys, indices, k == 1 ? 1 : rf_min(c + 1, k), key, column, wanted);
    }
    rf_write_ranks(work->plan, work->rows, keys, indices, k);
}

void rf_flush_matches(workspace *work) {
    rf_cpu_sink *sink = work->plan->sink;
    if (work->listed)
        sink->offer_all(sink, work->task->worker, work->matches, work->listed);
    work->listed = 0;
}

void rf_deliver_values(workspace *work, const groups *all) {
    rf_cpu_sink *sink = work->plan->sink;
    if (sink->every_value && work->cols.end <= NARROW && !work->plan->triangle && !work->has_open &&
        !work->transposed) {
        RF_AS(sink->job->type, write_narrow, work, all);
        return;
    }
    for (int64_t n = 0; n < rf_lanes_for(rf_length(all->rows)); n++) {
        enter_group(work, all, n);
        if (sink->job->self && !sink->every_value)
            drop_diagonal(work);
        if (sink->every_value)
            close_values(work);
        if (work->transposed)
            RF_AS(sink->job->type, write_transposed, work);
        else if (sink->every_value)
            RF_AS(sink->job->type, write_values, work);
        else if (work->plan->ranks && sink->job->stride == 1)
            rank(work, 1);
        else if (work->plan->ranks)
            rank(work, sink->job->stride);
        else if (!sink->offer_all)
            offer_values(work);
        else
            list_matches(work);
        if (work->listed >= LISTED)
            rf_flush_matches(work);
    }
}
