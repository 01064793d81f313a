/* What the cells of a header say. */
#include "io/text/text.h"
#include "io/write.h"

bool rf_is_id_label(rf_span label, bool surely) {
    /* pandas' name for the index that it once saved under an empty cell. */
    if (rf_spells(label, "id") || rf_spells(label, "Unnamed: 0") ||
        rf_spells(label, "Unnamed: 0.1"))
        return true;
    return !surely &&
           (label.start == label.end || rf_spells(label, "index") || rf_spells(label, "#"));
}

static bool is_named(rf_span label, const char *name, const char *suffix) {
    return rf_starts_with(label, name) &&
           rf_spells((rf_span){label.start + strlen(name), label.end}, suffix);
}

static bool is_header_of(const rf_columns *columns, rf_span header, char delimiter) {
    const int numbers = columns->indices + columns->has_values;
    rf_cursor cursor = rf_cursor_on(header, delimiter);
    int count = 0;
    for (rf_span cell; rf_next_cell(&cursor, &cell); count++) {
        cell = rf_unquote(cell);
        if (count < numbers ? !is_named(cell, columns->name[count], "")
                            : !is_named(cell, columns->name[0], "_name") &&
                                  !is_named(cell, columns->name[1], "_name"))
            return false;
    }
    return count >= numbers;
}

int64_t rf_count_own_numbers(rf_span header, char delimiter) {
    for (rf_form form = RF_FORM_PEAK; form <= RF_FORM_GROUPS; form++) {
        const rf_columns *columns = rf_columns_of(form);
        if (is_header_of(columns, header, delimiter))
            return columns->indices + columns->has_values;
    }
    return 0;
}

rf_span rf_label_at(const rf_text_layout *layout, int64_t column) {
    return rf_cell_at(layout->header, layout->delimiter, column - layout->short_header);
}

rf_sentence rf_column_label(const rf_text_layout *layout, int64_t column) {
    const rf_span cell = rf_label_at(layout, column);
    return cell.start == cell.end ? (rf_sentence){0} : rf_format(" (%s)", rf_quote(cell).text);
}

rf_status rf_header_names(const rf_reading *reading, const rf_text_layout *layout,
                          rf_names *names) {
    RF_LOCAL_BYTES list = {0};
    RF_TRY(rf_bytes_allocate(&list, layout->kept, sizeof(rf_span)));
    rf_span *spans = (rf_span *)list.data;
    rf_cursor cursor = rf_cursor_on(layout->header, layout->delimiter);
    for (int64_t c = 0; c < layout->width; c++) {
        rf_span cell = {cursor.at, cursor.at};
        if (c >= layout->short_header)
            (void)rf_next_cell(&cursor, &cell);
        if (rf_place_of_column(layout, c) >= 0)
            spans[rf_place_of_column(layout, c)] = cell;
    }
    return rf_make_names(reading, spans, layout->kept, true, names);
}
