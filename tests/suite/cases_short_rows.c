/* The GPU's engines for short rows: trees of several levels, ties, and the bounds of
 * exact/product_gaps.h. */
#include "exact/product_gaps.h"
#include "exact/superacc.h"
#include "suite.h"

enum { MOST_COLS = 32 };

/* ---- Bounds ---- */

static double exact_value(rf_formula formula, const double *x, const double *y, int cols) {
    static rf_superacc superacc;
    static rf_scratch scratch;
    rf_superacc_clear(&superacc, formula);
    for (int c = 0; c < cols; c++)
        rf_superacc_add_pair(&superacc, formula, x[c], y[c]);
    return rf_superacc_round(&superacc, formula, RF_F64, 0, 0, &scratch);
}

/* The first product takes the gap to just over 2, where it loses all the others. */
CASE(bounds_dot_gap_loses_every_small_product) {
    for (int cols = 1; cols <= MOST_COLS; cols++) {
        double x[MOST_COLS] = {-0.667}, y[MOST_COLS], sizes = 0;
        for (int c = 0; c < cols; c++) {
            x[c] = c ? 0x1.fffp-53 : x[0];
            y[c] = 1;
            sizes += fabs(x[c]);
        }
        const double offset = rf_dot_offset(sizes), dot = exact_value(RF_FORMULA_DOT, x, y, cols);
        double gap = offset;
        for (int c = 0; c < cols; c++)
            gap = fma(-x[c], y[c], gap);
        const double bound = rf_dot_bound(gap, offset, cols, true);
        CHECK(dot <= bound && bound - dot <= 8 * RF_UNIT);
    }
    CHECK(rf_dot_bound(rf_infinity(), rf_dot_offset(0x1p1022), 1, true) == rf_infinity());
}

/* In opposite rows the gap is largest, and both err alike. Small squares that the norm loses all
 * make the rows too long, and so the gap too large; its own sum meets them first, and keeps them.
 */
CASE(bounds_cosine_gap_of_opposite_rows) {
    double most_used = 0;
    for (int64_t trial = 0; trial < scaled(100000, 5000); trial++) {
        const int cols = (int)random_between(2, MOST_COLS);
        const double scale = ldexp(1, (int)random_between(-1060, 1020));
        const bool lossy = one_in(2);
        double x[MOST_COLS], y[MOST_COLS], gap = 0;
        for (int c = 0; c < cols; c++) {
            x[c] = scale * (!lossy ? random_normal() : c ? sqrt(0.99 * RF_UNIT) : 1);
            y[c] = one_in(8) ? x[c] : -x[c];
        }
        const double cosine = exact_value(RF_FORMULA_COSINE, x, y, cols);
        rf_normalise_row(x, cols);
        rf_normalise_row(y, cols);
        for (int c = cols - 1; c >= 0; c--)
            gap = fma(x[c] - y[c], x[c] - y[c], gap);
        const double bound = rf_cosine_bound(gap, cols, true), bare = 1 - gap / 2;
        CHECK(cosine <= bound);
        if (bound < 1)
            most_used = fmax(most_used, (cosine - bare) / (bound - bare));
    }
    CHECK(most_used > 0.3);
}

/* ---- Searches ---- */

/* Any type, layout and metric, with or without a cut-off, a base, and memory for all queries. */
static void search(const char *engine, operation op, const double *values, rf_type type,
                   int64_t queries, int64_t rows, int64_t cols, int64_t k) {
    const bool sparse = strcmp(engine, "postings") == 0;
    const layout how =
        (layout)(sparse ? random_between(CSR32, CSR64) : random_between(0, CSR32 - 1));
    sample a = sample_of(values, type, queries, cols, how);
    sample b = sample_of(values + queries * cols, type, rows, cols, how);
    problem task = {.op = op,
                    .a = &a,
                    .b = &b,
                    .metric = random_metric(),
                    .k = k,
                    .prepared = one_in(4),
                    .gpu_engine = engine};
    while (rf_subtracts_means(task.metric) || (rf_counts_bits(task.metric) && !sparse))
        task.metric = random_metric();
    if (one_in(3)) {
        task.a = &b;
        task.b = NULL;
        task.pairs.row_count = rows <= scaled(1100, 70) ? rows : rf_min(queries, rows);
        task.pairs.first_row = random_between(0, rows - task.pairs.row_count);
    }
    if (op == MATCHES || one_in(4)) {
        task.pairs.cutoff = cutoff_among_scores(&task);
        task.pairs.has_cutoff = true;
    }
    agree_with_cpu(
        one_in(3) ? (uint64_t)(1 << 20) + (uint64_t)(rows * (sparse ? 10 : cols + 2) * 64) : 0,
        task);
    free_sample(&a);
    free_sample(&b);
}

static const rf_type TYPES[] = {RF_F32, RF_F32, RF_F64, RF_F64, RF_F16, RF_BF16, RF_I8};

