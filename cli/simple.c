/* fill, convert and info. */
#include <stdio.h>

#include "run.h"

rf_status cli_fill(cli_run *run) {
    const cli_request *request = run->request;
    const int64_t rows = request->reading.rows, cols = request->reading.cols;
    if (cli_is_checking(run)) {
        rf_report report;
        RF_TRY(cli_read_found(run));
        RF_TRY(rf_check_fill(run->context, run->type, rows, cols, request->start, request->step,
                             request->row_step, &run->found.matrix, &report));
        return cli_print_report(run, &report, cols);
    }
    const int64_t row_bytes = cols * cli_value_size(run->type);
    cli_window window = cli_windows(run, rows, row_bytes);
    void *values = cli_allocate(run, window.most, row_bytes, "rows of the matrix");
    if (!values)
        return RF_ERROR_MEMORY;
    RF_TRY(cli_open_output(run, rows, cols));
    while (cli_next_window(&window)) {
        const rf_matrix part = rf_dense(values, run->type, window.count, cols);
        RF_TRY(rf_fill_rows(run->context, &part, window.first, request->start, request->step,
                            request->row_step));
        RF_TRY(rf_write_values(cli_writing(run), values, window.count * cols));
    }
    return RF_OK;
}

rf_status cli_convert(cli_run *run) {
    return cli_deliver_matrix(run, &run->a.matrix, &run->a.input.matrix, run->weights);
}

rf_status cli_info(cli_run *run) {
    rf_statistics statistics;
    RF_TRY(rf_get_statistics(run->context, &statistics));
    printf("rowfold %s\ncpu paths:", rf_version());
    for (int index = 0; rf_cpu_path(index); index++)
        printf(" %s", rf_cpu_path(index));
    printf("\nin use:    %s\n", statistics.device);

    rf_gpu_info gpu;
    int ordinal = 0;
    for (; rf_get_gpu_info(ordinal, &gpu) == RF_OK; ordinal++)
        printf("cuda:%d     %s, compute capability %d.%d, %.1f GiB\n", ordinal, gpu.name, gpu.major,
               gpu.minor, (double)gpu.memory / (1 << 30));
    if (ordinal == 0)
        printf("cuda:      none (%s)\n", rf_message());
    printf("libraries: %s\n", rf_io_libraries());
    return RF_OK;
}
