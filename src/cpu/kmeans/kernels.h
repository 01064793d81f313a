/* The kernels of k-means, for one instruction set. */
#ifndef RF_CPU_KMEANS_KERNELS_H
#define RF_CPU_KMEANS_KERNELS_H

#include "cpu/kmeans/labeller.h"
#include "cpu/kmeans/means.h"

/* Labels some rows, and gives how many it has not decided. `scratch` has a vector's worth of rows
 * of padded columns and of scores, and one row of doubles. */
typedef int64_t rf_label_fn(const rf_labelling *work, int64_t first, int64_t end, float *scratch);

/* Moves some rows to the sums of their labels. */
typedef void rf_move_rows_fn(const rf_running_sums *sums, const int64_t *labels, int64_t first,
                             int64_t end, int64_t table);

/* Writes a centre that has `count` rows. False if some of it is left wrong. */
typedef bool rf_round_centre_fn(const rf_running_sums *sums, int64_t centre, int64_t count);

typedef struct rf_kmeans_kernels {
    int64_t lanes; /* floats in a vector */
    rf_label_fn *label;
    rf_move_rows_fn *move_rows;
    rf_round_centre_fn *round_centre;
} rf_kmeans_kernels;

#ifdef RF_ISA
rf_move_rows_fn RF_ISA(rf_move_rows);
rf_round_centre_fn RF_ISA(rf_round_centre);
#endif

#endif
