/* Pairs that sit on the bounds of single all-pairs engines. */
#include "suite.h"

/* Rows of `length` values among so many empty columns that an index pays. */
static sample indexed_sample(const double *values, int64_t rows, int64_t length) {
    sample x = sample_of(values, RF_F32, rows, length, CSR64);
    x.view.cols = 1000 * length;
    return x;
}

/* The GPU's fixed-point sums round every product up to a unit, here 2^-49 at the most terms. Each
 * tiny product thus gains almost a whole unit, and together they carry a sum from just below the
 * tie above 1 to the far end of the radius. Row 0 of b gives 1 exactly, so it is the nearest by its
 * index, unless the sum's low end is taken for more than 1. */
CASE(bounds_fixed_point_sums) {
    enum { ROWS = 8, HEAD = 3 };
    static const int64_t LENGTHS[] = {255, 2047};
    for (int n = 0; n < COUNT_OF(LENGTHS); n++) {
        const int64_t length = LENGTHS[n];
        double *values = allocate(2 * ROWS * length, sizeof *values);
        for (int64_t r = 0; r < 2 * ROWS; r++) {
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
