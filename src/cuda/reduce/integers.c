/* Plans the kernels that reduce integers, and the search for one that no double equals. */
#include "cuda/reduce/walkers.h"
#include "exact/integer.h"

enum {
    FEW = 32,           /* the most items for one lane; more take a whole warp */
    LEAST_TILE = 2048,  /* items that are worth a warp and a partial state */
    LEAST_ACROSS = 8,   /* columns: fewer leave most of a warp's reads unused */
    MOST_PIECES = 4096, /* of a column: one warp merges them all */
};

#define KERNEL(symbol)                                                                             \
    { .module = "reduce/integers", .name = #symbol }

static rf_grid grid_of(int64_t threads) {
    return (rf_grid){.blocks = rf_divide_up(threads, RF_PLAIN_THREADS),
                     .threads = RF_PLAIN_THREADS};
}

static int64_t resident_threads(const rf_context *context) {
    return (int64_t)context->cuda->multiprocessors * context->cuda->threads_per_multiprocessor;
}

static int64_t items_in(const rf_fold_task *task) {
    return rf_is_sparse(&task->a) ? task->a.entries : task->segments.total;
}

static int64_t most_partials(const rf_fold_task *task) {
    return task->work.partial_bytes / (int64_t)sizeof(rf_integer_state);
}

static rf_status fold_sparse_columns(rf_context *context, rf_integer_arguments *pass) {
    static rf_kernel scatter = KERNEL(rf_integer_scatter), finish = KERNEL(rf_integer_columns);
    const rf_matrix *x = &pass->task.a;
    const int64_t window = most_partials(&pass->task);
    const int64_t row_length = x->entries / rf_max(x->rows, 1) / rf_divide_up(x->cols, window);
    pass->span = (int)rf_min((int64_t)1 << rf_bits_to_hold(row_length), RF_PLAIN_THREADS);
    const rf_grid rows = grid_of(rf_min(x->rows, resident_threads(context)) * pass->span);
    for (; pass->first_col < x->cols; pass->first_col += window) {
        pass->cols = rf_min(window, x->cols - pass->first_col);
        RF_TRY(rf_cuda_memset(context, pass->task.work.partials, 0,
                              (size_t)pass->cols * sizeof(rf_integer_state)));
        for (int round = 0; round <= pass->task.extreme; round++) {
            pass->locate = round == 1;
            RF_TRY(rf_cuda_launch(context, &scatter, rows, pass));
        }
        RF_TRY(rf_cuda_launch(context, &finish, grid_of(pass->cols), pass));
    }
    return RF_OK;
}

/* Segments that lie side by side are cut into pieces if they are too few to fill the GPU. */
static rf_status read_strips(rf_context *context, rf_integer_arguments *plan) {
    static rf_kernel kernel = KERNEL(rf_integer_strips);
    const rf_segments *segments = &plan->task.segments;
    const int64_t threads = rf_min(resident_threads(context), most_partials(&plan->task));
    const int64_t pieces =
        rf_min(rf_min(threads / segments->count, segments->length / FEW), MOST_PIECES);
    if (pieces < 2) {
        plan->span = RF_WARP_LANES;
        plan->alone = INT64_MAX;
        return RF_OK;
    }
    plan->pieces = pieces;
    return rf_cuda_launch(context, &kernel, grid_of(pieces * segments->count), plan);
}

static rf_status read_tiles(rf_context *context, rf_integer_arguments *plan) {
    static rf_kernel kernel = KERNEL(rf_integer_tiles);
    const rf_fold_task *task = &plan->task;
    const int64_t items = items_in(task);
    const int64_t most = rf_min(resident_threads(context) / RF_WARP_LANES, most_partials(task) / 2);
    plan->tile = rf_max(rf_divide_up(items, most * RF_WARP_LANES) * RF_WARP_LANES, LEAST_TILE);
    const int64_t longest = task->segments.offsets ? items : rf_min(items, task->segments.length);
    if (longest <= plan->tile)
        return RF_OK;
    return rf_cuda_launch(context, &kernel,
                          grid_of(rf_divide_up(items, plan->tile) * RF_WARP_LANES), plan);
}

/* The task is the first member of its plan. */
static rf_status run_plan(rf_context *context, rf_fold_task *task) {
    static rf_kernel results = KERNEL(rf_integer_results);
    rf_integer_arguments *plan = (rf_integer_arguments *)task;
    const int64_t count = task->segments.count;
    if (task->by_column)
        return fold_sparse_columns(context, plan);
    RF_TRY(rf_fold_lies_across(task) && count >= LEAST_ACROSS ? read_strips(context, plan)
                                                              : read_tiles(context, plan));
    return rf_cuda_launch(context, &results,
                          grid_of(rf_divide_up(count, plan->span) * RF_WARP_LANES), plan);
}

rf_status rf_fold_integers(rf_context *context, const rf_fold_task *task,
                           rf_shared_superacc *superaccs) {
    const int64_t count = task->segments.count;
    const int64_t span =
        rf_clamp(count * RF_WARP_LANES / resident_threads(context), 1, RF_WARP_LANES);
    rf_integer_arguments plan = {
        .task = *task, .superaccs = superaccs, .tile = INT64_MAX, .alone = FEW, .span = (int)span};
    plan.task.status = context->cuda->status;
    const int64_t partials = rf_min(task->by_column ? count : items_in(task) / FEW, INT32_MAX);
    return rf_fold_with_workspace(context, &plan.task, 2 * partials, run_plan);
}

static rf_status search(rf_context *context, const rf_inexact_arguments *scan, int64_t *place) {
    static rf_kernel kernel = KERNEL(rf_find_inexact);
    const int64_t threads = rf_min(scan->x.rows * scan->x.cols, resident_threads(context));
    RF_TRY(rf_cuda_memset(context, scan->first, 0xff, sizeof *scan->first)); /* -1 */
    RF_TRY(rf_cuda_launch(context, &kernel, grid_of(threads), scan));
    return rf_cuda_download(context, place, scan->first, sizeof *place);
}

rf_status rf_cuda_find_inexact(rf_context *context, const rf_matrix *x, int64_t *place) {
    rf_inexact_arguments scan = {.x = *x};
    RF_TRY(rf_cuda_allocate(context, &scan.first, 1, sizeof *scan.first, "a check of integers"));
    const rf_status status = search(context, &scan, place);
    rf_cuda_free(context, scan.first);
    return status;
}
