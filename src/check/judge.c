/* Comparing entries with the right ones, and filling in the report. */
#include "check/checker.h"

#include <pthread.h>

enum {
    /* A difference of this many units in the last place is rounding, whatever the terms. */
    NEGLIGIBLE_ULPS = 4,
    TASK_TERMS = 1 << 22,
    MOST_TASK_ENTRIES = 1 << 14,
    WINDOW_BYTES = 256 << 20
};

static const rf_difference NO_DIFFERENCE = {.entry = -1};

rf_status rf_report_begin(rf_context *context, rf_report *report, int64_t entries,
                          const rf_matrix *found) {
    const int64_t found_entries = found->rows * found->cols;
    const rf_matrix stored =
        rf_is_sparse(found) ? rf_dense(found->data, found->type, 1, found->entries) : *found;
    RF_TRY(rf_require(report, "report"));
    *report = (rf_report){.verdict = entries == found_entries ? RF_IDENTICAL : RF_WRONG,
                          .all_zero = found_entries > 0,
                          .entries = entries,
                          .found_entries = found_entries,
                          .worst = NO_DIFFERENCE,
                          .first = NO_DIFFERENCE};
    for (int64_t k = 0; report->all_zero && k < stored.rows * stored.cols; k++) {
        report->all_zero = rf_element_at(&stored, k) == 0;
        RF_TRY(rf_progress_poll_at(context, k));
    }
    return RF_OK;
}

static bool are_equal(double a, double b) {
    return a == b || (rf_is_nan(a) && rf_is_nan(b));
}

static uint64_t rank_of(rf_type type, double x) {
    return type == RF_F64 ? rf_bits(fabs(x)) : rf_bits32((float)fabs(x));
}

static double ulps_between(rf_type type, double a, double b) {
    if (rf_is_nan(a) || rf_is_nan(b))
        return are_equal(a, b) ? 0 : rf_infinity();
    const uint64_t p = rank_of(type, a), q = rank_of(type, b);
    return (double)((a < 0) != (b < 0) ? p + q : p > q ? p - q : q - p);
}

/* Both are commutative and associative, so the report does not depend on the threads. */
static void note_worst(rf_report *report, const rf_difference *other) {
    const rf_difference *worst = &report->worst;
    if (other->entry >= 0 && (worst->entry < 0 || other->ulps > worst->ulps ||
                              (other->ulps == worst->ulps && other->entry < worst->entry)))
        report->worst = *other;
}

static void note_verdict(rf_report *report, rf_verdict verdict, const rf_difference *other) {
    if (verdict > report->verdict ||
        (verdict == report->verdict && other->entry < report->first.entry)) {
        report->verdict = verdict;
        report->first = *other;
    }
}

/* ---- One entry ---- */

/* An entry that differs, and the value that its formula has before any cut-off. */
typedef struct mismatch {
    rf_difference difference;
    double value;
    bool copied;
} mismatch;

static mismatch describe_mismatch(const rf_check_spec *spec, int64_t entry, double value,
                                  double found) {
    mismatch it = {{.entry = entry, .expected = value, .found = found}, value, !spec->allow};
    const rf_pairs_job *rules = spec->rules;
    if (rules) {
        const int64_t i = rules->first_row + entry / rules->b.rows, j = entry % rules->b.rows;
        it.difference.expected = rf_matrix_entry(rules, i, j, value);
        it.copied = rules->has_diagonal && i == j;
        it.difference.across_cutoff =
            rules->has_cutoff && !it.copied &&
            (found == 0 ? it.difference.expected != 0
                        : !rf_passes(rules->metric, value, rules->cutoff));
    }
    return it;
}

/* The least error in evaluating the formula that leads to the entry that was found, or NaN if none
 * does. */
static double implied_error(const rf_check_spec *spec, const mismatch *it) {
    const rf_pairs_job *rules = spec->rules;
    const double found = it->difference.found, largest = rf_largest_finite(spec->type);
    if (rf_is_nan(it->value) || !rf_is_finite(found))
        return rf_nan();
    const double value = fmax(-largest, fmin(it->value, largest)), error = fabs(found - value);
    if (!rules || !rules->has_cutoff)
        return error;
    const bool passes = rf_passes(rules->metric, found, rules->cutoff);
    if (found != 0)
        return passes ? error : rf_nan();
    return fmin(fabs(value - rules->cutoff), passes ? error : rf_infinity());
}

