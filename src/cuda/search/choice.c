/* Which engine to take. Any of them gives the same bits, so this is about time and memory alone. */
#include "cuda/search/kernels/thin.h"
#include "cuda/search/kernels/tiles.h"
#include "cuda/search/moduli.h"
#include "cuda/search/search.h"

RF_PAIRS_KERNEL("statistics", rf_pairs_probe);

/* Costs, in multiply-adds of the tiles: a product through the index (common columns make several
 * times more of them than the densities suggest), indexing an entry, and packing an element. */
enum { SPARSE_PRODUCT = 1000, INDEXING = 3000, PACKING = 160 };

/* What a multiprocessor reads in a cycle, and what it packs and reads back; the cycles that the
 * residues lose to the tiles by having more kernels to start; and those of a matrix whose moduli
 * are worth waiting for a sample. */
enum {
    READ_ELEMENTS_A_CYCLE = 2,
    PACKED_BYTES_A_CYCLE = 6,
    STARTING_CYCLES = 1 << 14,
    SAMPLED_CYCLES = 1 << 18
};

enum {
    FEW_ROWS = 4, /* packing the other matrix for so few costs more than refining */
    FEW_PAIRS = 64,
    THIN_ROWS = 2 * RF_THIN_FEW,
    ROWS_PER_NEIGHBOUR = 64, /* with fewer rows in B, the filter would drop too little, */
    SHORT_ROW = 1024 /* unless rows are so short that refining them costs less than listing */
};

/* Below this many multiply-adds, waiting for a sample from the device costs more than it can save.
 */
#define WORTH_A_SAMPLE 0x1p32

