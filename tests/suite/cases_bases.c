/* A base's rows and ids through changes. Its searches are tested wherever a problem has one. */
#include "bases.h"
#include "core/context.h"

#define REFUSED(call, status, words) CHECK((call) == (status) && strstr(rf_message(), words))

static const float SIX[] = {1, 0, 3, 0, 5, 6};

static void check_ids(const rf_base *base, const int64_t *wanted, int count, int64_t next_id) {
    int64_t ids[8];
    CHECK(rf_base_matrix(base)->rows == count && rf_base_next_id(base) == next_id);
    CHECK(rf_base_ids(base, ids) == RF_OK && !memcmp(ids, wanted, (size_t)count * sizeof *ids));
}

static rf_base *base_of(const target *where, const sample *x, rf_base_options options) {
    placed rows = place_sample(where->space, x);
    rf_base *base;
    options.copy = 1;
    if (rf_base_create(where->context, RF_DOT, &rows.view, &options, &base) != RF_OK)
        give_up(rf_message());
    unplace_sample(&rows);
    return base;
}

static void check_rows(const rf_base *base, const double *values, int64_t rows) {
    const rf_matrix *x = rf_base_matrix(base);
    void *data = allocate(rf_is_sparse(x) ? x->entries : x->rows * x->cols, sizeof(double));
    void *offsets = allocate(x->rows + 1, sizeof(int64_t));
    void *columns = allocate(x->entries, sizeof(int64_t));
    CHECK(x->rows == rows && rf_base_rows(base, RF_HOST, data, offsets, columns) == RF_OK);
    const rf_matrix copy = rf_is_sparse(x) ? rf_csr(data, x->type, x->rows, x->cols, x->storage,
                                                    offsets, columns, x->entries)
                                           : rf_dense(data, x->type, x->rows, x->cols);
    for (int64_t n = 0; n < rows * x->cols && !has_failed(); n++)
        CHECK(rf_element_at(&copy, n) == values[n]);
    free(data);
    free(offsets);
    free(columns);
}

/* Small whole numbers, which every type holds. */
CASE(bases_take_rows_of_any_type_and_storage) {
    enum { ROWS = 9, COLS = 5, PARTS = 4, SIZE = ROWS * COLS };
    double values[PARTS * SIZE];
    for (int n = 0; n < scaled(20, 6) * target_count; n++) {
        const target *where = &targets[n % target_count];
        rf_base *base = NULL;
        for (int k = 0; k < PARTS * SIZE; k++)
            values[k] = one_in(2) ? 0 : (double)random_between(1, 127);
        for (int64_t part = 0; part < PARTS; part++) {
            sample x = sample_of(values + part * SIZE, draw_type(), ROWS, COLS,
                                 (layout)random_between(0, LAYOUTS - 1));
            placed rows = place_sample(on_gpu() && one_in(2) ? RF_DEVICE : RF_HOST, &x);
            if (base)
                CHECK(rf_base_add(base, &rows.view, NULL) == RF_OK);
            else
                base = base_of(where, &x, (rf_base_options){0});
            unplace_sample(&rows);
            free_sample(&x);
        }
        check_rows(base, values, (int64_t)PARTS * ROWS);
        CHECK(rf_base_remove(base, (int64_t[]){1, PARTS * ROWS - 1, 0, 1}, 4) == RF_OK);
        check_rows(base, values + (ptrdiff_t)2 * COLS, PARTS * ROWS - 3);
        rf_base_destroy(base);
    }
}

CASE(bases_refuse_values_that_their_type_would_round) {
    static const struct {
        rf_type type;
        double held, beyond;
    } EDGES[] = {{RF_F32, 0x1p-149, 0x1p-150},
                 {RF_F32, 0x1p24, 0x1p24 + 1},
                 {RF_F16, 65504, 65536},
                 {RF_F16, 0x1p-24, 0x1.8p-24},
                 {RF_BF16, 256, 257},
                 {RF_I8, -128, 128},
                 {RF_U8, 255, -1},
                 {RF_I32, -7, 0.5},
                 {RF_I64, -0x1p63, 0x1p63},
                 {RF_U64, 0x1p63, 0x1p64},
                 {RF_U16, 65535, NAN}};
    for (int n = 0; n < COUNT_OF(EDGES); n++) {
        const double rows[] = {1, EDGES[n].held, EDGES[n].beyond};
        sample x = sample_of(rows, EDGES[n].type, 1, 1, n % 2 ? PACKED : CSR32);
        rf_base *base = base_of(&targets[n % target_count], &x, (rf_base_options){0});
        REFUSED(rf_base_add(base, (rf_matrix[]){rf_dense(rows + 1, RF_F64, 2, 1)}, NULL),
                RF_ERROR_DATA, "row 1, column 0");
        CHECK(rf_base_add(base, (rf_matrix[]){rf_dense(rows + 1, RF_F64, 1, 1)}, NULL) == RF_OK);
        check_rows(base, rows, 2);
        rf_base_destroy(base);
        free_sample(&x);
    }
}

