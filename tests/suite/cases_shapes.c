/* Reductions and paired rows at the shapes where a back end changes how it splits its work. */
#include "suite.h"

static const rf_type FLOATS[] = {RF_F32, RF_F64};

/* Data that takes the plain path, the one for NaN, and the exact pass. */
static data_kind any_path(void) {
    static const data_kind kinds[] = {NORMAL, COUNTS, NOT_FINITE, BESIDE_A_TIE, WIDE_EXPONENTS};
    return RANDOM_OF(kinds);
}

static void agree_over(const sample *x, rf_reduce_options options) {
    options.skip_nan = one_in(2);
    const rf_reduction chosen[] = {(rf_reduction)random_between(RF_SUM, RF_NORM),
                                   (rf_reduction)random_between(RF_ARGMIN, RF_ARGMAX)};
    for (int k = 0; k < COUNT_OF(chosen); k++)
        agree(&(problem){.op = REDUCE, .a = x, .reduction = chosen[k], .reduce = options});
}

CASE(shapes_of_rows) {
    static const int64_t widths[] = {1,   2,   3,    16,   17,   31,   33,   64,   65,
                                     129, 361, 1023, 1025, 2049, 4097, 8193, 20001};
    for (int w = 0; w < COUNT_OF(widths); w++) {
        const int64_t cols = widths[w], rows = scaled(1 << 21, 1 << 15) / cols + 2;
        const rf_type type = RANDOM_OF(FLOATS);
        sample a = make_sample(any_path(), type, rows, cols, one_in(3) ? PADDED : PACKED);
        sample b = make_sample(NORMAL, type, one_in(3) ? 1 : rows, cols, PACKED);
        agree_over(&a, (rf_reduce_options){.over = RF_ROWS});
        agree_over(&a, (rf_reduce_options){.over = RF_COLUMNS});
        agree_over(&a, (rf_reduce_options){.over = RF_BLOCKS, .block = cols + 1});
        agree(&(problem){.op = PAIRED, .a = &a, .b = &b, .metric = random_metric()});
        free_sample(&a);
        free_sample(&b);
    }
}

/* Mostly tiny and empty segments, some of every size, and one that takes what is left. */
CASE(shapes_of_segments) {
    static const layout layouts[] = {PACKED, PACKED, PADDED, CSR32};
    const int64_t rows = scaled(2000, 100), cols = 1001, count = rows * 20;
    int64_t *offsets = allocate(count + 1, sizeof *offsets);
    for (int k = 0; k < COUNT_OF(layouts); k++) {
        const int64_t huge = random_between(0, count - 1);
        offsets[0] = random_between(0, 3);
        for (int64_t s = 0; s < count; s++) {
            const int64_t bits = one_in(20) ? random_between(0, 11) : random_between(0, 3);
            const int64_t length = s == huge ? rows * cols / 2 : random_between(0, 1 << bits);
            offsets[s + 1] = rf_min(offsets[s] + length, rows * cols);
        }
        sample x = make_sample(any_path(), FLOATS[k % 2], rows, cols, layouts[k]);
        agree_over(&x,
                   (rf_reduce_options){.over = RF_SEGMENTS, .offsets = offsets, .segments = count});
        free_sample(&x);
    }
    free(offsets);
}

/* Segments that fill a GPU's batch to the brim, by their lengths or by their number, with empty
 * ones among them and on the seams. The small matrices keep a warp's share short, and the large
 * ones long. */
CASE(shapes_of_batches) {
    static const int64_t lengths[] = {0,  0,  1,   1,   2,   7,   8,    30,   31,
                                      32, 33, 496, 991, 992, 993, 1984, 2975, 2976};
    static const rf_type types[] = {RF_F32, RF_F64, RF_F32, RF_F64, RF_F16, RF_BF16};
    for (int k = 0; k < scaled(24, 6); k++) {
        const int64_t total = k % 4 ? 40000 : scaled(3000000, 100000);
        int64_t *offsets = allocate(2 * total + 1, sizeof *offsets), count = 0;
        for (offsets[0] = k; offsets[count] < total && count < total;) {
            const int64_t length = RANDOM_OF(lengths), alike = length < 9 ? 260 : 3;
            const int spacing = (int)random_between(1, 3);
            for (int64_t n = random_between(1, alike); n > 0; n--, count++)
                offsets[count + 1] = rf_min(offsets[count] + (one_in(spacing) ? length : 0), total);
        }
        sample x = make_sample(any_path(), types[k % COUNT_OF(types)], total / 100, 100,
                               one_in(4) ? CSR64 : PACKED);
        agree_over(&x,
                   (rf_reduce_options){.over = RF_SEGMENTS, .offsets = offsets, .segments = count});
        free_sample(&x);
        free(offsets);
    }
}

CASE(shapes_without_elements) {
    static const int64_t shapes[][2] = {{0, 0}, {0, 5}, {1, 0}, {126, 0}};
    for (int k = 0; k < COUNT_OF(shapes) * LAYOUTS; k++) {
        const int64_t *shape = shapes[k / LAYOUTS];
        sample x =
            make_sample(NORMAL, RANDOM_OF(FLOATS), shape[0], shape[1], (layout)(k % LAYOUTS));
        for (rf_over over = RF_WHOLE; over <= RF_BLOCKS; over++)
            agree_over(&x, (rf_reduce_options){.over = over, .block = over == RF_BLOCKS});
        free_sample(&x);
    }
}

/* The first of equal extremes, in a matrix whose memory holds them in another order. */
CASE(shapes_of_turned_extremes) {
    static const data_kind kinds[] = {NORMAL, COUNTS, SIGNED_ZEROS, NOT_FINITE};
    static const int64_t heights[] = {2, 3, 37, 1024, 5001};
    for (int k = 0; k < COUNT_OF(kinds) * COUNT_OF(heights); k++) {
        const int64_t rows = heights[k % COUNT_OF(heights)];
        sample x = make_sample(kinds[k % COUNT_OF(kinds)], RANDOM_OF(FLOATS), rows,
                               scaled(300000, 20000) / rows, COLUMN_MAJOR);
        for (rf_reduction which = RF_MIN; which <= RF_ARGMAX; which++)
            agree(&(problem){
                .op = REDUCE, .a = &x, .reduction = which, .reduce.skip_nan = one_in(2)});
        free_sample(&x);
    }
}

/* The deviation of two doubles, and the distance between two, are ties a fifth of the time. */
CASE(shapes_of_two) {
    static const data_kind kinds[] = {NORMAL, SUBNORMAL, NEAR_OVERFLOW, NOT_FINITE};
    for (int k = 0; k < COUNT_OF(kinds); k++) {
        sample pairs = make_sample(kinds[k], RF_F64, 300, 2, k % 2 ? COLUMN_MAJOR : PACKED);
        sample a = make_sample(kinds[k], RF_F64, 300, 1, PADDED);
        sample b = make_sample(kinds[k], RF_F64, k % 2 ? 1 : 300, 1, PACKED);
        agree(&(problem){.op = REDUCE, .a = &pairs, .reduction = RF_STD, .reduce.over = RF_ROWS});
        agree(&(problem){.op = PAIRED, .a = &a, .b = &b, .metric = RF_EUCLIDEAN});
        free_sample(&pairs);
        free_sample(&a);
        free_sample(&b);
    }
}