rf_status rf_density(rf_context *context, const rf_matrix *x, double *density) {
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

bool rf_prefers_index(double a_density, double b_density, int64_t rows) {
    return b_density * (SPARSE_PRODUCT * a_density * (double)rows + INDEXING) <
           (double)rows + PACKING;
}

static rf_status find_densities(const rf_cuda_search *search, double *a, double *b) {
    const rf_pairs_job *job = &search->job;
    const double work = (double)job->row_count * (double)job->b.rows * (double)job->b.cols;
    const bool sample = work >= WORTH_A_SAMPLE || job->a.space == RF_HOST;
    *a = *b = 1;
    if (search->base)
        *b = search->base->density;
    else if (sample || rf_is_sparse(&job->b))
        RF_TRY(rf_density(search->context, &job->b, b));
    if (job->self)
        *a = *b;
    else if (rf_is_sparse(&job->a) ||
             (sample && rf_prefers_index(0, *b, job->row_count) && *b < 0.5))
        RF_TRY(rf_density(search->context, &job->a, a));
    return RF_OK;
}

/* Whether the GPU can run the plan, with a tile of each matrix in a third of the room. */
static bool feasible(const rf_cuda_search *search, const rf_cuda_plan *plan) {
    const rf_pairs_job *job = &search->job;
    const double room = ((double)search->panel_room - rf_centre_bytes(plan)) / 3;
    return plan->engine->can_launch(search->context->cuda, plan, job->type, search->scratch) &&
           rf_panel_bytes(plan, &job->a, job->first_row, rf_min(job->row_count, RF_TILE)) <= room &&
           rf_panel_bytes(plan, &job->b, 0, rf_min(job->b.rows, RF_TILE)) <= room;
}

static bool try_engine(const rf_cuda_search *search, const rf_cuda_engine *engine,
                       rf_cuda_plan *plan) {
    plan->engine = engine;
    return feasible(search, plan);
}

/* Roughly the cycles that each multiprocessor spends on a matrix, if A is padded to `height` rows
 * and B to `width`. */
static double matrix_cycles(const rf_cuda_search *search, const rf_cuda_plan *plan, int64_t height,
                            int64_t width) {
    const rf_pairs_job *job = &search->job;
    const rf_cuda *cuda = search->context->cuda;
    const double pairs = (double)rf_round_up(job->row_count, height) *
                         (double)rf_round_up(job->b.rows, width) /
                         (search->params.sink.triangle ? 2 : 1);
    const double bytes = plan->engine->panel_bytes(plan, job->b.rows) +
                         (job->self ? 0 : plan->engine->panel_bytes(plan, job->row_count));
    return (pairs * plan->engine->pair_cycles(cuda, plan) + bytes / PACKED_BYTES_A_CYCLE) /
           cuda->multiprocessors;
}

/* The thin engine reads the long side again for every few rows of the short one, and needs two
 * blocks of it to keep a multiprocessor busy. */
static double thin_cycles(const rf_cuda_search *search, const rf_cuda_plan *plan) {
    const rf_pairs_job *job = &search->job;
    const rf_cuda *cuda = search->context->cuda;
    const int64_t few = rf_min(job->row_count, job->b.rows);
    const double many = (double)rf_max(job->row_count, job->b.rows) / cuda->multiprocessors;
    return fmax(many, 2 * RF_THIN_MANY) *
           ((double)rf_round_up(few, 2) * plan->engine->pair_cycles(cuda, plan) +
            (double)rf_divide_up(few, RF_THIN_FEW) * (double)plan->cols / READ_ELEMENTS_A_CYCLE);
}

/* Replaces the plan, which is for the tiles or for refining every pair, by a faster one that only a
 * matrix can have. */
static void improve_for_matrix(const rf_cuda_search *search, bool few, rf_cuda_plan *plan) {
    const rf_pairs_job *job = &search->job;
    const int64_t side = plan->engine == &rf_tiles_engine ? RF_TILE : 1;
    double least = matrix_cycles(search, plan, side, side);
    rf_cuda_plan other = *plan;
    other.moduli = rf_usual_moduli(job->type, plan->cols);
    if (!few && try_engine(search, &rf_residues_engine, &other)) {
        const double cycles =
            STARTING_CYCLES + matrix_cycles(search, &other, RF_RESIDUE_STRIP, RF_TILE);
        /* f64 results take the tiles at least two planes, and one that fails before those. */
        if (cycles < least || job->type == RF_F64) {
            least = cycles;
            *plan = other;
            other.moduli = rf_most_moduli(job->type);
            other.samples = true;
            if (cycles > SAMPLED_CYCLES && feasible(search, &other))
                *plan = other;
        }
    }
    if (rf_min(job->row_count, job->b.rows) <= THIN_ROWS && !rf_is_sparse(&job->a) &&
        !rf_is_sparse(&job->b) && try_engine(search, &rf_thin_engine, &other) &&
        thin_cycles(search, &other) < least)
        *plan = other;
}

rf_status rf_first_plan(const rf_cuda_search *search, rf_cuda_plan *plan) {
    const rf_pairs_job *job = &search->job;
    const rf_cuda_sink *sink = &search->params.sink;
    double a, b;
    RF_TRY(find_densities(search, &a, &b));
    *plan = (rf_cuda_plan){&rf_direct_engine, job->metric,       job->b.cols,
                           .planes = 1,       .type = job->type, .density = a * b};
    const rf_cuda_engine *prepared = search->base ? search->base->plan.engine : NULL;
    const bool few = rf_min(job->row_count, job->b.rows) <= FEW_ROWS;
    if (few && rf_max(job->row_count, job->b.rows) <= FEW_PAIRS / FEW_ROWS)
        return RF_OK;
    if (rf_prefers_index(a, b, job->row_count) || (few && prepared == &rf_sparse_engine)) {
        plan->engine = &rf_sparse_engine;
        return RF_OK;
    }
    const bool selective =
        sink->kind != RF_SINK_MATRIX &&
        (job->b.rows >= rf_max(sink->k * ROWS_PER_NEIGHBOUR, RF_TILE) ||
         (sink->k && job->b.cols <= SHORT_ROW && !rf_is_sparse(&job->a) && !rf_is_sparse(&job->b)));
    if (selective && try_engine(search, &rf_filter_engine, plan))
        return RF_OK;
    if (few || !try_engine(search, &rf_tiles_engine, plan))
        plan->engine = rf_is_sparse(&job->b) ? &rf_sparse_engine : &rf_direct_engine;
    if (sink->kind == RF_SINK_MATRIX && plan->engine != &rf_sparse_engine)
        improve_for_matrix(search, few, plan);
    return RF_OK;
}

bool rf_sharper_plan(const rf_cuda_search *search, rf_cuda_plan *plan) {
    const rf_cuda_plan *now = &search->plan;
    *plan = (rf_cuda_plan){now->engine,       now->metric,
                           now->cols,         .planes = now->planes + 1,
                           .type = now->type, .density = now->density};
    if (now->engine == &rf_filter_engine) {
        if (now->planes == 1 && feasible(search, plan))
            return true;
        plan->planes = 1;
    } else if (now->engine == &rf_residues_engine || now->engine == &rf_thin_engine) {
        plan->planes = now->type == RF_F64 ? 2 : 1;
        plan->moduli = rf_most_moduli(now->type);
        if ((now->engine == &rf_thin_engine || now->moduli < plan->moduli) &&
            try_engine(search, &rf_residues_engine, plan))
            return true;
    } else if (now->engine != &rf_tiles_engine) {
        return false;
    }
    /* The f32 distances that two planes leave open are nearly all between equal rows, which a third
     * would not settle either. */
    const bool two_do = now->type == RF_F32 && rf_squares_differences(now->metric);
    return plan->planes <= (two_do ? 2 : RF_MOST_PLANES) &&
           try_engine(search, &rf_tiles_engine, plan);
}
