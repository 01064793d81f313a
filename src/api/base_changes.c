/* Adding and removing rows. A change builds the next content beside the present one, and replaces
 * that only when nothing more can fail. */
#include "api/conform.h"
#include "api/ids.h"
#include "api/integers.h"
#include "cuda/cuda_backend.h"

void rf_drop_content(rf_context *context, const rf_base_content *content,
                     const rf_base_content *kept) {
    rf_drop_store(context, &content->rows, kept ? &kept->rows : NULL);
    for (int space = RF_HOST; space <= RF_DEVICE; space++)
        rf_drop_store(context, &content->ids[space], kept ? &kept->ids[space] : NULL);
}

/* A change is refused before it queues anything that a graph could replay. */
static rf_status begin_change(const rf_call *call, const rf_matrix *rows) {
    if (call->space == RF_DEVICE)
        RF_TRY(rf_cuda_require_no_capture(call->context));
    return rf_follow_changes(call, rows);
}

static bool has_moved(const rf_row_store *next, const rf_row_store *present) {
    return memcmp(next->arrays, present->arrays, sizeof next->arrays) != 0;
}

/* Takes the next content, unless making it failed. The GPU is waited for, unless rows there were
 * only appended in place: then nothing is freed, and later calls follow an event. */
static rf_status commit(const rf_call *call, rf_base *base, rf_base_content *next,
                        rf_status status) {
    const bool moved = has_moved(&next->rows, &base->content.rows);
    const bool appended = next->rows.matrix.space == RF_DEVICE && !moved &&
                          next->rows.matrix.rows > base->content.rows.matrix.rows &&
                          !has_moved(&next->ids[RF_DEVICE], &base->content.ids[RF_DEVICE]);
    if (status == RF_OK && call->space == RF_DEVICE)
        status = appended ? rf_cuda_record_event(call->context, &base->added)
                          : rf_cuda_synchronize(call->context);
    if (status != RF_OK) {
        rf_drop_content(call->context, next, &base->content);
        return status;
    }
    if (moved)
        rf_unprepare(base); /* it may point into the rows */
    rf_drop_content(call->context, &base->content, next);
    next->rows.matrix.base = base;
    base->content = *next;
    return RF_OK;
}

/* ---- Ids ---- */

static rf_status allocate_list(int64_t **list, int64_t count) {
    *list = rf_allocate_pages((size_t)(count + 1) * sizeof **list);
    return *list ? RF_OK : rf_fail(RF_ERROR_MEMORY, "no memory for %" PRId64 " ids", count);
}

static rf_status append_ids(rf_context *context, rf_base_content *next, const int64_t *ids,
                            int64_t count) {
    const rf_matrix column = rf_dense(ids, RF_I64, count, 1);
    for (int space = RF_HOST; space <= (int)next->rows.matrix.space; space++) {
        if (!next->has_ids)
            next->ids[space] = rf_empty_store(&column, (rf_space)space);
        RF_TRY(rf_append_to_store(context, &next->ids[space], &column, rf_all_rows(&column)));
    }
    next->has_ids = true;
    return RF_OK;
}

/* Gives ids to `count` rows that follow the first `held`. */
static rf_status name_new_rows(rf_context *context, rf_base_content *next, int64_t held,
                               const int64_t *ids, int64_t count) {
    const int64_t first = next->next_id;
    if (ids)
        RF_TRY(rf_check_new_ids(next, held, ids, count, &next->next_id));
    else if (__builtin_add_overflow(first, count, &next->next_id))
        return rf_fail(RF_ERROR_DATA, "no ids are left above the highest: give the new rows ids");
    bool are_positions = !next->has_ids;
    for (int64_t n = 0; n < count && are_positions; n++)
        are_positions = (ids ? ids[n] : first + n) == held + n;
    if (are_positions)
        return RF_OK;

    const int64_t unwritten = next->has_ids ? 0 : held;
    RF_SCOPED(rf_free_variable) int64_t *column = NULL;
    RF_TRY(allocate_list(&column, unwritten + count));
    for (int64_t row = 0; row < unwritten; row++)
        column[row] = row;
    for (int64_t n = 0; n < count; n++)
        column[unwritten + n] = ids ? ids[n] : first + n;
    return append_ids(context, next, column, unwritten + count);
}

/* ---- Rows ---- */

static rf_status append_rows(rf_context *context, rf_row_store *store, const rf_matrix *more,
                             rf_row_list list) {
    const rf_matrix *x = &store->matrix;
    if (more->type == x->type && more->storage == x->storage && !(rf_is_sparse(x) && list.rows)) {
        RF_TRY(rf_require_index_room(x, more->entries));
        return rf_append_to_store(context, store, more, list);
    }
    rf_row_store copy = rf_empty_store(x, RF_HOST);
    rf_status status = rf_conform(context, more, list, &copy);
    if (status == RF_OK)
        status = rf_require_index_room(x, copy.matrix.entries);
    if (status == RF_OK)
        status = rf_append_to_store(context, store, &copy.matrix, rf_all_rows(&copy.matrix));
    rf_drop_store(context, &copy, NULL);
    return status;
}

