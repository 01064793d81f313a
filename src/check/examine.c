#include "check/examine.h"

#include <stdlib.h>

#include "cuda/cuda_backend.h"

static rf_status read_entry(rf_checker *checker, const rf_matrix *x, int64_t entry, double *value) {
    uint64_t word = 0;
    if (x->space == RF_DEVICE)
        RF_TRY(rf_cuda_download(checker->context, &word,
                                rf_element_address(x, entry / x->cols, entry % x->cols),
                                (size_t)rf_type_size(x->type)));
    *value = x->space == RF_HOST ? rf_element_at(x, entry) : rf_load(&word, x->type, 0);
    return RF_OK;
}

/* ---- Terms ---- */

/* How many terms an entry has. It takes the offsets on the host. */
static int64_t count_terms(const rf_checker *checker, int64_t entry) {
    rf_operands operands = checker->subject.operands;
    operands.segments.offsets = checker->host_offsets;
    return rf_terms_of_entry(&operands, entry).count;
}

static rf_status copy_terms(const rf_checker *checker, int64_t entry, int64_t count, double *x,
                            double *y) {
    const rf_operands *operands = &checker->subject.operands;
    if (checker->space == RF_DEVICE)
        return count ? rf_cuda_copy_terms(checker->context, operands, entry, count, x, y) : RF_OK;
    const rf_entry_terms terms = rf_terms_of_entry(operands, entry);
    rf_term_reader reader = rf_read_terms(&terms, true);
    for (int64_t k = 0; k < count && rf_next_term(&terms, &reader); k++) {
        x[k] = reader.x;
        y[k] = reader.y;
        RF_TRY(rf_progress_poll_at(checker->context, k));
    }
    return RF_OK;
}

static rf_status take_terms(const rf_checker *checker, rf_examined *it) {
    const int64_t count = it->count;
    it->x = calloc(2 * (size_t)count + 1, sizeof *it->x);
    if (!it->x)
        return rf_fail(RF_ERROR_MEMORY, "no memory for the terms of an entry");
    it->y = it->x + count;
    RF_TRY(copy_terms(checker, it->entry, count, it->x, it->y));
    it->count = 0;
    for (int64_t k = 0; k < count; k++) {
        it->x[it->count] = it->x[k];
        it->y[it->count] = it->y[k];
        it->count += !(checker->subject.model.skip_nan && rf_is_nan(it->x[k]));
    }
    const rf_entry_kind kind = checker->subject.operands.kind;
    const int64_t next = it->entry + 1;
    if ((kind == RF_PER_SEGMENT || kind == RF_PER_ROW) && next < checker->rows * checker->cols &&
        count_terms(checker, next) > 0)
        RF_TRY(copy_terms(checker, next, 1, &it->next_x, &it->next_y));
    return RF_OK;
}

/* ---- Allowances ---- */

typedef struct allowing {
    rf_context *context;
    rf_subject subject;
    const rf_examined *entry;
    rf_allowance allowed;
} allowing;

/* A task, so that reading long entries can be cancelled. */
static void allow(void *argument, int64_t task, int worker) {
    (void)task, (void)worker;
    allowing *work = argument;
    const rf_examined *it = work->entry;
    const rf_subject *subject = &work->subject;
    const rf_unfolding x = rf_unfolding_of((rf_matrix[]){rf_dense(it->x, RF_F64, 1, it->count)});
    const rf_unfolding y = rf_unfolding_of((rf_matrix[]){rf_dense(it->y, RF_F64, 1, it->count)});
    const rf_pairs_job *rules = &subject->rules;
    if (rules->has_diagonal &&
        rules->first_row + it->entry / rules->b.rows == it->entry % rules->b.rows)
        return;
    rf_entry_terms terms = {&x, subject->operands.has_b ? &y : NULL, .count = it->count};
    if (!it->x && subject->model.action == RF_ADDS)
        terms = rf_terms_of_entry(&subject->operands, it->entry);
    work->allowed = rf_allow_entry(work->context, subject, &terms, it->entry, it->right);
    if (rf_is_finite(it->right))
        work->allowed.likely += rf_last_place(&subject->model, it->right, it->right);
}

