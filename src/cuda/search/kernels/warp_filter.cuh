/* A warp's search of a chunk of rows for one query. dp4a bounds each pair by exact/filter.h. Those
 * with about the k best bounds are refined first, and then whatever else still reaches the
 * threshold. That pivot decides only the time. */
#ifndef RF_CUDA_SEARCH_KERNELS_WARP_FILTER_CUH
#define RF_CUDA_SEARCH_KERNELS_WARP_FILTER_CUH

#include "cuda/search/kernels/filter_rows.cuh"
#include "cuda/search/kernels/parts.h"
#include "cuda/search/kernels/pivot.cuh"
#include "cuda/search/kernels/value.cuh"
#include "cuda/search/kernels/warp_sinks.cuh"

struct rf_warp_room {
    float bounds[RF_WARP_CHUNK];
    uint32_t waiting[2 * RF_WARP];              /* rows to be refined */
    uint32_t runs[RF_WARP_CHUNK / RF_RUN_ROWS]; /* the caller's, to list a chunk in */
};
static_assert(sizeof(rf_warp_room) == RF_WARP_ROOM_BYTES);
static_assert(RF_WARP_CHUNK == RF_WARP * 32, "a lane has a bit for each of its pairs");

/* Gives each `active` lane the next free place of a list of `count`, and adds them to it. */
RF_INLINE int rf_next_place(bool active, int &count) {
    const unsigned lanes = __ballot_sync(RF_ALL_LANES, active);
    const int place = count + __popc(lanes & ((1U << rf_lane_index()) - 1));
    count += __popc(lanes);
    return place;
}

/* `Rows` gives the row of B at each place of a chunk, which may be padding of its panel. */
class rf_warp_filter {
    const rf_warp_arguments &args;
    rf_warp_top_k &sink;
    const int64_t i; /* within A's panel */
    const bool masks;

    /* Writes the chunk's bounds, with NaN for pairs that do not count, up to a whole batch. */
    template <typename Rows>
    __device__ __forceinline__ rf_best_two bound(Rows row_at, int count) const {
        constexpr int BATCH = 4;
        const char *query = rf_packed_row(args.format, args.a, i);
        const rf_row_terms own = rf_terms_of(args.a)[i];
        const unsigned pieces = (unsigned)rf_divide_up(args.b.x.cols, RF_CORE_COLS);
        const uint32_t itself = sink.job.self ? (uint32_t)sink.i : RF_NO_ROW_INDEX;
        rf_best_two best;
#pragma unroll 1
        for (int first = rf_lane_index(); first - rf_lane_index() < count;
             first += BATCH * RF_WARP) {
            uint32_t j[BATCH];
            const char *rows[BATCH];
            rf_row_terms terms[BATCH];
            int sums[BATCH] = {};
#pragma unroll
            for (int r = 0; r < BATCH; r++) {
                j[r] = row_at(min(first + r * RF_WARP, count - 1));
                rows[r] = rf_packed_row(args.format, args.b, j[r]);
                terms[r] = rf_terms_of(args.b)[j[r]];
            }
#pragma unroll 2
            for (unsigned piece = 0; piece < pieces; piece++) {
                const int slab = (int)(piece / RF_SLAB_PIECES), n = (int)(piece % RF_SLAB_PIECES);
                const int4 x = rf_packed_piece(query, slab, n);
#pragma unroll
                for (int r = 0; r < BATCH; r++)
                    sums[r] = rf_add_products(sums[r], x, rf_packed_piece(rows[r], slab, n));
            }
            bool counts[BATCH];
#pragma unroll
            for (int r = 0; r < BATCH; r++)
                counts[r] = (first + r * RF_WARP < count) & (j[r] != itself);
            if (masks)
#pragma unroll
                for (int r = 0; r < BATCH; r++)
                    counts[r] = counts[r] && j[r] < args.b.x.rows && sink.wants(j[r]);
#pragma unroll
            for (int r = 0; r < BATCH; r++) {
                const float upper = rf_filter_upper(own, terms[r], sums[r]);
                best.add(room.bounds[first + r * RF_WARP] = counts[r] ? upper : (float)rf_nan());
            }
        }
        return best;
    }

