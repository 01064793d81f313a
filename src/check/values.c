/* Checking an array of values or indices: the verdict on every entry, and then its explanation. */
#include "check/examine.h"
#include "cuda/cuda_backend.h"

enum {
    TASK_TERMS = 1 << 22,
    MOST_TASK_ITEMS = 1 << 14,
    WINDOW_BYTES = 1 << 30,
    /* The scores that a hypothesis needs to be told, and to overrule the likely error. */
    TELLING_SCORE = 4,
    CONVICTING_SCORE = 20,
    /* Orders are tried on longer entries only if the verdict depends on it. */
    LONGEST_FOR_INTEREST = 1 << 16,
    /* The most work, in terms, that goes into showing that an order gives every entry. */
    MOST_REPRODUCED = 1 << 27,
    TERMS_PER_FETCH = 1 << 12 /* that fetching an entry from a GPU is worth */
};

/* ---- Judging ---- */

typedef struct judging {
    rf_context *context;
    const rf_subject *subject;
    int64_t items, task_items;
    _Atomic int64_t first_wrong;
    pthread_mutex_t lock;
    rf_check_tally *tally;
} judging;

static void judge_some(void *argument, int64_t task, int worker) {
    (void)worker;
    judging *work = argument;
    const int64_t first = task * work->task_items,
                  end = rf_min(first + work->task_items, work->items);
    rf_check_tally part = rf_empty_tally();
    for (int64_t item = first; item < end && !work->context->cancelling; item++) {
        rf_judge_item(work->context, work->subject, item, work->first_wrong, &part);
        if (part.verdict == RF_WRONG)
            rf_atomic_min(&work->first_wrong, part.first.entry);
    }
    pthread_mutex_lock(&work->lock);
    rf_merge_tallies(work->tally, &part);
    pthread_mutex_unlock(&work->lock);
    rf_progress_add(work->context, end - first);
}

static rf_status judge(rf_checker *checker, rf_check_tally *tally) {
    rf_context *context = checker->context;
    if (checker->space == RF_DEVICE)
        return rf_cuda_judge(context, &checker->subject, checker->depth, tally);
    judging work = {context,
                    &checker->subject,
                    rf_count_items(&checker->subject),
                    rf_min(TASK_TERMS / (checker->depth + 1) + 1, MOST_TASK_ITEMS),
                    tally->verdict == RF_WRONG ? tally->first.entry : INT64_MAX,
                    PTHREAD_MUTEX_INITIALIZER,
                    tally};
    work.task_items = rf_min(work.task_items, rf_divide_up(work.items, context->threads));
    rf_progress_begin(context, work.items);
    return rf_parallel(context, context->threads, rf_divide_up(work.items, work.task_items),
                       judge_some, &work);
}

/* ---- The report's figures ---- */

typedef struct inquiry {
    rf_examination exam;
    rf_diagnosis *diagnosis;
    rf_report_context about;
    bool whole;                       /* the window is the whole result */
    double most_likely, most_typical; /* among some of its entries */
} inquiry;

static void end_inquiry(inquiry *in) {
    rf_drop_examined(&in->exam, 0);
}

static void note_difference(inquiry *in, const rf_mismatch *it, bool first,
                            const rf_examined *entry) {
    rf_report *report = &in->diagnosis->report;
    *(first ? &report->first : &report->worst) =
        (rf_difference){it->entry,
                        it->expected,
                        it->found,
                        it->ulps,
                        entry->allowed.likely,
                        entry->allowed.typical,
                        it->expected_index,
                        .across_cutoff = it->across_cutoff};
    in->about.found_indices[first] = entry->found;
}

/* A fault shows once it is beyond the likely error, or is no longer taken for rounding. */
static void note_scale(inquiry *in) {
    const rf_examination *exam = &in->exam;
    for (const rf_examined *it = exam->entries; it < exam->entries + exam->count; it++) {
        if (!rf_is_finite(it->allowed.likely) || !rf_is_finite(it->right))
            continue;
        const double last_places =
            RF_NEGLIGIBLE_ULPS * rf_spacing_at(exam->model->output, it->right);
        in->most_likely = fmax(in->most_likely, it->allowed.likely);
        in->most_typical = fmax(in->most_typical, it->allowed.typical);
        in->diagnosis->missable =
            fmax(in->diagnosis->missable,
                 fmin(it->allowed.likely, fmax(it->allowed.typical / 2, last_places)));
    }
}

