/* Metrics with terms of their own: sums that sit on their bounds, and rows that pass through
 * memory. */
#include "metrics/metrics.h"
#include "suite.h"

/* Against zeros, each of `chains` interleaved sums starts at 1 and then loses every term. Together
 * those carry the exact sum over a tie that the computed one stays short of. */
static void lose_terms(rf_type type, int64_t chains, int64_t lost, double lost_term,
                       bool must_fall_back, const char *gpu_engine) {
    const int64_t cols = chains * (lost + 3);
    const double half = type == RF_F64 ? 0x1p-53 : 0x1p-24,
                 gap = type == RF_F64 ? 0x1p-100 : 0x1p-47;
    double *values = allocate(2 * cols, sizeof *values);
    for (int64_t k = 0; k < cols; k++) {
        const double head[] = {1, half - gap, gap - 0.875 * (double)lost * lost_term};
        values[k] = k / chains < COUNT_OF(head) ? head[k / chains] : lost_term;
    }
    sample a = sample_of(values, type, 1, cols, PACKED),
           b = sample_of(values + cols, type, 1, cols, PACKED);
    for (operation op = PAIRED; op <= PAIRS; op += PAIRS - PAIRED)
        agree(&(problem){op, &a, &b, .metric = RF_MANHATTAN, .must_fall_back = must_fall_back,
                         .gpu_engine = op == PAIRS ? gpu_engine : NULL});
    free_sample(&a);
    free_sample(&b);
    free(values);
}

/* With fewer chains than lanes, some lanes start small and lose nothing. */
CASE(bounds_own_terms) {
    for (int64_t chains = 2; chains <= 8; chains *= 2) {
        lose_terms(RF_F32, chains, 64, 0x1.ffp-54, false, "direct");
        lose_terms(RF_F64, chains, 64, 0x1.ffp-108, chains == 8, "direct");
    }
}

/* The blocked engine gives one pair a whole warp, and cuts no row this short into slices. */
GPU_CASE(bounds_blocked_sums) {
    lose_terms(RF_F32, 32, 28, 0x1.ffp-54, false, "blocked");
    lose_terms(RF_F64, 32, 28, 0x1.ffp-108, false, "blocked");
}

/* Rows that several warps share, lists that overflow, and panels of host data. */
GPU_CASE(own_terms_in_little_memory) {
    static const operation OPS[] = {PAIRED, PAIRS, MATCHES, NEAREST};
    for (int n = 0; n < scaled(48, 8); n++) {
        problem task = {.op = OPS[n % COUNT_OF(OPS)], .k = random_between(1, 12)};
        while (rf_family_of(task.metric) == RF_PLAIN_PRODUCTS)
            task.metric = random_metric();
        const bool wide_rows = n % 8 >= 4;
        const int64_t cols = wide_rows ? 6200 : random_between(1, 30),
                      others = wide_rows ? 12 : scaled(3000, 900);
        const int64_t rows = task.op == PAIRED && !one_in(4) ? others
                             : task.op == PAIRED             ? 1
                                                             : random_between(1, 6);
        const rf_type type = one_in(2) ? RF_F32 : RF_F64;
        const data_kind kind = (data_kind)random_between(0, DATA_KINDS - 1);
        sample a = make_sample(kind, type, rows, cols, one_in(3) ? CSR32 : PACKED);
        sample b = make_sample(kind, type, others, cols, one_in(3) ? CSR64 : PACKED);
        task.a = &a;
        task.b = &b;
        agree_with_cpu(wide_rows ? 600 << 10 : 48 << 10, task);
        free_sample(&a);
        free_sample(&b);
    }
}
