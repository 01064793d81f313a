/* Plans the walkers that follow indices: ragged segments, and CSR. */
#include "cuda/reduce/walkers.h"
#include "exact/weighted.h"

enum {
    WAVES = 3, /* of blocks, for a kernel with a grid-stride loop */
    /* Equal shares of ragged segments take unequal times. So the first waves of blocks take long
     * shares, which amortise their start, and the rest take short ones, which shorten the tail. */
    RAGGED_WAVES = 4,
    LONG_WAVES = 2,
    LONG_SHARE = 4,
    LANE_TERMS = 8 /* of a weighted mean: worth a lane, which then has to be merged */
};

static void list_first_items(rf_ragged_arguments *ragged) {
    const rf_matrix *x = &ragged->task.a;
    const rf_segments *segments = &ragged->task.segments;
    if (!rf_is_sparse(x)) {
        ragged->firsts = segments->offsets;
        ragged->first_type = RF_CSR64;
    } else if (!segments->offsets && segments->length == x->cols && x->cols > 0) {
        ragged->firsts = x->row_offsets;
        ragged->first_type = x->storage;
    }
}

rf_status rf_walk_ragged(rf_context *context, const rf_fold_task *task) {
    static rf_kernel_table kernels = {RF_REDUCTION_STATES(RF_KERNEL_PAIR, ragged, ragged)};
    const int f64 = task->type == RF_F64, sums = rf_superacc_sums(task->formula);
    const int64_t wave = (int64_t)context->cuda->multiprocessors * RF_BATCH_BLOCKS(f64, sums);
    const int64_t items = rf_is_sparse(&task->a) ? task->a.entries : task->segments.total;
    const int64_t useful =
        items / RF_LEAST_SHARE + task->segments.count / (RF_LEAST_SHARE / RF_SEGMENT_WEIGHT);
    const int64_t room =
        rf_min(task->work.arrival_count, task->work.partial_bytes / rf_partial_bytes(task) / 2);
    const rf_grid grid = {.blocks = rf_clamp(rf_min(useful, room), 1, RAGGED_WAVES * wave),
                          .threads = RF_WARP_LANES,
                          .shared = RF_BATCH_BYTES(f64, sums)};
    rf_ragged_arguments ragged = {.task = *task, .long_share = LONG_SHARE};
    if (useful >= LONG_SHARE * grid.blocks)
        ragged.long_warps = (int)rf_min(grid.blocks, LONG_WAVES * wave);
    if (task->a.type == task->type && (rf_is_sparse(&task->a) || rf_is_flat(&task->a)))
        ragged.plain_items = items;
    list_first_items(&ragged);
    ragged.narrow = ragged.firsts && items <= INT32_MAX;
    return rf_cuda_launch(context, rf_kernel_for(kernels, task), grid, &ragged);
}

/* The threads for a grid-stride loop over `items`, with `lanes` threads for each. */
static int64_t looping(const rf_context *context, int64_t items, int64_t lanes) {
    const int64_t most = WAVES * rf_resident_warps(context) * RF_WARP_LANES;
    return rf_clamp(items, 1, rf_divide_up(most, lanes)) * lanes;
}

static rf_status scatter(rf_context *context, rf_scatter_arguments pass) {
    static rf_kernel by_entry = RF_FOLD_KERNEL(sparse, rf_scatter_entries);
    static rf_kernel by_row = RF_FOLD_KERNEL(sparse, rf_scatter_columns);
    const rf_matrix *x = &pass.task.a;
    if (pass.cols == x->cols && !pass.task.extreme && !pass.task.paired)
        return rf_launch_plain(context, &by_entry, looping(context, x->entries, 1), &pass.task);
    const int64_t row_length = x->entries / rf_max(x->rows, 1) / rf_divide_up(x->cols, pass.cols);
    pass.lane_bits = rf_bits_to_hold(row_length);
    const int64_t rows = looping(context, x->rows, (int64_t)1 << pass.lane_bits);
    RF_TRY(rf_launch_plain(context, &by_row, rows, &pass));
    pass.locate = true;
    return pass.task.extreme ? rf_launch_plain(context, &by_row, rows, &pass) : RF_OK;
}

rf_status rf_walk_sparse_columns(rf_context *context, const rf_fold_task *task,
                                 const rf_column_cell *denominator) {
    static rf_kernel finish = RF_FOLD_KERNEL(sparse, rf_finish_columns);
    const int64_t window = task->work.partial_bytes / (int64_t)sizeof(rf_column_cell);
    for (rf_scatter_arguments pass = {.task = *task, .denominator = denominator};
         pass.first_col < task->a.cols; pass.first_col += window) {
        pass.cols = rf_min(window, task->a.cols - pass.first_col);
        RF_TRY(rf_cuda_memset(context, task->work.partials, 0,
                              (size_t)pass.cols * sizeof(rf_column_cell)));
        RF_TRY(scatter(context, pass));
        RF_TRY(rf_launch_plain(context, &finish, pass.cols, &pass));
    }
    return RF_OK;
}

rf_status rf_walk_sparse_pairs(rf_context *context, const rf_fold_task *task) {
    static rf_kernel_table kernels = {RF_METRIC_STATES(RF_KERNEL_PAIR, sparse, lookup)};
    return rf_launch_plain(context, rf_kernel_for(kernels, task),
                           looping(context, task->segments.count, RF_WARP_LANES), task);
}

/* A denominator that the segments of CSR share takes the last cell of the workspace. */
rf_status rf_walk_weights(rf_context *context, const rf_fold_task *task) {
    static rf_kernel sum = RF_FOLD_KERNEL(weights, rf_sum_weights);
    static rf_kernel weigh = RF_FOLD_KERNEL(weights, rf_weigh_segments);
    rf_weights_arguments plan = {*task, task->by_column ? rf_transposed(&task->b) : task->b, NULL,
                                 0};
    rf_fold_workspace *work = &plan.task.work;
    if (rf_is_sparse(&task->a) && rf_share_weights(&plan.weights, &task->segments)) {
        work->partial_bytes -= (int64_t)sizeof *plan.denominator;
        plan.denominator = (rf_column_cell *)((char *)work->partials + work->partial_bytes);
        RF_TRY(rf_cuda_memset(context, plan.denominator, 0, sizeof *plan.denominator));
        RF_TRY(rf_launch_plain(context, &sum,
                               looping(context, plan.weights.cols / RF_LEAST_SHARE, RF_WARP_LANES),
                               &plan));
        if (task->by_column)
            return rf_walk_sparse_columns(context, &plan.task, plan.denominator);
    }
    const int64_t count = task->segments.count;
    const int64_t terms = (plan.denominator ? task->a.entries : task->segments.total) / count;
    plan.lane_bits = rf_bits_to_hold(rf_min(terms / LANE_TERMS, RF_WARP_LANES));
    return rf_launch_plain(context, &weigh, count << plan.lane_bits, &plan);
}