/* Around the sizes at which the tree gains a level, and the sort a merge. */
GPU_CASE(short_rows_in_deep_trees) {
    static const int64_t ROWS[] = {1, 32, 33, 65, 1024, 1025, 2049, 5000, 32769};
    static const int64_t K[] = {1, 2, 16, 32, 33, 100, 700};
    for (int n = 0; n < scaled(4, 1) * DATA_KINDS; n++) {
        const data_kind kind = (data_kind)(n % DATA_KINDS);
        const rf_type type = RANDOM_OF(TYPES);
        const bool exact = kind == WIDE_EXPONENTS || kind == SUBNORMAL || kind == NEAR_OVERFLOW ||
                           kind == TINY || kind == HUGE_SQUARES;
        const int64_t rows = ROWS[n % (COUNT_OF(ROWS) - (exact ? 3 : small_run))];
        const int64_t queries = random_between(1, scaled(40, 6)), cols = random_between(1, 4);
        double *values = make_values(kind, type, queries + rows, cols);
        search("tree", one_in(3) ? MATCHES : NEAREST, values, type, queries, rows, cols,
               RANDOM_OF(K));
        free(values);
    }
}

/* Queries so few that they share chunks, or B is cut into slices; and more rows than a chunk. */
GPU_CASE(short_rows_in_slices_and_chunks) {
    static const int64_t QUERIES[] = {1, 5, 33, 64, 65, 700, 70000};
    for (int n = 0; n < scaled((int64_t)4 * DATA_KINDS, 10); n++) {
        const data_kind kind = (data_kind)random_between(0, DATA_KINDS - 1);
        const rf_type type = RANDOM_OF(TYPES);
        const bool exact = kind == WIDE_EXPONENTS || kind == SUBNORMAL || kind == NEAR_OVERFLOW ||
                           kind == TINY || kind == HUGE_SQUARES || kind == CANCELLING;
        const int64_t queries = QUERIES[n % (COUNT_OF(QUERIES) - (small_run || exact ? 2 : 0))];
        const int64_t cols = one_in(2) ? random_between(1, 4) : random_between(5, MOST_COLS);
        const int64_t most = exact       ? 300
                             : small_run ? 3000 / queries + 400
                                         : 1000000 / queries + 400;
        const int64_t rows = random_between(most / 2, most);
        double *values = make_values(kind, type, queries + rows, cols);
        search("argmin", NEAREST, values, type, queries, rows, cols, 1);
        free(values);
    }
}

/* Most values tie, with rows in other boxes too. Squares of the larger step fall on ties of f32. */
GPU_CASE(short_rows_on_lattices) {
    for (int trial = 0; trial < scaled(120, 16); trial++) {
        const bool tree = trial % 2;
        const int64_t rows = random_between(1, tree ? scaled(40000, 3000) : 200);
        const int64_t queries = random_between(1, tree ? scaled(60, 8) : scaled(3000, 150));
        const int64_t cols = random_between(1, tree ? 4 : 9), reach = random_between(1, 8);
        const double step = one_in(2) ? 1 : 4097;
        double *values = allocate((queries + rows) * cols, sizeof *values);
        for (int64_t n = 0; n < (queries + rows) * cols; n++)
            values[n] = one_in(50) ? rf_nan() : step * (double)random_between(-reach, reach);
        search(tree ? "tree" : "argmin", NEAREST, values, one_in(2) ? RF_F32 : RF_F64, queries,
               rows, cols, tree ? random_between(1, 40) : 1);
        free(values);
    }
}

/* Whole rows whose gaps differ by 1, the farther first, on both sides of the most that the top half
 * of a gap holds. */
GPU_CASE(short_rows_bounds_whole_gaps) {
    for (int n = 0; n < 9; n++) {
        const double far = 725 << n / 3, dot = -far * far / 2;
        const double squares[] = {0, 0, far, 1, far, 0},
                     products[] = {1, 1, floor(dot), -2, floor(dot), -1};
        sample a = sample_of(n % 3 ? squares : products, RF_F32, 1, 2, PACKED);
        sample b = sample_of((n % 3 ? squares : products) + 2, RF_F32, 2, 2, PACKED);
        const rf_metric metric = n % 3 == 0 ? RF_DOT : n % 3 == 1 ? RF_SQEUCLIDEAN : RF_EUCLIDEAN;
        agree_with_cpu(
            0, (problem){NEAREST, &a, &b, .metric = metric, .k = 1, .gpu_engine = "argmin"});
        free_sample(&a);
        free_sample(&b);
    }
}

/* The winner has the same top half as the first row, and takes each place of two runs of rivals.
 * The queries are so many that a thread has all of the rows. */
