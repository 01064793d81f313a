/* What an engine is given, and what it does.
 *
 * Both matrices are cut into pieces of consecutive rows. An engine packs each piece once into a
 * form of its own, and then compares one piece of a with one of b in each task. It allocates none
 * of that memory, so the search can fit the pieces to the limit. */
#ifndef RF_CPU_SEARCH_ENGINE_H
#define RF_CPU_SEARCH_ENGINE_H

#include "cpu/search/sink.h"
#include "exact/filter.h"
#include "search/cost.h"

typedef enum rf_side { RF_SIDE_A, RF_SIDE_B } rf_side;

/* The rows in a piece of a, and in a piece of b. */
typedef struct rf_block_shape {
    int64_t height, width;
} rf_block_shape;

/* What an engine learns from a sample of b. The arrays are padded to RF_WIDEST_LANES. */
typedef struct rf_centring {
    double *origin; /* what the tiles subtract from rows before taking distances; may be NULL */
    double *centre; /* the filter's */
    rf_filter_frame frame;
} rf_centring;

typedef struct rf_cpu_plan {
    rf_context *context;
    rf_plan chosen;
    const struct rf_cpu_engine *engine; /* the chosen one */
    rf_cpu_sink *sink;                  /* NULL while a base is being prepared */
    bool every_value;                   /* as in the sink */
    const rf_filters *selection;        /* NULL if the job has none */
    rf_metric metric;
    rf_metric_traits traits; /* the metric's, so that inner loops need not look them up */
    rf_type type;
    rf_matrix a, b;
    rf_centring centring;
    rf_block_shape shape;
    bool triangle; /* row i meets only the columns from i + gap on */
    bool mirrored; /* and each pair is offered to both of its rows */
    int64_t gap;
    bool ranks; /* the engine writes the neighbours itself */
} rf_cpu_plan;

/* What tasks have learnt, and share. */
typedef struct rf_hints {
    atomic_int words;           /* the doubles that the tiles' sums needed in a recent block */
    atomic_bool needs_sums;     /* the filter has had to hand a block over */
    atomic_bool needs_rounding; /* and the plain engine */
    atomic_int rounded_at_once; /* so many more of its short tasks are not worth bounding */
    atomic_bool needs_doubles;  /* f32 sums of f64 rows have left too much to refine */
} rf_hints;

typedef struct rf_task {
    rf_pair_block block;
    void *a, *b; /* the packed pieces */
    void *scratch;
    int worker;
    rf_hints *hints;
} rf_task;

typedef struct rf_cpu_engine {
    rf_engine base;
    bool needs_csr; /* dense rows are copied for it */
    /* Whether to offer each pair of a matrix with itself to both rows. If NULL, it never does. */
    bool (*mirrors)(const rf_cpu_plan *plan);
    /* Whether it will write the job's neighbours itself. If NULL, it never does. */
    bool (*ranks)(const rf_cpu_plan *plan);
    /* The search may shrink the best shape to any multiple of the least. */
    rf_block_shape least;
    int64_t
        short_side; /* if its tasks convert their rows: a side that is too short to repay that */
    rf_block_shape (*best_shape)(const rf_cpu_plan *plan);
    /* Fills plan->centring, which the search frees. False if there is no room. May be NULL. */
    bool (*centring)(rf_cpu_plan *plan);

    /* An engine that packs nothing leaves the next three NULL. */
    int64_t (*piece_bytes)(const rf_cpu_plan *plan, rf_side side, rf_range rows);
    int64_t (*scratch_bytes)(const rf_cpu_plan *plan);
    void (*pack)(const rf_cpu_plan *plan, rf_side side, rf_range rows, void *piece, void *scratch);
    void (*compare)(const rf_cpu_plan *plan, const rf_task *task);
} rf_cpu_engine;

/* The others are compiled for each instruction set: see kernels.h. */
extern const rf_cpu_engine rf_disjoint_engine;

