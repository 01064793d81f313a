/* The likely error of a sum: what ordinary evaluation stays within. Both C and CUDA compile this.
 *
 * An addition that gives s errs by at most u |s|. Such errors mostly add like a random walk (Higham
 * and Mary, 2019), to about 0.4 u sqrt(V), where V is the sum of the squared partial sums of the
 * order that was used. The exception is drift, where the terms all round the same way. An
 * accumulator is a multiple of its own spacing, so what adding a term loses depends only on the
 * term and that spacing, and drift is found without running any order.
 *
 * docs/internals/check-bounds.md has the other parts, and what each was tried on. */
#ifndef RF_CHECK_SUMS_H
#define RF_CHECK_SUMS_H

#include "check/model.h"

enum {
    RF_WALK_MARGIN = 6,    /* times u sqrt(V): about 15 standard deviations */
    RF_DRIFT_MARGIN = 2,   /* an order may have reached a coarser spacing, or drifted twice */
    RF_PRODUCT_MARGIN = 5, /* times the products' u and the terms' norm: 6 standard deviations */
    RF_SURVEY_LANES = 8,   /* threads that stride see terms this far apart, or a multiple of it */
    RF_DRIFT_LEVELS = 3,   /* a loop spends most of its terms in its last three binades */
    RF_SHORTEST_LEAF = 128 /* in a tree, a loop may take this many terms, or the root of all */
};

/* ---- What a pass over the terms learns ---- */

/* Zero terms round nothing, and are left out. Sums are of the terms times `scale`, a power of two
 * that keeps their squares in range. */
typedef struct rf_sum_survey {
    double scale, sum, size, squares, largest;
    double path_squares, path_sum, path_size, lowest, highest; /* of the partial sums */
    double lanes[RF_SURVEY_LANES];
    double shift, largest_shift; /* what rounding the inputs would change; not scaled */
    int64_t count;
    int64_t vanished; /* products that underflow to zero even here */
    bool fractional;  /* the inputs of some term are not whole numbers */
} rf_sum_survey;

RF_INLINE double rf_scale_for(double term) {
    return 1 / fmin(fmax(rf_binade_of(term), 0x1p-1022), 0x1p1022);
}

RF_INLINE bool rf_are_whole(double x, double y) {
    return rf_nearest_whole(x) == x && rf_nearest_whole(y) == y;
}

/* Adds term k, of the finite elements x and y, and gives it, scaled. */
RF_INLINE double rf_survey_term(rf_sum_survey *survey, const rf_model *model, rf_summand summand,
                                rf_means means, int64_t k, double x, double y) {
    double term = rf_summand_of(model, summand, means, x, y);
    if (model->inputs.unit > 0) {
        const double change = rf_summand_of(model, summand, means, rf_round_as(model->inputs, x),
                                            rf_round_as(model->inputs, y)) -
                              term;
        survey->shift += change;
        survey->largest_shift = fmax(survey->largest_shift, fabs(change));
    }
    if (term == 0) {
        const rf_factors factors = rf_factors_of(model, summand, x - means.x, y - means.y);
        survey->vanished += factors.first != 0 && factors.second != 0;
        return 0;
    }
    if (survey->count++ == 0)
        survey->scale = rf_scale_for(term);
    survey->fractional = survey->fractional || !rf_are_whole(x, y);
    term *= survey->scale;
    const double sum = survey->sum += term, size = fabs(term);
    survey->size += size;
    survey->squares += term * term;
    survey->largest = size > survey->largest ? size : survey->largest;
    survey->path_squares += sum * sum;
    survey->path_sum += sum;
    survey->path_size += fabs(sum);
    survey->lowest = sum < survey->lowest ? sum : survey->lowest;
    survey->highest = sum > survey->highest ? sum : survey->highest;
    survey->lanes[k % RF_SURVEY_LANES] += term;
    return term;
}

/* ---- Drift ---- */

/* The running sum of what rounding each term to a spacing loses. Its range bounds the drift of any
 * run of the terms. A finer spacing contains a coarser one, so shorter loops lose no more. */
typedef struct rf_drift {
    double spacing, reciprocal;
    double lost[RF_DRIFT_LEVELS], least[RF_DRIFT_LEVELS], most[RF_DRIFT_LEVELS];
} rf_drift;

/* The largest partial sum of a loop in either direction, or of one of two threads. */
RF_INLINE double rf_peak_of(const rf_sum_survey *survey) {
    double peak = fmax(fmax(survey->highest, -survey->lowest),
                       fmax(survey->highest - survey->sum, survey->sum - survey->lowest));
    for (int lane = 0; lane < RF_SURVEY_LANES; lane++)
        peak = fmax(peak, fabs(survey->lanes[lane]) * RF_SURVEY_LANES / 2);
    return peak;
}

/* For an accumulator that reaches `peak`, unless it was already larger. */
RF_INLINE void rf_drift_up_to(rf_drift *drift, const rf_model *model, double peak) {
    const double spacing = rf_binade_of(peak) * 2 * model->sums.unit;
    if (spacing > drift->spacing) {
        drift->spacing = spacing;
        drift->reciprocal = 1 / spacing;
    }
}

