/* Searching the tree of tree.h. A warp takes a query, and each lane a node of the group in hand. It
 * goes depth first, best box first, and skips a box that cannot hold a row that precedes the
 * threshold.
 *
 * A box stands for the best row that it could hold: its point nearest to the query, with its lowest
 * index. No term of a row in the box is better than that point's, and rounding is monotonic, so the
 * point's rounded value bounds theirs with no margin. Ties and repeats are thus skipped by index.
 * Cosines have no such point, and take the bound of exact/product_gaps.h. */
#include "cuda/search/kernels/short_rows.cuh"
#include "cuda/search/kernels/sink.cuh"
#include "cuda/search/kernels/tree.h"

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

template <typename Pair> RF_INLINE double gap_as(Pair pair, int cols, rf_metric_traits metric) {
    double gap = 0;
    for (int c = 0; c < cols; c++) {
        const double2 x = pair(c);
        gap = rf_box_add_points(metric, gap, x.x, x.y);
    }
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

/* The lane with the first of the `open` nodes. There must be one. */
RF_INLINE int best_lane(rf_neighbour node, bool open) {
    const uint64_t bits = rf_bits(node.score), key = bits >> 63 ? bits : ~bits ^ (uint64_t)1 << 63;
    const uint32_t words[] = {(uint32_t)(key >> 32), (uint32_t)key, node.index};
#pragma unroll
    for (const uint32_t word : words)
        open &= word == rf_warp_min(open ? word : UINT32_MAX);
    return __ffs((int)__ballot_sync(RF_ALL_LANES, open)) - 1;
}

/* One query's walk. The whole warp calls every method. */
class tree_walk {
    const rf_tree_arguments &args;
    const rf_metric metric;
    const bool wide;
    const int cols;
    rf_tree_scratch &scratch;
    bool finite, zero;

    __device__ __forceinline__ int64_t first_element(uint32_t group) const {
        return (int64_t)group * cols * RF_GROUP + rf_lane_index();
    }

    /* The pair's score if it is settled, and otherwise a bound on it. An f64 result costs so much
     * that the rough bound is tried first. */
    template <typename Pair> __device__ __forceinline__ rf_rounded estimate(Pair pair) const {
        if (wide)
            if (const double most = rough_score(metric, wide, pair, cols); most < threshold.score)
                return {most, false};
        const rf_rounded value = rf_short_value(metric, wide, pair, cols);
        return {value.settled ? rf_score(metric, value.value)
                              : rough_score(metric, wide, pair, cols),
                value.settled};
    }

    /* The best neighbour that this lane's box could hold. It has a NaN score if that is none. */
    __device__ __forceinline__ rf_neighbour bound(int level, uint32_t group) const {
        const rf_tree_level &boxes = args.tree.levels[level];
        const uint32_t index = boxes.index[group * RF_GROUP + rf_lane_index()];
        const int64_t first = first_element(group);
        box_pair pair = {scratch.query, boxes.low + first, boxes.high + first,
                         rf_has_box_bound(metric)};
        if (index == RF_NO_ROW_INDEX)
            return {rf_nan(), index};
        if (!rf_normalises(metric))
            return {estimate(pair).value, index};
        pair.query = scratch.normalised;
        pair.distance = true;
        const double gap = gap_as(pair, cols, rf_squared_differences());
        return {zero ? 0 : rf_cosine_bound(gap, cols, wide), index};
    }

    template <typename Wanted, typename Take>
    __device__ __forceinline__ void visit_rows(uint32_t group, Wanted wanted, Take take) {
        const rf_tree_level &rows = args.tree.levels[0];
        const row_pair pair = {scratch.query, rows.low + first_element(group)};
        rf_neighbour row = {rf_nan(), rows.index[group * RF_GROUP + rf_lane_index()]};
        bool settled = true;
        if (row.index != RF_NO_ROW_INDEX && wanted(row.index)) {
            const rf_rounded score = estimate(pair);
            row.score = score.value;
            settled = score.settled;
        }
        rf_settle_short(args.queries, !settled && rf_precedes(row, threshold), pair, row.score);
        take(row, rf_precedes(row, threshold));
    }

  public:
    rf_neighbour threshold;

    /* For row `i` of the queries. `metric` and `wide` are the job's, and may be constants. */
    __device__ __forceinline__ tree_walk(const rf_tree_arguments &args, rf_metric metric, bool wide,
                                         rf_tree_scratch &scratch, int64_t i)
        : args(args), metric(metric), wide(wide), cols((int)args.queries.job.b.cols),
          scratch(scratch), threshold{args.queries.least_score, RF_NO_ROW_INDEX} {
        const int col = rf_lane_index();
        const double element = col < cols ? rf_dense_element(args.queries.job.a, i, col) : 0;
        __syncwarp();
        scratch.query[col] = scratch.normalised[col] = element;
        finite = __all_sync(RF_ALL_LANES, rf_is_finite(element));
        zero = __all_sync(RF_ALL_LANES, element == 0);
        __syncwarp();
        if (rf_normalises(metric) && col == 0)
            rf_normalise_row(scratch.normalised, cols);
        __syncwarp();
    }

    /* Calls take(row, passes) for each group of rows that is not skipped, which may raise the
     * threshold. Only rows whose index is `wanted` pass. */
    template <typename Wanted, typename Take>
    __device__ __forceinline__ void run(Wanted wanted, Take take) {
        rf_neighbour above[RF_TREE_LEVELS], node = {};
        uint32_t group = 0;
        for (int level = args.tree.top; finite; level--) {
            if (level > 0)
                node = bound(level, group);
            else
                visit_rows(group, wanted, take);
            /* Climb to the nearest group with a box left. `node` is still level 1's after rows. */
            bool open = false;
            while (level == 0 || !__any_sync(RF_ALL_LANES, open = rf_precedes(node, threshold))) {
                if (++level > args.tree.top)
                    return;
                group /= RF_GROUP;
                if (level > 1)
                    node = above[level];
            }
            const int lane = best_lane(node, open);
            if (lane == rf_lane_index())
                node.score = rf_nan();
            if (level > 1)
                above[level] = node;
            group = group * RF_GROUP + lane;
        }
    }
};

/* How many of `count` sorted neighbours precede `x`. */
RF_INLINE int rank_among(const rf_neighbour *sorted, int count, rf_neighbour x) {
    int rank = 0;
    for (int step = count ? 1 << (31 - __clz(count)) : 0; step > 0; step /= 2)
        if (rank + step <= count && rf_precedes(sorted[rank + step - 1], x))
            rank += step;
    return rank;
}

/* Merges the rows of the `lanes` into the `filled` best, of which k are kept. Each old one moves
 * back by the number of new ones that precede it, the last first. */
RF_INLINE void merge(rf_neighbour *best, int filled, int k, rf_neighbour *incoming,
                     rf_neighbour row, unsigned lanes) {
    const int lane = rf_lane_index(), count = __popc(lanes);
    const bool offered = lanes >> lane & 1;
    if (offered)
        incoming[__popc(lanes & ((1U << lane) - 1))] = row;
    __syncwarp();
    int rank = 0;
    for (int n = 0; n < count; n++)
        rank += rf_precedes(incoming[n], row);
    const int place = offered ? rank + rank_among(best, filled, row) : k;
    const int first = (int)rf_warp_min((unsigned)place);
    __syncwarp();
    if (offered)
        incoming[rank] = row;
    __syncwarp();
    for (int end = filled; end > first; end -= RF_WARP) {
        const int from = end - 1 - lane;
        const rf_neighbour old = best[max(from, first)];
        const int to = from + rank_among(incoming, count, old);
        __syncwarp();
        if (from >= first && to < k)
            best[to] = old;
    }
    if (place < k)
        best[place] = row;
    __syncwarp();
}

RF_INLINE void find_nearest(const rf_tree_arguments &args, bool wide, rf_metric_traits metric) {
    const rf_pairs_job &job = args.queries.job;
    const int k = (int)args.queries.k;
    rf_tree_scratch *scratches = rf_dynamic_shared<rf_tree_scratch>(),
                    &scratch = scratches[rf_warp()];
    rf_neighbour *best =
        reinterpret_cast<rf_neighbour *>(scratches + RF_SHORT_WARPS) + rf_warp() * k;
    for (int64_t i = rf_grid_thread() / RF_WARP; i < job.row_count;
         i += rf_grid_threads() / RF_WARP) {
        const uint32_t self = job.self ? (uint32_t)(job.first_row + i) : RF_NO_ROW_INDEX;
        int filled = 0;
        tree_walk walk(args, metric.metric, wide, scratch, i);
        walk.run([&](uint32_t index) { return index != self; },
                 [&](rf_neighbour row, bool passes) {
                     const unsigned lanes = __ballot_sync(RF_ALL_LANES, passes);
                     if (!lanes)
                         return;
                     merge(best, filled, k, scratch.incoming, row, lanes);
                     filled = min(filled + __popc(lanes), k);
                     if (filled == k)
                         walk.threshold = best[k - 1];
                 });
        for (int64_t n = rf_lane_index(); n < job.stride; n += RF_WARP)
            rf_store_neighbour(job, i * job.stride + n,
                               n < filled ? best[n] : rf_neighbour{0, RF_NO_ROW_INDEX});
    }
}

/* f32 results have a copy of the walk for each metric, which then keeps to registers. */
RF_KERNEL(rf_tree_nearest, RF_SHORT_THREADS, 8, rf_tree_arguments) {
    const rf_pairs_job &job = args.queries.job;
    if (job.type == RF_F64)
        return find_nearest(args, true, rf_traits(job.metric));
    RF_RETURN_WITH_TRAITS(job.metric, find_nearest, args, false)
}

/* The launch's tiles are a range of indices, which the tree holds in no order. */
RF_KERNEL(rf_tree_matches, RF_SHORT_THREADS, 8, rf_tree_matches_arguments) {
    const rf_search_params &params = args.params;
    const rf_cuda_sink &sink = params.sink;
    const volatile rf_list_counts *counts = sink.counts;
    for (int64_t i = rf_grid_thread() / RF_WARP; i < sink.job.row_count;
         i += rf_grid_threads() / RF_WARP) {
        if (__any_sync(RF_ALL_LANES, (int64_t)counts->entries > sink.capacity))
            return;
        const int64_t after = sink.triangle ? sink.job.first_row + i + 1 - params.b.first : 0;
        const int64_t begin = rf_max(params.place * RF_TILE, after),
                      end = (params.place + params.places) * RF_TILE;
        tree_walk(args.search, sink.job.metric, sink.job.type == RF_F64,
                  rf_dynamic_shared<rf_tree_scratch>()[rf_warp()], i)
            .run([&](uint32_t index) { return index >= begin && index < end; },
                 [&](rf_neighbour row, bool passes) {
                     rf_append(sink, passes,
                               rf_entry_of(row.score, i, params.b.first + row.index, false));
                 });
    }
}
