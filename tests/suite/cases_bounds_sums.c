/* Sums whose roundings all go one way, so that their errors come near the bounds: first on
 * rf_dot_radius directly, then through every target. */
#include "exact/pair.h"
#include "exact/superacc.h"
#include "suite.h"

/* ---- rf_dot_radius ---- */

/* A sum of products in one chain, as computed and as it is. */
typedef struct chain {
    bool doubled;
    rf_ball sum;
    rf_fixed exact;
    double magnitude, grain, depth;
} chain;

static chain start_chain(bool doubled) {
    return (chain){.doubled = doubled, .grain = rf_infinity(), .depth = -1}; /* 0 + x is exact */
}

static void add_term(chain *to, double x, double y) {
    if (to->doubled)
        rf_dot_add(&to->sum, x, y);
    else
        to->sum.hi += x * y;
    rf_fixed_add_product(&to->exact, x, y, 0);
    to->magnitude += fabs(x * y);
    to->grain = fmin(to->grain, rf_grain(x) * rf_grain(y));
    to->depth++;
}

/* Gives the radius. */
static double check_chain(const chain *done) {
    const double radius = rf_dot_radius(done->magnitude, done->grain, done->depth, done->doubled);
    for (int side = -1; side <= 1; side += 2) {
        rf_fixed room_left = {0};
        for (int k = 0; k < RF_LIMBS; k++)
            room_left.limb[k] = side * done->exact.limb[k];
        rf_fixed_add(&room_left, -side * done->sum.hi);
        rf_fixed_add(&room_left, -side * done->sum.lo);
        rf_fixed_add(&room_left, radius);
        rf_fixed_carry(&room_left);
        if (room_left.limb[RF_LIMBS - 1] < 0)
            fail("%a + %a +- %a, of depth %g, misses the sum", done->sum.hi, done->sum.lo, radius,
                 done->depth);
    }
    return radius;
}

/* After a 1, each term is too small to move the high word, and loses the low word almost half of
 * its last place. The scale takes the same sums down into underflow. */
CASE(bounds_dot_lost_terms) {
    static const double SCALES[] = {1, 0x1p400, 0x1p-480, 0x1p-490, 0x1p-511, 0x1p-530};
    for (int trial = 0; trial < 2 * COUNT_OF(SCALES); trial++) {
        const double scale = SCALES[trial / 2];
        chain sum = start_chain(trial % 2);
        add_term(&sum, scale, scale);
        for (int n = 1; n <= 2000; n++) {
            const double last_place = ldexp(RF_UNIT, ilogb(n) - 52);
            add_term(&sum, scale * (RF_UNIT - 0.51 * last_place), scale);
            check_chain(&sum);
        }
    }
}

/* Whole numbers, at sizes around the one where a word first has to round. Counts are exact. */
CASE(bounds_dot_exactness) {
    for (int64_t trial = 0; trial < scaled(20000, 1000); trial++) {
        chain sum = start_chain(one_in(2));
        const bool counts = one_in(10);
        const int bits = counts ? 20 : (int)random_between(48, 53) + (sum.doubled ? 50 : 0);
        const double scale = counts || one_in(2) ? 1 : ldexp(1, (int)random_between(-540, -535));
        for (int64_t n = random_between(1, 8); n > 0; n--) {
            const double x = floor(ldexp(1 + random_unit(), bits / 2));
            add_term(&sum, x * scale, floor(ldexp(1 + random_unit(), bits - bits / 2)) * scale);
        }
        CHECK(check_chain(&sum) == 0 || !counts);
    }
}

/* ---- Through the targets ----
 *
 * A row begins with `heads` ones, so that each of a kernel's chains may get one. Its last elements
 * bring the sum to just below a tie. Those between are each too small to move a chain, but together
 * they carry the exact sum over the tie. A kernel that finds the sum below the tie by more than its
 * radius gives the wrong bits. The rows differ in `heads` and in how far below the tie they stop.
 */

enum { TRIMS = 8, SHARES = 4, HEAD_COUNTS = 6, ROWS = SHARES * HEAD_COUNTS };

/* Elements whose sum, or that of their squares, is `rest` or a trifle less. */
static void trim(double *elements, double rest, bool squares) {
    for (int k = 0; k < TRIMS; k++) {
        elements[k] = rf_narrow((squares ? sqrt(rest) : rest) * (1 - 0x1p-22));
        rest -= squares ? elements[k] * elements[k] : elements[k];
    }
}

