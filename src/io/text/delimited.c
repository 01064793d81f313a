/* Reading delimited text: its options, its steps, and the choice of decimal mark. */

#include "io/text/text.h"

/* ---- Options --------------------------------------------------------------------------------- */

typedef struct spelling {
    const char *word;
    char character;
} spelling;

/* The first word for each is the one that notes use. */
static const spelling spellings[] = {{"tab", '\t'},  {"blank", RF_BLANKS}, {"semicolon", ';'},
                                     {"comma", ','}, {"bar", '|'},         {"point", '.'},
                                     {"\\t", '\t'},  {"space", RF_BLANKS}, {"blanks", RF_BLANKS},
                                     {"pipe", '|'},  {"dot", '.'}};

/* The character that an option names, or 0. */
static char character_named(const char *word) {
    for (size_t s = 0; word && s < sizeof spellings / sizeof *spellings; s++)
        if (strcmp(word, spellings[s].word) == 0)
            return spellings[s].character;
    return (char)(word && word[0] && !word[1] ? word[0] : 0);
}

static bool can_delimit(char c) {
    const int lower = c | 0x20;
    return c && (unsigned char)c < 0x80 && !rf_is_digit(c) && (lower < 'a' || lower > 'z') &&
           !strchr("\"+-.#\r\n", c);
}

rf_status rf_check_text_options(const rf_read_options *options) {
    const char mark = character_named(options->decimal);
    if (options->delimiter && !can_delimit(character_named(options->delimiter)))
        return rf_fail(RF_ERROR_ARGUMENT,
                       "--delimiter takes tab, space or one character that is no part of a number, "
                       "not \"%s\"",
                       options->delimiter);
    if (options->decimal && mark != '.' && mark != ',')
        return rf_fail(RF_ERROR_ARGUMENT, "--decimal takes \".\" or \",\", not \"%s\"",
                       options->decimal);
    if (options->columns && !options->columns[0])
        return rf_fail(RF_ERROR_ARGUMENT,
                       "--columns takes names, indices or ranges, such as 0,2-5");
    return RF_OK;
}

/* Excel's "sep=;" line. */
static void take_separator_line(rf_reading *reading, rf_text_layout *layout) {
    enum { PREFIX = sizeof "sep=" - 1 };
    const char *start = layout->body.start, *end = rf_line_end(start, layout->body.end);
    start += start < end && *start == '"';
    if (end - start <= PREFIX || !rf_spells((rf_span){start, start + PREFIX}, "sep=") ||
        !can_delimit(start[PREFIX]))
        return;
    if (!layout->delimiter)
        layout->delimiter = start[PREFIX];
    layout->body.start = rf_next_line(end, layout->body.end);
    layout->body_line++;
    rf_note(reading, "separator from line 1");
}

/* ---- Reading --------------------------------------------------------------------------------- */

static void note_layout(rf_reading *reading, const rf_text_layout *layout, char mark) {
    if (layout->guessed_delimiter && layout->delimiter != ',' && layout->width > 1) {
        const spelling *name = spellings;
        while (name->character != layout->delimiter)
            name++;
        rf_note(reading, "separated by %ss", name->word);
    }
    if (mark == ',' && !layout->mark)
        rf_note(reading, "decimal commas");
    if (layout->name_column == 0 && !reading->options.row_names &&
        !rf_name_column(&reading->options))
        rf_note(reading, "row names in the first column");
}

typedef struct table {
    rf_text_layout layout;
    rf_sample sample;
    rf_chunks chunks;
    rf_bytes names; /* of rf_span */
} table;

/* Rows that were read with decimal points may read otherwise with commas: 1.234 and 1,234 do.
 * A file with tabs is refused for that only if it looks like a spreadsheet, with a header and some
 * whole numbers, since the arrays and tables that rowfold writes must read back. */
static rf_status check_other_mark(rf_reading *reading, const rf_pass *pass,
                                  const rf_findings *found) {
    const rf_text_layout *layout = pass->layout;
    const bool likely = found->two_way.count || layout->delimiter == ';';
    const bool spreadsheet =
        layout->delimiter == '\t' && layout->header.start && !layout->own_numbers;
    if (!found->two_way.count &&
        ((!likely && !spreadsheet) ||
         !memchr(layout->body.start, '.', (size_t)(layout->body.end - layout->body.start))))
        return RF_OK;
    rf_bytes nowhere = {0};
    rf_findings other;
    RF_TRY(rf_parse_rows(
        reading, &(rf_pass){layout, pass->chunks, ',', pass->type, &nowhere, &nowhere}, &other));
    const rf_events *cell = found->two_way.count ? &found->two_way : &other.two_way;
    const bool among_whole = cell->count + found->missing.count < found->rows * layout->kept;
    if (other.fault || cell->count == 0 || (!likely && !among_whole))
        return RF_OK;
    return rf_refuse("%s can be read two ways; name the decimal mark with --decimal . or "
                     "--decimal ,",
                     rf_place_of(layout, cell).text);
}

/* Unless the mark is given, a point is tried and then a comma. If both fail, the fault that is
 * reported is the later one. */
static rf_status parse_with_right_mark(rf_reading *reading, rf_pass *pass, rf_findings *found) {
    const rf_text_layout *layout = pass->layout;
    pass->mark = (char)(layout->mark ? layout->mark : '.');
    RF_TRY(rf_parse_rows(reading, pass, found));
    if (!layout->mark && !found->fault)
        RF_TRY(check_other_mark(reading, pass, found));
    if (!layout->mark && found->fault == RF_NOT_A_NUMBER) {
        rf_findings other;
        pass->mark = ',';
        RF_TRY(rf_parse_rows(reading, pass, &other));
        if (!other.fault || other.fault_place.text.start > found->fault_place.text.start ||
            other.rows > found->rows)
            *found = other;
    }
    return found->fault ? rf_refuse_fault(layout, found) : RF_OK;
}

