/* The terms engine: the value of every pair under a metric with an own term, in f64 tiles.
 * exact/term_tiles.h has the bounds. The few pairs that they leave open go to the exact layer.
 *
 * A block takes 64 rows of each matrix as the caller stored them, and widens 16 columns of them at
 * a time into shared memory. A warp has 8 rows of A, and each of its lanes 2 rows of B. A block
 * takes lifted sums only if it has a pair that needs them. */
#include "cuda/search/kernels/rows.cuh"
#include "cuda/search/kernels/sink.cuh"
#include "cuda/search/kernels/term_tiles.h"

constexpr int SIDE = RF_TERMS_SIDE, STEP = 16, DOWN = SIDE * RF_WARP / RF_TERMS_THREADS,
              ACROSS = SIDE / RF_WARP;
constexpr int LOADS = SIDE * STEP / RF_TERMS_THREADS; /* for each thread and matrix */

struct block_room {
    alignas(16) double a[STEP][SIDE + 2], b[STEP][SIDE + 2]; /* against bank conflicts */
    rf_term_scale own[SIDE], others[SIDE];
};

RF_INLINE block_room &room() {
    __shared__ block_room shared;
    return shared;
}

/* This thread's share of some columns of a block's rows. Beyond the matrix it has zeros, whose term
 * is 0. Loading and storing are apart, so that the loads run beside the previous step. */
class staged_columns {
    double held[LOADS];

  public:
    __device__ void load(const rf_matrix &x, int64_t top, int64_t first) {
        const int64_t col = first + threadIdx.x % STEP;
        const auto load_as = [&](rf_type type) {
#pragma unroll
            for (int n = 0; n < LOADS; n++) {
                const int64_t row = top + threadIdx.x / STEP + n * (SIDE / LOADS);
                held[n] = row < x.rows && col < x.cols
                              ? rf_load(x.data, type, row * x.row_stride + col * x.col_stride)
                              : 0;
            }
        };
        if (x.type == RF_F32)
            load_as(RF_F32);
        else
            load_as(x.type);
    }

    __device__ void store(double (&shared)[STEP][SIDE + 2]) const {
#pragma unroll
        for (int n = 0; n < LOADS; n++)
            shared[threadIdx.x % STEP][threadIdx.x / STEP + n * (SIDE / LOADS)] = held[n];
    }
};

/* Pair n of this thread's, within the block. */
RF_INLINE int row_of(int n) {
    return rf_warp() * DOWN + n / ACROSS;
}

RF_INLINE int column_of(int n) {
    return n % ACROSS * RF_WARP + rf_lane_index();
}

RF_INLINE rf_term_scale scale_of(int n) {
    return rf_join_term_scales(room().own[row_of(n)], room().others[column_of(n)]);
}

/* Sums this thread's pairs from `first` on, into `words`. Lifted sums take half of them at a time.
 */
template <bool LIFTED>
RF_INLINE void add_up(const rf_search_params &params, int64_t top, int64_t left, int first,
                      double2 *words, rf_metric_traits kind) {
    constexpr int PAIRS = DOWN * ACROSS / (LIFTED ? 2 : 1);
    double hi[PAIRS], lo[PAIRS] = {};
#pragma unroll
    for (int n = 0; n < PAIRS; n++)
        hi[n] = LIFTED ? scale_of(first + n).lift : 0;
    staged_columns a, b;
#pragma unroll 1
    for (int64_t col = -STEP; col < params.a.x.cols; col += STEP) {
        a.load(params.a.x, top, col + STEP);
        b.load(params.b.x, left, col + STEP);
        const int count = col < 0 ? 0 : (int)rf_min(params.a.x.cols - col, STEP);
#pragma unroll 4
        for (int k = 0; k < count; k++) {
            const double2 *rows = reinterpret_cast<const double2 *>(&room().a[k][row_of(first)]);
#pragma unroll
            for (int n = 0; n < PAIRS; n++) {
                const double2 two = rows[n / ACROSS / 2];
                const double x = n / ACROSS % 2 ? two.y : two.x, y = room().b[k][column_of(n)];
                if (LIFTED)
                    rf_add_lifted(kind, &hi[n], &lo[n], x, y);
                else
                    hi[n] = rf_box_add_points(kind, hi[n], x, y);
            }
        }
        __syncthreads();
        a.store(room().a);
        b.store(room().b);
        __syncthreads();
    }
#pragma unroll
    for (int n = 0; n < PAIRS; n++)
        words[first + n] = {hi[n], lo[n]};
}

