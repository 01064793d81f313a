/* --rows: indices, ranges and names, parted by commas. */
#include <string.h>

#include "run.h"
#include "suggest.h"

typedef struct row_selection {
    const cli_operand *operand;
    const rf_names *names;
    int64_t *rows; /* NULL while they are only counted */
    int64_t count;
} row_selection;

static void add_row(row_selection *chosen, int64_t row) {
    if (chosen->rows)
        chosen->rows[chosen->count] = row;
    chosen->count++;
}

/* The first row from `row` on that has the name, or -1. */
static int64_t find_name(const rf_names *names, const char *name, int64_t row) {
    while (row < names->count && strcmp(names->name[row], name) != 0)
        row++;
    return row < names->count ? row : -1;
}

static rf_status add_named(row_selection *chosen, const char *name) {
    const rf_names *names = chosen->names;
    const int64_t before = chosen->count;
    for (int64_t row = -1; (row = find_name(names, name, row + 1)) >= 0;)
        add_row(chosen, row);
    if (chosen->count > before)
        return RF_OK;
    cli_guess guess = {.typed = name};
    for (int64_t row = 0; row < names->count; row++)
        cli_consider(&guess, names->name[row]);
    return rf_fail(RF_ERROR_DATA, "--rows: %s has no row named '%s'%s", chosen->operand->name, name,
                   names->count ? cli_hint(&guess) : "; --labels FILE gives rows names");
}

static bool is_range(const char *item, int64_t *first, int64_t *last) {
    const char *rest = cli_scan_count(item, first);
    *last = rest ? *first : 0;
    if (rest && *rest == '-')
        rest = cli_scan_count(rest + 1, last);
    return rest && *rest == '\0' && *first <= *last;
}

/* A number is an index or a name, whichever there is. N-N is always the index. */
static rf_status add_item(row_selection *chosen, const char *item) {
    const int64_t rows = chosen->operand->matrix.rows;
    int64_t first, last;
    if (!is_range(item, &first, &last))
        return add_named(chosen, item);
    const int64_t named_row = find_name(chosen->names, item, 0);
    if (last >= rows && named_row >= 0)
        return add_named(chosen, item);
    if (last >= rows)
        return rf_fail(RF_ERROR_DATA,
                       "--rows %s is out of range: %s has %" PRId64 " row%s, counted from 0", item,
                       chosen->operand->name, rows, rf_plural(rows));
    const bool same_row =
        first == last && named_row == first && find_name(chosen->names, item, named_row + 1) < 0;
    if (named_row >= 0 && !same_row && !(first == last && strchr(item, '-')))
        return rf_fail(RF_ERROR_DATA,
                       "--rows %s could be an index or a name in %s; give --rows '\"%s\"' for the "
                       "name, or --rows %" PRId64 "-%s%" PRId64 " for the index",
                       item, chosen->operand->name, item, first, first == last ? "" : "0", last);
    for (int64_t row = first; row <= last; row++)
        add_row(chosen, row);
    return RF_OK;
}

/* `item` has room for the whole list. What stands in double quotes is a name. */
static rf_status add_list(row_selection *chosen, const char *list, char *item) {
    if (strchr(list, ',') && find_name(chosen->names, list, 0) >= 0)
        return add_named(chosen, list);
    do {
        list += strspn(list, " ");
        const char *quote = *list == '"' ? strchr(list + 1, '"') : NULL;
        const bool quoted = quote && (quote[1] == ',' || quote[1] == '\0');
        const size_t length = quoted ? (size_t)(quote - list - 1) : strcspn(list, ",");
        if (length == 0 && !quoted)
            return cli_misuse("--rows has an empty item; it takes a list such as 3,10-19,NAME");
        *(char *)mempcpy(item, list + quoted, length) = '\0';
        RF_TRY(quoted ? add_named(chosen, item) : add_item(chosen, item));
        list = quoted ? quote + 1 : list + length;
    } while (*list++ == ',');
    return RF_OK;
}

rf_status cli_select_rows(cli_run *run, int64_t **rows, int64_t *count) {
    const char *list = run->request->given[FLAG_ROWS];
    row_selection chosen = {.operand = &run->a, .names = cli_row_names(&run->a)};
    char *item = cli_allocate(run, (int64_t)strlen(list) + 1, 1, "the list of rows");
    if (!item)
        return RF_ERROR_MEMORY;
    RF_TRY(add_list(&chosen, list, item));
    *count = chosen.count;
    *rows = chosen.rows = cli_allocate(run, chosen.count, sizeof(int64_t), "the list of rows");
    chosen.count = 0;
    return chosen.rows ? add_list(&chosen, list, item) : RF_ERROR_MEMORY;
}