static rf_status check_indices(rf_context *context, const rf_matrix *x) {
    if (x->space == RF_HOST || !rf_is_sparse(x))
        return RF_OK;
    RF_TRY(rf_cuda_check_csr(context, x));
    return rf_cuda_synchronize(context);
}

/* ---- The changes ---- */

static rf_status validate_ids(const int64_t *ids, int64_t count) {
    rf_extent extent;
    return rf_validate_array(ids, "ids", 1, count, 0, sizeof *ids, &extent);
}

rf_status rf_start_base(const rf_call *call, rf_base *base, const rf_base_options *options) {
    const rf_matrix *b = rf_base_matrix(base);
    if (!options->ids && !options->copy) {
        base->content.next_id = rf_max(b->rows, options->next_id);
        return RF_OK;
    }
    RF_TRY(options->ids ? validate_ids(options->ids, b->rows) : RF_OK);
    RF_TRY(begin_change(call, b));
    rf_base_content next = base->content;
    rf_status status = name_new_rows(call->context, &next, 0, options->ids, b->rows);
    next.next_id = rf_max(next.next_id, options->next_id);
    if (status == RF_OK && options->copy) {
        next.rows = rf_empty_store(b, b->space);
        status = rf_append_to_store(call->context, &next.rows, b, rf_all_rows(b));
    }
    return commit(call, base, &next, status);
}

static rf_status add(const rf_call *call, rf_base_content *next, const rf_matrix *rows,
                     const int64_t *ids) {
    RF_TRY(begin_change(call, &next->rows.matrix));
    RF_TRY(rf_follow_changes(call, rows));
    RF_TRY(check_indices(call->context, rows));
    RF_TRY(rf_require_doubles(call, rows, "the new rows", 0, rows->rows));
    RF_TRY(name_new_rows(call->context, next, next->rows.matrix.rows, ids, rows->rows));
    return append_rows(call->context, &next->rows, rows, rf_all_rows(rows));
}

rf_status rf_base_add(rf_base *base, const rf_matrix *rows, const int64_t *ids) {
    rf_matrix more, together;
    RF_TRY(rf_require(base, "base"));
    RF_TRY(rf_validate_matrix(rows, "rows", &more));
    RF_TRY(ids ? validate_ids(ids, more.rows) : RF_OK);
    together = *rf_base_matrix(base);
    const rf_space space = together.space == RF_DEVICE ? RF_DEVICE : more.space;
    together.space = more.space;
    RF_TRY(rf_validate_comparable(&more, &together));
    together.rows += more.rows;
    RF_TRY(rf_validate_shape(&together, "the base"));
    if (more.rows == 0)
        return RF_OK;
    rf_call call;
    RF_TRY(rf_call_begin(&call, base->context, space, 0));
    rf_base_content next = base->content;
    return rf_call_end(&call, commit(&call, base, &next, add(&call, &next, &more, ids)));
}

static rf_status keep_others(rf_context *context, const rf_base_content *present,
                             rf_base_content *next, const int64_t *ids, int64_t count) {
    const rf_matrix *x = &present->rows.matrix;
    RF_SCOPED(rf_free_variable) int64_t *kept = NULL;
    int64_t kept_count;
    RF_TRY(allocate_list(&kept, x->rows));
    RF_TRY(rf_rows_without(present, ids, count, kept, &kept_count));
    RF_TRY(append_rows(context, &next->rows, x, (rf_row_list){kept, kept_count}));
    for (int64_t n = 0; n < kept_count; n++)
        kept[n] = rf_id_at(present, kept[n]);
    return append_ids(context, next, kept, kept_count);
}

rf_status rf_base_remove(rf_base *base, const int64_t *ids, int64_t count) {
    RF_TRY(rf_require(base, "base"));
    if (count < 0)
        return rf_fail(RF_ERROR_ARGUMENT, "the count of ids is negative");
    RF_TRY(validate_ids(ids, count));
    if (count == 0)
        return RF_OK;
    const rf_matrix *x = rf_base_matrix(base);
    rf_call call;
    RF_TRY(rf_call_begin(&call, base->context, x->space, 0));
    rf_base_content next = {.rows = rf_empty_store(x, x->space), .next_id = base->content.next_id};
    rf_status status = begin_change(&call, x);
    if (status == RF_OK)
        status = keep_others(base->context, &base->content, &next, ids, count);
    return rf_call_end(&call, commit(&call, base, &next, status));
}
