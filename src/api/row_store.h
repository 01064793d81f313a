/* Rows that the library owns, on the host or on the device, with room to grow. They are the user's
 * data and not working memory, so no limit counts them.
 *
 * A change is made to a copy of the struct. It never frees or overwrites what the original shows,
 * so after a failure the original still stands. rf_drop_store then frees the one that is not kept.
 */
#ifndef RF_API_ROW_STORE_H
#define RF_API_ROW_STORE_H

#include <stdlib.h>

#include "core/context.h"

enum { RF_DATA, RF_COL_INDICES, RF_ROW_OFFSETS, RF_STORE_ARRAYS };

typedef struct rf_row_store {
    rf_matrix matrix;              /* its memory is borrowed while `arrays` are NULL */
    void *arrays[RF_STORE_ARRAYS]; /* dense rows take only the first */
    int64_t bytes[RF_STORE_ARRAYS];
} rf_row_store;

/* Some rows of a matrix. `rows` is on the host; if it is NULL, they are the first `count`. */
typedef struct rf_row_list {
    const int64_t *rows;
    int64_t count;
} rf_row_list;

static inline rf_row_list rf_all_rows(const rf_matrix *x) {
    return (rf_row_list){NULL, x->rows};
}

/* For RF_SCOPED, before a pointer from rf_allocate_pages. */
static inline void rf_free_variable(void *variable) {
    void *memory;
    memcpy(&memory, variable, sizeof memory);
    free(memory);
}

/* No rows, with the type, storage and width of `like`. */
rf_row_store rf_empty_store(const rf_matrix *like, rf_space space);

/* Makes an empty store on the host into one of so many rows and entries, for the caller to fill. */
rf_status rf_size_store(rf_context *context, rf_row_store *store, int64_t rows, int64_t entries);

/* Appends rows from any space, which have the store's type and storage. CSR rows cannot be listed.
 */
rf_status rf_append_to_store(rf_context *context, rf_row_store *store, const rf_matrix *more,
                             rf_row_list list);

/* Copies a matrix to the caller's arrays in `space`, as rf_base_rows does. */
rf_status rf_copy_arrays(rf_context *context, const rf_matrix *x, rf_space space,
                         void *const to[RF_STORE_ARRAYS]);

/* Frees the arrays that `kept`, which may be NULL, does not share. */
void rf_drop_store(rf_context *context, const rf_row_store *store, const rf_row_store *kept);

#endif
