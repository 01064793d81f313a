/* Plans the walkers for a nest of loops: nested.cu and short.cu. */
#include "cuda/reduce/walkers.h"
#include "exact/integer.h"

enum {
    LINE_BYTES = 128,
    SECTOR_BYTES = 32,
    WORD_BYTES = 4,
    LEAST_PACKED = 64,   /* bytes of a run that is read in packs */
    LEAST_SKEWED = 1024, /* the same if it has loose elements, which take batches of their own */
    STRIP_BYTES = 256,   /* of neighbouring segments, in a block */
    THREAD_BATCHES = 8,  /* amortise the block-wide reduction */
    LEAST_BATCHES = 2    /* for a thread, if a strip is cut into pieces */
};

#define INTEGER_KERNELS(walker)                                                                    \
    {                                                                                              \
        [RF_KEEP_SUM] = RF_FOLD_KERNEL(walker, rf_##walker##_integer_total),                       \
        [RF_KEEP_SQUARES] = RF_FOLD_KERNEL(walker, rf_##walker##_integer_squares),                 \
        [RF_KEEP_EXTREME] = RF_FOLD_KERNEL(walker, rf_##walker##_integer_extreme)                  \
    }

static rf_kernel *choose_kernel(rf_kernel_table floats, rf_kernel *integers,
                                const rf_fold_task *task) {
    if (!rf_folds_integers(task))
        return rf_kernel_for(floats, task);
    return &integers[rf_integer_rule_for(task->a.type, task->formula, task->extreme, false).keep];
}

bool rf_find_nest_of(const rf_fold_task *task, rf_nest *nest) {
    const rf_element_order order = task->segments.length <= RF_SHORT_LENGTH ? RF_INDEX_ORDER
                                   : task->extreme                          ? RF_KNOWN_ORDER
                                                                            : RF_ANY_ORDER;
    if (task->arrays[0])
        return rf_find_nest(task->arrays[0], task->arrays[1], &task->segments, order, nest);
    const rf_unfolding x = rf_unfolding_of(&task->a), weights = rf_unfolding_of(&task->b);
    return rf_find_nest(&x, task->paired ? &weights : NULL, &task->segments, order, nest);
}

static void list_digits(const rf_loop *loops, int count, rf_digit *digits) {
    for (int d = 0; d < count; d++) {
        const rf_loop loop = loops[count - 1 - d];
        digits[d] = (rf_digit){loop, d < count - 1 ? UINT64_MAX / (uint64_t)loop.length : 0};
    }
}

/* The size of the elements as the kernel holds them. */
static int64_t held_size(const rf_fold_task *task) {
    return rf_type_size(rf_folds_integers(task) ? task->a.type : task->type);
}

/* With room for the batches of loose elements. */
static bool is_narrow(const rf_fold_task *task, const rf_nest *nest) {
    int64_t spans[2] = {0, 0};
    for (const rf_loop *loop = nest->loops; loop < nest->loops + nest->kept + nest->reduced; loop++)
        for (int k = 0; k < 2; k++)
            spans[k] += (loop->length - 1) * llabs(loop->stride[k]);
    return rf_max(rf_max(spans[0], spans[1]), rf_max(task->segments.count, task->segments.length)) <
           INT32_MAX / 2;
}

/* Whether every run of one loop is contiguous, and made of whole aligned units of `bytes`. */
static bool is_aligned(const rf_matrix *x, const rf_nest *nest, int run, uint64_t bytes) {
    uint64_t elements = 0;
    for (int a = 0; a < nest->kept + nest->reduced; a++)
        elements |= (uint64_t)(a == run ? nest->loops[a].length : nest->loops[a].stride[0]);
    return nest->loops[run].stride[0] == 1 &&
           (elements * (uint64_t)rf_type_size(x->type) | (uintptr_t)x->data) % bytes == 0;
}

static rf_batch_form form_of(const rf_fold_task *task, const rf_nest *nest) {
    const int64_t size = rf_type_size(task->a.type);
    const int last = nest->kept + nest->reduced - 1;
    if (task->paired || nest->reduced == 0 || held_size(task) > 2 * size)
        return RF_ONE_BY_ONE;
    const int64_t least =
        is_aligned(&task->a, nest, last, RF_PACK_BYTES) ? LEAST_PACKED : LEAST_SKEWED;
    if (nest->loops[last].stride[0] == 1 && nest->loops[last].length * size >= least)
        return RF_IN_PACKS;
    const bool in_words = size < WORD_BYTES && rf_side_by_side(nest, size) > 1 &&
                          is_aligned(&task->a, nest, nest->kept - 1, WORD_BYTES);
    return in_words ? RF_TRANSPOSED : RF_ONE_BY_ONE;
}

bool rf_reads_words(const rf_fold_task *task, const rf_nest *nest) {
    const rf_batch_form form = form_of(task, nest);
    return form == RF_IN_PACKS ||
           (form == RF_TRANSPOSED && task->segments.length > RF_SHORT_LENGTH);
}

/* ---- Short segments ---- */

static rf_status walk_short(rf_context *context, const rf_fold_task *task, const rf_nest *nest) {
    static rf_kernel_table floats = {RF_NESTED_STATES(RF_KERNEL_PAIR, short, short)};
    static rf_kernel integers[] = INTEGER_KERNELS(short);
    rf_short_arguments plan = {.task = *task, .kept = nest->kept, .narrow = is_narrow(task, nest)};
    list_digits(nest->loops, nest->kept, plan.digits);
    for (const rf_loop *loop = nest->loops + nest->kept;
         loop < nest->loops + nest->kept + nest->reduced; loop++)
        for (int64_t index = 0; index < task->segments.length; index++)
            for (int k = 0; k < 2; k++)
                plan.offsets[k][index] += index / loop->place % loop->length * loop->stride[k];
    const rf_grid grid =
        rf_grid_holding(rf_divide_up(task->segments.count, RF_SHORT_SEGMENTS), RF_STRIDED_THREADS);
    return rf_cuda_launch(context, choose_kernel(floats, integers, task), grid, &plan);
}

/* ---- Any others ---- */

static rf_loop every(rf_loop loop, int64_t steps, int64_t length) {
    return (rf_loop){length, {steps * loop.stride[0], steps * loop.stride[1]}, steps * loop.place};
}

/* Cuts the innermost loop if packs are read. Otherwise it cuts the longest, which leaves the fewest
 * loads unused. */
static void form_batches(rf_nested_arguments *plan, const rf_nest *nest) {
    const rf_matrix *x = &plan->task.a;
    const bool packed = plan->form == RF_IN_PACKS;
    const int64_t size = rf_type_size(x->type), unit = packed ? RF_PACK_BYTES / size : 1;
    rf_loop loops[RF_MOST_AXES];
    int cut = nest->reduced - 1;
    memcpy(loops, nest->loops + nest->kept, (size_t)nest->reduced * sizeof *loops);
    for (int a = cut - 1; !packed && a >= 0; a--)
        cut = loops[a].length > loops[cut].length ? a : cut;
    plan->cut = loops[cut];
    plan->cut_digit = nest->reduced - 1 - cut;
    plan->pack_bits = rf_bits_to_hold(RF_PACK_BYTES / size);
    plan->skew = (int)((uintptr_t)x->data % RF_PACK_BYTES / (uint64_t)size);
    plan->skewed = packed && !is_aligned(x, nest, nest->kept + cut, RF_PACK_BYTES);

    const int64_t most = packed                        ? RF_NESTED_PACKS
                         : plan->form == RF_TRANSPOSED ? RF_PACK_BYTES / size * RF_NESTED_PACKS
                                                       : RF_NESTED_BATCH(held_size(&plan->task));
    const int64_t units = plan->cut.length / unit, spacing = rf_divide_up(units, most);
    plan->spacing = spacing;
    plan->step = every(plan->cut, spacing * unit, rf_divide_up(units, spacing));
    plan->full_batches = units - (plan->step.length - 1) * spacing;
    loops[cut] = every(plan->cut, unit, spacing + (plan->skewed ? 2 : 0));
    plan->batches = plan->task.segments.length / plan->cut.length * loops[cut].length;
    list_digits(loops, nest->reduced, plan->digits + nest->kept);
}

/* A power of two: enough to fill the GPU, for no thread to exceed THREAD_BATCHES, and for a warp to
 * read whole sectors, or whole lines if each lane still has several batches. Two sums take longer
 * to join, so they need more. */
static int64_t count_lanes(const rf_nested_arguments *plan, int64_t width, int64_t wave) {
    const int64_t each =
        plan->form == RF_IN_PACKS ? RF_PACK_BYTES : rf_type_size(plan->task.a.type);
    const int64_t in_a_line = rf_min(LINE_BYTES / each, RF_WARP_LANES) / width;
    const int64_t several =
        rf_superacc_sums(plan->task.formula) > 1 ? THREAD_BATCHES / 2 : LEAST_BATCHES;
    const int64_t coalescing =
        rf_max(SECTOR_BYTES / each / width, rf_min(in_a_line, plan->batches / several));
    const int64_t filling = wave * RF_STRIDED_THREADS / plan->task.segments.count;
    const int64_t wanted = rf_max(rf_max(filling, coalescing), plan->batches / THREAD_BATCHES);
    return (int64_t)1 << (rf_bits_to_hold(
                              rf_clamp(wanted, 1, rf_min(plan->batches, RF_STRIDED_THREADS)) + 1) -
                          1);
}

static void choose_block_shape(rf_nested_arguments *plan, const rf_nest *nest, int64_t wave) {
    const int64_t size = rf_type_size(plan->task.a.type), width = rf_side_by_side(nest, size);
    const int64_t lanes = count_lanes(plan, width, wave);
    if (width >= RF_WARP_LANES) {
        const int64_t widest = rf_max(rf_max(STRIP_BYTES / size, 2 * (int64_t)RF_WARP_LANES),
                                      RF_STRIDED_THREADS / lanes);
        const int64_t words =
            rf_divide_up(rf_even_width(plan->task.segments.count, widest), WORD_BYTES);
        plan->inner = plan->strip_width = (int)words * WORD_BYTES;
    } else {
        plan->inner = (int)width;
        plan->strip_width = (int)(width * rf_max(RF_STRIDED_THREADS / (width * lanes), 1));
    }
    plan->lanes = RF_STRIDED_THREADS / plan->strip_width;
    plan->inner_inverse = (int)rf_divide_up(1 << 16, plan->inner);
    plan->lanes_inverse = (int)rf_divide_up(1 << 16, plan->lanes);
}

rf_status rf_walk_nest(rf_context *context, const rf_fold_task *task, const rf_nest *nest) {
    static rf_kernel_table floats = {RF_NESTED_STATES(RF_KERNEL_PAIR, nested, nested)};
    static rf_kernel integers[] = INTEGER_KERNELS(nested);
    const rf_batch_form form = form_of(task, nest);
    if (task->segments.length <= RF_SHORT_LENGTH && form != RF_IN_PACKS)
        return walk_short(context, task, nest);
    const bool floating = !rf_folds_integers(task);
    const int64_t wave = (int64_t)context->cuda->multiprocessors *
                         RF_NESTED_BLOCKS(floating && task->type == RF_F64,
                                          floating ? rf_superacc_sums(task->formula) : 1);
    rf_nested_arguments plan = {.task = *task,
                                .kept = nest->kept,
                                .reduced = nest->reduced,
                                .narrow = is_narrow(task, nest),
                                .form = form};
    list_digits(nest->loops, nest->kept, plan.digits);
    form_batches(&plan, nest);
    choose_block_shape(&plan, nest, wave);

    /* Lanes that are only part of a warp are not joined with those of other blocks. */
    const bool whole = plan.inner == 1 && plan.lanes < RF_WARP_LANES;
    const int64_t most = whole ? 1 : rf_max(plan.batches / plan.lanes / LEAST_BATCHES, 1);
    plan.pieces =
        (uint32_t)rf_min(most, rf_count_pieces(task, plan.strip_width, plan.inner > 1, wave));
    const rf_grid grid = {.blocks = rf_divide_up(task->segments.count, plan.strip_width),
                          .blocks_y = plan.pieces,
                          .threads = RF_STRIDED_THREADS,
                          .shared = RF_STRIDED_THREADS * rf_partial_bytes(task)};
    return rf_cuda_launch(context, choose_kernel(floats, integers, task), grid, &plan);
}
