/* The shape of the terms engine's blocks. Both C and CUDA compile this. */
#ifndef RF_CUDA_SEARCH_KERNELS_TERM_TILES_H
#define RF_CUDA_SEARCH_KERNELS_TERM_TILES_H

#include "cuda/search/kernels/arguments.h"
#include "exact/term_tiles.h"

enum { RF_TERMS_THREADS = 256, RF_TERMS_SIDE = 64 }; /* a block takes so many rows of each matrix */

#endif
