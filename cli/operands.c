/* What reductions and prefix sums take beside the matrix: offsets, weights, and integers. */
#include "run.h"

rf_status cli_load_offsets(cli_run *run, rf_reduce_options *options) {
    if (options->over != RF_SEGMENTS)
        return RF_OK;
    const char *path = run->request->given[FLAG_OFFSETS], *name = rf_input_name(path);
    const rf_read_options reading = {.threads = run->request->config.threads,
                                     .listener = cli_listener};
    const int64_t size = run->a.matrix.rows * run->a.matrix.cols;
    int64_t count;
    RF_TRY(rf_read_integers(path, &reading, &run->offsets, &count, NULL));
    if (count == 0)
        return rf_fail(RF_ERROR_DATA, "%s holds no offsets; n segments need n + 1", name);
    for (int64_t s = 0; s < count; s++) {
        const int64_t offset = run->offsets[s];
        if (offset < 0 || offset > size)
            return rf_fail(RF_ERROR_DATA,
                           "%s: offset %" PRId64 " is %" PRId64 ", outside 0..%" PRId64
                           ", the size of %s",
                           name, s, offset, size, run->a.name);
        if (s > 0 && offset < run->offsets[s - 1])
            return rf_fail(RF_ERROR_DATA,
                           "%s: offsets must not decrease, but offset %" PRId64 " is %" PRId64
                           " after %" PRId64,
                           name, s, offset, run->offsets[s - 1]);
    }
    options->offsets = run->offsets;
    options->segments = count - 1;
    return cli_progress_start(run->context);
}

rf_status cli_load_second_input(cli_run *run, const char *path) {
    const rf_read_options *first = &run->request->reading;
    const rf_read_options options = {.type = first->type,
                                     .transpose = first->transpose,
                                     .threads = first->threads,
                                     .encoding = first->encoding,
                                     .listener = cli_listener};
    RF_TRY(rf_read_matrix(path, &options, &run->second_input));
    if (!run->request->result_type)
        run->type = rf_result_type(&run->a.matrix, &run->second_input.matrix);
    return cli_progress_start(run->context);
}

static rf_status make_dense(cli_run *run, rf_matrix *x) {
    const rf_type type = rf_result_type(x, NULL);
    void *dense = cli_allocate(run, x->rows * x->cols, rf_type_size(type), "the weights");
    if (!dense)
        return RF_ERROR_MEMORY;
    RF_TRY(rf_convert(run->context, x, &(rf_convert_options){.dense = true}, dense, NULL));
    *x = rf_dense(dense, type, x->rows, x->cols);
    return RF_OK;
}

/* A vector lies along the columns or rows that are averaged, and otherwise along the row-major
 * order. */
rf_status cli_load_weights(cli_run *run, cli_weights *weights) {
    const char *path = run->request->given[FLAG_WEIGHTS];
    RF_TRY(cli_load_second_input(run, path));
    const rf_matrix *x = &run->a.matrix;
    rf_matrix w = run->second_input.matrix;
    if (rf_is_sparse(&w))
        RF_TRY(make_dense(run, &w));
    *weights = (cli_weights){{.type = w.type,
                              .rank = 2,
                              .data = w.data,
                              .shape = weights->shape,
                              .strides = weights->strides},
                             {x->rows, x->cols},
                             {w.row_stride, w.col_stride}};
    if (w.rows == x->rows && w.cols == x->cols)
        return RF_OK;
    const rf_over over = run->request->reducing.over;
    const int64_t wanted = over == RF_ROWS      ? x->cols
                           : over == RF_COLUMNS ? x->rows
                                                : x->rows * x->cols;
    const int64_t stride = w.rows == 1 ? w.col_stride : w.row_stride;
    weights->strides[0] = over == RF_ROWS ? 0 : over == RF_COLUMNS ? stride : stride * x->cols;
    weights->strides[1] = over == RF_COLUMNS ? 0 : stride;
    if ((w.rows == 1 || w.cols == 1) && w.rows * w.cols == wanted)
        return RF_OK;
    return rf_fail(RF_ERROR_SHAPE,
                   "%s is %" PRId64 " x %" PRId64 ", but the weights must be a list of %" PRId64
                   ", or %" PRId64 " x %" PRId64 " as %s is",
                   rf_input_name(path), w.rows, w.cols, wanted, x->rows, x->cols, run->a.name);
}

rf_status cli_require_integers(cli_run *run) {
    rf_matrix *x = &run->a.matrix;
    if (run->type != RF_I64 || rf_is_integer(x->type))
        return RF_OK;
    const bool sparse = rf_is_sparse(x);
    int64_t *integers = cli_allocate(run, sparse ? x->entries : x->rows * x->cols, sizeof *integers,
                                     "the integers");
    if (!integers)
        return RF_ERROR_MEMORY;
    for (int64_t row = 0, count = 0; row < x->rows; row++)
        for (rf_row_cursor at = rf_walk_row(x, row, 0, x->cols); at.at < at.end;) {
            const int64_t col = rf_next_column(&at);
            const double value = rf_take_next(&at);
            if (!(value == floor(value) && value >= -0x1p63 && value < 0x1p63))
                return rf_fail(RF_ERROR_DATA,
                               "%s: row %" PRId64 ", column %" PRId64
                               " (from 0) is %g, but --result-type i64 needs 64-bit integers",
                               run->a.name, row, col, value);
            integers[count++] = (int64_t)value;
        }
    *x = sparse ? rf_csr(integers, RF_I64, x->rows, x->cols, x->storage, x->row_offsets,
                         x->col_indices, x->entries)
                : rf_dense(integers, RF_I64, x->rows, x->cols);
    return RF_OK;
}
