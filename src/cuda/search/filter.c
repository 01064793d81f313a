/* The filter engines, in three precisions: see kernels/filter.cu. */
#include "cuda/search/filter.h"

#include "cuda/gemm/size.h"
#include "cuda/search/cells.h"
#include "cuda/search/costs.h"
#include "cuda/search/sharper.h"

RF_PAIRS_KERNEL("quantise", rf_pairs_quantise);
RF_PAIRS_KERNEL("quantise", rf_pairs_quantise_halves);
RF_PAIRS_KERNEL("filter", rf_pairs_filter);
RF_PAIRS_KERNEL("filter", rf_pairs_filter_bounds);
RF_PAIRS_KERNEL("filter", rf_pairs_narrow_filter);
RF_PAIRS_KERNEL("filter", rf_pairs_half_filter);
RF_PAIRS_KERNEL("filter", rf_pairs_half_filter_bounds);
RF_PAIRS_KERNEL("filter", rf_pairs_filter_by_keys);
RF_PAIRS_KERNEL("filter", rf_pairs_half_filter_by_keys);
RF_PAIRS_KERNEL("filter", rf_pairs_filter_pruned);
RF_PAIRS_KERNEL("filter", rf_pairs_half_filter_pruned);
RF_PAIRS_KERNEL("filter", rf_pairs_filter_maxima);
RF_PAIRS_KERNEL("marked", rf_pairs_list_marked);
RF_PAIRS_KERNEL("few", rf_pairs_filter_few);

/* Up to this many rows of A, the tensor cores would spend more time on their padding. */
enum { MOST_FEW_ROWS = RF_FEW_ROWS };

static rf_precision precision_of(const rf_plan *plan) {
    return rf_engine_of(plan)->precision;
}

/* How much finer the second plane can be while products fit in an int32, as an even number of bits.
 * With 2^bits = F, the planes reach 127 and F / 2, so a column adds at most 127 F (127 + 1). */
static int fine_bits_of(const rf_plan *plan) {
    enum { FINEST = 6 };
    int bits = precision_of(plan) == RF_TWO_BYTES ? FINEST : 0;
    while (bits > 0 && plan->problem.cols > (INT32_MAX / (INT8_MAX * (INT8_MAX + 1))) >> bits)
        bits -= 2;
    return bits;
}

rf_filter_format rf_filter_format_of(const rf_plan *plan) {
    const bool halves = precision_of(plan) == RF_ONE_HALF;
    const int64_t cols = rf_min(plan->problem.cols, RF_FILTER_MAX_COLS);
    return (rf_filter_format){(int)rf_slabs_for(halves ? 2 * cols : cols), fine_bits_of(plan),
                              halves};
}

/* The slabs that one product of two rows takes. */
static int64_t steps_of(rf_filter_format format) {
    return (int64_t)format.slabs * (format.fine_bits ? 3 : 1);
}

double rf_filter_panel_bytes(const rf_plan *plan, int64_t rows) {
    return (double)rf_divide_up(rows, RF_STRIP) *
           (double)(rf_strip_bytes(rf_filter_format_of(plan)) +
                    RF_STRIP * (int64_t)sizeof(rf_filter_row));
}

/* A base that is too large for one panel is left unprepared, so then the room does not matter here.
 */
bool rf_filter_fits(const rf_plan *plan) {
    const int64_t widest =
        precision_of(plan) == RF_ONE_HALF ? RF_HALF_FILTER_MAX_COLS : RF_FILTER_MAX_COLS;
    return rf_stages(plan, RF_STAGE_BYTES, RF_FILTER_TERMS_BYTES) >= 2 &&
           plan->problem.cols <= widest &&
           (precision_of(plan) != RF_TWO_BYTES || fine_bits_of(plan) > 0) &&
           (plan->problem.goal == RF_GOAL_PREPARE || rf_tiles_fit(plan));
}

static bool fits(const rf_plan *plan) {
    return rf_filter_fits(plan) && (plan->problem.goal == RF_GOAL_PREPARE ||
                                    plan->problem.limits.scratch >= RF_MARKING_SCRATCH);
}

static void to_next_precision(rf_plan *plan) {
    static const rf_cuda_engine *const AFTER[] = {[RF_ONE_BYTE] = &rf_half_filter_engine,
                                                  [RF_ONE_HALF] = &rf_fine_filter_engine,
                                                  [RF_TWO_BYTES] = &rf_tiles_engine};
    plan->engine = &AFTER[precision_of(plan)]->base;
}

static const rf_engine *with_cells(const rf_plan *plan) {
    return &(precision_of(plan) == RF_ONE_HALF ? &rf_half_cells_engine : &rf_fine_cells_engine)
                ->base;
}

