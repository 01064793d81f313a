/* k-means: checking the arguments, and the choice of device. */
#include "kmeans/kmeans.h"

#include "api/integers.h"
#include "search/cost.h"

static rf_status validate_init(const rf_matrix *init, rf_kmeans_job *job) {
    RF_TRY(rf_validate_matrix(init, "init", &job->init));
    if (init->rows != job->k || init->cols != job->x.cols)
        return rf_fail(RF_ERROR_SHAPE,
                       "init is %" PRId64 " x %" PRId64 ", but k is %" PRId64
                       " and the rows have %" PRId64 " columns",
                       init->rows, init->cols, job->k, job->x.cols);
    return rf_validate_comparable(&job->x, &job->init);
}

static rf_status validate_outputs(const rf_kmeans_job *job) {
    const rf_clusters *out = job->clusters;
    const int64_t rows = job->x.rows, cols = job->x.cols, size = rf_type_size(job->type);
    rf_extent extents[3] = {0};
    RF_TRY(rf_require_zero(out->reserved, sizeof out->reserved, "clusters"));
    RF_TRY(rf_validate_array(out->centres, "centres", job->k, cols, cols, size, &extents[0]));
    RF_TRY(rf_validate_array(out->labels, "labels", 1, rows, 0, sizeof *out->labels, &extents[1]));
    if (out->distances)
        RF_TRY(rf_validate_array(out->distances, "distances", 1, rows, 0, size, &extents[2]));
    for (int n = 0; n < 3; n++) {
        RF_TRY(rf_validate_apart(extents[n], extents[(n + 1) % 3], "another output"));
        RF_TRY(rf_validate_apart_from(extents[n], &job->x, "x"));
        if (job->init.rows)
            RF_TRY(rf_validate_apart_from(extents[n], &job->init, "init"));
    }
    return RF_OK;
}

static rf_status validate(const rf_matrix *x, const rf_kmeans_options *options,
                          rf_kmeans_job *job) {
    RF_TRY(rf_require(job->clusters, "clusters"));
    RF_TRY(rf_require_zero(options->reserved, sizeof options->reserved, "options"));
    RF_TRY(rf_validate_matrix(x, "x", &job->x));
    if (job->k < 1)
        return rf_fail(RF_ERROR_ARGUMENT, "k must be at least 1, not %" PRId64, job->k);
    if (job->k > x->rows)
        return rf_fail(RF_ERROR_SHAPE, "k is %" PRId64 ", but there are only %" PRId64 " rows",
                       job->k, x->rows);
    job->max_steps = options->has_max_steps ? options->max_steps : RF_DEFAULT_KMEANS_STEPS;
    if (job->max_steps < 0)
        return rf_fail(RF_ERROR_ARGUMENT, "the number of steps must be at least 0, not %" PRId64,
                       job->max_steps);
    if (options->init)
        RF_TRY(validate_init(options->init, job));
    job->skip_distances = options->skip_distances != 0;
    if (job->skip_distances && job->clusters->distances)
        return rf_fail(RF_ERROR_ARGUMENT, "with skip_distances, distances must be NULL");
    job->seed = options->seed;
    job->type = rf_result_type(x, options->init);
    return validate_outputs(job);
}

/* The searches and means each report their own progress. It never goes back. */
static int report_stage(void *user, double fraction) {
    rf_kmeans_run *run = user;
    run->reported = fmin(fmax(run->reported, run->stage_start + fraction * run->stage_span), 1);
    return run->progress(run->progress_user, run->reported);
}

static rf_status attempt(const rf_call *call, void *argument) {
    rf_kmeans_run *run = argument;
    const rf_kmeans_job *job = &run->job;
    const rf_kmeans_steps *on_gpu = call->backend->kmeans;
    RF_TRY(rf_require_doubles(call, &job->x, "x", 0, job->x.rows));
    if (job->init.rows)
        RF_TRY(rf_require_doubles(call, &job->init, "init", 0, job->k));
    run->backend = call->backend;
    run->steps = call->space == RF_DEVICE ? on_gpu : &rf_host_kmeans_steps;
    bool done = false;
    if (on_gpu)
        RF_TRY(on_gpu->run_on_gpu(run, &done));
    return done ? RF_OK : rf_run_kmeans(run);
}

/* Most runs take at least so many steps, and the rows are copied once for all of them. */
static double gpu_saving(const rf_kmeans_job *job, int threads) {
    enum { USUAL_STEPS = 20 };
    const rf_pairs_job all_steps = {
        .metric = RF_SQEUCLIDEAN,
        .type = job->type,
        .a = job->x,
        .b = rf_dense(NULL, job->type, job->k * (rf_min(job->max_steps, USUAL_STEPS) + 1),
                      job->x.cols),
        .row_count = job->x.rows};
    fenv_t callers;
    rf_environment_enter(&callers);
    const double saving = rf_gpu_saving(&all_steps, true, threads);
    rf_environment_leave(&callers);
    return saving;
}

rf_status rf_kmeans(rf_context *context, const rf_matrix *x, int64_t k,
                    const rf_kmeans_options *options, rf_clusters *clusters) {
    RF_TRY(rf_require(context, "context"));
    rf_kmeans_run run = {.context = context,
                         .job = {.k = k, .clusters = clusters},
                         .progress = context->progress,
                         .progress_user = context->progress_user};
    RF_TRY(validate(x, options ? options : &(rf_kmeans_options){0}, &run.job));
    RF_TRY(rf_set_progress(context, run.progress ? report_stage : NULL, &run));
    const rf_status status = rf_call_with_retries(
        context, x->space, gpu_saving(&run.job, context->threads), attempt, &run);
    context->progress = run.progress;
    context->progress_user = run.progress_user;
    return status;
}
