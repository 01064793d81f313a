/* Weighted means of ragged segments and of CSR. exact/weighted.h has the terms and their bounds.
 *
 * A group of lanes takes a segment. One that is far too long for the group is left to the exact
 * pass, which shares it among many warps. */
#include "cuda/reduce/kernels/cells.cuh"
#include "cuda/reduce/kernels/results.cuh"
#include "cuda/reduce/kernels/terms.cuh"

constexpr int MOST_TERMS = 1024; /* for a lane */

RF_INLINE rf_weighted_sums merge_lanes(rf_weighted_sums sums, int lanes) {
    const auto merge = [](rf_weighted_sums a, rf_weighted_sums b) {
        return rf_merge_weighted(a, b);
    };
    return rf_warp_merge(sums, merge, lanes);
}

/* Adds up the denominator that all segments share. */
RF_KERNEL(rf_sum_weights, RF_PLAIN_THREADS, 2, rf_weights_arguments) {
    const rf_matrix &weights = args.weights;
    const int64_t count = rf_denominator_terms(&weights, 0, weights.cols);
    rf_weighted_sums sums = {};
    for (int64_t k = rf_grid_thread(); k < count; k += rf_grid_threads())
        rf_add_weighted(&sums, rf_denominator_term(&weights, 0, weights.cols, k));
    sums = merge_lanes(sums, RF_WARP);
    if (rf_lane_index() == 0)
        add_weighted(*args.denominator, sums);
}

/* weighted_term, without a call, for the usual segments. */
RF_INLINE rf_weighted_term straight_term(const rf_fold_task &task, const Terms &terms, int64_t k) {
    return rf_weigh(rf_load_term(task.a.data, task.a.type, terms.a.first + k * terms.a.step),
                    rf_load_term(task.b.data, task.b.type, terms.b.first + k * terms.b.step),
                    task.skip_nan, false);
}

RF_KERNEL(rf_weigh_segments, RF_PLAIN_THREADS, 3, rf_weights_arguments) {
    const rf_fold_task &task = args.task;
    const int lanes = 1 << args.lane_bits, rank = rf_lane_index() & (lanes - 1);
    const int64_t segment = rf_grid_thread() >> args.lane_bits;
    if (is_unsafe(task))
        return;
    const bool active = segment < task.segments.count;
    const Terms terms = active ? terms_of(task, segment) : Terms{};
    const int64_t count = args.denominator ? terms.a.count : terms.count;
    const bool too_long = count > MOST_TERMS * lanes;
    rf_weighted_sums sums = {};
    const bool straight = !rf_is_sparse(&task.a) && terms.a.straight && terms.b.straight;
    for (int64_t k = rank; !too_long && k < count; k += lanes)
        rf_add_weighted(&sums,
                        straight ? straight_term(task, terms, k) : weighted_term(task, terms, k));
    sums = merge_lanes(sums, lanes);
    if (!active || rank != 0)
        return;
    if (args.denominator)
        sums = rf_merge_weighted(sums, weighted_sums_of(*args.denominator));
    store_or_defer(task, segment, too_long ? rf_rounded{} : rf_round_weighted(task.result, sums),
                   terms.count);
}
