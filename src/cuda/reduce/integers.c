/* Plans the kernels that reduce integers, and the search for one that no double equals. */
#include "cuda/reduce/walkers.h"
#include "exact/integer.h"

enum {
    FEW = 32,         /* items: fewer are never worth a partial state */
    LEAST_TILE = 2048 /* items that are worth a warp and a partial state */
};

static int64_t items_in(const rf_fold_task *task) {
    return rf_is_sparse(&task->a) ? task->a.entries : task->segments.total;
}

static int64_t most_partials(const rf_fold_task *task) {
    return task->work.partial_bytes / (int64_t)sizeof(rf_integer_state);
}

static rf_status fold_sparse_columns(rf_context *context, rf_integer_arguments *pass) {
    static rf_kernel scatter = RF_FOLD_KERNEL(integers, rf_integer_scatter),
                     finish = RF_FOLD_KERNEL(integers, rf_integer_columns);
    const rf_matrix *x = &pass->task.a;
    const int64_t window = most_partials(&pass->task);
    const int64_t row_length = x->entries / rf_max(x->rows, 1) / rf_divide_up(x->cols, window);
    pass->span = (int)rf_min((int64_t)1 << rf_bits_to_hold(row_length), RF_PLAIN_THREADS);
    const int64_t rows = rf_min(x->rows, rf_resident_threads(context)) * pass->span;
    for (; pass->first_col < x->cols; pass->first_col += window) {
        pass->cols = rf_min(window, x->cols - pass->first_col);
        RF_TRY(rf_cuda_memset(context, pass->task.work.partials, 0,
                              (size_t)pass->cols * sizeof(rf_integer_state)));
        for (int round = 0; round <= pass->task.extreme; round++) {
            pass->locate = round == 1;
            RF_TRY(rf_launch_plain(context, &scatter, rows, pass));
        }
        RF_TRY(rf_launch_plain(context, &finish, pass->cols, pass));
    }
    return RF_OK;
}

static rf_status read_tiles(rf_context *context, rf_integer_arguments *plan) {
    static rf_kernel kernel = RF_FOLD_KERNEL(integers, rf_integer_tiles);
    const rf_fold_task *task = &plan->task;
    const int64_t items = items_in(task);
    const int64_t most =
        rf_min(rf_resident_threads(context) / RF_WARP_LANES, most_partials(task) / 2);
    plan->tile = rf_max(rf_divide_up(items, most * RF_WARP_LANES) * RF_WARP_LANES, LEAST_TILE);
    const int64_t longest = task->segments.offsets ? items : rf_min(items, task->segments.length);
    if (longest <= plan->tile)
        return RF_OK;
    return rf_launch_plain(context, &kernel, rf_divide_up(items, plan->tile) * RF_WARP_LANES, plan);
}

/* The task is the first member of its plan. */
static rf_status run_plan(rf_context *context, rf_fold_task *task) {
    static rf_kernel results = RF_FOLD_KERNEL(integers, rf_integer_results);
    rf_integer_arguments *plan = (rf_integer_arguments *)task;
    const int64_t count = task->segments.count;
    if (task->by_column)
        return fold_sparse_columns(context, plan);
    rf_nest nest;
    if (!plan->superaccs && rf_find_nest_of(task, &nest))
        return rf_walk_nest(context, task, &nest);
    RF_TRY(read_tiles(context, plan));
    return rf_launch_plain(context, &results, rf_divide_up(count, plan->span) * RF_WARP_LANES,
                           plan);
}

rf_status rf_fold_integers(rf_context *context, const rf_fold_task *task,
                           rf_shared_superacc *superaccs) {
    const int64_t count = task->segments.count;
    const int64_t span =
        rf_clamp(count * RF_WARP_LANES / rf_resident_threads(context), 1, RF_WARP_LANES);
    rf_integer_arguments plan = {
        .task = *task, .superaccs = superaccs, .tile = INT64_MAX, .span = (int)span};
    const int64_t partials = rf_min(task->by_column ? count : items_in(task) / FEW, INT32_MAX);
    return rf_fold_with_workspace(context, &plan.task, 2 * partials, run_plan);
}

rf_status rf_cuda_find_inexact(rf_context *context, const rf_matrix *x, int64_t *place) {
    static rf_kernel kernel = RF_FOLD_KERNEL(integers, rf_find_inexact);
    RF_CUDA_LOCAL(first, context, 1, sizeof *place, "a check of integers");
    RF_TRY(rf_cuda_memset(context, first.memory, 0xff, sizeof *place)); /* -1 */
    RF_TRY(rf_launch_plain(context, &kernel,
                           rf_min(x->rows * x->cols, rf_resident_threads(context)),
                           &(rf_inexact_arguments){*x, first.memory}));
    return rf_cuda_download(context, place, first.memory, sizeof *place);
}
