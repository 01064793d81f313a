/* Building error messages, notes and warnings, and the tests on text that they need. */
#ifndef RF_IO_MESSAGE_H
#define RF_IO_MESSAGE_H

#include <string.h>

#include "core/status.h"
#include "io/io.h"

/* A piece of text, from `start` up to `end`. */
typedef struct rf_span {
    const char *start, *end;
} rf_span;

static inline rf_span rf_span_of(const char *string) {
    return (rf_span){string, string + strlen(string)};
}

static inline size_t rf_size_of(rf_span span) {
    return (size_t)(span.end - span.start);
}

static inline bool rf_starts_with(rf_span span, const char *start) {
    return rf_size_of(span) >= strlen(start) && memcmp(span.start, start, strlen(start)) == 0;
}

static inline bool rf_equals(rf_span a, rf_span b) {
    return rf_size_of(a) == rf_size_of(b) && memcmp(a.start, b.start, rf_size_of(a)) == 0;
}

/* Bad input. rf_read_matrix puts the file's name before the message. */
#define rf_refuse(...) rf_fail(RF_ERROR_DATA, __VA_ARGS__)

/* The same where the message starts with the number of a line and an rf_excerpt from it. */
#define rf_refuse_text(number, excerpt, ...)                                                       \
    rf_refuse("line %" PRId64 ": %s %s", number, (excerpt).text, rf_format(__VA_ARGS__).text)

#define rf_lacks(task, library, package)                                                           \
    rf_fail(RF_ERROR_UNAVAILABLE, "this build cannot " task ": install " library                   \
                                  " (on Debian and Ubuntu, " package ") and build rowfold again")

typedef struct rf_excerpt {
    char text[80];
} rf_excerpt;

/* The start of a file's text in quotes, with whatever a terminal would act on escaped. */
rf_excerpt rf_quote(rf_span span);

/* A line that is built from clauses. What does not fit is cut off. All zero is empty. */
typedef struct rf_sentence {
    char text[640];
} rf_sentence;

rf_sentence rf_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Adds a clause, after `joint` unless it is the first. */
void rf_join_clause(rf_sentence *sentence, const char *joint, rf_sentence clause);
#define rf_add_clause(sentence, joint, ...) rf_join_clause(sentence, joint, rf_format(__VA_ARGS__))

/* Sends "name: sentence" to the listener. */
void rf_notify(rf_listener listener, rf_severity kind, const char *name, rf_sentence sentence);

/* The length of the UTF-8 character at `at`, or 0 if there is none. */
int rf_character_length(const char *at, const char *end);

bool rf_is_utf8(rf_span span);

/* Whether the span is `word`, in either case. */
bool rf_spells(rf_span span, const char *word);

/* Whether `path` ends in `ending`, in either case. */
bool rf_ends_in(const char *path, const char *ending);

#endif
