/* paired. */
#include <math.h>

#include "run.h"

static rf_matrix rows_in_window(const rf_matrix *x, const cli_window *window) {
    const bool all = x->rows == 1 || window->count == window->total;
    return all ? *x : rf_some_rows(x, window->first, window->count);
}

static bool can_be_cut(const rf_matrix *x) {
    return x->storage == RF_DENSE || x->rows == 1;
}

static bool holds_nan(const void *values, rf_type type, int64_t count) {
    bool seen = false;
    for (int64_t k = 0; k < count; k++)
        seen |= isnan(rf_load(values, type, k)) != 0;
    return seen;
}

rf_status cli_paired(cli_run *run) {
    const rf_matrix *a = &run->a.matrix, *b = &run->b.matrix;
    const int64_t rows = a->rows == 1 ? b->rows : a->rows, size = rf_type_size(run->type);
    if (cli_is_checking(run)) {
        RF_TRY(cli_warn_of_non_finite_rows(run));
        return cli_check(run, (rf_operation){RF_OP_PAIRED, .metric = run->metric, .a = a, .b = b},
                         rows, 1);
    }
    cli_window window = cli_windows(run, rows, can_be_cut(a) && can_be_cut(b) ? size : 0);
    void *values = cli_allocate(run, window.most, size, "the results");
    if (!values)
        return RF_ERROR_MEMORY;
    RF_TRY(cli_open_output(run, rows, 1));
    /* Looking for the rows to warn of would double the work, so it waits for a sign of one. */
    bool saw_nan = false;
    while (cli_next_window(&window)) {
        const rf_matrix left = rows_in_window(a, &window), right = rows_in_window(b, &window);
        RF_TRY(rf_paired(run->context, run->metric, &left, &right, values));
        saw_nan = saw_nan || holds_nan(values, run->type, window.count);
        RF_TRY(rf_write_values(cli_writing(run), values, window.count));
    }
    return saw_nan ? cli_warn_of_non_finite_rows(run) : RF_OK;
}
