/* A prepared base: a matrix, with what each back end has built from it. */
#ifndef RF_API_BASE_H
#define RF_API_BASE_H

#include "api/call.h"

struct rf_base {
    rf_matrix matrix;
    rf_context *context;
    rf_metric metric;
    void *on_host, *on_gpu; /* NULL until that back end is first used */
};

/* The base that a view stands for. A copy of rf_base_matrix that was then altered, say to take
 * fewer rows, is an ordinary matrix. */
const rf_base *rf_base_of(const rf_matrix *x);

/* What the call's back end made of the base, built now if this is its first use there. */
rf_status rf_base_state(const rf_call *call, const rf_base *base, void **state);

#endif
