/* The first lines of a text, and the delimiter that explains them. */
#include "io/text/text.h"

/* A sample ends at RF_SAMPLE_LINES, or once it has this many bytes and at least a few lines. */
enum { SAMPLE_SIZE = 128 << 10, LEAST_LINES = 8 };

/* Of blank lines and comments. */
enum { MOST_SKIPPED = 1 << 20 };

rf_line rf_describe_line(rf_span rest, int64_t number, char delimiter) {
    rf_line line = {.number = number};
    rf_cursor cursor = rf_cursor_on(rest, delimiter);
    for (rf_span cell; rf_next_cell(&cursor, &cell);) {
        const rf_cell_type kind = rf_type_of_cell(cell, 0);
        line.first = line.cells++ ? line.first : kind;
        line.filled = kind == RF_EMPTY ? line.filled : line.cells;
        line.types[kind]++;
        line.fractions += kind == RF_NUMBER && rf_has_fraction(cell);
    }
    if (line.types[RF_WORD] == 0)
        line.types[RF_NUMBER] += line.types[RF_MISSING]; /* a row may be all NA */
    line.text = (rf_span){rest.start, rf_next_line(cursor.at, rest.end)};
    return line;
}

/* Each number votes for the width of its line, and so does each cell of what may be a header. */
static int64_t commonest_width(const rf_sample *sample) {
    int64_t most = 0, cells = 0;
    for (int a = 0; a < sample->count; a++) {
        if (!sample->line[a].types[RF_NUMBER] || sample->line[a].cells == cells)
            continue;
        int64_t votes = 0;
        for (int b = 0; b < sample->count; b++) {
            const rf_line *line = &sample->line[b];
            if (line->cells == sample->line[a].cells)
                votes += line->types[RF_NUMBER] || b > a ? line->types[RF_NUMBER] : line->filled;
        }
        if (votes > most) {
            most = votes;
            cells = sample->line[a].cells;
        }
    }
    return cells;
}

/* Flags can make rows of lines that start like comments, and a file may have no others. */
static bool is_comment(const rf_read_options *options, rf_span rest, char delimiter) {
    if (!rf_has_comment_mark(rest.start, rest.end))
        return false;
    const char *after = rf_skip_comment_mark(rest.start, rest.end);
    const bool joined = after < rest.end && (*after != ' ' || delimiter == RF_BLANKS);
    if (options->comments ? options->comments == RF_NO : options->row_names != RF_YES || !joined)
        return true;
    rest.end = rf_line_end(rest.start, rest.end);
    return rf_describe_line(rest, 0, delimiter).types[RF_NUMBER] == 0;
}

static void split_lines(const rf_text_layout *layout, char delimiter, rf_sample *sample) {
    rf_span rest = layout->body;
    sample->delimiter = delimiter;
    sample->count = 0;
    for (int64_t number = layout->body_line, size = 0;
         rest.start < rest.end && sample->count < RF_SAMPLE_LINES && number < MOST_SKIPPED &&
         (size < SAMPLE_SIZE || sample->count < LEAST_LINES);) {
        if (rf_is_blank_line(rest.start, rest.end, delimiter) ||
            is_comment(layout->options, rest, delimiter)) {
            rest.start = rf_next_line(rest.start, rest.end);
            number++;
            continue;
        }
        const rf_line line = sample->line[sample->count++] =
            rf_describe_line(rest, number, delimiter);
        size += line.text.end - line.text.start;
        number += rf_count_line_feeds(line.text);
        rest.start = line.text.end;
    }
    sample->cells = commonest_width(sample);
}

typedef struct delimiter_score {
    int64_t numbers; /* that the delimiter sets apart */
    int clean;       /* lines of numbers (two or more, between blanks), after a name at most */
} delimiter_score;

static delimiter_score score_of(const rf_sample *sample) {
    delimiter_score sum = {0};
    for (int k = 0; k < sample->count; k++) {
        const rf_line *line = &sample->line[k];
        if (line->cells == 1 && sample->delimiter != RF_BLANKS)
            continue;
        sum.numbers += line->types[RF_NUMBER];
        sum.clean += line->types[RF_NUMBER] > (sample->delimiter == RF_BLANKS) &&
                     !line->types[RF_QUANTITY] && line->types[RF_WORD] == (line->first == RF_WORD);
    }
    return sum;
}

