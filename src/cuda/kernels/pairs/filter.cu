/* The filter on the int8 tensor cores: lists, as open entries, every pair whose upper bound reaches
 * its row's bar. exact/filter.h has the bound, and the integer products are exact.
 *
 * A block takes a strip of 256 rows of A through a run of tiles of B without draining its pipeline,
 * and each of its 8 warps holds 64 x 64 products. Survivors are rare, so a warp queues them in
 * shared memory and lists them 32 at a time. */
#include "cuda/kernels/pairs/filter.h"
#include "cuda/kernels/pairs/pipeline.cuh"
#include "cuda/kernels/pairs/sink.cuh"

constexpr int WARP_SIDE = 64, WARPS_ACROSS = RF_TILE / WARP_SIDE,
              WARPS = RF_PAIRS_THREADS / RF_WARP;
constexpr int MMA_ROWS = 16, MMA_COLS = 8, MMA_DEPTH = 32, CHUNK = 16;
constexpr int DOWN = WARP_SIDE / MMA_ROWS, ACROSS = WARP_SIDE / MMA_COLS;

using warp_sums = int32_t[DOWN][ACROSS][4];

RF_INLINE int warp_row() {
    return rf_warp() / WARPS_ACROSS * WARP_SIDE;
}

RF_INLINE int warp_col() {
    return rf_warp() % WARPS_ACROSS * WARP_SIDE;
}

struct operands {
    static constexpr int STAGE_BYTES = RF_FILTER_STAGE_BYTES, GROUPS = RF_SLAB_COLS / MMA_DEPTH;
    uint32_t a[DOWN][4], b[ACROSS / 2][4];

    __device__ void load(const char *stage, int group) {
        const int lane = rf_lane_index();
        const char *chunks = stage + group * MMA_DEPTH * RF_TILE;
        const char *left = chunks + warp_row() / RF_TILE * RF_SLAB_BYTES +
                           (lane / 16 * RF_TILE + warp_row() % RF_TILE + lane % 16) * CHUNK;
        const char *right =
            chunks + 2 * RF_SLAB_BYTES +
            (lane / 8 % 2 * RF_TILE + warp_col() + lane / 16 * 8 + lane % 8) * CHUNK;
#pragma unroll
        for (int m = 0; m < DOWN; m++) {
            rf_load_matrices(a[m], left + m * MMA_ROWS * CHUNK);
            rf_load_matrices(b[m], right + m * MMA_ROWS * CHUNK);
        }
    }

    __device__ void multiply(warp_sums &sums) const {
#pragma unroll
        for (int m = 0; m < DOWN; m++)
#pragma unroll
            for (int n = 0; n < ACROSS; n++)
                rf_mma_s8(sums[m][n], a[m], {b[n / 2][n % 2 * 2], b[n / 2][n % 2 * 2 + 1]});
    }
};

/* Its bound lacks the bias of A's row. The place holds that row, then the row of B's panel. */
struct survivor {
    float bound;
    uint32_t place;
};
static_assert((uint64_t)RF_STRIP * RF_MOST_PANEL_ROWS - 1 <= UINT32_MAX);

struct filter_room {
    /* Copies run up to three tiles ahead of the test. */
    static constexpr int TILES = 4;
    /* Scale, length, residual and bias; for A, the bias has been taken from the threshold. */
    float4 a[RF_STRIP], b[TILES][RF_TILE];
    survivor queue[WARPS][2 * RF_WARP];
};
static_assert(sizeof(filter_room) == RF_FILTER_ROOM_BYTES &&
              sizeof(rf_filter_row) == sizeof(float4));

RF_INLINE filter_room &room() {
    return *rf_dynamic_shared<filter_room>();
}

RF_INLINE int64_t strip_start(const rf_scene &scene) {
    return (rf_round_start(&scene) / RF_STRIP + blockIdx.x) * RF_STRIP;
}

/* What row i of A's panel brings to the test. Outside the round, a threshold that nothing passes.
 */
