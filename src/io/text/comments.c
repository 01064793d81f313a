/* Among named rows, a comment, a title or a footer can have the shape of a row: "# of staff,2" and
 * "Source: survey,,". Where the file does not show which it is, --comments says. */
#include "io/text/text.h"

rf_choice rf_is_marked_row(const rf_text_layout *layout, rf_span text) {
    const rf_read_options *options = layout->options;
    const bool blanks = layout->delimiter == RF_BLANKS;
    if (!layout->names || options->comments == RF_NO)
        return RF_NO;
    if (layout->promised_rows >= 0 && rf_count_name_cells(layout, text))
        return RF_YES;
    const rf_line line = rf_describe_line(text, 0, layout->delimiter);
    const int64_t values = line.types[RF_NUMBER] + line.types[RF_QUANTITY];
    if (!rf_fits(&line, layout->width) || values == 0 || (blanks && line.types[RF_WORD] > 1))
        return RF_NO;
    /* Vocabularies hold "#" and "%", and their files have no comments. */
    const bool word_vectors = blanks && !layout->header.start;
    const char *after = rf_skip_comment_mark(text.start, text.end);
    const bool joined = after < text.end && *after != ' ';
    return options->comments || word_vectors || (options->row_names == RF_YES && joined) ? RF_YES
                                                                                         : RF_GUESS;
}

rf_status rf_refuse_bare_line(const rf_line *line, const char *role) {
    return rf_refuse_line(line,
                          "could be a %s, or a row with no values; give --comments drop to skip "
                          "it, or --keep-empty-rows to read it as NaN",
                          role);
}

static int64_t count_letters(rf_span name) {
    int64_t count = 0;
    for (const char *at = name.start; at < name.end; at++)
        count += (unsigned char)*at >= 'A';
    return count;
}

/* Whether a line's first cell is a date, or one word that is no longer than the rows' names. */
static bool is_like_the_names(const rf_text_search *s, const rf_line *line) {
    const rf_span name = rf_cell_at(line->text, s->layout->delimiter, 0);
    const int64_t letters = count_letters(name);
    const size_t length = (size_t)(name.end - name.start);
    if (letters && (memchr(name.start, ' ', length) || memchr(name.start, ':', length)))
        return rf_is_digit(*name.start) && letters <= 2; /* the T and Z of a time */
    for (int k = s->first; k < s->sample->count; k++) {
        const rf_line *row = &s->sample->line[k];
        if (row->filled > 1 &&
            letters <= count_letters(rf_cell_at(row->text, s->layout->delimiter, 0)))
            return true;
    }
    return false;
}

static bool is_only_text(const rf_text_layout *layout, const rf_line *line) {
    return layout->width > 1 && line->first >= RF_QUANTITY && !line->types[RF_NUMBER] &&
           (line->filled == 1 || !rf_fits(line, layout->width));
}

/* Whether such a line would parse, as a row of NaN. */
static bool could_be_row(const rf_text_layout *layout, const rf_line *line) {
    return rf_fits(line, layout->width) && rf_place_of_column(layout, 0) < 0;
}

static bool keeps_doubtful_rows(const rf_read_options *options) {
    return options->comments ? options->comments == RF_YES : options->keep_empty_rows;
}

static bool is_surely_row(const rf_text_search *s, const rf_line *line) {
    return could_be_row(s->layout, line) &&
           (keeps_doubtful_rows(s->layout->options) || is_like_the_names(s, line));
}

/* Dashes stand for missing values, but also for units where there are none. */
static bool is_only_dashes(const rf_line *line, char delimiter) {
    rf_cursor cursor = rf_cursor_on(line->text, delimiter);
    for (rf_span cell; rf_next_cell(&cursor, &cell);)
        if (rf_type_of_cell(cell, 0) != RF_EMPTY && !rf_is_dash(rf_unquote(cell)))
            return false;
    return line->filled > 0;
}

