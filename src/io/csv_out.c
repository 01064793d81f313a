/* CSV and TSV output. */
#include <strings.h>

#include "io/write.h"

static char delimiter_of(const rf_output *output) {
    return output->writer == &rf_tsv_writer ? '\t' : ',';
}

/* ---- Names ----------------------------------------------------------------------------------- */

/* Names such as SEPT2 and "Mar 1". */
static bool is_month_and_day(const char *name) {
    static const char *const months[] = {"january",   "february", "march",    "april",
                                         "may",       "june",     "july",     "august",
                                         "september", "october",  "november", "december"};
    const size_t letters = strcspn(name, "0123456789 -");
    const char *day = name + letters + strspn(name + letters, " -");
    const size_t digits = strspn(day, "0123456789");
    if (letters < 3 || digits < 1 || digits > 2 || day[digits])
        return false;
    for (size_t m = 0; m < sizeof months / sizeof *months; m++)
        if (strncasecmp(name, months[m], letters) == 0)
            return true;
    return false;
}

/* Whether a spreadsheet would run the name as a formula, or show a number or date in its place.
 * Short whole numbers and ISO dates show as they are written. */
static bool needs_guard(const char *name) {
    enum { SHOWN_IN_FULL = 11 };
    if (*name == '\t' || *name == '\r')
        return true;
    name += strspn(name, " ");
    if (!*name || strchr("=+-@", *name))
        return *name;
    if (!rf_is_digit(name[*name == '.']))
        return is_month_and_day(name);
    const size_t length = strlen(name), digits = strspn(name, "0123456789");
    if (digits == length)
        return length > SHOWN_IN_FULL || (*name == '0' && length > 1);
    const bool iso_date = length >= sizeof "2001-02-03" - 1 && digits == 4 && name[4] == '-';
    return !iso_date && strspn(name, "0123456789.,-+/:%eE") == length;
}

/* Semicolons and tabs are quoted too, since a spreadsheet may be set to split at them. */
static char *print_name(char *text, const char *name, bool verbatim) {
    const size_t length = strlen(name);
    const bool quoted =
        strpbrk(name, ",;\t\"\r\n") || (length && (*name == ' ' || name[length - 1] == ' '));
    if (quoted)
        *text++ = '"';
    if (!verbatim && needs_guard(name))
        *text++ = '\'';
    for (; *name; name++) {
        *text++ = *name;
        if (*name == '"')
            *text++ = '"';
    }
    if (quoted)
        *text++ = '"';
    return text;
}

/* ---- Arrays and tables ----------------------------------------------------------------------- */

typedef struct piece {
    const rf_output *output;
    rf_lines lines; /* an array has only values */
    bool verbatim_keys;
} piece;

static char *print_run(char *text, const void *values, rf_type type, int64_t count,
                       char delimiter) {
    if (type == rf_result_type_of(type))
        return rf_print_numbers(text, values, type, count, delimiter);
    for (int64_t k = 0; k < count; k++) {
        text = rf_print_value(text, values, type, k);
        *text++ = delimiter;
    }
    return text;
}

static char *print_values(const void *subject, int64_t first, int64_t end, char *text) {
    const piece *p = subject;
    const rf_write_options *result = &p->output->options;
    const rf_type type = result->type;
    const int64_t cols = result->cols, written = p->output->written;
    const char delimiter = delimiter_of(p->output);
    for (int64_t k = first, col = (written + first) % cols; k < end; col = 0) {
        const int64_t count = rf_min(cols - col, end - k);
        if (result->form == RF_FORM_KEYED && col == 0) {
            text = print_name(text, result->i_names->name[(written + k) / cols], p->verbatim_keys);
            *text++ = delimiter;
        }
        text = print_run(text, (const char *)p->lines.values + k * rf_type_size(type), type, count,
                         delimiter);
        if (col + count == cols)
            text[-1] = '\n';
        k += count;
    }
    return text;
}

static size_t room_for_name(const char *name) {
    return 2 * strlen(name) + sizeof "\"'\"";
}

