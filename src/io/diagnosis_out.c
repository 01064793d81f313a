/* A check's report as JSON, through Jansson. */
#include "io/io.h"
#include "io/message.h"

#ifdef RF_HAVE_JANSSON
#include <jansson.h>
#include <math.h>
#include <stdio.h>

#include "check/words.h"

/* JSON has no word for these three. */
static json_t *number(double x) {
    return isfinite(x) ? json_real(x) : json_string(isnan(x) ? "nan" : x > 0 ? "inf" : "-inf");
}

static json_t *difference(const rf_difference *it, bool of_list) {
    if (it->entry < 0)
        return json_null();
    if (of_list)
        return json_pack("{sI}", "entry", (json_int_t)it->entry);
    return json_pack("{sIsososososo}", "entry", (json_int_t)it->entry, "expected",
                     number(it->expected), "found", number(it->found), "ulps", number(it->ulps),
                     "likely_error", number(it->bound), "typical_term", number(it->typical));
}

rf_status rf_check_json_output(void) {
    return RF_OK;
}

rf_status rf_print_diagnosis(const rf_diagnosis *diagnosis) {
    const rf_report *report = &diagnosis->report;
    const bool of_list = !isnan(diagnosis->recall);
    json_t *all = json_pack(
        "{sssssssss[II]sIsIsIsososososs}", "verdict", rf_verdict_word(report->verdict), "cause",
        diagnosis->cause, "explanation", diagnosis->explanation, "precision",
        rf_type_word(diagnosis->precision), "shape", (json_int_t)diagnosis->rows,
        (json_int_t)diagnosis->cols, "entries", (json_int_t)report->entries, "found_entries",
        (json_int_t)report->found_entries, "equal", (json_int_t)report->equal, "worst",
        difference(&report->worst, of_list), "first", difference(&report->first, of_list),
        "missable", number(diagnosis->missable), "recall",
        of_list ? json_real(diagnosis->recall) : json_null(), "text", diagnosis->text);
    if (!all)
        return rf_fail(RF_ERROR_MEMORY, "no memory for the report");
    /* The stream remembers a failed write, for whoever flushes it. */
    (void)json_dumpf(all, stdout, JSON_INDENT(2));
    (void)putchar('\n');
    json_decref(all);
    return RF_OK;
}
#else
rf_status rf_check_json_output(void) {
    return rf_lacks("write JSON", "Jansson", "libjansson-dev");
}

rf_status rf_print_diagnosis(const rf_diagnosis *diagnosis) {
    (void)diagnosis;
    return rf_check_json_output();
}
#endif
