/* What is hard for the variants of a cosine, for counts of bits and for tiles of own terms. */
#include "exact/bit_counts.h"
#include "exact/filter.h"
#include "reference/reference.h"
#include "suite.h"

static const operation COMPARISONS[] = {PAIRED, PAIRS, MATCHES, NEAREST};

/* Some operation on the first `queries` rows and the rest, on `engine` unless that is NULL. */
static void compare(const char *engine, operation op, rf_metric metric, const double *values,
                    rf_type type, int64_t queries, int64_t rows, int64_t cols, layout how) {
    sample a = sample_of(values, type, op == PAIRED ? 1 : queries, cols, how);
    sample b = sample_of(values + queries * cols, type, rows, cols, how);
    problem task = {.op = op, .a = &a, .b = &b, .metric = metric, .k = random_between(1, 12)};
    if (op == MATCHES)
        task.pairs = (rf_pairs_options){.has_cutoff = 1, .cutoff = cutoff_among_scores(&task)};
    agree_forced(engine ? engine : forced_engine, &task);
    free_sample(&a);
    free_sample(&b);
}

/* Rows that differ from one row by `noise` of it, with every eighth a copy. The caller frees them.
 */
static double *twins(rf_type type, int64_t rows, int64_t cols, double noise) {
    double *values = make_values(NORMAL, type, rows, cols);
    for (int64_t e = cols; e < rows * cols; e++)
        values[e] = rf_round_to(type, values[e % cols] + (e / cols % 8 ? noise * values[e] : 0));
    return values;
}

/* Rows whose means are `mean` times their spread, of either sign, with every eighth constant. */
static double *lifted(rf_type type, int64_t rows, int64_t cols, double mean) {
    double *values = make_values(NORMAL, type, rows, cols);
    for (int64_t e = 0; e < rows * cols; e++) {
        const int64_t row = e / cols;
        values[e] = rf_round_to(type, (row % 3 ? mean : -mean) * (1 + (double)row / 7) +
                                          (row % 8 ? values[e] : 0));
    }
    return values;
}

CASE(metrics_of_near_twins_and_large_means) {
    static const char *const ENGINES[] = {NULL,     "direct", "filter",  "tiles",
                                          "sparse", "plain",  "blocked", "residues"};
    for (int n = 0; n < scaled(256, 32); n++) {
        const rf_type type = one_in(2) ? RF_F32 : RF_F64;
        const double ratio = ldexp(1, (int)random_between(2, type == RF_F32 ? 24 : 52));
        const int64_t queries = 4, rows = scaled(140, 20), cols = random_between(2, scaled(70, 20));
        const bool means = n / COUNT_OF(ENGINES) % 2;
        double *values = means ? lifted(type, queries + rows, cols, ratio)
                               : twins(type, queries + rows, cols, 1 / ratio);
        compare(ENGINES[n % COUNT_OF(ENGINES)], RANDOM_OF(COMPARISONS),
                means ? RF_PEARSON : RF_COSINE_DISTANCE, values, type, queries, rows, cols,
                one_in(4) ? CSR32 : PACKED);
        free(values);
    }
}

/* The first element is so far from the others that subtracting it rounds. */
CASE(metrics_of_rows_that_start_far_away) {
    enum { QUERIES = 2, ROWS = 130, COLS = 12 };
    for (int bits = 8; bits <= 56; bits += 12) {
        double *values = twins(RF_F32, QUERIES + ROWS, COLS, 0x1p-6);
        for (int64_t row = 0; row < QUERIES + ROWS; row++)
            values[row * COLS] = ldexp(values[row * COLS], row % 2 ? bits : -bits);
        compare("filter", NEAREST, RF_PEARSON, values, RF_F32, QUERIES, ROWS, COLS, PACKED);
        compare("direct", PAIRS, RF_PEARSON, values, RF_F32, QUERIES, ROWS, COLS, PACKED);
        free(values);
    }
}

/* Copies, twins a few places apart, and rows far from 0 are ordinary data. */
CASE(metrics_settle_twins_and_means_without_the_fallback) {
    enum { ROWS = 20, COLS = 48 };
    for (int n = 0; n < 8; n++) {
        const rf_type type = n % 2 ? RF_F64 : RF_F32;
        const bool means = n / 2 % 2;
        double *values =
            means ? make_values(NORMAL, type, ROWS, COLS) : twins(type, ROWS, COLS, 0x1p-20);
        for (int e = 0; means && e < ROWS * COLS; e++)
            values[e] = rf_round_to(type, values[e] + 1000);
        sample x = sample_of(values, type, ROWS, COLS, PACKED);
        agree_without_fallback(&(problem){n < 4 ? PAIRS : NEAREST, &x,
                                          .metric = means ? RF_PEARSON : RF_COSINE_DISTANCE,
                                          .k = 5});
        free_sample(&x);
        free(values);
    }
}

