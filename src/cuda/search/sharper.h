/* The plans that several engines are sharpened to. sharpening.h says when. */
#ifndef RF_CUDA_SEARCH_SHARPER_H
#define RF_CUDA_SEARCH_SHARPER_H

#include "cuda/search/engine.h"

/* Changes the plan to the fastest engine that needs no filter, if that takes fewer `cycles`. */
bool rf_to_unfiltered(rf_plan *plan, double cycles);

/* Changes the plan to tiles of two planes or, where that is faster, to doubled dots or the staged
 * engine. Returns its cycles. */
double rf_to_two_planes(rf_plan *plan);

#endif
