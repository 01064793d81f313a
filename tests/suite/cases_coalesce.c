/* rf_coalesce, against a plain sort and the reference's sums. */
#include "suite.h"

typedef struct merged {
    rf_status status;
    rf_matrix csr; /* on the host */
    void *parts[3];
} merged;

static merged coalesce_on(const target *where, const rf_coo *x) {
    const size_t index_size = (size_t)rf_index_size(x->storage), count = (size_t)x->entries;
    const size_t size = (size_t)rf_type_size(x->type);
    const size_t widened = rf_result_type_of(x->type) == RF_F32 ? 4 : 8;
    const size_t bytes[] = {count * widened, (size_t)(x->rows + 1) * index_size,
                            count * index_size};
    void *inputs[] = {place_bytes(where->space, x->data, count * size),
                      place_bytes(where->space, x->row_indices, count * index_size),
                      place_bytes(where->space, x->col_indices, count * index_size)};
    void *outputs[3];
    merged result = {0};
    for (int k = 0; k < 3; k++) {
        result.parts[k] = memset(allocate(1, bytes[k]), 0xa5, bytes[k]);
        outputs[k] = place_bytes(where->space, result.parts[k], bytes[k]);
    }
    rf_coo list = *x;
    list.space = where->space;
    list.data = inputs[0];
    list.row_indices = inputs[1];
    list.col_indices = inputs[2];
    rf_matrix *csr = &result.csr;
    result.status = rf_coalesce(where->context, &list, outputs[0], outputs[1], outputs[2], csr);
    CHECK(result.status || (csr->space == where->space && csr->data == outputs[0] &&
                            csr->row_offsets == outputs[1] && csr->col_indices == outputs[2]));
    for (int k = 0; k < 3; k++) {
        fetch_bytes(where->space, result.parts[k], outputs[k], bytes[k]);
        free_placed(where->space, inputs[k]);
        free_placed(where->space, outputs[k]);
    }
    *csr = rf_csr(result.parts[0], csr->type, csr->rows, csr->cols, csr->storage, result.parts[1],
                  result.parts[2], csr->entries);
    return result;
}

static void free_merged(merged *result) {
    for (int k = 0; k < 3; k++)
        free(result->parts[k]);
}

typedef struct placed_entry {
    int64_t place;
    double value;
} placed_entry;

static int by_place(const void *left, const void *right) {
    const placed_entry *a = left, *b = right;
    return (a->place > b->place) - (a->place < b->place);
}

/* The entries are sorted, and their values are doubles without rounding. */
static void check_merged(const rf_matrix *csr, const placed_entry *entries, int64_t count) {
    rf_accumulator *sum;
    int64_t kept = 0;
    for (int64_t first = 0, end = 0; first < count && !has_failed(); first = end, kept++) {
        while (end < count && entries[end].place == entries[first].place)
            end++;
        double want = entries[first].value;
        if (end - first > 1) {
            const rf_type type = rf_result_type_of(csr->type);
            rf_matrix values = rf_dense(&entries[first].value, RF_F64, 1, end - first);
            values.col_stride = 2;
            double rounded;
            CHECK(rf_accumulator_create(&sum) == RF_OK);
            CHECK(rf_accumulator_add(reference.context, sum, &values) == RF_OK);
            CHECK(rf_accumulator_round(sum, type, &rounded) == RF_OK);
            rf_accumulator_destroy(sum);
            want = rf_load(&rounded, type, 0);
        }
        const int64_t row = entries[first].place / csr->cols;
        const double got = rf_load(csr->data, csr->type, kept);
        CHECK(rf_stored_entry(csr, row, entries[first].place % csr->cols) == kept);
        CHECK(rf_bits(got) == rf_bits(want) || (rf_is_nan(got) && rf_is_nan(want)));
    }
    CHECK(csr->entries == kept && rf_row_start(csr, 0) == 0 &&
          rf_row_start(csr, csr->rows) == kept);
}

typedef enum order { SHUFFLED, BY_ROW, SORTED, ORDERS } order;

