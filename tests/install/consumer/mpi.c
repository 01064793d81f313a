/* A user's MPI program. On one rank, it prints the bits of a sum that floats get wrong. */
#include <stdio.h>

#include <rowfold_mpi.h>

int main(void) {
    const double terms[] = {1, 0x1p-24, 0x1p-60};
    const rf_matrix mine = rf_dense(terms, RF_F64, 1, 3);
    rf_context *context = NULL;
    unsigned bits = 0;
    MPI_Init(NULL, NULL);
    if (!rf_create(NULL, &context) && !rf_mpi_sum(context, &mine, RF_F32, &bits, MPI_COMM_WORLD))
        printf("%x\n", bits);
    rf_destroy(context);
    return MPI_Finalize();
}
