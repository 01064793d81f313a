/* Sizes beyond 32 bits, and beyond the reference's patience. The answers are known beforehand. */
#include <sys/mman.h>

#include "suite.h"

static void expect(const target *where, const problem *task, int64_t place, double value,
                   int64_t index) {
    answer got = solve(where, task);
    if (got.status != RF_OK)
        fail("[%s] reduction %d: %s", where->name, task->reduction, rf_message());
    else if (rf_load(got.values, RF_F32, place) != value ||
             (got.indices && rf_index_at(got.indices, RF_CSR64, place) != index))
        fail("[%s] reduction %d of %s gave %a, not %a, or the wrong index", where->name,
             task->reduction, task->a->name, rf_load(got.values, RF_F32, place), value);
    free_answer(&got);
}

/* The first segment's length has the lower word of a short one's, and a batch's worth follow it. */
static void expect_segments(const target *where, const rf_matrix *x) {
    enum { SEGMENTS = 300 };
    int64_t offsets[SEGMENTS + 1] = {0};
    float sums[SEGMENTS] = {0}, wanted[SEGMENTS] = {1, [SEGMENTS - 1] = 2};
    for (int s = 1; s <= SEGMENTS; s++)
        offsets[s] = x->cols - (s < SEGMENTS ? 3 : 0);
    int64_t *bounds = place_bytes(where->space, offsets, sizeof offsets);
    float *out = place_bytes(where->space, sums, sizeof sums);
    const rf_reduce_options ragged = {.over = RF_SEGMENTS, .offsets = bounds, .segments = SEGMENTS};
    CHECK(rf_reduce(where->context, RF_SUM, x, &ragged, out, NULL) == RF_OK);
    CHECK(rf_synchronize(where->context) == RF_OK);
    fetch_bytes(where->space, sums, out, sizeof sums);
    for (int s = 0; s < SEGMENTS; s++)
        CHECK(rf_bits(sums[s]) == rf_bits(wanted[s]));
    free_placed(where->space, bounds);
    free_placed(where->space, out);
}

/* 2^32 zeros but for the last, then a few more. Untouched pages take no memory. */
CASE(large_dense) {
    const int64_t count = (int64_t)1 << scaled(32, 16), beyond = count + 5;
    const uint16_t one = 0x3f80, two = 0x4000;
    const size_t size = (size_t)beyond * sizeof one;
    const target *where = &targets[0];
    const fenced host = fence(size);
    (void)madvise(host.bytes - (uintptr_t)host.bytes % 4096, size, MADV_HUGEPAGE);
    uint16_t *data = where->space == RF_DEVICE ? device_zeros(size) : (void *)host.bytes;
    for (int k = 0; k < 2; k++) {
        uint16_t *place = data + (k ? beyond : count) - 1;
        if (where->space == RF_DEVICE)
            device_write(place, k ? &two : &one, sizeof one);
        else
            *place = k ? two : one;
    }
    const struct {
        rf_reduction reduction;
        int64_t length;
        float value;
        int64_t index;
    } expected[] = {{RF_ARGMAX, count, 1, count - 1},
                    {RF_ARGMAX, beyond, 2, beyond - 1},
                    {RF_SUM, beyond, 3, 0},
                    {RF_MEAN, count, 1 / (float)count, 0}};
    char *out = place_bytes(where->space, (char[16]){0}, 16);
    rf_matrix x = rf_dense(data, RF_BF16, 1, beyond);
    x.space = where->space;
    expect_segments(where, &x);
    for (int k = 0; k < COUNT_OF(expected); k++) {
        x.cols = x.row_stride = expected[k].length;
        CHECK(rf_reduce(where->context, expected[k].reduction, &x, NULL, out, (int64_t *)out + 1) ==
              RF_OK);
        CHECK(rf_synchronize(where->context) == RF_OK);
        struct {
            float value, unused;
            int64_t index;
        } got;
        fetch_bytes(where->space, &got, out, sizeof got);
        CHECK(got.value == expected[k].value);
        CHECK(expected[k].reduction != RF_ARGMAX || got.index == expected[k].index);
    }
    free_placed(where->space, out);
    if (where->space == RF_DEVICE)
        free_placed(RF_DEVICE, data);
    unfence(host);
}

/* Two rows of 2^55 columns, with four entries: anything that is made dense, or that walks the
 * zeros, never ends. */
CASE(large_sparse) {
    const int64_t cols = (int64_t)1 << 55;
    sample x = sample_of((double[]){-3, -4, 0, 0, -4, 8}, RF_F32, 2, 3, CSR64);
    int64_t *column = (int64_t *)x.columns.bytes;
    column[2] = 1;
    column[3] = cols - 1;
    x.view.cols = cols;
    for (const target *where = targets; where < targets + target_count; where++) {
        expect(where, &(problem){REDUCE, &x, .reduction = RF_SUM}, 0, -3, 0);
        expect(where, &(problem){REDUCE, &x, .reduction = RF_MEAN}, 0, -3 * 0x1p-56, 0);
        expect(where, &(problem){REDUCE, &x, .reduction = RF_VAR}, 0, 105 * 0x1p-56, 0);
        expect(where, &(problem){REDUCE, &x, .reduction = RF_ARGMAX}, 0, 8, 2 * cols - 1);
        expect(where, &(problem){REDUCE, &x, .reduction = RF_ARGMAX, .reduce.over = RF_ROWS}, 0, 0,
               2);
        expect(where, &(problem){REDUCE, &x, .reduction = RF_NORM, .reduce.over = RF_ROWS}, 0, 5,
               0);
        expect(where, &(problem){PAIRED, &x, &x, .metric = RF_DOT}, 1, 80, 0);
    }
    free_sample(&x);
}

/* A plain f32 sum stops growing at 2^24. */
CASE(large_columns) {
    const int64_t rows = scaled(20000000, 20000);
    sample x = {.data = fence((size_t)rows * 2 * sizeof(float)), .name = "ones"};
    for (int64_t k = 0; k < 2 * rows; k++)
        ((float *)x.data.bytes)[k] = 1;
    x.view = rf_dense(x.data.bytes, RF_F32, rows, 2);
    for (const target *where = targets; where < targets + target_count; where++)
        expect(where, &(problem){REDUCE, &x, .reduce.over = RF_COLUMNS}, 1, (double)rows, 0);
    free_sample(&x);
}
