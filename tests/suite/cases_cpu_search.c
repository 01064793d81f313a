/* The CPU's searches at sizes that random problems seldom reach, and the bounds of exact/box.h,
 * exact/plain_sums.h, exact/sizes.h and the blocked, lifted, gathered and tripled sums. */
#include "core/context.h"
#include "cpu/search/engine.h"
#include "exact/plain_sums.h"
#include "suite.h"

static const rf_type TYPES[] = {RF_F32, RF_F32, RF_F64, RF_F64, RF_F16, RF_BF16, RF_I64, RF_U8};
static const rf_metric DISTANCES[] = {RF_SQEUCLIDEAN, RF_EUCLIDEAN, RF_MANHATTAN, RF_CHEBYSHEV};

static bool skip_on_gpu(void) {
    return skip_if(on_gpu(), "it is about the CPU's engines");
}

/* A NULL engine is the planner's choice. */
static void agree_on(const char *engine, const problem *task) {
    for (int t = 0; engine && t < target_count; t++)
        targets[t].context->forced_engine = engine;
    agree(task);
    for (int t = 0; t < target_count; t++)
        targets[t].context->forced_engine = forced_engine;
}

/* Some rows of queries, then the base. With no queries, the base meets itself. */
typedef struct rows {
    double *values;
    rf_type type;
    layout how;
    int64_t queries, count, cols;
} rows;

static rows make_rows(data_kind kind, rf_type type, int64_t queries, int64_t count, int64_t cols) {
    const layout how = one_in(2) ? PACKED : (layout)random_between(0, CSR32 - 1);
    return (rows){make_values(kind, type, queries + count, cols), type, how, queries, count, cols};
}

/* With or without a cut-off, a prepared base and a window. It frees the rows. */
static void search(const char *engine, operation op, rf_metric metric, int64_t k, rows x) {
    sample a = sample_of(x.values, x.type, x.queries, x.cols, x.how);
    sample b = sample_of(x.values + x.queries * x.cols, x.type, x.count, x.cols, x.how);
    problem task = {.op = op,
                    .a = x.queries ? &a : &b,
                    .b = x.queries ? &b : NULL,
                    .metric = metric,
                    .k = k,
                    .prepared = one_in(5)};
    if (op == MATCHES || op == GROUPS || one_in(5))
        task.pairs = (rf_pairs_options){.has_cutoff = 1, .cutoff = cutoff_among_scores(&task)};
    if (one_in(5)) {
        task.pairs.first_row = random_between(0, task.a->view.rows / 2);
        task.pairs.row_count = random_between(1, task.a->view.rows - task.pairs.first_row);
    }
    agree_on(engine, &task);
    free_sample(&a);
    free_sample(&b);
    free(x.values);
}

static int64_t random_k(void) {
    static const int64_t K[] = {1, 1, 2, 5, 16, 17, 32, 33, 100, 400};
    return RANDOM_OF(K);
}

/* ---- Searches ---- */

/* Around the sizes at which the tree gains a level. Whole numbers tie across its boxes. */
CASE(cpu_search_in_deep_trees) {
    static const int64_t COUNTS_OF_ROWS[] = {1, 32, 33, 256, 257, 2048, 2049, 17000};
    for (int n = 0; n < scaled(3, 1) * DATA_KINDS && !skip_on_gpu(); n++) {
        const int64_t count = COUNTS_OF_ROWS[n % (COUNT_OF(COUNTS_OF_ROWS) - small_run)];
        const int64_t queries = count < 300 && one_in(2) ? 0 : random_between(1, scaled(6, 2));
        const data_kind kind = n % 3 == 2 ? INTEGER_TIES : (data_kind)(n % DATA_KINDS);
        search("tree", one_in(4) ? MATCHES : NEAREST, RANDOM_OF(DISTANCES), random_k(),
               make_rows(kind, RANDOM_OF(TYPES), queries, count, random_between(1, 4)));
    }
}

/* Tall enough for dot products and for the tiles; wide enough for spans; long enough for pieces. */
CASE(cpu_search_by_plain_sums) {
    static const int64_t SHAPES[][3] = {{120, 70, 9}, {0, 130, 6},   {2, 4200, 3},
                                        {300, 3, 5},  {3, 20, 1100}, {10, 9, 8200},
                                        {70, 40, 1},  {0, 14, 400},  {100, 18, 385}};
    for (int n = 0; n < scaled(4, 1) * DATA_KINDS && !skip_on_gpu(); n += (int)scaled(1, 2)) {
        const int64_t *shape = SHAPES[n % COUNT_OF(SHAPES)];
        rf_metric metric = random_metric();
        while (rf_counts_bits(metric) ||
               (rf_subtracts_means(metric) && shape[2] > RF_PLAIN_MAX_CENTRED_COLS))
            metric = random_metric();
        search(
            "plain", one_in(4) ? MATCHES : NEAREST, metric, random_k(),
            make_rows((data_kind)(n % DATA_KINDS), RANDOM_OF(TYPES), shape[0], shape[1], shape[2]));
    }
}

/* Short rows and spans; more than a band of queries, and more than a piece of b. */
CASE(cpu_search_by_rounding_every_pair) {
    static const int64_t SHAPES[][3] = {{101, 7, 1}, {5, 530, 3},  {0, 40, 12}, {9, 30, 13},
                                        {0, 9, 770}, {3, 66, 390}, {98, 2, 31}};
    static const rf_metric METRICS[] = {RF_DOT,       RF_COSINE,    RF_SQEUCLIDEAN, RF_EUCLIDEAN,
                                        RF_MANHATTAN, RF_CHEBYSHEV, RF_HAMMING};
    static const operation SEARCHES[] = {NEAREST, NEAREST, MATCHES, PAIRS};
    for (int n = 0; n < scaled(7, 2) * DATA_KINDS && !skip_on_gpu(); n++) {
        const int64_t *shape = SHAPES[random_between(0, COUNT_OF(SHAPES) - 1)];
        const bool csr = n % 5 == 0;
        rows x = make_rows((data_kind)(n % DATA_KINDS), csr ? RF_F32 : RANDOM_OF(TYPES), shape[0],
                           shape[1], shape[2]);
        x.how = csr ? CSR32 : x.how;
        search("blocked", RANDOM_OF(SEARCHES),
               csr ? METRICS[random_between(0, 3)] : RANDOM_OF(METRICS), random_k(), x);
    }
}

