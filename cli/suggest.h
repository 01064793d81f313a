/* Finding what a mistyped word was meant to be. */
#ifndef RF_CLI_SUGGEST_H
#define RF_CLI_SUGGEST_H

#include <stddef.h>

enum { CLI_LONGEST_WORD = 64 };

/* Starts as {.typed = word}. */
typedef struct cli_guess {
    const char *typed, *best;
    size_t distance;
    char hint[CLI_LONGEST_WORD + 32];
} cli_guess;

/* Keeps the candidate, which may be NULL, if it is close and the closest so far. */
void cli_consider(cli_guess *guess, const char *candidate);

/* "; did you mean 'best'?", or nothing. */
const char *cli_hint(cli_guess *guess);

#endif
