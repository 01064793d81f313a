/* The fast pass. A walker is a family of kernels that traverse one shape of data. Each rf_walk_
 * function plans a grid and launches it, for a task that is on the device and has its workspace. */
#ifndef RF_CUDA_REDUCE_WALKERS_H
#define RF_CUDA_REDUCE_WALKERS_H

#include "cuda/reduce/task.h"

/* Whether the rows walker is the best for dense segments of one length. */
bool rf_suits_rows(const rf_context *context, const rf_fold_task *task);
rf_status rf_walk_rows(rf_context *context, const rf_fold_task *task);

/* Whether dense segments of one length, not 0, have constant strides. */
bool rf_has_strides(const rf_fold_task *task);
rf_status rf_walk_strided(rf_context *context, const rf_fold_task *task);

/* Makes strips equally wide, so that few threads idle, and whole sectors if the rows are. */
int64_t rf_even_width(int64_t count, int64_t widest);

/* The fewest pieces for each strip that leave the last wave of blocks nearly full, or as many as
 * the workspace can join. `across` says that the segments lie side by side. */
int64_t rf_count_pieces(const rf_fold_task *task, int64_t strip_width, bool across, int64_t wave);

/* Any reduction or weighted mean that has a nest, of integers too. */
bool rf_find_nest_of(const rf_fold_task *task, rf_nest *nest);
rf_status rf_walk_nest(rf_context *context, const rf_fold_task *task, const rf_nest *nest);

/* Whether that would read several elements with each load. */
bool rf_reads_words(const rf_fold_task *task, const rf_nest *nest);

/* Whether the task is a few short sums, which take less time than a second launch would. This
 * walker does the exact pass too, and needs no workspace. */
bool rf_suits_small(const rf_context *context, const rf_fold_task *task);
rf_status rf_walk_small(rf_context *context, const rf_fold_task *task);

/* Any reduction but those of sparse columns. */
rf_status rf_walk_ragged(rf_context *context, const rf_fold_task *task);

/* A weighted mean needs the `denominator` that its columns share. */
rf_status rf_walk_sparse_columns(rf_context *context, const rf_fold_task *task,
                                 const rf_column_cell *denominator);
rf_status rf_walk_sparse_pairs(rf_context *context, const rf_fold_task *task);

/* Any weighted mean of a matrix. */
rf_status rf_walk_weights(rf_context *context, const rf_fold_task *task);

/* Any reduction of integers: no exact pass follows. Given `superaccs`, it adds to them instead. */
rf_status rf_fold_integers(rf_context *context, const rf_fold_task *task,
                           rf_shared_superacc *superaccs);

/* Whether f32 or narrower elements are read as doubles, for the sake of f64 results. */
static inline bool rf_is_widened(const rf_fold_task *task) {
    return task->type != rf_result_type_of(task->a.type);
}

/* ---- Kernels, by state and the type that they read elements as ---- */

#define RF_STATE_NUMBER(name, State, sums, unused) RF_STATE_##name,
typedef enum rf_state_kind {
    RF_NESTED_STATES(RF_STATE_NUMBER, 0) RF_METRIC_STATES(RF_STATE_NUMBER, 0) RF_STATES
} rf_state_kind;

typedef rf_kernel rf_kernel_table[RF_STATES][2];

/* A row of such a table, for the lists of states. */
#define RF_KERNEL_PAIR(state, State, sums, file, walker)                                           \
    [RF_STATE_##state] = {{.module = "reduce/" #file, .name = "rf_" #walker "_" #state "_f32"},    \
                          {.module = "reduce/" #file, .name = "rf_" #walker "_" #state "_f64"}},

static inline rf_kernel *rf_kernel_for(rf_kernel_table kernels, const rf_fold_task *task) {
    static const rf_state_kind states[] = {
        [RF_FORMULA_SUM] = RF_STATE_total,          [RF_FORMULA_MEAN] = RF_STATE_total,
        [RF_FORMULA_VAR] = RF_STATE_moments,        [RF_FORMULA_STD] = RF_STATE_moments,
        [RF_FORMULA_NORM] = RF_STATE_squares,       [RF_FORMULA_DOT] = RF_STATE_dot,
        [RF_FORMULA_COSINE] = RF_STATE_cosine,      [RF_FORMULA_SQEUCLIDEAN] = RF_STATE_distance,
        [RF_FORMULA_EUCLIDEAN] = RF_STATE_distance, [RF_FORMULA_WEIGHTED_MEAN] = RF_STATE_weighted};
    return &kernels[task->extreme ? RF_STATE_extreme : states[task->formula]][task->type == RF_F64];
}

static inline int64_t rf_partial_bytes(const rf_fold_task *task) {
    return RF_PARTIAL_BYTES(rf_superacc_sums(task->formula));
}

/* About what the walkers' registers and tiles allow. */
static inline int64_t rf_resident_warps(const rf_context *context) {
    return (int64_t)context->cuda->multiprocessors * RF_RESIDENT_WARPS;
}

/* The least b with 2^b >= n. */
static inline int rf_bits_to_hold(int64_t n) {
    return n > 1 ? 64 - rf_leading_zeros((uint64_t)n - 1) : 0;
}

#endif
