/* Finding the titles and the header above the first row. */
#include "io/text/text.h"

/* The whole number that a line starts with, or -1. */
static int64_t leading_count(const rf_line *line) {
    const char *end = line->text.end, *at = rf_skip_blanks(line->text.start, end);
    int64_t count;
    at = rf_scan_count(at + (at < end && *at == '"'), end, &count);
    return at && at < end && *at != '.' ? count : -1;
}

/* Whether the first column counts the rows, from 0 or 1 on line `first`. */
static bool is_counted(const rf_text_search *s, int first) {
    const rf_line *row = &s->sample->line[first];
    const int64_t start = leading_count(row);
    return first + 1 < s->sample->count && start >= 0 && start <= 1 &&
           leading_count(row + 1) == start + 1;
}

/* R quotes the numbers of its rows, and no other numbers. */
static bool is_counted_in_quotes(const rf_text_search *s, int first) {
    const rf_span text = s->sample->line[first].text;
    if (*text.start != '"' || s->layout->width == 1 || !is_counted(s, first))
        return false;
    const char *close = memchr(text.start + 1, '"', (size_t)(text.end - text.start - 1));
    return close && !memchr(close + 1, '"', (size_t)(text.end - close - 1));
}

static void take_header(rf_text_search *s, const rf_line *line) {
    rf_text_layout *layout = s->layout;
    layout->header = line->text;
    layout->short_header = line->cells < layout->width;
    layout->width = rf_max(layout->width, rf_min(line->filled, s->sample->cells));
    if (line == s->sample->line)
        layout->own_numbers = rf_count_own_numbers(line->text, layout->delimiter);
    if (!layout->options->row_names && !layout->own_numbers && layout->width > 1 &&
        rf_is_id_label(rf_label_at(layout, 0), false)) {
        layout->names = true;
        s->doubtful_names = false;
    }
    rf_note(s->reading, "header on line %" PRId64, line->number);
}

/* ---- Lines of words -------------------------------------------------------------------------- */

/* Whether a line has no numbers, but words where the rows have numbers. */
static bool has_labels(const rf_text_search *s, const rf_line *line, bool short_by_one) {
    const rf_text_layout *layout = s->layout;
    if (line->types[RF_NUMBER] || line->types[RF_WORD] <= line->types[RF_QUANTITY])
        return false;
    rf_cursor cursor = rf_cursor_on(line->text, layout->delimiter);
    rf_span cell;
    for (int64_t c = short_by_one; c < s->sample->cells && rf_next_cell(&cursor, &cell); c++)
        if ((c > 0 || layout->width == 1) && !rf_is_text_column(layout, c) &&
            rf_type_of_cell(cell, 0) == RF_WORD)
            return true;
    return line->filled > 1 && !rf_is_text_column(layout, 0) && !layout->names &&
           line->first == RF_WORD;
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
        return quoted || s->layout->delimiter != ',' || s->layout->options->row_names;
    return quoted && *row->text.start == '"' && leading_count(row) >= 0 &&
           (line->cells > 1 || is_counted_in_quotes(s, s->anchor));
}

/* R's "[,1]" is a label too. */
static bool has_letters(const rf_line *line) {
    for (const unsigned char *at = (const unsigned char *)line->text.start;
         at < (const unsigned char *)line->text.end; at++)
        if (*at >= 0x80 || *at == '[' || ((*at | 0x20) >= 'a' && (*at | 0x20) <= 'z'))
            return true;
    return false;
}

/* The highest line that adjoins line k from above, with any between, and has a label for every
 * column of numbers; else k. */
static int find_upper_header(const rf_text_search *s, int k) {
    const rf_line *line = s->sample->line;
    const int64_t width = s->layout->width;
    int upper = k;
    for (int j = k - 1; j >= 0 && rf_adjoins_next(&line[j]); j--)
        if (is_full_header(s, &line[j]) && line[j].filled >= width &&
            line[j].types[RF_EMPTY] - (line[j].cells - line[j].filled) <=
                (line[j].first == RF_EMPTY))
            upper = j;
    return upper;
}

/* Line k has words where the rows have numbers. Under a header it may hold units, or be a row that
 * is spelled in some way that cannot be read; so may a line of nothing but signs. */
