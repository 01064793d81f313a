/* The likely error of an entry: that of its sums, carried through the rest of its formula. Both C
 * and CUDA compile this. */
#ifndef RF_CHECK_LIKELY_H
#define RF_CHECK_LIKELY_H

#include "check/sums.h"
#include "check/terms.h"

#ifdef __CUDA_ARCH__
typedef void *rf_listening;
#define RF_IS_CALLED_OFF(context, step) ((void)(context), false)
#else
#include "core/context.h"
/* The host reads terms only in tasks, and stops if the call is cancelled. */
typedef rf_context *rf_listening;
#define RF_IS_CALLED_OFF(context, step) rf_interrupted_at(context, step)
#endif

enum {
    RF_DIVISION_ROUNDINGS = 3, /* converting the count, taking its reciprocal, and multiplying */
    RF_ROOT_ROUNDINGS = 3,     /* a root taken as x times its reciprocal root */
    RF_SCALING_ROUNDINGS = 6,  /* for each of two rows a root, a reciprocal and a product */
    RF_FILL_ROUNDINGS = 3,     /* converting the step and the index, and their product */
    /* Three in (1 + n) / (1 + d) move its logarithm by 3 u, which is at most 3 u of a weight. A
       logarithm good to one place counts as two; then come the sum and the product. */
    RF_WEIGHT_ROUNDINGS = 7
};

/* Both are on the result's scale. Rounding the result itself comes on top. */
typedef struct rf_allowance {
    double likely;
    double typical;    /* the mean size of the nonzero terms */
    bool may_overflow; /* ordinary code may give infinity or NaN, where rowfold does not */
} rf_allowance;

/* One of a formula's sums. */
typedef struct rf_judged_sum {
    double value, likely, typical, largest, largest_shift;
    int64_t places; /* but for NaN that is skipped */
    bool may_overflow, saw_nan, saw_infinity;
} rf_judged_sum;

typedef struct rf_entry_view {
    rf_listening context;
    const rf_model *model;
    const rf_entry_terms *terms;
} rf_entry_view;

RF_INLINE bool rf_are_finite(const rf_term_reader *reader) {
    return rf_is_finite(reader->x) && rf_is_finite(reader->y);
}

/* Code may divide each term before adding it, which gives the terms other last bits. */
RF_COLD double rf_find_drift(rf_entry_view entry, rf_summand summand, rf_means means,
                             const rf_sum_survey *survey, double divisor) {
    const rf_model *model = entry.model;
    const double factor = divisor * rf_scale_for(divisor);
    const bool divides = rf_is_finite(factor) && fabs(factor) > 1;
    rf_drift plain, divided;
    memset(&plain, 0, sizeof plain);
    divided = plain;
    rf_drift_up_to(&plain, model, model->running ? 0 : rf_peak_of(survey));
    rf_drift_up_to(&divided, model, rf_peak_of(survey) / factor);
    double sum = 0;
    rf_term_reader reader = rf_read_terms(entry.terms, model->centred);
    for (int64_t step = 0; rf_next_term(entry.terms, &reader); step++) {
        if (RF_IS_CALLED_OFF(entry.context, step))
            break;
        if (!rf_are_finite(&reader))
            continue;
        const double term =
            rf_summand_of(model, summand, means, reader.x, reader.y) * survey->scale;
        if (model->running)
            rf_drift_up_to(&plain, model, sum += term);
        rf_drift_by(&plain, term);
        if (divides)
            rf_drift_by(&divided, term / factor);
    }
    return fmax(rf_drift_range(&plain), divides ? rf_drift_range(&divided) * fabs(factor) : 0);
}

/* `divisor` is what the sum is divided by: 0 for the count of its places. */
RF_COLD rf_judged_sum rf_judge_sum(rf_entry_view entry, rf_summand summand, rf_means means,
                                   double divisor) {
    const rf_model *model = entry.model;
    rf_sum_survey survey;
    rf_judged_sum sum;
    memset(&survey, 0, sizeof survey);
    memset(&sum, 0, sizeof sum);
    sum.places = entry.terms->count;
    rf_term_reader reader = rf_read_terms(entry.terms, model->centred);
    for (int64_t step = 0; rf_next_term(entry.terms, &reader); step++) {
        if (RF_IS_CALLED_OFF(entry.context, step))
            return sum;
        if (rf_are_finite(&reader))
            rf_survey_term(&survey, model, summand, means, reader.k, reader.x, reader.y);
        else if (model->skip_nan && rf_is_nan(reader.x))
            sum.places--;
        else if (rf_is_nan(reader.x) || rf_is_nan(reader.y))
            sum.saw_nan = true;
        else
            sum.saw_infinity = true;
    }
    sum.likely = rf_likely_error_of_sum(&survey, model, summand, 0, 0);
    sum.largest_shift = survey.largest_shift;
    if (survey.count == 0)
        return sum;
    divisor = divisor == 0 ? (double)sum.places : divisor;
    const bool scaled = model->divisor == RF_BY_NORMS && summand == RF_X_TIMES_Y;
    const int roundings = rf_roundings_in(model, summand) + (scaled ? 2 : divisor != 1);
    if (summand == RF_METRICS_TERM && rf_traits(model->metric).counts)
        survey.fractional = false;
    survey.fractional = survey.fractional || model->centred || model->divisor >= RF_BY_WEIGHTS;
    const double drift =
        model->greatest ? 0 : rf_find_drift(entry, summand, means, &survey, divisor);
    sum.value = survey.sum / survey.scale;
    sum.likely = rf_likely_error_of_sum(&survey, model, summand, roundings, drift);
    sum.typical = survey.size / (double)survey.count / survey.scale;
    sum.largest = survey.largest / survey.scale;
    sum.may_overflow = !(survey.size / survey.scale + sum.likely < model->sums.largest) ||
                       !rf_is_finite(survey.shift) ||
                       (model->products.unit > 0 && sum.largest > model->products.largest);
    return sum;
}

