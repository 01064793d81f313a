/* What kernels report to the host, and the arguments of the checks. Both C and CUDA compile this.
 */
#ifndef RF_CUDA_RUNTIME_KERNELS_STATUS_H
#define RF_CUDA_RUNTIME_KERNELS_STATUS_H

#include "core/job.h"

typedef enum rf_fault {
    RF_FAULT_NONE = 0,
    RF_FAULT_SEGMENT_OFFSET = 1, /* the place is an index into the offsets */
    RF_FAULT_ROW_OFFSET = 2,     /* likewise */
    RF_FAULT_COLUMN = 3          /* the place is an entry */
} rf_fault;

/* Bad data that kernels step over, so that later ones need not stop. */
typedef enum rf_notice {
    RF_NOTICE_NONE = 0,
    RF_NOTICE_KEY = 1,      /* the place is an index into the keys */
    RF_NOTICE_OVERFLOW = 2, /* the place is that of an RF_I64 result */
    RF_NOTICE_UNCOVERED = 3 /* the offsets of a prefix sum leave elements out */
} rf_notice;

/* Lives on the device. rf_cuda_synchronize reads and clears it. */
typedef struct rf_device_status {
    unsigned long long fallbacks;
    unsigned long long fault; /* an rf_fault; the first one reported stays */
    long long place;
    unsigned long long notice; /* likewise an rf_notice */
    long long notice_place;
} rf_device_status;

enum { RF_CHECK_THREADS = 256 };

typedef struct rf_check_csr_arguments {
    rf_device_status *status;
    rf_matrix x;
} rf_check_csr_arguments;

typedef struct rf_check_offsets_arguments {
    rf_device_status *status;
    rf_segments segments;
} rf_check_offsets_arguments;

#endif
