/* rf_coalesce: the entries are sorted, and those that share a place are added exactly. */

#include "convert/sort.h"
#include "exact/integer.h"

/* Sorted entries, on their way to the front of their own arrays. */
typedef struct merging {
    rf_context *context;
    const rf_coo *x;
    rf_cells cells;
} merging;

/* ---- The entries of one place ---- */

/* False if a double cannot hold some partial sum, or an entry is not finite. */
static bool add_plainly(rf_type type, const void *values, int64_t count, double *sum) {
    *sum = 0;
    for (int64_t k = 0; k < count; k++) {
        const rf_ball next = rf_two_sum(*sum, rf_load(values, type, k));
        *sum = next.hi;
        /* One rounding, in the last addition, is the right one for f64. */
        if (next.lo != 0 && !(type == RF_F64 && k == count - 1 && rf_is_finite(next.lo)))
            return false;
    }
    return true;
}

static rf_status add_floats(const merging *job, const void *values, int64_t count, void *out) {
    const rf_type type = job->x->type;
    double sum;
    if (count >= RF_POLL_STEPS || !add_plainly(type, values, count, &sum)) {
        rf_superacc superacc;
        rf_scratch scratch;
        rf_superacc_clear(&superacc, RF_FORMULA_SUM);
        for (int64_t k = 0; k < count; k++) {
            rf_superacc_add(&superacc, RF_FORMULA_SUM, rf_load(values, type, k));
            if ((k + 1) % RF_CARRY_INTERVAL == 0)
                rf_superacc_carry(&superacc, RF_FORMULA_SUM);
            RF_TRY(rf_progress_poll_at(job->context, k));
        }
        sum = rf_superacc_round(&superacc, RF_FORMULA_SUM, type, count, 0, &scratch);
    }
    rf_store(out, type, 0, job->x->boolean ? sum != 0 : sum);
    return RF_OK;
}

static rf_status add_integers(const merging *job, const void *values, int64_t count, int64_t row,
                              int64_t col, void *out) {
    const rf_type type = job->x->type;
    const rf_integer_rule rule = rf_integer_rule_for(type, RF_FORMULA_SUM, false, false);
    rf_integer_state state = {0};
    for (int64_t k = 0; k < count; k++) {
        rf_integer_add(&state, rule, rf_load_word(values, type, k), k);
        RF_TRY(rf_progress_poll_at(job->context, k));
    }
    const uint64_t low = state.sums.sum[0], high = state.sums.sum[1];
    if (!job->x->boolean && high != (low & rule.sign_bit ? ~(uint64_t)0 : 0))
        return rf_fail(RF_ERROR_DATA,
                       "the %" PRId64 " entries at row %" PRId64 ", column %" PRId64
                       " add up to about %.3g, which overflows %s 64-bit integer",
                       count, row, col, rf_integer_result(&state, RF_FORMULA_SUM, RF_F64, count, 0),
                       rule.sign_bit ? "a signed" : "an unsigned");
    *(uint64_t *)out = job->x->boolean ? (low | high) != 0 : low;
    return RF_OK;
}

/* A lone entry is copied, so -0 stays. */
static rf_status merge_place(const merging *job, int64_t row, int64_t first, int64_t count,
                             int64_t kept) {
    const rf_coo *x = job->x;
    const int64_t size = rf_type_size(x->type),
                  col = rf_index_at(job->cells.col, x->storage, first);
    const char *values = job->cells.value + first * size;
    char *out = job->cells.value + kept * size;
    rf_set_index(job->cells.col, x->storage, kept, col);
    if (count > 1 || x->boolean)
        return rf_is_integer(x->type) ? add_integers(job, values, count, row, col, out)
                                      : add_floats(job, values, count, out);
    if (size == 8)
        memmove(out, values, 8);
    else
        memmove(out, values, 4);
    return RF_OK;
}

static rf_status merge_repeats(const merging *job, void *offsets) {
    const rf_storage storage = job->x->storage;
    const void *cols = job->cells.col;
    for (int64_t row = 0, k = 0, kept = 0; row < job->x->rows; row++) {
        for (const int64_t end = rf_index_at(offsets, storage, row + 1); k < end; kept++) {
            const int64_t first = k, col = rf_index_at(cols, storage, k);
            for (; k < end && rf_index_at(cols, storage, k) == col; k++)
                RF_TRY(rf_progress_poll_at(job->context, k));
            RF_TRY(merge_place(job, row, first, k - first, kept));
        }
        rf_set_index(offsets, storage, row + 1, kept);
        RF_TRY(rf_progress_poll_at(job->context, row));
    }
    return RF_OK;
}

/* ---- The call ---- */

