/* The arrays that scipy.sparse.save_npz writes. */
#ifndef RF_IO_SCIPY_H
#define RF_IO_SCIPY_H

#include "io/array.h"

enum {
    RF_SCIPY_FORMAT,
    RF_SCIPY_SHAPE,
    RF_SCIPY_DATA,
    RF_SCIPY_INDICES,
    RF_SCIPY_INDPTR,
    RF_SCIPY_ROW,
    RF_SCIPY_COL,
    RF_SCIPY_COORDS,
    RF_SCIPY_OFFSETS,
    RF_SCIPY_MEMBERS
};

extern const char *const rf_scipy_names[RF_SCIPY_MEMBERS];

/* All zero if the archive lacks it. */
typedef struct rf_member {
    rf_array array;
    rf_bytes bytes;
} rf_member;

rf_status rf_read_scipy(rf_reading *reading, const rf_member members[RF_SCIPY_MEMBERS]);

#endif