CASE(bases_keep_their_ids_through_refused_changes) {
    const rf_matrix two = rf_dense(SIX, RF_F32, 2, 3), narrow = rf_dense(SIX, RF_F32, 3, 2);
    const rf_matrix inexact = rf_dense((int64_t[]){1, 2, INT64_MAX}, RF_I64, 1, 3);
    const rf_matrix unsorted =
        rf_csr(SIX, RF_F32, 1, 3, RF_CSR32, (int32_t[]){0, 2}, (int32_t[]){1, 0}, 2);
    sample x = make_sample(NORMAL, RF_F32, 2, 3, PACKED);
    for (int t = 0; t < target_count; t++) {
        rf_base *base = base_of(&targets[t], &x, (rf_base_options){.ids = (int64_t[]){9, 4}});
        REFUSED(rf_base_add(base, &two, (int64_t[]){20, 4}), RF_ERROR_DATA, "4 is already in");
        REFUSED(rf_base_add(base, &two, (int64_t[]){20, 20}), RF_ERROR_DATA, "20 is given twice");
        REFUSED(rf_base_add(base, &two, (int64_t[]){20, -1}), RF_ERROR_DATA, "not -1");
        REFUSED(rf_base_add(base, &narrow, NULL), RF_ERROR_SHAPE, "differ in length");
        REFUSED(rf_base_add(base, &inexact, NULL), RF_ERROR_DATA, "2^53");
        REFUSED(rf_base_add(base, &unsorted, NULL), RF_ERROR_DATA, "broken CSR");
        REFUSED(rf_base_remove(base, (int64_t[]){9, 5}, 2), RF_ERROR_DATA, "5 is not in");
        REFUSED(rf_base_remove(base, (int64_t[]){-1}, 1), RF_ERROR_DATA, "-1 is not in");
        REFUSED(rf_base_remove(base, NULL, 1), RF_ERROR_ARGUMENT, "ids");
        check_ids(base, (int64_t[]){9, 4}, 2, 10);

        CHECK(rf_base_remove(base, (int64_t[]){4, 9}, 2) == RF_OK);
        CHECK(rf_base_add(base, &two, NULL) == RF_OK);
        CHECK(rf_base_add(base, &two, (int64_t[]){INT64_MAX - 1, 9}) == RF_OK);
        REFUSED(rf_base_add(base, &two, NULL), RF_ERROR_DATA, "no ids are left");
        check_ids(base, (int64_t[]){10, 11, INT64_MAX - 1, 9}, 4, INT64_MAX);
        rf_base_destroy(base);

        base = base_of(&targets[t], &x, (rf_base_options){.next_id = 6});
        CHECK(rf_base_add(base, &two, NULL) == RF_OK);
        check_ids(base, (int64_t[]){0, 1, 6, 7}, 4, 8);
        rf_base_destroy(base);
    }
    free_sample(&x);
}

static int note_first(void *user, int64_t count, const int64_t *i, const int64_t *j,
                      const void *values) {
    (void)values;
    memcpy(user, (int64_t[]){count, *i, *j}, 3 * sizeof count);
    return 0;
}

/* On either side, and in a context that did not prepare it. */
CASE(bases_name_their_rows_wherever_they_stand) {
    const rf_matrix two = rf_dense(SIX, RF_F32, 2, 3);
    const rf_pairs_options options = {.has_cutoff = 1, .cutoff = 60};
    rf_base *base;
    int64_t found[3];
    CHECK(rf_base_create(reference.context, RF_DOT, &two,
                         &(rf_base_options){.ids = (int64_t[]){9, 4}}, &base) == RF_OK);
    for (int side = 0; side < 2; side++) {
        CHECK(rf_matches(targets[0].context, RF_DOT, side ? &two : rf_base_matrix(base),
                         side ? rf_base_matrix(base) : &two, &options, note_first, found) == RF_OK);
        CHECK(found[0] == 1 && found[1 + side] == 4 && found[2 - side] == 1);
    }
    rf_base_destroy(base);
}

/* Searches between many small additions meet rows after the prepared ones, rows that have moved,
 * and a base that is prepared again. */
CASE(bases_that_grow_between_searches) {
    enum { FIRST = 300, STEP = 7, QUERIES = 9, K = 3, COLS = 20 };
    const int64_t steps = scaled(40, 8), rows = FIRST + steps * STEP;
    sample x = make_sample(ROW_SCALES, RF_F32, rows, COLS, PACKED);
    for (int t = 0; t < target_count; t++) {
        const target *where = &targets[t];
        placed all = place_sample(where->space, &x);
        const rf_matrix queries = rf_some_rows(&all.view, FIRST, QUERIES);
        const rf_metric metric = t % 2 ? RF_COSINE : RF_SQEUCLIDEAN;
        struct {
            int64_t indices[QUERIES * K];
            float values[QUERIES * K];
        } found[2] = {0}, *room = place_bytes(where->space, found, sizeof found);
        rf_base *base;
        where->context->forced_engine = on_gpu() ? "filter" : forced_engine;
        CHECK(rf_prepare(where->context, metric, (rf_matrix[]){rf_some_rows(&all.view, 0, FIRST)},
                         &base) == RF_OK);
        for (int64_t held = FIRST; held < rows && !has_failed(); held += STEP) {
            const rf_matrix plain = rf_some_rows(&all.view, 0, held + STEP);
            CHECK(rf_base_add(base, (rf_matrix[]){rf_some_rows(&plain, held, STEP)}, NULL) ==
                  RF_OK);
            for (int n = 0; n < 2; n++)
                CHECK(rf_nearest(where->context, metric, &queries,
                                 n ? rf_base_matrix(base) : &plain, K, NULL, room[n].indices,
                                 room[n].values) == RF_OK);
            CHECK(rf_synchronize(where->context) == RF_OK);
            fetch_bytes(where->space, found, room, sizeof found);
            CHECK(!memcmp((char *)&found[0], (char *)&found[1], sizeof *found));
        }
        where->context->forced_engine = forced_engine;
        rf_base_destroy(base);
        free_placed(where->space, room);
        unplace_sample(&all);
    }
    free_sample(&x);
}
