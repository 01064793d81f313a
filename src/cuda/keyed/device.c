/* A reduction by key of device data: a fast pass by sorting or by scattering, then the exact one.
 * Nothing in it depends on what the host reads, so it can be captured; outside a capture the host
 * must wait to hear of bad keys, and then also knows whether there is anything to redo. */
#include "cuda/keyed/passes.h"

enum {
    /* Rows this wide fill whole sectors when they are gathered. Sorting takes several launches,
     * which pays from so many elements, or from so many results that would each need a cell. */
    LEAST_GATHERED_COLUMNS = 8,
    LEAST_GATHERED_ELEMENTS = 1 << 22,
    LEAST_GATHERED_RESULTS = 1 << 19,
    MOST_TABLE_BYTES = 512 << 20,
    SLACK = 4 * RF_DEVICE_ALIGNMENT,
    WARP = 32
};

static int64_t room_for(rf_context *context, int64_t bytes) {
    return bytes == INT64_MAX ? 0 : rf_cuda_room(context, bytes + SLACK) - SLACK;
}

static int64_t table_bytes(const rf_keyed_job *job, int64_t cells) {
    return cells * rf_cell_words(job) * (int64_t)sizeof(double);
}

/* ---- The fast pass ---- */

static rf_keyed_table table_of_large_groups(const rf_keyed_job *job) {
    const int64_t rows = rf_min(job->groups, job->length / RF_GATHER_RUN + 1);
    return (rf_keyed_table){
        .groups = rows, .columns = job->width, .pitch = job->width, .plane = rows * job->width};
}

static bool suits_gathering(rf_context *context, const rf_keyed_job *job) {
    const int64_t sort_bytes = rf_index_bytes(job);
    if (rf_is_extreme(job->reduction) || rf_is_sparse(&job->x.matrix) || rf_columns_are_runs(job) ||
        job->width < LEAST_GATHERED_COLUMNS || sort_bytes == INT64_MAX)
        return false;
    const bool pays = job->length * job->width >= LEAST_GATHERED_ELEMENTS ||
                      job->groups * job->width >= LEAST_GATHERED_RESULTS ||
                      (context->forced_engine && strcmp(context->forced_engine, "gather") == 0);
    const int64_t bytes = sort_bytes + table_bytes(job, table_of_large_groups(job).plane);
    return pays && room_for(context, bytes) == bytes;
}

static rf_status gather(rf_context *context, rf_keyed_arguments *args) {
    static rf_kernel kernels[] = RF_BOTH_KINDS(gather, rf_add_large_groups);
    const rf_keyed_job *job = &args->job;
    args->table = table_of_large_groups(job);
    RF_CUDA_LOCAL(words, context, table_bytes(job, args->table.plane), 1,
                  "the sums of large groups");
    args->table.words = words.memory;
    if (job->length > RF_GATHER_RUN) {
        RF_TRY(rf_clear_table(context, job, &args->table));
        const rf_grid grid = rf_gather_grid(args, rf_divide_up(job->length, RF_GATHER_RUN));
        RF_TRY(rf_cuda_launch(context, &kernels[rf_runs_simply(job)], grid, args));
    }
    return rf_finish_table(context, args);
}

static rf_status fill_table(rf_context *context, rf_keyed_arguments *args, rf_visit visit) {
    args->visit = visit;
    RF_TRY(rf_clear_table(context, &args->job, &args->table));
    args->placing = false;
    RF_TRY(rf_scatter(context, args));
    args->placing = true;
    return rf_is_extreme(args->job.reduction) ? rf_scatter(context, args) : RF_OK;
}

