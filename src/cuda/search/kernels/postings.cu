/* Searching very sparse rows in time that follows their products, a warp for each query.
 *
 * The postings of a query's columns name the rows that share one with it. Each lane takes a posting
 * and computes that pair from its two rows, unless they share an earlier column too.
 *
 * All other rows have a product of 0, no bit in common, or a distance that follows from their size:
 * see exact/sizes.h. A tree of the sizes finds the few that count. A box has the least high word
 * and the least low word of its sizes, whose sum is no more than any of them. */
#include "cuda/search/kernels/postings.h"
#include "cuda/search/kernels/refine.cuh"
#include "cuda/search/kernels/terms.cuh"
#include "cuda/search/kernels/tree_walk.cuh"
#include "cuda/search/kernels/warp_sinks.cuh"
#include "exact/sizes.h"

/* As rf_postings_arguments keeps it. */
RF_INLINE rf_ball size_of(rf_metric metric, const rf_any_row &row) {
    rf_ball size = {};
    for (int64_t n = 0; n < row.count; n++) {
        const double x = row.value(n);
        if (!rf_is_finite(x))
            return rf_exactly(rf_nan());
        if (rf_has_box_bound(metric))
            size = rf_join_sizes(rf_traits(metric), size, rf_size_of(rf_traits(metric), x));
        else if (rf_counts_bits(metric) && x != 0)
            size.hi = 1;
    }
    return rf_size_floor(size);
}

/* ---- Indexing, a thread for each row: count, place the terms as index.cu does, then post ---- */

RF_KERNEL(rf_postings_count, RF_PAIRS_THREADS, 1, rf_postings_arguments) {
    const int64_t j = rf_grid_thread();
    if (j >= args.b.x.rows)
        return;
    const rf_any_row row(args.b.x, j);
    const rf_ball size = size_of(args.queries.job.metric, row);
    args.sizes[j * RF_SIZE_WORDS] = size.hi;
    args.sizes[j * RF_SIZE_WORDS + 1] = size.lo;
    for (int64_t n = 0; n < row.count && !rf_is_nan(size.hi); n++)
        if (row.value(n) != 0)
            atomicAdd(&rf_find_term<true>(args.b, 0, row.column(n))->count, 1U);
}

RF_KERNEL(rf_postings_post, RF_PAIRS_THREADS, 1, rf_postings_arguments) {
    const int64_t j = rf_grid_thread();
    if (j >= args.b.x.rows || rf_is_nan(args.sizes[j * RF_SIZE_WORDS]))
        return;
    const rf_any_row row(args.b.x, j);
    for (int64_t n = 0; n < row.count; n++)
        if (row.value(n) != 0)
            args.postings[atomicAdd(&rf_find_term<false>(args.b, 0, row.column(n))->end, 1U)] =
                (uint32_t)j;
}

RF_KERNEL(rf_postings_sample, RF_PAIRS_THREADS, 1, rf_sample_arguments) {
    args.entries[rf_grid_thread()] = rf_sample_entry(&args.x, args.first + rf_grid_thread());
}

/* ---- Searching ---- */

/* Whether row j is nonzero where one of the query's first `count` entries is. */
RF_INLINE bool shares(const rf_any_row &query, int64_t count, const rf_matrix &b, int64_t j) {
    for (int64_t n = 0; n < count; n++)
        if (rf_element(&b, j, query.column(n)) != 0 && query.value(n) != 0)
            return true;
    return false;
}

/* The score of row j, or NaN if it is not `wanted`. The whole warp calls this. */
RF_COLD double score_of(const rf_queries &queries, int64_t i, uint32_t j, bool wanted) {
    const rf_pairs_job &job = queries.job;
    const bool whole = rf_lower_is_nearer(job.metric) || rf_normalises(job.metric);
    const rf_row_pair<rf_any_row> pair({job.a, i}, {job.b, wanted ? j : 0}, whole);
    rf_rounded value = {rf_nan(), true};
    if (wanted)
        value = rf_short_value(job.metric, job.type == RF_F64, pair, (int)pair.count);
    double score = rf_score(job.metric, value.value);
    rf_settle_short(queries, !value.settled, pair, (int)pair.count, score);
    return score;
}

