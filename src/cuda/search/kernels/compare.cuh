/* Pairs that are rounded where they are computed. A group of lanes takes a pair of rows as the
 * caller stored them, and combines their terms as exact/own_terms.h does. The whole block adds up
 * exactly any pair that this leaves open. */
#ifndef RF_CUDA_SEARCH_KERNELS_COMPARE_CUH
#define RF_CUDA_SEARCH_KERNELS_COMPARE_CUH

#include "cuda/search/kernels/refine.cuh"
#include "cuda/search/kernels/sink.cuh"

/* Loads in flight. Only the first attempt on plain rows is worth unrolling. */
template <typename Row, bool DOUBLED> constexpr int RF_DIRECT_LOADS = 1;
template <> constexpr int RF_DIRECT_LOADS<rf_plain_row<float>, false> = 8;
template <> constexpr int RF_DIRECT_LOADS<rf_plain_row<double>, true> = 4;

/* The whole block calls this. Plain totals commute, so all lanes of a group agree on `settled`. */
template <bool DOUBLED>
RF_INLINE rf_rounded rf_combine_pair(const rf_search_params &params, rf_row_indices rows,
                                     rf_metric_traits metric) {
    rf_combined mine = {};
    int64_t terms = 0;
    if (rows.wanted)
        rf_with_rows(params.a.x, params.b.x, [&](auto kind) {
            using Row = typename decltype(kind)::row;
            const rf_row_pair<Row> pair(Row(params.a.x, rows.i), Row(params.b.x, rows.j), true);
            terms = (pair.count >> params.b.lane_bits) + 1;
            rf_read_row<RF_DIRECT_LOADS<Row, DOUBLED>, RF_ROW_AHEAD>(
                params.b, pair, pair.count, pair,
                [&](double2 x) { rf_combine(metric, &mine, x.x, x.y, DOUBLED); });
        });
    const rf_combined all = rf_row_merge(params.b, mine, [&](rf_combined a, rf_combined b) {
        return rf_merge_combined(metric, a, b, DOUBLED);
    });
    return rf_round_combined(metric, all, (double)(terms + params.b.lane_bits), DOUBLED,
                             params.sink.job.type == RF_F64);
}

template <bool DOUBLED>
RF_COLD rf_rounded rf_own_value(const rf_search_params &params, rf_row_indices rows) {
    RF_RETURN_WITH_OWN_TRAITS(params.sink.job.metric, rf_combine_pair<DOUBLED>, params, rows)
    return {};
}

/* The whole block calls this too. Packed rows that are aligned are read a word at a time. */
RF_COLD rf_rounded rf_counted_value(const rf_search_params &params, rf_row_indices rows) {
    const rf_metric_traits metric = rf_traits(params.sink.job.metric);
    using bytes = rf_aligned_row<uint8_t>;
    rf_bit_counts mine = {};
    if (rows.wanted && metric.packed && bytes::suits(params.a.x) && bytes::suits(params.b.x)) {
        const bytes a(params.a.x, rows.i), b(params.b.x, rows.j);
        rf_read_row<4, 0, 4>(
            params.b, b, b.count,
            [&](int64_t col) {
                return uint2{a.load(col), b.load(col)};
            },
            [&](uint2 x) {
                mine = {mine.differing + __popc(x.x ^ x.y), mine.either + __popc(x.x | x.y)};
            });
    } else if (rows.wanted) {
        const rf_row_pair<rf_any_row> pair({params.a.x, rows.i}, {params.b.x, rows.j}, true);
        rf_read_row<2, 0>(params.b, pair, pair.count, pair,
                          [&](double2 x) { rf_count_elements(&mine, metric.packed, x.x, x.y); });
    }
    const rf_bit_counts all = rf_row_merge(params.b, mine, [](rf_bit_counts a, rf_bit_counts b) {
        return rf_bit_counts{a.differing + b.differing, a.either + b.either};
    });
    return {rf_round_bit_counts(metric, all.differing, all.either, params.sink.job.type == RF_F64),
            true};
}

/* The first attempt, under any metric but a plain product. */
RF_INLINE rf_rounded rf_first_value(const rf_search_params &params, rf_row_indices rows) {
    const rf_pairs_job &job = params.sink.job;
    if (rf_counts_bits(job.metric))
        return rf_counted_value(params, rows);
    if (rf_needs_moments(job.metric) && rf_tries_plain_sums({params.a, params.b, params.b, job}))
        return rf_try_moments<false>(params.a, params.b, params.b, job, rows.wanted, rows.i,
                                     rows.j);
    return job.type == RF_F32 ? rf_own_value<false>(params, rows) : rf_rounded{0, !rows.wanted};
}

/* Group g of the block's lanes takes rows_of(g). Whole warps call deliver(has_value, rows, value).
 * If AGAIN, plain sums have failed already, and the metric may be a plain product too. */
template <bool AGAIN, typename Rows, typename Deliver>
RF_INLINE void rf_compare(const rf_search_params &params, Rows rows_of, Deliver deliver) {
    const int group = (int)threadIdx.x >> params.b.lane_bits;
    const rf_row_indices rows = rows_of(group);
    rf_rounded result = {0, !rows.wanted};
    if (!AGAIN)
        result = rf_first_value(params, rows);
    if (rf_any_merging(params.b, !result.settled)) {
        const rf_rounded second =
            rf_follows_from_dot(params.sink.job.metric)
                ? rf_doubled_value(params.a, params.b, params.b, params.sink.job, !result.settled,
                                   rows.i, rows.j)
                : rf_own_value<true>(params, {rows.i, rows.j, !result.settled});
        result = result.settled ? result : second;
    }
    const bool leads = rows.wanted && rf_row_lane(params.b) == 0, open = leads && !result.settled;
    deliver(leads && result.settled, rows, result.value);
    if (!__syncthreads_or(open))
        return;
    for (int other = 0; other < (int)blockDim.x >> params.b.lane_bits; other++)
        if (__syncthreads_or(open && group == other)) {
            const rf_row_indices hard = rows_of(other);
            deliver(threadIdx.x == 0, hard, rf_exact_value(params, hard.i, hard.j));
        }
}

#endif
