#include "suggest.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static bool same_letter(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

/* The fewest insertions, deletions, replacements and swaps of neighbours that turn a into b. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length) {
    size_t rows[3][CLI_LONGEST_WORD + 1];
    for (size_t i = 0; i <= a_length; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                row[j] = i + j;
                continue;
            }
            row[j] = least(least(above[j], row[j - 1]) + 1,
                           above[j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                row[j] = least(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

void cli_consider(cli_guess *guess, const char *candidate) {
    if (!candidate)
        return;
    const char *typed = guess->typed + strspn(guess->typed, "-");
    const char *meant = candidate + strspn(candidate, "-");
    const size_t typed_length = strlen(typed), meant_length = strlen(meant);
    if (typed_length > CLI_LONGEST_WORD || meant_length > CLI_LONGEST_WORD)
        return;
    /* Close means one slip in three letters, or that one word starts the other. */
    const size_t distance = edit_distance(typed, typed_length, meant, meant_length);
    const size_t shared = least(typed_length, meant_length);
    const bool close =
        distance <= (typed_length + 1) / 3 || (shared >= 3 && strncmp(typed, meant, shared) == 0);
    if (close && (!guess->best || distance < guess->distance)) {
        guess->best = candidate;
        guess->distance = distance;
    }
}

const char *cli_hint(cli_guess *guess) {
    if (!guess->best)
        return "";
    snprintf(guess->hint, sizeof guess->hint, "; did you mean '%s'?", guess->best);
    return guess->hint;
}
