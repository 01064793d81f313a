/* What surrounds a call that the CPU serves wherever the data is: the floating-point environment,
 * host copies of device buffers, and progress over several stages. */
#ifndef RF_CONVERT_HOST_CALL_H
#define RF_CONVERT_HOST_CALL_H

#include "api/call.h"

typedef struct rf_host_call {
    rf_context *context;
    fenv_t callers;
    struct rf_host_call_block *blocks;
    rf_progress_fn progress; /* the caller's */
    void *progress_user;
    double stage_start, stage_span;
} rf_host_call;

/* Declares a pointer to a host call, which ends with the enclosing function. That returns at once
 * if the context is null. */
#define RF_HOST_CALL(name, context)                                                                \
    RF_TRY(rf_require(context, "context"));                                                        \
    RF_SCOPED(rf_host_call_end)                                                                    \
    rf_host_call *const name = rf_host_call_begin(&(rf_host_call){0}, context)

rf_host_call *rf_host_call_begin(rf_host_call *host_call, rf_context *context);
void rf_host_call_end(rf_host_call *const *variable);

/* The work that follows is parts `first` up to `first + count` of `total`. */
void rf_host_call_stage(rf_host_call *host_call, int64_t first, int64_t count, int64_t total);

/* Memory that lasts until the call ends, and does not count against the context's limit. NULL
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
rf_status rf_host_outputs_send(rf_host_call *host_call, const rf_host_output *outputs, int count);

/* The same for the three arrays of `csr`, which must not overlap each other either. */
enum { RF_CSR_DATA, RF_CSR_OFFSETS, RF_CSR_INDICES, RF_CSR_PARTS };
rf_status rf_host_csr_open(rf_host_call *host_call, const rf_matrix *x, const rf_matrix *csr,
                           rf_host_output parts[RF_CSR_PARTS]);

#endif
