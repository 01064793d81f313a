/* rowfold._native: the C library for Python, on CPython's stable ABI. _native.pyi describes it.
 *
 * It takes addresses on trust. Only the package calls it, and checks arrays first. */
#ifndef RF_PYTHON_NATIVE_H
#define RF_PYTHON_NATIVE_H

#define Py_LIMITED_API 0x030a0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <structmember.h>

#include "rowfold.h"

/* ---- module.c ---- */

/* Raises the exception that a failed call's status stands for, and gives NULL. */
PyObject *raise_status(rf_status status);

/* The end of a type's tp_dealloc. */
void free_object(void *object);

/* ---- matrix.c ---- */

typedef struct Matrix {
    PyObject base;
    rf_matrix view;
    PyObject *owner; /* keeps the memory alive */
} Matrix;

extern PyType_Spec matrix_spec;
extern PyTypeObject *matrix_type;

PyObject *new_matrix(const rf_matrix *view, PyObject *owner);
/* False if C cannot read a NumPy array as it is, or if that raised. */
bool read_array(PyObject *array, rf_matrix *view);
PyObject *view_array(PyObject *module, PyObject *array);
PyObject *array_address(PyObject *module, PyObject *array);

/* Converters for "O&". A Matrix gives a const rf_matrix *, and an int a void *. None gives NULL. */
int to_matrix(PyObject *object, void *matrix);
int to_address(PyObject *object, void *address);

/* A Matrix, a Strided or None. */
typedef struct operand {
    const rf_matrix *matrix;
    const rf_array *array; /* points at `view` */
    rf_array view;
    int64_t shape[RF_MOST_AXES], strides[RF_MOST_AXES];
} operand;

int to_operand(PyObject *object, operand *into);

/* Where a NumPy array's first element is. */
int to_array_data(PyObject *array, void *address);

/* ---- context.c ---- */

/* Device memory that a lender's object keeps alive. */
typedef struct loan {
    struct loan *next;
    void *address;
    PyObject *owner;
    bool returned;
} loan;

typedef struct Context {
    PyObject base;
    rf_context *handle;
    rf_base *prepared;
    Matrix *prepared_rows;       /* it keeps alive any rows that the base borrows */
    PyObject *lender;            /* NULL if the context has its own device memory */
    PyObject *stream, *allocate; /* its methods */
    loan *loans;
    PyObject *claim;       /* see check.c */
    PyObject *progress;    /* see _native.pyi */
    PyThreadState *thread; /* while a call runs without the GIL */
    char waits, busy;
    bool reported; /* to `progress`, by the running call */
    bool raised;   /* by Python code that the running call has called back */
} Context;

extern PyType_Spec context_spec;

/* Destroys the prepared base, and uses no stream. */
PyObject *context_release(PyObject *object, PyObject *unused);

/* One call into the library, which runs without the GIL and may be tried twice:
 *
 *     call c = {.context = self};
 *     while (attempt(&c))
 *         c.status = rf_something(self->handle, ...);
 *     return outcome(&c);
 */
typedef struct call {
    Context *context;
    rf_status status;
    int attempts;
} call;

bool attempt(call *c);

/* False, with an exception set, if it failed. */
bool succeeded(const call *c);

/* None, or NULL with an exception set. */
PyObject *outcome(const call *c);

/* ---- calls.c ---- */

extern PyMethodDef context_methods[];

/* ---- check.c ---- */

static inline bool has_claim(const Context *self) {
    return self->claim && self->claim != Py_None;
}

/* Hands what rf_check finds to the claim's last item, and gives what that returns. */
PyObject *check_claim(Context *self, const rf_operation *operation);

/* ---- base.c ---- */

PyObject *context_prepare(Context *self, PyObject *arguments);
PyObject *context_add(Context *self, PyObject *arguments);
PyObject *context_remove(Context *self, PyObject *arguments);
PyObject *context_ids(Context *self, PyObject *address);
PyObject *context_rows(Context *self, PyObject *arguments);

/* ---- reductions.c ---- */

PyObject *context_reduce(Context *self, PyObject *arguments);
PyObject *context_reduce_axis(Context *self, PyObject *const *arguments, Py_ssize_t count);
PyObject *context_cumsum(Context *self, PyObject *arguments);

/* ---- accumulator.c. An accumulator is passed in its saved form. ---- */

PyObject *context_accumulate(PyObject *self, PyObject *arguments);
PyObject *empty_sum(PyObject *module, PyObject *unused);
PyObject *merge_sums(PyObject *module, PyObject *arguments);
PyObject *round_sum(PyObject *module, PyObject *arguments);

/* ---- match_list.c ---- */

/* A tuple of three new NumPy arrays, with the rows, the other rows and the values of the matches.
 * `makers` has NumPy's `empty`, then its types for f32, f64 and indices. */
PyObject *list_matches(Context *self, rf_metric metric, const rf_matrix *a, const rf_matrix *b,
                       const rf_pairs_options *options, PyObject *makers);

/* A new array of RF_F32, RF_F64 or RF_I64 from those makers, and where its elements are. */
PyObject *new_array(PyObject *makers, PyObject *shape, rf_type type, void *address);

#endif
