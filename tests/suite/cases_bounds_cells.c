/* The bound of exact/cells.h, in one column. cases_filter.c has it on every kind of data. */
#include "exact/cells.h"
#include "suite.h"

typedef struct point {
    double z;
    int32_t level;
    rf_filter_row row;
} point;

/* Its level is the nearest multiple of a step that has nothing to do with it, so its products are
 * as far off as their margins allow. */
static point point_at(const rf_filter_frame *frame, double z, double step) {
    const double level = rint(z / step), rest = z - (double)(float)step * level;
    const rf_filter_sums sums = {z * z, z * frame->centre_length, rest * rest};
    return (point){z, (int32_t)level, rf_filter_row_of(frame, (float)step, sums)};
}

static point random_point(const rf_filter_frame *frame, double size, double coarsest) {
    return point_at(frame, size * (double)random_between(-1000, 1000),
                    size * (one_in(2) ? 1 : 1 + coarsest * random_unit()));
}

static float radius_of(point b, point pivot) {
    return rf_cell_radius(b.row, pivot.row, (float)(b.level * pivot.level));
}

static float gap_of(point a, point pivot, float min_score) {
    return rf_cell_gap(a.row, pivot.row, rf_filter_upper(a.row, pivot.row, a.level * pivot.level),
                       min_score);
}

/* A row between the query and the pivot makes the triangle inequality an equality. */
CASE(bounds_cells_on_a_line) {
    for (int trial = 0; trial < 20000; trial++) {
        const rf_filter_frame frame =
            rf_filter_frame_of(trial % 2 ? RF_DOT : RF_SQEUCLIDEAN, 1, 1, 0);
        const point a = random_point(&frame, 1, 20), b = random_point(&frame, 1, 20),
                    pivot = random_point(&frame, 1, 20);
        const double value = frame.metric == RF_DOT ? a.z * b.z : (a.z - b.z) * (a.z - b.z);
        CHECK(radius_of(b, pivot) >= gap_of(a, pivot, rf_filter_min_score(&frame, RF_F64, value)));
    }
    const rf_filter_frame frame = rf_filter_frame_of(RF_SQEUCLIDEAN, 1, 1, 0);
    const point a = point_at(&frame, 100, 1), b = point_at(&frame, 20, 1),
                pivot = point_at(&frame, -30, 1);
    CHECK(radius_of(b, pivot) < gap_of(a, pivot, rf_filter_min_score(&frame, RF_F64, 79.5 * 79.5)));
}

/* Each side alone, where the other's slack cannot hide a loss. Some biases dwarf the products, and
 * some rows are shorter than the least length. */
CASE(bounds_cells_hold_the_distance) {
    for (int trial = 0; trial < 20000; trial++) {
        const double centre = one_in(2) ? 0 : ldexp(1 + random_unit(), 30);
        const double size = one_in(4) ? 0x1p-58 : 1;
        const rf_filter_frame frame =
            rf_filter_frame_of(centre > 0 ? RF_DOT : RF_SQEUCLIDEAN, 1, 1, centre * centre);
        const point x = random_point(&frame, size, 2000), pivot = random_point(&frame, size, 2000);
        CHECK(gap_of(x, pivot, FLT_MAX) <= fabs(x.z - pivot.z));
        CHECK(radius_of(x, pivot) >= fabs(x.z - pivot.z));
    }
}

/* Rows with no slack of their own. */
CASE(bounds_cells_round_outward) {
    const rf_filter_row zero = {0};
    for (int n = 1; n < 1000; n++) {
        const float x = (float)n, y = (float)random_between(1, 1000);
        const rf_filter_row b = {1, x, 0, -x * x / 2}, pivot = {1, y, 0, -y * y / 2};
        CHECK(rf_cell_radius(b, pivot, 0) >= hypot((double)x, (double)y));
        CHECK(rf_cell_radius((rf_filter_row){.bias = x}, zero, 0) >= sqrt(2.0 * n));
        CHECK(rf_cell_gap(zero, zero, 0, -x) <= -sqrt(2.0 * n));
    }
}

CASE(bounds_cells_of_rows_without_bounds) {
    const float infinity = (float)rf_infinity();
    const point plain = {.row = {1, 1, 0, 0}}, absent = {.row = rf_filter_absent_row()},
                out_of_range = {.row = {0, 1, 1, infinity}};
    const point pivots[] = {plain, absent, out_of_range};
    for (int n = 0; n < COUNT_OF(pivots); n++) {
        const point pivot = pivots[n];
        CHECK(radius_of(out_of_range, pivot) == infinity && rf_is_nan(radius_of(absent, pivot)));
        CHECK(gap_of(out_of_range, pivot, FLT_MAX) == -infinity);
        CHECK(gap_of(plain, pivot, -infinity) == -infinity);
        CHECK(gap_of(plain, pivot, (float)rf_nan()) == infinity &&
              gap_of(absent, pivot, 0) == infinity);
        CHECK(n == 0 ||
              (radius_of(plain, pivot) == infinity && gap_of(plain, pivot, 0) == -infinity));
    }
}
