/* --mask. The chosen elements are gathered as a sparse matrix, so that the zeros around them take
 * no memory however large the array. */
#include <string.h>

#include "run.h"

typedef struct sparse {
    void *values;
    int64_t *offsets, *columns;
} sparse;

static rf_status allocate_sparse(cli_run *run, int64_t rows, int64_t entries, sparse *x) {
    x->values = cli_allocate(run, entries, rf_type_size(run->type), "the mask");
    x->offsets = cli_allocate(run, rows + 1, sizeof(int64_t), "the mask");
    x->columns = cli_allocate(run, entries, sizeof(int64_t), "the mask");
    return x->values && x->offsets && x->columns ? RF_OK : RF_ERROR_MEMORY;
}

static int64_t segment_start(const rf_reduce_options *options, int64_t cols, int64_t s) {
    if (options->over == RF_SEGMENTS)
        return options->offsets[s];
    return s * (options->over == RF_BLOCKS ? options->block : cols);
}

/* Turns the reduction's values and indices, in `x`, into the arrays of a rows x cols CSR matrix. */
static rf_matrix gather(const sparse *x, rf_type type, int64_t rows, int64_t cols,
                        const rf_reduce_options *options, int64_t count) {
    const int64_t size = rf_type_size(type);
    int64_t entries = 0, next_row = 0;
    for (int64_t s = 0; s < count; s++) {
        if (x->columns[s] < 0)
            continue;
        const int64_t place = segment_start(options, cols, s) + x->columns[s];
        while (next_row <= place / cols)
            x->offsets[next_row++] = entries;
        memmove((char *)x->values + entries * size, (char *)x->values + s * size, (size_t)size);
        x->columns[entries++] = place % cols;
    }
    while (next_row <= rows)
        x->offsets[next_row++] = entries;
    return rf_csr(x->values, type, rows, cols, RF_CSR64, x->offsets, x->columns, entries);
}

static rf_status transpose(cli_run *run, rf_matrix *mask) {
    sparse transposed;
    RF_TRY(allocate_sparse(run, mask->cols, mask->entries, &transposed));
    RF_TRY(rf_transpose(run->context, mask, transposed.values, transposed.offsets,
                        transposed.columns));
    *mask = rf_csr(transposed.values, mask->type, mask->cols, mask->rows, RF_CSR64,
                   transposed.offsets, transposed.columns, mask->entries);
    return RF_OK;
}

rf_status cli_mask(cli_run *run, const rf_reduce_options *options, int64_t count) {
    const rf_matrix *x = &run->a.matrix;
    /* Columns give the transpose of the mask, in row-major order. */
    const bool by_column = options->over == RF_COLUMNS;
    const int64_t rows = by_column ? x->cols : x->rows, cols = by_column ? x->rows : x->cols;
    sparse chosen;
    RF_TRY(allocate_sparse(run, rows, count, &chosen));
    RF_TRY(run->engine->reduce(run->context, run->request->command->reduction, x, options,
                               chosen.values, chosen.columns));
    if (run->engine->assists)
        return RF_OK;
    rf_matrix mask = gather(&chosen, run->type, rows, cols, options, count);
    if (by_column)
        RF_TRY(transpose(run, &mask));
    return cli_deliver_matrix(run, &mask);
}