/* Describes those of the tally's two entries that lie in the window. */
static rf_status describe(inquiry *in, const rf_check_tally *tally) {
    const rf_mismatch *const both[] = {&tally->worst, &tally->first};
    for (int first = 0; first < 2; first++) {
        if (both[first]->entry < in->exam.checker->subject.first)
            continue;
        if (!first || both[0]->entry != both[1]->entry)
            RF_TRY(rf_examine(&in->exam, &both[first]->entry, 1));
        note_difference(in, both[first], first, in->exam.entries);
        note_scale(in);
    }
    return RF_OK;
}

/* The worst entry, and others from all over the window. */
static rf_status examine_spread(inquiry *in, const rf_check_tally *tally) {
    const rf_subject *subject = &in->exam.checker->subject;
    int64_t entries[RF_MOST_EXAMINED] = {tally->worst.entry >= subject->first ? tally->worst.entry
                                                                              : tally->first.entry};
    int count = 1;
    for (int n = 0; n < rf_min(subject->count, RF_MOST_EXAMINED - 1); n++) {
        const int64_t gap = rf_max(subject->count / (RF_MOST_EXAMINED - 1), 1);
        entries[count] =
            subject->first + n * gap + (int64_t)((uint64_t)n * 0x9e3779b1U % (uint64_t)gap);
        count += entries[count] != entries[0];
    }
    RF_TRY(rf_examine(&in->exam, entries, count));
    note_scale(in);
    return RF_OK;
}

/* ---- Explaining rounding ---- */

static rf_status gives_every_entry(inquiry *in, const rf_recipe *recipe, bool *gives) {
    const rf_checker *checker = in->exam.checker;
    const int64_t entries = checker->subject.count;
    const int64_t each = checker->depth + (checker->space == RF_DEVICE ? TERMS_PER_FETCH : 1);
    *gives = in->whole && entries <= MOST_REPRODUCED / each;
    for (int64_t entry = 0; *gives && entry < entries; entry++) {
        RF_TRY(rf_take_entries(&in->exam, &entry, 1));
        RF_TRY(rf_try_recipe(&in->exam, recipe, gives));
    }
    return RF_OK;
}

static rf_status explain_by_order(inquiry *in, const rf_check_tally *tally) {
    rf_examination *exam = &in->exam;
    rf_verdict *verdict = &in->diagnosis->report.verdict;
    rf_recipe recipe;
    bool found;
    if (exam->checker->subject.has_rules || !rf_is_finite(tally->worst.found) ||
        (*verdict == RF_ROUNDING && exam->checker->depth > LONGEST_FOR_INTEREST))
        return RF_OK;
    RF_TRY(rf_find_recipe(exam, exam->model->sums, &recipe, &found));
    if (!found)
        return RF_OK;
    const int examined = exam->count;
    bool all = examined == exam->checker->rows * exam->checker->cols;
    if (!all && *verdict == RF_INCONCLUSIVE)
        RF_TRY(gives_every_entry(in, &recipe, &all));
    rf_add_explanation(
        in->diagnosis, "order",
        rf_say("%s gives %s", rf_say_recipe(&recipe).text,
               all ? "these bits"
                   : rf_say("the bits of all %d entries that were tried", examined).text));
    in->about.reproduced = all && *verdict == RF_INCONCLUSIVE;
    *verdict = in->about.reproduced ? RF_ROUNDING : *verdict;
    return RF_OK;
}

/* ---- Explaining a fault ---- */

/* Entries of other scales may pass the threshold by rounding alone, and a cut-off's zeros hide the
 * formula's value. They are no evidence. */
static void keep_those_off(rf_examination *exam, bool wrong) {
    int64_t kept = 0;
    for (int n = 0; n < exam->count; n++) {
        const rf_examined it = exam->entries[n];
        if ((wrong && fabs(it.found - it.right) <= it.allowed.likely) ||
            (exam->checker->subject.rules.has_cutoff && (it.right == 0 || it.found == 0)))
            continue;
        exam->entries[n] = exam->entries[kept];
        exam->entries[kept++] = it;
    }
    rf_drop_examined(exam, (int)kept);
}

/* The longest entry goes first, since ranges of terms are sought in it. */
static void put_longest_first(rf_examination *exam) {
    for (rf_examined *it = exam->entries + 1; it < exam->entries + exam->count; it++)
        if (it->count > exam->entries->count) {
            const rf_examined longer = *it;
            *it = *exam->entries;
            *exam->entries = longer;
        }
}

