/* --by: keys are text, and become the numbers of their groups. */
#include <search.h>
#include <string.h>

#include "run.h"

static bool appears_again(const rf_names *keys, const char *key) {
    for (int64_t k = 1; k < keys->count; k++)
        if (strcmp(keys->name[k], key) == 0)
            return true;
    return false;
}

/* One line too many, which no other is like, is the header that a saved column has. */
static rf_status read_file(cli_run *run, const char *path, rf_names *keys) {
    rf_read_options options = run->request->reading;
    options.listener = cli_listener;
    RF_TRY(rf_read_keys(path, &options, &run->key_lines));
    *keys = run->key_lines;
    rf_names_free(&run->a.input.corner);
    const int64_t rows = run->a.matrix.rows;
    if (keys->count == rows + 1 && rows > 0 && !appears_again(keys, keys->name[0]) &&
        !rf_parse_number(keys->name[0], &(double){0})) {
        cli_say(CLI_WARNING, "%s: took line 1, '%.100s', for a header", rf_input_name(path),
                keys->name[0]);
        keys->name++;
        keys->count--;
    }
    if (keys->count != rows)
        return rf_fail(RF_ERROR_SHAPE,
                       "%s has %" PRId64 " key%s, one a line or element, but %s has %" PRId64
                       " row%s",
                       rf_input_name(path), keys->count, rf_plural(keys->count), run->a.name, rows,
                       rf_plural(rows));
    return cli_progress_start(run->context);
}

static rf_status number_keys(const rf_names *keys, int64_t *numbers, rf_names *distinct) {
    struct hsearch_data table = {0};
    bool room = hcreate_r((size_t)(keys->count + keys->count / 2 + 1), &table);
    for (int64_t k = 0; room && k < keys->count; k++) {
        ENTRY *found;
        /* An entry's data is the number of the first row with its key. */
        numbers[k] = distinct->count;
        room = hsearch_r((ENTRY){keys->name[k], &numbers[k]}, ENTER, &found, &table);
        if (room && found->data == &numbers[k])
            distinct->name[distinct->count++] = keys->name[k];
        else if (room)
            numbers[k] = *(const int64_t *)found->data;
    }
    hdestroy_r(&table);
    return room ? RF_OK : rf_fail(RF_ERROR_MEMORY, "no memory for a table of the keys");
}

/* Lines such as "0,setosa" would each be a group of their own. */
static bool are_records(const rf_names *distinct, int64_t rows) {
    for (int64_t k = 0; k < distinct->count; k++)
        if (!strpbrk(distinct->name[k], ",;\t"))
            return false;
    return distinct->count == rows && rows > 2;
}

rf_status cli_load_keys(cli_run *run, rf_keys *keys) {
    const char *path = cli_keys_file(run->request);
    rf_names all = run->a.input.names, *distinct = &run->distinct_keys;
    if (path)
        RF_TRY(read_file(run, path, &all));
    int64_t *numbers = cli_allocate(run, all.count, sizeof *numbers, "the keys");
    *distinct =
        (rf_names){0, (char **)cli_allocate(run, all.count, sizeof(char *), "the keys"), all.fault};
    if (!numbers || !distinct->name)
        return RF_ERROR_MEMORY;
    RF_TRY(number_keys(&all, numbers, distinct));
    if (path && are_records(distinct, all.count))
        return rf_fail(RF_ERROR_DATA,
                       "%s seems to have several columns, as in '%.100s'; a file of keys has one, "
                       "with no index",
                       rf_input_name(path), all.name[0]);
    *keys =
        (rf_keys){.type = RF_I64, .data = numbers, .count = all.count, .groups = distinct->count};
    return cli_warn_of_lookalikes(run, distinct);
}