/* All dot products are 0, from terms that cancel. So the tiles take over in the middle of a task
 * whose lanes rank their own neighbours. */
CASE(cpu_search_hands_over_ranked_rows) {
    if (skip_on_gpu())
        return;
    rows x = make_rows(NORMAL, RF_F32, 120, 9, 16);
    for (int64_t e = 0; e < (x.queries + x.count) * x.cols; e += 2) {
        x.values[e] = ldexp(x.values[e], (int)(e % x.cols) * 2);
        x.values[e + 1] = e < x.queries * x.cols ? x.values[e] : -x.values[e];
    }
    search("blocked", NEAREST, RF_DOT, 4, x);
}

/* Batches of both sizes, with few queries and with many, in one span and in several. */
CASE(cpu_search_by_gathering_pairs) {
    static const int64_t SHAPES[][3] = {{80, 9, 33}, {0, 20, 70}, {3, 6, 1030}, {45, 3, 520}};
    static const rf_metric METRICS[] = {RF_DOT, RF_COSINE, RF_COSINE_DISTANCE, RF_SQEUCLIDEAN,
                                        RF_EUCLIDEAN};
    for (int n = 0; n < scaled(3, 1) * DATA_KINDS && !skip_on_gpu(); n++) {
        const int64_t *shape = SHAPES[random_between(0, COUNT_OF(SHAPES) - 1)];
        rows x = make_rows((data_kind)(n % DATA_KINDS), RF_F64, shape[0], shape[1], shape[2]);
        x.how = one_in(2) ? PACKED : PADDED;
        search(one_in(4) ? "direct" : "plain", one_in(4) ? MATCHES : NEAREST, RANDOM_OF(METRICS),
               random_k(), x);
    }
}

/* Few values, so most pairs tie, at the ends of either range. Floats hold the sums of 129 columns.
 */
CASE(cpu_search_among_tied_bytes) {
    static const rf_metric METRICS[] = {RF_DOT,       RF_SQEUCLIDEAN, RF_EUCLIDEAN,
                                        RF_MANHATTAN, RF_CHEBYSHEV,   RF_HAMMING};
    static const int64_t SHAPES[][3] = {{2, 300, 2}, {100, 40, 5}, {0, 30, 19}, {9, 20, 129}};
    for (int n = 0; n < scaled(96, 24) && !skip_on_gpu(); n++) {
        const int64_t *shape = SHAPES[n / COUNT_OF(METRICS) % COUNT_OF(SHAPES)];
        const bool is_signed = one_in(2);
        rows x = make_rows(NORMAL, is_signed ? RF_I8 : RF_U8, shape[0], shape[1], shape[2]);
        for (int64_t e = 0; e < (x.queries + x.count) * x.cols; e++)
            x.values[e] = (one_in(4) ? 0 : 254) + (double)random_between(0, 1) - 128 * is_signed;
        search(one_in(4) ? "direct" : "plain", one_in(3) ? MATCHES : NEAREST,
               METRICS[n % COUNT_OF(METRICS)], random_between(1, 5), x);
    }
}

/* Their cosines differ only in the last bits of a double, or not at all as floats. There are enough
 * pieces of b for a short task to learn from the one before. */
CASE(cpu_search_for_cosines_far_from_the_origin) {
    for (int n = 0; n < scaled(16, 2) && !skip_on_gpu(); n++) {
        rows x = make_rows(NORMAL, n % 2 ? RF_F32 : RF_F64, 2, n % 2 ? 4200 : 300, 3);
        for (int64_t e = 0; e < (x.queries + x.count) * x.cols; e++)
            x.values[e] = rf_round_to(x.type, x.values[e] + (n % 4 < 2 ? 1e3 : 1e7));
        search("plain", one_in(3) ? MATCHES : NEAREST, one_in(2) ? RF_COSINE : RF_COSINE_DISTANCE,
               random_between(1, 5), x);
    }
}

/* Either side may be the one in the index. */
CASE(cpu_search_of_csr_for_few_queries) {
    static const rf_metric METRICS[] = {RF_DOT, RF_COSINE, RF_SQEUCLIDEAN, RF_EUCLIDEAN};
    for (int n = 0; n < scaled(3, 1) * DATA_KINDS && !skip_on_gpu(); n++) {
        rows x = make_rows((data_kind)(n % DATA_KINDS), RF_F32, random_between(1, 20),
                           random_between(30, scaled(1100, 90)), random_between(1, 40));
        x.how = CSR32;
        search("blocked", one_in(3) ? MATCHES : NEAREST, RANDOM_OF(METRICS), random_k(), x);
    }
}

/* Whole and partial groups and strips, and more than one piece. With many queries, blunt bounds
 * change the sums on the way. */
CASE(cpu_search_for_a_few_of_few_rows) {
    static const rf_type NARROW[] = {RF_F32, RF_F32, RF_F16, RF_BF16, RF_I8, RF_F64, RF_F64};
    static const rf_metric METRICS[] = {RF_DOT, RF_COSINE, RF_COSINE_DISTANCE, RF_SQEUCLIDEAN,
                                        RF_EUCLIDEAN};
    static const int64_t K[] = {1, 1, 1, 2, 3, 8, 16, 17};
    for (int n = 0; n < scaled(12, 2) * DATA_KINDS && !skip_on_gpu(); n++) {
        const int64_t count = n % 16 ? random_between(1, 70) : 4200;
        const int64_t queries = random_between(1, count > 70 ? 6 : scaled(200, 50));
        search("argmin", one_in(3) ? MATCHES : NEAREST, RANDOM_OF(METRICS), RANDOM_OF(K),
               make_rows((data_kind)(n % DATA_KINDS), RANDOM_OF(NARROW), queries, count,
                         random_between(1, 34)));
    }
}

