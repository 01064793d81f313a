#include "check/words.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "check/model.h"
#include "core/status.h"

rf_phrase rf_say(const char *format, ...) {
    rf_phrase phrase;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(phrase.text, sizeof phrase.text, format, arguments);
    va_end(arguments);
    return phrase;
}

void rf_append_words(char *text, size_t size, const char *joint, const char *words) {
    const size_t used = strlen(text);
    (void)snprintf(text + used, size - used, "%s%s", used ? joint : "", words);
}

void rf_add_explanation(rf_diagnosis *diagnosis, const char *cause, rf_phrase words) {
    diagnosis->cause = *diagnosis->cause ? diagnosis->cause : cause;
    rf_append_words(diagnosis->explanation, sizeof diagnosis->explanation, "; ", words.text);
}

rf_phrase rf_say_number(double x, rf_type type) {
    enum { MOST_DIGITS = 17 };
    if (rf_is_nan(x) || (fabs(x) < 1e15 && x == floor(x)))
        return rf_is_nan(x) ? rf_say("nan") : rf_say("%.0f", x);
    for (int digits = 1;; digits++) {
        const rf_phrase phrase = rf_say("%.*g", digits, x);
        if (digits == MOST_DIGITS ||
            rf_round_as(rf_float_format_of(type), strtod(phrase.text, NULL)) == x)
            return phrase;
    }
}

const char *rf_type_word(rf_type type) {
    return type == RF_F16 ? "f16" : type == RF_BF16 ? "bf16" : type == RF_F32 ? "f32" : "f64";
}

const char *rf_verdict_word(rf_verdict verdict) {
    static const char *const WORDS[] = {"identical", "rounding", "inconclusive", "wrong"};
    return WORDS[verdict];
}

/* ---- A report on entries ---- */

static rf_phrase place(const rf_report_context *about, int64_t entry) {
    if (!about->cols)
        return rf_say("entry %" PRId64, entry);
    return rf_say("entry %" PRId64 " (row %" PRId64 ", column %" PRId64 ")", entry,
                  entry / about->cols, entry % about->cols);
}

static rf_phrase contrast(const rf_diagnosis *diagnosis, const rf_report_context *about,
                          bool first) {
    const rf_difference *it = first ? &diagnosis->report.first : &diagnosis->report.worst;
    const rf_phrase found = rf_say_number(it->found, diagnosis->precision);
    const rf_phrase expected = rf_say_number(it->expected, diagnosis->precision);
    if (!about->of_indices)
        return rf_say("%s, expected %s", found.text, expected.text);
    return rf_say("index %s (value %s), expected index %" PRId64 " (value %s)",
                  rf_say_number(about->found_indices[first], RF_F64).text, found.text,
                  it->expected_index, expected.text);
}

static void word_figures(rf_diagnosis *diagnosis, const rf_report_context *about) {
    const rf_report *report = &diagnosis->report;
    const rf_difference *worst = &report->worst;
    rf_add_line(diagnosis, "equal entries:     %" PRId64 " of %" PRId64, report->equal,
                report->entries);
    if (worst->entry < 0)
        return;
    rf_add_line(diagnosis, "worst difference:  %.0f unit%s in the last place (ulps) of %s, at %s",
                worst->ulps, worst->ulps == 1 ? "" : "s", rf_type_word(diagnosis->precision),
                place(about, worst->entry).text);
    rf_add_line(diagnosis, "found there:       %s", contrast(diagnosis, about, false).text);
    if (!about->of_indices)
        rf_add_line(diagnosis, "likely error:      %.3g there, against a difference of %.3g%s",
                    worst->bound, fabs(worst->found - worst->expected),
                    worst->typical > 0 ? rf_say(" and a typical term of %.3g", worst->typical).text
                                       : "");
}

static const char *suggested_test(const rf_difference *first, const rf_report_context *about) {
    if (first->across_cutoff)
        return "the two lie on different sides of the cut-off, so check the matrix without one";
    if (!rf_is_finite(first->found) || !rf_is_finite(first->expected) ||
        !rf_is_finite(first->bound))
        return "a plain loop can overflow or underflow here, so try small whole numbers as input";
    if (about->normalised)
        return "try shorter rows, or small whole numbers as input and their dot products, which a "
               "right kernel gets exactly";
    return "try small whole numbers as input (such as 0 and 1), which a right kernel adds exactly, "
           "or say that the order is a tree";
}

static rf_phrase word_rounding(const rf_diagnosis *diagnosis, const rf_report_context *about) {
    if (about->of_indices)
        return rf_say("every index that differs points to an equal value");
    return rf_say("%s; a fault smaller than about %.2g could have been missed",
                  about->reproduced ? "an ordinary order gives these very bits"
                                    : "every difference is within its likely error",
                  diagnosis->missable);
}

static void word_verdict(rf_diagnosis *diagnosis, const rf_report_context *about) {
    const rf_report *report = &diagnosis->report;
    const rf_difference *first = &report->first;
    const double off = fabs(first->found - first->expected);
    if (report->verdict == RF_IDENTICAL) {
        rf_add_line(diagnosis, "identical: every entry is the exact result, rounded once");
        return;
    }
    if (report->verdict == RF_ROUNDING) {
        rf_add_line(diagnosis, "rounding: %s", word_rounding(diagnosis, about).text);
        return;
    }
    rf_add_line(diagnosis, "%s: %s is %s", rf_verdict_word(report->verdict),
                place(about, first->entry).text, contrast(diagnosis, about, true).text);
    const rf_phrase reason =
        report->verdict == RF_INCONCLUSIVE
            ? rf_say("rounding could explain that, and so could a bug; %s",
                     suggested_test(first, about))
        : about->reproduced ? rf_say("rounding could be as far off, but a fault reproduces it")
        : first->bound > 0 && rf_is_finite(off)
            ? rf_say("it is off by %.3g, and its likely error is %.3g", off, first->bound)
            : rf_say("no rounding explains that");
    rf_append_words(diagnosis->text, sizeof diagnosis->text, "; ", reason.text);
}

void rf_word_report(rf_diagnosis *diagnosis, const rf_report_context *about) {
    const rf_report *report = &diagnosis->report;
    if (report->found_entries == report->entries)
        word_figures(diagnosis, about);
    if (*diagnosis->explanation) {
        rf_add_line(diagnosis, "explanation:       ");
        rf_append_words(diagnosis->text, sizeof diagnosis->text, "", diagnosis->explanation);
    }
    if (report->found_entries == report->entries)
        word_verdict(diagnosis, about);
    else
        rf_add_line(diagnosis, "wrong: it has %" PRId64 " entr%s, and the result has %" PRId64,
                    report->found_entries, report->found_entries == 1 ? "y" : "ies",
                    report->entries);
}
