#include "cpu/keyed/keyed.h"
#include "reference/reference.h"

rf_status rf_cpu_reduce_by_key(rf_context *context, const struct rf_keyed_job *job) {
    return rf_reference_reduce_by_key(context, job);
}