/* Each row keeps a few elements. Their sizes may tie exactly, or within rounding. */
CASE(cpu_search_among_disjoint_rows) {
    for (int n = 0; n < scaled(3, 1) * DATA_KINDS && !skip_on_gpu(); n++) {
        const bool self = one_in(3);
        rows x = make_rows((data_kind)(n % DATA_KINDS), one_in(2) ? RF_F32 : RF_F64, self ? 0 : 4,
                           self ? scaled(100, 40) : scaled(700, 300), 24);
        const int ties = n / DATA_KINDS;
        for (double *row = x.values; row < x.values + (x.queries + x.count) * x.cols;
             row += x.cols) {
            const int64_t one = random_between(0, x.cols - 1), other = (one + 7) % x.cols;
            const double angle = ties == 1 ? 0.5 : random_normal();
            for (int64_t c = 0; c < x.cols; c++)
                if (ties || (c != one && c != other))
                    row[c] = rf_round_to(x.type, c == one     ? cos(angle)
                                                 : c == other ? sin(angle)
                                                              : 0);
        }
        x.how = one_in(4) ? PACKED : CSR32;
        search("disjoint", one_in(4) ? MATCHES : NEAREST, RANDOM_OF(DISTANCES), random_k(), x);
    }
}

/* A row need not match its own copy: it may be all zeros, or not finite, or short of the cut-off.
 */
CASE(cpu_search_among_repeats) {
    for (int n = 0; n < scaled(3, 1) * DATA_KINDS && !skip_on_gpu(); n += (int)scaled(1, 2)) {
        const operation op = n % 3 ? NEAREST : GROUPS;
        rows x = make_rows((data_kind)(n % DATA_KINDS), RANDOM_OF(TYPES),
                           op == NEAREST && one_in(2) ? 200 : 0, 200, 32);
        const int64_t distinct = random_between(1, 60), bytes = x.cols * (int64_t)sizeof(double);
        if (one_in(2))
            memset(x.values, 0, (size_t)bytes);
        for (int64_t r = distinct; r < x.queries + x.count; r++)
            if (!one_in(20))
                memcpy(x.values + r * x.cols, x.values + random_between(0, distinct - 1) * x.cols,
                       (size_t)bytes);
        x.how = (layout)random_between(0, LAYOUTS - 1);
        search(NULL, op, random_metric(), random_k(), x);
    }
}

/* Long rows are first told apart by their middles, which here are all alike. */
CASE(cpu_search_among_long_repeats) {
    if (skip_on_gpu())
        return;
    rows x = make_rows(NORMAL, RF_F64, 0, 32, 512);
    for (int64_t e = x.cols; e < x.count * x.cols; e++)
        x.values[e] = e % x.cols ? x.values[e % x.cols] : (double)random_between(0, 3);
    search(NULL, NEAREST, RF_EUCLIDEAN, 12, x);
}

CASE(cpu_search_among_sorted_rows) {
    static const char *const ENGINES[] = {"plain", "filter", "tiles"};
    for (int n = 0; n < scaled(36, 6) && !skip_on_gpu(); n++) {
        rows x =
            make_rows(NORMAL, one_in(2) ? RF_F32 : RF_F64, n % 2 ? 0 : 12, n % 2 ? 250 : 5000, 5);
        for (int64_t e = 0; e < (x.queries + x.count) * x.cols; e++) {
            const int64_t row = e / x.cols, along = row < x.queries ? x.count - row : row;
            x.values[e] = one_in(500) ? rf_nan() : rf_round_to(x.type, x.values[e] + (double)along);
        }
        search(ENGINES[n % 3], NEAREST, random_metric(), random_between(1, 12), x);
    }
}

/* In one column, a Euclidean distance is often a tie. Equal rows are exactly 0 apart. */
CASE(cpu_search_needs_no_fallback_for_differences) {
    for (int64_t cols = 1; cols <= 1100 && !skip_on_gpu(); cols += 1099) {
        sample x = make_sample(cols == 1 ? NORMAL : FEW_DISTINCT_ROWS, RF_F64, cols == 1 ? 40 : 6,
                               cols, PACKED);
        agree_without_fallback(&(problem){NEAREST, &x, &x, .metric = RF_EUCLIDEAN, .k = 30});
        free_sample(&x);
    }
}

/* ---- Bounds ---- */

/* Copies of a row whose terms, after a first of 1, are each just over or under half a unit in the
 * last place of `sums`. So all the roundings of a sum go one way. */
static sample lopsided(rf_type type, rf_type sums, rf_metric metric, bool up, int64_t count,
                       int64_t cols, layout how) {
    const double term = (sums == RF_F64 ? 0x1p-53 : 0x1p-24) * (up ? 1.001 : 0.999);
    double *values = allocate(count * cols, sizeof *values);
    for (int64_t e = 0; e < count * cols; e++)
        values[e] =
            e % cols ? rf_round_to(type, rf_follows_from_dot(metric) ? sqrt(term) : term) : 1;
    const sample x = sample_of(values, type, count, cols, how);
    free(values);
    return x;
}

static sample zeros(rf_type type, int64_t count, int64_t cols) {
    double *values = allocate(count * cols, sizeof *values);
    const sample x = sample_of(values, type, count, cols, PACKED);
    free(values);
    return x;
}

/* All pairs have one value, which is the cut-off. */
static void find_all(const char *engine, operation op, rf_metric metric, sample a, sample b) {
    problem task = {.op = op, .a = &a, .b = &b, .metric = metric, .k = op == NEAREST};
    answer first = solve(&reference, &(problem){NEAREST, &a, &b, .metric = metric, .k = 1});
    task.pairs = (rf_pairs_options){
        .has_cutoff = 1, .cutoff = rf_load(first.values, rf_result_type_of(a.view.type), 0)};
    agree_on(engine, &task);
    free_answer(&first);
    free_sample(&a);
    free_sample(&b);
}

static void match_all(const char *engine, rf_metric metric, sample a, sample b) {
    find_all(engine, MATCHES, metric, a, b);
}

