/* Choosing a walker for the data's shape, and cutting its work into blocks. */
#include <stdlib.h>

#include "cuda/fold/task.h"

#define TUNE(name, value) (getenv(name) ? atol(getenv(name)) : (value))

enum {
    WARPS_PER_MULTIPROCESSOR = 32 /* about what every walker's registers and tiles allow */
};

static int64_t resident_warps(const rf_context *context) {
    return (int64_t)context->cuda->multiprocessors * WARPS_PER_MULTIPROCESSOR;
}

/* ---- Kernels, by walker, state and result type ---- */

#define STATE_NUMBER(name, State, sums, unused) STATE_##name,
typedef enum state {
    RF_REDUCTION_STATES(STATE_NUMBER, 0) RF_METRIC_STATES(STATE_NUMBER, 0) STATES
} state;

#define KERNEL_PAIR(state, State, sums, file, walker)                                              \
    [STATE_##state] = {{.module = "fold/" #file, .name = "rf_" #walker "_" #state "_f32"},         \
                       {.module = "fold/" #file, .name = "rf_" #walker "_" #state "_f64"}},

static state state_of(const rf_fold_task *task) {
    static const state states[] = {
        [RF_FORMULA_SUM] = STATE_total,         [RF_FORMULA_MEAN] = STATE_total,
        [RF_FORMULA_VAR] = STATE_moments,       [RF_FORMULA_STD] = STATE_moments,
        [RF_FORMULA_NORM] = STATE_squares,      [RF_FORMULA_DOT] = STATE_dot,
        [RF_FORMULA_COSINE] = STATE_cosine,     [RF_FORMULA_SQEUCLIDEAN] = STATE_distance,
        [RF_FORMULA_EUCLIDEAN] = STATE_distance};
    return task->extreme ? STATE_extreme : states[task->formula];
}

static rf_kernel *kernel_for(rf_kernel kernels[STATES][2], const rf_fold_task *task) {
    return &kernels[state_of(task)][task->type == RF_F64];
}

/* How many partial states the workspace holds. */
static int64_t partial_slots(const rf_fold_task *task) {
    return task->work.partial_bytes / RF_PARTIAL_BYTES(rf_tally_sums(task->formula));
}

/* Bytes that a walker holds for each element, or pair of them. */
static int64_t element_bytes(const rf_fold_task *task) {
    return rf_type_size(task->type) * (task->paired ? 2 : 1);
}

/* ---- Short segments of one length ---- */

static rf_status walk_rows(rf_context *context, const rf_fold_task *task) {
    static rf_kernel kernels[STATES][2] = {RF_REDUCTION_STATES(KERNEL_PAIR, rows, rows)
                                               RF_METRIC_STATES(KERNEL_PAIR, rows, rows)};
    const int64_t SPAN_TILES = TUNE("SPAN", 4);
    const int64_t width = rf_max(task->segments.length, 1), count = task->segments.count;
    const int64_t capacity = RF_TILE_BYTES / element_bytes(task);
    const int64_t fair_rows = rf_divide_up(count, resident_warps(context));

    /* As many abreast as fit a tile, unless that leaves warps idle. */
    int64_t abreast = RF_WARP_LANES;
    while (abreast > 1 && (abreast * width > capacity ||
                           (abreast > fair_rows && abreast * width > RF_LEAST_SHARE / 4)))
        abreast /= 2;
    const int64_t turn = abreast * width;
    const int64_t tile = turn > capacity ? capacity : capacity / turn * turn;
    const int64_t turns = rf_clamp(SPAN_TILES * tile / turn, 1, rf_divide_up(fair_rows, abreast));

    const rf_rows_arguments arguments = {*task, rf_bits_to_hold(RF_WARP_LANES / abreast),
                                         (int)(turns * abreast), (int)tile, (int)(tile / width)};
    const rf_grid grid = {.blocks = rf_divide_up(count, turns * abreast),
                          .threads = RF_WARP_LANES};
    return rf_cuda_launch(context, kernel_for(kernels, task), grid, &arguments);
}

/* ---- Segments with a constant stride ---- */

static bool find_strides(const rf_matrix *x, const rf_segments *segments, rf_strides *strides) {
    if (segments->length == x->cols)
        *strides = (rf_strides){x->row_stride, x->col_stride};
    else if (x->cols == 1)
        *strides = (rf_strides){segments->length * x->row_stride, x->row_stride};
    else if (x->rows == 1 || x->row_stride == x->cols * x->col_stride)
        *strides = (rf_strides){segments->length * x->col_stride, x->col_stride};
    else
        return false;
    return true;
}

bool rf_fold_lies_across(const rf_fold_task *task) {
    const rf_matrix *x = &task->a;
    return !rf_is_sparse(x) && !task->segments.offsets && task->segments.length == x->cols &&
           x->rows > 1 && x->row_stride != 0 && llabs(x->row_stride) < llabs(x->col_stride);
}

static bool is_packed(const rf_fold_task *task, const rf_matrix *x, rf_strides strides) {
    const int64_t between = task->segments.count > 1 ? strides.between * rf_type_size(x->type) : 0;
    return x->type == task->type && strides.step == 1 && between % RF_PACK_BYTES == 0 &&
           (uintptr_t)x->data % RF_PACK_BYTES == 0;
}

/* Chooses the shape of a block. */
static void seat_threads(const rf_context *context, rf_sweep_arguments *sweep, int64_t batch) {
    const rf_segments *segments = &sweep->task.segments;
    const int64_t STRIP_BYTES = TUNE("STRIP", 256), BATCHES = TUNE("BATCHES", 8);
    /* Lanes enough to give each thread some batches, or to fill the device. */
    const int64_t filling = resident_warps(context) * RF_WARP_LANES / segments->count;
    const int64_t wanted = rf_max(segments->length / (batch * BATCHES),
                                  rf_min(filling, rf_divide_up(segments->length, 4)));
    const int64_t lanes = rf_min((int64_t)1 << rf_bits_to_hold(wanted), RF_SWEEP_THREADS);
    if (sweep->across) {
        const int64_t widest =
            rf_max(STRIP_BYTES / rf_type_size(sweep->task.type), RF_SWEEP_THREADS / lanes);
        sweep->abreast = (int)rf_min(segments->count, widest);
        sweep->lanes = RF_SWEEP_THREADS / sweep->abreast;
    } else {
        sweep->lanes = (int)rf_max(lanes, RF_WARP_LANES);
        sweep->abreast = RF_SWEEP_THREADS / sweep->lanes;
    }
}

static rf_status walk_sweep(rf_context *context, rf_sweep_arguments *sweep) {
    static rf_kernel kernels[STATES][2] = {RF_REDUCTION_STATES(KERNEL_PAIR, sweep, sweep)
                                               RF_METRIC_STATES(KERNEL_PAIR, sweep, sweep)};
    const int64_t WAVES = TUNE("WAVES", 8), LEAST_BATCHES = TUNE("LEAST", 1);
    const rf_fold_task *task = &sweep->task;
    const int64_t batch = RF_SWEEP_BATCH_BYTES / element_bytes(task);
    sweep->across = rf_fold_lies_across(task);
    sweep->packed = !sweep->across && is_packed(task, &task->a, sweep->a) &&
                    (!task->paired || is_packed(task, &task->b, sweep->b)) && TUNE("PACKED", 1);
    seat_threads(context, sweep, batch);

    /* Several waves of blocks even out the multiprocessors, but only long pieces repay a join. */
    const int64_t strips = rf_divide_up(task->segments.count, sweep->abreast);
    const int64_t batches = rf_divide_up(task->segments.length, batch * sweep->lanes);
    const int64_t wave = resident_warps(context) * RF_WARP_LANES / RF_SWEEP_THREADS;
    const int64_t blocks = rf_clamp(strips * batches / 16, wave, WAVES * wave);
    const int64_t room = rf_min(task->work.arrival_count, partial_slots(task) / sweep->abreast);
    const int64_t pieces = rf_max(rf_min(blocks, room) / strips, 1);
    const int64_t each = rf_max(rf_divide_up(batches, pieces),
                                batches <= TUNE("ALONE", 4) ? batches : LEAST_BATCHES);

    sweep->strips = (uint32_t)strips;
    sweep->pieces = (uint32_t)rf_divide_up(batches, each);
    sweep->piece_length = each * batch * sweep->lanes;
    const rf_grid grid = {.blocks = strips * sweep->pieces, .threads = RF_SWEEP_THREADS};
    return rf_cuda_launch(context, kernel_for(kernels, task), grid, sweep);
}

/* ---- Any other segments ---- */

static rf_status walk_ragged(rf_context *context, const rf_fold_task *task) {
    static rf_kernel kernels[STATES][2] = {RF_REDUCTION_STATES(KERNEL_PAIR, ragged, ragged)};
    const int64_t items = rf_is_sparse(&task->a) ? task->a.entries : task->segments.total;
    const int64_t useful =
        items / RF_LEAST_SHARE + task->segments.count / (RF_LEAST_SHARE / RF_SEGMENT_WEIGHT);
    const int64_t room = rf_min(task->work.arrival_count, partial_slots(task) / 2);
    const int64_t warps = rf_min(useful, rf_min(TUNE("RAGGED", 3) * resident_warps(context), room));
    const rf_grid grid = {.blocks = rf_max(warps, 1), .threads = RF_WARP_LANES};
    return rf_cuda_launch(context, kernel_for(kernels, task), grid, task);
}

/* ---- Sparse columns and sparse paired rows ---- */

/* For kernels that loop over `items`, with `lanes` threads for each. */
static rf_grid looping_grid(const rf_context *context, int64_t items, int64_t lanes) {
    const int64_t most = 2 * resident_warps(context) * RF_WARP_LANES;
    const int64_t threads = rf_clamp(items, 1, rf_divide_up(most, lanes)) * lanes;
    return (rf_grid){.blocks = rf_divide_up(threads, RF_PLAIN_THREADS),
                     .threads = RF_PLAIN_THREADS};
}

static rf_status walk_sparse_columns(rf_context *context, const rf_fold_task *task) {
    static rf_kernel scatter = {.module = "fold/sparse", .name = "rf_scatter_columns"};
    static rf_kernel finish = {.module = "fold/sparse", .name = "rf_finish_columns"};
    const rf_matrix *x = &task->a;
    const int64_t window = task->work.partial_bytes / (int64_t)sizeof(rf_column_cell);
    const int64_t row_length = x->entries / rf_max(x->rows, 1) / rf_divide_up(x->cols, window);
    rf_scatter_arguments pass = {.task = *task, .lane_bits = rf_bits_to_hold(row_length)};
    const rf_grid rows = looping_grid(context, x->rows, (int64_t)1 << pass.lane_bits);
    for (; pass.first_col < x->cols; pass.first_col += window) {
        pass.cols = rf_min(window, x->cols - pass.first_col);
        RF_TRY(rf_cuda_memset(context, task->work.partials, 0,
                              (size_t)pass.cols * sizeof(rf_column_cell)));
        pass.locate = false;
        RF_TRY(rf_cuda_launch(context, &scatter, rows, &pass));
        pass.locate = true;
        if (task->extreme)
            RF_TRY(rf_cuda_launch(context, &scatter, rows, &pass));
        const rf_grid columns = {.blocks = rf_divide_up(pass.cols, RF_PLAIN_THREADS),
                                 .threads = RF_PLAIN_THREADS};
        RF_TRY(rf_cuda_launch(context, &finish, columns, &pass));
    }
    return RF_OK;
}

static rf_status walk_lookup(rf_context *context, const rf_fold_task *task) {
    static rf_kernel kernels[STATES][2] = {RF_METRIC_STATES(KERNEL_PAIR, sparse, lookup)};
    return rf_cuda_launch(context, kernel_for(kernels, task),
                          looping_grid(context, task->segments.count, RF_WARP_LANES), task);
}

/* ---- The choice ---- */

/* Whether one warp for each segment is enough to fill the device, or all that it can use. */
static bool is_short(const rf_context *context, const rf_fold_task *task) {
    const int64_t LONGEST_BYTES = TUNE("LONGEST", 32768);
    const int64_t length = task->segments.length, bytes = element_bytes(task);
    return length <= RF_TILE_BYTES / bytes ||
           (length <= LONGEST_BYTES / bytes && task->segments.count >= resident_warps(context) / 2);
}

rf_status rf_fold_walk(rf_context *context, const rf_fold_task *task) {
    if (task->by_column)
        return walk_sparse_columns(context, task);
    if (rf_is_sparse(&task->a) || rf_is_sparse(&task->b) || task->segments.offsets)
        return task->paired ? walk_lookup(context, task) : walk_ragged(context, task);
    if (task->segments.length == 0)
        return walk_rows(context, task);

    rf_sweep_arguments sweep = {.task = *task};
    const bool strided = find_strides(&task->a, &task->segments, &sweep.a) &&
                         (!task->paired || find_strides(&task->b, &task->segments, &sweep.b));
    if (is_short(context, task) && !rf_fold_lies_across(task) &&
        (task->segments.count > 1 || !strided))
        return walk_rows(context, task);
    return strided ? walk_sweep(context, &sweep) : walk_ragged(context, task);
}