/* `floor` is the worst verdict of the earlier entries. Milder verdicts cannot change the report, so
 * no work goes into telling them apart. */
static rf_verdict judge(rf_context *context, const rf_check_spec *spec, const mismatch *it,
                        rf_verdict floor) {
    const rf_difference *difference = &it->difference;
    if (it->copied)
        return RF_WRONG;
    const bool finite = rf_is_finite(difference->found) && rf_is_finite(it->value);
    const double error = implied_error(spec, it);
    const bool negligible = difference->ulps <= NEGLIGIBLE_ULPS || floor > RF_ROUNDING;
    const rf_required required = {
        error, negligible ? -1 : 2 * fabs(difference->found - difference->expected)};
    const rf_allowance allowed = spec->allow(context, spec->subject, difference->entry, it->value,
                                             finite ? required : RF_READ_ALL_TERMS);
    if (error <= allowed.bound && (finite || allowed.bound > 0))
        return finite && allowed.typical > required.typical ? RF_ROUNDING : RF_INCONCLUSIVE;
    /* An overflow gives infinity or NaN, which a cut-off may turn into 0. */
    const bool like_overflow =
        !rf_is_finite(difference->found) || (difference->across_cutoff && difference->found == 0);
    return like_overflow && allowed.may_overflow ? RF_INCONCLUSIVE : RF_WRONG;
}

/* ---- Many entries ---- */

typedef struct judge_job {
    rf_context *context;
    const rf_check_spec *spec;
    const rf_matrix *right;
    int64_t first, count, task_entries;
    pthread_mutex_t lock;
    rf_report *report;
} judge_job;

static mismatch mismatch_at(const judge_job *work, int64_t entry) {
    const rf_check_spec *spec = work->spec;
    return describe_mismatch(spec, entry, rf_element_at(work->right, entry - work->first),
                             rf_round_to(spec->type, rf_element_at(spec->found, entry)));
}

static void judge_some(void *argument, int64_t task, int worker) {
    (void)worker;
    judge_job *work = argument;
    const int64_t start = work->first + task * work->task_entries;
    const int64_t end = rf_min(start + work->task_entries, work->first + work->count);
    rf_report part = {.worst = NO_DIFFERENCE, .first = NO_DIFFERENCE};
    pthread_mutex_lock(&work->lock);
    if (work->report->first.entry < start)
        note_verdict(&part, work->report->verdict, &work->report->first);
    pthread_mutex_unlock(&work->lock);

    for (int64_t entry = start; entry < end && !work->context->cancelling; entry++) {
        mismatch it = mismatch_at(work, entry);
        if (are_equal(it.difference.expected, it.difference.found)) {
            part.equal++;
            continue;
        }
        it.difference.ulps =
            ulps_between(work->spec->type, it.difference.expected, it.difference.found);
        note_worst(&part, &it.difference);
        if (part.verdict != RF_WRONG)
            note_verdict(&part, judge(work->context, work->spec, &it, part.verdict),
                         &it.difference);
    }

    pthread_mutex_lock(&work->lock);
    work->report->equal += part.equal;
    note_worst(work->report, &part.worst);
    note_verdict(work->report, part.verdict, &part.first);
    pthread_mutex_unlock(&work->lock);
    rf_progress_add(work->context, end - start);
}

/* If the difference is among this job's entries, computes its bound from all the terms. */
static void explain(const judge_job *work, rf_difference *difference) {
    if (difference->entry < work->first)
        return;
    const mismatch it = mismatch_at(work, difference->entry);
    if (it.copied)
        return;
    const rf_allowance allowed = work->spec->allow(work->context, work->spec->subject,
                                                   difference->entry, it.value, RF_READ_ALL_TERMS);
    difference->bound = allowed.bound;
    difference->typical = allowed.typical;
}

