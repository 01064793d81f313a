/* The number theory of the residue engine: see docs/residues.md. */
#ifndef RF_CUDA_PAIRS_MODULI_H
#define RF_CUDA_PAIRS_MODULI_H

#include "cuda/kernels/pairs/residues.h"

/* A row's residual fits in its 32 bits up to here. */
#define RF_RESIDUE_MOST_COLS ((int64_t)1 << 22)

/* How many moduli leave few results of this type open, for rows without outliers; and the most
 * that such results can use. */
int rf_usual_moduli(rf_type type, int64_t cols);
int rf_most_moduli(rf_type type);

/* The first `count`, and the finest grid that they allow. */
rf_moduli rf_first_moduli(int count, int64_t cols);

/* All but the batch. */
rf_decode_arguments rf_decoding(const rf_moduli *moduli, const rf_scene *scene);

#endif
