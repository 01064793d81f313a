#include "cpu/search/summary.h"

enum { SCAN_PARTS = sizeof(rf_row_scan) / sizeof(rf_lane) };

typedef union scan_parts {
    rf_row_scan scan;
    rf_lane part[SCAN_PARTS];
} scan_parts;

/* Subtracts the origin, and tells whether that was exact. Where not, the element stays as it was,
 * so that an overflow is not taken for an infinity in the row. */
static bool move_span(rf_lane *span, const rf_lane *origin, int64_t lanes) {
    rf_lane_mask inexact = {0};
    for (int64_t v = 0; v < lanes; v++) {
        const rf_ball moved = rf_two_sum(span[v], -origin[v]);
        span[v] = rf_select(moved.lo == 0.0, moved.hi, span[v]);
        inexact |= moved.lo != 0.0;
    }
    return !rf_any(inexact);
}

/* The first element if all lie near it, and otherwise 0. */
static double shift_of(const rf_matrix *x, int64_t row) {
    if (rf_is_sparse(x) || x->cols == 0)
        return 0;
    const double first = rf_element(x, row, 0);
    rf_lane span[RF_SPAN_LANES];
    for (int64_t col = 0; col < x->cols; col += RF_SPAN) {
        const int64_t count = rf_min(RF_SPAN, x->cols - col);
        rf_fetch(x, row, col, count, span);
        for (int64_t v = 0; v < rf_lanes_for(count); v++)
            if (rf_any(~rf_lies_near(span[v], rf_splat(first)) &
                       rf_leading_as(RF_F64, count - v * RF_LANES)))
                return 0;
    }
    return first;
}

/* What a correlation needs of a row besides. */
typedef struct row_mean {
    double shift;
    rf_ball total; /* spread over the lanes */
} row_mean;

/* Clears `exact` if moving the row changes its distances. `mean` may be NULL. */
static rf_row_scan scan_row(rf_context *context, const rf_matrix *x, int64_t row,
                            const double *origin, bool *exact, row_mean *mean) {
    rf_matrix source = *x;
    rf_range cols = {0, x->cols};
    if (rf_is_sparse(x) && !origin) {
        cols = (rf_range){rf_row_start(x, row), rf_row_start(x, row + 1)};
        source = (rf_matrix){.type = x->type, .data = x->data, .col_stride = 1};
    }
    rf_row_scan scan = rf_scan_start();
    rf_lane span[RF_SPAN_LANES];
    for (int64_t col = cols.first; col < cols.end; col += RF_SPAN) {
        const int64_t count = rf_min(RF_SPAN, cols.end - col), lanes = rf_lanes_for(count);
        rf_fetch(&source, row, col, count, span);
        if (col + count < cols.end)
            rf_fetch_ahead(&source, row, col + count, rf_min(RF_SPAN, cols.end - col - count));
        if (origin && !move_span(span, (const rf_lane *)(origin + col), lanes))
            *exact = false;
        if (mean) {
            rf_shift_span(span, count, mean->shift);
            for (int64_t v = 0; v < lanes; v++)
                rf_add_element(&mean->total, span[v], true);
        }
        for (int64_t v = 0; v < lanes; v++)
            rf_scan_add(&scan, span[v]);
        if (rf_interrupted_between(context, col, col + count))
            break;
    }
    return scan;
}

/* From a scan of each row, spread over the lanes, to one scan with a row in each lane. */
static rf_row_scan merge_lanes(scan_parts rows[RF_LANES]) {
    for (int p = 0; p < SCAN_PARTS; p++) {
        rf_lane square[RF_LANES];
        for (int r = 0; r < RF_LANES; r++)
            square[r] = rows[r].part[p];
        rf_transpose_square(RF_F64, square);
        for (int r = 0; r < RF_LANES; r++)
            rows[r].part[p] = square[r];
    }
    rf_row_scan merged = rows[0].scan;
    for (int r = 1; r < RF_LANES; r++)
        rf_scan_merge(&merged, rows[r].scan);
    return merged;
}

/* The most additions that a term of these rows' squares meets. */
static double scan_depth(const rf_matrix *x, rf_range rows, const double *origin) {
    const int64_t length = rf_is_sparse(x) && !origin
                               ? rf_row_start(x, rows.end) - rf_row_start(x, rows.first)
                               : x->cols;
    return (double)(rf_lanes_for(length) + RF_LANES);
}

