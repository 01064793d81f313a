/* Reductions, paired, fill and accumulate, as compiled for one instruction set. */
#ifndef RF_CPU_REDUCE_FOLD_H
#define RF_CPU_REDUCE_FOLD_H

#include "core/context.h"

/* Each is the back-end function of the same name. */
typedef struct rf_fold_kernels {
    rf_status (*reduce)(rf_context *context, const rf_reduce_job *job);
    rf_status (*paired)(rf_context *context, const rf_paired_job *job);
    rf_status (*fill)(rf_context *context, const rf_fill_job *job);
    rf_status (*accumulate)(rf_context *context, const rf_matrix *a, const rf_matrix *b,
                            rf_superacc *superacc);
} rf_fold_kernels;

/* A reduction with `by_column` set. It is scalar work, the same for every instruction set. */
rf_status rf_reduce_sparse_columns(rf_context *context, const rf_reduce_job *job);

/* Whether a zero that CSR implies could be chosen instead of the best entry. */
RF_INLINE bool rf_zero_may_win(rf_extreme best, bool maximum) {
    return best.index < 0 || (maximum ? best.value <= 0 : best.value >= 0);
}

/* Either output may be NULL. */
RF_INLINE void rf_store_extreme(rf_extreme best, rf_type type, void *values, int64_t *indices,
                                int64_t place) {
    if (values)
        rf_store(values, type, place, best.value);
    if (indices)
        indices[place] = best.index;
}

#endif
