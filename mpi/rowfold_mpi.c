/* Built on rowfold's public calls alone. A sum takes one MPI_Allreduce of saved accumulators. A
 * rank that fails sends bytes that are not one, which spoil the result everywhere; only then do the
 * ranks talk again, to learn why. */
#include "rowfold_mpi.h"

#include <limits.h>
#include <stdio.h>

typedef struct saved {
    unsigned char bytes[RF_ACCUMULATOR_BYTES];
} saved;

static _Thread_local char message[512];

const char *rf_mpi_message(void) {
    return message;
}

static rf_status fail(rf_status status, const char *cause) {
    (void)snprintf(message, sizeof message, "%s", cause);
    return status;
}

static rf_status from_rowfold(rf_status status) {
    return status == RF_OK ? RF_OK : fail(status, rf_message());
}

static rf_status from_mpi(int error) {
    char cause[MPI_MAX_ERROR_STRING] = "MPI failed";
    int length;
    if (error == MPI_SUCCESS)
        return RF_OK;
    MPI_Error_string(error, cause, &length);
    return fail(RF_ERROR_DEVICE, cause);
}

/* The two accumulators that the MPI operation loads its operands into. */
typedef struct add_scratch {
    rf_accumulator *sum, *term;
} add_scratch;

static rf_status open_scratch(add_scratch *scratch) {
    *scratch = (add_scratch){0};
    const rf_status status = rf_accumulator_create(&scratch->sum);
    return status ? status : rf_accumulator_create(&scratch->term);
}

static void close_scratch(add_scratch *scratch) {
    rf_accumulator_destroy(scratch->sum);
    rf_accumulator_destroy(scratch->term);
    *scratch = (add_scratch){0};
}

/* Opened before a sum starts. Running out of memory in its last step would spoil the result on one
 * rank alone, which would then wait for the others to ask why. */
static _Thread_local add_scratch ready;

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI gives the signature */
static void add_saved(void *from, void *into, int *count, MPI_Datatype *datatype) {
    (void)datatype;
    add_scratch own = {0};
    const add_scratch *scratch = ready.term ? &ready : &own;
    const int opened = scratch == &ready || open_scratch(&own) == RF_OK;
    for (int k = 0; k < *count; k++) {
        saved *result = (saved *)into + k;
        if (!opened || rf_accumulator_load(scratch->sum, result, sizeof *result) ||
            rf_accumulator_load(scratch->term, (saved *)from + k, sizeof *result) ||
            rf_accumulator_merge(scratch->sum, scratch->term) ||
            rf_accumulator_save(scratch->sum, result, sizeof *result))
            *result = (saved){{0}};
    }
    close_scratch(&own);
}

rf_status rf_mpi_create(MPI_Datatype *datatype, MPI_Op *op) {
    int started = 0, finished = 0;
    if (!datatype || !op)
        return fail(RF_ERROR_ARGUMENT, "datatype or op is a null pointer");
    if (MPI_Initialized(&started) || MPI_Finalized(&finished) || !started || finished)
        return fail(RF_ERROR_UNAVAILABLE, "MPI is not running: call MPI_Init first");
    int error = MPI_Type_contiguous(sizeof(saved), MPI_BYTE, datatype);
    if (error)
        return from_mpi(error);
    error = MPI_Type_commit(datatype);
    if (!error)
        error = MPI_Op_create(add_saved, 1, op);
    if (error)
        MPI_Type_free(datatype);
    return from_mpi(error);
}

/* Gives all ranks the failure of the lowest one that has any. */
static rf_status share_failure(rf_status status, MPI_Comm comm) {
    struct {
        int status;
        char message[sizeof message];
    } report = {(int)status, ""};
    int rank = 0, error = MPI_Comm_rank(comm, &rank), culprit = status ? rank : INT_MAX;
    if (!error)
        error = MPI_Allreduce(MPI_IN_PLACE, &culprit, 1, MPI_INT, MPI_MIN, comm);
    if (!error && culprit == INT_MAX)
        return fail(RF_ERROR_DATA, "the ranks' total is beyond an accumulator's range");
    (void)snprintf(report.message, sizeof report.message, "rank %d: %.480s", rank, message);
    if (!error)
        error = MPI_Bcast(&report, sizeof report, MPI_BYTE, culprit, comm);
    return error ? from_mpi(error) : fail((rf_status)report.status, report.message);
}

/* `status` is how this rank has fared so far. */
static rf_status combine(rf_status status, rf_accumulator *accumulator, MPI_Comm comm) {
    MPI_Datatype datatype;
    MPI_Op op;
    const rf_status made = rf_mpi_create(&datatype, &op);
    if (made)
        return made;
    saved sum = {{0}};
    if (status == RF_OK)
        status = from_rowfold(open_scratch(&ready));
    if (status == RF_OK)
        status = from_rowfold(rf_accumulator_save(accumulator, &sum, sizeof sum));
    const int error = MPI_Allreduce(MPI_IN_PLACE, &sum, 1, datatype, op, comm);
    close_scratch(&ready);
    MPI_Type_free(&datatype);
    MPI_Op_free(&op);
    if (error)
        return from_mpi(error);
    if (status || rf_accumulator_load(accumulator, &sum, sizeof sum))
        return share_failure(status, comm);
    return RF_OK;
}

rf_status rf_mpi_allreduce(rf_accumulator *accumulator, MPI_Comm comm) {
    return combine(RF_OK, accumulator, comm);
}

/* Rounding is tried on this rank's part first, so that a bad `type` or `value` fails everywhere. */
static rf_status finish(rf_status status, rf_accumulator *part, rf_type type, void *value,
                        MPI_Comm comm) {
    if (status == RF_OK)
        status = rf_accumulator_round(part, type, value);
    status = combine(from_rowfold(status), part, comm);
    if (status == RF_OK)
        status = from_rowfold(rf_accumulator_round(part, type, value));
    rf_accumulator_destroy(part);
    return status;
}

rf_status rf_mpi_sum(rf_context *context, const rf_matrix *x, rf_type type, void *value,
                     MPI_Comm comm) {
    rf_accumulator *part;
    rf_status status = rf_accumulator_create(&part);
    if (status == RF_OK)
        status = rf_accumulator_add(context, part, x);
    return finish(status, part, type, value, comm);
}

rf_status rf_mpi_dot(rf_context *context, const rf_matrix *a, const rf_matrix *b, rf_type type,
                     void *value, MPI_Comm comm) {
    rf_accumulator *part;
    rf_status status = rf_accumulator_create(&part);
    if (status == RF_OK)
        status = rf_accumulator_add_products(context, part, a, b);
    return finish(status, part, type, value, comm);
}
