/* The loops over rounds, panels and launches that search.h describes. */
#include "cuda/search/search.h"

#include "cuda/runtime/transfer.h"
#include "cuda/search/sharpening.h"
#include "metrics/equivalent.h"

enum {
    MOST_ENTRIES = 1 << 24,
    MOST_NEIGHBOURS = 1 << 30,
    ROUND_PAIRS = 1 << 26, /* fewer do not repay a round's launches and waits */
    /* Shares of the room. What is left after them and the sink is for the panels. */
    LIST_SHARE = 8,
    SCRATCH_SHARE = 8,
    A_SHARE = 3,
    /* A row is heavy beyond this many entries, and this many more for each neighbour. */
    HEAVY_ROW = 4096,
    HEAVY_ROW_PER_NEIGHBOUR = 64,
    LINE_WORD_BITS = 5,
    MOST_SPREAD_WORDS = 1 << 14,
    ENTRIES_PER_COUNT_WORD = 64,
    LISTING_BYTES = 256, /* of room for a pair: more than any plan with a list can use */
    PROGRESS_STEPS = 1 << 20
};

typedef enum outcome { GOOD, OVERFLOWED, TOO_OPEN } outcome;

/* ---- Setting up ---- */

static rf_status check_indices(rf_context *context, const rf_pairs_job *job) {
    const bool a = rf_is_sparse(&job->a) && !job->self, b = rf_is_sparse(&job->b) && !job->prepared;
    if (job->a.space == RF_HOST || !(a || b))
        return RF_OK;
    if (a)
        RF_TRY(rf_cuda_check_csr(context, &job->a));
    if (b)
        RF_TRY(rf_cuda_check_csr(context, &job->b));
    return rf_cuda_synchronize(context);
}

/* The list's arrays are counted against the room first, and allocated only for a plan that lists.
 */
typedef rf_status (*array_fn)(rf_cuda_search *search, void *pointer, int64_t count, size_t size);

static rf_status count_array(rf_cuda_search *search, void *pointer, int64_t count, size_t size) {
    (void)pointer;
    search->panel_room -= rf_round_up(count * (int64_t)size, RF_DEVICE_ALIGNMENT);
    return RF_OK;
}

static rf_status allocate_array(rf_cuda_search *search, void *pointer, int64_t count, size_t size) {
    return rf_cuda_allocate(search->context, pointer, count, size, "a list of pairs");
}

static size_t counts_bytes(const rf_cuda_sink *sink, int64_t rows) {
    return sizeof *sink->counts + (size_t)(rows << sink->spacing_bits) * sizeof *sink->row_counts;
}

static rf_status for_list_arrays(rf_cuda_search *search, array_fn take) {
    rf_cuda_sink *sink = &search->params.sink;
    RF_TRY(take(search, &sink->entries, sink->capacity, sizeof(rf_entry)));
    RF_TRY(take(search, &sink->counts, 1, counts_bytes(sink, search->round_rows)));
    if (sink->goal == RF_GOAL_MATRIX)
        return RF_OK;
    RF_TRY(take(search, &sink->grouped, sink->grouped_bytes, 1));
    RF_TRY(take(search, &sink->row_starts, search->round_rows + 1, sizeof(uint32_t)));
    return take(search, &sink->top_k, search->round_rows * sink->k, sizeof(rf_entry));
}

