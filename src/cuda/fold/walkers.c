/* Choosing a walker for the data's shape, and cutting its work into blocks. */
#include <stdlib.h>

#include "cuda/fold/task.h"

#define TUNE(name, value) (getenv(name) ? atol(getenv(name)) : (value))

#define TILE_BYTES TUNE("TILE", 8192)
#define LEAST_TILE_BYTES 1024
#define SPAN_BYTES TUNE("SPAN", 32768)
#define SHORT_TILE_BYTES rf_min(TILE_BYTES, TUNE("STILE", 6144))
#define SHORT_SPAN_TILES TUNE("SSPAN", 2)
enum {
    WARPS_PER_MULTIPROCESSOR = 24 /* about what every walker's registers and tiles allow */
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

static int64_t partial_bytes(const rf_fold_task *task) {
    return RF_PARTIAL_BYTES(rf_tally_sums(task->formula));
}

/* How many partial states the workspace holds. */
static int64_t partial_slots(const rf_fold_task *task) {
    return task->work.partial_bytes / partial_bytes(task);
}

/* Bytes that a walker holds for each element, or pair of them. */
static int64_t element_bytes(const rf_fold_task *task) {
    return rf_type_size(task->type) * (task->paired ? 2 : 1);
}

/* ---- Short segments of one length ---- */

static rf_status walk_rows(rf_context *context, const rf_fold_task *task) {
    static rf_kernel kernels[STATES][2] = {RF_REDUCTION_STATES(KERNEL_PAIR, rows, rows)
                                               RF_METRIC_STATES(KERNEL_PAIR, rows, rows)};
    const int64_t width = rf_max(task->segments.length, 1), count = task->segments.count;
    const int64_t bytes = element_bytes(task),
                  fair_rows = rf_divide_up(count, resident_warps(context));

    /* As many abreast as fit a tile, unless that leaves warps idle. */
    int64_t abreast = RF_WARP_LANES;
    while (abreast > 1 && (abreast * width > TILE_BYTES / bytes ||
                           (abreast > fair_rows && abreast * width * bytes > LEAST_TILE_BYTES)))
        abreast /= 2;
    int64_t tile_rows = abreast, span = SPAN_BYTES / (abreast * width * bytes) * abreast;
    if (abreast == RF_WARP_LANES) {
        tile_rows *= rf_max(SHORT_TILE_BYTES / (abreast * width * bytes), 1);
        span = SHORT_SPAN_TILES * tile_rows;
    }
    span = rf_clamp(span, abreast, rf_divide_up(fair_rows, abreast) * abreast);
    const int64_t tile =
        rf_divide_up(tile_rows * width, rf_divide_up(tile_rows * width, TILE_BYTES / bytes));
    const int64_t pack = RF_PACK_BYTES / rf_type_size(task->type), packs = rf_divide_up(tile, pack);

    const rf_rows_arguments arguments = {.task = *task,
                                         .lane_bits = rf_bits_to_hold(RF_WARP_LANES / abreast),
                                         .span = (int)span,
                                         .tile = (int)tile,
                                         .capacity = (int)(packs * pack),
                                         .tile_rows = (int)tile_rows};
    const rf_grid grid = {.blocks = rf_divide_up(count, span),
                          .threads = RF_WARP_LANES,
                          .shared = (packs + 1) * pack * bytes};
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

/* Whether packs can be read, at the same places in both operands. */
static bool is_packed(const rf_sweep_arguments *sweep) {
    const rf_matrix *a = &sweep->task.a, *b = &sweep->task.b;
    if (sweep->across || a->type != sweep->task.type || sweep->a.step != 1)
        return false;
    return !sweep->task.paired ||
           (b->type == a->type && sweep->b.step == 1 &&
            ((uintptr_t)a->data - (uintptr_t)b->data) % RF_PACK_BYTES == 0 &&
            (sweep->a.between - sweep->b.between) % (RF_PACK_BYTES / rf_type_size(a->type)) == 0);
}

/* Chooses the shape of a block: lanes enough to fill the device, with some batches for each. */
static void seat_threads(rf_sweep_arguments *sweep, int64_t batch, int64_t wave) {
    const rf_segments *segments = &sweep->task.segments;
    const int64_t filling = rf_min(wave * RF_SWEEP_THREADS / segments->count, segments->length / 4);
    const int64_t wanted = rf_max(segments->length / (batch * TUNE("BATCHES", 16)), filling);
    const int64_t lanes = rf_min((int64_t)1 << rf_bits_to_hold(wanted), RF_SWEEP_THREADS);
    if (sweep->across) {
        const int64_t widest = rf_max(TUNE("STRIP", 128), RF_SWEEP_THREADS / lanes);
        const int64_t even = rf_divide_up(segments->count, rf_divide_up(segments->count, widest));
        sweep->abreast = (int)rf_min(segments->count, rf_divide_up(even, TUNE("ROUND", 16)) * TUNE("ROUND", 16));
        sweep->lanes = RF_SWEEP_THREADS / sweep->abreast;
    } else {
        sweep->lanes = (int)rf_max(lanes, RF_WARP_LANES);
        sweep->abreast = RF_SWEEP_THREADS / sweep->lanes;
    }
}

/* The fewest pieces for each strip that leave the last wave of blocks nearly full. */
static int64_t pieces_to_fill(int64_t strips, int64_t wave, bool across) {
    int64_t waves = rf_max(rf_divide_up(strips, wave), across ? TUNE("WAVES", 4) : 1);
    while (waves < 8 && waves * wave % strips > waves * wave / 32)
        waves++;
    return rf_max(waves * wave / strips, 1);
}

static rf_status walk_sweep(rf_context *context, rf_sweep_arguments *sweep, bool *complete) {
    static rf_kernel kernels[STATES][2] = {RF_REDUCTION_STATES(KERNEL_PAIR, sweep, sweep)
                                               RF_METRIC_STATES(KERNEL_PAIR, sweep, sweep)};
    static rf_kernel both_passes = {.module = "fold/exact", .name = "rf_solo"};
    const rf_fold_task *task = &sweep->task;
    const int64_t batch = task->paired ? RF_SWEEP_BATCH / 2 : RF_SWEEP_BATCH;
    const int64_t wave = (int64_t)context->cuda->multiprocessors *
                         RF_SWEEP_BLOCKS(task->type == RF_F64, rf_tally_sums(task->formula));
    sweep->across = rf_fold_lies_across(task);
    sweep->packed = is_packed(sweep);
    seat_threads(sweep, batch, wave);

    const int threads = (int)rf_divide_up(sweep->abreast * sweep->lanes, RF_WARP_LANES) * RF_WARP_LANES;
    const int64_t strips = rf_divide_up(task->segments.count, sweep->abreast);
    const int64_t batches = rf_divide_up(task->segments.length, batch * sweep->lanes);
    const int64_t room = rf_min(task->work.arrival_count, partial_slots(task) / sweep->abreast);
    const int64_t pieces =
        batches <= TUNE("ALONE", 3) ? 1 : rf_clamp(room / strips, 1, pieces_to_fill(strips, wave * RF_SWEEP_THREADS / threads / context->cuda->multiprocessors * context->cuda->multiprocessors, sweep->across));
    const int64_t each = rf_divide_up(batches, pieces);
    sweep->strips = (uint32_t)strips;
    sweep->pieces = (uint32_t)rf_divide_up(batches, each);
    sweep->piece_length = each * batch * sweep->lanes;

    const bool solo =
        task->segments.count == 1 && batches <= TUNE("ALONE", 3) && !task->paired && !task->extreme;
    const rf_grid grid = {.blocks = strips * sweep->pieces,
                          .threads = threads,
                          .shared = rf_max(RF_SWEEP_THREADS * partial_bytes(task), RF_DESK_BYTES)};
    *complete |= solo;
    return rf_cuda_launch(context, solo ? &both_passes : kernel_for(kernels, task), grid, sweep);
}

/* ---- Any other segments ---- */

static rf_status walk_ragged(rf_context *context, const rf_fold_task *task) {
    static rf_kernel kernels[STATES][2] = {RF_REDUCTION_STATES(KERNEL_PAIR, ragged, ragged)};
    const int64_t items = rf_is_sparse(&task->a) ? task->a.entries : task->segments.total;
    const int64_t useful =
        items / RF_LEAST_SHARE + task->segments.count / (RF_LEAST_SHARE / RF_SEGMENT_WEIGHT);
    const int64_t room = rf_min(task->work.arrival_count, partial_slots(task) / 2);
    const int64_t warps = rf_min(useful, rf_min(TUNE("RAGGED", 3) * resident_warps(context), room));
    const rf_grid grid = {.blocks = rf_max(warps, 1),
                          .threads = RF_WARP_LANES,
                          .shared = RF_RAGGED_TILE_BYTES + RF_PACK_BYTES};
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
    const int64_t LONGEST_BYTES = TUNE("LONGEST", 65536);
    const int64_t length = task->segments.length, bytes = element_bytes(task);
    const bool repeated = task->paired && (task->a.row_stride == 0 || task->b.row_stride == 0);
    return length <= TILE_BYTES / bytes ||
           (!repeated && length <= LONGEST_BYTES / bytes && task->segments.count >= resident_warps(context) / 2);
}

rf_status rf_fold_walk(rf_context *context, const rf_fold_task *task, bool *complete) {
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
    return strided ? walk_sweep(context, &sweep, complete) : walk_ragged(context, task);
}
