/* The GPU's f16 filter, its engines for many queries and few rows, and `groups` of repeats. */
#include "suite.h"

static const rf_metric METRICS[] = {RF_DOT, RF_COSINE, RF_SQEUCLIDEAN, RF_EUCLIDEAN};

/* The first `queries` rows against the others, or all against themselves if that is 0. */
static void agree_on_values(uint64_t memory, problem task, double *values, rf_type type,
                            int64_t queries, int64_t others, int64_t cols) {
    sample a = sample_of(values, type, queries, cols, one_in(4) ? PADDED : PACKED);
    sample b = sample_of(values + queries * cols, type, others, cols, PACKED);
    task.a = queries ? &a : &b;
    task.b = queries ? &b : NULL;
    agree_with_cpu(memory, task);
    free_sample(&a);
    free_sample(&b);
    free(values);
}

/* Most rows of b are 0, and so is the centre. The queries and the other rows are 127 and then a
 * number that f16 holds, so nothing is lost in quantising. Its square is just too small to move the
 * sum, which an adder that truncates therefore leaves at 127^2. They are exactly on the cut-off. */
GPU_CASE(cuda_bounds_f16_sums) {
    static const int64_t WIDTHS[] = {512, 2048, 8192};
    enum { QUERIES = 12, OTHERS = 130 };
    for (int n = 0; n < scaled(COUNT_OF(WIDTHS), 1); n++) {
        const int64_t cols = WIDTHS[n];
        const double small = 1023 * 0x1p-15;
        double *values = allocate((QUERIES + OTHERS) * cols, sizeof *values);
        for (int64_t e = 0; e < (QUERIES + OTHERS) * cols; e++)
            if (e / cols < QUERIES || e / cols % 8 == 0)
                values[e] = e % cols ? small : 127;
        const double cutoff = 127 * 127 + (double)(cols - 1) * small * small;
        agree_on_values(0,
                        (problem){.op = MATCHES,
                                  .metric = RF_DOT,
                                  .pairs = {.has_cutoff = 1, .cutoff = cutoff},
                                  .gpu_engine = "f16-filter"},
                        values, RF_F32, QUERIES, OTHERS, cols);
    }
}

/* Each row's margin comes from the largest shares among 256 queries. One query is all but half a
 * step above its int8 copy in every column, and its match lies along that residual. The other
 * queries, whose residuals are 0, are both far longer and far shorter. */
GPU_CASE(cuda_bounds_shares_of_a_strip) {
    enum { QUERIES = 40, OTHERS = 130, COLS = 64 };
    for (int n = 0; n < scaled(8, 2); n++) {
        const int64_t odd_one = random_between(0, QUERIES - 1);
        const double element = 31 / 64.0;
        double *values = allocate((int64_t)(QUERIES + OTHERS) * COLS, sizeof *values);
        for (int64_t row = 0; row < QUERIES; row++)
            values[row * COLS] = row == odd_one ? 127 : ldexp(127, row % 2 ? 20 : -20);
        for (int64_t col = 1; col < COLS; col++) {
            values[odd_one * COLS + col] = element;
            for (int64_t row = QUERIES; row < QUERIES + OTHERS; row += 8)
                values[row * COLS + col] = 127;
        }
        agree_on_values(0,
                        (problem){.op = MATCHES,
                                  .metric = RF_DOT,
                                  .pairs = {.has_cutoff = 1, .cutoff = (COLS - 1) * 127 * element},
                                  .gpu_engine = "filter"},
                        values, RF_F32, QUERIES, OTHERS, COLS);
    }
}

/* Enough queries for the test on a sum's bits, with every product of a row that is not 0 exactly on
 * the cut-off. The sums are the largest that it takes, and the first beyond; or negative, which it
 * must decline. The rows are as short and as long as the filter allows.
 *
 * The negative sum is below -2^23, so its bits are a number and no NaN. The other rows of b then
 * lie far out on the axes: one that matched would have its neighbours tested too. */
