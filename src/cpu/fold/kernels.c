#include "cpu/simd/simd.h"

const struct rf_fold_kernels {
    int lanes;
} RF_ISA(rf_fold) = {RF_LANES};
