/* The loops over rounds, panels and launches that search.h describes. */
#include "cuda/search/search.h"

enum {
    MOST_ENTRIES = 1 << 24,
    MOST_NEIGHBOURS = 1 << 30,
    MOST_ROUND_ROWS = 1 << (RF_TAG_ROW_BITS - 1),
    /* Shares of the room. What is left after them and the sink is for the panels. */
    LIST_SHARE = 8,
    SCRATCH_SHARE = 8,
    A_SHARE = 3,
    /* An engine may leave this many pairs open for each that beats the bar; fewer, if a finer
     * filter is at hand. */
    LOOSENESS = 16,
    COARSE_LOOSENESS = 4,
    PACKING_CYCLES = 2, /* for an element of B, on another engine */
    /* A row is crowded beyond this many entries, and this many more for each neighbour. */
    CROWD = 4096,
    CROWD_PER_NEIGHBOUR = 64,
    PROGRESS_STEPS = 1 << 20
};

/* A launch is kept to about 40 ms, so that progress is reported and cancelling is prompt. */
#define LAUNCH_CYCLES 0x1p26

/* Starting again takes some tens of microseconds, and a sheet saves a wait if it cannot fail. */
#define RESTART_CYCLES 0x1p15
#define SHEET_CYCLES 0x1p19

/* A short launch is no reason to leave the first filter, unless refining for it would take this
 * share of the fine filter's time for the whole round. */
#define COARSE_SHARE 0.25

/* Beyond this share of open pairs, finding out how many there are is itself too slow. */
#define MOST_OPEN_SHARE (1.0 / 24)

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

static rf_status take_memory(rf_search *search, void *pointer, int64_t count, size_t size) {
    RF_TRY(rf_cuda_allocate(search->context, pointer, count, size, "a list of pairs"));
    search->panel_room -= rf_round_up(count * (int64_t)size, RF_DEVICE_ALIGNMENT);
    return RF_OK;
}

static rf_status allocate_list(rf_search *search, int64_t per_row) {
    rf_sink *sink = &search->scene.sink;
    const int64_t rows = rf_min(search->job.row_count, MOST_ROUND_ROWS);
    const int64_t pairs = rows * rf_min(search->job.b.rows, MOST_ENTRIES);
    const int64_t affordable = search->panel_room / LIST_SHARE / (2 * (int64_t)sizeof(rf_entry));
    sink->capacity = rf_max(rf_min(rf_min(pairs, MOST_ENTRIES), affordable), RF_TILE);
    /* Every round goes through all of B, so a short list takes fewer tiles before it takes fewer
     * rows. */
    const int64_t fewest = rf_min(sink->capacity / rf_max(sink->k, RF_TILE), RF_WHOLE_STRIP);
    search->round_rows = rf_min(rows, rf_max(rf_max(sink->capacity / per_row, fewest), 1));
    if (search->round_rows < rows && search->round_rows > RF_WHOLE_STRIP)
        search->round_rows -= search->round_rows % RF_WHOLE_STRIP;

    RF_TRY(take_memory(search, &sink->entries, sink->capacity, sizeof(rf_entry)));
    RF_TRY(take_memory(search, &sink->counts, 1,
                       sizeof *sink->counts + (size_t)search->round_rows * sizeof(uint32_t)));
    sink->row_counts = (uint32_t *)(sink->counts + 1);
    if (sink->kind == RF_SINK_MATRIX)
        return RF_OK;
    sink->crowd = (uint32_t)rf_min(CROWD + CROWD_PER_NEIGHBOUR * sink->k, UINT32_MAX);
    if (sink->k >= MOST_NEIGHBOURS)
        return rf_fail(RF_ERROR_MEMORY, "no GPU memory for so many neighbours of one row");
    RF_TRY(take_memory(search, &search->grouped, sink->capacity, sizeof(rf_entry)));
    RF_TRY(take_memory(search, &search->row_starts, search->round_rows + 1, sizeof(uint32_t)));
    return take_memory(search, &sink->leaders, search->round_rows * sink->k, sizeof(rf_entry));
}