static rf_status take_words(rf_text_search *s, int k, int *titles) {
    const rf_line *line = s->sample->line;
    const int upper = find_upper_header(s, k);
    if (!s->layout->options->header && (upper < k || !has_letters(&line[k])))
        return rf_refuse_line(&line[k],
                              "holds no number%s; if it is %sthe header, give --header (in a row, "
                              "a missing value is NA or an empty cell)",
                              rf_explain_quantity(line[k].text), upper < k ? "part of " : "");
    s->first = upper + 1;
    while (s->first <= k && !line[s->first].types[RF_NUMBER])
        s->first++;
    const rf_line *lower = &line[s->first - 1];
    const bool fuller = lower->types[RF_WORD] > line[upper].types[RF_WORD];
    take_header(s, fuller || s->layout->width == 1 ? lower : &line[upper]);
    if (upper < k)
        rf_note(s->reading, "it has %d lines", s->first - upper);
    *titles = upper;
    return RF_OK;
}

/* ---- Titles ---------------------------------------------------------------------------------- */

/* Whether a line between blanks could be a row whose name has several words. */
static bool ends_like_a_row(const rf_text_layout *layout, const rf_line *line) {
    return layout->delimiter == RF_BLANKS && line->cells > layout->width &&
           line->types[RF_NUMBER] >= layout->width - 1 &&
           rf_type_of_cell(rf_cell_at(line->text, RF_BLANKS, line->cells - 1), 0) == RF_NUMBER;
}

static bool is_title(const rf_text_layout *layout, const rf_line *line) {
    const rf_read_options *options = layout->options;
    if (line->first != RF_WORD)
        return false;
    if (rf_fits(line, layout->width)) {
        const bool kept = options->comments ? options->comments == RF_YES
                                            : options->keep_empty_rows && options->header != RF_YES;
        return line->filled == 1 && layout->width > 1 && !(layout->names && kept);
    }
    return !layout->names || !line->types[RF_NUMBER] ||
           (line->types[RF_WORD] > 1 && !ends_like_a_row(layout, line));
}

/* Several cells right above the rows are more likely a header, and then something is amiss. Between
 * blanks they are the words of any title, unless they stand over a column that counts the rows. */
static rf_status check_last_title(const rf_text_search *s, const rf_line *title) {
    const rf_text_layout *layout = s->layout;
    const rf_read_options *options = layout->options;
    /* Without its quotes, R's header over a single column is one word. */
    const rf_span text = rf_line_at(title->text.start, title->text.end);
    const bool label = layout->width == 2 && title->cells == 1 && !options->row_names &&
                       !rf_singles_out_columns(options) && !options->header &&
                       (layout->delimiter == RF_BLANKS || layout->delimiter == '\t') &&
                       !memchr(text.start, ' ', (size_t)(text.end - text.start)) &&
                       is_counted(s, s->first);
    if ((title->filled < 2 && !label) || options->header == RF_NO || options->comments == RF_NO ||
        (options->header == RF_YES && options->row_names == RF_NO))
        return RF_OK;
    const bool short_by_one = title->cells == layout->width - 1;
    if (layout->delimiter == RF_BLANKS &&
        (options->row_names || !short_by_one || (!options->header && !is_counted(s, s->first))))
        return RF_OK;
    return rf_refuse_line(title,
                          "has %" PRId64 " cell%s, but line %" PRId64 " has %" PRId64
                          "; if it is a title, give --no-header%s",
                          title->filled, rf_plural(title->filled), title[1].number, layout->width,
                          short_by_one ? ", or if the first column holds row names, --row-names"
                                       : "");
}

/* ---- A first line of numbers ----------------------------------------------------------------- */

/* The comment right above the first row, without its mark, if it has a cell for each column. */
static bool find_commented_labels(const rf_text_search *s, rf_line *labels) {
    const rf_text_layout *layout = s->layout;
    const rf_line *row = &s->sample->line[s->first];
    const char *end = row->text.start, *start = rf_line_before(end, layout->body.start);
    if (!rf_has_comment_mark(start, end) || (s->first > 0 && start < row[-1].text.end))
        return false;
    *labels = rf_describe_line((rf_span){rf_skip_comment_mark(start, end), end}, row->number - 1,
                               layout->delimiter);
    return labels->types[RF_NUMBER] == 0 || (labels->first == RF_EMPTY && !layout->names);
}

static bool labels_each_column(const rf_text_search *s, const rf_line *labels) {
    return labels->filled >= s->layout->width && labels->filled <= s->sample->cells;
}

/* "#,a,b" and "# id,a,b" are headers. Between blanks, "# a b" may be one, or any comment. */
static rf_status take_commented_header(rf_text_search *s, const rf_line *labels) {
    const rf_text_layout *layout = s->layout;
    const rf_read_options *options = layout->options;
    if (options->header == RF_NO || options->comments == RF_NO || layout->width == 1)
        return RF_OK;
    if (labels_each_column(s, labels) &&
        rf_is_id_label(rf_cell_at(labels->text, layout->delimiter, 0), false))
        take_header(s, labels);
    else if (layout->delimiter == RF_BLANKS && labels->cells == layout->width - 1 &&
             !layout->names && !options->row_names && !options->header && is_counted(s, s->first))
        return rf_refuse("line %" PRId64 ": the comment %s could be a header whose # stands over "
                         "row numbers; give --row-names or --no-row-names",
                         labels->number, rf_quote_line(labels).text);
    return RF_OK;
}

