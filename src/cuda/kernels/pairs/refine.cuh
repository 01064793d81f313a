/* Closing open entries, from the rows as the caller stored them.
 *
 * A few lanes take each pair in double-double, with the bound of exact/pair.h; distances go by
 * differences, so they do not cancel. What that leaves open, the whole block adds up exactly. */
#ifndef RF_CUDA_KERNELS_PAIRS_REFINE_CUH
#define RF_CUDA_KERNELS_PAIRS_REFINE_CUH

#include "cuda/kernels/pairs/rows.cuh"
#include "exact/tally.h"

/* Two rows as `count` pairs of matching elements, in which some may be zeros and either row may
 * come first. Unless `whole`, columns in which one row is zero may be left out. */
template <typename Row> struct rf_row_pair {
    Row lead, other;
    int64_t count;

    __device__ rf_row_pair(const Row &a, const Row &b, bool whole)
        : lead(b.count < a.count ? b : a), other(b.count < a.count ? a : b),
          count(lead.count + (whole && lead.sparse() ? other.count : 0)) {}

    __device__ double2 operator()(int64_t n) const {
        if (!lead.sparse())
            return {lead.value(n), other.at(n)};
        if (n < lead.count) {
            const double x = lead.value(n);
            return {x, x != 0 ? other.at(lead.column(n)) : 0};
        }
        n -= lead.count;
        return {0, lead.at(other.column(n)) != 0 ? 0 : other.value(n)};
    }
};

/* Adds (x - y)^2 in up to three terms. */
RF_INLINE void rf_add_squared_difference(rf_ball &sum, double2 pair) {
    const rf_ball difference = rf_two_sum(pair.x, -pair.y);
    rf_dot_add(&sum, difference.hi, difference.hi);
    if (difference.lo != 0) {
        rf_dot_add(&sum, 2 * difference.hi, difference.lo);
        rf_dot_add(&sum, difference.lo, difference.lo);
    }
}

/* This lane's share of the dot product or squared distance, with its depth in place of a radius. */
template <typename Row>
RF_INLINE rf_ball rf_partial_sum(const rf_scene &scene, int64_t i, int64_t j) {
    const bool distance = rf_is_distance(scene.sink.job.metric);
    const rf_row_pair<Row> pair(Row(scene.a.x, i), Row(scene.b.x, j), distance);
    const int lanes = scene.b.lanes, lane = rf_lane_index() % lanes;
    rf_ball sum = rf_ball_of(0, 0, (double)(3 * (pair.count / lanes + 1) + lanes));
    if (distance)
        rf_walk<RF_ROW_BATCH<Row>>(lane, pair.count, lanes, pair,
                                   [&](double2 x) { rf_add_squared_difference(sum, x); });
    else
        rf_walk<RF_ROW_BATCH<Row>>(lane, pair.count, lanes, pair,
                                   [&](double2 x) { rf_dot_add(&sum, x.x, x.y); });
    return sum;
}

template <bool WIDE>
RF_INLINE rf_rounded rf_round_sum(rf_metric metric, rf_ball sum, double depth,
                                  const rf_row_summary *a, const rf_row_summary *b) {
    if (!rf_is_distance(metric)) {
        sum = rf_pair_dot(sum, a, b, depth, true);
        return rf_pair_finish(metric, WIDE, WIDE ? sum : rf_ball_flatten(sum), a, b);
    }
    if (rf_is_nan(a->norm + b->norm))
        return {rf_nan(), true};
    /* The terms' sizes add up to within 4 u of the sum, and every difference is a multiple of the
     * finer grain. */
    const double grain = fmin(a->grain, b->grain);
    sum.radius = rf_dot_radius(sum.hi, grain * grain, depth, true);
    sum = rf_ball_normalise(sum);
    sum = WIDE ? sum : rf_ball_flatten(sum);
    return rf_ball_round(metric == RF_EUCLIDEAN ? rf_ball_sqrt(sum, WIDE) : sum, WIDE);
}