/* Commas and blanks also occur within numbers and names, so the rarer characters go first: the
 * first delimiter that sets apart at least half as many numbers as any other is taken. */
static char guess_delimiter(const rf_text_layout *layout, rf_sample *sample) {
    static const char candidates[] = {'\t', ';', '|', ',', RF_BLANKS};
    enum { LAST = sizeof candidates - 1 };
    /* The names in rowfold's own tables may be any text, so there the header decides. */
    for (const char *own = ",\t"; *own; own++)
        if (rf_count_own_numbers(rf_line_at(layout->body.start, layout->body.end), *own))
            return *own;
    delimiter_score scores[LAST + 1] = {0};
    split_lines(layout, RF_BLANKS, sample);
    scores[LAST] = score_of(sample);
    const bool one_column = sample->cells <= 1;
    const char *start = layout->body.start;
    const size_t size =
        sample->count ? (size_t)(sample->line[sample->count - 1].text.end - start) : 0;
    int64_t most = scores[LAST].numbers;
    for (int c = 0; c < LAST; c++) {
        if (!memchr(start, candidates[c], size) ||
            (candidates[c] == layout->mark && !memchr(start, '"', size)))
            continue;
        split_lines(layout, candidates[c], sample);
        scores[c] = score_of(sample);
        most = rf_max(most, scores[c].numbers);
    }
    int best = 0;
    while (best < LAST && (!scores[best].numbers || 2 * scores[best].numbers < most))
        best++;
    if (best < LAST && scores[best].clean >= scores[LAST].clean)
        return candidates[best];
    if (!one_column)
        return RF_BLANKS;
    /* A stray comma in a single column is never taken for a decimal mark unasked. */
    return layout->mark == ',' ? ';' : ',';
}

void rf_take_sample(const rf_text_layout *layout, rf_sample *sample) {
    char delimiter = layout->delimiter;
    sample->delimiter = 0;
    if (!delimiter)
        delimiter = guess_delimiter(layout, sample);
    if (sample->delimiter != delimiter)
        split_lines(layout, delimiter, sample);
}

rf_status rf_check_commas(rf_reading *reading, const rf_text_layout *layout,
                          const rf_sample *sample, int first_row) {
    if (!layout->guessed_delimiter || layout->delimiter != ',' || layout->mark ||
        layout->width != 2 || (layout->header.start && !layout->short_header))
        return RF_OK;
    bool decimals = true, thousands = true, padded = false;
    for (int k = first_row; k < sample->count; k++) {
        rf_span text = rf_line_at(sample->line[k].text.start, sample->line[k].text.end);
        const char *blank = memchr(text.start, ' ', (size_t)(text.end - text.start));
        if (layout->names && !blank)
            return RF_OK;
        text.start = layout->names ? blank + 1 : text.start;
        rf_number number;
        char separator;
        const char *comma = memchr(text.start, ',', (size_t)(text.end - text.start));
        thousands &= rf_cell_number(text, '.', &number, &separator) && separator == ',';
        decimals &= comma && rf_cell_number(text, ',', &number, &separator) && !separator;
        padded |= decimals && ((comma[1] == '0' && comma + 2 < text.end && rf_is_digit(comma[2])) ||
                               rf_spells((rf_span){text.start, comma}, "-0"));
    }
    const rf_line *row = &sample->line[first_row];
    const bool under_text = first_row > 0 && row[-1].number + 1 == row->number;
    if (thousands || (decimals && (padded || under_text || layout->names)))
        return rf_refuse(
            "line %" PRId64 ": the comma in %s can be read two ways; give --delimiter , "
            "if it parts columns, or --decimal , if it is a decimal mark%s",
            row->number, rf_quote(rf_line_at(row->text.start, row->text.end)).text,
            thousands ? ", or --delimiter space --decimal . if it marks thousands" : "");
    if (decimals)
        rf_note(reading, "commas taken to part two columns (else give --decimal ,)");
    return RF_OK;
}
