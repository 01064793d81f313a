/* Keys, of --by and of the filters. They are text, and become numbers. */
#include <search.h>
#include <string.h>

#include "run.h"

static bool appears_again(const rf_names *keys, const char *key) {
    for (int64_t k = 1; k < keys->count; k++)
        if (strcmp(keys->name[k], key) == 0)
            return true;
    return false;
}

static rf_status number_keys(cli_run *run, const rf_names *keys, const int64_t **result,
                             rf_names *distinct) {
    int64_t *numbers = cli_allocate(run, keys->count, sizeof *numbers, "the keys");
    *result = numbers;
    *distinct = (rf_names){0, (char **)cli_allocate(run, keys->count, sizeof(char *), "the keys"),
                           keys->fault};
    if (!numbers || !distinct->name)
        return RF_ERROR_MEMORY;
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

/* Lines such as "0,setosa" would each be a key of their own. */
static rf_status are_records(cli_run *run, const rf_names *keys, bool *records) {
    *records = keys->count > 2;
    for (int64_t k = 0; *records && k < keys->count; k++)
        *records = strpbrk(keys->name[k], ",;\t");
    rf_names distinct = {0};
    if (*records)
        RF_TRY(number_keys(run, keys, &(const int64_t *){0}, &distinct));
    *records &= distinct.count == keys->count;
    return RF_OK;
}

/* One line too many, which no other is like, is the header that a saved column has. */
rf_status cli_read_keys(cli_run *run, const char *path, const cli_operand *operand,
                        rf_names *keys) {
    rf_read_options options = run->request->reading;
    options.listener = cli_listener;
    RF_TRY(rf_read_keys(path, &options, &run->key_lines[run->key_files]));
    *keys = run->key_lines[run->key_files++];
    const int64_t rows = operand->matrix.rows;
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
                       rf_input_name(path), keys->count, rf_plural(keys->count), operand->name,
                       rows, rf_plural(rows));
    bool records;
    RF_TRY(are_records(run, keys, &records));
    if (records)
        return rf_fail(RF_ERROR_DATA,
                       "%s seems to have several columns, as in '%.100s'; a file of keys has one, "
                       "with no index",
                       rf_input_name(path), keys->name[0]);
    return cli_progress_start(run->context);
}

rf_status cli_number_keys(cli_run *run, const rf_names *keys, const int64_t **numbers,
                          rf_names *distinct) {
    RF_TRY(number_keys(run, keys, numbers, distinct));
    return cli_warn_of_lookalikes(run, distinct);
}

rf_status cli_load_keys(cli_run *run, rf_keys *keys) {
    const char *path = cli_file_of(run->request, FLAG_BY);
    rf_names all = run->a.input.names;
    if (path) {
        RF_TRY(cli_read_keys(run, path, &run->a, &all));
        rf_names_free(&run->a.input.corner);
    }
    const int64_t *numbers;
    RF_TRY(cli_number_keys(run, &all, &numbers, &run->distinct_keys));
    *keys = (rf_keys){
        .type = RF_I64, .data = numbers, .count = all.count, .groups = run->distinct_keys.count};
    return RF_OK;
}
