/* All pairs on the f64 tensor cores. A block multiplies 128 packed rows of A by 128 of B, and each
 * of its 8 warps holds 64 x 32 sums. For f32 results in one piece the block finishes its own tile.
 * Otherwise blocks leave partial tiles, one for each pair of planes and slice of the columns, and a
 * second kernel adds them up in double-double.
 *
 * The bound. Each FMA errs by at most u of the running sum. Within a stretch of L columns that sum
 * is at most its size at the start plus the sizes of the stretch's terms, and the sizes of all
 * terms add up to at most the product of the norms. So the error is at most L u (norm_a norm_b +
 * the sizes at the start of every stretch). The host supplies the first part. Each thread notes the
 * second as the `drift` of its largest sum; for all but nearly parallel rows it is far below the
 * cols * u that holds without looking. */
#include "cuda/gemm/pipeline.cuh"
#include "cuda/search/kernels/patch.cuh"

constexpr int WARP_ROWS = 64, WARP_COLS = RF_PATCH_COLS, WARPS_ACROSS = RF_TILE / WARP_COLS;
constexpr int WARPS = RF_PAIRS_THREADS / RF_WARP, MMA_COLS = 8;
constexpr int DOWN = WARP_ROWS / RF_PATCH_ROWS, ACROSS = WARP_COLS / MMA_COLS;

using warp_sums = double[DOWN][ACROSS][4];

struct operands {
    static constexpr int STAGE_BYTES = 2 * RF_STEP_BYTES, GROUPS = 4;
    double2 a[DOWN], b[ACROSS / 2];

    __device__ void load(const char *stage, int group) {
        const double2 *left =
            reinterpret_cast<const double2 *>(stage + group * RF_STEP_BYTES / GROUPS);
        const double2 *right = left + RF_STEP_BYTES / sizeof(double2);
#pragma unroll
        for (int m = 0; m < DOWN; m++)
            a[m] = left[(rf_warp() / WARPS_ACROSS * DOWN + m) * RF_WARP + rf_lane_index()];
#pragma unroll
        for (int n = 0; n < ACROSS / 2; n++)
            b[n] = right[(rf_warp() % WARPS_ACROSS * (ACROSS / 2) + n) * RF_WARP + rf_lane_index()];
    }

    __device__ void multiply(warp_sums &sums) const {
#pragma unroll
        for (int m = 0; m < DOWN; m++)
#pragma unroll
            for (int n = 0; n < ACROSS; n++)
                rf_mma_f64(sums[m][n], a[m].x, a[m].y, n % 2 ? b[n / 2].y : b[n / 2].x);
    }
};

/* The thread that holds the sum at this place of a tile. */
RF_INLINE int holder(int row, int col) {
    return (row / WARP_ROWS * WARPS_ACROSS + col / WARP_COLS) * RF_WARP + row % 8 * 4 + col % 8 / 2;
}

/* A tile of each panel. */
struct unit {
    int64_t a, b;
    bool needed;

    __device__ unit(const rf_tiles_arguments &args, int64_t number) {
        rf_band band = rf_band_at(&args.params, 0);
        number += args.first_unit;
        for (int64_t strip = 0; number >= band.units; band = rf_band_at(&args.params, strip)) {
            /* Only the bands of a triangle differ. */
            const int64_t bands =
                args.params.sink.triangle ? 1 : (uint32_t)number / (uint32_t)band.units;
            number -= bands * band.units;
            strip += bands * RF_BAND;
        }
        const int64_t n = band.first + (int)number / (int)band.height;
        a = band.strip + (int)number % (int)band.height;
        b = rf_visited_tile(&args.params, n);
        needed = n >= rf_first_needed(&args.params, a * RF_TILE);
    }
};

/* At least the largest size among the sums. High words order as floats do, one instruction each. */
RF_INLINE double peak_of(const warp_sums &sums) {
    float peaks[DOWN] = {};
#pragma unroll
    for (int m = 0; m < DOWN; m++)
#pragma unroll
        for (int n = 0; n < ACROSS * 4; n++)
            peaks[m] = fmaxf(
                peaks[m], fabsf(rf_from_bits32((uint32_t)(rf_bits(sums[m][n / 4][n % 4]) >> 32))));
    const float peak = fmaxf(fmaxf(peaks[0], peaks[1]), fmaxf(peaks[2], peaks[3]));
    return rf_from_bits((uint64_t)(rf_bits32(peak) + 1) << 32);
}

