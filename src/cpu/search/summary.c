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

/* Clears `exact` if moving the row changes its distances. */
static rf_row_scan scan_row(rf_context *context, const rf_matrix *x, int64_t row,
                            const double *origin, bool *exact) {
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

void rf_summarise_rows(const rf_cpu_plan *plan, const rf_matrix *x, rf_range rows,
                       rf_summaries into) {
    const double *origin = plan->centring.origin;
    for (int64_t g = 0; g < rf_summary_groups(rf_length(rows)); g++) {
        const int64_t first = rf_min(rows.first + g * RF_LANES, rows.end);
        const rf_range group = {first, rf_min(first + RF_LANES, rows.end)};
        scan_parts scans[RF_LANES];
        rf_lane doubt = rf_splat(0);
        for (int r = 0; r < RF_LANES; r++) {
            bool exact = true;
            scans[r].scan = r < rf_length(group)
                                ? scan_row(plan->context, x, first + r, origin, &exact)
                                : rf_scan_start();
            doubt[r] = exact ? 0 : rf_infinity();
        }
        into.groups[g] = rf_summarise(merge_lanes(scans), scan_depth(x, group, origin));
        into.groups[g].squares.radius += doubt; /* which leaves all of a row's pairs to rf_refine */
        into.keys[g] = rf_prefilter_key(plan->traits, &into.groups[g], rf_prefilter_slack(x->cols));
    }
}
