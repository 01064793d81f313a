/* The reference back end: every call by its definition, one result at a time. */
#include "reference/loop.h"
#include "reference/reference.h"
#include "search/selection.h"

/* ---- Masks, fills and paired rows ---- */

rf_status rf_reference_mask(rf_context *context, const rf_mask_job *job) {
    RF_TRY(rf_set_bytes(context, job->out, 0, job->segments.total * rf_type_size(job->type)));
    for (int64_t s = 0; s < job->segments.count; s++) {
        rf_mask_place(job, s);
        RF_TRY(rf_progress_poll_at(context, s));
    }
    return RF_OK;
}

static void fill_element(rf_context *context, const void *argument, int64_t place) {
    (void)context;
    const rf_fill_job *job = argument;
    const int64_t row = place / job->cols, col = place % job->cols;
    rf_superacc superacc;
    rf_scratch scratch;
    rf_store(job->out, job->type, row * job->stride + col,
             rf_superacc_fill(&superacc, job->type, job->start, job->step, job->row_step,
                              (double)(job->first_row + row), (double)col, &scratch));
}

static rf_status fill(rf_context *context, const rf_fill_job *job) {
    rf_progress_begin(context, job->rows * job->cols);
    return rf_for_each(context, job->rows * job->cols, 0, fill_element, job);
}

static void compare_row(rf_context *context, const void *argument, int64_t row) {
    const rf_paired_job *job = argument;
    rf_store(job->values, job->type, row,
             rf_reference_compare(context, job->metric, job->type, &job->a,
                                  job->a.rows == 1 ? 0 : row, &job->b, job->b.rows == 1 ? 0 : row));
}

static rf_status paired(rf_context *context, const rf_paired_job *job) {
    rf_progress_begin(context, job->rows);
    return rf_for_each(context, job->rows, job->a.cols, compare_row, job);
}

/* ---- All pairs: score a row against every other, then filter or sort ---- */

typedef struct neighbour {
    double value;
    int64_t index;
} neighbour;

/* Row i against rows first_j and on. */
typedef struct row_scores {
    const rf_pairs_job *job;
    int64_t i, first_j;
    neighbour *found;
} row_scores;

static double score_pair(rf_context *context, const rf_pairs_job *job, int64_t i, int64_t j) {
    return rf_reference_compare(context, job->metric, job->type, &job->a, i, &job->b, j);
}

static int64_t pair_cost(const rf_pairs_job *job) {
    return rf_is_sparse(&job->b) ? job->b.entries / job->b.rows : job->b.cols;
}

static void write_entry(rf_context *context, const void *argument, int64_t place) {
    const rf_pairs_job *job = argument;
    const int64_t r = place / job->b.rows, i = job->first_row + r, j = place % job->b.rows;
    rf_store(job->values, job->type, r * job->stride + j,
             rf_selected_entry(job, i, j, score_pair(context, job, i, j)));
}

static rf_status pairs(rf_context *context, const rf_pairs_job *job) {
    const int64_t count = job->row_count * job->b.rows;
    rf_progress_begin(context, count);
    return rf_for_each(context, count, pair_cost(job), write_entry, job);
}

static void score_one(rf_context *context, const void *argument, int64_t k) {
    const row_scores *row = argument;
    const int64_t j = row->first_j + k;
    row->found[k] = (neighbour){score_pair(context, row->job, row->i, j), j};
}

/* Leaves in `found`, in order of index, the rows from first_j on that qualify for row i. */
static rf_status find_qualified(rf_context *context, const rf_pairs_job *job, int64_t i,
                                int64_t first_j, neighbour *found, int64_t *count) {
    const row_scores row = {job, i, first_j, found};
    const int64_t scored = job->b.rows - first_j;
    *count = 0;
    rf_progress_add(context, first_j);
    RF_TRY(rf_for_each(context, scored, pair_cost(job), score_one, &row));
    for (int64_t k = 0; k < scored; k++)
        if (rf_qualifies(job, i, found[k].index, found[k].value) &&
            !(job->self && found[k].index == i))
            found[(*count)++] = found[k];
    return RF_OK;
}

