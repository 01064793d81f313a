/* Matrix products against the reference. */
#ifndef SUITE_MATMUL_H
#define SUITE_MATMUL_H

#include "suite.h"

typedef struct product {
    const sample *a, *b; /* `b` may be NULL, for the transposed view of `a` */
    rf_type type;        /* may be 0 */
    const char *engine;  /* taken wherever it can run, unless NULL */
    uint64_t memory;     /* a limit in place of the targets' own, unless 0 */
    bool must_fall_back;
    /* With `batch` not 0, the samples hold stacks of matrices: `a` one below the other, and `b`
     * side by side. A side has one matrix for each index of a batch axis, or one that is broadcast.
     */
    int64_t batch[2];
    bool broadcast[2][2]; /* [side][axis] */
    bool interleaved;     /* the matrices of a stack take its rows or columns in turn */
} product;

/* The engines that a product can be forced to on the targets' device, and an all-pairs one. */
enum { PRODUCT_ENGINES = 3 };
const char *product_engine(int index);

int64_t matrices_in_stack(const product *task, int side);
int64_t product_results(const product *task);

/* The result's bytes, on the host. The caller frees them. */
char *solve_product(const target *where, const product *task);

/* Every target against the reference. Gives the number of results. */
int64_t agree_on_product(const product *task);

/* The same for random shapes, types, layouts and data, of about `size` terms. */
int64_t agree_on_random_product(int64_t size);

/* The matrix whose columns are `count` rows of `depth` values. */
sample columns_of(const double *values, rf_type type, int64_t count, int64_t depth, layout how);

#endif
