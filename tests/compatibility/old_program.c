/* A program built on the header of 0.1.0, and run with today's shared library. It calls every
 * function of that release. Its argument is an accumulator that 0.1.0 saved. */
#include <stdio.h>
#include <string.h>

#include "0.1.0/rowfold.h"

#include "layout.h"

static int failures;

static void expect(int holds, const char *claim) {
    if (!holds)
        printf("failed: %s [%s]\n", claim, rf_message());
    failures += !holds;
}

#define EXPECT(claim) expect(claim, #claim)
#define OK(call) expect((call) == RF_OK, #call)
#define HOLDS(array, type, ...)                                                                    \
    expect(same_bytes(array, (const type[]){__VA_ARGS__}, sizeof((const type[]){__VA_ARGS__})),    \
           #array " is " #__VA_ARGS__)

static int same_bytes(const void *a, const void *b, size_t size) {
    return memcmp(a, b, size) == 0;
}

static const float POINTS[] = {3, 4, 0, 0, 3, 5};
static const int32_t OFFSETS[] = {0, 1, 2}, COLUMNS[] = {1, 0};

static void compare_layouts(void) {
    for (size_t k = 0; k < sizeof FACTS / sizeof *FACTS; k++)
        expect(FACTS[k].first == facts_of_today()[k].first &&
                   FACTS[k].second == facts_of_today()[k].second,
               FACTS[k].name);
}

static void reduce_and_fill(rf_context *context, const rf_matrix *x) {
    const rf_reduce_options rows = {.over = RF_ROWS};
    const rf_reduce_options ragged = {RF_SEGMENTS, .offsets = (int64_t[]){0, 2, 5}, .segments = 2};
    float out[6];
    int64_t indices[3];
    EXPECT(rf_reduce_count(x, &ragged) == 2 && rf_result_type(x, NULL) == RF_F32);
    OK(rf_reduce(context, RF_NORM, x, &ragged, out, NULL));
    HOLDS(out, float, 5, 3);
    OK(rf_reduce(context, RF_ARGMAX, x, &rows, NULL, indices));
    OK(rf_mask(context, x, &rows, indices, out));
    HOLDS(out, float, 0, 4, 0, 0, 0, 5);
    const rf_matrix filled = rf_dense(out, RF_F32, 2, 2);
    OK(rf_fill(context, &filled, 1, 2, 10));
    HOLDS(out, float, 1, 3, 11, 13);
    OK(rf_fill_rows(context, &filled, 1, 1, 2, 10));
    HOLDS(out, float, 11, 13, 21, 23);
}

static int note_matches(void *user, int64_t count, const int64_t *i, const int64_t *j,
                        const void *values) {
    *(int *)user += count == 1 && *i == 0 && *j == 2 && *(const float *)values == 1;
    return 0;
}

static void compare_rows(rf_context *context, const rf_matrix *x) {
    const rf_pairs_options close = {.has_cutoff = 1, .cutoff = 2};
    float out[9];
    int64_t indices[3];
    int matched = 0;
    rf_base *base = NULL;
    OK(rf_paired(context, RF_DOT, x, x, out));
    HOLDS(out, float, 25, 0, 34);
    OK(rf_pairs(context, RF_SQEUCLIDEAN, x, NULL,
                &(rf_pairs_options){.has_diagonal = 1, .diagonal = 7}, out));
    HOLDS(out, float, 7, 25, 1, 25, 7, 34, 1, 34, 7);
    OK(rf_matches(context, RF_EUCLIDEAN, x, NULL, &close, note_matches, &matched));
    EXPECT(matched == 1);
    OK(rf_groups(context, RF_EUCLIDEAN, x, &close, indices));
    HOLDS(indices, int64_t, 0, -1, 0);
    OK(rf_prepare(context, RF_EUCLIDEAN, x, &base));
    OK(rf_nearest(context, RF_EUCLIDEAN, rf_base_matrix(base), NULL, 1, NULL, indices, out));
    HOLDS(indices, int64_t, 2, 0, 0);
    HOLDS(out, float, 1, 5, 1);
    rf_base_destroy(base);
}

static void convert(rf_context *context) {
    const rf_matrix sparse = rf_csr(POINTS, RF_F32, 2, 2, RF_CSR32, OFFSETS, COLUMNS, 2);
    const rf_matrix full = rf_dense(POINTS, RF_F32, 1, 2);
    double weights[2], out[4];
    float data[2];
    int32_t offsets[3], columns[2];
    int64_t overflow = 0;
    OK(rf_tfidf_weights(context, &full, weights));
    HOLDS(weights, double, 1, 1);
    OK(rf_convert(context, &sparse,
                  &(rf_convert_options){.type = RF_F64, .dense = 1, .weights = (double[]){2, 3}},
                  out, &overflow));
    HOLDS(out, double, 0, 9, 8, 0);
    EXPECT(overflow == -1);
    OK(rf_transpose(context, &sparse, data, offsets, columns));
    HOLDS(data, float, 4, 3);
}

static void check(rf_context *context, const rf_matrix *x) {
    const float squares[] = {25, 0, 34}, wrong = 16;
    const rf_matrix right = rf_dense(squares, RF_F32, 1, 3), one = rf_dense(&wrong, RF_F32, 1, 1);
    const rf_matrix row = rf_dense(POINTS, RF_F32, 1, 2);
    rf_report report = {0};
    OK(rf_check_reduce(context, RF_SUM, x, NULL, &one, &report));
    EXPECT(report.verdict == RF_WRONG && report.worst.expected == 15 && report.first.found == 16);
    OK(rf_check_indices(context, RF_ARGMAX, x, NULL, (int64_t[]){5}, 1, RF_HOST, &report));
    EXPECT(report.verdict == RF_IDENTICAL);
    OK(rf_check_paired(context, RF_DOT, x, x, &right, &report));
    EXPECT(report.verdict == RF_IDENTICAL && report.equal == 3);
    OK(rf_check_pairs(context, RF_DOT, x, NULL, NULL, &right, &report));
    EXPECT(report.verdict == RF_WRONG && report.entries == 9 && report.found_entries == 3);
    OK(rf_check_fill(context, RF_F32, 1, 2, 3, 1, 0, &row, &report));
    EXPECT(report.verdict == RF_IDENTICAL);
    OK(rf_check_convert(context, x, NULL, x, &report));
    EXPECT(report.verdict == RF_IDENTICAL);
}

/* The saved sum is 2^-1074 - 2.5. */
static void accumulate(rf_context *context, const char *path) {
    unsigned char saved[RF_ACCUMULATOR_BYTES] = {0}, again[RF_ACCUMULATOR_BYTES];
    FILE *file = fopen(path, "rb");
    EXPECT(file && fread(saved, sizeof saved, 1, file) == 1);
    if (file)
        EXPECT(fclose(file) == 0);
    const rf_matrix half = rf_dense((double[]){0.5}, RF_F64, 1, 1);
    const rf_matrix ones = rf_dense((float[]){1, -1}, RF_F32, 1, 2);
    rf_accumulator *old = NULL, *more = NULL;
    double sum[1];
    OK(rf_accumulator_create(&old));
    OK(rf_accumulator_create(&more));
    OK(rf_accumulator_load(old, saved, sizeof saved));
    OK(rf_accumulator_save(old, again, sizeof again));
    EXPECT(same_bytes(saved, again, sizeof saved));
    OK(rf_accumulator_add(context, more, &half));
    OK(rf_accumulator_add_products(context, more, &ones, &ones));
    OK(rf_accumulator_merge(old, more));
    OK(rf_accumulator_round(old, RF_F64, sum));
    HOLDS(sum, double, 0x1p-1074);
    rf_accumulator_destroy(old);
    rf_accumulator_destroy(more);
}

static int note_progress(void *user, double fraction) {
    *(int *)user += fraction >= 0 && fraction <= 1;
    return 0;
}

int main(int argc, char **argv) {
    const rf_matrix x = rf_dense(POINTS, RF_F32, 3, 2);
    rf_context *context;
    rf_statistics statistics = {0};
    rf_gpu_info gpu;
    int reports = 0;
    compare_layouts();
    const rf_config config = {
        .device = RF_CPU, .threads = 2, .memory = 1 << 26, .isa = rf_cpu_path(0)};
    if (argc != 2 || rf_create(&config, &context))
        return 2;
    OK(rf_set_progress(context, note_progress, &reports));
    OK(rf_set_stream(context, NULL));
    OK(rf_reserve(context));
    reduce_and_fill(context, &x);
    compare_rows(context, &x);
    convert(context);
    check(context, &x);
    accumulate(context, argv[1]);
    OK(rf_synchronize(context));
    OK(rf_get_statistics(context, &statistics));
    EXPECT(reports > 0 && statistics.host_peak > 0 &&
           strstr(statistics.device, "2 threads") != NULL);
    EXPECT(rf_on_device(x).space == RF_DEVICE && strncmp(rf_version(), "0.", 2) == 0);
    EXPECT(rf_get_gpu_info(1 << 20, &gpu) == RF_ERROR_UNAVAILABLE);
    rf_destroy(context);
    return failures > 0;
}
