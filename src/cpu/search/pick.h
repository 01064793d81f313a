/* From upper bounds on the scores of some rows' pairs to the sink, best first.
 *
 * In the order of the columns, about k ln(n / k) pairs of a row would be refined only to be
 * displaced, and all n if the base is sorted. So about k pairs with the best bounds go first, and
 * set the threshold for the rest. Which go first decides only the time: in the end, every pair
 * whose bound reaches its row's minimum score has been refined. */
#ifndef RF_CPU_SEARCH_PICK_H
#define RF_CPU_SEARCH_PICK_H

#include "cpu/search/gathered.h"

#define rf_pick RF_ISA(rf_pick)
#define rf_start_picking RF_ISA(rf_start_picking)

enum {
    RF_MOST_PICKED_ROWS = 64,
    RF_FEW_REFINED = 6, /* pairs of a row that cost less than preparing it for another engine */
    RF_WIDEST_PICK = 32768,
    RF_PICK_STEP = 4 * RF_FLOAT_LANES /* a row of bounds has room for a multiple of this many */
};

#define RF_PICKING_CYCLES 150.0 /* for a row */

/* Room for more than RF_BATCH pairs, which gathered.h refines the faster the more they are. */
typedef struct rf_large_batch {
    int64_t capacity; /* 0 if there is none */
    rf_pair *pairs;
    double *values;
    void *scratch;
} rf_large_batch;

RF_INLINE rf_large_batch rf_lay_out_batch(rf_arena *arena, int64_t capacity) {
    rf_large_batch batch = {.capacity = capacity};
    batch.pairs = rf_place(arena, capacity, sizeof(rf_pair));
    batch.values = rf_place(arena, capacity, sizeof(double));
    batch.scratch = rf_place(arena, RF_GATHERING_BYTES(capacity), 1);
    return batch;
}

typedef struct rf_picker {
    const rf_cpu_plan *plan;
    const rf_task *task;
    /* What the bound of a pair that passes a threshold is sure to reach. */
    float (*min_score)(const rf_cpu_plan *plan, double threshold);
    float *column_min_scores; /* if mirrored: for the task's columns */
    rf_large_batch large;
    int64_t refined;
    int64_t matched;       /* those of them that passed a cut-off */
    int64_t new_columns;   /* those that had no threshold at the start */
    double last_threshold; /* many rows have the same */
    float last_min_score;
    /* For k = 1: about how far the minimum score will end below the best bound. Pairs within this
     * go first too, which mostly saves a second pass. */
    float margin;
} rf_picker;

RF_INLINE int64_t rf_pick_stride(int64_t columns) {
    return rf_round_up(columns, RF_PICK_STEP);
}

/* The best width for a piece, of which `cached` rows stay in the cache. Each piece displaces some
 * of a row's neighbours, so a large k is worth leaving it. */
RF_INLINE int64_t rf_pick_width(const rf_cpu_plan *plan, int64_t cached) {
    enum { USUAL = 4096, PER_NEIGHBOUR = 32 };
    const int64_t wanted = rf_min(PER_NEIGHBOUR * plan->chosen.problem.k, 16 * cached);
    return rf_min(rf_max(rf_min(cached, USUAL), wanted), RF_WIDEST_PICK);
}

/* Call it once the first five members are set. It fills in the minimum scores of the columns. */
void rf_start_picking(rf_picker *picker);

/* Whether more than one pair in `share` of some rows was refined, beyond `spare` for each, and
 * those that any engine would refine: the first of a mirrored column, and the ones that displace a
 * neighbour, which grow rarer with the columns that a row has met. */
RF_INLINE bool rf_refines_too_much(const rf_picker *picker, int64_t rows, double share,
                                   int64_t spare) {
    const rf_range cols = picker->task->block.cols;
    const double width = (double)rf_length(cols), first = 2 * (double)picker->plan->sink->keeps;
    const double displaced = picker->plan->mirrored ? first : first * width / (double)cols.end;
    return (double)picker->refined > (double)rows * (width / share + displaced + (double)spare) +
                                         (double)picker->new_columns * first;
}

/* The engine that takes over from plain sums, by rounding every pair. NULL if there is none. */
RF_INLINE const rf_cpu_engine *rf_rounding_engine(const rf_cpu_plan *plan) {
    enum { SHORT_ROW = 12 }; /* the tiles' doubled sums are faster for longer ones */
    const rf_problem *problem = &plan->chosen.problem;
    const rf_engine *blocked = &rf_blocked_engine.base;
    const bool products = rf_follows_from_dot(plan->metric);
    if (!rf_is_sparse(&plan->a) && !rf_is_sparse(&plan->b) &&
        rf_serves_metric(blocked, plan->metric) && blocked->fits(&plan->chosen) &&
        (!products || problem->cols <= SHORT_ROW || problem->type == RF_F32 ||
         (problem->integer_size && problem->floats_hold)))
        return &rf_blocked_engine;
    return products ? &rf_tiles_engine : NULL;
}

/* `bounds` holds a row of bounds for each of the block's rows, rf_pick_stride apart, and is used
 * up. NaN passes nothing. The block's columns start a whole number of vectors into the task's. It
 * polls for cancelling. */
void rf_pick(rf_picker *picker, rf_pair_block block, float *bounds);

#endif
