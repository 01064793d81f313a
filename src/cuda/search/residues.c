/* The residue engine: exact integer products on the int8 tensor cores, for matrices. A panel is
 * encoded once; a launch is multiplied and decoded in batches of units. docs/internals/residues.md
 * has the method, and kernels/{encode,products,decode}.cu the steps. */
#include "cuda/gemm/size.h"
#include "cuda/search/engine.h"
#include "cuda/search/moduli.h"

RF_PAIRS_KERNEL("encode", rf_pairs_sample_depths);
RF_PAIRS_KERNEL("encode", rf_pairs_encode);
RF_PAIRS_KERNEL("products", rf_pairs_products);
RF_PAIRS_KERNEL("products", rf_pairs_merge_slices);
RF_PAIRS_KERNEL("decode", rf_pairs_decode_f32);
RF_PAIRS_KERNEL("decode", rf_pairs_decode_f64);

enum {
    SHORTEST_SLICE = 16, /* slabs, unless the rows have fewer */
    MOST_ARGUMENT_BYTES = 4096
};
_Static_assert(sizeof(rf_products_arguments) <= MOST_ARGUMENT_BYTES &&
                   sizeof(rf_decode_arguments) <= MOST_ARGUMENT_BYTES,
               "a batch travels in the kernels' arguments");
_Static_assert((int64_t)RF_UNIT_STRIPS *(RF_MOST_PANEL_ROWS / RF_TILE) <= UINT32_MAX,
               "a unit is one word");

static double panel_bytes(const rf_plan *plan, int64_t rows) {
    return (double)rf_round_up(rows, RF_STRIP) *
           ((double)rf_slabs_for(plan->problem.cols) * RF_SLAB_COLS * plan->moduli +
            sizeof(rf_rounding));
}

/* How many slices of units the scratch holds. */
static int64_t capacity_of(const rf_plan *plan) {
    return plan->problem.limits.scratch / RF_UNIT_PAIRS / plan->moduli;
}

static int64_t fewest_slices(const rf_plan *plan) {
    return rf_divide_up(rf_slabs_for(plan->problem.cols), RF_LONGEST_SLICE);
}

static bool fits(const rf_plan *plan) {
    return rf_stages(plan, RF_STAGE_BYTES, RF_RING_HEADER_BYTES) >= 2 &&
           plan->problem.cols <= RF_RESIDUE_MOST_COLS && capacity_of(plan) >= fewest_slices(plan) &&
           rf_tiles_fit(plan);
}

/* f64 results would take the tiles two planes or more, after a wasted attempt with one. */
static rf_bid bid(rf_plan *plan) {
    /* The cycles that its extra kernels take to start; and those of a matrix that is large enough
     * to wait for a sample of its rows, which then decides the moduli. */
    enum { STARTING_CYCLES = 1 << 14, SAMPLED_CYCLES = 1 << 18 };
    const rf_problem *problem = &plan->problem;
    plan->moduli = rf_usual_moduli(problem->type, problem->cols);
    plan->cycles = STARTING_CYCLES + rf_matrix_cycles(plan, RF_STRIP, RF_TILE);
    rf_plan sampled = *plan;
    sampled.moduli = rf_most_moduli(problem->type);
    sampled.samples = true;
    if (plan->cycles > SAMPLED_CYCLES && fits(&sampled))
        *plan = sampled;
    if (rf_has_few_rows(problem))
        return RF_ONLY_IF_FORCED;
    return problem->type == RF_F64 ? RF_OVER_EARLIER : RF_IF_FASTER;
}

/* The most moduli, and after that the tiles. */
static bool sharpen(rf_plan *plan) {
    const int most = rf_most_moduli(plan->problem.type);
    if (plan->moduli == most) {
        plan->engine = &rf_tiles_engine.base;
        plan->planes = plan->problem.type == RF_F64 ? 2 : 1;
    }
    plan->moduli = most;
    return true;
}

