/* Hypotheses of a narrower type than was said, and of formulas that cancel. */
#include <stdlib.h>

#include "check/examine.h"

static const struct {
    const char *name;
    rf_type type;
    rf_product_type as_products;
} NARROW[] = {{"f32", RF_F32, RF_IN_SUMS_TYPE},
              {"TF32", 0, RF_IN_TF32},
              {"f16", RF_F16, RF_IN_F16},
              {"bf16", RF_BF16, RF_IN_BF16}};

enum { NARROW_COUNT = sizeof NARROW / sizeof *NARROW };

static rf_float_format format_at(int n) {
    return NARROW[n].type ? rf_float_format_of(NARROW[n].type)
                          : rf_format_of_products(NARROW[n].as_products);
}

/* ---- Narrow inputs and products ---- */

typedef enum narrowing { NEAREST, TIES_AWAY, TRUNCATED, PRODUCTS_TOO, NARROWINGS } narrowing;

static double narrowed(rf_float_format format, narrowing how, double x) {
    const double spacing = rf_spacing_at(format, x);
    if (how == TIES_AWAY || how == TRUNCATED)
        return (how == TRUNCATED ? trunc(x / spacing) : round(x / spacing)) * spacing;
    return rf_round_as(format, x);
}

static double sum_of(const rf_model *model, const rf_examined *it, rf_summand summand,
                     rf_means means, rf_float_format format, narrowing how) {
    double sum = 0;
    for (int64_t k = 0; k < it->count; k++) {
        const rf_factors factors =
            rf_factors_of(model, summand, narrowed(format, how, it->x[k]) - means.x,
                          narrowed(format, how, it->y[k]) - means.y);
        const double term = how == PRODUCTS_TOO
                                ? rf_round_as(format, rf_round_as(format, factors.first) *
                                                          rf_round_as(format, factors.second))
                                : factors.first * factors.second;
        sum = model->greatest ? fmax(sum, term) : sum + term;
    }
    return sum;
}

/* The formula in f64, on narrowed elements. */
static double evaluate(const rf_model *model, const rf_examined *it, rf_float_format format,
                       narrowing how) {
    const double count = (double)it->count;
    rf_means means = {0, 0};
    if (model->centred)
        means = (rf_means){sum_of(model, it, RF_X, means, format, how) / count,
                           sum_of(model, it, RF_Y, means, format, how) / count};
    double value = sum_of(model, it, model->summand, means, format, how);
    if (model->divisor == RF_BY_NORMS)
        value /= sqrt(sum_of(model, it, RF_X_SQUARED, means, format, how)) *
                 sqrt(sum_of(model, it, RF_Y_SQUARED, means, format, how));
    else if (model->divisor != RF_BY_NOTHING)
        value /= model->divisor == RF_BY_COUNT ? count - (double)model->ddof
                                               : sum_of(model, it, RF_Y, means, format, how);
    return model->root ? sqrt(value) : model->complement ? 1 - value : value;
}

static rf_status try_narrow_inputs(rf_examination *exam, int narrow) {
    /* Tensor cores truncate as they add, which a likely error in f32 does not allow for. */
    const double tensor_slack = 1 + sqrt((double)exam->entries[0].count) / 4;
    const rf_model *model = exam->model;
    const bool multiplies = model->summand == RF_X_TIMES_Y;
    double predictions[RF_MOST_EXAMINED];
    for (narrowing how = NEAREST; how < (rf_multiplies(model->summand) ? NARROWINGS : PRODUCTS_TOO);
         how++) {
        int n = 0;
        for (; n < exam->count; n++) {
            RF_TRY(rf_progress_poll(exam->checker->context));
            predictions[n] = evaluate(model, &exam->entries[n], format_at(narrow), how);
            if (!rf_predicts(&exam->entries[n], predictions[n], multiplies ? tensor_slack : 1))
                break;
        }
        /* f16 has the digits of TF32, which products in f32 are likelier to have had. */
        const double cost =
            3 + (how != NEAREST) + ((NARROW[narrow].as_products == RF_IN_TF32) != multiplies) / 2.0;
        if (n == exam->count)
            rf_consider(exam, predictions, multiplies ? tensor_slack : 1, cost, "narrow products",
                        multiplies || how == PRODUCTS_TOO
                            ? "as if multiplied in %s"
                            : "as if the inputs were first rounded to %s",
                        NARROW[narrow].name);
    }
    return RF_OK;
}

/* ---- Narrow sums and results ---- */

static bool all_are_held_by(const rf_examination *exam, rf_float_format format) {
    bool held = true;
    for (const rf_examined *it = exam->entries; it < exam->entries + exam->count; it++)
        held &= rf_are_alike(rf_round_as(format, it->found), it->found);
    return held;
}