RF_INLINE const char *step_address(const rf_cuda_panel &panel, const rf_planes &planes, int plane,
                                   int64_t tile, int64_t step) {
    const int64_t strip = plane * rf_divide_up(panel.x.rows, RF_TILE) + tile;
    return static_cast<const char *>(panel.packed) + (strip * planes.steps + step) * RF_STEP_BYTES;
}

/* Gives the sums and this thread's drift, unless the launch has been given up. */
RF_INLINE bool multiply(const rf_tiles_arguments &args, const char *a, const char *b, int steps,
                        warp_sums &sums, double &drift) {
    auto fetch = [a, b, left = steps](char *stage) mutable {
        if (left-- <= 0)
            return;
        rf_copy_block<RF_STEP_BYTES>(stage, a);
        rf_copy_block<RF_STEP_BYTES>(stage + RF_STEP_BYTES, b);
        a += RF_STEP_BYTES;
        b += RF_STEP_BYTES;
    };
    rf_pipeline<operands, decltype(fetch)> pipeline(rf_dynamic_shared<char>(), args.stages, fetch);
    if (!pipeline.start(rf_launch_failed(args.params.sink)))
        return false;
    double sizes = 0;
    for (int step = 0;;) {
#pragma unroll 1
        for (const int end = min(step + RF_WATCHED_STEPS, steps); step < end; step++)
            pipeline.step(sums);
        if (step == steps)
            break;
        sizes += peak_of(sums);
    }
    drift = sizes * (RF_WATCHED_STEPS * RF_STEP_COLS * RF_UNIT * RF_HIGHER_ORDER);
    return true;
}

/* Lays 16 rows of a warp's sums out in rows of `stride`. */
RF_INLINE void spread(const double (&sums)[ACROSS][4], double *patch, int stride) {
    patch += rf_lane_index() / 4 * stride + rf_lane_index() % 4 * 2;
#pragma unroll
    for (int n = 0; n < ACROSS; n++)
#pragma unroll
        for (int half = 0; half < 2; half++)
            *reinterpret_cast<double2 *>(patch + half * 8 * stride +
                                         n * MMA_COLS) = {sums[n][2 * half], sums[n][2 * half + 1]};
}

/* What rf_patch asks of a sum, from Room's ball(r) and adding_error(). */
template <typename Room> struct tile_sum {
    const rf_tiles_arguments &args;
    const Room &room;

    __device__ rf_ball operator()(int r) const {
        return room.ball(r);
    }

    /* It is if the two rows have no column in which both are nonzero. */
    __device__ bool is_zero(int, int64_t i, int64_t j) const {
        const rf_search_params &params = args.params;
        const auto height = [](const rf_cuda_panel &p) {
            return rf_divide_up(p.x.rows, RF_TILE) * RF_TILE;
        };
        const uint64_t *a = static_cast<const uint64_t *>(params.a.table) + i;
        const uint64_t *b = static_cast<const uint64_t *>(params.b.table) + j;
        uint64_t common = 0;
#pragma unroll 4
        for (int64_t word = 0; word * RF_SUPPORT_COLS < params.a.x.cols; word++)
            common |= __ldg(a + word * height(params.a)) & __ldg(b + word * height(params.b));
        return !common;
    }

    __device__ rf_ball unscaled(int r, int64_t i, int64_t j) const {
        const rf_search_params &params = args.params;
        const rf_row_summary *a = &params.a.summaries[i], *b = &params.b.summaries[j];
        const double a_power = params.a.scales[i].power, b_power = params.b.scales[j].power;
        const double grid = args.planes.grid[args.planes.count - 1];
        rf_ball dot = room.ball(r);
        /* On the last grid no product was rounded, and only adding up the planes may have been. */
        if (a->grain >= grid * a_power && b->grain >= grid * b_power)
            dot.radius = room.adding_error();
        if (dot.hi == 0 && dot.radius != 0 && is_zero(r, i, j))
            dot.radius = 0;
        dot = rf_unscaled(dot, a_power * b_power);
        if (args.planes.count == 1 && rf_is_finite(dot.radius)) {
            const double depth = (double)(params.a.x.cols + args.slices);
            dot.radius = fmin(dot.radius, rf_pair_dot(dot, a, b, depth, false).radius);
        }
        return dot;
    }
};

