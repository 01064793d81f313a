/* Checking a table of nearest neighbours, place by place. */
#include <stdlib.h>

#include "check/claims.h"

typedef struct table {
    rf_claim_list list;
    int64_t k;
    const int64_t *right;
    const void *right_values;
    rf_matrix found, found_values; /* the second has no rows if only indices were given */
    int64_t *sorted;               /* room for a query's indices */
    /* Of the places: those that have a right neighbour, and what was found in them. */
    int64_t filled, one_higher, reversed, found_self;
} table;

static void end_table(const table *t) {
    rf_close_claims(&t->list);
}

static int compare_indices(const void *a, const void *b) {
    const int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

/* -2 for anything that is neither a row nor -1. */
static int64_t index_at(const table *t, int64_t place) {
    const double j = rf_element_at(&t->found, place);
    return j >= -1 && j < (double)t->list.job.b.rows && j == floor(j) ? (int64_t)j : -2;
}

static int64_t query_at(const table *t, int64_t row) {
    const rf_pairs_options *options = t->list.checker->operation->pairs;
    return options && options->rows ? options->rows[row] : t->list.job.first_row + row;
}

/* Why row j can be no neighbour of query i, or NULL. */
static const char *objection(const table *t, int64_t i, int64_t j) {
    const rf_pairs_job *job = &t->list.job;
    if (j < 0)
        return j == -1 ? NULL : "is no row";
    const int64_t at = RF_FIRST_WHERE(n, 0, t->k, t->sorted[n] >= j);
    if (at + 1 < t->k && t->sorted[at + 1] == j)
        return "is listed twice";
    return job->self && i == j                   ? "is the query itself"
           : rf_is_selected(&job->filters, i, j) ? NULL
                                                 : "is left out by a filter";
}

static rf_status compare_place(table *t, int64_t i, int64_t place) {
    rf_claim_list *list = &t->list;
    const rf_pairs_job *job = &list->job;
    const int64_t j = index_at(t, place), right = t->right[place], rank = place % t->k;
    const double value = rf_load(t->right_values, job->type, place);
    const rf_float_format format = rf_float_format_of(list->type);
    const double given =
        t->found_values.rows ? rf_round_as(format, rf_element_at(&t->found_values, place)) : 0;
    const bool same_value =
        !t->found_values.rows || j < 0 || (j == right && given == rf_round_as(format, value));
    t->filled += right >= 0;
    t->one_higher += right >= 0 && rf_element_at(&t->found, place) == (double)(right + 1);
    t->reversed += right >= 0 && j == t->right[place - rank + t->k - 1 - rank];
    t->found_self += job->self && j == i;
    list->diagnosis->report.equal += j == right && same_value;
    const char *why = j == -1 && right >= 0 && !job->has_cutoff ? "is missing" : objection(t, i, j);
    if (why) {
        rf_note_entry(list, RF_WRONG, place,
                      rf_say("neighbour %" PRId64 " of query %" PRId64 ", %.17g, %s", rank, i,
                             rf_element_at(&t->found, place), why));
        return RF_OK;
    }
    if (!same_value)
        RF_TRY(rf_add_claim(list, (rf_pair_claim){RF_HAS_VALUE, place, i, j, .value = given}));
    if (j == right)
        return RF_OK;
    const rf_claim_kind kind = j < 0 ? RF_FAILS_CUTOFF : right < 0 ? RF_PASSES_CUTOFF : RF_HAS_RANK;
    return rf_add_claim(
        list, (rf_pair_claim){kind, place, i, j < 0 ? right : j,
                              .value = kind == RF_HAS_RANK ? value : rf_cutoff_of(job, i)});
}

/* A row counts as found if it is as near as the query's last right neighbour. */
static double recall_of(const table *t, int64_t places) {
    const rf_pairs_job *job = &t->list.job;
    int64_t found = 0;
    for (int64_t place = 0; place < places; place++)
        found += t->right[place] >= 0 && index_at(t, place) == t->right[place];
    for (const rf_pair_claim *it = t->list.claims; it < t->list.claims + t->list.count; it++) {
        if (it->kind != RF_HAS_RANK)
            continue;
        const int64_t start = it->entry / t->k * t->k;
        const int64_t end = RF_FIRST_WHERE(place, start, start + t->k, t->right[place] < 0);
        found += rf_passes(job->metric, it->exact, rf_load(t->right_values, job->type, end - 1));
    }
    return t->filled ? (double)found / (double)t->filled : 1;
}

static void explain(const table *t) {
    rf_diagnosis *diagnosis = t->list.diagnosis;
    if (diagnosis->report.verdict != RF_WRONG)
        return;
    if (t->one_higher == t->filled && t->filled > 1)
        rf_add_explanation(diagnosis, "shifted indices", rf_say("the indices count from 1"));
    else if (t->reversed == t->filled && t->filled > 1)
        rf_add_explanation(diagnosis, "order of neighbours",
                           rf_say("the neighbours come farthest first"));
    else if (t->found_self == t->list.job.row_count)
        rf_add_explanation(diagnosis, "formula", rf_say("each query finds itself"));
    else if (diagnosis->recall == 1 && !t->found_values.rows)
        rf_add_explanation(diagnosis, "order of neighbours",
                           rf_say("the right neighbours are in another order"));
}

static rf_status find_right(rf_checker *checker, table *t, int64_t places) {
    const rf_operation *op = checker->operation;
    const int64_t size = rf_type_size(t->list.job.type);
    int64_t *indices;
    void *values;
    RF_TRY(rf_check_allocate(checker, checker->home, places, sizeof *indices, &indices));
    RF_TRY(rf_check_allocate(checker, checker->home, places, size, &values));
    rf_host_call_stage(checker->host_call, 0, 1, 2);
    RF_TRY(
        rf_nearest(checker->context, op->metric, op->a, op->b, t->k, op->pairs, indices, values));
    rf_host_call_stage(checker->host_call, 1, 0, 2);
    t->right = indices;
    t->right_values = values;
    RF_TRY(rf_bring_array(checker, RF_HOST, &t->right, places, sizeof *indices));
    return rf_bring_array(checker, RF_HOST, &t->right_values, places, size);
}

rf_status rf_check_neighbours(rf_checker *checker, const rf_claim *claim, rf_diagnosis *diagnosis) {
    RF_SCOPED(end_table) table t = {.k = checker->operation->k};
    rf_report *report = &diagnosis->report;
    RF_TRY(rf_open_claims(checker, claim, diagnosis, &t.list));
    diagnosis->rows = t.list.job.row_count;
    diagnosis->cols = t.k;
    if (t.k < 1 || __builtin_mul_overflow(diagnosis->rows, t.k, &report->entries))
        return rf_fail(RF_ERROR_ARGUMENT,
                       "k must be at least 1, and the table's size not overflow");
    RF_TRY(rf_fetch_column(checker, claim->indices, "indices", -1, &t.found));
    report->found_entries = t.found.rows * t.found.cols;
    if (claim->values)
        RF_TRY(rf_fetch_column(checker, claim->values, "values", report->found_entries,
                               &t.found_values));
    if (report->found_entries != report->entries) {
        report->verdict = RF_WRONG;
        rf_word_report(diagnosis, &(rf_report_context){0});
        return RF_OK;
    }
    RF_TRY(find_right(checker, &t, report->entries));
    RF_TRY(rf_check_allocate(checker, RF_HOST, t.k, sizeof *t.sorted, &t.sorted));
    for (int64_t row = 0; row < diagnosis->rows; row++) {
        for (int64_t rank = 0; rank < t.k; rank++)
            t.sorted[rank] = index_at(&t, row * t.k + rank);
        qsort(t.sorted, (size_t)t.k, sizeof *t.sorted, compare_indices);
        for (int64_t place = row * t.k; place < (row + 1) * t.k; place++) {
            RF_TRY(compare_place(&t, query_at(&t, row), place));
            RF_TRY(rf_progress_poll_at(checker->context, place));
        }
    }
    RF_TRY(rf_judge_claims(&t.list));
    diagnosis->recall = recall_of(&t, report->entries);
    explain(&t);
    for (int64_t place = 0; checker->options->map && place < report->entries; place++)
        checker->options->map[place] = index_at(&t, place) == t.right[place] ? RF_MARK_EQUAL
                                       : report->verdict > RF_ROUNDING       ? RF_MARK_OFF
                                                                             : RF_MARK_NEAR;
    rf_add_line(diagnosis, "equal entries:     %" PRId64 " of %" PRId64, report->equal,
                report->entries);
    rf_add_line(diagnosis, "recall:            %.6g, with ties counted as found",
                diagnosis->recall);
    rf_word_list(&t.list);
    return RF_OK;
}