rf_status rf_search_open(rf_search *search, rf_context *context, const rf_pairs_job *job,
                         rf_sink_kind kind, int64_t per_row) {
    *search = (rf_search){.context = context, .job = *job, .base = job->prepared};
    if (job->b.rows >= RF_NO_INDEX)
        return rf_fail(RF_ERROR_SHAPE, "b has more rows than the GPU can number (2^%d)",
                       RF_TAG_INDEX_BITS);
    if (search->base && search->base->form.engine) {
        search->job.b = search->base->held.panel.x;
        search->job.a = job->self ? search->job.b : job->a;
    }
    const double bar = job->has_cutoff ? rf_score(job->metric, job->cutoff) : -rf_infinity();
    search->scene =
        (rf_scene){.status = context->cuda->status,
                   .sink = {.kind = kind,
                            .triangle = job->self && kind == RF_SINK_MATCHES,
                            .cutoff = rf_entry_of(bar, 0, RF_NO_INDEX, false),
                            .k = kind == RF_SINK_NEAREST ? rf_min(job->stride, job->b.rows) : 0}};
    const int64_t room = rf_cuda_room(context, INT64_MAX);
    search->scratch = room / SCRATCH_SHARE;
    search->panel_room = room - search->scratch;
    RF_TRY(allocate_list(search, per_row));
    return check_indices(context, job);
}

static bool uses_base(const rf_search *search) {
    return search->base && search->base->form.engine == search->form.engine &&
           search->form.planes == 1;
}

static void drop_form(rf_search *search) {
    rf_let_go(search->context, &search->a);
    rf_let_go(search->context, &search->b);
    if (!uses_base(search))
        rf_free_form(search->context, &search->form);
}

rf_status rf_search_close(rf_search *search, rf_status status) {
    const rf_sink *sink = &search->scene.sink;
    const void *blocks[] = {sink->entries, sink->counts, sink->leaders, search->grouped,
                            search->row_starts};
    for (size_t n = 0; n < sizeof blocks / sizeof *blocks; n++)
        rf_cuda_free(search->context, blocks[n]);
    drop_form(search);
    return status;
}

/* ---- Panels ---- */

static bool holds(const rf_panel *panel, int64_t first, int64_t rows) {
    return first >= panel->first && first + rows <= panel->first + panel->x.rows;
}

static double room_for_panels(const rf_search *search) {
    return (double)search->panel_room - rf_centre_bytes(&search->form);
}

/* Makes scene.b a panel that holds this row of B. */
static rf_status reach_b(rf_search *search, int64_t row) {
    const rf_matrix *b = &search->job.b;
    if (!uses_base(search) && !holds(&search->b.panel, row, 1)) {
        /* A matrix that meets itself needs no second panel if the first takes all of it. */
        const double room = room_for_panels(search);
        const bool alone = search->job.self && search->form.engine != &rf_sparse_engine &&
                           row == 0 && b->rows <= RF_MOST_PANEL_ROWS &&
                           rf_panel_bytes(&search->form, b, 0, b->rows) <= room;
        const rf_panel_use use = {.as_b = true, .room = alone ? room : room - room / A_SHARE};
        RF_TRY(rf_hold(search->context, &search->form, b, row, b->rows - row, use, &search->b));
    }
    search->scene.b = uses_base(search) ? search->base->held.panel : search->b.panel;
    return RF_OK;
}

/* Makes scene.a a panel that holds the round, which may have to shrink. */
static rf_status reach_a(rf_search *search) {
    rf_pairs_job *round = &search->scene.sink.job;
    if (search->job.self && holds(&search->scene.b, 0, search->job.b.rows)) {
        search->scene.a = search->scene.b;
        return RF_OK;
    }
    if (!holds(&search->a.panel, round->first_row, round->row_count)) {
        const double room = room_for_panels(search) / (uses_base(search) ? 1 : A_SHARE);
        const rf_panel_use use = {.room = room};
        RF_TRY(rf_hold(search->context, &search->form, &search->job.a, round->first_row,
                       round->row_count, use, &search->a));
        round->row_count = search->a.panel.x.rows;
    }
    search->scene.a = search->a.panel;
    return RF_OK;
}

/* ---- Launches ---- */

/* Neighbours are sought all over a panel from the start, so that sorted rows raise the bars as fast
 * as shuffled ones do. The leap is near the golden section, and has no factor in common with
 * `tiles`. */