RF_INLINE void rf_drift_by(rf_drift *drift, double term) {
    double steps = term * drift->reciprocal, spacing = drift->spacing;
    for (int level = 0; level < RF_DRIFT_LEVELS; level++) {
        const double lost = drift->lost[level] += (steps - rf_nearest_whole(steps)) * spacing;
        drift->least[level] = lost < drift->least[level] ? lost : drift->least[level];
        drift->most[level] = lost > drift->most[level] ? lost : drift->most[level];
        steps *= 2;
        spacing /= 2;
    }
}

RF_INLINE double rf_drift_range(const rf_drift *drift) {
    double range = 0;
    for (int level = 0; level < RF_DRIFT_LEVELS; level++)
        range = fmax(range, drift->most[level] - drift->least[level]);
    return range;
}

/* ---- The error ---- */

RF_INLINE double rf_longest_leaf(double n) {
    return fmax(RF_SHORTEST_LEAF, sqrt(n));
}

/* The share of a loop's V that a tree has: its leaves' loops, and one over what they give. */
RF_INLINE double rf_tree_share(double n) {
    return fmin(rf_longest_leaf(n) / n + 1 / sqrt(n), 1.0);
}

/* The mean V of n terms in a random order, with room for a walk that does not end at their sum. */
RF_INLINE double rf_shuffled_path(double n, double sum, double squares) {
    return n * (sum * sum / 3 + squares / 2);
}

RF_INLINE double rf_path_of(const rf_sum_survey *survey, rf_sum_order order) {
    const double n = (double)survey->count, sum = survey->sum;
    const double backward = (n + 1) * sum * sum - 2 * sum * survey->path_sum + survey->path_squares;
    const double loops = fmax(survey->path_squares, backward);
    if (order == RF_LOOP)
        return loops;
    /* Two threads each add n / 2 terms, and reach the sum of half of the lanes. */
    double lanes = 0;
    for (int lane = 0; lane < RF_SURVEY_LANES; lane++)
        lanes += survey->lanes[lane] * survey->lanes[lane];
    const double any = fmax(fmax(loops, lanes * n * RF_SURVEY_LANES / 12),
                            rf_shuffled_path(n, sum, survey->squares));
    /* The levels of a tree have sums that halve, but for what the terms' signs add. */
    const double levels = 4 * sum * sum + 2 * log2(n) * survey->squares;
    return order == RF_TREE ? fmin(any * rf_tree_share(n) + levels, any) : any;
}

/* What making the terms in a narrower format costs. Truncating both factors takes up to 4 u from
 * each term, always toward zero, and rounding the product one more. */
RF_INLINE double rf_product_error(double unit, double sum, double squares, double size) {
    return unit * fmin(RF_PRODUCT_MARGIN * sqrt(squares) + 4 * fabs(sum), 5 * size);
}

/* No order errs by more than (n - 1) u M, for any n, where M is the sum of the terms' sizes
 * (Jeannerod and Rump, 2013). Making the terms adds its roundings, and a little for their own
 * products. */
RF_INLINE double rf_worst_error(double unit, double n, int roundings, double size) {
    return (n - 1 + roundings) * unit * size * (1 + 2 * roundings * unit);
}

/* In the units of the terms. `drift` is scaled. */
RF_INLINE double rf_likely_error_of_sum(const rf_sum_survey *survey, const rf_model *model,
                                        rf_summand summand, int roundings, double drift) {
    const double unseen =
        fabs(survey->shift) + (double)survey->vanished * rf_spacing_at(model->sums, 0);
    if (survey->count == 0)
        return unseen;
    const double u = model->sums.unit, n = (double)survey->count, size = survey->size;
    if (model->order == RF_TREE)
        drift = fmin(drift, rf_longest_leaf(n) * u * size);
    const double walk =
        RF_WALK_MARGIN * u * sqrt(rf_path_of(survey, model->order) + roundings * survey->squares);
    double error = fmin(walk + roundings * u * fabs(survey->sum) + RF_DRIFT_MARGIN * drift,
                        rf_worst_error(u, n, roundings, size));
    /* A tensor core cuts each term to the accumulator's spacing, or to a half or quarter of it.
     * That loses under 1.2 u of the accumulator on average, and parts of the depth may start from
     * 0. */
    if (model->truncates && summand == RF_X_TIMES_Y)
        error += 1.5 * u * fmax(survey->path_size, n * sqrt(survey->squares) / 2);
    const double narrow = rf_multiplies(summand) ? model->products.unit : 0;
    double underflow = roundings * rf_spacing_at(model->sums, 0);
    if (narrow > 0) {
        error += rf_product_error(narrow, survey->sum, survey->squares, size);
        underflow += rf_spacing_at(model->products, 0);
    }
    /* Small whole numbers round nowhere, so any lost term is an error, however long the sum. */
    if (!survey->fractional && size * u <= survey->scale &&
        survey->largest * narrow <= survey->scale)
        error = fmin(error, size / n / 2);
    return error / survey->scale + n * underflow + unseen;
}

#endif
