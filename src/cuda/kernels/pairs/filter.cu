/* The filter on the int8 tensor cores: lists, as open entries, every pair whose upper bound reaches
 * its row's bar. exact/filter.h has the bound, and the integer products are exact.
 *
 * A block takes a strip of 256 rows of A through a run of tiles of B without draining its pipeline,
 * and each of its 8 warps holds 64 x 64 products. Survivors are rare, so a warp queues them in
 * shared memory and lists them in batches. */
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

/* The place holds the row of B's panel, then the row within the strip. */
struct survivor {
    float bound;
    uint32_t place;
};
static_assert((uint64_t)RF_STRIP * RF_MOST_PANEL_ROWS - 1 <= UINT32_MAX);

/* Listing waits on global memory, and the next barrier makes every warp wait with it. So all of
 * them list together, once one has a batch, and a warp lists alone only if its queue is full. */
constexpr int QUEUE = 48, BATCH = 24;

struct alignas(16) filter_row : rf_filter_row {};

struct filter_room {
    static constexpr int TILES = 4; /* copies run up to three tiles ahead of the test */
    filter_row a[RF_STRIP], b[TILES * RF_TILE];
    float thresholds[RF_STRIP];
    survivor queue[WARPS][QUEUE];
};
static_assert(sizeof(filter_room) == RF_FILTER_ROOM_BYTES &&
              sizeof(filter_row) == sizeof(rf_filter_row));

RF_INLINE filter_room &room() {
    return *rf_dynamic_shared<filter_room>();
}

RF_INLINE int64_t strip_start(const rf_scene &scene) {
    return (rf_round_start(&scene) / RF_STRIP + blockIdx.x) * RF_STRIP;
}

/* Of row i of A's panel. Outside the round it is NaN, which nothing reaches. */
RF_INLINE float threshold_of(const rf_filter_arguments &args, int64_t i) {
    const rf_scene &scene = args.scene;
    const rf_pairs_job &job = scene.sink.job;
    const int64_t row = i - rf_round_start(&scene);
    if (row < 0 || row >= job.row_count)
        return (float)rf_nan();
    const rf_entry bar = rf_bar(scene.sink, row);
    double value = rf_score(job.metric, bar.score);
    /* Only place 0 holds tile 0. After it, a tie cannot displace a neighbour from there. */
    if (rf_entry_index(bar) < scene.b.first + (scene.place ? RF_TILE : 0))
        value = rf_next_nearer(job.metric, job.type, value);
    return rf_filter_threshold(args.frame, job.type, value);
}

/* Moves the warp's queue to the list. */
RF_INLINE void list(const rf_filter_arguments &args, int queued) {
    const rf_scene &scene = args.scene;
    const rf_pairs_job &job = scene.sink.job;
    __syncwarp();
#pragma unroll 1
    for (int first = 0; first < queued; first += RF_WARP) {
        const int n = first + rf_lane_index();
        const survivor pair = room().queue[rf_warp()][min(n, queued - 1)];
        const int64_t i = strip_start(scene) + pair.place % RF_STRIP, j = pair.place / RF_STRIP;
        const double promise =
            rf_score(job.metric, rf_filter_promise(args.frame, job.type, pair.bound));
        rf_append(scene.sink, n < queued && rf_partners(scene, j).include(i),
                  rf_entry_of(promise, i - rf_round_start(&scene), scene.b.first + j, true));
    }
    __syncwarp();
}

/* Queues the survivors among one MMA's products, and returns the new length of the queue. `place`
 * is that of this lane's first, and `b` its two rows of B. Not inlined: the test below has it 32
 * times. */
