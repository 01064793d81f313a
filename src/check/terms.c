#include "check/terms.h"

/* A comparison computes its allowance from no terms, then from this many, then from twice as many
 * more each time, until it is large enough. A rounding error is usually far inside its bound, so a
 * few terms of a long row suffice. */
enum { FIRST_BATCH = 16 };

/* Numbers too large to convert count as fractions, which is the safe side. */
RF_INLINE bool is_whole(double x) {
    return fabs(x) < 0x1p62 && (double)(int64_t)x == x;
}

/* Notes an element that is not finite, and says whether it was. */
RF_INLINE bool is_ordinary(rf_terms *terms, double x) {
    if (!rf_is_finite(x))
        terms->seen |= rf_is_nan(x) ? RF_SAW_NAN : RF_SAW_PLUS_INFINITY;
    return rf_is_finite(x);
}

RF_INLINE void add_product(rf_terms *terms, double x, double y) {
    const bool nonzero = (x != 0) & (y != 0);
    terms->size += fabs(x * y);
    terms->count += nonzero;
    if (!terms->fractional && nonzero)
        terms->fractional = !is_whole(x) || !is_whole(y);
}

/* ---- Reductions ---- */

typedef struct segment_terms {
    rf_terms terms;
    double total;    /* of the elements */
    int64_t skipped; /* NaN elements left out */
} segment_terms;

/* The terms are the elements or, if `squared`, their squared distances from `centre`. */
static segment_terms read_segment(rf_context *context, const rf_reduce_job *job, int64_t s,
                                  bool squared, double centre) {
    const int64_t start = rf_segment_start(&job->segments, s), cols = job->x.cols;
    const int64_t end = rf_segment_start(&job->segments, s + 1);
    segment_terms read = {0};
    int64_t implied = end - start, steps = 0;
    for (int64_t place = start; place < end;) {
        const int64_t first = place % cols, length = rf_min(cols - first, end - place);
        rf_row_cursor row = rf_walk_row(&job->x, place / cols, first, first + length);
        place += length;
        implied -= row.end - row.at;
        if (rf_interrupted_at(context, steps++))
            return read;
        while (row.at < row.end) {
            if (rf_interrupted_at(context, steps++))
                return read;
            const double x = rf_take_next(&row);
            if (job->skip_nan && rf_is_nan(x)) {
                read.skipped++;
            } else if (is_ordinary(&read.terms, x)) {
                read.total += x;
                add_product(&read.terms, x - centre, squared ? x - centre : 1);
            }
        }
    }
    if (implied > 0 && centre != 0) {
        read.terms.size += (double)implied * centre * centre;
        read.terms.count += implied;
    }
    return read;
}

rf_allowance rf_allow_reduction(rf_context *context, const void *subject, int64_t entry,
                                double result, rf_required required) {
    (void)required;
    const rf_reduce_job *job = subject;
    const rf_formula formula = rf_reduction_formula(job->reduction);
    const segment_terms elements = read_segment(context, job, entry, formula == RF_FORMULA_NORM, 0);
    const int64_t n = rf_segment_start(&job->segments, entry + 1) -
                      rf_segment_start(&job->segments, entry) - elements.skipped;
    if (formula == RF_FORMULA_NORM)
        return rf_allow_products(job->type, formula, result, elements.terms);
    if (formula == RF_FORMULA_SUM)
        return rf_allow_sum(job->type, result, elements.terms, 1);
    if (n == 0)
        return (rf_allowance){0};
    if (formula == RF_FORMULA_MEAN)
        return rf_allow_sum(job->type, result, elements.terms, n);
    /* Squared distances from any centre add up to no less than those from the exact mean. */
    const segment_terms deviations =
        read_segment(context, job, entry, true, elements.total / (double)n);
    return rf_allow_spread(job->type, formula, result, elements.terms, deviations.terms, n,
                           job->ddof);
}

/* ---- Comparisons ---- */

rf_status rf_row_length(rf_context *context, rf_type type, const rf_matrix *x, int64_t row,
                        rf_length *length) {
    rf_terms squares = {0};
    const int64_t before = rf_is_sparse(x) ? 0 : row * x->cols;
    for (rf_row_cursor elements = rf_walk_row(x, row, 0, x->cols); elements.at < elements.end;) {
        RF_TRY(rf_progress_poll_at(context, before + elements.at));
        const double element = rf_take_next(&elements);
        add_product(&squares, element, element);
    }
    *length = rf_length_of(type, squares);
    return rf_progress_poll_at(context, row);
}

