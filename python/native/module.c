/* The module itself: its functions, types, constants and exceptions. */
#include "native.h"

#include "core/element.h"

static PyObject *data_error, *device_error;

PyObject *raise_status(rf_status status) {
    PyObject *kind = status == RF_ERROR_DATA          ? data_error
                     : status == RF_ERROR_MEMORY      ? PyExc_MemoryError
                     : status == RF_ERROR_OVERFLOW    ? PyExc_OverflowError
                     : status >= RF_ERROR_UNAVAILABLE ? device_error
                                                      : PyExc_ValueError;
    return PyErr_Format(kind, "%s", rf_message());
}

void free_object(void *object) {
    PyTypeObject *type = Py_TYPE(object);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
    Py_DECREF(type);
}

static PyObject *cpu_path(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int index;
    return PyArg_ParseTuple(arguments, "i", &index) ? Py_BuildValue("z", rf_cpu_path(index)) : NULL;
}

static PyObject *metric_name(PyObject *Py_UNUSED(module), PyObject *arguments) {
    rf_metric metric;
    return PyArg_ParseTuple(arguments, "i", &metric) ? Py_BuildValue("z", rf_metric_name(metric))
                                                     : NULL;
}

static PyObject *gpu_name(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int ordinal;
    rf_gpu_info info;
    if (!PyArg_ParseTuple(arguments, "i", &ordinal))
        return NULL;
    return Py_BuildValue("z", rf_get_gpu_info(ordinal, &info) == RF_OK ? info.name : NULL);
}

static PyMethodDef functions[] = {{"address", array_address, METH_O, NULL},
                                  {"cpu_path", cpu_path, METH_VARARGS, NULL},
                                  {"empty_sum", empty_sum, METH_NOARGS, NULL},
                                  {"gpu_name", gpu_name, METH_VARARGS, NULL},
                                  {"merge_sums", merge_sums, METH_VARARGS, NULL},
                                  {"metric_name", metric_name, METH_VARARGS, NULL},
                                  {"round_sum", round_sum, METH_VARARGS, NULL},
                                  {"view", view_array, METH_O, NULL},
                                  {0}};

#define CONSTANT(name)                                                                             \
    { #name, RF_##name }
static const struct {
    const char *name;
    long value;
} constants[] = {CONSTANT(HOST),  CONSTANT(DEVICE),  CONSTANT(CSR32),  CONSTANT(CSR64),
                 CONSTANT(AUTO),  CONSTANT(CPU),     CONSTANT(CUDA),   CONSTANT(WHOLE),
                 CONSTANT(ROWS),  CONSTANT(COLUMNS), CONSTANT(BLOCKS), CONSTANT(SEGMENTS),
                 CONSTANT(SUM),   CONSTANT(MEAN),    CONSTANT(VAR),    CONSTANT(STD),
                 CONSTANT(NORM),  CONSTANT(MIN),     CONSTANT(MAX),    CONSTANT(ARGMIN),
                 CONSTANT(ARGMAX)};

/* Takes a new reference, or NULL after a failure, and gives it back if it is now in the module. */
static PyObject *add(PyObject *module, const char *name, PyObject *object) {
    return PyModule_AddObjectRef(module, name, object) == 0 ? object : NULL;
}

/* The library's table of element types: each one's name, value and result type. */
static PyObject *element_types(void) {
#define FORMAT(id, Stored, kind, result, load) "(sii)"
#define ITEMS(id, Stored, kind, result, load) , #id, id, result
    return Py_BuildValue("(" RF_ELEMENT_TYPES(FORMAT) ")" RF_ELEMENT_TYPES(ITEMS));
}

static bool fill_module(PyObject *module) {
    for (size_t k = 0; k < sizeof constants / sizeof *constants; k++)
        if (PyModule_AddIntConstant(module, constants[k].name, constants[k].value))
            return false;
    data_error = add(module, "DataError",
                     PyErr_NewExceptionWithDoc("rowfold._native.DataError",
                                               "Broken indices, or a value that cannot be used.",
                                               PyExc_ValueError, NULL));
    if (!data_error)
        return false;
    device_error = add(module, "DeviceError",
                       PyErr_NewExceptionWithDoc("rowfold.DeviceError",
                                                 "The GPU or instruction set asked for is not "
                                                 "there, or a CUDA call failed.",
                                                 PyExc_RuntimeError, NULL));
    if (!device_error)
        return false;
    matrix_type = (PyTypeObject *)add(module, "Matrix", PyType_FromSpec(&matrix_spec));
    return matrix_type && add(module, "Context", PyType_FromSpec(&context_spec)) &&
           add(module, "ELEMENT_TYPES", element_types()) &&
           PyModule_AddStringConstant(module, "VERSION", rf_version()) == 0;
}

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "rowfold._native",
                                     .m_size = -1, .m_methods = functions};
    PyObject *module = PyModule_Create(&definition);
    if (module && !fill_module(module))
        Py_CLEAR(module);
    return module;
}
