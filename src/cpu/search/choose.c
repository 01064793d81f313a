/* Which engine serves a call, in pieces of what shape, on how many threads. */
#include "cpu/cpu.h"
#include "cpu/search/pairs.h"
#include "cpu/search/search.h"

enum {
    /* Packing a dense row costs about as much as refining this many pairs. */
    FEW_ROWS = 2,
    /* Sampling stops at this many pairs of rows, or once enough has been seen. */
    MOST_SAMPLES = 1024,
    FEWEST_SAMPLES = 8,
    ENOUGH_OVERLAP = 256,
    /* Only very sparse rows have wider pieces. Mirroring would make them scan all their sums. */
    WIDEST_MIRROR = 8192,
    TASKS_PER_THREAD = 6
};

#define LONGEST_TASK 2e8 /* cycles: so that cancelling is prompt */

/* ---- How sparse is the work? ---- */

/* Adds the nonzeros of row i of x to `terms`, and gives how many of their columns row j of y has.
 */
static int64_t shared_columns(const rf_matrix *x, int64_t i, const rf_matrix *y, int64_t j,
                              int64_t *terms) {
    const bool both_csr = rf_is_sparse(x);
    const rf_range span =
        both_csr ? (rf_range){rf_row_start(x, i), rf_row_start(x, i + 1)} : (rf_range){0, x->cols};
    int64_t shared = 0;
    for (int64_t k = span.first; k < span.end; k++)
        if (both_csr || rf_element(x, i, k) != 0) {
            ++*terms;
            shared += rf_element(y, j, both_csr ? rf_entry_column(x, k) : k) != 0;
        }
    return shared;
}

static void sample_overlap(rf_cpu_plan *plan, rf_range rows) {
    /* Fractions of multiples of two unrelated irrationals cover a square evenly. */
    const double down = 0.7548776662466927, across = 0.5698402909980532;
    const double most = fmin(MOST_SAMPLES, (double)(rf_length(rows) + plan->b.rows) / 64);
    int64_t terms = 0, shared = 0;
    double samples = 0;
    while (samples < FEWEST_SAMPLES || (samples < most && shared < ENOUGH_OVERLAP)) {
        samples++;
        const int64_t i = rows.first + (int64_t)(fmod(samples * down, 1) * (double)rf_length(rows));
        const int64_t j = (int64_t)(fmod(samples * across, 1) * (double)plan->b.rows);
        shared += shared_columns(&plan->a, i, &plan->b, j, &terms);
    }
    plan->terms = (double)terms / samples;
    plan->overlap = (double)shared / samples;
}

/* ---- Shape and threads ---- */

static int64_t halved(int64_t length, int64_t least) {
    return rf_round_up(length / 2, least);
}

