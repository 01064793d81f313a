/* Which columns are read, and which gives the row names. */
#include "io/text/text.h"

static int64_t *places_of(const rf_text_layout *layout) {
    return (int64_t *)layout->places.data;
}

/* ---- --columns and --id ---------------------------------------------------------------------- */

/* How many header cells are `name`; *column is the last. */
static int64_t find_label(const rf_text_layout *layout, rf_span name, int64_t *column) {
    int64_t found = 0;
    rf_cursor cursor = rf_cursor_on(layout->header, layout->delimiter);
    rf_span cell;
    for (int64_t c = layout->short_header;
         layout->header.start && c < layout->width && rf_next_cell(&cursor, &cell); c++) {
        if (rf_equals(rf_unquote(cell), name)) {
            *column = c;
            found++;
        }
    }
    return found;
}

/* A header's name wins over an index. */
static rf_status find_columns(const rf_text_layout *layout, const char *flag, rf_span item,
                              rf_column_range *range) {
    const int64_t labels = find_label(layout, item, &range->first);
    range->last = range->first;
    if (labels > 1)
        return rf_refuse("%s: %" PRId64 " columns are called %s; give an index", flag, labels,
                         rf_quote(item).text);
    const rf_span header = layout->header;
    return labels ? RF_OK
                  : rf_parse_columns(flag, item, layout->width,
                                     header.start ? rf_line_at(header.start, header.end) : header,
                                     range);
}

static rf_status keep_listed(rf_text_layout *layout, const char *list) {
    rf_cursor cursor = rf_cursor_on(rf_span_of(list), ',');
    for (rf_span item; rf_next_cell(&cursor, &item);) {
        rf_column_range range = {0};
        RF_TRY(find_columns(layout, "--columns", rf_unquote(item), &range));
        for (int64_t c = range.first; c <= range.last; c++) {
            if (places_of(layout)[c] >= 0)
                return rf_refuse("--columns: column %" PRId64 " is asked for twice", c);
            places_of(layout)[c] = layout->kept++;
        }
    }
    return RF_OK;
}

static rf_status find_one(rf_text_layout *layout, const char *flag, const char *name,
                          int64_t *column) {
    rf_column_range range = {0};
    RF_TRY(find_columns(layout, flag, rf_span_of(name), &range));
    *column = range.first;
    return range.first == range.last ? RF_OK : rf_refuse("%s takes one column, not %s", flag, name);
}

static rf_status find_asides(rf_text_layout *layout) {
    for (int n = 0; n < RF_MOST_ASIDES; n++) {
        const rf_aside aside = layout->options->asides[n];
        layout->asides[n] = -1;
        if (rf_is_needed(aside))
            RF_TRY(find_one(layout, aside.flag, aside.column, &layout->asides[n]));
        else if (aside.column)
            (void)find_label(layout, rf_span_of(aside.column), &layout->asides[n]);
    }
    return RF_OK;
}

/* The option that sets a column aside, or NULL. */
static const char *flag_for(const rf_text_layout *layout, int64_t column) {
    for (int n = 0; n < RF_MOST_ASIDES; n++)
        if (layout->asides[n] == column)
            return layout->options->asides[n].flag;
    return NULL;
}

/* ---- Columns that are no data ---------------------------------------------------------------- */

static bool is_kept_text(const rf_text_layout *layout, int64_t column) {
    return places_of(layout)[column] >= 0 && rf_is_text_column(layout, column);
}

static bool is_kept_number(const rf_text_layout *layout, int64_t column) {
    return column < layout->width && places_of(layout)[column] >= 0 &&
           !rf_is_text_column(layout, column);
}

/* Columns as a flag takes them. A lone index that is also a label would mean that label. */
static rf_sentence spell_range(const rf_text_layout *layout, int64_t first, int64_t last) {
    rf_sentence range = rf_format("%" PRId64, first);
    int64_t labelled;
    if (last > first || find_label(layout, rf_span_of(range.text), &labelled))
        rf_add_clause(&range, "-", "%" PRId64, last);
    return range;
}

/* The --columns list that keeps the numbers. Empty if it is too long. */
static rf_sentence list_numbers(const rf_text_layout *layout) {
    enum { LONGEST = 200 };
    rf_sentence list = {0};
    for (int64_t c = 0; c < layout->width; c++) {
        if (!is_kept_number(layout, c))
            continue;
        const int64_t first = c;
        while (is_kept_number(layout, c + 1))
            c++;
        rf_add_clause(&list, ",", "%s", spell_range(layout, first, c).text);
        if (strlen(list.text) > LONGEST)
            return (rf_sentence){0};
    }
    return list;
}

