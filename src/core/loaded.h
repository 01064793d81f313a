/* A batch of elements of any type, held in doubles. A 64-bit integer may need every bit, so it is
 * loaded as if it were a double, and told apart when it is used. Both C and CUDA compile this. */
#ifndef RF_CORE_LOADED_H
#define RF_CORE_LOADED_H

#include "core/unfolding.h"

RF_INLINE rf_type rf_loaded_as(rf_type type) {
    return rf_is_long_integer(type) ? RF_F64 : type;
}

RF_INLINE rf_term rf_term_of(double loaded, rf_type type) {
    const uint64_t word = rf_bits(loaded);
    const rf_term itself = {loaded, 0};
    return rf_is_long_integer(type) ? rf_load_term(&word, type, 0) : itself;
}

RF_INLINE double rf_load_element(const rf_unfolding *x, int64_t row, int64_t col) {
    int64_t place;
    return rf_find_element(x, row, col, &place)
               ? rf_load(x->matrix.data, rf_loaded_as(x->matrix.type), place)
               : 0;
}

#endif