static rf_status size_list(rf_cuda_search *search, int64_t per_row) {
    rf_cuda_sink *sink = &search->params.sink;
    const int64_t tall = rf_min(ROUND_PAIRS / search->job.b.rows, RF_TALLEST_ROUND);
    const int64_t rows = rf_min(search->job.row_count, rf_max(tall, RF_ROUND_ROWS));
    const int64_t pairs = rows * rf_min(search->job.b.rows, MOST_ENTRIES);
    const int64_t affordable = search->panel_room / LIST_SHARE / (2 * (int64_t)sizeof(rf_entry));
    sink->capacity = rf_max(rf_min(rf_min(pairs, MOST_ENTRIES), affordable), RF_TILE);
    sink->grouped_bytes =
        rf_max(sink->capacity * (int64_t)sizeof(rf_entry),
               search->scratch >= RF_MARKING_SCRATCH ? RF_LEAST_GROUPED_BYTES : 0);
    /* Every round goes through all of B, so a short list takes fewer tiles before it takes fewer
     * rows. */
    const int64_t fewest = rf_min(sink->capacity / rf_max(sink->k, RF_TILE), RF_STRIP);
    search->round_rows = rf_min(rows, rf_max(rf_max(sink->capacity / per_row, fewest), 1));
    if (search->round_rows < rows && search->round_rows > RF_STRIP)
        search->round_rows -= search->round_rows % RF_STRIP;

    /* Atomics within a cache line take turns, so the counts of a few rows are spread out. */
    const int64_t words = rf_min(sink->capacity / ENTRIES_PER_COUNT_WORD, MOST_SPREAD_WORDS);
    while (sink->spacing_bits < LINE_WORD_BITS && search->round_rows << sink->spacing_bits < words)
        sink->spacing_bits++;
    sink->heavy_row = (uint32_t)rf_min(HEAVY_ROW + HEAVY_ROW_PER_NEIGHBOUR * sink->k, UINT32_MAX);
    if (sink->k >= MOST_NEIGHBOURS)
        return rf_fail(RF_ERROR_MEMORY, "no GPU memory for so many neighbours of one row");
    return for_list_arrays(search, count_array);
}

/* Asking the driver what is free takes longer than a small search. Such a one asks for more than
 * any of its plans could use, which an allocator is assumed to have. So does a search for a strip
 * of queries in a base that is on the device, which packs little and needs only one round. */
static int64_t room_wanted(const rf_pairs_job *job, int64_t pair_bytes) {
    enum { BYTES_PER_ELEMENT = 128 };
    const int64_t enough = (int64_t)1 << 32;
    const double rows = (double)job->row_count + (double)job->b.rows + 2 * RF_STRIP;
    const double most = rows * ((double)job->b.cols + RF_SLAB_COLS) * BYTES_PER_ELEMENT +
                        (double)job->row_count * (double)job->b.rows * (double)pair_bytes;
    const rf_cuda_base *base = job->prepared;
    const bool packs_little = base && base->plan.chosen.engine && job->row_count <= RF_STRIP;
    return most <= (double)enough || packs_little ? enough : INT64_MAX;
}

rf_status rf_search_open(rf_cuda_search *search, rf_context *context, const rf_pairs_job *job,
                         rf_goal goal, int64_t per_row) {
    *search = (rf_cuda_search){
        .context = context, .job = *job, .base = job->prepared, .space = job->a.space};
    if (job->b.rows >= RF_NO_INDEX)
        return rf_fail(RF_ERROR_SHAPE, "b has more rows than the GPU can number (2^%d)",
                       RF_TAG_INDEX_BITS);
    if (search->base && search->base->plan.chosen.engine) {
        RF_TRY(rf_use_copy_of_base(context, search->base, &search->job.b));
        search->job.a = job->self ? search->job.b : job->a;
    }
    search->params = (rf_search_params){
        .status = context->cuda->status,
        .sink = {.goal = goal,
                 .triangle = job->self && goal == RF_GOAL_MATCHES,
                 .cutoff = rf_common_cutoff(job),
                 .k = goal == RF_GOAL_NEAREST ? rf_min(job->stride, job->b.rows) : 0}};
    RF_TRY(rf_cuda_open_arena(context, &search->has_arena));
    const int64_t room = rf_cuda_room(context, room_wanted(job, per_row > 0 ? LISTING_BYTES : 0));
    search->scratch = room / SCRATCH_SHARE;
    search->panel_room = room - search->scratch;
    const rf_problem problem = rf_problem_of(job, goal);
    if (search->space != search->job.b.space) /* no panel of this search counts a base's rows */
        search->panel_room -= rf_min((int64_t)rf_selection_bytes(&problem, job->b.rows), room / 2);
    if (per_row > 0)
        RF_TRY(size_list(search, per_row));
    RF_TRY(check_indices(context, job));
    return goal == RF_GOAL_MATRIX ? RF_OK : rf_densify_rows(search);
}

