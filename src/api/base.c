/* Making and reading a base, and keeping what the back ends prepare of it current. */
#include "api/base.h"

#include <stdlib.h>

#include "api/ids.h"
#include "api/integers.h"
#include "cuda/cuda_backend.h"
#include "search/planner.h"

const rf_matrix *rf_base_matrix(const rf_base *base) {
    return base ? &base->content.rows.matrix : NULL;
}

const rf_base *rf_base_of(const rf_matrix *x) {
    if (!x->base)
        return NULL;
    const rf_matrix *y = rf_base_matrix(x->base);
    const bool same = x->type == y->type && x->space == y->space && x->storage == y->storage &&
                      x->rows == y->rows && x->cols == y->cols && x->data == y->data &&
                      x->row_stride == y->row_stride && x->col_stride == y->col_stride &&
                      x->row_offsets == y->row_offsets && x->col_indices == y->col_indices &&
                      x->entries == y->entries;
    return same ? x->base : NULL;
}

rf_status rf_follow_changes(const rf_call *call, const rf_matrix *x) {
    return x->space == RF_DEVICE && x->base && x->base->added
               ? rf_cuda_follow_event(call->context, x->base->added)
               : RF_OK;
}

/* ---- What is prepared ---- */

/* Counts a call's packing of the added rows. All are prepared again once those calls have cost as
 * much as that would, which at most doubles the cost of the best schedule. A few rows count for
 * more than their number, since they take launches of their own. */
static bool is_outgrown(rf_prepared *prepared, int64_t rows) {
    enum { MOST_CALLS = 128 };
    const int64_t added = rows - prepared->rows;
    prepared->repacked += rf_max(added, rows / MOST_CALLS);
    return prepared->repacked > rows || added > rf_most_added_rows(prepared->rows);
}

rf_status rf_base_state(const rf_call *call, const rf_base *base, bool whole, void **state) {
    rf_base *cache = (rf_base *)base; /* rf_base_create made it, so it is writable */
    rf_prepared *prepared = call->backend == &rf_cuda_backend ? &cache->on_gpu : &cache->on_host;
    const rf_matrix *b = rf_base_matrix(base);
    if (prepared->state && prepared->rows < b->rows && (whole || is_outgrown(prepared, b->rows))) {
        call->backend->release(call->context, prepared->state);
        prepared->state = NULL;
    }
    if (!prepared->state && b->rows > 0) {
        *prepared = (rf_prepared){.rows = b->rows};
        RF_TRY(call->backend->prepare(call->context, base->metric, b, &prepared->state));
    }
    *state = prepared->state;
    return RF_OK;
}

void rf_unprepare(rf_base *base) {
    rf_context *context = base->context;
    if (base->on_host.state)
        context->host_backend->release(context, base->on_host.state);
    if (base->on_gpu.state && rf_has_gpu(context)) {
        const bool entered = rf_cuda_enter(context) == RF_OK; /* only an allocator may need that */
        rf_cuda_backend.release(context, base->on_gpu.state);
        if (entered)
            rf_cuda_leave(context);
    }
    base->on_host = base->on_gpu = (rf_prepared){0};
}

/* ---- Its life ---- */

typedef struct creation {
    rf_base *base;
    const rf_matrix *source;        /* which may show another base */
    const rf_base_options *options; /* NULL once they have been applied */
} creation;

static rf_status build(const rf_call *call, void *argument) {
    creation *work = argument;
    if (work->options) {
        const rf_matrix *b = rf_base_matrix(work->base);
        RF_TRY(rf_follow_changes(call, work->source));
        RF_TRY(rf_require_doubles(call, b, "b", 0, b->rows));
        RF_TRY(rf_start_base(call, work->base, work->options));
    }
    work->options = NULL;
    void *state;
    return rf_base_state(call, work->base, true, &state);
}

rf_status rf_base_create(rf_context *context, rf_metric metric, const rf_matrix *b,
                         const rf_base_options *options, rf_base **base) {
    RF_TRY(rf_require(base, "base"));
    *base = NULL;
    rf_matrix view;
    creation work = {.source = b, .options = options ? options : &(rf_base_options){0}};
    RF_TRY(rf_require(context, "context"));
    RF_TRY(rf_require_zero(work.options->reserved, sizeof work.options->reserved, "options"));
    RF_TRY(rf_validate_metric(metric));
    RF_TRY(rf_validate_matrix(b, "b", &view));
    RF_TRY(rf_validate_elements(metric, &view, "b"));
    work.base = malloc(sizeof *work.base);
    if (!work.base)
        return rf_fail(RF_ERROR_MEMORY, "no memory for a prepared base");
    view.base = work.base;
    *work.base = (rf_base){.content.rows.matrix = view, .context = context, .metric = metric};
    const rf_status status = rf_call_with_retries(context, view.space, 0, build, &work);
    if (status == RF_OK)
        *base = work.base;
    else
        rf_base_destroy(work.base);
    return status;
}

rf_status rf_prepare(rf_context *context, rf_metric metric, const rf_matrix *b, rf_base **base) {
    return rf_base_create(context, metric, b, NULL, base);
}

void rf_base_destroy(rf_base *base) {
    if (!base)
        return;
    rf_unprepare(base);
    rf_drop_content(base->context, &base->content, NULL);
    rf_cuda_free_event(base->added);
    free(base);
}

/* ---- Reading it ---- */

int64_t rf_base_next_id(const rf_base *base) {
    return base ? base->content.next_id : 0;
}

rf_status rf_base_ids(const rf_base *base, int64_t *ids) {
    RF_TRY(rf_require(base, "base"));
    const int64_t rows = rf_base_matrix(base)->rows;
    rf_extent extent;
    RF_TRY(rf_validate_array(ids, "ids", 1, rows, 0, sizeof *ids, &extent));
    for (int64_t row = 0; row < rows; row++)
        ids[row] = rf_id_at(&base->content, row);
    return RF_OK;
}

rf_status rf_base_rows(const rf_base *base, rf_space space, void *data, void *row_offsets,
                       void *col_indices) {
    RF_TRY(rf_require(base, "base"));
    const rf_matrix *x = rf_base_matrix(base);
    rf_matrix out = rf_is_sparse(x) ? rf_csr(data, x->type, x->rows, x->cols, x->storage,
                                             row_offsets, col_indices, x->entries)
                                    : rf_dense(data, x->type, x->rows, x->cols);
    out.space = space;
    RF_TRY(rf_validate_view(&out, "the copy", &out));
    rf_call call;
    RF_TRY(rf_call_begin(&call, base->context, space == RF_HOST ? x->space : space, 0));
    void *const to[] = {
        [RF_DATA] = data, [RF_COL_INDICES] = col_indices, [RF_ROW_OFFSETS] = row_offsets};
    const rf_status status = rf_follow_changes(&call, x);
    return rf_call_end(&call, status ? status : rf_copy_arrays(base->context, x, space, to));
}
