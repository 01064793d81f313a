#include "check/claims.h"

#include <stdlib.h>

#include "api/conform.h"
#include "api/pairs_call.h"
#include "exact/result.h"

rf_status rf_open_claims(rf_checker *checker, const rf_claim *claim, rf_diagnosis *diagnosis,
                         rf_claim_list *list) {
    const rf_operation *operation = checker->operation;
    rf_pairs_job *job = &list->job;
    *list = (rf_claim_list){checker, .diagnosis = diagnosis};
    RF_TRY(rf_pairs_validate(checker->context,
                             operation->kind == RF_OP_NEAREST ? RF_ASK_NEAREST : RF_ASK_MATCHES,
                             operation->metric, operation->a, operation->b, operation->pairs, job));
    if (rf_base_of(&job->a) || rf_base_of(&job->b))
        return rf_fail(RF_ERROR_ARGUMENT, "a list is checked against plain rows, and not a base");
    checker->home = job->a.space;
    job->cutoff = rf_round_to(job->type, job->cutoff);
    const bool narrower = claim->values && !rf_is_integer(claim->values->type) &&
                          rf_type_size(claim->values->type) < rf_type_size(job->type);
    diagnosis->precision = list->type = narrower ? claim->values->type : job->type;
    RF_TRY(rf_bring_filters(checker, RF_HOST, job));
    if (!rf_is_sparse(&job->a) && !rf_is_sparse(&job->b))
        return RF_OK;
    RF_TRY(rf_bring_matrix(checker, RF_HOST, &job->a));
    return rf_bring_matrix(checker, RF_HOST, &job->b);
}

void rf_close_claims(const rf_claim_list *list) {
    free(list->claims);
}

rf_status rf_fetch_column(rf_checker *checker, const rf_matrix *column, const char *name,
                          int64_t count, rf_matrix *host) {
    RF_TRY(rf_fetch_matrix(checker->host_call, column, name, host));
    if (count >= 0 && host->rows * host->cols != count)
        return rf_fail(RF_ERROR_SHAPE, "there are %" PRId64 " %s for %" PRId64 " indices",
                       host->rows * host->cols, name, count);
    return RF_OK;
}

rf_status rf_add_claim(rf_claim_list *list, rf_pair_claim claim) {
    if (list->count == list->room) {
        list->room = 2 * list->room + 64;
        rf_pair_claim *more = realloc(list->claims, (size_t)list->room * sizeof *more);
        if (!more)
            return rf_fail(RF_ERROR_MEMORY, "no memory for the pairs that differ");
        list->claims = more;
    }
    list->claims[list->count++] = claim;
    return RF_OK;
}

void rf_note_entry(rf_claim_list *list, rf_verdict verdict, int64_t entry, rf_phrase words) {
    rf_report *report = &list->diagnosis->report;
    if (verdict > report->verdict || (verdict == report->verdict && entry < report->first.entry)) {
        report->verdict = verdict;
        report->first = report->worst = (rf_difference){.entry = entry};
        list->fault = words;
    }
}

/* ---- Judging ---- */

typedef struct batch {
    rf_context *context;
    rf_row_store rows[2];
    rf_checker checker;
} batch;

static void end_batch(batch *work) {
    rf_end_checker(&work->checker);
    for (int side = 0; side < 2; side++)
        rf_drop_store(work->context, &work->rows[side], NULL);
}

static rf_status gather(batch *work, const rf_matrix *x, int side, const int64_t *rows,
                        int64_t count) {
    work->rows[side] = rf_empty_store(x, x->space);
    return (
        rf_is_sparse(x)
            ? rf_conform(work->context, x, (rf_row_list){rows, count}, &work->rows[side])
            : rf_append_to_store(work->context, &work->rows[side], x, (rf_row_list){rows, count}));
}

/* The value that the pair's own error has to account for. */
static double claimed_value(rf_metric metric, const rf_pair_claim *it) {
    if (it->kind == RF_HAS_RANK)
        return it->value == it->exact ? it->exact : it->exact + (it->value - it->exact) / 2;
    const bool passes = rf_passes(metric, it->exact, it->value);
    return it->kind != RF_HAS_VALUE && passes == (it->kind == RF_PASSES_CUTOFF) ? it->exact
                                                                                : it->value;
}

static rf_phrase say_claim(const rf_claim_list *list, const rf_pair_claim *it, double likely) {
    static const char *const CLAIMS[] = {"is given the value", "stands where one of the value",
                                         "is listed, but the cut-off is",
                                         "is missing, but the cut-off is"};
    return rf_say("the pair (%" PRId64 ", %" PRId64
                  ") %s %s%s; its own is %s, with a likely error of %.3g",
                  it->i, it->j, CLAIMS[it->kind], rf_say_number(it->value, list->job.type).text,
                  it->kind == RF_HAS_RANK ? " should" : "",
                  rf_say_number(it->exact, list->job.type).text, likely);
}

