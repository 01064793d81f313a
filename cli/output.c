/* Opening the output, and cutting a result into windows of rows. */
#include <string.h>
#include <unistd.h>

#include "run.h"

enum {
    /* Enough rows for the kernels to run at full speed, and little beside any machine's memory. */
    WINDOW_BYTES = 64 << 20,
    /* Under --memory a window takes this fraction of the bound, down to a floor. */
    WINDOWS_IN_BOUND = 4,
    LEAST_WINDOW_BYTES = 256 << 10
};

/* A table of pairs names the rows of a saved base by their ids. */
static void show_ids(const cli_operand *operand, const int64_t **ids, int64_t *end) {
    *ids = operand->input.base.ids;
    for (int64_t row = 0; *ids && row < operand->matrix.rows; row++)
        *end = rf_max(*end, (*ids)[row] + 1);
}

rf_status cli_open_sized_output(cli_run *run, rf_write_options sizes) {
    const cli_request *request = run->request;
    rf_write_options options = sizes;
    options.form = request->form;
    options.type = run->type;
    options.k = request->k;
    options.i_names = request->form == RF_FORM_KEYED ? &run->distinct_keys : cli_row_names(&run->a);
    options.column_names = &run->a.input.column_names;
    options.key_name = &run->a.input.corner;
    options.j_names = cli_row_names(cli_right_operand(run));
    if (request->form >= RF_FORM_MATCHES && request->form != RF_FORM_CLUSTERS) {
        show_ids(&run->a, &options.ids[0], &options.rows);
        show_ids(cli_right_operand(run), &options.ids[1], &options.cols);
    }
    options.verbatim_names = request->given[FLAG_VERBATIM_NAMES];
    options.threads = request->config.threads;
    options.listener = cli_listener;
    if (run->engine->assists)
        return RF_OK;
    return rf_output_open(request->given[FLAG_OUTPUT], &options, &run->output);
}

/* Results that scroll past show progress enough, and a bar would garble them. */
rf_output *cli_writing(cli_run *run) {
    const char *path = run->request->given[FLAG_OUTPUT];
    if ((!path || strcmp(path, "-") == 0) && isatty(STDOUT_FILENO))
        cli_progress_stop();
    return run->output;
}

int64_t cli_window_bytes(const cli_run *run, int64_t bytes) {
    const int64_t share = (int64_t)run->request->config.memory / WINDOWS_IN_BOUND;
    return run->request->config.memory ? rf_min(bytes, rf_max(share, LEAST_WINDOW_BYTES)) : bytes;
}

cli_window cli_windows(const cli_run *run, int64_t total, int64_t row_bytes) {
    const int64_t fit = row_bytes ? cli_window_bytes(run, WINDOW_BYTES) / row_bytes : total;
    return (cli_window){.total = total, .most = rf_max(rf_min(fit, total), 1)};
}

bool cli_advance(cli_window *window) {
    window->first += window->count;
    const int64_t left = window->total - window->first;
    window->count = rf_min(left, window->most);
    return left > 0;
}

bool cli_next_window(cli_window *window) {
    if (!cli_advance(window))
        return false;
    cli_progress_span(window->first, window->count, window->total);
    return true;
}

rf_status cli_rows_in_window(cli_run *run, const cli_window *window, rf_matrix *part) {
    const rf_matrix *x = &run->a.matrix;
    if (!rf_is_sparse(x)) {
        *part = rf_some_rows(x, window->first, window->count);
        return RF_OK;
    }
    const int64_t index_size = rf_index_size(x->storage), first = rf_row_start(x, window->first);
    if (!run->window_offsets && !(run->window_offsets = cli_allocate(
                                      run, window->most + 1, index_size, "a window of rows")))
        return RF_ERROR_MEMORY;
    for (int64_t r = 0; r <= window->count; r++)
        rf_set_index(run->window_offsets, x->storage, r,
                     rf_row_start(x, window->first + r) - first);
    const int64_t entries = rf_row_start(x, window->first + window->count) - first;
    *part = rf_csr(entries ? (const char *)x->data + first * rf_type_size(x->type) : NULL, x->type,
                   window->count, x->cols, x->storage, run->window_offsets,
                   entries ? (const char *)x->col_indices + first * index_size : NULL, entries);
    return RF_OK;
}
