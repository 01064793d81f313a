#include "cpu/cpu.h"
#include "cpu/search/pairs.h"
#include "cpu/search/search.h"

enum {
    PAIRS_PER_THREAD = 1 << 18, /* they stay in the cache until they are taken */
    USUAL_HEIGHT = 96,          /* rows that repay reading all of b */
    LEAST_HEIGHT = 8,
    MOST_BYTES = 32 << 20,
    MOST_OTHERS = 1 << 22 /* no loop over a row polls for cancelling */
};

/* What each pair pays for taking the results from the buffer. */
static double taking_cycles(const rf_problem *problem) {
    const double others = (double)problem->b_rows, k = (double)problem->k;
    const double setup = 2000 / ((double)problem->a_rows * others);
    const double marking = (double)rf_type_size(problem->type) / 8;
    if (problem->goal != RF_GOAL_NEAREST)
        return setup + marking + 4 * problem->matching;
    return setup + (2 + log(others / k)) * (marking + 100 / others) + (30 * k + 500) / others;
}

/* What it pays in a sink, beyond what the engines' bids count. */
static double sink_cycles(const rf_problem *problem) {
    enum { LONGEST_LIST = 64 };
    if (problem->goal != RF_GOAL_NEAREST)
        return 15 * problem->matching;
    return problem->k > LONGEST_LIST ? 130 * rf_result_share(problem) : 0;
}

/* The rows that the buffer holds, or 0 if there is room for too few. */
static int64_t height_for(const rf_context *context, const rf_problem *problem, int64_t fixed) {
    const int64_t others = problem->b_rows, rows = problem->a_rows;
    const int64_t row_bytes = others * rf_type_size(problem->type) + others / 4 + 1;
    const int64_t room =
        rf_min(rf_budget_room(&context->host_memory, RF_TOO_LARGE) / 3, MOST_BYTES);
    const int64_t wanted =
        rf_max(context->threads * (int64_t)PAIRS_PER_THREAD / others, USUAL_HEIGHT);
    const int64_t most = rf_min(rows <= 2 * wanted ? rows : wanted, (room - fixed) / row_bytes);
    return most < rf_min(rows, LEAST_HEIGHT) ? 0 : rf_divide_up(rows, rf_divide_up(rows, most));
}

/* An index of many rows is built again for each stage, and the estimates leave that out. It is
 * repaid only if a fifth of the pairs are results. */
static bool indexes_in_vain(const rf_plan *matrix, const rf_problem *search) {
    enum { FEW_ROWS = 512 };
    return ((const rf_cpu_engine *)matrix->engine)->needs_csr && search->b_rows > FEW_ROWS &&
           rf_result_share(search) < 0.2;
}

rf_status rf_consider_staging(rf_cpu_plan *plan, rf_stage *stage) {
    const rf_problem *problem = &plan->chosen.problem;
    rf_context *context = plan->context;
    const rf_pairs_job *job = plan->sink->job;
    const bool ranks = problem->goal == RF_GOAL_NEAREST;
    if (problem->selected || problem->b_rows > MOST_OTHERS || problem->cols == 0)
        return RF_OK;
    const double taking = taking_cycles(problem);
    const double offering = plan->chosen.cycles + sink_cycles(problem);
    const bool forced = problem->forced && strcmp(problem->forced, RF_FORCE_STAGING) == 0;
    if (!forced && (problem->forced || taking >= offering || (ranks && job->has_cutoff)))
        return RF_OK;

    const double pairs = (double)problem->a_rows * (double)problem->b_rows;
    const int threads = rf_threads_for(context, pairs * taking);
    const int64_t ranking = ranks ? threads * rf_top_k_bytes(problem->b_rows, problem->k) : 0;
    const int64_t height = height_for(context, problem, ranking + rf_compacting_bytes(0));
    if (height == 0)
        return RF_OK;
    rf_problem matrix = *problem;
    matrix.goal = RF_GOAL_MATRIX;
    matrix.k = 0;
    matrix.matching = 0;
    /* Neighbours can use the mirror images only if all rows are staged together. */
    const bool halved = rf_meets_itself(problem) && (!ranks || height == problem->a_rows);
    const rf_plan whole = rf_plan_search(context->isa->pairs->engines(), &matrix);
    const double rounding = whole.cycles * (rf_meets_itself(problem) && !halved ? 2 : 1);
    if (!forced && (rounding + taking >= offering || indexes_in_vain(&whole, problem)))
        return RF_OK;

    const int64_t held = height * problem->b_rows;
    const int64_t bytes = rf_round_up(held * rf_type_size(job->type), RF_CACHE_LINE);
    char *memory = rf_allocate(context, bytes + (ranks ? ranking : rf_compacting_bytes(held)), 1,
                               "rows of the matrix");
    if (!memory)
        return RF_ERROR_MEMORY;
    *stage =
        (rf_stage){.job = *job, .height = height, .threads = threads, .scratch = memory + bytes};
    stage->job.values = memory;
    stage->job.stride = job->b.rows;
    stage->sink = rf_matrix_sink(&stage->job, true);
    if (!ranks || !halved) {
        stage->sink.symmetry = ranks ? RF_ALL_PAIRS : plan->sink->symmetry;
        stage->sink.finish_block = NULL;
    }
    plan->sink = &stage->sink;
    plan->every_value = true;
    plan->chosen = whole;
    return RF_OK;
}

rf_status rf_run_staged(rf_cpu_search *search, rf_stage_fn take, const void *argument) {
    rf_stage *stage = &search->stage;
    rf_pairs_job *job = &stage->job;
    for (const int64_t end = rf_window(job).end; job->first_row < end;
         job->first_row += job->row_count) {
        job->row_count = rf_min(stage->height, end - job->first_row);
        RF_TRY(rf_cpu_search_run(search, (rf_pair_block){rf_window(job), {0, job->b.rows}}));
        RF_TRY(take(search->plan.context, stage, argument));
    }
    return RF_OK;
}
