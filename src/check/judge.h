/* The verdict on each entry, and their tally. Both C and CUDA compile this. */
#ifndef RF_CHECK_JUDGE_H
#define RF_CHECK_JUDGE_H

#include "check/likely.h"
#include "search/selection.h"

/* A difference of this many units in the last place is rounding, whatever the terms. */
enum { RF_NEGLIGIBLE_ULPS = 4 };

/* The most terms that are read in the hope of sparing the rest: few enough not to delay a cancel.
 */
enum { RF_QUICK_TERMS = 1 << 20 };

/* A result to be judged, with all of its arrays in one space. */
typedef struct rf_subject {
    rf_model model;
    rf_operands operands;
    rf_fill_job fill;
    /* NULL, or for each row of both operands: its norm about its mean, and any such mean. */
    const double *norms[2], *means[2];
    /* If `has_rules`, a cut-off, filters and a diagonal turn the values in `right` into entries. */
    bool has_rules;
    rf_pairs_job rules;

    rf_matrix found;
    int64_t first, count; /* the entries that `right` holds */
    rf_matrix right;
} rf_subject;

typedef struct rf_mismatch {
    int64_t entry; /* -1 for none */
    double expected, found, ulps;
    int64_t expected_index;
    bool across_cutoff;
} rf_mismatch;

typedef struct rf_check_tally {
    int64_t equal;
    bool nonzero; /* some entry that was found is */
    rf_verdict verdict;
    rf_mismatch first; /* that earns the verdict */
    rf_mismatch worst; /* the first of those with the most ulps */
} rf_check_tally;

RF_INLINE rf_check_tally rf_empty_tally(void) {
    rf_check_tally tally;
    memset(&tally, 0, sizeof tally);
    tally.first.entry = tally.worst.entry = -1;
    return tally;
}

/* Both are commutative and associative, so a report does not depend on the threads. */
RF_INLINE void rf_note_worst(rf_check_tally *tally, const rf_mismatch *it) {
    const rf_mismatch *worst = &tally->worst;
    if (it->entry >= 0 && (worst->entry < 0 || it->ulps > worst->ulps ||
                           (it->ulps == worst->ulps && it->entry < worst->entry)))
        tally->worst = *it;
}

RF_INLINE void rf_note_verdict(rf_check_tally *tally, rf_verdict verdict, const rf_mismatch *it) {
    if (verdict > tally->verdict || (verdict == tally->verdict && it->entry < tally->first.entry)) {
        tally->verdict = verdict;
        tally->first = *it;
    }
}

RF_INLINE void rf_merge_tallies(rf_check_tally *tally, const rf_check_tally *other) {
    tally->equal += other->equal;
    tally->nonzero = tally->nonzero || other->nonzero;
    rf_note_worst(tally, &other->worst);
    rf_note_verdict(tally, other->verdict, &other->first);
}

/* ---- One value ---- */

RF_INLINE rf_allowance rf_allow_entry(rf_listening context, const rf_subject *subject,
                                      const rf_entry_terms *terms, int64_t entry, double value) {
    const rf_model *model = &subject->model;
    const rf_entry_view view = {context, model, terms};
    rf_allowance allowed = {0, 0, false};
    if (model->action == RF_ADDS)
        return rf_allow_formula(view);
    if (model->action == RF_FILLS)
        return rf_allow_fill(model, &subject->fill, entry);
    if (model->action == RF_COUNTS_BITS && !rf_is_nan(value))
        return rf_allow_bits(model, value, terms->count);
    if (model->action == RF_WEIGHS && rf_is_finite(value)) {
        allowed.typical = fabs(value);
        allowed.likely =
            (RF_WEIGHT_ROUNDINGS * model->sums.unit + model->inputs.unit) * fabs(value);
    }
    return allowed;
}

/* Both values were rounded to the output's format, by half a place each. Copies never differ so. */
RF_INLINE double rf_last_place(const rf_model *model, double value, double found) {
    const bool copies = model->action == RF_CHOOSES || model->action == RF_COPIES;
    return copies ? 0 : rf_spacing_at(model->output, fmin(fabs(value), fabs(found)));
}

/* Whether a few of the terms already show that an error is rounding. Each quantity here is at most
 * what rf_allow_formula finds from all of them. A rounding error is usually a twentieth of its
 * likely error, so this spares most of the work of checking a product. */
