/* Before a large search packs B, a pilot tries its filter on a sample of each matrix. Clusters and
 * outlier columns then go straight to a filter that is sharp enough for them. It decides only time,
 * and a search that it misjudges changes its engine later. */
#include "cuda/search/kernels/pilot.h"
#include "cuda/runtime/transfer.h"
#include "cuda/search/filter.h"
#include "cuda/search/search.h"

RF_PAIRS_KERNEL("pilot", rf_pairs_count_rivals);

enum {
    MOST_ROWS = 8192,
    FEWEST_ROWS = 512,
    SHARE = 8, /* of B's rows, at most */
    /* For each pair that is refined in the end, several are listed on the way. */
    LISTING_CYCLES = 512
};

/* A pilot takes about a tenth of this many cycles of each multiprocessor. */
#define LEAST_CYCLES 0x1p20

static rf_status bound_samples(rf_cuda_search *search, const rf_cuda_panel *a,
                               const rf_cuda_panel *b, double *rivals) {
    rf_context *context = search->context;
    const int64_t tiles = rf_divide_up(b->x.rows, RF_TILE), bounds = a->x.rows * tiles * RF_TILE;
    uint32_t counts[RF_PILOT_QUERIES];
    RF_CUDA_LOCAL(room, context, bounds + RF_PILOT_QUERIES, sizeof(float), "a matrix of bounds");
    const rf_pilot_arguments work = {rf_all_bounds(&search->job, a, b, room.memory),
                                     (uint32_t *)room.memory + bounds};
    RF_TRY(rf_engine_of(&search->plan.chosen)->launch(context, &search->plan, &work.params));
    RF_TRY(rf_cuda_launch(context, &rf_pairs_count_rivals,
                          (rf_grid){.blocks = a->x.rows, .threads = RF_MOST_LIST_THREADS}, &work));
    RF_TRY(rf_cuda_download(context, counts, work.rivals, (size_t)a->x.rows * sizeof *counts));
    for (int64_t n = 0; n < a->x.rows; n++)
        *rivals += (double)counts[n] / (double)a->x.rows;
    return RF_OK;
}

/* How many rows an average query cannot tell from its nearest in the sample. A query that is in the
 * sample would have none, so those of a matrix that meets itself start one row later. */
static rf_status count_rivals(rf_cuda_search *search, double *rivals) {
    const rf_pairs_job *job = &search->job;
    const int64_t later = job->self && job->row_count > 1;
    const rf_matrix a =
        rf_sample_of(&job->a, job->first_row + later, job->row_count - later, RF_PILOT_QUERIES);
    const rf_matrix b =
        rf_sample_of(&job->b, 0, job->b.rows, rf_min(job->b.rows / SHARE, MOST_ROWS));
    const rf_panel_use use = {.room = rf_room_for_panels(&search->plan.chosen) / 3,
                              .as_sample = true};
    rf_owned_panel left = {0}, right = {0};
    rf_status status = rf_load_panel(search->context, &search->plan, &b, 0, b.rows, use, &right);
    if (status == RF_OK)
        status = rf_load_panel(search->context, &search->plan, &a, 0, a.rows, use, &left);
    if (status == RF_OK)
        status = bound_samples(search, &left.panel, &right.panel, rivals);
    rf_free_panel(search->context, &left);
    rf_free_panel(search->context, &right);
    return status;
}

static double scanning_cycles(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    return (double)problem->b_rows *
           ((double)problem->a_rows * plan->engine->pair_cycles(plan) + (double)problem->cols);
}

static bool repays_pilot(const rf_cuda_search *search) {
    const rf_plan *plan = &search->plan.chosen;
    const rf_problem *problem = &plan->problem;
    return rf_engine_of(plan)->upper_bounds && !rf_uses_prepared(plan) && !problem->selected &&
           !problem->a_csr && !problem->b_csr && search->job.a.space == RF_DEVICE &&
           search->job.b.space == RF_DEVICE && problem->b_rows >= (int64_t)SHARE * FEWEST_ROWS &&
           search->scratch >= (int64_t)sizeof(float) * 2 * RF_PILOT_QUERIES * MOST_ROWS &&
           scanning_cycles(plan) >= LEAST_CYCLES * problem->limits.multiprocessors;
}

/* Each of the k neighbours is taken to have as many rivals in B as the nearest has in the sample.
 */
rf_status rf_run_pilots(rf_cuda_search *search) {
    rf_plan *plan = &search->plan.chosen;
    for (rf_plan sharper; repays_pilot(search) && rf_plan_sharper(plan, &sharper);) {
        double rivals = 0;
        RF_TRY(count_rivals(search, &rivals));
        const rf_problem *problem = &plan->problem;
        const double refining = (double)problem->a_rows *
                                fmin((double)problem->k * rivals, (double)problem->b_rows) *
                                (rf_direct_engine.base.pair_cycles(plan) + LISTING_CYCLES);
        if (scanning_cycles(plan) + refining <= scanning_cycles(&sharper))
            break;
        rf_free_plan(search->context, &search->plan);
        *plan = sharper;
        search->context->engine = sharper.engine->name;
    }
    return RF_OK;
}