/* The whole block calls this, and thread 0 gets the value. */
RF_COLD double rf_exact_value(const rf_scene &scene, int64_t i, int64_t j) {
    __shared__ rf_tally tally;
    __shared__ rf_scratch scratch;
    const rf_formula formula = rf_metric_formula(scene.sink.job.metric);
    const rf_row_pair<rf_any_row> pair({scene.a.x, i}, {scene.b.x, j}, true);
    if (threadIdx.x == 0)
        rf_tally_clear(&tally, formula);
    __syncthreads();
    for (int64_t first = 0; first < pair.count; first += RF_CARRY_INTERVAL) {
        rf_walk<1>(first + threadIdx.x, rf_min(first + RF_CARRY_INTERVAL, pair.count),
                   RF_LIST_THREADS, pair,
                   [&](double2 x) { rf_tally_add_pair(&tally, formula, x.x, x.y); });
        __syncthreads();
        if (threadIdx.x == 0 && first + RF_CARRY_INTERVAL < pair.count)
            rf_tally_carry(&tally, formula);
        __syncthreads();
    }
    if (threadIdx.x)
        return 0;
    rf_count_fallbacks(scene.status, 1);
    return rf_tally_round(&tally, formula, scene.sink.job.type, 0, 0, &scratch);
}

/* Closes each open entry that `wanted` picks, and calls `closed` on it in one thread. The whole
 * block calls this, and it ends with a barrier. */
template <typename Wanted, typename Closed>
RF_INLINE void rf_refine(const rf_scene &scene, rf_entry *entries, int64_t count, Wanted wanted,
                         Closed closed) {
    const rf_pairs_job &job = scene.sink.job;
    const auto i_of = [&](rf_entry entry) { return rf_round_start(&scene) + rf_entry_row(entry); };
    const auto j_of = [&](rf_entry entry) { return rf_entry_index(entry) - scene.b.first; };
    const auto close = [&](rf_entry &entry, double value) {
        entry = {rf_score(job.metric, value), entry.tag ^ RF_TAG_OPEN};
        closed(entry);
    };
    const int lanes = scene.b.lanes, leader = rf_lane_index() / lanes * lanes;
    bool hard = false; /* such entries are marked by an open NaN */
    for (int64_t first = 0; first < count; first += RF_LIST_THREADS / lanes) {
        const int64_t n = first + (int)threadIdx.x / lanes;
        const rf_entry entry = n < count ? entries[n] : rf_entry{};
        const bool active = rf_shuffle<int>(entry.tag & RF_TAG_OPEN && wanted(entry), leader);
        if (!__any_sync(RF_ALL_LANES, active))
            continue;
        const int64_t i = i_of(entry), j = j_of(entry);
        rf_ball sum = {};
        if (active)
            sum = rf_with_rows(scene.a.x, scene.b.x, [&](auto kind) {
                return rf_partial_sum<typename decltype(kind)::row>(scene, i, j);
            });
        const double depth = sum.radius;
        for (int bits = lanes / 2; bits > 0; bits /= 2)
            rf_dot_merge(&sum,
                         rf_ball_of(rf_shuffle_xor(sum.hi, bits), rf_shuffle_xor(sum.lo, bits), 0));
        __syncwarp();
        if (!active || rf_lane_index() != leader)
            continue;
        const rf_row_summary *a = &scene.a.summaries[i], *b = &scene.b.summaries[j];
        const rf_rounded result = job.type == RF_F64
                                      ? rf_round_sum<true>(job.metric, sum, depth, a, b)
                                      : rf_round_sum<false>(job.metric, sum, depth, a, b);
        if (result.settled)
            close(entries[n], result.value);
        else
            entries[n].score = rf_nan();
        hard |= !result.settled;
    }
    if (!__syncthreads_or(hard))
        return;
    for (int64_t n = 0; n < count; n++)
        if (const rf_entry entry = entries[n]; entry.tag & RF_TAG_OPEN && rf_is_nan(entry.score)) {
            const double value = rf_exact_value(scene, i_of(entry), j_of(entry));
            if (threadIdx.x == 0)
                close(entries[n], value);
        }
    __syncthreads();
}

#endif