rf_status rf_allow_under(const rf_examination *exam, const rf_model *model,
                         const rf_examined *entry, rf_allowance *allowed) {
    allowing work = {exam->checker->context, exam->checker->subject, .entry = entry};
    work.subject.model = *model;
    RF_TRY(rf_parallel(work.context, 1, 1, allow, &work));
    *allowed = work.allowed;
    return RF_OK;
}

/* ---- Entries ---- */

void rf_drop_examined(rf_examination *exam, int kept) {
    while (exam->count > kept)
        free(exam->entries[--exam->count].x);
}

rf_status rf_take_entries(rf_examination *exam, const int64_t *entries, int count) {
    rf_checker *checker = exam->checker;
    const rf_subject *subject = &checker->subject;
    const rf_model *model = exam->model = &subject->model;
    const bool reads = checker->operation->kind < RF_OP_FILL;
    rf_drop_examined(exam, 0);
    exam->has_terms =
        reads && checker->depth <= RF_MOST_COPIED_DEPTH && model->action != RF_COUNTS_BITS;
    for (int64_t terms = 0; exam->count < count;) {
        const int64_t entry = entries[exam->count], depth = reads ? count_terms(checker, entry) : 0;
        if ((terms += depth) > RF_EXAMINED_TERMS && exam->count > 0)
            break;
        rf_examined *it = &exam->entries[exam->count++];
        *it = (rf_examined){entry, .count = depth, .next_x = rf_nan()};
        RF_TRY(read_entry(checker, exam->right.data ? &exam->right : &subject->right,
                          entry - subject->first, &it->right));
        RF_TRY(read_entry(checker, exam->right.data ? &exam->found : &subject->found, entry,
                          &it->found));
        if (model->action != RF_LOCATES) {
            it->right = rf_round_as(model->output, it->right);
            it->found = rf_round_as(model->output, it->found);
        }
        if (exam->has_terms)
            RF_TRY(take_terms(checker, it));
    }
    return RF_OK;
}

rf_status rf_examine(rf_examination *exam, const int64_t *entries, int count) {
    RF_TRY(rf_take_entries(exam, entries, count));
    for (int n = 0; n < exam->count && exam->model->action != RF_LOCATES; n++)
        RF_TRY(rf_allow_under(exam, exam->model, &exam->entries[n], &exam->entries[n].allowed));
    return RF_OK;
}

/* ---- Scores ---- */

static bool repeats_an_earlier(const rf_examination *exam, int n) {
    const rf_examined *it = &exam->entries[n];
    for (const rf_examined *other = exam->entries; other < it; other++)
        if (rf_are_alike(other->found, it->found) && rf_are_alike(other->right, it->right))
            return true;
    return false;
}

/* Whole numbers agree by chance as often as they are near. */
static double finest_miss(const rf_examination *exam, const rf_examined *it) {
    return rf_are_whole(it->found, it->right)
               ? fmax(0.25, rf_spacing_at(exam->model->output, it->found) / 2)
               : rf_spacing_at(exam->model->output, fmax(fabs(it->found), fabs(it->right))) / 2;
}

/* What a prediction has to account for. Rounding on smooth data errs alike in every entry, and some
 * range of terms is then always near it. So to overrule the likely error only the change from the
 * entry before counts, and only what is predicted to better than an eighth. */
static double news_in(const rf_examination *exam, const rf_examined *it) {
    const double off = it->found - it->right;
    if (!exam->overrules)
        return fabs(off);
    const double before = it > exam->entries ? it[-1].found - it[-1].right : 0;
    return fmin(fabs(off), fabs(off - before)) / 8;
}

double rf_score_of(const rf_examination *exam, const double *predictions, double slack,
                   double cost) {
    enum { MOST_BITS = 24 };
    double score = -cost;
    for (int n = 0; n < exam->count; n++) {
        const rf_examined *it = &exam->entries[n];
        if (rf_is_nan(predictions[n]) && !rf_is_nan(it->found))
            continue;
        const double prediction = rf_round_as(exam->model->output, predictions[n]);
        if (!rf_predicts(it, prediction, slack))
            return 0;
        const double miss = fmax(fabs(it->found - prediction), finest_miss(exam, it));
        if (!repeats_an_earlier(exam, n) && rf_is_finite(it->found))
            score += fmax(fmin(log2(news_in(exam, it) / miss), MOST_BITS), 0);
    }
    return score > exam->best.score ? score : 0;
}