static rf_status judge_batch(rf_claim_list *list, rf_pair_claim *claims, int64_t count) {
    rf_checker *outer = list->checker;
    RF_HOST_CALL(host_call, outer->context);
    const rf_pairs_job *job = &list->job;
    const rf_check_options options = {outer->options->accumulate, outer->options->products,
                                      .order = outer->options->order};
    RF_SCOPED(end_batch)
    batch work = {outer->context, .checker = {host_call, outer->context, .options = &options}};
    const rf_operation paired = {RF_OP_PAIRED, .metric = job->metric, .a = &work.rows[0].matrix,
                                 .b = &work.rows[1].matrix};
    rf_checker *checker = &work.checker;
    int64_t *rows;
    void *exact, *claimed;
    checker->operation = &paired;
    checker->home = job->a.space;
    RF_TRY(rf_check_allocate(checker, RF_HOST, count, sizeof *rows, &rows));
    for (int side = 0; side < 2; side++) {
        for (int64_t n = 0; n < count; n++)
            rows[n] = side ? claims[n].j : claims[n].i;
        RF_TRY(gather(&work, side ? &job->b : &job->a, side, rows, count));
    }
    RF_TRY(rf_check_allocate(checker, job->a.space, count, rf_type_size(job->type), &exact));
    RF_TRY(rf_paired(outer->context, job->metric, paired.a, paired.b, exact));
    RF_TRY(rf_bring_array(checker, RF_HOST, &exact, count, rf_type_size(job->type)));
    RF_TRY(rf_check_allocate(checker, RF_HOST, count, rf_type_size(list->type), &claimed));
    for (int64_t n = 0; n < count; n++) {
        claims[n].exact = rf_load(exact, job->type, n);
        /* A pair whose value is NaN is in no list. */
        const double value =
            rf_is_nan(claims[n].exact) ? 0 : claimed_value(job->metric, &claims[n]);
        rf_store_result(claimed, list->type, n, rf_round_as(rf_float_format_of(list->type), value));
    }
    checker->found = rf_dense(claimed, list->type, 1, count);
    rf_diagnosis found = {.report = {.worst.entry = -1, .first.entry = -1}};
    RF_TRY(rf_check_entries(checker, false, &found));
    list->diagnosis->missable = fmax(list->diagnosis->missable, found.missable);
    const rf_difference *first = &found.report.first;
    const rf_pair_claim *it = &claims[rf_max(first->entry, 0)];
    rf_note_entry(list, found.report.verdict ? found.report.verdict : RF_ROUNDING, it->entry,
                  say_claim(list, it, first->bound));
    return RF_OK;
}

rf_status rf_judge_claims(rf_claim_list *list) {
    enum { BATCH_ELEMENTS = 1 << 24 };
    const rf_matrix *b = &list->job.b;
    const int64_t each =
        1 +
        (rf_is_sparse(b) && rf_is_sparse(&list->job.a) ? b->entries / rf_max(b->rows, 1) : b->cols);
    const int64_t most = BATCH_ELEMENTS / each + 1;
    for (int64_t done = 0; done < list->count; done += most) {
        rf_host_call_stage(list->checker->host_call, list->count + done,
                           rf_min(most, list->count - done), 2 * list->count);
        RF_TRY(judge_batch(list, list->claims + done, rf_min(most, list->count - done)));
    }
    return RF_OK;
}

void rf_word_list(const rf_claim_list *list) {
    rf_diagnosis *diagnosis = list->diagnosis;
    const rf_verdict verdict = diagnosis->report.verdict;
    if (*diagnosis->explanation)
        rf_add_line(diagnosis, "explanation:       %.200s", diagnosis->explanation);
    if (verdict == RF_IDENTICAL)
        rf_add_line(diagnosis, "identical: it is the exact list");
    else if (verdict == RF_ROUNDING)
        rf_add_line(diagnosis,
                    "rounding: it differs only by ties, and by values within their likely error%s",
                    diagnosis->missable > 0
                        ? rf_say("; a fault smaller than about %.2g could have been missed",
                                 diagnosis->missable)
                              .text
                        : "");
    else
        rf_add_line(diagnosis, "%s: %.200s", rf_verdict_word(verdict), list->fault.text);
    if (verdict == RF_INCONCLUSIVE)
        rf_append_words(diagnosis->text, sizeof diagnosis->text, "; ",
                        "check the matrix of those rows, to tell");
}
