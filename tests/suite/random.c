/* SplitMix64, so that a seed means the same problems on every machine. */
#include "suite.h"

static _Thread_local uint64_t state;

void seed_random(uint64_t seed) {
    state = seed;
    state = random_bits();
}

uint64_t random_bits(void) {
    uint64_t x = state += 0x9e3779b97f4a7c15U;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
    x = (x ^ x >> 27) * 0x94d049bb133111ebU;
    return x ^ x >> 31;
}

int64_t random_between(int64_t least, int64_t most) {
    return least + (int64_t)rf_multiply_high(random_bits(), (uint64_t)(most - least) + 1);
}

double random_unit(void) {
    return (double)(random_bits() >> 11) * 0x1p-53;
}

/* Near enough to a bell, with every bit of the mantissa in use however small the value. */
double random_normal(void) {
    const double bell = random_unit() + random_unit() - random_unit() - random_unit();
    return bell * (1.7 + 0x1p-6 * random_unit());
}