static rf_status hand_over(const rf_pairs_job *job, int64_t row, const neighbour *found,
                           int64_t count, rf_match_fn receive, void *user) {
    enum { BATCH = 256 };
    int64_t i[BATCH], j[BATCH];
    union {
        float f32[BATCH];
        double f64[BATCH];
    } values;
    for (int64_t done = 0; done < count; done += BATCH) {
        const int64_t batch = rf_min(BATCH, count - done);
        for (int64_t m = 0; m < batch; m++) {
            i[m] = row;
            j[m] = found[done + m].index;
            rf_store(&values, job->type, m, found[done + m].value);
        }
        if (receive(user, batch, i, j, &values))
            return rf_cancelled();
    }
    return RF_OK;
}

static bool is_nearer(rf_metric metric, neighbour a, neighbour b) {
    return rf_ranks_before(rf_score(metric, a.value), a.index, rf_score(metric, b.value), b.index);
}

/* Puts `moving` at `place` or below it, in a binary heap that has the nearest on top. */
static void sift_down(rf_metric metric, neighbour *heap, int64_t count, int64_t place,
                      neighbour moving) {
    for (int64_t child; (child = 2 * place + 1) < count; place = child) {
        child += child + 1 < count && is_nearer(metric, heap[child + 1], heap[child]);
        if (!is_nearer(metric, heap[child], moving))
            break;
        heap[place] = heap[child];
    }
    heap[place] = moving;
}

/* Writes result row r. This is a heap sort, since qsort could not be cancelled. */
static rf_status write_nearest(rf_context *context, const rf_pairs_job *job, int64_t r,
                               neighbour *found, int64_t count) {
    for (int64_t place = count / 2 - 1; place >= 0; place--) {
        sift_down(job->metric, found, count, place, found[place]);
        RF_TRY(rf_progress_poll_at(context, place));
    }
    for (int64_t n = 0; n < job->stride; n++) {
        const neighbour next = count > 0 ? found[0] : (neighbour){rf_nan(), -1};
        if (--count > 0)
            sift_down(job->metric, found, count, 0, found[count]);
        job->indices[r * job->stride + n] = next.index;
        rf_store(job->values, job->type, r * job->stride + n, next.value);
        RF_TRY(rf_progress_poll_at(context, n));
    }
    return RF_OK;
}

/* Scores each row in turn. What qualifies goes to `receive` or, without it, to the nearest. */
static rf_status matches(rf_context *context, const rf_pairs_job *job, rf_match_fn receive,
                         void *user) {
    RF_RELEASED neighbour *found =
        rf_allocate(context, job->b.rows, sizeof *found, "a row of scores");
    if (!found)
        return RF_ERROR_MEMORY;
    rf_progress_begin(context, job->row_count * job->b.rows);
    for (int64_t r = 0, i = job->first_row, count; r < job->row_count; r++, i++) {
        RF_TRY(find_qualified(context, job, i, receive && job->self ? i + 1 : 0, found, &count));
        RF_TRY(receive ? hand_over(job, i, found, count, receive, user)
                       : write_nearest(context, job, r, found, count));
    }
    return RF_OK;
}

static rf_status nearest(rf_context *context, const rf_pairs_job *job) {
    return matches(context, job, NULL, NULL);
}

static rf_status prepare_nothing(rf_context *context, rf_metric metric, const rf_matrix *b,
                                 void **prepared) {
    (void)context, (void)metric, (void)b;
    *prepared = NULL;
    return RF_OK;
}

/* `release` is only ever given what `prepare` made. */
const rf_backend rf_reference_backend = {
    .reduce = rf_reference_reduce,
    .reduce_by_key = rf_reference_reduce_by_key,
    .cumsum = rf_reference_cumsum,
    .mask = rf_reference_mask,
    .paired = paired,
    .fill = fill,
    .accumulate = rf_reference_accumulate,
    .pairs = pairs,
    .matches = matches,
    .nearest = nearest,
    .prepare = prepare_nothing,
    .matmul = rf_reference_matmul,
};
