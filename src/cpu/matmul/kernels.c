#include "cpu/simd/simd.h"

const struct rf_matmul_kernels { int lanes; } RF_ISA(rf_matmul) = {RF_LANES};
