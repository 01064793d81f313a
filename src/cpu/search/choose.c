/* Samples the rows for the planner, and fits the engine that it chooses to the threads and the
 * memory limit. */
#include "cpu/cpu.h"
#include "cpu/search/pairs.h"
#include "cpu/search/search.h"

enum {
    /* Sampling stops at this many pairs of rows, or once enough has been seen. */
    MOST_SAMPLES = 1024,
    FEWEST_SAMPLES = 8,
    ENOUGH_OVERLAP = 256,
    /* A longer row is sampled in its turn, and all rows together get at most so many looks. */
    FEWEST_LOOKS_IN_ROW = 8,
    MOST_LOOKS_IN_ROW = 1 << 16,
    MOST_LOOKS = 1 << 22,
    TASKS_PER_THREAD = 6,
    MANY_QUERIES = 16, /* beside fewer in a prepared base, sampling the matches takes long */
    MANY_NEIGHBOURS = 100,
    ROWS_PER_NEIGHBOUR = 32
};

#define LONGEST_TASK 2e8 /* cycles: so that cancelling is prompt */

/* ---- Samples ---- */

typedef struct tally {
    int64_t terms, shared, looks;
    double products, squares;
} tally;

/* Looks at the nonzeros of row i of x, and at those columns in row j of y. */
static void look_at(const rf_matrix *x, int64_t i, const rf_matrix *y, int64_t j,
                    int64_t most_looks, tally *seen) {
    const bool csr = rf_is_sparse(x);
    const rf_range span =
        csr ? (rf_range){rf_row_start(x, i), rf_row_start(x, i + 1)} : (rf_range){0, x->cols};
    const int64_t step = (rf_length(span) / most_looks) | 1;
    seen->looks += rf_length(span) / step;
    for (int64_t k = span.first; k < span.end; k += step) {
        const double left = csr ? 0 : rf_element(x, i, k);
        if (!csr && left == 0)
            continue;
        const double right = rf_element(y, j, csr ? rf_entry_column(x, k) : k);
        seen->terms += rf_min(step, span.end - k);
        seen->shared += right != 0 ? rf_min(step, span.end - k) : 0;
        seen->products += left * right;
        seen->squares += left * left + right * right;
    }
}

/* Fractions of multiples of two unrelated irrationals cover a square evenly. */
static int64_t sampled(rf_range rows, double n, rf_side side) {
    const double x = n * (side == RF_SIDE_A ? 0.7548776662466927 : 0.5698402909980532);
    return rows.first + (int64_t)((x - (double)(int64_t)x) * (double)rf_length(rows));
}

static void sample_elements(const rf_cpu_plan *plan, rf_range rows, rf_problem *problem) {
    const double most = fmin(MOST_SAMPLES, (double)(rf_length(rows) + plan->b.rows) / 64);
    /* A look costs as much as a hundred products, or more. */
    const double pairs = (double)rf_length(rows) * (double)plan->b.rows;
    const double affordable = pairs * (double)plan->b.cols / (FEWEST_SAMPLES * 4096);
    const int64_t in_row = (int64_t)fmin(fmax(affordable, FEWEST_LOOKS_IN_ROW), MOST_LOOKS_IN_ROW);
    tally seen = {0};
    double samples = 0;
    while (samples < FEWEST_SAMPLES ||
           (samples < most && seen.shared < ENOUGH_OVERLAP && seen.looks < MOST_LOOKS)) {
        samples++;
        look_at(&plan->a, sampled(rows, samples, RF_SIDE_A), &plan->b,
                sampled((rf_range){0, plan->b.rows}, samples, RF_SIDE_B), in_row, &seen);
    }
    problem->sparsity = (rf_sparsity){.a_terms = (double)seen.terms / samples,
                                      .overlap = (double)seen.shared / samples};
    const double likeness = 2 * seen.products / seen.squares;
    problem->likeness = likeness > 0 ? fmin(likeness, 1) : 0;
}

