/* The top-k sink. A query's threshold is its k-th best so far. At first nearly every pair passes
 * it, and listing them all would be slow. So the filter's first launch writes its upper bounds to a
 * dense bound matrix instead, from which each query selects its best. Each later launch takes
 * several times the tiles of all before it. As the thresholds have risen in step, it lists about
 * the same few pairs for a query, and the launches are few.
 *
 * The dots and blocked engines begin likewise, but their bound matrix holds entries. */
#include "cuda/search/merge.h"
#include "cuda/search/pairs.h"
#include "cuda/search/search.h"

RF_PAIRS_KERNEL("top_k", rf_pairs_clear_top_k);
RF_PAIRS_KERNEL("top_k", rf_pairs_store_top_k);

/* A launch takes GROWTH times the tiles before it, and so lists GROWTH * k pairs that beat a
 * threshold. The list has room for three times that, and for some that the filter's margin lets
 * through. */
enum { GROWTH = 7, LARGE_K = 32, LARGE_K_GROWTH = 2, MARGIN_ENTRIES = 512 };

enum {
    /* The bound matrix is this many columns wide for each neighbour: writing so many bounds costs
       as much as listing one pair. */
    BOUNDS_PER_NEIGHBOUR = 256,
    /* Or it has this many bounds for each multiprocessor, which cost as much as a launch. */
    BOUNDS_PER_LAUNCH = 1 << 15,
    MOST_BOUNDS = 1 << 28
};

typedef struct neighbours {
    float *bounds; /* the round's, if it has one */
    int64_t bound_tiles;
    rf_deferred deferred;
    bool has_deferred; /* within this panel */
} neighbours;

/* With few queries, listing ENTRIES_PER_LAUNCH more pairs takes less time than another launch. */
static int64_t growth_for(const rf_pairs_job *job, int64_t k) {
    enum { ENTRIES_PER_LAUNCH = 1 << 15, MOST_GROWTH = 64 };
    return rf_max(k < LARGE_K ? GROWTH : LARGE_K_GROWTH,
                  rf_min(ENTRIES_PER_LAUNCH / k / job->row_count, MOST_GROWTH));
}

static rf_grid grid_for(int64_t places) {
    return rf_grid_for(rf_min(places, INT32_MAX));
}

/* ---- The bound matrix ---- */

/* A listed pair of long rows costs more, in the product that it holds up and in refining. */
static int64_t bounds_for(const rf_pairs_job *job, int64_t k) {
    enum { COLS = 256, MOST_TIMES = 6 };
    return BOUNDS_PER_NEIGHBOUR * k * rf_min(rf_max(job->b.cols / COLS, 1), MOST_TIMES);
}

/* How many of B's tiles go to the bound matrix: all, if they are at most twice its best width. So
 * do all that are visited in order and left open, since sorted rows would each be listed and
 * refined. */
static int64_t tiles_with_bounds(const rf_cuda_search *search) {
    const rf_cuda_sink *sink = &search->params.sink;
    if (sink->bounds_are_entries && !rf_has_plain_sums(&search->plan.chosen.problem))
        return rf_divide_up(search->job.b.rows, RF_TILE);
    const int64_t shared_out =
        (int64_t)BOUNDS_PER_LAUNCH * search->context->cuda->multiprocessors / sink->job.row_count;
    const int64_t cols = rf_max(bounds_for(&search->job, sink->k), shared_out);
    return rf_divide_up(search->job.b.rows <= 2 * cols ? search->job.b.rows : cols, RF_TILE);
}

/* Deferring takes a launch more, which only many long rows repay. `room` is in bytes. */
static rf_status make_room_to_defer(rf_cuda_search *search, int64_t room) {
    enum { FEWEST_COLS = 128, FEWEST_ROWS = 1024, PLACES_PER_CANDIDATE = 10 };
    rf_deferred *deferred = &((neighbours *)search->state)->deferred;
    const int64_t rows = search->params.sink.job.row_count;
    const int64_t each = PLACES_PER_CANDIDATE * rf_first_candidates(search->params.sink.k);
    const int64_t row_bytes = each * (int64_t)sizeof(rf_entry) + (int64_t)sizeof(uint32_t);
    const bool pays = (search->job.b.cols >= FEWEST_COLS && rows >= FEWEST_ROWS) ||
                      search->context->forced_engine; /* so that tests reach it */
    if (!pays || rows * row_bytes + RF_DEVICE_ALIGNMENT > room || each > INT32_MAX)
        return RF_OK;
    RF_TRY(rf_cuda_allocate(search->context, &deferred->entries, rows, (size_t)row_bytes,
                            "a list of pairs"));
    deferred->counts = (uint32_t *)(deferred->entries + rows * each);
    deferred->each = (uint32_t)each;
    return RF_OK;
}

