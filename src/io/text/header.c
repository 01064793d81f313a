/* Finding the titles and the header above the first row. */
#include "io/text/text.h"

static bool adjoins_next(const rf_text_search *s, int k) {
    return s->sample->line[k].text.end == s->sample->line[k + 1].text.start;
}

/* The whole number that a line starts with, or -1. */
static int64_t leading_count(const rf_line *line) {
    const char *end = line->text.end, *at = rf_skip_blanks(line->text.start, end);
    int64_t count;
    at = rf_scan_count(at + (at < end && *at == '"'), end, &count);
    return at && at < end && *at != '.' ? count : -1;
}

/* ---- Lines of words -------------------------------------------------------------------------- */

/* Whether a line has no numbers, but words where the rows have numbers. */
static bool has_labels(const rf_text_search *s, const rf_line *line, bool short_by_one) {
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

static bool is_full_header(const rf_text_search *s, const rf_line *line) {
    return line->cells >= s->layout->width && line->filled <= s->sample->cells &&
           has_labels(s, line, false);
}

/* R and pandas may put nothing above the row names. R quotes them, even numbers, and its header.
 * Between bare commas, the rows' extra cell may as well be the second half of a number. */
static bool is_short_header(const rf_text_search *s, const rf_line *line) {
    const rf_line *row = &s->sample->line[s->anchor];
    const bool quoted = *line->text.start == '"';
    if (line->cells != s->layout->width - 1 || !has_labels(s, line, true))
        return false;
    if (s->layout->names)
        return quoted || s->layout->delimiter != ',' || s->reading->options.row_names;
    return quoted && line->cells > 1 && *row->text.start == '"' && leading_count(row) >= 0;
}

static void take_header(rf_text_search *s, int k) {
    const rf_line *line = &s->sample->line[k];
    rf_text_layout *layout = s->layout;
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
static rf_status take_stacked_header(rf_text_search *s, int lower, int *titles) {
    const rf_line *line = &s->sample->line[lower];
    if (s->layout->width - s->layout->names == 1 && !s->reading->options.header)
        return rf_refuse("line %" PRId64 ": %s is not a number; if it is part of the header, give "
                         "--header",
                         line->number, rf_quote_line(line).text);
    const bool fuller = line->kinds[RF_WORD] > line[-1].kinds[RF_WORD];
    take_header(s, fuller || s->layout->width == 1 ? lower : lower - 1);
    rf_warn(s->reading,
            "line %" PRId64 ": %s holds no number, and was taken as a second line of the header",
            line->number, rf_quote_line(line).text);
    *titles = lower - 1;
    return RF_OK;
}

static bool is_title(const rf_text_search *s, const rf_line *line) {
    const rf_text_layout *layout = s->layout;
    if (line->first != RF_WORD)
        return false;
    if (rf_fits(line, layout->width))
        return !layout->names && line->filled == 1 && layout->width > 1;
    return !layout->names || !line->kinds[RF_NUMBER] || line->kinds[RF_WORD] > 1;
}

/* Several cells right above the rows are more likely a header, and then something is amiss. Between
 * blanks they are the words of any title, unless they stand over a column that counts the rows. */
static rf_status check_last_title(const rf_text_search *s) {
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
                     title->number, rf_quote_line(title).text, title->filled, row->number,
                     s->layout->width,
                     title->cells == s->layout->width - 1
                         ? ", or if the first column holds row names, --row-names"
                         : "");
}

/* ---- Headers of numbers ---------------------------------------------------------------------- */

/* What the cells of a line are, from some column on. All but the first are rising whole numbers. */
typedef enum series { ANY_NUMBERS, RISING, YEARS, FROM_ZERO } series;

static series series_of(const rf_text_search *s, const rf_line *line, int64_t skip) {
    enum { FIRST_YEAR = 1800, LAST_YEAR = 2100 };
    rf_cursor cursor = rf_cursor_on(line->text, s->layout->delimiter);
    rf_span cell;
    int64_t first = -1, last = -1;
    for (int64_t c = 0, value; c < line->filled && rf_next_cell(&cursor, &cell); c++) {
        if (c < skip)
            continue;
        cell = rf_unquote(cell);
        if (rf_scan_count(cell.start, cell.end, &value) != cell.end || value <= last)
            return ANY_NUMBERS;
        first = c == skip ? value : first;
        last = value;
    }
    if (last == line->filled - skip - 1)
        return FROM_ZERO;
    return first >= FIRST_YEAR && last <= LAST_YEAR ? YEARS : RISING;
}

/* Whether a line starts with a word that heads a column of names. */
static bool has_corner_word(const rf_text_search *s, const rf_line *line) {
    static const char *const words[] = {"name",   "id",   "index", "label", "key",
                                        "sample", "gene", "date",  "time",  "country"};
    rf_cursor cursor = rf_cursor_on(line->text, s->layout->delimiter);
    rf_span cell;
    (void)rf_next_cell(&cursor, &cell);
    for (size_t w = 0; w < sizeof words / sizeof *words; w++)
        if (rf_spells(rf_unquote(cell), words[w]))
            return s->layout->delimiter != RF_BLANKS; /* else it may be any word of GloVe's */
    return false;
}

static int64_t count_fractions(const rf_text_search *s, const rf_line *line) {
    const char mark = s->layout->delimiter == ',' ? '.' : ',';
    int64_t count = 0;
    for (const char *at = line->text.start; at < line->text.end; at++)
        count += *at == '.' || *at == mark;
    return count;
}

/* Whether the first row looks like a header of numbers, and no other row does: years over other
 * numbers, or rising whole numbers over nothing but fractions. */
static bool looks_like_labels(const rf_text_search *s) {
    enum { TELLING_ROWS = 5 };
    const rf_line *row = &s->sample->line[s->first];
    const int64_t skip = s->layout->names, others = s->sample->count - s->first - 1;
    if (others && skip && has_corner_word(s, row))
        return true;
    const series kind = others && row->filled - skip > 1 ? series_of(s, row, skip) : ANY_NUMBERS;
    if (kind == ANY_NUMBERS || (kind == RISING && others < TELLING_ROWS))
        return false;
    for (int k = 1; k <= others; k++)
        if (kind == YEARS ? series_of(s, &row[k], skip) == YEARS
                          : count_fractions(s, &row[k]) < row->filled - skip)
            return false;
    return true;
}

/* Decides about a first row that holds numbers. */
static rf_status judge_first_row(rf_text_search *s) {
    const rf_line *row = &s->sample->line[s->first];
    const rf_choice given = s->reading->options.header;
    const bool more = s->first + 1 < s->sample->count;
    const bool corner = row->first == RF_EMPTY && more && row[1].first != RF_EMPTY;
    if (given == RF_NO)
        return RF_OK;
    if (given == RF_YES || (corner && (s->layout->names || series_of(s, row, 1) > RISING))) {
        take_header(s, s->first++);
        return RF_OK;
    }
    if (corner || looks_like_labels(s))
        return rf_refuse("line %" PRId64 ": %s could be a header or a row; give --header or "
                         "--no-header",
                         row->number, rf_quote_line(row).text);
    s->layout->first_row_line = row->number;
    return RF_OK;
}

rf_status rf_find_header(rf_text_search *s, int *titles) {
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
