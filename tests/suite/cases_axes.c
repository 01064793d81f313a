/* Reductions over the axes of an array, in the shapes where a back end changes its way of reading.
 */
#include "suite.h"

static const rf_type TYPES[] = {RF_ELEMENT_TYPES(TYPE_ID)};
static const int ROW_MAJOR[] = {0, 1, 2, 3}, CHANNELS_LAST[] = {0, 2, 3, 1};

static array_sample packed(const double *values, rf_type type, const int64_t shape[4],
                           const int order[4]) {
    int64_t strides[4];
    strides_in_order(4, shape, order, strides);
    return array_sample_of(values, type, 4, shape, strides);
}

static array_sample make_array(data_kind kind, rf_type type, const int64_t shape[4],
                               const int order[4]) {
    double *values = make_values(kind, type, shape[0] * shape[1], shape[2] * shape[3]);
    array_sample x = packed(values, type, shape, order);
    use_every_bit(&x.store);
    free(values);
    return x;
}

static problem over(const array_sample *x, uint64_t axes, rf_reduction reduction) {
    return (problem){REDUCE, &x->store, .reduction = reduction, .array = x, .axes = axes};
}

CASE(axes_give_known_results) {
    const int64_t shape[] = {2, 3, 2, 2};
    double values[24];
    for (int k = 0; k < COUNT_OF(values); k++)
        values[k] = k;
    const struct {
        uint64_t axes;
        rf_reduction reduction;
        double second; /* result, or for RF_ARGMAX its index */
    } CASES[] = {{2, RF_SUM, 1 + 5 + 9},
                 {13, RF_MEAN, 11.5},
                 {5, RF_MAX, 15},
                 {10, RF_ARGMAX, 5},
                 {0, RF_NORM, 1}};
    for (int round = 0; round < 2 * COUNT_OF(CASES); round++) {
        array_sample x = packed(values, RF_F64, shape, round % 2 ? CHANNELS_LAST : ROW_MAJOR);
        const problem task = over(&x, CASES[round / 2].axes, CASES[round / 2].reduction);
        answer want = solve(&reference, &task);
        CHECK((want.indices ? rf_load(want.indices, RF_I64, 1) : rf_load(want.values, RF_F64, 1)) ==
              CASES[round / 2].second);
        agree(&task);
        free_answer(&want);
        free_sample(&x.store);
    }
}

/* Runs that are whole packs, words or vectors, or not; few rows, and more than a byte can number.
 */
CASE(axes_of_every_type_and_shape) {
    static const int64_t SHAPES[][4] = {{3, 3, 8, 16},   {2, 300, 1, 36}, {2, 70, 3, 1},
                                        {5, 20, 7, 7},   {40, 9, 2, 2},   {2, 2, 1, 1100},
                                        {1, 1300, 1, 3}, {3, 4, 2, 1024}, {2, 130, 4, 32}};
    static const uint64_t AXES[] = {2, 13, 4, 10, 15, 1};
    static const data_kind KINDS[] = {NORMAL, NEAR_OVERFLOW, FEW_DISTINCT_ROWS, CANCELLING,
                                      NOT_FINITE};
    const int turns = small_run && !on_gpu() ? 3 : 1; /* that the types take with the shapes */
    for (int s = 0; s < COUNT_OF(SHAPES); s++)
        for (int t = s % turns; t < COUNT_OF(TYPES); t += turns)
            for (int round = 0; round < scaled(4, 1); round++) {
                array_sample x = make_array(RANDOM_OF(KINDS), TYPES[t], SHAPES[s],
                                            one_in(4) ? CHANNELS_LAST : ROW_MAJOR);
                const rf_reduction reductions[] = {RF_SUM, one_in(2) ? RF_ARGMIN : RF_ARGMAX,
                                                   (rf_reduction)random_between(RF_MEAN, RF_MAX)};
                for (int r = 0; r < COUNT_OF(reductions); r++) {
                    problem task =
                        over(&x, AXES[one_in(2) ? random_between(0, 1) : random_between(2, 5)],
                             reductions[r]);
                    task.reduce.skip_nan = one_in(2);
                    agree(&task);
                }
                free_sample(&x.store);
            }
}