CASE(bounds_box_gap_rounds_one_way) {
    enum { COLS = 200 };
    for (int n = 0; n < 6; n++) {
        const rf_metric_traits metric = rf_traits(DISTANCES[n / 2]);
        sample x = lopsided(RF_F64, RF_F64, metric.metric, n % 2, 1, COLS, PACKED);
        sample origin = zeros(RF_F64, 1, COLS);
        double value, gap = 0;
        CHECK(rf_paired(reference.context, metric.metric, &x.view, &origin.view, &value) == RF_OK);
        for (int64_t c = 0; c < COLS; c++)
            gap = rf_box_add(metric, gap, -1, 0, rf_element(&x.view, 0, c), 2);
        const double limit = rf_box_limit(metric, value, COLS, true);
        const double least = rf_box_least_value(metric, gap, COLS, true);
        const double most = rf_box_greatest_value(metric, gap, COLS, true);
        CHECK(gap <= limit && least <= value && value <= most);
        CHECK((n % 2 ? fmax(limit - gap, value - least) : most - value) < 1.2 * COLS * RF_UNIT);
        if (!on_gpu())
            match_all("tree", metric.metric, zeros(RF_F64, 2, COLS),
                      lopsided(RF_F64, RF_F64, metric.metric, n % 2, 40, COLS, PACKED));
        free_sample(&x);
        free_sample(&origin);
    }
}

/* An f32 threshold admits all that rounds to it, and nothing a little beyond. */
CASE(bounds_box_limit_reaches_the_tie) {
    static const double THRESHOLDS[] = {0, 0x1p-149, 0x1p-126, 1, 1.5, 0x1.fffffep0, 0x1p127};
    for (int n = 0; n < 2 * COUNT_OF(THRESHOLDS); n++) {
        const rf_metric_traits metric = rf_traits(n % 2 ? RF_EUCLIDEAN : RF_SQEUCLIDEAN);
        const double threshold = THRESHOLDS[n / 2];
        const double tie = (threshold + (double)nextafterf((float)threshold, INFINITY)) / 2;
        const double gap = n % 2 ? tie * tie : tie,
                     limit = rf_box_limit(metric, threshold, 3, false);
        CHECK(gap <= limit && limit < gap * (1 + 0x1p-47));
        CHECK(rf_box_least_value(metric, gap, 3, false) == threshold);
        CHECK(rf_box_limit(metric, -0x1p-149, 3, false) < 0);
    }
}

/* Differences that round up, and dot products that round down while the norms hardly do. */
CASE(bounds_plain_sums_round_one_way) {
    enum { COLS = 200, TALL = 100, WIDE = 70 };
    for (int n = 0; n < 2 * metric_count() && !skip_on_gpu(); n++) {
        const rf_metric metric = (rf_metric)(n / 2);
        const rf_type type = n % 2 ? RF_F64 : RF_F32;
        if (rf_has_box_bound(metric))
            match_all("plain", metric, zeros(type, 12, COLS),
                      lopsided(type, type, metric, true, 20, COLS, PACKED));
        if (rf_follows_from_dot(metric) && (!small_run || n == 2 * RF_DOT || n == 2 * RF_COSINE))
            match_all("plain", metric, lopsided(type, type, metric, false, TALL, COLS, PACKED),
                      lopsided(type, type, metric, false, WIDE, COLS, PACKED));
    }
}

static const rf_metric FROM_DOTS[] = {RF_DOT, RF_COSINE, RF_SQEUCLIDEAN};

/* The same with a query in each lane. */
CASE(bounds_strips_round_one_way) {
    enum { COLS = 200 };
    for (int n = 0; n < COUNT_OF(FROM_DOTS) && !skip_on_gpu(); n++) {
        const rf_metric metric = FROM_DOTS[n];
        find_all("argmin", NEAREST, metric,
                 lopsided(RF_F32, RF_F32, metric, false, 1, COLS, PACKED),
                 lopsided(RF_F32, RF_F32, metric, false, 2, COLS, PACKED));
    }
}

/* All of a row's elements are quantised alike, and at some of these lengths each loses almost half
 * a step. A lone element takes the most steps. */
CASE(bounds_quantised_strips_round_one_way) {
    enum { MOST_COLS = 64 };
    double values[MOST_COLS] = {0};
    for (int cols = 1; cols <= MOST_COLS && !skip_on_gpu(); cols++) {
        values[cols - 1] = 3;
        for (int n = 0; n < COUNT_OF(FROM_DOTS); n++)
            find_all("argmin", NEAREST, FROM_DOTS[n],
                     sample_of(values, RF_F32, 1, rf_max(cols, 4), PACKED),
                     sample_of(values, RF_F32, 1, rf_max(cols, 4), PACKED));
    }
    if (!on_gpu())
        find_all("argmin", NEAREST, RF_DOT, sample_of((double[4]){3}, RF_F32, 1, 4, PACKED),
                 sample_of(values, RF_F32, 1, 4, PACKED));
}

/* The squares of these queries underflow, so their norms come out too small to quantise them by. */
CASE(bounds_quantised_queries_out_of_range) {
    enum { COLS = 64 };
    double ones[COLS], tiny[COLS];
    for (int power = -78; power <= -72 && !skip_on_gpu(); power++) {
        for (int col = 0; col < COLS; col++) {
            ones[col] = 1;
            tiny[col] = ldexp(col ? 0.96875 : 1.5, power);
        }
        find_all("argmin", NEAREST, RF_DOT, sample_of(tiny, RF_F32, 1, COLS, PACKED),
                 sample_of(ones, RF_F32, 1, COLS, PACKED));
    }
}

/* Roundings that go one way in rows that are added up by spans, where every lane starts with terms
 * of 1. */
