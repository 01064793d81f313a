/* Reductions by key and prefix sums, on every target against the reference. */
#ifndef SUITE_KEYED_H
#define SUITE_KEYED_H

#include "suite.h"

enum { MOST_TEST_AXES = 4 };

/* Everything is on the host. With a `rank`, the dense sample is seen as that array. */
typedef struct keyed_or_scan {
    const sample *x, *weights;
    bool cumsum;
    rf_reduction reduction;
    rf_reduce_options options; /* without keys or weights */
    rf_keys keys;
    int rank;
    uint64_t axes;
    int64_t shape[MOST_TEST_AXES], strides[MOST_TEST_AXES], weight_strides[MOST_TEST_AXES];
    uint64_t memory; /* unless 0, each target gets this limit */
    bool must_fall_back, must_not_fall_back;
} keyed_or_scan;

/* Gives how many results it compared on each target. */
int64_t agree_by_key_or_scan(const keyed_or_scan *task);

/* Likewise for random options, types, layouts and data, of about `size` elements. */
int64_t agree_on_random_keys(int64_t size);
int64_t agree_on_random_cumsum(int64_t size);

#endif
