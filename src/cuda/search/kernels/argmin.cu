/* The one nearest row, if rows are short. A block holds a chunk of B in shared memory as doubles,
 * and a thread takes a query through it, or through a part of it if queries are few. It finds the
 * two least gaps (exact/box.h, exact/product_gaps.h) with no branch, and rounds the value of the
 * least. If the other's bound does not rule out all other rows, it goes through them again. Parts,
 * chunks and slices of B are joined by their rounded values.
 *
 * Gaps are not negative, so their top halves order them as integers, and cutting a gap to its top
 * half only loosens its bound. There is a kernel for each of several widths, and the columns beyond
 * a row's are zeros, which add nothing to any gap.
 *
 * Whole numbers tie often, and need no second pass: see `is_exact`. */
#include "cuda/search/kernels/argmin.h"
#include "cuda/search/kernels/short_rows.cuh"

/* The top halves of the two least gaps, and the row with the least. */
struct least_gaps {
    uint32_t first = UINT32_MAX, second = UINT32_MAX, row = 0;

    __device__ void add(int j, uint32_t top) {
        row = top < first ? j : row;
        second = min(second, max(first, top));
        first = min(first, top);
    }
};

/* A row as gaps are taken of it. One that is not finite has infinities, and so the greatest gap. */
template <int COLS> struct alignas(16) point {
    double x[COLS];

    /* With a constant type, all loads are in flight at once. */
    __device__ void load(const rf_matrix &rows, int64_t row, rf_type type) {
#pragma unroll
        for (int c = 0; c < COLS; c++)
            x[c] = c < rows.cols
                       ? rf_load(rows.data, type, row * rows.row_stride + c * rows.col_stride)
                       : 0;
    }

    __device__ point(const rf_pairs_job &job, const rf_matrix &rows, int64_t row) {
        if (rows.type == RF_F32)
            load(rows, row, RF_F32);
        else if (rows.type == RF_F64)
            load(rows, row, RF_F64);
        else
            load(rows, row, rows.type);
        bool finite = true;
#pragma unroll
        for (const double element : x)
            finite &= rf_is_finite(element);
        if (rf_normalises(job.metric))
            rf_normalise_row(x, COLS);
#pragma unroll
        for (double &element : x)
            element = finite ? element : rf_infinity();
    }

    __device__ bool finite() const {
        return rf_is_finite(x[0]);
    }

    __device__ bool whole() const {
        bool all = true;
#pragma unroll
        for (const double element : x)
            all &= element == rint(element);
        return all;
    }
};

/* Some rows in shared memory. */
template <int COLS> struct points {
    struct alignas(16) padded {
        double words[RF_ARGMIN_PITCH(COLS)];
    };
    padded *rows;
    uint32_t first; /* in B */
    int count;

    __device__ point<COLS> &operator[](int j) const {
        return *reinterpret_cast<point<COLS> *>(rows + j);
    }
    __device__ points some(int from, int most) const {
        return {rows + min(from, count), first + from, max(min(count - from, most), 0)};
    }
};

RF_INLINE bool has_offset(rf_metric metric) {
    return !rf_has_box_bound(metric) && !rf_normalises(metric);
}

template <int UNROLL, int COLS, typename Use>
RF_INLINE void scan_as(const point<COLS> &query, double offset, points<COLS> rows, Use use,
                       rf_metric_traits metric) {
#pragma unroll UNROLL
    for (int j = 0; j < rows.count; j++) {
        double gap = metric.term == RF_TERM_PRODUCT ? offset : 0;
#pragma unroll
        for (int c = 0; c < COLS; c++)
            gap = metric.term == RF_TERM_PRODUCT
                      ? fma(-query.x[c], rows[j].x[c], gap)
                      : rf_box_add_points(metric, gap, query.x[c], rows[j].x[c]);
        use(j, (uint32_t)(rf_bits(gap) >> 32));
    }
}

