/* --check: reading the user's result, and delivering the library's report on it. */
#include <stdio.h>
#include <string.h>

#include "run.h"

/* ---- Reading ---- */

/* Indices if `index_count` is not NULL, else values. */
static rf_status read_with(cli_run *run, const rf_read_options *options, int64_t *index_count) {
    const char *path = run->request->given[FLAG_CHECK];
    return index_count ? rf_read_integers(path, options, &run->found_indices, index_count,
                                          &run->found.format)
                       : rf_read_matrix(path, options, &run->found);
}

/* The flags for text describe the inputs. They serve this file too if it cannot be read without
 * them, or if it is standard input and cannot be tried twice. */
static rf_status read_either_way(cli_run *run, int64_t expected, int64_t *index_count) {
    const cli_request *request = run->request;
    const rf_read_options *flags = &request->reading;
    rf_read_options options = {.raw = request->given[FLAG_CHECK_RAW],
                               .threads = request->config.threads,
                               .may_round = !index_count,
                               .expected = expected,
                               .listener = cli_listener};
    if (options.raw)
        return read_with(run, &options, index_count);
    /* With no input to describe, they can only be meant for this file. */
    const bool for_inputs =
        run->a.input.format == RF_DELIMITED_TEXT || run->b.input.format == RF_DELIMITED_TEXT;
    if (for_inputs && (cli_text_flag(request) || flags->encoding) &&
        strcmp(request->given[FLAG_CHECK], "-") != 0 &&
        read_with(run, &options, index_count) == RF_OK)
        return RF_OK;
    options.delimiter = flags->delimiter;
    options.decimal = flags->decimal;
    options.encoding = flags->encoding;
    options.header = flags->header;
    options.row_names = flags->row_names;
    options.totals = flags->totals;
    options.comments = flags->comments;
    options.keep_empty_rows = flags->keep_empty_rows;
    const rf_status status = read_with(run, &options, index_count);
    if (status != RF_OK && strstr(rf_message(), "--raw"))
        return rf_fail(status, "%s, which for the file of --check is --check-raw TYPE",
                       rf_message());
    return status;
}

/* `claim` points at the three matrices. */
typedef struct found_result {
    rf_claim claim;
    rf_matrix values, indices, rows;
} found_result;

static rf_status list_entries(cli_run *run, const rf_matrix *x, found_result *found) {
    int64_t *rows = cli_allocate(run, x->entries, sizeof *rows, "the pairs");
    if (!rows)
        return RF_ERROR_MEMORY;
    for (int64_t row = 0, entry = 0; row < x->rows; row++)
        for (; entry < rf_row_start(x, row + 1); entry++)
            rows[entry] = row;
    found->rows = rf_dense(rows, RF_I64, x->entries, 1);
    found->indices =
        rf_dense(x->col_indices, x->storage == RF_CSR32 ? RF_I32 : RF_I64, x->entries, 1);
    found->values = rf_dense(x->data, x->type, x->entries, 1);
    return RF_OK;
}

/* Matches come as a table of i, j and perhaps the value, or as the entries of a sparse matrix. */
static rf_status split_table(cli_run *run, found_result *found) {
    const rf_matrix *x = &run->found.matrix;
    found->claim = (rf_claim){&found->values, &found->indices, .rows = &found->rows};
    if (rf_is_sparse(x))
        return list_entries(run, x, found);
    if (x->rows * x->cols == 0) {
        found->values = found->indices = found->rows = *x;
        return RF_OK;
    }
    if (x->cols != 2 && x->cols != 3)
        return rf_fail(RF_ERROR_SHAPE,
                       "%s has %" PRId64
                       " column%s, and a list of matches has i, j and perhaps the "
                       "value; to check a matrix, add --dense",
                       rf_input_name(run->request->given[FLAG_CHECK]), x->cols, rf_plural(x->cols));
    const rf_matrix columns = rf_transposed(x);
    found->rows = rf_some_rows(&columns, 0, 1);
    found->indices = rf_some_rows(&columns, 1, 1);
    found->values = rf_some_rows(&columns, x->cols - 1, 1);
    found->claim.values = x->cols == 3 ? &found->values : NULL;
    return RF_OK;
}

static rf_status read_found(cli_run *run, const rf_operation *operation, int64_t expected,
                            found_result *found) {
    const bool of_indices = operation->kind == RF_OP_NEAREST ||
                            (operation->kind == RF_OP_REDUCE && operation->reduction >= RF_ARGMIN);
    int64_t count = 0;
    RF_TRY(read_either_way(run, expected, of_indices ? &count : NULL));
    RF_TRY(cli_vet_input_options(run, run->found.format));
    RF_TRY(cli_progress_start(run->context));
    if (operation->kind == RF_OP_MATCHES)
        return split_table(run, found);
    found->indices = rf_dense(run->found_indices, RF_I64, 1, count);
    found->claim = of_indices ? (rf_claim){.indices = &found->indices}
                              : (rf_claim){.values = &run->found.matrix};
    return RF_OK;
}

/* ---- The report ---- */

static rf_status draw_map(cli_run *run, const rf_diagnosis *diagnosis, const uint8_t *map) {
    const rf_report *report = &diagnosis->report;
    const char *path = run->request->given[FLAG_CHECK_MAP];
    if (report->entries != report->found_entries || report->entries == 0) {
        cli_say(CLI_WARNING, "%s is not written, since no entries were compared", path);
        return RF_OK;
    }
    const rf_write_options picture = {RF_FORM_MATRIX,  RF_U8,         diagnosis->rows,
                                      diagnosis->cols, .marks = true, .listener = cli_listener};
    RF_TRY(rf_output_open(path, &picture, &run->output));
    RF_TRY(rf_write_values(run->output, map, report->entries));
    rf_output *output = run->output;
    run->output = NULL;
    return rf_output_finish(output);
}

rf_status cli_check(cli_run *run, rf_operation operation, int64_t rows, int64_t cols) {
    const cli_request *request = run->request;
    found_result found;
    int64_t expected;
    RF_TRY(read_found(run, &operation, __builtin_mul_overflow(rows, cols, &expected) ? 0 : expected,
                      &found));
    rf_check_options options = request->checking;
    const rf_matrix *entries = found.claim.indices ? found.claim.indices : found.claim.values;
    if (request->given[FLAG_CHECK_MAP] &&
        !(options.map = cli_allocate(run, entries->rows, entries->cols, "the map")))
        return RF_ERROR_MEMORY;
    rf_diagnosis diagnosis;
    RF_TRY(rf_check(run->context, &operation, &found.claim, &options, &diagnosis));
    cli_progress_stop();
    const rf_verdict verdict = diagnosis.report.verdict;
    run->exit_status = verdict == RF_WRONG          ? CLI_EXIT_WRONG
                       : verdict == RF_INCONCLUSIVE ? CLI_EXIT_INCONCLUSIVE
                                                    : CLI_EXIT_DONE;
    if (request->given[FLAG_JSON])
        RF_TRY(rf_print_diagnosis(&diagnosis));
    else
        printf("%s\n", diagnosis.text);
    return options.map ? draw_map(run, &diagnosis, options.map) : RF_OK;
}
