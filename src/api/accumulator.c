/* The public accumulator: one superaccumulator with its carries propagated, and its saved form,
 * which docs/c-api.md lays out. */
#include <stdlib.h>

#include "api/integers.h"
#include "convert/host_call.h"
#include "reference/reference.h"

enum { MAGIC = 0x43414652, FORMAT_VERSION = 1 };
enum { MAGIC_WORD, VERSION_WORD, SEEN_WORD, SUM_WORD, HASH_WORD = SUM_WORD + RF_LIMBS };

_Static_assert(4 * (HASH_WORD + 1) == RF_ACCUMULATOR_BYTES, "the saved form has a fixed length");

struct rf_accumulator {
    rf_superacc superacc;
};

rf_status rf_accumulator_create(rf_accumulator **accumulator) {
    RF_TRY(rf_require(accumulator, "accumulator"));
    *accumulator = calloc(1, sizeof **accumulator);
    return *accumulator ? RF_OK : rf_fail(RF_ERROR_MEMORY, "no memory for an accumulator");
}

void rf_accumulator_destroy(rf_accumulator *accumulator) {
    free(accumulator);
}

/* The top limb is only the sign. It takes 2^96 of the largest products to reach it, but merging an
 * accumulator with itself doubles it. */
static bool in_range(const rf_superacc *superacc) {
    const int64_t top = superacc->sum[0].limb[RF_LIMBS - 1];
    return top == 0 || top == -1;
}

static rf_status add_superacc(rf_accumulator *accumulator, const rf_superacc *more) {
    rf_superacc sum = accumulator->superacc;
    rf_superacc_merge(&sum, more, RF_FORMULA_SUM);
    if (!in_range(&sum))
        return rf_fail(RF_ERROR_DATA, "the sum is beyond 2^2144, which an accumulator cannot hold");
    accumulator->superacc = sum;
    return RF_OK;
}

/* The back ends multiply doubles, so the reference takes integers that no double equals. */
static rf_status add_long_products(rf_context *context, const rf_matrix *a, const rf_matrix *b,
                                   rf_superacc *superacc) {
    RF_HOST_CALL(host_call, context);
    rf_matrix left, right;
    RF_TRY(rf_fetch_matrix(host_call, a, "a", &left));
    RF_TRY(rf_fetch_matrix(host_call, b, "b", &right));
    return rf_reference_accumulate(context, &left, &right, superacc);
}

/* If a factor is an integer that no double equals, adds nothing and sets *inexact to its place. */
static rf_status add_terms(const rf_call *call, const rf_matrix *a, const rf_matrix *b,
                           rf_superacc *superacc, int64_t *inexact) {
    const bool as_doubles = b && !rf_are_integer_squares(a, b);
    if (as_doubles)
        RF_TRY(rf_find_inexact(call, a, inexact));
    if (as_doubles && *inexact < 0)
        RF_TRY(rf_find_inexact(call, b, inexact));
    return *inexact < 0 ? call->backend->accumulate(call->context, a, b, superacc) : RF_OK;
}

static rf_status accumulate(rf_context *context, rf_accumulator *accumulator, const rf_matrix *a,
                            const rf_matrix *b) {
    RF_TRY(rf_require(context, "context"));
    RF_TRY(rf_require(accumulator, "accumulator"));
    if (a->rows == 0 || a->cols == 0)
        return RF_OK;
    rf_superacc more = {0};
    int64_t inexact = -1;
    rf_call call;
    RF_TRY(rf_call_begin(&call, context, a->space, 0));
    RF_TRY(rf_call_end(&call, add_terms(&call, a, b, &more, &inexact)));
    if (inexact >= 0)
        RF_TRY(add_long_products(context, a, b, &more));
    return add_superacc(accumulator, &more);
}

rf_status rf_accumulator_add(rf_context *context, rf_accumulator *accumulator, const rf_matrix *x) {
    rf_matrix view;
    RF_TRY(rf_validate_matrix(x, "x", &view));
    return accumulate(context, accumulator, &view, NULL);
}

rf_status rf_accumulator_add_products(rf_context *context, rf_accumulator *accumulator,
                                      const rf_matrix *a, const rf_matrix *b) {
    rf_matrix left, right;
    RF_TRY(rf_validate_matrix(a, "a", &left));
    RF_TRY(rf_validate_matrix(b, "b", &right));
    RF_TRY(rf_validate_comparable(a, b));
    if (a->rows != b->rows)
        return rf_fail(RF_ERROR_SHAPE,
                       "products need equal shapes, not %" PRId64 " and %" PRId64 " rows", a->rows,
                       b->rows);
    return accumulate(context, accumulator, &left, &right);
}