/* ---- The steps around the sums ---- */

/* The root r of a sum that is off by E lies between sqrt(r^2 - E), or 0, and sqrt(r^2 + E). A term
 * t moves it by about t / (2 r). */
RF_INLINE rf_allowance rf_allow_root(rf_allowance sum, double square, double u) {
    const double root = sqrt(square), error = sqrt(sum.likely), above = hypot(root, error);
    const double down =
        error < root ? sum.likely / (root + sqrt(root - error) * sqrt(root + error)) : root;
    const double up = error > 0 ? error * (error / (root + above)) : 0;
    sum.likely = rf_is_finite(error) ? fmax(down, up) + RF_ROOT_ROUNDINGS * u * above : error;
    sum.typical = root > 0 ? sum.typical / (2 * root) : 0;
    return sum;
}

/* What is known of the means of a centred formula. */
typedef struct rf_centring_error {
    rf_means means, errors;
    bool may_overflow;
} rf_centring_error;

RF_INLINE rf_centring_error rf_judge_means(rf_entry_view entry) {
    rf_centring_error found = {{0, 0}, {0, 0}, false};
    const rf_means none = found.means;
    for (int side = 0; entry.model->centred && side <= (entry.terms->b != NULL); side++) {
        const rf_judged_sum sum = rf_judge_sum(entry, side ? RF_Y : RF_X, none, 0);
        const double n = fmax((double)sum.places, 1.0), mean = sum.value / n;
        *(side ? &found.means.y : &found.means.x) = mean;
        *(side ? &found.errors.y : &found.errors.x) =
            sum.likely / n + RF_DIVISION_ROUNDINGS * entry.model->sums.unit * fabs(mean);
        found.may_overflow = found.may_overflow || sum.may_overflow;
    }
    return found;
}

/* A divisor, and its relative error. From 1 on, it may have been lost altogether. */
typedef struct rf_judged_divisor {
    double value, slack;
} rf_judged_divisor;

/* Squares about a mean that is off by e add up to n e^2 more than they should. */
RF_INLINE rf_judged_divisor rf_judge_norms(rf_entry_view entry, const rf_centring_error *centring) {
    const rf_judged_sum x = rf_judge_sum(entry, RF_X_SQUARED, centring->means, 1);
    const rf_judged_sum y = rf_judge_sum(entry, RF_Y_SQUARED, centring->means, 1);
    const rf_float_format format = entry.model->sums;
    const rf_means e = centring->errors;
    const double n = (double)x.places, scale = sqrt(x.value) * sqrt(y.value);
    if (scale == 0 && x.value + x.likely > 0 && y.value + y.likely > 0) {
        const rf_judged_divisor vanished = {1, 1};
        return vanished;
    }
    const double lost = (x.likely + n * e.x * e.x) / x.value +
                        (y.likely + n * e.y * e.y) / y.value +
                        rf_spacing_at(format, 0) / scale / scale;
    const bool lost_range = x.may_overflow || y.may_overflow || 4 * scale > format.largest / scale;
    /* 1 / sqrt(1 - lost) - 1, written so that it does not cancel. */
    const double kept = sqrt(1 - lost), growth = lost / (kept * (1 + kept));
    const rf_judged_divisor norms = {
        scale, lost < 1 && !lost_range ? growth + RF_SCALING_ROUNDINGS * format.unit : 1};
    return norms;
}

/* A running mean (Welford's) is rounded as it goes. Each squared deviation then moves by twice the
 * deviation times the mean's error so far, and those mostly cancel. */
