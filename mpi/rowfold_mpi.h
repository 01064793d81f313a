/* Exact sums across MPI processes. The bits do not depend on the number of ranks, on how the data
 * is spread over them, or on the order in which MPI combines their parts.
 *
 *     rf_matrix mine = rf_dense(data, RF_F64, 1, count);
 *     double total;
 *     if (rf_mpi_sum(context, &mine, RF_F64, &total, MPI_COMM_WORLD))
 *         fprintf(stderr, "%s\n", rf_mpi_message());
 *
 * A call that takes a communicator is collective. If it fails on any rank, it fails on all, with
 * the status and message of the lowest such rank; so no rank is left waiting. MPI's own failures go
 * to the communicator's error handler, and are RF_ERROR_DEVICE if that returns. */
#ifndef ROWFOLD_MPI_H
#define ROWFOLD_MPI_H

#include <mpi.h>

#include "rowfold.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The cause of this thread's latest failure in one of the calls below. */
RF_API const char *rf_mpi_message(void);

/* Gives every rank the sum of all ranks' elements, rounded once to `type`, RF_F32 or RF_F64.
 * Each rank's `x` may have any shape, type and storage, on the host or on its GPU. `value` is on
 * the host. */
RF_API rf_status rf_mpi_sum(rf_context *context, const rf_matrix *x, rf_type type, void *value,
                            MPI_Comm comm);

/* Likewise, the sum of the products of matching elements. */
RF_API rf_status rf_mpi_dot(rf_context *context, const rf_matrix *a, const rf_matrix *b,
                            rf_type type, void *value, MPI_Comm comm);

/* Replaces every rank's accumulator with the sum of them all. A failed call changes none. */
RF_API rf_status rf_mpi_allreduce(rf_accumulator *accumulator, MPI_Comm comm);

/* For any other collective, such as MPI_Scan or MPI_Ireduce: a datatype for the bytes that
 * rf_accumulator_save writes, and a commutative operation that adds them. If an operand is damaged,
 * so is the result, and rf_accumulator_load says so. The caller frees both, by MPI_Type_free and
 * MPI_Op_free. */
RF_API rf_status rf_mpi_create(MPI_Datatype *datatype, MPI_Op *op);

#ifdef __cplusplus
}
#endif

#endif
