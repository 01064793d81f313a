/* A context's methods, but for those of reductions and bases. */
#include "native.h"

static PyObject *fill(Context *self, PyObject *arguments) {
    const rf_matrix *out;
    double start, step, row_step;
    if (!PyArg_ParseTuple(arguments, "O&ddd", to_matrix, &out, &start, &step, &row_step))
        return NULL;
    if (has_claim(self))
        return check_claim(self, &(rf_operation){RF_OP_FILL, .type = out->type, .rows = out->rows,
                                                 .cols = out->cols, .start = start, .step = step,
                                                 .row_step = row_step});
    call c = {.context = self};
    while (attempt(&c))
        c.status = rf_fill(self->handle, out, start, step, row_step);
    return outcome(&c);
}

/* The entries come as a sparse Matrix that has a row for each of them in place of offsets. */
static PyObject *coalesce(Context *self, PyObject *arguments) {
    const rf_matrix *x;
    int boolean;
    void *values, *offsets, *columns;
    if (!PyArg_ParseTuple(arguments, "O&pO&O&O&", to_matrix, &x, &boolean, to_address, &values,
                          to_address, &offsets, to_address, &columns))
        return NULL;
    const rf_coo entries = {.type = x->type,
                            .space = x->space,
                            .storage = x->storage,
                            .boolean = boolean,
                            .rows = x->rows,
                            .cols = x->cols,
                            .entries = x->entries,
                            .data = x->data,
                            .row_indices = x->row_offsets,
                            .col_indices = x->col_indices};
    rf_matrix csr = {0};
    call c = {.context = self};
    while (attempt(&c))
        c.status = rf_coalesce(self->handle, &entries, values, offsets, columns, &csr);
    return succeeded(&c) ? PyLong_FromLongLong(csr.entries) : NULL;
}

static PyObject *matmul(Context *self, PyObject *arguments) {
    operand a, b;
    rf_matmul_options options = {0};
    void *out;
    if (!PyArg_ParseTuple(arguments, "O&O&iO&", to_operand, &a, to_operand, &b, &options.type,
                          to_address, &out))
        return NULL;
    if (has_claim(self))
        return check_claim(self,
                           &(rf_operation){RF_OP_MATMUL, .type = options.type, .a = a.matrix,
                                           .b = b.matrix, .a_array = a.array, .b_array = b.array});
    call c = {.context = self};
    while (attempt(&c))
        c.status = a.matrix ? rf_matmul(self->handle, a.matrix, b.matrix, &options, out)
                            : rf_matmul_batched(self->handle, a.array, b.array, &options, out);
    return outcome(&c);
}

static PyObject *kmeans(Context *self, PyObject *arguments) {
    const rf_matrix *x;
    int64_t k;
    rf_kmeans_options options = {.has_max_steps = true};
    rf_clusters clusters = {0};
    if (!PyArg_ParseTuple(arguments, "O&O&LLKLO&O&", to_matrix, &x, to_matrix, &options.init, &k,
                          &options.max_steps, &options.seed, &options.skip_distances, to_address,
                          &clusters.centres, to_address, &clusters.labels))
        return NULL;
    call c = {.context = self};
    while (attempt(&c))
        c.status = rf_kmeans(self->handle, x, k, &options, &clusters);
    return succeeded(&c) ? Py_BuildValue("dL", clusters.inertia, clusters.steps) : NULL;
}

/* ---- Comparisons ---- */

typedef struct comparison {
    const rf_matrix *a, *b;
    rf_metric metric;
    rf_pairs_options options;
    rf_filters filters;
} comparison;

static int to_optional(PyObject *number, int32_t *given, double *value) {
    *given = number != Py_None;
    *value = *given ? PyFloat_AsDouble(number) : 0;
    return !PyErr_Occurred();
}

static int to_cutoff(PyObject *number, rf_pairs_options *options) {
    return to_optional(number, &options->has_cutoff, &options->cutoff);
}

static int to_diagonal(PyObject *number, rf_pairs_options *options) {
    return to_optional(number, &options->has_diagonal, &options->diagonal);
}

static int to_filters(PyObject *addresses, comparison *job) {
    if (addresses == Py_None)
        return 1;
    rf_filters *into = &job->filters;
    job->options.filters = into;
    return PyArg_ParseTuple(addresses, "O&O&O&O&O&O&", to_address, &into->allow, to_address,
                            &into->within.a, to_address, &into->within.b, to_address,
                            &into->across.a, to_address, &into->across.b, to_address,
                            &into->cutoffs);
}