GPU_CASE(cuda_bounds_unconverted_sums) {
    enum { QUERIES = 200, OTHERS = 130 };
    static const struct {
        int64_t cols;
        double a, b;
    } TRIALS[] = {{1024, 1, -1},    {64, 0x1p-56, 0x1p-56}, {16, 0x1p40, 0x1p40}, {1024, 1, 1},
                  {64, 0x1p-56, 1}, {64, -0x1p39, 0x1p-56}, {1088, 1, 1}};
    for (int n = 0; n < scaled(COUNT_OF(TRIALS), 3); n++) {
        const int64_t cols = TRIALS[n].cols;
        const double a = 127 * TRIALS[n].a, b = 127 * TRIALS[n].b;
        const bool opposed = a == -b; /* under a distance, so that no bias declines the test */
        const double cutoff = (double)cols * (opposed ? 4 * a * a : a * b);
        double *values = allocate((QUERIES + OTHERS) * cols, sizeof *values);
        for (int64_t e = 0; e < (QUERIES + OTHERS) * cols; e++)
            values[e] = e / cols < QUERIES ? a : e / cols == QUERIES + 77 ? b : 0;
        for (int64_t row = 0; opposed && row < OTHERS; row++)
            if (row != 77)
                values[(QUERIES + row) * cols + row] = 128 * a;
        agree_on_values(0,
                        (problem){.op = MATCHES,
                                  .metric = opposed ? RF_SQEUCLIDEAN : RF_DOT,
                                  .pairs = {.has_cutoff = 1, .cutoff = cutoff},
                                  .gpu_engine = "filter"},
                        values, RF_F64, QUERIES, OTHERS, cols);
    }
}

/* Parts of the matrix through several rounds, panels and launches, and a square one by its
 * symmetry. */
GPU_CASE(cuda_staged_searches) {
    for (int n = 0; n < scaled(DATA_KINDS, 2); n++) {
        const int64_t queries = n % 4 == 1 ? 0 : random_between(1, scaled(300, 40));
        const int64_t others = random_between(130, scaled(queries ? 2500 : 600, 200));
        const int64_t cols = random_between(1, scaled(40, 9));
        const problem task = {.op = n % 3 ? NEAREST : MATCHES,
                              .metric = RANDOM_OF(METRICS),
                              .pairs = {.has_cutoff = n % 3 == 0, .cutoff = 0.5},
                              .k = random_between(1, others / 8),
                              .gpu_engine = "staged"};
        agree_on_values(n % 2 ? 0 : 8 << 20, task,
                        make_values((data_kind)(n % DATA_KINDS), RF_F64, queries + others, cols),
                        RF_F64, queries, others, cols);
    }
}

/* Long rows, whose margins leave candidates to be deferred, through several launches and panels. */
GPU_CASE(cuda_deferred_candidates) {
    static const data_kind KINDS[] = {NORMAL, CROWDED, OUTLIERS, FEW_DISTINCT_ROWS};
    const int64_t queries = scaled(1200, 140), others = scaled(40000, 3000), cols = scaled(400, 24);
    for (int n = 0; n < scaled(COUNT_OF(KINDS), 2); n++) {
        const problem task = {.op = NEAREST,
                              .metric = RANDOM_OF(METRICS),
                              .k = random_between(1, scaled(12, 3)),
                              .gpu_engine = small_run ? "filter" : NULL};
        agree_on_values(n % 2 ? (uint64_t)scaled(160, 8) << 20 : 0, task,
                        make_values(KINDS[n], RF_F32, queries + others, cols), RF_F32, queries,
                        others, cols);
    }
}

/* The lean kernel's merges of a bound matrix, its parts, lists and closed entries, on both sides of
 * its largest k. Ties and cancelling rows make it leave some queries, and repeats fill its batches.
 */
