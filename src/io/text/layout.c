/* The layout of a text: how wide its rows are, which columns hold text, and where the rows start.
 */
#include "io/text/text.h"

static bool is_row(const rf_line *line, int64_t width) {
    return line->kinds[RF_NUMBER] && rf_fits(line, width);
}

/* Columns that are always empty at the end come from trailing separators. */
static void find_width_and_anchor(rf_text_search *s) {
    const rf_sample *sample = s->sample;
    int64_t width = 1;
    for (int k = 0; k < sample->count; k++)
        if (sample->line[k].kinds[RF_NUMBER] && sample->line[k].cells == sample->cells)
            width = rf_max(width, sample->line[k].filled);
    const rf_line *line = sample->line;
    while (!is_row(line, width) || (line->first != RF_NUMBER && line->filled < width))
        line++;
    s->anchor = (int)(line - sample->line);
    s->layout->width = width;
}

/* A column is text if it has more text than numbers. */
static rf_status find_text_columns(rf_text_search *s) {
    rf_text_layout *layout = s->layout;
    const int64_t columns = s->sample->cells;
    rf_bytes counts = {0};
    RF_TRY(rf_bytes_allocate(&layout->is_text, columns, sizeof(bool)));
    RF_TRY(rf_bytes_allocate(&counts, columns, sizeof(int16_t)));
    int16_t *excess = memset(counts.data, 0, counts.size);
    bool first_has_words = false;
    for (int k = s->anchor; k < s->sample->count; k++) {
        const rf_line *line = &s->sample->line[k];
        if (!is_row(line, layout->width))
            continue;
        first_has_words |= line->first == RF_WORD;
        rf_cursor cursor = rf_cursor_on(line->text, layout->delimiter);
        rf_span cell;
        for (int64_t c = 0; c < columns && rf_next_cell(&cursor, &cell); c++) {
            const rf_kind kind = rf_cell_kind(cell, 0);
            excess[c] = (int16_t)(excess[c] + (kind > RF_NUMBER) - (kind == RF_NUMBER));
        }
    }
    for (int64_t c = 0; c < columns; c++)
        ((bool *)layout->is_text.data)[c] = excess[c] > 0;
    const rf_choice given = s->reading->options.row_names;
    layout->names = given ? given == RF_YES : excess[0] > 0 && layout->width > 1;
    s->first_is_quantities = layout->names && !given && !first_has_words;
    rf_bytes_free(&counts);
    return RF_OK;
}

/* word2vec starts with the number of rows and of columns. */
static bool take_word2vec_line(rf_text_search *s) {
    rf_text_layout *layout = s->layout;
    const rf_line *line = &s->sample->line[0];
    const char *end = line->text.end;
    int64_t rows = 0, cols = 0;
    const char *at = rf_scan_count(rf_skip_blanks(line->text.start, end), end, &rows);
    if (layout->delimiter != RF_BLANKS || line->cells != 2 || !layout->names || !at ||
        !rf_scan_count(rf_skip_blanks(at, end), end, &cols) || cols != layout->width - 1)
        return false;
    layout->promised_rows = rows;
    s->first = 1;
    rf_note(s->reading, "word2vec sizes on line %" PRId64, line->number);
    return true;
}

static void start_body_after(rf_text_layout *layout, const rf_line *line) {
    const char *end = line->text.start;
    for (const char *at = layout->body.start; at < end; at = rf_next_line(at, end))
        ++*(rf_has_comment_mark(at, end) ? &layout->comments : &layout->blank_lines);
    layout->body.start = line->text.end;
    layout->body_line = line->number + rf_count_line_feeds(line->text);
}

static rf_status refuse_without_numbers(const rf_text_layout *layout, const rf_sample *sample) {
    const char *start = layout->body.start, *end = layout->body.end;
    const char *rest = sample->count ? sample->line[sample->count - 1].text.end : start;
    const char *advice =
        rf_has_comment_mark(rest, end) && rf_could_be_name(rest, end, layout->delimiter)
            ? "; if what looks like comments is rows, give --row-names"
            : "";
    if (sample->count == 0)
        return rf_refuse("it holds only blank lines and comments, or starts with a million%s",
                         advice);
    const rf_line *line = &sample->line[sample->count > 1];
    if (sample->count == 1)
        return rf_refuse("line %" PRId64 ": %s holds no number, and no row follows it%s",
                         line->number, rf_quote_line(line).text, advice);
    return rf_refuse("line %" PRId64 ": %s holds no number, nor does any other line%s; if its "
                     "separator is unusual, give --delimiter",
                     line->number, rf_quote_line(line).text,
                     sample->count < RF_SAMPLE_LINES ? "" : " near the start");
}

rf_status rf_find_layout(rf_reading *reading, rf_text_layout *layout, rf_sample *sample) {
    rf_take_sample(layout, reading->options.row_names, sample);
    layout->delimiter = sample->delimiter;
    if (sample->cells == 0)
        return refuse_without_numbers(layout, sample);
    rf_text_search s = {.reading = reading, .layout = layout, .sample = sample};
    int titles = 0;
    find_width_and_anchor(&s);
    RF_TRY(find_text_columns(&s));
    if (!take_word2vec_line(&s))
        RF_TRY(rf_find_header(&s, &titles));
    if (titles)
        rf_note(reading, "skipped %d title line%s", titles, rf_plural(titles));
    if (sample->cells > layout->width)
        rf_note(reading, "skipped the empty cells that end each row");
    if (s.first == sample->count)
        return rf_refuse("no row follows the header on line %" PRId64,
                         sample->line[s.first - 1].number);
    for (int k = 0; k < s.first; k++)
        start_body_after(layout, &sample->line[k]);
    const rf_line *row = &sample->line[rf_max(s.anchor, s.first)];
    if (s.first_is_quantities && !reading->options.columns)
        return rf_refuse("line %" PRId64 ", column 1: %s starts with something that is nearly a "
                         "number; if that column holds row names, give --row-names",
                         row->number, rf_quote_line(row).text);
    RF_TRY(rf_check_commas(reading, layout, sample, s.first));
    return rf_choose_columns(reading, layout, row);
}
