/* The GPU's residue engine, on its bounds and its edges. It takes every f64 matrix here. It takes
 * an f32 one where it is faster than the f64 tiles: at these full sizes on any card, and at the
 * small ones on a card with weak f64. The CPU back end is the judge. */
#include "suite.h"

static const rf_metric METRICS[] = {RF_DOT, RF_COSINE, RF_SQEUCLIDEAN, RF_EUCLIDEAN};

/* A case cannot know the grid, so it has a row for each of so many places below the mantissa. */
enum { GRIDS = 32 };

static int mantissa_bits(rf_type type) {
    return type == RF_F64 ? 53 : 24;
}

static int64_t many_rows(rf_type type) {
    return type == RF_F32 ? scaled(3000, 130) : 130;
}

/* In any layout. Without `b`, against itself. */
static void agree_on_rows(uint64_t memory, problem task, rf_type type, int64_t cols,
                          const double *a, int64_t a_rows, const double *b, int64_t b_rows) {
    const layout how = one_in(2) ? PACKED : (layout)random_between(0, LAYOUTS - 1);
    sample left = sample_of(a, type, a_rows, cols, how);
    sample right = sample_of(b ? b : a, type, b_rows, cols, how);
    task.op = PAIRS;
    task.a = &left;
    task.b = b ? &right : NULL;
    agree_with_cpu(memory, task);
    free_sample(&left);
    free_sample(&right);
}

/* The dot product with a row of ones is just above a tie. Its rounded row's is below, by nearly all
 * of the bound: every small element is lost, and they all pull the same way. */
static void plant_lost_elements(double *row, rf_type type, int64_t cols, double grid) {
    const double small = 15.0 / 32;
    row[0] = 1;
    row[1] = ldexp(1, -mantissa_bits(type));
    row[2] = -(ceil((double)(cols - 3) * small) - 1) * grid;
    for (int64_t col = 3; col < cols; col++)
        row[col] = small * grid;
}

GPU_CASE(residues_rounding_at_its_worst) {
    aimed_gpu_engine = "residues";
    for (rf_type type = RF_F32; type <= RF_F64; type++) {
        const int64_t rows = many_rows(type), cols = type == RF_F32 ? scaled(2000, 250) : 120;
        double *a = make_values(NORMAL, type, rows, cols);
        double *b = make_values(NORMAL, type, rows, cols);
        for (int n = 0; n < GRIDS; n++)
            plant_lost_elements(a + n * cols, type, cols, ldexp(1, -mantissa_bits(type) - n));
        for (int64_t col = 0; col < cols; col++)
            b[col] = 1;
        agree_on_rows(0, (problem){.metric = RF_DOT}, type, cols, a, rows, b, rows);
        agree_on_rows(0, (problem){.metric = RF_DOT}, type, cols, b, rows, a, rows);
        free(a);
        free(b);
    }
}

/* Nothing is rounded, so only the decoding's error stands between a sum and the wrong side of its
 * tie: two terms make the tie, and a third is 0 or ever smaller, of either sign. */
GPU_CASE(residues_decoding_beside_ties) {
    aimed_gpu_engine = "residues";
    enum { KINDS = 3, STEPS = 24 };
    for (rf_type type = RF_F32; type <= RF_F64; type++) {
        const int64_t rows = many_rows(type), cols = type == RF_F32 ? scaled(2000, 250) : 60;
        const int half = mantissa_bits(type) / 2;
        double *a = make_values(NORMAL, type, rows, cols);
        double *b = make_values(NORMAL, type, rows, cols);
        memset(a, 0, (size_t)(STEPS * cols) * sizeof *a);
        memset(b, 0, (size_t)(STEPS * cols) * sizeof *b);
        for (int n = 0; n < STEPS; n++) {
            double *x = a + n * cols, *y = b + n * cols;
            x[0] = n % 2 ? 1.5 : 1;
            y[0] = 1;
            x[1] = ldexp(1, -half);
            y[1] = ldexp(n % 4 < 2 ? 1 : 3, half - mantissa_bits(type));
            x[2] = ldexp(1, -half - 2 - n);
            y[2] = (n % KINDS - 1) * x[2];
        }
        agree_on_rows(0, (problem){.metric = RF_DOT}, type, cols, a, rows, b, rows);
        free(a);
        free(b);
    }
}

