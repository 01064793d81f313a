/* Runs a task of kmeans/tasks.h, with a thread for each item. */
#include "cuda/runtime/kernels/common.cuh"
#include "kmeans/tasks.h"

RF_KERNEL(rf_kmeans_do_items, 256, 1, rf_kmeans_task) {
    unsigned long long changes = 0;
    for (int64_t item = rf_grid_thread(); item < args.items; item += rf_grid_threads()) {
        const rf_finding found = rf_do_item(&args, args.op, item);
        changes += found == RF_FOUND_CHANGE;
        if (found == RF_FOUND_NOT_FINITE && args.findings)
            atomicMax(&args.findings->not_finite, (unsigned long long)(args.items - item));
    }
    changes = rf_warp_sum(changes);
    if (changes && rf_lane_index() == 0)
        atomicAdd(&args.findings->changes, changes);
}