static void release(rf_context *context, neighbours *state) {
    rf_cuda_free(context, state->bounds);
    rf_cuda_free(context, state->deferred.entries);
    *state = (neighbours){0};
}

static rf_status begin_round(rf_cuda_search *search) {
    neighbours *state = search->state;
    rf_cuda_sink *sink = &search->params.sink;
    const rf_cuda_engine *engine = rf_engine_of(&search->plan.chosen);
    sink->bounds_are_entries = engine->fills_bounds && engine->fills_bounds(&search->plan.chosen);
    const int64_t size = (int64_t)(sink->bounds_are_entries ? sizeof(rf_entry) : sizeof(float));
    const int64_t tile = sink->job.row_count * RF_TILE * size;
    const int64_t room = rf_min(search->scratch / 2, MOST_BOUNDS * (int64_t)sizeof(float));
    release(search->context, state);
    state->bound_tiles = rf_min(tiles_with_bounds(search), room / tile);
    if ((engine->upper_bounds || sink->bounds_are_entries) && state->bound_tiles > 0)
        RF_TRY(rf_cuda_allocate(search->context, &state->bounds, state->bound_tiles, (size_t)tile,
                                "a matrix of bounds"));
    if (engine->upper_bounds && state->bounds)
        RF_TRY(make_room_to_defer(search, search->scratch / 2 - state->bound_tiles * tile));
    search->counts_cleared = true;
    return rf_cuda_launch(search->context, &rf_pairs_clear_top_k,
                          grid_for(sink->job.row_count * sink->k), sink);
}

static void before_launch(rf_cuda_search *search) {
    const neighbours *state = search->state;
    rf_search_params *params = &search->params;
    params->sink.bounds = search->tiles_seen < tiles_with_bounds(search) ? state->bounds : NULL;
    const int64_t first = rf_max(rf_divide_up(2 * params->sink.k, RF_TILE),
                                 rf_engine_of(&search->plan.chosen)->first_tiles);
    if (params->sink.bounds) {
        params->places = rf_min(params->places, state->bound_tiles);
        return;
    }
    /* The launches that remain all grow alike, by the factor nearest to the best one. A filter's
     * marked groups fill their room when the list is under half full, so after a long list they
     * grow less. */
    enum { LONG_LIST_SHARE = 6, GROWTH_AFTER_LONG_LIST = 3 };
    const bool long_list =
        (int64_t)search->counts.entries > params->sink.capacity / LONG_LIST_SHARE;
    const int64_t growth = rf_min(growth_for(&search->job, params->sink.k),
                                  long_list ? GROWTH_AFTER_LONG_LIST : INT64_MAX);
    const double seen = (double)rf_max(search->tiles_seen, 1);
    const double factor = (double)rf_divide_up(search->job.b.rows, RF_TILE) / seen;
    const double launches = floor(log(factor) / log(1 + (double)growth) + 0.65);
    const int64_t step = search->tiles_seen == 0 ? first
                         : launches <= 1         ? params->places
                                         : (int64_t)(seen * (pow(factor, 1 / launches) - 1));
    params->places = rf_min(params->places, rf_max(step, first));
}

/* ---- Merging into the top-k ---- */

static bool ends_panel(const rf_search_params *params) {
    return params->place + params->places == params->tiles;
}

/* The same with a block for each row, which may defer unless this is the panel's last launch. */
static rf_status choose_or_defer(rf_cuda_search *search, rf_choose_arguments *arguments,
                                 int64_t candidates) {
    neighbours *state = search->state;
    arguments->deferred = state->deferred;
    arguments->defers = state->deferred.entries && !ends_panel(&search->params);
    if (arguments->defers && !state->has_deferred)
        RF_TRY(rf_cuda_memset(search->context, state->deferred.counts, 0,
                              (size_t)search->params.sink.job.row_count * sizeof(uint32_t)));
    state->has_deferred |= arguments->defers;
    return rf_merge_top_k(search, arguments, 1, candidates);
}

static rf_status read_bounds(rf_cuda_search *search) {
    const rf_cuda_sink *sink = &search->params.sink;
    const int64_t rows = sink->job.row_count, cols = rf_bounds_width(&search->params);
    const int64_t each = rf_round_up(rf_divide_up(cols, rf_parts_of_bounds(search)), RF_TILE);
    const int64_t parts = rf_divide_up(cols, each);
    rf_choose_arguments arguments = {.params = search->params, .each = (uint32_t)each};
    RF_TRY(sink->bounds_are_entries ? rf_refine_long_rows(search, 0, rows * cols)
                                    : rf_mask_bounds(search->context, &search->params));
    if (parts == 1)
        return choose_or_defer(search, &arguments, each);
    RF_TRY(rf_merge_top_k(search, &arguments, parts, each));
    arguments.params.sink.bounds = NULL;
    arguments.each = (uint32_t)(parts * sink->k);
    return rf_merge_top_k(search, &arguments, 1, arguments.each);
}

