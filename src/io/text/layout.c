/* Telling titles, a header and row names from the numbers. */
#include "io/text/text.h"

typedef struct search {
    rf_reading *reading;
    rf_layout *layout;
    const rf_sample *sample;
    int anchor; /* the first line that is surely a row, or a header of numbers */
    int first;  /* the first line of the body */
    bool first_is_quantities;
} search;

static rf_excerpt quote_line(const rf_line *line) {
    const rf_span trimmed = rf_line_at(line->text.start, line->text.end);
    return rf_quote(
        (rf_span){line->first == RF_EMPTY ? line->text.start : trimmed.start, trimmed.end});
}

static bool is_row(const rf_line *line, int64_t width) {
    return line->kinds[RF_NUMBER] && rf_fits(line, width);
}

static bool adjoins_next(const search *s, int k) {
    return s->sample->line[k].text.end == s->sample->line[k + 1].text.start;
}

/* The whole number that a line starts with, or -1. */
static int64_t leading_count(const rf_line *line) {
    const char *end = line->text.end, *at = rf_skip_blanks(line->text.start, end);
    int64_t count;
    at = rf_scan_count(at + (at < end && *at == '"'), end, &count);
    return at && at < end && *at != '.' ? count : -1;
}

/* ---- The table's shape ----------------------------------------------------------------------- */

