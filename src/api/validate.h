/* Checks of a call's arguments. `name` is what the message calls the argument. */
#ifndef RF_API_VALIDATE_H
#define RF_API_VALIDATE_H

#include "core/job.h"
#include "core/status.h"

static inline rf_status rf_require(const void *pointer, const char *name) {
    return pointer ? RF_OK : rf_fail(RF_ERROR_ARGUMENT, "%s is a null pointer", name);
}

rf_status rf_require_zero(const uint64_t *reserved, size_t bytes, const char *name);
rf_status rf_validate_metric(rf_metric metric);

/* Whether a valid metric takes the type of a valid matrix. */
rf_status rf_validate_elements(rf_metric metric, const rf_matrix *x, const char *name);

/* Checks the type, space, storage and shape. */
rf_status rf_validate_shape(const rf_matrix *x, const char *name);

/* Checks all but the contents of CSR arrays, and gives the view as back ends expect it. */
rf_status rf_validate_view(const rf_matrix *x, const char *name, rf_matrix *view);

/* The same, and the contents of CSR arrays on the host, unless a prepared base vouches for them. */
rf_status rf_validate_matrix(const rf_matrix *x, const char *name, rf_matrix *view);

/* Checks that two views share their space and their number of columns. */
rf_status rf_validate_comparable(const rf_matrix *a, const rf_matrix *b);

/* Checks what the options reduce over, and gives the segments. It does not read their offsets. */
rf_status rf_find_segments(const rf_matrix *x, const rf_reduce_options *options,
                           rf_segments *segments);

/* Refuses a type, keys or weights, which `what` cannot have. */
rf_status rf_require_plain_reduction(const rf_reduce_options *options, const char *what);

/* Addresses from `begin` up to `end`. */
typedef struct rf_extent {
    uintptr_t begin, end;
} rf_extent;

/* Of an array that has been read, or is NULL. */
static inline rf_extent rf_extent_of(const void *data, int64_t count, size_t size) {
    return (rf_extent){(uintptr_t)data, data ? (uintptr_t)data + (size_t)count * size : 0};
}

/* Checks an array of `rows` rows of `cols` items of `size` bytes, `stride` items apart. */
rf_status rf_validate_array(const void *data, const char *name, int64_t rows, int64_t cols,
                            int64_t stride, int64_t size, rf_extent *extent);

/* Checks that an output shares no address with another array, or with the span of a matrix. */
rf_status rf_validate_apart(rf_extent output, rf_extent other, const char *name);
rf_status rf_validate_apart_from(rf_extent output, const rf_matrix *x, const char *name);

#endif