/* What the arguments of every comparison start with: a, b, the metric, the cut-off and the filters.
 */
#define COMPARISON "O&O&iO&O&"
#define INTO(job)                                                                                  \
    to_matrix, &(job).a, to_matrix, &(job).b, &(job).metric, to_cutoff, &(job).options,            \
        to_filters, &(job)

static PyObject *check(Context *self, rf_operation_kind kind, const comparison *job, int64_t k) {
    return check_claim(self, &(rf_operation){kind, .metric = job->metric, .a = job->a, .b = job->b,
                                             .pairs = &job->options, .k = k});
}

static PyObject *paired(Context *self, PyObject *arguments) {
    comparison job = {0};
    void *out;
    if (!PyArg_ParseTuple(arguments, COMPARISON "O&", INTO(job), to_address, &out))
        return NULL;
    if (has_claim(self))
        return check(self, RF_OP_PAIRED, &job, 0);
    call c = {.context = self};
    while (attempt(&c))
        c.status = rf_paired(self->handle, job.metric, job.a, job.b, out);
    return outcome(&c);
}

static PyObject *pairs(Context *self, PyObject *arguments) {
    comparison job = {0};
    void *out;
    if (!PyArg_ParseTuple(arguments, COMPARISON "O&O&", INTO(job), to_diagonal, &job.options,
                          to_address, &out))
        return NULL;
    if (has_claim(self))
        return check(self, RF_OP_PAIRS, &job, 0);
    call c = {.context = self};
    while (attempt(&c))
        c.status = rf_pairs(self->handle, job.metric, job.a, job.b, &job.options, out);
    return outcome(&c);
}

static PyObject *matches(Context *self, PyObject *arguments) {
    comparison job = {0};
    PyObject *makers;
    if (!PyArg_ParseTuple(arguments, COMPARISON "O", INTO(job), &makers))
        return NULL;
    return list_matches(self, job.metric, job.a, job.b, &job.options, makers);
}

/* `make` takes the number of matches so far and in the next batch, and gives three addresses. */
typedef struct room_maker {
    Context *context;
    PyObject *make;
    int64_t made;
} room_maker;

static int make_room(void *user, int64_t count, int64_t **i, int64_t **j, void **values) {
    room_maker *maker = user;
    Context *self = maker->context;
    PyEval_RestoreThread(self->thread);
    PyObject *room = PyObject_CallFunction(maker->make, "LL", maker->made, count);
    self->raised = !room || !PyArg_ParseTuple(room, "O&O&O&", to_address, i, to_address, j,
                                              to_address, values);
    Py_XDECREF(room);
    self->thread = PyEval_SaveThread();
    maker->made += count;
    return self->raised;
}

static PyObject *matches_into(Context *self, PyObject *arguments) {
    comparison job = {0};
    PyObject *make;
    if (!PyArg_ParseTuple(arguments, COMPARISON "O", INTO(job), &make))
        return NULL;
    if (has_claim(self))
        return check(self, RF_OP_MATCHES, &job, 0);
    call c = {.context = self};
    while (attempt(&c))
        c.status = rf_matches_into(self->handle, job.metric, job.a, job.b, &job.options, make_room,
                                   &(room_maker){self, make, 0});
    return outcome(&c);
}

static PyObject *groups(Context *self, PyObject *arguments) {
    comparison job = {0};
    int64_t *out;
    if (!PyArg_ParseTuple(arguments, COMPARISON "O&", INTO(job), to_address, &out))
        return NULL;
    call c = {.context = self};
    while (attempt(&c))
        c.status = rf_groups(self->handle, job.metric, job.a, &job.options, out);
    return outcome(&c);
}

static PyObject *nearest(Context *self, PyObject *arguments) {
    comparison job = {0};
    int64_t k, *indices;
    void *values;
    if (!PyArg_ParseTuple(arguments, COMPARISON "LO&LO&O&", INTO(job), &k, to_address,
                          &job.options.rows, &job.options.row_count, to_address, &indices,
                          to_address, &values))
        return NULL;
    if (has_claim(self))
        return check(self, RF_OP_NEAREST, &job, k);
    call c = {.context = self};
    while (attempt(&c))
        c.status =
            rf_nearest(self->handle, job.metric, job.a, job.b, k, &job.options, indices, values);
    return outcome(&c);
}

