/* cumsum. */
#include "run.h"

rf_status cli_cumsum(cli_run *run) {
    RF_TRY(cli_require_integers(run));
    const rf_matrix *x = &run->a.matrix;
    rf_reduce_options options = run->request->reducing;
    RF_TRY(cli_load_offsets(run, &options));
    if (cli_is_checking(run))
        return cli_check(run, (rf_operation){RF_OP_CUMSUM, .a = x, .reduce = &options}, x->rows,
                         x->cols);
    RF_TRY(cli_open_output(run, x->rows, x->cols));
    /* Only rows that are summed apart can leave in windows. */
    const int64_t row_bytes = x->cols * rf_type_size(run->type);
    cli_window window = cli_windows(run, x->rows, options.over == RF_ROWS ? row_bytes : 0);
    void *values = cli_allocate(run, window.most, row_bytes, "the results");
    if (!values)
        return RF_ERROR_MEMORY;
    while (cli_next_window(&window)) {
        rf_matrix part;
        RF_TRY(cli_rows_in_window(run, &window, &part));
        RF_TRY(rf_cumsum(run->context, &part, &options, values));
        RF_TRY(rf_write_values(cli_writing(run), values, window.count * x->cols));
    }
    return RF_OK;
}
