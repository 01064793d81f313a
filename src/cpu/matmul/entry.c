#include "cpu/matmul/matmul.h"
#include "cpu/search/pairs.h"
#include "matmul/by_pairs.h"
#include "reference/reference.h"

rf_status rf_cpu_matmul(rf_context *context, const rf_matmul_job *job) {
    return rf_pairs_can_multiply(job) ? rf_multiply_by_pairs(context, job, rf_cpu_pairs)
                                      : rf_reference_matmul(context, job);
}
