/* The epilogue: from an engine's dot product to the sink. An interval test of a dozen operations
 * rounds or rejects nearly every pair. The rest get the full test of exact/pair.h, and are listed
 * as open if that fails too. Rows `i` and `j` count within their panels. */
#ifndef RF_CUDA_SEARCH_KERNELS_SINK_CUH
#define RF_CUDA_SEARCH_KERNELS_SINK_CUH

#include "cuda/runtime/kernels/common.cuh"
#include "cuda/search/kernels/arguments.h"
#include "exact/prefilter.h"

/* ---- The list ---- */

RF_INLINE rf_entry rf_row_cutoff(const rf_cuda_sink &sink, int64_t row) {
    return sink.job.filters.cutoffs ? rf_cutoff_entry(&sink.job, sink.job.first_row + row)
                                    : sink.cutoff;
}

RF_INLINE rf_entry rf_threshold(const rf_cuda_sink &sink, int64_t row) {
    return sink.goal == RF_GOAL_NEAREST ? sink.top_k[(row + 1) * sink.k - 1]
                                        : rf_row_cutoff(sink, row);
}

/* Whether the list has overflowed, or holds too many open pairs. The host will then repeat the
 * launch in another way, so a kernel may stop. */
RF_INLINE bool rf_has_failed(const rf_cuda_sink &sink) {
    const volatile rf_list_counts *counts = sink.counts;
    return ((int64_t)counts->entries > sink.capacity) | ((int64_t)counts->open > sink.open_limit);
}

/* The same for a whole block, which must all ask, and gets one answer. */
RF_INLINE bool rf_launch_failed(const rf_cuda_sink &sink) {
    return __syncthreads_or(threadIdx.x == 0 && rf_has_failed(sink));
}

RF_INLINE uint32_t *rf_row_count(const rf_cuda_sink &sink, int64_t row) {
    return sink.row_counts + (row << sink.spacing_bits);
}

/* Adds `step` to its row's count for each `active` lane, and gives the count that the lane met. The
 * whole warp calls this. Atomics on one address take turns, so lanes with the first one's row share
 * theirs, and so do those with the last one's. */
RF_INLINE uint32_t rf_count_in_row(const rf_cuda_sink &sink, bool active, uint32_t row, int step) {
    const unsigned lanes = __ballot_sync(RF_ALL_LANES, active);
    const uint32_t first = rf_shuffle(row, max(__ffs((int)lanes) - 1, 0)),
                   last = rf_shuffle(row, 31 - __clz((int)(lanes | 1)));
    const unsigned with_first = __ballot_sync(RF_ALL_LANES, active && row == first),
                   with_last = __ballot_sync(RF_ALL_LANES, active && row == last);
    const unsigned own = 1U << rf_lane_index();
    const unsigned sharing = with_first & own ? with_first : with_last & own ? with_last : own;
    const int leader = __ffs((int)sharing) - 1;
    uint32_t met = 0;
    if (active && rf_lane_index() == leader)
        met = atomicAdd(rf_row_count(sink, row), (uint32_t)(step * __popc(sharing)));
    return rf_shuffle(met, leader) + (uint32_t)(step * __popc(sharing & (own - 1)));
}

/* Fills a place that the list's count has given out. The whole warp calls this. */
template <typename Place>
RF_INLINE void rf_put_in_list(const rf_cuda_sink &sink, bool offered, rf_entry entry,
                              Place place_of_lane) {
    const bool counted = offered && sink.goal != RF_GOAL_MATRIX;
    const uint32_t in_row = rf_count_in_row(sink, counted, (uint32_t)rf_entry_row(entry), 1);
    if (const int64_t place = place_of_lane(); offered && place < sink.capacity)
        sink.entries[place] = entry;
    if (counted && in_row == sink.heavy_row)
        atomicAdd(&sink.counts->heavy_rows, 1ULL);
}

/* The whole warp calls this. Both of its atomics are in flight at once. */
RF_INLINE void rf_append(const rf_cuda_sink &sink, bool offered, rf_entry entry) {
    const unsigned lanes = __ballot_sync(RF_ALL_LANES, offered);
    const unsigned open = __ballot_sync(RF_ALL_LANES, offered && entry.tag & RF_TAG_OPEN);
    if (!lanes)
        return;
    unsigned long long first = 0;
    if (rf_lane_index() == 0) {
        if (open)
            atomicAdd(&sink.counts->open, (unsigned long long)__popc(open));
        first = atomicAdd(&sink.counts->entries, (unsigned long long)__popc(lanes));
    }
    rf_put_in_list(sink, offered, entry, [&] {
        return (int64_t)rf_shuffle(first, 0) + __popc(lanes & ((1U << rf_lane_index()) - 1));
    });
}

/* The same for a whole block of RF_PAIRS_THREADS. Atomics on the list's counts take turns, so this
 * is for kernels that do little else. */