rf_status rf_accumulator_merge(rf_accumulator *into, const rf_accumulator *from) {
    RF_TRY(rf_require(into, "into"));
    RF_TRY(rf_require(from, "from"));
    return add_superacc(into, &from->superacc);
}

rf_status rf_accumulator_round(const rf_accumulator *accumulator, rf_type type, void *value) {
    RF_TRY(rf_require(accumulator, "accumulator"));
    RF_TRY(rf_require(value, "value"));
    if (type != RF_F32 && type != RF_F64)
        return rf_fail(RF_ERROR_ARGUMENT, "an accumulator rounds to f32 or f64 only");
    rf_scratch scratch;
    fenv_t callers;
    rf_environment_enter(&callers);
    rf_store(value, type, 0,
             rf_superacc_round(&accumulator->superacc, RF_FORMULA_SUM, type, 0, 0, &scratch));
    rf_environment_leave(&callers);
    return RF_OK;
}

static void put_word(unsigned char *bytes, int word, uint32_t value) {
    for (int k = 0; k < 4; k++)
        bytes[4 * word + k] = (unsigned char)(value >> 8 * k);
}

static uint32_t get_word(const unsigned char *bytes, int word) {
    uint32_t value = 0;
    for (int k = 0; k < 4; k++)
        value |= (uint32_t)bytes[4 * word + k] << 8 * k;
    return value;
}

static uint32_t hash(const unsigned char *bytes) {
    uint32_t value = 0x811c9dc5;
    for (int k = 0; k < 4 * HASH_WORD; k++)
        value = (value ^ bytes[k]) * 0x01000193;
    return value;
}

static rf_status validate_buffer(const rf_accumulator *accumulator, const void *bytes, size_t size,
                                 rf_status if_short) {
    RF_TRY(rf_require(accumulator, "accumulator"));
    RF_TRY(rf_require(bytes, "bytes"));
    if (size < RF_ACCUMULATOR_BYTES)
        return rf_fail(if_short, "a saved accumulator takes %d bytes, not %zu",
                       RF_ACCUMULATOR_BYTES, size);
    return RF_OK;
}

rf_status rf_accumulator_save(const rf_accumulator *accumulator, void *bytes, size_t size) {
    RF_TRY(validate_buffer(accumulator, bytes, size, RF_ERROR_ARGUMENT));
    put_word(bytes, MAGIC_WORD, MAGIC);
    put_word(bytes, VERSION_WORD, FORMAT_VERSION);
    put_word(bytes, SEEN_WORD, accumulator->superacc.seen);
    for (int k = 0; k < RF_LIMBS; k++)
        put_word(bytes, SUM_WORD + k, (uint32_t)accumulator->superacc.sum[0].limb[k]);
    put_word(bytes, HASH_WORD, hash(bytes));
    return RF_OK;
}

rf_status rf_accumulator_load(rf_accumulator *accumulator, const void *bytes, size_t size) {
    RF_TRY(validate_buffer(accumulator, bytes, size, RF_ERROR_DATA));
    if (get_word(bytes, MAGIC_WORD) != MAGIC)
        return rf_fail(RF_ERROR_DATA, "these bytes are not a saved accumulator");
    if (get_word(bytes, VERSION_WORD) != FORMAT_VERSION)
        return rf_fail(RF_ERROR_DATA,
                       "the saved accumulator has format version %" PRIu32
                       "; this rowfold reads %d",
                       get_word(bytes, VERSION_WORD), FORMAT_VERSION);
    rf_superacc superacc = {.seen = get_word(bytes, SEEN_WORD)};
    for (int k = 0; k < RF_LIMBS - 1; k++)
        superacc.sum[0].limb[k] = get_word(bytes, SUM_WORD + k);
    superacc.sum[0].limb[RF_LIMBS - 1] = (int32_t)get_word(bytes, HASH_WORD - 1);
    if (get_word(bytes, HASH_WORD) != hash(bytes) || !in_range(&superacc) ||
        superacc.seen > (RF_SAW_NAN | RF_SAW_PLUS_INFINITY | RF_SAW_MINUS_INFINITY))
        return rf_fail(RF_ERROR_DATA, "the saved accumulator is damaged");
    accumulator->superacc = superacc;
    return RF_OK;
}
