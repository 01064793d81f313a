/* The GPU's dots engines across their edges and on their bounds, and the refining of very long
 * rows. The CPU back end is the judge. */
#include "suite.h"

static const rf_metric METRICS[] = {RF_DOT,       RF_COSINE,          RF_SQEUCLIDEAN,
                                    RF_EUCLIDEAN, RF_COSINE_DISTANCE, RF_PEARSON};
static const operation SEARCHES[] = {PAIRS, MATCHES, NEAREST};

/* The first `queries` rows against the others, or all against themselves if that is 0. The engine
 * is the plain one, unless the task names another. */
static void agree_on_dots(problem task, const double *values, rf_type type, layout how,
                          int64_t queries, int64_t others, int64_t cols) {
    sample a = sample_of(values, type, queries, cols, how);
    sample b = sample_of(values + queries * cols, type, others, cols, one_in(2) ? how : PACKED);
    task.a = queries ? &a : &b;
    task.b = queries ? &b : NULL;
    task.gpu_engine = task.gpu_engine ? task.gpu_engine : "dots";
    if (task.metric == RF_PEARSON && rf_result_type(&b.view, NULL) != RF_F32)
        task.metric = RF_COSINE;
    if (task.op == MATCHES && !task.pairs.has_cutoff)
        task.pairs = (rf_pairs_options){.has_cutoff = 1, .cutoff = cutoff_among_scores(&task)};
    agree_with_cpu(cols < 1000 && one_in(4) ? 4 << 20 : 0, task);
    free_sample(&a);
    free_sample(&b);
}

/* Each width of a tile, either way round, with one step, one stretch, several, and slices. */
GPU_CASE(dots_of_every_type_and_shape) {
    static const rf_type TYPES[] = {RF_ELEMENT_TYPES(TYPE_ID)};
    static const int64_t FEW[] = {1, 16, 17, 33, 49, 64, 65}, WIDTHS[] = {1, 9, 33, 257, 600, 2500};
    for (int n = 0; n < scaled(20, 1) * COUNT_OF(TYPES); n++) {
        const rf_type type =
            n % 2 || small_run ? TYPES[n / scaled(2, 1) % COUNT_OF(TYPES)] : RF_F32;
        const int64_t few = FEW[n % COUNT_OF(FEW)], many = random_between(few, scaled(600, 70));
        const int64_t cols = WIDTHS[random_between(0, scaled(5, 3))];
        const int64_t queries = one_in(5) ? 0 : one_in(2) ? few : many;
        double *values =
            make_values((data_kind)random_between(0, DATA_KINDS - 1), type, few + many, cols);
        agree_on_dots((problem){.op = SEARCHES[n % 3],
                                .metric = RANDOM_OF(METRICS),
                                .k = random_between(1, 20)},
                      values, type, (layout)random_between(0, CSR32 - 1), queries,
                      queries == many ? few : many, cols);
        free(values);
    }
}

/* The same for both widths of the doubled engine, and with so many queries that it ranks them. */
GPU_CASE(doubled_dots_of_every_shape) {
    static const rf_type TYPES[] = {RF_F64, RF_I32, RF_F64, RF_I16, RF_F64, RF_F64, RF_I64};
    static const int64_t FEW[] = {1, 16, 17, 32, 33}, WIDTHS[] = {1, 9, 33, 257, 600, 2500};
    for (int n = 0; n < scaled((int64_t)12 * DATA_KINDS, 7); n++) {
        const rf_type type = TYPES[n % COUNT_OF(TYPES)];
        const bool ranked = n % 6 == 5;
        const int64_t few = FEW[n % COUNT_OF(FEW)];
        const int64_t many = ranked ? 1024 + 64 * few : random_between(few, scaled(600, 70));
        const int64_t cols = WIDTHS[random_between(0, ranked ? 1 : scaled(5, 3))];
        const int64_t queries = ranked ? many : one_in(5) ? 0 : one_in(2) ? few : many;
        double *values =
            make_values((data_kind)random_between(0, DATA_KINDS - 1), type, few + many, cols);
        agree_on_dots((problem){.op = SEARCHES[n % 3],
                                .metric = RANDOM_OF(METRICS),
                                .k = random_between(1, 20),
                                .gpu_engine = "doubled-dots"},
                      values, type, (layout)random_between(0, CSR32 - 1), queries,
                      queries == many ? few : many, cols);
        free(values);
    }
}

/* The few rows on either side, dense or not, in every size of group, against rows that are empty,
 * short or long. Rows of either sign that share no column have a product of exactly 0. */