/* Leaving a column out is suggested only if there is no number in it to lose. */
static rf_status refuse_text(const rf_text_layout *layout, const rf_line *row) {
    enum { NAMED = 3 };
    rf_sentence named = {0};
    int64_t count = 0;
    for (int64_t c = 0; c < layout->width; c++) {
        if (!is_kept_text(layout, c))
            continue;
        const rf_column *counts = rf_column_at(layout, c);
        const rf_span cell = rf_cell_at(row->text, layout->delimiter, c);
        const rf_events place = {1, row->number, c + 1, cell};
        if (counts->numbers || counts->fractions || counts->quantities > counts->words)
            return rf_type_of_cell(cell, 0) > RF_NUMBER
                       ? rf_refuse("%s is not a number%s", rf_place_of(layout, &place).text,
                                   rf_explain_quantity(cell))
                       : RF_OK; /* parsing finds the first that is not */
        if (count++ < NAMED)
            rf_add_clause(&named, "; ", "column %" PRId64 "%s holds text, such as %s", c + 1,
                          rf_column_label(layout, c).text, rf_quote(cell).text);
    }
    if (count == 0)
        return RF_OK;
    if (count > NAMED)
        rf_add_clause(&named, "; ", "so do %" PRId64 " more", count - NAMED);
    const rf_sentence numbers = list_numbers(layout);
    if (!numbers.text[0])
        return rf_refuse("line %" PRId64 ", %s; --columns can pick others", row->number,
                         named.text);
    return rf_refuse("line %" PRId64
                     ", %s; to read the numbers alone, give --columns %s (it counts "
                     "from 0)",
                     row->number, named.text, numbers.text);
}

/* pandas heads each level of an index as it does the first. */
static rf_status refuse_later_ids(const rf_text_layout *layout) {
    rf_cursor cursor = rf_cursor_on(layout->header, layout->delimiter);
    rf_span cell;
    bool leading = layout->names && !layout->own_numbers;
    for (int64_t c = layout->short_header; c < layout->width && rf_next_cell(&cursor, &cell); c++) {
        leading = leading && rf_is_id_label(rf_unquote(cell), false);
        if (c > 0 && layout->kept > 1 && is_kept_number(layout, c) &&
            (leading || rf_is_id_label(rf_unquote(cell), true)))
            return rf_refuse("column %" PRId64 "%s could be data, or only number the rows; give "
                             "--id %s to take it for their names, or --columns %s to read "
                             "it (both count from 0)",
                             c + 1, rf_column_label(layout, c).text, spell_range(layout, c, c).text,
                             list_numbers(layout).text);
    }
    return RF_OK;
}

static rf_status refuse_doubtful_names(const rf_text_layout *layout, const rf_line *row) {
    const rf_span cell = rf_cell_at(row->text, layout->delimiter, 0);
    int open = 0; /* brackets, which make the line a list of numbers */
    for (const char *at = cell.start; at < cell.end; at++)
        open += (strchr("([{", *at) != NULL) - (strchr(")]}", *at) != NULL);
    return rf_refuse("line %" PRId64
                     ", column 1: %s starts a column of text that holds numbers%s%s",
                     row->number, rf_quote(cell).text, rf_explain_quantity(cell),
                     open > 0 ? "" : "; if those are row names, give --row-names");
}

rf_status rf_choose_columns(rf_text_search *s, const rf_line *row) {
    rf_text_layout *layout = s->layout;
    const rf_read_options *options = layout->options;
    const char *name_column = rf_name_column(options);
    int64_t skipped = -1;
    if (name_column)
        RF_TRY(find_one(layout, rf_name_flag(options), name_column, &layout->name_column));
    if (options->key && options->id)
        RF_TRY(find_one(layout, "--id", options->id, &skipped));
    RF_TRY(find_asides(layout));
    layout->names |= (name_column && layout->name_column == 0) || skipped == 0;
    if (s->doubtful_names && !options->columns && layout->name_column != 0 && skipped != 0 &&
        !flag_for(layout, 0))
        return refuse_doubtful_names(layout, row);
    RF_TRY(rf_bytes_allocate(&layout->places, layout->width, sizeof(int64_t)));
    int64_t *places = places_of(layout);
    for (int64_t c = 0; c < layout->width; c++) {
        const bool names = c < layout->names || c == layout->name_column || c == skipped ||
                           flag_for(layout, c) || (layout->own_numbers && c >= layout->own_numbers);
        places[c] = options->columns || names ? -1 : layout->kept++;
    }
    if (options->columns)
        RF_TRY(keep_listed(layout, options->columns));
    if (layout->kept == 0)
        return rf_refuse("line %" PRId64 ": no column is left beside the row names", row->number);
    if (places[0] >= 0 && options->row_names == RF_YES)
        return rf_refuse("--columns asks for column 0, which --row-names makes the row names");
    if (name_column && places[layout->name_column] >= 0)
        return rf_refuse("--columns asks for column %" PRId64 ", which %s makes the row names",
                         layout->name_column, rf_name_flag(options));
    for (int64_t c = 0; options->columns && c < layout->width; c++)
        if (places[c] >= 0 && flag_for(layout, c))
            return rf_refuse("--columns asks for column %" PRId64 ", which %s takes", c,
                             flag_for(layout, c));
    layout->names &= places[0] < 0;
    if (!name_column && layout->names)
        layout->name_column = 0;
    if (options->key && layout->names && layout->name_column != 0 && !options->id &&
        !options->row_names && !options->columns)
        rf_note(s->reading, "skipped the row names in the first column");
    if (!options->columns && layout->own_numbers && layout->own_numbers < layout->width)
        rf_note(s->reading, "skipped the names that end each row");
    RF_TRY(refuse_text(layout, row));
    return layout->header.start && !options->columns ? refuse_later_ids(layout) : RF_OK;
}