    /* Refines the first `count` waiting rows, at most one for each lane, for the sink. */
    __device__ __forceinline__ void refine(int count) {
        const rf_pairs_job &job = args.queries.job;
        const int lane = rf_lane_index(), bits = args.b.lane_bits;
        rf_rounded mine = {rf_nan(), true};
#pragma unroll 1
        for (int first = 0; first < count; first += RF_WARP >> bits) {
            const int n = first + (lane >> bits),
                      owner = max(lane - first, 0) << bits & (RF_WARP - 1);
            const rf_rounded value = rf_value_of({args.a, args.b, args.b, job}, n < count, i,
                                                 room.waiting[min(n, count - 1)]);
            const rf_rounded moved = {rf_shuffle(value.value, owner),
                                      rf_shuffle((int)value.settled, owner) != 0};
            if (lane >= first && lane < count)
                mine = moved;
        }
        const uint32_t j = room.waiting[min(lane, count - 1)];
        rf_neighbour row = {rf_score(job.metric, mine.value), j};
        rf_settle_short(args.queries, !mine.settled,
                        rf_stored_pair{&job, args.queries.first + i, j}, (int)job.b.cols,
                        row.score);
        sink.take(row);
        follow_threshold();
    }

    __device__ void follow_threshold() {
        const rf_pairs_job &job = args.queries.job;
        min_score =
            rf_filter_min_score(args.frame, job.type, rf_score(job.metric, sink.threshold.score));
    }

    template <typename Rows>
    __device__ __forceinline__ void refine_between(Rows row_at, int rows, float low, float high) {
        const int lane = rf_lane_index();
        uint32_t hits = 0; /* bit n: this lane's nth pair */
#pragma unroll 4
        for (int n = 0; n * RF_WARP < rows; n++)
            hits |= (uint32_t)rf_is_between(room.bounds[n * RF_WARP + lane], low, high) << n;
#pragma unroll 1
        for (int count = 0;;) {
            for (; count < RF_WARP && __any_sync(RF_ALL_LANES, hits); hits &= hits - 1) {
                const int place = max(__ffs((int)hits) - 1, 0) * RF_WARP + lane;
                const bool hit = hits && room.bounds[place] >= min_score;
                if (const int next = rf_next_place(hit, count); hit)
                    room.waiting[next] = row_at(place);
            }
            if (count == 0)
                return;
            __syncwarp();
            refine(min(count, RF_WARP));
            count = max(count - RF_WARP, 0);
            __syncwarp();
            if (lane < count)
                room.waiting[lane] = room.waiting[RF_WARP + lane];
            __syncwarp();
        }
    }

    __device__ rf_warp_room &own_room() const {
        rf_neighbour *end =
            rf_dynamic_shared<rf_neighbour>() + blockDim.x / RF_WARP * (RF_WARP + sink.k);
        return reinterpret_cast<rf_warp_room *>(end)[rf_warp()];
    }

  public:
    rf_warp_room &room;
    float min_score; /* that a pair needs to reach the sink's threshold */

    /* For a row of the job's A. Unless `must_mask`, the selection leaves none of its pairs out. */
    __device__ rf_warp_filter(const rf_warp_arguments &arguments, int64_t row, rf_warp_top_k &top_k,
                              bool must_mask)
        : args(arguments), sink(top_k), i(row - args.queries.first), masks(must_mask),
          room(own_room()) {
        follow_threshold();
    }

    /* Calls take(low, high) for the bounds from the pivot up, and then for any others that count.
     */
    template <typename Take>
    __device__ __forceinline__ void best_first(rf_best_two best, Take take) {
        float low = best.pivot(sink.k + sink.k / 8 + 2), high = (float)rf_nan();
#pragma unroll 1
        for (int pass = 0; pass < 2 && !(min_score >= high); pass++) {
            take(fmaxf(low, min_score), high);
            high = low;
            low = (float)-rf_infinity();
        }
    }

    template <typename Rows> __device__ __forceinline__ void search(Rows row_at, int count) {
        best_first(bound(row_at, count),
                   [&](float low, float high) { refine_between(row_at, count, low, high); });
    }
};

#endif
