/* Lloyd's algorithm. */
#include "keyed/job.h"
#include "kmeans/kmeans.h"

typedef struct labelling {
    int64_t changes;
    rf_superacc inertia;
} labelling;

static rf_status take_labels(rf_kmeans_run *run, const rf_pairs_job *job, void *user) {
    labelling *result = user;
    const rf_kmeans_task task = {.op = RF_RELABEL,
                                 .labels = run->job.clusters->labels + job->first_row};
    RF_TRY(rf_run_on_rows(run, job, task, &result->changes));
    if (run->job.skip_distances)
        return RF_OK;
    rf_matrix distances = rf_dense(job->values, job->type, 1, job->row_count);
    distances.space = job->a.space;
    rf_superacc sum = {0};
    RF_TRY(run->backend->accumulate(run->context, &distances, NULL, &sum));
    rf_superacc_merge(&result->inertia, &sum, RF_FORMULA_SUM);
    return RF_OK;
}

/* A centre that no key names stays. Host data is read faster by the CPU than it is copied to a GPU.
 */
static rf_status move_centres(rf_kmeans_run *run, const void *keys, rf_type key_type) {
    const rf_kmeans_job *job = &run->job;
    const rf_backend *backend = job->x.space == RF_HOST ? run->context->host_backend : run->backend;
    const int64_t cols = job->x.cols;
    if (cols == 0)
        return RF_OK;
    RF_KMEANS_ARRAY(means, run, job->k * cols, rf_type_size(job->type), "the next centres");
    const rf_keyed_job by_label = {.reduction = RF_MEAN,
                                   .formula = RF_FORMULA_MEAN,
                                   .type = job->type,
                                   .x.matrix = job->x,
                                   .keys = keys,
                                   .key_type = key_type,
                                   .length = job->x.rows,
                                   .width = cols,
                                   .groups = job->k,
                                   .inner = cols,
                                   .values = means.memory};
    RF_TRY(backend->reduce_by_key(run->context, &by_label));
    const rf_kmeans_task task = {.op = RF_MOVE_CENTRES,
                                 .type = job->type,
                                 .items = job->k * cols,
                                 .values = means.memory,
                                 .out = job->clusters->centres};
    return run->steps->run(run->context, &task, NULL);
}

/* Progress counts passes over all centres: one for the start, and one for each labelling. */
static void begin_pass(rf_kmeans_run *run, int64_t step) {
    const double span = 1 / ((double)run->job.max_steps + 2);
    rf_begin_stage(run, span * (double)(step + 1), span);
}

/* Without keys, the centres have moved already. */
static rf_status take_step(rf_kmeans_run *run, const void *keys, rf_type key_type) {
    begin_pass(run, ++run->job.clusters->steps);
    run->stage_span = 0;
    if (keys)
        RF_TRY(move_centres(run, keys, key_type));
    begin_pass(run, run->job.clusters->steps);
    return RF_OK;
}

/* Only the centres that have lost or won a row are computed again. The keys that say so take the
 * place of the search's values. The last centres' labels are left to the pass that gives the
 * distances, if there is one. */
static rf_status step_by_labeller(rf_kmeans_run *run, void *labeller, const rf_pairs_job *search) {
    rf_clusters *clusters = run->job.clusters;
    RF_KMEANS_ARRAY(stamps, run, run->job.k, sizeof(int64_t), "the next centres");
    RF_TRY(run->steps->set(run->context, stamps.memory, UINT8_MAX,
                           (size_t)run->job.k * sizeof(int64_t)));
    rf_kmeans_task task = {.items = search->row_count,
                           .out = search->values,
                           .labels = clusters->labels,
                           .stamps = stamps.memory};
    while (clusters->steps < run->job.max_steps || run->job.skip_distances) {
        int64_t changes = 0;
        RF_TRY(run->steps->label(run->context, labeller, search));
        task.op = RF_RELABEL;
        RF_TRY(rf_run_on_rows(run, search, task, &changes));
        if (changes == 0 || clusters->steps == run->job.max_steps)
            break;
        bool all_moved = false;
        task.op = RF_KEY_CHANGED;
        task.step = clusters->steps;
        if (run->steps->move)
            RF_TRY(run->steps->move(labeller, task.labels, task.stamps, task.step, &all_moved));
        if (!all_moved)
            RF_TRY(run->steps->run(run->context, &task, NULL));
        RF_TRY(take_step(run, all_moved ? NULL : task.out, RF_I32));
    }
    return RF_OK;
}

/* Takes all the steps if there is a labeller for them, and room. Before a pass for the distances,
 * one step would not repay it. */
static rf_status try_labeller(rf_kmeans_run *run, const rf_matrix *centres, bool *used) {
    enum { ROOM_SHARE = 4 };
    const rf_kmeans_steps *steps = run->steps;
    rf_pairs_job search = rf_search_among(run, centres);
    const int64_t row_bytes = 8 + rf_type_size(search.type),
                  wanted = ROOM_SHARE * row_bytes * search.row_count;
    if ((run->job.max_steps < 2 && !run->job.skip_distances) || run->job.k > INT32_MAX ||
        steps->room(run->context, wanted) < wanted)
        return RF_OK;
    RF_KMEANS_ARRAY(results, run, search.row_count, row_bytes, "the nearest centres");
    search.indices = results.memory;
    search.values = search.indices + search.row_count;
    void *labeller = NULL;
    rf_status status = steps->open_labeller(run->context, &search, &labeller);
    *used = labeller != NULL;
    if (status == RF_OK && labeller)
        status = step_by_labeller(run, labeller, &search);
    if (labeller)
        steps->close_labeller(run->context, labeller);
    return status;
}

rf_status rf_run_kmeans(rf_kmeans_run *run) {
    const rf_kmeans_job *job = &run->job;
    rf_clusters *clusters = job->clusters;
    const rf_matrix centres = rf_some_centres(run, 0, job->k);
    begin_pass(run, -1);
    clusters->steps = 0;
    RF_TRY(rf_start_centres(run));
    begin_pass(run, 0);
    bool labelled = false;
    RF_TRY(try_labeller(run, &centres, &labelled));
    clusters->inertia = rf_nan();
    if (labelled && job->skip_distances)
        return RF_OK;
    labelling result;
    for (;;) {
        result = (labelling){0};
        RF_TRY(rf_pass_over_rows(run, &centres, clusters->distances, take_labels, &result));
        if (clusters->steps == job->max_steps || result.changes == 0)
            break;
        RF_TRY(take_step(run, clusters->labels, RF_I64));
    }
    rf_scratch scratch;
    if (!job->skip_distances)
        clusters->inertia =
            rf_superacc_round(&result.inertia, RF_FORMULA_SUM, job->type, 0, 0, &scratch);
    return RF_OK;
}