/* Years or 0, 1, 2 under the labels of their groups. Unlike the rows, they have no name. */
static bool is_lower_header(const rf_text_layout *layout, const rf_line *line) {
    return layout->names && line->first == RF_EMPTY && line[1].first != RF_EMPTY &&
           line->types[RF_NUMBER] == layout->width - 1 && !line->fractions &&
           layout->options->comments != RF_YES && !layout->options->totals;
}

/* Text right under the header. */
static rf_status trim_start(rf_text_search *s) {
    rf_text_layout *layout = s->layout;
    const rf_read_options *options = layout->options;
    for (; layout->header.start && s->first + 1 < s->sample->count; s->first++) {
        const rf_line *line = &s->sample->line[s->first];
        const bool dashes = is_only_dashes(line, layout->delimiter);
        const bool lower = is_lower_header(layout, line);
        if (dashes ? keeps_doubtful_rows(options)
                   : !lower && (!is_only_text(layout, line) || is_surely_row(s, line)))
            break;
        if (lower && !options->comments)
            return rf_refuse_line(line,
                                  "has no name, so it could be part of the header; give --comments "
                                  "drop to skip it, or --comments keep if it is a row");
        if (options->comments != RF_NO)
            return dashes                       ? rf_refuse_bare_line(line, "line of units")
                   : could_be_row(layout, line) ? rf_refuse_bare_line(line, "title")
                                                : RF_OK;
        layout->body.start = line->text.end;
        layout->body_line = line->number + rf_count_line_feeds(line->text);
        layout->comments++;
    }
    return RF_OK;
}

/* Such a line may be the end of a quoted cell. */
static bool has_odd_quote(rf_span line) {
    bool odd = false;
    for (const char *at = line.start; at < line.end; at++)
        odd ^= *at == '"';
    return odd;
}

/* Walks up from the end. Text below a blank line is a footer, unless blank lines part all rows. */
static rf_status trim_end(rf_text_search *s) {
    rf_text_layout *layout = s->layout;
    const rf_line *row = &s->sample->line[rf_max(s->first, s->anchor)];
    const char *top = row->text.end;
    const bool spaced = row + 1 < s->sample->line + s->sample->count && !rf_adjoins_next(row) &&
                        row[1].types[RF_NUMBER];
    rf_line doubtful = {0};
    int64_t lines = 0, skipped = 0;
    for (const char *end = layout->body.end, *at; end > top; end = at) {
        at = rf_line_before(end, top);
        const rf_span text = {at, end};
        const bool blank = rf_is_blank_line(at, end, layout->delimiter);
        if (!blank && rf_has_comment_mark(at, end)) {
            if (rf_is_marked_row(layout, text) != RF_NO)
                break;
        } else if (!blank) {
            const rf_line line = rf_describe_line(text, 0, layout->delimiter);
            if (!is_only_text(layout, &line) || has_odd_quote(text))
                break;
            const bool set_off = !spaced && !layout->options->keep_empty_rows && at > top &&
                                 rf_is_blank_line(rf_line_before(at, top), at, layout->delimiter);
            lines++;
            if (!set_off && is_surely_row(s, &line))
                continue;
            doubtful = could_be_row(layout, &line) ? line : doubtful;
            if (set_off || layout->options->comments == RF_NO) {
                layout->body.end = at;
                skipped = lines;
                doubtful = (rf_line){0};
            }
        }
    }
    if (skipped)
        rf_note(s->reading, "skipped %" PRId64 " footer line%s", skipped, rf_plural(skipped));
    if (!doubtful.cells)
        return RF_OK;
    doubtful.number =
        row->number + rf_count_line_feeds((rf_span){row->text.start, doubtful.text.start});
    return rf_refuse_bare_line(&doubtful, "footer");
}

rf_status rf_trim_body(rf_text_search *s) {
    RF_TRY(trim_start(s));
    return trim_end(s);
}
