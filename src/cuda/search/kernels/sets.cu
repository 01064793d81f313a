/* The neighbours in many small sets. A warp takes a query, finds its set by its key, and goes
 * through that set's rows alone.
 *
 * Short rows are rounded pair by pair, a lane each. Longer ones are first bounded by the int8
 * filter of exact/filter.h, a chunk at a time. The pairs with about the k best bounds are refined
 * first, and then whatever else still reaches the threshold. That pivot decides only the time. */
#include "cuda/search/kernels/filter_rows.cuh"
#include "cuda/search/kernels/parts.h"
#include "cuda/search/kernels/value.cuh"
#include "cuda/search/kernels/warp_sinks.cuh"

/* The rows of B that a query is to meet: none, unless its set is small. */
RF_INLINE rf_row_list set_of(const rf_sets_arguments &args, int64_t i) {
    const int64_t key = args.queries.job.filters.within.a[i];
    const rf_part set = args.sets[rf_warp_search(
        0, args.count - 1, [&](int64_t n) { return args.sets[n].key >= key; })];
    return {args.b_rows, set.b_first, rf_is_small(args.small, set) ? set.b_count : 0};
}

/* Whether the query may have this row of its set. */
RF_INLINE bool may_have(const rf_warp_top_k &sink, uint32_t j) {
    rf_filters others = sink.job.filters;
    others.within = {};
    return !(sink.job.self && j == sink.i) && rf_is_selected(&others, sink.i, j);
}

/* ---- Without the filter ---- */

RF_KERNEL(rf_sets_nearest, RF_SHORT_THREADS, 6, rf_sets_arguments) {
    const rf_pairs_job &job = args.queries.job;
    const int cols = (int)job.b.cols;
    rf_nearest_by_warps(args.queries, [&](int64_t i, rf_warp_top_k &sink) {
        const rf_row_list set = set_of(args, sink.i);
        for (int64_t n = rf_lane_index(); n - rf_lane_index() < set.count; n += RF_WARP) {
            const uint32_t j = (uint32_t)rf_listed_row(set, rf_min(n, set.count - 1));
            const rf_stored_pair pair = {&job, i, j};
            rf_rounded value = {rf_nan(), true};
            bool wanted = n < set.count && may_have(sink, j);
            rf_for_columns<1>(pair, cols, [&](double x, double y) {
                wanted &= rf_is_finite(x) & rf_is_finite(y);
            });
            if (wanted)
                value = rf_short_value(job.metric, job.type == RF_F64, pair, cols);
            rf_neighbour row = {rf_score(job.metric, value.value), j};
            rf_settle_short(args.queries, !value.settled, pair, cols, row.score);
            sink.take(row);
        }
    });
}

/* ---- With the filter ---- */

struct warp_room {
    float bounds[RF_SET_CHUNK];
    uint32_t waiting[2 * RF_WARP]; /* rows to be refined */
};
static_assert(sizeof(warp_room) == RF_SET_ROOM_BYTES);

RF_INLINE warp_room &room_of(const rf_warp_top_k &sink) {
    rf_neighbour *end =
        rf_dynamic_shared<rf_neighbour>() + blockDim.x / RF_WARP * (RF_WARP + sink.k);
    return reinterpret_cast<warp_room *>(end)[rf_warp()];
}

/* Writes the bounds of row i of A's panel with a chunk, and NaN for pairs that do not count, up to
 * a whole warp of them. Gives the lane's best two. */
RF_INLINE float2 bound_chunk(const rf_sets_arguments &args, int64_t i, rf_row_list chunk,
                             const rf_warp_top_k &sink) {
    constexpr int BATCH = 4;
    const char *query = rf_packed_row(args.format, args.a, i);
    const rf_row_terms own = rf_terms_of(args.a)[i];
    const int count = (int)chunk.count, pieces = (int)rf_divide_up(args.b.x.cols, RF_CORE_COLS);
    float2 best = {(float)-rf_infinity(), (float)-rf_infinity()};
#pragma unroll 1
    for (int first = rf_lane_index(); first - rf_lane_index() < count; first += BATCH * RF_WARP) {
        uint32_t j[BATCH];
        const char *rows[BATCH];
        rf_row_terms terms[BATCH];
        int sums[BATCH] = {};
#pragma unroll
        for (int r = 0; r < BATCH; r++) {
            j[r] = (uint32_t)rf_listed_row(chunk, min(first + r * RF_WARP, count - 1));
            rows[r] = rf_packed_row(args.format, args.b, j[r]);
            terms[r] = rf_terms_of(args.b)[j[r]];
        }
#pragma unroll 2
        for (unsigned piece = 0; piece < (unsigned)pieces; piece++) {
            const int slab = (int)(piece / RF_SLAB_PIECES), n = (int)(piece % RF_SLAB_PIECES);
            const int4 x = rf_packed_piece(query, slab, n);
#pragma unroll
            for (int r = 0; r < BATCH; r++)
                sums[r] = rf_add_products(sums[r], x, rf_packed_piece(rows[r], slab, n));
        }
#pragma unroll
        for (int r = 0; r < BATCH; r++) {
            const bool counts = first + r * RF_WARP < count && may_have(sink, j[r]);
            const float bound = counts ? rf_filter_upper(own, terms[r], sums[r]) : (float)rf_nan();
            room_of(sink).bounds[first + r * RF_WARP] = bound;
            if (bound > best.y)
                best = {fmaxf(best.x, bound), fminf(best.x, bound)};
        }
    }
    return best;
}