/* Around the ends of a word, a slab, and the words that a byte can count. Full rows fill those
 * bytes. */
CASE(metrics_of_packed_bits) {
    static const int64_t BYTES[] = {1, 3, 4, 8, 21, 32, 33, 64, 124, 128, 260};
    for (int n = 0; n < scaled(8, 1) * COUNT_OF(BYTES); n++) {
        const int64_t cols = BYTES[n % COUNT_OF(BYTES)],
                      queries = random_between(1, scaled(70, 34));
        const int64_t rows = random_between(1, scaled(600, 140));
        const rf_type type = one_in(2) ? RF_U8 : RF_I8;
        double *values = allocate((queries + rows) * cols, sizeof *values);
        for (int64_t r = 0; r < queries + rows; r++) {
            const uint64_t set = one_in(8) ? UINT8_MAX : 0, kept = one_in(8)   ? 0
                                                                   : one_in(2) ? 0x81
                                                                               : UINT8_MAX;
            for (int64_t c = 0; c < cols; c++) {
                const uint64_t byte = (random_bits() & kept) | set;
                values[r * cols + c] = (double)byte - (type == RF_I8 && byte > INT8_MAX ? 256 : 0);
            }
        }
        compare("bits", RANDOM_OF(COMPARISONS), one_in(2) ? RF_PACKED_HAMMING : RF_PACKED_JACCARD,
                values, type, queries, rows, cols,
                one_in(2) ? PACKED : (layout)random_between(0, LAYOUTS - 1));
        free(values);
    }
}

/* Many rows are empty, and most queries share a column with fewer rows than they want. */
CASE(metrics_of_sets_that_seldom_meet) {
    static const char *const ENGINES[] = {"overlap", "sparse", "postings"};
    for (int n = 0; n < scaled(36, 6); n++) {
        const int64_t queries = 8, rows = scaled(700, 200), cols = 300;
        double *values = allocate((queries + rows) * cols, sizeof *values);
        for (int64_t e = 0; e < (queries + rows) * cols; e++)
            values[e] = !one_in(150)  ? 0
                        : one_in(100) ? rf_infinity()
                                      : (double)random_between(-3, 3);
        compare(on_gpu() ? ENGINES[1 + n % 2] : ENGINES[0], COMPARISONS[1 + n % 3], RF_JACCARD,
                values, one_in(2) ? RF_F32 : RF_F64, queries, rows, cols, CSR32);
        free(values);
    }
}

/* Rows of ones with as many entries tie, and those that share no column still correlate. */
CASE(metrics_correlate_rows_that_seldom_meet) {
    for (int n = 0; n < scaled(40, 4); n++) {
        const int64_t queries = 8, rows = scaled(700, 200), cols = 400;
        const int64_t least = n % 4 ? 1 : -1, most = n % 2 ? 1 : 3;
        double *values = allocate((queries + rows) * cols, sizeof *values);
        for (int64_t e = 0; e < 2 * (queries + rows); e++)
            values[e / 2 * cols + random_between(0, cols - 1)] =
                (double)random_between(least, most);
        compare("sparse", one_in(4) ? MATCHES : NEAREST, RF_PEARSON, values,
                one_in(2) ? RF_F32 : RF_F64, queries, rows, cols, CSR32);
        free(values);
    }
}

/* Integers that differ in one byte alone, in rows longer than a byte can count. */
CASE(metrics_count_integers_that_differ) {
    static const rf_type TYPES[] = {RF_INTEGER_TYPES(TYPE_ID)};
    for (int n = 0; n < scaled(4, 1) * COUNT_OF(TYPES); n++) {
        const rf_type type = TYPES[n % COUNT_OF(TYPES)];
        const int64_t queries = 3, rows = 40, size = rf_type_size(type),
                      cols = random_between(1020, 1040) / size * (size == 8 ? 2 : 1);
        double *values = allocate((queries + rows) * cols, sizeof *values);
        for (int64_t e = 0; e < (queries + rows) * cols; e++)
            values[e] = e / cols % 2 ? 0 : ldexp(one_in(4), 8 * (int)random_between(0, size - 1));
        compare("equal", RANDOM_OF(COMPARISONS), RF_HAMMING, values, type, queries, rows, cols,
                PACKED);
        free(values);
    }
}

CASE(metrics_that_are_packed_refuse_other_types) {
    sample bytes = make_sample(PIXELS, RF_U8, 2, 3, PACKED),
           floats = make_sample(PIXELS, RF_F32, 2, 3, PACKED);
    rf_context *context = reference.context;
    rf_base *base;
    double out[4];
    CHECK(rf_paired(context, RF_PACKED_HAMMING, &floats.view, &bytes.view, out) ==
          RF_ERROR_ARGUMENT);
    CHECK(strstr(rf_message(), "packed_hamming takes rows of u8 or i8") &&
          strstr(rf_message(), "but a has"));
    CHECK(rf_pairs(context, RF_PACKED_JACCARD, &bytes.view, &floats.view, NULL, out) ==
          RF_ERROR_ARGUMENT);
    CHECK(strstr(rf_message(), "but b has"));
    CHECK(rf_prepare(context, RF_PACKED_JACCARD, &floats.view, &base) == RF_ERROR_ARGUMENT);
    free_sample(&bytes);
    free_sample(&floats);
}

