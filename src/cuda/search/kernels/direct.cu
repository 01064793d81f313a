/* Metrics with terms of their own, which no matrix product gives. A group of lanes takes a pair of
 * rows as the caller stored them, and combines their terms as exact/own_terms.h does. The whole
 * block adds up exactly any pair that this leaves open, so every value leaves here rounded. */
#include "cuda/search/kernels/refine.cuh"
#include "cuda/search/kernels/sink.cuh"

/* Rows of the two panels, and whether they are to be compared at all. */
struct row_indices {
    int64_t i, j;
    bool wanted;
};

/* Loads in flight. Only the first attempt on plain rows is worth unrolling. */
template <typename Row, bool DOUBLED> constexpr int DIRECT_LOADS = 1;
template <> constexpr int DIRECT_LOADS<rf_plain_row<float>, false> = 8;
template <> constexpr int DIRECT_LOADS<rf_plain_row<double>, true> = 4;

/* The whole block calls this. Plain totals commute, so all lanes of a group agree on `settled`. */
template <bool DOUBLED>
RF_INLINE rf_rounded attempt_as(const rf_search_params &params, row_indices rows,
                                rf_metric_traits metric) {
    rf_combined mine = {};
    int64_t terms = 0;
    if (rows.wanted)
        rf_with_rows(params.a.x, params.b.x, [&](auto kind) {
            using Row = typename decltype(kind)::row;
            const rf_row_pair<Row> pair(Row(params.a.x, rows.i), Row(params.b.x, rows.j), true);
            terms = (pair.count >> params.b.lane_bits) + 1;
            rf_read_row<DIRECT_LOADS<Row, DOUBLED>, RF_ROW_AHEAD>(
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
RF_COLD rf_rounded attempt(const rf_search_params &params, row_indices rows) {
    RF_RETURN_WITH_OWN_TRAITS(params.sink.job.metric, attempt_as<DOUBLED>, params, rows)
    return {};
}

/* Group g of the block's lanes takes rows_of(g). Whole warps call deliver(has_value, rows, value).
 */
template <typename Rows, typename Deliver>
RF_INLINE void compare(const rf_search_params &params, Rows rows_of, Deliver deliver) {
    const int group = (int)threadIdx.x >> params.b.lane_bits;
    const row_indices rows = rows_of(group);
    rf_rounded result = {0, !rows.wanted};
    if (params.sink.job.type == RF_F32)
        result = attempt<false>(params, rows);
    if (rf_any_merging(params.b, !result.settled)) {
        const rf_rounded second = attempt<true>(params, {rows.i, rows.j, !result.settled});
        result = result.settled ? result : second;
    }
    const bool leads = rows.wanted && rf_row_lane(params.b) == 0, open = leads && !result.settled;
    deliver(leads && result.settled, rows, result.value);
    if (!__syncthreads_or(open))
        return;
    for (int other = 0; other < RF_LIST_THREADS >> params.b.lane_bits; other++)
        if (__syncthreads_or(open && group == other)) {
            const row_indices hard = rows_of(other);
            deliver(threadIdx.x == 0, hard, rf_exact_value(params, hard.i, hard.j));
        }
}

/* blockIdx.x counts tiles of B, and y the rows of the round. */
RF_KERNEL(rf_pairs_direct, RF_LIST_THREADS, 4, rf_search_params) {
    const rf_cuda_sink &sink = args.sink;
    const int64_t i = rf_round_start(&args) + blockIdx.y,
                  top = rf_visited_tile(&args, blockIdx.x) * RF_TILE;
    const auto deliver = [&](bool has_value, row_indices rows, double value) {
        const rf_entry entry =
            rf_entry_of(rf_score(sink.job.metric, value), blockIdx.y, args.b.first + rows.j, false);
        if (sink.goal != RF_GOAL_MATRIX)
            rf_append(sink, has_value && rf_precedes(entry, rf_threshold(sink, blockIdx.y)), entry);
        else if (has_value)
            rf_matrix_store(sink, args.a.first + i, args.b.first + rows.j, value);
    };
    if (rf_launch_failed(sink))
        return;
    for (int64_t j = top; j < rf_min(top + RF_TILE, args.b.x.rows);
         j += RF_LIST_THREADS >> args.b.lane_bits)
        compare(
            args,
            [&](int group) {
                return row_indices{i, j + group, rf_row_mask(args, j + group).include(i)};
            },
            deliver);
}

/* A group for each of the job's rows. A panel of one row stands for all. */
RF_KERNEL(rf_pairs_direct_paired, RF_LIST_THREADS, 4, rf_search_params) {
    const rf_pairs_job &job = args.sink.job;
    const int64_t first = (int64_t)blockIdx.x * (RF_LIST_THREADS >> args.b.lane_bits);
    if (rf_faulted(args.status))
        return;
    compare(
        args,
        [&](int group) {
            const int64_t row = first + group;
            return row_indices{args.a.x.rows == 1 ? 0 : row, args.b.x.rows == 1 ? 0 : row,
                               row < job.row_count};
        },
        [&](bool has_value, row_indices rows, double value) {
            if (has_value)
                rf_store(job.values, job.type, rf_max(rows.i, rows.j), value);
        });
}
