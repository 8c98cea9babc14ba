/* The frit command, with an ONNX importer that frit/__main__.py supplies. */
#include "trace/trace.h"

#include <command.h>

static PyObject *python_importer;

static PyObject *dimension_at(const void *dimensions, int index) {
    const Dimension *dimension = (const Dimension *)dimensions + index;
    return Py_BuildValue("NL", PyUnicode_DecodeFSDefault(dimension->name),
                         (long long)dimension->size);
}

/* Takes the graph out of the trace that Python returns. */
static frit_graph *import_model(const char *path, const Dimension *dimensions, int count) {
    PyObject *result = PyObject_CallFunction(python_importer, "NN", PyUnicode_DecodeFSDefault(path),
                                             tuple_of(dimensions, count, dimension_at));
    if (!result)
        PyErr_Print();
    Trace *trace = result && Py_IS_TYPE(result, &TraceType) ? (Trace *)result : NULL;
    frit_graph *graph = trace ? trace->graph : NULL;
    if (trace)
        trace->graph = NULL;
    Py_XDECREF(result);
    return graph;
}

static PyObject *command(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *list = NULL;
    if (!PyArg_ParseTuple(args, "O!O:command", &PyTuple_Type, &list, &python_importer))
        return NULL;
    int count = (int)PyTuple_GET_SIZE(list);
    char **words = (char **)PyMem_Calloc((size_t)count + 1, sizeof *words);
    if (!words)
        return PyErr_NoMemory();
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        PyObject *word = PyTuple_GET_ITEM(list, i);
        ok = PyByteArray_Check(word) || PyErr_BadArgument();
        words[i] = ok ? PyByteArray_AsString(word) : NULL;
    }
    PyObject *status = ok ? PyLong_FromLong(command_main(count, words, import_model)) : NULL;
    PyMem_Free((void *)words);
    return status;
}

static PyMethodDef functions[] = {{"command", command, METH_VARARGS, NULL}, {0}};

bool command_init(PyObject *module) {
    return PyModule_AddFunctions(module, functions) == 0;
}
