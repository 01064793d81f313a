/* Attacks on the int8 filter: on its bounds directly, and through searches on every target. */
#include "exact/cells.h"
#include "reference/reference.h"
#include "suite.h"

static const rf_type RESULT_TYPES[] = {RF_F32, RF_F64};

/* ---- The bounds, by the plainest reading of filter.h ---- */

enum { MOST_COLS = 70 };

typedef struct quantised {
    rf_filter_row bounds;
    int32_t levels[MOST_COLS];
} quantised;

static quantised quantise(const rf_filter_frame *frame, const double *centre, const rf_matrix *x,
                          int64_t row, int levels) {
    double z[MOST_COLS], squares = 0, peak = 0;
    for (int64_t k = 0; k < x->cols; k++) {
        z[k] = rf_element(x, row, k);
        squares += z[k] * z[k];
        peak = fmax(peak, fabs(z[k]));
    }
    const double weight = rf_filter_weight(frame, squares, peak);
    peak = 0;
    for (int64_t k = 0; k < x->cols; k++) {
        z[k] = rf_filter_centred(z[k], weight, centre[k]);
        peak = fmax(peak, fabs(z[k]));
    }
    const float scale = rf_filter_scale(peak, levels);
    quantised result = {0};
    rf_filter_sums sums = {0};
    for (int64_t k = 0; k < x->cols; k++) {
        result.levels[k] = scale > 0 && rf_is_finite(z[k]) ? (int32_t)rint(z[k] / scale) : 0;
        const double rest = z[k] - (double)scale * result.levels[k];
        sums.squares += z[k] * z[k];
        sums.along += z[k] * centre[k];
        sums.residue += rest * rest;
    }
    result.bounds = rf_filter_row_of(frame, scale, sums);
    return result;
}

static int32_t product_of(const quantised *a, const quantised *b) {
    int32_t product = 0;
    for (int k = 0; k < MOST_COLS; k++)
        product += a->levels[k] * b->levels[k];
    return product;
}

static bool reaches_gap(const quantised *a, const quantised *b, const quantised *pivot,
                        float min_score) {
    const float upper = rf_filter_upper(a->bounds, pivot->bounds, product_of(a, pivot));
    return rf_cell_radius(b->bounds, pivot->bounds, (float)product_of(b, pivot)) >=
           rf_cell_gap(a->bounds, pivot->bounds, upper, min_score);
}

/* Every pair must reach the minimum score of its own value, also through any pivot, and be no
 * nearer than its bound says. The centre is any of the rows or none, and the unit is far from the
 * best. */
static void check_bounds(rf_metric metric, const sample *x, int levels) {
    const rf_matrix *rows = &x->view;
    const int64_t chosen = random_between(0, rows->rows - 1);
    const double unit = rf_filter_unit(
        metric, ldexp(fabs(rf_element(rows, chosen, 0)), (int)random_between(-60, 60)));
    const double weight = one_in(2) ? 0 : metric == RF_COSINE ? random_unit() : unit;
    double centre[MOST_COLS] = {0}, squares = 0;
    for (int64_t k = 0; k < rows->cols; k++) {
        centre[k] = weight == 0 ? 0 : weight * rf_element(rows, chosen, k);
        squares += centre[k] * centre[k];
    }
    const rf_filter_frame frame = rf_filter_frame_of(metric, rows->cols, unit, squares);

    for (int64_t i = 0; i < rows->rows; i++)
        for (int64_t j = i; j < rows->rows; j++) {
            const quantised a = quantise(&frame, centre, rows, i, levels);
            const quantised b = quantise(&frame, centre, rows, j, 127);
            const float upper = rf_filter_upper(a.bounds, b.bounds, product_of(&a, &b));
            const double value =
                rf_reference_compare(reference.context, metric, rows->type, rows, i, rows, j);
            if (!rf_is_nan(value) &&
                !(upper >= rf_filter_min_score(&frame, rows->type, value) &&
                  rf_passes(metric, rf_filter_nearest_value(&frame, rows->type, upper), value)))
                fail("metric %d, rows %d and %d of %s: the bound %a misses the value %a", metric,
                     (int)i, (int)j, x->name, (double)upper, value);
            const quantised pivot =
                quantise(&frame, centre, rows, random_between(0, rows->rows - 1), levels);
            if (!rf_is_nan(value) &&
                !reaches_gap(&a, &b, &pivot, rf_filter_min_score(&frame, rows->type, value)))
                fail("metric %d, rows %d and %d of %s: a cell rules out the value %a", metric,
                     (int)i, (int)j, x->name, value);
        }
}