RF_COLD int enqueue(const rf_filter_arguments &args, int queued, int4 products, uint32_t place,
                    int b) {
    const uint32_t a = place % RF_STRIP;
    const int32_t sums[] = {products.x, products.y, products.z, products.w};
    float bounds[4];
    unsigned passed = 0;
#pragma unroll
    for (int e = 0; e < 4; e++) {
        bounds[e] = rf_filter_upper(room().a[a + e / 2 * 8], room().b[b + e % 2], sums[e]);
        passed |= (unsigned)(bounds[e] >= room().thresholds[a + e / 2 * 8]) << e;
    }
    for (unsigned lanes; (lanes = __ballot_sync(RF_ALL_LANES, passed)); passed &= passed - 1) {
        if (queued + __popc(lanes) > QUEUE) {
            list(args, queued);
            queued = 0;
        }
        const bool upper = passed & 3, left = passed & (upper ? 1 : 4);
        const float bound = upper ? (left ? bounds[0] : bounds[1]) : (left ? bounds[2] : bounds[3]);
        if (passed)
            room().queue[rf_warp()][queued + __popc(lanes & ((1U << rf_lane_index()) - 1))] = {
                bound, place + (upper ? 0 : 8) + (left ? 0 : RF_STRIP)};
        queued += __popc(lanes);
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

/* Tests a warp's products with one tile, whose rows are in the room from `b` on. The first pass has
 * no branch, and marks each MMA that may have a survivor. It takes four operations for a product,
 * by giving all of a lane's rows of A the margin of the widest. */
RF_INLINE int test(const rf_filter_arguments &args, int queued, const warp_sums &sums, int b,
                   int tile) {
    const int row = warp_row() + rf_lane_index() / 4, col = warp_col() + rf_lane_index() % 4 * 2;
    float scales[2 * DOWN], thresholds[2 * DOWN], length = 0, residual = 0;
#pragma unroll
    for (int r = 0; r < 2 * DOWN; r++) {
        const filter_row a = room().a[row + r * 8];
        scales[r] = a.scale;
        thresholds[r] = room().thresholds[row + r * 8] - a.bias;
        if (thresholds[r] == thresholds[r]) {
            length = fmaxf(length, a.length);
            residual = fmaxf(residual, a.residual);
        }
    }
    uint32_t marks = 0;
#pragma unroll
    for (int n = 0; n < ACROSS; n++) {
        float scale[2], rest[2];
#pragma unroll
        for (int c = 0; c < 2; c++) {
            const filter_row other = room().b[b + col + n * MMA_COLS + c];
            scale[c] = other.scale;
            rest[c] = fmaf(residual, other.length, fmaf(length, other.residual, other.bias));
        }
#pragma unroll
        for (int m = 0; m < DOWN; m++) {
            bool passes = false;
#pragma unroll
            for (int e = 0; e < 4; e++)
                passes |= fmaf((float)sums[m][n][e] * scales[2 * m + e / 2], scale[e % 2],
                               rest[e % 2]) >= thresholds[2 * m + e / 2];
            marks |= (uint32_t)passes << (n * DOWN + m);
        }
    }
    marks = warp_or(marks);
    const uint32_t place = (uint32_t)(tile * RF_TILE + col) * RF_STRIP + (uint32_t)row;
#pragma unroll
    for (int n = 0; n < ACROSS; n++)
        if (marks >> n * DOWN & ((1U << DOWN) - 1))
#pragma unroll
            for (int m = 0; m < DOWN; m++)
                if (const int32_t *x = sums[m][n]; marks >> (n * DOWN + m) & 1)
                    queued = enqueue(args, queued, {x[0], x[1], x[2], x[3]},
                                     place + (uint32_t)(n * MMA_COLS * RF_STRIP + m * MMA_ROWS),
                                     b + col + n * MMA_COLS);
    return queued;
}

/* Follows rf_visited_tile without dividing. */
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
    if (count <= 0)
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
        rf_copy_block<TERM_BYTES>(
            reinterpret_cast<char *>(&room().b[done++ % filter_room::TILES * RF_TILE]),
            static_cast<const char *>(scene.b.table) + (int64_t)at.tile * TERM_BYTES);
        at.advance();
        slab = 0;
    };
    rf_pipeline<operands, decltype(fetch)> pipeline(rf_dynamic_shared<char>() + sizeof(filter_room),
                                                    args.stages, fetch);
    room().a[threadIdx.x] = static_cast<const filter_row *>(scene.a.table)[top + threadIdx.x];
    room().thresholds[threadIdx.x] = threshold_of(args, top + threadIdx.x);
    if (!pipeline.start(rf_given_up(scene.sink)))
        return;
#pragma unroll 1
    for (int done = 0, queued = 0; done < count; done++, tested.advance()) {
        warp_sums sums = {};
#pragma unroll 1
        for (int slab = 0; slab < args.slabs; slab++)
            pipeline.step(sums);
        queued = test(args, queued, sums, done % filter_room::TILES * RF_TILE, tested.tile);
        if (__syncthreads_or(queued >= BATCH) || done + 1 == count) {
            list(args, queued);
            queued = 0;
        }
    }
}
