/* The three ways to receive all pairs: the matrix, the matches and the nearest. */
#include <inttypes.h>

#include "api/filters.h"
#include "api/integers.h"
#include "api/naming.h"
#include "api/pairs_call.h"
#include "core/listed.h"
#include "cpu/cpu.h"
#include "cpu/search/pairs.h"
#include "cuda/cuda_backend.h"
#include "search/cost.h"
#include "search/selection.h"

/* A search that starts again finds the same matches in the same order, so those that the caller
 * already has are left out by counting. */
typedef struct delivery {
    rf_match_fn receive;
    rf_match_room_fn room; /* if there is no `receive` */
    void *user;
    bool links; /* are enough, as rf_backend has them */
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
    count -= old;
    values = (const char *)values + old * to->value_size;
    if (to->receive)
        return to->receive(to->user, count, i + old, j + old, values);
    int64_t *i_room, *j_room;
    void *value_room;
    if (to->room(to->user, count, &i_room, &j_room, &value_room))
        return 1;
    memcpy(i_room, i + old, (size_t)count * sizeof *i);
    memcpy(j_room, j + old, (size_t)count * sizeof *j);
    memcpy(value_room, values, (size_t)(count * to->value_size));
    return 0;
}

static rf_status find_matches(const rf_call *call, const rf_pairs_job *job, delivery *to) {
    const bool on_device = job->a.space == RF_DEVICE;
    if (on_device && !to->receive)
        return call->backend->matches_into(call->context, job, to->room, to->user, &to->delivered);
    if (on_device && to->links && job->row_count == job->a.rows)
        return call->backend->links(call->context, job, to->receive, to->user);
    /* No other back end takes over from the CPU, so these matches need no counting. */
    if (call->backend == &rf_cpu_backend && !to->receive && to->delivered == 0 &&
        !rf_has_selection(&job->filters))
        return rf_cpu_matches_into(call->context, job, to->room, to->user);
    to->found = 0;
    return call->backend->matches(call->context, job, deliver_new, to);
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
        const int64_t count = rf_min(RUN, total - done);
        RF_TRY(put(context, job->a.space, job->indices + done, indices, count * 8));
        RF_TRY(
            put(context, job->a.space, (char *)job->values + done * size, &values, count * size));
    }
    return RF_OK;
}

/* rf_prepare has checked a prepared base's integers. rf_nearest may list any rows of `a`, so it
 * checks them all. */
static rf_status require_doubles(const rf_call *call, rf_ask ask, const rf_pairs_job *job) {
    const bool any_rows = ask == RF_ASK_NEAREST;
    if (!job->self)
        RF_TRY(rf_require_doubles(call, &job->a, "a", any_rows ? 0 : job->first_row,
                                  any_rows ? job->a.rows : job->row_count));
    if (rf_base_of(&job->b))
        return RF_OK;
    return rf_require_doubles(call, &job->b, job->self ? "a" : "b", 0, job->b.rows);
}

typedef struct pairs_request {
    rf_ask ask;
    rf_pairs_job *job;
    delivery *matches;   /* for RF_ASK_MATCHES */
    const int64_t *rows; /* for RF_ASK_NEAREST, if the queries are listed */
    rf_match_naming naming;
} pairs_request;

static rf_status find_neighbours(const rf_call *call, const pairs_request *request) {
    const rf_pairs_job *job = request->job;
    if (job->b.rows == 0)
        return write_no_neighbours(call->context, job);
    RF_TRY(request->rows ? rf_nearest_listed(call->context, call->backend, job, request->rows)
                         : call->backend->nearest(call->context, job));
    return rf_name_rows(call->context, request->naming.bases[1], job->a.space, job->indices,
                        job->row_count * job->stride);
}

/* Runs more than once if rf_call_with_retries starts again. */
static rf_status attempt(const rf_call *call, void *argument) {
    pairs_request *request = argument;
    rf_pairs_job *job = request->job;
    const rf_base *base = rf_base_of(&job->b);
    RF_TRY(rf_follow_changes(call, &job->a));
    RF_TRY(rf_follow_changes(call, &job->b));
    RF_TRY(require_doubles(call, request->ask, job));
    if (base && base->context == call->context)
        RF_TRY(rf_base_state(call, base, job->self, &job->prepared));
    if (request->ask == RF_ASK_MATRIX)
        return call->backend->pairs(call->context, job);
    if (request->ask == RF_ASK_NEAREST)
        return find_neighbours(call, request);
    const rf_status status = find_matches(call, job, request->matches);
    RF_TRY(rf_name_pending(&request->naming));
    return status;
}

