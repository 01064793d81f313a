/* Results on and beside a rounding boundary, for every formula.
 *
 * A row of ordinary data gets a few spare elements. Each in turn is bisected, with the reference as
 * the judge, to the value at which the rounded result flips; so each brings the exact result about
 * a mantissa closer to the boundary. The last is then moved off by a random number of places, which
 * spreads the distances over the whole range where an error bound could be too small. */
#include "suite.h"

enum { SPARES = 4 };

typedef struct tuning {
    bool compares; /* a metric of x and y, or else a reduction of x */
    int formula;
    rf_type type;
    int64_t cols;
    double *x;
    const double *y;
    float *narrow; /* room for both rows as f32 */
} tuning;

static double float_of(rf_type type, uint64_t bits) {
    return type == RF_F64 ? rf_from_bits(bits) : (double)rf_from_bits32((uint32_t)bits);
}

static rf_matrix row_view(const tuning *row, const double *values, float *room) {
    for (int64_t col = 0; row->type == RF_F32 && col < row->cols; col++)
        room[col] = (float)values[col];
    return rf_dense(row->type == RF_F32 ? (const void *)room : values, row->type, 1, row->cols);
}

static double evaluate(const tuning *row) {
    const rf_matrix x = row_view(row, row->x, row->narrow),
                    y = row_view(row, row->y, row->narrow + row->cols);
    union {
        float f32;
        double f64;
    } result = {0};
    CHECK((row->compares ? rf_paired(reference.context, (rf_metric)row->formula, &x, &y, &result)
                         : rf_reduce(reference.context, (rf_reduction)row->formula, &x, NULL,
                                     &result, NULL)) == RF_OK);
    return rf_load(&result, row->type, 0);
}

/* The bits of a size for x[col] that leaves the result as it is, while the next size changes it. */
static uint64_t find_flip(const tuning *row, int64_t col, double sign) {
    row->x[col] = 0;
    const double before = evaluate(row);
    uint64_t same = 0, other = row->type == RF_F64 ? rf_bits(0x1p40) : rf_bits32(0x1p40F);
    while (other - same > 1) {
        const uint64_t middle = same + (other - same) / 2;
        row->x[col] = sign * float_of(row->type, middle);
        *(evaluate(row) == before ? &same : &other) = middle;
    }
    return same;
}

static void tune(const tuning *row, int spares, bool closest) {
    for (int64_t col = 0; col < spares; col++) {
        const uint64_t up = find_flip(row, col, 1), down = find_flip(row, col, -1);
        int64_t bits = (int64_t)(up < down ? up : down);
        if (col == spares - 1) {
            const int64_t places =
                closest ? 1 : (int64_t)1 << random_between(0, row->type == RF_F64 ? 52 : 23);
            bits = rf_max(0, bits + random_between(1 - places, places));
        }
        row->x[col] = (up < down ? 1 : -1) * float_of(row->type, (uint64_t)bits);
    }
}

/* Row r of `a`, alone or with row r of `b`, is beside a boundary. */
static void make_tuned(tuning row, data_kind kind, int64_t rows, bool closest, sample *a, sample *b,
                       layout how) {
    const int64_t cols = row.cols;
    double *x = make_values(kind, row.type, rows, cols),
           *y = make_values(kind, row.type, rows, cols);
    row.narrow = allocate(2 * cols, sizeof *row.narrow);
    for (int64_t r = 0; r < rows; r++) {
        row.x = x + r * cols;
        row.y = y + r * cols;
        for (int col = 0; col < SPARES; col++) {
            x[r * cols + col] = 0;
            y[r * cols + col] = row.formula <= RF_COSINE;
        }
        tune(&row, closest ? SPARES : (int)random_between(1, 2), closest);
    }
    *a = sample_of(x, row.type, rows, cols, how);
    *b = sample_of(y, row.type, rows, cols, how);
    free(row.narrow);
    free(x);
    free(y);
}

static void agree_beside_ties(const tuning *row, data_kind kind, int64_t rows, bool closest,
                              layout how) {
    sample a, b;
    make_tuned(*row, kind, rows, closest, &a, &b, how);
    problem task = {.op = REDUCE,
                    .a = &a,
                    .reduction = (rf_reduction)row->formula,
                    .reduce.over = RF_ROWS,
                    .must_fall_back = closest};
    if (row->compares) {
        task = (problem){.op = PAIRS,
                         .a = &a,
                         .b = &b,
                         .metric = (rf_metric)row->formula,
                         .k = 3,
                         .must_fall_back = closest};
        agree(&task);
        task.op = NEAREST;
        task.must_fall_back = false;
        agree(&task);
        task.op = PAIRED;
        answer values = solve(&reference, &task);
        task.op = MATCHES;
        task.pairs =
            (rf_pairs_options){.has_cutoff = 1, .cutoff = rf_load(values.values, row->type, 0)};
        agree(&task);
        free_answer(&values);
        task.op = PAIRED;
        task.must_fall_back = closest;
    }
    agree(&task);
    free_sample(&a);
    free_sample(&b);
}

static void for_every_formula(bool compares, bool closest) {
    static const data_kind KINDS[] = {NORMAL, NORMAL, PIXELS, FAR_FROM_ORIGIN, F32_VALUES, CROWDED};
    static const layout HOWS[] = {PACKED, PACKED, COLUMN_MAJOR, CSR32};
    static const int64_t WIDTHS[] = {7, 12, 33, 130, 361};
    for (int formula = 0; formula <= (compares ? (int)RF_EUCLIDEAN : (int)RF_NORM); formula++) {
        for (rf_type type = RF_F32; type <= RF_F64; type++) {
            for (int round = 0; round < (closest ? 1 : scaled(8, 1)); round++) {
                const tuning row = {compares, formula, type, closest ? 33 : RANDOM_OF(WIDTHS),
                                    NULL,     NULL,    NULL};
                agree_beside_ties(&row, closest ? NORMAL : RANDOM_OF(KINDS),
                                  closest ? 20 : scaled(2 + 600 / row.cols, 3), closest,
                                  closest ? PACKED : RANDOM_OF(HOWS));
            }
        }
    }
}

CASE(ties_reduce) {
    for_every_formula(false, false);
}

CASE(ties_metrics) {
    for_every_formula(true, false);
}

/* Four mantissas from a boundary is beyond any fast path. */
CASE(ties_reduce_fall_back) {
    for_every_formula(false, true);
}

CASE(ties_metrics_fall_back) {
    for_every_formula(true, true);
}

/* The planner gives those few rows to the blocked engine. */
GPU_CASE(ties_metrics_in_the_direct_engine) {
    aimed_gpu_engine = "direct";
    for_every_formula(true, false);
    for_every_formula(true, true);
}