CASE(bounds_spans_round_one_way) {
    const int64_t COLS = 768, LANES = 8;
    for (int n = 0; n < 3 && !skip_on_gpu(); n++) {
        const rf_metric metric = (rf_metric[]){RF_DOT, RF_SQEUCLIDEAN, RF_MANHATTAN}[n];
        const double term = 0x1p-24 * (metric == RF_DOT ? 0.999 : 1.001);
        double *values = allocate(COLS, sizeof *values);
        for (int64_t c = 0; c < COLS; c++)
            values[c] =
                c < LANES ? 1 : rf_round_to(RF_F32, metric == RF_MANHATTAN ? term : sqrt(term));
        match_all("plain", metric,
                  metric == RF_DOT ? sample_of(values, RF_F32, 1, COLS, PACKED)
                                   : zeros(RF_F32, 1, COLS),
                  sample_of(values, RF_F32, 1, COLS, PACKED));
        free(values);
    }
}

/* Squares of differences that underflow upwards, and products that underflow to 0. */
CASE(bounds_plain_sums_underflow) {
    enum { COLS = 200 };
    double values[COLS];
    for (int dot = 0; dot < 2 && !skip_on_gpu(); dot++) {
        for (int c = 0; c < COLS; c++)
            values[c] = c == 0 && dot ? 0x1p-65 : dot ? 0x0.fcp-75 : 0x1.04p-75;
        match_all("plain", dot ? RF_DOT : RF_SQEUCLIDEAN,
                  dot ? sample_of(values, RF_F32, 1, COLS, PACKED) : zeros(RF_F32, 1, COLS),
                  sample_of(values, RF_F32, 1, COLS, PACKED));
    }
}

/* f64 rows are rounded to f32 first. Each element then loses almost half a unit in its last place.
 * At the other scales, floats overflow or underflow. */
CASE(bounds_plain_sums_of_narrowed_rows) {
    enum { COLS = 16, TALL = 96, WIDE = 16 };
    static const double SCALES[] = {1, 0x1p-140, 0x1p140};
    double values[TALL * COLS];
    for (int n = 0; n < 3 * COUNT_OF(SCALES) && !skip_on_gpu(); n++) {
        /* Signs that alternate by row keep the rows unlike on average. */
        for (int e = 0; e < TALL * COLS; e++)
            values[e] = (e / COLS % 3 ? 1 : -1) * SCALES[n / 3] *
                        (e % COLS ? 0x0.ffep-12 : 1 + 0x0.fffp-24);
        for (int e = 0; e < COLS * WIDE; e += 2 * COLS)
            values[e + COLS] *= -1;
        match_all("plain", FROM_DOTS[n % 3], sample_of(values, RF_F64, TALL, COLS, PACKED),
                  sample_of(values, RF_F64, WIDE, COLS, PACKED));
    }
}

/* No search can show this depth alone: the slack of plain sums would cover it with what it has to
 * spare. */
CASE(bounds_narrowing_rounds_a_product_twice) {
    const double x = 1 + 0x0.fffp-24, narrowed = rf_round_to(RF_F32, x);
    const double additions = (x * x - narrowed * narrowed) / (x * x) / 0x1p-24;
    CHECK(additions <= RF_NARROWING_DEPTH && additions > 0.99 * RF_NARROWING_DEPTH);
}

/* Makes two rows whose products are these terms, and whose norms hardly exceed the sum. One takes
 * their place. */
static double *split_terms(double *values, int64_t cols) {
    double *factors = allocate(cols, sizeof *factors);
    for (int64_t c = 0; c < cols; c++)
        if (values[c] != 0) {
            factors[c] = ldexp(1, ilogb(values[c]) / 2);
            values[c] /= factors[c];
        }
    return factors;
}

/* The dot product of two such rows. It frees the terms. */
static void add_up(const char *engine, double *values, rf_type type, int64_t cols, layout how) {
    double *factors = split_terms(values, cols);
    sample a = sample_of(values, type, 1, cols, how), b = sample_of(factors, type, 1, cols, how);
    free(factors);
    agree_on(engine, &(problem){NEAREST, &a, &b, .metric = RF_DOT, .k = 1});
    free_sample(&a);
    free_sample(&b);
    free(values);
}

/* By columns, by spans and by the index. Each lane starts just short of a tie, and then loses the
 * terms that carry it over. */
CASE(bounds_blocked_sums_lose_their_terms) {
    static const int64_t LENGTHS[] = {12, 384, 200};
    for (int n = 0; n < COUNT_OF(LENGTHS) && !skip_on_gpu(); n++) {
        const int64_t cols = LENGTHS[n], lanes = n == 1 ? 4 : 1, lost = cols / lanes - 3;
        const double first[] = {1, 0x1p-24, -0x1p-52 * floor(0.45 * (double)lost)};
        double *values = allocate(cols, sizeof *values);
        for (int64_t c = 0; c < cols; c++)
            values[c] = c < 3 * lanes ? first[c / lanes] : 0x1.fcp-54;
        add_up("blocked", values, RF_F32, cols, n == 2 ? CSR32 : PACKED);
    }
}

/* The same by the first attempt at short rows, for each last step. The other row is 0, or has the
 * first element alone, so the value follows from the sum of squares. That is then just past a tie.
 */
CASE(bounds_quick_sums_lose_their_terms) {
    enum { COLS = 12, FIRST_LOST = 4 };
    static const rf_metric METRICS[] = {RF_SQEUCLIDEAN, RF_EUCLIDEAN, RF_COSINE};
    /* What the sum must gain on 1 for each to tie. */
    static const double TIES[] = {0x1p-24, 0x1p-23 + 0x1p-48, 0x1p-24 + 0x3p-50};
    for (int n = 0; n < COUNT_OF(METRICS) && !skip_on_gpu(); n++) {
        double values[2 * COLS] = {1, [COLS] = METRICS[n] == RF_COSINE};
        double rest = TIES[n] - 0x3p-52;
        for (int c = 1; c < COLS; c++) {
            values[c] =
                c < FIRST_LOST ? rf_round_to(RF_F32, sqrt(rest) * (1 - 0x1p-23)) : 0x1.69p-27;
            rest -= values[c] * values[c];
        }
        sample a = sample_of(values, RF_F32, 1, COLS, PACKED);
        sample b = sample_of(values + COLS, RF_F32, 1, COLS, PACKED);
        agree_on("blocked", &(problem){NEAREST, &a, &b, .metric = METRICS[n], .k = 1});
        free_sample(&a);
        free_sample(&b);
    }
}