static void coalesce_at_random(const target *where, int64_t rows, int64_t cols, int64_t count,
                               order how) {
    static const rf_type TYPES[] = {RF_ELEMENT_TYPES(TYPE_ID)};
    const rf_type type = RANDOM_OF(TYPES);
    const rf_storage storage = cols <= INT32_MAX && one_in(2) ? RF_CSR32 : RF_CSR64;
    double *numbers =
        make_values(rf_is_integer(type) ? PIXELS : (data_kind)random_between(0, DATA_KINDS - 1),
                    rf_is_integer(type) ? RF_F64 : type, 1, count);
    sample values = sample_of(numbers, type, 1, count, PACKED);
    placed_entry *entries = allocate(count, sizeof *entries);
    void *row_of = allocate(count, 8), *col_of = allocate(count, 8);
    for (int64_t k = 0; k < count; k++)
        entries[k].place = random_between(0, (one_in(3) ? 1 : rows) * cols - 1);
    if (how != SHUFFLED)
        qsort(entries, (size_t)count, sizeof *entries, by_place);
    for (int64_t k = 0; k < count; k++) {
        const int64_t row = entries[k].place / cols;
        const int64_t col = how == BY_ROW ? random_between(0, cols - 1) : entries[k].place % cols;
        entries[k] = (placed_entry){row * cols + col, rf_element(&values.view, 0, k)};
        rf_set_index(row_of, storage, k, row);
        rf_set_index(col_of, storage, k, col);
    }
    merged result = coalesce_on(
        where,
        &(rf_coo){
            type, RF_HOST, storage, 0, rows, cols, count, values.view.data, row_of, col_of, {0}});
    CHECK(result.status == RF_OK && result.csr.storage == storage);
    CHECK(result.csr.type == (rf_type_size(type) == 8 ? type
                              : rf_is_integer(type)   ? RF_I64
                                                      : RF_F32));
    qsort(entries, (size_t)count, sizeof *entries, by_place);
    if (result.status == RF_OK)
        check_merged(&result.csr, entries, count);
    free_merged(&result);
    free_sample(&values);
    void *const blocks[] = {numbers, entries, row_of, col_of};
    for (int k = 0; k < COUNT_OF(blocks); k++)
        free(blocks[k]);
}

CASE(coalesce_sorts_and_adds_exactly) {
    for (int round = 0; round < scaled(300, 45); round++)
        coalesce_at_random(&targets[round % target_count], random_between(1, one_in(2) ? 3 : 200),
                           one_in(8) ? (int64_t)1 << 40 : random_between(1, one_in(2) ? 4 : 900),
                           one_in(20) ? 0 : random_between(1, 700), (order)random_between(0, 2));
    /* Several bands and slices; with few rows, one band is most of the list. */
    for (int round = 0; round < scaled(2 * (int64_t)ORDERS, 1); round++)
        coalesce_at_random(&targets[0], round % 2 ? 3 : 5000, 1 << 20, scaled(300000, 70000),
                           (order)(round / 2));
}

/* Entries that all lie at row 1, column 2. */
static merged coalesce_in_one_place(const target *where, rf_type type, const void *values,
                                    int64_t count, bool boolean) {
    const int32_t rows[] = {1, 1, 1, 1}, cols[] = {2, 2, 2, 2};
    return coalesce_on(
        where, &(rf_coo){type, RF_HOST, RF_CSR32, boolean, 3, 3, count, values, rows, cols, {0}});
}