static rf_status find_fault(rf_examination *exam, bool wrong) {
    keep_those_off(exam, wrong);
    put_longest_first(exam);
    exam->overrules = !wrong;
    exam->best = (rf_hypothesis){.score = wrong ? TELLING_SCORE : CONVICTING_SCORE};
    if (exam->count == 0)
        return RF_OK;
    rf_suspect_values(exam);
    RF_TRY(rf_suspect_terms(exam));
    RF_TRY(rf_suspect_precision(exam));
    return wrong && !exam->best.cause ? rf_suspect_by_size(exam) : RF_OK;
}

static rf_status survey_window(inquiry *in, double threshold, rf_region *region, int64_t *entries,
                               int *count) {
    rf_examination *exam = &in->exam;
    rf_checker *checker = exam->checker;
    if (!exam->found.rows) {
        exam->found = checker->found;
        RF_TRY(rf_bring_matrix(checker, RF_HOST, &exam->found));
    }
    exam->right = checker->subject.right;
    RF_TRY(rf_bring_matrix(checker, RF_HOST, &exam->right));
    return rf_find_region(exam, threshold, region, entries, count);
}

static rf_status explain_by_fault(inquiry *in, const rf_check_tally *tally) {
    rf_examination *exam = &in->exam;
    rf_diagnosis *diagnosis = in->diagnosis;
    const bool wrong = tally->verdict == RF_WRONG;
    const double first = fabs(tally->first.found - tally->first.expected);
    const double threshold = wrong ? in->most_likely : in->most_typical / 2;
    rf_region region;
    int64_t entries[RF_MOST_EXAMINED];
    int count;
    RF_TRY(survey_window(in, first <= threshold ? first * (1 - 0x1p-20) : threshold, &region,
                         entries, &count));
    const bool zeros = !tally->nonzero && in->whole;
    if (zeros && exam->model->action != RF_CHOOSES)
        return RF_OK;
    /* Entries that all hold one value were not computed, whatever else would give it. */
    const bool unwritten = region.uniform && (region.count > 2 || region.value == 0) &&
                           exam->model->action != RF_CHOOSES && exam->model->action != RF_LOCATES;
    RF_TRY(rf_examine(exam, entries, count));
    if (!unwritten || !wrong)
        RF_TRY(find_fault(exam, wrong));
    if (exam->best.cause) {
        rf_add_explanation(diagnosis, exam->best.cause, exam->best.words);
        in->about.reproduced = !wrong;
        diagnosis->report.verdict = RF_WRONG;
    }
    if (in->whole && !zeros && diagnosis->report.verdict == RF_WRONG)
        rf_explain_region(exam, &region, wrong ? tally->first.entry : -1, diagnosis);
    return RF_OK;
}

/* `earlier` is the verdict on the windows before this one. */
static rf_status explain(inquiry *in, const rf_check_tally *tally, rf_verdict earlier) {
    rf_diagnosis *diagnosis = in->diagnosis;
    const bool news = tally->verdict > earlier;
    if (news) {
        *diagnosis->explanation = '\0';
        diagnosis->cause = "";
        diagnosis->report.verdict = tally->verdict;
        in->exam.best.cause = NULL;
        RF_TRY(examine_spread(in, tally));
    }
    if (news && tally->verdict < RF_WRONG)
        RF_TRY(explain_by_order(in, tally));
    if (news && diagnosis->report.verdict > RF_ROUNDING)
        return explain_by_fault(in, tally);
    if (!in->exam.checker->options->map)
        return RF_OK;
    const double threshold =
        diagnosis->report.verdict > RF_ROUNDING ? in->most_likely : rf_infinity();
    return survey_window(in, threshold, &(rf_region){0}, (int64_t[RF_MOST_EXAMINED]){0}, &(int){0});
}

/* A kernel that never ran leaves zeros. Rounding may too, but hardly in every entry. */
static void mention_zeros(inquiry *in, const rf_check_tally *tally) {
    rf_diagnosis *diagnosis = in->diagnosis;
    rf_report *report = &diagnosis->report;
    if (!report->all_zero || (in->about.of_indices && report->verdict < RF_WRONG))
        return;
    const bool crossed = tally->first.across_cutoff;
    if (report->verdict == RF_INCONCLUSIVE && !crossed && rf_is_finite(report->first.bound) &&
        rf_is_finite(report->first.expected)) {
        report->verdict = RF_WRONG;
        in->about.reproduced = true;
    }
    rf_add_explanation(
        diagnosis, "unwritten",
        rf_say("it is all zeros%s",
               report->verdict == RF_IDENTICAL
                   ? ", as is the right result: a kernel that never ran would pass too"
                   : ": did the kernel launch, and was its result copied back?"));
}

