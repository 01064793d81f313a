/* convert, and other results that are a matrix at hand. */
#include "run.h"

static rf_status check_copy(cli_run *run, const rf_matrix *source, bool tfidf) {
    const rf_convert_options options = {.tfidf = tfidf ? source : NULL};
    return cli_check(run, (rf_operation){RF_OP_CONVERT, .a = source, .convert = &options},
                     source->rows, source->cols);
}

/* The windows only move the progress bar. */
static rf_status write_matrix(cli_run *run, const rf_matrix *x) {
    RF_TRY(cli_open_sized_output(
        run, (rf_write_options){.rows = x->rows, .cols = x->cols, .sparse = rf_is_sparse(x)}));
    if (x->storage != RF_DENSE)
        return rf_write_matrix(cli_writing(run), x);
    cli_window window = cli_windows(run, x->rows, x->cols * rf_type_size(run->type));
    while (cli_next_window(&window)) {
        const rf_matrix part = rf_some_rows(x, window.first, window.count);
        RF_TRY(rf_write_matrix(cli_writing(run), &part));
    }
    return RF_OK;
}

rf_status cli_deliver_matrix(cli_run *run, const rf_matrix *x) {
    return cli_is_checking(run) ? check_copy(run, x, false) : write_matrix(run, x);
}

rf_status cli_convert(cli_run *run) {
    return cli_is_checking(run)
               ? check_copy(run, &run->a.input.matrix, run->request->given[FLAG_TFIDF])
               : write_matrix(run, &run->a.matrix);
}
