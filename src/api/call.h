/* What surrounds every call's work: the floating-point environment and the choice of back end. */
#ifndef RF_API_CALL_H
#define RF_API_CALL_H

#include <fenv.h>

#include "api/validate.h"
#include "core/context.h"

/* Switches to round-to-nearest with subnormals and no traps, and back. Compilers move arithmetic
 * across such switches, so what must follow one has to read its operands from memory after it, or
 * be in another translation unit. */
void rf_environment_enter(fenv_t *callers);
void rf_environment_leave(const fenv_t *callers);

typedef struct rf_call {
    rf_context *context;
    const rf_backend *backend;
    rf_space space;
    fenv_t callers;
} rf_call;

/* Enters the environment and picks the back end for data in `space`, starting the GPU if need be.
 * `gpu_saving` is the seconds that a started GPU should save on host data. On failure there is
 * nothing to end. */
rf_status rf_call_begin(rf_call *call, rf_context *context, rf_space space, double gpu_saving);

/* Undoes rf_call_begin. Returns `status` or, if that is RF_OK, the result of any closing wait. */
rf_status rf_call_end(rf_call *call, rf_status status);

/* Work that can start again from the beginning. */
typedef rf_status (*rf_attempt_fn)(const rf_call *call, void *argument);

/* Runs `attempt` between rf_call_begin and rf_call_end. If the GPU has less memory than was planned
 * for, it is run again with less. If RF_AUTO chose the GPU for host data and it cannot serve, the
 * CPU takes over. */
rf_status rf_call_with_retries(rf_context *context, rf_space space, double gpu_saving,
                               rf_attempt_fn attempt, void *argument);

#endif
