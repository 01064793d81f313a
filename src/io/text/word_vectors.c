/* Word vectors: a name, then numbers, between blanks. Nothing is quoted, and a name may be a number
 * or hold blanks. word2vec and fastText start with the numbers of rows and of columns. */
#include "io/text/text.h"

static bool is_count(rf_span cell, int64_t *count) {
    return cell.start < cell.end && rf_scan_count(cell.start, cell.end, count) == cell.end;
}

/* Without word2vec's line, nothing says how long a row is. Its name then has no number after its
 * first word, and its values are several and not all whole, unlike the end of a sentence. */
int64_t rf_count_name_cells(const rf_text_layout *layout, rf_span text) {
    if (layout->delimiter != RF_BLANKS || !layout->names)
        return 0;
    const bool promised = layout->promised_rows >= 0;
    const rf_line line = rf_describe_line(text, 0, RF_BLANKS);
    const int64_t values = layout->width - 1, name_cells = line.cells - values;
    if (name_cells < 2 || (!promised && (values < 2 || !line.fractions)))
        return 0;
    rf_cursor cursor = rf_cursor_on(text, RF_BLANKS);
    rf_span cell;
    bool after_number = false;
    for (int64_t c = 0, count; rf_next_cell(&cursor, &cell); c++) {
        const rf_cell_type type = rf_type_of_cell(cell, 0);
        if (c > 0 && c < name_cells && type != RF_WORD &&
            (!promised || (type == RF_NUMBER && !is_count(cell, &count))))
            return 0;
        /* "Windows 7" is a name only if the values are not whole numbers too. */
        if (c >= name_cells && (type != RF_NUMBER || (after_number && !rf_has_fraction(cell))))
            return 0;
        after_number = c == name_cells - 1 && type == RF_NUMBER;
    }
    return name_cells;
}

/* Above two columns, the line would be a row like the others unless they start with words. */
static bool has_words_for_names(const rf_sample *sample) {
    int words = 0;
    for (int k = 1; k < sample->count; k++)
        words += sample->line[k].first != RF_NUMBER;
    return 2 * words >= sample->count;
}

bool rf_take_word2vec_line(rf_text_search *s) {
    rf_sample *sample = s->sample;
    const rf_line *line = sample->line;
    rf_text_layout layout = *s->layout;
    int64_t cols;
    if (layout.delimiter != RF_BLANKS || layout.options->row_names == RF_NO || sample->count < 2 ||
        line->cells != 2 ||
        !is_count(rf_cell_at(line->text, RF_BLANKS, 0), &layout.promised_rows) ||
        !is_count(rf_cell_at(line->text, RF_BLANKS, 1), &cols) || cols < 1 ||
        line[1].cells <= cols || (cols == 1 && !has_words_for_names(sample)))
        return false;
    layout.names = true;
    layout.width = cols + 1;
    if (line[1].cells > layout.width && !rf_count_name_cells(&layout, line[1].text))
        return false;
    *s->layout = layout;
    sample->cells = layout.width;
    s->anchor = s->first = 1;
    rf_note(s->reading, "word2vec sizes on line %" PRId64, line->number);
    return true;
}