/* Data that has blunted one filter may blunt the next, so an engine that no data blunts is taken
 * unless it is much slower. Such data has most of its pairs far apart, which is what cells need. */
static bool sharpen(rf_plan *plan) {
    to_next_precision(plan);
    if (plan->problem.cols == 1) /* its int8 copy has lost nothing */
        plan->engine = &rf_tiles_engine.base;
    const bool filters = rf_engine_of(plan)->upper_bounds;
    if (!rf_to_unfiltered(plan, 1.5 * (filters ? rf_packed_cycles(plan) : rf_tiles_cycles(plan))) &&
        filters && rf_cells_pay(plan) && rf_can_run(with_cells(plan), plan))
        plan->engine = with_cells(plan);
    return true;
}

/* About 3072 int8 products a cycle with wgmma and 2048 without, and the test is worth two slabs. */
static double pair_cycles(const rf_plan *plan) {
    return (double)(2 + steps_of(rf_filter_format_of(plan))) * RF_SLAB_COLS /
           (plan->problem.limits.generation == 9 ? 3072 : 2048);
}

/* The cycles of a search, if rows are normally distributed. A margin is some share of the product
 * of two rows' lengths, and scores spread by 1 / sqrt(cols) of that. Far out in their tail, a
 * margin of m spreads lets exp(m z) pairs through for each one that lies beyond z. */
static double expected_cycles(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const double cols = (double)problem->cols, rows = (double)problem->b_rows;
    const double shares[] = {[RF_ONE_BYTE] = 0.014,
                             [RF_ONE_HALF] = 0.0004 + cols * 0x1p-22,
                             [RF_TWO_BYTES] = 0.014 / (1 << fine_bits_of(plan))};
    const double wanted = (double)rf_max(problem->k, 1), z = sqrt(log(rows / wanted + 1));
    const double refined = fmin(wanted * exp(shares[precision_of(plan)] * sqrt(cols) * z), rows);
    const double packing =
        rf_uses_prepared(plan) ? 0 : rows * cols * (precision_of(plan) ? 0.8 : 0.7);
    /* A tile is not shared out, so even one takes the GPU as long as a wave of them. */
    const double pairs = fmax((double)problem->a_rows * rows,
                              (double)problem->limits.multiprocessors * RF_STRIP * RF_TILE);
    return packing + pairs * pair_cycles(plan) +
           (double)problem->a_rows * refined * rf_direct_engine.base.pair_cycles(plan);
}

/* Short rows take the first filter, and long ones whichever is expected to be the fastest. */
static rf_bid bid(rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const bool prepares = problem->goal == RF_GOAL_PREPARE;
    if (!prepares && !rf_prefers_filter(plan))
        return RF_ONLY_IF_FORCED;
    if (prepares || problem->cols <= RF_COSTLY_COLS || problem->a_csr || problem->b_csr)
        return precision_of(plan) == RF_ONE_BYTE ? RF_OVER_ALL : RF_ONLY_IF_FORCED;
    plan->cycles = expected_cycles(plan);
    for (rf_plan sharper = *plan;
         to_next_precision(&sharper), rf_engine_of(&sharper)->upper_bounds;)
        if (fits(&sharper) && expected_cycles(&sharper) < plan->cycles)
            return RF_ONLY_IF_FORCED;
    return RF_OVER_ALL;
}

rf_status rf_filter_quantise(rf_context *context, const rf_cuda_plan *plan, rf_cuda_panel *panel) {
    const rf_filter_format format = rf_filter_format_of(&plan->chosen);
    const int64_t height = rf_round_up(panel->x.rows, RF_STRIP);
    RF_TRY(rf_cuda_allocate(context, &panel->packed, height / RF_STRIP,
                            (size_t)rf_strip_bytes(format), "the filter's rows"));
    RF_TRY(rf_cuda_allocate(context, &panel->table, height, sizeof(rf_filter_row),
                            "the filter's rows"));
    const int64_t ahead =
        (int64_t)context->cuda->multiprocessors * RF_PAIRS_THREADS / 2 >> panel->lane_bits;
    const rf_quantise_arguments arguments = {
        *panel, format,       rf_filter_levels(plan->chosen.problem.cols),
        ahead,  plan->centre, plan->frame};
    return rf_cuda_launch(context, format.halves ? &rf_pairs_quantise_halves : &rf_pairs_quantise,
                          rf_grid_for(height << panel->lane_bits), &arguments);
}

rf_status rf_filter_find_frame(rf_context *context, rf_cuda_plan *plan, rf_cuda_panel *panel) {
    const rf_problem *problem = &plan->chosen.problem;
    if (problem->a_csr || problem->b_csr || problem->cols > RF_MOST_UNSUMMARISED_COLS)
        RF_TRY(rf_summarise_panel(context, plan, panel, NULL));
    return plan->centre ? RF_OK : rf_find_centre(context, plan, panel, true);
}

