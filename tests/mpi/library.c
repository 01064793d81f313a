/* Run on any number of ranks: the MPI library gives the bits of one accumulator over all the data,
 * and a failure on one rank reaches all. */
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include <rowfold_mpi.h>

enum { SIZE = 10001 };

static int rank, ranks;
static rf_context *context;
static double x[SIZE], y[SIZE];

static void expect(int holds, int line) {
    if (!holds) {
        printf("rank %d, line %d: %s; %s\n", rank, line, rf_mpi_message(), rf_message());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}
#define EXPECT(claim) expect(claim, __LINE__)
#define OK(call) EXPECT((int)(call) == 0)

/* Shares are uneven, and the first of several is empty. */
static int start_of(int r) {
    return ranks == 1 ? r * SIZE : SIZE * r * (r - 1) / (ranks * (ranks - 1));
}

static rf_matrix share_of(const double *data) {
    return rf_dense(data + start_of(rank), RF_F64, 1, start_of(rank + 1) - start_of(rank));
}

/* The terms cancel in pairs from both ends, and leave the middle one. */
static void sums_and_products(void) {
    for (int k = 0; k < SIZE / 2; k++) {
        x[k] = ldexp(1 + k / 7.0, k * 37 % 2000 - 1000);
        x[SIZE - 1 - k] = -x[k];
        y[k] = y[SIZE - 1 - k] = ldexp(1 + k / 3.0, k * 91 % 2000 - 1000);
    }
    x[SIZE / 2] = 0.1;
    y[SIZE / 2] = 3;
    const rf_matrix a = share_of(x), b = share_of(y);
    double wide;
    float narrow;
    OK(rf_mpi_sum(context, &a, RF_F64, &wide, MPI_COMM_WORLD));
    EXPECT(wide == 0.1);
    OK(rf_mpi_sum(context, &a, RF_F32, &narrow, MPI_COMM_WORLD));
    EXPECT(narrow == 0.1F);
    OK(rf_mpi_dot(context, &a, &b, RF_F64, &wide, MPI_COMM_WORLD));
    EXPECT(wide == 0.1 * 3);

    x[0] = INFINITY;
    OK(rf_mpi_sum(context, &a, RF_F64, &wide, MPI_COMM_WORLD));
    EXPECT(wide == INFINITY);
    x[SIZE - 1] = -INFINITY;
    OK(rf_mpi_sum(context, &a, RF_F64, &wide, MPI_COMM_WORLD));
    EXPECT(isnan(wide));
}

static double rounded(const rf_accumulator *sum) {
    double value;
    OK(rf_accumulator_round(sum, RF_F64, &value));
    return value;
}

static void accumulators_in_collectives(void) {
    const double term = rank + 1;
    const rf_matrix mine = rf_dense(&term, RF_F64, 1, 1);
    unsigned char saved[2][RF_ACCUMULATOR_BYTES];
    rf_accumulator *sum;
    MPI_Datatype datatype;
    MPI_Op op;
    OK(rf_accumulator_create(&sum) || rf_accumulator_add(context, sum, &mine));
    OK(rf_accumulator_save(sum, saved[0], sizeof saved[0]));
    OK(rf_mpi_allreduce(sum, MPI_COMM_WORLD));
    EXPECT(2 * rounded(sum) == ranks * (ranks + 1));

    memcpy(saved[1], saved[0], sizeof saved[0]);
    saved[1][100] ^= rank == 0;
    OK(rf_mpi_create(&datatype, &op));
    OK(MPI_Scan(MPI_IN_PLACE, saved, 2, datatype, op, MPI_COMM_WORLD));
    OK(rf_accumulator_load(sum, saved[0], sizeof saved[0]));
    EXPECT(2 * rounded(sum) == term * (term + 1));
    EXPECT(rf_accumulator_load(sum, saved[1], sizeof saved[1]) == RF_ERROR_DATA);
    OK(MPI_Type_free(&datatype) || MPI_Op_free(&op));
    rf_accumulator_destroy(sum);
}

static void one_failure_reaches_all(void) {
    const int last = rank == ranks - 1;
    const rf_matrix a = rf_dense(y, RF_F64, 1, 4), b = rf_dense(y, RF_F64, 1, last ? 5 : 4);
    char culprit[32];
    double value;
    (void)snprintf(culprit, sizeof culprit, "rank %d: ", ranks - 1);
    EXPECT(rf_mpi_dot(context, &a, &b, RF_F64, &value, MPI_COMM_WORLD) == RF_ERROR_SHAPE);
    EXPECT(strstr(rf_mpi_message(), culprit) && strstr(rf_mpi_message(), "1 x 5"));
    EXPECT(rf_mpi_sum(context, &a, RF_F64, last ? NULL : &value, MPI_COMM_WORLD) ==
           RF_ERROR_ARGUMENT);
    OK(rf_mpi_sum(context, &a, RF_F64, &value, MPI_COMM_WORLD));
}

/* Takes the library's place, to run out of memory on demand. */
static int creations_left = -1;

rf_status rf_accumulator_create(rf_accumulator **accumulator) {
    __typeof__(rf_accumulator_create) *real;
    *(void **)&real = dlsym(RTLD_NEXT, "rf_accumulator_create");
    *accumulator = NULL;
    return creations_left >= 0 && creations_left-- == 0 ? RF_ERROR_MEMORY : real(accumulator);
}

static void no_memory_on_one_rank_reaches_all(void) {
    const rf_matrix a = rf_dense(y, RF_F64, 1, 4);
    for (int nth = 0, struck = 1; struck; nth++) {
        double value;
        creations_left = rank == ranks - 1 ? nth : -1;
        const rf_status status = rf_mpi_sum(context, &a, RF_F64, &value, MPI_COMM_WORLD);
        struck = creations_left < 0;
        creations_left = -1;
        OK(MPI_Bcast(&struck, 1, MPI_INT, ranks - 1, MPI_COMM_WORLD));
        EXPECT(status == (struck ? RF_ERROR_MEMORY : RF_OK) && (struck || nth > 0));
    }
}

int main(int argc, char **argv) {
    MPI_Datatype datatype;
    MPI_Op op;
    const rf_status too_early = rf_mpi_create(&datatype, &op);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    EXPECT(too_early == RF_ERROR_UNAVAILABLE);
    OK(rf_create(&(rf_config){.device = RF_CPU}, &context));
    sums_and_products();
    accumulators_in_collectives();
    one_failure_reaches_all();
    no_memory_on_one_rank_reaches_all();
    rf_destroy(context);
    return MPI_Finalize();
}
