/* Reductions, paired, fill and accumulate, as compiled for one instruction set. */
#ifndef RF_CPU_REDUCE_FOLD_H
#define RF_CPU_REDUCE_FOLD_H

#include "core/context.h"
#include "core/extremes.h"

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

/* Likewise any other weighted mean of CSR. */
rf_status rf_weigh_sparse_segments(rf_context *context, const rf_reduce_job *job);

#endif
