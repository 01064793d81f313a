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
    void *out;     /* count x rows x columns */
    int64_t
        stride; /* from one row of `out` to the next; the columns, unless there is one product */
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

typedef struct rf_result_place {
    int64_t product, row, col;
} rf_result_place;

/* Results are numbered in row-major order, without gaps. */
RF_INLINE int64_t rf_number_of(const rf_matmul_job *job, rf_result_place place) {
    return (place.product * job->a.rows + place.row) * job->b.cols + place.col;
}

RF_INLINE rf_result_place rf_place_of(const rf_matmul_job *job, int64_t number) {
    const int64_t line = number / job->b.cols, product = line / job->a.rows;
    const rf_result_place place = {product, line - product * job->a.rows,
                                   number - line * job->b.cols};
    return place;
}

/* A job of its own for one product. */
RF_INLINE rf_matmul_job rf_one_product(const rf_matmul_job *job, int64_t product) {
    const rf_batch_offsets offsets = rf_offsets_of_product(job, product);
    rf_matmul_job one = *job;
    one.axes = 0;
    one.count = 1;
    one.a = rf_shifted(&job->a, offsets.a);
    one.b = rf_shifted(&job->b, offsets.b);
    one.out = (char *)job->out + product * job->a.rows * job->stride * rf_type_size(job->type);
    return one;
}

/* Whether each `b` is the transposed view of its `a`, so that the results are symmetric. */
RF_INLINE bool rf_is_gram(const rf_matmul_job *job) {
    const rf_matrix *a = &job->a, *b = &job->b;
    bool same = !rf_is_sparse(a) && !rf_is_sparse(b) && a->data == b->data && a->type == b->type &&
                a->rows == b->cols && a->row_stride == b->col_stride &&
                a->col_stride == b->row_stride;
    for (int axis = 0; axis < job->axes; axis++)
        same = same && job->batch[axis].a_stride == job->batch[axis].b_stride;
    return same;
}

/* Exchanges the dense operands and transposes both, which transposes each product. */
RF_INLINE void rf_exchange_operands(rf_matmul_job *job) {
    const rf_matrix a = job->a;
    job->a = rf_transposed(&job->b);
    job->b = rf_transposed(&a);
    for (int axis = 0; axis < job->axes; axis++) {
        const int64_t a_stride = job->batch[axis].a_stride;
        job->batch[axis].a_stride = job->batch[axis].b_stride;
        job->batch[axis].b_stride = a_stride;
    }
}

/* Whether plain f64 sums should settle most results: they have bits to spare, or the elements are
 * so short that the sums are usually exact. */
RF_INLINE bool rf_plain_sums_suffice(const rf_matmul_job *job) {
    return job->type != RF_F64 || rf_max(rf_type_size(job->a.type), rf_type_size(job->b.type)) <= 2;
}

#endif