RF_INLINE double rf_centring_cost(const rf_model *model, const rf_centring_error *centring,
                                  const rf_judged_sum *sum) {
    const double n = (double)sum->places, e = centring->errors.x;
    if (model->divisor == RF_BY_NORMS)
        return n * e * centring->errors.y;
    const double running = 4 * model->sums.unit * fabs(centring->means.x) + e / sqrt(n);
    return n * e * e + 2 * sqrt(n * sum->value) * running;
}

RF_COLD rf_allowance rf_allow_formula(rf_entry_view entry) {
    const rf_model *model = entry.model;
    const double u = model->sums.unit;
    const rf_centring_error centring = rf_judge_means(entry);
    rf_judged_divisor divisor = {model->divisor == RF_BY_COUNT ? 0.0 : 1.0, 0};
    if (model->divisor == RF_BY_NORMS)
        divisor = rf_judge_norms(entry, &centring);
    if (model->divisor == RF_BY_WEIGHTS) {
        const rf_judged_sum weights = rf_judge_sum(entry, RF_Y, centring.means, 1);
        const double lost = weights.likely / fabs(weights.value);
        divisor.value = weights.value;
        divisor.slack = lost < 0.5 && !weights.may_overflow ? lost / (1 - lost) : 1;
    }
    const rf_judged_sum sum = rf_judge_sum(entry, model->summand, centring.means, divisor.value);
    rf_allowance allowed = {0, 0, sum.may_overflow || centring.may_overflow};
    if (model->divisor == RF_BY_COUNT)
        divisor.value = (double)rf_max(sum.places - model->ddof, 0);
    /* Where rowfold gives NaN for an infinite element of two rows, plain code may give infinity. */
    if (sum.saw_nan || sum.saw_infinity || divisor.value == 0) {
        allowed.may_overflow =
            !sum.saw_nan && divisor.value != 0 && (sum.may_overflow || entry.terms->b != NULL);
        return allowed;
    }
    if (model->greatest) {
        allowed.likely = u * sum.largest + sum.largest_shift;
        allowed.typical = sum.largest;
        return allowed;
    }
    const double by = fabs(divisor.value), value = fabs(sum.value) / by;
    allowed.likely =
        (sum.likely + (model->centred ? rf_centring_cost(model, &centring, &sum) : 0)) / by;
    allowed.typical = sum.typical / by;
    if (model->divisor != RF_BY_NOTHING)
        allowed.likely += (divisor.slack + RF_DIVISION_ROUNDINGS * u) * (value + allowed.likely) +
                          (double)sum.places * rf_spacing_at(model->sums, 0);
    if (model->root)
        allowed = rf_allow_root(allowed, value, u);
    if (model->complement)
        allowed.likely += 2 * model->output.unit;
    if (!(divisor.slack < 1) || rf_is_nan(allowed.likely)) {
        allowed.likely = rf_infinity();
        allowed.may_overflow = true;
    }
    allowed.typical = rf_is_finite(allowed.typical) ? allowed.typical : 0;
    return allowed;
}

/* ---- Formulas that read no terms ---- */

/* Counts are whole, so only those beyond 1 / u can round. A share may be taken as 1 less a
 * quotient, which errs on the scale of 1. One bit moves it by at least 1 / bits. */
RF_INLINE rf_allowance rf_allow_bits(const rf_model *model, double result, int64_t cols) {
    const rf_metric_traits traits = rf_traits(model->metric);
    const double u = model->sums.unit, bits = fmax((double)cols * (traits.packed ? 8 : 1), 1.0);
    const double counting = bits * u > 1 ? bits * u : 0;
    const bool share = traits.last_step == RF_STEP_SHARE;
    const rf_allowance allowed = {share ? 2 * counting + (RF_DIVISION_ROUNDINGS + 1) * u
                                        : counting * result,
                                  share ? 1 / bits : 1, false};
    return allowed;
}

/* A step that underflows when it is converted is off by that much for each of its multiples. */
RF_INLINE rf_allowance rf_allow_fill(const rf_model *model, const rf_fill_job *job, int64_t entry) {
    const int64_t row = entry / job->cols, col = entry % job->cols;
    const double parts[] = {job->start, job->step * (double)col, job->row_step * (double)row};
    const double size = fabs(parts[0]) + fabs(parts[1]) + fabs(parts[2]), u = model->sums.unit;
    const double n = (parts[0] != 0) + (parts[1] != 0) + (parts[2] != 0);
    const bool whole = rf_are_whole(job->start, job->step) && rf_are_whole(job->row_step, 0);
    rf_allowance allowed = {rf_worst_error(u, n, RF_FILL_ROUNDINGS, size) +
                                (double)(row + col + 1) * rf_spacing_at(model->sums, 0),
                            size / fmax(n, 1.0), !(size < model->sums.largest)};
    if (whole && size * u <= 1)
        allowed.likely = 0;
    return allowed;
}

#endif
