/* The layout of a text: how wide its rows are, which columns hold text, and where the rows start.
 */
#include "io/text/text.h"

static bool is_row(const rf_line *line, int64_t width) {
    return line->types[RF_NUMBER] && rf_fits(line, width);
}

/* Columns that are always empty at the end come from trailing separators. */
static void find_width_and_anchor(rf_text_search *s) {
    const rf_sample *sample = s->sample;
    int64_t width = 1;
    for (int k = 0; k < sample->count; k++)
        if (sample->line[k].types[RF_NUMBER] && sample->line[k].cells == sample->cells)
            width = rf_max(width, sample->line[k].filled);
    const rf_line *line = sample->line;
    while (!is_row(line, width) || (line->first != RF_NUMBER && line->filled < width))
        line++;
    s->anchor = (int)(line - sample->line);
    s->layout->width = width;
}

static rf_status count_cell_types(rf_text_search *s) {
    rf_text_layout *layout = s->layout;
    const int64_t count = s->sample->cells;
    RF_TRY(rf_bytes_allocate(&layout->columns, count, sizeof(rf_column)));
    rf_column *columns = memset(layout->columns.data, 0, layout->columns.size);
    for (int k = s->anchor; k < s->sample->count; k++) {
        const rf_line *line = &s->sample->line[k];
        if (!is_row(line, layout->width))
            continue;
        rf_cursor cursor = rf_cursor_on(line->text, layout->delimiter);
        rf_span cell;
        for (rf_column *c = columns; c < columns + count && rf_next_cell(&cursor, &cell); c++) {
            const rf_cell_type type = rf_type_of_cell(cell, 0);
            if (type >= RF_NUMBER)
                ++*(type == RF_NUMBER ? &c->numbers : type == RF_WORD ? &c->words : &c->quantities);
            if (rf_has_fraction(cell))
                c->fractions++;
        }
    }
    return RF_OK;
}

/* A first column of text is names, unless it is largely numbers with something around them, or has
 * many with a fraction among its words. */
static void find_names(rf_text_search *s) {
    enum { MANY = 10 }; /* one in so many */
    rf_text_layout *layout = s->layout;
    const rf_choice given = layout->options->row_names;
    const rf_column *first = rf_column_at(layout, 0);
    const int64_t fractions = rf_min(first->numbers, first->fractions);
    layout->names = given ? given == RF_YES : rf_is_text_column(layout, 0) && layout->width > 1;
    s->doubtful_names = layout->names && !given &&
                        (first->quantities >= first->words || MANY * fractions > first->words);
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
    const char *advice = rf_has_comment_mark(rest, end) && !layout->options->comments
                             ? "; if what looks like comments is rows, give --comments keep"
                             : "";
    if (sample->count == 0)
        return rf_refuse("it holds only blank lines and comments, or starts with a million%s",
                         advice);
    const rf_line *line = &sample->line[sample->count > 1];
    if (sample->count == 1)
        return rf_refuse_line(line, "holds no number, and no row follows it%s", advice);
    return rf_refuse_line(
        line,
        "holds no number, nor does any other line%s; if its separator is unusual, give --delimiter",
        sample->count < RF_SAMPLE_LINES ? "" : " near the start");
}

/* rowfold writes a table that has no rows as its header alone. */
static bool take_empty_table(rf_text_search *s) {
    rf_text_layout *layout = s->layout;
    const rf_line *line = s->sample->line;
    if (s->sample->count != 1 || line->text.end != layout->body.end)
        return false;
    layout->own_numbers = rf_count_own_numbers(line->text, layout->delimiter);
    if (!layout->own_numbers)
        return false;
    layout->width = s->sample->cells = line->cells;
    layout->header = line->text;
    layout->body.start = layout->body.end;
    layout->first_row = line;
    return true;
}

static rf_status find_first_row(rf_text_search *s) {
    int titles = 0;
    if (rf_take_word2vec_line(s))
        return count_cell_types(s);
    find_width_and_anchor(s);
    RF_TRY(count_cell_types(s));
    find_names(s);
    RF_TRY(rf_find_header(s, &titles));
    if (titles)
        rf_note(s->reading, "skipped %d title line%s", titles, rf_plural(titles));
    if (s->sample->cells > s->layout->width)
        rf_note(s->reading, "skipped the empty cells that end each row");
    return RF_OK;
}

rf_status rf_find_layout(rf_reading *reading, rf_text_layout *layout, rf_sample *sample) {
    rf_text_search s = {.reading = reading, .layout = layout, .sample = sample};
    rf_take_sample(layout, sample);
    layout->delimiter = sample->delimiter;
    if (sample->cells == 0) {
        RF_TRY(take_empty_table(&s) ? count_cell_types(&s)
                                    : refuse_without_numbers(layout, sample));
        return rf_choose_columns(&s, sample->line);
    }
    RF_TRY(find_first_row(&s));
    if (s.first == sample->count)
        return rf_refuse("no row follows the header on line %" PRId64,
                         sample->line[s.first - 1].number);
    for (int k = 0; k < s.first; k++)
        start_body_after(layout, &sample->line[k]);
    layout->first_row = &sample->line[s.first];
    if (layout->header.start && layout->header.start >= layout->body.start) {
        /* It has a comment's mark, so it is not in the sample. */
        const char *start = rf_line_before(layout->header.start + 1, layout->body.start);
        start_body_after(layout, &(rf_line){{start, layout->header.end},
                                            .number = layout->first_row->number - 1});
    }
    if (!s.doubtful_names)
        RF_TRY(rf_check_commas(reading, layout, sample, s.first));
    RF_TRY(rf_choose_columns(&s, &sample->line[rf_max(s.anchor, s.first)]));
    return rf_trim_body(&s);
}