/* ---- Bounds ---- */

/* Every pair passes the test of its own value, and one with a bit less in common does not. */
CASE(bounds_bit_test_keeps_its_own_value) {
    for (int n = 0; n < scaled(200000, 5000); n++) {
        const rf_metric_traits metric = rf_traits(n % 2 ? RF_PACKED_JACCARD : RF_PACKED_HAMMING);
        const int64_t most = one_in(2) ? 300 : RF_MOST_TESTED_BITS;
        const int64_t a = random_between(0, most), b = random_between(0, most);
        const float common = (float)random_between(0, rf_min(a, b));
        const double value =
            rf_round_common_bits(metric, (double)(a + b), (double)common, one_in(2));
        const rf_bit_test test = rf_bit_test_of(metric, value, (double)a);
        CHECK(fmaf(common, test.slope, -(float)b) >= test.least &&
              common * test.slope - (float)b >= test.least);
        CHECK(most > 300 || common == 0 || fmaf(common - 1, test.slope, -(float)b) < test.least);
    }
}

/* Each quotient is so near a tie of f32 that f64 rounds it onto that. */
CASE(bounds_share_is_rounded_once) {
    const int64_t odd = (1 << 24) + 1, whole = (int64_t)1 << 25;
    for (int64_t side = -1; side <= 1; side += 2) {
        /* odd * odd is 1 modulo `whole`. */
        const int64_t either = ((int64_t)1 << 40) - side * odd,
                      differing = (int64_t)(((__int128)either * odd + side) / whole);
        CHECK((double)differing / (double)either == (double)odd / (double)whole);
        CHECK(rf_round_bit_counts(rf_traits(RF_JACCARD), (double)differing, (double)either,
                                  false) == (double)(odd + side) / (double)whole);
    }
}

/* A row is standardised as the filter does, or else given up. Means and first elements are as far
 * out as it allows, and further. */
CASE(bounds_filter_takes_out_means) {
    enum { COLS = 64 };
    const rf_filter_frame frame = rf_filter_frame_of(RF_PEARSON, COLS, 1, 0);
    int taken = 0;
    for (int n = 0; n < 2000; n++) {
        double values[2 * COLS], product = 0;
        rf_filter_standard rows[2];
        for (int r = 0; r < 2; r++) {
            double *x = values + (int64_t)r * COLS, total = 0, squares = 0;
            for (int c = 0; c < COLS; c++) {
                x[c] = ldexp(1.3, n % 50) + random_normal() * (c || n % 3 ? 1 : 100);
                total += x[c] - x[0];
                squares += (x[c] - x[0]) * (x[c] - x[0]);
            }
            rows[r] = rf_filter_standardise(&frame, COLS, x[0], total, squares, squares);
        }
        for (int c = 0; c < COLS; c++)
            product += (values[c] - rows[0].mean) * rows[0].weight *
                       (values[COLS + c] - rows[1].mean) * rows[1].weight;
        sample x = sample_of(values, RF_F64, 2, COLS, PACKED);
        const double exact =
            rf_reference_compare(reference.context, RF_PEARSON, RF_F64, &x.view, 0, &x.view, 1);
        CHECK(!(fabs(product - exact) > RF_FILTER_MEAN_DOUBT));
        taken += !rf_is_nan(product);
        free_sample(&x);
    }
    CHECK(taken > 1400 && taken < 2000);
}

/* After a 1, each term is just too small to move the sum that takes it: a plain one, or the low
 * word of a lifted one. Together they carry the exact sum over a tie that the computed one stays
 * short of. */
CASE(bounds_tiles_of_terms_lose_their_last_terms) {
    enum { LOST = 61, COLS = LOST + 3, ROWS = 2 };
    for (int wide = 0; wide < 2; wide++) {
        const double half = wide ? 0x1p-53 : 0x1p-24, gap = wide ? 0x1p-100 : 0x1p-47,
                     term = wide ? 0x1.ffp-108 : 0x1.ffp-54;
        const double head[] = {1, half - gap, gap - 0.875 * LOST * term};
        double values[2 * ROWS * COLS] = {0};
        for (int e = 0; e < ROWS * COLS; e++)
            values[e] = e % COLS < COUNT_OF(head) ? head[e % COLS] : term;
        compare("terms", PAIRS, RF_MANHATTAN, values, wide ? RF_F64 : RF_F32, ROWS, ROWS, COLS,
                PACKED);
    }
}