RF_INLINE float4 row_terms(const rf_filter_arguments &args, int64_t i) {
    const rf_scene &scene = args.scene;
    const rf_pairs_job &job = scene.sink.job;
    const rf_filter_row a = static_cast<const rf_filter_row *>(scene.a.table)[i];
    const int64_t row = i - rf_round_start(&scene);
    if (row < 0 || row >= job.row_count)
        return {a.scale, a.length, a.residual, (float)rf_nan()};
    const rf_entry bar = rf_bar(scene.sink, row);
    double value = rf_score(job.metric, bar.score);
    /* Only place 0 holds tile 0. After it, a tie cannot displace a neighbour from there. */
    if (rf_entry_index(bar) < scene.b.first + (scene.place ? RF_TILE : 0))
        value = rf_next_nearer(job.metric, job.type, value);
    return {a.scale, a.length, a.residual,
            rf_filter_threshold(args.frame, job.type, value) - a.bias};
}

/* Lists up to 32 survivors. */
RF_INLINE void list(const rf_filter_arguments &args, const survivor *queue, int count) {
    const rf_scene &scene = args.scene;
    const rf_pairs_job &job = scene.sink.job;
    __syncwarp();
    bool offered = rf_lane_index() < count;
    rf_entry entry = {};
    if (offered) {
        const survivor pair = queue[rf_lane_index()];
        const int64_t i = strip_start(scene) + pair.place % RF_STRIP, j = pair.place / RF_STRIP;
        const float bound = pair.bound + static_cast<const rf_filter_row *>(scene.a.table)[i].bias;
        entry = rf_entry_of(rf_score(job.metric, rf_filter_promise(args.frame, job.type, bound)),
                            i - rf_round_start(&scene), scene.b.first + j, true);
        offered = rf_partners(scene, j).include(i);
    }
    rf_append(scene.sink, offered, entry);
    __syncwarp();
}

/* Queues the survivors among one MMA's bounds, and returns the new length of the queue. `place` is
 * that of this lane's first. Not inlined, because the test below has it 32 times. */
RF_COLD int enqueue(const rf_filter_arguments &args, int queued, float4 bounds, uint32_t place) {
    survivor *queue = room().queue[rf_warp()];
#pragma unroll 1
    for (uint32_t e = 0; e < 4; e++) {
        const survivor pair = {bounds.x, place + e / 2 * 8 + e % 2 * RF_STRIP};
        bounds = {bounds.y, bounds.z, bounds.w, 0};
        const bool passes = pair.bound >= room().a[pair.place % RF_STRIP].w;
        const unsigned lanes = __ballot_sync(RF_ALL_LANES, passes);
        if (passes)
            queue[queued + __popc(lanes & ((1U << rf_lane_index()) - 1))] = pair;
        queued += __popc(lanes);
        if (queued >= RF_WARP) {
            queued -= RF_WARP;
            list(args, queue + queued, RF_WARP);
        }
    }
    return queued;
}

RF_INLINE uint32_t warp_or(uint32_t bits) {
#if __CUDA_ARCH__ >= 800
    return __reduce_or_sync(RF_ALL_LANES, bits);
#else
    return rf_warp_merge(bits, [](uint32_t a, uint32_t b) { return a | b; });
#endif
}

/* Tests a warp's products with one tile. The first pass has no branch, and marks each MMA that has
 * a survivor. */
