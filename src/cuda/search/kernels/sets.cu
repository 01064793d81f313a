/* The neighbours in the parts of a divided search, a warp for each query. */
#include "cuda/search/kernels/warp_filter.cuh"

/* ---- Many small sets: a query finds its own by its key, and meets only those rows ---- */

/* It has no rows unless it is small. */
RF_INLINE rf_row_list set_of(const rf_sets_arguments &args, int64_t i) {
    const int64_t key = args.work.queries.job.filters.within.a[i];
    const rf_part set = args.sets[rf_warp_search(
        0, args.count - 1, [&](int64_t n) { return args.sets[n].key >= key; })];
    return {args.b_rows, set.b_first, rf_is_small(args.small, set) ? set.b_count : 0};
}

/* Each lane rounds a pair. */
RF_KERNEL(rf_sets_nearest, RF_SHORT_THREADS, 6, rf_sets_arguments) {
    const rf_queries &queries = args.work.queries;
    const rf_pairs_job &job = queries.job;
    const int cols = (int)job.b.cols;
    rf_nearest_by_warps(queries, [&](int64_t i, rf_warp_top_k &sink) {
        const rf_row_list set = set_of(args, sink.i);
        for (int64_t n = rf_lane_index(); n - rf_lane_index() < set.count; n += RF_WARP) {
            const uint32_t j = (uint32_t)rf_listed_row(set, rf_min(n, set.count - 1));
            const rf_stored_pair pair = {&job, i, j};
            rf_rounded value = {rf_nan(), true};
            bool wanted = n < set.count && sink.wants(j);
            rf_for_columns<1>(pair, cols, [&](double x, double y) {
                wanted &= rf_is_finite(x) & rf_is_finite(y);
            });
            if (wanted)
                value = rf_short_value(job.metric, job.type == RF_F64, pair, cols);
            rf_neighbour row = {rf_score(job.metric, value.value), j};
            rf_settle_short(queries, !value.settled, pair, cols, row.score);
            sink.take(row);
        }
    });
}

RF_KERNEL(rf_sets_filtered_nearest, RF_MOST_FILTERING_WARPS *RF_WARP, 1, rf_sets_arguments) {
    rf_filters others = args.work.queries.job.filters;
    others.within = {};
    rf_nearest_by_warps(args.work.queries, [&](int64_t i, rf_warp_top_k &sink) {
        const rf_row_list set = set_of(args, sink.i);
        const uint32_t end = (uint32_t)(set.first + set.count);
        rf_warp_filter filter(args.work, i, sink, rf_has_selection(&others));
#pragma unroll 1
        for (uint32_t first = (uint32_t)set.first; first < end; first += RF_WARP_CHUNK)
            filter.search([&](int n) { return args.b_rows ? args.b_rows[first + n] : first + n; },
                          (int)min(end - first, (uint32_t)RF_WARP_CHUNK));
    });
}

/* ---- One part, with a matrix of maxima: a run whose maximum falls short holds no neighbour ----
 */

/* Searches the runs whose maxima lie between `low` and `high`, a chunk's worth at a time. */
RF_INLINE void search_runs(rf_warp_filter &filter, const float *maxima, int runs, float low,
                           float high) {
    constexpr int BATCH = 4, MOST_RUNS = RF_WARP_CHUNK / RF_RUN_ROWS;
    uint32_t *listed = filter.room.runs;
    const auto maximum = [&](int run) { return run < runs ? maxima[run] : (float)rf_nan(); };
#pragma unroll 1
    for (int first = 0, count = 0; first < runs; count = 0) {
        low = fmaxf(low, filter.min_score);
        while (first < runs && count <= MOST_RUNS - RF_WARP) {
            float batch[BATCH];
#pragma unroll
            for (int n = 0; n < BATCH; n++)
                batch[n] = maximum(first + n * RF_WARP + rf_lane_index());
#pragma unroll
            for (int n = 0; n < BATCH; n++, first += RF_WARP) {
                if (count > MOST_RUNS - RF_WARP)
                    break;
                const bool hit = rf_is_between(batch[n], low, high);
                if (const int place = rf_next_place(hit, count); hit)
                    listed[place] = (uint32_t)(first + rf_lane_index());
            }
        }
        __syncwarp();
        if (count > 0)
            filter.search(
                [&](unsigned n) { return listed[n / RF_RUN_ROWS] * RF_RUN_ROWS + n % RF_RUN_ROWS; },
                count * RF_RUN_ROWS);
        __syncwarp();
    }
}

RF_KERNEL(rf_maxima_nearest, RF_MOST_FILTERING_WARPS *RF_WARP, 1, rf_maxima_arguments) {
    const rf_queries &queries = args.work.queries;
    const int runs = (int)rf_divide_up(queries.job.b.rows, RF_RUN_ROWS);
    rf_nearest_by_warps(queries, [&](int64_t i, rf_warp_top_k &sink) {
        const float *maxima = args.maxima + (i - queries.first) * args.pitch;
        rf_warp_filter filter(args.work, i, sink, rf_has_selection(&queries.job.filters));
        rf_best_two best;
#pragma unroll 4
        for (int run = rf_lane_index(); run < runs; run += RF_WARP)
            best.add(maxima[run]);
        filter.best_first(
            best, [&](float low, float high) { search_runs(filter, maxima, runs, low, high); });
    });
}
