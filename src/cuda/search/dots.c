#include "cuda/search/dots.h"

RF_PAIRS_KERNEL("dots_round", rf_pairs_dots_round);

enum {
    MOST_SUM_BYTES = 128 << 20,  /* at a time */
    LEAST_SUM_BYTES = 128 << 10, /* for each plane */
    ROW_WORDS = sizeof(rf_dots_row) / sizeof(double),
    /* So many queries are ranked sooner where they are rounded than by a block each. */
    RANKED_QUERIES = 1024,
    RANKED_QUERIES_PER_ROW = 64
};

bool rf_dots_are_doubled(const rf_plan *plan) {
    return plan->engine == &rf_doubled_dots_engine.base ||
           (plan->engine == &rf_sparse_dots_engine.base && !rf_has_plain_sums(&plan->problem));
}

bool rf_dots_fit(const rf_plan *plan) {
    return plan->problem.limits.scratch >=
               (LEAST_SUM_BYTES << rf_dots_are_doubled(plan)) + RF_DEVICE_ALIGNMENT &&
           rf_tiles_fit(plan);
}

/* Open pairs of long dense rows are refined from a bound matrix, by the whole GPU. */
bool rf_dots_fill_bounds(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    return problem->b_rows > RF_DOTS_ROUNDED_ROWS ||
           problem->a_rows < rf_max(RANKED_QUERIES, RANKED_QUERIES_PER_ROW * problem->b_rows) ||
           !(rf_has_plain_sums(problem) || rf_dots_are_doubled(plan)) ||
           (problem->cols >= RF_LONG_ROW && !problem->a_csr && !problem->b_csr);
}

static int64_t words_for(int64_t a_rows, int64_t b_rows) {
    return a_rows * b_rows + ROW_WORDS * (a_rows + b_rows);
}

static void lay_out(rf_dots_arguments *work) {
    work->a.pitch = work->b.rows;
    work->b.pitch = 1;
    work->a.words = work->a.rows * work->b.rows;
    work->b.words = work->a.words + ROW_WORDS * work->a.rows;
    work->plane_words = words_for(work->a.rows, work->b.rows);
    work->slice_words = work->plane_words << work->doubled;
}

/* Ranking changes the top-k, so it needs a launch that cannot overflow the list and be repeated. */
rf_status rf_launch_dots(rf_context *context, const rf_plan *plan, const rf_search_params *params,
                         rf_dots_fn sum) {
    const rf_problem *problem = &plan->problem;
    const rf_cuda_sink *sink = &params->sink;
    const bool doubled = rf_dots_are_doubled(plan);
    const int64_t room = /* words of a plane */
        rf_min(rf_launch_scratch(problem), MOST_SUM_BYTES) / ((int64_t)sizeof(double) << doubled);
    const int64_t a_end = rf_round_start(params) + sink->job.row_count;
    const int64_t b_end = rf_min((params->place + params->places) * RF_TILE, params->b.x.rows);
    const int64_t widest = rf_max(
        room / 2 / (rf_min(sink->job.row_count, RF_DOTS_SIDE) + ROW_WORDS), RF_DOTS_ROUNDED_ROWS);
    rf_dots_arguments work = {
        .params = *params, .doubled = doubled, .plain = rf_has_plain_sums(problem)};
    for (work.b.first = params->place * RF_TILE; work.b.first < b_end;
         work.b.first += work.b.rows) {
        work.b.rows = rf_min(b_end - work.b.first, widest);
        work.ranks = sink->k && !sink->bounds && work.b.rows == problem->b_rows &&
                     work.b.rows <= RF_DOTS_ROUNDED_ROWS &&
                     sink->job.row_count * work.b.rows <= sink->capacity;
        const int64_t tallest = (room - words_for(0, work.b.rows)) / (work.b.rows + ROW_WORDS);
        for (work.a.first = rf_round_start(params); work.a.first < a_end;
             work.a.first += work.a.rows) {
            work.a.rows = rf_min(a_end - work.a.first, tallest);
            lay_out(&work);
            RF_TRY(sum(context, plan, room, work));
        }
    }
    return RF_OK;
}

rf_status rf_round_dots(rf_context *context, const rf_dots_arguments *work) {
    const int64_t blocks = rf_divide_up(work->a.rows, rf_dots_height(work)) *
                           rf_divide_up(work->b.rows, RF_DOTS_ROUNDED_ROWS);
    return rf_cuda_launch(context, &rf_pairs_dots_round,
                          (rf_grid){.blocks = blocks, .threads = RF_PAIRS_THREADS}, work);
}