static rf_status take_list(rf_cuda_search *search) {
    const int64_t entries = (int64_t)search->counts.entries;
    if (entries == 0)
        return RF_OK;
    if (search->counts.heavy_rows)
        RF_TRY(rf_refine_list(search));
    RF_TRY(rf_group_rows(search));
    rf_choose_arguments arguments = {.params = search->params};
    return choose_or_defer(search, &arguments,
                           rf_divide_up(entries, search->params.sink.job.row_count));
}

/* Deferred candidates are refined from the panel, so they cannot outlast it. */
static rf_status take(rf_cuda_search *search) {
    neighbours *state = search->state;
    RF_TRY(take_list(search));
    if (!state->has_deferred || !ends_panel(&search->params))
        return RF_OK;
    state->has_deferred = false;
    rf_choose_arguments arguments = {
        .params = search->params, .deferred = state->deferred, .takes_deferred = true};
    arguments.params.sink.bounds = NULL;
    return rf_merge_top_k(search, &arguments, 1, state->deferred.each);
}

/* ---- The result ---- */

/* If B has fewer than k rows, padding follows each row's last neighbour. */
static rf_status store_on_host(rf_cuda_search *search, const rf_entry *top_k, int64_t first,
                               int64_t count) {
    const rf_cuda_sink *sink = &search->params.sink;
    const int64_t stride = sink->job.stride;
    for (int64_t n = 0; n < count; n++) {
        const int64_t row = (first + n) / sink->k, rank = (first + n) % sink->k;
        rf_store_neighbour(&sink->job, row * stride + rank, top_k[n]);
        for (int64_t beyond = sink->k; rank == sink->k - 1 && beyond < stride; beyond++)
            rf_store_neighbour(&sink->job, row * stride + beyond, sink->cutoff);
    }
    return RF_OK;
}

static rf_status end_round(rf_cuda_search *search) {
    rf_cuda_sink *sink = &search->params.sink;
    rf_pairs_job *round = &sink->job;
    const int64_t before = (round->first_row - search->job.first_row) * round->stride;
    round->indices += before;
    round->values = (char *)round->values + before * rf_type_size(round->type);
    if (search->space == RF_DEVICE)
        return rf_cuda_launch(search->context, &rf_pairs_store_top_k,
                              grid_for(round->row_count * round->stride), sink);
    const int64_t count = round->row_count * sink->k;
    return rf_fetch_entries(search, sink->top_k, count, rf_host_batch(search->context, count),
                            store_on_host);
}

static rf_status find_nearest(rf_context *context, const rf_pairs_job *job, unsigned ruled_out) {
    static const rf_sink_steps steps = {begin_round, before_launch, read_bounds, take, end_round};
    const int64_t k = rf_min(job->stride, job->b.rows);
    const int64_t per_row = rf_min(3 * growth_for(job, k) * k + MARGIN_ENTRIES, job->b.rows);
    neighbours state = {0};
    rf_cuda_search search;
    rf_status status = rf_search_open(&search, context, job, RF_GOAL_NEAREST, per_row);
    /* Keep the round short enough for its bound matrix to have its full width, and a tile of
     * entries at least. */
    const int64_t tallest = MOST_BOUNDS / rf_max(rf_min(bounds_for(job, k), job->b.rows),
                                                 RF_TILE * sizeof(rf_entry) / sizeof(float));
    search.round_rows = rf_min(search.round_rows, rf_max(tallest / RF_STRIP, 1) * RF_STRIP);
    search.inner = ruled_out != 0;
    if (status == RF_OK)
        status = rf_search_choose(&search, ruled_out);
    if (status == RF_OK)
        status = rf_run_pilots(&search);
    const rf_plan *plan = &search.plan.chosen;
    if (status == RF_OK && !rf_engine_of(plan)->nearest) {
        status = rf_search_run(&search, &steps, &state);
        release(context, &state);
    }
    if (status == RF_OK && rf_engine_of(plan)->nearest)
        status = rf_engine_of(plan)->nearest(&search);
    return rf_search_close(&search, status);
}

rf_status rf_cuda_nearest_undivided(rf_context *context, const rf_pairs_job *job) {
    return find_nearest(context, job, 0);
}

rf_status rf_nearest_within(rf_context *context, const rf_plan *outer, const rf_pairs_job *job) {
    const rf_status status =
        find_nearest(context, job, outer->problem.ruled_out | 1U << outer->position);
    context->engine = outer->engine->name;
    return status;
}
