/* Prefix sums on the CPU, as the back end's table sees them. */
#ifndef RF_CPU_SCAN_SCAN_H
#define RF_CPU_SCAN_SCAN_H

#include "core/context.h"

rf_status rf_cpu_cumsum(rf_context *context, const struct rf_scan_job *job);

#endif