/* Calls use(j, top) on the top half of each row's gap. */
template <int UNROLL, int COLS, typename Use>
RF_INLINE void scan(rf_metric metric, const point<COLS> &query, double offset, points<COLS> rows,
                    Use use) {
    RF_RETURN_WITH_OWN_TRAITS(metric, scan_as<UNROLL>, query, offset, rows, use)
    if (has_offset(metric))
        return scan_as<UNROLL>(query, offset, rows, use,
                               rf_traits_with(RF_TERM_PRODUCT, RF_STEP_NONE));
    scan_as<UNROLL>(query, offset, rows, use, rf_squared_differences());
}

/* The highest score of a finite row whose gap has at least this top half. */
RF_INLINE double bound(const rf_pairs_job &job, uint32_t top, double offset) {
    const double gap = rf_from_bits(min((uint64_t)top << 32, rf_bits(rf_infinity())));
    const bool wide = job.type == RF_F64;
    if (rf_has_box_bound(job.metric))
        return -rf_box_least_value(rf_traits(job.metric), gap, job.b.cols, wide);
    return rf_normalises(job.metric) ? rf_direction_bound(job.metric, gap, (int)job.b.cols, wide)
                                     : rf_dot_bound(gap, offset, (int)job.b.cols, wide);
}

/* Whether the least gap of finite rows of whole numbers, or the least count, gives both the nearest
 * row and its value. Such a gap below 2^21 rounded nothing: under a distance no term or partial sum
 * is larger, and under a dot product, whose offset is whole too, none is three times as large. Its
 * top half holds all of it, so equal halves are equal values, and the scan kept the first of those.
 * Any other row's gap is at least 1 more, which no rounding to f32 undoes, even after a root. */
RF_INLINE bool is_exact(const rf_pairs_job &job, least_gaps least) {
    return !job.self && least.first < rf_bits(0x1p21) >> 32;
}

/* A root rounds to f32 as it would directly, since f64 has more than twice the bits. */
RF_INLINE double exact_score(const rf_pairs_job &job, uint32_t top, double offset) {
    const double gap = rf_from_bits((uint64_t)top << 32);
    const double value = has_offset(job.metric)      ? offset - gap
                         : rf_takes_root(job.metric) ? sqrt(gap)
                                                     : gap;
    return rf_score(job.metric, job.type == RF_F64 ? value : rf_narrow(value));
}

RF_INLINE rf_neighbour better(rf_neighbour row, rf_neighbour best) {
    return rf_precedes(row, best) ? row : best;
}

/* The better of `best` and row j, if that is `wanted`. The whole warp calls this. */
RF_COLD rf_neighbour offer(const rf_queries &queries, int64_t i, uint32_t j, bool wanted,
                           rf_neighbour best) {
    const rf_pairs_job &job = queries.job;
    const rf_stored_pair pair = {&job, queries.first + i, j};
    rf_rounded value = {rf_nan(), true};
    if (wanted && !(job.self && j == job.first_row + i))
        value = rf_short_value(job.metric, job.type == RF_F64, pair, (int)job.b.cols);
    rf_neighbour row = {rf_score(job.metric, value.value), j};
    rf_settle_short(queries, !value.settled, pair, (int)job.b.cols, row.score);
    return better(row, best);
}

/* What holds for all finite rows of a chunk. */
struct chunk_facts {
    double largest; /* size of an element, or a little more */
    bool whole;
};

/* The whole block calls this. */
template <int COLS> RF_INLINE chunk_facts load_chunk(const rf_pairs_job &job, points<COLS> rows) {
    __shared__ uint32_t largest;
    __syncthreads();
    if (threadIdx.x == 0)
        largest = 0;
    __syncthreads();
    uint32_t top = 0;
    bool whole = !rf_normalises(job.metric);
    for (int j = (int)threadIdx.x; j < rows.count; j += (int)blockDim.x) {
        const point<COLS> row = rows[j] = point<COLS>(job, job.b, rows.first + j);
        whole = whole && row.whole();
#pragma unroll
        for (const double element : row.x)
            top = row.finite() ? max(top, (uint32_t)(rf_bits(fabs(element)) >> 32)) : top;
    }
    top = ~rf_warp_min(~top);
    if (rf_lane_index() == 0)
        atomicMax(&largest, top);
    whole = !__syncthreads_or(!whole);
    return {rf_from_bits((uint64_t)largest << 32 | UINT32_MAX), whole};
}

