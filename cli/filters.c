/* --allow, --within, --across and --cutoffs: each is a file, or a column of the inputs. */
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "run.h"

enum { ALLOW, WITHIN, ACROSS, CUTOFFS };

/* The option that serves A and the one that serves B, or FLAG_COUNT. */
static const cli_flag SOURCES[RF_MOST_ASIDES][2] = {[ALLOW] = {FLAG_COUNT, FLAG_ALLOW},
                                                    [WITHIN] = {FLAG_WITHIN, FLAG_WITHIN_B},
                                                    [ACROSS] = {FLAG_ACROSS, FLAG_ACROSS_B},
                                                    [CUTOFFS] = {FLAG_CUTOFFS, FLAG_COUNT}};

/* The option that gives a filter for a side, or FLAG_COUNT. B's keys may be in the column of A's.
 */
static cli_flag source_of(const cli_request *request, int filter, bool of_b) {
    const cli_flag own = of_b ? SOURCES[filter][1] : SOURCES[filter][0], first = SOURCES[filter][0];
    if (own == FLAG_COUNT || request->given[own])
        return own;
    return of_b && first != FLAG_COUNT && request->given[first] ? first : FLAG_COUNT;
}

void cli_set_columns_aside(const cli_request *request, bool of_b, rf_read_options *options) {
    for (int filter = 0; filter < RF_MOST_ASIDES; filter++) {
        const cli_flag own = source_of(request, filter, of_b);
        const cli_flag flag = own != FLAG_COUNT ? own : source_of(request, filter, !of_b);
        if (flag != FLAG_COUNT && !cli_file_of(request, flag))
            options->asides[filter] =
                (rf_aside){cli_options[flag].name, request->given[flag],
                           .if_labelled = own == FLAG_COUNT && request->file_count == 2};
    }
}

static const cli_operand *operand_at(const cli_run *run, bool of_b) {
    return of_b ? cli_right_operand(run) : &run->a;
}

/* A cell of text for each row of a side. `origin` is what messages call them. */
static rf_status read_cells(cli_run *run, int filter, bool of_b, rf_names *cells,
                            const char **origin) {
    const cli_flag flag = source_of(run->request, filter, of_b);
    const cli_operand *operand = operand_at(run, of_b);
    const char *path = cli_file_of(run->request, flag);
    *origin = path ? rf_input_name(path) : operand->name;
    if (path)
        return cli_read_keys(run, path, operand, cells);
    *cells = operand->input.asides[filter];
    if (cells->count == operand->matrix.rows)
        return RF_OK;
    return rf_fail(RF_ERROR_DATA, "%s: there is no file %s, and %s has no such column",
                   cli_options[flag].name, run->request->given[flag], operand->name);
}

static rf_status refuse_cell(const char *origin, cli_flag flag, const rf_names *cells, int64_t row,
                             const char *wanted) {
    return rf_fail(RF_ERROR_DATA, "%s: %s needs %s, but row %" PRId64 " (from 0) has '%.100s'",
                   origin, cli_options[flag].name, wanted, row, cells->name[row]);
}

/* 1 or 0, or else -1. */
static int truth_of(const char *cell) {
    static const char *const WORDS[] = {"false", "true", "no", "yes", "f", "t", "n", "y"};
    for (size_t w = 0; w < CLI_COUNT(WORDS); w++)
        if (strcasecmp(cell, WORDS[w]) == 0)
            return (int)(w % 2);
    double number;
    return rf_parse_number(cell, &number) && (number == 0 || number == 1) ? (int)number : -1;
}

static rf_status load_allow(cli_run *run) {
    rf_names cells;
    const char *origin;
    RF_TRY(read_cells(run, ALLOW, true, &cells, &origin));
    uint8_t *allow = cli_allocate(run, cells.count, sizeof *allow, "--allow");
    if (!allow)
        return RF_ERROR_MEMORY;
    for (int64_t row = 0; row < cells.count; row++) {
        const int truth = truth_of(cells.name[row]);
        if (truth < 0)
            return refuse_cell(origin, FLAG_ALLOW, &cells, row, "true or false, or 1 or 0");
        allow[row] = (uint8_t)truth;
    }
    run->filters.allow = allow;
    return RF_OK;
}

