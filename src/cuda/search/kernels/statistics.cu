/* What every engine needs to know of a panel first: a summary of each row, and a centre. */
#include "cuda/search/kernels/rows.cuh"

RF_KERNEL(rf_pairs_probe, RF_PROBES, 1, rf_probe_arguments) {
    const int nonzeros = __syncthreads_count(rf_probe(&args.x, threadIdx.x));
    if (threadIdx.x == 0)
        *args.nonzeros = nonzeros;
}

/* ---- Summaries. A few lanes share a row. ---- */

/* A row is in range if its norm is below this and its grain above the inverse, before and after it
 * is scaled to a norm near 1. Then no product of two rows' elements, nor its residual, overflows or
 * underflows. Finite rows of f32 are always in range. */
constexpr double RANGE_LIMIT = 0x1p400;

struct row_statistics {
    rf_row_scan scan;
    double lost; /* not 0 if subtracting the centre rounded something */
    int64_t nonzeros;
};

template <typename Row>
RF_INLINE row_statistics scan_row(const rf_cuda_panel &panel, const Row &row,
                                  const double *centre) {
    row_statistics statistics = {rf_scan_start(), 0, 0};
    if (centre) {
        rf_read_row<RF_ROW_BATCH<Row>, 0>(
            panel, row, panel.x.cols,
            [&](int64_t col) { return rf_two_sum(row.at(col), -centre[col]); },
            [&](rf_ball x) {
                rf_scan_add(&statistics.scan, x.hi);
                statistics.lost += fabs(x.lo);
            });
    } else {
        rf_read_row<RF_ROW_BATCH<Row>, 0>(
            panel, row, row.count, [&](int64_t n) { return row.value(n); },
            [&](double x) {
                rf_scan_add(&statistics.scan, x);
                statistics.nonzeros += x != 0;
            });
    }
    return statistics;
}

/* The same without a centre, in a third of the operations: the grain and the least element are
 * found in f32, squares are exact in f64, and their sum is finite exactly if the row is. */
template <typename T>
RF_INLINE row_statistics scan_row(const rf_cuda_panel &panel, const rf_aligned_row<T> &row) {
    rf_ball squares = {};
    int64_t nonzeros = 0;
    uint32_t below_grain = UINT32_MAX; /* its bits less 1, so that zeros come last */
    float least = 0;
#pragma unroll 4
    for (int64_t col = 4 * rf_row_lane(panel); col < row.count; col += 4 * rf_row_lanes(panel)) {
        const float4 four = row.four(col);
        const float elements[] = {four.x, four.y, four.z, four.w};
        nonzeros += (four.x != 0) + (four.y != 0) + (four.z != 0) + (four.w != 0);
        for (const float x : elements) {
            const float size = fabsf(x),
                        rest = rf_from_bits32(rf_bits32(size) & (rf_bits32(size) - 1));
            below_grain = min(below_grain, rf_bits32(rest + rest > size ? size - rest : size) - 1);
            least = fminf(least, x);
            const rf_ball sum = rf_two_sum(squares.hi, (double)x * (double)x);
            squares = rf_ball_of(sum.hi, squares.lo + sum.lo, 0);
        }
    }
    const double grain = nonzeros ? (double)rf_from_bits32(below_grain + 1) : rf_infinity();
    return {{squares, grain, (double)least, squares.hi * 0}, 0, nonzeros};
}

/* Whether what the interval test takes from the summary is good to the last place. */
RF_INLINE bool is_accurate(rf_metric metric, const rf_row_summary &row) {
    if (!rf_subtracts_means(metric))
        return row.squares.radius < row.squares.hi * RF_UNIT;
    const double allowed = row.inverse_norm.hi * (RF_UNIT / 8);
    return row.inverse_norm.radius <= allowed && row.offset.radius <= allowed * row.norm &&
           allowed < rf_infinity();
}

RF_INLINE rf_row_scale scale_of(rf_metric metric, const rf_row_summary &row, int64_t nonzeros) {
    const double offset = rf_subtracts_means(metric) ? row.offset.hi : rf_is_complement(metric);
    if (rf_counts_bits(metric) && !rf_is_nan(row.norm))
        return {1, 0, 1, nonzeros};
    if (row.norm == 0)
        return {0, offset, 1, nonzeros};
    if (!(row.norm < RANGE_LIMIT && row.grain * RANGE_LIMIT > fmax(row.norm, 1.0) &&
          is_accurate(metric, row)))
        return {rf_nan(), rf_nan(), rf_nan(), nonzeros};
    const double power = 2 * rf_from_bits(rf_bits(row.norm) & rf_bits(rf_infinity()));
    const double factor = rf_normalises(metric) ? row.inverse_norm.hi : 1;
    return {factor * power, rf_squares_differences(metric) ? row.squares.hi : offset, power,
            nonzeros};
}

