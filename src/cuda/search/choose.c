/* The GPU's table of engines, and the row statistics and limits that the planner chooses by. */
#include "cuda/search/pairs.h"
#include "cuda/search/search.h"

RF_PAIRS_KERNEL("statistics", rf_pairs_probe);

const rf_engine *const rf_cuda_engines[] = {&rf_direct_engine.base,
                                            &rf_argmin_engine.base,
                                            &rf_tree_engine.base,
                                            &rf_staged_engine.base,
                                            &rf_dots_engine.base,
                                            &rf_doubled_dots_engine.base,
                                            &rf_ranked_engine.base,
                                            &rf_terms_engine.base,
                                            &rf_blocked_engine.base,
                                            &rf_sparse_dots_engine.base,
                                            &rf_postings_engine.base,
                                            &rf_bits_engine.base,
                                            &rf_sparse_engine.base,
                                            &rf_assign_engine.base,
                                            &rf_filter_engine.base,
                                            &rf_half_filter_engine.base,
                                            &rf_fine_filter_engine.base,
                                            &rf_half_cells_engine.base,
                                            &rf_fine_cells_engine.base,
                                            &rf_tiles_engine.base,
                                            &rf_residues_engine.base,
                                            &rf_thin_engine.base,
                                            NULL};

unsigned rf_bit_of(const rf_cuda_engine *engine) {
    int position = 0;
    while (rf_cuda_engines[position] != &engine->base)
        position++;
    return 1U << position;
}

/* Below this many multiply-adds, waiting for a sample from the device costs more than it can save.
 */
#define WORTH_A_SAMPLE 0x1p32

/* The share of elements that are not zero: for a dense matrix, in a sample. */
static rf_status find_density(rf_context *context, const rf_matrix *x, double *density) {
    *density = 1;
    if (x->cols == 0)
        return RF_OK;
    if (rf_is_sparse(x)) {
        *density = (double)x->entries / (double)x->rows / (double)x->cols;
        return RF_OK;
    }
    int32_t nonzeros = 0;
    if (x->space == RF_HOST) {
        for (uint32_t n = 0; n < RF_PROBES; n++)
            nonzeros += rf_probe(x, n);
    } else {
        rf_probe_arguments arguments = {.x = *x};
        RF_TRY(rf_cuda_allocate(context, &arguments.nonzeros, 1, sizeof nonzeros, "a sample"));
        rf_status status = rf_cuda_launch(context, &rf_pairs_probe,
                                          (rf_grid){.blocks = 1, .threads = RF_PROBES}, &arguments);
        if (status == RF_OK)
            status = rf_cuda_download(context, &nonzeros, arguments.nonzeros, sizeof nonzeros);
        rf_cuda_free(context, arguments.nonzeros);
        RF_TRY(status);
    }
    *density = (nonzeros + 1.0) / (RF_PROBES + 1);
    return RF_OK;
}

static rf_sparsity sparsity_of(double a_density, double b_density, int64_t cols) {
    return (rf_sparsity){a_density * (double)cols, b_density * (double)cols,
                         a_density * b_density * (double)cols};
}

/* A dense matrix counts as full unless it is sampled. A is sampled only if B is so sparse that A's
 * density could change the choice. */
static rf_status find_sparsity(rf_context *context, const rf_pairs_job *job, bool densified,
                               rf_problem *problem) {
    const rf_cuda_base *base = job->prepared;
    const double work = (double)job->row_count * (double)job->b.rows * (double)job->b.cols;
    const bool sample =
        work >= WORTH_A_SAMPLE || job->a.space == RF_HOST || problem->goal == RF_GOAL_PREPARE;
    double a = 1, b = 1;
    if (base)
        b = base->plan.chosen.problem.sparsity.b_terms / fmax((double)problem->cols, 1);
    else if ((sample && !densified) || problem->b_csr)
        RF_TRY(find_density(context, &job->b, &b));
    problem->sparsity = sparsity_of(0, b, problem->cols);
    if (job->self)
        a = b;
    else if (problem->a_csr || (sample && b < 0.5 && rf_index_pays(problem)))
        RF_TRY(find_density(context, &job->a, &a));
    problem->sparsity = sparsity_of(a, b, problem->cols);
    return RF_OK;
}

rf_problem rf_with_limits(const rf_context *context, const rf_pairs_job *job, rf_problem problem) {
    const rf_cuda *cuda = context->cuda;
    rf_device_limits *limits = &problem.limits;
    limits->generation = cuda->info.major;
    limits->multiprocessors = cuda->multiprocessors;
    limits->shared_per_block = cuda->shared_per_block;
    limits->f32_per_f64 = cuda->f32_per_f64;
    limits->a_tile = rf_upload_bytes(&job->a, job->first_row, rf_min(job->row_count, RF_TILE));
    limits->b_tile = rf_upload_bytes(&job->b, 0, rf_min(job->b.rows, RF_TILE));
    return problem;
}

rf_status rf_cuda_choose(rf_context *context, const rf_pairs_job *job, rf_problem problem,
                         bool densified, rf_cuda_plan *plan) {
    const rf_cuda_base *base = job->prepared;
    problem = rf_with_limits(context, job, problem);
    problem.prepared = base ? base->plan.chosen.engine : NULL;
    problem.forced = context->forced_engine;
    RF_TRY(find_sparsity(context, job, densified, &problem));
    RF_TRY(rf_sample_overlap(context, job, &problem));
    *plan = (rf_cuda_plan){.chosen = rf_plan_search(rf_cuda_engines, &problem)};
    if (base && rf_uses_prepared(&plan->chosen)) {
        plan->centre = base->plan.centre;
        plan->frame = base->plan.frame;
    }
    context->engine = plan->chosen.engine->name;
    return RF_OK;
}
