/* Arrays of binary numbers, as files hold them. */
#ifndef RF_IO_ARRAY_H
#define RF_IO_ARRAY_H

#include "io/read.h"

/* `kind` is NumPy's letter ('f', 'i', 'u', 'b' for booleans, 'S' and 'U' for text), or 'h' for
 * bf16. */
typedef struct rf_scalar {
    char kind;
    int size;
    bool big_endian;
} rf_scalar;

/* For the names that --raw takes. A size of 0 means that there is no such type. */
rf_scalar rf_scalar_named(const char *name);

enum { RF_MOST_STORED_AXES = 64 };

/* The first axis counts rows, and the others are flattened. Strides count bytes. */
typedef struct rf_stored_array {
    rf_scalar scalar;
    const char *data;
    int axes;
    int64_t shape[RF_MOST_STORED_AXES], stride[RF_MOST_STORED_AXES];
    int64_t count; /* of elements */
} rf_stored_array;

rf_stored_array rf_array_of_rows(rf_scalar scalar, const char *data, int64_t rows, int64_t cols,
                                 int64_t row_stride);

/* The type that elements are held in, unless --dtype says otherwise. */
rf_type rf_natural_type(rf_scalar scalar);

/* One element, exactly. */
long double rf_scalar_value(rf_scalar scalar, const char *element);

/* Makes the array, which lies in `bytes`, the result: in place if it can be, taking `bytes`. */
rf_status rf_adopt_array(rf_reading *reading, const rf_stored_array *array, rf_bytes *bytes);

/* Reads a source that is a .npy file. The array points into it. */
rf_status rf_parse_npy(rf_source *source, bool allow_text, rf_stored_array *array);

/* ---- The arrays that scipy.sparse.save_npz writes ---- */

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
    rf_stored_array array;
    rf_bytes bytes;
} rf_member;

rf_status rf_read_scipy(rf_reading *reading, const rf_member members[RF_SCIPY_MEMBERS]);

#endif
