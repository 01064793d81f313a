/* What every reader reports: values that changed on the way in, and its notes. */
#include "io/read.h"

void rf_merge_losses(rf_losses *into, const rf_losses *later) {
    rf_merge_events(&into->changed, &later->changed);
    rf_merge_events(&into->overflowed, &later->overflowed);
}

static rf_sentence describe_loss(const rf_events *loss, const char *subject, const char *fate,
                                 rf_type type) {
    rf_sentence line =
        rf_format("%s %" PRId64 ", column %" PRId64 ": the %s", loss->text.start ? "line" : "row",
                  loss->line, loss->column, subject);
    if (loss->text.start)
        rf_add_clause(&line, " ", "%s", rf_quote(loss->text).text);
    rf_add_clause(&line, " ", "%s %s", fate, type == RF_F32 ? "f32" : "f64");
    if (loss->count > 1)
        rf_add_clause(&line, " ", "(and %" PRId64 " more)", loss->count - 1);
    return line;
}

rf_status rf_settle_losses(const rf_reading *reading, const rf_losses *losses, rf_type type) {
    if (losses->overflowed.count)
        return rf_refuse(
            "%s",
            describe_loss(&losses->overflowed, "finite number", "would be infinite in", type).text);
    if (losses->changed.count == 0 || reading->options.may_round)
        return RF_OK;
    const rf_sentence change =
        describe_loss(&losses->changed, "number", "changes when rounded to", type);
    if (!reading->options.type)
        return rf_refuse("%s, which has 53 bits; past 2^53, only a file of nothing but 64-bit "
                         "integers is read exactly. Give --dtype f64 to round it",
                         change.text);
    rf_warn(reading, "%s", change.text);
    return RF_OK;
}

bool rf_exact_integer(rf_span text, double value, rf_type type, uint64_t *bits) {
    if (!rf_is_safe_integer(value))
        return rf_scan_integer(text.start, text.end, type == RF_I64, bits) == text.end;
    *bits = (uint64_t)(int64_t)value;
    return type == RF_I64 || value >= 0;
}

bool rf_is_standard_input(const char *path) {
    return path[0] == '-' && (path[1] == '\0' || path[1] == ':');
}

const char *rf_input_name(const char *path) {
    return rf_is_standard_input(path) ? "standard input" : path;
}

rf_status rf_end_reading(rf_reading *reading, rf_status status) {
    rf_source_close(&reading->source);
    rf_bytes_free(&reading->blocks);
    rf_pool_destroy(reading->pool);
    if (status)
        return rf_fail(status, "%s: %s", reading->name, rf_message());
    if (reading->notes.text[0])
        rf_notify(reading->options.listener, RF_NOTE, reading->name, reading->notes);
    return RF_OK;
}
