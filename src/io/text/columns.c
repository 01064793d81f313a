/* Which columns are read, and what the header calls them. */
#include "io/text/text.h"

static int64_t *places_of(const rf_text_layout *layout) {
    return (int64_t *)layout->places.data;
}

static rf_span cell_at(rf_span line, char delimiter, int64_t column) {
    rf_cursor cursor = rf_cursor_on(line, delimiter);
    rf_span cell;
    for (int64_t c = 0; line.start && rf_next_cell(&cursor, &cell); c++)
        if (c == column)
            return rf_unquote(cell);
    return (rf_span){0};
}

rf_sentence rf_column_label(const rf_text_layout *layout, int64_t column) {
    const rf_span cell = cell_at(layout->header, layout->delimiter, column - layout->short_header);
    rf_sentence label = {0};
    if (cell.start != cell.end)
        rf_add_clause(&label, "", " (%s)", rf_quote(cell).text);
    return label;
}

rf_status rf_header_names(const rf_text_layout *layout, rf_names *names) {
    rf_bytes list = {0};
    RF_TRY(rf_bytes_allocate(&list, layout->kept, sizeof(rf_span)));
    rf_span *spans = (rf_span *)list.data;
    rf_cursor cursor = rf_cursor_on(layout->header, layout->delimiter);
    for (int64_t c = 0; c < layout->width; c++) {
        rf_span cell = {cursor.at, cursor.at};
        if (c >= layout->short_header)
            (void)rf_next_cell(&cursor, &cell);
        if (places_of(layout)[c] >= 0)
            spans[places_of(layout)[c]] = cell;
    }
    const rf_status status = rf_make_names(spans, layout->kept, true, names);
    rf_bytes_free(&list);
    return status;
}

/* ---- --columns ------------------------------------------------------------------------------- */

/* How many header cells are `name`; *column is the last. */
static int64_t find_label(const rf_text_layout *layout, rf_span name, int64_t *column) {
    const int64_t length = name.end - name.start;
    int64_t found = 0;
    rf_cursor cursor = rf_cursor_on(layout->header, layout->delimiter);
    rf_span cell;
    for (int64_t c = layout->short_header;
         layout->header.start && c < layout->width && rf_next_cell(&cursor, &cell); c++) {
        cell = rf_unquote(cell);
        if (cell.end - cell.start == length &&
            memcmp(cell.start, name.start, (size_t)length) == 0) {
            *column = c;
            found++;
        }
    }
    return found;
}

/* Reads N, N-M or N-. */
static bool parse_range(rf_span item, int64_t width, int64_t *first, int64_t *last) {
    const char *at = rf_scan_count(item.start, item.end, first);
    if (!at)
        return false;
    *last = at == item.end ? *first : width - 1;
    return at == item.end || (*at == '-' && (at + 1 == item.end ||
                                             rf_scan_count(at + 1, item.end, last) == item.end));
}

static rf_status keep_item(rf_text_layout *layout, rf_span item) {
    int64_t first = 0;
    const int64_t labels = find_label(layout, item, &first);
    int64_t last = first;
    if (labels > 1)
        return rf_refuse("--columns: %" PRId64 " columns are called %s; give an index", labels,
                         rf_quote(item).text);
    if (!labels && !parse_range(item, layout->width, &first, &last))
        return rf_refuse("--columns: no column is called %s; the header is %s", rf_quote(item).text,
                         layout->header.start
                             ? rf_quote(rf_line_at(layout->header.start, layout->header.end)).text
                             : "missing");
    if (first > last || last >= layout->width)
        return rf_refuse("--columns: %s is not within the file's columns, 0 to %" PRId64,
                         rf_quote(item).text, layout->width - 1);
    for (int64_t c = first; c <= last; c++) {
        if (places_of(layout)[c] >= 0)
            return rf_refuse("--columns: column %" PRId64 " is asked for twice", c);
        places_of(layout)[c] = layout->kept++;
    }
    return RF_OK;
}

static rf_status keep_listed(rf_text_layout *layout, const char *list) {
    rf_cursor cursor = rf_cursor_on((rf_span){list, list + strlen(list)}, ',');
    for (rf_span item; rf_next_cell(&cursor, &item);)
        RF_TRY(keep_item(layout, rf_unquote(item)));
    return RF_OK;
}

/* ---- Text among the numbers ------------------------------------------------------------------ */

static bool is_kept_text(const rf_text_layout *layout, int64_t column) {
    return places_of(layout)[column] >= 0 && ((const bool *)layout->is_text.data)[column];
}

static bool is_kept_number(const rf_text_layout *layout, int64_t column) {
    return column < layout->width && places_of(layout)[column] >= 0 &&
           !is_kept_text(layout, column);
}

/* The --columns list that keeps the numbers. */
static rf_sentence list_numbers(const rf_text_layout *layout) {
    rf_sentence list = {0};
    for (int64_t c = 0; c < layout->width && strlen(list.text) + 1 < sizeof list.text; c++) {
        if (!is_kept_number(layout, c))
            continue;
        rf_add_clause(&list, ",", "%" PRId64, c);
        const int64_t first = c;
        while (is_kept_number(layout, c + 1))
            c++;
        if (c > first)
            rf_add_clause(&list, "-", "%" PRId64, c);
    }
    return list;
}

static rf_status refuse_text(const rf_text_layout *layout, const rf_line *row) {
    enum { NAMED = 3 };
    rf_sentence named = {0};
    int64_t count = 0;
    for (int64_t c = 0; c < layout->width; c++)
        if (is_kept_text(layout, c) && count++ < NAMED)
            rf_add_clause(&named, "; ", "column %" PRId64 "%s holds text, such as %s", c + 1,
                          rf_column_label(layout, c).text,
                          rf_quote(cell_at(row->text, layout->delimiter, c)).text);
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

rf_status rf_choose_columns(const rf_reading *reading, rf_text_layout *layout, const rf_line *row) {
    const rf_read_options *options = &reading->options;
    RF_TRY(rf_bytes_allocate(&layout->places, layout->width, sizeof(int64_t)));
    int64_t *places = places_of(layout);
    for (int64_t c = 0; c < layout->width; c++)
        places[c] = options->columns || c < layout->names ? -1 : layout->kept++;
    if (options->columns)
        RF_TRY(keep_listed(layout, options->columns));
    if (layout->kept == 0)
        return rf_refuse("line %" PRId64 ": no column is left beside the row names", row->number);
    if (places[0] >= 0 && options->row_names == RF_YES)
        return rf_refuse("--columns asks for column 0, which --row-names makes the row names");
    layout->names &= places[0] < 0;
    return refuse_text(layout, row);
}