static rf_status fit_moduli(rf_context *context, rf_cuda_plan *plan, const rf_cuda_panel *panel) {
    rf_depths sample;
    rf_depths_arguments arguments = {*panel, plan->centre,
                                     (int)rf_slabs_for(plan->chosen.problem.cols), NULL};
    RF_TRY(rf_cuda_allocate(context, &arguments.depths, 1, sizeof sample, "a sample"));
    rf_status status = rf_cuda_memset(context, arguments.depths, 0, sizeof sample);
    if (status == RF_OK)
        status =
            rf_cuda_launch(context, &rf_pairs_sample_depths,
                           rf_grid_for((int64_t)RF_SAMPLED_ROWS * RF_PAIRS_THREADS), &arguments);
    if (status == RF_OK)
        status = rf_cuda_download(context, &sample, arguments.depths, sizeof sample);
    rf_cuda_free(context, arguments.depths);
    RF_TRY(status);
    plan->chosen.moduli =
        rf_sampled_moduli(plan->chosen.problem.type, plan->chosen.problem.cols, &sample);
    plan->chosen.samples = false;
    return RF_OK;
}

static rf_status pack(rf_context *context, rf_cuda_plan *plan, rf_cuda_panel *panel,
                      rf_panel_use *use) {
    (void)use;
    RF_TRY(rf_summarise_centred(context, plan, panel));
    if (plan->chosen.samples)
        RF_TRY(fit_moduli(context, plan, panel));
    const int64_t height = rf_round_up(panel->x.rows, RF_STRIP),
                  slabs = rf_slabs_for(plan->chosen.problem.cols);
    RF_TRY(rf_cuda_allocate(context, &panel->packed, height * slabs * plan->chosen.moduli,
                            RF_SLAB_COLS, "the rows' residues"));
    RF_TRY(rf_cuda_allocate(context, &panel->table, height, sizeof(rf_rounding),
                            "the rows' residues"));
    RF_TRY(rf_cuda_memset(context, panel->table, 0, (size_t)height * sizeof(rf_rounding)));
    const rf_encode_arguments arguments = {
        *panel, plan->centre, rf_first_moduli(plan->chosen.moduli, plan->chosen.problem.cols)};
    return rf_cuda_launch(context, &rf_pairs_encode,
                          rf_grid_for(height / RF_CORE_ROWS * slabs * RF_WARP_THREADS), &arguments);
}

/* A residue's way through memory is worth 512 columns, and the epilogue is that of the tiles. */
static double pair_cycles(const rf_plan *plan) {
    const double products_a_cycle = plan->problem.limits.generation == 9 ? 3072 : 1024;
    return (512 + (double)plan->problem.cols) * plan->moduli / products_a_cycle +
           96.0 / 256 * plan->problem.limits.f32_per_f64;
}

/* ---- Launching ---- */

typedef struct batches {
    rf_context *context;
    rf_products_arguments products; /* holds the batch that is being filled */
    rf_decode_arguments decoding;
    int capacity; /* units */
} batches;

static rf_status flush(batches *work) {
    rf_residue_batch *batch = &work->products.batch;
    if (batch->count == 0)
        return RF_OK;
    rf_loop_size loop;
    RF_TRY(rf_size_loop(work->context, &rf_pairs_products, 0, 1, &loop));
    work->products.stages = loop.stages;
    const int64_t items = (int64_t)batch->count * batch->parts;
    const rf_grid blocks = {rf_min(items, work->context->cuda->multiprocessors), 1, loop.threads,
                            loop.bytes};
    RF_TRY(rf_cuda_launch(work->context, &rf_pairs_products, blocks, &work->products));
    const int moduli = work->products.moduli.count;
    rf_grid words = rf_grid_for(moduli * (int64_t)(RF_UNIT_PAIRS / sizeof(uint32_t)));
    words.blocks_y = batch->count;
    if (batch->parts > moduli)
        RF_TRY(rf_cuda_launch(work->context, &rf_pairs_merge_slices, words, &work->products));
    work->decoding.batch = *batch;
    const rf_grid patches = {RF_STRIP / RF_PATCH_ROWS, batch->count, RF_TILE, 0};
    batch->count = 0;
    const bool wide = work->products.sink.job.type == RF_F64;
    return rf_cuda_launch(work->context, wide ? &rf_pairs_decode_f64 : &rf_pairs_decode_f32,
                          patches, &work->decoding);
}

