/* A row of totals looks like any other, and would count twice in a sum. */
#include "io/text/text.h"

/* With fewer terms, a row is often their sum by chance: 1, 2, 3. */
enum { LEAST_TERMS = 3 };

/* Whether `word` is the first or last word of the name. */
static bool has_outer_word(rf_span name, const char *word) {
    const int64_t length = (int64_t)strlen(word), spare = name.end - name.start - length;
    if (spare <= 0)
        return rf_spells(name, word);
    return (rf_spells((rf_span){name.start, name.start + length}, word) &&
            strchr(" :,(*", name.start[length])) ||
           (rf_spells((rf_span){name.start + spare, name.end}, word) &&
            name.start[spare - 1] == ' ');
}

static bool is_called_total(rf_span name) {
    static const char *const words[] = {
        "totals", "subtotal", "sum",  "gesamt", "summe", "totale", "insgesamt", "totaal",
        "totalt", "somme",    "suma", "Итого",  "Всего", "合計",   "合计",      "总计"};
    name = rf_unquote(name);
    name.end -= name.start < name.end && name.end[-1] == ':';
    /* pandas' margins are "All"; in small letters that is a word like any other. */
    bool found = has_outer_word(name, "total") || (rf_spells(name, "all") && *name.start == 'A');
    for (size_t w = 0; w < sizeof words / sizeof *words; w++)
        found |= rf_spells(name, words[w]);
    return found;
}

/* The place value of a number's last digit. */
static double unit_of(rf_span cell, char mark) {
    const char *at = cell.start;
    int64_t decimals = 0, exponent = 0;
    while (at < cell.end && *at != mark && (*at | 0x20) != 'e')
        at++;
    if (at < cell.end && *at == mark)
        while (++at < cell.end && rf_is_digit(*at))
            decimals++;
    if (cell.end - at > 1)
        (void)rf_scan_count(at + 1 + !rf_is_digit(at[1]), cell.end, &exponent);
    return pow(10, (double)exponent * (exponent && at[1] == '-' ? -1 : 1) - (double)decimals);
}

/* Whether an element is the sum of the rest of its column, to half a `unit`. Whoever added them up
 * rounded too, and so does this loop. A missing value is no term, and no total. */
static bool is_column_sum(const rf_matrix *x, int64_t row, int64_t col, double unit) {
    const double total = rf_element(x, row, col);
    double sum = 0, size = fabs(total);
    for (int64_t r = 0; r < x->rows; r++) {
        const double term = rf_element(x, r, col);
        if (r == row || rf_is_nan(term))
            continue;
        sum += term;
        size += fabs(term);
    }
    const double rounding = (x->type == RF_F32 ? 0x1p-24 : 0) + (double)x->rows * 0x1p-52;
    return rf_is_finite(size) && fabs(sum - total) <= unit / 2 + size * rounding;
}

static bool has_enough_terms(const rf_matrix *x, int64_t row) {
    int64_t terms = 0;
    for (int64_t r = 0; r < x->rows && terms < LEAST_TERMS; r++) {
        int64_t c = 0;
        while (c < x->cols && !(fabs(rf_element(x, r, c)) > 0))
            c++;
        terms += r != row && c < x->cols;
    }
    return terms == LEAST_TERMS;
}

/* `text` starts with the row's record. */
static bool is_sum_of_others(const rf_matrix *x, const rf_pass *pass, int64_t row, rf_span text) {
    const rf_text_layout *layout = pass->layout;
    rf_cursor cursor = rf_cursor_on(text, layout->delimiter);
    rf_span cell;
    int64_t sums = 0;
    for (int64_t c = rf_count_name_cells(layout, text); c > 1; c--)
        (void)rf_next_cell(&cursor, &cell);
    for (int64_t c = 0; c < layout->width && rf_next_cell(&cursor, &cell); c++) {
        const int64_t place = rf_place_of_column(layout, c);
        if (place < 0 || rf_is_nan(rf_element(x, row, place)))
            continue;
        /* A bare 0 is how many programs write 0.0000. */
        const bool zero = rf_element(x, row, place) == 0;
        if (!is_column_sum(x, row, place, zero ? 0 : unit_of(rf_unquote(cell), pass->mark)))
            return false;
        sums++;
    }
    return sums > 0 && has_enough_terms(x, row);
}

rf_status rf_settle_totals(rf_reading *reading, const rf_pass *pass, const rf_findings *found,
                           const rf_span **names) {
    const rf_text_layout *layout = pass->layout;
    const rf_choice keep = reading->options.totals;
    rf_matrix *x = &reading->input->matrix;
    if (keep == RF_YES)
        return RF_OK;
    /* word2vec has counted its rows, and "total" is a word like any other. */
    for (int last = 1; last >= 0 && *names && x->rows > 1 && layout->promised_rows < 0; last--) {
        const int64_t row = last ? x->rows - 1 : 0;
        const rf_span text = {last ? found->last_row : found->first_row, layout->body.end};
        const bool called = is_called_total((*names)[row]);
        if (!called && !is_sum_of_others(x, pass, row, text))
            continue;
        const int64_t line =
            layout->body_line + rf_count_line_feeds((rf_span){layout->body.start, text.start});
        if (keep == RF_GUESS)
            return rf_refuse("line %" PRId64 ": the row %s is %s, and would count twice; give "
                             "--totals drop, or --totals keep if it is data",
                             line, rf_quote(rf_unquote((*names)[row])).text,
                             called ? "called a total" : "the sum of the others");
        rf_note(reading, "skipped the totals on line %" PRId64, line);
        *x = rf_some_rows(x, !last, x->rows - 1);
        *names += !last;
        /* What is left is data, unless it too is called a total. */
        for (; last && x->rows > 1 && is_called_total((*names)[x->rows - 1]); x->rows--)
            rf_note(reading, "and the row %s", rf_quote((*names)[x->rows - 1]).text);
        if (last && !is_called_total(**names))
            break;
    }
    if (keep == RF_NO && x->rows == found->rows)
        rf_warn(reading, "--totals drop found no row of totals");
    return RF_OK;
}