/* Rounds the job's cut-off and diagonal to the result type, and runs it on the better device. */
static rf_status run(rf_context *context, pairs_request *request) {
    rf_pairs_job *job = request->job;
    fenv_t callers;
    rf_environment_enter(&callers);
    job->cutoff = rf_round_to(job->type, job->cutoff);
    job->diagonal = rf_round_to(job->type, job->diagonal);
    const double saving =
        job->b.rows ? rf_gpu_saving(job, request->ask != RF_ASK_MATRIX, context->threads) : 0;
    rf_environment_leave(&callers);
    return rf_call_with_retries(context, job->a.space, saving, attempt, request);
}

/* Checks an output with `cols` items of `size` bytes for each of the job's rows. */
static rf_status validate_output(const rf_pairs_job *job, const void *out, const char *name,
                                 int64_t cols, int64_t size, rf_extent *extent) {
    RF_TRY(rf_validate_array(out, name, job->row_count, cols, job->stride, size, extent));
    RF_TRY(rf_validate_apart_from_filters(*extent, job));
    RF_TRY(rf_validate_apart_from(*extent, &job->a, "a"));
    return rf_validate_apart_from(*extent, &job->b, "b");
}

rf_status rf_pairs(rf_context *context, rf_metric metric, const rf_matrix *a, const rf_matrix *b,
                   const rf_pairs_options *options, void *out) {
    rf_pairs_job job;
    rf_extent extent;
    RF_TRY(rf_pairs_validate(context, RF_ASK_MATRIX, metric, a, b, options, &job));
    RF_TRY(validate_output(&job, out, "out", job.b.rows, rf_type_size(job.type), &extent));
    job.values = out;
    if (job.row_count == 0 || job.b.rows == 0)
        return RF_OK;
    return run(context, &(pairs_request){RF_ASK_MATRIX, .job = &job});
}

static rf_status match(rf_context *context, rf_metric metric, const rf_matrix *a,
                       const rf_matrix *b, const rf_pairs_options *options, delivery to) {
    rf_pairs_job job;
    RF_TRY(rf_pairs_validate(context, RF_ASK_MATCHES, metric, a, b, options, &job));
    if (!to.receive && !to.room)
        return rf_fail(RF_ERROR_ARGUMENT, "the function to receive the matches is a null pointer");
    if (job.row_count == 0 || job.b.rows == 0)
        return RF_OK;
    to.value_size = rf_type_size(job.type);
    pairs_request request = {RF_ASK_MATCHES, &job, &to,
                             .naming = {context, job.a.space,
                                        .bases = {rf_naming_base(&job.a), rf_naming_base(&job.b)},
                                        to.receive, to.room, to.user, to.value_size}};
    if (!to.links && (request.naming.bases[0] || request.naming.bases[1])) {
        to.receive = to.receive ? rf_receive_named : NULL;
        to.room = rf_room_named;
        to.user = &request.naming;
    }
    return run(context, &request);
}

rf_status rf_matches(rf_context *context, rf_metric metric, const rf_matrix *a, const rf_matrix *b,
                     const rf_pairs_options *options, rf_match_fn receive, void *user) {
    return match(context, metric, a, b, options, (delivery){.receive = receive, .user = user});
}

rf_status rf_matches_into(rf_context *context, rf_metric metric, const rf_matrix *a,
                          const rf_matrix *b, const rf_pairs_options *options,
                          rf_match_room_fn room, void *user) {
    return match(context, metric, a, b, options, (delivery){.room = room, .user = user});
}

rf_status rf_links(rf_context *context, rf_metric metric, const rf_matrix *a, const rf_matrix *b,
                   const rf_pairs_options *options, rf_match_fn receive, void *user) {
    return match(context, metric, a, b, options,
                 (delivery){.receive = receive, .user = user, .links = true});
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
    RF_TRY(validate_output(&job, indices, "indices", k, sizeof *indices, &index_extent));
    RF_TRY(validate_output(&job, values, "values", k, rf_type_size(job.type), &value_extent));
    RF_TRY(rf_validate_apart(value_extent, index_extent, "the other output"));
    const int64_t *rows = options ? options->rows : NULL;
    const rf_extent row_extent = rf_extent_of(rows, job.row_count, sizeof *rows);
    RF_TRY(rf_validate_apart(index_extent, row_extent, "the list of rows"));
    RF_TRY(rf_validate_apart(value_extent, row_extent, "the list of rows"));
    if (job.row_count == 0)
        return RF_OK;
    return run(context, &(pairs_request){RF_ASK_NEAREST, &job, .rows = rows,
                                         .naming.bases[1] = rf_naming_base(&job.b)});
}