/* Gives some rows of a task to another engine. The task's scratch must have room for that. */
void rf_hand_over(const rf_cpu_engine *engine, const rf_cpu_plan *plan, const rf_task *task,
                  rf_range rows);
int64_t rf_hand_over_bytes(const rf_cpu_engine *engine, const rf_cpu_plan *plan);

RF_INLINE bool rf_floats_hold(rf_type type) {
    return rf_result_type_of(type) == RF_F32 || rf_type_size(type) <= 2;
}

/* Whether both matrices are f64, which plain sums may round to f32 first.
 *
 * Rounding both elements of a product changes it as much as RF_NARROWING_DEPTH more additions in
 * exact/plain_sums.h. An element that underflows errs by at most 2^-150, which is within what the
 * keys' range allows for. One that overflows puts its row out of that range. */
RF_INLINE bool rf_can_narrow(const rf_problem *problem) {
    return problem->type == RF_F64 && problem->one_type && !problem->integer_size;
}

enum { RF_NARROWING_DEPTH = 2 };

/* Roughly what refining a dense pair and offering it take. */
static inline double rf_refining_cycles(const rf_problem *problem) {
    const bool doubled = problem->type == RF_F64 && !problem->floats_hold;
    const bool bytes = problem->integer_size == 1 && !rf_traits(problem->metric).counts &&
                       rf_traits(problem->metric).term != RF_TERM_BITS;
    const double byte = rf_follows_from_dot(problem->metric) ? 0.15 : 0.05;
    const bool norms = rf_traits(problem->metric).last_step == RF_STEP_NORMALISE;
    const double term = doubled ? (norms ? 2.4 : 1.7) : bytes ? byte : 0.6;
    return (doubled                   ? 120
            : problem->type == RF_F64 ? (norms ? 120 : 80)
                                      : 60) +
           (double)problem->cols * term;
}

/* The share of a search's pairs that are results. A cut-off is taken to give each query one. */
static inline double rf_result_share(const rf_problem *problem) {
    return fmax((double)rf_max(problem->k, problem->goal == RF_GOAL_MATCHES) /
                    (double)problem->b_rows,
                problem->matching);
}

/* What each pair pays for putting a sink's neighbours in order. */
static inline double rf_ordering_share(const rf_problem *problem) {
    return 70 * (double)problem->k / (double)problem->b_rows;
}

/* The share of a search's pairs that are refined, if its bound is too high by `margin` standard
 * deviations of the scores. The growth is fitted to normal data. */
static inline double rf_refined_share(const rf_problem *problem, double margin) {
    return fmin(rf_result_share(problem) * exp(2.8 * fmin(margin, 8)), 1);
}

/* What each pair pays for those. Long rows will have left the cache by then. */
static inline double rf_refining_share(const rf_problem *problem, double margin) {
    return rf_refined_share(problem, margin) * rf_refining_cycles(problem) *
           (problem->cols > 8192 ? 1.7 : 1);
}

/* Whether an engine that mirrors computes only half of the pairs. */
static inline bool rf_meets_itself(const rf_problem *problem) {
    return problem->self && problem->a_rows == problem->b_rows;
}

/* Beside the estimates for f64 products: the cycles of plain or of doubled sums. */
static inline double rf_words_factor(const rf_problem *problem) {
    return problem->type == RF_F64 && !problem->floats_hold ? 2.5 : 0.7;
}

/* The share of a matrix's pairs that its tiles compute. Those on the diagonal are whole. */
static inline double rf_tiled_share(const rf_problem *problem) {
    return rf_meets_itself(problem) ? fmin(0.5 + 12 / (double)problem->b_rows, 1) : 1;
}

/* From a dot product and the rows' summaries, for each pair of a vector. */
static inline double rf_rounding_cycles(const rf_problem *problem) {
    return (problem->type == RF_F64 ? 14 : 9) + (rf_traits(problem->metric).grows_apart ? 8 : 0) +
           (rf_traits(problem->metric).last_step == RF_STEP_NONE ? 0 : 5);
}