/* The keys of both sides are numbered together. */
static rf_status load_keys(cli_run *run, int filter, rf_key_pair *keys) {
    const int sides = run->request->file_count;
    const int64_t rows = run->a.matrix.rows, count = rows + (sides == 2 ? run->b.matrix.rows : 0);
    rf_names all = {0, (char **)cli_allocate(run, count, sizeof(char *), "the keys"), NULL};
    if (!all.name)
        return RF_ERROR_MEMORY;
    for (int side = 0; side < sides; side++) {
        rf_names cells;
        const char *origin;
        RF_TRY(read_cells(run, filter, side, &cells, &origin));
        all.fault = all.fault ? all.fault : cells.fault;
        for (int64_t row = 0; row < cells.count; row++) {
            if (!*cells.name[row])
                return refuse_cell(origin, SOURCES[filter][0], &cells, row, "a key for each row");
            all.name[all.count++] = cells.name[row];
        }
    }
    rf_names distinct;
    RF_TRY(cli_number_keys(run, &all, &keys->a, &distinct));
    keys->b = sides == 2 ? keys->a + rows : NULL;
    return RF_OK;
}

static rf_status cutoffs_from_file(cli_run *run, const char *path, double *cutoffs) {
    const rf_read_options options = {.type = RF_F64,
                                     .threads = run->request->config.threads,
                                     .decimal = run->request->reading.decimal,
                                     .encoding = run->request->reading.encoding,
                                     .expected = run->a.matrix.rows,
                                     .listener = cli_listener};
    RF_TRY(rf_read_matrix(path, &options, &run->second_input));
    const rf_matrix *x = &run->second_input.matrix;
    if ((x->rows != 1 && x->cols != 1) || x->rows * x->cols != run->a.matrix.rows)
        return rf_fail(RF_ERROR_SHAPE,
                       "%s is %" PRId64 " x %" PRId64 ", but --cutoffs needs a list of %" PRId64
                       ", one for each row of %s",
                       rf_input_name(path), x->rows, x->cols, run->a.matrix.rows, run->a.name);
    for (int64_t row = 0; row < run->a.matrix.rows; row++)
        cutoffs[row] = rf_element_at(x, row);
    return RF_OK;
}

static rf_status cutoffs_from_column(cli_run *run, double *cutoffs) {
    rf_names cells;
    const char *origin;
    RF_TRY(read_cells(run, CUTOFFS, false, &cells, &origin));
    for (int64_t row = 0; row < cells.count; row++) {
        char *mark = strpbrk(cells.name[row], ".,");
        const bool foreign = mark && (*mark == ',') != run->a.input.decimal_commas;
        if (mark && !foreign)
            *mark = '.';
        cutoffs[row] = NAN;
        if (foreign || (*cells.name[row] && !rf_parse_number(cells.name[row], &cutoffs[row])))
            return refuse_cell(origin, FLAG_CUTOFFS, &cells, row,
                               foreign ? "numbers with the file's --decimal mark" : "numbers");
    }
    return RF_OK;
}

static rf_status load_cutoffs(cli_run *run) {
    const char *path = cli_file_of(run->request, FLAG_CUTOFFS);
    double *cutoffs = cli_allocate(run, run->a.matrix.rows, sizeof *cutoffs, "--cutoffs");
    if (!cutoffs)
        return RF_ERROR_MEMORY;
    RF_TRY(path ? cutoffs_from_file(run, path, cutoffs) : cutoffs_from_column(run, cutoffs));
    int64_t missing = 0;
    for (int64_t row = 0; row < run->a.matrix.rows; row++)
        missing += isnan(cutoffs[row]) != 0;
    if (missing)
        cli_say(CLI_WARNING,
                "--cutoffs is empty or NaN for %" PRId64 " row%s, which no pair passes", missing,
                rf_plural(missing));
    run->filters.cutoffs = cutoffs;
    return RF_OK;
}

rf_status cli_load_filters(cli_run *run) {
    const char *const *given = run->request->given;
    run->pairing = run->request->pairing;
    if (!given[FLAG_ALLOW] && !given[FLAG_WITHIN] && !given[FLAG_ACROSS] && !given[FLAG_CUTOFFS])
        return RF_OK;
    run->pairing.filters = &run->filters;
    if (given[FLAG_ALLOW])
        RF_TRY(load_allow(run));
    if (given[FLAG_WITHIN])
        RF_TRY(load_keys(run, WITHIN, &run->filters.within));
    if (given[FLAG_ACROSS])
        RF_TRY(load_keys(run, ACROSS, &run->filters.across));
    if (given[FLAG_CUTOFFS])
        RF_TRY(load_cutoffs(run));
    return cli_progress_start(run->context);
}
