/* A CSR copy of a dense matrix, for the sparse engine. */
#include "cpu/cpu.h"
#include "cpu/search/pairs.h"
#include "cpu/search/search.h"

/* A copy may be this large, or a quarter of the matrix. */
#define MODEST_BYTES 0x1p28

typedef struct compression {
    const struct rf_pairs_kernels *kernels;
    const rf_matrix *x;
    int64_t *offsets, *columns;
    char *values;
    rf_type type;
} compression;

static void count_rows(void *argument, rf_range rows) {
    const compression *work = argument;
    for (int64_t row = rows.first; row < rows.end; row++)
        work->offsets[row + 1] = work->kernels->nonzeros(work->x, row, NULL, NULL, work->type);
}

static void list_rows(void *argument, rf_range rows) {
    const compression *work = argument;
    for (int64_t row = rows.first; row < rows.end; row++) {
        const int64_t start = work->offsets[row];
        work->kernels->nonzeros(work->x, row, work->columns + start,
                                work->values + start * rf_type_size(work->type), work->type);
    }
}

static bool has_room(const rf_context *context, const rf_matrix *x, rf_range rows, double bytes) {
    const double size = (double)rf_length(rows) * (double)x->cols * (double)rf_type_size(x->type);
    return bytes <= fmax(MODEST_BYTES, size / 4) &&
           bytes <= (double)rf_budget_room(&context->host_memory, RF_TOO_LARGE) / 4;
}

rf_status rf_compress(rf_context *context, const rf_matrix *x, rf_range rows, rf_compressed *copy) {
    const char *purpose = "a sparse copy of the rows";
    if (!has_room(context, x, rows, (double)x->rows * sizeof(int64_t)))
        return RF_OK;
    copy->offsets = rf_allocate(context, x->rows + 1, sizeof(int64_t), purpose);
    if (!copy->offsets)
        return RF_ERROR_MEMORY;
    memset(copy->offsets, 0, (size_t)(x->rows + 1) * sizeof(int64_t));

    compression work = {.kernels = context->isa->pairs,
                        .x = x,
                        .offsets = copy->offsets,
                        .type = rf_result_type_of(x->type)};
    RF_TRY(rf_for_rows(context, rows, (double)x->cols, count_rows, &work));
    for (int64_t row = 0; row < x->rows; row++)
        work.offsets[row + 1] += work.offsets[row];

    const int64_t entries = work.offsets[x->rows];
    const size_t entry_bytes = sizeof(int64_t) + (size_t)rf_type_size(work.type);
    if (!has_room(context, x, rows, (double)entries * (double)entry_bytes))
        return RF_OK;
    copy->entries = rf_allocate(context, entries + 1, entry_bytes, purpose);
    if (!copy->entries)
        return RF_ERROR_MEMORY;
    work.columns = copy->entries;
    work.values = (char *)(work.columns + entries);
    copy->matrix = rf_csr(work.values, work.type, x->rows, x->cols, RF_CSR64, work.offsets,
                          work.columns, entries);
    return rf_for_rows(context, rows, (double)x->cols, list_rows, &work);
}

void rf_release_compressed(rf_context *context, rf_compressed *copy) {
    rf_release(context, copy->offsets);
    rf_release(context, copy->entries);
}
