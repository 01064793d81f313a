/* Problems of k-means, for its cases and for a soak. */
#ifndef SUITE_KMEANS_H
#define SUITE_KMEANS_H

#include "suite.h"

typedef struct clustering {
    rf_status status;
    rf_clusters on_host;
    size_t centre_bytes, label_bytes, distance_bytes;
} clustering;

/* Options with a random seed. */
rf_kmeans_options at_most_steps(int64_t steps);

/* `init` may be NULL. */
clustering cluster(const target *where, const sample *x, int64_t k, const sample *init,
                   rf_kmeans_options options);
clustering cluster_by_definition(const rf_matrix *x, int64_t k, const rf_matrix *init,
                                 rf_kmeans_options options);
void free_clustering(const clustering *result);

/* Fails the case unless the target gives the bytes of `want`. */
void expect_clustering(const target *where, const sample *x, int64_t k, const sample *init,
                       rf_kmeans_options options, const clustering *want);

/* Every target against the definition. */
void agree_on_kmeans(const sample *x, int64_t k, const sample *init, int64_t steps);

/* One random problem on every target, of about `size` products a step. Gives how many results were
 * compared. */
int64_t agree_on_random_kmeans(int64_t size);

#endif