/* A task, since refining very long rows has to hear a cancel. */
static void sample_matches(void *argument, int64_t task, int worker) {
    (void)task, (void)worker;
    enum { DENSE_PER_SAMPLE = 256, CSR_PER_SAMPLE = 1 << 16, MOST_PAIRS = 256 };
    rf_cpu_plan *plan = argument;
    const rf_pairs_job *job = plan->sink->job;
    const double pairs = (double)job->row_count * (double)job->b.rows;
    const bool csr = rf_is_sparse(&job->a) || rf_is_sparse(&job->b);
    const double few = fmin(pairs / (4 * DENSE_PER_SAMPLE), FEWEST_SAMPLES);
    const int count =
        (int)fmin(fmax(pairs / (csr ? CSR_PER_SAMPLE : DENSE_PER_SAMPLE), few), MOST_PAIRS);
    for (int n = 1; n <= count; n++) {
        const int64_t i = sampled(rf_window(job), n, RF_SIDE_A);
        const int64_t j = sampled((rf_range){0, job->b.rows}, n, RF_SIDE_B);
        if (!(job->self && i == j) &&
            rf_qualifies(job, i, j, plan->context->isa->pairs->refine(plan, i, j)))
            plan->chosen.problem.matching += 1.0 / count;
    }
}

/* ---- Shape and threads ---- */

static int64_t halved(int64_t length, int64_t least) {
    return rf_round_up(length / 2, least);
}

/* Halves the side that is the larger share of its best length, but none that is as short as in
 * `kept`. False if neither can be. */
static bool shrink(rf_cpu_search *search, rf_block_shape best, rf_block_shape kept) {
    const rf_block_shape least = search->plan.engine->least;
    rf_block_shape *shape = &search->plan.shape;
    const bool lower = shape->height > rf_max(least.height, kept.height);
    const bool narrower = shape->width > rf_max(least.width, kept.width) && !search->borrowed;
    if (lower && (!narrower || shape->height * best.width >= shape->width * best.height))
        shape->height = halved(shape->height, least.height);
    else if (narrower)
        shape->width = halved(shape->width, least.width);
    return lower || narrower;
}

/* The length that cuts `count` rows into as many pieces as `length` does, but equal ones. */
static int64_t evened(int64_t count, int64_t length, int64_t least) {
    return rf_round_up(rf_divide_up(count, rf_divide_up(count, length)), least);
}

/* `cycles` are those of a pair. */
static bool tasks_are_too_long(const rf_cpu_search *search, rf_range rows, double cycles,
                               int per_thread) {
    const rf_cpu_plan *plan = &search->plan;
    const double task = (double)(plan->shape.height * plan->shape.width) * cycles;
    const double tasks = (double)rf_divide_up(rf_length(rows), plan->shape.height) *
                         (double)rf_divide_up(plan->b.rows, plan->shape.width);
    return task > LONGEST_TASK ||
           (search->threads > 1 && task > RF_SHARE_OF_WORK && tasks < per_thread * search->threads);
}

static bool fits(const rf_cpu_search *search, rf_range rows) {
    const rf_cpu_plan *plan = &search->plan;
    const int64_t bytes = search->threads * rf_scratch_bytes(plan) +
                          rf_measure_pieces(plan, RF_SIDE_A, rows).most +
                          rf_measure_pieces(plan, RF_SIDE_B, rf_unpacked_rows(search)).most;
    /* The other half is for more pieces at a time. */
    return bytes <= rf_budget_room(&plan->context->host_memory, RF_TOO_LARGE) / 2;
}