/* A whole number would change in f64, so the file is read as 64-bit integers if it can be. */
static rf_status parse_as_integers(rf_reading *reading, rf_pass *pass, rf_findings *found) {
    rf_findings exact;
    for (pass->type = RF_I64; pass->type <= RF_U64; pass->type++) {
        RF_TRY(rf_parse_rows(reading, pass, &exact));
        if (!exact.fault) {
            *found = exact;
            return RF_OK;
        }
    }
    pass->type = RF_F64;
    return RF_OK;
}

static rf_status read_rows(rf_reading *reading, table *t, rf_pass *pass, rf_findings *found) {
    const rf_text_layout *layout = &t->layout;
    RF_TRY(rf_cut_chunks(reading, layout->body, layout->body_line,
                         reading->options.keep_empty_rows ? 1 : layout->width,
                         layout->delimiter == RF_BLANKS ? NULL : rf_next_record, layout,
                         &t->chunks));
    RF_TRY(
        rf_bytes_allocate(pass->values, t->chunks.room, layout->kept * rf_type_size(pass->type)));
    if (layout->name_column >= 0)
        RF_TRY(rf_bytes_allocate(&t->names, t->chunks.room, sizeof(rf_span)));
    RF_TRY(parse_with_right_mark(reading, pass, found));
    if (layout->promised_rows >= 0 && layout->promised_rows != found->rows)
        return rf_refuse("line %" PRId64 " promises %" PRId64 " rows, but %" PRId64 " follow",
                         t->sample.line[0].number, layout->promised_rows, found->rows);
    if (found->losses.changed.count && !reading->options.type && !reading->options.may_round)
        RF_TRY(parse_as_integers(reading, pass, found));
    return rf_settle_losses(reading, &found->losses, pass->type);
}

/* Each takes a pass of its own, as if it gave the row names. The matrix starts at row `first`. */
static rf_status read_asides(rf_reading *reading, const rf_pass *pass, int64_t first) {
    rf_input *input = reading->input;
    for (int n = 0; n < RF_MOST_ASIDES; n++) {
        rf_text_layout layout = *pass->layout;
        layout.name_column = layout.asides[n];
        if (!rf_is_needed(reading->options.asides[n]) || layout.name_column < 0)
            continue;
        RF_LOCAL_BYTES cells = {0};
        rf_findings found;
        RF_TRY(rf_bytes_allocate(&cells, pass->chunks->room, sizeof(rf_span)));
        RF_TRY(rf_parse_rows(
            reading, &(rf_pass){&layout, pass->chunks, pass->mark, RF_F64, &(rf_bytes){0}, &cells},
            &found));
        if (found.fault)
            return rf_refuse_fault(&layout, &found);
        RF_TRY(rf_make_names(reading, (const rf_span *)cells.data + first, input->matrix.rows, true,
                             &input->asides[n]));
    }
    input->decimal_commas = pass->mark == ',';
    return RF_OK;
}

static void free_table(table *t) {
    rf_bytes_free(&t->layout.columns);
    rf_bytes_free(&t->layout.places);
    rf_bytes_free(&t->chunks.list);
    rf_bytes_free(&t->names);
}

rf_status rf_read_delimited(rf_reading *reading, rf_span text) {
    RF_SCOPED(free_table)
    table t = {.layout = {.options = &reading->options,
                          .delimiter = character_named(reading->options.delimiter),
                          .mark = character_named(reading->options.decimal),
                          .name_column = -1,
                          .asides = {-1, -1, -1, -1},
                          .body = text,
                          .body_line = 1,
                          .promised_rows = -1}};
    rf_text_layout *layout = &t.layout;
    rf_input *input = reading->input;
    take_separator_line(reading, layout);
    layout->guessed_delimiter = !layout->delimiter;
    RF_TRY(rf_find_layout(reading, layout, &t.sample));
    rf_pass pass = {layout, &t.chunks,
                    .type = reading->integers ? RF_I64 : rf_type_of_text(reading),
                    .values = &input->buffers->values, .names = &t.names};
    rf_findings found;
    RF_TRY(read_rows(reading, &t, &pass, &found));
    input->matrix = rf_dense(pass.values->data, pass.type, found.rows, layout->kept);
    const rf_span *names = (const rf_span *)t.names.data;
    note_layout(reading, layout, pass.mark);
    RF_TRY(rf_vet_first_row(reading, layout, &t.sample));
    RF_TRY(rf_settle_totals(reading, &pass, &found, &names));
    RF_TRY(read_asides(reading, &pass, names ? names - (const rf_span *)t.names.data : 0));
    rf_report_findings(reading, layout, &found);
    if (reading->options.names_columns && !reading->options.transpose && layout->header.start) {
        const rf_span corner = rf_label_at(layout, layout->name_column);
        RF_TRY(rf_header_names(reading, layout, &input->column_names));
        RF_TRY(rf_make_names(reading, &corner, corner.start < corner.end, false, &input->corner));
    }
    if (reading->options.transpose)
        return layout->header.start ? rf_header_names(reading, layout, &input->names) : RF_OK;
    return names ? rf_make_names(reading, names, input->matrix.rows, true, &input->names) : RF_OK;
}
