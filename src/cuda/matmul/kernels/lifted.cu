/* Products whose results need two words, by the lifted sums of exact/product.h: four operations for
 * a term. A block takes 32 x 32 results over one slice of the depth, and each thread 4 x 4. A span
 * of both operands is widened into shared memory, where a thread notes each row and column. */
#include "cuda/matmul/kernels/refine.cuh"

constexpr int PATCH = 4, ACROSS = RF_TILE_SIDE / PATCH, WARPS = RF_LIFTED_THREADS / RF_WARP;
static_assert(RF_LIFTED_SPAN == RF_WARP && RF_TILE_SIDE == RF_WARP && WARPS == 2);

/* The rows of `a`, or the columns of `b`. Each has a warp that loads and notes it. */
struct alignas(16) span_of_rows {
    double elements[RF_LIFTED_SPAN][RF_TILE_SIDE + 2]; /* against bank conflicts */
    rf_rows_noted notes[RF_TILE_SIDE];
    double norms[RF_TILE_SIDE]; /* once the notes are complete */

    /* Lanes go whichever way memory does. Zeros stand for the rows that do not exist. */
    template <rf_type TYPE>
    __device__ void load(const rf_matrix &x, int64_t first, int rows, int span) {
        const int lane = rf_lane_index();
        const bool across = x.row_stride == 1 && x.col_stride != 1;
        const int lines = lane >= (across ? rows : span) ? 0 : across ? span : rows;
        const int64_t step = across ? x.col_stride : x.row_stride;
        first += lane * (across ? x.row_stride : x.col_stride);
        double *to = across ? &elements[0][lane] : &elements[lane][0];
#pragma unroll(TYPE == RF_ANY_TYPE ? 1 : 8)
        for (int line = 0; line < RF_WARP;
             line++, first += step, to += across ? RF_TILE_SIDE + 2 : 1)
            if (TYPE == RF_F64)
                rf_copy_async<sizeof(double)>(to, static_cast<const double *>(x.data) + first,
                                              line < lines);
            else
                *to = line < lines ? rf_load(x.data, TYPE ? TYPE : x.type, first) : 0;
        rf_copy_commit();
        rf_copy_wait<0>();
        __syncwarp();
    }

    __device__ void note() {
        rf_rows_noted &mine = notes[rf_lane_index()];
        double squares = 0;
        uint64_t below_grain = rf_bits(mine.grain);
#pragma unroll 8
        for (int k = 0; k < RF_LIFTED_SPAN; k++) {
            const double x = elements[k][rf_lane_index()], size = fabs(x);
            squares = fma(x, x, squares);
            below_grain = min(below_grain, rf_bits(size - rf_clear_lowest_bit(size)) - 1);
        }
        mine.grain = rf_from_bits(below_grain);
        rf_note_span(&mine, squares);
    }
};

/* A thread's columns are two pairs, so that neighbours read and store neighbouring ones. */
RF_INLINE int column_of(int c) {
    return (int)threadIdx.x % ACROSS * 2 + c % 2 + c / 2 * 2 * ACROSS;
}

RF_INLINE int row_of(int r) {
    return (int)threadIdx.x / ACROSS * PATCH + r;
}

struct patch_sums {
    double hi[PATCH][PATCH] = {}, lo[PATCH][PATCH] = {};

    __device__ void add_span(const span_of_rows &a, const span_of_rows &b, int span) {
        const auto lift = [&](int r, int c) {
            return a.notes[row_of(r)].power * RF_LIFT * b.notes[column_of(c)].power;
        };
        double lifted[PATCH][PATCH];
#pragma unroll
        for (int n = 0; n < PATCH * PATCH; n++)
            lifted[n / PATCH][n % PATCH] = lift(n / PATCH, n % PATCH);
#pragma unroll 2
        for (int k = 0; k < span; k++) {
            double x[PATCH], y[PATCH];
#pragma unroll
            for (int n = 0; n < PATCH; n += 2) {
                const double2 two_x = *reinterpret_cast<const double2 *>(&a.elements[k][row_of(n)]);
                const double2 two_y =
                    *reinterpret_cast<const double2 *>(&b.elements[k][column_of(n)]);
                x[n] = two_x.x, x[n + 1] = two_x.y, y[n] = two_y.x, y[n + 1] = two_y.y;
            }
#pragma unroll
            for (int n = 0; n < PATCH * PATCH; n++) {
                const int r = n / PATCH, c = n % PATCH;
                const double next = fma(x[r], y[c], lifted[r][c]);
                lo[r][c] += fma(x[r], y[c], lifted[r][c] - next);
                lifted[r][c] = next;
            }
        }
#pragma unroll
        for (int n = 0; n < PATCH * PATCH; n++) {
            const int r = n / PATCH, c = n % PATCH;
            const rf_ball sum = rf_two_sum(hi[r][c], lifted[r][c] - lift(r, c));
            hi[r][c] = sum.hi;
            lo[r][c] += sum.lo;
        }
    }
};