RF_INLINE bool rf_is_soon_cleared(const rf_subject *subject, const rf_entry_terms *terms,
                                  double value, double error, double difference) {
    enum { STRETCH = 32 };
    const rf_model *model = &subject->model;
    double by = 1;
    rf_means means = {0, 0};
    if (model->divisor == RF_BY_NORMS && subject->norms[0]) {
        by = subject->norms[0][terms->a_row] * subject->norms[1][terms->b_row];
        if (model->centred) {
            means.x = subject->means[0][terms->a_row];
            means.y = subject->means[1][terms->b_row];
        }
    } else if (model->divisor == RF_BY_COUNT && !model->skip_nan && !model->centred) {
        by = (double)terms->count;
    } else if (model->divisor != RF_BY_NOTHING || model->greatest) {
        return false;
    }
    const double sum = by * (model->root ? value * value : model->complement ? 1 - value : value);
    by *= model->root ? 2 * value + error : 1;
    const double u = model->sums.unit,
                 narrow = rf_multiplies(model->summand) ? model->products.unit : 0;
    const double share = model->order == RF_TREE ? rf_tree_share((double)terms->count) : 1;
    double n = 0, size = 0, squares = 0, partial = 0, path = 0;
    bool fractional = model->divisor == RF_BY_NORMS;
    rf_term_reader reader = rf_read_terms(terms, model->centred);
    for (int step = 1; step < RF_QUICK_TERMS && rf_next_term(terms, &reader); step++) {
        const double term = rf_summand_of(model, model->summand, means, reader.x, reader.y);
        n += term != 0;
        size += fabs(term);
        squares += term * term;
        partial += term;
        path += term != 0 ? partial * partial : 0;
        fractional = fractional || (term != 0 && !rf_are_whole(reader.x, reader.y));
        if (step % STRETCH != 0 || !fractional || !rf_is_finite(path + squares))
            continue;
        const double walk =
            model->order == RF_LOOP ? path : share * rf_shuffled_path(n, sum, squares);
        const double likely = fmin(RF_WALK_MARGIN * u * sqrt(walk), (n - 1) * u * size) +
                              rf_product_error(narrow, sum, squares, size);
        if (error * by <= likely &&
            2 * difference * by * (n + (double)rf_terms_left(terms, &reader)) < size)
            return true;
    }
    return false;
}

/* An entry as the two programs have it. */
typedef struct rf_contest {
    rf_mismatch it;
    double value; /* the formula's, before any cut-off */
    double error; /* the least in that value which leads to what was found; NaN if none does */
} rf_contest;

RF_INLINE void rf_apply_rules(const rf_subject *subject, rf_contest *contest) {
    const rf_pairs_job *rules = &subject->rules;
    rf_mismatch *it = &contest->it;
    const int64_t i = rules->first_row + it->entry / rules->b.rows, j = it->entry % rules->b.rows;
    const double entry = rf_selected_entry(rules, i, j, contest->value), found = it->found;
    rf_store((void *)subject->right.data, rules->type, it->entry - subject->first, entry);
    it->expected = rf_round_as(subject->model.output, entry);
    if ((rules->has_diagonal && i == j) || !rf_is_selected(&rules->filters, i, j)) {
        contest->error = rf_nan();
    } else if (rules->has_cutoff) {
        const double cutoff = rf_cutoff_of(rules, i);
        const bool passes =
            rf_passes(rules->metric, found, rf_round_as(subject->model.output, cutoff));
        it->across_cutoff =
            found == 0 ? entry != 0 : !rf_passes(rules->metric, contest->value, cutoff);
        if (found == 0)
            contest->error =
                fmin(fabs(contest->value - cutoff), passes ? contest->error : rf_infinity());
        else if (!passes)
            contest->error = rf_nan();
    }
}