CASE(filter_bounds_hold) {
    for (int kind = 0; kind < DATA_KINDS; kind++)
        for (int64_t round = 0; round < scaled(40, 4); round++) {
            const int64_t cols = random_between(1, one_in(2) ? 3 : MOST_COLS);
            sample x = make_sample((data_kind)kind, RANDOM_OF(RESULT_TYPES), 8, cols, PACKED);
            check_bounds((rf_metric)(round % 4), &x, one_in(2) ? 127 : 64);
            free_sample(&x);
        }
}

CASE(filter_edges_are_midpoints) {
    CHECK(rf_rounding_edge(RF_COSINE, RF_F32, 1) == 1 - 0x1p-25);
    CHECK(rf_rounding_edge(RF_SQEUCLIDEAN, RF_F32, 1) == 1 + 0x1p-24);
    CHECK(rf_rounding_edge(RF_DOT, RF_F32, -0.0) == -0x1p-150);
    CHECK(rf_rounding_edge(RF_DOT, RF_F64, 1) == 1 - 0x1p-53);
    CHECK(rf_rounding_edge(RF_DOT, RF_F32, rf_infinity()) == FLT_MAX);
    CHECK(rf_rounding_edge(RF_EUCLIDEAN, RF_F32, rf_infinity()) == rf_infinity());
    CHECK(rf_next_nearer(RF_DOT, RF_F32, -0x1p-149) == 0);
    CHECK(rf_next_nearer(RF_EUCLIDEAN, RF_F64, 0) == -0x1p-1074);
    CHECK(rf_filter_levels(133144) == 127 && rf_filter_levels(133145) == 126);
}

/* ---- Searches ---- */

/* Neighbours, and matches at a cut-off that some pair is exactly on. */
static void search(const sample *a, const sample *b, rf_metric metric, int64_t k) {
    problem task = {.op = NEAREST, .a = a, .b = b, .metric = metric, .k = k, .prepared = one_in(3)};
    agree(&task);
    task.op = MATCHES;
    task.pairs = (rf_pairs_options){.has_cutoff = true, .cutoff = cutoff_among_scores(&task)};
    agree(&task);
}

/* The first rows are the queries, so that both sides are of one crowd. */
static void search_values(double *values, rf_type type, int64_t queries, int64_t rows, int64_t cols,
                          rf_metric metric, int64_t k) {
    sample a = sample_of(values, type, queries, cols, PACKED);
    sample b = sample_of(values + queries * cols, type, rows - queries, cols, PACKED);
    search(&a, &b, metric, k);
    free_sample(&a);
    free_sample(&b);
    free(values);
}

CASE(filter_hard_data) {
    aimed_gpu_engine = "filter";
    static const data_kind KINDS[] = {CROWDED,         FEW_DISTINCT_ROWS, OUTLIERS,
                                      FAR_FROM_ORIGIN, ROW_SCALES,        ORTHOGONAL,
                                      WIDE_EXPONENTS,  NOT_FINITE};
    for (int kind = 0; kind < COUNT_OF(KINDS); kind++)
        for (int round = 0; round < scaled(4, 1); round++) {
            const int metric = (kind + round) % 4;
            const rf_type type = RANDOM_OF(RESULT_TYPES);
            const int64_t rows = scaled(1500, 150), cols = random_between(9, 40);
            search_values(make_values(KINDS[kind], type, rows, cols), type, 14, rows, cols,
                          (rf_metric)metric, random_between(1, 20));
        }
}

