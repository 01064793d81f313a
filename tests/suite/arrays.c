/* Random reductions of arrays of any rank, and random types of result and weights for any. */
#include "suite.h"

/* Row-major, or permuted, with some axes sliced, stepped, reversed or broadcast. */
static void random_strides(int rank, const int64_t *shape, int64_t *strides) {
    int order[MOST_SAMPLE_AXES] = {0};
    const bool permuted = one_in(2), sliced = one_in(2);
    for (int a = 0; a < rank; a++) {
        const int64_t other = permuted ? random_between(0, a) : a;
        order[a] = order[other];
        order[other] = a;
    }
    int64_t span = 1;
    for (int k = rank - 1; k >= 0; k--) {
        const int a = order[k];
        const int64_t change = sliced ? random_between(0, 9) : -1;
        span *= change == 0 ? 2 : 1;
        strides[a] = change == 1 ? -span : change == 2 ? 0 : span;
        span *= change == 2 ? 1 : shape[a] + (change == 3 ? 1 : change == 4 ? 16 : 0);
    }
}

/* The kinds of data have their character along rows, here the last `cols` elements. */
static array_sample random_array(data_kind kind, rf_type type, int rank, const int64_t *shape,
                                 const int64_t *strides) {
    const int64_t first_col = random_between(0, rf_max(rank - 1, 0));
    int64_t rows = 1, cols = 1;
    for (int a = 0; a < rank; a++)
        *(a < first_col ? &rows : &cols) *= shape[a];
    double *values = make_values(kind, type, rows, cols);
    array_sample x = array_sample_of(values, type, rank, shape, strides);
    free(values);
    use_every_bit(&x.store);
    return x;
}

/* Of the whole shape, or along one axis. */
static array_sample random_weights(const problem *task, int rank, const int64_t *shape) {
    static const data_kind USUAL[] = {PIXELS, COUNTS, FAR_FROM_ORIGIN, NORMAL};
    int64_t strides[MOST_SAMPLE_AXES];
    random_strides(rank, shape, strides);
    if (task->array && one_in(2))
        memcpy(strides, task->array->strides, sizeof strides);
    const int64_t along = one_in(2) ? random_between(0, rank) : -1;
    for (int a = 0; along >= 0 && a < rank; a++)
        strides[a] = a == along;
    return random_array(one_in(3) ? draw_kind() : RANDOM_OF(USUAL),
                        one_in(2) ? task->a->view.type : draw_type(), rank, shape, strides);
}

void agree_with_extras(problem task, int rank, const int64_t *shape) {
    static const rf_type RESULTS[] = {RF_F16, RF_BF16, RF_F32, RF_F64};
    array_sample weights = {0};
    if (one_in(6)) {
        weights = random_weights(&task, rank, shape);
        task.weights = &weights;
        task.reduction = RF_MEAN;
    }
    if (one_in(3))
        task.reduce.type = RANDOM_OF(RESULTS);
    if (rf_is_integer(task.a->view.type) &&
        (task.reduction == RF_SUM || task.reduction >= RF_MIN) && one_in(3))
        task.reduce.type = RF_I64;
    agree(&task);
    free_sample(&weights.store);
}

void agree_on_random_array(int64_t size) {
    const int rank = (int)(one_in(8) ? random_between(0, MOST_SAMPLE_AXES) : random_between(3, 4));
    int64_t shape[MOST_SAMPLE_AXES] = {0}, strides[MOST_SAMPLE_AXES];
    for (int a = 0; a < rank; a++) {
        const int64_t length = a == rank - 1 ? size
                               : one_in(3)   ? random_between(2, 5)
                                             : draw_length(size / 2);
        const int64_t other = random_between(0, a);
        shape[a] = shape[other];
        shape[other] = length;
        size = rf_max(size / rf_max(length, 1), 1);
    }
    random_strides(rank, shape, strides);
    array_sample x = random_array(draw_kind(), draw_type(), rank, shape, strides);
    const problem task = {
        .op = REDUCE,
        .a = &x.store,
        .array = &x,
        .axes = random_bits() & ((1U << rank) - 1),
        .reduction = (rf_reduction)random_between(RF_SUM, RF_ARGMAX),
        .reduce = {.skip_nan = one_in(3), .ddof = one_in(2) ? 0 : random_between(1, 3)}};
    agree_with_extras(task, rank, shape);
    free_sample(&x.store);
}
