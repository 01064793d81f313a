/* The lean kernel takes the usual rows, and the general one any that it leaves. */
#include "cuda/search/merge.h"

#include "cuda/search/kernels/short_rows.h"

RF_PAIRS_KERNEL("top_k", rf_pairs_merge_top_k);
RF_PAIRS_KERNEL("lean_top_k", rf_pairs_lean_top_k);

enum {
    /* A block gets a thread for every so many keys, or elements to refine. */
    WORK_PER_THREAD = 64,
    FEWEST_THREADS = 64,
    BATCH_PER_THREAD = 4,
    STATIC_SHARED_BYTES = 16384, /* more than the general kernel has */
    PIECES_PER_THREAD = RF_LEAN_RUNS * RF_RUN_PIECES,
    BOUNDS_PER_PIECE = sizeof(rf_entry) / sizeof(float)
};

/* At least `threads`. If the blocks are too few to fill the GPU, up to `most`, as long as each has
 * work. */
static int threads_for(const rf_cuda_search *search, rf_grid grid, int64_t candidates,
                       int64_t threads, int64_t most) {
    const int64_t first = rf_min(rf_first_candidates(search->params.sink.k), candidates);
    const int64_t work = candidates + first * search->job.b.cols;
    const int64_t resident = (int64_t)search->context->cuda->multiprocessors * RF_MOST_LIST_THREADS;
    while (threads < most && 2 * threads * grid.blocks * grid.blocks_y <= resident &&
           threads * WORK_PER_THREAD < work)
        threads *= 2;
    return (int)threads;
}

static rf_status merge_any(rf_cuda_search *search, rf_choose_arguments arguments, rf_grid grid,
                           int64_t candidates) {
    const int64_t k = search->params.sink.k;
    int64_t fewest = rf_max(FEWEST_THREADS, 1 << search->params.b.lane_bits);
    while (fewest < RF_MOST_LIST_THREADS && 2 * fewest < rf_min(rf_first_candidates(k), candidates))
        fewest *= 2;
    grid.threads = threads_for(search, grid, candidates, fewest, RF_MOST_LIST_THREADS);
    const int64_t room =
        (search->context->cuda->shared_per_block - STATIC_SHARED_BYTES) / (int64_t)sizeof(rf_entry);
    const int64_t batch = rf_min((int64_t)BATCH_PER_THREAD * grid.threads, room);
    arguments.mostly_open = rf_engine_of(&search->plan.chosen)->upper_bounds;
    arguments.best_first = !arguments.mostly_open || search->job.b.cols > RF_COSTLY_COLS;
    arguments.batch = (uint32_t)batch;
    arguments.top_k_fit = batch + k <= room;
    grid.shared = (batch + (arguments.top_k_fit ? k : 0)) * (int64_t)sizeof(rf_entry);
    return rf_cuda_launch(search->context, &rf_pairs_merge_top_k, grid, &arguments);
}

/* The fewest threads that have a run for each candidate. A list's rows differ in length. */
static int64_t lean_threads(const rf_choose_arguments *arguments, int64_t candidates) {
    enum { LONGEST_ROW = 4 };
    const rf_cuda_sink *sink = &arguments->params.sink;
    const int64_t pieces =
        sink->bounds && !sink->bounds_are_entries      ? rf_divide_up(candidates, BOUNDS_PER_PIECE)
        : arguments->each || arguments->takes_deferred ? candidates
                                                       : LONGEST_ROW * candidates;
    int64_t threads = RF_WARP_THREADS;
    while (threads * PIECES_PER_THREAD < pieces)
        threads *= 2;
    return threads;
}

static bool lean_refines(const rf_cuda_search *search) {
    const rf_search_params *params = &search->params;
    return rf_follows_from_dot(search->job.metric) &&
           rf_has_plain_sums(&search->plan.chosen.problem) &&
           params->b.lane_bits < RF_WIDE_LANE_BITS && rf_are_aligned(&params->a.x, &params->b.x);
}

/* Engines other than the filters close nearly all of their entries, unless their sums are plain and
 * cannot. */
static bool suits_lean(const rf_cuda_search *search, bool closed) {
    const rf_plan *plan = &search->plan.chosen;
    const rf_cuda_engine *engine = rf_engine_of(plan);
    closed |= rf_has_plain_sums(&plan->problem) ? !engine->upper_bounds
                                                : engine->fills_bounds && engine != &rf_dots_engine;
    return search->params.sink.k <= RF_MOST_LEAN_K && search->job.b.rows < RF_NO_ROW_INDEX &&
           (closed || lean_refines(search));
}

/* With few queries, parts fill the GPU. They are not worth their second launch for a row that the
 * lean kernel reads in as little time. */
int64_t rf_parts_of_bounds(const rf_cuda_search *search) {
    enum { SHORTEST_PART = 4096, PART_PER_NEIGHBOUR = 256, LAUNCH_BYTES = 384 << 10 };
    const rf_cuda_sink *sink = &search->params.sink;
    const int64_t rows = sink->job.row_count, cols = rf_bounds_width(&search->params);
    const size_t size = sink->bounds_are_entries ? sizeof(rf_entry) : sizeof(float);
    if (cols * (int64_t)size <= LAUNCH_BYTES && suits_lean(search, false))
        return 1;
    const int64_t most = rf_min(cols / rf_max(SHORTEST_PART, PART_PER_NEIGHBOUR * sink->k),
                                sink->capacity / (rows * sink->k));
    return rf_max(rf_min(search->context->cuda->multiprocessors / rows, most), 1);
}

static rf_status merge_lean(rf_cuda_search *search, rf_choose_arguments arguments, rf_grid grid,
                            int64_t candidates) {
    const int64_t fewest = lean_threads(&arguments, candidates);
    grid.threads = threads_for(search, grid, candidates, fewest, RF_MOST_LEAN_THREADS);
    arguments.refines = lean_refines(search);
    arguments.batch = (uint32_t)rf_min(grid.threads, RF_MOST_LEAN_BATCH);
    grid.shared = (int64_t)grid.threads * RF_LEAN_THREAD_BYTES +
                  (int64_t)arguments.batch * RF_LEAN_CANDIDATE_BYTES;
    return rf_cuda_launch(search->context, &rf_pairs_lean_top_k, grid, &arguments);
}

rf_status rf_merge_top_k(rf_cuda_search *search, const rf_choose_arguments *given, int64_t parts,
                         int64_t candidates) {
    const rf_cuda_sink *sink = &given->params.sink;
    const bool listed = !given->each && !given->takes_deferred;
    const rf_grid grid = {listed ? rf_min((int64_t)search->counts.entries, sink->job.row_count)
                                 : sink->job.row_count,
                          parts, 0, 0};
    /* The top-k of parts are closed and of a known length, so none of those rows is left. */
    const bool of_parts = given->each && !sink->bounds;
    rf_choose_arguments arguments = *given;
    arguments.frame = search->plan.frame;
    arguments.only_left =
        suits_lean(search, of_parts) && lean_threads(given, candidates) <= RF_MOST_LEAN_THREADS;
    if (arguments.only_left)
        RF_TRY(merge_lean(search, arguments, grid, candidates));
    return arguments.only_left && of_parts ? RF_OK : merge_any(search, arguments, grid, candidates);
}
