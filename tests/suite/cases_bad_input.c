/* Bad input gets a status and a message that names the cause, and leaves the context working. */
#include "suite.h"

#define REFUSED(call, status, words) refused(__LINE__, (call), (status), (words))

static void refused(int line, rf_status got, rf_status want, const char *words) {
    if (got != want || !strstr(rf_message(), words))
        fail("%s:%d: status %d [%s], not %d with '%s'", __FILE__, line, got, rf_message(), want,
             words);
}

static const float SIX[6] = {1, 2, 3, 4, 5, 6};

static rf_status sum_of(rf_matrix x) {
    double total;
    return rf_reduce(reference.context, RF_SUM, &x, NULL, &total, NULL);
}

static rf_status sum_with(rf_reduce_options options) {
    const rf_matrix x = rf_dense(SIX, RF_F32, 2, 3);
    float sums[6];
    return rf_reduce(reference.context, RF_SUM, &x, &options, sums, NULL);
}

static rf_status pairs_with(rf_pairs_options options) {
    const rf_matrix x = rf_dense(SIX, RF_F32, 2, 3);
    float out[8];
    return rf_pairs(reference.context, RF_DOT, &x, &x, &options, out);
}

CASE(bad_configurations) {
    rf_context *context = reference.context;
    REFUSED(rf_create(&(rf_config){.isa = "mmx"}, &context), RF_ERROR_UNAVAILABLE, "'mmx'");
    CHECK(context == NULL);
    REFUSED(rf_create(&(rf_config){.threads = -1}, &context), RF_ERROR_ARGUMENT, "-1 threads");
    REFUSED(rf_create(&(rf_config){.reserved[2] = 1}, &context), RF_ERROR_ARGUMENT, "reserved");
    REFUSED(rf_create(&(rf_config){.device = RF_CUDA, .ordinal = 999}, &context),
            RF_ERROR_UNAVAILABLE, "");
    REFUSED(rf_create(NULL, NULL), RF_ERROR_ARGUMENT, "context is a null pointer");
    REFUSED(rf_synchronize(NULL), RF_ERROR_ARGUMENT, "context is a null pointer");
}

CASE(bad_matrices) {
    REFUSED(sum_of(rf_dense(NULL, RF_F32, 2, 3)), RF_ERROR_ARGUMENT, "x is a null pointer");
    REFUSED(sum_of(rf_dense(SIX, RF_F32, -2, 3)), RF_ERROR_ARGUMENT, "negative shape -2 x 3");
    REFUSED(sum_of(rf_dense(SIX, 0, 2, 3)), RF_ERROR_ARGUMENT, "unknown type");
    REFUSED(sum_of(rf_dense(SIX, RF_F32, (int64_t)1 << 32, (int64_t)1 << 32)), RF_ERROR_ARGUMENT,
            "overflows");
    REFUSED(sum_of(rf_dense(SIX, RF_F32, (int64_t)1 << 31, (int64_t)1 << 30 | 1 << 29)),
            RF_ERROR_ARGUMENT, "overflows");
    REFUSED(sum_of(rf_dense((const char *)SIX + 1, RF_F32, 1, 3)), RF_ERROR_ARGUMENT,
            "not aligned");
    REFUSED(sum_of(rf_on_device(rf_dense(SIX, RF_F32, 2, 3))), RF_ERROR_ARGUMENT, "for the CPU");
    rf_matrix strided = rf_dense(SIX, RF_F32, 2, 3);
    strided.row_stride = INT64_MIN;
    REFUSED(sum_of(strided), RF_ERROR_ARGUMENT, "overflows");
    CHECK(sum_of(rf_dense(NULL, RF_F32, 0, 3)) == RF_OK);
}

