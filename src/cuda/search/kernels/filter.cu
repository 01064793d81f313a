/* The filter on the int8 tensor cores: lists, as open entries, every pair whose upper bound reaches
 * its row's threshold, or writes all bounds to the bound matrix. exact/filter.h has the bound, and
 * the integer products are exact. The fine filter has two planes a row and takes three of their
 * products.
 *
 * A block takes a strip of 256 rows of A through a run of tiles of B without draining its pipeline,
 * and each of its 8 warps holds 64 x 64 products. Survivors are rare, so a warp queues them in
 * shared memory and lists them in batches. */
#include "cuda/gemm/mma.cuh"
#include "cuda/search/kernels/candidates.cuh"
#include "cuda/search/kernels/filter.h"

constexpr int WARPS = RF_PAIRS_THREADS / RF_WARP, DOWN = RF_MMA_DOWN, ACROSS = RF_MMA_ACROSS;

/* A is the M side. A stage holds its two tiles and then B's, as filter.h lays tiles out. */
struct filter_layout {
    static constexpr bool SIGNED = true;
    static constexpr int FRAGMENT_BYTES = RF_MMA_ROWS * RF_CORE_COLS,
                         GROUP_BYTES = RF_MMA_DEPTH * RF_TILE;

    static __device__ const char *m_side(const char *stage, int row, int core) {
        return stage + rf_warp_a_row() / RF_TILE * RF_TILE_SLAB_BYTES +
               (core * RF_TILE + rf_warp_a_row() % RF_TILE + row) * RF_CORE_COLS;
    }
    static __device__ const char *n_side(const char *stage, int row, int core) {
        return stage + RF_STRIP_SLAB_BYTES +
               (core * RF_TILE + rf_warp_b_row() + row) * RF_CORE_COLS;
    }
};

/* `place` is the row of B's panel times RF_STRIP, plus the row within the strip. */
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
    float min_scores[RF_STRIP];
    survivor queue[WARPS][QUEUE];

    /* Where in `b` the tile is that has this many left to go. */
    static __device__ int place_of(int left) {
        return (left & (TILES - 1)) * RF_TILE;
    }
};
static_assert(sizeof(filter_room) == RF_FILTER_ROOM_BYTES &&
              sizeof(filter_row) == sizeof(rf_filter_row));

RF_INLINE filter_room &room() {
    return *rf_dynamic_shared<filter_room>();
}

RF_INLINE int64_t strip_start(const rf_search_params &params) {
    return (rf_round_start(&params) / RF_STRIP + blockIdx.x) * RF_STRIP;
}

/* The same, counted within the round. */
RF_INLINE int64_t strip_row(const rf_search_params &params) {
    return strip_start(params) - rf_round_start(&params);
}

/* Moves the warp's queue to the list. */
RF_COLD void list(const rf_filter_arguments &args, int queued) {
    __syncwarp();
#pragma unroll 1
    for (int first = 0; first < queued; first += RF_WARP) {
        const int n = first + rf_lane_index();
        const survivor pair = room().queue[rf_warp()][min(n, queued - 1)];
        rf_list_candidate(args.params, args.frame, n < queued,
                          strip_row(args.params) + pair.place % RF_STRIP, pair.place / RF_STRIP,
                          pair.bound);
    }
    __syncwarp();
}

/* Queues the survivors among the products that each `active` lane has from one MMA, and returns the
 * new length of the queue. `place` is that of the first, and `b` its two rows of B. */
