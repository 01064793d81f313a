/* matmul. */
#include "run.h"

rf_status cli_matmul(cli_run *run) {
    const rf_matrix *b = &run->b.matrix;
    const int64_t rows = run->a.matrix.rows, row_bytes = b->cols * rf_type_size(run->type);
    if (cli_is_checking(run))
        return cli_check(
            run, (rf_operation){RF_OP_MATMUL, .type = run->type, .a = &run->a.matrix, .b = b}, rows,
            b->cols);
    RF_TRY(cli_open_output(run, rows, b->cols));
    cli_window window = cli_windows(run, rows, row_bytes);
    void *values = cli_allocate(run, window.most, row_bytes, "rows of the product");
    if (!values)
        return RF_ERROR_MEMORY;
    while (cli_next_window(&window)) {
        rf_matrix part;
        RF_TRY(cli_rows_in_window(run, &window, &part));
        RF_TRY(rf_matmul(run->context, &part, b, &(rf_matmul_options){.type = run->type}, values));
        RF_TRY(rf_write_values(cli_writing(run), values, window.count * b->cols));
    }
    return RF_OK;
}