static rf_status scatter(rf_context *context, rf_keyed_arguments *args) {
    static rf_kernel check = RF_KEYED_KERNEL(scatter, rf_check_keys_on_device);
    const rf_keyed_job *job = &args->job;
    const bool counted = rf_needs_census(job);
    const int64_t wanted =
        rf_min(table_bytes(job, job->groups * (job->width + counted)), MOST_TABLE_BYTES);
    const int64_t room = room_for(context, wanted);
    /* A census is one more column. */
    rf_keyed_table plan = rf_plan_table(job, counted ? room / 2 : room), window = {0};
    if (counted && plan.groups == job->groups)
        plan = rf_plan_table(job, room - table_bytes(job, plan.groups));
    RF_CUDA_LOCAL(words, context, table_bytes(job, plan.plane + (counted ? plan.groups : 0)), 1,
                  "the partial results of each key");
    plan.words = words.memory;
    if (rf_visit_of(job) == RF_ENTRIES && !counted)
        RF_TRY(
            rf_cuda_launch(context, &check, rf_grid_holding(job->length, RF_KEYED_THREADS), args));
    while (rf_next_window(job, &plan, &window)) {
        if (counted && window.first_column == 0) {
            args->census = args->table =
                (rf_keyed_table){window.first_group,
                                 window.groups,
                                 0,
                                 1,
                                 1,
                                 window.groups,
                                 plan.words + plan.plane * rf_cell_words(job)};
            RF_TRY(fill_table(context, args, RF_CENSUS));
        }
        args->table = window;
        RF_TRY(fill_table(context, args, rf_visit_of(job)));
        RF_TRY(rf_finish_table(context, args));
        RF_TRY(rf_progress_poll(context));
    }
    return RF_OK;
}

/* ---- The exact pass ---- */

static rf_status redo(rf_context *context, rf_keyed_arguments *args) {
    enum { MEMBERS_PER_THREAD = 16, BLOCKS_PER_MULTIPROCESSOR = 16 };
    static rf_kernel kernel = RF_KEYED_KERNEL(redo, rf_redo_groups);
    const rf_keyed_job *job = &args->job;
    const int64_t bytes = rf_index_bytes(job);
    RF_SCOPED(rf_cuda_free_local) rf_cuda_local index = {context, NULL};
    if (!args->index.entries && job->groups > 1 && room_for(context, bytes) == bytes) {
        RF_TRY(rf_cuda_allocate(context, &index.memory, bytes, 1, "sorting the keys"));
        RF_TRY(rf_index_keys(context, args, index.memory, true));
    }
    const int64_t members = args->index.entries ? job->length / job->groups : job->length;
    const rf_grid grid = {
        .blocks = rf_min(job->groups * job->width,
                         (int64_t)context->cuda->multiprocessors * BLOCKS_PER_MULTIPROCESSOR),
        .threads = members > (int64_t)MEMBERS_PER_THREAD * WARP ? RF_KEYED_THREADS : WARP};
    return rf_cuda_launch(context, &kernel, grid, args);
}

rf_status rf_reduce_device_groups(rf_context *context, const rf_keyed_job *job) {
    bool waits;
    RF_TRY(rf_cuda_may_wait(context, &waits));
    if (job->type == RF_I64)
        RF_TRY(rf_cuda_require_no_capture(context));
    RF_TRY(rf_cuda_check_csr(context, &job->x.matrix));
    rf_keyed_arguments args = {.job = *job, .status = context->cuda->status};
    RF_SCOPED(rf_cuda_free_local) rf_cuda_local flag = {context, NULL}, index = {context, NULL};
    if (!waits) {
        RF_TRY(rf_cuda_allocate(context, &flag.memory, 1, sizeof *args.marked, "a flag"));
        RF_TRY(rf_cuda_memset(context, flag.memory, 0, sizeof *args.marked));
        args.marked = flag.memory;
    }
    if (suits_gathering(context, job)) {
        RF_TRY(
            rf_cuda_allocate(context, &index.memory, rf_index_bytes(job), 1, "sorting the keys"));
        RF_TRY(rf_index_keys(context, &args, index.memory, false));
        RF_TRY(gather(context, &args));
    } else {
        RF_TRY(scatter(context, &args));
    }
    const int64_t fallbacks = context->fallbacks;
    if (waits)
        RF_TRY(rf_cuda_synchronize(context));
    if (waits && context->fallbacks == fallbacks)
        return RF_OK;
    RF_TRY(redo(context, &args));
    return job->type == RF_I64 ? rf_cuda_synchronize(context) : RF_OK;
}
