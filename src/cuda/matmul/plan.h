/* Choosing a kernel for a job, and how to share out its work. These are pure functions. */
#ifndef RF_CUDA_MATMUL_PLAN_H
#define RF_CUDA_MATMUL_PLAN_H

#include "cuda/matmul/kernels/arguments.h"

/* What rf_statistics.engine says, and what tests may force. */
#define RF_TILES_NAME "matmul-tiles"
#define RF_DIRECT_NAME "matmul-direct"

typedef struct rf_product_limits {
    int generation, multiprocessors, f32_per_f64;
    int64_t most_slices;
    const char *forced; /* or NULL */
} rf_product_limits;

/* The last three are forms of the direct kernel. */
typedef enum rf_product_kernel {
    RF_TILES,
    RF_LIFTED,
    RF_SINGLES,
    RF_PATCHES,
    RF_CSR_ROWS
} rf_product_kernel;

typedef struct rf_product_plan {
    rf_product_kernel kernel;
    bool symmetric, squares;
    int lane_bits;
    int64_t units, units_across; /* in one product */
    int64_t threads;             /* for one slice of them all */
    int64_t slices, slice_depth;
    double cycles; /* an estimate */
} rf_product_plan;

rf_product_plan rf_plan_product(const rf_matmul_job *job, const rf_product_limits *limits);

/* An estimate for the same job on the all-pairs engines. */
double rf_cycles_by_pairs(const rf_matmul_job *job, const rf_product_limits *limits);

#endif