/* Terms that are lost in the first span of a pair that is too long to be refined with others. */
CASE(bounds_restarted_sums_lose_their_terms) {
    const int64_t COLS = 66000, SPAN = 4096, LANES = 8, LOST = SPAN / LANES - 3;
    const double first[] = {1, 0x1p-24, -0x1p-52 * floor(0.45 * (double)LOST)};
    if (skip_on_gpu())
        return;
    double *values = allocate(COLS, sizeof *values);
    for (int64_t c = 0; c < SPAN; c++)
        values[c] = c < 3 * LANES ? first[c / LANES] : 0x1.fcp-54;
    add_up("direct", values, RF_F32, COLS, PACKED);
}

/* Dot products with so many copies of a row that they are refined together. It frees both rows. */
static void against_copies(rf_type type, double *query, double *row, int64_t cols) {
    enum { COPIES = 8 };
    double *copies = allocate(COPIES * cols, sizeof *copies);
    for (int64_t e = 0; e < COPIES * cols; e++)
        copies[e] = row[e % cols];
    sample a = sample_of(query, type, 1, cols, PACKED);
    sample b = sample_of(copies, type, COPIES, cols, PACKED);
    agree_on("direct", &(problem){PAIRS, &a, &b, .metric = RF_DOT});
    free_sample(&a);
    free_sample(&b);
    free(copies);
    free(query);
    free(row);
}

/* A sum of floats ties but for a last square, which it loses once that is 2^-53 of it. */
CASE(bounds_blocked_sums_are_exact_by_their_grains) {
    enum { COLS = 16 };
    for (int n = 0; n < 8 && !skip_on_gpu(); n++) {
        const bool distance = n % 2;
        const double last = ldexp(1, -24 - n / 2);
        const double left[COLS] = {1, 1, 0x1p-12, 0x1p-12, distance ? 0 : last};
        const double right[COLS] = {[4] = last};
        sample a = sample_of(left, RF_F32, 1, COLS, PACKED);
        sample b = sample_of(distance ? right : left, RF_F32, 1, COLS, PACKED);
        agree_on("blocked",
                 &(problem){NEAREST, &a, &b, .metric = distance ? RF_SQEUCLIDEAN : RF_DOT, .k = 1});
        free_sample(&a);
        free_sample(&b);
    }
}

/* The same by columns, once enough queries before the last have tied. An own term is no square. */
CASE(bounds_blocked_columns_are_exact_by_their_grains) {
    enum { QUERIES = 500, COLS = 5 };
    static const rf_metric METRICS[] = {RF_DOT, RF_SQEUCLIDEAN, RF_MANHATTAN};
    for (int n = 0; n < 4 * COUNT_OF(METRICS) && !skip_on_gpu(); n++) {
        const rf_metric metric = METRICS[n / 4];
        const bool own = metric == RF_MANHATTAN;
        const double small = own ? 0x1p-24 : 0x1p-12, last = ldexp(1, (own ? -50 : -24) - n % 4);
        const double row[COLS] = {1, 1, small, small, last}, lone[COLS] = {[4] = last};
        double *values = allocate((int64_t)QUERIES * COLS, sizeof *values);
        for (int e = 0; e < QUERIES * COLS; e++)
            values[e] = e % COLS < 4 || metric == RF_DOT ? row[e % COLS] : 0;
        sample a = sample_of(values, RF_F32, QUERIES, COLS, PACKED);
        sample b = sample_of(metric == RF_DOT ? row : lone, RF_F32, 1, COLS, PACKED);
        agree_on("blocked", &(problem){NEAREST, &a, &b, .metric = metric, .k = 1});
        free_sample(&a);
        free_sample(&b);
        free(values);
    }
}

/* Short rows that are refined with a pair in each lane lose their terms in the same way. */
CASE(bounds_short_sums_lose_their_terms) {
    enum { COLS = 8 };
    if (skip_on_gpu())
        return;
    double *values = allocate(COLS, sizeof *values);
    for (int c = 0; c < COLS; c++)
        values[c] = c < 3 ? (double[]){1, 0x1p-24, -0x1p-51}[c] : 0x1.fcp-54;
    against_copies(RF_F32, values, split_terms(values, COLS), COLS);
}

/* After a first column, the squares and the dot product lose every term. Those have opposite signs,
 * so all their errors add up in the distance. They carry it over a tie. */
CASE(bounds_blocked_sparse_distances_cancel) {
    const int64_t COLS = 200;
    if (skip_on_gpu())
        return;
    double *values = allocate(2 * COLS, sizeof *values);
    for (int64_t c = 0; c < COLS; c++) {
        values[c] = c ? 0x1.6p-27 : 1;
        values[COLS + c] = c ? -0x1.6p-27 : 1 + 0x1p-8;
    }
    values[1] = 0;
    values[COLS + 1] = 0x1.eep-21; /* its square leaves the sum 2^-44 short of the tie */
    sample a = sample_of(values, RF_F32, 1, COLS, CSR32);
    sample b = sample_of(values + COLS, RF_F32, 1, COLS, CSR32);
    agree_on("blocked", &(problem){NEAREST, &a, &b, .metric = RF_SQEUCLIDEAN, .k = 1});
    free_sample(&a);
    free_sample(&b);
    free(values);
}

/* A row for `sums` lifted sums that take its columns in turn, of which `ones` start with 1. Each
 * later term is just under half of the high word's last place, so the low word grows as fast as it
 * can. That word then loses almost half of its own last place each time, and only all those losses
 * together carry the total over a tie. */
static double *lifted_terms(int64_t sums, int64_t ones, int64_t *cols) {
    enum { TERMS = 64 };
    const double taken = 0x1p-51 - 0x1p-58;
    double *values = allocate(*cols = (TERMS + 2) * sums, sizeof *values), lost = 0;
    for (int64_t n = 1; n <= TERMS; n++) {
        const double loss = fmax(ldexp(1, ilogb((double)n * taken) - 53) - 0x1p-104, 0);
        for (int64_t s = 0; s < sums; s++)
            values[(n + 1) * sums + s] = taken + loss;
        lost += loss;
    }
    for (int64_t s = 0; s < sums; s++) {
        values[s] = s < ones;
        values[sums + s] = 0x1p-53 * (double)ones / (double)sums - 0x1p-98 * floor(lost * 0x1p98);
    }
    return values;
}

