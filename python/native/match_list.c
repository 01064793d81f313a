/* Gathers matches in NumPy arrays that the library writes to. The arrays are made longer than the
 * matches so far need, and cut to length at the end: pages that are never written cost nothing. */
#include "native.h"

enum {
    COLUMNS = 3,
    FEW_MATCHES = 1 << 14, /* a first batch of fewer is likely to be the last, and quick to copy */
    GROWTH = 32,
    MANY_MATCHES = 1 << 24 /* from here on the arrays only double */
};

typedef struct match_list {
    Context *context;
    PyObject *makers, *arrays[COLUMNS];
    char *data[COLUMNS];
    rf_type type;
    int64_t count, capacity;
    double pairs; /* the most that there can be */
} match_list;

PyObject *new_array(PyObject *makers, PyObject *shape, rf_type type, void *address) {
    PyObject *dtype = PyTuple_GetItem(makers, type == RF_F32 ? 1 : type == RF_F64 ? 2 : 3);
    PyObject *array =
        dtype ? PyObject_CallFunctionObjArgs(PyTuple_GetItem(makers, 0), shape, dtype, NULL) : NULL;
    if (array && !to_array_data(array, address))
        Py_CLEAR(array);
    return array;
}

static size_t item_size(const match_list *list, int column) {
    return column == COLUMNS - 1 && list->type == RF_F32 ? sizeof(float) : sizeof(int64_t);
}

/* One column at a time, so that less is held twice. If it fails, all still hold their matches. */
static bool move_to_new_arrays(match_list *list, int64_t capacity) {
    PyObject *shape = PyLong_FromLongLong(capacity);
    int c = 0;
    for (; shape && c < COLUMNS; c++) {
        char *data;
        PyObject *array =
            new_array(list->makers, shape, c < COLUMNS - 1 ? RF_I64 : list->type, &data);
        if (!array)
            break;
        if (list->count > 0) {
            PyThreadState *thread = PyEval_SaveThread();
            memcpy(data, list->data[c], (size_t)list->count * item_size(list, c));
            PyEval_RestoreThread(thread);
        }
        Py_XDECREF(list->arrays[c]);
        list->arrays[c] = array;
        list->data[c] = data;
    }
    Py_XDECREF(shape);
    if (c == COLUMNS)
        list->capacity = capacity;
    return c == COLUMNS;
}

/* Where address space is short, it asks for less to spare, but enough that copies stay few. */
static bool grow(match_list *list, int64_t needed) {
    const double least = (double)needed, most = fmax(list->pairs, least);
    const double wanted = list->count == 0 && needed < FEW_MATCHES
                              ? least
                              : fmax(fmin(GROWTH * least, MANY_MATCHES), 2 * least);
    for (int64_t spare = (int64_t)fmin(wanted, most) - needed;; spare /= 4) {
        if (move_to_new_arrays(list, needed + spare))
            return true;
        if (!PyErr_ExceptionMatches(PyExc_MemoryError))
            return false;
        PyErr_Clear();
        if (spare <= list->count / 8) {
            PyErr_Format(PyExc_MemoryError, "no memory for more than %lld matches",
                         (long long)list->count);
            return false;
        }
    }
}

/* An rf_match_room_fn. It takes the GIL only to grow. */
static int make_room(void *user, int64_t count, int64_t **i, int64_t **j, void **values) {
    match_list *list = user;
    Context *self = list->context;
    if (list->count + count > list->capacity) {
        PyEval_RestoreThread(self->thread);
        self->raised = !grow(list, list->count + count);
        self->thread = PyEval_SaveThread();
        if (self->raised)
            return 1;
    }
    *i = (int64_t *)list->data[0] + list->count;
    *j = (int64_t *)list->data[1] + list->count;
    *values = list->data[2] + (size_t)list->count * item_size(list, 2);
    list->count += count;
    return 0;
}

/* An rf_match_fn, for data on a GPU, where rf_matches_into would want device arrays. */
static int copy_batch(void *user, int64_t count, const int64_t *i, const int64_t *j,
                      const void *values) {
    int64_t *i_room, *j_room;
    void *value_room;
    if (make_room(user, count, &i_room, &j_room, &value_room))
        return 1;
    memcpy(i_room, i, (size_t)count * sizeof *i);
    memcpy(j_room, j, (size_t)count * sizeof *j);
    memcpy(value_room, values, (size_t)count * item_size(user, COLUMNS - 1));
    return 0;
}

static bool cut(PyObject *array, int64_t length) {
    PyObject *resize = PyObject_GetAttrString(array, "resize");
    PyObject *shape = resize ? Py_BuildValue("(L)", length) : NULL;
    PyObject *keywords = shape ? Py_BuildValue("{sO}", "refcheck", Py_False) : NULL;
    PyObject *result = keywords ? PyObject_Call(resize, shape, keywords) : NULL;
    const bool done = result != NULL;
    Py_XDECREF(result);
    Py_XDECREF(keywords);
    Py_XDECREF(shape);
    Py_XDECREF(resize);
    return done;
}

PyObject *list_matches(Context *self, rf_metric metric, const rf_matrix *a, const rf_matrix *b,
                       const rf_pairs_options *options, PyObject *makers) {
    const double rows = (double)a->rows;
    match_list list = {self, makers, .type = rf_result_type(a, b),
                       .pairs = rows * (b ? (double)b->rows : (rows - 1) / 2)};
    call c = {.context = self};
    while (attempt(&c)) {
        list.count = 0;
        c.status = a->space == RF_HOST
                       ? rf_matches_into(self->handle, metric, a, b, options, make_room, &list)
                       : rf_matches(self->handle, metric, a, b, options, copy_batch, &list);
    }
    bool done = succeeded(&c) && (list.capacity > 0 || move_to_new_arrays(&list, 0));
    for (int n = 0; done && list.count < list.capacity && n < COLUMNS; n++)
        done = cut(list.arrays[n], list.count);
    PyObject *columns =
        done ? PyTuple_Pack(COLUMNS, list.arrays[0], list.arrays[1], list.arrays[2]) : NULL;
    for (int n = 0; n < COLUMNS; n++)
        Py_XDECREF(list.arrays[n]);
    return columns;
}
