#include "cpu/simd/simd.h"

const struct rf_keyed_kernels { int lanes; } RF_ISA(rf_keyed) = {RF_LANES};