CASE(bad_options) {
    REFUSED(sum_with((rf_reduce_options){.over = 9}), RF_ERROR_ARGUMENT, "9 is not");
    REFUSED(sum_with((rf_reduce_options){.over = RF_BLOCKS}), RF_ERROR_ARGUMENT, "block of 0");
    REFUSED(sum_with((rf_reduce_options){.ddof = -1}), RF_ERROR_ARGUMENT, "ddof");
    REFUSED(sum_with((rf_reduce_options){.over = RF_SEGMENTS}), RF_ERROR_ARGUMENT,
            "offsets is a null");
    REFUSED(sum_with((rf_reduce_options){.reserved[0] = 1}), RF_ERROR_ARGUMENT, "reserved");
    REFUSED(pairs_with((rf_pairs_options){.has_cutoff = 1, .cutoff = NAN}), RF_ERROR_ARGUMENT,
            "NaN");
    REFUSED(pairs_with((rf_pairs_options){.has_diagonal = 1}), RF_ERROR_ARGUMENT, "without b");
    REFUSED(pairs_with((rf_pairs_options){.out_stride = 1}), RF_ERROR_ARGUMENT, "out_stride is 1");
    REFUSED(pairs_with((rf_pairs_options){.first_row = 1, .row_count = 2}), RF_ERROR_SHAPE,
            "2 rows from row 1");

    rf_context *context = reference.context;
    const rf_matrix x = rf_dense(SIX, RF_F32, 2, 3);
    float out[6];
    int64_t indices[6];
    const rf_matrix writable = rf_dense(out, RF_F32, 2, 3);
    const rf_pairs_options listed = {.rows = (int64_t[]){2}, .row_count = 1};
    REFUSED(rf_nearest(context, RF_DOT, &x, NULL, 0, NULL, indices, out), RF_ERROR_ARGUMENT,
            "k must be");
    REFUSED(rf_nearest(context, RF_DOT, &x, NULL, INT64_MAX, NULL, indices, out), RF_ERROR_ARGUMENT,
            "overflows");
    REFUSED(rf_nearest(context, RF_DOT, &x, NULL, 1, &listed, indices, out), RF_ERROR_SHAPE,
            "row 2");
    REFUSED(rf_groups(context, RF_DOT, &x, NULL, indices), RF_ERROR_ARGUMENT, "need a cut-off");
    REFUSED(rf_paired(context, (rf_metric)metric_count(), &x, &x, out), RF_ERROR_ARGUMENT,
            "not a metric");
    REFUSED(rf_reduce(context, RF_ARGMAX, &x, NULL, out, NULL), RF_ERROR_ARGUMENT,
            "indices is a null");
    REFUSED(rf_fill(context, &writable, INFINITY, 1, 0), RF_ERROR_ARGUMENT, "finite");
}

static rf_status matrix_with(rf_filters filters) {
    return pairs_with((rf_pairs_options){.has_cutoff = 1, .filters = &filters});
}

CASE(bad_filters) {
    rf_context *context = reference.context;
    const rf_matrix x = rf_dense(SIX, RF_F32, 2, 3);
    int64_t keys[4] = {0};
    float out[4] = {0};
    const double cutoffs[2] = {0};
    REFUSED(matrix_with((rf_filters){.within.a = keys}), RF_ERROR_ARGUMENT, "has none for b");
    REFUSED(matrix_with((rf_filters){.across.b = keys}), RF_ERROR_ARGUMENT, "has none for a");
    REFUSED(matrix_with((rf_filters){.cutoffs = cutoffs}), RF_ERROR_ARGUMENT, "only one kind");
    REFUSED(matrix_with((rf_filters){.reserved[3] = 1}), RF_ERROR_ARGUMENT, "reserved");
    REFUSED(matrix_with((rf_filters){.within = {keys, (const void *)((const char *)keys + 1)}}),
            RF_ERROR_ARGUMENT, "within.b is not aligned");
    rf_pairs_options options = {.filters = &(rf_filters){.within = {keys, keys + 2}}};
    REFUSED(pairs_with(options), RF_ERROR_ARGUMENT, "only with a cut-off");
    REFUSED(rf_nearest(context, RF_DOT, &x, NULL, 1, &options, (int64_t[2]){0}, out),
            RF_ERROR_ARGUMENT, "the call has no b");
    REFUSED(rf_nearest(context, RF_DOT, &x, &x, 1, &options, keys + 2, out), RF_ERROR_ARGUMENT,
            "within.b");
    options = (rf_pairs_options){.has_cutoff = 1, .filters = &(rf_filters){.across = {keys}}};
    REFUSED(rf_groups(context, RF_DOT, &x, &options, keys), RF_ERROR_ARGUMENT, "across.a");
}

CASE(bad_shapes) {
    rf_context *context = reference.context;
    const rf_matrix wide = rf_dense(SIX, RF_F32, 2, 3), tall = rf_dense(SIX, RF_F32, 3, 2);
    const rf_matrix square = rf_dense(SIX, RF_F32, 2, 2);
    float out[9];
    REFUSED(rf_paired(context, RF_DOT, &wide, &tall, out), RF_ERROR_SHAPE, "2 x 3 and 3 x 2");
    REFUSED(rf_paired(context, RF_DOT, &square, &tall, out), RF_ERROR_SHAPE, "2 x 2 and 3 x 2");
    REFUSED(rf_pairs(context, RF_DOT, &wide, &tall, NULL, out), RF_ERROR_SHAPE, "2 x 3 and 3 x 2");

    rf_base *base;
    CHECK(rf_prepare(context, RF_DOT, &wide, &base) == RF_OK);
    REFUSED(rf_pairs(context, RF_COSINE, &wide, rf_base_matrix(base), NULL, out), RF_ERROR_ARGUMENT,
            "another metric");
    rf_base_destroy(base);
}