/* A bound that `wanted` of the lanes' best two reach, and few more. Or else one that all do. */
RF_INLINE float find_pivot(float2 best, int wanted) {
    constexpr int STEPS = 12;
    const auto larger = [](float a, float b) { return fmaxf(a, b); };
    const auto least = [](float x) { return x > -FLT_MAX ? -x : -FLT_MAX; };
    float high = fminf(rf_warp_merge(best.x, larger), FLT_MAX);
    float low = -rf_warp_merge(fmaxf(least(best.x), least(best.y)), larger);
#pragma unroll 1
    for (int step = 0; step < STEPS; step++) {
        const float middle = low / 2 + high / 2;
        const int count = __popc(__ballot_sync(RF_ALL_LANES, best.x >= middle)) +
                          __popc(__ballot_sync(RF_ALL_LANES, best.y >= middle));
        (count >= wanted ? low : high) = middle;
        if (count == wanted)
            break;
    }
    return low;
}

/* Refines the first `count` waiting rows, at most one for each lane, and gives them to the sink. */
RF_INLINE void refine_waiting(const rf_sets_arguments &args, int64_t i, int count,
                              rf_warp_top_k &sink) {
    const rf_pairs_job &job = args.queries.job;
    const int lane = rf_lane_index(), bits = args.b.lane_bits, at_once = RF_WARP >> bits;
    rf_rounded mine = {rf_nan(), true};
#pragma unroll 1
    for (int first = 0; first < count; first += at_once) {
        const int n = first + (lane >> bits), owner = (lane - first) << bits & (RF_WARP - 1);
        const rf_rounded value = rf_value_of({args.a, args.b, args.b, job}, n < count, i,
                                             room_of(sink).waiting[min(n, count - 1)]);
        const rf_rounded moved = {rf_shuffle(value.value, owner),
                                  rf_shuffle((int)value.settled, owner) != 0};
        if (lane >= first && lane < count)
            mine = moved;
    }
    const uint32_t j = room_of(sink).waiting[min(lane, count - 1)];
    rf_neighbour row = {rf_score(job.metric, mine.value), j};
    rf_settle_short(args.queries, !mine.settled, rf_stored_pair{&job, args.queries.first + i, j},
                    (int)job.b.cols, row.score);
    sink.take(row);
}

RF_INLINE float min_score_of(const rf_sets_arguments &args, const rf_warp_top_k &sink) {
    return rf_filter_min_score(args.frame, sink.job.type,
                               rf_score(sink.job.metric, sink.threshold.score));
}

/* Refines the chunk's pairs whose bounds are at least `low` and the minimum score, and not at least
 * `high`. Gives the minimum score after that. */
RF_INLINE float refine_between(const rf_sets_arguments &args, int64_t i, rf_row_list chunk,
                               float low, float high, float min_score, rf_warp_top_k &sink) {
    const int lane = rf_lane_index();
    uint32_t *waiting = room_of(sink).waiting;
    uint32_t hits = 0; /* bit n: this lane's nth pair */
#pragma unroll 4
    for (int n = 0; n * RF_WARP < (int)chunk.count; n++) {
        const float bound = room_of(sink).bounds[n * RF_WARP + lane];
        hits |= (uint32_t)(bound >= fmaxf(low, min_score) && !(bound >= high)) << n;
    }
#pragma unroll 1
    for (int count = 0; count > 0 || __any_sync(RF_ALL_LANES, hits);) {
        for (; count < RF_WARP && __any_sync(RF_ALL_LANES, hits); hits &= hits - 1) {
            const int place = max(__ffs((int)hits) - 1, 0) * RF_WARP + lane;
            const bool hit = hits && room_of(sink).bounds[place] >= min_score;
            const unsigned lanes = __ballot_sync(RF_ALL_LANES, hit);
            if (hit)
                waiting[count + __popc(lanes & ((1U << lane) - 1))] =
                    (uint32_t)rf_listed_row(chunk, place);
            count += __popc(lanes);
        }
        if (count == 0)
            break;
        __syncwarp();
        refine_waiting(args, i, min(count, RF_WARP), sink);
        min_score = min_score_of(args, sink);
        count = max(count - RF_WARP, 0);
        __syncwarp();
        if (lane < count)
            waiting[lane] = waiting[RF_WARP + lane];
        __syncwarp();
    }
    return min_score;
}

RF_KERNEL(rf_sets_filtered_nearest, RF_MOST_SET_WARPS *RF_WARP, 1, rf_sets_arguments) {
    static_assert(RF_SET_CHUNK == RF_WARP * 32, "a lane has a bit for each of its pairs");
    rf_nearest_by_warps(args.queries, [&](int64_t row, rf_warp_top_k &sink) {
        const int64_t i = row - args.queries.first;
        const rf_row_list set = set_of(args, sink.i);
        float min_score = min_score_of(args, sink);
#pragma unroll 1
        for (int64_t done = 0; done < set.count; done += RF_SET_CHUNK) {
            const rf_row_list chunk = {set.rows, set.first + done,
                                       rf_min(set.count - done, RF_SET_CHUNK)};
            const float2 best = bound_chunk(args, i, chunk, sink);
            float low = find_pivot(best, sink.k + sink.k / 8 + 2), high = (float)rf_nan();
#pragma unroll 1
            for (int pass = 0; pass < 2 && !(min_score >= high); pass++) {
                min_score = refine_between(args, i, chunk, low, high, min_score, sink);
                high = low;
                low = (float)-rf_infinity();
            }
        }
    });
}
