/* What surrounds every call's work: the floating-point environment and the choice of back end. */
#ifndef RF_API_CALL_H
#define RF_API_CALL_H

#include <fenv.h>

#include "plan/context.h"

/* Switches to round-to-nearest with subnormals and no traps, and back. Compilers move arithmetic
 * across such switches, so what must follow one has to read its operands from memory after it, or
 * be in another translation unit. */
void rf_environment_enter(fenv_t *callers);
void rf_environment_leave(const fenv_t *callers);

typedef struct rf_call {
    rf_context *context;
    const rf_backend *backend;
    fenv_t callers;
} rf_call;

/* Enters the environment and picks the back end for data in `space`, starting the GPU if need be.
 * `gpu_saving` is the seconds that a started GPU should save on host data. On failure there is
 * nothing to end. */
rf_status rf_call_begin(rf_call *call, rf_context *context, rf_space space, double gpu_saving);

/* Undoes rf_call_begin, and returns `status`. */
rf_status rf_call_end(rf_call *call, rf_status status);

#endif
