/* What the C tests of the file formats share. */
#ifndef RF_TESTS_IO_CHECK_H
#define RF_TESTS_IO_CHECK_H

#include <stdio.h>
#include <stdlib.h>

#include "core/element.h"
#include "io/io.h"

#define CHECK(condition, ...)                                                                      \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            (void)printf("%s:%d: %s: ", __FILE__, __LINE__, #condition);                           \
            (void)printf(__VA_ARGS__);                                                             \
            (void)putchar('\n');                                                                   \
            exit(EXIT_FAILURE);                                                                    \
        }                                                                                          \
    } while (0)

/* The same sequence on every run. */
static inline uint64_t random_bits(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    const uint64_t mixed = (state ^ state >> 32) * 0xd6e8feb86659fd93U;
    return mixed ^ mixed >> 32;
}

static inline int random_below(int limit) {
    return (int)(random_bits() % (uint64_t)limit);
}

#endif