GPU_CASE(sparse_dots_of_every_shape) {
    static const rf_type TYPES[] = {RF_F32, RF_F64, RF_F32, RF_I8, RF_F64, RF_F16, RF_I32};
    static const int64_t FEW[] = {1, 2, 3, 16, 33, 70}, GAPS[] = {1, 4, 100};
    for (int n = 0; n < scaled((int64_t)12 * DATA_KINDS, 12); n++) {
        const rf_type type = TYPES[n % COUNT_OF(TYPES)];
        const int64_t few = RANDOM_OF(FEW), cols = random_between(1, scaled(300, 60)),
                      gap = RANDOM_OF(GAPS);
        const int64_t many =
            few + (n % 6 == 5 && few <= 16 ? 1024 : random_between(1, scaled(500, 40)));
        double *values =
            make_values((data_kind)random_between(0, DATA_KINDS - 1), type, few + many, cols);
        for (int64_t e = 0; e < (few + many) * cols; e++)
            values[e] = one_in(gap) ? values[e] : 0;
        sample x = sample_of(values, type, few, cols, one_in(3) ? PACKED : CSR32);
        sample y = sample_of(values + few * cols, type, many, cols, one_in(2) ? CSR32 : CSR64);
        const bool turned = n % 2;
        problem task = {.op = SEARCHES[n % 3],
                        .a = turned ? &y : &x,
                        .b = turned ? &x : &y,
                        .metric = METRICS[random_between(0, COUNT_OF(METRICS) - 2)],
                        .k = random_between(1, 4),
                        .gpu_engine = "sparse-dots"};
        if (task.op == MATCHES)
            task.pairs = (rf_pairs_options){.has_cutoff = 1, .cutoff = cutoff_among_scores(&task)};
        agree_with_cpu(one_in(4) ? 4 << 20 : 0, task);
        free_sample(&x);
        free_sample(&y);
        free(values);
    }
}

/* Rows that differ by less than rounding keeps, in reverse order. The first of those that round
 * alike must win, though others are sure to be nearer. */
GPU_CASE(dots_bounds_levels_keep_ties) {
    enum { ROWS = 32, COLS = 2 };
    for (int n = 0; n < 8; n++) {
        const rf_type type = n % 2 ? RF_F64 : RF_F32;
        const bool dot = n / 2 % 2;
        const double unit = type == RF_F32 ? 0x1p-24 : 0x1p-53;
        double values[(1 + ROWS) * COLS] = {dot, dot};
        for (int64_t row = 1; row <= ROWS; row++) {
            const double share = (double)row / (ROWS + 1);
            values[row * COLS] = 1;
            values[row * COLS + 1] =
                rf_round_to(type, dot ? share * unit : sqrt(2 * unit * (1 - share)));
        }
        agree_on_dots(
            (problem){.op = NEAREST, .metric = dot ? RF_DOT : RF_EUCLIDEAN, .k = 1 + n / 4}, values,
            type, PACKED, 1, ROWS, COLS);
    }
}

/* So many queries that they are ranked where they are rounded. Repeats leave some undecided. */
GPU_CASE(dots_rank_many_queries) {
    static const data_kind KINDS[] = {FEW_DISTINCT_ROWS, NORMAL, NOT_FINITE, COUNTS, DISJOINT};
    for (int n = 0; n < scaled(30, 3); n++) {
        const rf_type type = n % 3 == 1 ? RF_U8 : RF_F32;
        const int64_t others = random_between(1, scaled(256, 9)), cols = random_between(1, 12);
        const int64_t queries = rf_max(1024, 64 * others) + random_between(0, scaled(5000, 50));
        double *values = make_values(KINDS[n % COUNT_OF(KINDS)], type, queries + others, cols);
        agree_on_dots((problem){.op = NEAREST,
                                .metric = METRICS[(n + 2) % COUNT_OF(METRICS)],
                                .pairs = {.has_cutoff = n % 4 == 3, .cutoff = 0.5},
                                .k = n % 2 ? random_between(1, 2) : random_between(1, others + 2)},
                      values, type, PACKED, queries, others, cols);
        free(values);
    }
}

/* A row meets itself, or its negative under a distance, beside rows of zeros that keep the centre
 * at 0. The first two terms leave the sum `short_by` half-units below a tie, and it then loses
 * every other term, each nearly half a unit. They carry the exact sum over the tie. */
GPU_CASE(dots_bounds_lost_terms) {
    enum { COLS = 252, ROWS = 6 };
    for (int short_by = 64; short_by < COLS; short_by += 64)
        for (int sign = -1; sign <= 1; sign += 2) {
            double values[ROWS * COLS] = {0};
            for (int col = 0; col < COLS; col++) {
                values[col] = col == 0 ? 1 : col == 1 ? 0x1p-12 - short_by * 0x1p-42 : 0x1.6ap-27;
                values[2 * COLS + col] = sign * values[col];
            }
            agree_on_dots((problem){.op = PAIRS, .metric = sign < 0 ? RF_SQEUCLIDEAN : RF_DOT},
                          values, RF_F32, PACKED, 1, ROWS - 1, COLS);
        }
}

/* The same for a cosine that is just above a tie. The dot product loses every small term, and each
 * sum of squares only the quarter in the lane that has the 1. */
GPU_CASE(dots_bounds_lost_terms_of_a_cosine) {
    enum { COLS = 252 };
    double values[2 * COLS] = {1, 0x1p-12, [COLS] = 1};
    for (int col = 2; col < COLS; col++)
        values[col] = values[COLS + col] = 0x1.6ap-27;
    agree_on_dots((problem){.op = PAIRS, .metric = RF_COSINE}, values, RF_F32, PACKED, 1, 1, COLS);
}