RF_INLINE int enqueue(const rf_filter_arguments &args, int queued, bool active, int4 products,
                      uint32_t place, int b) {
    const uint32_t a = place % RF_STRIP;
    const int32_t sums[] = {products.x, products.y, products.z, products.w};
    float bounds[4];
    unsigned passed = 0;
#pragma unroll
    for (int e = 0; e < 4; e++) {
        bounds[e] = rf_filter_upper(room().a[a + e / 2 * 8], room().b[b + e % 2], sums[e]);
        passed |= (unsigned)(active && bounds[e] >= room().min_scores[a + e / 2 * 8]) << e;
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

/* A lane's products from the MMA whose bit is `mark`, if any. Registers cannot be indexed, so this
 * branches to each MMA that some lane wants. */
RF_INLINE int4 pick(const rf_mma_sums &sums, uint32_t mark) {
    const uint32_t wanted = rf_warp_or(mark);
    int4 picked = {};
#pragma unroll
    for (int n = 0; n < ACROSS; n++)
        if (wanted >> n * DOWN & ((1U << DOWN) - 1)) {
            __syncwarp(); /* keeps it a branch */
#pragma unroll
            for (int m = 0; m < DOWN; m++)
                if (const int32_t *x = sums[m][n]; mark >> (n * DOWN + m) & 1)
                    picked = {x[0], x[1], x[2], x[3]};
        }
    return picked;
}

/* The epilogue: tests a warp's products with one tile, whose rows are in shared memory from `b` on.
 * A first pass without branches marks each fragment that may hold a survivor. It takes four
 * operations a product, since all of a lane's rows of A share their largest margin. Then each lane
 * gives the exact bound to its marked fragments, one at a time. */
RF_INLINE int test(const rf_filter_arguments &args, int queued, const rf_mma_sums &sums, int b,
                   int tile) {
    const int row = rf_warp_a_row() + rf_lane_index() / 4,
              col = rf_warp_b_row() + rf_lane_index() % 4 * 2;
    float scales[2 * DOWN], min_scores[2 * DOWN], length = 0, residual = 0;
#pragma unroll
    for (int r = 0; r < 2 * DOWN; r++) {
        const filter_row a = room().a[row + r * 8];
        scales[r] = a.scale;
        min_scores[r] = room().min_scores[row + r * 8] - a.bias;
        if (min_scores[r] == min_scores[r]) {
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
            const filter_row other = room().b[b + col + n * RF_MMA_COLS + c];
            scale[c] = other.scale;
            rest[c] = fmaf(residual, other.length, fmaf(length, other.residual, other.bias));
        }
#pragma unroll
        for (int m = 0; m < DOWN; m++) {
            bool passes = false;
#pragma unroll
            for (int e = 0; e < 4; e++)
                passes |= fmaf((float)sums[m][n][e] * scales[2 * m + e / 2], scale[e % 2],
                               rest[e % 2]) >= min_scores[2 * m + e / 2];
            marks |= (uint32_t)passes << (n * DOWN + m);
        }
    }
    const uint32_t place = (uint32_t)(tile * RF_TILE + col) * RF_STRIP + (uint32_t)row;
#pragma unroll 1
    for (; __any_sync(RF_ALL_LANES, marks); marks &= marks - 1) {
        const int bit = max(__ffs((int)marks) - 1, 0), n = bit / DOWN, m = bit % DOWN;
        queued = enqueue(args, queued, marks, pick(sums, marks & -marks),
                         place + (uint32_t)(n * RF_MMA_COLS * RF_STRIP + m * RF_MMA_ROWS),
                         b + col + n * RF_MMA_COLS);
    }
    return queued;
}

/* Writes a warp's bounds with the launch's tile n, whose rows are in the room from `b` on. */
RF_INLINE void write_bounds(const rf_search_params &params, const rf_mma_sums &sums, int b,
                            int64_t n) {
    const int col = rf_warp_b_row() + rf_lane_index() % 4 * 2;
#pragma unroll
    for (int r = 0; r < 2 * DOWN; r++) {
        const int in_strip = rf_warp_a_row() + rf_lane_index() / 4 + r * 8;
        const int64_t row = strip_row(params) + in_strip;
        if (row < 0 || row >= params.sink.job.row_count)
            continue;
        const filter_row a = room().a[in_strip], *others = &room().b[b + col];
        float *out = rf_bounds_row(&params, row) + n * RF_TILE + col;
#pragma unroll
        for (int c = 0; c < ACROSS; c++) {
            const int32_t *x = sums[r / 2][c] + r % 2 * 2;
            *reinterpret_cast<float2 *>(out + c * RF_MMA_COLS) = {
                rf_filter_upper(a, others[c * RF_MMA_COLS], x[0]),
                rf_filter_upper(a, others[c * RF_MMA_COLS + 1], x[1])};
        }
    }
}

/* Follows rf_visited_tile without dividing. */
struct cursor {
    int tile;

    __device__ void advance(const rf_search_params &params) {
        const int stride = (int)params.stride, tiles = (int)params.tiles;
        tile += tile + stride < tiles ? stride : stride - tiles;
    }
};

/* Queues the copies of a block's steps, one at each call. A tile takes one pass over the columns,
 * or in the fine filter three: first plane with first, first with second, and second with first. */
class fetcher {
    const rf_filter_arguments &args;
    cursor at;
    int tiles_left, pass = 0, slabs_left;
    const char *a, *b;

    __device__ int64_t plane_bytes() const {
        return (int64_t)args.slabs * RF_TILE_SLAB_BYTES;
    }
    __device__ int64_t tile_bytes() const {
        return args.fine_bits ? 2 * plane_bytes() : plane_bytes();
    }
    __device__ void begin_pass() {
        const rf_search_params &params = args.params;
        a = static_cast<const char *>(params.a.packed) +
            strip_start(params) / RF_TILE * tile_bytes() + (pass == 2 ? plane_bytes() : 0);
        b = static_cast<const char *>(params.b.packed) + at.tile * tile_bytes() +
            (pass == 1 ? plane_bytes() : 0);
        slabs_left = args.slabs;
    }

  public:
    __device__ fetcher(const rf_filter_arguments &arguments, cursor first, int tiles)
        : args(arguments), at(first), tiles_left(tiles) {
        begin_pass();
    }

    __device__ void operator()(char *stage) {
        if (tiles_left == 0)
            return;
        rf_copy_block<RF_TILE_SLAB_BYTES>(stage, a);
        rf_copy_block<RF_TILE_SLAB_BYTES>(stage + RF_TILE_SLAB_BYTES, a + tile_bytes());
        rf_copy_block<RF_TILE_SLAB_BYTES>(stage + 2 * RF_TILE_SLAB_BYTES, b);
        a += RF_TILE_SLAB_BYTES;
        b += RF_TILE_SLAB_BYTES;
        if (--slabs_left > 0)
            return;
        pass = args.fine_bits && pass < 2 ? pass + 1 : 0;
        if (pass == 0) {
            constexpr int TERM_BYTES = RF_TILE * sizeof(rf_filter_row);
            rf_copy_block<TERM_BYTES>(
                reinterpret_cast<char *>(&room().b[filter_room::place_of(tiles_left--)]),
                static_cast<const char *>(args.params.b.table) + (int64_t)at.tile * TERM_BYTES);
            at.advance(args.params);
        }
        begin_pass();
    }
};

template <bool WRITE_BOUNDS> RF_INLINE void filter(const rf_filter_arguments &args) {
    const rf_search_params &params = args.params;
    const int64_t top = strip_start(params), run_start = (int64_t)blockIdx.y * args.run;
    const int64_t first = rf_max(run_start, rf_first_needed(&params, top));
    const int count = (int)(rf_min(run_start + args.run, params.places) - first);
    if (count <= 0)
        return;

    cursor tested = {(int)rf_visited_tile(&params, first)};
    rf_mma_loop<filter_layout, fetcher> loop(rf_dynamic_shared<char>() + sizeof(filter_room),
                                             args.stages, fetcher(args, tested, count));
    room().a[threadIdx.x] = static_cast<const filter_row *>(params.a.table)[top + threadIdx.x];
    if (!WRITE_BOUNDS)
        room().min_scores[threadIdx.x] =
            rf_row_min_score(params, args.frame, strip_row(params) + threadIdx.x);
    if (!loop.start(!WRITE_BOUNDS && rf_launch_failed(params.sink)))
        return;
#pragma unroll 1
    for (int left = count, queued = 0; left > 0; left--, tested.advance(params)) {
        const auto epilogue = [&](const rf_mma_sums &sums) {
            const int b = filter_room::place_of(left);
            if constexpr (WRITE_BOUNDS) {
                write_bounds(params, sums, b, first + count - left);
                __syncthreads();
            } else {
                queued = test(args, queued, sums, b, tested.tile);
                if (__syncthreads_or(queued >= BATCH) || left == 1) {
                    list(args, queued);
                    queued = 0;
                }
            }
        };
        loop.multiply(args.slabs, epilogue, args.fine_bits);
    }
}

RF_KERNEL(rf_pairs_filter, RF_PAIRS_THREADS, 1, rf_filter_arguments) {
    filter<false>(args);
}

RF_KERNEL(rf_pairs_filter_bounds, RF_PAIRS_THREADS, 1, rf_filter_arguments) {
    filter<true>(args);
}
