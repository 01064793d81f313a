/* A dense reduction as a nest of loops over its input and any weights, arranged to follow the
 * input's memory. Both C and CUDA compile this; only the host makes one. */
#ifndef RF_CORE_NEST_H
#define RF_CORE_NEST_H

#include "core/job.h"
#include "core/unfolding.h"

typedef struct rf_loop {
    int64_t length;
    int64_t stride[2]; /* of the input, and of the weights */
    int64_t place;     /* what a step adds to the number of the result, or to an element's index */
} rf_loop;

/* The loops over the results, and then those over the elements of each. Both run from the outermost
 * inward, and none has length 1. */
typedef struct rf_nest {
    int kept, reduced;
    bool permuted; /* the elements do not come in the order of their indices */
    rf_loop loops[RF_MOST_AXES];
} rf_nest;

/* What a walker needs of the order of a segment's elements. */
typedef enum rf_element_order {
    RF_ANY_ORDER,   /* nothing: their loops have no `place` */
    RF_KNOWN_ORDER, /* their indices */
    RF_INDEX_ORDER  /* that they come in the order of those */
} rf_element_order;

#ifndef __CUDACC__
/* `weights` may be NULL. False if the segments are no box of loops: they are ragged or empty, or
 * cut across the gaps of a view. */
bool rf_find_nest(const rf_unfolding *x, const rf_unfolding *weights, const rf_segments *segments,
                  rf_element_order order, rf_nest *nest);

/* How many consecutive results have their elements side by side in memory, as columns do. It is 1
 * if a segment is better read by itself. `size` is that of an element. */
int64_t rf_side_by_side(const rf_nest *nest, int64_t size);
#endif

#endif