RF_INLINE void rf_block_append(const rf_cuda_sink &sink, bool offered, rf_entry entry) {
    __shared__ uint32_t in_warp[RF_PAIRS_THREADS / RF_WARP];
    __shared__ int64_t start;
    const unsigned lanes = __ballot_sync(RF_ALL_LANES, offered);
    if (rf_lane_index() == 0)
        in_warp[rf_warp()] = (uint32_t)__popc(lanes);
    const int open = __syncthreads_count(offered && entry.tag & RF_TAG_OPEN);
    const uint32_t count =
        rf_lane_index() * RF_WARP < RF_PAIRS_THREADS ? in_warp[rf_lane_index()] : 0;
    const uint32_t before = rf_warp_sum(rf_lane_index() < rf_warp() ? count : 0),
                   all = rf_warp_sum(count);
    if (threadIdx.x == 0 && open)
        atomicAdd(&sink.counts->open, (unsigned long long)open);
    if (threadIdx.x == 0 && all)
        start = (int64_t)atomicAdd(&sink.counts->entries, (unsigned long long)all);
    rf_put_in_list(sink, offered, entry, [&] {
        __syncthreads();
        return offered ? start + before + __popc(lanes & ((1U << rf_lane_index()) - 1)) : 0;
    });
}

/* Writes an entry to a bound matrix that holds those. */
RF_INLINE void rf_store_in_bounds(const rf_search_params &params, rf_entry entry) {
    const int64_t place = rf_entry_index(entry) - params.b.first - params.place * RF_TILE;
    rf_bound_entries(&params, rf_entry_row(entry))[place] = entry;
}

/* ---- Which pairs count ---- */

/* The rows of A's panel that row j of B's is to meet: from `begin` up to `end`, but for `except`
 * and those that the job's selection leaves out. A matrix has no selection here. */
struct rf_row_mask {
    const rf_search_params &params;
    int64_t j, begin, end, except;

    __device__ rf_row_mask(const rf_search_params &launch, int64_t row) : params(launch), j(row) {
        const rf_cuda_sink &sink = params.sink;
        const int64_t same = params.b.first + j - params.a.first;
        begin = rf_round_start(&params);
        end = j < params.b.x.rows ? begin + sink.job.row_count : begin;
        if (sink.triangle)
            end = rf_min(end, same + 1);
        except = sink.job.self && sink.goal != RF_GOAL_MATRIX ? same : -1;
    }
    __device__ bool selects(int64_t i) const {
        return rf_is_selected(&params.sink.job.filters, params.a.first + i, params.b.first + j);
    }
    __device__ bool include(int64_t i) const {
        return i >= begin && i < end && i != except && selects(i);
    }
};

/* ---- The matrix ---- */

/* Where the pair of these rows of the whole matrices goes. */
RF_INLINE int64_t rf_matrix_place(const rf_cuda_sink &sink, int64_t row, int64_t col) {
    return (row - sink.job.first_row) * sink.job.stride + col - sink.first_col;
}

RF_INLINE void rf_matrix_store(const rf_cuda_sink &sink, int64_t row, int64_t col, double value) {
    const rf_pairs_job &job = sink.job;
    const double entry = rf_matrix_entry(&job, row, col, value);
    rf_store(job.values, job.type, rf_matrix_place(sink, row, col), entry);
    if (sink.triangle)
        rf_store(job.values, job.type, rf_matrix_place(sink, col, row), entry);
}

/* ---- Values that are rounded already ---- */

/* For an entry of the list that has just been closed. A matrix gets its value. Otherwise a pair
 * that misses its threshold is dropped, by a score of NaN. */
RF_INLINE void rf_act_on_closed(const rf_cuda_sink &sink, rf_entry &entry) {
    const int64_t row = rf_entry_row(entry);
    if (sink.goal == RF_GOAL_MATRIX) {
        rf_matrix_store(sink, sink.job.first_row + row, rf_entry_index(entry),
                        rf_score(sink.job.metric, entry.score));
    } else if (!rf_precedes(entry, rf_threshold(sink, row))) {
        entry.score = rf_nan();
        atomicSub(rf_row_count(sink, row), 1U);
    }
}

/* Rows of the two panels, and whether they are to be compared at all. */
struct rf_row_indices {
    int64_t i, j;
    bool wanted;
};

/* Gives the sink a rounded value from each lane that has one. The whole warp calls this. */
RF_INLINE void rf_deliver(const rf_search_params &params, bool has_value, rf_row_indices rows,
                          double value) {
    const rf_cuda_sink &sink = params.sink;
    const int64_t row = rows.i - rf_round_start(&params);
    const rf_entry entry =
        rf_entry_of(rf_score(sink.job.metric, value), row, params.b.first + rows.j, false);
    if (sink.goal != RF_GOAL_MATRIX)
        rf_append(sink, has_value && rf_precedes(entry, rf_threshold(sink, row)), entry);
    else if (has_value)
        rf_matrix_store(sink, params.a.first + rows.i, params.b.first + rows.j, value);
}

/* ---- The interval test ---- */

constexpr uint32_t RF_OPEN_VALUE = 0x7fffffff; /* a NaN */

/* What an epilogue is compiled for. Normalising and its variants need no code of their own, since
 * they are part of the rows' scales. */