/* False if the engine does not fit the limit even on one thread. */
static bool fit(rf_cpu_search *search, rf_range rows) {
    rf_cpu_plan *plan = &search->plan;
    const rf_cpu_engine *engine = plan->engine;
    const rf_block_shape best = engine->best_shape(plan);
    const double count = (double)rf_length(rows), others = (double)plan->b.rows;
    const double cycles = engine->base.pair_cycles(&plan->chosen);
    const double whole = fmax(cycles, plan->chosen.cycles); /* with what each row costs */
    const double packing = (count + (double)rf_length(rf_unpacked_rows(search))) *
                           plan->chosen.problem.sparsity.a_terms;
    search->threads = rf_threads_for(plan->context, count * others * whole + packing);

    rf_range together = rows;
    if (search->stage.job.values)
        together.end = rows.first + search->stage.height;
    plan->shape.height = evened(rf_length(together), best.height, engine->least.height);
    if (!search->borrowed)
        plan->shape.width = evened(plan->b.rows, best.width, engine->least.width);
    /* Threads that shared a row's many neighbours would wait for each other. */
    if (plan->chosen.problem.k > MANY_NEIGHBOURS)
        plan->shape.height =
            rf_min(plan->shape.height, rf_round_up(rf_divide_up(rf_length(rows), search->threads),
                                                   engine->least.height));
    /* Each piece of b displaces some of a row's neighbours. */
    const int64_t wide = rf_max(engine->short_side, ROWS_PER_NEIGHBOUR * plan->chosen.problem.k);
    const rf_block_shape any = {0};
    while (tasks_are_too_long(search, together, cycles, TASKS_PER_THREAD) &&
           shrink(search, best, (rf_block_shape){engine->short_side, wide}))
        continue;
    while (tasks_are_too_long(search, together, whole, 1) &&
           (shrink(search, best, (rf_block_shape){engine->short_side / 4, wide}) ||
            shrink(search, best, any)))
        continue;
    while (!fits(search, rows))
        if (!shrink(search, best, any) && (search->threads /= 2) == 0)
            return false;
    return true;
}

/* ---- Engines ---- */

typedef struct engine_trial {
    rf_cpu_search *search;
    rf_range rows;
    bool fits;
} engine_trial;

/* A task, since centring very long rows has to hear a cancel. */
static void try_engine(void *argument, int64_t task, int worker) {
    (void)task, (void)worker;
    engine_trial *trial = argument;
    rf_cpu_plan *plan = &trial->search->plan;
    const rf_cpu_engine *engine = plan->engine;
    if (engine->needs_csr && !(rf_is_sparse(&plan->a) && rf_is_sparse(&plan->b)))
        return;
    trial->fits = (!engine->centring || engine->centring(plan)) && fit(trial->search, trial->rows);
    if (trial->fits)
        return;
    rf_release(plan->context, plan->centring.origin);
    rf_release(plan->context, plan->centring.centre);
    plan->centring = (rf_centring){0};
}

static bool try_borrowing(rf_cpu_search *search, const rf_cpu_search *base, rf_range rows) {
    rf_cpu_plan *plan = &search->plan;
    if (plan->engine->needs_csr && !rf_is_sparse(&plan->a))
        return false;
    plan->shape = base->plan.shape;
    search->lent = base->slab;
    search->borrowed = true;
    search->borrowed = fit(search, rows);
    if (search->borrowed)
        plan->centring = base->plan.centring;
    return search->borrowed;
}

/* Puts CSR copies in place of dense matrices, where there is room. */
static rf_status make_sparse(rf_cpu_search *search, rf_range rows) {
    rf_cpu_plan *plan = &search->plan;
    rf_compressed *a = &search->copies[RF_SIDE_A], *b = &search->copies[RF_SIDE_B];
    if (!rf_is_sparse(&plan->b) && !b->offsets) {
        RF_TRY(rf_compress(plan->context, &plan->b, (rf_range){0, plan->b.rows}, b));
        if (b->entries)
            plan->b = b->matrix;
    }
    if (!rf_is_sparse(&plan->b))
        return RF_OK;
    if (plan->chosen.problem.self) {
        plan->a = plan->b;
    } else if (!rf_is_sparse(&plan->a) && !a->offsets) {
        RF_TRY(rf_compress(plan->context, &plan->a, rows, a));
        if (a->entries)
            plan->a = a->matrix;
    }
    return RF_OK;
}

static rf_goal goal_of(const rf_cpu_sink *sink) {
    if (!sink)
        return RF_GOAL_PREPARE;
    return sink->every_value ? RF_GOAL_MATRIX : sink->keeps ? RF_GOAL_NEAREST : RF_GOAL_MATCHES;
}

