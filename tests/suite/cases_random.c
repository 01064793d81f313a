/* Many small random problems and a few large ones, for each operation. */
#include "suite.h"

static void agree_often(operation op, int64_t times) {
    for (int64_t k = 0; k < scaled(times, times / 8); k++)
        agree_on_random(op, (int64_t)1 << random_between(5, op >= PAIRS ? 16 : 13));
    for (int64_t k = 0; k < scaled(times / 50, times / 300 + 1); k++)
        agree_on_random(op, (int64_t)1 << scaled(op >= PAIRS ? 22 : 20, op >= PAIRS ? 19 : 17));
}

CASE(random_reduce) {
    agree_often(REDUCE, 3000);
}

CASE(random_mask) {
    agree_often(MASK, 200);
}

CASE(random_paired) {
    agree_often(PAIRED, 1000);
}

CASE(random_fill) {
    agree_often(FILL, 200);
}

CASE(random_accumulate) {
    agree_often(ACCUMULATE, 300);
}

CASE(random_pairs) {
    agree_often(PAIRS, 600);
}

CASE(random_matches) {
    agree_often(MATCHES, 600);
}

CASE(random_groups) {
    agree_often(GROUPS, 60);
}

CASE(random_nearest) {
    agree_often(NEAREST, 600);
}