/* Whether a row whose gap has at least this top half, and whose index is at least j, may come
 * first. */
RF_INLINE bool may_win(const rf_pairs_job &job, uint32_t top, double offset, uint32_t j,
                       rf_neighbour best) {
    return rf_precedes({bound(job, top, offset), j}, best);
}

/* The better of `best` and all rows but that of the least gap. The whole warp calls this. Each lane
 * marks the rivals among a run of its rows, so that a round of offers serves all lanes. */
template <int COLS>
RF_INLINE rf_neighbour search_rivals(const rf_queries &queries, int64_t i, const point<COLS> &query,
                                     double offset, points<COLS> rows, least_gaps least,
                                     rf_neighbour best) {
    constexpr int RUN = 64;
    const rf_pairs_job &job = queries.job;
    /* Bounds fall as gaps grow, so no rival is more than this beyond the second gap. */
    uint32_t reach = 0;
    while (rows.count && reach < ~least.second &&
           may_win(job, least.second + reach + 1, offset, rows.first, best))
        reach = min(reach << 4 | 15, ~least.second);
    for (int first = 0;; first += RUN) {
        const bool more =
            first < rows.count && may_win(job, least.second, offset, rows.first + first, best);
        if (!__any_sync(RF_ALL_LANES, more))
            return best;
        const points<COLS> run = rows.some(first, more ? RUN : 0);
        uint64_t marks = 0;
        scan<2>(job.metric, query, offset, run, [&](int j, uint32_t top) {
            marks |= (uint64_t)(top <= least.second + reach && first + j != (int)least.row) << j;
        });
        for (; __any_sync(RF_ALL_LANES, marks != 0); marks &= marks - 1) {
            const points<COLS> row = run.some(marks ? __ffsll((long long)marks) - 1 : RUN, 1);
            bool wanted = false;
            scan<1>(job.metric, query, offset, row, [&](int, uint32_t top) {
                wanted = row[0].finite() && may_win(job, top, offset, row.first, best);
            });
            if (__any_sync(RF_ALL_LANES, wanted))
                best = offer(queries, i, row.first, wanted, best);
        }
    }
}

/* The better of `best` and query i's nearest among `rows`. The whole warp calls this. */
template <int COLS>
RF_INLINE rf_neighbour search(const rf_queries &queries, int64_t i, const point<COLS> &query,
                              points<COLS> rows, chunk_facts facts, rf_neighbour best) {
    const rf_pairs_job &job = queries.job;
    double sizes = 0;
#pragma unroll
    for (const double element : query.x)
        sizes = fma(fabs(element), facts.largest, sizes);
    const bool whole = facts.whole && query.whole();
    const double offset = whole ? ceil(rf_dot_offset(sizes)) : rf_dot_offset(sizes);

    least_gaps least;
    scan<(COLS > 4 ? 2 : 8)>(job.metric, query, offset, rows,
                             [&](int j, uint32_t top) { least.add(j, top); });
    const bool active =
        rows.count && query.finite() &&
        (best.score == -rf_infinity() || may_win(job, least.first, offset, rows.first, best));
    const bool finite = active && rows[least.row].finite();
    const bool exact = (whole || rf_traits(job.metric).counts) && finite && is_exact(job, least);
    if (__any_sync(RF_ALL_LANES, finite && !exact))
        best = offer(queries, i, rows.first + least.row, finite && !exact, best);
    if (exact)
        best = better({exact_score(job, least.first, offset), rows.first + least.row}, best);

    const bool again = active && !exact && may_win(job, least.second, offset, rows.first, best);
    if (__any_sync(RF_ALL_LANES, again))
        best = search_rivals(queries, i, query, offset, rows.some(0, again ? rows.count : 0), least,
                             best);
    return best;
}

