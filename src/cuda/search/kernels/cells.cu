/* Sorts a panel's rows by cell: that of the pivot whose sketch is nearest to the row's. Any order
 * is right, so nothing here needs a bound. */
#include "cuda/search/kernels/cells.h"
#include "cuda/search/kernels/rows.cuh"

constexpr int WORD = RF_SKETCH_COLS >> RF_SKETCH_LANE_BITS;

/* ---- Sketches ---- */

struct word {
    double of[WORD];
};

template <typename Row> RF_INLINE word word_at(const Row &row, int64_t col) {
    word x = {};
#pragma unroll
    for (int k = 0; k < WORD; k++)
        if (col + k < row.count)
            x.of[k] = row.value(col + k);
    return x;
}

template <typename T> RF_INLINE word word_at(const rf_aligned_row<T> &row, int64_t col) {
    const float4 x = row.four(col);
    return {{x.x, x.y, x.z, x.w}};
}

/* A count sketch: column c is added to column c mod 16, with a sign from a hash of c. The row is
 * standardised as the filter's is, but not centred, which would move all sketches alike. */
template <typename Row> RF_INLINE void sketch(const rf_sorting_arguments &args) {
    constexpr int BATCH = RF_ROW_BATCH<Row>, LANES = 1 << RF_SKETCH_LANE_BITS;
    const rf_matrix &x = args.panel.x;
    const int64_t index = rf_grid_thread() / LANES;
    const int first = (int)threadIdx.x % LANES * WORD, cols = (int)x.cols;
    const Row row(x, rf_min(index, x.rows - 1));
    double sums[WORD] = {}, total = 0, squares = 0;
    int signs[WORD] = {};
#pragma unroll BATCH
    for (int col = first; col < cols; col += RF_SKETCH_COLS) {
        const word elements = word_at(row, col);
        const uint32_t mixed = (uint32_t)col * 0x9e3779b9U;
        const uint32_t hash = (mixed ^ mixed >> 15) * 0x85ebca6bU >> (32 - WORD);
#pragma unroll
        for (int k = 0; k < WORD; k++) {
            const double element = elements.of[k];
            sums[k] += hash >> k & 1 ? element : -element;
            signs[k] += col + k >= cols ? 0 : hash >> k & 1 ? 1 : -1;
            total += element;
            squares = fma(element, element, squares);
        }
    }
    total = rf_warp_sum(total, LANES);
    const double mean = rf_subtracts_means(args.frame->metric) ? total / cols : 0;
    const double weight =
        rf_filter_weight(args.frame, rf_warp_sum(squares, LANES) - total * mean, 0);
#pragma unroll
    for (int k = 0; k < WORD; k++)
        if (index < x.rows)
            args.sketches[index].of[first + k] = (float)((sums[k] - mean * signs[k]) * weight);
}

RF_KERNEL(rf_pairs_sketch, RF_PAIRS_THREADS, 3, rf_sorting_arguments) {
    const rf_matrix &x = args.panel.x;
    const auto of_kind = [&](auto kind) { sketch<typename decltype(kind)::row>(args); };
    rf_with_aligned_rows(x, x, of_kind, [&] { rf_with_rows(x, x, of_kind); });
}

/* ---- Labels ---- */

/* The pivots' sketches less the first one's, which keeps products small. The whole block makes it.
 */
struct pivot_table {
    rf_sketch sketches[RF_MOST_CELLS];
    float biases[RF_MOST_CELLS];

    static __device__ rf_sketch centred(const rf_sorting_arguments &args, rf_sketch x) {
        const rf_sketch centre = args.pivot_sketches[0];
#pragma unroll
        for (int k = 0; k < RF_SKETCH_COLS; k++)
            x.of[k] -= rf_is_finite(centre.of[k]) ? centre.of[k] : 0;
        return x;
    }

    __device__ void load(const rf_sorting_arguments &args, bool by_cell) {
        for (int n = (int)threadIdx.x; n < args.pivots.x.rows; n += (int)blockDim.x) {
            sketches[n] =
                centred(args, args.pivot_sketches[by_cell ? args.pivots.members[n].row : n]);
            biases[n] = 0;
            biases[n] = -score(sketches[n], n) / 2;
        }
        __syncthreads();
    }