static double *lost_terms(int64_t cols, bool squares, bool root) {
    static const double SHARE[SHARES] = {0.3, 0.55, 0.75, 0.95};
    const double lost = squares ? rf_narrow(0.999 * sqrt(RF_UNIT)) : 0x1.ffp-54;
    double *values = allocate(ROWS * cols, sizeof *values);
    for (int r = 0; r < ROWS; r++) {
        double *row = values + r * cols;
        const int64_t heads = 1 << r / SHARES, body = cols - heads - TRIMS;
        const double size = root ? sqrt((double)heads) : (double)heads;
        const double tie = rf_narrow(size) + ldexp(1, ilogb(size) - 24);
        const double shortfall = SHARE[r % SHARES] * (double)body * RF_UNIT;
        for (int64_t k = 0; k < cols - TRIMS; k++)
            row[k] = k < heads ? 1 : lost;
        trim(row + cols - TRIMS, (root ? tie * tie : tie) - (double)heads - shortfall, squares);
    }
    return values;
}

static void reduce_lost_terms(rf_reduction reduction, int64_t cols, layout how) {
    double *values = lost_terms(cols, reduction == RF_NORM, reduction == RF_NORM);
    sample x = sample_of(values, RF_F32, ROWS, cols, how);
    agree(&(problem){.op = REDUCE, .a = &x, .reduction = reduction, .reduce.over = RF_ROWS});
    free_sample(&x);
    free(values);
}

/* A dot product is of a row with itself, and a distance is from the origin. Sparse rows are given
 * so many empty columns that an index pays. */
static void compare_lost_terms(rf_metric metric, int64_t cols, layout how) {
    double *values = lost_terms(cols, true, metric == RF_EUCLIDEAN);
    double *zeros = allocate(ROWS * cols, sizeof *zeros);
    sample a = sample_of(values, RF_F32, ROWS, cols, how);
    sample b = sample_of(metric == RF_DOT ? values : zeros, RF_F32, ROWS, cols, how);
    if (how == CSR64)
        a.view.cols = b.view.cols = 1000 * cols;
    static const operation OPS[] = {PAIRED, PAIRS, NEAREST};
    for (int op = 0; op < COUNT_OF(OPS); op++)
        agree(&(problem){.op = OPS[op], .a = &a, .b = &b, .metric = metric, .k = ROWS});
    free_sample(&a);
    free_sample(&b);
    free(values);
    free(zeros);
}

CASE(bounds_lost_terms) {
    static const int64_t WIDTHS[] = {64, 256, 2048};
    static const layout HOWS[] = {PACKED, COLUMN_MAJOR, CSR64};
    for (int width = 0; width < scaled(COUNT_OF(WIDTHS), 1); width++)
        for (int how = 0; how < COUNT_OF(HOWS); how++) {
            reduce_lost_terms(RF_SUM, WIDTHS[width], HOWS[how]);
            reduce_lost_terms(RF_NORM, WIDTHS[width], HOWS[how]);
            compare_lost_terms(RF_DOT, WIDTHS[width], HOWS[how]);
            compare_lost_terms(RF_EUCLIDEAN, WIDTHS[width], HOWS[how]);
        }
}

GPU_CASE(bounds_lost_terms_in_refining) {
    aimed_gpu_engine = "direct";
    for (int64_t width = 64; width <= scaled(2048, 64); width *= 2) {
        compare_lost_terms(RF_DOT, width, PACKED);
        compare_lost_terms(RF_EUCLIDEAN, width, COLUMN_MAJOR);
    }
}

/* Each row's sum is one last bit of its least element short of a tie that would round up. From row
 * to row the large elements double, past the size at which f64 first drops that bit: a proof of
 * exactness that reaches too far gives the wrong bits. The gaps keep all terms in one chain. */
CASE(bounds_edge_of_exactness) {
    enum { SIZES = 12, GAP = 32, COLS = 4 * GAP };
    static const layout HOWS[] = {PACKED, COLUMN_MAJOR, CSR32};
    double values[SIZES][COLS], ones[SIZES][COLS];
    for (int r = 0; r < SIZES; r++) {
        const double large = ldexp(1, 25 + r),
                     terms[] = {large, 2 - 0x1p-23, -2, 3 * 0x1p-24 * large};
        for (int k = 0; k < COLS; k++) {
            values[r][k] = k % GAP ? 0 : terms[k / GAP];
            ones[r][k] = 1;
        }
    }
    for (int how = 0; how < COUNT_OF(HOWS); how++) {
        sample a = sample_of((const double *)values, RF_F32, SIZES, COLS, HOWS[how]);
        sample b = sample_of((const double *)ones, RF_F32, SIZES, COLS, HOWS[how]);
        agree(&(problem){.op = REDUCE, .a = &a, .reduction = RF_SUM, .reduce.over = RF_ROWS});
        agree(&(problem){.op = PAIRED, .a = &a, .b = &b, .metric = RF_DOT});
        agree(&(problem){.op = PAIRS, .a = &a, .b = &b, .metric = RF_DOT});
        free_sample(&a);
        free_sample(&b);
    }
}
