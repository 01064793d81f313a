#include "io/message.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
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

rf_sentence rf_format(const char *format, ...) {
    rf_sentence sentence;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(sentence.text, sizeof sentence.text, format, arguments);
    va_end(arguments);
    return sentence;
}

void rf_join_clause(rf_sentence *sentence, const char *joint, rf_sentence clause) {
    *sentence = rf_format("%s%s%s", sentence->text, sentence->text[0] ? joint : "", clause.text);
}

void rf_notify(rf_listener listener, rf_severity kind, const char *name, rf_sentence sentence) {
    char line[PATH_MAX + sizeof ": " + sizeof sentence];
    (void)snprintf(line, sizeof line, "%.*s: %s", PATH_MAX, name, sentence.text);
    if (listener.message)
        listener.message(listener.user, kind, line);
}

bool rf_spells(rf_span span, const char *word) {
    return rf_size_of(span) == strlen(word) && strncasecmp(span.start, word, strlen(word)) == 0;
}

bool rf_ends_in(const char *path, const char *ending) {
    const size_t length = strlen(path), tail = strlen(ending);
    return length >= tail && strcasecmp(path + length - tail, ending) == 0;
}