static rf_status refuse_two_headers(const rf_line *upper, const rf_line *row) {
    return rf_refuse("--header could mean line %" PRId64 ", %s, or line %" PRId64
                     ", %s; give --no-header instead if the second is a row, or add --comments "
                     "drop if it is the header",
                     upper->number, rf_quote_line(upper).text, row->number,
                     rf_quote_line(row).text);
}

/* Under --header, a line of text right above the first row is a header too, or a title. */
static rf_status obey_header_flag(rf_text_search *s, const rf_line *upper) {
    const rf_text_layout *layout = s->layout;
    const rf_line *row = &s->sample->line[s->first];
    const rf_doubt doubt = rf_doubt_first_row(s);
    const bool has_words = row->types[RF_WORD] > (layout->names && row->first == RF_WORD);
    /* Lists and edges often start with 0, or 0 and 1. */
    const bool is_list = doubt == RF_COUNTING && row->filled <= 2 && !row[1].fractions;
    if (upper && layout->options->comments != RF_NO && (!doubt || is_list) && !has_words) {
        /* Labels with blanks in them cannot be matched to columns, but are still the header. */
        const bool is_title = s->first > 0 && upper == row - 1;
        return is_title && upper->filled > 1 && !doubt ? RF_OK : refuse_two_headers(upper, row);
    }
    s->first++;
    if (row->cells >= layout->width || (row->cells == layout->width - 1 && layout->names))
        take_header(s, row);
    else if (row->cells == layout->width - 1 && !layout->options->row_names)
        return rf_refuse("line %" PRId64 ": the header %s has a cell fewer than the rows; give "
                         "--row-names if their first is a name, or else --no-row-names",
                         row->number, rf_quote_line(row).text);
    else
        rf_note(s->reading, "skipped line %" PRId64 ", too short to name the columns", row->number);
    return RF_OK;
}

/* `title` is the one that adjoins the first row, or NULL. */
static rf_status judge_first_row(rf_text_search *s, const rf_line *title) {
    rf_text_layout *layout = s->layout;
    const rf_read_options *options = layout->options;
    const rf_line *row = &s->sample->line[s->first];
    const bool padded = title && rf_fits(title, layout->width);
    rf_line labels;
    const bool commented = find_commented_labels(s, &labels);
    if (commented)
        RF_TRY(take_commented_header(s, &labels));
    if (layout->header.start)
        return RF_OK;
    if (options->header == RF_YES)
        return obey_header_flag(s, commented && labels_each_column(s, &labels) ? &labels
                                   : padded                                    ? NULL
                                                                               : title);
    if (!options->header) {
        const bool corner =
            row->first == RF_EMPTY && s->first + 1 < s->sample->count && row[1].first != RF_EMPTY;
        if ((corner && (layout->names || rf_is_series_after_corner(s))) ||
            rf_is_header_of_keys(s)) {
            take_header(s, row);
            s->first++;
            return RF_OK;
        }
        if (!layout->names && !options->row_names && !rf_singles_out_columns(options) &&
            is_counted_in_quotes(s, s->first))
            return rf_refuse_line(row, "starts with a quoted number, as R names its rows; give "
                                       "--row-names, or --no-row-names if that column is data");
        if (rf_is_series_over_names(s))
            return rf_refuse_line(row,
                                  "has a cell fewer than the rows; if it is pandas' header, and "
                                  "they start with their names, give --header --row-names");
        layout->headless = true;
        layout->doubt = rf_doubt_first_row(s);
    }
    if (padded && layout->names && layout->doubt != RF_LABELS && !options->comments &&
        row->types[RF_WORD] <= 1)
        return rf_refuse_bare_line(title, "title");
    return RF_OK;
}

rf_status rf_find_header(rf_text_search *s, int *titles) {
    const rf_line *line = s->sample->line;
    for (int k = s->anchor - 1; k >= 0 && s->layout->options->header != RF_NO; k--)
        if (is_full_header(s, &line[k]) || is_short_header(s, &line[k]))
            return take_words(s, k, titles);
    while (s->first < s->anchor && is_title(s->layout, &line[s->first]))
        s->first++;
    *titles = s->first;
    if (s->first == 0 || !rf_adjoins_next(&line[s->first - 1]))
        return judge_first_row(s, NULL);
    RF_TRY(check_last_title(s, &line[s->first - 1]));
    return judge_first_row(s, &line[s->first - 1]);
}
