/* What an all-pairs engine tells the planner, on any device.
 *
 * Every engine gives the same bits, so these functions decide only time and memory. They are pure:
 * they read the plan, and neither a matrix nor a device. Each back end's own engine type starts
 * with an rf_engine, and adds the functions that do the work. */
#ifndef RF_SEARCH_ENGINE_H
#define RF_SEARCH_ENGINE_H

#include "search/order.h"

typedef enum rf_goal {
    RF_GOAL_MATRIX = 1,  /* the value of every pair */
    RF_GOAL_MATCHES = 2, /* the pairs that pass a cut-off */
    RF_GOAL_NEAREST = 4,
    RF_GOAL_PREPARE = 8, /* a copy of B for later calls */
    RF_ALL_GOALS = 15
} rf_goal;

/* Row statistics, from a sample. */
typedef struct rf_sparsity {
    double a_terms, b_terms; /* nonzero elements in an average row */
    double overlap;          /* columns in which both rows of an average pair are nonzero */
} rf_sparsity;

/* A GPU's limits. The CPU's engines are compiled for an instruction set, and need only their
 * threads, as `multiprocessors`. Sizes that are only compared are doubles, since those of a plan
 * that is turned down may exceed 2^63. */
typedef struct rf_device_limits {
    int generation, multiprocessors, shared_per_block, f32_per_f64;
    int64_t scratch;       /* bytes for one launch */
    double panel_room;     /* bytes for the packed rows of both matrices */
    double a_tile, b_tile; /* bytes that uploading one tile of rows takes */
} rf_device_limits;

typedef struct rf_problem {
    rf_goal goal;
    rf_metric metric;
    rf_type type; /* of the results */
    int64_t a_rows, b_rows, cols, k;
    bool a_csr, b_csr;
    bool floats_hold;    /* every element of both matrices; set only for the CPU */
    bool bytes_only;     /* the elements of both are 8-bit integers */
    bool one_type;       /* both have the same type of element */
    int integer_size;    /* the bytes of an element if both have one integer type, else 0 */
    bool self, triangle; /* B is A; and only one triangle is computed */
    bool selected;       /* it has a selection: see selection.h */
    rf_sparsity sparsity;
    double reads; /* entries of an average pair, times the columns it shares. 0 if not sampled */
    /* Sampled only for the CPU, and otherwise 0: the share of the pairs that pass a cut-off; and
     * 2 a . b / (|a|^2 + |b|^2) for an average pair, which is near 1 far from the origin. */
    double matching, likeness;
    rf_device_limits limits;
    const struct rf_engine *prepared; /* the engine that B is already packed for, or NULL */
    const char *forced;               /* for tests: the engine to take wherever it can run */
    unsigned ruled_out;               /* bit n: engine n of the table was tried, and did not fit */
} rf_problem;

/* An engine and its settings, for a problem. */
typedef struct rf_plan {
    const struct rf_engine *engine;
    rf_problem problem;
    int position;  /* of the first engine chosen, in its table */
    double cycles; /* the estimate that it was chosen by */
    int planes;    /* how many parts each row is split into, for precision */
    int moduli;    /* of the residues */
    bool samples;  /* the first rows of B are to show whether fewer moduli will do */
} rf_plan;

/* On what terms an engine is to be chosen. */
typedef enum rf_bid {
    RF_ONLY_IF_FORCED,
    RF_IF_FASTER,    /* than the best of the engines before it in the table, by `cycles` */
    RF_OVER_EARLIER, /* in place of those engines, whatever their estimates */
    RF_OVER_ALL      /* and no later engine is asked */
} rf_bid;

typedef struct rf_engine {
    const char *name;     /* for rf_statistics: at most 15 characters */
    unsigned goals;       /* the rf_goal values that it serves */
    unsigned families;    /* the rf_family values that it serves; 0 for RF_PRODUCTS */
    unsigned floats_only; /* the families that it serves only for f32 results */
    bool boxes_only;      /* and of those metrics, only the ones that have a box bound */
    bool unpacked_only;   /* it needs an element in each column */
    bool counts_only;     /* of integers of one type that differ */
    bool selects;         /* it serves jobs with a selection too */
    bool dense_only, csr_only;
    bool other_rows_only;             /* it needs a B that is not A, and has more than one row */
    int most_cols, most_rows, most_k; /* 0 for any. The rows are those of B */

    /* Roughly the cycles that a pair takes, on one core or multiprocessor. */
    double (*pair_cycles)(const rf_plan *plan);
    /* Fills in the plan's settings and cycles. If NULL, the engine is taken if B is prepared for
     * it, and otherwise if its pair_cycles are the fewest. */
    rf_bid (*bid)(rf_plan *plan);
    /* Whether the plan is within the device's limits. If NULL, it always is. */
    bool (*fits)(const rf_plan *plan);
    /* Changes the plan to the next one with tighter bounds, on this engine or another. False, or
     * NULL, if there is none. */
    bool (*sharpen)(rf_plan *plan);
} rf_engine;

RF_INLINE bool rf_serves_metric(const rf_engine *engine, rf_metric metric) {
    return rf_family_of(metric) & (engine->families ? engine->families : RF_PRODUCTS) &&
           !(engine->unpacked_only && rf_traits(metric).packed) &&
           (!engine->counts_only || rf_traits(metric).counts) &&
           (!engine->boxes_only || rf_traits(metric).grows_apart);
}

/* A prepared base holds one plane of each row. */
RF_INLINE bool rf_uses_prepared(const rf_plan *plan) {
    return plan->engine == plan->problem.prepared && plan->planes == 1;
}

RF_INLINE int64_t rf_shorter_side(const rf_problem *problem) {
    return rf_min(problem->a_rows, problem->b_rows);
}

RF_INLINE int64_t rf_round_up(int64_t count, int64_t multiple) {
    return rf_divide_up(count, multiple) * multiple;
}

#endif
