/* Building the tree of tree.h. From the longest down, each aligned segment of 2^bits rows is sorted
 * by its widest column, which splits it at the median. Ties keep the rows' order, so repeats lie
 * together with their indices rising. The order decides only time: the boxes are exact. */
#include "cuda/search/kernels/short_rows.cuh"
#include "cuda/search/kernels/tree.h"

RF_INLINE bool sorts_before(rf_sort_key a, rf_sort_key b) {
    return ((uint64_t)a.key << 32 | a.row) < ((uint64_t)b.key << 32 | b.row);
}

RF_INLINE uint32_t row_at(const rf_build_arguments &args, int64_t position) {
    return args.from ? args.from[position].row : (uint32_t)position;
}

/* The least and the greatest x of the lanes that count. */
RF_INLINE double2 warp_range(double low, double high, bool counts) {
    const double2 mine = counts ? double2{low, high} : double2{rf_infinity(), -rf_infinity()};
    return rf_warp_merge(mine, [](double2 a, double2 b) {
        return double2{rf_lesser(a.x, b.x), -rf_lesser(-a.y, -b.y)};
    });
}

/* A key is the top half of an element's distance from `origin`, so it has 20 bits within the
 * segment however far that is from 0. */
struct split {
    int col;
    double origin;

    __device__ uint32_t key(const rf_matrix &x, uint32_t row) const {
        const uint32_t top = (uint32_t)(rf_bits(rf_dense_element(x, row, col) - origin) >> 32);
        return top >> 31 ? ~top : top | 1U << 31;
    }
};

/* Each lane brings one row of the segment. */
RF_INLINE split choose_split(const rf_matrix &x, uint32_t row) {
    split best = {0, 0};
    double widest = -1;
    for (int c = 0; c < x.cols; c++) {
        const double element = rf_dense_element(x, row, c);
        const unsigned finite = __ballot_sync(RF_ALL_LANES, rf_is_finite(element));
        const double2 range = warp_range(element, element, rf_is_finite(element));
        const double origin = rf_shuffle(element, finite ? __ffs((int)finite) - 1 : 0);
        if (range.y - range.x > widest) {
            widest = range.y - range.x;
            best = {c, origin};
        }
    }
    return best;
}

RF_KERNEL(rf_tree_normalise, RF_PAIRS_THREADS, 1, rf_build_arguments) {
    const int64_t row = rf_grid_thread();
    if (row >= args.x.rows)
        return;
    double x[RF_TREE_COLS], *places = (double *)args.places.data;
    for (int c = 0; c < args.x.cols; c++)
        x[c] = rf_dense_element(args.x, row, c);
    rf_normalise_row(x, (int)args.x.cols);
    for (int c = 0; c < args.x.cols; c++)
        places[row * args.places.row_stride + c * args.places.col_stride] = x[c];
}

/* The bitonic network of sort.cuh, on each segment of `length` >= 64 keys. With a thread for each
 * exchange, a warp has the short ones among its own 64 keys, which saves most barriers. */
RF_INLINE void sort_segments(rf_sort_key *keys, uint32_t count, uint32_t length) {
    for (uint32_t half = 1; half < length; half *= 2)
        for (uint32_t gap = half; gap > 0; gap /= 2) {
            const uint32_t low = 2 * threadIdx.x - (threadIdx.x & (gap - 1));
            if (const uint32_t high = low ^ (gap == half ? 2 * gap - 1 : gap); high < count) {
                const rf_sort_key a = keys[low], b = keys[high];
                if (sorts_before(b, a)) {
                    keys[low] = b;
                    keys[high] = a;
                }
            }
            if (gap > RF_WARP || (gap == 1 && half >= RF_WARP))
                __syncthreads();
            else
                __syncwarp();
        }
}

/* A block sorts its rows. If segments are longer than that, it leaves a run to be merged. Otherwise
 * it goes on to the shorter ones, down to two groups. All warps of a segment take the same sample,
 * spread by the golden ratio so that no period of the rows hides a column. */
