/* fill. */
#include "run.h"

static rf_status check_fill(cli_run *run, int64_t rows, int64_t cols) {
    const cli_request *request = run->request;
    const rf_operation fill = {RF_OP_FILL,
                               .type = run->type,
                               .rows = rows,
                               .cols = cols,
                               .start = request->start,
                               .step = request->step,
                               .row_step = request->row_step};
    return cli_check(run, fill, rows, cols);
}

/* Writes a rows x cols fill `copies` times over. */
static rf_status stream(cli_run *run, int64_t copies, int64_t rows, int64_t cols, double step,
                        double row_step) {
    const int64_t row_bytes = cols * rf_type_size(run->type);
    const cli_window start = cli_windows(run, rows, row_bytes);
    void *values = cli_allocate(run, start.most, row_bytes, "rows of the matrix");
    if (!values)
        return RF_ERROR_MEMORY;
    for (int64_t copy = 0; copy < copies; copy++)
        for (cli_window window = start; cli_advance(&window);) {
            const rf_matrix part = rf_dense(values, run->type, window.count, cols);
            cli_progress_span(copy * rows + window.first, window.count, copies * rows);
            RF_TRY(rf_fill_rows(run->context, &part, window.first, run->request->start, step,
                                row_step));
            RF_TRY(rf_write_values(cli_writing(run), values, window.count * cols));
        }
    return RF_OK;
}

rf_status cli_fill(cli_run *run) {
    const cli_request *request = run->request;
    const int64_t rows = request->reading.rows, cols = request->reading.cols;
    if (cli_is_checking(run))
        return check_fill(run, rows, cols);
    RF_TRY(cli_open_output(run, rows, cols));
    /* A row that is longer than a window, and like all the others, is made as a column. */
    const bool too_long = cli_windows(run, cols, rf_type_size(run->type)).most < cols;
    if (too_long && (rows == 1 || request->row_step == 0))
        return stream(run, rows, cols, 1, 0, request->step);
    return stream(run, 1, rows, cols, request->step, request->row_step);
}
