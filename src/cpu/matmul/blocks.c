/* Dense products in blocks. A task takes some blocks of results through the whole depth. If there
 * are too few for the threads, the depth is cut into slices as well. Plain sums come first where
 * they may suffice, then doubled ones if those leave many results open, then the exact layer. */
#include "cpu/matmul/kernels.h"

enum {
    LONGEST_SIDE = 192,
    LONGEST_UNPACKED = 1536,
    SHALLOWEST_UNPACKED = 8, /* its sums take the place of its panels */
    TASK_TERMS = 1 << 19,    /* fewer do not repay waking a thread */
    RESULT_TERMS = 16,       /* what rounding a result costs, and packing an element */
    BLOCKS_PER_THREAD = 4,
    /* So few spans that a plain sum's low word errs by less than one addition to its high. */
    DEEPEST_SLICE = 1 << 30,
    /* Closing one result in this many exactly costs as much as doubled sums for all. */
    RESULTS_PER_EXACT = 32
};

typedef struct plan {
    rf_product_work work;
    int threads;
    int64_t height, width, down, across; /* of a block, and how many a product has */
    int64_t slices, slice_depth;
    int64_t items, per_task; /* an item is one slice of one block */
    bool doubled, unpacked;  /* at the first attempt */
    rf_lane *memory;         /* `vectors` for each thread */
    int64_t vectors;
    rf_slice_ball *balls; /* NULL unless there are slices */
} plan;

/* Gives the size in vectors. With NULL memory, it only measures. */
static int64_t lay_out(const plan *all, rf_lane *memory, rf_block *block) {
    const int64_t span = rf_min(all->work.job.a.cols, RF_PANEL_SPAN),
                  stride = all->width / RF_LANES;
    const int64_t noted = sizeof(rf_rows_noted) / sizeof(rf_lane), tall = all->height / RF_LANES;
    const int64_t sizes[] = {tall * span,          tall * noted,        tall,
                             stride * span,        stride * noted,      stride,
                             all->height * stride, all->height * stride};
    rf_lane *arrays[8];
    int64_t used = 0;
    for (int n = 0; n < 8; used += sizes[n++])
        arrays[n] = memory ? memory + used : NULL;
    *block = (rf_block){
        .a = {.packed = arrays[0], .notes = (rf_rows_noted *)arrays[1], .norms = arrays[2]},
        .b = {.packed = arrays[3], .notes = (rf_rows_noted *)arrays[4], .norms = arrays[5]},
        .hi = arrays[6],
        .lo = arrays[7],
        .stride = stride};
    return used;
}

/* `count` rows from `row` on, over `depth` places from `first` on. */
static rf_matrix part_of(rf_matrix x, int64_t offset, int64_t row, int64_t count, int64_t first,
                         int64_t depth) {
    x = rf_shifted(&x, x.cols ? offset + row * x.row_stride + first * x.col_stride : 0);
    x.rows = rf_min(count, x.rows - row);
    x.cols = rf_min(depth, x.cols - first);
    return x;
}

static void run_item(const plan *all, rf_block *block, rf_result_place corner, int64_t slice) {
    const rf_product_work *work = &all->work;
    const rf_matmul_job *job = &work->job;
    const rf_batch_offsets offsets = rf_offsets_of_product(job, corner.product);
    const int64_t first = slice * all->slice_depth;
    const rf_panels own = block->b;
    block->a.x = part_of(job->a, offsets.a, corner.row, all->height, first, all->slice_depth);
    block->b.x =
        part_of(rf_transposed(&job->b), offsets.b, corner.col, all->width, first, all->slice_depth);
    block->diagonal = work->symmetric && corner.row == corner.col;
    if (block->diagonal)
        block->b = block->a;
    block->doubled = all->doubled;
    block->unpacked = all->unpacked;
    for (; rf_sum_block(work->context, block); block->doubled = true, block->unpacked = false) {
        if (all->balls) {
            rf_keep_block(work, block, corner, all->balls + slice * rf_result_count(job));
            break;
        }
        const int64_t open = rf_round_block(work, block, corner);
        if ((block->doubled && !block->unpacked) ||
            open * RESULTS_PER_EXACT <= block->a.x.rows * block->b.x.rows) {
            if (open > 0)
                rf_close_block(work, block, corner);
            break;
        }
    }
    block->b = own;
}

static void run_items(void *argument, int64_t task, int worker) {
    const plan *all = argument;
    const int64_t first = task * all->per_task, end = rf_min(first + all->per_task, all->items);
    rf_block block;
    lay_out(all, all->memory + worker * all->vectors, &block);
    for (int64_t item = first; item < end && !all->work.context->cancelling; item++) {
        const int64_t strip = item / all->across, whole = strip / all->down,
                      slice = whole / all->work.job.count;
        const rf_result_place corner = {whole - slice * all->work.job.count,
                                        (strip - whole * all->down) * all->height,
                                        (item - strip * all->across) * all->width};
        if (!all->work.symmetric || corner.row <= corner.col)
            run_item(all, &block, corner, slice);
    }
    rf_progress_add(all->work.context, end - first);
}

static rf_status run_all(plan *all) {
    return rf_parallel(all->work.context, all->threads, rf_divide_up(all->items, all->per_task),
                       run_items, all);
}

