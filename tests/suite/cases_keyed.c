/* Reductions by key: what must be settled and what must not, the sizes at which plans change, and
 * bad keys. */
#include "core/context.h"
#include "keyed.h"

static int64_t *keys_modulo(int64_t count, int64_t groups) {
    int64_t *keys = allocate(count, sizeof *keys);
    for (int64_t k = 0; k < count; k++)
        keys[k] = k % groups;
    return keys;
}

static keyed_or_scan by_rows(const sample *x, rf_reduction reduction, const int64_t *keys,
                             int64_t groups) {
    return (keyed_or_scan){
        .x = x,
        .reduction = reduction,
        .options.over = RF_COLUMNS,
        .keys = {.type = RF_I64, .data = keys, .count = x->view.rows, .groups = groups}};
}

/* Every column holds `terms`, all with one key. Wide rows take other kernels than narrow ones. */
static void agree_on_terms(rf_type type, const double *terms, int count, keyed_or_scan task) {
    int64_t *keys = keys_modulo(count, 1);
    for (int64_t width = 1; width <= 9; width += 8) {
        double *values = allocate(count * width, sizeof *values);
        for (int64_t k = 0; k < count * width; k++)
            values[k] = terms[k / width];
        sample x = sample_of(values, type, count, width, PACKED);
        const keyed_or_scan whole = by_rows(&x, task.reduction, keys, 1);
        task.x = &x;
        task.keys = whole.keys;
        task.options.over = RF_COLUMNS;
        agree_by_key_or_scan(&task);
        free_sample(&x);
        free(values);
    }
    free(keys);
}

/* The two words end just below a tie. Terms that the low word loses, each in full, carry the sum
 * over it by a sixteenth of their total, so the radius must hold nearly all of that. */
CASE(bounds_cascade_radius) {
    enum { LOST = 64 };
    double terms[2 + LOST] = {1, 0x1p-53 - 30 * 0x1p-106};
    for (int k = 0; k < LOST; k++)
        terms[2 + k] = 0x1p-107;
    agree_on_terms(RF_F64, terms, COUNT_OF(terms), (keyed_or_scan){.reduction = RF_SUM});
    sample line = sample_of(terms, RF_F64, COUNT_OF(terms), 1, PACKED);
    agree_by_key_or_scan(&(keyed_or_scan){.x = &line, .cumsum = true});
    free_sample(&line);
}

/* Each square underflows to nothing, and their sum does not. */
CASE(bounds_cascade_underflow) {
    const double terms[] = {0x1p-540, -0x1.8p-540, 0x1.4p-541};
    for (rf_reduction reduction = RF_VAR; reduction <= RF_NORM; reduction++)
        agree_on_terms(RF_F64, terms, COUNT_OF(terms),
                       (keyed_or_scan){.reduction = reduction, .must_fall_back = true});
}

CASE(keyed_overflow_on_the_way) {
    const double terms[] = {0x1p1023, 0x1p1023, 0x1p1023, 3, -0x1p1023, -0x1p1023, -0x1p1023};
    for (rf_reduction reduction = RF_SUM; reduction <= RF_NORM; reduction++)
        agree_on_terms(RF_F64, terms, COUNT_OF(terms), (keyed_or_scan){.reduction = reduction});
}

/* Ties, exact zeros, NaN and empty groups are ordinary, and must not cost the exact pass. */
CASE(keyed_ordinary_data_is_settled) {
    static const data_kind KINDS[] = {NORMAL, COUNTS, PIXELS, MOSTLY_ZERO, NOT_FINITE};
    for (int k = 0; k < COUNT_OF(KINDS); k++)
        for (rf_type type = RF_F32; type <= RF_F64; type++) {
            sample x = make_sample(KINDS[k], type, 300, k % 2 ? 2 : 20, k == 3 ? CSR32 : PACKED);
            int64_t *keys = keys_modulo(300, 70);
            for (rf_reduction reduction = RF_SUM; reduction <= RF_MEAN; reduction++) {
                keyed_or_scan task = by_rows(&x, reduction, keys, 75);
                task.must_not_fall_back = true;
                agree_by_key_or_scan(&task);
            }
            free(keys);
            free_sample(&x);
        }
}