static void take_out_means(rf_row_summary *rows, const row_mean means[RF_LANES], double depth,
                           int64_t cols) {
    rf_ball total = rf_exactly(rf_splat(0));
    for (int r = 0; r < RF_LANES; r++) {
        rf_ball sum = means[r].total;
        RF_UNROLL
        for (int distance = 1; distance < RF_LANES; distance *= 2)
            sum = rf_merge_doubled(sum, rf_ball_of(rf_exchange(RF_F64, sum.hi, distance),
                                                   rf_exchange(RF_F64, sum.lo, distance),
                                                   rf_exchange(RF_F64, sum.radius, distance)));
        const rf_lane_mask own = rf_lane_numbers() == r;
        total = rf_ball_of(rf_select(own, sum.hi, total.hi), rf_select(own, sum.lo, total.lo),
                           rf_select(own, sum.radius, total.radius));
        rows->shift[r] = means[r].shift;
    }
    rf_take_out_mean(rows, total, depth, cols);
}

/* The most entries in a group of CSR rows. */
RF_INLINE int64_t longest_of(const rf_matrix *x, rf_range rows) {
    int64_t longest = 0;
    for (int64_t row = rows.first; row < rows.end; row++)
        longest = rf_max(longest, rf_row_start(x, row + 1) - rf_row_start(x, row));
    return longest;
}

/* Short CSR rows are scanned side by side, which leaves no lanes to merge. */
RF_INLINE rf_row_scan scan_short_rows(const rf_matrix *x, rf_range rows, int64_t longest) {
    int64_t starts[RF_LANES + 1];
    RF_UNROLL
    for (int r = 0; r <= RF_LANES; r++)
        starts[r] = rf_row_start(x, rf_min(rows.first + r, rows.end));
    rf_row_scan scan = rf_scan_start();
    for (int64_t k = 0; k < longest; k++) {
        rf_lane elements = rf_splat(0);
        RF_UNROLL
        for (int r = 0; r < RF_LANES; r++)
            elements[r] =
                starts[r] + k < starts[r + 1] ? rf_load(x->data, x->type, starts[r] + k) : 0;
        rf_scan_add(&scan, elements);
    }
    return scan;
}

void rf_summarise_rows(const rf_cpu_plan *plan, const rf_matrix *x, rf_range rows,
                       rf_summaries into) {
    enum { SHORT_ROW = 12 };
    const double *origin = plan->centring.origin;
    const bool less_means = plan->traits.less_means;
    const bool may_be_short = rf_is_sparse(x) && !origin && !less_means;
    for (int64_t g = 0; g < rf_summary_groups(rf_length(rows)); g++) {
        const int64_t first = rf_min(rows.first + g * RF_LANES, rows.end);
        const rf_range group = {first, rf_min(first + RF_LANES, rows.end)};
        const int64_t longest = may_be_short ? longest_of(x, group) : INT64_MAX;
        scan_parts scans[RF_LANES];
        row_mean means[RF_LANES];
        rf_lane doubt = rf_splat(0);
        for (int r = 0; r < RF_LANES && longest > SHORT_ROW; r++) {
            bool exact = true;
            if (less_means)
                means[r] = (row_mean){.shift = r < rf_length(group) ? shift_of(x, first + r) : 0};
            scans[r].scan = r < rf_length(group) ? scan_row(plan->context, x, first + r, origin,
                                                            &exact, less_means ? &means[r] : NULL)
                                                 : rf_scan_start();
            doubt[r] = exact ? 0 : rf_infinity();
        }
        const rf_row_scan scan =
            longest > SHORT_ROW ? merge_lanes(scans) : scan_short_rows(x, group, longest);
        const double depth = longest > SHORT_ROW ? scan_depth(x, group, origin) : (double)longest;
        if (plan->traits.last_step == RF_STEP_NORMALISE) {
            into.groups[g] = rf_summarise(scan, depth);
        } else { /* no other metric reads the inverse norm, which takes most of the time */
            rf_row_summary summary = rf_summarise(scan, depth);
            summary.inverse_norm = rf_exactly(rf_splat(0));
            into.groups[g] = summary;
        }
        into.groups[g].squares.radius += doubt; /* which leaves all of a row's pairs to rf_refine */
        if (less_means)
            take_out_means(&into.groups[g], means, depth, x->cols);
        into.keys[g] = rf_prefilter_key(plan->traits, &into.groups[g], rf_prefilter_slack(x->cols));
        into.offsets[g] =
            less_means ? rf_only_if(into.keys[g] >= 0.0, into.groups[g].offset.hi) : rf_splat(0);
    }
}

int64_t rf_summaries_bytes(const rf_cpu_plan *plan, rf_side side, rf_range rows) {
    (void)plan, (void)side;
    rf_arena size = {0};
    rf_lay_out_summaries(&size, rf_length(rows));
    return size.bytes;
}

void rf_pack_summaries(const rf_cpu_plan *plan, rf_side side, rf_range rows, void *piece,
                       void *scratch) {
    (void)scratch;
    rf_summarise_rows(plan, rf_side_of(plan, side), rows,
                      rf_lay_out_summaries(&(rf_arena){piece, 0}, rf_length(rows)));
}
