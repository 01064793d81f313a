/* A first row of numbers that could be a header. It is read as a row, and then the file is refused
 * unless the other rows, or the length that is expected, show that it is one. */
#include "io/text/text.h"

/* ---- What the sample shows ------------------------------------------------------------------- */

/* What the cells of a line are, from some column on. All but the first are whole numbers. */
typedef enum series { ANY_NUMBERS, RISING, YEARS, FROM_ZERO } series;

static series series_of(const rf_text_search *s, const rf_line *line, int64_t skip) {
    enum { FIRST_YEAR = 1800, LAST_YEAR = 2100 };
    rf_cursor cursor = rf_cursor_on(line->text, s->layout->delimiter);
    rf_span cell;
    int64_t last = -1;
    bool rising = true, falling = true, years = true;
    for (int64_t c = 0, value; c < line->filled && rf_next_cell(&cursor, &cell); c++) {
        if (c < skip)
            continue;
        cell = rf_unquote(cell);
        if (rf_scan_count(cell.start, cell.end, &value) != cell.end)
            return ANY_NUMBERS;
        rising &= value > last;
        falling &= value < last || c == skip;
        years &= value >= FIRST_YEAR && value <= LAST_YEAR;
        last = value;
    }
    if (last < 0 || (!rising && !(years && falling)))
        return ANY_NUMBERS;
    return years ? YEARS : last == line->filled - skip - 1 ? FROM_ZERO : RISING;
}

bool rf_is_series_after_corner(const rf_text_search *s) {
    return series_of(s, &s->sample->line[s->first], 1) > RISING;
}

/* With fewer numbers, it would make an ordinary row too. */
bool rf_is_header_of_keys(const rf_text_search *s) {
    enum { TELLING_NUMBERS = 3 };
    const rf_line *line = &s->sample->line[s->first];
    const char delimiter = s->layout->delimiter;
    return s->layout->names && delimiter != RF_BLANKS && line->filled > TELLING_NUMBERS &&
           s->first + 1 < s->sample->count &&
           rf_spells(rf_cell_at(line->text, delimiter, 0), "key") &&
           series_of(s, line, 1) == FROM_ZERO;
}

bool rf_is_series_over_names(const rf_text_search *s) {
    const rf_line *line = &s->sample->line[s->first];
    return line->cells == s->layout->width - 1 && series_of(s, line, 0) == FROM_ZERO;
}

/* Whether a line starts with a word that heads a column of names. */
static bool has_corner_word(const rf_text_search *s, const rf_line *line) {
    static const char *const words[] = {"name", "label", "key",  "sample",
                                        "gene", "date",  "time", "country"};
    const rf_span cell = rf_cell_at(line->text, s->layout->delimiter, 0);
    bool found = rf_is_id_label(cell, false);
    for (size_t w = 0; w < sizeof words / sizeof *words; w++)
        found |= rf_spells(cell, words[w]);
    return found && s->layout->delimiter != RF_BLANKS; /* else it may be any word of GloVe's */
}

/* Whether every number has quotes, and some have no need of them. */
static bool is_quoted(const rf_text_search *s, const rf_line *line) {
    const char delimiter = s->layout->delimiter;
    rf_cursor cursor = rf_cursor_on(line->text, delimiter);
    rf_span cell;
    bool needless = false;
    for (int64_t c = 0; rf_next_cell(&cursor, &cell); c++) {
        if (c < s->layout->names || rf_type_of_cell(cell, 0) != RF_NUMBER)
            continue;
        if (*cell.start != '"')
            return false;
        needless |= !memchr(cell.start, delimiter, (size_t)(cell.end - cell.start));
    }
    return needless;
}

rf_doubt rf_doubt_first_row(const rf_text_search *s) {
    enum { TELLING_ROWS = 5 };
    const rf_line *row = &s->sample->line[s->first];
    const int64_t skip = s->layout->names, others = s->sample->count - s->first - 1;
    const int64_t values = row->filled - skip;
    if (others == 0)
        return RF_NO_DOUBT;
    if ((skip && has_corner_word(s, row)) || (row->first == RF_EMPTY && row[1].first != RF_EMPTY))
        return RF_LABELS;
    const series kind = series_of(s, row, skip);
    bool quoted = is_quoted(s, row), years = kind == YEARS && row->filled > 1;
    bool rising = kind == RISING && values > 1 && others >= TELLING_ROWS;
    for (int k = 1; k <= others; k++) {
        quoted = quoted && !is_quoted(s, &row[k]);
        years = years && series_of(s, &row[k], skip) != YEARS;
        rising = rising && row[k].fractions >= values;
    }
    if (quoted || years || rf_is_rule(row->text.end, row[1].text.start))
        return RF_LABELS;
    if (kind == FROM_ZERO && row->filled == s->layout->width)
        return RF_COUNTING;
    return rising ? RF_RISING : RF_NO_DOUBT;
}