/* Columns that are always empty at the end come from trailing separators. */
static void find_width_and_anchor(search *s) {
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
static rf_status find_text_columns(search *s) {
    rf_layout *layout = s->layout;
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

/* Whether a line's cells, from `skip` on, rise by one from `from`; or, with `years`, are years. */
static bool counts_up(const search *s, const rf_line *line, int64_t skip, int64_t from,
                      bool years) {
    enum { FIRST_YEAR = 1800, LAST_YEAR = 2100 };
    rf_cursor cursor = rf_cursor_on(line->text, s->layout->delimiter);
    rf_span cell;
    for (int64_t c = 0, value = 0; c < line->filled && rf_next_cell(&cursor, &cell); c++) {
        cell = rf_unquote(cell);
        if (c >= skip &&
            (rf_scan_count(cell.start, cell.end, &value) != cell.end ||
             (years ? value < rf_max(from, FIRST_YEAR) || value > LAST_YEAR : value != from)))
            return false;
        if (c >= skip)
            from = value + 1;
    }
    return true;
}

/* ---- Above the first row --------------------------------------------------------------------- */

/* word2vec starts with the number of rows and of columns. */
static bool take_word2vec_line(search *s) {
    rf_layout *layout = s->layout;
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

/* Whether a line has no numbers, but words where the rows have numbers. */
static bool has_labels(const search *s, const rf_line *line, bool short_by_one) {
    if (line->kinds[RF_NUMBER] || line->kinds[RF_WORD] <= line->kinds[RF_QUANTITY])
        return false;
    const bool *is_text = (const bool *)s->layout->is_text.data;
    rf_cursor cursor = rf_cursor_on(line->text, s->layout->delimiter);
    rf_span cell;
    for (int64_t c = short_by_one; c < s->sample->cells && rf_next_cell(&cursor, &cell); c++)
        if ((c > 0 || s->layout->width == 1) && !is_text[c] && rf_cell_kind(cell, 0) == RF_WORD)
            return true;
    return line->filled > 1 && !is_text[0] && !s->layout->names && line->first == RF_WORD;
}

static bool is_full_header(const search *s, const rf_line *line) {
    return line->cells >= s->layout->width && line->filled <= s->sample->cells &&
           has_labels(s, line, false);
}

/* R and pandas may put nothing above the row names. R quotes them, even numbers. */
static bool is_short_header(const search *s, const rf_line *line) {
    const rf_span row = s->sample->line[s->anchor].text;
    const bool quoted = *row.start == '"' && leading_count(&s->sample->line[s->anchor]) >= 0;
    return line->cells == s->layout->width - 1 && has_labels(s, line, true) &&
           (s->layout->names || (quoted && *line->text.start == '"' && line->cells > 1));
}

static void take_header(search *s, int k) {
    const rf_line *line = &s->sample->line[k];
    rf_layout *layout = s->layout;
    layout->header = line->text;
    layout->short_header = line->cells < layout->width;
    layout->width = rf_max(layout->width, rf_min(line->filled, s->sample->cells));
    if ((layout->short_header || line->first == RF_EMPTY) && !s->reading->options.row_names) {
        layout->names = true;
        s->first_is_quantities = false;
    }
    rf_note(s->reading, "header on line %" PRId64, line->number);
}

/* Two lines of labels are names over units, or groups over names: the fuller one is the header. */
static rf_status take_stacked_header(search *s, int lower, int *titles) {
    const rf_line *line = &s->sample->line[lower];
    if (s->layout->width - s->layout->names == 1 && !s->reading->options.header)
        return rf_refuse("line %" PRId64 ": %s is not a number; if it is part of the header, give "
                         "--header",
                         line->number, quote_line(line).text);
    const bool fuller = line->kinds[RF_WORD] > line[-1].kinds[RF_WORD];
    take_header(s, fuller || s->layout->width == 1 ? lower : lower - 1);
    rf_warn(s->reading,
            "line %" PRId64 ": %s holds no number, and was taken as a second line of "
            "the header",
            line->number, quote_line(line).text);
    *titles = lower - 1;
    return RF_OK;
}

static bool is_title(const search *s, const rf_line *line) {
    const rf_layout *layout = s->layout;
    if (line->first != RF_WORD)
        return false;
    if (rf_fits(line, layout->width))
        return !layout->names && line->filled == 1 && layout->width > 1;
    return !layout->names || !line->kinds[RF_NUMBER] || line->kinds[RF_WORD] > 1;
}

/* Several cells right above the rows are more likely a header, and then something is amiss. Between
 * blanks they are the words of any title, unless they stand over a column that counts the rows. */
static rf_status check_last_title(const search *s) {
    const rf_read_options *options = &s->reading->options;
    const rf_line *row = &s->sample->line[s->first], *title = row - 1;
    if (title->filled < 2 || !adjoins_next(s, s->first - 1) || options->header == RF_NO)
        return RF_OK;
    if (s->layout->delimiter == RF_BLANKS) {
        const bool counted = s->first + 1 < s->sample->count && leading_count(row) == 0 &&
                             leading_count(row + 1) == 1;
        if (options->row_names || title->cells != s->layout->width - 1 || !counted)
            return RF_OK;
    }
    return rf_refuse("line %" PRId64 ": %s has %" PRId64 " cells, but line %" PRId64 " has %" PRId64
                     "; if it is a title, give --no-header%s",
                     title->number, quote_line(title).text, title->filled, row->number,
                     s->layout->width,
                     title->cells == s->layout->width - 1
                         ? ", or if the first column holds row names, --row-names"
                         : "");
}

/* Whether the first row looks like a header of column numbers or years, and no other row does. */
static bool looks_like_labels(const search *s, int64_t skip) {
    const rf_line *row = &s->sample->line[s->first];
    if (row->filled - skip < 2 || s->first + 1 == s->sample->count)
        return false;
    const bool years = counts_up(s, row, skip, 0, true);
    if (!years && !counts_up(s, row, skip, 0, false) &&
        !(skip && counts_up(s, row, skip, 1, false)))
        return false;
    for (int k = s->first + 1; k < s->sample->count; k++) {
        const rf_line *line = &s->sample->line[k];
        const char mark = s->layout->delimiter == ',' ? '.' : ',';
        int64_t fractions = 0;
        for (const char *at = line->text.start; at < line->text.end; at++)
            fractions += *at == '.' || *at == mark;
        if (years ? counts_up(s, line, skip, 0, true) : fractions < row->filled - skip)
            return false;
    }
    return true;
}

/* Decides about a first row that holds numbers. */
static rf_status judge_first_row(search *s) {
    const rf_line *row = &s->sample->line[s->first];
    const rf_choice given = s->reading->options.header;
    const bool more = s->first + 1 < s->sample->count;
    const bool corner = row->first == RF_EMPTY && more && row[1].first != RF_EMPTY;
    if (given == RF_NO)
        return RF_OK;
    if (given == RF_YES || (corner && (s->layout->names || counts_up(s, row, 1, 0, false) ||
                                       counts_up(s, row, 1, 0, true)))) {
        take_header(s, s->first++);
        return RF_OK;
    }
    if (corner || looks_like_labels(s, s->layout->names))
        return rf_refuse("line %" PRId64 ": %s could be a header or a row; give --header or "
                         "--no-header",
                         row->number, quote_line(row).text);
    s->layout->first_row_line = row->number;
    return RF_OK;
}

/* Sets s->first, and *titles to the number of lines above any header. */
static rf_status find_header(search *s, int *titles) {
    const rf_line *line = s->sample->line;
    const rf_choice given = s->reading->options.header;
    for (int k = s->anchor - 1; k >= 0 && given != RF_NO; k--) {
        if (!is_full_header(s, &line[k]) && !is_short_header(s, &line[k]))
            continue;
        s->first = k + 1;
        if (k > 0 && adjoins_next(s, k - 1) && is_full_header(s, &line[k - 1]))
            return take_stacked_header(s, k, titles);
        take_header(s, *titles = k);
        return RF_OK;
    }
    while (s->first < s->anchor && is_title(s, &line[s->first]))
        s->first++;
    *titles = s->first;
    if (s->first > 0) {
        RF_TRY(check_last_title(s));
        /* Labels with blanks in them cannot be matched to columns, but are still the header. */
        if (given == RF_YES && adjoins_next(s, s->first - 1) && line[s->first - 1].filled > 1)
            return RF_OK;
    }
    return judge_first_row(s);
}

static void start_body_after(rf_layout *layout, const rf_line *line) {
    const char *end = line->text.start;
    for (const char *at = layout->body.start; at < end; at = rf_next_line(at, end))
        ++*(rf_has_comment_mark(at, end) ? &layout->comments : &layout->blank_lines);
    layout->body.start = line->text.end;
    layout->body_line = line->number + rf_count_line_feeds(line->text);
}

static rf_status refuse_without_numbers(const rf_sample *sample) {
    if (sample->count == 0)
        return rf_refuse("it holds only blank lines and comments, at least for a million lines");
    const rf_line *line = &sample->line[sample->count > 1];
    if (sample->count == 1)
        return rf_refuse("line %" PRId64 ": %s holds no number, and no row follows it",
                         line->number, quote_line(line).text);
    return rf_refuse("line %" PRId64 ": %s holds no number, nor does any other line%s; if its "
                     "separator is unusual, give --delimiter",
                     line->number, quote_line(line).text,
                     sample->count < RF_SAMPLE_LINES ? "" : " near the start");
}

rf_status rf_find_layout(rf_reading *reading, rf_layout *layout, rf_sample *sample) {
    rf_take_sample(layout, reading->options.row_names, sample);
    layout->delimiter = sample->delimiter;
    if (sample->cells == 0)
        return refuse_without_numbers(sample);
    search s = {.reading = reading, .layout = layout, .sample = sample};
    int titles = 0;
    find_width_and_anchor(&s);
    RF_TRY(find_text_columns(&s));
    if (!take_word2vec_line(&s))
        RF_TRY(find_header(&s, &titles));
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
                         row->number, quote_line(row).text);
    RF_TRY(rf_check_commas(reading, layout, sample, s.first));
    return rf_choose_columns(reading, layout, row);
}