/* With a query in each lane; and one pair alone, in two chains of four lanes. */
CASE(bounds_lifted_sums_lose_their_last_terms) {
    for (int alone = 0; alone < 2 && !skip_on_gpu(); alone++) {
        int64_t cols;
        double *values = alone ? lifted_terms(8, 4, &cols) : lifted_terms(1, 1, &cols);
        add_up(alone ? "direct" : "blocked", values, RF_F64, cols, PACKED);
    }
}

CASE(bounds_lifted_own_terms_lose_their_last_terms) {
    for (int alone = 0; alone < 2 && !skip_on_gpu(); alone++) {
        int64_t cols;
        double *values = alone ? lifted_terms(8, 4, &cols) : lifted_terms(1, 1, &cols);
        match_all(alone ? "direct" : "blocked", RF_MANHATTAN,
                  sample_of(values, RF_F64, 1, cols, PACKED), zeros(RF_F64, 1, cols));
        free(values);
    }
}

CASE(bounds_gathered_sums_lose_their_last_terms) {
    if (skip_on_gpu())
        return;
    int64_t cols;
    double *values = lifted_terms(4, 1, &cols), *factors = split_terms(values, cols);
    against_copies(RF_F64, values, factors, cols);
}

/* The query's squares underflow, more and more of them, but its products with the row do not. */
CASE(bounds_gathered_norms_underflow) {
    enum { COLS = 40 };
    for (int scale = 445; scale < 600 && !skip_on_gpu(); scale += 10) {
        double *query = make_values(NORMAL, RF_F64, 1, COLS),
               *row = make_values(NORMAL, RF_F64, 1, COLS);
        for (int c = 0; c < COLS; c++) {
            query[c] = ldexp(query[c], -scale);
            row[c] = ldexp(row[c], 400);
        }
        against_copies(RF_F64, query, row, COLS);
    }
}

/* The base lies around a far origin. One element of each query is just too small to move there. */
CASE(bounds_shift_to_the_origin_rounds) {
    enum { QUERIES = 4, COUNT = 9, COLS = 5 };
    if (skip_on_gpu())
        return;
    double *values = make_values(NORMAL, RF_F64, QUERIES + COUNT, COLS);
    for (int e = 0; e < (QUERIES + COUNT) * COLS; e++)
        values[e] = e % COLS ? 1000 + values[e] : e < QUERIES * COLS ? 512 - 0x1p-44 : 1024;
    sample a = sample_of(values, RF_F64, QUERIES, COLS, PACKED);
    sample b = sample_of(values + (int64_t)QUERIES * COLS, RF_F64, COUNT, COLS, PACKED);
    agree_on("tiles", &(problem){PAIRS, &a, &b, .metric = RF_SQEUCLIDEAN});
    free_sample(&a);
    free_sample(&b);
    free(values);
}

/* After the first, a row's elements are just under half of it, so a shift by it would round. */
CASE(bounds_shift_stops_at_half_of_the_first) {
    enum { ROWS = 6, COLS = 20 };
    if (skip_on_gpu())
        return;
    double *values = make_values(NORMAL, RF_F64, ROWS, COLS);
    for (int e = 0; e < ROWS * COLS; e++)
        values[e] = e / COLS % 2 ? values[e] : e % COLS ? 0.5 - 0x1p-22 * fabs(values[e]) : 1;
    sample x = sample_of(values, RF_F64, ROWS, COLS, PACKED);
    agree_on("tiles", &(problem){PAIRS, &x, .metric = RF_PEARSON});
    free_sample(&x);
    free(values);
}

/* Distances from 2^1021 to 2^1023, some of whose lifts overflow. The last row is the nearer. */
CASE(bounds_lifted_sums_overflow_before_their_distances) {
    enum { COLS = 6 };
    for (int n = 0; n < 16 && !skip_on_gpu(); n++) {
        const rf_metric metric = n % 2 ? RF_SQEUCLIDEAN : RF_MANHATTAN;
        const double near = exp2(1021 + n / 8.0), far = 1.05 * near;
        const double values[2 * COLS] = {n % 2 ? sqrt(far) : far, [COLS] =
                                                                      n % 2 ? sqrt(near) : near};
        sample a = zeros(RF_F64, 1, COLS), b = sample_of(values, RF_F64, 2, COLS, PACKED);
        agree_on("blocked", &(problem){NEAREST, &a, &b, .metric = metric, .k = 1});
        free_sample(&a);
        free_sample(&b);
    }
}

/* The differences' low parts carry the sum over a tie, by last bits that their own sum loses. */
CASE(bounds_lifted_own_terms_lose_their_last_bits) {
    enum { COLS = 1024 };
    double values[2 * COLS];
    if (skip_on_gpu())
        return;
    for (int c = 0; c < COLS; c++) {
        values[c] = c ? 1 : 1 + 0x1p-44;
        values[COLS + c] = c ? -0x1p-54 - 0x1p-102 : -0x1p-54 + 0x1.8p-93;
    }
    match_all("direct", RF_MANHATTAN, sample_of(values, RF_F64, 1, COLS, PACKED),
              sample_of(values + COLS, RF_F64, 1, COLS, PACKED));
}

/* A plain sum of floats loses the element that breaks a tie only if that is below 2^-29 of it. */
CASE(bounds_plain_own_terms_are_exact_by_their_grain) {
    enum { COLS = 40 };
    for (int scale = 26; scale <= 34 && !skip_on_gpu(); scale++) {
        const double least = ldexp(1, -scale);
        double values[2 * COLS] = {1, 0x1p-24, least * (1 + 0x1p-23)};
        values[COLS + 2] = least;
        sample a = sample_of(values, RF_F32, 1, COLS, PACKED),
               b = sample_of(values + COLS, RF_F32, 1, COLS, PACKED);
        agree_on("direct", &(problem){NEAREST, &a, &b, .metric = RF_MANHATTAN, .k = 1});
        free_sample(&a);
        free_sample(&b);
    }
}

