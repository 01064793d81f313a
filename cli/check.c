/* --check: reading the user's result, and putting the library's report into words. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "metrics/metrics.h"
#include "run.h"

/* ---- Reading ---- */

/* Indices if `index_count` is not NULL, else values. */
static rf_status read_with(cli_run *run, const rf_read_options *options, int64_t *index_count) {
    const char *path = run->request->given[FLAG_CHECK];
    return index_count ? rf_read_integers(path, options, &run->found_indices, index_count,
                                          &run->found.format)
                       : rf_read_matrix(path, options, &run->found);
}

/* The flags for text describe the inputs. They serve this file too if it cannot be read without
 * them, or if it is standard input and cannot be tried twice. */
static rf_status read_either_way(cli_run *run, int64_t expected, int64_t *index_count) {
    const cli_request *request = run->request;
    const rf_read_options *flags = &request->reading;
    rf_read_options options = {.raw = request->given[FLAG_CHECK_RAW],
                               .threads = request->config.threads,
                               .may_round = !index_count,
                               .expected = expected,
                               .listener = cli_listener};
    if (options.raw)
        return read_with(run, &options, index_count);
    /* With no input to describe, they can only be meant for this file. */
    const bool for_inputs =
        run->a.input.format == RF_DELIMITED_TEXT || run->b.input.format == RF_DELIMITED_TEXT;
    if (for_inputs && (cli_text_flag(request) || flags->encoding) &&
        strcmp(request->given[FLAG_CHECK], "-") != 0 &&
        read_with(run, &options, index_count) == RF_OK)
        return RF_OK;
    options.delimiter = flags->delimiter;
    options.decimal = flags->decimal;
    options.encoding = flags->encoding;
    options.header = flags->header;
    options.row_names = flags->row_names;
    options.totals = flags->totals;
    options.comments = flags->comments;
    options.keep_empty_rows = flags->keep_empty_rows;
    const rf_status status = read_with(run, &options, index_count);
    if (status != RF_OK && strstr(rf_message(), "--raw"))
        return rf_fail(status, "%s, which for the file of --check is --check-raw TYPE",
                       rf_message());
    return status;
}

rf_status cli_read_found(cli_run *run, int64_t expected) {
    RF_TRY(read_either_way(run, expected, NULL));
    RF_TRY(cli_vet_input_options(run, run->found.format));
    return cli_progress_start(run->context);
}

rf_status cli_read_found_indices(cli_run *run, int64_t expected, int64_t *count) {
    RF_TRY(read_either_way(run, expected, count));
    RF_TRY(cli_vet_input_options(run, run->found.format));
    return cli_progress_start(run->context);
}

/* ---- The report ---- */

typedef struct phrase {
    char text[160];
} phrase;

typedef struct report_view {
    const cli_run *run;
    const rf_report *report;
    int64_t cols;
    bool of_indices;
} report_view;

static phrase number(const report_view *view, double value) {
    phrase words;
    rf_format_number(value, view->run->type, words.text);
    return words;
}

static phrase place(const report_view *view, int64_t entry) {
    phrase words;
    if (view->cols)
        snprintf(words.text, sizeof words.text,
                 "entry %" PRId64 " (row %" PRId64 ", column %" PRId64 ")", entry,
                 entry / view->cols, entry % view->cols);
    else
        snprintf(words.text, sizeof words.text, "entry %" PRId64, entry);
    return words;
}

static phrase contrast(const report_view *view, const rf_difference *difference) {
    const phrase found = number(view, difference->found);
    const phrase expected = number(view, difference->expected);
    phrase words;
    if (view->of_indices)
        snprintf(words.text, sizeof words.text,
                 "index %" PRId64 " (value %.32s), expected index %" PRId64 " (value %.32s)",
                 view->run->found_indices[difference->entry], found.text,
                 difference->expected_index, expected.text);
    else
        snprintf(words.text, sizeof words.text, "%.32s, expected %.32s", found.text, expected.text);
    return words;
}