rf_status rf_filter_pack(rf_context *context, rf_cuda_plan *plan, rf_cuda_panel *panel,
                         rf_panel_use *use) {
    (void)use;
    RF_TRY(rf_filter_find_frame(context, plan, panel));
    return rf_filter_quantise(context, plan, panel);
}

rf_search_params rf_all_bounds(const rf_pairs_job *job, const rf_cuda_panel *a,
                               const rf_cuda_panel *b, float *bounds) {
    const int64_t tiles = rf_divide_up(b->x.rows, RF_TILE);
    const rf_pairs_job round = {
        .metric = job->metric, .type = job->type, .first_row = a->first, .row_count = a->x.rows};
    return (rf_search_params){.a = *a,
                              .b = *b,
                              .sink = {RF_GOAL_NEAREST, round, .bounds = bounds},
                              .places = tiles,
                              .stride = 1,
                              .tiles = tiles};
}

/* How many tiles a block should take. A launch lasts as long as its waves of blocks, and starting a
 * block costs about as much as START slabs. Uneven blocks need many. */
static int64_t run_for(const rf_search_params *params, int64_t steps, int64_t multiprocessors,
                       bool pruned) {
    enum { START = 16, PRUNED_WAVES = 6, MOST_WAVES = 16 };
    const int64_t fewest = params->sink.triangle ? MOST_WAVES : pruned ? PRUNED_WAVES : 1;
    const int64_t strips = rf_round_strips(params, RF_STRIP);
    int64_t best = 0, least = INT64_MAX;
    for (int64_t waves = fewest; waves <= MOST_WAVES; waves++) {
        const int64_t run =
            rf_divide_up(params->places, rf_max(waves * multiprocessors / strips, 1));
        const int64_t blocks = strips * rf_divide_up(params->places, run);
        const int64_t time = rf_divide_up(blocks, multiprocessors) * (START + run * (steps + 2));
        best = time < least ? run : best;
        least = rf_min(time, least);
    }
    return best;
}

/* They take the room of the grouped entries. Long chunks are asked for less often, but each warp
 * may leave one nearly empty. */
static rf_marked_groups marked_groups_for(const rf_cuda_sink *sink, rf_grid grid) {
    enum { SHORT_BITS = 5, LONG_BITS = 7, WARPS = RF_GEMM_THREADS / RF_WARP_THREADS, SHARE = 4 };
    _Static_assert(WARPS * ((RF_MARKED_GROUP_BYTES << SHORT_BITS) + sizeof(rf_marked_chunk)) <=
                       RF_LEAST_GROUPED_BYTES,
                   "a chunk for each warp");
    const int64_t left_empty =
        grid.blocks * grid.blocks_y * WARPS * (RF_MARKED_GROUP_BYTES << LONG_BITS);
    const int bits = left_empty <= sink->grouped_bytes / SHARE ? LONG_BITS : SHORT_BITS;
    const int64_t chunks =
        sink->grouped_bytes / ((RF_MARKED_GROUP_BYTES << bits) + (int64_t)sizeof(rf_marked_chunk));
    uint32_t *places = (uint32_t *)sink->grouped + (RF_MARKED_GROUP * chunks << bits);
    return (rf_marked_groups){
        sink->grouped,    places, (rf_marked_chunk *)(places + (chunks << bits)),
        (uint32_t)chunks, bits,   (float *)sink->row_starts};
}

static rf_status launch_loop(rf_context *context, const rf_cuda_plan *plan,
                             const rf_search_params *params, rf_kernel *kernel, bool pruned) {
    enum { LISTING_BLOCKS = 4 }; /* for each multiprocessor */
    const int multiprocessors = context->cuda->multiprocessors;
    const rf_filter_format format = rf_filter_format_of(&plan->chosen);
    rf_filter_arguments arguments = {.params = *params, .format = format, .frame = plan->frame};
    rf_loop_size loop;
    RF_TRY(rf_size_loop(context, kernel, RF_FILTER_TERMS_BYTES, steps_of(format), &loop));
    arguments.stages = loop.stages;
    arguments.run = (int)run_for(params, steps_of(format), multiprocessors, pruned);
    const rf_grid grid = {rf_round_strips(params, RF_STRIP),
                          rf_divide_up(params->places, arguments.run), loop.threads,
                          RF_FILTER_TERMS_BYTES + loop.bytes};
    if (params->sink.bounds)
        return rf_cuda_launch(context, kernel, grid, &arguments);
    RF_SCOPED(rf_cuda_free_local) rf_cuda_local needed = {context, NULL};
    if (pruned) {
        RF_TRY(rf_cuda_allocate(context, &needed.memory, grid.blocks * grid.blocks_y,
                                (size_t)rf_needed_pitch(&arguments) * sizeof(uint32_t),
                                "a list of tiles"));
        arguments.needed = needed.memory;
        RF_TRY(rf_prune(context, plan, &arguments, grid));
    }
    arguments.marked = marked_groups_for(&params->sink, grid);
    RF_TRY(rf_cuda_launch(context, kernel, grid, &arguments));
    const rf_grid listing = {.blocks = (int64_t)LISTING_BLOCKS * multiprocessors,
                             .threads = RF_PAIRS_THREADS};
    return rf_cuda_launch(context, &rf_pairs_list_marked, listing, &arguments);
}