template <rf_term_kind TERM, rf_last_step STEP = RF_STEP_NONE> struct rf_epilogue_kind {
    static constexpr bool DISTANCE = TERM == RF_TERM_SQUARED_DIFFERENCE,
                          ROOT = STEP == RF_STEP_ROOT;

    static __device__ rf_metric_traits traits() {
        return rf_traits_with(TERM, STEP);
    }

    /* The traits of a metric of this kind, as constant as they can be. */
    static __device__ rf_metric_traits traits_of(rf_metric metric) {
        rf_metric_traits kind = traits();
        if (!DISTANCE && rf_normalises(metric)) {
            kind.last_step = RF_STEP_NORMALISE;
            kind.less_means = rf_subtracts_means(metric);
            kind.complement = rf_is_complement(metric);
        }
        return kind;
    }
};

/* Calls `work` with the metric's kind of epilogue. */
template <typename Work> RF_INLINE void rf_with_epilogue_kind(rf_metric metric, Work work) {
    if (rf_takes_root(metric))
        work(rf_epilogue_kind<RF_TERM_SQUARED_DIFFERENCE, RF_STEP_ROOT>());
    else if (rf_squares_differences(metric))
        work(rf_epilogue_kind<RF_TERM_SQUARED_DIFFERENCE>());
    else
        work(rf_epilogue_kind<RF_TERM_PRODUCT>());
}

/* An rf_prefilter_range around a pair's value before any root or change of sign, for one kind of
 * epilogue and one result type. Its ends are NaN if a row is out of range. */
template <typename Kind, bool WIDE> class rf_interval {
    double low, high;

  public:
    rf_interval() = default;

    __device__ rf_interval(double dot, double error, double factors, double a_bias, double b_bias) {
        const rf_range_of_values range =
            rf_prefilter_range(Kind::traits().term, dot, error, factors, a_bias, b_bias);
        low = range.low;
        high = range.high;
    }

    /* The f32 result if both ends round to it, else NaN. */
    __device__ float value(rf_metric metric) const {
        const float least = (float)(Kind::ROOT ? sqrt(low) : low);
        const float most = (float)(Kind::ROOT ? sqrt(high) : high);
        const uint32_t sign = (uint32_t)(!Kind::DISTANCE && rf_is_complement(metric)) << 31;
        return rf_from_bits32(rf_bits32(least) == rf_bits32(most) ? rf_bits32(most) ^ sign
                                                                  : RF_OPEN_VALUE);
    }

    /* The highest score that the pair may have. */
    __device__ double upper_bound(rf_metric metric) const {
        const double most = rf_highest_score(metric), squares = low > 0 ? low : 0;
        const double score = !Kind::DISTANCE ? (high < most ? high : most)
                             : Kind::ROOT    ? -sqrt(squares)
                                             : -squares;
        return WIDE ? score : rf_narrow(score);
    }

    /* The lowest score that it may have, or NaN. */
    __device__ double lower_bound() const {
        const double score = !Kind::DISTANCE ? low : Kind::ROOT ? -sqrt(high) : -high;
        return WIDE ? score : rf_narrow(score);
    }

    /* Whether the pair, with this index in B, is sure to miss the threshold. The bound is never
     * NaN. */
    __device__ bool misses(rf_metric metric, int64_t index, rf_entry threshold) const {
        return !rf_ranks_before(upper_bound(metric), index, threshold.score,
                                rf_entry_index(threshold));
    }
};

/* The error to give the interval of a dot product that is exactly 0. A correlation still rounds. */
RF_INLINE double rf_error_of_zero(rf_metric metric) {
    return rf_subtracts_means(metric) ? RF_INTERVAL_SLACK : 0;
}

/* ---- The full test ---- */

/* The ball around a dot product itself, from that around a scaled one. */
RF_INLINE rf_ball rf_unscaled(rf_ball dot, double powers) {
    return rf_is_nan(powers) ? rf_ball_of(0, 0, rf_infinity())
                             : rf_ball_of(dot.hi * powers, dot.lo * powers, dot.radius * powers);
}

/* Settles or lists the pair of each `active` lane; the whole warp calls this. `dot` is normalised,
 * and `upper_bound` is the highest score that the interval test allowed. */
template <bool WIDE>
RF_INLINE void rf_full_test(const rf_search_params &params, rf_metric_traits traits, bool active,
                            int64_t i, int64_t j, rf_ball dot, double upper_bound) {
    const rf_cuda_sink &sink = params.sink;
    rf_entry entry = {};
    if (active) {
        const rf_rounded result = rf_pair_finish(traits, WIDE, WIDE ? dot : rf_ball_flatten(dot),
                                                 &params.a.summaries[i], &params.b.summaries[j]);
        const int64_t row = i - rf_round_start(&params);
        entry = rf_entry_of(result.settled ? rf_score(sink.job.metric, result.value) : upper_bound,
                            row, params.b.first + j, !result.settled);
        if (sink.goal != RF_GOAL_MATRIX) {
            active = rf_precedes(entry, rf_threshold(sink, row));
        } else if (result.settled) {
            rf_matrix_store(sink, params.a.first + i, params.b.first + j, result.value);
            active = false;
        }
    }
    rf_append(sink, active, entry);
}

#endif
