/* The wording of a report. */
#ifndef RF_CHECK_WORDS_H
#define RF_CHECK_WORDS_H

#include <stdbool.h>

#include "rowfold.h"

typedef struct rf_phrase {
    char text[256];
} rf_phrase;

rf_phrase rf_say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Appends to a text of `size` bytes, after `joint` unless it is empty. */
void rf_append_words(char *text, size_t size, const char *joint, const char *words);
#define rf_add_line(diagnosis, ...)                                                                \
    rf_append_words((diagnosis)->text, sizeof(diagnosis)->text, "\n", rf_say(__VA_ARGS__).text)

/* Adds a clause to the explanation. The first one's `cause` is kept. */
void rf_add_explanation(rf_diagnosis *diagnosis, const char *cause, rf_phrase words);

/* The fewest digits that read back to the same value of the type. */
rf_phrase rf_say_number(double x, rf_type type);

const char *rf_type_word(rf_type type);
const char *rf_verdict_word(rf_verdict verdict);

static inline const char *rf_ending(int64_t count) {
    return count == 1 ? "" : "s";
}

/* What a report on entries needs beside its figures. */
typedef struct rf_report_context {
    int64_t cols; /* 0 unless the result has rows */
    bool of_indices, normalised;
    bool reproduced;         /* the explanation settled the verdict */
    double found_indices[2]; /* at the worst entry, and at the first */
} rf_report_context;

/* Writes the text. */
void rf_word_report(rf_diagnosis *diagnosis, const rf_report_context *about);

#endif
