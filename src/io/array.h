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

enum { RF_MOST_AXES = 64 };

/* The first axis counts rows, and the others are flattened. Strides count bytes. */
typedef struct rf_array {
    rf_scalar scalar;
    const char *data;
    int axes;
    int64_t shape[RF_MOST_AXES], stride[RF_MOST_AXES];
    int64_t count; /* of elements */
} rf_array;

rf_array rf_array_of_rows(rf_scalar scalar, const char *data, int64_t rows, int64_t cols,
                          int64_t row_stride);

/* The type that elements are held in, unless --dtype says otherwise. */
rf_type rf_natural_type(rf_scalar scalar);

/* One element, exactly. */
long double rf_scalar_value(rf_scalar scalar, const char *element);

/* Makes the array, which lies in `bytes`, the result: in place if it can be, taking `bytes`. */
rf_status rf_adopt_array(rf_reading *reading, const rf_array *array, rf_bytes *bytes);

/* Reads a source that is a .npy file. The array points into it. */
rf_status rf_parse_npy(rf_source *source, bool allow_text, rf_array *array);

#endif