/* Whether an engine fits can depend on the entries of each piece. So the planner's choice is tried,
 * and if it fails, the planner is asked again without it. */
static rf_status choose(rf_cpu_search *search, const rf_pairs_job *job, const rf_cpu_search *base) {
    rf_cpu_plan *plan = &search->plan;
    const rf_range rows = rf_window(job);
    rf_problem problem = rf_problem_of(job, goal_of(plan->sink));
    problem.forced = plan->context->forced_engine;
    problem.limits.multiprocessors = plan->context->threads;
    problem.floats_hold = rf_floats_hold(job->a.type) && rf_floats_hold(job->b.type);
    problem.ruled_out = problem.cols == 0 ? ~1U : 0;
    if (base) {
        problem.sparsity = base->plan.chosen.problem.sparsity;
        problem.prepared = base->plan.chosen.engine;
    } else if (!rf_has_few_dense_rows(&problem)) {
        sample_elements(plan, rows, &problem);
    } else {
        problem.sparsity = (rf_sparsity){(double)problem.cols, .overlap = (double)problem.cols};
    }
    if (problem.goal == RF_GOAL_MATCHES && (!base || job->row_count >= MANY_QUERIES)) {
        plan->chosen.problem = problem;
        RF_TRY(rf_parallel(plan->context, 1, 1, sample_matches, plan));
        problem.matching = plan->chosen.problem.matching;
    }
    const rf_engine *const *engines = plan->context->isa->pairs->engines();
    plan->chosen = rf_plan_search(engines, &problem);
    if (plan->sink && plan->sink->may_stage)
        RF_TRY(rf_consider_staging(plan, &search->stage));
    for (problem = plan->chosen.problem;; plan->chosen = rf_plan_search(engines, &problem)) {
        plan->engine = (const rf_cpu_engine *)plan->chosen.engine;
        if (plan->engine->base.dense_only) { /* in place of any CSR copies */
            plan->a = job->a;
            plan->b = job->b;
        } else if (base && base->copies[RF_SIDE_B].entries) {
            plan->b = base->plan.b;
        }
        if (plan->engine->needs_csr)
            RF_TRY(make_sparse(search, rows));
        if (base && rf_uses_prepared(&plan->chosen)) {
            if (try_borrowing(search, base, rows))
                return RF_OK;
            problem.prepared = NULL;
            continue;
        }
        engine_trial trial = {search, rows, false};
        RF_TRY(rf_parallel(plan->context, 1, 1, try_engine, &trial));
        if (trial.fits)
            return RF_OK;
        if (plan->chosen.position == 0) {
            search->threads = 1; /* allocating will fail, and name the limit */
            return RF_OK;
        }
        problem.ruled_out |= 1U << plan->chosen.position;
    }
}

rf_status rf_choose_engine(rf_cpu_search *search, rf_context *context, const rf_pairs_job *job,
                           rf_cpu_sink *sink, const rf_cpu_search *base) {
    *search = (rf_cpu_search){
        .plan = {.context = context,
                 .sink = sink,
                 .every_value = sink && sink->every_value,
                 .selection = rf_has_selection(&job->filters) ? &job->filters : NULL,
                 .metric = job->metric,
                 .traits = rf_traits(job->metric),
                 .type = job->type,
                 .a = job->a,
                 .b = job->b},
        .hints.words = job->type == RF_F64 ? 2 : 1};
    RF_TRY(choose(search, job, base));
    rf_cpu_plan *plan = &search->plan;
    context->engine = plan->engine->base.name;
    const rf_symmetry symmetry = plan->sink ? plan->sink->symmetry : RF_ALL_PAIRS;
    plan->mirrored =
        symmetry == RF_EITHER_WAY && plan->engine->mirrors && plan->engine->mirrors(plan);
    plan->gap = symmetry == RF_ABOVE_DIAGONAL || plan->mirrored;
    plan->triangle = symmetry == RF_FROM_DIAGONAL || plan->gap;
    return RF_OK;
}