/* Counts the entry, and says whether it differs. Any rules are applied to `right`, in place. */
RF_INLINE bool rf_differs(const rf_subject *subject, int64_t entry, rf_check_tally *tally,
                          rf_contest *contest) {
    const rf_float_format output = subject->model.output;
    rf_mismatch *it = &contest->it;
    memset(it, 0, sizeof *it);
    it->entry = entry;
    it->found = rf_round_as(output, rf_element_at(&subject->found, entry));
    contest->value = rf_element_at(&subject->right, entry - subject->first);
    it->expected = rf_round_as(output, contest->value);
    contest->error =
        rf_is_nan(contest->value) || !rf_is_finite(it->found)
            ? rf_nan()
            : fabs(it->found - fmax(-output.largest, fmin(it->expected, output.largest)));
    if (subject->has_rules)
        rf_apply_rules(subject, contest);
    tally->nonzero = tally->nonzero || it->found != 0;
    if (rf_are_alike(it->expected, it->found)) {
        tally->equal++;
        return false;
    }
    it->ulps = rf_ulps_between(output, it->expected, it->found);
    rf_note_worst(tally, it);
    return true;
}

/* The difference that a typical term must be twice of. */
RF_INLINE double rf_telling_difference(const rf_mismatch *it) {
    return it->ulps <= RF_NEGLIGIBLE_ULPS ? 0 : fabs(it->found - it->expected);
}

RF_INLINE rf_verdict rf_verdict_within(const rf_model *model, const rf_contest *contest,
                                       rf_allowance allowed) {
    const rf_mismatch *it = &contest->it;
    const bool finite = rf_is_finite(it->found) && rf_is_finite(it->expected);
    if (contest->error <= allowed.likely + rf_last_place(model, contest->value, it->found) &&
        (finite || allowed.likely > 0)) {
        const double difference = rf_telling_difference(it);
        return finite && (difference == 0 || 2 * difference < allowed.typical) ? RF_ROUNDING
                                                                               : RF_INCONCLUSIVE;
    }
    /* An overflow gives infinity or NaN, which a cut-off may turn into 0. */
    const bool like_overflow = !rf_is_finite(it->found) || (it->across_cutoff && it->found == 0);
    const bool at_the_edge = rf_is_finite(contest->value) && it->found * contest->value > 0 &&
                             fabs(contest->value) + allowed.likely > model->output.largest;
    return like_overflow && (allowed.may_overflow || at_the_edge) ? RF_INCONCLUSIVE : RF_WRONG;
}

RF_INLINE bool rf_is_within_last_place(const rf_model *model, const rf_contest *contest) {
    return contest->it.ulps <= 1 && rf_is_finite(contest->it.expected) &&
           contest->error <= rf_last_place(model, contest->value, contest->it.found);
}

RF_INLINE rf_verdict rf_judge_value(rf_listening context, const rf_subject *subject,
                                    const rf_contest *contest) {
    const rf_model *model = &subject->model;
    const rf_mismatch *it = &contest->it;
    if (rf_is_within_last_place(model, contest))
        return RF_ROUNDING;
    rf_entry_terms terms;
    memset(&terms, 0, sizeof terms);
    if (model->action == RF_ADDS || model->action == RF_COUNTS_BITS)
        terms = rf_terms_of_entry(&subject->operands, it->entry);
    if (model->action == RF_ADDS && rf_is_finite(it->expected) &&
        rf_is_soon_cleared(subject, &terms, contest->value, contest->error,
                           rf_telling_difference(it)))
        return RF_ROUNDING;
    return rf_verdict_within(model, contest,
                             rf_allow_entry(context, subject, &terms, it->entry, contest->value));
}

/* ---- One index ---- */

/* The element that an index of argmin or argmax points to. NaN, with a rest of NaN, if none. */
RF_INLINE rf_term rf_element_indexed(const rf_entry_terms *terms, double index) {
    const rf_term none = {rf_nan(), rf_nan()};
    if (!(index >= 0 && index < 0x1p62 && rf_nearest_whole(index) == index))
        return none;
    int64_t k = (int64_t)index;
    if (terms->members) {
        const int64_t place = k;
        k = RF_FIRST_WHERE(m, 0, terms->count, rf_place_of_term(terms, m) >= place);
        k = k < terms->count && rf_place_of_term(terms, k) == place ? k : terms->count;
    }
    return k < terms->count ? rf_element_along(terms->a, terms->a_row, rf_place_of_term(terms, k))
                            : none;
}

