/* The CUDA back end's table. */
#include "cuda/keyed/keyed.h"
#include "cuda/matmul/matmul.h"
#include "cuda/reduce/task.h"
#include "cuda/scan/scan.h"
#include "cuda/search/pairs.h"
#include "kmeans/kmeans.h"

/* Loads the kernels of the calls that can be captured, so that none of those waits for the driver
 * to. Other kernels are loaded on first use. */
rf_status rf_cuda_reserve(rf_context *context) {
    static const char *const MODULES[] = {"reduce/", "keyed/", "scan/", "matmul/", "search/direct"};
    for (size_t n = 0; n < sizeof MODULES / sizeof *MODULES; n++)
        RF_TRY(rf_cuda_load_modules(MODULES[n]));
    RF_TRY(rf_cuda_fold_reserve(context));
    return rf_cuda_synchronize(context);
}

static rf_status paired(rf_context *context, const rf_paired_job *job) {
    return rf_family_of(job->metric) == RF_PLAIN_PRODUCTS ? rf_cuda_paired(context, job)
                                                          : rf_cuda_paired_directly(context, job);
}

const rf_backend rf_cuda_backend = {
    .reduce = rf_cuda_reduce,
    .reduce_by_key = rf_cuda_reduce_by_key,
    .cumsum = rf_cuda_cumsum,
    .mask = rf_cuda_mask,
    .paired = paired,
    .fill = rf_cuda_fill,
    .accumulate = rf_cuda_accumulate,
    .pairs = rf_cuda_pairs,
    .matches = rf_cuda_matches,
    .matches_into = rf_cuda_matches_into,
    .links = rf_cuda_links,
    .nearest = rf_cuda_nearest,
    .prepare = rf_cuda_prepare,
    .release = rf_cuda_release,
    .kmeans = &rf_cuda_kmeans_steps,
    .matmul = rf_cuda_matmul,
};
