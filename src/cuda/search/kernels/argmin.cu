/* The one nearest of a few short rows. A block holds B in shared memory as doubles, and a thread
 * takes a query. It finds the two least gaps (exact/box.h, exact/product_gaps.h) with no branch,
 * and rounds the value of the least. If the other's bound does not rule out all other rows, it goes
 * through B again.
 *
 * Gaps are not negative, so their top halves order them as integers, and cutting a gap to its top
 * half only loosens its bound. There is a kernel for each of several widths, and the columns beyond
 * a row's are zeros, which add nothing to any gap.
 *
 * Whole numbers tie often, and need no second pass: see `is_exact`. */
#include "cuda/search/kernels/short_rows.cuh"

/* The top halves of the two least gaps, and the row with the least. */
struct least_gaps {
    uint32_t first, second, row;
};

/* A row as gaps are taken of it. One that is not finite has infinities, and so the greatest gap. */
template <int COLS> struct point {
    double x[COLS];

    __device__ point(const rf_pairs_job &job, const rf_matrix &rows, int64_t row) {
        bool finite = true;
#pragma unroll
        for (int c = 0; c < COLS; c++) {
            x[c] = c < rows.cols ? rf_dense_element(rows, row, c) : 0;
            finite &= rf_is_finite(x[c]);
        }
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

RF_INLINE bool has_offset(rf_metric metric) {
    return !rf_has_box_bound(metric) && !rf_normalises(metric);
}

template <int COLS>
RF_INLINE least_gaps scan_as(const point<COLS> &query, double offset, const point<COLS> *rows,
                             int count, rf_metric_traits metric) {
    least_gaps least = {UINT32_MAX, UINT32_MAX, 0};
#pragma unroll(COLS > 4 ? 2 : 8)
    for (int j = 0; j < count; j++) {
        double gap = metric.term == RF_TERM_PRODUCT ? offset : 0;
#pragma unroll
        for (int c = 0; c < COLS; c++)
            gap = metric.term == RF_TERM_PRODUCT
                      ? fma(-query.x[c], rows[j].x[c], gap)
                      : rf_box_add_points(metric, gap, query.x[c], rows[j].x[c]);
        const uint32_t top = (uint32_t)(rf_bits(gap) >> 32);
        least.row = top < least.first ? j : least.row;
        least.second = min(least.second, max(least.first, top));
        least.first = min(least.first, top);
    }
    return least;
}

template <int COLS>
RF_INLINE least_gaps scan(rf_metric metric, const point<COLS> &query, double offset,
                          const point<COLS> *rows, int count) {
    RF_RETURN_WITH_OWN_TRAITS(metric, scan_as, query, offset, rows, count)
    if (has_offset(metric))
        return scan_as(query, offset, rows, count, rf_traits_with(RF_TERM_PRODUCT, RF_STEP_NONE));
    return scan_as(query, offset, rows, count, rf_squared_differences());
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
    return rf_precedes(row, best) ? row : best;
}

/* The largest size of an element of B's finite rows, or a little more. The whole block calls this.
 */
template <int COLS> RF_INLINE double load_rows(const rf_pairs_job &job, point<COLS> *rows) {
    __shared__ uint32_t largest;
    if (threadIdx.x == 0)
        largest = 0;
    __syncthreads();
    uint32_t top = 0;
    for (int j = (int)threadIdx.x; j < job.b.rows; j += (int)blockDim.x) {
        const point<COLS> row = rows[j] = point<COLS>(job, job.b, j);
#pragma unroll
        for (const double element : row.x)
            top = row.finite() ? max(top, (uint32_t)(rf_bits(fabs(element)) >> 32)) : top;
    }
    atomicMax(&largest, top);
    __syncthreads();
    return rf_from_bits((uint64_t)largest << 32 | UINT32_MAX);
}

/* The whole block calls this. */
template <int COLS> RF_INLINE bool are_whole(const point<COLS> *rows, int count) {
    bool whole = true;
    for (int j = (int)threadIdx.x; whole && j < count; j += (int)blockDim.x)
        whole = rows[j].whole();
    return !__syncthreads_or(!whole);
}

template <int COLS> RF_INLINE void find_nearest(const rf_queries &queries) {
    const rf_pairs_job &job = queries.job;
    point<COLS> *rows = rf_dynamic_shared<point<COLS>>();
    const double largest = load_rows(job, rows);
    const int count = (int)job.b.rows;
    const bool counts = rf_traits(job.metric).counts,
               whole_rows = !rf_normalises(job.metric) && are_whole(rows, count);
    for (int64_t own = rf_grid_thread(); own - rf_lane_index() < job.row_count;
         own += rf_grid_threads()) {
        const int64_t i = rf_min(own, job.row_count - 1);
        const point<COLS> query(job, job.a, queries.first + i);
        double sizes = 0;
#pragma unroll
        for (const double element : query.x)
            sizes = fma(fabs(element), largest, sizes);
        const bool whole = whole_rows && query.whole();
        const double offset = whole ? ceil(rf_dot_offset(sizes)) : rf_dot_offset(sizes);

        const least_gaps least = scan(job.metric, query, offset, rows, count);
        const bool finite = query.finite() && rows[least.row].finite();
        const bool exact = (whole || counts) && finite && is_exact(job, least);
        rf_neighbour best = {rf_cutoff_entry(&job, job.first_row + i).score, RF_NO_ROW_INDEX};
        if (__any_sync(RF_ALL_LANES, !exact))
            best = offer(queries, i, least.row, finite && !exact, best);
        if (exact)
            if (const rf_neighbour row = {exact_score(job, least.first, offset), least.row};
                rf_precedes(row, best))
                best = row;
        const bool again =
            !exact && query.finite() && bound(job, least.second, offset) >= best.score;
        const int others = __any_sync(RF_ALL_LANES, again) ? count : 0;
        for (uint32_t j = 0; (int)j < others; j++) {
            const uint32_t top = scan(job.metric, query, offset, rows + j, 1).first;
            const bool wanted = again && j != least.row && rows[j].finite() &&
                                rf_precedes({bound(job, top, offset), j}, best);
            if (__any_sync(RF_ALL_LANES, wanted))
                best = offer(queries, i, j, wanted, best);
        }
        for (int64_t n = 0; own == i && n < job.stride; n++)
            rf_store_neighbour(job, i * job.stride + n,
                               n ? rf_neighbour{0, RF_NO_ROW_INDEX} : best);
    }
}

#define ARGMIN_KERNEL(COLS, BLOCKS)                                                                \
    RF_KERNEL(rf_argmin_##COLS, RF_SHORT_THREADS, BLOCKS, rf_queries) {                            \
        find_nearest<COLS>(args);                                                                  \
    }

ARGMIN_KERNEL(2, 6)
ARGMIN_KERNEL(3, 6)
ARGMIN_KERNEL(4, 6)
ARGMIN_KERNEL(8, 4)
ARGMIN_KERNEL(16, 4)
ARGMIN_KERNEL(32, 2)