RF_INLINE void rf_judge_index(const rf_subject *subject, int64_t entry, rf_check_tally *tally) {
    const double found = rf_element_at(&subject->found, entry);
    const double right = rf_element_at(&subject->right, entry);
    tally->nonzero = tally->nonzero || found != 0;
    if (found == right) {
        tally->equal++;
        return;
    }
    const rf_entry_terms terms = rf_terms_of_entry(&subject->operands, entry);
    const rf_term theirs = rf_element_indexed(&terms, found),
                  ours = rf_element_indexed(&terms, right);
    const rf_float_format output = subject->model.output;
    rf_mismatch it = {entry,
                      rf_round_as(output, ours.value),
                      rf_round_as(output, theirs.value),
                      rf_infinity(),
                      (int64_t)right,
                      false};
    if (!rf_is_nan(theirs.rest) && !rf_is_nan(ours.rest))
        it.ulps = rf_ulps_between(output, it.expected, it.found);
    rf_note_worst(tally, &it);
    /* Two integers may differ, and yet round to one value. */
    rf_note_verdict(tally, it.ulps == 0 && theirs.rest == ours.rest ? RF_ROUNDING : RF_WRONG, &it);
}

/* ---- The prefix sums of one segment, in one pass ---- */

/* The bits of a plain loop count as rounding, however far it has strayed. */
RF_COLD void rf_judge_prefixes(rf_listening context, const rf_subject *subject, int64_t line,
                               rf_check_tally *tally) {
    const rf_model *model = &subject->model;
    const rf_operands *of = &subject->operands;
    const rf_entry_terms terms =
        rf_terms_of_segment(of, line / of->segments.count, line % of->segments.count);
    const rf_means none = {0, 0};
    rf_sum_survey survey;
    rf_drift drift;
    memset(&survey, 0, sizeof survey);
    memset(&drift, 0, sizeof drift);
    double loop = 0;
    bool finite = true, wrong = false;
    rf_term_reader reader = rf_read_terms(&terms, true);
    for (int64_t k = 0; k < terms.count && !RF_IS_CALLED_OFF(context, k); k++) {
        if ((k > 0 || !of->exclusive) && rf_next_term(&terms, &reader) && !wrong &&
            !(model->skip_nan && rf_is_nan(reader.x))) {
            finite = finite && rf_is_finite(reader.x);
            loop = rf_round_as(model->sums, loop + rf_round_as(model->inputs, reader.x));
            const double term = rf_survey_term(&survey, model, RF_X, none, reader.k, reader.x, 0);
            rf_drift_up_to(&drift, model, survey.sum);
            rf_drift_by(&drift, term);
        }
        rf_contest contest;
        if (!rf_differs(subject, rf_entry_of_element(of, terms.a_row, terms.first + k), tally,
                        &contest) ||
            wrong)
            continue;
        rf_verdict verdict = RF_ROUNDING;
        if (!rf_is_within_last_place(model, &contest) &&
            !(contest.it.found == rf_round_as(model->output, loop) && rf_is_finite(loop))) {
            rf_allowance allowed = {0, 0, false};
            if (finite && survey.count > 0) {
                allowed.likely =
                    rf_likely_error_of_sum(&survey, model, RF_X, 0, rf_drift_range(&drift));
                allowed.typical = survey.size / (double)survey.count / survey.scale;
                allowed.may_overflow = !(survey.size / survey.scale < model->sums.largest);
            }
            verdict = rf_verdict_within(model, &contest, allowed);
        }
        rf_note_verdict(tally, verdict, &contest.it);
        wrong = verdict == RF_WRONG;
    }
}

/* ---- Items: entries, or the segments of prefix sums ---- */

RF_INLINE int64_t rf_count_items(const rf_subject *subject) {
    const rf_operands *of = &subject->operands;
    return of->kind == RF_PER_ELEMENT ? subject->count / of->segments.total * of->segments.count
                                      : subject->count;
}

/* Entries after one that is known to be wrong cannot change the verdict, and are only counted. */
RF_INLINE void rf_judge_item(rf_listening context, const rf_subject *subject, int64_t item,
                             int64_t first_wrong, rf_check_tally *tally) {
    const int64_t entry = subject->first + item;
    rf_contest contest;
    if (subject->operands.kind == RF_PER_ELEMENT)
        rf_judge_prefixes(context, subject, item, tally);
    else if (subject->model.action == RF_LOCATES)
        rf_judge_index(subject, entry, tally);
    else if (rf_differs(subject, entry, tally, &contest) && entry < first_wrong)
        rf_note_verdict(tally, rf_judge_value(context, subject, &contest), &contest.it);
}

#endif
