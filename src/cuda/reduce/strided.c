/* Plans the walkers for segments with constant strides: strided.cu and small.cuh. */
#include "cuda/reduce/walkers.h"

enum {
    STRIP = 64,            /* columns: a wider strip leaves too many partial states to join */
    SECTOR = 8,            /* f32 elements that the memory system moves together */
    THREAD_BATCHES = 16,   /* for a thread: amortises the block-wide reduction */
    LEAST_SHARE = 4,       /* elements that are worth a thread */
    UNSPLIT_BATCHES = 3,   /* so few take no longer than merging pieces would */
    LONGEST_SMALL = 12288, /* elements; longer segments are faster in two launches */
    /* Neighbouring strips share cache lines, which helps only if their blocks run at about the same
     * time. Several waves of short blocks keep them in step. */
    STRIP_WAVES = 4,
    MOST_WAVES = 8,
    IDLE_SHARE = 32 /* the waves may fall short of full by this fraction */
};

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

static bool find_all_strides(rf_strided_arguments *plan) {
    const rf_fold_task *task = &plan->task;
    return find_strides(&task->a, &task->segments, &plan->a) &&
           (!task->paired || find_strides(&task->b, &task->segments, &plan->b));
}

/* The extreme of a whole column-major matrix is sought in memory order, in its transpose. */
static rf_strided_arguments plan_of(const rf_fold_task *task) {
    const rf_matrix *x = &task->a;
    rf_strided_arguments plan = {.task = *task, .across = rf_fold_lies_across(task)};
    plan.transposed = task->extreme && task->segments.length == x->rows * x->cols && x->rows > 1 &&
                      x->cols > 1 && x->col_stride == x->rows * x->row_stride;
    if (plan.transposed)
        plan.task.a = rf_transposed(x);
    return plan;
}

bool rf_has_strides(const rf_fold_task *task) {
    rf_strided_arguments plan = plan_of(task);
    return task->segments.length > 0 && find_all_strides(&plan);
}

/* Whether packs can be read, at the same places in both operands. */
static bool is_packed(const rf_strided_arguments *plan) {
    const rf_matrix *a = &plan->task.a, *b = &plan->task.b;
    if (plan->across || a->type != plan->task.type || plan->a.step != 1)
        return false;
    return !plan->task.paired ||
           (b->type == a->type && plan->b.step == 1 &&
            ((uintptr_t)a->data - (uintptr_t)b->data) % RF_PACK_BYTES == 0 &&
            (plan->a.between - plan->b.between) % (RF_PACK_BYTES / rf_type_size(a->type)) == 0);
}

int64_t rf_even_width(int64_t count, int64_t widest) {
    const int64_t width = rf_divide_up(count, rf_divide_up(count, widest));
    return count % SECTOR ? width : rf_divide_up(width, SECTOR) * SECTOR;
}

/* Chooses the threads for each segment (`lanes`), and so the segments for each block. It takes
 * enough lanes to fill the GPU, and more if a thread would exceed THREAD_BATCHES. */
static void choose_block_shape(rf_strided_arguments *plan, int64_t batch, int64_t wave) {
    const int64_t count = plan->task.segments.count, length = plan->task.segments.length;
    const int64_t filling = rf_min(wave * RF_STRIDED_THREADS / count, length / LEAST_SHARE);
    const int64_t wanted = rf_max(length / (batch * THREAD_BATCHES), filling);
    const int64_t lanes = (int64_t)1 << rf_bits_to_hold(rf_min(wanted, RF_STRIDED_THREADS));
    if (plan->across) {
        plan->strip_width = (int)rf_even_width(count, rf_max(STRIP, RF_STRIDED_THREADS / lanes));
        plan->lanes = RF_STRIDED_THREADS / plan->strip_width;
    } else {
        plan->lanes = (int)rf_max(lanes, RF_WARP_LANES);
        plan->strip_width = RF_STRIDED_THREADS / plan->lanes;
    }
}