/* ---- What all the rows show ------------------------------------------------------------------ */

/* Whether each row is the first plus a constant, as `fill` makes them, to the digits of an f32. */
static bool rises_alike(const rf_matrix *x) {
    for (int64_t r = 1; r < x->rows; r++)
        for (int64_t c = 1; c < x->cols; c++) {
            const double start = rf_element(x, r, 0), value = rf_element(x, r, c);
            const double rise = rf_element(x, 0, c) - rf_element(x, 0, 0);
            const double slack = fmin((fabs(start) + fabs(value)) * 0x1p-23, 0x1p-6);
            if (!(fabs(value - start - rise) <= slack))
                return false;
        }
    return x->cols > 1;
}

/* A column that --columns leaves unread is looked up in the sample. */
static bool has_zero_diagonal(const rf_matrix *x, const rf_text_layout *layout,
                              const rf_sample *sample) {
    if (x->rows != layout->width - layout->names)
        return false;
    for (int64_t r = 0; r < x->rows; r++) {
        const int64_t column = r + layout->names, place = rf_place_of_column(layout, column);
        rf_number number = {.value = place >= 0 ? rf_element(x, r, place) : 0};
        char separator;
        if (place < 0 && r < sample->line + sample->count - layout->first_row &&
            !rf_cell_number(rf_cell_at(layout->first_row[r].text, layout->delimiter, column), '.',
                            &number, &separator))
            return false;
        if (number.value != 0)
            return false;
    }
    return true;
}

static bool is_whole(const rf_matrix *x) {
    for (int64_t r = 0; r < x->rows; r++)
        for (int64_t c = 0; c < x->cols; c++)
            if (rf_element(x, r, c) != floor(rf_element(x, r, c)))
                return false;
    return true;
}

/* One or two columns of whole numbers. --columns may have left one of them unread. */
static bool is_list_or_edges(const rf_matrix *x, const rf_text_layout *layout) {
    const int64_t cols = layout->width - layout->names;
    for (int64_t c = layout->names; c < layout->width && cols <= 2; c++)
        if (rf_place_of_column(layout, c) < 0 && rf_column_at(layout, c)->fractions)
            return false;
    return cols <= 2 && is_whole(x);
}

/* Whether the first row is Matrix Market's rows, columns and entries, and the others those. */
static bool is_coordinate_file(const rf_matrix *x, const rf_text_layout *layout,
                               const rf_sample *sample) {
    const rf_line *line = layout->first_row;
    if (layout->width != 3 || x->cols != 3 || x->rows < 2 || line->fractions ||
        (layout->delimiter != RF_BLANKS && layout->delimiter != '\t') ||
        line + 1 == sample->line + sample->count)
        return false;
    const double rows = rf_element(x, 0, 0), cols = rf_element(x, 0, 1);
    const double entries = rf_element(x, 0, 2);
    if (entries != (double)(x->rows - 1) || entries > rows * cols || rises_alike(x))
        return false;
    for (int64_t r = 1; r < x->rows; r++) {
        const double i = rf_element(x, r, 0), j = rf_element(x, r, 1);
        if (!(i >= 0 && i <= rows && i == floor(i) && j >= 0 && j <= cols && j == floor(j)))
            return false;
    }
    return true;
}

rf_status rf_vet_first_row(const rf_reading *reading, const rf_text_layout *layout,
                           const rf_sample *sample) {
    const rf_matrix *x = &reading->input->matrix;
    const rf_line *row = layout->first_row;
    if (!layout->headless || x->rows * x->cols == reading->options.expected)
        return RF_OK;
    if (is_coordinate_file(x, layout, sample))
        return rf_refuse_line(row, "could be a row, or the sizes in a Matrix Market file that has "
                                   "lost its banner; give --no-header, or put a line such as "
                                   "\"%%%%MatrixMarket matrix coordinate real general\" first");
    const rf_doubt doubt = layout->doubt;
    if (doubt == RF_NO_DOUBT || (doubt != RF_LABELS && rises_alike(x)) ||
        (doubt == RF_COUNTING &&
         (has_zero_diagonal(x, layout, sample) || is_list_or_edges(x, layout))))
        return RF_OK;
    return rf_refuse_line(row, "could be a header%s or a row; give --header or --no-header",
                          doubt == RF_COUNTING ? ", as pandas writes one," : "");
}
