/* The top-k sink. Until a query has a bar that few pairs reach, listing them would be slow. So the
 * filter first writes all of its bounds to a sheet, from which each query picks the best. Every
 * later launch takes several times the tiles of all before it, against the bars that those have
 * set. It thus lists about the same few pairs for a query, and there are few launches. */
#include "cuda/search/pairs.h"
#include "cuda/search/search.h"

RF_PAIRS_KERNEL("choose", rf_pairs_clear_leaders);
RF_PAIRS_KERNEL("choose", rf_pairs_choose);
RF_PAIRS_KERNEL("choose", rf_pairs_store_leaders);

/* A launch takes GROWTH times the tiles before it, and so lists GROWTH * k pairs that beat a bar.
 * The list has room for three times that, and for some that the filter's margin lets through. */
enum { GROWTH = 7, LARGE_K = 32, LARGE_K_GROWTH = 2, MARGIN_ENTRIES = 512 };

enum {
    /* Listing a pair costs as much as this many places of the sheet, */
    SHEET_PER_NEIGHBOUR = 256,
    /* and another launch as much as this many for each multiprocessor. */
    SHEET_PER_LAUNCH = 1 << 18,
    LARGEST_SHEET = 1 << 28,
    /* A part of a row has at least this many places, and this many for each neighbour. */
    SHORTEST_PART = 4096,
    PART_PER_NEIGHBOUR = 256,
    /* A thread of rf_pairs_choose is worth having for this many keys, or elements to refine. */
    WORK_PER_THREAD = 64,
    FEWEST_THREADS = 64,
    BATCH_PER_THREAD = 4,
    STATIC_SHARED_BYTES = 16384 /* more than that kernel has */
};

typedef struct neighbours {
    rf_space space; /* of the result */
    float *sheet;   /* the round's, if it has one */
    int64_t sheet_tiles;
} neighbours;

static int64_t growth_for(int64_t k) {
    return k < LARGE_K ? GROWTH : LARGE_K_GROWTH;
}

static rf_grid grid_for(int64_t places) {
    return rf_threads_for(rf_min(places, INT32_MAX));
}

/* ---- The sheet ---- */

/* How many of B's tiles are best met through the sheet. */
static int64_t tiles_for_sheet(const rf_search *search) {
    const rf_sink *sink = &search->scene.sink;
    const int64_t shared_out =
        (int64_t)SHEET_PER_LAUNCH * search->context->cuda->multiprocessors / sink->job.row_count;
    const int64_t cols = rf_max(SHEET_PER_NEIGHBOUR * sink->k, shared_out);
    return rf_divide_up(search->job.b.rows <= 2 * cols ? search->job.b.rows : cols, RF_TILE);
}

static rf_status begin_round(rf_search *search) {
    neighbours *state = search->state;
    const rf_sink *sink = &search->scene.sink;
    const int64_t tile = sink->job.row_count * RF_TILE;
    const int64_t room = rf_min(search->scratch / (int64_t)sizeof(float), LARGEST_SHEET);
    rf_cuda_free(search->context, state->sheet);
    state->sheet = NULL;
    state->sheet_tiles = rf_min(tiles_for_sheet(search), room / tile);
    if (search->form.engine == &rf_filter_engine && state->sheet_tiles > 0)
        RF_TRY(rf_cuda_allocate(search->context, &state->sheet, state->sheet_tiles * tile,
                                sizeof(float), "a sheet of bounds"));
    return rf_cuda_launch(search->context, &rf_pairs_clear_leaders,
                          grid_for(sink->job.row_count * sink->k), sink);
}

static void aim(rf_search *search) {
    const neighbours *state = search->state;
    rf_scene *scene = &search->scene;
    scene->sink.sheet = search->tiles_seen < tiles_for_sheet(search) ? state->sheet : NULL;
    const int64_t first =
        rf_max(rf_divide_up(2 * scene->sink.k, RF_TILE), search->form.engine->first_tiles);
    const int64_t step = rf_max(growth_for(scene->sink.k) * search->tiles_seen, first);
    if (scene->sink.sheet)
        scene->places = rf_min(scene->places, state->sheet_tiles);
    else if (scene->places > step + step / 2) /* a small rest is not worth a launch of its own */
        scene->places = step;
}

/* ---- Choosing ---- */

/* Enough for the batch, and more while blocks are too few to fill the GPU and have work for them.
 */
static int threads_for(const rf_search *search, int64_t blocks, int64_t candidates) {
    const int64_t first = rf_min(rf_first_candidates(search->scene.sink.k), candidates);
    const int64_t work = candidates + first * search->form.cols;
    const int64_t resident = (int64_t)search->context->cuda->multiprocessors * RF_MOST_LIST_THREADS;
    int64_t threads = rf_max(FEWEST_THREADS, 1 << search->scene.b.lane_bits);
    while (threads < RF_MOST_LIST_THREADS &&
           (2 * threads < first ||
            (2 * threads * blocks <= resident && threads * WORK_PER_THREAD < work)))
        threads *= 2;
    return (int)threads;
}