static int64_t leap_for(int64_t tiles) {
    for (int64_t leap = rf_max(tiles * 618 / 1000, 1);; leap++) {
        int64_t a = tiles, b = leap;
        while (b) {
            const int64_t rest = a % b;
            a = b;
            b = rest;
        }
        if (a == 1)
            return leap;
    }
}

static int64_t pairs_in_launch(const rf_scene *scene) {
    return scene->sink.job.row_count * rf_min(scene->places * RF_TILE, scene->b.x.rows);
}

/* How many open entries this launch may add before a sharper engine is the better way: as many as
 * take that engine's time to refine, with its start. Nearest also has some at any sharpness, while
 * its bars rise. */
static int64_t tolerance_for(const rf_search *search) {
    const rf_scene *scene = &search->scene;
    const rf_sink *sink = &scene->sink;
    const rf_cuda *cuda = search->context->cuda;
    const double rows = (double)sink->job.row_count, pairs = (double)pairs_in_launch(scene);
    const double refining = rf_direct_engine.pair_cycles(cuda, &search->form);
    rf_form sharper;
    if (!rf_sharper_form(search, &sharper) ||
        (sink->sheet && pairs * refining <= SHEET_CYCLES * cuda->multiprocessors))
        return INT64_MAX / 2;

    const bool coarse = sharper.engine == &rf_filter_engine;
    const double share =
        fmin(sharper.engine->pair_cycles(cuda, &sharper) / refining, MOST_OPEN_SHARE);
    const double even =
        share * fmax(pairs, coarse ? COARSE_SHARE * rows * (double)search->job.b.rows : 0);
    const double packing =
        PACKING_CYCLES * (double)sharper.cols * pairs / (double)search->job.row_count;
    const double starting = (packing + RESTART_CYCLES * cuda->multiprocessors) / refining;

    const int64_t seen = search->tiles_seen + (sink->sheet ? scene->places : 0);
    const int64_t loose = (coarse ? COARSE_LOOSENESS : LOOSENESS) * sink->k;
    const double rising = pairs * fmin((double)loose / (double)(seen * RF_TILE + 1), 1) +
                          rows * (double)(sink->sheet ? rf_first_candidates(sink->k) : 1);
    return (int64_t)(even + starting + rising);
}

/* The counts need no waiting for after the call's last launch, if that cannot fail and the sink can
 * do without them. */
static bool needs_counts(const rf_search *search) {
    const rf_scene *scene = &search->scene;
    const rf_sink *sink = &scene->sink;
    const int64_t pairs = pairs_in_launch(scene);
    const bool last = sink->job.first_row + sink->job.row_count ==
                          search->job.first_row + search->job.row_count &&
                      scene->b.first + scene->b.x.rows == search->job.b.rows &&
                      scene->place + scene->places == scene->tiles;
    return !last || pairs > sink->tolerance ||
           !(sink->sheet || (sink->kind == RF_SINK_MATRIX && pairs <= sink->capacity));
}

static rf_status launch(rf_search *search, outcome *result) {
    rf_context *context = search->context;
    rf_sink *sink = &search->scene.sink;
    if (!search->list_kept || search->counts.entries == 0) {
        search->counts = (rf_list_counts){0};
        RF_TRY(
            rf_cuda_memset(context, sink->counts, 0,
                           sizeof *sink->counts + (size_t)sink->job.row_count * sizeof(uint32_t)));
    }
    search->listed = (int64_t)search->counts.entries;
    sink->tolerance = (int64_t)search->counts.open + tolerance_for(search);
    RF_TRY(search->form.engine->launch(context, &search->form, &search->scene, search->scratch));
    if (sink->sheet)
        RF_TRY(search->steps->read_sheet(search));
    if (needs_counts(search))
        RF_TRY(rf_cuda_download(context, &search->counts, sink->counts, sizeof search->counts));
    else if (!sink->sheet)
        search->counts.entries = search->counts.open = (uint64_t)pairs_in_launch(&search->scene);
    *result = (int64_t)search->counts.open > sink->tolerance     ? TOO_OPEN
              : (int64_t)search->counts.entries > sink->capacity ? OVERFLOWED
                                                                 : GOOD;
    return *result == GOOD ? search->steps->take(search) : RF_OK;
}

