#include "cpu/cpu.h"

const rf_isa *rf_isa_at(int index) {
    (void)index;
    return NULL;
}

const rf_backend rf_cpu_backend = {0};
