/* Searching a tree of the rows themselves, a warp for each query.
 *
 * A box stands for the best row that it could hold: its point nearest to the query, with its lowest
 * index. No term of a row in the box is better than that point's, and rounding is monotonic, so the
 * point's rounded value bounds theirs with no margin. Ties and repeats are thus skipped by index.
 * Cosines have no such point, and take the bound of exact/product_gaps.h. */
#include "cuda/search/kernels/tree_walk.cuh"
#include "cuda/search/kernels/warp_sinks.cuh"

/* The query beside a row of the tree. */
struct row_pair {
    const double *query, *row;

    __device__ double2 operator()(int col) const {
        return {query[col], row[col * RF_GROUP]};
    }
};

/* The query beside a box's best point, for a distance or else for a dot product. */
struct box_pair {
    const double *query, *low, *high;
    bool distance;

    __device__ double2 operator()(int col) const {
        const double x = query[col], least = low[col * RF_GROUP], most = high[col * RF_GROUP];
        return {x, distance ? rf_box_clamp(x, least, most) : x < 0 ? least : most};
    }
};

template <> constexpr int RF_COLUMN_BATCH<row_pair> = 4;
template <> constexpr int RF_COLUMN_BATCH<box_pair> = 4;

template <typename Pair> RF_INLINE double gap_as(Pair pair, int cols, rf_metric_traits metric) {
    double gap = 0;
    rf_for_columns<RF_COLUMN_BATCH<Pair>>(
        pair, cols, [&](double x, double y) { gap = rf_box_add_points(metric, gap, x, y); });
    return gap;
}

template <typename Pair> RF_INLINE double gap_of(rf_metric metric, Pair pair, int cols) {
    RF_RETURN_WITH_OWN_TRAITS(metric, gap_as, pair, cols)
    return gap_as(pair, cols, rf_squared_differences());
}

/* A bound on the score that needs no rounding test. */
template <typename Pair>
RF_COLD double rough_score(rf_metric metric, bool wide, Pair pair, int cols) {
    if (!rf_has_box_bound(metric))
        return rf_infinity();
    return -rf_box_least_value(rf_traits(metric), gap_of(metric, pair, cols), cols, wide);
}

/* The pair's score if it is settled, and otherwise a bound on it. An f64 result costs so much that
 * the rough bound is tried first. */
template <typename Pair>
RF_INLINE rf_rounded estimate(rf_metric metric, bool wide, Pair pair, int cols, double threshold) {
    if (wide)
        if (const double most = rough_score(metric, wide, pair, cols); most < threshold)
            return {most, false};
    const rf_rounded value = rf_short_value(metric, wide, pair, cols);
    return {value.settled ? rf_score(metric, value.value) : rough_score(metric, wide, pair, cols),
            value.settled};
}

struct query_row {
    double stored[RF_TREE_COLS], normalised[RF_TREE_COLS];
};

RF_INLINE query_row &warp_query() {
    __shared__ query_row queries[RF_SHORT_WARPS];
    return queries[rf_warp()];
}

/* `metric` and `wide` are the job's, and may be constants. */
template <typename Sink>
RF_INLINE void search(const rf_tree_arguments &args, rf_metric metric, bool wide, int64_t i,
                      Sink &sink) {
    const int cols = (int)args.queries.job.b.cols, col = rf_lane_index();
    const double element = col < cols ? rf_dense_element(args.queries.job.a, i, col) : 0;
    if (!__all_sync(RF_ALL_LANES, rf_is_finite(element)))
        return;
    const bool zero = __all_sync(RF_ALL_LANES, element == 0);
    query_row &query = warp_query();
    __syncwarp();
    query.stored[col] = query.normalised[col] = element;
    __syncwarp();
    if (rf_normalises(metric) && col == 0)
        rf_normalise_row(query.normalised, cols);
    __syncwarp();

    /* Left to itself, nvcc makes these calls, in which the metric is no longer a constant. */
    const auto bound = [&](rf_node box) __attribute__((always_inline)) {
        if (rf_normalises(metric)) {
            const box_pair pair = {query.normalised, box.low, box.high, true};
            return zero ? -(int)rf_is_complement(metric)
                        : rf_direction_bound(metric, gap_as(pair, cols, rf_squared_differences()),
                                             cols, wide);
        }
        const box_pair pair = {query.stored, box.low, box.high, rf_has_box_bound(metric)};
        return estimate(metric, wide, pair, cols, sink.threshold.score).value;
    };
    const auto visit = [&](rf_node node) __attribute__((always_inline)) {
        const row_pair pair = {query.stored, node.low};
        rf_rounded score = {rf_nan(), true};
        if (node.index != RF_NO_ROW_INDEX && sink.wants(node.index))
            score = estimate(metric, wide, pair, cols, sink.threshold.score);
        rf_neighbour row = {score.value, node.index};
        rf_settle_short(args.queries, !score.settled && rf_precedes(row, sink.threshold), pair,
                        cols, row.score);
        sink.take(row);
    };
    rf_walk_tree(args.tree, cols, sink.threshold, bound, visit);
}

RF_INLINE void find_nearest(const rf_tree_arguments &args, bool wide, rf_metric_traits metric) {
    rf_nearest_by_warps(
        args.queries, [&](int64_t i, rf_warp_top_k & sink) __attribute__((always_inline)) {
            search(args, metric.metric, wide, i, sink);
        });
}

/* f32 results have a copy of the search for each metric. */
RF_KERNEL(rf_tree_nearest, RF_SHORT_THREADS, 6, rf_tree_arguments) {
    const rf_pairs_job &job = args.queries.job;
    if (job.type == RF_F64)
        return find_nearest(args, true, rf_traits(job.metric));
    RF_RETURN_WITH_TRAITS(RF_SHORT_FAMILIES, job.metric, find_nearest, args, false)
}

RF_KERNEL(rf_tree_matches, RF_SHORT_THREADS, 6, rf_tree_matches_arguments) {
    const rf_pairs_job &job = args.search.queries.job;
    rf_matches_by_warps(args.params, [&](int64_t i, rf_warp_list &sink) {
        search(args.search, job.metric, job.type == RF_F64, i, sink);
    });
}