/* Large and small groups side by side, tables beyond the caches, and keys of several digits. */
CASE(keyed_large_plans) {
    static const int64_t SHAPES[][3] = {
        {70000, 1, 9000}, {9000, 16, 3}, {5000, 40, 2000}, {300000, 1, 40000}, {40, 3000, 7}};
    for (int s = 0; s < scaled(COUNT_OF(SHAPES), 3); s++) {
        const int64_t rows = SHAPES[s][0], groups = SHAPES[s][2];
        sample x = make_sample(s % 2 ? CANCELLING : NORMAL, s % 2 ? RF_F64 : RF_F32, rows,
                               SHAPES[s][1], PACKED);
        int64_t *keys = allocate(rows, sizeof *keys);
        for (int64_t k = 0; k < rows; k++)
            keys[k] = one_in(2) ? groups - 1 : random_between(-1, groups - 1);
        for (rf_reduction reduction = RF_MEAN; reduction <= RF_ARGMAX;
             reduction += RF_ARGMAX - RF_MEAN) {
            const keyed_or_scan task = by_rows(&x, reduction, keys, groups);
            agree_by_key_or_scan(&task);
        }
        free(keys);
        free_sample(&x);
    }
}

/* The output ends at an unmapped page, or at the end of an allocation on a GPU. */
CASE(keyed_bad_keys_are_named) {
    enum { ROWS = 700, KEYS = 5 };
    static const int64_t BAD[] = {KEYS, -2, INT64_MIN, INT64_MAX};
    for (int round = 0; round < 16; round++) {
        sample x =
            make_sample(NORMAL, RF_F32, ROWS, round % 2 ? 16 : 1, round % 8 < 4 ? PACKED : CSR32);
        int64_t *keys = keys_modulo(ROWS, KEYS);
        keys[613] = RANDOM_OF(BAD);
        const size_t bytes = (size_t)(KEYS * x.view.cols) * sizeof(float);
        for (const target *where = targets; where < targets + target_count; where++) {
            placed in = place_sample(where->space, &x);
            const fenced guarded = fence(bytes);
            void *out = where->space == RF_HOST ? guarded.bytes : device_zeros(bytes);
            void *list = place_bytes(where->space, keys, ROWS * sizeof *keys);
            const rf_keys by = {.type = RF_I64, .data = list, .count = ROWS, .groups = KEYS};
            const char *forced = where->context->forced_engine;
            where->context->forced_engine = round % 4 == 1 ? "gather" : NULL;
            CHECK(rf_reduce(where->context, round < 8 ? RF_SUM : RF_MAX, &in.view,
                            &(rf_reduce_options){.over = RF_COLUMNS, .keys = &by}, out,
                            NULL) == RF_ERROR_DATA &&
                  strstr(rf_message(), "key 613"));
            CHECK(rf_synchronize(where->context) == RF_OK);
            where->context->forced_engine = forced;
            free_placed(where->space, list);
            free_placed(RF_DEVICE, where->space == RF_HOST ? NULL : out);
            unfence(guarded);
            unplace_sample(&in);
        }
        free(keys);
        free_sample(&x);
    }
}

CASE(keyed_bad_arguments) {
    float values[6] = {0}, out[6];
    const int32_t list[] = {0, 1, 0};
    const rf_matrix x = rf_dense(values, RF_F32, 3, 2);
    const rf_keys good = {.type = RF_I32, .data = list, .count = 3, .groups = 2};
    rf_keys keys = good;
    rf_reduce_options options = {.over = RF_COLUMNS, .keys = &keys};
#define REFUSED(status, words)                                                                     \
    CHECK(rf_reduce(reference.context, RF_SUM, &x, &options, out, NULL) == (status) &&             \
          strstr(rf_message(), words)),                                                            \
        keys = good
    CHECK(rf_reduce_count(&x, &options) == 4);
    keys.count = 2, REFUSED(RF_ERROR_SHAPE, "2 keys for an axis of length 3");
    keys.type = RF_F32, REFUSED(RF_ERROR_ARGUMENT, "integers");
    keys.groups = -1, REFUSED(RF_ERROR_ARGUMENT, "groups");
    keys.groups = INT64_MAX, REFUSED(RF_ERROR_ARGUMENT, "groups");
    keys.data = NULL, REFUSED(RF_ERROR_ARGUMENT, "null");
    keys.data = out, REFUSED(RF_ERROR_ARGUMENT, "overlaps the keys");
    keys.reserved[0] = 1, REFUSED(RF_ERROR_ARGUMENT, "reserved");
    options.over = RF_WHOLE, REFUSED(RF_ERROR_ARGUMENT, "RF_COLUMNS");
    CHECK(rf_cumsum(reference.context, &x, &options, out) == RF_ERROR_ARGUMENT);
    CHECK(rf_mask(reference.context, &x, &options, (int64_t[]){0}, out) == RF_ERROR_ARGUMENT);
}
