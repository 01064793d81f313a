#include "cpu/search/search.h"

/* Packed pieces for each thread, on each side. More only costs page faults, and lets the rows that
 * a slab was packed from leave the cache before they are refined. */
enum { BYTES_PER_THREAD = 4 << 20 };

/* ---- Opening and closing ---- */

static rf_status reserve(rf_cpu_search *search, rf_range rows) {
    const rf_cpu_plan *plan = &search->plan;
    const rf_budget *budget = &plan->context->host_memory;
    const int64_t plenty = (int64_t)search->threads * BYTES_PER_THREAD;
    RF_TRY(rf_reserve_scratch(search));

    const rf_piece_sizes band = rf_measure_pieces(plan, RF_SIDE_A, rows);
    const rf_piece_sizes slab = rf_measure_pieces(plan, RF_SIDE_B, rf_unpacked_rows(search));
    if (slab.count > 0) {
        const int64_t spare = rf_budget_room(budget, RF_TOO_LARGE) - band.most;
        RF_TRY(rf_reserve_pieces(search, RF_SIDE_B, slab,
                                 rf_min(rf_max(plenty, search->threads * slab.most), spare / 4)));
    }
    /* b is packed again for each band, so bands are taller. */
    return rf_reserve_pieces(search, RF_SIDE_A, band, rf_budget_room(budget, 16 * plenty) / 2);
}

static int64_t count_pairs(const rf_cpu_plan *plan, rf_pair_block block) {
    int64_t pairs = 0;
    for (int64_t i = block.rows.first; i < block.rows.end; i++)
        pairs += rf_length(block.cols) - rf_first_column(plan, i, block.cols);
    return pairs;
}

rf_status rf_cpu_search_open(rf_cpu_search *search, rf_context *context, rf_cpu_sink *sink) {
    const rf_pairs_job *job = sink->job;
    const rf_cpu_plan *plan = &search->plan;
    const rf_range rows = rf_window(job);
    const rf_cpu_search *base;
    *search = (rf_cpu_search){0};
    RF_TRY(rf_prepared_search(context, job, sink->every_value, &base));
    RF_TRY(rf_choose_engine(search, context, job, sink, base));
    search->plan.ranks = plan->engine->ranks && plan->engine->ranks(plan);
    sink->ranked = search->stage.job.values ? sink->keeps > 0 : plan->ranks;
    if (sink->start && !sink->ranked)
        RF_TRY(sink->start(sink));

    const double middle = (double)(rows.first + rows.end - 1) / 2 + (double)plan->gap;
    const double pairs =
        (double)job->row_count * ((double)job->b.rows - (plan->triangle ? middle : 0));
    rf_progress_begin(context, (int64_t)fmin(fmax(pairs, 1), 0x1p62));
    RF_TRY(rf_progress_poll(context));
    return reserve(search, rows);
}

/* ---- Running ---- */

typedef struct grid {
    rf_cpu_search *search;
    const rf_pieces *slab;
    int64_t down, first_piece; /* the band's pieces; the first of the slab's that is wanted */
} grid;

static rf_range piece_rows(const rf_pieces *pieces, int64_t piece, int64_t length) {
    const int64_t first = pieces->rows.first + piece * length;
    return (rf_range){first, rf_min(first + length, pieces->rows.end)};
}

/* Tasks go down the band, then across. So threads share a piece of b and work on different rows,
 * and a row meets its columns in rising order, which lets it refuse ties. */
static void compare_pieces(void *argument, int64_t number, int worker) {
    const grid *tasks = argument;
    rf_cpu_search *search = tasks->search;
    const rf_cpu_plan *plan = &search->plan;
    const int64_t down = number % tasks->down, across = tasks->first_piece + number / tasks->down;
    const rf_task task = {.block = {piece_rows(&search->band, down, plan->shape.height),
                                    piece_rows(tasks->slab, across, plan->shape.width)},
                          .a = search->band.pieces[down],
                          .b = tasks->slab->pieces[across],
                          .scratch = search->scratch + worker * search->scratch_stride,
                          .worker = worker,
                          .hints = &search->hints};
    const int64_t pairs = count_pairs(plan, task.block);
    if (pairs == 0 || plan->sink->full)
        return;
    plan->engine->compare(plan, &task);
    if (plan->sink->finish_block)
        plan->sink->finish_block(plan->sink, task.block);

    const int64_t unreported =
        atomic_fetch_add(&search->pairs_done, pairs) + pairs - search->pairs_reported;
    rf_progress_add(plan->context, rf_max(rf_min(pairs, unreported), 0));
}

/* The band meets those of `cols` that lie in `part`, from whose start the slab's pieces are cut. */
static rf_status run_part(rf_cpu_search *search, const rf_pieces *slab, rf_range part,
                          rf_range cols) {
    const rf_cpu_plan *plan = &search->plan;
    const rf_range *held = &slab->rows;
    const int64_t width = plan->shape.width;
    const int64_t first = cols.first + rf_first_column(plan, search->band.rows.first, cols);
    if (first >= part.end || cols.end <= part.first)
        return RF_OK;
    const int64_t end = rf_min(part.first + rf_round_up(cols.end - part.first, width), part.end);
    for (int64_t col = part.first + rf_max(first - part.first, 0) / width * width;
         col < end && !plan->sink->full; col = held->end) {
        if (col < held->first || col >= held->end)
            RF_TRY(rf_pack_pieces(search, RF_SIDE_B, (rf_range){col, end}));
        grid tasks = {search, slab, rf_divide_up(rf_length(search->band.rows), plan->shape.height),
                      (col - held->first) / width};
        const int64_t across = rf_divide_up(rf_min(end, held->end) - col, width);
        RF_TRY(rf_parallel(plan->context, search->threads, tasks.down * across, compare_pieces,
                           &tasks));
    }
    return RF_OK;
}

rf_status rf_cpu_search_run(rf_cpu_search *search, rf_pair_block block) {
    const rf_range unpacked = rf_unpacked_rows(search);
    for (rf_range rest = block.rows; rf_length(rest) > 0 && !search->plan.sink->full;
         rest.first = search->band.rows.end) {
        RF_TRY(rf_pack_pieces(search, RF_SIDE_A, rest));
        RF_TRY(run_part(search, &search->lent, (rf_range){0, unpacked.first}, block.cols));
        RF_TRY(run_part(search, &search->slab, unpacked, block.cols));
    }
    return RF_OK;
}

rf_status rf_cpu_search_all(rf_context *context, rf_cpu_sink *sink) {
    rf_cpu_search search;
    rf_status status = rf_cpu_search_open(&search, context, sink);
    if (status == RF_OK && search.stage.job.values)
        status = rf_run_staged(&search, rf_take_top_k, sink->job);
    else if (status == RF_OK)
        status = rf_cpu_search_run(&search,
                                   (rf_pair_block){rf_window(sink->job), {0, sink->job->b.rows}});
    rf_cpu_search_close(&search);
    return status;
}