    /* It is higher for a nearer pivot. */
    __device__ float score(const rf_sketch &x, int n) const {
        const rf_sketch pivot = sketches[n];
        float sum = biases[n];
#pragma unroll
        for (int k = 0; k < RF_SKETCH_COLS; k++)
            sum = fmaf(x.of[k], pivot.of[k], sum);
        return sum;
    }
};

struct nearest_pivot {
    float score = (float)-rf_infinity();
    int number = 0;

    __device__ void offer(float other, int n) {
        number = other > score ? n : number;
        score = fmaxf(other, score);
    }
};

/* Numbers the cells so that near ones tend to be consecutive: each pivot in turn is put right after
 * the nearest of those before it. */
RF_KERNEL(rf_pairs_number_cells, RF_MOST_CELLS, 1, rf_sorting_arguments) {
    __shared__ pivot_table pivots;
    __shared__ uint16_t parents[RF_MOST_CELLS], next[RF_MOST_CELLS];
    const int count = (int)args.pivots.x.rows, mine = min((int)threadIdx.x, count - 1);
    pivots.load(args, false);
    const rf_sketch own = pivots.sketches[mine];
    nearest_pivot parent;
    for (int n = 0; n < mine; n++)
        parent.offer(pivots.score(own, n), n);
    parents[threadIdx.x] = (uint16_t)parent.number;
    next[threadIdx.x] = 0;
    __syncthreads();
    if (threadIdx.x)
        return;
    for (int n = 1; n < count; n++) {
        next[n] = next[parents[n]];
        next[parents[n]] = (uint16_t)n;
    }
    for (uint32_t cell = 0, n = 0; cell < (uint32_t)count; cell++, n = next[n])
        args.pivots.members[cell] = {n, cell, 0};
}

RF_KERNEL(rf_pairs_label_rows, RF_PAIRS_THREADS, 3, rf_sorting_arguments) {
    __shared__ pivot_table pivots;
    pivots.load(args, true);
    const int64_t first = rf_grid_thread() * RF_LABELLED_ROWS, rows = args.panel.x.rows;
    rf_sketch own[RF_LABELLED_ROWS];
    nearest_pivot best[RF_LABELLED_ROWS];
#pragma unroll
    for (int r = 0; r < RF_LABELLED_ROWS; r++)
        own[r] = pivot_table::centred(args, args.sketches[rf_min(first + r, rows - 1)]);
#pragma unroll 2
    for (int cell = 0; cell < (int)args.pivots.x.rows; cell++)
#pragma unroll
        for (int r = 0; r < RF_LABELLED_ROWS; r++)
            best[r].offer(pivots.score(own[r], cell), cell);
#pragma unroll
    for (int r = 0; r < RF_LABELLED_ROWS; r++)
        if (first + r < rows)
            args.labels[first + r] = (uint16_t)best[r].number;
}

/* ---- Sorting ---- */

/* A block sorts a segment by counting. */
RF_KERNEL(rf_pairs_sort_by_cell, RF_MOST_LIST_THREADS, 1, rf_sorting_arguments) {
    __shared__ uint32_t places[RF_MOST_CELLS];
    const int64_t rows = args.panel.x.rows, tiles = rows / RF_TILE;
    const int64_t first = blockIdx.x * args.segment, end = rf_min(first + args.segment, rows);
    const auto row_at = [&](int64_t n) {
        const int64_t tile = n / RF_TILE;
        return (uint32_t)(tile < tiles ? tile * args.stride % tiles * RF_TILE + n % RF_TILE : n);
    };
    for (uint32_t cell = threadIdx.x; cell < RF_MOST_CELLS; cell += blockDim.x)
        places[cell] = 0;
    __syncthreads();
    for (int64_t n = first + threadIdx.x; n < end; n += blockDim.x)
        atomicAdd(&places[args.labels[row_at(n)]], 1U);
    __syncthreads();
    if (rf_warp() == 0)
        for (uint32_t cell = rf_lane_index(), before = 0; cell < RF_MOST_CELLS; cell += RF_WARP) {
            const uint32_t count = places[cell], through = before + rf_warp_scan(count);
            places[cell] = through - count;
            before = rf_shuffle(through, RF_WARP - 1);
        }
    __syncthreads();
    const bool sorted = (int)blockIdx.x >= args.first_sorted;
    for (int64_t n = first + threadIdx.x; n < end; n += blockDim.x) {
        const uint32_t row = row_at(n), cell = args.labels[row];
        args.panel.members[sorted ? first + atomicAdd(&places[cell], 1U) : n] = {row, cell, 0};
    }
}