/* Beside a 1, every other element of the first step goes whole to the low word, and loses that
 * almost half of its last place. The next steps bring the exact sum just past a tie, which the
 * computed one then misses by all that was lost. */
GPU_CASE(doubled_dots_bounds_lost_terms) {
    enum { STEP = 32, COLS = 3 * STEP };
    const double quantum = 0x1p-24;
    double values[2 * COLS] = {1, [STEP] = 0x1p-53}, shortfall = 0;
    for (int n = 1; n < STEP; n++) {
        values[n] = quantum - ldexp(quantum, ilogb(n) - 53) - ldexp(quantum, -53);
        shortfall += quantum - values[n];
    }
    values[STEP + STEP] = shortfall * (1 + 0x1p-20);
    for (int col = 0; col < COLS; col++)
        values[COLS + col] = values[col] != 0;
    agree_on_dots((problem){.op = PAIRS, .metric = RF_DOT, .gpu_engine = "doubled-dots"}, values,
                  RF_F64, PACKED, 1, 1, COLS);
}

/* Every element of a step is just below a power of two, so the high parts' products fill all 53
 * bits. With one bit more in each, their sum would round. */
GPU_CASE(doubled_dots_bounds_full_high_parts) {
    enum { ROWS = 16, COLS = 64 };
    double values[2 * ROWS * COLS];
    for (int n = 0; n < COUNT_OF(values); n++)
        values[n] = 2 - random_unit() / 64;
    for (int metric = RF_DOT; metric <= RF_COSINE; metric++)
        agree_on_dots(
            (problem){.op = PAIRS, .metric = (rf_metric)metric, .gpu_engine = "doubled-dots"},
            values, RF_F64, PACKED, ROWS, ROWS, COLS);
}

/* Rows are one number but for a few columns, so every addition to a sum rounds the same way, and
 * the means are far above the spreads. Every eighth is constant, or zero. */
GPU_CASE(dots_bounds_large_means) {
    enum { ROWS = 48, COLS = 252, OTHER_COLS = 6 };
    for (int bits = 2; bits <= 22; bits += (int)scaled(1, 2)) {
        static double values[ROWS * COLS];
        for (int row = 0; row < ROWS; row++) {
            const double mean = row % 16 ? 1 + random_unit() : 0;
            for (int col = 0; col < COLS; col++) {
                const double noise = col < OTHER_COLS && row % 8 ? random_normal() : 0;
                values[row * COLS + col] = rf_round_to(RF_F32, mean + ldexp(noise, -bits));
            }
        }
        agree_on_dots((problem){.op = bits % 8 ? PAIRS : NEAREST, .metric = RF_PEARSON, .k = 3},
                      values, RF_F32, PACKED, ROWS / 2, ROWS / 2, COLS);
    }
}

/* A sum of 0 is exact only if no term is negative. */
GPU_CASE(dots_bounds_zero_sums) {
    static const double VALUES[] = {1, 0x1p-60, -1, 1, 1, 1};
    for (int n = 0; n < 2; n++)
        agree_on_dots((problem){.op = PAIRS, .metric = METRICS[n]}, VALUES, RF_F32, PACKED, 1, 1,
                      3);
}

/* Every product of these rows underflows to 0, and so do their squares. Their exact sum is on the
 * cut-off, or for the cosine 1. */
GPU_CASE(dots_bounds_underflow) {
    enum { COLS = 64 };
    double values[2 * COLS];
    for (int n = 0; n < 2 * COLS; n++)
        values[n] = 0x1p-538;
    for (int n = 0; n < 4; n++)
        agree_on_dots((problem){.op = MATCHES,
                                .metric = METRICS[n % 2],
                                .pairs = {.has_cutoff = 1, .cutoff = n % 2 ? 1 : 0x1p-1070},
                                .gpu_engine = n < 2 ? "dots" : "doubled-dots"},
                      values, RF_F64, PACKED, 1, 1, COLS);
}

/* Pairs that stay open are refined in slices, or else by one block. */
GPU_CASE(dots_of_very_long_rows) {
    static const data_kind KINDS[] = {CANCELLING, FEW_DISTINCT_ROWS, NORMAL, BESIDE_A_TIE,
                                      NOT_FINITE};
    for (int n = 0; n < scaled(60, 2); n++) {
        const rf_type type = n % 2 ? RF_F64 : n % 4 ? RF_BF16 : RF_F32;
        const int64_t cols = (1 << 15) + random_between(0, scaled(100000, 100));
        const int64_t queries = random_between(1, scaled(5, 1)), others = scaled(12, 2);
        double *values = make_values(KINDS[n % COUNT_OF(KINDS)], type, queries + others, cols);
        agree_on_dots((problem){.op = SEARCHES[(n + 1) % 3],
                                .metric = (rf_metric)random_between(RF_DOT, RF_EUCLIDEAN),
                                .k = 2},
                      values, type, PACKED, queries, others, cols);
        free(values);
    }
}
