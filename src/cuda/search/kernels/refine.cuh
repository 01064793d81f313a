/* Closing open entries, from the rows as the caller stored them.
 *
 * A few lanes take each pair, and add its terms as exact/refine.h does: in f64 if that is likely to
 * do, then in double-double. The rows' summaries bound the error. The whole block adds up exactly
 * any pair that is still open. */
#ifndef RF_CUDA_SEARCH_KERNELS_REFINE_CUH
#define RF_CUDA_SEARCH_KERNELS_REFINE_CUH

#include "cuda/search/kernels/rows.cuh"
#include "exact/own_terms.h"

/* Two rows as `count` pairs of matching elements, in which some may be zeros and either row may
 * come first. Unless `whole`, columns in which one row is zero may be left out. */
template <typename Row> struct rf_row_pair {
    Row lead, other;
    int64_t count;

    __device__ rf_row_pair(const Row &a, const Row &b, bool whole)
        : lead(b.count < a.count ? b : a), other(b.count < a.count ? a : b),
          count(lead.count + (whole && lead.sparse() ? other.count : 0)) {}

    __device__ void prefetch(int64_t n) const {
        lead.prefetch(n);
        other.prefetch(n);
    }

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

/* A lane's sum of so many terms, closed by putting its depth in place of the radius. A squared
 * difference counts as three terms. That covers its own roundings, and the 2 u of it that it adds
 * to the sizes in a low word. */
RF_INLINE rf_ball rf_with_depth(rf_ball sum, bool distance, int64_t terms, int lane_bits) {
    return rf_ball_of(sum.hi, sum.lo, (double)((distance ? 3 * terms : terms) + lane_bits));
}

/* This lane's share of the dot product or squared distance. */
template <bool DOUBLED, typename Row>
RF_INLINE rf_ball rf_partial_sum(const rf_search_params &params, int64_t i, int64_t j) {
    const bool distance = rf_squares_differences(params.sink.job.metric);
    const rf_row_pair<Row> pair(Row(params.a.x, i), Row(params.b.x, j), distance);
    rf_ball sum = {};
    const auto add_all = [&](rf_term_kind term) {
        rf_read_row<RF_ROW_BATCH<Row>, RF_ROW_AHEAD>(
            params.b, pair, pair.count, pair,
            [&](double2 x) { rf_add_term(&sum, term, x.x, x.y, DOUBLED); });
    };
    if (distance)
        add_all(RF_TERM_SQUARED_DIFFERENCE);
    else
        add_all(RF_TERM_PRODUCT);
    return rf_with_depth(sum, distance, (pair.count >> params.b.lane_bits) + 1, params.b.lane_bits);
}

/* The same in plain f64 for aligned rows, whose columns a lane takes four at a time. */
template <bool DISTANCE>
RF_INLINE rf_ball rf_aligned_sum(const rf_search_params &params, int64_t i, int64_t j) {
    struct fours {
        float4 a, b;
    };
    const rf_aligned_row a(params.a.x, i), b(params.b.x, j);
    constexpr rf_term_kind TERM = DISTANCE ? RF_TERM_SQUARED_DIFFERENCE : RF_TERM_PRODUCT;
    rf_ball sum = {};
    rf_read_row<4, RF_ROW_AHEAD, 4>(
        params.b, b, b.count,
        [&](int64_t col) {
            return fours{a.four(col), b.four(col)};
        },
        [&](const fours &x) {
            rf_add_term(&sum, TERM, x.a.x, x.b.x, false);
            rf_add_term(&sum, TERM, x.a.y, x.b.y, false);
            rf_add_term(&sum, TERM, x.a.z, x.b.z, false);
            rf_add_term(&sum, TERM, x.a.w, x.b.w, false);
        });
    return rf_with_depth(sum, DISTANCE, (b.count >> params.b.lane_bits) + 4, params.b.lane_bits);
}

RF_INLINE rf_ball rf_plain_sum(const rf_search_params &params, int64_t i, int64_t j) {
    rf_prefetch(&params.b.summaries[j].inverse_norm);
    rf_prefetch(&params.b.summaries[j].grain);
    if (!rf_aligned_row::suits(params.a.x) || !rf_aligned_row::suits(params.b.x))
        return rf_partial_sum<false, rf_plain_row<float>>(params, i, j);
    return rf_squares_differences(params.sink.job.metric) ? rf_aligned_sum<true>(params, i, j)
                                                          : rf_aligned_sum<false>(params, i, j);
}

/* Rounds a wide ball to f32. Flattening it first would lose one result in 2^27. */
RF_INLINE rf_rounded rf_round_narrow(rf_ball x) {
    const double margin = rf_margin(x.lo, x.radius);
    const float low = (float)rf_round_to_odd(x.hi, x.lo - margin),
                high = (float)rf_round_to_odd(x.hi, x.lo + margin);
    if (margin == 0) /* an exact -0 has become +0 */
        return {(double)high, rf_is_finite(x.hi)};
    return {(double)high, rf_bits32(low) == rf_bits32(high) && rf_is_finite(x.hi + margin)};
}

/* Doubled sums are finished in double-double, and plain ones in f64. */
template <bool DOUBLED>
RF_INLINE rf_rounded rf_round_sum(const rf_pairs_job &job, rf_ball sum, const rf_row_summary &a,
                                  const rf_row_summary &b) {
    const double depth = sum.radius;
    if (rf_is_nan(a.norm + b.norm))
        return {rf_nan(), true};
    if (rf_squares_differences(job.metric)) {
        /* The terms' sizes add up to within 4 u of the sum, and every difference is a multiple of
         * the finer grain. */
        const double grain = fmin(a.grain, b.grain);
        sum.radius = rf_dot_radius(sum.hi, grain * grain, depth, DOUBLED);
        sum = DOUBLED ? rf_ball_normalise(sum) : sum;
        sum = rf_takes_root(job.metric) ? rf_ball_sqrt(sum, DOUBLED) : sum;
    } else {
        sum = rf_pair_ball(rf_traits(job.metric), DOUBLED, rf_pair_dot(sum, &a, &b, depth, DOUBLED),
                           &a, &b);
    }
    return DOUBLED && job.type == RF_F32 ? rf_round_narrow(sum) : rf_ball_round(sum, DOUBLED);
}

/* The value of each `active` group's pair, in its first lane; plain sums commute, so for those in
 * all of its lanes. Threads call this as they do rf_row_merge. */
template <bool DOUBLED>
RF_INLINE rf_rounded rf_try_pair(const rf_search_params &params, bool active, int64_t i,
                                 int64_t j) {
    rf_ball sum = {};
    if (active && DOUBLED)
        sum = rf_with_rows(params.a.x, params.b.x, [&](auto kind) {
            return rf_partial_sum<true, typename decltype(kind)::row>(params, i, j);
        });
    else if (active)
        sum = rf_plain_sum(params, i, j);
    if constexpr (DOUBLED) {
        const double2 total =
            rf_row_merge(params.b, double2{sum.hi, sum.lo}, [](double2 x, double2 y) {
                rf_ball merged = rf_ball_of(x.x, x.y, 0);
                rf_dot_merge(&merged, rf_ball_of(y.x, y.y, 0));
                return double2{merged.hi, merged.lo};
            });
        sum = rf_ball_of(total.x, total.y, sum.radius);
    } else {
        sum.hi = rf_row_merge(params.b, sum.hi, [](double x, double y) { return x + y; });
    }
    return active ? rf_round_sum<DOUBLED>(params.sink.job, sum, params.a.summaries[i],
                                          params.b.summaries[j])
                  : rf_rounded{0, true};
}

/* The whole block calls this, and thread 0 gets the value. */
RF_COLD double rf_exact_value(const rf_search_params &params, int64_t i, int64_t j) {
    __shared__ rf_superacc superacc;
    __shared__ rf_scratch scratch;
    const rf_formula formula = rf_metric_formula(params.sink.job.metric);
    const rf_row_pair<rf_any_row> pair({params.a.x, i}, {params.b.x, j}, true);
    if (threadIdx.x == 0)
        rf_superacc_clear(&superacc, formula);
    __syncthreads();
    for (int64_t first = 0; first < pair.count; first += RF_CARRY_INTERVAL) {
        const int64_t end = rf_min(first + RF_CARRY_INTERVAL, pair.count);
        for (int64_t n = first + threadIdx.x; n < end; n += blockDim.x) {
            const double2 x = pair(n);
            rf_superacc_add_term(&superacc, params.sink.job.metric, x.x, x.y);
        }
        __syncthreads();
        if (threadIdx.x == 0 && end < pair.count)
            rf_superacc_carry(&superacc, formula);
        __syncthreads();
    }
    if (threadIdx.x)
        return 0;
    rf_count_fallbacks(params.status, 1);
    return rf_superacc_round(&superacc, formula, params.sink.job.type, 0, 0, &scratch);
}

/* Closes each open entry that `wanted` picks, and calls `closed` on it in one thread. The whole
 * block calls this, and it ends with a barrier. */
template <typename Wanted, typename Closed>
RF_INLINE void rf_refine_entries(const rf_search_params &params, rf_entry *entries, int count,
                                 Wanted wanted, Closed closed) {
    const rf_pairs_job &job = params.sink.job;
    const auto i_of = [&](rf_entry entry) { return rf_round_start(&params) + rf_entry_row(entry); };
    const auto j_of = [&](rf_entry entry) { return rf_entry_index(entry) - params.b.first; };
    const auto close = [&](rf_entry &entry, double value) {
        entry = {rf_score(job.metric, value), entry.tag ^ RF_TAG_OPEN};
        closed(entry);
    };
    /* The matrix lists only pairs that f64 has failed on. */
    const bool plain_first =
        params.sink.goal != RF_GOAL_MATRIX && rf_are_plain(params.a.x, params.b.x, RF_F32);
    const int bits = params.b.lane_bits, lane = rf_row_lane(params.b);
    bool hard = false; /* such entries are marked by an open NaN */
    for (int first = 0; first < count; first += (int)blockDim.x >> bits) {
        const int n = first + ((int)threadIdx.x >> bits);
        const rf_entry entry = n < count ? entries[n] : rf_entry{};
        const int asked = lane == 0 && entry.tag & RF_TAG_OPEN && wanted(entry);
        const bool active = rf_row_merge(params.b, asked, [](int a, int b) { return a | b; });
        rf_rounded result = {0, !active};
        if (plain_first && rf_any_merging(params.b, active))
            result = rf_try_pair<false>(params, active, i_of(entry), j_of(entry));
        if (rf_any_merging(params.b, !result.settled)) {
            const rf_rounded second =
                rf_try_pair<true>(params, !result.settled, i_of(entry), j_of(entry));
            result = result.settled ? result : second;
        }
        __syncwarp();
        if (!active || lane != 0)
            continue;
        if (result.settled)
            close(entries[n], result.value);
        else
            entries[n].score = rf_nan();
        hard |= !result.settled;
    }
    if (!__syncthreads_or(hard))
        return;
    for (int n = 0; n < count; n++)
        if (const rf_entry entry = entries[n]; entry.tag & RF_TAG_OPEN && rf_is_nan(entry.score)) {
            const double value = rf_exact_value(params, i_of(entry), j_of(entry));
            if (threadIdx.x == 0)
                close(entries[n], value);
        }
    __syncthreads();
}

#endif