RF_KERNEL(rf_matmul_lifted, RF_LIFTED_THREADS, RF_LIFTED_BLOCKS, rf_product_params) {
    __shared__ span_of_rows sides[WARPS];
    const rf_matmul_job &job = args.job;
    if (args.slices.sums && rf_grid_thread() == 0)
        *args.slices.open_count = 0;
    const rf_work_item item(args, blockIdx.x);
    const rf_result_place corner = rf_corner_of(args, item, RF_TILE_SIDE);
    const rf_batch_offsets offsets = rf_offsets_at(job, item.product);
    const int64_t first = item.slice * args.slices.depth;
    const int depth = (int)rf_min(job.a.cols - first, args.slices.depth);

    span_of_rows &mine = sides[rf_warp()];
    const rf_matrix x = rf_warp() ? rf_transposed(&job.b) : job.a;
    const int64_t top = rf_warp() ? corner.col : corner.row;
    const int rows = (int)rf_min(x.rows - top, RF_TILE_SIDE);
    int64_t start = (rf_warp() ? offsets.b : offsets.a) + top * x.row_stride + first * x.col_stride;
    rf_rows_noted &notes = mine.notes[rf_lane_index()];
    notes = {0, rf_infinity(), 0};
    patch_sums sums;
#pragma unroll 1
    for (int done = 0; done < depth;
         done += RF_LIFTED_SPAN, start += RF_LIFTED_SPAN * x.col_stride) {
        const int span = min(depth - done, RF_LIFTED_SPAN);
        if (x.type == RF_F64)
            mine.load<RF_F64>(x, start, rows, span);
        else if (x.type == RF_F32)
            mine.load<RF_F32>(x, start, rows, span);
        else
            mine.load<RF_ANY_TYPE>(x, start, rows, span);
        mine.note();
        __syncthreads();
        sums.add_span(sides[0], sides[1], span);
        __syncthreads();
    }
    mine.norms[rf_lane_index()] = rf_noted_norm(&notes);
    __syncthreads();

    const double spans = (depth + RF_LIFTED_SPAN - 1) / RF_LIFTED_SPAN;
    unsigned open = 0; /* four bits for each column */
#pragma unroll
    for (int n = 0; n < PATCH * PATCH; n++) {
        const int r = n % PATCH, c = n / PATCH;
        const rf_result_place place = {corner.product, corner.row + row_of(r),
                                       corner.col + column_of(c)};
        if (place.row >= (args.symmetric ? place.col + 1 : job.a.rows) || place.col >= job.b.cols)
            continue;
        const double magnitude = sides[0].norms[row_of(r)] * sides[1].norms[column_of(c)];
        const double grain = sides[0].notes[row_of(r)].grain * sides[1].notes[column_of(c)].grain;
        const rf_ball sum = {
            sums.hi[r][c], sums.lo[r][c],
            rf_lifted_radius(magnitude, grain, RF_LIFTED_SPAN, spans, depth + spans)};
        const bool spoiled = rf_is_nan(sides[0].norms[row_of(r)] + sides[1].norms[column_of(c)]);
        if (args.slices.sums) {
            rf_keep(args, item.slice, place, sum, spoiled);
            continue;
        }
        const rf_rounded result = rf_ball_round(sum, true);
        rf_put_as(RF_F64, args, place, spoiled ? rf_nan() : result.value);
        open |= (unsigned)!(spoiled || result.settled) << n;
    }
    __syncthreads();
#pragma unroll 1
    for (int c = 0; c < PATCH; c++)
        rf_refine(args, open >> PATCH * c & ((1U << PATCH) - 1),
                  {corner.product, corner.row + row_of(0), corner.col + column_of(c)},
                  reinterpret_cast<rf_exact_room &>(mine));
}
