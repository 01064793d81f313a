/* All pairs, by the definitions: score a row against every other, then filter or sort. */
#include "reference/entries.h"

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
             rf_matrix_entry(job, i, j, score_pair(context, job, i, j)));
}

rf_status rf_reference_pairs(rf_context *context, const rf_pairs_job *job) {
    const int64_t count = job->row_count * job->b.rows;
    rf_progress_begin(context, count);
    return rf_reference_each(context, count, pair_cost(job), write_entry, job);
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
    RF_TRY(rf_reference_each(context, scored, pair_cost(job), score_one, &row));
    for (int64_t k = 0; k < scored; k++) {
        const double value = found[k].value;
        const bool near =
            job->has_cutoff ? rf_passes(job->metric, value, job->cutoff) : !rf_is_nan(value);
        if (near && !(job->self && found[k].index == i))
            found[(*count)++] = found[k];
    }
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

rf_status rf_reference_matches(rf_context *context, const rf_pairs_job *job, rf_match_fn receive,
                               void *user) {
    neighbour *found = rf_allocate(context, job->b.rows, sizeof *found, "a row of scores");
    rf_status status = found ? RF_OK : RF_ERROR_MEMORY;
    rf_progress_begin(context, job->row_count * job->b.rows);
    for (int64_t i = job->first_row; status == RF_OK && i < job->first_row + job->row_count; i++) {
        int64_t count;
        status = find_qualified(context, job, i, job->self ? i + 1 : 0, found, &count);
        if (status == RF_OK)
            status = hand_over(job, i, found, count, receive, user);
    }
    rf_release(context, found);
    return status;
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

rf_status rf_reference_nearest(rf_context *context, const rf_pairs_job *job) {
    neighbour *found = rf_allocate(context, job->b.rows, sizeof *found, "a row of scores");
    rf_status status = found ? RF_OK : RF_ERROR_MEMORY;
    rf_progress_begin(context, job->row_count * job->b.rows);
    for (int64_t r = 0; status == RF_OK && r < job->row_count; r++) {
        int64_t count;
        status = find_qualified(context, job, job->first_row + r, 0, found, &count);
        if (status == RF_OK)
            status = write_nearest(context, job, r, found, count);
    }
    rf_release(context, found);
    return status;
}
