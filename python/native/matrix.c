/* Matrix: an rf_matrix, with the object that owns its memory. */
#include "native.h"

#include "core/element.h"

PyTypeObject *matrix_type;

PyObject *new_matrix(const rf_matrix *view, PyObject *owner) {
    Matrix *self = PyObject_New(Matrix, matrix_type);
    if (self) {
        self->view = *view;
        self->owner = Py_NewRef(owner);
    }
    return (PyObject *)self;
}

static PyObject *matrix_new(PyTypeObject *Py_UNUSED(type), PyObject *arguments,
                            PyObject *Py_UNUSED(keywords)) {
    rf_matrix x = {0};
    PyObject *owner;
    if (!PyArg_ParseTuple(arguments, "OiiLLO&LL|iO&O&L", &owner, &x.type, &x.space, &x.rows,
                          &x.cols, to_address, &x.data, &x.row_stride, &x.col_stride, &x.storage,
                          to_address, &x.row_offsets, to_address, &x.col_indices, &x.entries))
        return NULL;
    return new_matrix(&x, owner);
}

static void matrix_dealloc(Matrix *self) {
    Py_DECREF(self->owner);
    free_object(self);
}

#define FIELD(name, type)                                                                          \
    { #name, type, offsetof(Matrix, view.name), READONLY, NULL }
static PyMemberDef members[] = {{"owner", T_OBJECT_EX, offsetof(Matrix, owner), READONLY, NULL},
                                FIELD(type, T_INT),
                                FIELD(rows, T_LONGLONG),
                                FIELD(cols, T_LONGLONG),
                                FIELD(data, T_PYSSIZET),
                                FIELD(row_stride, T_LONGLONG),
                                FIELD(col_stride, T_LONGLONG),
                                FIELD(space, T_INT),
                                FIELD(storage, T_INT),
                                FIELD(row_offsets, T_PYSSIZET),
                                FIELD(col_indices, T_PYSSIZET),
                                FIELD(entries, T_LONGLONG),
                                {0}};

static PyType_Slot slots[] = {
    {Py_tp_new, matrix_new}, {Py_tp_dealloc, matrix_dealloc}, {Py_tp_members, members}, {0}};

PyType_Spec matrix_spec = {"rowfold._native.Matrix", sizeof(Matrix), 0, Py_TPFLAGS_DEFAULT, slots};

int to_matrix(PyObject *object, void *matrix) {
    if (object != Py_None && Py_TYPE(object) != matrix_type) {
        PyErr_SetString(PyExc_TypeError, "a Matrix is needed");
        return 0;
    }
    *(const rf_matrix **)matrix = object == Py_None ? NULL : &((Matrix *)object)->view;
    return 1;
}

int to_address(PyObject *object, void *address) {
    void *found = object == Py_None ? NULL : PyLong_AsVoidPtr(object);
    memcpy(address, &found, sizeof found);
    return found || !PyErr_Occurred();
}

int to_operand(PyObject *object, operand *into) {
    into->matrix = NULL;
    into->array = NULL;
    if (!PyTuple_Check(object))
        return to_matrix(object, &into->matrix);
    rf_array *view = &into->view;
    *view = (rf_array){.shape = into->shape, .strides = into->strides};
    into->array = view;
    PyObject *owner, *shape, *strides;
    if (!PyArg_ParseTuple(object, "OiiO&O!O!", &owner, &view->type, &view->space, to_address,
                          &view->data, &PyTuple_Type, &shape, &PyTuple_Type, &strides))
        return 0;
    if (PyTuple_Size(shape) > RF_MOST_AXES)
        return PyErr_Format(PyExc_ValueError, "an array has at most %d axes", RF_MOST_AXES) != NULL;
    for (; view->rank < PyTuple_Size(shape) && view->rank < PyTuple_Size(strides); view->rank++) {
        into->shape[view->rank] = PyLong_AsLongLong(PyTuple_GetItem(shape, view->rank));
        into->strides[view->rank] = PyLong_AsLongLong(PyTuple_GetItem(strides, view->rank));
    }
    return !PyErr_Occurred();
}

/* ---- NumPy arrays, through the C side of the array interface, which needs no NumPy header ---- */

typedef struct array_interface {
    int two, rank;
    char kind;
    int item_size, flags;
    Py_intptr_t *shape, *strides;
    void *data;
    PyObject *description;
} array_interface;

enum { ALIGNED = 0x100, NOT_SWAPPED = 0x200 };

/* Gives the capsule that `*found` lives in. */
static PyObject *open_array(PyObject *array, const array_interface **found) {
    static PyObject *name;
    if (!name && !(name = PyUnicode_InternFromString("__array_struct__")))
        return NULL;
    PyObject *capsule = PyObject_GetAttr(array, name);
    *found = capsule ? PyCapsule_GetPointer(capsule, NULL) : NULL;
    if (!*found)
        Py_CLEAR(capsule);
    return capsule;
}

int to_array_data(PyObject *array, void *address) {
    const array_interface *x;
    PyObject *capsule = open_array(array, &x);
    if (!capsule)
        return 0;
    memcpy(address, &x->data, sizeof x->data);
    Py_DECREF(capsule);
    return 1;
}

PyObject *array_address(PyObject *Py_UNUSED(module), PyObject *array) {
    void *data;
    return to_array_data(array, &data) ? PyLong_FromVoidPtr(data) : NULL;
}

/* -1 for a type that C does not read as it is. */
static int type_of(const array_interface *x) {
    const int kind = x->kind == 'f'   ? RF_FLOATING
                     : x->kind == 'i' ? RF_SIGNED
                     : x->kind == 'u' ? RF_UNSIGNED
                                      : -1;
#define FIND(id, Stored, family, result, load)                                                     \
    if ((id) != RF_BF16 && (family) == kind && (int)sizeof(Stored) == x->item_size)                \
        return id;
    RF_ELEMENT_TYPES(FIND)
#undef FIND
    return -1;
}

bool read_array(PyObject *array, rf_matrix *view) {
    const array_interface *x;
    PyObject *capsule = open_array(array, &x);
    if (!capsule)
        return false;
    const int type = type_of(x), last = x->rank - 1;
    const bool plain =
        (x->flags & ALIGNED) && (x->flags & NOT_SWAPPED) && type >= 0 && (last == 0 || last == 1);
    if (plain) {
        *view = rf_dense(x->data, (rf_type)type, last ? x->shape[0] : 1, x->shape[last]);
        view->row_stride = x->strides[0] / x->item_size;
        view->col_stride = x->strides[last] / x->item_size;
    }
    Py_DECREF(capsule);
    return plain;
}

PyObject *view_array(PyObject *Py_UNUSED(module), PyObject *array) {
    rf_matrix view;
    if (read_array(array, &view) && (view.type == RF_F32 || view.type == RF_F64))
        return new_matrix(&view, array);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}