/* A term that the metric defines itself costs plain code one rounding, as a product does. Of a
 * maximum, only the greatest term so far counts. */
RF_INLINE void add_term(rf_terms *terms, rf_metric_traits metric, double x, double y) {
    if (metric.term == RF_TERM_PRODUCT) {
        add_product(terms, x, y);
        return;
    }
    if (!terms->fractional && x != y && !metric.counts)
        terms->fractional = !is_whole(x) || !is_whole(y);
    if (metric.term == RF_TERM_SQUARED_DIFFERENCE) {
        add_product(terms, x - y, x - y);
        return;
    }
    const rf_own_term own = rf_own_term_of(metric.metric, x, y);
    const double term = own.first + own.second, before = terms->size;
    add_product(terms, term, 1);
    if (metric.combine == RF_COMBINE_MAX) {
        terms->size = fmax(before, term);
        terms->count = terms->count > 0;
    }
}

/* Reads up to `most` more columns in which either row stores an element. */
static void read_pairs(rf_row_cursor *a, rf_row_cursor *b, rf_metric metric, int64_t most,
                       rf_terms *so_far) {
    const rf_metric_traits traits = rf_traits(metric);
    rf_row_cursor left = *a, right = *b;
    rf_terms terms = *so_far;
    for (; most > 0 && (left.at < left.end || right.at < right.end); most--) {
        const int64_t left_column = rf_next_column(&left), right_column = rf_next_column(&right);
        const double x = left_column <= right_column ? rf_take_next(&left) : 0;
        const double y = right_column <= left_column ? rf_take_next(&right) : 0;
        const bool ordinary = is_ordinary(&terms, x);
        if (!is_ordinary(&terms, y) || !ordinary)
            continue;
        add_term(&terms, traits, x, y);
    }
    *a = left;
    *b = right;
    *so_far = terms;
}

rf_allowance rf_allow_comparison(rf_context *context, const void *subject, int64_t entry,
                                 double result, rf_required required) {
    const rf_comparison *job = subject;
    const int64_t i = job->paired ? entry % job->a.rows : job->first_row + entry / job->b.rows;
    const int64_t j = entry % job->b.rows, cols = job->a.cols;
    const rf_metric_traits traits = rf_traits(job->metric);
    const bool products = traits.term == RF_TERM_PRODUCT;
    if (traits.term == RF_TERM_BITS)
        return rf_allow_counts(job->type, result, traits.last_step == RF_STEP_SHARE,
                               traits.packed ? 8 * cols : cols);
    rf_row_cursor a = rf_walk_row(&job->a, i, 0, cols), b = rf_walk_row(&job->b, j, 0, cols);
    rf_terms terms = {0};
    for (int64_t batch = FIRST_BATCH;; batch = rf_min(2 * batch, RF_POLL_STEPS)) {
        const int64_t a_left = a.end - a.at, b_left = b.end - b.at;
        terms.unread = products ? rf_min(a_left, b_left) : rf_min(a_left + b_left, cols);
        const rf_allowance allowed =
            traits.complement ? rf_allow_complement(job->type, result, terms, job->a_lengths[i],
                                                    job->b_lengths[j])
            : rf_normalises(job->metric)
                ? rf_allow_cosine(job->type, result, terms, job->a_lengths[i], job->b_lengths[j])
                : rf_allow_products(job->type, rf_metric_formula(job->metric), result, terms);
        if (a_left + b_left == 0 || (batch == RF_POLL_STEPS && rf_interrupted(context)) ||
            (allowed.bound >= required.bound && allowed.typical > required.typical))
            return allowed;
        read_pairs(&a, &b, job->metric, batch, &terms);
    }
}

/* ---- Fill ---- */

rf_allowance rf_allow_filling(rf_context *context, const void *subject, int64_t entry,
                              double result, rf_required required) {
    (void)context, (void)required;
    const rf_fill_job *job = subject;
    const int64_t row = entry / job->cols, col = entry % job->cols;
    rf_terms terms = {0};
    add_product(&terms, job->start, 1);
    add_product(&terms, job->step, (double)col);
    add_product(&terms, job->row_step, (double)row);
    return rf_allow_fill(job->type, result, terms, row + col);
}
