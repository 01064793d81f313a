/* prepare: saving a base, with any changes. */
#include <stdlib.h>
#include <string.h>

#include "run.h"

/* Row names become ids if all are whole numbers as a program prints them. Otherwise *ids is NULL.
 */
static rf_status ids_of(cli_run *run, const cli_operand *operand, const int64_t **ids) {
    const rf_names *names = cli_row_names(operand);
    *ids = operand->input.base.ids;
    if (names->count == 0)
        return RF_OK;
    int64_t *numbers = cli_allocate(run, names->count, sizeof *numbers, "the ids");
    if (!numbers)
        return RF_ERROR_MEMORY;
    for (int64_t row = 0; row < names->count; row++) {
        const char *name = names->name[row], *rest = cli_scan_count(name, &numbers[row]);
        if (rest && !*rest && (name[0] != '0' || !name[1]) && numbers[row] < INT64_MAX)
            continue;
        if (operand->labels.count || run->request->given[FLAG_ID])
            return rf_fail(RF_ERROR_DATA,
                           "%s: a base names its rows by whole numbers from 0, but row %" PRId64
                           " is called '%.100s'; give such names to the search, as --labels-b",
                           operand->name, row, name);
        cli_say(CLI_WARNING,
                "%s: its row names are no whole numbers, so they are not saved; give them to the "
                "search, as --labels-b",
                operand->name);
        return RF_OK;
    }
    cli_say(CLI_NOTE, "%s: its row names are the ids", operand->name);
    *ids = numbers;
    return RF_OK;
}

static rf_status add(cli_run *run, const cli_operand *operand, const int64_t *ids) {
    const rf_status status = rf_base_add(run->base, &operand->matrix, ids);
    return status ? rf_fail(status, "%s: %s", operand->name, rf_message()) : RF_OK;
}

static rf_status remove_listed(cli_run *run, const char *path) {
    const rf_read_options options = {.threads = run->request->config.threads,
                                     .listener = cli_listener};
    int64_t *ids, count;
    RF_TRY(rf_read_integers(path, &options, &ids, &count, NULL));
    const rf_status status = rf_base_remove(run->base, ids, count);
    free(ids);
    return status ? rf_fail(status, "%s: %s", rf_input_name(path), rf_message()) : RF_OK;
}

/* It starts empty, since a base prepares added rows only when it is searched. */
static rf_status build(cli_run *run, const int64_t *ids) {
    static const int64_t no_entries = 0;
    const char *const *given = run->request->given;
    rf_matrix none = run->a.matrix;
    none.rows = none.entries = 0;
    none.row_offsets = rf_is_sparse(&none) ? &no_entries : NULL;
    RF_TRY(rf_base_create(run->context, run->metric, &none,
                          &(rf_base_options){.next_id = run->a.input.base.next_id}, &run->base));
    RF_TRY(add(run, &run->a, ids));
    if (given[FLAG_REMOVE])
        RF_TRY(remove_listed(run, given[FLAG_REMOVE]));
    if (!given[FLAG_ADD])
        return RF_OK;
    RF_TRY(ids_of(run, &run->b, &ids));
    return add(run, &run->b, ids);
}

rf_status cli_prepare(cli_run *run) {
    const cli_request *request = run->request;
    const int64_t *given_ids;
    if (run->a.input.format != RF_SAVED_BASE &&
        rf_is_same_file(request->files[0], request->given[FLAG_OUTPUT]))
        return cli_misuse("-o %s is also an input, which would be lost; choose another name",
                          request->given[FLAG_OUTPUT]);
    RF_TRY(ids_of(run, &run->a, &given_ids));
    RF_TRY(build(run, given_ids));
    const rf_matrix *rows = rf_base_matrix(run->base);
    int64_t *ids = cli_allocate(run, rows->rows, sizeof *ids, "the ids");
    if (!ids)
        return RF_ERROR_MEMORY;
    RF_TRY(rf_base_ids(run->base, ids));
    RF_TRY(rf_write_base(request->given[FLAG_OUTPUT], rows,
                         &(rf_saved_base){run->metric, ids, rf_base_next_id(run->base)},
                         request->config.threads));
    cli_say(CLI_NOTE, "saved %" PRId64 " x %" PRId64 " for %s", rows->rows, rows->cols,
            rf_metric_name(run->metric));
    return RF_OK;
}