/* Runs as a task, since only tasks may read terms (see rf_allow_fn). */
static void explain_both(void *argument, int64_t task, int worker) {
    (void)task, (void)worker;
    const judge_job *work = argument;
    rf_report *report = work->report;
    explain(work, &report->worst);
    if (report->first.entry == report->worst.entry)
        report->first = report->worst;
    else
        explain(work, &report->first);
}

rf_status rf_judge_values(rf_context *context, const rf_check_spec *spec, const rf_matrix *right,
                          int64_t first, rf_report *report) {
    judge_job work = {.context = context,
                      .spec = spec,
                      .right = right,
                      .first = first,
                      .count = right->rows * right->cols,
                      .task_entries = rf_min(TASK_TERMS / (spec->depth + 1) + 1, MOST_TASK_ENTRIES),
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .report = report};
    rf_progress_begin(context, work.count);
    RF_TRY(rf_parallel(context, context->threads, rf_divide_up(work.count, work.task_entries),
                       judge_some, &work));
    return rf_parallel(context, 1, 1, explain_both, &work);
}

int64_t rf_check_window(const rf_context *context, rf_type type, int64_t rows, int64_t cols) {
    const int64_t room = rf_budget_room(&context->host_memory, WINDOW_BYTES);
    return cols ? rf_min(rows, rf_max(room / rf_type_size(type) / cols, 1)) : rows;
}

rf_status rf_check_windows(rf_host_call *host_call, rf_check_spec spec, int64_t rows, int64_t cols,
                           rf_compute_fn compute, const void *argument, rf_report *report) {
    rf_context *context = host_call->context;
    rf_matrix found;
    int64_t entries;
    RF_TRY(rf_fetch_matrix(host_call, spec.found, "found", &found));
    if (__builtin_mul_overflow(rows, cols, &entries))
        return rf_fail(RF_ERROR_ARGUMENT, "the size of the result overflows");
    RF_TRY(rf_report_begin(context, report, entries, &found));
    const int64_t window = rf_check_window(context, spec.type, rows, cols);
    void *values = rf_host_call_allocate(host_call, window * cols, rf_type_size(spec.type),
                                         "the right result");
    if (!values)
        return RF_ERROR_MEMORY;
    if (report->verdict == RF_WRONG || entries == 0)
        return compute(context, argument, 0, rf_min(rows, 1), values);

    spec.found = &found;
    for (int64_t first = 0; first < rows; first += window) {
        const int64_t count = rf_min(window, rows - first);
        const rf_matrix right = rf_dense(values, spec.type, count, cols);
        rf_host_call_stage(host_call, 2 * first, count, 2 * rows);
        RF_TRY(compute(context, argument, first, count, values));
        rf_host_call_stage(host_call, 2 * first + count, count, 2 * rows);
        RF_TRY(rf_judge_values(context, &spec, &right, first * cols, report));
    }
    return RF_OK;
}

/* ---- Indices ---- */

rf_status rf_judge_indices(rf_context *context, const rf_reduce_job *job, const int64_t *found,
                           rf_report *report) {
    for (int64_t s = 0; s < job->segments.count; s++) {
        RF_TRY(rf_progress_poll_at(context, s));
        if (found[s] == job->indices[s]) {
            report->equal++;
            continue;
        }
        const int64_t start = rf_segment_start(&job->segments, s);
        const bool inside =
            found[s] >= 0 && found[s] < rf_segment_start(&job->segments, s + 1) - start;
        rf_difference difference = {.entry = s,
                                    .expected = rf_load(job->values, job->type, s),
                                    .found = inside ? rf_element_at(&job->x, start + found[s])
                                                    : rf_nan(),
                                    .expected_index = job->indices[s]};
        difference.ulps = inside && job->indices[s] >= 0
                              ? ulps_between(job->type, difference.expected, difference.found)
                              : rf_infinity();
        /* Two integers may differ, and yet round to one value. */
        const bool tied =
            difference.ulps == 0 && rf_remainder_at(&job->x, false, start + found[s]) ==
                                        rf_remainder_at(&job->x, false, start + job->indices[s]);
        note_worst(report, &difference);
        note_verdict(report, tied ? RF_ROUNDING : RF_WRONG, &difference);
    }
    return RF_OK;
}