CASE(coalesce_gives_known_sums) {
    const struct {
        rf_type type;
        bool boolean;
        int64_t count;
        const void *values, *sum; /* NULL: refused */
    } KNOWN[] = {
        {RF_F64, false, 3, (double[]){1e100, 1, -1e100}, (double[]){1}},
        {RF_F64, false, 3, (double[]){0x1p1023, 0x1p1023, -0x1p1023}, (double[]){0x1p1023}},
        {RF_F64, false, 2, (double[]){0x1p1023, 0x1p1023}, (double[]){INFINITY}},
        {RF_F64, false, 2, (double[]){-0.0, -0.0}, (double[]){0}},
        {RF_F64, false, 1, (double[]){-0.0}, (double[]){-0.0}},
        {RF_F32, false, 3, (float[]){1, 0x1p-24F, 0x1p-100F}, (float[]){1 + 0x1p-23F}},
        {RF_F32, true, 2, (float[]){1, 1}, (float[]){1}},
        {RF_F64, true, 1, (double[]){7}, (double[]){1}},
        {RF_I64, true, 2, (int64_t[]){1, -1}, (int64_t[]){0}},
        {RF_U64, true, 2, (uint64_t[]){UINT64_MAX, 1}, (uint64_t[]){1}},
        {RF_I64, false, 3, (int64_t[]){INT64_MAX, 9, -10}, (int64_t[]){INT64_MAX - 1}},
        {RF_I64, false, 2, (int64_t[]){INT64_MIN + 1, -1}, (int64_t[]){INT64_MIN}},
        {RF_U64, false, 2, (uint64_t[]){INT64_MAX, 2}, (uint64_t[]){(uint64_t)INT64_MAX + 2}},
        {RF_I64, false, 2, (int64_t[]){INT64_MAX, 1}, NULL},
        {RF_I64, false, 2, (int64_t[]){INT64_MIN, -1}, NULL},
        {RF_U64, false, 2, (uint64_t[]){UINT64_MAX, 1}, NULL},
    };
    for (int k = 0; k < COUNT_OF(KNOWN); k++) {
        merged result = coalesce_in_one_place(&targets[0], KNOWN[k].type, KNOWN[k].values,
                                              KNOWN[k].count, KNOWN[k].boolean);
        if (!KNOWN[k].sum)
            CHECK(result.status == RF_ERROR_DATA && strstr(rf_message(), "row 1, column 2") &&
                  strstr(rf_message(), "overflows"));
        else if (result.status || result.csr.entries != 1 ||
                 memcmp(result.csr.data, KNOWN[k].sum, (size_t)rf_type_size(KNOWN[k].type)) != 0)
            fail("sum %d is not the known one", k);
        free_merged(&result);
    }
}

CASE(coalesce_refuses_bad_input) {
    rf_context *context = reference.context;
    double values[] = {1, 2}, data[2];
    int32_t rows[] = {0, 1}, cols[] = {1, 0}, offsets[3], indices[2];
    const rf_coo good = {RF_F64, RF_HOST, RF_CSR32, 0, 2, 2, 2, values, rows, cols, {0}};
    rf_coo bad[] = {good, good, good, good, good, good, good};
    bad[0].type = 0;
    bad[1].storage = RF_DENSE;
    bad[2].entries = -1;
    bad[3].rows = -1;
    bad[4].row_indices = NULL;
    bad[5].reserved[1] = 1;
    bad[6].entries = (int64_t)INT32_MAX + 1;
    rf_matrix csr;
    for (int k = 0; k < COUNT_OF(bad); k++)
        CHECK(rf_coalesce(context, &bad[k], data, offsets, indices, &csr) == RF_ERROR_ARGUMENT);
    CHECK(rf_coalesce(NULL, &good, data, offsets, indices, &csr) == RF_ERROR_ARGUMENT);
    CHECK(rf_coalesce(context, NULL, data, offsets, indices, &csr) == RF_ERROR_ARGUMENT);
    CHECK(rf_coalesce(context, &good, data, offsets, indices, NULL) == RF_ERROR_ARGUMENT);
    CHECK(rf_coalesce(context, &good, values, offsets, indices, &csr) == RF_ERROR_ARGUMENT);
    CHECK(rf_coalesce(context, &good, data, offsets, offsets + 1, &csr) == RF_ERROR_ARGUMENT);
    for (int k = 0; k < 4; k++) {
        int32_t *index = k < 2 ? &rows[1] : &cols[1], kept = *index;
        *index = k % 2 ? 2 : -1;
        CHECK(rf_coalesce(context, &good, data, offsets, indices, &csr) == RF_ERROR_DATA &&
              strstr(rf_message(), "entry 1,"));
        *index = kept;
    }
    const rf_coo empty = {.type = RF_F16, .storage = RF_CSR32};
    CHECK(rf_coalesce(context, &empty, NULL, offsets, NULL, &csr) == RF_OK && offsets[0] == 0 &&
          csr.entries == 0 && csr.type == RF_F32);
}
