/* A context's methods for reductions and prefix sums. */
#include "native.h"

/* The operand, and what is reduced: `over` for a matrix, and else `axes`. */
typedef struct fold {
    operand x, weights;
    uint64_t axes;
    rf_keys keys;
    rf_reduce_options options;
} fold;

static int to_way(PyObject *way, fold *into) {
    rf_reduce_options *options = &into->options;
    return PyArg_ParseTuple(way, "iKLO&L", &options->over, &into->axes, &options->block, to_address,
                            &options->offsets, &options->segments);
}

static int to_keys(PyObject *object, fold *into) {
    rf_keys *keys = &into->keys;
    *keys = (rf_keys){0};
    into->options.keys = object == Py_None ? NULL : keys;
    return object == Py_None || PyArg_ParseTuple(object, "iO&LL", &keys->type, to_address,
                                                 &keys->data, &keys->count, &keys->groups);
}

/* What the arguments of both start with: x, the way, skip_nan and the result's type. */
#define FOLD "O&O&pi"
#define INTO(job) to_operand, &(job).x, to_way, &(job), &(job).options.skip_nan, &(job).options.type

static PyObject *check(Context *self, rf_operation_kind kind, rf_reduction reduction,
                       const fold *job) {
    return check_claim(self,
                       &(rf_operation){kind, reduction, .a = job->x.matrix, .a_array = job->x.array,
                                       .axes = job->axes, .reduce = &job->options});
}

static PyObject *check_mask(Context *self, const rf_matrix *x, const void *mask) {
    rf_matrix right = rf_dense(mask, rf_result_type(x, NULL), x->rows, x->cols);
    right.space = x->space;
    return check_claim(self, &(rf_operation){RF_OP_CONVERT, .a = &right});
}

PyObject *context_reduce(Context *self, PyObject *arguments) {
    fold job;
    job.options = (rf_reduce_options){0};
    rf_reduction reduction;
    void *result, *mask;
    if (!PyArg_ParseTuple(arguments, FOLD "iLO&O&O&O&", INTO(job), &reduction, &job.options.ddof,
                          to_keys, &job, to_operand, &job.weights, to_address, &result, to_address,
                          &mask))
        return NULL;
    job.options.weights = job.weights.array;
    const rf_matrix *x = job.x.matrix;
    void *values = reduction == RF_ARGMIN || reduction == RF_ARGMAX ? NULL : result;
    if (has_claim(self) && !mask)
        return check(self, RF_OP_REDUCE, reduction, &job);
    call c = {.context = self};
    while (attempt(&c)) {
        c.status = x ? rf_reduce(self->handle, reduction, x, &job.options, values, result)
                     : rf_reduce_axes(self->handle, reduction, job.x.array, job.axes, &job.options,
                                      values, result);
        if (c.status == RF_OK && mask)
            c.status = rf_mask(self->handle, x, &job.options, result, mask);
    }
    return has_claim(self) && x && c.status == RF_OK && !self->raised ? check_mask(self, x, mask)
                                                                      : outcome(&c);
}

PyObject *context_cumsum(Context *self, PyObject *arguments) {
    fold job;
    job.options = (rf_reduce_options){0};
    void *out;
    if (!PyArg_ParseTuple(arguments, FOLD "pO&", INTO(job), &job.options.exclusive, to_address,
                          &out))
        return NULL;
    if (has_claim(self))
        return check(self, RF_OP_CUMSUM, RF_SUM, &job);
    call c = {.context = self};
    while (attempt(&c))
        c.status = job.x.matrix
                       ? rf_cumsum(self->handle, job.x.matrix, &job.options, out)
                       : rf_cumsum_axes(self->handle, job.x.array, job.axes, &job.options, out);
    return outcome(&c);
}

/* What NumPy's `axis` asks of a vector or a matrix. False for anything but None or a number in
 * range. */
static bool find_over(PyObject *axis, long rank, rf_over *over) {
    *over = RF_WHOLE;
    if (!PyLong_CheckExact(axis))
        return axis == Py_None;
    int overflow;
    const long number = PyLong_AsLongAndOverflow(axis, &overflow);
    if (rank == 2)
        *over = number % 2 ? RF_ROWS : RF_COLUMNS;
    return !overflow && number >= -rank && number < rank;
}

/* A whole small call, from the axis to the result, since each step in Python would take as long as
 * the sums do. */
PyObject *context_reduce_axis(Context *self, PyObject *const *arguments, Py_ssize_t count) {
    enum { X, RANK, REDUCTION, AXIS, DDOF, MAKERS, ADDRESS, COUNT };
    const rf_matrix *x;
    if (count != COUNT || !to_matrix(arguments[X], &x))
        return PyErr_Format(PyExc_TypeError, "reduce_axis takes a Matrix and 6 more arguments");
    rf_reduce_options options = {.ddof = PyLong_AsLongLong(arguments[DDOF])};
    const rf_reduction reduction = (rf_reduction)PyLong_AsLong(arguments[REDUCTION]);
    const bool simple = find_over(arguments[AXIS], PyLong_AsLong(arguments[RANK]), &options.over);
    if (PyErr_Occurred() || !simple || has_claim(self))
        return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);

    const bool chooses = reduction == RF_ARGMIN || reduction == RF_ARGMAX;
    PyObject *make =
        PyTuple_GetItem(arguments[MAKERS], chooses ? 2 : rf_result_type(x, NULL) == RF_F64);
    PyObject *shape = options.over == RF_WHOLE
                          ? PyTuple_New(0)
                          : PyLong_FromLongLong(options.over == RF_ROWS ? x->rows : x->cols);
    PyObject *result = make && shape ? PyObject_CallFunctionObjArgs(make, shape, NULL) : NULL;
    PyObject *address =
        result ? PyObject_CallFunctionObjArgs(arguments[ADDRESS], result, NULL) : NULL;
    void *out;
    const bool ready = address && to_address(address, &out);
    call c = {.context = self};
    while (ready && attempt(&c))
        c.status = rf_reduce(self->handle, reduction, x, &options, chooses ? NULL : out, out);
    if (!ready || !succeeded(&c))
        Py_CLEAR(result);
    Py_XDECREF(shape);
    Py_XDECREF(address);
    return result;
}