static void print_figures(const report_view *view) {
    const rf_report *report = view->report;
    const rf_difference *worst = &report->worst;
    printf("equal entries:     %" PRId64 " of %" PRId64 "\n", report->equal, report->entries);
    if (worst->entry < 0) {
        printf("worst difference:  0 units in the last place (ulps)\n");
        return;
    }
    printf("worst difference:  %.0f unit%s in the last place (ulps), at %s\n", worst->ulps,
           worst->ulps == 1 ? "" : "s", place(view, worst->entry).text);
    printf("found there:       %s\n", contrast(view, worst).text);
    printf("error bound there: %.3g", worst->bound);
    if (!view->of_indices)
        printf(", against a difference of %.3g", fabs(worst->found - worst->expected));
    if (worst->typical > 0)
        printf(" and a typical term of %.3g", worst->typical);
    printf("\n");
}

static void print_clues(const report_view *view) {
    const rf_report *report = view->report;
    const rf_matrix *found = &view->run->found.matrix;
    if (report->all_zero)
        printf("the file is all zeros%s\n",
               report->verdict == RF_IDENTICAL
                   ? ", as is the right result: a kernel that never ran would pass too"
                   : ": did the kernel launch, and was its result copied back?");
    if (report->verdict == RF_IDENTICAL || view->of_indices)
        return;
    if (found->type == RF_F32 && view->run->type == RF_F64)
        printf("the file is f32, but the bounds are for f64: if your code computes in f32, "
               "add --dtype f32\n");
    if (view->cols && found->rows == view->cols && found->cols != view->cols && found->rows > 1 &&
        found->cols > 1 && report->found_entries == report->entries)
        printf("the file is %" PRId64 " x %" PRId64 ", the transpose of the result's shape\n",
               found->rows, found->cols);
}

static const char *suggested_test(const report_view *view) {
    const cli_request *request = view->run->request;
    const rf_difference *first = &view->report->first;
    if (first->across_cutoff)
        return "the two lie on different sides of the cut-off, so check the matrix without one";
    if (!isfinite(first->found) || !isfinite(first->expected) || !isfinite(first->bound))
        return "a plain loop can overflow or underflow here, so try small whole numbers as input";
    if (request->command->family & CLI_COMPARISONS && rf_normalises(request->metric))
        return "try small whole numbers as input and compare the dot products, which a right "
               "kernel then gets exactly";
    return "try small whole numbers as input (such as 0 and 1), which a right kernel adds exactly";
}

static void print_verdict(const report_view *view) {
    const rf_report *report = view->report;
    const rf_difference *first = &report->first;
    if (report->found_entries != report->entries)
        printf("wrong: the file has %" PRId64 " entr%s, and the result has %" PRId64 "\n",
               report->found_entries, report->found_entries == 1 ? "y" : "ies", report->entries);
    else if (report->verdict == RF_IDENTICAL)
        printf("identical: every entry is the exact result, rounded once\n");
    else if (report->verdict == RF_ROUNDING)
        printf("rounding: %s\n", view->of_indices
                                     ? "every index that differs points to an equal value"
                                     : "every difference is within the error bound, and too small "
                                       "to be a lost term");
    else if (report->verdict == RF_INCONCLUSIVE)
        printf("inconclusive: %s is %s; rounding could explain that, and so could a bug; %s\n",
               place(view, first->entry).text, contrast(view, first).text, suggested_test(view));
    else if (first->bound > 0 && isfinite(first->found - first->expected))
        printf("wrong: %s is %s; it is off by %.3g, and rounding explains at most %.3g\n",
               place(view, first->entry).text, contrast(view, first).text,
               fabs(first->found - first->expected), first->bound);
    else
        printf("wrong: %s is %s; no rounding explains that\n", place(view, first->entry).text,
               contrast(view, first).text);
}

rf_status cli_print_report(cli_run *run, const rf_report *report, int64_t cols) {
    const cli_request *request = run->request;
    const report_view view = {run, report, cols,
                              request->command->family == CLI_PLACE && !request->given[FLAG_MASK]};
    cli_progress_stop();
    run->exit_status = report->verdict == RF_WRONG          ? CLI_EXIT_WRONG
                       : report->verdict == RF_INCONCLUSIVE ? CLI_EXIT_INCONCLUSIVE
                                                            : CLI_EXIT_DONE;
    if (report->found_entries == report->entries)
        print_figures(&view);
    print_clues(&view);
    print_verdict(&view);
    return RF_OK;
}