static bool uses_base(const rf_cuda_search *search) {
    return search->base && rf_uses_prepared(&search->plan.chosen);
}

static void drop_plan(rf_cuda_search *search) {
    rf_free_panel(search->context, &search->a);
    rf_free_panel(search->context, &search->b);
    rf_cuda_free(search->context, search->a_selection.memory);
    rf_cuda_free(search->context, search->b_selection.memory);
    search->a_selection = search->b_selection = (rf_selection_copy){0};
    if (!uses_base(search))
        rf_free_plan(search->context, &search->plan);
}

rf_status rf_search_close(rf_cuda_search *search, rf_status status) {
    const rf_cuda_sink *sink = &search->params.sink;
    const void *blocks[] = {sink->entries, sink->counts, sink->top_k, sink->grouped,
                            sink->row_starts};
    for (size_t n = 0; n < sizeof blocks / sizeof *blocks; n++)
        rf_cuda_free(search->context, blocks[n]);
    drop_plan(search);
    rf_cuda_free_rows(search->context, &search->dense_a);
    rf_cuda_free_rows(search->context, &search->dense_b);
    if (search->has_arena)
        rf_cuda_close_arena(search->context);
    return status;
}

/* ---- Panels ---- */

static bool holds(const rf_cuda_panel *panel, int64_t first, int64_t rows) {
    return first >= panel->first && first + rows <= panel->first + panel->x.rows;
}

/* Makes params.b a panel that holds this row of B. */
static rf_status load_b(rf_cuda_search *search, int64_t row) {
    const rf_matrix *b = &search->job.b;
    const bool prepared = uses_base(search) && holds(&search->base->held.panel, row, 1);
    if (!prepared && !holds(&search->b.panel, row, 1)) {
        /* A matrix that meets itself needs no second panel if the first takes all of it. */
        const double room = rf_room_for_panels(&search->plan.chosen);
        const rf_cuda_engine *engine = rf_engine_of(&search->plan.chosen);
        const bool alone = search->job.self && !engine->indexes_b && !engine->sorts && row == 0 &&
                           b->rows <= RF_MOST_PANEL_ROWS &&
                           rf_panel_bytes(&search->plan.chosen, b, 0, b->rows) <= room;
        const rf_panel_use use = {.as_b = true, .room = alone ? room : room - room / A_SHARE};
        RF_TRY(
            rf_load_panel(search->context, &search->plan, b, row, b->rows - row, use, &search->b));
    }
    search->params.b = prepared ? search->base->held.panel : search->b.panel;
    return RF_OK;
}

/* Makes params.a a panel that holds the round, which may have to shrink. */
static rf_status load_a(rf_cuda_search *search) {
    rf_pairs_job *round = &search->params.sink.job;
    const bool sorts = rf_engine_of(&search->plan.chosen)->sorts;
    if (search->job.self && !sorts && holds(&search->params.b, 0, search->job.b.rows)) {
        search->params.a = search->params.b;
        return RF_OK;
    }
    if (sorts || !holds(&search->a.panel, round->first_row, round->row_count)) {
        const bool alone =
            uses_base(search) && holds(&search->base->held.panel, 0, search->job.b.rows);
        const double room = rf_room_for_panels(&search->plan.chosen) / (alone ? 1 : A_SHARE);
        const rf_panel_use use = {.room = room};
        RF_TRY(rf_load_panel(search->context, &search->plan, &search->job.a, round->first_row,
                             round->row_count, use, &search->a));
        round->row_count = search->a.panel.x.rows;
    }
    search->params.a = search->a.panel;
    return RF_OK;
}

/* ---- Launches ---- */

/* Reading the counts means waiting for the GPU. The call's last launch skips that if it can neither
 * overflow the list nor pass the limit of open pairs, and the sink has no use for them. So does
 * any such launch into the bound matrix. */
static bool needs_counts(const rf_cuda_search *search) {
    const rf_search_params *params = &search->params;
    const rf_cuda_sink *sink = &params->sink;
    const int64_t pairs = rf_pairs_in_launch(params);
    const bool last = sink->job.first_row + sink->job.row_count ==
                          search->job.first_row + search->job.row_count &&
                      params->b.first + params->b.x.rows == search->job.b.rows &&
                      params->place + params->places == params->tiles;
    return pairs > sink->open_limit ||
           !(sink->bounds || (last && sink->goal == RF_GOAL_MATRIX && pairs <= sink->capacity));
}

