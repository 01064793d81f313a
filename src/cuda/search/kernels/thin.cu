/* A matrix of dense rows with one short side, straight from the rows as the caller stored them:
 * packing the long side would take longer than the products do. A quad of lanes holds 64 columns of
 * a row of the long side, and meets up to 16 rows of the short one in shared memory.
 *
 * The sums are plain for f32 results and doubled for f64, with the bounds of exact/pair.h. Scaling
 * in-range rows changes no rounding, so those hold for the sums once they are scaled back. */
#include "cuda/search/kernels/scaled.cuh"
#include "cuda/search/kernels/sink.cuh"
#include "cuda/search/kernels/thin.h"

constexpr int COLS = RF_QUAD * RF_QUAD_SHARE;
static_assert(RF_THIN_MANY * RF_QUAD == RF_PAIRS_THREADS);

/* Two of a lane's columns at a time, beside those of the rest of its quad. */
using short_rows = double2[RF_THIN_FEW][RF_QUAD_SHARE / 2][RF_QUAD];

RF_INLINE int quad_lane() {
    return (int)threadIdx.x % RF_QUAD;
}

/* The whole block calls this, and meets before and after the rows change. */
RF_INLINE void stage(const rf_thin_arguments &args, int64_t first, int64_t col, short_rows &rows) {
    const int quad = (int)threadIdx.x / RF_QUAD;
    double x[RF_QUAD_SHARE];
    __syncthreads();
    if (quad < RF_THIN_FEW) {
        const rf_cuda_panel &panel = args.a_is_short ? args.params.a : args.params.b;
        rf_read_scaled(panel, args.centre, first + quad, col, 1, x);
#pragma unroll
        for (int n = 0; n < RF_QUAD_SHARE; n += 2)
            rows[quad][n / 2][quad_lane()] = {x[n], x[n + 1]};
    }
    __syncthreads();
}

/* Asks for the quad's columns, which then arrive while the block waits for the short side's. */
RF_INLINE void prefetch(const rf_matrix &x, int64_t row, int64_t first) {
    const int64_t col = first + quad_lane() * RF_QUAD_SHARE;
    if (row < x.rows && col < x.cols)
        rf_prefetch(rf_element_address(&x, row, col));
}

template <bool WIDE> RF_INLINE void add_term(rf_ball &sum, double x, double y) {
    if constexpr (WIDE)
        rf_dot_add(&sum, x, y);
    else
        sum.hi = fma(x, y, sum.hi);
}

/* Gives every lane of the quad the sum of theirs. */
template <bool WIDE> RF_INLINE rf_ball merged(rf_ball sum) {
#pragma unroll
    for (int bits = 1; bits < RF_QUAD; bits *= 2) {
        const double hi = rf_shuffle_xor(sum.hi, bits);
        if constexpr (WIDE)
            rf_dot_merge(&sum, rf_ball_of(hi, rf_shuffle_xor(sum.lo, bits), 0));
        else
            sum.hi += hi;
    }
    return sum;
}

/* Of row `few` of the short side and `many` of the long one. The whole warp calls this. */
template <bool WIDE>
RF_INLINE void finish(const rf_thin_arguments &args, int64_t few, int64_t many, rf_ball dot) {
    const rf_search_params &params = args.params;
    const int64_t i = args.a_is_short ? few : many, j = args.a_is_short ? many : few;
    const bool active = rf_row_mask(params, j).include(i);
    if (active) {
        const double depth = (double)(params.a.x.cols / RF_QUAD + RF_QUAD);
        dot = rf_unscaled(dot, params.a.scales[i].power * params.b.scales[j].power);
        if (dot.radius == 0)
            dot = rf_pair_dot(dot, &params.a.summaries[i], &params.b.summaries[j], depth, WIDE);
    }
    rf_full_test<WIDE>(params, rf_traits(params.sink.job.metric), active, i, j, dot, rf_infinity());
}

/* blockIdx.x counts along the long side, and y along the short one. */
template <bool WIDE> RF_INLINE void multiply(const rf_thin_arguments &args) {
    __shared__ short_rows rows;
    const rf_cuda_panel &panel = args.a_is_short ? args.params.b : args.params.a;
    const int64_t many = args.many.first + rf_grid_thread() / RF_QUAD;
    const int64_t few = args.few.first + (int64_t)blockIdx.y * RF_THIN_FEW;
    const int count = (int)rf_min(args.few.first + args.few.rows - few, RF_THIN_FEW);
    if (rf_launch_failed(args.params.sink))
        return;

    rf_ball sums[RF_THIN_FEW] = {};
#pragma unroll 1
    for (int64_t col = 0; col < panel.x.cols; col += COLS) {
        prefetch(panel.x, many, col);
        stage(args, few, col, rows);
        double x[RF_QUAD_SHARE];
        rf_read_scaled(panel, args.centre, many, col, 1, x);
#pragma unroll
        for (int pair = 0; pair < RF_THIN_FEW; pair += 2)
            if (pair < count)
#pragma unroll
                for (int n = 0; n < RF_QUAD_SHARE; n += 2)
#pragma unroll
                    for (int r = pair; r < pair + 2; r++) {
                        const double2 y = rows[r][n / 2][quad_lane()];
                        add_term<WIDE>(sums[r], x[n], y.x);
                        add_term<WIDE>(sums[r], x[n + 1], y.y);
                    }
    }

    /* Each lane of a quad finishes one row in four. */
#pragma unroll 1
    for (int first = 0; first < count; first += RF_QUAD) {
        rf_ball mine = {};
#pragma unroll
        for (int r = 0; r < RF_QUAD; r++)
            if (const rf_ball sum = merged<WIDE>(sums[r]); r == quad_lane())
                mine = sum;
#pragma unroll
        for (int r = RF_QUAD; r < RF_THIN_FEW; r++) /* registers cannot be indexed */
            sums[r - RF_QUAD] = sums[r];
        finish<WIDE>(args, few + first + quad_lane(), many, mine);
    }
}

RF_KERNEL(rf_pairs_thin_f32, RF_PAIRS_THREADS, 3, rf_thin_arguments) {
    multiply<false>(args);
}

RF_KERNEL(rf_pairs_thin_f64, RF_PAIRS_THREADS, 2, rf_thin_arguments) {
    multiply<true>(args);
}