/* Keys that are all plain numbers show in a spreadsheet as they are. */
static rf_status write_values(rf_output *output, const void *values, int64_t count) {
    const rf_write_options *result = &output->options;
    const bool keyed = result->form == RF_FORM_KEYED;
    const piece p = {output,
                     {.values = values},
                     keyed && (result->verbatim_names || rf_are_numbers(result->i_names, false))};
    int64_t longest = 0;
    for (int64_t k = 0; keyed && k < result->i_names->count; k++)
        longest = rf_max(longest, (int64_t)room_for_name(result->i_names->name[k]));
    return rf_write_printed(output, count, RF_PRINTED_SIZE + longest, print_values, &p);
}

static const char *name_in(const piece *p, int column, int64_t line) {
    const rf_names *names = rf_names_for(p->output, column);
    const int64_t row = p->lines.indices[column][line];
    return row >= 0 && row < names->count ? names->name[row] : "";
}

static char *print_lines(const void *subject, int64_t first, int64_t end, char *text) {
    const piece *p = subject;
    const rf_output *output = p->output;
    const rf_type type = output->options.type;
    const char delimiter = delimiter_of(output);
    for (int64_t k = first; k < end; k++) {
        for (int c = 0; c < output->columns.indices; c++) {
            text = rf_print_integer(text, rf_id_for(output, c, p->lines.indices[c][k]));
            *text++ = delimiter;
        }
        if (output->columns.has_values) {
            text = rf_print_number(text, rf_load(p->lines.values, type, k), type);
            *text++ = delimiter;
        }
        for (int c = 0; c < RF_NAME_COLUMNS; c++)
            if (rf_names_for(output, c)) {
                text = print_name(text, name_in(p, c, k), output->options.verbatim_names);
                *text++ = delimiter;
            }
        text[-1] = '\n';
    }
    return text;
}

static rf_status write_lines(rf_output *output, const rf_lines *lines) {
    const piece p = {output, *lines, false};
    size_t size = (size_t)RF_MOST_COLUMNS * RF_PRINTED_SIZE;
    for (int c = 0; c < RF_NAME_COLUMNS; c++) {
        int64_t longest = 0;
        for (int64_t k = 0; k < lines->count && rf_names_for(output, c); k++)
            longest = rf_max(longest, (int64_t)room_for_name(name_in(&p, c, k)));
        size += (size_t)longest;
    }
    return rf_write_printed(output, lines->count, (int64_t)size, print_lines, &p);
}

static rf_status write_labels(rf_output *output) {
    for (int64_t c = -1; c < output->options.cols; c++) {
        char room[RF_NUMBER_ROOM];
        const char *label = rf_keyed_label(output, c, room);
        RF_TRY(rf_bytes_reserve(&output->text, room_for_name(label)));
        char *end = print_name(output->text.data, label, output->options.verbatim_names);
        *end++ = (char)(c + 1 < output->options.cols ? delimiter_of(output) : '\n');
        RF_TRY(rf_file_write(&output->file, output->text.data, (size_t)(end - output->text.data)));
    }
    return RF_OK;
}

static rf_status write_header(rf_output *output) {
    const char joint[] = {delimiter_of(output), '\0'};
    const rf_columns *columns = &output->columns;
    rf_sentence header = {0};
    RF_TRY(rf_need_room(output, RF_LEAST_PRINTED_SIZE * rf_least_numbers(output), 0));
    if (output->options.form == RF_FORM_KEYED)
        return write_labels(output);
    for (int c = 0; c < columns->indices + columns->has_values; c++)
        rf_add_clause(&header, joint, "%s", columns->name[c]);
    for (int c = 0; c < RF_NAME_COLUMNS; c++)
        if (rf_names_for(output, c))
            rf_add_clause(&header, joint, "%s_name", columns->name[c]);
    rf_add_clause(&header, "\n", "%s", "");
    return rf_file_write(&output->file, header.text, strlen(header.text));
}

const rf_writer rf_csv_writer = {
    .has_names = true, .begin = write_header, .values = write_values, .lines = write_lines};
const rf_writer rf_tsv_writer = {
    .has_names = true, .begin = write_header, .values = write_values, .lines = write_lines};
