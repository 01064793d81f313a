/* The library's calls, shared among the ranks. Every rank makes each of them, with the same
 * arguments, and the root gets the results. They rely on the command to have checked those. */
#ifndef RF_MPI_CALLS_H
#define RF_MPI_CALLS_H

#include "communicator.h"

rf_status shared_reduce(rf_context *context, rf_reduction kind, const rf_matrix *x,
                        const rf_reduce_options *options, void *values, int64_t *indices);

/* Two parts of shared_reduce, which has begun the call. The first is for a matrix with rows and
 * results, and for int64_t keys that each name a group. */
rf_status shared_reduce_by_key(rf_context *context, rf_reduction kind, const rf_matrix *x,
                               const rf_reduce_options *options, void *values, int64_t *indices);
rf_status reduce_on_root(rf_context *context, rf_reduction kind, const rf_matrix *x,
                         const rf_reduce_options *options, void *values, int64_t *indices);

/* For matrices with the same number of rows. */
rf_status shared_paired(rf_context *context, rf_metric metric, const rf_matrix *a,
                        const rf_matrix *b, void *values);

/* For all rows of `a`. */
rf_status shared_matches(rf_context *context, rf_metric metric, const rf_matrix *a,
                         const rf_matrix *b, const rf_pairs_options *options, rf_match_fn receive,
                         void *user);

rf_status shared_nearest(rf_context *context, rf_metric metric, const rf_matrix *a,
                         const rf_matrix *b, int64_t k, const rf_pairs_options *options,
                         int64_t *indices, void *values);

/* Every rank has room for all of the results, distances included. */
rf_status shared_kmeans(rf_context *context, const rf_matrix *x, int64_t k,
                        const rf_kmeans_options *options, rf_clusters *clusters);

#endif