int64_t rf_count_pieces(const rf_fold_task *task, int64_t strip_width, bool across, int64_t wave) {
    const rf_fold_workspace *work = &task->work;
    const int64_t strips = rf_divide_up(task->segments.count, strip_width);
    const int64_t slots = work->partial_bytes / rf_partial_bytes(task) / strip_width;
    int64_t blocks = wave * rf_max(rf_divide_up(strips, wave), across ? STRIP_WAVES : 1);
    while (blocks < MOST_WAVES * wave && blocks % strips > blocks / IDLE_SHARE)
        blocks += wave;
    return rf_max(rf_min(blocks, rf_min(slots, work->arrival_count)) / strips, 1);
}

rf_status rf_walk_strided(rf_context *context, const rf_fold_task *task) {
    static rf_kernel_table kernels = {RF_REDUCTION_STATES(RF_KERNEL_PAIR, strided, strided)
                                          RF_METRIC_STATES(RF_KERNEL_PAIR, strided, strided)};
    const int64_t batch = task->paired ? RF_STRIDED_BATCH / 2 : RF_STRIDED_BATCH;
    const int64_t wave = (int64_t)context->cuda->multiprocessors *
                         RF_STRIDED_BLOCKS(task->type == RF_F64, rf_superacc_sums(task->formula));
    rf_strided_arguments plan = plan_of(task);
    plan.packed = find_all_strides(&plan) && is_packed(&plan);
    choose_block_shape(&plan, batch, wave);

    const int64_t strips = rf_divide_up(task->segments.count, plan.strip_width);
    const int64_t batches = rf_divide_up(task->segments.length, batch * plan.lanes);
    const bool unsplit = batches <= UNSPLIT_BATCHES;
    const int64_t each =
        unsplit ? batches
                : rf_divide_up(batches, rf_count_pieces(task, plan.strip_width, plan.across, wave));
    plan.strips = (uint32_t)strips;
    plan.pieces = (uint32_t)rf_divide_up(batches, each);
    plan.piece_length = each * batch * plan.lanes;

    const rf_grid grid = {.blocks = strips * plan.pieces,
                          .threads = RF_STRIDED_THREADS,
                          .shared = RF_STRIDED_THREADS * rf_partial_bytes(task)};
    return rf_cuda_launch(context, rf_kernel_for(kernels, task), grid, &plan);
}

static int64_t small_warps(const rf_fold_task *task) {
    return rf_min(rf_divide_up(task->segments.length, (int64_t)RF_WARP_LANES * RF_SMALL_BATCH),
                  RF_SMALL_THREADS / RF_WARP_LANES);
}

/* The whole grid must fit in one wave, and the reads must coalesce. */
bool rf_suits_small(const rf_context *context, const rf_fold_task *task) {
    const rf_segments *segments = &task->segments;
    if (task->paired || task->extreme || rf_is_sparse(&task->a) || segments->offsets ||
        task->arrays[0] || rf_is_widened(task) || segments->length > LONGEST_SMALL ||
        !rf_has_strides(task) || rf_fold_lies_across(task))
        return false;
    const int64_t resident = RF_SMALL_THREADS / RF_WARP_LANES / small_warps(task);
    return segments->count <= context->cuda->multiprocessors * resident;
}

rf_status rf_walk_small(rf_context *context, const rf_fold_task *task) {
    static rf_kernel_table kernels = {RF_SUM_STATES(RF_KERNEL_PAIR, exact, small)};
    rf_small_arguments small = {.task = *task};
    (void)find_strides(&task->a, &task->segments, &small.a);
    const rf_grid grid = {.blocks = task->segments.count,
                          .threads = (int)small_warps(task) * RF_WARP_LANES,
                          .shared = RF_WARP_SCRATCH_BYTES};
    return rf_cuda_launch(context, rf_kernel_for(kernels, task), grid, &small);
}