RF_INLINE void add_up_as(const rf_search_params &params, int64_t top, int64_t left, bool lifted,
                         double2 *words, rf_metric_traits kind) {
    if (!rf_may_lift(kind, true) || !lifted)
        return add_up<false>(params, top, left, 0, words, kind);
#pragma unroll 1
    for (int first = 0; first < DOWN * ACROSS; first += DOWN * ACROSS / 2)
        add_up<true>(params, top, left, first, words, kind);
}

RF_INLINE void add_up_any(const rf_search_params &params, int64_t top, int64_t left, bool lifted,
                          double2 *words){
    RF_RETURN_WITH_OWN_TRAITS(params.sink.job.metric, add_up_as, params, top, left, lifted, words)}

/* blockIdx.x counts the round's strips of A, and then the halves of the launch's tiles. */
RF_KERNEL(rf_pairs_terms, RF_TERMS_THREADS, 2, rf_search_params) {
    constexpr int PARTS = RF_TILE / SIDE;
    const rf_pairs_job &job = args.sink.job;
    const uint32_t strips = (uint32_t)rf_round_strips(&args, SIDE), part = blockIdx.x / strips;
    const int64_t top = (rf_round_start(&args) / SIDE + blockIdx.x % strips) * SIDE;
    const int64_t left = rf_visited_tile(&args, part / PARTS) * RF_TILE + part % PARTS * SIDE;
    const bool below = args.sink.triangle && args.a.first + top >= args.b.first + left + SIDE;
    if (below || left >= args.b.x.rows)
        return;
    const auto scale_in = [](const rf_cuda_panel &panel, int64_t row) {
        return rf_term_scale_of(&panel.summaries[rf_min(row, panel.x.rows - 1)], panel.x.cols);
    };
    if (threadIdx.x < SIDE) {
        room().own[threadIdx.x] = scale_in(args.a, top + threadIdx.x);
        room().others[threadIdx.x] = scale_in(args.b, left + threadIdx.x);
    }
    if (rf_launch_failed(args.sink))
        return;
    const rf_metric_traits metric = rf_traits(job.metric);
    const bool wide = job.type == RF_F64;
    bool lifted = false;
    for (int n = 0; rf_may_lift(metric, wide) && n < DOWN * ACROSS; n++)
        lifted |= rf_needs_lift(scale_of(n));
    lifted = __syncthreads_or(lifted);

    double2 words[DOWN * ACROSS];
    add_up_any(args, top, left, lifted, words);
#pragma unroll 1
    for (int across = 0; across < ACROSS; across++) {
        const int64_t j = left + column_of(across);
        const rf_row_mask mask(args, j);
#pragma unroll 1
        for (int n = across; n < DOWN * ACROSS; n += ACROSS) {
            const int64_t i = top + row_of(n);
            const bool wanted = mask.include(i);
            const rf_rounded x = rf_round_terms(metric, scale_of(n), words[n].x, words[n].y,
                                                args.a.x.cols, lifted, wide);
            rf_deliver(args, wanted && x.settled, {i, j}, x.value);
            if (__any_sync(RF_ALL_LANES, wanted && !x.settled))
                rf_append(args.sink, wanted && !x.settled,
                          rf_entry_of(0, i - rf_round_start(&args), args.b.first + j, true));
        }
    }
}