/* A block has about `candidates` of them. */
static rf_status choose(rf_search *search, rf_choose_arguments *arguments, int64_t parts,
                        int64_t candidates) {
    const rf_sink *sink = &search->scene.sink;
    const int threads = threads_for(search, sink->job.row_count * parts, candidates);
    const int64_t room =
        (search->context->cuda->shared_per_block - STATIC_SHARED_BYTES) / (int64_t)sizeof(rf_entry);
    const int64_t batch = rf_min((int64_t)BATCH_PER_THREAD * threads, room);
    arguments->frame = search->form.frame;
    arguments->grouped = search->grouped;
    arguments->batch = (uint32_t)batch;
    arguments->leaders_fit = batch + sink->k <= room;
    const int64_t entries = batch + (arguments->leaders_fit ? sink->k : 0);
    const rf_grid grid = {sink->job.row_count, parts, threads, entries * (int64_t)sizeof(rf_entry)};
    return rf_cuda_launch(search->context, &rf_pairs_choose, grid, arguments);
}

static rf_status read_sheet(rf_search *search) {
    const rf_sink *sink = &search->scene.sink;
    const int64_t rows = sink->job.row_count, cols = search->scene.places * RF_TILE;
    const int64_t most = rf_min(cols / rf_max(SHORTEST_PART, PART_PER_NEIGHBOUR * sink->k),
                                sink->capacity / (rows * sink->k));
    const int64_t each =
        rf_divide_up(cols, rf_max(rf_min(search->context->cuda->multiprocessors / rows, most), 1));
    const int64_t parts = rf_divide_up(cols, each);
    rf_choose_arguments arguments = {.scene = search->scene, .each = (uint32_t)each};
    RF_TRY(choose(search, &arguments, parts, each));
    if (parts == 1)
        return RF_OK;
    arguments.scene.sink.sheet = NULL;
    arguments.each = (uint32_t)(parts * sink->k);
    return choose(search, &arguments, 1, arguments.each);
}

static rf_status take(rf_search *search) {
    const int64_t entries = (int64_t)search->counts.entries;
    if (entries == 0)
        return RF_OK;
    if (search->counts.crowded)
        RF_TRY(rf_sift(search));
    RF_TRY(rf_group_rows(search));
    rf_choose_arguments arguments = {.scene = search->scene, .row_starts = search->row_starts};
    return choose(search, &arguments, 1, entries / search->scene.sink.job.row_count);
}

/* ---- The result ---- */

/* A row's last leader is followed by padding, if B has fewer than k rows. */
static rf_status store_on_host(rf_search *search, const rf_entry *leaders, int64_t first,
                               int64_t count) {
    const rf_sink *sink = &search->scene.sink;
    const int64_t stride = sink->job.stride;
    for (int64_t n = 0; n < count; n++) {
        const int64_t row = (first + n) / sink->k, rank = (first + n) % sink->k;
        rf_store_neighbour(&sink->job, row * stride + rank, leaders[n]);
        for (int64_t beyond = sink->k; rank == sink->k - 1 && beyond < stride; beyond++)
            rf_store_neighbour(&sink->job, row * stride + beyond, sink->cutoff);
    }
    return RF_OK;
}

static rf_status end_round(rf_search *search) {
    const neighbours *state = search->state;
    rf_sink *sink = &search->scene.sink;
    rf_pairs_job *round = &sink->job;
    const int64_t before = (round->first_row - search->job.first_row) * round->stride;
    round->indices += before;
    round->values = (char *)round->values + before * rf_type_size(round->type);
    if (state->space == RF_DEVICE)
        return rf_cuda_launch(search->context, &rf_pairs_store_leaders,
                              grid_for(round->row_count * round->stride), sink);
    const int64_t count = round->row_count * sink->k;
    return rf_fetch_entries(search, sink->leaders, count, rf_host_batch(search->context, count),
                            store_on_host);
}

rf_status rf_cuda_nearest(rf_context *context, const rf_pairs_job *job) {
    static const rf_sink_steps steps = {begin_round, aim, read_sheet, take, end_round};
    const int64_t k = rf_min(job->stride, job->b.rows);
    const int64_t per_row = rf_min(3 * growth_for(k) * k + MARGIN_ENTRIES, job->b.rows);
    neighbours state = {.space = job->a.space};
    rf_search search;
    rf_status status = rf_search_open(&search, context, job, RF_SINK_NEAREST, per_row);
    /* A round is no taller than lets its bars be found in one sheet. */
    const int64_t tallest = LARGEST_SHEET / rf_min(SHEET_PER_NEIGHBOUR * k, job->b.rows);
    search.round_rows =
        rf_min(search.round_rows, rf_max(tallest / RF_WHOLE_STRIP, 1) * RF_WHOLE_STRIP);
    if (status == RF_OK)
        status = rf_search_run(&search, &steps, &state);
    rf_cuda_free(context, state.sheet);
    return rf_search_close(&search, status);
}
