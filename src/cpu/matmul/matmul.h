/* Matrix products on the CPU, as the back end's table sees them. */
#ifndef RF_CPU_MATMUL_MATMUL_H
#define RF_CPU_MATMUL_MATMUL_H

#include "core/context.h"

rf_status rf_cpu_matmul(rf_context *context, const struct rf_matmul_job *job);

#endif
