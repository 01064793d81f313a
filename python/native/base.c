/* A context's methods for its base. */
#include "native.h"

/* A change frees what the base's Matrix showed. So that is mended here, where no exception can come
 * between the two. */
static PyObject *after_change(const call *c) {
    Matrix *shown = c->context->prepared_rows;
    if (rf_base_matrix(c->context->prepared)->data != shown->view.data) {
        PyObject *borrowed = shown->owner;
        shown->owner = Py_NewRef(Py_None);
        Py_DECREF(borrowed);
    }
    shown->view = *rf_base_matrix(c->context->prepared);
    return outcome(c);
}

PyObject *context_prepare(Context *self, PyObject *arguments) {
    Matrix *b;
    rf_metric metric;
    rf_base_options options = {0};
    if (!PyArg_ParseTuple(arguments, "O!iO&L", matrix_type, &b, &metric, to_address, &options.ids,
                          &options.next_id))
        return NULL;
    call c = {.context = self};
    while (attempt(&c)) {
        rf_base_destroy(self->prepared);
        c.status = rf_base_create(self->handle, metric, &b->view, &options, &self->prepared);
    }
    Py_CLEAR(self->prepared_rows);
    if (succeeded(&c))
        self->prepared_rows = (Matrix *)new_matrix(rf_base_matrix(self->prepared), (PyObject *)b);
    return Py_XNewRef((PyObject *)self->prepared_rows);
}

PyObject *context_add(Context *self, PyObject *arguments) {
    Matrix *rows;
    const int64_t *ids;
    if (!PyArg_ParseTuple(arguments, "O!O&", matrix_type, &rows, to_address, &ids))
        return NULL;
    call c = {.context = self};
    while (attempt(&c))
        c.status = rf_base_add(self->prepared, &rows->view, ids);
    return after_change(&c);
}

PyObject *context_remove(Context *self, PyObject *arguments) {
    const int64_t *ids;
    long long count;
    if (!PyArg_ParseTuple(arguments, "O&L", to_address, &ids, &count))
        return NULL;
    call c = {.context = self};
    while (attempt(&c))
        c.status = rf_base_remove(self->prepared, ids, count);
    return after_change(&c);
}

/* It only reads the base, so a busy context allows it. */
PyObject *context_ids(Context *self, PyObject *address) {
    int64_t *ids;
    if (!to_address(address, &ids))
        return NULL;
    const rf_status status = ids ? rf_base_ids(self->prepared, ids) : RF_OK;
    return status == RF_OK ? PyLong_FromLongLong(rf_base_next_id(self->prepared))
                           : raise_status(status);
}

PyObject *context_rows(Context *self, PyObject *arguments) {
    rf_space space;
    void *data, *offsets = NULL, *columns = NULL;
    if (!PyArg_ParseTuple(arguments, "iO&|O&O&", &space, to_address, &data, to_address, &offsets,
                          to_address, &columns))
        return NULL;
    call c = {.context = self};
    while (attempt(&c))
        c.status = rf_base_rows(self->prepared, space, data, offsets, columns);
    return outcome(&c);
}