/* Counts the nonzeros, and gives each lane the statistics of its whole row. */
RF_INLINE row_statistics merged(const rf_statistics_arguments &args, row_statistics statistics) {
    if (args.nonzeros) {
        const int64_t nonzeros = rf_warp_sum(statistics.nonzeros);
        if (rf_lane_index() == 0 && nonzeros)
            atomicAdd(args.nonzeros, (unsigned long long)nonzeros);
    }
    return rf_row_merge(args.panel, statistics, [](row_statistics a, row_statistics b) {
        rf_scan_merge(&a.scan, b.scan);
        return row_statistics{a.scan, a.lost + b.lost, a.nonzeros + b.nonzeros};
    });
}

RF_KERNEL(rf_pairs_row_statistics, RF_PAIRS_THREADS, 4, rf_statistics_arguments) {
    const rf_cuda_panel &panel = args.panel;
    const int64_t index = rf_grid_thread() >> panel.lane_bits;
    row_statistics statistics = {rf_scan_start(), 0, 0};
    int64_t length = panel.x.cols;
    const bool aligned = !args.centre && rf_is_aligned(&panel.x);
    if (index < panel.x.rows && aligned)
        statistics = rf_with_aligned_rows(
            panel.x, panel.x,
            [&](auto kind) {
                return scan_row(panel, typename decltype(kind)::row(panel.x, index));
            },
            [&] { return statistics; });
    else if (index < panel.x.rows)
        statistics = rf_with_rows(panel.x, panel.x, [&](auto kind) {
            const typename decltype(kind)::row row(panel.x, index);
            length = args.centre ? length : row.count;
            return scan_row(panel, row, args.centre);
        });
    statistics = merged(args, statistics);
    if (index >= panel.x.rows || rf_row_lane(panel))
        return;
    const int64_t depth = (length >> panel.lane_bits) + (aligned ? 4 : 1) + panel.lane_bits;
    rf_row_summary summary = rf_summarise(statistics.scan, (double)depth);
    if (statistics.lost !=
        0) /* these are not the row's own differences, so nothing is known of its grain */
        summary.grain = 0;
    panel.summaries[index] = summary;
    panel.scales[index] = scale_of(args.metric, summary, statistics.nonzeros);
}

/* The same for a correlation. The whole block calls this. */
template <typename Row> RF_INLINE void summarise_moments(const rf_statistics_arguments &args) {
    constexpr int BATCH = RF_ROW_BATCH<Row>;
    const rf_cuda_panel &panel = args.panel;
    const int64_t index = rf_grid_thread() >> panel.lane_bits;
    const Row row(panel.x, rf_min(index, panel.x.rows - 1));
    const int64_t count = index < panel.x.rows ? row.count : 0;
    const double first = args.shifts && count ? row.value(0) : 0;
    bool far = false;
    rf_read_row<BATCH, 0>(
        panel, row, first != 0 ? count : 0,
        [&](int64_t n) { return !rf_lies_near(row.value(n), first); },
        [&](bool one) { far |= one; });
    const double shift =
        rf_row_merge(panel, (int)far, [](int a, int b) { return a | b; }) ? 0 : first;

    row_statistics statistics = {rf_scan_start(), 0, 0};
    rf_ball total = {};
    rf_read_row<BATCH, 0>(
        panel, row, count, [&](int64_t n) { return row.value(n) - shift; },
        [&](double x) {
            rf_scan_add(&statistics.scan, x);
            rf_add_element(&total, x, true);
            statistics.nonzeros += x != 0;
        });
    statistics = merged(args, statistics);
    total = rf_row_merge(panel, total, rf_merge_doubled);
    if (index >= panel.x.rows || rf_row_lane(panel))
        return;
    const double depth = (double)((count >> panel.lane_bits) + 1 + panel.lane_bits);
    rf_row_summary summary = rf_summarise(statistics.scan, depth);
    rf_take_out_mean(&summary, total, depth, panel.x.cols);
    summary.shift = shift;
    panel.summaries[index] = summary;
    panel.scales[index] = scale_of(args.metric, summary, statistics.nonzeros);
}

