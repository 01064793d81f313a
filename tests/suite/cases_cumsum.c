/* Prefix sums: ties that tiny terms break, carries over many spans, and what must be settled. */
#include "keyed.h"

/* The same line alone, and as each of some neighbours. */
static void agree_on_line(rf_type type, const double *terms, int64_t count, keyed_or_scan task) {
    task.cumsum = true;
    task.options.over = RF_COLUMNS;
    for (int64_t width = 1; width <= 9; width += 8) {
        double *values = allocate(count * width, sizeof *values);
        for (int64_t k = 0; k < count * width; k++)
            values[k] = terms[k / width];
        sample x = sample_of(values, type, count, width, PACKED);
        task.x = &x;
        agree_by_key_or_scan(&task);
        free_sample(&x);
        free(values);
    }
}

/* A tie is broken by a term that two words lose. An end of the GPU's interval is then that very
 * tie, which it settles only because the interval is open. Cancelling the term restores the tie. */
CASE(bounds_cumsum_broken_ties) {
    for (rf_type type = RF_F32; type <= RF_F64; type++)
        for (int variant = 0; variant < 8; variant++) {
            const double half = type == RF_F32 ? 0x1p-24 : 0x1p-53,
                         tiny = (variant & 1 ? -1 : 1) * 0x1p-145;
            const double one = variant & 2 ? 1 + 2 * half : 1, middle = variant & 4 ? 0x1p-80 : 0;
            const double terms[] = {one, middle, tiny, -middle, half, -tiny, -one, -half};
            agree_on_line(type, terms, 5, (keyed_or_scan){.must_not_fall_back = on_gpu()});
            agree_on_line(type, terms, COUNT_OF(terms), (keyed_or_scan){0});
            agree_on_line(type, terms, COUNT_OF(terms),
                          (keyed_or_scan){.options = {.type = RF_BF16, .exclusive = true}});
        }
}

CASE(cumsum_comes_back_from_an_overflow) {
    const double terms[] = {0x1p1023,  0x1p1023,  0x1p-1074, 0x1p1023,
                            -0x1p1023, -0x1p1023, -0x1p1023};
    agree_on_line(RF_F64, terms, COUNT_OF(terms), (keyed_or_scan){.must_fall_back = true});
}

/* Terms that only an exact carry holds come back at the end of a long line. */
CASE(cumsum_carries_exactly) {
    const int64_t count = scaled(300000, 20000);
    double *terms = allocate(count, sizeof *terms);
    for (int k = 0; k < 4; k++) {
        terms[k] = ldexp(1.5, 120 - 80 * k);
        terms[count - 5 + k] = k < 3 ? -terms[k] : 0;
    }
    agree_on_line(RF_F32, terms, count, (keyed_or_scan){.must_fall_back = true});
    agree_on_line(RF_F32, terms, count, (keyed_or_scan){.memory = 256 << 10});
    free(terms);
}

CASE(cumsum_ordinary_data_is_settled) {
    static const data_kind KINDS[] = {NORMAL, COUNTS, PIXELS, FAR_FROM_ORIGIN, NOT_FINITE};
    for (int k = 0; k < COUNT_OF(KINDS); k++)
        for (rf_type type = RF_F32; type <= RF_F64; type++) {
            sample x = make_sample(KINDS[k], type, scaled(3000, 200), 50, PACKED);
            for (rf_over over = RF_WHOLE; over <= RF_COLUMNS; over++)
                agree_by_key_or_scan(&(keyed_or_scan){
                    .x = &x, .cumsum = true, .options.over = over, .must_not_fall_back = true});
            free_sample(&x);
        }
}

/* Only a real GPU has enough spans for a third level of carries. */
GPU_CASE(cumsum_over_many_spans) {
    sample x = make_sample(NORMAL, RF_F32, 1, scaled(3000000, 70000), PACKED);
    const int64_t total = x.view.cols,
                  offsets[] = {0, 1, 1, 16384, total / 3, total / 3 + 1, total};
    agree_by_key_or_scan(&(keyed_or_scan){.x = &x, .cumsum = true});
    agree_by_key_or_scan(&(keyed_or_scan){
        .x = &x,
        .cumsum = true,
        .options = {RF_SEGMENTS, .offsets = offsets, .segments = COUNT_OF(offsets) - 1}});
    free_sample(&x);
}
