/* Exact sums in their saved form. A merge holds the GIL throughout, so threads can share a sum
 * without a lock, and a fork never finds one half changed. */
#include "native.h"

/* An empty sum if `saved` is NULL. The caller destroys it whatever the status. */
static rf_status load(rf_accumulator **sum, const char *saved, Py_ssize_t size) {
    const rf_status status = rf_accumulator_create(sum);
    return status == RF_OK && saved ? rf_accumulator_load(*sum, saved, (size_t)size) : status;
}

/* Destroys the sum, and gives it as bytes unless `status` is a failure. */
static PyObject *finish(rf_accumulator *sum, rf_status status) {
    char saved[RF_ACCUMULATOR_BYTES];
    if (status == RF_OK)
        status = rf_accumulator_save(sum, saved, sizeof saved);
    rf_accumulator_destroy(sum);
    return status == RF_OK ? PyBytes_FromStringAndSize(saved, sizeof saved) : raise_status(status);
}

PyObject *empty_sum(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    rf_accumulator *sum = NULL;
    const rf_status status = load(&sum, NULL, 0);
    return finish(sum, status);
}

PyObject *context_accumulate(PyObject *self, PyObject *arguments) {
    const rf_matrix *a, *b;
    if (!PyArg_ParseTuple(arguments, "O&O&", to_matrix, &a, to_matrix, &b))
        return NULL;
    rf_accumulator *sum = NULL;
    call c = {.context = (Context *)self};
    while (attempt(&c)) {
        rf_accumulator_destroy(sum);
        c.status = load(&sum, NULL, 0);
        if (c.status == RF_OK)
            c.status = b ? rf_accumulator_add_products(c.context->handle, sum, a, b)
                         : rf_accumulator_add(c.context->handle, sum, a);
    }
    if (succeeded(&c))
        return finish(sum, RF_OK);
    rf_accumulator_destroy(sum);
    return NULL;
}

PyObject *merge_sums(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *total;
    const char *saved;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "Yy#", &total, &saved, &size))
        return NULL;
    rf_accumulator *into = NULL, *from = NULL;
    rf_status status = load(&into, PyByteArray_AsString(total), PyByteArray_Size(total));
    if (status == RF_OK)
        status = load(&from, saved, size);
    if (status == RF_OK)
        status = rf_accumulator_merge(into, from);
    if (status == RF_OK)
        status = rf_accumulator_save(into, PyByteArray_AsString(total), RF_ACCUMULATOR_BYTES);
    rf_accumulator_destroy(into);
    rf_accumulator_destroy(from);
    return status == RF_OK ? Py_NewRef(Py_None) : raise_status(status);
}

PyObject *round_sum(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *saved;
    Py_ssize_t size;
    rf_type type;
    void *value;
    if (!PyArg_ParseTuple(arguments, "y#iO&", &saved, &size, &type, to_array_data, &value))
        return NULL;
    rf_accumulator *sum = NULL;
    rf_status status = load(&sum, saved, size);
    if (status == RF_OK)
        status = rf_accumulator_round(sum, type, value);
    rf_accumulator_destroy(sum);
    return status == RF_OK ? Py_NewRef(Py_None) : raise_status(status);
}
