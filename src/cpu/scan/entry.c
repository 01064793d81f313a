#include "cpu/scan/scan.h"
#include "reference/reference.h"

rf_status rf_cpu_cumsum(rf_context *context, const struct rf_scan_job *job) {
    return rf_reference_cumsum(context, job);
}