/* ---- In one piece ---- */

/* A warp's part of the ring, once the products are done. */
struct whole_room {
    static constexpr int STRIDE = RF_PATCH_COLS + MMA_COLS; /* against bank conflicts */
    rf_patch_room<false> patch;
    double sums[RF_PATCH_ROWS * STRIDE], errors[RF_WARP];

    __device__ rf_ball ball(int r) const {
        const int c = rf_lane_index();
        return rf_ball_of(sums[r * STRIDE + c], 0, errors[holder(r, c)]);
    }
    __device__ double adding_error() const {
        return 0;
    }
};
static_assert(WARPS * sizeof(whole_room) <= 2 * operands::STAGE_BYTES);

RF_KERNEL(rf_pairs_tiles, RF_PAIRS_THREADS, 1, rf_tiles_arguments) {
    const rf_search_params &params = args.params;
    const unit tiles(args, blockIdx.x);
    if (!tiles.needed)
        return;
    /* Loaded now, these arrive while the block multiplies. */
    const int64_t top = tiles.a * RF_TILE + rf_warp() / WARPS_ACROSS * WARP_ROWS;
    const rf_patch_column column(params, tiles.b * RF_TILE + rf_warp() % WARPS_ACROSS * WARP_COLS);
    const rf_patch_row rows[] = {rf_load_patch_row(params, top + rf_lane_index()),
                                 rf_load_patch_row(params, top + RF_WARP + rf_lane_index())};
    warp_sums sums = {};
    double drift;
    if (!multiply(args, step_address(params.a, args.planes, 0, tiles.a, 0),
                  step_address(params.b, args.planes, 0, tiles.b, 0), (int)args.planes.steps, sums,
                  drift))
        return;
    __syncthreads();
    whole_room &room = rf_dynamic_shared<whole_room>()[rf_warp()];
    room.errors[rf_lane_index()] = args.least_error + drift;
#pragma unroll 1
    for (int patch = 0; patch < DOWN; patch++) {
#pragma unroll
        for (int m = 0; m < DOWN; m++) /* registers cannot be indexed */
            if (m == patch) {
                spread(sums[m], room.sums, room.STRIDE);
                if (rf_lane_index() / RF_PATCH_ROWS == m % 2)
                    room.patch.rows[rf_lane_index() % RF_PATCH_ROWS] = rows[m / 2];
            }
        rf_finish_patch(params, room.patch, top + patch * RF_PATCH_ROWS, column,
                        tile_sum<whole_room>{args, room});
    }
}

/* ---- In parts: blockIdx.y counts them ---- */

RF_KERNEL(rf_pairs_tile_parts, RF_PAIRS_THREADS, 1, rf_tiles_arguments) {
    const unit tiles(args, blockIdx.x);
    if (!tiles.needed)
        return;
    const int count = args.planes.count, part = (int)blockIdx.y;
    const int slice = part / count / count, a_plane = part / count % count, b_plane = part % count;
    const int64_t first = args.planes.steps * slice / args.slices;
    const int64_t end = args.planes.steps * (slice + 1) / args.slices;
    warp_sums sums = {};
    double drift;
    if (!multiply(args, step_address(args.params.a, args.planes, a_plane, tiles.a, first),
                  step_address(args.params.b, args.planes, b_plane, tiles.b, first),
                  (int)(end - first), sums, drift))
        return;
    rf_partial_tile &out = args.partial[(int64_t)blockIdx.x * gridDim.y + part];
    out.drift[threadIdx.x] = a_plane + 1 < count && b_plane + 1 < count ? 0 : drift;
    const int row = rf_warp() / WARPS_ACROSS * WARP_ROWS,
              col = rf_warp() % WARPS_ACROSS * WARP_COLS;
#pragma unroll
    for (int m = 0; m < DOWN; m++)
        spread(sums[m], &out.sums[row + m * RF_PATCH_ROWS][col], RF_TILE);
}

