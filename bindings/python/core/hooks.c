/* Where the extension asks the package about things that are rare, and shorter in Python. */
#include "core.h"

static PyObject *call_package(const char *module, const char *name, PyObject *first,
                              const char *second) {
    PyObject *function = import_attribute(module, name);
    PyObject *result =
        function ? PyObject_CallFunction(function, second ? "(Os)" : "(O)", first, second) : NULL;
    Py_XDECREF(function);
    return result;
}

frit_value *captured_value(Trace *trace, PyObject *operand) {
    if (!trace->on_capture || is_host_number(operand))
        return NULL;
    PyObject *stand_in = PyObject_CallOneArg(trace->on_capture, operand);
    frit_value *value = stand_in && is_array(stand_in) ? ((Array *)stand_in)->value : NULL;
    Py_XDECREF(stand_in);
    return value;
}

PyObject *plain_array(PyObject *foreign) {
    return call_package("frit._base.foreign", "plain_array", foreign, NULL);
}

void *explain_unknown(Array *array, const char *use) {
    if (!array->value || !PyErr_ExceptionMatches(TracerError))
        return NULL;
    PyErr_Clear();
    if (require_current_trace(array))
        Py_XDECREF(call_package("frit._base.unknown", "refuse", (PyObject *)array, use));
    return NULL;
}

static PyObject *watch_captures(PyObject *Py_UNUSED(module), PyObject *args) {
    Trace *trace = NULL;
    PyObject *on_capture = NULL;
    if (!PyArg_ParseTuple(args, "O!O:watch_captures", &TraceType, &trace, &on_capture))
        return NULL;
    Py_XSETREF(trace->on_capture, on_capture == Py_None ? NULL : Py_NewRef(on_capture));
    return PyBool_FromLong(trace->was_evaluated);
}

static PyMethodDef functions[] = {{"watch_captures", watch_captures, METH_VARARGS, NULL}, {0}};

bool hooks_init(PyObject *module) {
    return PyModule_AddFunctions(module, functions) == 0;
}
