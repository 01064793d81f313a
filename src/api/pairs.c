/* The three ways to receive all pairs: the matrix, the matches and the nearest. */
#include <inttypes.h>

#include "api/pairs_call.h"
#include "cuda/cuda_backend.h"

static rf_status write_matrix(const rf_call *call, const rf_pairs_job *job, void *unused) {
    (void)unused;
    return call->backend->pairs(call->context, job);
}

rf_status rf_pairs(rf_context *context, rf_metric metric, const rf_matrix *a, const rf_matrix *b,
                   const rf_pairs_options *options, void *out) {
    rf_pairs_job job;
    rf_extent extent;
    RF_TRY(rf_pairs_validate(context, RF_ASK_MATRIX, metric, a, b, options, &job));
    RF_TRY(rf_pairs_validate_output(&job, out, "out", job.b.rows, rf_type_size(job.type), &extent));
    job.values = out;
    if (job.row_count == 0 || job.b.rows == 0)
        return RF_OK;
    return rf_pairs_run(context, RF_ASK_MATRIX, &job, write_matrix, NULL);
}

/* A search that starts again finds the same matches in the same order, so those that the caller
 * already has are left out by counting. */
typedef struct delivery {
    rf_match_fn receive;
    void *user;
    int64_t value_size, delivered, found;
} delivery;

static int deliver_new(void *argument, int64_t count, const int64_t *i, const int64_t *j,
                       const void *values) {
    delivery *to = argument;
    const int64_t old = to->delivered - to->found;
    to->found += count;
    if (count <= old)
        return 0;
    to->delivered = to->found;
    return to->receive(to->user, count - old, i + old, j + old,
                       (const char *)values + old * to->value_size);
}

static rf_status list_matches(const rf_call *call, const rf_pairs_job *job, void *argument) {
    ((delivery *)argument)->found = 0;
    return call->backend->matches(call->context, job, deliver_new, argument);
}

rf_status rf_matches(rf_context *context, rf_metric metric, const rf_matrix *a, const rf_matrix *b,
                     const rf_pairs_options *options, rf_match_fn receive, void *user) {
    rf_pairs_job job;
    RF_TRY(rf_pairs_validate(context, RF_ASK_MATCHES, metric, a, b, options, &job));
    if (!receive)
        return rf_fail(RF_ERROR_ARGUMENT, "receive is a null pointer");
    if (job.row_count == 0 || job.b.rows == 0)
        return RF_OK;
    delivery to = {.receive = receive, .user = user, .value_size = rf_type_size(job.type)};
    return rf_pairs_run(context, RF_ASK_MATCHES, &job, list_matches, &to);
}

static rf_status put(rf_context *context, rf_space space, void *to, const void *from,
                     int64_t bytes) {
    if (space == RF_DEVICE)
        return rf_cuda_upload(context, to, from, (size_t)bytes);
    memcpy(to, from, (size_t)bytes);
    return RF_OK;
}

/* Against no rows at all, the result is all padding. */
static rf_status write_no_neighbours(rf_context *context, const rf_pairs_job *job) {
    enum { RUN = 1024 };
    int64_t indices[RUN];
    union {
        float f32[RUN];
        double f64[RUN];
    } values;
    for (int k = 0; k < RUN; k++) {
        indices[k] = -1;
        rf_store(&values, job->type, k, rf_nan());
    }
    const int64_t total = job->row_count * job->stride, size = rf_type_size(job->type);
    for (int64_t done = 0; done < total; done += RUN) {
        const int64_t run = rf_min(RUN, total - done);
        RF_TRY(put(context, job->a.space, job->indices + done, indices, run * 8));
        RF_TRY(put(context, job->a.space, (char *)job->values + done * size, &values, run * size));
    }
    return RF_OK;
}

static rf_status find_nearest(const rf_call *call, const rf_pairs_job *job, void *rows) {
    if (job->b.rows == 0)
        return write_no_neighbours(call->context, job);
    return rows ? rf_nearest_listed(call, job, rows) : call->backend->nearest(call->context, job);
}

rf_status rf_nearest(rf_context *context, rf_metric metric, const rf_matrix *a, const rf_matrix *b,
                     int64_t k, const rf_pairs_options *options, int64_t *indices, void *values) {
    rf_pairs_job job;
    RF_TRY(rf_pairs_validate(context, RF_ASK_NEAREST, metric, a, b, options, &job));
    if (k < 1)
        return rf_fail(RF_ERROR_ARGUMENT, "k must be at least 1, not %" PRId64, k);
    job.stride = k;
    job.indices = indices;
    job.values = values;
    rf_extent index_extent, value_extent;
    RF_TRY(rf_pairs_validate_output(&job, indices, "indices", k, sizeof *indices, &index_extent));
    RF_TRY(
        rf_pairs_validate_output(&job, values, "values", k, rf_type_size(job.type), &value_extent));
    RF_TRY(rf_validate_apart(value_extent, index_extent, "the other output"));
    const int64_t *rows = options ? options->rows : NULL;
    const rf_extent row_extent = rf_extent_of(rows, job.row_count, sizeof *rows);
    RF_TRY(rf_validate_apart(index_extent, row_extent, "the list of rows"));
    RF_TRY(rf_validate_apart(value_extent, row_extent, "the list of rows"));
    if (job.row_count == 0)
        return RF_OK;
    return rf_pairs_run(context, RF_ASK_NEAREST, &job, find_nearest, (void *)rows);
}