static rf_status run_slices(plan *all) {
    rf_context *context = all->work.context;
    const int64_t results = rf_result_count(&all->work.job);
    RF_RELEASED rf_slice_ball *balls =
        rf_allocate(context, all->slices * results, sizeof *balls, "partial sums");
    RF_RELEASED int64_t *open =
        balls ? rf_allocate(context, results, sizeof *open, "partial sums") : NULL;
    if (!open)
        return RF_ERROR_MEMORY;
    all->balls = balls;
    for (;; all->doubled = true, all->unpacked = false) {
        RF_TRY(run_all(all));
        const int64_t count = rf_join_slices(&all->work, balls, all->slices, open);
        if ((all->doubled && !all->unpacked) || count <= 1 + results / RESULTS_PER_EXACT)
            return count ? rf_put_exact_results(&all->work, open, count) : RF_OK;
    }
}

/* The side of equal blocks, in whole panels, that are at most `longest`. */
static int64_t side_for(int64_t length, int64_t longest) {
    const int64_t panels = rf_divide_up(length, RF_PANEL_ROWS);
    return rf_divide_up(panels, rf_divide_up(panels, longest / RF_PANEL_ROWS)) * RF_PANEL_ROWS;
}

static int64_t shape_blocks(plan *all, int64_t longest) {
    const rf_matmul_job *job = &all->work.job;
    all->height = side_for(job->a.rows, longest);
    all->width = side_for(job->b.cols, longest);
    all->down = rf_divide_up(job->a.rows, all->height);
    all->across = rf_divide_up(job->b.cols, all->width);
    all->vectors = lay_out(all, NULL, &(rf_block){0});
    return job->count * all->down * all->across;
}

/* Blocks take at most half of the memory left, and slices a quarter. Too few blocks for the threads
 * are made smaller, unless the depth is the longer way to cut. */
static void share_out(plan *all) {
    const rf_matmul_job *job = &all->work.job;
    const int64_t room = rf_budget_room(&all->work.context->host_memory, INT64_MAX);
    const int64_t depth = job->a.cols, results = rf_result_count(job);
    const double terms = (double)job->count * (double)(depth + RESULT_TERMS) *
                         (double)(job->a.rows + RESULT_TERMS) *
                         (double)(job->b.cols + RESULT_TERMS);
    all->threads = (int)fmax(fmin(all->work.context->threads, terms / TASK_TERMS), 1);
    const int64_t wanted = all->threads > 1 ? (int64_t)BLOCKS_PER_THREAD * all->threads : 1;
    int64_t longest = all->unpacked ? LONGEST_UNPACKED : LONGEST_SIDE,
            blocks = shape_blocks(all, longest);
    while (longest >= 2 * (int64_t)RF_PANEL_ROWS &&
           (all->threads * all->vectors * RF_VECTOR_BYTES > room / 2 ||
            (blocks < wanted && longest > LONGEST_SIDE / 4 && depth < wanted * 4 * RF_PANEL_SPAN)))
        blocks = shape_blocks(all, longest /= 2);
    all->threads =
        (int)rf_max(rf_min(all->threads, room / 2 / (all->vectors * RF_VECTOR_BYTES)), 1);

    const int64_t affordable =
        room / 4 / results / (int64_t)(sizeof(rf_slice_ball) + sizeof(int64_t));
    const int64_t slices = rf_min(rf_min(wanted / blocks, depth / 4 / RF_PANEL_SPAN), affordable);
    all->slice_depth = rf_min(rf_divide_up(rf_max(depth, 1), rf_max(slices, 1)), DEEPEST_SLICE);
    all->slices = rf_divide_up(rf_max(depth, 1), all->slice_depth);
    all->items = blocks * all->slices;
    all->per_task = (int64_t)fmax(TASK_TERMS * (double)all->items / terms, 1);
}

static rf_status multiply_blocks(rf_context *context, const rf_matmul_job *job) {
    plan all = {.work = {context, *job, .symmetric = rf_is_gram(job)}};
    /* Vectors run along the rows of the result, unless those are too short. */
    all.work.exchanged = job->b.cols < RF_PANEL_ROWS && job->a.rows >= 2 * (int64_t)RF_PANEL_ROWS;
    if (all.work.exchanged)
        rf_exchange_operands(&all.work.job);
    all.doubled =
        !rf_plain_sums_suffice(job) && !(rf_is_integer(job->a.type) && rf_is_integer(job->b.type));
    const rf_matmul_job *own = &all.work.job;
    all.unpacked = own->a.rows == 1 && own->b.cols > 1 && own->b.col_stride == 1 &&
                   own->a.cols >= SHALLOWEST_UNPACKED;
    share_out(&all);
    RF_RELEASED rf_lane *memory =
        rf_allocate(context, all.threads * all.vectors, sizeof *memory, "blocks of a product");
    if (!memory)
        return RF_ERROR_MEMORY;
    all.memory = memory;
    rf_progress_begin(context, all.items);
    return all.slices > 1 ? run_slices(&all) : run_all(&all);
}

const struct rf_matmul_kernels RF_ISA(rf_matmul) = {rf_multiply_tiny, multiply_blocks,
                                                    rf_multiply_sparse};
