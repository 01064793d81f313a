/* Hypotheses that each entry is made from a right one: its own, by a slip in the formula, or
 * another, by a slip in the indexing. */
#include "check/examine.h"

/* Considers a hypothesis whose prediction for the entry `it` is an expression. */
#define TRY(prediction, slack, cost, cause, ...)                                                   \
    do {                                                                                           \
        double predictions[RF_MOST_EXAMINED];                                                      \
        for (const rf_examined *it = exam->entries; it < exam->entries + exam->count; it++)        \
            predictions[it - exam->entries] = (prediction);                                        \
        rf_consider(exam, predictions, slack, cost, cause, __VA_ARGS__);                           \
    } while (0)

/* ---- The formula ---- */

/* The factor that a divisor of `theirs` in place of `ours` gives. */
static double misdivided(const rf_model *model, const rf_examined *it, double ours, double theirs) {
    return it->right * (model->root ? sqrt(ours / theirs) : ours / theirs);
}

static void suspect_divisor(rf_examination *exam) {
    const rf_model *model = exam->model;
    const bool divides = model->divisor == RF_BY_COUNT;
    const double slack = 1 + divides * (double)exam->checker->depth;
#define COUNT ((double)it->count)
#define OURS (divides ? COUNT - (double)model->ddof : 1)
    TRY(misdivided(model, it, OURS, divides ? 1 : COUNT), slack, 3, "divisor",
        divides ? "the sum is not divided by the count" : "the sum is divided by the count");
    for (int less = -1; divides && less <= 1; less++)
        TRY(misdivided(model, it, OURS, COUNT - less), 2, 3, "divisor", "it is divided by n%s",
            less == 0  ? ""
            : less < 0 ? " + 1"
                       : " - 1");
    /* This is read off the first entry, which so counts for nothing. */
    const rf_examined *first = exam->entries;
    const double ratio = pow(first->right / first->found, 1 + model->root);
    const double theirs = round(ratio * (double)(first->count - model->ddof));
    if (divides && !exam->overrules && theirs >= 1 && rf_is_finite(theirs))
        TRY(it == first ? rf_nan() : misdivided(model, it, OURS, theirs), 2 + 2 / ratio, 4,
            "divisor", "it is divided by %.0f, where there are %" PRId64 " terms", theirs,
            first->count);
#undef OURS
#undef COUNT
}

static double extreme_of(const rf_model *model, const rf_examined *it, bool greatest,
                         bool by_size) {
    int64_t best = 0;
    for (int64_t k = 1; k < it->count; k++) {
        const double lead = by_size ? fabs(it->x[k]) - fabs(it->x[best]) : it->x[k] - it->x[best];
        best = (greatest ? lead > 0 : lead < 0) ? k : best;
    }
    return model->action == RF_LOCATES ? (double)best : by_size ? fabs(it->x[best]) : it->x[best];
}

static void suspect_choice(rf_examination *exam) {
    const rf_model *model = exam->model;
    const bool greatest = model->greatest;
    if (model->action == RF_CHOOSES)
        TRY(it->found == 0 || fabs(it->found) == model->output.least_normal
                ? (greatest ? fmax : fmin)(it->right, it->found)
                : it->right,
            1, 0, "initial value", "the running %s starts at 0, or at the least positive number",
            greatest ? "maximum" : "minimum");
    if (!exam->has_terms || exam->checker->subject.operands.members)
        return;
    TRY(extreme_of(model, it, !greatest, false), 1, 2, "formula", "it is the %s",
        greatest ? "least" : "greatest");
    TRY(extreme_of(model, it, greatest, true), 1, 3, "formula",
        "the elements are compared by their size");
}

static void suspect_indices(rf_examination *exam) {
    TRY(it->right + 1, 1, 1, "shifted indices", "the indices are one too high");
    TRY(it->right - 1, 1, 1, "shifted indices", "the indices are one too low");
    for (int64_t block = 2; block < exam->checker->depth; block *= 2)
        TRY(fmod(it->right, (double)block), 1, 5, "shifted indices",
            "the indices count from the start of a block of %" PRId64, block);
}

