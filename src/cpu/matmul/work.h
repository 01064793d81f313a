/* What the CPU's matrix products share. docs/internals/matmul.md has the methods.
 *
 *   entry.c     chooses among the all-pairs engines, tiny.c, sparse.c and blocks.c
 *   blocks.c    shares out blocks of results, and slices of the depth
 *   tiles.c     sums a block, from the panels that panels.c packs
 *   settle.c    rounds it
 *   exact.c     joins the slices, and closes in fixed point what the sums leave open */
#ifndef RF_CPU_MATMUL_WORK_H
#define RF_CPU_MATMUL_WORK_H

#include "core/context.h"
#include "exact/product.h"
#include "matmul/job.h"

/* `tiny` takes products whose two matrices have at most this many elements together. */
enum { RF_TINY_ELEMENTS = 512 };

/* A job, whose operands may have been exchanged. */
typedef struct rf_product_work {
    rf_context *context;
    rf_matmul_job job;
    bool exchanged; /* so each product is stored transposed */
    bool symmetric; /* results below the diagonal are copies of those above */
} rf_product_work;

/* What is compiled for each instruction set. */
struct rf_matmul_kernels {
    /* For dense operands. */
    rf_status (*tiny)(rf_context *context, const rf_matmul_job *job);
    rf_status (*blocks)(rf_context *context, const rf_matmul_job *job);
    /* For a CSR `a` and a dense `b`. It adds its results to the call's progress. */
    rf_status (*sparse)(const rf_product_work *work);
};

RF_INLINE int64_t rf_out_index(const rf_product_work *work, rf_result_place place) {
    const rf_matmul_job *job = &work->job;
    return work->exchanged ? (place.product * job->b.cols + place.col) * job->stride + place.row
                           : (place.product * job->a.rows + place.row) * job->stride + place.col;
}

/* Stores a rounded value, and its mirror image. */
RF_INLINE void rf_put_result(const rf_product_work *work, rf_result_place place, double value) {
    rf_store_result(work->job.out, work->job.type, rf_out_index(work, place), value);
    if (work->symmetric)
        rf_store_result(work->job.out, work->job.type,
                        rf_out_index(work, (rf_result_place){place.product, place.col, place.row}),
                        value);
}

/* From a task on any thread. */
void rf_put_exact_result(const rf_product_work *work, rf_result_place place);

/* One slice of a dot product. The radius is negative if an element is not finite. */
typedef struct rf_slice_ball {
    double hi, lo, radius;
} rf_slice_ball;

/* Adds up [slice][result] balls, and stores the results that this settles. Gives how many are left
 * open, and lists their numbers. */
int64_t rf_join_slices(const rf_product_work *work, const rf_slice_ball *balls, int64_t slices,
                       int64_t *open);

/* Closes listed results, with the threads sharing the depth. */
rf_status rf_put_exact_results(const rf_product_work *work, const int64_t *open, int64_t count);

#endif