GPU_CASE(cuda_lean_merges) {
    static const data_kind KINDS[] = {NORMAL,       INTEGER_TIES,    CROWDED,   FEW_DISTINCT_ROWS,
                                      BESIDE_A_TIE, FAR_FROM_ORIGIN, NOT_FINITE};
    static const rf_metric PRODUCTS[] = {RF_SQEUCLIDEAN, RF_COSINE,    RF_DOT,
                                         RF_PEARSON,     RF_EUCLIDEAN, RF_COSINE_DISTANCE};
    static const rf_type TYPES[] = {RF_F32, RF_F16, RF_F32, RF_BF16, RF_I8};
    static const int64_t KS[] = {1, 3, 10, 32, 33};
    for (int n = 0; n < scaled(210, 14); n++) {
        const rf_type type = TYPES[n % COUNT_OF(TYPES)];
        const data_kind kind = KINDS[n % COUNT_OF(KINDS)];
        const int64_t queries = n % 2 ? random_between(1, 3) : scaled(300, 12);
        const int64_t others = n % 2 ? scaled(20000, 1500) : scaled(6000, 700);
        const int64_t cols = 4 * random_between(1, scaled(n % 2 ? 50 : 10, 4));
        const problem task = {.op = NEAREST,
                              .metric = PRODUCTS[n % COUNT_OF(PRODUCTS)],
                              .pairs = {.has_cutoff = one_in(5), .cutoff = 0.5},
                              .k = RANDOM_OF(KS),
                              .gpu_engine = one_in(4) && type != RF_I8 ? "dots" : "filter"};
        agree_on_values(one_in(3) ? 4 << 20 : 0, task,
                        make_values(kind, type, queries + others, cols), type, queries, others,
                        cols);
    }
}

/* The queries lie at the centre, so the margins vanish. The base's rows lie on the axes, at
 * distances that differ only in the bits which a key gives up for its row's number. Rows far out on
 * either side keep the centre at 0. */
GPU_CASE(cuda_bounds_keys_of_shortlists) {
    enum { QUERIES = 4, OTHERS = 256, COLS = 16 };
    for (int n = 0; n < scaled(200, 12); n++) {
        double *values = allocate((int64_t)(QUERIES + OTHERS) * COLS, sizeof *values);
        double *base = values + (int64_t)QUERIES * COLS;
        for (int64_t row = 0; row < OTHERS; row++)
            base[row * COLS + row % COLS] = row % 3 ? 4 : -4;
        for (int near = 0; near < 3; near++) {
            const int64_t row = random_between(0, OTHERS - 1);
            base[row * COLS + row % COLS] = 1 + (double)random_between(8, 16) * 0x1p-23;
        }
        agree_on_values(
            0, (problem){.op = NEAREST, .metric = RF_SQEUCLIDEAN, .k = 1, .gpu_engine = "assign"},
            values, RF_F32, QUERIES, OTHERS, COLS);
    }
}

/* Many tiles of queries and strips of the base, several rounds under a limit, and data that leaves
 * most queries undecided. */
GPU_CASE(cuda_assign_many_queries) {
    static const rf_type TYPES[] = {RF_F32, RF_F32, RF_F64, RF_F16, RF_BF16};
    static const int64_t WIDTHS[] = {1, 3, 16, 24, 33, 100, 128, 300};
    for (int n = 0; n < scaled(2 * (int64_t)DATA_KINDS, 3); n++) {
        const rf_type type = RANDOM_OF(TYPES);
        const int64_t cols = WIDTHS[random_between(0, scaled(7, 4))];
        const int64_t queries = random_between(300, scaled(n < 6 ? 40000 : 2000, 700));
        const int64_t others = random_between(2, scaled(1100, 300));
        problem task = {.op = NEAREST,
                        .metric = RANDOM_OF(METRICS),
                        .k = 1,
                        .prepared = one_in(4),
                        .gpu_engine = "assign"};
        const data_kind kind = n < 6 ? NORMAL : (data_kind)(n % DATA_KINDS);
        agree_on_values(one_in(3) ? 48 << 20 : 0, task,
                        make_values(kind, type, queries + others, cols), type, queries, others,
                        cols);
    }
}