static rf_status try_narrow_results(rf_examination *exam, int narrow) {
    const rf_float_format format = format_at(narrow);
    double predictions[RF_MOST_EXAMINED];
    if (!NARROW[narrow].type || !all_are_held_by(exam, format))
        return RF_OK;
    for (int n = 0; n < exam->count; n++)
        predictions[n] = rf_round_as(format, exam->entries[n].right);
    rf_consider(exam, predictions, 1, 3, "narrow result", "as if the result were rounded to %s",
                NARROW[narrow].name);
    rf_recipe recipe;
    bool found;
    RF_TRY(rf_find_recipe(exam, format, &recipe, &found));
    for (int n = 0; n < exam->count; n++)
        predictions[n] = exam->entries[n].found;
    /* Only the bits that the narrow type has could have disagreed. */
    double coarse = 0;
    for (int n = 0; n < exam->count; n++)
        coarse += log2(format.unit / exam->model->output.unit) *
                  !rf_are_whole(exam->entries[n].found, exam->entries[n].right) / 2;
    if (found)
        rf_consider(exam, predictions, 1, 9 + coarse, "narrow sums",
                    "as if summed in %s: %s gives these bits", NARROW[narrow].name,
                    rf_say_recipe(&recipe).text);
    return RF_OK;
}

rf_status rf_suspect_precision(rf_examination *exam) {
    const rf_model *model = exam->model;
    for (int narrow = 0; narrow < NARROW_COUNT && model->action != RF_LOCATES; narrow++) {
        if (format_at(narrow).unit <= model->sums.unit)
            continue;
        if (format_at(narrow).unit > model->output.unit)
            RF_TRY(try_narrow_results(exam, narrow));
        if (exam->has_terms && model->action == RF_ADDS &&
            format_at(narrow).unit > model->inputs.unit)
            RF_TRY(try_narrow_inputs(exam, narrow));
    }
    return RF_OK;
}

/* ---- Claims by size ---- */

/* The variance as the mean square less the squared mean, and a distance as two squared norms less
 * twice the dot product, err on the scale of those parts. */
static rf_status fits_cancellation(const rf_examination *exam, const rf_examined *it, bool *fits) {
    /* Among so few entries, one may be small beside its parts by chance. */
    const double least_loss = exam->count > 2 ? 4 : 1024;
    rf_model parts = *exam->model;
    parts.summand = RF_X_SQUARED;
    parts.centred = parts.root = false;
    rf_examined other = *it;
    other.x = it->y;
    rf_allowance of_x, of_y = {0};
    RF_TRY(rf_allow_under(exam, &parts, it, &of_x));
    if (exam->model->summand == RF_GAP_SQUARED)
        RF_TRY(rf_allow_under(exam, &parts, &other, &of_y));
    const bool root = exam->model->root;
    const double right = root ? it->right * it->right : it->right;
    const double found = !root ? it->found : rf_is_nan(it->found) ? 0 : it->found * it->found;
    *fits = it->count > 1 && fabs(found - right) <= 4 * (of_x.likely + of_y.likely) &&
            (of_x.typical + of_y.typical) * (double)it->count > least_loss * right;
    return RF_OK;
}

static rf_status all_fit(const rf_examination *exam, const rf_model *model, bool *fit) {
    *fit = true;
    for (const rf_examined *it = exam->entries; *fit && it < exam->entries + exam->count; it++) {
        rf_allowance allowed;
        if (!model) {
            RF_TRY(fits_cancellation(exam, it, fit));
            continue;
        }
        RF_TRY(rf_allow_under(exam, model, it, &allowed));
        *fit = fabs(it->found - it->right) <= allowed.likely ||
               (allowed.may_overflow && isinf(it->found));
    }
    return RF_OK;
}

rf_status rf_suspect_by_size(rf_examination *exam) {
    const rf_model *model = exam->model;
    bool fit = false;
    if (!exam->has_terms || model->action != RF_ADDS)
        return RF_OK;
    const bool spread = model->centred && model->divisor == RF_BY_COUNT;
    if (spread || model->summand == RF_GAP_SQUARED)
        RF_TRY(all_fit(exam, NULL, &fit));
    if (fit)
        exam->best = (rf_hypothesis){
            1, "cancellation",
            rf_say("the differences are of the size that cancellation gives in %s",
                   spread ? "a one-pass variance, the mean square less the squared mean"
                          : "distances from dot products, |a|^2 + |b|^2 - 2 a.b")};
    for (int narrow = 0; narrow < NARROW_COUNT && !fit; narrow++) {
        rf_model other = *model;
        const rf_float_format format = other.inputs = format_at(narrow);
        const bool telling = format.unit == model->output.unit ||
                             rf_round_as(format, exam->entries->right) != exam->entries->right;
        const bool sums = NARROW[narrow].type && telling && all_are_held_by(exam, format);
        const bool products = !NARROW[narrow].type && model->summand == RF_X_TIMES_Y &&
                              model->divisor == RF_BY_NOTHING;
        if (format.unit <= model->sums.unit || format.unit < model->output.unit ||
            !(sums || (products && format.unit > model->output.unit)))
            continue;
        *(sums ? &other.sums : &other.products) = format;
        other.truncates = !sums;
        other.output = sums ? format : other.output;
        RF_TRY(all_fit(exam, &other, &fit));
        if (fit)
            exam->best = (rf_hypothesis){
                1, sums ? "narrow sums" : "narrow products",
                rf_say(sums ? "as if summed in %s: that type holds the values, and errs as much"
                            : "the differences are of the size that products in %s give",
                       NARROW[narrow].name)};
    }
    return RF_OK;
}