/* The highest score of the query with a row of the node that shares no column with it. */
RF_COLD double disjoint_bound(const rf_pairs_job &job, rf_ball query, double high, double low) {
    if (rf_counts_bits(job.metric))
        return query.hi + high > 0 ? -1 : -0.0;
    if (!rf_has_box_bound(job.metric))
        return rf_is_complement(job.metric) ? -1 : 0;
    const rf_metric_traits metric = rf_traits(job.metric);
    const rf_ball sum = rf_two_sum(high, low), size = sum.hi > 0 ? sum : rf_exactly(0);
    const rf_rounded value = rf_round_sizes(metric, query, size, job.type == RF_F64);
    return -(value.settled ? value.value
                           : rf_box_least_value(metric, rf_disjoint_gap(metric, query.hi, size.hi),
                                                0, job.type == RF_F64));
}

/* Each lane looks up a term, and then the warp takes their postings 32 at a time. */
template <typename Sink>
RF_INLINE void search_postings(const rf_postings_arguments &args, const rf_any_row &query,
                               Sink &sink) {
    for (int64_t first = 0; first < query.count; first += RF_WARP) {
        const int64_t n = first + rf_lane_index();
        const rf_term_slot term = n < query.count && query.value(n) != 0
                                      ? *rf_find_term<false>(args.b, 0, query.column(n))
                                      : rf_term_slot{};
        const uint32_t through = rf_warp_scan(term.count), total = rf_shuffle(through, RF_WARP - 1);
        for (uint32_t done = 0; done < total; done += RF_WARP) {
            const uint32_t place = done + rf_lane_index();
            int owner = 0;
            for (int step = RF_WARP / 2; step > 0; step /= 2)
                owner += rf_shuffle(through, owner + step - 1) <= place ? step : 0;
            const uint32_t posting = rf_shuffle(term.end - through, owner) + place;
            const uint32_t j = place < total ? args.postings[posting] : 0;
            const bool wanted =
                place < total && sink.wants(j) && !shares(query, first + owner, args.b.x, j);
            sink.take({score_of(args.queries, query.row, j, wanted), j});
        }
    }
}

template <typename Sink>
RF_INLINE void search(const rf_postings_arguments &args, int64_t i, Sink &sink) {
    const rf_pairs_job &job = args.queries.job;
    const rf_any_row query(job.a, i);
    const rf_ball size = size_of(job.metric, query);
    if (rf_is_nan(size.hi))
        return;
    search_postings(args, query, sink);
    const auto bound = [&](rf_node node) {
        return disjoint_bound(job, size, node.low[0], node.low[RF_GROUP]);
    };
    const auto visit = [&](rf_node node) {
        const uint32_t j = node.index;
        const bool wanted = j != RF_NO_ROW_INDEX && sink.wants(j) &&
                            rf_precedes({bound(node), j}, sink.threshold) &&
                            !shares(query, query.count, job.b, j);
        if (!rf_has_box_bound(job.metric))
            sink.take({wanted ? bound(node) : rf_nan(), j});
        else if (__any_sync(RF_ALL_LANES, wanted))
            sink.take({score_of(args.queries, i, j, wanted), j});
    };
    rf_walk_tree(args.tree, RF_SIZE_WORDS, sink.threshold, bound, visit);
}

RF_KERNEL(rf_postings_nearest, RF_SHORT_THREADS, 4, rf_postings_arguments) {
    rf_nearest_by_warps(args.queries,
                        [&](int64_t i, rf_warp_top_k &sink) { search(args, i, sink); });
}

RF_KERNEL(rf_postings_matches, RF_SHORT_THREADS, 4, rf_postings_matches_arguments) {
    rf_matches_by_warps(args.params,
                        [&](int64_t i, rf_warp_list &sink) { search(args.search, i, sink); });
}
