/* What surrounds a call that the CPU serves wherever the data is: the floating-point environment,
 * host copies of device buffers, and progress over several stages. */
#ifndef RF_CONVERT_HOST_CALL_H
#define RF_CONVERT_HOST_CALL_H

#include "api/call.h"
#include "api/validate.h"

typedef struct rf_host_call {
    rf_context *context;
    fenv_t callers;
    struct rf_host_call_block *blocks;
    rf_progress_fn progress; /* the caller's */
    void *progress_user;
    double stage_start, stage_span;
} rf_host_call;

/* Fails only for a null context, and then there is nothing to end. */
rf_status rf_host_call_begin(rf_host_call *host_call, rf_context *context);

/* Frees what rf_host_call_allocate gave, and returns `status`. */
rf_status rf_host_call_end(rf_host_call *host_call, rf_status status);

/* The work that follows is parts `first` up to `first + count` of `total`. */
void rf_host_call_stage(rf_host_call *host_call, int64_t first, int64_t count, int64_t total);

/* Memory that lasts until rf_host_call_end, and does not count against the context's limit. NULL
 * means RF_ERROR_MEMORY. */
void *rf_host_call_allocate(rf_host_call *host_call, int64_t count, int64_t size,
                            const char *purpose);

/* Checks an array in `space`, and points *array at a host copy if it is on the device. */
rf_status rf_fetch_array(rf_host_call *host_call, rf_space space, const void **array, int64_t count,
                         int64_t size, const char *name);

/* Checks a matrix, and gives a view of it or of a host copy. */
rf_status rf_fetch_matrix(rf_host_call *host_call, const rf_matrix *x, const char *name,
                          rf_matrix *host);

/* An output array in the space of an input. */
typedef struct rf_host_output {
    void *target;
    void *host; /* where to write it: the target itself, on the host */
    rf_extent extent;
} rf_host_output;

/* Checks the array, and that it does not overlap `x`. */
rf_status rf_host_output_open(rf_host_call *host_call, const rf_matrix *x, void *target,
                              int64_t count, int64_t size, const char *name,
                              rf_host_output *output);
rf_status rf_host_output_send(rf_host_call *host_call, const rf_host_output *output);

#endif