RF_INLINE int test(const rf_filter_arguments &args, int queued, const warp_sums &sums,
                   const float4 *tile_terms, int64_t tile) {
    const int row = warp_row() + rf_lane_index() / 4, col = warp_col() + rf_lane_index() % 4 * 2;
    float4 a[DOWN][2];
#pragma unroll
    for (int m = 0; m < 2 * DOWN; m++)
        a[m / 2][m % 2] = room().a[row + m * 8];
    float bounds[DOWN][ACROSS][4];
    uint32_t marks = 0;
#pragma unroll
    for (int n = 0; n < ACROSS; n++) {
        const float4 b[2] = {tile_terms[col + n * MMA_COLS], tile_terms[col + n * MMA_COLS + 1]};
#pragma unroll
        for (int m = 0; m < DOWN; m++) {
            bool passes = false;
#pragma unroll
            for (int e = 0; e < 4; e++) {
                const float4 &x = a[m][e / 2], &y = b[e % 2];
                const float rest = fmaf(x.z, y.y, fmaf(x.y, y.z, y.w));
                bounds[m][n][e] = fmaf((float)sums[m][n][e] * x.x, y.x, rest);
                passes |= bounds[m][n][e] >= x.w;
            }
            marks |= (uint32_t)passes << (n * DOWN + m);
        }
    }
    marks = warp_or(marks);
    const uint32_t place = (uint32_t)((tile * RF_TILE + col) * RF_STRIP + row);
#pragma unroll
    for (int n = 0; n < ACROSS; n++)
        if (marks >> n * DOWN & ((1U << DOWN) - 1))
#pragma unroll
            for (int m = 0; m < DOWN; m++)
                if (const float *x = bounds[m][n]; marks >> (n * DOWN + m) & 1)
                    queued = enqueue(args, queued, {x[0], x[1], x[2], x[3]},
                                     place + (uint32_t)(n * MMA_COLS * RF_STRIP + m * MMA_ROWS));
    return queued;
}

/* Walks a run of tiles, slab by slab. */
struct cursor {
    int tile, leap, tiles;

    __device__ void advance() {
        tile += tile + leap < tiles ? leap : leap - tiles;
    }
};

RF_KERNEL(rf_pairs_filter, RF_PAIRS_THREADS, 1, rf_filter_arguments) {
    const rf_scene &scene = args.scene;
    const int64_t top = strip_start(scene), run_start = (int64_t)blockIdx.y * args.run;
    const int64_t first = rf_max(run_start, rf_first_needed(&scene, top));
    const int count = (int)(rf_min(run_start + args.run, scene.places) - first);
    if (count <= 0 || rf_given_up(scene.sink))
        return;

    cursor tested = {(int)rf_visited_tile(&scene, first), (int)scene.leap, (int)scene.tiles};
    const int64_t tile_bytes = (int64_t)args.slabs * RF_SLAB_BYTES;
    const char *strip = static_cast<const char *>(scene.a.packed) + top / RF_TILE * tile_bytes;
    auto fetch = [&, at = tested, done = 0, slab = 0](char *stage) mutable {
        if (done == count)
            return;
        const int64_t offset = (int64_t)slab * RF_SLAB_BYTES;
        rf_copy_block<RF_SLAB_BYTES>(stage, strip + offset);
        rf_copy_block<RF_SLAB_BYTES>(stage + RF_SLAB_BYTES, strip + tile_bytes + offset);
        rf_copy_block<RF_SLAB_BYTES>(stage + 2 * RF_SLAB_BYTES,
                                     static_cast<const char *>(scene.b.packed) +
                                         at.tile * tile_bytes + offset);
        if (++slab < args.slabs)
            return;
        constexpr int TERM_BYTES = RF_TILE * sizeof(rf_filter_row);
        rf_copy_block<TERM_BYTES>(reinterpret_cast<char *>(room().b[done++ % filter_room::TILES]),
                                  static_cast<const char *>(scene.b.table) +
                                      (int64_t)at.tile * TERM_BYTES);
        at.advance();
        slab = 0;
    };
    room().a[threadIdx.x] = row_terms(args, top + threadIdx.x);
    rf_pipeline<operands, decltype(fetch)> pipeline(rf_dynamic_shared<char>() + sizeof(filter_room),
                                                    args.stages, fetch);
    int queued = 0;
#pragma unroll 1
    for (int done = 0; done < count; done++, tested.advance()) {
        warp_sums sums = {};
#pragma unroll 1
        for (int slab = 0; slab < args.slabs; slab++)
            pipeline.step(sums);
        queued = test(args, queued, sums, room().b[done % filter_room::TILES], tested.tile);
    }
    list(args, room().queue[rf_warp()], queued);
}