RF_KERNEL(rf_tree_sort, RF_SORT_THREADS, 2, rf_build_arguments) {
    constexpr uint32_t GOLDEN = 0x9e3779b9;
    __shared__ rf_sort_key keys[1 << RF_SORTED_BITS];
    const int64_t first = (int64_t)blockIdx.x << RF_SORTED_BITS;
    const uint32_t count = (uint32_t)rf_min(args.x.rows - first, 1 << RF_SORTED_BITS);
    const uint32_t own = 2 * RF_WARP * rf_warp(), own_end = min(own + 2 * RF_WARP, count);
    for (uint32_t n = threadIdx.x; n < count; n += blockDim.x)
        keys[n].row = row_at(args, first + n);
    __syncthreads();
    const bool whole = args.bits <= RF_SORTED_BITS;
    for (int bits = args.bits; bits > (whole ? RF_GROUP_BITS : args.bits - 1); bits--) {
        if (own < count) {
            const int64_t start = (first + own) >> bits << bits;
            const int64_t length = rf_min(args.x.rows - start, (int64_t)1 << bits);
            const int64_t sample = start + (length * ((rf_lane_index() + 1) * GOLDEN) >> 32);
            const split by =
                choose_split(args.places, whole ? keys[sample - first].row : row_at(args, sample));
            for (uint32_t n = own + rf_lane_index(); n < own_end; n += RF_WARP)
                keys[n].key = by.key(args.places, keys[n].row);
        }
        __syncthreads();
        sort_segments(keys, count, 1U << min(bits, (int)RF_SORTED_BITS));
    }
    for (uint32_t n = threadIdx.x; n < count; n += blockDim.x)
        args.to[first + n] = keys[n];
}

/* Merges runs two by two. Each key finds its rank in the other run. */
RF_KERNEL(rf_tree_merge, RF_PAIRS_THREADS, 8, rf_build_arguments) {
    const int64_t position = rf_grid_thread(), run = (int64_t)1 << args.bits;
    if (position >= args.x.rows)
        return;
    const rf_sort_key mine = args.from[position];
    const int64_t other = (position & -run) ^ run;
    uint32_t rank = 0;
    const uint32_t length = (uint32_t)rf_min(rf_max(args.x.rows - other, 0), run);
    for (uint32_t step = (uint32_t)run; step > 0; step /= 2)
        if (rank + step <= length && sorts_before(args.from[other + rank + step - 1], mine))
            rank += step;
    args.to[(position & ~run) + rank] = mine;
}

/* Level 0, a thread for each place in it. */
RF_KERNEL(rf_tree_gather, RF_PAIRS_THREADS, 8, rf_build_arguments) {
    const rf_tree_level &rows = args.tree.levels[0];
    const int64_t position = rf_grid_thread(), group = position / RF_GROUP;
    if (group >= rows.groups)
        return;
    const bool there = position < args.x.rows;
    const uint32_t row = there ? row_at(args, position) : 0;
    bool finite = there;
    for (int c = 0; c < args.x.cols; c++) {
        const double element = rf_dense_element(args.x, row, c);
        rows.low[(group * args.x.cols + c) * RF_GROUP + rf_lane_index()] = element;
        finite &= rf_is_finite(element);
    }
    args.tree.order[position] = row;
    rows.index[position] = finite ? row : RF_NO_ROW_INDEX;
}

/* A higher level, a warp for each place in it. */
RF_KERNEL(rf_tree_boxes, RF_PAIRS_THREADS, 8, rf_build_arguments) {
    const rf_tree_level &boxes = args.tree.levels[args.level],
                        &below = args.tree.levels[args.level - 1];
    const int64_t node = rf_grid_thread() / RF_WARP, cols = args.x.cols;
    if (node >= boxes.groups * RF_GROUP)
        return;
    const uint32_t index = node < below.groups ? below.index[rf_grid_thread()] : RF_NO_ROW_INDEX;
    const bool counts = index != RF_NO_ROW_INDEX;
    for (int c = 0; c < cols; c++) {
        const int64_t from = (node * cols + c) * RF_GROUP + rf_lane_index();
        double2 range = {};
        if (counts && args.level == 1)
            range.x = range.y = rf_dense_element(args.places, index, c);
        else if (counts)
            range = {below.low[from], below.high[from]};
        range = warp_range(range.x, range.y, counts);
        const int64_t to = (node / RF_GROUP * cols + c) * RF_GROUP + node % RF_GROUP;
        if (rf_lane_index() == 0) {
            boxes.low[to] = range.x;
            boxes.high[to] = range.y;
        }
    }
    const uint32_t lowest = rf_warp_min(index);
    if (rf_lane_index() == 0)
        boxes.index[node] = lowest;
}