CASE(bad_overlaps) {
    rf_context *context = reference.context;
    int64_t memory[12] = {0};
    const rf_matrix x = rf_dense(memory, RF_F64, 2, 3);
    const rf_reduce_options rows = {.over = RF_ROWS};
    REFUSED(rf_reduce(context, RF_SUM, &x, &rows, memory + 5, NULL), RF_ERROR_ARGUMENT,
            "overlaps x");
    CHECK(rf_reduce(context, RF_SUM, &x, &rows, memory + 6, NULL) == RF_OK);
    REFUSED(rf_reduce(context, RF_ARGMAX, &x, &rows, memory + 6, memory + 7), RF_ERROR_ARGUMENT,
            "other output");
    REFUSED(rf_mask(context, &x, &rows, memory + 6, memory), RF_ERROR_ARGUMENT, "overlaps x");
    REFUSED(rf_paired(context, RF_DOT, &x, &x, memory), RF_ERROR_ARGUMENT, "overlaps a");
    REFUSED(rf_pairs(context, RF_DOT, &x, NULL, NULL, memory + 5), RF_ERROR_ARGUMENT, "overlaps a");
    REFUSED(rf_nearest(context, RF_DOT, &x, NULL, 1, NULL, memory, memory + 6), RF_ERROR_ARGUMENT,
            "overlaps a");
    REFUSED(rf_groups(context, RF_DOT, &x, &(rf_pairs_options){.has_cutoff = 1}, memory + 5),
            RF_ERROR_ARGUMENT, "overlaps a");
}

CASE(bad_overlaps_with_options) {
    rf_context *context = reference.context;
    const rf_matrix x = rf_dense(SIX, RF_F32, 2, 3);
    int64_t rows[2] = {1, 0}, indices[2];
    float values[2];
    const rf_pairs_options listed = {.rows = rows, .row_count = 2};
    REFUSED(rf_nearest(context, RF_DOT, &x, NULL, 1, &listed, rows, values), RF_ERROR_ARGUMENT,
            "list of rows");
    REFUSED(rf_nearest(context, RF_DOT, &x, NULL, 1, &listed, indices, rows + 1), RF_ERROR_ARGUMENT,
            "list of rows");
    double weights[6] = {1, 2, 3};
    const rf_convert_options weighted = {.type = RF_F64, .weights = weights};
    REFUSED(rf_convert(context, &x, &weighted, weights, NULL), RF_ERROR_ARGUMENT, "the weights");
}

/* On a device these are found by kernels, which must not follow a bad index on the way. */
static void expect_broken(const target *where, const problem *task) {
    answer result = solve(where, task);
    if (result.status != RF_ERROR_DATA)
        fail("[%s] operation %d gave status %d [%s]", where->name, task->op, result.status,
             rf_message());
    free_answer(&result);
    CHECK(rf_synchronize(where->context) == RF_OK);
}

CASE(bad_offsets) {
    static const int64_t BROKEN[][4] = {
        {0, 40, 30, 90}, {-1, 2, 3, 4}, {0, 1, 2, 91}, {0, INT64_MAX, 5, 6}, {0, INT64_MIN, 5, 6}};
    for (layout how = PACKED; how < LAYOUTS; how += CSR32) {
        sample x = make_sample(NORMAL, RF_F32, 9, 10, how);
        problem task = {.op = REDUCE, .a = &x, .reduce = {.over = RF_SEGMENTS, .segments = 3}};
        for (int k = 0; k < COUNT_OF(BROKEN) * target_count; k++) {
            task.reduce.offsets = BROKEN[k / target_count];
            task.reduction = k % 3 ? RF_SUM : RF_ARGMAX;
            expect_broken(&targets[k % target_count], &task);
        }
        task.reduce.offsets = (int64_t[]){0, 1, 1, 90};
        agree(&task);
        free_sample(&x);
    }
}

CASE(bad_csr) {
    static const struct {
        bool offset;
        int place, value;
    } FAULTS[] = {{true, 0, 1},    {true, 2, 5},       {true, 3, 1 << 30}, {true, 4, -7},
                  {true, 9, 89},   {true, 9, 1 << 30}, {false, 14, 10},    {false, 14, 1 << 30},
                  {false, 20, -1}, {false, 14, 3},     {false, 14, 1}};
    static const problem TASKS[] = {{.op = REDUCE, .reduce.over = RF_ROWS},
                                    {.op = REDUCE, .reduce.over = RF_COLUMNS},
                                    {.op = MASK, .reduction = RF_ARGMIN},
                                    {.op = PAIRED},
                                    {.op = ACCUMULATE},
                                    {.op = PAIRS},
                                    {.op = MATCHES, .pairs.has_cutoff = 1},
                                    {.op = NEAREST, .k = 2, .prepared = true}};
    sample x = make_sample(NORMAL, RF_F32, 9, 10, CSR32),
           dense = make_sample(NORMAL, RF_F32, 9, 10, PACKED);
    for (int f = 0; f < COUNT_OF(FAULTS); f++) {
        int32_t *index =
            (int32_t *)(FAULTS[f].offset ? x.offsets : x.columns).bytes + FAULTS[f].place;
        const int32_t sound = *index;
        *index = FAULTS[f].value;
        for (int k = 0; k < COUNT_OF(TASKS) * target_count; k++) {
            problem task = TASKS[k / target_count];
            task.a = &x;
            task.b = task.op == PAIRED || (task.op >= PAIRS && f % 2) ? &dense : NULL;
            expect_broken(&targets[k % target_count], &task);
        }
        *index = sound;
    }
    agree(&(problem){.op = PAIRS, .a = &x});
    free_sample(&x);
    free_sample(&dense);
}
