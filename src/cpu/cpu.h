/* The CPU back end, as the API sees it. */
#ifndef RF_CPU_CPU_H
#define RF_CPU_CPU_H

#include "core/context.h"

/* The kernels, compiled for one instruction set. */
typedef struct rf_isa {
    const char *name;
    const struct rf_fold_kernels *fold;   /* reductions, paired and fill */
    const struct rf_pairs_kernels *pairs; /* pairs, matches and nearest */
    const struct rf_keyed_kernels *keyed;
    const struct rf_kmeans_kernels *kmeans;
    const struct rf_scan_kernels *scan;
    const struct rf_matmul_kernels *matmul;
} rf_isa;

/* Path `index` among those that this processor runs, fastest first; NULL past the last. */
const rf_isa *rf_isa_at(int index);

extern const rf_backend rf_cpu_backend;

#endif