/* Equal and opposite rows just short of a power of two come nearest to wrapping around. Their depth
 * sets the number of moduli, so that each of those up to the usual one is met. */
GPU_CASE(residues_widest_dot_products) {
    enum { COLS = 65, DEPTHS = 16 };
    for (int n = 0; n < scaled(DEPTHS, 2); n++) {
        const int depth = 5 + 4 * (small_run ? 1 + 8 * n : n);
        const int64_t rows = scaled(3100, 300);
        const double size = 0.125 - ldexp(1, -(int)rf_min(depth, 20));
        double *x = allocate(rows * COLS, sizeof *x);
        for (int64_t at = 0; at < rows * COLS; at++)
            x[at] = (at % COLS ? size : ldexp(1, -depth)) * (at / COLS % 2 ? 1 : -1);
        agree_on_rows(0, (problem){.metric = METRICS[n % 2]}, RF_F64, COLS, x, rows, x, rows);
        free(x);
    }
}

/* The moduli are chosen for B's whole numbers, and are too few for A. */
GPU_CASE(residues_misled_by_the_sample) {
    aimed_gpu_engine = "residues";
    for (rf_type type = RF_F32; type <= RF_F64; type++) {
        const int64_t rows = scaled(2100, 260), cols = scaled(900, 60);
        double *a = make_values(NORMAL, type, rows, cols),
               *b = make_values(COUNTS, type, rows, cols);
        agree_on_rows(0, (problem){.metric = RANDOM_OF(METRICS)}, type, cols, a, rows, b, rows);
        free(a);
        free(b);
    }
}

/* An element of -1 on the grid has the largest residue of every modulus. Rows this long overflow 32
 * bits unless they are sliced; shorter ones are sliced on a GPU that they would leave idle. */
GPU_CASE(residues_largest_sums) {
    aimed_gpu_engine = "residues";
    static const int64_t WIDTHS[] = {2100, 32768, 32769, 140000};
    for (int n = 0; n < scaled(COUNT_OF(WIDTHS), 1); n++) {
        const int64_t cols = WIDTHS[n], rows = scaled(600, GRIDS);
        double *x = make_values(F32_VALUES, RF_F64, rows, cols);
        for (int64_t place = 0; place < GRIDS * cols; place++)
            x[place] = place % cols ? -ldexp(1, -mantissa_bits(RF_F64) - (int)(place / cols)) : 1;
        agree_on_rows(0, (problem){.metric = RF_DOT}, RF_F64, cols, x, rows, NULL, rows);
        free(x);
    }
}

/* Every kind of data and scale, across the edges of patches, tiles, strips, bands, slabs, batches
 * and panels, with a cut-off or a diagonal now and then. */
GPU_CASE(residues_edges) {
    aimed_gpu_engine = "residues";
    static const int64_t HEIGHTS[] = {17, 127, 129, 257, 256, 385, 2049, 3000};
    static const int64_t WIDTHS[] = {1, 63, 64, 65, 577, 1100};
    static const rf_type NARROW[] = {RF_F32, RF_F32, RF_F32, RF_F16, RF_BF16};
    static const uint64_t LIMITS[] = {0, 0, 12 << 20, 60 << 20};
    for (int n = 0; n < scaled((int64_t)2 * DATA_KINDS, 6); n++) {
        const rf_type type = n % 2 ? RF_F64 : RANDOM_OF(NARROW);
        const data_kind kind = (data_kind)(small_run ? random_between(0, DATA_KINDS - 1) : n / 2);
        const bool large = !small_run && type != RF_F64, self = one_in(2);
        const int64_t a_rows = large ? 1793 : HEIGHTS[random_between(0, scaled(7, 3))];
        const int64_t b_rows = self ? a_rows : large ? 1665 : HEIGHTS[random_between(0, 3)];
        const int64_t cols =
            large ? 1100 : WIDTHS[random_between(0, a_rows > 999 ? 3 : scaled(5, 3))];
        const problem task = {.metric = RANDOM_OF(METRICS),
                              .pairs = {.has_cutoff = one_in(4),
                                        .cutoff = random_unit(),
                                        .has_diagonal = self && one_in(3),
                                        .diagonal = 7}};
        double *x = make_values(kind, type, a_rows + b_rows, cols);
        agree_on_rows(RANDOM_OF(LIMITS), task, type, cols, x, a_rows,
                      self ? NULL : x + a_rows * cols, b_rows);
        free(x);
    }
}
