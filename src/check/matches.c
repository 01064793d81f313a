/* Checking a list of the pairs that pass a cut-off. It may be in any order. */
#include <stdlib.h>

#include "check/claims.h"

typedef struct listed {
    int64_t i, j, entry;
} listed;

/* The right matches arrive in order, and are merged with the caller's, which have been sorted. */
typedef struct merge {
    rf_claim_list list;
    rf_matrix values; /* no rows if only pairs were given */
    listed *pairs;
    int64_t count, next, missing, extra;
    int64_t mirrored; /* pairs with i >= j, of a matrix with itself */
    rf_status status;
} merge;

static void end_merge(const merge *m) {
    rf_close_claims(&m->list);
}

static int compare_pairs(const void *first, const void *second) {
    const listed *a = first, *b = second;
    return a->i != b->i ? (a->i > b->i) - (a->i < b->i) : (a->j > b->j) - (a->j < b->j);
}

static double value_of(const merge *m, const listed *it) {
    return rf_round_as(rf_float_format_of(m->list.type), rf_element_at(&m->values, it->entry));
}

/* The next pair of the caller's is not a right one. */
static rf_status take_extra(merge *m) {
    const rf_pairs_job *job = &m->list.job;
    const listed *it = &m->pairs[m->next++];
    const bool inside = it->i >= job->first_row && it->i < job->first_row + job->row_count &&
                        it->j >= 0 && it->j < job->b.rows;
    const char *why = !inside                                           ? "is outside the matrices"
                      : it > m->pairs && compare_pairs(it - 1, it) == 0 ? "is listed twice"
                      : job->self && it->i >= it->j                     ? "does not have i < j"
                      : !rf_is_selected(&job->filters, it->i, it->j)    ? "is left out by a filter"
                                                                        : NULL;
    m->extra++;
    m->mirrored += job->self && it->i >= it->j;
    if (why) {
        rf_note_entry(&m->list, RF_WRONG, it->entry,
                      rf_say("the pair (%" PRId64 ", %" PRId64 ") %s", it->i, it->j, why));
        return RF_OK;
    }
    if (m->values.rows)
        RF_TRY(rf_add_claim(&m->list, (rf_pair_claim){RF_HAS_VALUE, it->entry, it->i, it->j,
                                                      .value = value_of(m, it)}));
    return rf_add_claim(&m->list, (rf_pair_claim){RF_PASSES_CUTOFF, it->entry, it->i, it->j,
                                                  .value = rf_cutoff_of(job, it->i)});
}

static rf_status take_right(merge *m, listed right, double value) {
    rf_claim_list *list = &m->list;
    while (m->next < m->count && compare_pairs(&m->pairs[m->next], &right) < 0)
        RF_TRY(take_extra(m));
    if (m->next == m->count || compare_pairs(&m->pairs[m->next], &right) > 0) {
        m->missing++;
        return rf_add_claim(list, (rf_pair_claim){RF_FAILS_CUTOFF, right.entry, right.i, right.j,
                                                  .value = rf_cutoff_of(&list->job, right.i)});
    }
    const listed *it = &m->pairs[m->next++];
    if (m->values.rows && value_of(m, it) != rf_round_as(rf_float_format_of(list->type), value))
        return rf_add_claim(
            list, (rf_pair_claim){RF_HAS_VALUE, it->entry, it->i, it->j, .value = value_of(m, it)});
    list->diagnosis->report.equal++;
    return RF_OK;
}

static int receive(void *user, int64_t count, const int64_t *i, const int64_t *j,
                   const void *values) {
    merge *m = user;
    for (int64_t n = 0; n < count && m->status == RF_OK; n++)
        m->status = take_right(m, (listed){i[n], j[n], m->list.diagnosis->report.entries++},
                               rf_load(values, m->list.job.type, n));
    return m->status != RF_OK;
}

static int64_t row_in(const rf_matrix *column, int64_t n) {
    const double row = rf_element_at(column, n);
    return fabs(row) < 0x1p62 && row == floor(row) ? (int64_t)row : -1;
}

static rf_status read_pairs(rf_checker *checker, const rf_claim *claim, merge *m) {
    rf_matrix rows, indices;
    RF_TRY(rf_fetch_column(checker, claim->indices, "indices", -1, &indices));
    m->count = indices.rows * indices.cols;
    RF_TRY(rf_fetch_column(checker, claim->rows, "rows", m->count, &rows));
    if (claim->values)
        RF_TRY(rf_fetch_column(checker, claim->values, "values", m->count, &m->values));
    RF_TRY(rf_check_allocate(checker, RF_HOST, m->count, sizeof *m->pairs, &m->pairs));
    for (int64_t n = 0; n < m->count; n++)
        m->pairs[n] = (listed){row_in(&rows, n), row_in(&indices, n), n};
    qsort(m->pairs, (size_t)m->count, sizeof *m->pairs, compare_pairs);
    return RF_OK;
}

rf_status rf_check_matches(rf_checker *checker, const rf_claim *claim, rf_diagnosis *diagnosis) {
    const rf_operation *op = checker->operation;
    rf_report *report = &diagnosis->report;
    RF_SCOPED(end_merge) merge m = {0};
    RF_TRY(rf_open_claims(checker, claim, diagnosis, &m.list));
    if (checker->options->map)
        return rf_fail(RF_ERROR_ARGUMENT, "a list of matches has no map");
    RF_TRY(read_pairs(checker, claim, &m));
    rf_host_call_stage(checker->host_call, 0, 1, 2);
    const rf_status status =
        rf_matches(checker->context, op->metric, op->a, op->b, op->pairs, receive, &m);
    if (m.status != RF_OK)
        return rf_fail(m.status, "no memory for the pairs that differ");
    RF_TRY(status);
    while (m.next < m.count)
        RF_TRY(take_extra(&m));
    RF_TRY(rf_judge_claims(&m.list));
    report->found_entries = m.count;
    diagnosis->rows = 1;
    diagnosis->cols = report->entries;
    diagnosis->recall = report->entries ? 1 - (double)m.missing / (double)report->entries : 1;
    if (m.mirrored > 0 && m.mirrored >= report->entries)
        rf_add_explanation(diagnosis, "triangle", rf_say("it lists the pairs with i >= j"));
    else if (m.count == 0 && report->verdict == RF_WRONG)
        rf_add_explanation(diagnosis, "unwritten",
                           rf_say("the list is empty: did the kernel launch?"));
    rf_add_line(diagnosis, "equal entries:     %" PRId64 " of %" PRId64, report->equal,
                report->entries);
    rf_add_line(diagnosis, "other pairs:       %" PRId64 " missing, %" PRId64 " extra", m.missing,
                m.extra);
    rf_word_list(&m.list);
    return RF_OK;
}
