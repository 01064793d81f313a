/* The three ways to receive all pairs: the matrix, the matches and the nearest. */
#include <inttypes.h>

#include "api/pairs_call.h"
#include "cuda/cuda_backend.h"

rf_status rf_pairs(rf_context *context, rf_metric metric, const rf_matrix *a, const rf_matrix *b,
                   const rf_pairs_options *options, void *out) {
    rf_pairs_job job;
    rf_extent extent;
    RF_TRY(rf_pairs_validate(context, RF_ASK_MATRIX, metric, a, b, options, &job));
    RF_TRY(rf_pairs_validate_output(&job, out, "out", job.b.rows, rf_type_size(job.type), &extent));
    job.values = out;
    if (job.row_count == 0 || job.b.rows == 0)
        return RF_OK;

    rf_call call;
    RF_TRY(rf_pairs_begin(&call, context, RF_ASK_MATRIX, &job));
    return rf_call_end(&call, call.backend->pairs(context, &job));
}

rf_status rf_matches(rf_context *context, rf_metric metric, const rf_matrix *a, const rf_matrix *b,
                     const rf_pairs_options *options, rf_match_fn receive, void *user) {
    rf_pairs_job job;
    RF_TRY(rf_pairs_validate(context, RF_ASK_MATCHES, metric, a, b, options, &job));
    if (!receive)
        return rf_fail(RF_ERROR_ARGUMENT, "receive is a null pointer");
    if (job.row_count == 0 || job.b.rows == 0)
        return RF_OK;

    rf_call call;
    RF_TRY(rf_pairs_begin(&call, context, RF_ASK_MATCHES, &job));
    return rf_call_end(&call, call.backend->matches(context, &job, receive, user));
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

    rf_call call;
    RF_TRY(rf_pairs_begin(&call, context, RF_ASK_NEAREST, &job));
    if (job.b.rows == 0)
        return rf_call_end(&call, write_no_neighbours(context, &job));
    if (rows)
        return rf_call_end(&call, rf_nearest_listed(&call, &job, rows));
    return rf_call_end(&call, call.backend->nearest(context, &job));
}
