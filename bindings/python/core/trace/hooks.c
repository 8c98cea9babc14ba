/* Where the extension asks the package about things that are rare, and shorter in Python. */
#include "trace/trace.h"

/* The package imports the extension, and then hands these over with set_hooks. */
static PyObject *plain_array_hook; /* frit._base.foreign.plain_array */
static PyObject *refuse_hook;      /* frit._base.unknown.refuse */
PyObject *weak_array_hook;         /* frit._array.weak_array */

frit_value *captured_value(Trace *trace, PyObject *operand) {
    if (!trace->on_capture || is_host_number(operand))
        return NULL;
    PyObject *stand_in = PyObject_CallOneArg(trace->on_capture, operand);
    frit_value *value = stand_in && is_array(stand_in) ? ((Array *)stand_in)->value : NULL;
    Py_XDECREF(stand_in);
    return value;
}

PyObject *plain_array(PyObject *foreign) {
    return PyObject_CallOneArg(plain_array_hook, foreign);
}

void *explain_unknown(Array *array, const char *use) {
    if (!array->value || !PyErr_ExceptionMatches(TracerError))
        return NULL;
    PyErr_Clear();
    if (require_current_trace(array))
        Py_XDECREF(PyObject_CallFunction(refuse_hook, "(Os)", array, use));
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

static PyObject *set_hooks(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *given[3];
    if (!PyArg_ParseTuple(args, "OOO:set_hooks", &given[0], &given[1], &given[2]))
        return NULL;
    Py_XSETREF(plain_array_hook, Py_NewRef(given[0]));
    Py_XSETREF(refuse_hook, Py_NewRef(given[1]));
    Py_XSETREF(weak_array_hook, Py_NewRef(given[2]));
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {{"set_hooks", set_hooks, METH_VARARGS, NULL},
                                  {"watch_captures", watch_captures, METH_VARARGS, NULL},
                                  {0}};

bool hooks_init(PyObject *module) {
    return PyModule_AddFunctions(module, functions) == 0;
}
