/* A back end is one table of functions. They run with round-to-nearest and subnormals on. */
#ifndef RF_CORE_BACKEND_H
#define RF_CORE_BACKEND_H

#include "core/job.h"
#include "exact/superacc.h"

/* Each is in a header of its own. */
struct rf_keyed_job;
struct rf_scan_job;
struct rf_matmul_job;
struct rf_kmeans_steps;

typedef struct rf_backend {
    rf_status (*reduce)(rf_context *context, const rf_reduce_job *job);
    rf_status (*reduce_by_key)(rf_context *context, const struct rf_keyed_job *job);
    rf_status (*cumsum)(rf_context *context, const struct rf_scan_job *job);
    rf_status (*mask)(rf_context *context, const rf_mask_job *job);
    rf_status (*paired)(rf_context *context, const rf_paired_job *job);
    rf_status (*fill)(rf_context *context, const rf_fill_job *job);

    /* Adds the elements of `a` (RF_FORMULA_SUM) or, with `b` of the same shape, the products
     * (RF_FORMULA_DOT) to a cleared superaccumulator on the host, and leaves it fit to merge.
     * Doubles must hold the integers in a product, unless it is rf_are_integer_squares. */
    rf_status (*accumulate)(rf_context *context, const rf_matrix *a, const rf_matrix *b,
                            rf_superacc *superacc);

    rf_status (*pairs)(rf_context *context, const rf_pairs_job *job);
    /* A nonzero return from `receive` ends it with rf_cancelled(). */
    rf_status (*matches)(rf_context *context, const rf_pairs_job *job, rf_match_fn receive,
                         void *user);
    /* These two are for data on a device. The first leaves out the first *delivered matches, and
     * adds to that count. The second is for all of a matrix with itself: it gives pairs with no
     * values, in any order, whose chains join the rows that chains of matches do. */
    rf_status (*matches_into)(rf_context *context, const rf_pairs_job *job, rf_match_room_fn room,
                              void *user, int64_t *delivered);
    rf_status (*links)(rf_context *context, const rf_pairs_job *job, rf_match_fn receive,
                       void *user);
    rf_status (*nearest)(rf_context *context, const rf_pairs_job *job);

    /* `b` has at least one row. Queries of any type and storage may follow. */
    rf_status (*prepare)(rf_context *context, rf_metric metric, const rf_matrix *b,
                         void **prepared);
    void (*release)(rf_context *context, void *prepared);

    rf_status (*matmul)(rf_context *context, const struct rf_matmul_job *job);
    const struct rf_kmeans_steps *kmeans;
} rf_backend;

#endif
