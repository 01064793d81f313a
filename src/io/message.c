#include "io/message.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

int rf_character_length(const char *at, const char *end) {
    const unsigned char *byte = (const unsigned char *)at;
    if (byte[0] < 0x80)
        return 1;
    const int length = byte[0] < 0xe0 ? 2 : byte[0] < 0xf0 ? 3 : 4;
    if (byte[0] < 0xc2 || byte[0] > 0xf4 || end - at < length)
        return 0;
    for (int k = 1; k < length; k++)
        if ((byte[k] & 0xc0) != 0x80)
            return 0;
    /* Overlong forms, surrogates, and code points past the last. */
    const int lead = byte[0] << 8 | byte[1];
    const bool barred = (lead >= 0xe080 && lead < 0xe0a0) || (lead >= 0xeda0 && lead < 0xee00) ||
                        (lead >= 0xf080 && lead < 0xf090) || lead >= 0xf490;
    return barred ? 0 : length;
}

bool rf_is_utf8(rf_span span) {
    for (int length; span.start < span.end; span.start += length)
        if (!(length = rf_character_length(span.start, span.end)))
            return false;
    return true;
}

rf_excerpt rf_quote(rf_span span) {
    enum { RESERVE = sizeof "\\xff...\"" };
    rf_excerpt excerpt = {"\""};
    char *out = excerpt.text + 1;
    const char *at = span.start;
    while (at < span.end && out + RESERVE < excerpt.text + sizeof excerpt.text) {
        const int length = rf_character_length(at, span.end);
        const unsigned char byte = (unsigned char)*at;
        const bool control = byte < ' ' || byte == 0x7f ||
                             (length == 2 && byte == 0xc2 && (unsigned char)at[1] < 0xa0);
        if (length && !control) {
            out = mempcpy(out, at, (size_t)length);
            at += length;
        } else {
            out += byte == '\t' ? snprintf(out, RESERVE, "\\t")
                                : snprintf(out, RESERVE, "\\x%02x", byte);
            at++;
        }
    }
    (void)stpcpy(out, at < span.end ? "...\"" : "\"");
    return excerpt;
}

void rf_add_clause(rf_sentence *sentence, const char *joint, const char *format, ...) {
    rf_sentence clause;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(clause.text, sizeof clause.text, format, arguments);
    va_end(arguments);
    const size_t used = strlen(sentence->text);
    if (snprintf(sentence->text + used, sizeof sentence->text - used, "%s%s", used ? joint : "",
                 clause.text) < 0)
        sentence->text[used] = '\0';
}

void rf_notify(rf_listener listener, rf_severity kind, const char *name, const char *format, ...) {
    if (!listener.message)
        return;
    char line[PATH_MAX + sizeof(rf_sentence)];
    const size_t used = (size_t)snprintf(line, sizeof line, "%.*s: ", PATH_MAX, name);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line + used, sizeof line - used, format, arguments);
    va_end(arguments);
    listener.message(listener.user, kind, line);
}

bool rf_spells(rf_span span, const char *word) {
    const size_t length = strlen(word);
    return (size_t)(span.end - span.start) == length && strncasecmp(span.start, word, length) == 0;
}

bool rf_ends_in(const char *path, const char *ending) {
    const size_t length = strlen(path), tail = strlen(ending);
    return length >= tail && strcasecmp(path + length - tail, ending) == 0;
}
