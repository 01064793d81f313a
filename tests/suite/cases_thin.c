/* GPU matrices with one short side, either way round and across the thin engine's edges. The CPU
 * back end is the judge. */
#include "suite.h"

GPU_CASE(thin_matrices) {
    aimed_gpu_engine = "thin";
    static const int64_t FEW[] = {1, 2, 5, 15, 16, 17, 23}, WIDTHS[] = {1, 63, 64, 65, 130};
    static const layout HOWS[] = {PACKED, PACKED, PADDED, COLUMN_MAJOR, REVERSED};
    for (int n = 0; n < scaled((int64_t)2 * DATA_KINDS, 10); n++) {
        const rf_type type = n % 2 ? RF_F64 : RF_F32;
        const data_kind kind = (data_kind)(small_run ? random_between(0, DATA_KINDS - 1) : n / 2);
        const int64_t few = RANDOM_OF(FEW), cols = RANDOM_OF(WIDTHS);
        const int64_t many = scaled(33000, 250) + random_between(0, 63);
        double *values = make_values(kind, type, few + many, cols);
        sample shorter = sample_of(values, type, few, cols, RANDOM_OF(HOWS));
        sample longer = sample_of(values + few * cols, type, many, cols, RANDOM_OF(HOWS));
        const bool tall = one_in(2);
        agree_with_cpu(one_in(3) ? 4 << 20 : 0,
                       (problem){.op = PAIRS,
                                 .a = tall ? &longer : &shorter,
                                 .b = tall ? &shorter : &longer,
                                 .metric = (rf_metric)random_between(RF_DOT, RF_EUCLIDEAN),
                                 .pairs = {.has_cutoff = one_in(4), .cutoff = random_unit()}});
        free_sample(&shorter);
        free_sample(&longer);
        free(values);
    }
}

/* Each lane's sum starts at 1, and then loses every term. They carry the exact dot product with a
 * row of ones over a tie that the computed one is short of by three quarters of the bound. */
GPU_CASE(thin_lost_terms) {
    aimed_gpu_engine = "thin";
    enum { LANES = 4, LOST = 128, COLS = LANES + LOST + 2 };
    const int64_t rows = scaled(33000, 300);
    double *values = make_values(COUNTS, RF_F32, rows, COLS), ones[2 * COLS];
    for (int col = 0; col < COLS; col++) {
        values[col] = col < LANES ? 1 : 0x1.ffp-54;
        ones[col] = ones[COLS + col] = 1;
    }
    values[COLS - 2] = 0x1p-22 - 0x1p-44;
    values[COLS - 1] = 0x1p-44 - 0.875 * LOST * 0x1p-53;
    sample a = sample_of(ones, RF_F32, 2, COLS, PACKED);
    sample b = sample_of(values, RF_F32, rows, COLS, PACKED);
    agree_with_cpu(0, (problem){.op = PAIRS, .a = &a, .b = &b, .metric = RF_DOT});
    free_sample(&a);
    free_sample(&b);
    free(values);
}
