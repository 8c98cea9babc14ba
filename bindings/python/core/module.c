/* The module frit._core, and its functions that need no graph. frit/_core.pyi documents it. */
#include "call/call.h"

PyObject *import_attribute(const char *module_name, const char *name) {
    PyObject *module = PyImport_ImportModule(module_name);
    PyObject *attribute = module ? PyObject_GetAttrString(module, name) : NULL;
    Py_XDECREF(module);
    return attribute;
}

PyObject *tuple_of(const void *source, int count, PyObject *(*item)(const void *, int)) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *object = item(source, i);
        if (object)
            PyTuple_SET_ITEM(tuple, i, object);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *set_threads(PyObject *Py_UNUSED(module), PyObject *args) {
    int threads = 0;
    if (!PyArg_ParseTuple(args, "i:set_threads", &threads))
        return NULL;
    return none_unless(frit_set_threads(threads));
}

static PyObject *get_threads(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    int threads = frit_get_threads();
    return threads ? PyLong_FromLong(threads) : raise_failure();
}

static PyObject *memory_stats(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *device = NULL;
    frit_memory_usage usage;
    if (!PyArg_ParseTuple(args, "s:stats", &device))
        return NULL;
    if (frit_memory_stats(device, &usage))
        return raise_failure();
    return Py_BuildValue("nnn", (Py_ssize_t)usage.in_use, (Py_ssize_t)usage.reserved,
                         (Py_ssize_t)usage.peak);
}

static PyObject *memory_set_limit(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *device = NULL;
    Py_ssize_t bytes = 0;
    if (!PyArg_ParseTuple(args, "sn:set_limit", &device, &bytes))
        return NULL;
    return none_unless(frit_memory_set_limit(device, (size_t)bytes));
}

static PyObject *memory_set_fraction(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *device = NULL;
    double fraction = 0;
    if (!PyArg_ParseTuple(args, "sd:set_limit", &device, &fraction))
        return NULL;
    return none_unless(frit_memory_set_fraction(device, fraction));
}

static PyObject *memory_release(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *device = NULL;
    if (!PyArg_ParseTuple(args, "s:release", &device))
        return NULL;
    return none_unless(frit_memory_release(device));
}

static PyObject *promote_types(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *objects[2];
    frit_dtype dtypes[3];
    if (!PyArg_ParseTuple(args, "OO:promote_types", &objects[0], &objects[1]) ||
        !parse_dtype(objects[0], &dtypes[0]) || !parse_dtype(objects[1], &dtypes[1]))
        return NULL;
    if (frit_promote_types(dtypes[0], dtypes[1], &dtypes[2]))
        return raise_failure();
    return Py_NewRef(dtype_object(dtypes[2]));
}

static PyObject *check_operand(PyObject *Py_UNUSED(module), PyObject *candidate) {
    return PyBool_FromLong(is_operand(candidate));
}

static PyObject *fail(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *type = NULL;
    PyObject *message = NULL;
    if (!PyArg_ParseTuple(args, "OU:fail", &type, &message))
        return NULL;
    return raise_at_user_line(type, "%U", message);
}

static PyMethodDef functions[] = {
    {"set_threads", set_threads, METH_VARARGS,
     "Sets the threads that later calls use. 0 restores the default."},
    {"get_threads", get_threads, METH_NOARGS, "The threads that calls use."},
    {"memory_stats", memory_stats, METH_VARARGS, NULL},
    {"memory_set_limit", memory_set_limit, METH_VARARGS, NULL},
    {"memory_set_fraction", memory_set_fraction, METH_VARARGS, NULL},
    {"memory_release", memory_release, METH_VARARGS, NULL},
    {"promote_types", promote_types, METH_VARARGS, NULL},
    {"fail", fail, METH_VARARGS, NULL},
    {"is_operand", check_operand, METH_O, NULL},
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "frit._core",
    .m_doc = "Arrays, the ops of the C library, traces, and the call path.",
    .m_size = -1,
    .m_methods = functions,
};

PyMODINIT_FUNC PyInit__core(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module &&
        !(PyModule_AddStringConstant(module, "version", frit_version()) == 0 &&
          errors_init(module) && signals_init() && device_init(module) && convert_init(module) &&
          array_init(module) && parts_init(module) && trace_init(module) && hooks_init(module) &&
          ops_init(module) && layout_init(module) && guards_init(module) && dispatch_init(module) &&
          cache_init(module) && distributed_init(module) && diagnostics_init(module) &&
          files_init(module) && library_init(module) && command_init(module)))
        Py_CLEAR(module);
    return module;
}
