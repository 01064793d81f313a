/* Reductions by key on the CPU, as the back end's table sees them. */
#ifndef RF_CPU_KEYED_KEYED_H
#define RF_CPU_KEYED_KEYED_H

#include "core/context.h"

rf_status rf_cpu_reduce_by_key(rf_context *context, const struct rf_keyed_job *job);

#endif
