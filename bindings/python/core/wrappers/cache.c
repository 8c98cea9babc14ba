/* The settings of the caches, for frit/cache.py. */
#include "core.h"

static PyObject *set_enabled(PyObject *Py_UNUSED(module), PyObject *enabled) {
    frit_cache_set_enabled(enabled == Py_True);
    Py_RETURN_NONE;
}

static PyObject *set_directory(PyObject *Py_UNUSED(module), PyObject *path) {
    PyObject *bytes = NULL;
    if (path != Py_None && !PyUnicode_FSConverter(path, (void *)&bytes))
        return NULL;
    frit_status status = frit_cache_set_directory(bytes ? PyBytes_AS_STRING(bytes) : NULL);
    Py_XDECREF(bytes);
    return none_unless(status);
}

static PyObject *set_limit(PyObject *Py_UNUSED(module), PyObject *number) {
    size_t bytes = PyLong_AsSize_t(number);
    if (PyErr_Occurred())
        return NULL;
    frit_cache_set_limit(bytes);
    Py_RETURN_NONE;
}

static PyObject *stats(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    frit_cache_usage usage;
    if (frit_cache_stats(&usage))
        return raise_failure();
    return Py_BuildValue("NNLKK", PyBool_FromLong(usage.enabled),
                         PyUnicode_DecodeFSDefault(usage.directory), (long long)usage.entries,
                         (unsigned long long)usage.bytes, (unsigned long long)usage.limit);
}

static PyObject *clear(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return none_unless(frit_cache_clear());
}

static PyObject *set_programs(PyObject *Py_UNUSED(module), PyObject *args) {
    int count = 0;
    if (!PyArg_ParseTuple(args, "i:set_programs", &count))
        return NULL;
    return none_unless(frit_cache_set_programs(count));
}

static PyObject *set_recompile(PyObject *Py_UNUSED(module), PyObject *args) {
    int policy = 0;
    if (!PyArg_ParseTuple(args, "i:set_recompile", &policy))
        return NULL;
    return none_unless(frit_cache_set_recompile((frit_recompile)policy));
}

static PyMethodDef functions[] = {
    {"cache_set_enabled", set_enabled, METH_O, NULL},
    {"cache_set_directory", set_directory, METH_O, NULL},
    {"cache_set_limit", set_limit, METH_O, NULL},
    {"cache_stats", stats, METH_NOARGS, NULL},
    {"cache_clear", clear, METH_NOARGS, NULL},
    {"cache_set_programs", set_programs, METH_VARARGS, NULL},
    {"cache_set_recompile", set_recompile, METH_VARARGS, NULL},
    {0},
};

bool cache_init(PyObject *module) {
    return PyModule_AddFunctions(module, functions) == 0;
}
