/* An instruction set's table, and the engine that only refines. */
#include "cpu/search/kernels.h"
#include "cpu/search/pairs.h"

/* ---- Pair by pair: for one or two rows, which packing would not repay, or for tiny limits ---- */

static rf_block_shape best_shape(const rf_cpu_plan *plan) {
    (void)plan;
    return (rf_block_shape){16, 1024};
}

static double cost(const rf_cpu_plan *plan) {
    const bool both_csr = rf_is_sparse(&plan->a) && rf_is_sparse(&plan->b);
    return 100 + (both_csr ? 10 * plan->terms : (double)plan->b.cols);
}

static int64_t piece_bytes(const rf_cpu_plan *plan, rf_side side, rf_range rows) {
    (void)plan, (void)side, (void)rows;
    return 0;
}

static int64_t scratch_bytes(const rf_cpu_plan *plan) {
    (void)plan;
    return 0;
}

static void compare(const rf_cpu_plan *plan, const rf_task *task) {
    const rf_range rows = task->block.rows, cols = task->block.cols;
    for (int64_t i = rows.first; i < rows.end; i++) {
        double threshold = rf_first_threshold(plan->sink->job);
        for (int64_t j = cols.first + rf_first_column(plan, i, cols); j < cols.end; j++) {
            const double value = rf_refine(plan, i, j);
            if (plan->every_value || rf_passes(plan->metric, value, threshold))
                threshold = plan->sink->offer(plan->sink, task->worker, i, j, value, j);
            if (plan->mirrored)
                plan->sink->offer(plan->sink, task->worker, j, i, value, i);
        }
    }
}

static const rf_cpu_engine direct = {.least = {1, 1},
                                     .best_shape = best_shape,
                                     .cost = cost,
                                     .piece_bytes = piece_bytes,
                                     .scratch_bytes = scratch_bytes,
                                     .compare = compare};

const struct rf_pairs_kernels RF_ISA(rf_pairs) = {.tiles = &rf_tiles_engine,
                                                  .sparse = &rf_sparse_engine,
                                                  .filter = rf_filter_engine,
                                                  .direct = &direct,
                                                  .nonzeros = rf_nonzeros};