/* Halves the side that is longer beside its best length. False if neither can be. */
static bool shrink(rf_cpu_search *search, rf_block_shape best) {
    const rf_block_shape least = search->plan.engine->least;
    rf_block_shape *shape = &search->plan.shape;
    const bool lower = shape->height > least.height;
    const bool narrower = shape->width > least.width && !search->borrowed;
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

static bool tasks_are_too_long(const rf_cpu_search *search, double cycles) {
    const rf_cpu_plan *plan = &search->plan;
    const double task = (double)(plan->shape.height * plan->shape.width) * plan->engine->cost(plan);
    return task > LONGEST_TASK || (search->threads > 1 && task > RF_SHARE_OF_WORK &&
                                   task * TASKS_PER_THREAD * search->threads > cycles);
}

static bool fits(const rf_cpu_search *search, rf_range rows) {
    const rf_cpu_plan *plan = &search->plan;
    int64_t bytes = search->threads * rf_max(plan->engine->scratch_bytes(plan), RF_CACHE_LINE) +
                    rf_measure_pieces(plan, RF_SIDE_A, rows).most;
    if (!search->borrowed)
        bytes += rf_measure_pieces(plan, RF_SIDE_B, (rf_range){0, plan->b.rows}).most;
    /* The other half is for more pieces at a time. */
    return bytes <= rf_budget_room(&plan->context->host_memory, RF_TOO_LARGE) / 2;
}

/* False if the engine does not fit the limit even on one thread. */
static bool fit(rf_cpu_search *search, rf_range rows) {
    rf_cpu_plan *plan = &search->plan;
    const rf_cpu_engine *engine = plan->engine;
    const rf_block_shape best = engine->best_shape(plan);
    const double count = (double)rf_length(rows), others = (double)plan->b.rows;
    const double cycles = count * others * engine->cost(plan);
    const double packing = (count + (search->borrowed ? 0 : others)) * plan->terms;
    search->threads = rf_threads_for(plan->context, cycles + packing);

    plan->shape.height = evened(rf_length(rows), best.height, engine->least.height);
    if (!search->borrowed)
        plan->shape.width = evened(plan->b.rows, best.width, engine->least.width);
    while (tasks_are_too_long(search, cycles) && shrink(search, best))
        continue;
    while (!fits(search, rows))
        if (!shrink(search, best) && (search->threads /= 2) == 0)
            return false;
    return true;
}

/* ---- Engines ---- */

static bool try_engine(rf_cpu_search *search, const rf_cpu_engine *engine, rf_range rows) {
    rf_cpu_plan *plan = &search->plan;
    plan->engine = engine;
    if ((!engine->centring || engine->centring(plan)) && fit(search, rows))
        return true;
    rf_release(plan->context, plan->centring.origin);
    rf_release(plan->context, plan->centring.centre);
    plan->centring = (rf_centring){0};
    return false;
}

static bool try_borrowing(rf_cpu_search *search, const rf_cpu_search *base, rf_range rows) {
    rf_cpu_plan *plan = &search->plan;
    plan->engine = base->plan.engine;
    plan->shape = base->plan.shape;
    search->borrowed = true;
    search->borrowed = fit(search, rows);
    if (search->borrowed) {
        plan->centring = base->plan.centring;
        search->slab = base->slab;
    }
    return search->borrowed;
}

/* Puts CSR copies in place of dense matrices, where there is room. */
static rf_status make_sparse(rf_cpu_search *search, rf_range rows) {
    rf_cpu_plan *plan = &search->plan;
    rf_compressed *a = &search->copies[RF_SIDE_A], *b = &search->copies[RF_SIDE_B];
    if (!rf_is_sparse(&plan->b)) {
        RF_TRY(rf_compress(plan->context, &plan->b, (rf_range){0, plan->b.rows}, b));
        if (!b->entries)
            return RF_OK;
        plan->b = b->matrix;
    }
    if (!plan->sink || plan->sink->job->self) {
        plan->a = plan->b;
    } else if (!rf_is_sparse(&plan->a)) {
        RF_TRY(rf_compress(plan->context, &plan->a, rows, a));
        if (a->entries)
            plan->a = a->matrix;
    }
    return RF_OK;
}

static rf_status choose(rf_cpu_search *search, rf_range rows, const rf_cpu_search *base) {
    rf_cpu_plan *plan = &search->plan;
    const struct rf_pairs_kernels *kernels = plan->context->isa->pairs;
    const rf_cpu_engine *dense = plan->every_value ? kernels->tiles : kernels->filter();
    const bool few = !rf_is_sparse(&plan->a) && !rf_is_sparse(&plan->b) &&
                     rf_min(rf_length(rows), plan->b.rows) <= FEW_ROWS;

    bool sparse = false;
    if (base) {
        plan->terms = base->plan.terms;
        plan->overlap = base->plan.overlap;
        plan->b = base->plan.b;
        sparse = base->plan.engine == kernels->sparse;
    } else if (!few) {
        sample_overlap(plan, rows);
        sparse = kernels->sparse->cost(plan) < dense->cost(plan);
    }
    if (sparse)
        RF_TRY(make_sparse(search, rows));
    sparse = sparse && rf_is_sparse(&plan->a) && rf_is_sparse(&plan->b);

    const rf_cpu_engine *best = sparse ? kernels->sparse : dense;
    if (base && base->plan.engine == best && !(few && plan->every_value) &&
        try_borrowing(search, base, rows))
        return RF_OK;
    if (plan->b.cols > 0 && !few &&
        (try_engine(search, best, rows) ||
         (!sparse && !plan->every_value && try_engine(search, kernels->tiles, rows))))
        return RF_OK;
    if (!try_engine(search, kernels->direct, rows))
        search->threads = 1; /* allocating will name the limit */
    return RF_OK;
}

rf_status rf_choose_engine(rf_cpu_search *search, rf_range rows, const rf_cpu_search *base) {
    RF_TRY(choose(search, rows, base));
    rf_cpu_plan *plan = &search->plan;
    const rf_symmetry symmetry = plan->sink ? plan->sink->symmetry : RF_ALL_PAIRS;
    plan->mirrored = symmetry == RF_EITHER_WAY && plan->shape.width <= WIDEST_MIRROR;
    plan->gap = symmetry == RF_ABOVE_DIAGONAL || plan->mirrored;
    plan->triangle = symmetry == RF_FROM_DIAGONAL || plan->gap;
    return RF_OK;
}
