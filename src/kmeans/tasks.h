/* The small steps of k-means that are neither searches nor reductions. Each is written for one
 * item, which a CPU loop or a GPU thread takes. Both C and CUDA compile this. */
#ifndef RF_KMEANS_TASKS_H
#define RF_KMEANS_TASKS_H

#include "core/matrix.h"

/* A level of the tree of weights holds the sums of runs of so many in the level below. */
enum { RF_WEIGHT_RUN = 256, RF_MOST_WEIGHT_LEVELS = 9 };

/* No sum of fewer than 2^63 weights overflows. */
#define RF_HEAVIEST_WEIGHT 0x1p960

typedef enum rf_kmeans_op {
    RF_GATHER_ROWS, /* an element of `out`, from row rows[r] of `x`, or row r without `rows` */
    RF_RELABEL,     /* a row takes its label from `rows` */
    RF_KEY_CHANGED, /* a row's int32 key in `out`: its label if that has this step's stamp, or -1 */
    RF_MOVE_CENTRES, /* an element of `out`, from `values` unless that is the mean of nothing */
    RF_SET_WEIGHTS,  /* a row's weight in levels[0], from its distance in `values` */
    RF_LOWER_WEIGHTS,
    RF_SUM_WEIGHTS, /* a sum in levels[depth] */
    RF_DRAW_ROWS    /* a draw, to `labels`, and that row's weight, to `out` */
} rf_kmeans_op;

typedef struct rf_weight_tree {
    double *levels[RF_MOST_WEIGHT_LEVELS];
    int64_t lengths[RF_MOST_WEIGHT_LEVELS];
    int depth; /* of the top level */
} rf_weight_tree;

typedef struct rf_kmeans_task {
    rf_kmeans_op op;
    rf_type type; /* of `values` and `out` */
    int64_t items;
    rf_matrix x;
    const int64_t *rows;
    const void *values;
    void *out;
    int64_t *labels;
    int64_t *stamps, step; /* the last step in which each centre lost or won a row, unless NULL */
    rf_weight_tree weights;
    uint64_t seed, first_draw;
    struct rf_findings *findings; /* set by the GPU's runner */
} rf_kmeans_task;

typedef enum rf_finding { RF_FOUND_NOTHING, RF_FOUND_CHANGE, RF_FOUND_NOT_FINITE } rf_finding;

/* What a task's items found. */
typedef struct rf_findings {
    unsigned long long changes;
    unsigned long long not_finite; /* how many items lie from the first such one on */
} rf_findings;

/* Output n of SplitMix64, counted from 0. */
RF_INLINE uint64_t rf_random_word(uint64_t seed, uint64_t n) {
    uint64_t z = seed + (n + 1) * 0x9e3779b97f4a7c15U;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9U;
    z = (z ^ z >> 27) * 0x94d049bb133111ebU;
    return z ^ z >> 31;
}

/* The same as a fraction below 1. */
RF_INLINE double rf_random_fraction(uint64_t seed, uint64_t n) {
    return (double)(rf_random_word(seed, n) >> 11) * 0x1p-53;
}

RF_INLINE int64_t rf_run_end(const rf_weight_tree *tree, int level, int64_t run) {
    return rf_min((run + 1) * RF_WEIGHT_RUN, tree->lengths[level]);
}

/* The row that lies at this fraction of the total weight, or -1 if that is 0. Rounding may leave
 * something over at the end of a run, which goes to its last member that has any weight. */
RF_INLINE int64_t rf_draw_row(const rf_weight_tree *tree, double fraction) {
    double rest = fraction * tree->levels[tree->depth][0];
    int64_t run = 0;
    for (int level = tree->depth - 1; level >= 0 && run >= 0; level--) {
        const double *weights = tree->levels[level];
        const int64_t first = run * RF_WEIGHT_RUN, end = rf_run_end(tree, level, run);
        run = -1;
        for (int64_t n = first; n < end; n++) {
            run = weights[n] > 0 ? n : run;
            if (rest < weights[n])
                break;
            rest -= weights[n];
        }
    }
    return run;
}

RF_INLINE rf_finding rf_gather_element(const rf_kmeans_task *task, int64_t item) {
    const int64_t r = item / task->x.cols, row = task->rows ? task->rows[r] : r;
    const double value = rf_element(&task->x, row, item % task->x.cols);
    rf_store(task->out, task->type, item, value);
    return rf_is_finite(value) ? RF_FOUND_NOTHING : RF_FOUND_NOT_FINITE;
}

/* Reading first lets threads share the cache line. */
RF_INLINE void rf_stamp_centre(const rf_kmeans_task *task, int64_t centre) {
    if (task->stamps && task->stamps[centre] != task->step)
        task->stamps[centre] = task->step;
}

/* Before the first step, rows have no labels. */
RF_INLINE rf_finding rf_relabel(const rf_kmeans_task *task, int64_t row) {
    const int64_t label = task->rows[row], old = task->step ? task->labels[row] : -1;
    if (label < 0)
        return RF_FOUND_NOT_FINITE;
    if (label == old)
        return RF_FOUND_NOTHING;
    task->labels[row] = label;
    rf_stamp_centre(task, label);
    rf_stamp_centre(task, old < 0 ? label : old);
    return RF_FOUND_CHANGE;
}

RF_INLINE rf_finding rf_weigh_row(const rf_kmeans_task *task, int64_t row) {
    const double distance = rf_load(task->values, task->type, row);
    double *weight = task->weights.levels[0] + row;
    const double most = task->op == RF_LOWER_WEIGHTS ? *weight : RF_HEAVIEST_WEIGHT;
    *weight = distance < most ? distance : most;
    return rf_is_nan(distance) ? RF_FOUND_NOT_FINITE : RF_FOUND_NOTHING;
}

/* `op` is the task's, given apart so that a loop can have it as a constant. */
RF_INLINE rf_finding rf_do_item(const rf_kmeans_task *task, rf_kmeans_op op, int64_t item) {
    const rf_weight_tree *tree = &task->weights;
    if (op == RF_GATHER_ROWS)
        return rf_gather_element(task, item);
    if (op == RF_RELABEL)
        return rf_relabel(task, item);
    if (op == RF_SET_WEIGHTS || op == RF_LOWER_WEIGHTS)
        return rf_weigh_row(task, item);
    if (op == RF_KEY_CHANGED) {
        const int64_t label = task->labels[item];
        ((int32_t *)task->out)[item] = task->stamps[label] == task->step ? (int32_t)label : -1;
    } else if (op == RF_MOVE_CENTRES) {
        const double mean = rf_load(task->values, task->type, item);
        if (!rf_is_nan(mean))
            rf_store(task->out, task->type, item, mean);
    } else if (op == RF_SUM_WEIGHTS) {
        const int64_t end = rf_run_end(tree, tree->depth - 1, item);
        double sum = 0;
        for (int64_t n = item * RF_WEIGHT_RUN; n < end; n++)
            sum += tree->levels[tree->depth - 1][n];
        tree->levels[tree->depth][item] = sum;
    } else {
        const uint64_t draw = task->first_draw + (uint64_t)item;
        const int64_t row = rf_draw_row(tree, rf_random_fraction(task->seed, 2 * draw));
        task->labels[item] = row;
        ((double *)task->out)[item] = row < 0 ? 0 : tree->levels[0][row];
    }
    return RF_FOUND_NOTHING;
}

#endif
