/* Pairs that sit on the bounds of single all-pairs engines. */
#include "suite.h"

/* Rows of `length` values among so many empty columns that an index pays. */
static sample indexed_sample(const double *values, int64_t rows, int64_t length) {
    sample x = sample_of(values, RF_F32, rows, length, CSR64);
    x.view.cols = 1000 * length;
    return x;
}

/* The rows share no column, so their product is an exact 0 and the interval has only its slack.
 * Both the first row's squares and their sum with the second's round down, by nearly u each, onto a
 * tie that goes the wrong way. */
GPU_CASE(bounds_interval_slack) {
    enum { COLS = 4 };
    const double lost = 0x1.6ap-27, values[2 * COLS] = {1, 0x1p-12, lost, 0, 0, 0, 0, lost};
    sample a = indexed_sample(values, 1, COLS), b = indexed_sample(values + COLS, 1, COLS);
    agree(&(problem){
        .op = PAIRS, .a = &a, .b = &b, .metric = RF_SQEUCLIDEAN, .gpu_engine = "sparse"});
    free_sample(&a);
    free_sample(&b);
}

/* The GPU's fixed-point sums round every product up to a unit, here 2^-49 at the most terms. Each
 * tiny product thus gains almost a whole unit, and together they carry a sum from just below the
 * tie above 1 to the far end of the radius. Row 0 of b gives 1 exactly, so it is the nearest by its
 * index, unless the sum's low end is taken for more than 1. */
CASE(bounds_fixed_point_sums) {
    enum { ROWS = 8, BOTH = 2 * ROWS, HEAD = 3 };
    static const int64_t LENGTHS[] = {255, 2047};
    for (int n = 0; n < COUNT_OF(LENGTHS); n++) {
        const int64_t length = LENGTHS[n];
        double *values = allocate(BOTH * length, sizeof *values);
        for (int64_t r = 0; r < BOTH; r++) {
            const double head[HEAD] = {1, 0x1p-12, r < ROWS ? 0x1p-23 : -0x1p-23};
            for (int64_t k = 0; k < (r == ROWS ? 1 : length); k++)
                values[r * length + k] = k < HEAD ? head[k] : 0x1p-35;
        }
        sample a = indexed_sample(values, ROWS, length);
        sample b = indexed_sample(values + ROWS * length, ROWS, length);
        agree(&(problem){.op = PAIRS, .a = &a, .b = &b, .metric = RF_DOT});
        agree(&(problem){.op = NEAREST, .a = &a, .b = &b, .metric = RF_DOT, .k = 1});
        free_sample(&a);
        free_sample(&b);
        free(values);
    }
}

/* The CPU's index takes a threshold from the least scores of the pairs that it has touched. Row 1
 * of b has terms that each move a plain sum by twice their size, from below the tie above 1 to
 * beyond it. So the threshold must allow for that, or row 0 is lost. Nor may a row count once for
 * each of its terms, or as its own neighbour, or row 2 is. */
CASE(bounds_seeded_threshold) {
    enum { ROWS = 512, HEAD = 3, LENGTH = HEAD + 16 };
    const double query[HEAD] = {1, 0x1p-12, 0x1p-25}, other[HEAD] = {1, 0x1p-12, -0x3p-25};
    double a_values[LENGTH], *b_values = allocate((int64_t)ROWS * LENGTH, sizeof *b_values);
    for (int k = 0; k < LENGTH; k++) {
        a_values[k] = k < HEAD ? query[k] : 0x1p-26;
        b_values[LENGTH + k] = k < HEAD ? other[k] : 0x1.01p-27;
    }
    b_values[0] = 1;
    b_values[LENGTH + LENGTH] = 0.5;
    sample a = indexed_sample(a_values, 1, LENGTH), b = indexed_sample(b_values, ROWS, LENGTH);
    for (int k = 1; k <= 3; k++)
        for (int metric = RF_DOT; metric <= RF_EUCLIDEAN; metric++) {
            problem task = {.op = NEAREST, .a = &a, .b = &b, .metric = (rf_metric)metric, .k = k};
            agree(&task);
            agree(&(problem){
                .op = NEAREST, .a = &b, .metric = task.metric, .k = k, .pairs.row_count = 3});
        }
    free_sample(&a);
    free_sample(&b);
    free(b_values);
}

/* Dot products of f64 rows, with the same terms in each of `lanes` chains. The first is 1. */
static void agree_on_chains(const double *terms, int count, int64_t lanes, int64_t rows,
                            int64_t zeros) {
    const double split = 0x1p26; /* of a term into its factors, so that both norms stay near 1 */
    const int64_t cols = count * lanes + zeros;
    double *values = allocate(2 * rows * cols, sizeof *values);
    for (int64_t e = 0; e < rows * cols; e++) {
        const int64_t n = e % cols / lanes;
        values[e] = n >= count ? 0 : n ? terms[n] * split : 1;
        values[rows * cols + e] = n >= count ? 0 : n ? 1 / split : 1;
    }
    sample a = sample_of(values, RF_F64, rows, cols, PACKED);
    sample b = sample_of(values + rows * cols, RF_F64, rows, cols, PACKED);
    agree(&(problem){.op = PAIRS, .a = &a, .b = &b, .metric = RF_DOT});
    free_sample(&a);
    free_sample(&b);
    free(values);
}

/* Double-double sums. After a 1, every
 * term is just below `quantum`, so that it goes whole to the low word, and loses that almost half
 * of its last place. The last terms bring the exact sum just past a tie, which the computed one
 * then misses by all that was lost. */
static void lose_low_words(double quantum, int body, int64_t lanes, int64_t rows) {
    enum { MOST_TERMS = 256 };
    double terms[MOST_TERMS] = {1}, shortfall = 0;
    for (int n = 1; n <= body; n++) {
        terms[n] = quantum - 0.51 * ldexp(quantum, ilogb(n) - 52);
        shortfall += quantum - terms[n];
    }
    terms[body + 1] = 0x1p-53;
    terms[body + 2] = shortfall * (1 + 0x1p-20);
    agree_on_chains(terms, body + 3, lanes, rows, 0);
}

/* The CPU's tiles lift a sum to between 4 and 8, where half a last place is 2^-51. */
CASE(bounds_lifted_tiles) {
    aimed_gpu_engine = "tiles";
    lose_low_words(0x1p-51, 252, 1, 24);
}

/* A single pair is refined on its own, in as many chains as a vector has lanes. */
CASE(bounds_doubled_refining) {
    aimed_gpu_engine = "direct";
    for (int64_t lanes = 2; lanes <= 8; lanes *= 2)
        lose_low_words(0x1p-53, 252, lanes, 1);
}

/* A pair of very long rows is refined in slices. The first has all of the terms, 64 for each lane.
 * The second fills the low word to just short of a tie. That loses each later term whole, and they
 * carry the exact sum over the tie. */
GPU_CASE(bounds_sliced_refining) {
    aimed_gpu_engine = "dots";
    enum { TERMS = 64 };
    double terms[TERMS] = {1, 0x1p-53 - 30 * 0x1p-106};
    for (int n = 2; n < TERMS; n++)
        terms[n] = 0x1.fcp-108;
    agree_on_chains(terms, TERMS, 32, 1, 1 << 15);
}
