/* Sorts a panel's rows by cell: that of the pivot whose sketch is nearest to the row's. Any order
 * is right, so nothing here needs a bound. */
#include "cuda/runtime/kernels/common.cuh"
#include "cuda/search/kernels/cells.h"

/* ---- Sketches ---- */

/* It is standardised as the metric does a whole row. */
RF_INLINE rf_sketch sketch_of(const rf_sorting_arguments &args, const rf_cell_finder &finder,
                              int64_t row) {
    const int count = (int)rf_min(args.panel.x.cols, RF_SKETCH_COLS);
    double x[RF_SKETCH_COLS], total = 0, squares = 0;
#pragma unroll
    for (int k = 0; k < RF_SKETCH_COLS; k++)
        x[k] = k < count ? rf_element(&args.panel.x, row, finder.columns[k]) : 0;
#pragma unroll
    for (const double element : x) {
        total += element;
        squares = fma(element, element, squares);
    }
    const double mean = rf_subtracts_means(args.frame->metric) && count ? total / count : 0;
    const double weight = rf_filter_weight(args.frame, squares - total * mean, 0);
    rf_sketch sketch;
#pragma unroll
    for (int k = 0; k < RF_SKETCH_COLS; k++)
        sketch.of[k] = k < count ? (float)((x[k] - mean) * weight - finder.origin.of[k]) : 0;
    return sketch;
}

RF_INLINE float add_products(float sum, const rf_sketch &a, const rf_sketch &b) {
#pragma unroll
    for (int k = 0; k < RF_SKETCH_COLS; k++)
        sum = fmaf(a.of[k], b.of[k], sum);
    return sum;
}

struct nearest_pivot {
    float score = (float)-rf_infinity();
    int number = 0;

    __device__ void offer(const rf_sketch &own, const rf_sketch &pivot, float bias, int n) {
        const float other = add_products(bias, own, pivot);
        number = other > score ? n : number;
        score = fmaxf(other, score);
    }
};

/* ---- The pivots ---- */

struct spread_column {
    double spread;
    int col;
};

RF_INLINE spread_column wider(spread_column a, spread_column b) {
    return b.spread > a.spread || (b.spread == a.spread && b.col < a.col) ? b : a;
}

/* One warp calls this. */
RF_INLINE void choose_columns(const rf_sorting_arguments &args, rf_cell_finder &finder) {
    spread_column last = {rf_infinity(), -1};
    for (int k = 0; k < RF_SKETCH_COLS; k++) {
        spread_column next = {-1, 0};
        for (int col = rf_lane_index(); col < args.panel.x.cols; col += RF_WARP)
            if (const spread_column one = {args.spreads[col], col}; wider(last, one).col != col)
                next = wider(next, one);
        last = rf_warp_merge(next, wider);
        if (rf_lane_index() == 0)
            finder.columns[k] = last.col;
    }
}

/* The panel is that of the pivots, and a thread takes one. Cells are numbered so that near ones
 * tend to be consecutive: each pivot in turn is put right after the nearest of those before it. */
RF_KERNEL(rf_pairs_number_cells, RF_MOST_CELLS, 1, rf_sorting_arguments) {
    __shared__ rf_cell_finder finder;
    __shared__ uint16_t parents[RF_MOST_CELLS], next[RF_MOST_CELLS], cells[RF_MOST_CELLS];
    const int thread = (int)threadIdx.x, mine = min(thread, args.cells - 1);
    if (rf_warp() == 0)
        choose_columns(args, finder);
    if (thread == 0)
        finder.origin = {};
    __syncthreads();
    const rf_sketch first = sketch_of(args, finder, 0);
    __syncthreads();
    if (thread == 0 && rf_is_finite(add_products(0, first, first)))
        finder.origin = first;
    __syncthreads();
    const rf_sketch own = finder.pivots[thread] = sketch_of(args, finder, mine);
    const float bias = finder.biases[thread] = -add_products(0, own, own) / 2;
    __syncthreads();
    nearest_pivot parent;
#pragma unroll 4
    for (int n = 0; n < mine; n++)
        parent.offer(own, finder.pivots[n], finder.biases[n], n);
    parents[thread] = (uint16_t)parent.number;
    next[thread] = 0;
    __syncthreads();
    if (thread == 0) {
        for (int n = 1; n < args.cells; n++) {
            next[n] = next[parents[n]];
            next[parents[n]] = (uint16_t)n;
        }
        for (int cell = 0, n = 0; cell < args.cells; cell++, n = next[n])
            cells[n] = (uint16_t)cell;
        args.finder->origin = finder.origin;
    }
    __syncthreads();
    if (thread < RF_SKETCH_COLS)
        args.finder->columns[thread] = finder.columns[thread];
    if (thread != mine)
        return;
    args.finder->pivots[cells[mine]] = own;
    args.finder->biases[cells[mine]] = bias;
    args.panel.members[cells[mine]] = {(uint32_t)mine, cells[mine], 0};
}

/* ---- Labels ---- */

RF_KERNEL(rf_pairs_label_rows, RF_PAIRS_THREADS, 3, rf_sorting_arguments) {
    __shared__ rf_sketch pivots[RF_MOST_CELLS];
    __shared__ float biases[RF_MOST_CELLS];
    for (int cell = (int)threadIdx.x; cell < args.cells; cell += RF_PAIRS_THREADS) {
        pivots[cell] = args.finder->pivots[cell];
        biases[cell] = args.finder->biases[cell];
    }
    const int64_t first = rf_grid_thread() * RF_LABELLED_ROWS, rows = args.panel.x.rows;
    rf_sketch own[RF_LABELLED_ROWS];
    nearest_pivot best[RF_LABELLED_ROWS];
#pragma unroll
    for (int r = 0; r < RF_LABELLED_ROWS; r++)
        own[r] = sketch_of(args, *args.finder, rf_min(first + r, rows - 1));
    __syncthreads();
#pragma unroll 2
    for (int cell = 0; cell < args.cells; cell++)
#pragma unroll
        for (int r = 0; r < RF_LABELLED_ROWS; r++)
            best[r].offer(own[r], pivots[cell], biases[cell], cell);
#pragma unroll
    for (int r = 0; r < RF_LABELLED_ROWS; r++)
        if (first + r < rows)
            args.labels[first + r] = (uint16_t)best[r].number;
}

/* ---- Sorting ---- */

/* A block sorts a segment by counting. */
RF_KERNEL(rf_pairs_sort_by_cell, RF_MOST_LIST_THREADS, 1, rf_sorting_arguments) {
    __shared__ uint32_t places[RF_MOST_CELLS];
    const int64_t rows = args.panel.x.rows;
    const int64_t first = blockIdx.x * args.segment, end = rf_min(first + args.segment, rows);
    const auto row_at = [&](int64_t n) {
        const bool stays = n < RF_TILE || args.stride == 1;
        return (uint32_t)(stays ? n : RF_TILE + (n - RF_TILE) * args.stride % (rows - RF_TILE));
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
