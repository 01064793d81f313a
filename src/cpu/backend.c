/* The CPU back end's table, and the choice of instruction set at run time. */
#include "cpu/cpu.h"
#include "cpu/keyed/keyed.h"
#include "cpu/kmeans/kernels.h"
#include "cpu/matmul/matmul.h"
#include "cpu/reduce/fold.h"
#include "cpu/scan/scan.h"
#include "cpu/search/pairs.h"
#include "reference/reference.h"

/* The build says how many instruction sets it has compiled, from the narrowest. */
#if RF_CPU_SETS == 1
#define FOR_EACH_SET(X) X(portable)
#elif defined(__aarch64__)
#define FOR_EACH_SET(X) X(neon) X(portable)
#elif RF_CPU_SETS == 2
#define FOR_EACH_SET(X) X(avx2) X(portable)
#else
#define FOR_EACH_SET(X) X(avx512) X(avx2) X(portable)
#endif

#define DECLARE(set)                                                                               \
    extern const struct rf_fold_kernels rf_fold_##set;                                             \
    extern const struct rf_pairs_kernels rf_pairs_##set;                                           \
    extern const struct rf_keyed_kernels rf_keyed_##set;                                           \
    extern const struct rf_kmeans_kernels rf_kmeans_##set;                                         \
    extern const struct rf_scan_kernels rf_scan_##set;                                             \
    extern const struct rf_matmul_kernels rf_matmul_##set;
#define DESCRIBE(set)                                                                              \
    {.name = #set,                                                                                 \
     .fold = &rf_fold_##set,                                                                       \
     .pairs = &rf_pairs_##set,                                                                     \
     .keyed = &rf_keyed_##set,                                                                     \
     .kmeans = &rf_kmeans_##set,                                                                   \
     .scan = &rf_scan_##set,                                                                       \
     .matmul = &rf_matmul_##set},

FOR_EACH_SET(DECLARE)

/* Fastest first. A processor that runs one runs all that follow it. */
static const rf_isa sets[] = {FOR_EACH_SET(DESCRIBE)};

/* How many of the sets this processor, or its operating system, lacks. */
static int missing_sets(void) {
#ifdef __x86_64__
    __builtin_cpu_init();
    /* Every processor with AVX2 and FMA has F16C, which not every compiler can ask about. */
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
        !__builtin_cpu_supports("bmi") || !__builtin_cpu_supports("bmi2"))
        return RF_CPU_SETS - 1;
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512dq") ||
        !__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512vl"))
        return RF_CPU_SETS == 3;
#endif
    return 0;
}

const rf_isa *rf_isa_at(int index) {
    const int first = missing_sets(), count = (int)(sizeof sets / sizeof *sets) - first;
    return index >= 0 && index < count ? &sets[first + index] : NULL;
}

static rf_status reduce(rf_context *context, const rf_reduce_job *job) {
    return context->isa->fold->reduce(context, job);
}

enum { MANY_ROWS = 16 };

static rf_status paired(rf_context *context, const rf_paired_job *job) {
    if (rf_family_of(job->metric) != RF_PLAIN_PRODUCTS)
        return rf_cpu_refine_paired(context, job);
    const bool swap = rf_is_sparse(&job->b);
    const rf_matrix *many = swap ? &job->b : &job->a, *one = swap ? &job->a : &job->b;
    if (!rf_is_sparse(many) || many->rows < MANY_ROWS || rf_is_sparse(one) || one->rows != 1)
        return context->isa->fold->paired(context, job);
    /* CSR rows against one dense row are a column of pairs, whose engine walks no implied zeros. */
    rf_pairs_job column = {.metric = job->metric,
                           .type = job->type,
                           .a = *many,
                           .b = *one,
                           .row_count = job->rows,
                           .values = job->values,
                           .stride = 1};
    column.b.row_stride = one->cols;
    return rf_cpu_pairs(context, &column);
}

static rf_status fill(rf_context *context, const rf_fill_job *job) {
    return context->isa->fold->fill(context, job);
}

static rf_status accumulate(rf_context *context, const rf_matrix *a, const rf_matrix *b,
                            rf_superacc *superacc) {
    return context->isa->fold->accumulate(context, a, b, superacc);
}

const rf_backend rf_cpu_backend = {
    .reduce = reduce,
    .reduce_by_key = rf_cpu_reduce_by_key,
    .cumsum = rf_cpu_cumsum,
    .mask = rf_reference_mask,
    .paired = paired,
    .fill = fill,
    .accumulate = accumulate,
    .pairs = rf_cpu_pairs,
    .matches = rf_cpu_matches,
    .nearest = rf_cpu_nearest,
    .prepare = rf_cpu_prepare,
    .release = rf_cpu_release,
    .matmul = rf_cpu_matmul,
};