/* A tuple of two new arrays, for indices and for values. */
static PyObject *new_neighbours(const comparison *job, PyObject *makers, int64_t k, void *data[2]) {
    PyObject *shape = Py_BuildValue("LL", job->a->rows, k);
    PyObject *results = shape ? PyTuple_New(2) : NULL;
    for (int n = 0; results && n < 2; n++) {
        PyObject *array =
            new_array(makers, shape, n ? rf_result_type(job->a, job->b) : RF_I64, &data[n]);
        if (!array || PyTuple_SetItem(results, n, array))
            Py_CLEAR(results);
    }
    Py_XDECREF(shape);
    return results;
}

/* A whole search of NumPy arrays, since each step in Python would take as long as a small one. */
static PyObject *search(Context *self, PyObject *const *arguments, Py_ssize_t count) {
    enum { A, B, METRIC, CUTOFF, K, MAKERS, COUNT };
    if (count != COUNT)
        return PyErr_Format(PyExc_TypeError, "search takes %d arguments", COUNT);
    rf_matrix a, b;
    comparison job = {.a = &a, .b = arguments[B] == Py_None ? NULL : &b};
    if (has_claim(self) || !read_array(arguments[A], &a) ||
        (job.b && !read_array(arguments[B], &b)))
        return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
    job.metric = (rf_metric)PyLong_AsLong(arguments[METRIC]);
    const int64_t k = PyLong_AsLongLong(arguments[K]);
    if (PyErr_Occurred() || !to_cutoff(arguments[CUTOFF], &job.options))
        return NULL;
    if (k == 0)
        return list_matches(self, job.metric, job.a, job.b, &job.options, arguments[MAKERS]);
    void *data[2];
    PyObject *found = new_neighbours(&job, arguments[MAKERS], k, data);
    call c = {.context = self};
    while (found && attempt(&c))
        c.status =
            rf_nearest(self->handle, job.metric, job.a, job.b, k, &job.options, data[0], data[1]);
    if (found && !succeeded(&c))
        Py_CLEAR(found);
    return found;
}

static PyObject *synchronize(Context *self, PyObject *Py_UNUSED(unused)) {
    call c = {.context = self};
    while (attempt(&c))
        c.status = rf_synchronize(self->handle);
    return outcome(&c);
}

static PyObject *statistics(Context *self, PyObject *Py_UNUSED(unused)) {
    rf_statistics report = {0};
    call c = {.context = self};
    while (attempt(&c))
        c.status = rf_get_statistics(self->handle, &report);
    if (!succeeded(&c))
        return NULL;
    return Py_BuildValue("sLKKs", report.device, report.fallbacks, report.host_peak,
                         report.device_peak, report.engine);
}

PyMethodDef context_methods[] = {
    {"accumulate", context_accumulate, METH_VARARGS, NULL},
    {"add", (PyCFunction)context_add, METH_VARARGS, NULL},
    {"coalesce", (PyCFunction)coalesce, METH_VARARGS, NULL},
    {"cumsum", (PyCFunction)context_cumsum, METH_VARARGS, NULL},
    {"fill", (PyCFunction)fill, METH_VARARGS, NULL},
    {"groups", (PyCFunction)groups, METH_VARARGS, NULL},
    {"ids", (PyCFunction)context_ids, METH_O, NULL},
    {"kmeans", (PyCFunction)kmeans, METH_VARARGS, NULL},
    {"matches", (PyCFunction)matches, METH_VARARGS, NULL},
    {"matches_into", (PyCFunction)matches_into, METH_VARARGS, NULL},
    {"matmul", (PyCFunction)matmul, METH_VARARGS, NULL},
    {"nearest", (PyCFunction)nearest, METH_VARARGS, NULL},
    {"paired", (PyCFunction)paired, METH_VARARGS, NULL},
    {"pairs", (PyCFunction)pairs, METH_VARARGS, NULL},
    {"prepare", (PyCFunction)context_prepare, METH_VARARGS, NULL},
    {"reduce", (PyCFunction)context_reduce, METH_VARARGS, NULL},
    {"reduce_axis", (PyCFunction)(void (*)(void))context_reduce_axis, METH_FASTCALL, NULL},
    {"release", context_release, METH_NOARGS, NULL},
    {"remove", (PyCFunction)context_remove, METH_VARARGS, NULL},
    {"rows", (PyCFunction)context_rows, METH_VARARGS, NULL},
    {"search", (PyCFunction)(void (*)(void))search, METH_FASTCALL, NULL},
    {"statistics", (PyCFunction)statistics, METH_NOARGS, NULL},
    {"synchronize", (PyCFunction)synchronize, METH_NOARGS, NULL},
    {0}};
