/* A call after validation, as a back end receives it. Both C and CUDA compile this.
 *
 * Shapes, sizes and options are valid, and there is at least one result. The stride of an axis of
 * length 1 has been set as in a row-major matrix. CSR and offsets on the host have been checked;
 * those on a device have not. `type` is the result type. Outputs are in the inputs' space. */
#ifndef RF_CORE_JOB_H
#define RF_CORE_JOB_H

#include "core/matrix.h"
#include "search/order.h"

/* Ranges of a matrix's row-major order: given by offsets, or else each `length` long and cut off
 * at `total`. The whole matrix, its rows and blocks are all of the second kind. */
typedef struct rf_segments {
    int64_t count, length, total;
    const int64_t *offsets;
} rf_segments;

/* Where segment s begins; s = count gives the end of the last. */
RF_INLINE int64_t rf_segment_start(const rf_segments *segments, int64_t s) {
    return segments->offsets ? segments->offsets[s] : rf_min(s * segments->length, segments->total);
}

typedef struct rf_reduce_job {
    rf_reduction reduction;
    rf_type type; /* any floating type, whatever that of `x`, or RF_I64 */
    /* The columns of a dense matrix arrive as the rows of its transposed view. Only CSR has
     * `by_column` set: its segments are then the rows of the transpose. */
    rf_matrix x;
    rf_segments segments;
    /* NULL unless the rows or columns of `x` span several axes of an array. Then `x` has only its
     * type, space and shape, and the segments are its rows. */
    const struct rf_unfolding *array;
    /* NULL, or for RF_MEAN the weights, with the shape of `x`. */
    const struct rf_unfolding *weights;
    bool by_column, skip_nan;
    int64_t ddof;
    void *values;     /* may be NULL if `indices` is not */
    int64_t *indices; /* NULL unless argmin or argmax */
} rf_reduce_job;

/* rf_element_remainder at a position of the row-major order, or `by_column` of the transpose's. */
RF_INLINE double rf_remainder_at(const rf_matrix *x, bool by_column, int64_t position) {
    return by_column ? rf_element_remainder(x, position % x->rows, position / x->rows)
                     : rf_element_remainder(x, position / x->cols, position % x->cols);
}

/* rf_choose_extreme between two elements of the segment that begins at position `start`. Integers
 * that round to one value are told apart by their remainders. */
RF_INLINE rf_extreme rf_choose_element(const rf_matrix *x, bool by_column, int64_t start,
                                       rf_extreme a, rf_extreme b, bool maximum) {
    const double lead = rf_is_integer(x->type) && a.value == b.value
                            ? rf_remainder_at(x, by_column, start + a.index) -
                                  rf_remainder_at(x, by_column, start + b.index)
                            : 0;
    return rf_choose_rounded(a, b, lead, maximum);
}

typedef struct rf_mask_job {
    rf_type type;
    rf_matrix x; /* never transposed: with `by_column`, segment s is column s */
    rf_segments segments;
    bool by_column;
    const int64_t *indices; /* one outside its segment chooses nothing */
    void *out;
} rf_mask_job;

/* Copies the element that segment s chose to its place in the zeroed output. */
RF_INLINE void rf_mask_place(const rf_mask_job *job, int64_t s) {
    const int64_t start = rf_segment_start(&job->segments, s), index = job->indices[s];
    const int64_t end = rf_segment_start(&job->segments, s + 1), cols = job->x.cols;
    if (start < 0 || end < start || end > job->segments.total || index < 0 || index >= end - start)
        return;
    const int64_t place = job->by_column ? index * cols + s : start + index;
    rf_store(job->out, job->type, place, rf_element(&job->x, place / cols, place % cols));
}

typedef struct rf_paired_job {
    rf_metric metric;
    rf_type type;
    /* Each has `rows` rows, or one that is broadcast. A dense broadcast row has row_stride 0. */
    rf_matrix a, b;
    int64_t rows;
    void *values;
} rf_paired_job;

/* Whether the products of two matrices of one shape are the squares of integers. */
RF_INLINE bool rf_are_integer_squares(const rf_matrix *a, const rf_matrix *b) {
    return b && rf_is_integer(a->type) && a->type == b->type && !rf_is_sparse(a) &&
           !rf_is_sparse(b) && a->data == b->data && a->row_stride == b->row_stride &&
           a->col_stride == b->col_stride;
}

typedef struct rf_fill_job {
    rf_type type;
    rf_space space;
    /* Stored row r is row first_row + r of the formula. Rows and columns are below 2^53. */
    int64_t first_row, rows, cols, stride;
    double start, step, row_step;
    /* start + c * step + r * row_step is exact in f64 for every element, in any order. */
    bool plain;
    void *out;
} rf_fill_job;

/* pairs, matches and nearest: rows first_row .. first_row + row_count - 1 of `a` against every row
 * of `b`. Both counts are positive; the number of columns may be 0. */
typedef struct rf_pairs_job {
    rf_metric metric;
    rf_type type;
    rf_matrix a, b;
    bool self;      /* b is a */
    void *prepared; /* what this back end's `prepare` made of b, or of its first rows; or NULL */
    int64_t first_row, row_count;
    bool has_cutoff, has_diagonal;
    double cutoff, diagonal; /* rounded to `type`; the cut-off is not NaN */
    rf_filters filters;      /* each pair of keys has both sides set, or neither */
    /* pairs and nearest: row first_row + r has its results at r * stride (k, for nearest). */
    void *values;
    int64_t *indices;
    int64_t stride;
} rf_pairs_job;

/* What the matrix holds at (i, j), for a pair whose rounded value is `value`. */
RF_INLINE double rf_matrix_entry(const rf_pairs_job *job, int64_t i, int64_t j, double value) {
    if (job->has_diagonal && i == j)
        return job->diagonal;
    return !job->has_cutoff || rf_passes(job->metric, value, job->cutoff) ? value : 0;
}

#endif
