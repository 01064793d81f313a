/* The GPU's engines that sort rows into cells, on data that lets them skip most tiles. */
#include "suite.h"

static const char *const ENGINES[] = {"f16-cells", "fine-cells"};
static const rf_metric METRICS[] = {RF_SQEUCLIDEAN, RF_COSINE,  RF_DOT,
                                    RF_EUCLIDEAN,   RF_PEARSON, RF_COSINE_DISTANCE};

typedef enum arrangement { CLUSTERS, LINE, LATTICE, ARRANGEMENTS } arrangement;

/* Rows at `places` from 0 to 1 along a line, or in the clusters that those stand for. A lattice is
 * a line of whole numbers, with many ties. */
static void arrange(double *rows, const double *centres, arrangement how, const double *places,
                    int64_t count, int64_t cols) {
    enum { CLUSTER_COUNT = 12 };
    for (int64_t e = 0; e < count * cols; e++) {
        const double place = places[e / cols];
        const double along = 400 * place * centres[e % cols] + 50 * centres[cols + e % cols];
        rows[e] = how == CLUSTERS
                      ? centres[(int64_t)(place * CLUSTER_COUNT) * cols + e % cols] + rows[e] / 16
                  : how == LINE ? along + rows[e]
                                : rint(along / 16);
    }
}

/* The queries keep to a part of the data, and so do the tiles if B is too short to be sorted far.
 */
static double *local_values(arrangement how, int64_t queries, int64_t others, int64_t cols) {
    const int64_t rows = queries + others;
    double *values = make_values(NORMAL, RF_F32, rows, cols);
    double *centres = make_values(NORMAL, RF_F32, 16, cols),
           *places = allocate(rows, sizeof *places);
    const bool in_order = small_run || one_in(2);
    for (int64_t row = 0; row < rows; row++)
        places[row] = row < queries ? 0.4 + random_unit() / 4
                      : in_order    ? (double)(row - queries) / (double)others
                                    : random_unit();
    arrange(values, centres, how, places, rows, cols);
    free(centres);
    free(places);
    return values;
}

/* Row 0 of B is always a pivot. */
static void spoil_rows(double *values, int64_t queries, int64_t others, int64_t cols) {
    const double spoilt[] = {rf_nan(), rf_infinity(), 0x1p100, 0};
    for (int n = 0; n < COUNT_OF(spoilt); n++) {
        const int64_t row = one_in(4) ? queries : random_between(0, queries + others - 1);
        for (int64_t col = 0; col < cols; col++)
            values[row * cols + col] = spoilt[n];
    }
}

GPU_CASE(cuda_cells_skip_only_what_is_far) {
    for (int n = 0; n < scaled(72, ARRANGEMENTS + 1); n++) {
        const bool self = n % 4 == 3;
        const int64_t queries = self ? 0 : random_between(257, scaled(1500, 280));
        const int64_t others =
            random_between(scaled(12000, 800), scaled(self ? 16000 : 50000, 900));
        const int64_t cols = random_between(2, scaled(150, 12));
        const rf_type type = one_in(4) ? RF_F64 : RF_F32;
        double *values = local_values((arrangement)(n % ARRANGEMENTS), queries, others, cols);
        if (one_in(3))
            spoil_rows(values, queries, others, cols);
        sample a = sample_of(values, type, queries, cols, one_in(4) ? PADDED : PACKED);
        sample b = sample_of(values + queries * cols, type, others, cols, PACKED);
        problem task = {.op = NEAREST,
                        .a = self ? &b : &a,
                        .b = self ? NULL : &b,
                        .metric = RANDOM_OF(METRICS),
                        .k = random_between(1, scaled(one_in(4) ? 60 : 16, 1)),
                        .prepared = one_in(4),
                        .gpu_engine = ENGINES[(n + n / 4) % 2]};
        if (one_in(4))
            task.pairs = (rf_pairs_options){.has_cutoff = 1, .cutoff = 0.9};
        if (one_in(3)) {
            task.pairs.first_row = random_between(1, 100);
            task.pairs.row_count = task.a->view.rows - random_between(100, 120);
        }
        agree_with_cpu(one_in(4) ? (uint64_t)scaled(48, 8) << 20 : 0, task);
        free_sample(&a);
        free_sample(&b);
        free(values);
    }
}
