/* Products that sit on the bounds of exact/product.h. In each, the sum that an engine computes and
 * the exact one lie on opposite sides of a tie, so a bound that is too small gives the wrong bits.
 */
#include "matmul.h"

enum { MOST_TERMS = 9 * 911 + 1, COPIES = 4 };

typedef struct terms {
    int64_t count;
    double x[MOST_TERMS], y[MOST_TERMS];
} terms;

static void add(terms *dot, double x, double y) {
    dot->x[dot->count] = x;
    dot->y[dot->count++] = y;
}

/* Equal rows by equal columns, on every engine; and one such row, which takes other loops. */
static void agree_on_terms(const terms *dot, rf_type input, rf_type type, bool must_fall_back) {
    double *values = allocate(COPIES * dot->count, sizeof *values);
    sample sides[2];
    for (int side = 0; side < 2; side++) {
        for (int64_t n = 0; n < COPIES * dot->count; n++)
            values[n] = (side ? dot->y : dot->x)[n % dot->count];
        sides[side] = (side ? columns_of : sample_of)(values, input, COPIES, dot->count, PACKED);
    }
    for (int64_t rows = COPIES; rows > 0; rows /= COPIES) {
        sides[0].view.rows = rows;
        for (int engine = 0; engine < PRODUCT_ENGINES; engine++)
            agree_on_product(&(product){&sides[0], &sides[1], type, product_engine(engine),
                                        .must_fall_back = must_fall_back});
    }
    free_sample(&sides[0]);
    free_sample(&sides[1]);
    free(values);
}

/* A sum starts at 1 and then loses every term, which carry the exact one over the tie that it ends
 * short of. The depths are one watched stretch, one span, and several stretches. */
CASE(matmul_bounds_lost_terms) {
    for (int depth = 64; depth <= 256; depth *= 2)
        for (int sign = -1; sign <= 1; sign += 2) {
            terms dot = {0};
            add(&dot, sign, sign);
            while (dot.count < depth - 2)
                add(&dot, 0x1.ffp-27, 0x1p-27);
            add(&dot, 0x1p-12 - 0x1p-32, 0x1p-12);
            add(&dot, 0x1p-22 - 0.875 * depth * 0x1p-31, 0x1p-22);
            agree_on_terms(&dot, RF_F32, RF_F32, false);
        }
}

/* Whole numbers just beyond 2^53, where adding 9 adds 8, and the lost 1 breaks a tie. */
CASE(matmul_bounds_grain) {
    terms dot = {0};
    static const double FACTORS[][2] = {
        {0x1p26, 0x1p26}, {0x1p26, 0x1p26}, {0x1p14, 0x1p15}, {3, 3}, {-2, 4}};
    for (int n = 0; n < COUNT_OF(FACTORS); n++)
        do /* each in a step of its own, so that they are added in this order */
            add(&dot, dot.count % 16 ? 0 : FACTORS[n][0], dot.count % 16 ? 0 : FACTORS[n][1]);
        while (dot.count % 16);
    agree_on_terms(&dot, RF_F32, RF_F32, false);
}

/* The lifted high word takes none of these terms. Once the low word has gathered half of them, it
 * loses the last bits of the others: about a fifth of the bound. The spans are the GPU's and the
 * CPU's. */
CASE(matmul_bounds_lifted) {
    for (int span = 32; span <= 128; span *= 4) {
        const int lost = span - 4, half = span / 2;
        const double last_bit = span * 0x1p-78;
        terms dot = {0};
        add(&dot, 1, 1);
        for (int n = 0; n < lost; n++)
            add(&dot, 0x1p-24 - 0x1p-44 + (n >= half ? 0x1.fp-1 * last_bit : 0), 0x1p-25);
        add(&dot, 0x1p-28 + lost * 0x1p-44 - (lost - half - 4) * last_bit, 0x1p-25);
        agree_on_terms(&dot, RF_F64, RF_F64, false);
    }
}

/* On, just above and just below a tie of each narrower type, by less than the wider one holds. */
CASE(matmul_bounds_rounding_twice) {
    static const struct {
        rf_type input, type;
        double tie;
    } WAYS[] = {{RF_F32, RF_F16, 0x1p-11}, {RF_F32, RF_BF16, 0x3p-8}, {RF_F64, RF_F32, 0x1p-24}};
    for (int way = 0; way < COUNT_OF(WAYS); way++)
        for (int side = -1; side <= 1; side++) {
            terms dot = {0};
            add(&dot, 1, 1);
            add(&dot, WAYS[way].tie, 1);
            add(&dot, side * 0x1p-40, 0x1p-40);
            agree_on_terms(&dot, WAYS[way].input, WAYS[way].type, false);
        }
}

/* Short sums of bf16 products often lie on a tie of f32. An element far below the others gives each
 * row a grain that only the finer decoding of its residues resolves. */
GPU_CASE(matmul_bounds_decoded_ties) {
    enum { SIDE = 16, DEPTH = 8 };
    double *values = make_values(NORMAL, RF_BF16, 2 * (int64_t)SIDE, DEPTH);
    for (int64_t row = 0; row < 2 * (int64_t)SIDE; row++) {
        values[row * DEPTH] = row < SIDE ? 0x1p-27 : row % 2 ? 0 : row % 4 ? 0x1p-27 : -0x1p-27;
        values[row * DEPTH + 1] = row < SIDE ? 0 : 0x1p-27;
    }
    sample a = sample_of(values, RF_BF16, SIDE, DEPTH, PACKED);
    sample b = columns_of(values + (int64_t)SIDE * DEPTH, RF_BF16, SIDE, DEPTH, PACKED);
    agree_on_product(&(product){&a, &b, .engine = "residues"});
    free_sample(&a);
    free_sample(&b);
    free(values);
}

/* Five sizes of terms are more than any fast sum holds, and all but the least cancel. The longer
 * one is cut into slices. Products that overflow or underflow take the same way. */
CASE(matmul_bounds_spills) {
    for (int64_t depth = 9; depth < MOST_TERMS; depth *= 911) {
        terms dot = {0};
        for (int64_t n = 0; n < depth; n++)
            add(&dot, ldexp(n % 9 < 5 ? 1 : -1, 120 - 60 * (int)(n % 9 % 5)),
                ldexp(1, -10 * (int)(n % 9 % 5)));
        agree_on_terms(&dot, RF_F32, RF_F64, false);
    }
    terms dot = {0};
    add(&dot, 0x1p600, 0x1p600);
    add(&dot, 0x1.8p-537, 0x1p-537);
    add(&dot, -0x1p600, 0x1p600);
    add(&dot, -0x1p-700, 0x1p-700);
    agree_on_terms(&dot, RF_F64, RF_F64, true);
}