/* The margin is reached only when a row's residual points along the other row. Here each element of
 * b lies almost half a step from its level, on the side of the queries' sign, so the true scores
 * are a whole margin above what int8 sees. Rows of zeros and negated rows keep the centre at 0. */
CASE(filter_worst_residuals) {
    aimed_gpu_engine = "filter";
    enum { QUERIES = 7, COLS = 128 };
    const int64_t rows = scaled(900, 200);
    for (int metric = RF_DOT; metric <= RF_EUCLIDEAN; metric++) {
        double *values = allocate(rows * COLS, sizeof *values);
        for (int64_t r = 0; r < rows; r++) {
            const double sign = r < QUERIES ? 1 : (double)random_between(-1, 1);
            for (int64_t k = 0; k < COLS; k++) {
                const double level = r < QUERIES || k == 0 ? 127 : 100.499 - 1e-3 * random_unit();
                values[r * COLS + k] = (float)(sign * (k % 3 ? level : -level));
            }
        }
        search_values(values, RF_F32, QUERIES, rows, COLS, (rf_metric)metric, 5);
    }
}

/* Full-scale rows, long enough that unsplit sums of 127 * 127, or of 255 * 127, leave an int32. */
CASE(filter_long_rows) {
    aimed_gpu_engine = "filter";
    const int64_t rows = 9, cols = scaled(140000, 3000);
    double *values = allocate(rows * cols, sizeof *values);
    for (int64_t r = 0; r < rows; r++)
        for (int64_t k = 0; k < cols; k++)
            values[r * cols + k] = (double)(r % 3 - 1) * (k < r ? 0.5 : 1);
    search_values(values, RF_F32, 3, rows, cols, RF_DOT, 2);
}

/* A row out of range must pass the highest minimum score there is, even for a query with a huge
 * negative bias: if the two made +infinity, its infinite bound would become NaN. */
CASE(filter_row_out_of_range) {
    aimed_gpu_engine = "filter";
    enum { QUERIES = 7, ROWS = 100, COLS = 8 };
    double *values = make_values(NORMAL, RF_F64, ROWS, COLS);
    for (int64_t r = 0; r < ROWS; r++)
        values[r * COLS] = r < QUERIES ? 0x1p56 - 0x1p49 : r == ROWS / 2 ? 0x1p200 : 0x1p56;
    sample a = sample_of(values, RF_F64, QUERIES, COLS, PACKED);
    sample b = sample_of(values + (int64_t)QUERIES * COLS, RF_F64, ROWS - QUERIES, COLS, PACKED);
    agree(&(problem){.op = MATCHES,
                     .a = &a,
                     .b = &b,
                     .metric = RF_DOT,
                     .pairs = {.has_cutoff = true, .cutoff = 0x1p200}});
    free_sample(&a);
    free_sample(&b);
    free(values);
}

/* Each row is nearer than all before it, or farther, and k is beyond any fixed buffer. */
CASE(filter_ordered_rows) {
    aimed_gpu_engine = "filter";
    enum { QUERIES = 8, COLS = 6 };
    const int64_t rows = scaled(6000, 400);
    for (int metric = RF_DOT; metric <= RF_EUCLIDEAN; metric++) {
        double *values = allocate(rows * COLS, sizeof *values);
        for (int64_t r = 0; r < rows; r++) {
            const double angle = (double)(r < QUERIES ? r % 2 * rows : r) / (double)rows;
            for (int64_t k = 0; k < COLS; k++)
                values[r * COLS + k] = (float)(k % 2 ? sin(angle) : cos(angle));
        }
        search_values(values, RF_F32, QUERIES, rows, COLS, (rf_metric)metric,
                      metric % 2 ? 3 : rows * 2 / 5);
    }
}
