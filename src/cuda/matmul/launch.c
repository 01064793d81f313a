/* Launching the tile and direct kernels, and those that join their slices. */
#include <stdlib.h>

#include "cuda/matmul/steps.h"

static rf_kernel tiles = RF_PRODUCT_KERNEL("tiles", "tiles");
static rf_kernel lifted = RF_PRODUCT_KERNEL("lifted", "lifted");
static rf_kernel direct[2][RF_CSR_ROWS + 1] = {
    {[RF_SINGLES] = RF_PRODUCT_KERNEL("direct", "plain_single"),
     [RF_PATCHES] = RF_PRODUCT_KERNEL("direct", "plain_patch"),
     [RF_CSR_ROWS] = RF_PRODUCT_KERNEL("direct", "plain_sparse")},
    {[RF_SINGLES] = RF_PRODUCT_KERNEL("direct", "doubled_single"),
     [RF_PATCHES] = RF_PRODUCT_KERNEL("direct", "doubled_patch"),
     [RF_CSR_ROWS] = RF_PRODUCT_KERNEL("direct", "doubled_sparse")}};
static rf_kernel long_rows[2] = {RF_PRODUCT_KERNEL("direct", "plain_long_rows"),
                                 RF_PRODUCT_KERNEL("direct", "doubled_long_rows")};
static rf_kernel find_spoiled = RF_PRODUCT_KERNEL("direct", "find_spoiled");
static rf_kernel merge = RF_PRODUCT_KERNEL("finish", "merge");
static rf_kernel resolve = RF_PRODUCT_KERNEL("finish", "resolve");

enum {
    MOST_EXACT_SUMS = 4096,
    DEEPEST_FOR_A_WARP = 1 << 13, /* which closes a result sooner than the whole grid would */
    /* A term adds to a limb of an exact sum at most twice, and none is ever carried. */
    DEEPEST_EXACT_SUM = 2 * RF_CARRY_INTERVAL,
    SLICES_PER_LANE = 8
};

rf_product_limits rf_limits_of(const rf_context *context) {
    const rf_cuda *cuda = context->cuda;
    return (rf_product_limits){cuda->info.major, cuda->multiprocessors, cuda->f32_per_f64,
                               INT64_MAX, context->forced_engine};
}

/* `x` is `a`, or the transposed view of `b`. */
static rf_tile_layout layout_of(const rf_matmul_job *job, const rf_matrix *x, int side) {
    enum { LINE = 4 };
    const int64_t size = rf_type_size(x->type);
    const bool across = x->col_stride != 1 && llabs(x->row_stride) < llabs(x->col_stride);
    const int64_t line_stride = across ? x->col_stride : x->row_stride;
    const int64_t element_stride = across ? x->row_stride : x->col_stride;
    int64_t offsets = (int64_t)((uintptr_t)x->data / (size_t)size) | line_stride;
    for (int axis = 0; axis < job->axes; axis++)
        offsets |= side ? job->batch[axis].b_stride : job->batch[axis].a_stride;
    const bool aligned = element_stride == 1 && offsets % LINE == 0;
    return (rf_tile_layout){.line_stride = line_stride * size,
                            .element_stride = element_stride * size,
                            .step = RF_TILE_STEP * x->col_stride * size,
                            .size = (int)size,
                            .line_bytes = aligned ? LINE * (int)size : 0,
                            .whole_floats = aligned && x->type == RF_F32 &&
                                            (across ? x->rows : x->cols) % LINE == 0,
                            .across = across};
}

/* ---- Workspace: one block, cut into arrays ---- */

static void *take(char *block, int64_t *used, int64_t count, size_t size) {
    void *array = block && count ? block + *used : NULL;
    *used += rf_divide_up(count * (int64_t)size, RF_DEVICE_ALIGNMENT) * RF_DEVICE_ALIGNMENT;
    return array;
}

/* Gives the block's size. With a NULL block, it only measures. */
static int64_t lay_out(rf_product_params *params, char *block) {
    const rf_matmul_job *job = &params->job;
    rf_slices *slices = &params->slices;
    const int64_t results = slices->count > 1 ? rf_result_count(job) : 0;
    int64_t used = 0;
    params->spoiled = take(block, &used, rf_is_sparse(&job->a) ? job->b.cols : 0, 1);
    slices->sums = take(block, &used, slices->count * results, sizeof *slices->sums);
    slices->lows = take(block, &used, rf_plain_sums_suffice(job) ? 0 : slices->count * results,
                        sizeof *slices->lows);
    slices->open_count = take(block, &used, results > 0, sizeof *slices->open_count);
    slices->open = take(block, &used, results, sizeof *slices->open);
    slices->exact = take(block, &used, slices->capacity, sizeof *slices->exact);
    return used;
}

/* With little memory there are fewer slices and exact sums, and at the least none. */
static rf_product_plan plan_within_room(rf_context *context, rf_product_params *params) {
    const rf_matmul_job *job = &params->job;
    rf_product_limits limits = rf_limits_of(context);
    const bool shares = job->a.cols > DEEPEST_FOR_A_WARP && job->a.cols < DEEPEST_EXACT_SUM;
    for (int64_t most_sums = shares ? MOST_EXACT_SUMS : 0;; most_sums /= 2) {
        const rf_product_plan plan = rf_plan_product(job, &limits);
        params->slices = (rf_slices){.count = plan.slices, .depth = plan.slice_depth};
        if (plan.slices == 1)
            return plan;
        params->slices.capacity = rf_min(rf_result_count(job), most_sums);
        const int64_t bytes = lay_out(params, NULL);
        if (rf_cuda_room(context, bytes) == bytes)
            return plan;
        if (2 * params->slices.capacity * (int64_t)sizeof(rf_shared_sum) < bytes)
            limits.most_slices = plan.slices / 2;
    }
}