/* The largest products of bytes, in more columns than 32 bits hold the sum of. */
CASE(bounds_sums_of_bytes_do_not_wrap) {
    const int64_t COLS = 33100;
    if (skip_on_gpu())
        return;
    double *values = allocate(COLS, sizeof *values);
    for (int64_t c = 0; c < COLS; c++)
        values[c] = 255;
    sample x = sample_of(values, RF_U8, 1, COLS, PACKED);
    agree_on("direct", &(problem){NEAREST, &x, &x, .metric = RF_DOT, .k = 1});
    free_sample(&x);
    free(values);
}

/* Two rows' sums of squares add up to an odd number, which floats round from 130 columns on. */
CASE(bounds_plain_sums_of_bytes_stop_being_exact) {
    const int64_t TALL = 96, WIDE = 33;
    for (int64_t cols = 129; cols <= 131 && !skip_on_gpu(); cols++) {
        double *values = allocate((TALL + WIDE) * cols, sizeof *values);
        for (int64_t e = 0; e < (TALL + WIDE) * cols; e++)
            values[e] = e < TALL * cols || e % cols ? 255 : 254;
        match_all("plain", RF_SQEUCLIDEAN, sample_of(values, RF_U8, TALL, cols, PACKED),
                  sample_of(values + TALL * cols, RF_U8, WIDE, cols, PACKED));
        free(values);
    }
}

/* Equal rows: what their shared columns take back from their sizes loses every small term. */
CASE(bounds_shared_columns_cancel_the_sizes) {
    enum { COLS = 200 };
    for (int n = 0; n < COUNT_OF(DISTANCES) && !skip_on_gpu(); n++)
        match_all("disjoint", DISTANCES[n],
                  lopsided(RF_F64, RF_F64, DISTANCES[n], false, 2, COLS, CSR32),
                  lopsided(RF_F64, RF_F64, DISTANCES[n], false, 3, COLS, CSR32));
}

/* A row's size is just short of a tie, but its low word rounds up at each small term and reaches
 * it. The query is empty, so only the size's floor decides whether the row is looked at. */
CASE(bounds_floor_of_a_size) {
    enum { COLS = 35 };
    double values[COLS] = {0, 1 + 0x1p-52, 0x1p-53 - 32 * 0x1p-106};
    for (int c = 3; c < COLS; c++)
        values[c] = 0x1.02p-107;
    sample query = sample_of(values, RF_F64, 1, 1, CSR32);
    query.view.cols = COLS; /* so that it stores no zero in a column of the row's */
    match_all(on_gpu() ? "postings" : "disjoint", RF_MANHATTAN, query,
              sample_of(values, RF_F64, 1, COLS, CSR32));
}

/* Whole numbers whose plain sums pass 2^53, and then lose each term of 1. */
CASE(bounds_whole_sums_stop_being_exact) {
    enum { COLS = 200 };
    for (int n = 0; n < 2 * metric_count() && !skip_on_gpu(); n++) {
        const rf_metric metric = (rf_metric)(n / 2);
        if (rf_traits(metric).packed)
            continue;
        double values[COLS];
        for (int c = 0; c < COLS; c++)
            values[c] = c ? 1 : (rf_follows_from_dot(metric) ? 94906266 : 0x1p53) - n % 2 * COLS;
        match_all("direct", metric, sample_of(values, RF_I64, 1, COLS, PACKED),
                  rf_has_box_bound(metric) ? zeros(RF_I64, 1, COLS)
                                           : sample_of(values, RF_I64, 1, COLS, PACKED));
    }
}

/* Against ones, a row cancels down to 2^-30. Terms that only the last word can take bring it just
 * short of a tie, and those that this word loses carry it over. */
CASE(bounds_tripled_sums_lose_their_last_terms) {
    const int64_t COLS = 256, ROWS = 12, TAKEN = 128;
    double *values = allocate(2 * ROWS * COLS, sizeof *values);
    for (double *row = values; row < values + ROWS * COLS; row += COLS) {
        for (int c = 0; c < COLS; c++) {
            row[c] = c < 3 + TAKEN ? 0x1p-90 : 0x1.fp-138;
            row[ROWS * COLS + c] = 1;
        }
        memcpy(row, (double[]){1, -1, 0x1p-30, 0x1p-90 - 100 * 0x1p-137}, 4 * sizeof *row);
    }
    sample a = sample_of(values, RF_F64, ROWS, COLS, PACKED);
    sample b = sample_of(values + ROWS * COLS, RF_F64, ROWS, COLS, PACKED);
    agree_on("tiles", &(problem){PAIRS, &a, &b, .metric = RF_DOT});
    free_sample(&a);
    free_sample(&b);
    free(values);
}

/* The rows of a reflection, I - 2 v v' / v'v, are orthogonal and need every bit. */
CASE(cpu_search_settles_orthogonal_doubles) {
    const int64_t SIZE = 80;
    if (skip_on_gpu())
        return;
    double *v = make_values(NORMAL, RF_F64, 1, SIZE), squares = 0;
    double *values = allocate(SIZE * SIZE, sizeof *values);
    for (int c = 0; c < SIZE; c++)
        squares += v[c] * v[c];
    for (int r = 0; r < SIZE; r++)
        for (int c = 0; c < SIZE; c++)
            values[r * SIZE + c] = (r == c) - 2 * v[r] * v[c] / squares;
    sample x = sample_of(values, RF_F64, SIZE, SIZE, PACKED);
    const int64_t before = targets[0].context->fallbacks;
    agree_on("tiles", &(problem){PAIRS, &x, .metric = RF_DOT});
    CHECK(targets[0].context->fallbacks - before < SIZE * SIZE / 5);
    agree_on("tiles", &(problem){PAIRS, &x, .metric = RF_COSINE});
    agree_on("tiles", &(problem){NEAREST, &x, .metric = RF_DOT, .k = 5});
    free_sample(&x);
    free(values);
    free(v);
}