/* The launch's first tile that a strip of the round needs. */
static int64_t first_needed(const rf_search_params *params, int64_t strip) {
    return rf_first_needed(params, (rf_round_start(params) / RF_STRIP + strip) * RF_STRIP);
}

/* Blocks are ordered for the L2 cache: in bands of a few strips, and down each column of a band, so
 * that those that run together share operands. */
static rf_status launch_units(batches *work, const rf_search_params *params) {
    rf_residue_batch *batch = &work->products.batch;
    const int64_t strips = rf_round_strips(params, RF_STRIP);
    for (int64_t top = 0; top < strips; top += RF_BAND) {
        const int64_t end = rf_min(top + RF_BAND, strips);
        for (int64_t n = first_needed(params, top); n < params->places; n++)
            for (int64_t strip = top; strip < end && n >= first_needed(params, strip); strip++) {
                batch->units[batch->count++] =
                    (uint32_t)(rf_visited_tile(params, n) * RF_UNIT_STRIPS + strip);
                if (batch->count == work->capacity)
                    RF_TRY(flush(work));
            }
    }
    return flush(work);
}

static rf_status launch(rf_context *context, const rf_cuda_plan *plan,
                        const rf_search_params *params) {
    int64_t units = 0;
    for (int64_t strip = 0; strip < rf_round_strips(params, RF_STRIP); strip++)
        units += params->places - first_needed(params, strip);
    if (units == 0)
        return RF_OK;

    /* Long rows have to be sliced. Others are if there is too little else to keep the GPU busy. */
    const int64_t slabs = rf_slabs_for(plan->chosen.problem.cols),
                  capacity = capacity_of(&plan->chosen);
    const int64_t idle = context->cuda->multiprocessors / (units * plan->chosen.moduli);
    const int64_t wanted = rf_max(rf_min(rf_min(idle, slabs / SHORTEST_SLICE), capacity),
                                  fewest_slices(&plan->chosen));
    const int64_t slice_slabs = rf_divide_up(slabs, wanted);
    const int64_t slices = rf_divide_up(slabs, slice_slabs);

    const int64_t start = rf_round_start(params);
    const int64_t strip_bytes = slabs * plan->chosen.moduli * RF_STRIP_SLAB_BYTES;
    batches work = {
        .context = context,
        .products = {.sink = params->sink,
                     .a = (const char *)params->a.packed + start / RF_STRIP * strip_bytes,
                     .b = params->b.packed,
                     .rows = (int)(start % RF_STRIP + params->sink.job.row_count),
                     .moduli = rf_first_moduli(plan->chosen.moduli, plan->chosen.problem.cols),
                     .batch = {.parts = (int)slices * plan->chosen.moduli,
                               .slice_slabs = (int)slice_slabs}},
        .capacity = (int)rf_min(rf_min(units, RF_BATCH_UNITS), capacity / slices)};
    work.decoding = rf_decoding(&work.products.moduli, params);
    rf_residue_batch *batch = &work.products.batch;
    RF_TRY(rf_cuda_allocate(context, &batch->products, (int64_t)work.capacity * batch->parts,
                            RF_UNIT_PAIRS, "the residues of products"));
    const rf_status status = launch_units(&work, params);
    rf_cuda_free(context, batch->products);
    return status;
}

const rf_cuda_engine rf_residues_engine = {
    .base = {.name = "residues",
             .goals = RF_GOAL_MATRIX,
             .pair_cycles = pair_cycles,
             .bid = bid,
             .fits = fits,
             .sharpen = sharpen},
    .centred = true,
    .strided = true,
    .panel_bytes = panel_bytes,
    .pack = pack,
    .launch = launch,
};