static rf_status launch(rf_cuda_search *search, outcome *result) {
    rf_context *context = search->context;
    rf_cuda_sink *sink = &search->params.sink;
    if (!search->list_kept || search->counts.entries == 0) {
        search->counts = (rf_list_counts){0};
        const size_t bytes = search->counts_cleared ? 0 : counts_bytes(sink, sink->job.row_count);
        search->counts_cleared = false;
        RF_TRY(rf_cuda_memset(context, sink->counts, 0, bytes));
    } else if (search->counts.chunks) {
        RF_TRY(rf_cuda_memset(context, &sink->counts->chunks, 0, sizeof sink->counts->chunks));
    }
    search->listed = (int64_t)search->counts.entries;
    const rf_list_counts before = search->counts;
    sink->open_limit = (int64_t)before.open + rf_open_limit(search);
    search->counts_read = needs_counts(search);
    if (!search->counts_read) /* nobody would learn that it gave up */
        sink->open_limit = INT64_MAX;
    RF_TRY(rf_engine_of(&search->plan.chosen)->launch(context, &search->plan, &search->params));
    if (sink->bounds)
        RF_TRY(search->steps->read_bounds(search));
    if (search->counts_read)
        RF_TRY(rf_cuda_download(context, &search->counts, sink->counts, sizeof search->counts));
    else if (!sink->bounds)
        search->counts.entries = search->counts.open =
            (uint64_t)rf_pairs_in_launch(&search->params);
    *result = rf_is_too_open(search, before)                     ? TOO_OPEN
              : (int64_t)search->counts.entries > sink->capacity ? OVERFLOWED
                                                                 : GOOD;
    return *result == GOOD ? search->steps->take(search) : RF_OK;
}

void rf_search_begin_progress(rf_cuda_search *search) {
    if (!search->inner && !search->steps)
        rf_progress_begin(search->context, PROGRESS_STEPS);
}

rf_status rf_search_report(rf_cuda_search *search, double rows) {
    const int64_t done = (int64_t)(rows / (double)search->job.row_count * PROGRESS_STEPS);
    if (!search->inner)
        rf_progress_add(search->context, rf_max(done - search->reported, 0));
    search->reported = rf_max(done, search->reported);
    return rf_progress_poll(search->context);
}

static rf_status report(rf_cuda_search *search) {
    const rf_search_params *params = &search->params;
    const rf_pairs_job *round = &params->sink.job;
    const double met =
        (double)(params->b.first + rf_min(params->place * RF_TILE, params->b.x.rows));
    return rf_search_report(search,
                            (double)(round->first_row - search->job.first_row) +
                                (double)round->row_count * met / (double)search->job.b.rows);
}

static rf_status run_panel(rf_cuda_search *search, outcome *result) {
    const rf_cuda *cuda = search->context->cuda;
    rf_search_params *params = &search->params;
    params->place = 0;
    params->places = params->tiles = rf_divide_up(params->b.x.rows, RF_TILE);
    /* Sorted rows then raise the thresholds as fast as shuffled ones. */
    params->stride = params->sink.k && rf_engine_of(&search->plan.chosen)->strided
                         ? rf_golden_stride(params->tiles)
                         : 1;
    params->place = rf_first_needed(params, rf_round_start(params));
    const double tile_cycles = search->plan.chosen.engine->pair_cycles(&search->plan.chosen) *
                               RF_TILE * (double)rf_round_up(params->sink.job.row_count, RF_TILE);
    const int64_t longest = 1 + (int64_t)(RF_LAUNCH_CYCLES * cuda->multiprocessors / tile_cycles);
    /* An engine may overflow a list of its own, so after that a span must prove itself. */
    enum { PATIENCE = 4 };
    for (int64_t span = longest, waiting = 0; params->place < params->tiles;) {
        params->places = rf_min(span, params->tiles - params->place);
        if (search->steps->before_launch)
            search->steps->before_launch(search);
        RF_TRY(launch(search, result));
        if (*result == OVERFLOWED && !search->list_kept && params->places > 1) {
            span = params->places / 2;
            waiting = PATIENCE;
            continue;
        }
        if (*result != GOOD)
            return RF_OK;
        if (waiting-- <= 0 && (int64_t)search->counts.entries < params->sink.capacity / 2)
            span = rf_min(2 * span, longest);
        params->place += params->places;
        search->tiles_seen += params->places;
        RF_TRY(report(search));
        bool too_open = false;
        RF_TRY(rf_foresee(search, &too_open));
        if (too_open) {
            *result = TOO_OPEN;
            return RF_OK;
        }
    }
    return RF_OK;
}