static void suspect_formula(rf_examination *exam) {
    const rf_model *model = exam->model;
    const rf_examined *first = exam->entries;
    const double factor = first->found / first->right, offset = first->found - first->right;
    TRY(-it->right, 1, 1, "sign", "the sign is flipped");
    TRY(fabs(it->right), 1, 3, "sign", "the sign is lost");
    TRY(2 * it->right, 2, 1, "scale", "the entries are twice what they should be");
    if (model->root)
        TRY(it->right * it->right, 1 + 4 * fabs(first->right), 2, "formula",
            "the square root is not taken");
    else
        TRY(sqrt(fabs(it->right)), 1 + 1 / sqrt(fabs(first->right)), 3, "formula",
            "a square root is taken");
    if (model->divisor == RF_BY_NORMS)
        TRY(1 - it->right, 1, 2, "formula", "it is 1 less what it should be");
    if (model->action == RF_ADDS)
        suspect_divisor(exam);
    /* These two are read off the first entry, which so counts for nothing. Drift looks like both.
     */
    if (exam->overrules)
        return;
    if (rf_is_finite(factor) && factor != 0)
        TRY(it == first ? rf_nan() : it->right * factor, (1 + fabs(factor)) * 2, 5, "scale",
            "the entries are %.6g times what they should be", factor);
    if (rf_is_finite(offset))
        TRY(it == first ? rf_nan() : it->right + offset, 3, 5, "offset",
            "the entries are off by a constant, %.6g: does the sum start at 0?", offset);
}

/* ---- The indexing ---- */

/* The right value of an entry, or NaN beyond the result. */
static double right_at(const rf_examination *exam, int64_t entry) {
    const rf_matrix *right = &exam->right;
    return entry >= 0 && entry < right->rows * right->cols ? rf_element_at(right, entry) : rf_nan();
}

static rf_phrase say_repeats(int64_t period, const char *one, const char *several) {
    return period == 1 ? rf_say("the first %s comes over and over", one)
                       : rf_say("the first %" PRId64 " %s come over and over", period, several);
}

static void suspect_indexing(rf_examination *exam) {
    enum { SLACK = 8 }; /* the other entry's likely error is not known */
    const int64_t rows = exam->checker->rows, cols = exam->checker->cols, size = rows * cols;
    const char *part = exam->checker->part, *items = rows > 1 || !*part ? "entrie" : part;
    for (int64_t by = -2; by <= 2; by += by == -1 ? 2 : 1) {
        const char *amount = by * by == 1 ? "one" : "two",
                   *holds = by > 0 ? "a later" : "an earlier";
        const double cost = 2 + (double)(by * by) / 2;
        TRY(right_at(exam, it->entry + by), SLACK, cost, "shifted entries",
            "%ss are shifted by %s: each has %s one's value",
            rows > 1 && cols > 1 ? "column" : items, amount, holds);
        if (rows > 1)
            TRY(right_at(exam, it->entry + by * cols), SLACK, cost, "shifted entries",
                "rows are shifted by %s: each has %s one's values", amount, holds);
    }
    TRY(right_at(exam, size - 1 - it->entry), SLACK, 4, "shifted entries",
        "the entries are in reverse order");
    if (rows > 1)
        TRY(right_at(exam, it->entry % rows * cols + it->entry / rows), SLACK, 2, "transposed",
            "it is transposed, or in column-major order");
    for (int64_t period = 1; period < rf_max(rows, cols); period *= 2) {
        const double cost = 4 + 2 * (period > 1);
        if (period < rows)
            TRY(right_at(exam, it->entry % (period * cols)), SLACK, cost, "repeated entries", "%s",
                say_repeats(period, "row", "rows").text);
        if (period < cols)
            TRY(right_at(exam, it->entry / cols * cols + it->entry % cols % period), SLACK, cost,
                "repeated entries", "%s",
                say_repeats(period, rows > 1 ? "column" : "entry", rows > 1 ? "columns" : "entries")
                    .text);
    }
}

/* What the program had at the end of the segment before an entry's, in row-major order. */
static double found_before(const rf_examination *exam, const rf_examined *it) {
    const int64_t entry = it->entry - it->count - exam->checker->subject.operands.exclusive;
    return entry >= 0 ? rf_element_at(&exam->found, entry) : 0;
}

static void suspect_prefixes(rf_examination *exam) {
    const rf_operands *of = &exam->checker->subject.operands;
    if (of->exclusive)
        TRY(right_at(exam, it->entry + of->inner), 2, 1, "doubled terms",
            "it is inclusive: each element is in its own sum");
    else if (exam->has_terms)
        TRY(it->right - (it->count ? it->x[it->count - 1] : 0), 2, 1, "lost terms",
            "it is exclusive: each sum is missing its last element");
    if (of->inner == 1)
        TRY(it->right + found_before(exam, it), 8, 2, "initial value",
            "the sum does not start again, but runs on from the one before");
}

void rf_suspect_values(rf_examination *exam) {
    const rf_action action = exam->model->action;
    if (action == RF_CHOOSES || action == RF_LOCATES)
        suspect_choice(exam);
    if (action == RF_LOCATES)
        suspect_indices(exam);
    else
        suspect_formula(exam);
    if (exam->model->running)
        suspect_prefixes(exam);
    if (exam->right.rows == exam->checker->rows)
        suspect_indexing(exam);
}
