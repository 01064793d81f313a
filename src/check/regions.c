/* Where in a result the errors lie. */
#include <stdlib.h>

#include "check/examine.h"

static rf_mark mark_of(const rf_examination *exam, double threshold, int64_t entry, double *found) {
    const rf_float_format output = exam->model->output;
    const bool index = exam->model->action == RF_LOCATES;
    const double right = rf_element_at(&exam->right, entry - exam->checker->subject.first);
    const double expected = index ? right : rf_round_as(output, right);
    *found = rf_element_at(&exam->found, entry);
    *found = index ? *found : rf_round_as(output, *found);
    if (rf_are_alike(expected, *found))
        return RF_MARK_EQUAL;
    const double last_places =
        threshold > 0 ? RF_NEGLIGIBLE_ULPS * rf_spacing_at(output, expected) : 0;
    return fabs(*found - expected) <= fmax(threshold, rf_is_finite(expected) ? last_places : 0)
               ? RF_MARK_NEAR
               : RF_MARK_OFF;
}

static void note(rf_region *region, int64_t entry, int64_t row, int64_t col, double found) {
    if (region->count++ == 0) {
        region->first = entry;
        region->first_col = col;
        region->value = found;
    }
    region->uniform &= rf_are_alike(found, region->value);
    region->last = entry;
    region->first_col = rf_min(region->first_col, col);
    region->last_col = rf_max(region->last_col, col);
    region->above += col > row;
    region->below += col < row;
}

/* The list keeps every `gap`-th entry, and the gap doubles whenever it is full. */
rf_status rf_find_region(const rf_examination *exam, double threshold, rf_region *region,
                         int64_t *entries, int *count) {
    const rf_checker *checker = exam->checker;
    const int64_t cols = checker->cols, first_row = checker->subject.first / cols;
    uint8_t *map = checker->options->map;
    *region = (rf_region){threshold, .uniform = true};
    *count = 0;
    for (int64_t row = first_row, gap = 1; row < first_row + exam->right.rows; row++) {
        const int64_t before = region->count;
        for (int64_t col = 0, entry = row * cols; col < cols; col++, entry++) {
            double found;
            const rf_mark kind = mark_of(exam, threshold, entry, &found);
            RF_TRY(rf_progress_poll_at(checker->context, entry));
            if (map)
                map[entry] = (uint8_t)kind;
            if (kind != RF_MARK_OFF)
                continue;
            if (region->count % gap == 0 && *count == RF_MOST_EXAMINED) {
                for (int n = *count = 0; n < RF_MOST_EXAMINED; n += 2)
                    entries[(*count)++] = entries[n];
                gap *= 2;
            }
            /* Each is some way into its gap, or a power of two might pick one column alone. */
            if (region->count % gap == 0)
                entries[(*count)++] = entry;
            else if (region->count % gap <=
                     (int64_t)((uint64_t)*count * 0x9e3779b1U % (uint64_t)gap))
                entries[*count - 1] = entry;
            note(region, entry, row, col, found);
        }
        region->rows += region->count > before;
    }
    return RF_OK;
}

static rf_phrase say_span(const char *noun, int64_t first, int64_t last) {
    if (first == last)
        return rf_say("%s %" PRId64, noun, first);
    return rf_say("%s %" PRId64 " to %" PRId64,
                  strcmp(noun, "entry") ? rf_say("%ss", noun).text : "entries", first, last);
}

/* An empty phrase if the errors are all over. */
static rf_phrase say_where(const rf_checker *checker, const rf_region *region, const char **cause) {
    const int64_t rows = checker->rows, cols = checker->cols, size = rows * cols;
    const int64_t first_row = region->first / cols, last_row = region->last / cols;
    const bool all_rows = first_row == 0 && last_row == rows - 1;
    const bool all_cols = region->first_col == 0 && region->last_col == cols - 1;
    const bool filled =
        2 * region->count > (last_row - first_row + 1) * (region->last_col - region->first_col + 1);
    *cause = "region";
    if (rows > 2 && rows == cols && region->above + region->below == 0 && region->count > 1)
        return rf_say("the diagonal");
    /* A triangle runs the whole length of the diagonal. */
    const int64_t side = rf_min(rows, cols) - 2;
    if (side > 1 && (region->above == 0 || region->below == 0) && first_row <= 1 &&
        region->first_col <= 1 && last_row >= side && region->last_col >= side &&
        4 * region->count > side * side) {
        *cause = "triangle";
        return rf_say("the %s triangle", region->above ? "upper" : "lower");
    }
    *cause = filled ? *cause : "scattered";
    if (all_rows && all_cols)
        return 2 * region->count > size ? rf_say("%s", "")
                                        : rf_say("%" PRId64 " scattered entries", region->count);
    const rf_phrase down = say_span("row", first_row, last_row);
    const rf_phrase along =
        say_span(rows == 1 ? "entry" : "column", region->first_col, region->last_col);
    const rf_phrase box = all_rows   ? along
                          : all_cols ? down
                                     : rf_say("%s, %s", down.text, along.text);
    return filled ? box : rf_say("%" PRId64 " entries within %s", region->count, box.text);
}

void rf_explain_region(const rf_examination *exam, const rf_region *region, int64_t first_wrong,
                       rf_diagnosis *diagnosis) {
    const rf_checker *checker = exam->checker;
    const char *cause;
    if (region->count == 0)
        return;
    const rf_phrase where = say_where(checker, region, &cause);
    if (strcmp(cause, "scattered") == 0) {
        if (*diagnosis->cause)
            return;
        cause = "region";
    }
    const rf_phrase value = rf_say_number(region->value, diagnosis->precision);
    const bool uniform =
        region->uniform && (region->count > 2 || region->value == 0 || rf_is_nan(region->value));
    if (!*where.text) {
        if (uniform)
            rf_add_explanation(diagnosis, rf_is_nan(region->value) ? "NaN" : "unwritten",
                               rf_is_nan(region->value)
                                   ? rf_say("the entries are NaN")
                                   : rf_say("the entries are all %s", value.text));
        return;
    }
    if (strcmp(cause, "triangle") == 0)
        rf_add_explanation(diagnosis, cause, rf_say("only one triangle is right"));
    else if (region->last == checker->rows * checker->cols - 1 &&
             first_wrong >= (checker->rows > 1 ? checker->cols : 1))
        rf_add_explanation(diagnosis, uniform ? "unwritten" : cause,
                           checker->rows > 1
                               ? rf_say("right up to row %" PRId64, first_wrong / checker->cols - 1)
                               : rf_say("right up to %s %" PRId64,
                                        *checker->part ? checker->part : "entry", first_wrong - 1));
    if (!uniform)
        rf_add_explanation(diagnosis, cause, rf_say("the errors lie in %s", where.text));
    else if (rf_is_nan(region->value))
        rf_add_explanation(diagnosis, "NaN", rf_say("there is NaN in %s", where.text));
    else
        rf_add_explanation(
            diagnosis, "unwritten",
            rf_say("there is %s in %s, as if nothing was written there", value.text, where.text));
}
