#include "share.h"

#include "calls.h"
#include "search/selection.h"

enum { LEAST_ROWS = 1024, BUFFER_BYTES = 64 << 20, BUFFERS_IN_LIMIT = 8 };

static rf_input *inputs[2];

static held_base base_share;

void share_input(rf_input *input) {
    inputs[inputs[0] != NULL] = input;
}

void share_need(const rf_matrix *part) {
    for (int k = 0; k < 2 && inputs[k]; k++)
        rf_input_need(inputs[k], part);
}

void share_evict(void) {
    for (int k = 0; k < 2 && inputs[k]; k++)
        rf_input_evict(inputs[k], &base_share.part.matrix);
}

static rf_status slice_sparse(rf_context *context, const rf_matrix *x, slice *part) {
    const interval rows = part->rows;
    const int64_t first = rf_row_start(x, rows.first), size = rf_index_size(x->storage);
    part->offsets = rf_allocate(context, rows.count + 1, (size_t)size, "a share's row offsets");
    if (!part->offsets)
        return RF_ERROR_MEMORY;
    for (int64_t r = 0; r <= rows.count; r++)
        rf_set_index(part->offsets, x->storage, r, rf_row_start(x, rows.first + r) - first);
    part->matrix =
        rf_csr((const char *)x->data + first * rf_type_size(x->type), x->type, rows.count, x->cols,
               x->storage, part->offsets, (const char *)x->col_indices + first * size,
               rf_row_start(x, end_of(rows)) - first);
    return RF_OK;
}

rf_status slice_open(rf_context *context, const rf_matrix *x, interval rows, slice *part) {
    *part = (slice){.rows = rows};
    if (rf_is_sparse(x))
        return slice_sparse(context, x, part);
    part->matrix = dense_rows(x, rows);
    share_need(&part->matrix);
    return RF_OK;
}

void slice_close(rf_context *context, slice *part) {
    rf_release(context, part->offsets);
    *part = (slice){0};
}

void release_base(rf_context *context, held_base *held) {
    rf_base_destroy(held->prepared);
    slice_close(context, &held->part);
    *held = (held_base){0};
}

static bool holds(const held_base *held, const rf_matrix *b, interval rows) {
    return held->of == b && held->part.rows.first == rows.first &&
           held->part.rows.count == rows.count;
}

rf_status hold_base(rf_context *context, rf_metric metric, const rf_matrix *b, interval rows,
                    bool again, held_base *held, const rf_matrix **base) {
    if (!holds(held, b, rows)) {
        release_base(context, held);
        RF_TRY(slice_open(context, b, rows, &held->part));
        held->of = b;
    }
    if (again && !held->prepared && !held->unprepared) {
        const rf_status status = rf_prepare(context, metric, &held->part.matrix, &held->prepared);
        held->unprepared = status == RF_ERROR_MEMORY;
        RF_TRY(held->unprepared ? RF_OK : status);
    }
    *base = held->prepared ? rf_base_matrix(held->prepared) : &held->part.matrix;
    return RF_OK;
}

rf_status share_base(rf_context *context, rf_metric metric, const rf_matrix *b, interval rows,
                     bool again, const rf_matrix **base) {
    const bool changes = !holds(&base_share, b, rows);
    RF_TRY(hold_base(context, metric, b, rows, again, &base_share, base));
    if (changes)
        share_evict();
    return RF_OK;
}

void share_end(rf_context *context) {
    release_base(context, &base_share);
    inputs[0] = inputs[1] = NULL;
}

int64_t rows_within(const rf_matrix *a, int64_t bytes) {
    const int64_t elements = rf_is_sparse(a) ? a->entries / rf_max(a->rows, 1) : a->cols;
    return rf_max(bytes / rf_max(elements * rf_type_size(a->type), 1), LEAST_ROWS);
}

int64_t buffer_bytes(const rf_context *context) {
    const uint64_t limit = context->host_memory.limit;
    return limit ? rf_min(BUFFER_BYTES, (int64_t)(limit / BUFFERS_IN_LIMIT)) : BUFFER_BYTES;
}

rf_status shared_paired(rf_context *context, rf_metric metric, const rf_matrix *a,
                        const rf_matrix *b, void *values) {
    RF_TRY(communicator_begin(a, b, (double[]){metric}, 1));
    const interval rows = part_of((interval){0, a->rows}, communicator.rank);
    const int64_t size = rf_type_size(rf_result_type(a, b));
    slice left, right = {0};
    rf_status status = slice_open(context, a, rows, &left);
    if (status == RF_OK)
        status = slice_open(context, b, rows, &right);
    if (status == RF_OK)
        status = rf_paired(context, metric, &left.matrix, &right.matrix,
                           (char *)values + rows.first * size);
    slice_close(context, &left);
    slice_close(context, &right);
    RF_TRY(communicator_agree(status));
    communicator_collect(values, rows, size);
    return RF_OK;
}

rf_filters share_filters(const rf_pairs_options *options, int64_t i, int64_t j) {
    rf_filters all = options->filters ? *options->filters : (rf_filters){0};
    all.within.b = all.within.b ? all.within.b : all.within.a;
    all.across.b = all.across.b ? all.across.b : all.across.a;
    return rf_selection_from(all, i, j);
}
