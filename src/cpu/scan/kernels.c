#include "cpu/simd/simd.h"

const struct rf_scan_kernels { int lanes; } RF_ISA(rf_scan) = {RF_LANES};
