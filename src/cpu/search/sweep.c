#include "cpu/search/sweep.h"

/* Packed pieces for each thread, on each side. More only costs page faults, and lets the rows that
 * a slab was packed from leave the cache before they are refined. */
enum { BYTES_PER_THREAD = 4 << 20 };

/* ---- Opening and closing ---- */

static rf_status reserve(rf_sweep *sweep, rf_range rows) {
    const rf_plan *plan = &sweep->plan;
    const rf_budget *budget = &plan->context->host_memory;
    const int64_t plenty = (int64_t)sweep->threads * BYTES_PER_THREAD;
    RF_TRY(rf_reserve_scratch(sweep));

    const rf_piece_sizes band = rf_measure_pieces(plan, RF_SIDE_A, rows);
    if (!sweep->borrowed) {
        const rf_piece_sizes slab = rf_measure_pieces(plan, RF_SIDE_B, (rf_range){0, plan->b.rows});
        const int64_t spare = rf_budget_room(budget, RF_TOO_LARGE) - band.most;
        RF_TRY(rf_reserve_pieces(sweep, RF_SIDE_B, slab,
                                 rf_min(rf_max(plenty, sweep->threads * slab.most), spare / 4)));
    }
    /* b is packed again for each band, so bands are taller. */
    return rf_reserve_pieces(sweep, RF_SIDE_A, band, rf_budget_room(budget, 16 * plenty) / 2);
}

static int64_t count_pairs(const rf_plan *plan, rf_block block) {
    int64_t pairs = 0;
    for (int64_t i = block.rows.first; i < block.rows.end; i++)
        pairs += rf_length(block.cols) - rf_first_column(plan, i, block.cols);
    return pairs;
}

rf_status rf_sweep_open(rf_sweep *sweep, rf_context *context, rf_sink *sink) {
    const rf_pairs_job *job = sink->job;
    *sweep = (rf_sweep){.plan = {.context = context,
                                 .sink = sink,
                                 .whole = sink->whole,
                                 .metric = job->metric,
                                 .traits = rf_traits(job->metric),
                                 .type = job->type,
                                 .a = job->a,
                                 .b = job->b},
                        .wary = job->type == RF_F64};
    rf_plan *plan = &sweep->plan;
    const rf_range rows = rf_window(job);
    const rf_sweep *base;
    RF_TRY(rf_prepared_sweep(context, job->prepared, sink->whole, &base));
    RF_TRY(rf_choose_engine(sweep, rows, base));

    const double middle = (double)(rows.first + rows.end - 1) / 2 + (double)plan->gap;
    const double pairs =
        (double)job->row_count * ((double)job->b.rows - (plan->triangle ? middle : 0));
    rf_progress_begin(context, (int64_t)fmin(fmax(pairs, 1), 0x1p62));
    RF_TRY(rf_progress_poll(context));
    return reserve(sweep, rows);
}

void rf_sweep_close(rf_sweep *sweep) {
    rf_context *context = sweep->plan.context;
    if (!sweep->borrowed) {
        rf_release(context, sweep->slab.pieces);
        rf_release(context, sweep->plan.survey.origin);
        rf_release(context, sweep->plan.survey.centre);
    }
    rf_release(context, sweep->band.pieces);
    rf_release(context, sweep->scratch);
    rf_release_compressed(context, &sweep->copies[RF_SIDE_A]);
    rf_release_compressed(context, &sweep->copies[RF_SIDE_B]);
}

/* ---- Running ---- */

typedef struct grid {
    rf_sweep *sweep;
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
    rf_sweep *sweep = tasks->sweep;
    const rf_plan *plan = &sweep->plan;
    const int64_t down = number % tasks->down, across = tasks->first_piece + number / tasks->down;
    const rf_task task = {.block = {piece_rows(&sweep->band, down, plan->shape.height),
                                    piece_rows(&sweep->slab, across, plan->shape.width)},
                          .a = sweep->band.pieces[down],
                          .b = sweep->slab.pieces[across],
                          .scratch = sweep->scratch + worker * sweep->scratch_stride,
                          .worker = worker,
                          .wary = &sweep->wary};
    const int64_t pairs = count_pairs(plan, task.block);
    if (pairs == 0 || plan->sink->full)
        return;
    plan->engine->compare(plan, &task);
    if (plan->sink->finish_block)
        plan->sink->finish_block(plan->sink, task.block);

    const int64_t unreported =
        atomic_fetch_add(&sweep->pairs_done, pairs) + pairs - sweep->pairs_reported;
    rf_progress_add(plan->context, rf_max(rf_min(pairs, unreported), 0));
}

static rf_status run_band(rf_sweep *sweep, rf_range cols) {
    const rf_plan *plan = &sweep->plan;
    const rf_range *held = &sweep->slab.rows;
    const int64_t width = plan->shape.width;
    const int64_t first = cols.first + rf_first_column(plan, sweep->band.rows.first, cols);
    const int64_t end = rf_min(rf_round_up(cols.end, width), plan->b.rows);
    for (int64_t col = first / width * width; col < end && !plan->sink->full; col = held->end) {
        if (col < held->first || col >= held->end)
            RF_TRY(rf_pack_pieces(sweep, RF_SIDE_B, (rf_range){col, end}));
        grid tasks = {sweep, rf_divide_up(rf_length(sweep->band.rows), plan->shape.height),
                      (col - held->first) / width};
        const int64_t across = rf_divide_up(rf_min(end, held->end) - col, width);
        RF_TRY(rf_parallel(plan->context, sweep->threads, tasks.down * across, compare_pieces,
                           &tasks));
    }
    return RF_OK;
}

rf_status rf_sweep_run(rf_sweep *sweep, rf_block block) {
    for (rf_range rest = block.rows; rf_length(rest) > 0 && !sweep->plan.sink->full;
         rest.first = sweep->band.rows.end) {
        RF_TRY(rf_pack_pieces(sweep, RF_SIDE_A, rest));
        RF_TRY(run_band(sweep, block.cols));
    }
    return RF_OK;
}

rf_status rf_sweep_all(rf_context *context, rf_sink *sink) {
    rf_sweep sweep;
    rf_status status = rf_sweep_open(&sweep, context, sink);
    if (status == RF_OK)
        status = rf_sweep_run(&sweep, (rf_block){rf_window(sink->job), {0, sink->job->b.rows}});
    rf_sweep_close(&sweep);
    return status;
}

/* ---- Plain loops over rows ---- */

typedef struct row_loop {
    rf_rows_fn task;
    void *argument;
    rf_range rows;
    int64_t step;
} row_loop;

static void run_rows(void *argument, int64_t number, int worker) {
    (void)worker;
    const row_loop *loop = argument;
    const int64_t first = loop->rows.first + number * loop->step;
    loop->task(loop->argument, (rf_range){first, rf_min(first + loop->step, loop->rows.end)});
}

rf_status rf_for_rows(rf_context *context, rf_range rows, double cycles, rf_rows_fn task,
                      void *argument) {
    row_loop loop = {task, argument, rows, 1 + (int64_t)(RF_SHARE_OF_WORK / (cycles + 1))};
    return rf_parallel(context, rf_threads_for(context, cycles * (double)rf_length(rows)),
                       rf_divide_up(rf_length(rows), loop.step), run_rows, &loop);
}
