/* What the user is told about the rows of a text. */
#include "io/text/text.h"

rf_excerpt rf_quote_line(const rf_line *line) {
    const rf_span trimmed = rf_line_at(line->text.start, line->text.end);
    return rf_quote(
        (rf_span){line->first == RF_EMPTY ? line->text.start : trimmed.start, trimmed.end});
}

rf_sentence rf_place_of(const rf_text_layout *layout, const rf_events *event) {
    return rf_format("line %" PRId64 ", column %" PRId64 "%s: %s", event->line, event->column,
                     rf_column_label(layout, event->column - 1).text,
                     rf_quote(rf_unquote(event->text)).text);
}

const char *rf_explain_quantity(rf_span cell) {
    if (!rf_is_utf8(cell))
        return "; it is not UTF-8 either, so give --encoding, such as --encoding windows-1252";
    return rf_type_of_cell(cell, 0) == RF_QUANTITY
               ? "; units, currency signs and brackets are not read"
               : "";
}

/* Advice that would skip a line or a column is given only where that seems to hold no values. */
static rf_status refuse_cell(const rf_text_layout *layout, const rf_events *cell) {
    const rf_cell_type type = rf_type_of_cell(cell->text, 0);
    const rf_line *row = layout->first_row;
    rf_sentence advice = {0};
    if (type == RF_NUMBER && layout->mark)
        rf_add_clause(&advice, "", " with --decimal %c", layout->mark);
    else if (type == RF_NUMBER)
        rf_add_clause(&advice, "",
                      " like the others: the file mixes decimal points and commas, so "
                      "no --decimal fits it");
    else
        rf_add_clause(&advice, "", "%s", rf_explain_quantity(cell->text));
    if (type != RF_NUMBER && layout->headless && cell->line == row->number &&
        row->filled <= layout->width && (!row->fractions || row->first == RF_WORD) &&
        !rf_has_fraction(cell->text))
        rf_add_clause(&advice, "", "; if that line is a header, give --header");
    const bool first_word = type == RF_WORD && cell->column == 1 && layout->width > 1;
    if (first_word && rf_is_blank_line(cell->text.end, layout->body.end, layout->delimiter))
        rf_add_clause(&advice, "", "; if that line is a remark, start it with #");
    else if (first_word && !rf_column_at(layout, 0)->fractions &&
             rf_describe_line((rf_span){cell->text.start, layout->body.end}, 0, layout->delimiter)
                 .types[RF_NUMBER])
        rf_add_clause(&advice, "", "; if that column holds row names, give --row-names");
    return rf_refuse("%s is not a number%s", rf_place_of(layout, cell).text, advice.text);
}

rf_status rf_refuse_fault(const rf_text_layout *layout, const rf_findings *found) {
    const rf_events *place = &found->fault_place;
    if (found->fault == RF_NOT_A_NUMBER)
        return refuse_cell(layout, place);
    if (found->fault == RF_NOT_AN_INTEGER)
        return rf_refuse("%s is not a 64-bit integer", rf_place_of(layout, place).text);
    if (found->fault == RF_LONG_NAME)
        return rf_refuse("%s is longer than the limit of 1 MiB", rf_place_of(layout, place).text);
    if (found->fault == RF_MARKED_ROW)
        return rf_refuse_text(place->line, rf_quote(place->text),
                              "could be a comment or a row; give --comments drop to skip such "
                              "lines, or --comments keep to read them");
    if (found->fault == RF_QUOTED_ROW)
        return rf_refuse("%s opens a quote that would swallow the rest of its row; write a name "
                         "that starts with a quote as \"\"\"name\"",
                         rf_place_of(layout, place).text);
    const bool doubt = layout->guessed_delimiter && layout->delimiter == ',' && !layout->mark &&
                       layout->width <= 2 && place->column <= 2;
    return rf_refuse_text(place->line, rf_quote(place->text),
                          "has %" PRId64 " cell%s, but the other rows have %" PRId64 "%s",
                          place->column, rf_plural(place->column), layout->width,
                          doubt
                              ? "; if the commas are decimal marks, give --decimal , (if they mark "
                                "thousands, --delimiter space)"
                              : "");
}

static void note_count(rf_reading *reading, int64_t count, const char *what) {
    if (count)
        rf_note(reading, "skipped %" PRId64 " %s%s", count, what, rf_plural(count));
}

void rf_report_findings(rf_reading *reading, const rf_text_layout *layout,
                        const rf_findings *found) {
    if (found->grouped.count)
        rf_note(reading, "thousands separators, as in %s",
                rf_quote(rf_unquote(found->grouped.text)).text);
    note_count(reading, found->blank_lines + layout->blank_lines, "blank line");
    note_count(reading, found->comments + layout->comments, "comment line");
    if (found->marked_names.count)
        rf_note(reading, "line %" PRId64 " starts like a comment but is a whole row, and was read",
                found->marked_names.line);
    if (found->broken_cells.count)
        rf_note(reading, "a quoted cell runs on from line %" PRId64, found->broken_cells.line);
    if (found->missing.count) {
        rf_sentence others = {0};
        if (found->missing.count > 1)
            rf_add_clause(&others, "", " (and %" PRId64 " more)", found->missing.count - 1);
        const rf_span cell = rf_unquote(found->missing.text);
        rf_warn(reading, "%s %s, read as NaN%s", rf_place_of(layout, &found->missing).text,
                cell.start == cell.end ? "is an empty cell" : "is a missing value", others.text);
    }
    const rf_events *empty = &found->empty_rows;
    if (empty->count && layout->name_column < 0 && empty->text.start < found->last_row)
        rf_warn(reading,
                "line %" PRId64 " is an empty row; such rows were skipped, so the later ones moved "
                "up (--keep-empty-rows reads them as NaN)",
                empty->line);
}