RF_INLINE void store_nearest(const rf_pairs_job &job, int64_t i, rf_neighbour best) {
    for (int64_t n = 0; n < job.stride; n++)
        rf_store_neighbour(job, i * job.stride + n, n ? rf_neighbour{0, RF_NO_ROW_INDEX} : best);
}

/* A task is a block's queries against a slice. A part has an odd number of rows, so that the parts
 * start on different banks. */
template <int COLS> RF_INLINE void find_nearest(const rf_argmin_arguments &args) {
    const rf_pairs_job &job = args.queries.job;
    const int parts = 1 << args.part_bits, part = rf_lane_index() & (parts - 1);
    const int64_t blocks = rf_divide_up(job.row_count * parts, RF_SHORT_THREADS);
    points<COLS> chunk = {rf_dynamic_shared<typename points<COLS>::padded>(), RF_NO_ROW_INDEX, 0};
    chunk_facts facts = {};
    for (int64_t task = blockIdx.x; task < blocks * args.slices; task += gridDim.x) {
        const int slice = args.slices > 1 ? (int)((uint32_t)task / (uint32_t)blocks) : 0;
        const int64_t own =
            ((task - slice * blocks) * RF_SHORT_THREADS + threadIdx.x) >> args.part_bits;
        const int64_t i = rf_min(own, job.row_count - 1);
        const point<COLS> query(job, job.a, args.queries.first + i);
        rf_neighbour best = {rf_cutoff_entry(&job, job.first_row + i).score, RF_NO_ROW_INDEX};
        const uint32_t end = (uint32_t)rf_min((int64_t)(slice + 1) * args.slice_rows, job.b.rows);
        for (uint32_t first = slice * args.slice_rows; first < end; first += args.chunk_rows) {
            if (chunk.first != first) {
                chunk = {chunk.rows, first, (int)min(end - first, (uint32_t)args.chunk_rows)};
                facts = load_chunk(job, chunk);
            }
            const int each = (chunk.count + parts - 1) >> args.part_bits | 1;
            if (__any_sync(RF_ALL_LANES, own == i))
                best = search(args.queries, i, query, chunk.some(part * each, each), facts, best);
        }
        best = rf_warp_merge(best, better, parts);
        if (own == i && part == 0 && args.slices > 1)
            args.bests[i * args.slices + slice] = best;
        else if (own == i && part == 0)
            store_nearest(job, i, best);
    }
}

RF_KERNEL(rf_argmin_join, RF_PAIRS_THREADS, 4, rf_argmin_arguments) {
    const int lanes = 1 << args.joining_bits, lane = rf_lane_index() & (lanes - 1);
    const int64_t i = rf_grid_thread() >> args.joining_bits;
    const int slices = i < args.queries.job.row_count ? args.slices : 0;
    rf_neighbour best = {-rf_infinity(), RF_NO_ROW_INDEX};
#pragma unroll 4
    for (int slice = lane; slice < slices; slice += lanes)
        best = better(args.bests[i * slices + slice], best);
    best = rf_warp_merge(best, better, lanes);
    if (slices && lane == 0)
        store_nearest(args.queries.job, i, best);
}

#define ARGMIN_KERNEL(COLS, BLOCKS)                                                                \
    RF_KERNEL(rf_argmin_##COLS, RF_SHORT_THREADS, BLOCKS, rf_argmin_arguments) {                   \
        find_nearest<COLS>(args);                                                                  \
    }

ARGMIN_KERNEL(2, 4)
ARGMIN_KERNEL(3, 4)
ARGMIN_KERNEL(4, 4)
ARGMIN_KERNEL(8, 4)
ARGMIN_KERNEL(16, 3)
ARGMIN_KERNEL(32, 2)
