/* A batch of matrix products, as the API hands it to a back end. Both C and CUDA compile this. */
#ifndef RF_MATMUL_JOB_H
#define RF_MATMUL_JOB_H

#include "core/matrix.h"

typedef struct rf_batch_axis {
    int64_t length, a_stride, b_stride;
} rf_batch_axis;

/* There is at least one result, but the depth may be 0. Doubles hold every element. */
typedef struct rf_matmul_job {
    rf_type type; /* any floating type */
    int axes;     /* of the batch, outermost first; none if a matrix is CSR */
    /* The first product's: `a` is rows x depth, and `b` depth x columns. */
    rf_matrix a, b;
    int64_t count; /* of products */
    void *out;     /* count x rows x columns, without gaps */
    rf_batch_axis batch[RF_MOST_AXES - 2];
} rf_matmul_job;

/* How many elements a product's matrices lie from those of the first. */
typedef struct rf_batch_offsets {
    int64_t a, b;
} rf_batch_offsets;

RF_INLINE rf_batch_offsets rf_offsets_of_product(const rf_matmul_job *job, int64_t product) {
    rf_batch_offsets offsets = {0, 0};
    for (int axis = job->axes - 1; axis >= 0; axis--) {
        const int64_t outer = axis ? product / job->batch[axis].length : 0;
        const int64_t index = product - outer * job->batch[axis].length;
        offsets.a += index * job->batch[axis].a_stride;
        offsets.b += index * job->batch[axis].b_stride;
        product = outer;
    }
    return offsets;
}

RF_INLINE rf_matrix rf_shifted(const rf_matrix *x, int64_t elements) {
    rf_matrix moved = *x;
    if (elements)
        moved.data = (const char *)x->data + elements * rf_type_size(x->type);
    return moved;
}

RF_INLINE int64_t rf_result_count(const rf_matmul_job *job) {
    return job->count * job->a.rows * job->b.cols;
}

#endif