GPU_CASE(short_rows_with_a_rival_in_each_place) {
    enum { ROWS = 131 };
    const int64_t queries = scaled(70000, 1100);
    double *zeros = allocate(queries, sizeof *zeros);
    sample a = sample_of(zeros, RF_F64, queries, 1, PACKED);
    for (int winner = 1; winner < ROWS; winner += (int)scaled(1, 21)) {
        double values[ROWS];
        for (int row = 0; row < ROWS; row++)
            values[row] = row == winner ? 1 : row ? 100.5 : 1 + 0x1p-30;
        sample b = sample_of(values, RF_F64, ROWS, 1, PACKED);
        agree_with_cpu(0, (problem){NEAREST, &a, &b, .metric = RF_SQEUCLIDEAN, .k = 1,
                                    .gpu_engine = "argmin"});
        free_sample(&b);
    }
    free_sample(&a);
    free(zeros);
}

/* Rows along a line blunt the filters, and the search starts again on an engine of short rows. */
GPU_CASE(short_rows_take_over_from_a_filter) {
    if (skip_if(small_run || forced_engine, "only a large search that is not forced changes"))
        return;
    for (int k = 1; k <= 2; k++) {
        const int64_t queries = k == 1 ? 2000 : 10000, rows = k == 1 ? 60000 : 10000,
                      cols = k == 1 ? 10 : 4;
        double *values = make_values(NORMAL, RF_F32, queries + rows, cols);
        for (int64_t n = 0; n < (queries + rows) * cols; n++) {
            const int64_t row = n / cols;
            const double along = row < queries ? (double)row / (double)queries
                                               : (double)(row - queries) / (double)rows;
            values[n] = rf_round_to(RF_F32, values[n] + 1000 * along);
        }
        sample a = sample_of(values, RF_F32, queries, cols, PACKED);
        sample b = sample_of(values + queries * cols, RF_F32, rows, cols, PACKED);
        const rf_statistics ran =
            agree_with_cpu(0, (problem){NEAREST, &a, &b, .metric = RF_SQEUCLIDEAN, .k = k});
        CHECK(strcmp(ran.engine, k == 1 ? "argmin" : "tree") == 0);
        free_sample(&a);
        free_sample(&b);
        free(values);
    }
}

/* Rows within a few units in the last place, which the top half of a gap cannot tell apart. */
GPU_CASE(short_rows_with_nearly_equal_gaps) {
    for (int trial = 0; trial < scaled(100, 12); trial++) {
        const rf_type type = one_in(2) ? RF_F32 : RF_F64;
        const int64_t queries = scaled(300, 40), rows = 40, cols = random_between(1, MOST_COLS);
        const double unit = type == RF_F32 ? 0x1p-23 : 0x1p-52;
        double *values = make_values(NORMAL, type, queries + rows, cols);
        for (int64_t n = (queries + 1) * cols; n < (queries + rows) * cols; n++)
            values[n] =
                rf_round_to(type, values[n - cols] * (1 + unit * (double)random_between(-2, 2)));
        search(trial % 3 ? "argmin" : "tree", NEAREST, values, type, queries, rows, cols, 1);
        free(values);
    }
}

/* Few entries in a row, so most pairs share no column. Some columns are common, and some rows long.
 */
GPU_CASE(short_rows_that_are_sparse) {
    for (int n = 0; n < scaled(6, 1) * DATA_KINDS; n++) {
        const rf_type type = RANDOM_OF(TYPES);
        const int64_t queries = random_between(1, scaled(40, 6)), cols = random_between(1, 200);
        const int64_t rows = random_between(1, one_in(2) ? 100 : scaled(5000, 2200));
        double *kind = make_values((data_kind)(n % DATA_KINDS), type, queries + rows, 4);
        double *values = allocate((queries + rows) * cols, sizeof *values);
        const bool equal = one_in(4);
        for (int64_t r = 0; r < queries + rows; r++)
            for (int64_t left = one_in(40) ? 100 : random_between(0, 4); left > 0; left--)
                values[r * cols + random_between(0, one_in(8) ? 0 : cols - 1)] =
                    kind[equal ? 0 : 4 * r + left % 4];
        search("postings", one_in(3) ? MATCHES : NEAREST, values, type, queries, rows, cols,
               random_between(1, 70));
        free(kind);
        free(values);
    }
}

/* With enough pairs the planner samples the rows, and takes the postings unless it is told not to.
 */
GPU_CASE(short_rows_are_sampled_for_their_overlap) {
    enum { ROWS = 1500, COLS = 1000 };
    double *values = allocate((int64_t)ROWS * COLS, sizeof *values);
    for (int64_t r = 0; r < ROWS; r++)
        values[r * COLS + random_between(0, COLS - 1)] = (double)random_between(1, 1000);
    sample x = sample_of(values, RF_F32, ROWS, COLS, CSR32);
    const problem task = {.op = NEAREST, .a = &x, .metric = RF_MANHATTAN, .k = 3};
    for (int t = 0; t < target_count && !forced_engine; t++) {
        answer found = solve(&targets[t], &task);
        rf_statistics statistics;
        CHECK(rf_get_statistics(targets[t].context, &statistics) == RF_OK);
        CHECK(targets[t].config.memory || strcmp(statistics.engine, "postings") == 0);
        free_answer(&found);
    }
    agree_with_cpu(0, task);
    free_sample(&x);
    free(values);
}
