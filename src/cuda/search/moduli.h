/* The number theory of the residue engine: see docs/internals/residues.md. */
#ifndef RF_CUDA_SEARCH_MODULI_H
#define RF_CUDA_SEARCH_MODULI_H

#include "cuda/search/kernels/residues.h"

/* A row's residual fits in its 32 bits up to here. */
#define RF_RESIDUE_MOST_COLS ((int64_t)1 << 22)

/* The most moduli that results of this type can use. */
int rf_most_moduli(rf_type type);

/* The fewest that leave few such results open: among rows of normal data, and among rows like those
 * of a sample. */
int rf_usual_moduli(rf_type type, int64_t cols);
int rf_sampled_moduli(rf_type type, int64_t cols, const rf_depths *sample);

/* The first `count`, and the finest grid that they allow. */
rf_moduli rf_first_moduli(int count, int64_t cols);

/* All but the batch. */
rf_decode_arguments rf_decoding(const rf_moduli *moduli, const rf_search_params *params);

#endif