/* A patch of sums over all parts, in a warp's shared memory. Each lane reads only its own. */
struct gathered_room {
    double hi[RF_PATCH_ROWS][RF_WARP], lo[RF_PATCH_ROWS][RF_WARP];
    double errors[8][RF_WARP], adding_errors[RF_WARP];

    __device__ rf_ball ball(int r) const {
        const int c = rf_lane_index();
        return rf_ball_of(hi[r][c], lo[r][c], errors[r % 8][c]);
    }
    __device__ double adding_error() const {
        return adding_errors[rf_lane_index()];
    }
};

/* Adds up a patch over its parts, with every row's load in flight at once. Only the low words
 * round, and what they lose is known exactly. */
RF_INLINE void gather(const rf_tiles_arguments &args, int row, int col, gathered_room &room) {
    const int count = args.slices * args.planes.count * args.planes.count;
    const rf_partial_tile *part = args.partial + (int64_t)blockIdx.x * count;
    double hi[RF_PATCH_ROWS] = {}, lo[RF_PATCH_ROWS] = {}, drifts[8] = {}, lost = 0;
#pragma unroll 1
    for (int p = 0; p < count; p++, part++) {
        double terms[RF_PATCH_ROWS];
#pragma unroll
        for (int r = 0; r < RF_PATCH_ROWS; r++)
            terms[r] = part->sums[row + r][col];
#pragma unroll
        for (int r = 0; r < 8; r++)
            drifts[r] += part->drift[holder(row, col) + holder(r, 0)];
#pragma unroll
        for (int r = 0; r < RF_PATCH_ROWS; r++) {
            const rf_ball high = rf_two_sum(hi[r], terms[r]), low = rf_two_sum(lo[r], high.lo);
            hi[r] = high.hi;
            lo[r] = low.hi;
            lost += fabs(low.lo);
        }
    }
    const int c = rf_lane_index();
    room.adding_errors[c] = lost * RF_HIGHER_ORDER;
#pragma unroll
    for (int r = 0; r < RF_PATCH_ROWS; r++) {
        const rf_ball total = rf_two_sum(hi[r], lo[r]);
        room.hi[r][c] = total.hi;
        room.lo[r][c] = total.lo;
        if (r < 8)
            room.errors[r][c] = (args.least_error + drifts[r] + lost) * RF_HIGHER_ORDER;
    }
}

/* A block of one warp for each patch: blockIdx.y counts them. */
template <bool WIDE> RF_INLINE void finish_parts(const rf_tiles_arguments &args) {
    __shared__ rf_patch_room<WIDE> patch;
    __shared__ gathered_room room;
    const unit tiles(args, blockIdx.x);
    if (!tiles.needed || rf_launch_failed(args.params.sink))
        return;
    const int row = (int)blockIdx.y / WARPS_ACROSS * RF_PATCH_ROWS;
    const int col = (int)blockIdx.y % WARPS_ACROSS * RF_PATCH_COLS;
    const int64_t top = tiles.a * RF_TILE + row;
    const rf_patch_column column(args.params, tiles.b * RF_TILE + col);
    if (rf_lane_index() < RF_PATCH_ROWS)
        patch.rows[rf_lane_index()] = rf_load_patch_row(args.params, top + rf_lane_index());
    gather(args, row, col + rf_lane_index(), room);
    rf_finish_patch(args.params, patch, top, column, tile_sum<gathered_room>{args, room});
}

RF_KERNEL(rf_pairs_gather_f32, RF_WARP, 12, rf_tiles_arguments) {
    finish_parts<false>(args);
}

RF_KERNEL(rf_pairs_gather_f64, RF_WARP, 12, rf_tiles_arguments) {
    finish_parts<true>(args);
}
