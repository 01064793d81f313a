/* Gathers the batches of rf_matches for the Python package.
 *
 * A callback written in Python would not do: a signal handler can raise on entry to it, before any
 * `try`, and ctypes would drop both the exception and the batch. */
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "rowfold.h"

typedef struct match_list {
    int64_t count, capacity;
    size_t value_size;
    void *i, *j, *values;
} match_list;

static bool resize(void **column, int64_t capacity, size_t size) {
    void *resized = realloc(*column, (size_t)capacity * size);
    if (resized)
        *column = resized;
    return resized != NULL;
}

static void append(void *column, int64_t at, const void *batch, int64_t count, size_t size) {
    memcpy((char *)column + (size_t)at * size, batch, (size_t)count * size);
}

/* An rf_match_fn. It cancels only if there is no memory. */
RF_API int match_list_append(void *user, int64_t count, const int64_t *i, const int64_t *j,
                             const void *values) {
    match_list *list = user;
    if (list->count + count > list->capacity) {
        int64_t capacity = list->capacity + list->capacity / 2 + count;
        if (!resize(&list->i, capacity, sizeof *i) || !resize(&list->j, capacity, sizeof *j) ||
            !resize(&list->values, capacity, list->value_size))
            return 1;
        list->capacity = capacity;
    }
    append(list->i, list->count, i, count, sizeof *i);
    append(list->j, list->count, j, count, sizeof *j);
    append(list->values, list->count, values, count, list->value_size);
    list->count += count;
    return 0;
}

static void move(void *to, void *column, int64_t count, size_t size) {
    if (to && count)
        append(to, 0, column, count, size);
    free(column);
}

/* Frees the list, first copying each column that is given a place. */
RF_API void match_list_move(match_list *list, int64_t *i, int64_t *j, void *values) {
    move(i, list->i, list->count, sizeof *i);
    move(j, list->j, list->count, sizeof *j);
    move(values, list->values, list->count, list->value_size);
}