/* The ends of a type fill the narrow sums that vectors keep, and tie with any padding. */
CASE(axes_of_the_least_and_greatest_integers) {
    const int64_t shape[] = {1, scaled(600, 270), 1, 68}, count = shape[1] * shape[3];
    double *values = allocate(count, sizeof *values);
    for (int round = 0; round < 2 * COUNT_OF(TYPES); round++) {
        if (!rf_is_integer(TYPES[round / 2]))
            continue;
        array_sample x = packed(values, TYPES[round / 2], shape, ROW_MAJOR);
        const int64_t size = rf_type_size(x.store.view.type);
        const bool is_signed = rf_type_kind(x.store.view.type) == RF_SIGNED;
        for (int64_t b = 0; b < count * size; b++)
            ((unsigned char *)x.store.view.data)[b] =
                (unsigned char)((round % 2 ? 0xff : 0) ^
                                (is_signed && b % size == size - 1 ? 0x80 : 0));
        static const rf_reduction REDUCTIONS[] = {RF_SUM, RF_NORM, RF_ARGMIN, RF_ARGMAX};
        for (int r = 0; r < 2 * COUNT_OF(REDUCTIONS); r++)
            agree((problem[]){over(&x, r % 2 ? 2 : 15, REDUCTIONS[r / 2])});
        free_sample(&x.store);
    }
    free(values);
}

/* Memory is read in another order than that of the indices, which decides ties and signs of zero.
 */
CASE(axes_choose_the_first_extreme_of_a_permuted_view) {
    const int64_t shape[] = {2, 20, 5, 9}, count = (int64_t)2 * 20 * 5 * 9;
    const double choices[] = {0.0, -0.0, 0.0, -0.0, 1, -1, rf_nan()};
    double *values = allocate(count, sizeof *values);
    for (int round = 0; round < scaled(200, 40); round++) {
        const double ground = one_in(2) ? 2 : -2, rare[] = {RANDOM_OF(choices), RANDOM_OF(choices)};
        for (int64_t k = 0; k < count; k++)
            values[k] = one_in(100) ? RANDOM_OF(rare) : ground;
        array_sample x =
            packed(values, TYPES[round % RF_FLOATING_TYPE_COUNT], shape, CHANNELS_LAST);
        const rf_reduction reduction = one_in(3)    ? (ground > 0 ? RF_ARGMIN : RF_ARGMAX)
                                       : ground > 0 ? RF_MIN
                                                    : RF_MAX;
        agree((problem[]){over(&x, one_in(2) ? 15 : 14, reduction)});
        free_sample(&x.store);
    }
    free(values);
}

/* Large enough for threads and blocks to share a segment, and for a small GPU to take it in parts.
 */
CASE(axes_are_shared_and_cut_up) {
    const int64_t shape[] = {scaled(24, 6), 3, 100, scaled(150, 90)};
    static const rf_type SOME[] = {RF_F32, RF_BF16, RF_U8, RF_I64};
    for (int round = 0; round < scaled(16, 4); round++) {
        array_sample x = make_array(one_in(2) ? CANCELLING : NORMAL, SOME[round % 4], shape,
                                    one_in(2) ? CHANNELS_LAST : ROW_MAJOR);
        static const uint64_t AXES[] = {13, 12, 5, 15};
        const problem task = over(&x, RANDOM_OF(AXES),
                                  round % 3 == 0   ? RF_ARGMAX
                                  : round % 3 == 1 ? RF_STD
                                                   : RF_SUM);
        agree(&task);
        if (on_gpu())
            agree_with_cpu(128 << 10, task);
        free_sample(&x.store);
    }
}

/* Offsets that 32 bits do not hold. */
GPU_CASE(axes_far_apart) {
    if (skip_if(small_run, "it needs 2 GiB"))
        return;
    const int64_t shape[] = {2, 3, 2, 40}, strides[] = {((int64_t)1 << 31) + 8, 100, 400, 1};
    double *values = make_values(PIXELS, RF_U8, 12, 40);
    array_sample x = array_sample_of(values, RF_U8, 4, shape, strides);
    for (int round = 0; round < 2; round++)
        agree((problem[]){over(&x, round ? 9 : 2, round ? RF_SUM : RF_ARGMAX)});
    free_sample(&x.store);
    free(values);
}