/* Work that is done again is not counted again. */
static rf_status report(rf_search *search) {
    const rf_scene *scene = &search->scene;
    const rf_pairs_job *round = &scene->sink.job;
    const double met = (double)(scene->b.first + rf_min(scene->place * RF_TILE, scene->b.x.rows));
    const double rows = (double)(round->first_row - search->job.first_row) +
                        (double)round->row_count * met / (double)search->job.b.rows;
    const int64_t done = (int64_t)(rows / (double)search->job.row_count * PROGRESS_STEPS);
    rf_progress_add(search->context, rf_max(done - search->reported, 0));
    search->reported = rf_max(done, search->reported);
    return rf_progress_poll(search->context);
}

static rf_status sweep_panel(rf_search *search, outcome *result) {
    const rf_cuda *cuda = search->context->cuda;
    rf_scene *scene = &search->scene;
    scene->place = 0;
    scene->places = scene->tiles = rf_divide_up(scene->b.x.rows, RF_TILE);
    scene->leap = scene->sink.k && search->form.engine->leaps ? leap_for(scene->tiles) : 1;
    scene->place = rf_first_needed(scene, rf_round_start(scene));
    const double tile_cycles = search->form.engine->pair_cycles(cuda, &search->form) * RF_TILE *
                               (double)rf_round_up(scene->sink.job.row_count, RF_TILE);
    const int64_t longest = 1 + (int64_t)(LAUNCH_CYCLES * cuda->multiprocessors / tile_cycles);
    for (int64_t span = longest; scene->place < scene->tiles;) {
        scene->places = rf_min(span, scene->tiles - scene->place);
        if (search->steps->aim)
            search->steps->aim(search);
        RF_TRY(launch(search, result));
        if (*result == OVERFLOWED && !search->list_kept && scene->places > 1) {
            span = scene->places / 2;
            continue;
        }
        if (*result != GOOD)
            return RF_OK;
        if ((int64_t)search->counts.entries < scene->sink.capacity / 2)
            span = rf_min(2 * span, longest);
        scene->place += scene->places;
        search->tiles_seen += scene->places;
        RF_TRY(report(search));
    }
    return RF_OK;
}

/* ---- Rounds ---- */

static rf_status run_round(rf_search *search, int64_t first, int64_t rows, outcome *result) {
    rf_scene *scene = &search->scene;
    scene->sink.job = search->job;
    scene->sink.job.first_row = first;
    scene->sink.job.row_count = rows;
    search->tiles_seen = 0;
    search->counts = (rf_list_counts){0};
    /* B comes first, since the centre is taken from the first panel. */
    int64_t row = scene->sink.triangle && search->b.panel.summaries ? first : 0;
    RF_TRY(reach_b(search, row));
    RF_TRY(reach_a(search));
    if (search->steps->begin_round)
        RF_TRY(search->steps->begin_round(search));
    for (*result = GOOD; *result == GOOD && row < search->job.b.rows;
         row = scene->b.first + scene->b.x.rows) {
        RF_TRY(reach_b(search, row));
        RF_TRY(sweep_panel(search, result));
    }
    return *result == GOOD && search->steps->end_round ? search->steps->end_round(search) : RF_OK;
}

rf_status rf_search_run(rf_search *search, const rf_sink_steps *steps, void *state) {
    search->steps = steps;
    search->state = state;
    RF_TRY(rf_first_form(search, &search->form));
    if (uses_base(search)) {
        search->form.centre = search->base->form.centre;
        search->form.frame = search->base->form.frame;
    }
    rf_progress_begin(search->context, PROGRESS_STEPS);
    const int64_t end = search->job.first_row + search->job.row_count;
    for (int64_t first = search->job.first_row, rows = search->round_rows; first < end;) {
        outcome result;
        RF_TRY(run_round(search, first, rf_min(rows, end - first), &result));
        const int64_t taken = search->scene.sink.job.row_count;
        if (result == TOO_OPEN) {
            rf_form sharper;
            rf_sharper_form(search, &sharper);
            drop_form(search);
            search->form = sharper;
            rows = search->round_rows;
        } else if (result == OVERFLOWED) {
            rows = taken / 2;
        } else {
            first += taken;
            if ((int64_t)search->counts.entries < search->scene.sink.capacity / 4)
                rows = rf_min(2 * rows, search->round_rows);
        }
    }
    return RF_OK;
}