/* ---- Launches ---- */

static rf_status join_slices(rf_context *context, rf_product_params *params) {
    const int64_t results = rf_result_count(&params->job);
    params->lane_bits = 0;
    while (1 << params->lane_bits < 32 &&
           params->slices.count >> params->lane_bits > SLICES_PER_LANE)
        params->lane_bits++;
    RF_TRY(rf_cuda_launch(context, &merge,
                          rf_grid_holding(results << params->lane_bits, RF_PRODUCT_THREADS),
                          params));
    const rf_grid grid = {.blocks = (int64_t)RF_RESOLVING_BLOCKS * context->cuda->multiprocessors,
                          .threads = RF_PRODUCT_THREADS};
    return rf_cuda_launch(context, &resolve, grid, params);
}

/* For CSR rows: marks the columns of `b` that are not finite, and does the rows that are far longer
 * than the others. */
static rf_status prepare_rows(rf_context *context, rf_product_params *params) {
    enum { LANE_TERMS = 512, LONG_SHARE = 8, MOST_STRIPS = 8 };
    const rf_matrix *a = &params->job.a, *b = &params->job.b;
    const int64_t elements = rf_is_sparse(b) ? b->entries : b->rows * b->cols;
    RF_TRY(rf_cuda_memset(context, params->spoiled, 0, (size_t)b->cols));
    RF_TRY(rf_cuda_launch(
        context, &find_spoiled,
        rf_grid_holding(rf_min(elements, rf_resident_threads(context)), RF_PRODUCT_THREADS),
        params));
    params->longest_row =
        rf_max((int64_t)LANE_TERMS << params->lane_bits, LONG_SHARE * (a->entries / a->rows));
    const rf_grid grid = {
        a->cols > params->longest_row ? rf_min(a->rows, context->cuda->multiprocessors) : 0,
        rf_min(rf_divide_up(b->cols, 32), MOST_STRIPS), RF_LONG_ROW_THREADS, 0};
    return rf_cuda_launch(context, &long_rows[!rf_plain_sums_suffice(&params->job)], grid, params);
}

static rf_status launch(rf_context *context, const rf_product_plan *plan,
                        rf_product_params *params) {
    const rf_matmul_job *job = &params->job;
    if (plan->kernel == RF_CSR_ROWS)
        RF_TRY(prepare_rows(context, params));
    rf_grid grid = rf_grid_holding(plan->threads * plan->slices, RF_PRODUCT_THREADS);
    rf_kernel *kernel = &direct[!rf_plain_sums_suffice(job)][plan->kernel];
    if (plan->kernel == RF_TILES) {
        const rf_matrix columns = rf_transposed(&job->b);
        params->layouts[0] = layout_of(job, &job->a, 0);
        params->layouts[1] = layout_of(job, &columns, 1);
        grid.shared = (int64_t)RF_PRODUCT_WARPS * RF_TILE_ROOM_BYTES;
        kernel = &tiles;
    } else if (plan->kernel == RF_LIFTED) {
        grid = rf_grid_holding(plan->threads * plan->slices, RF_LIFTED_THREADS);
        kernel = &lifted;
    }
    RF_TRY(rf_cuda_launch(context, kernel, grid, params));
    return plan->slices > 1 ? join_slices(context, params) : RF_OK;
}

rf_status rf_launch_product(rf_context *context, const rf_matmul_job *job, bool captured) {
    rf_product_params params = {.status = context->cuda->status, .job = *job};
    /* As one row, the results have neighbouring threads read a column-major `a` together. */
    if (job->stride == 1 && !rf_is_sparse(&job->a) && !rf_is_sparse(&job->b) &&
        llabs(job->a.row_stride) < llabs(job->a.col_stride)) {
        rf_exchange_operands(&params.job);
        params.job.stride = job->a.rows;
    }
    const rf_product_plan plan = plan_within_room(context, &params);
    params.symmetric = plan.symmetric;
    params.squares = plan.squares;
    params.lane_bits = plan.lane_bits;
    params.quads = plan.slices == 1 && job->type == RF_F32 &&
                   (uintptr_t)job->out % (4 * sizeof(float)) == 0 &&
                   (params.job.b.cols | params.job.stride) % 4 == 0;
    params.products = rf_divisor_of(job->count);
    params.units = rf_divisor_of(plan.units);
    params.units_across = rf_divisor_of(plan.units_across);
    context->engine = plan.kernel <= RF_LIFTED ? RF_TILES_NAME : RF_DIRECT_NAME;

    char *block = NULL;
    const int64_t bytes = lay_out(&params, NULL);
    if (bytes > 0)
        RF_TRY(rf_cuda_allocate(context, &block, bytes, 1, "partial sums"));
    lay_out(&params, block);
    const rf_status status = launch(context, &plan, &params);
    /* An allocator knows of graphs. Without one, a graph keeps its block until rf_destroy. */
    if (!captured || rf_has_allocator(context))
        rf_cuda_free(context, block);
    rf_progress_add(context, rf_result_count(job));
    return status;
}