/* ---- Windows ---- */

static int64_t window_rows(const rf_checker *checker) {
    const rf_operation_kind kind = checker->operation->kind;
    const int64_t room = rf_budget_room(&checker->context->host_memory, WINDOW_BYTES);
    if ((kind != RF_OP_PAIRS && kind != RF_OP_FILL) || checker->cols == 0)
        return checker->rows;
    return rf_min(checker->rows,
                  rf_max(room / rf_type_size(checker->right_type) / checker->cols, 1));
}

static rf_status note_if_all_zero(rf_checker *checker, rf_report *report) {
    rf_matrix x = checker->found;
    RF_TRY(rf_bring_matrix(checker, RF_HOST, &x));
    report->all_zero = x.rows * x.cols > 0;
    x = rf_is_sparse(&x) ? rf_dense(x.data, x.type, 1, x.entries) : x;
    for (int64_t k = 0; report->all_zero && k < x.rows * x.cols; k++) {
        report->all_zero = rf_element_at(&x, k) == 0;
        RF_TRY(rf_progress_poll_at(checker->context, k));
    }
    return RF_OK;
}

static rf_status judge_windows(inquiry *in, bool explains, rf_check_tally *tally) {
    rf_checker *checker = in->exam.checker;
    rf_subject *subject = &checker->subject;
    rf_report *report = &in->diagnosis->report;
    const bool comparable = report->entries == report->found_entries && report->entries > 0;
    const int64_t rows = checker->rows, window = window_rows(checker);
    const rf_matrix *x = checker->operation->a;
    const bool stored = checker->operation->kind == RF_OP_CONVERT && rf_is_sparse(x);
    void *values;
    RF_TRY(rf_check_allocate(checker, checker->home, stored ? x->entries : window * checker->cols,
                             rf_type_size(checker->right_type), &values));
    if (!comparable) { /* the operation still checks its arguments */
        RF_TRY(rf_compute_right(checker, 0, window < rows ? 1 : rows, values));
        return note_if_all_zero(checker, report);
    }
    in->whole = window == rows;
    for (int64_t first = 0; first < rows; first += window) {
        const int64_t count = rf_min(window, rows - first);
        const rf_verdict earlier = tally->verdict;
        rf_host_call_stage(checker->host_call, 3 * first, count, 3 * rows);
        RF_TRY(rf_compute_right(checker, first, count, values));
        if (checker->home == RF_DEVICE)
            RF_TRY(rf_cuda_synchronize(checker->context));
        rf_host_call_stage(checker->host_call, 3 * first + count, 0, 3 * rows);
        if (first == 0)
            RF_TRY(rf_place_subject(checker));
        RF_TRY(rf_bring_matrix(checker, checker->space, &subject->right));
        subject->first = first * checker->cols;
        subject->count = count * checker->cols;
        in->exam.right = (rf_matrix){0};
        rf_host_call_stage(checker->host_call, 3 * first + count, count, 3 * rows);
        RF_TRY(judge(checker, tally));
        rf_host_call_stage(checker->host_call, 3 * first + 2 * count, 0, 3 * rows);
        RF_TRY(describe(in, tally));
        if (explains)
            RF_TRY(explain(in, tally, earlier));
        else
            report->verdict = tally->verdict;
    }
    report->equal = tally->equal;
    report->all_zero = !tally->nonzero;
    return RF_OK;
}

rf_status rf_check_entries(rf_checker *checker, bool explains, rf_diagnosis *diagnosis) {
    RF_TRY(rf_describe_operation(checker));
    rf_report *report = &diagnosis->report;
    const rf_model *model = &checker->subject.model;
    diagnosis->precision = checker->precision;
    diagnosis->rows = checker->rows;
    diagnosis->cols = checker->cols;
    report->entries = checker->rows * checker->cols;
    report->found_entries = checker->found.rows * checker->found.cols;
    report->verdict = report->entries == report->found_entries ? RF_IDENTICAL : RF_WRONG;
    RF_SCOPED(end_inquiry)
    inquiry in = {{checker, .model = model},
                  diagnosis,
                  .about = {checker->rows > 1 ? checker->cols : 0, checker->has_indices,
                            .normalised = model->centred || model->divisor == RF_BY_NORMS}};
    rf_check_tally tally = rf_empty_tally();
    RF_TRY(judge_windows(&in, explains, &tally));
    if (explains) {
        mention_zeros(&in, &tally);
        rf_word_report(diagnosis, &in.about);
    }
    return RF_OK;
}