/* What each pair of a matrix pays, if it is rounded from a dot product that takes `cycles`. */
static inline double rf_matrix_cycles(const rf_problem *problem, double cycles) {
    return (cycles * rf_words_factor(problem) + rf_rounding_cycles(problem)) *
           rf_tiled_share(problem);
}

/* The share of a search's pairs that are bounded, if it mirrors where that is faster. */
static inline double rf_bounded_share(const rf_problem *problem) {
    return !rf_meets_itself(problem) ? 1
                                     : fmax(rf_tiled_share(problem), problem->k == 0      ? 0
                                                                     : problem->cols > 16 ? 0.7
                                                                                          : 1);
}

/* Mirroring halves the products, but a column cannot take its pairs best first. */
static inline bool rf_mirrors_if_faster(const rf_cpu_plan *plan) {
    const rf_problem *problem = &plan->chosen.problem;
    return plan->engine->base.pair_cycles(&plan->chosen) >
           (rf_refining_share(problem, 0) + 2 * rf_ordering_share(problem)) *
               log((double)plan->shape.width / (double)problem->k);
}

/* For engines that take no pair best first. Offering to a column leaves the cache, and meets the
 * other threads. */
static inline bool rf_mirrors_if_few_are_kept(const rf_cpu_plan *plan) {
    return plan->engine->base.pair_cycles(&plan->chosen) >
           6 * rf_ordering_share(&plan->chosen.problem);
}

/* Packing a dense row costs about as much as refining two pairs. */
static inline bool rf_has_few_dense_rows(const rf_problem *problem) {
    return !problem->a_csr && !problem->b_csr && rf_shorter_side(problem) <= 2;
}

/* What each pair pays, if packing a row takes `cycles`. */
static inline double rf_packing_share(const rf_plan *plan, double cycles) {
    const rf_problem *problem = &plan->problem;
    return cycles / (double)problem->b_rows +
           (rf_uses_prepared(plan) ? 0 : cycles / (double)problem->a_rows);
}

enum { RF_CACHE_LINE = 64, RF_WIDEST_LANES = 8 };

/* A size that is never granted. */
#define RF_TOO_LARGE ((int64_t)1 << 46)

RF_INLINE const rf_matrix *rf_side_of(const rf_cpu_plan *plan, rf_side side) {
    return side == RF_SIDE_A ? &plan->a : &plan->b;
}

/* The first of `cols` that row i meets, counted from their start; their length if none. */
RF_INLINE int64_t rf_first_column(const rf_cpu_plan *plan, int64_t i, rf_range cols) {
    return plan->triangle ? rf_min(rf_max(i + plan->gap - cols.first, 0), rf_length(cols)) : 0;
}

/* Whether the selection lets row i have row j. */
RF_INLINE bool rf_row_may_have(const rf_cpu_plan *plan, int64_t i, int64_t j) {
    return !plan->selection || rf_is_selected(plan->selection, i, j);
}

/* Whether it lets any row that the pair is offered to have it. */
RF_INLINE bool rf_pair_counts(const rf_cpu_plan *plan, int64_t i, int64_t j) {
    return rf_row_may_have(plan, i, j) || (plan->mirrored && rf_row_may_have(plan, j, i));
}

/* Lays arrays out one after another. Without a base it only measures, so one function describes
 * both the size and the parts of a piece. */
typedef struct rf_arena {
    char *base;
    int64_t bytes;
} rf_arena;

RF_INLINE void *rf_place(rf_arena *arena, int64_t count, size_t size) {
    void *place = arena->base ? arena->base + arena->bytes : NULL;
    arena->bytes += rf_round_up(count * (int64_t)size, RF_CACHE_LINE);
    return place;
}

#endif