/* Its type, shape and space obey the rules of any matrix. */
static rf_status validate_list(const rf_coo *x) {
    RF_TRY(rf_require(x, "x"));
    RF_TRY(rf_require_zero(x->reserved, sizeof x->reserved, "x"));
    RF_TRY(rf_validate_shape(
        &(rf_matrix){.type = x->type, .space = x->space, .rows = x->rows, .cols = x->cols}, "x"));
    if (x->storage != RF_CSR32 && x->storage != RF_CSR64)
        return rf_fail(RF_ERROR_ARGUMENT, "the storage of x must be RF_CSR32 or RF_CSR64");
    if (x->entries < 0)
        return rf_fail(RF_ERROR_ARGUMENT, "x has %" PRId64 " entries", x->entries);
    if (x->storage == RF_CSR32 && x->entries > INT32_MAX)
        return rf_fail(RF_ERROR_ARGUMENT,
                       "x has too many entries for 32-bit offsets; use RF_CSR64");
    return RF_OK;
}

static rf_status widen_integers(rf_context *context, const rf_matrix *column, uint64_t *words) {
    for (int64_t k = 0; k < column->rows; k++) {
        words[k] = rf_load_word(column->data, column->type, k);
        RF_TRY(rf_progress_poll_at(context, k));
    }
    return RF_OK;
}

/* Gives the list on the host, with its values in the type of the output. */
static rf_status fetch_list(rf_host_call *host_call, const rf_coo *x, rf_coo *host) {
    const int64_t count = x->entries, index_size = rf_index_size(x->storage);
    *host = *x;
    RF_TRY(rf_fetch_array(host_call, x->space, &host->data, count, rf_type_size(x->type), "x"));
    RF_TRY(
        rf_fetch_array(host_call, x->space, &host->row_indices, count, index_size, "row_indices"));
    RF_TRY(
        rf_fetch_array(host_call, x->space, &host->col_indices, count, index_size, "col_indices"));
    host->type = rf_is_long_integer(x->type) ? x->type
                 : rf_is_integer(x->type)    ? RF_I64
                                             : rf_result_type_of(x->type);
    if (host->type == x->type)
        return RF_OK;
    const rf_matrix narrow = rf_dense(host->data, x->type, count, 1);
    void *wide =
        rf_host_call_allocate(host_call, count, rf_type_size(host->type), "the widened values");
    host->data = wide;
    if (!wide)
        return RF_ERROR_MEMORY;
    if (host->type == RF_I64)
        return widen_integers(host_call->context, &narrow, wide);
    rf_host_call_stage(host_call, 0, 0, 1);
    RF_TRY(rf_convert(host_call->context, &narrow, NULL, wide, NULL));
    rf_host_call_stage(host_call, 0, 1, 1);
    return RF_OK;
}

static rf_status validate_apart(const rf_coo *x, rf_extent output) {
    const size_t size = (size_t)rf_type_size(x->type), index = (size_t)rf_index_size(x->storage);
    RF_TRY(rf_validate_apart(output, rf_extent_of(x->data, x->entries, size), "x"));
    RF_TRY(rf_validate_apart(output, rf_extent_of(x->row_indices, x->entries, index), "x"));
    return rf_validate_apart(output, rf_extent_of(x->col_indices, x->entries, index), "x");
}

rf_status rf_coalesce(rf_context *context, const rf_coo *x, void *data, void *row_offsets,
                      void *col_indices, rf_matrix *csr) {
    RF_HOST_CALL(host_call, context);
    rf_coo host;
    RF_TRY(validate_list(x));
    RF_TRY(rf_require(csr, "csr"));
    RF_TRY(fetch_list(host_call, x, &host));
    rf_matrix out =
        rf_csr(data, host.type, x->rows, x->cols, x->storage, row_offsets, col_indices, x->entries);
    rf_host_output parts[RF_CSR_PARTS];
    RF_TRY(
        rf_host_csr_open(host_call, &(rf_matrix){.type = x->type, .space = x->space}, &out, parts));
    for (int k = 0; k < RF_CSR_PARTS; k++)
        RF_TRY(validate_apart(x, parts[k].extent));
    const merging job = {context, &host, {parts[RF_CSR_INDICES].host, parts[RF_CSR_DATA].host}};
    void *offsets = parts[RF_CSR_OFFSETS].host;
    bool repeats;
    RF_TRY(rf_sort_entries(host_call, &host, job.cells, offsets, &repeats));
    if (repeats || x->boolean)
        RF_TRY(merge_repeats(&job, offsets));
    RF_TRY(rf_host_outputs_send(host_call, parts, RF_CSR_PARTS));
    out.entries = rf_index_at(offsets, x->storage, x->rows);
    out.space = x->space;
    *csr = out;
    return RF_OK;
}