/* ---- Rounds ---- */

static rf_status run_round(rf_cuda_search *search, int64_t first, int64_t rows, outcome *result) {
    rf_search_params *params = &search->params;
    params->sink.job = search->job;
    params->sink.job.first_row = first;
    params->sink.job.row_count = rows;
    search->tiles_seen = 0;
    search->refined = 0;
    search->counts = (rf_list_counts){0};
    /* B comes first, since the centre is taken from the first panel. */
    int64_t row = params->sink.triangle && search->b.panel.x.rows ? first : 0;
    RF_TRY(load_b(search, row));
    RF_TRY(load_a(search));
    RF_TRY(rf_place_selection(search, &params->sink.job, params->b.first, params->b.x.rows));
    if (search->steps->begin_round)
        RF_TRY(search->steps->begin_round(search));
    for (*result = GOOD; *result == GOOD && row < search->job.b.rows;
         row = params->b.first + params->b.x.rows) {
        RF_TRY(load_b(search, row));
        RF_TRY(rf_place_selection(search, &params->sink.job, params->b.first, params->b.x.rows));
        RF_TRY(run_panel(search, result));
    }
    return *result == GOOD && search->steps->end_round ? search->steps->end_round(search) : RF_OK;
}

rf_problem rf_search_problem(const rf_cuda_search *search) {
    rf_problem problem = rf_problem_of(&search->job, search->params.sink.goal);
    problem.triangle = search->params.sink.triangle;
    problem.limits =
        (rf_device_limits){.scratch = search->scratch, .panel_room = (double)search->panel_room};
    return problem;
}

rf_status rf_search_choose(rf_cuda_search *search, unsigned ruled_out) {
    if (!search->context->forced_engine)
        search->job.metric = rf_simplest_metric(search->job.metric, search->job.b.cols);
    rf_problem problem = rf_search_problem(search);
    problem.ruled_out = ruled_out;
    return rf_cuda_choose(search->context, &search->job, problem, search->dense_b.data,
                          &search->plan);
}

rf_status rf_search_run(rf_cuda_search *search, const rf_sink_steps *steps, void *state) {
    rf_search_begin_progress(search);
    search->steps = steps;
    search->state = state;
    if (!search->plan.chosen.engine)
        RF_TRY(rf_search_choose(search, 0));
    RF_TRY(for_list_arrays(search, allocate_array));
    search->params.sink.row_counts = (uint32_t *)(search->params.sink.counts + 1);
    const int64_t end = search->job.first_row + search->job.row_count;
    for (int64_t first = search->job.first_row, rows = search->round_rows; first < end;) {
        outcome result;
        RF_TRY(run_round(search, first, rf_min(rows, end - first), &result));
        const int64_t taken = search->params.sink.job.row_count;
        if (result == TOO_OPEN) {
            drop_plan(search);
            search->plan = (rf_cuda_plan){.chosen = search->next};
            search->context->engine = search->next.engine->name;
            rows = search->round_rows;
            if (search->params.sink.k && rf_engine_of(&search->next)->nearest)
                return RF_OK;
        } else if (result == OVERFLOWED) {
            rows = taken / 2;
        } else {
            first += taken;
            if ((int64_t)search->counts.entries < search->params.sink.capacity / 4)
                rows = rf_min(2 * rows, search->round_rows);
        }
    }
    return RF_OK;
}