rf_status rf_filter_maxima(rf_context *context, const rf_cuda_plan *plan,
                           const rf_search_params *params) {
    return launch_loop(context, plan, params, &rf_pairs_filter_maxima, false);
}

static rf_status launch(rf_context *context, const rf_cuda_plan *plan,
                        const rf_search_params *params) {
    enum { PLAIN, BY_KEYS, PRUNED, BOUNDS, KINDS };
    static rf_kernel *const KERNELS[2][KINDS] = {
        {&rf_pairs_filter, &rf_pairs_filter_by_keys, &rf_pairs_filter_pruned,
         &rf_pairs_filter_bounds},
        {&rf_pairs_half_filter, &rf_pairs_half_filter_by_keys, &rf_pairs_half_filter_pruned,
         &rf_pairs_half_filter_bounds}};
    const rf_filter_format format = rf_filter_format_of(&plan->chosen);
    const int64_t rows = params->sink.job.row_count;
    if (rows <= MOST_FEW_ROWS && precision_of(&plan->chosen) == RF_ONE_BYTE) {
        const rf_filter_arguments arguments = {
            .params = *params, .format = format, .frame = plan->frame};
        const rf_grid few = {params->places, rf_divide_up(rows, RF_FEW_ROWS), RF_TILE, 0};
        return rf_cuda_launch(context, &rf_pairs_filter_few, few, &arguments);
    }
    const rf_filters *filters = &params->sink.job.filters;
    const int kind = params->sink.bounds                      ? BOUNDS
                     : filters->within.a || filters->across.a ? BY_KEYS
                     : rf_can_prune(&plan->chosen, params)    ? PRUNED
                                                              : PLAIN;
    if (kind == PLAIN && !format.halves &&
        rf_round_start(params) % RF_STRIP + rows <= RF_NARROW_STRIP)
        return launch_loop(context, plan, params, &rf_pairs_narrow_filter, false);
    return launch_loop(context, plan, params, KERNELS[format.halves][kind], kind == PRUNED);
}

/* The cells are reached by sharpening. */
static rf_bid no_bid(rf_plan *plan) {
    (void)plan;
    return RF_ONLY_IF_FORCED;
}

/* With `cells`, rows are packed in the order of visits. */
#define FILTER_ENGINE(engine_name, its_precision, its_goals, cells)                                \
    {                                                                                              \
        .base = {.name = (engine_name),                                                            \
                 .goals = (its_goals),                                                             \
                 .selects = !(cells),                                                              \
                 .dense_only = (cells),                                                            \
                 .pair_cycles = pair_cycles,                                                       \
                 .bid = (cells) ? no_bid : bid,                                                    \
                 .fits = fits,                                                                     \
                 .sharpen = sharpen},                                                              \
        .precision = (its_precision), .centred = true, .sorts = (cells), .upper_bounds = true,     \
        .strided = !(cells),                                                                       \
        .panel_bytes = (cells) ? rf_cells_panel_bytes : rf_filter_panel_bytes,                     \
        .pack = (cells) ? rf_cells_pack : rf_filter_pack, .launch = launch,                        \
    }

enum { SEARCHES = RF_GOAL_MATCHES | RF_GOAL_NEAREST };

const rf_cuda_engine rf_filter_engine =
    FILTER_ENGINE("filter", RF_ONE_BYTE, SEARCHES | RF_GOAL_PREPARE, false);
const rf_cuda_engine rf_half_filter_engine =
    FILTER_ENGINE("f16-filter", RF_ONE_HALF, SEARCHES, false);
const rf_cuda_engine rf_fine_filter_engine =
    FILTER_ENGINE("fine-filter", RF_TWO_BYTES, SEARCHES, false);
const rf_cuda_engine rf_half_cells_engine =
    FILTER_ENGINE("f16-cells", RF_ONE_HALF, RF_GOAL_NEAREST, true);
const rf_cuda_engine rf_fine_cells_engine =
    FILTER_ENGINE("fine-cells", RF_TWO_BYTES, RF_GOAL_NEAREST, true);
