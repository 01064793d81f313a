/* Dot products, sums of squares and totals in plain f64, by the loop of kernels/dots.cuh.
 * kernels/dots_round.cu turns them into values. There is a kernel for each multiple of 16 rows of
 * the shorter side, and the narrower that is, the more blocks share a multiprocessor. */
#include "cuda/search/kernels/dots.cuh"

/* The padding spares the fragments' loads any bank conflict. Under a correlation it holds the row's
 * total, a word for each lane that reads the row: registers are too few for that. */
using padded_row = double[RF_DOTS_STEP + MMA_DEPTH];

/* Whether the warp also sums the squares of some rows of the shorter side. */
template <int FEW> RF_INLINE bool has_few_rows() {
    return rf_warp() * WARP_ROWS < FEW;
}

/* The lane's word of the total of the warp's upper or lower row. */
RF_INLINE double &total_of(padded_row *rows, int half) {
    return rows[lane_row(half)][RF_DOTS_STEP + rf_lane_index() % 4];
}

RF_INLINE void add_to_totals(padded_row *rows, bool first) {
#pragma unroll 1
    for (int half = 0; half < 2; half++) {
        double &total = total_of(rows, half), step = 0;
#pragma unroll
        for (int back = RF_DOTS_STEP; back > 0; back -= MMA_DEPTH)
            step += (&total)[-back];
        total = first ? step : total + step;
    }
}

/* A lane's share of two rows that are 8 apart. */
struct row_sums {
    double squares[2] = {};
    uint32_t signs[2] = {};

    __device__ void add(int half, double x) {
        squares[half] = fma(x, x, squares[half]);
        signs[half] |= (uint32_t)(rf_bits(x) >> 32);
    }

    /* The whole warp calls this. `totals` is NULL unless the warp has some. */
    __device__ void flush(const tile_side &tile, const tile_side &opposite, bool first,
                          padded_row *totals, double *slice) {
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const double other = totals ? total_of(totals, half) : signs[half] >> 31;
            const rf_dots_row sums = {rf_warp_sum(squares[half], MMA_DEPTH),
                                      rf_warp_sum(other, MMA_DEPTH)};
            if (rf_dots_row *out = row_words(tile, opposite, half, slice))
                *out = first ? sums
                             : rf_dots_row{out->squares + sums.squares, out->other + sums.other};
            squares[half] = 0;
        }
    }
};

template <int ROWS> struct plain_tile {
    using staged_row = padded_row;
    static constexpr int FEW = ROWS, ACROSS = FEW / MMA_COLS, THREADS = RF_DOTS_THREADS;
    double dots[ACROSS][4] = {};
    row_sums many, few;

    template <bool CENTRED> static __device__ double stage(double x, double centre) {
        return CENTRED ? x - centre : x;
    }

    __device__ void add_step(const padded_row *left, int left_rows, const padded_row *right,
                             int cols, bool owns_right) {
        const int g = rf_lane_index() / 4, t = rf_lane_index() % 4, top = rf_warp() * WARP_ROWS;
        if (owns_right && has_few_rows<FEW>())
#pragma unroll
            for (int col = 0; col < RF_DOTS_STEP; col += MMA_DEPTH) {
                few.add(0, right[top + g][col + t]);
                few.add(1, right[top + g + 8][col + t]);
            }
        if (top >= left_rows)
            return;
#pragma unroll 2
        for (int col = 0; col < min(cols, RF_DOTS_STEP); col += MMA_DEPTH) {
            const double upper = left[top + g][col + t], lower = left[top + g + 8][col + t];
            many.add(0, upper);
            many.add(1, lower);
#pragma unroll
            for (int n = 0; n < ACROSS; n++)
                rf_mma_f64(dots[n], upper, lower, right[n * MMA_COLS + g][col + t]);
        }
    }

    __device__ void flush(const tile_side &left, const tile_side &right, bool first,
                          padded_row *totals, double *slice) {
        if (!first)
            for_lane_pairs<ACROSS>(left, right, slice,
                                   [&](int n, int e, double &out) { dots[n][e] += out; });
        for_lane_pairs<ACROSS>(left, right, slice,
                               [&](int n, int e, double &out) { out = dots[n][e]; });
        memset(dots, 0, sizeof dots);
        many.flush(left, right, first, totals, slice);
        few.flush(right, left, first,
                  totals && has_few_rows<FEW>() ? totals + RF_DOTS_SIDE : nullptr, slice);
    }

    __device__ void take_step(const rf_dots_arguments &args, const tile_side &left,
                              const tile_side &right, padded_row *staged, int done, int cols) {
        add_step(staged, left.rows, staged + RF_DOTS_SIDE, cols - done, left.top == 0);
        const bool less_means = rf_subtracts_means(args.params.sink.job.metric);
        for (int side = 0; less_means && side <= (int)has_few_rows<FEW>(); side++)
            add_to_totals(staged + side * RF_DOTS_SIDE, done % RF_DOTS_STRETCH == 0);
        if (cols - done <= RF_DOTS_STEP || (done + RF_DOTS_STEP) % RF_DOTS_STRETCH == 0)
            flush(left, right, done < RF_DOTS_STRETCH, less_means ? staged : nullptr,
                  args.sums + blockIdx.y * args.slice_words);
    }

    /* The last step has flushed the sums. */
    __device__ void finish(const rf_dots_arguments &, const tile_side &, const tile_side &) const {}
};

#define DOTS_KERNEL(FEW)                                                                           \
    RF_KERNEL(rf_pairs_dots_##FEW, RF_DOTS_THREADS, RF_DOTS_BLOCKS(FEW), rf_dots_arguments) {      \
        __shared__ padded_row staged[RF_DOTS_SIDE + (FEW)];                                        \
        multiply_tile<plain_tile<FEW>>(args, staged);                                              \
    }

DOTS_KERNEL(16)
DOTS_KERNEL(32)
DOTS_KERNEL(48)
DOTS_KERNEL(64)

RF_KERNEL(rf_pairs_dots_join, RF_PAIRS_THREADS, 4, rf_dots_arguments) {
    join_slices<double>(
        args, [](const double &word) { return word; }, [](double a, double b) { return a + b; },
        [](double &word, double sum) { word = sum; });
}