/* A window's rows keep their places in A, on the host and on the device. */
GPU_CASE(cuda_windows_of_queries) {
    static const char *const ENGINES[] = {"assign", "ranked", "blocked", "dots"};
    enum { QUERIES = 300, OTHERS = 40, COLS = 20 };
    for (int n = 0; n < 20; n++)
        agree_on_values(
            0,
            (problem){.op = NEAREST,
                      .metric = RANDOM_OF(METRICS),
                      .pairs = {.first_row = random_between(1, 150), .row_count = 140},
                      .k = 1,
                      .gpu_engine = ENGINES[n % COUNT_OF(ENGINES)]},
            make_values(n / 4 % 2 ? NORMAL : FEW_DISTINCT_ROWS, RF_F32, QUERIES + OTHERS, COLS),
            RF_F32, QUERIES, OTHERS, COLS);
}

/* Rounds as tall as they can be, and more than one of them. The first cut-off keeps so few pairs
 * that they are put in order row by row. */
GPU_CASE(cuda_rounds_of_many_queries) {
    enum { OTHERS = 2, COLS = 3 };
    static const char *const ENGINES[] = {"blocked", "direct", "dots", "residues", "tiles", "thin"};
    const int64_t queries = scaled(2200000, 40000);
    for (int n = 0; n < scaled(COUNT_OF(ENGINES) + 3, 1); n++)
        agree_on_values(0,
                        (problem){.op = n < 3 ? MATCHES : PAIRS,
                                  .metric = RF_EUCLIDEAN,
                                  .pairs = {.has_cutoff = n < 3, .cutoff = 0.4 + n},
                                  .gpu_engine = ENGINES[n % COUNT_OF(ENGINES)]},
                        make_values(NORMAL, RF_F32, queries + OTHERS, COLS), RF_F32, queries,
                        OTHERS, COLS);
}

/* On both sides of the most queries that take the narrow products. */
GPU_CASE(cuda_filter_of_few_queries) {
    static const int64_t QUERIES[] = {64, 9, 65, 33};
    for (int n = 0; n < scaled(2 * (int64_t)COUNT_OF(QUERIES), 1); n++) {
        const int64_t queries = QUERIES[n % COUNT_OF(QUERIES)],
                      others = scaled(10000000 / queries, 300);
        const int64_t cols = n % 3 ? random_between(1, 20) : 130;
        agree_on_values(0,
                        (problem){.op = n % 3 ? NEAREST : MATCHES,
                                  .metric = n % 3 ? RANDOM_OF(METRICS) : RF_COSINE,
                                  .pairs = {.has_cutoff = n % 3 == 0, .cutoff = 0.25},
                                  .k = 3,
                                  .gpu_engine = "filter"},
                        make_values(NORMAL, RF_F32, queries + others, cols), RF_F32, queries,
                        others, cols);
    }
}

/* Short dot products, rows of zeros and rows with a NaN do not match their own copies. */
GPU_CASE(cuda_groups_of_repeated_rows) {
    for (int n = 0; n < scaled(40, 4); n++) {
        const int64_t rows = random_between(256, scaled(3000, 300)), cols = random_between(1, 40);
        const int64_t distinct = random_between(3, rows / 2);
        const rf_type type = n % 3 ? RF_F32 : n % 2 ? RF_F64 : RF_F16;
        double *values = make_values(NORMAL, type, rows, cols);
        memset(values, 0, (size_t)cols * sizeof *values);
        values[cols] = rf_nan();
        for (int64_t row = distinct; row < rows; row++)
            memcpy(values + row * cols, values + random_between(0, distinct - 1) * cols,
                   (size_t)cols * sizeof *values);
        const rf_metric metric = METRICS[n % COUNT_OF(METRICS)];
        const double cutoff = metric == RF_DOT ? (double)cols : metric == RF_COSINE ? 0.9 : 0.25;
        agree_on_values(
            0,
            (problem){.op = GROUPS, .metric = metric, .pairs = {.has_cutoff = 1, .cutoff = cutoff}},
            values, type, 0, rows, cols);
    }
}