RF_KERNEL(rf_pairs_row_moments, RF_PAIRS_THREADS, 2, rf_statistics_arguments) {
    rf_with_rows(args.panel.x, args.panel.x,
                 [&](auto kind) { summarise_moments<typename decltype(kind)::row>(args); });
}

/* ---- The centre: each column's median over 32 rows, one warp to a column. Any centre is right; a
 * good one makes the bounds of data far from the origin as tight as those of data around it. ----
 */

/* Subtracting a centre below this never overflows. */
constexpr double FARTHEST_CENTRE = 0x1p900;

/* The samples are spread over the panel by the golden ratio, which no period fools. */
RF_INLINE int64_t sampled_row(const rf_cuda_panel &panel, int n) {
    return panel.x.rows * ((uint32_t)n * 0x9e3779b9U) >> 32;
}

/* What this lane's sample is lessened and multiplied by. The whole block calls this. */
RF_INLINE rf_filter_standard standard_of_sample(const rf_centre_arguments &args) {
    __shared__ rf_filter_standard samples[RF_WARP];
    static_assert(RF_CENTRE_THREADS == RF_WARP * RF_WARP);
    const rf_cuda_panel &panel = args.panel;
    const double cols = (double)panel.x.cols;
    if (!rf_normalises(args.metric))
        return {0, 1};
    if (panel.summaries) {
        const rf_row_summary &row = panel.summaries[sampled_row(panel, rf_lane_index())];
        const double weight = row.inverse_norm.hi;
        return {rf_subtracts_means(args.metric) ? row.offset.hi / (weight * sqrt(cols)) : 0,
                weight};
    }
    double total = 0, squares = 0;
    rf_with_rows(panel.x, panel.x, [&](auto kind) {
        using Row = typename decltype(kind)::row;
        const Row row(panel.x, sampled_row(panel, rf_warp()));
        constexpr int BATCH = RF_ROW_BATCH<Row>;
#pragma unroll BATCH
        for (int col = rf_lane_index(); col < (int)row.count; col += RF_WARP) {
            total += row.value(col);
            squares = fma(row.value(col), row.value(col), squares);
        }
    });
    squares = rf_warp_sum(squares);
    total = rf_subtracts_means(args.metric) ? rf_warp_sum(total) : 0;
    if (rf_lane_index() == 0)
        samples[rf_warp()] = {total / cols, 1 / sqrt(squares - total * total / cols)};
    __syncthreads();
    return samples[rf_lane_index()];
}

RF_KERNEL(rf_pairs_centre, RF_CENTRE_THREADS, 1, rf_centre_arguments) {
    const int64_t cols = args.panel.x.cols, col = rf_grid_thread() / RF_WARP;
    const rf_filter_standard standard = standard_of_sample(args);
    if (col >= cols)
        return;
    const double x =
        (rf_element(&args.panel.x, sampled_row(args.panel, rf_lane_index()), col) - standard.mean) *
        standard.weight;
    const double sample = fabs(x) < FARTHEST_CENTRE ? x : 0;
    const int rank = rf_warp_rank(sample);
    const auto ranked = [&](int place) { return rf_warp_ranked(sample, rank, place); };
    const double median = ranked(RF_WARP / 2), spread = ranked(RF_WARP - 2) - ranked(1);
    if (rf_lane_index())
        return;
    if (args.frame) {
        args.centre[col] = median;
        args.centre[cols + col] = spread;
    } else {
        /* The tiles need exact differences. Within a factor of 2 they are (Sterbenz), and a median
         * is itself an element, so whole numbers stay whole. */
        args.centre[col] = spread < fabs(median) / 2 ? median : 0;
    }
}

/* The filter's frame, by one warp. */
RF_KERNEL(rf_pairs_frame, RF_WARP, 1, rf_centre_arguments) {
    const int64_t cols = args.panel.x.cols;
    double typical = 0, squares = 0;
    for (int64_t col = rf_lane_index(); col < cols; col += RF_WARP)
        typical = fmax(typical, args.centre[cols + col]);
    typical = rf_warp_merge(typical, [](double a, double b) { return fmax(a, b); });
    const double unit = rf_filter_unit(args.metric, typical);
    for (int64_t col = rf_lane_index(); col < cols; col += RF_WARP) {
        const double scaled = args.centre[col] * unit;
        const double kept = fabs(scaled) < RF_FILTER_LARGEST_BIAS ? scaled : 0;
        args.centre[col] = kept;
        squares += kept * kept;
    }
    squares = rf_warp_sum(squares);
    if (rf_lane_index() == 0)
        *args.frame = rf_filter_frame_of(args.metric, cols, unit, squares);
}
