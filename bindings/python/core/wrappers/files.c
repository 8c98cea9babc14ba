/* Safetensors, .npy and graph files, for frit/_files.py and frit/_graph_files.py. */
#include "trace/trace.h"

/* NULL, with an exception, for text that C cannot hold. */
static const char *text_of(PyObject *string) {
    const char *text = NULL;
    return PyArg_Parse(string, "s", &text) ? text : NULL;
}

static bool succeeds(frit_status status) {
    return !status || raise_failure();
}

static bool fill_archive(frit_archive *archive, PyObject *arrays, PyObject *metadata) {
    PyObject *key = NULL;
    PyObject *value = NULL;
    bool ok = true;
    for (Py_ssize_t at = 0; ok && PyDict_Next(arrays, &at, &key, &value);) {
        const char *name = text_of(key);
        frit_buffer *buffer = name ? operand_buffer(value, false) : NULL;
        ok = buffer && succeeds(frit_archive_add(archive, name, buffer));
        frit_buffer_free(buffer);
    }
    for (Py_ssize_t at = 0; ok && PyDict_Next(metadata, &at, &key, &value);) {
        const char *name = text_of(key);
        const char *text = name ? text_of(value) : NULL;
        ok = text && succeeds(frit_archive_set_metadata(archive, name, text));
    }
    return ok;
}

static PyObject *save_archive(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *path = NULL;
    PyObject *arrays = NULL;
    PyObject *metadata = NULL;
    if (!PyArg_ParseTuple(args, "yO!O!:save", &path, &PyDict_Type, &arrays, &PyDict_Type,
                          &metadata))
        return NULL;
    frit_archive *archive = frit_archive_new();
    bool ok = archive ? fill_archive(archive, arrays, metadata) : succeeds(FRIT_ERROR_MEMORY);
    if (ok) {
        PyThreadState *thread = PyEval_SaveThread();
        frit_status status = frit_archive_save(archive, path);
        PyEval_RestoreThread(thread);
        ok = succeeds(status);
    }
    frit_archive_free(archive);
    return ok ? Py_NewRef(Py_None) : NULL;
}

/* Takes the value, and passes NULL along. */
static PyObject *with_item(PyObject *dict, const char *key, PyObject *value) {
    if (!value || PyDict_SetItemString(dict, key, value) < 0)
        Py_CLEAR(dict);
    Py_XDECREF(value);
    return dict;
}

static PyObject *archive_fields(const frit_archive *archive) {
    PyObject *arrays = PyDict_New();
    for (int i = 0; arrays && i < frit_archive_count(archive); i++) {
        const char *name = frit_archive_name(archive, i);
        frit_buffer *buffer = frit_archive_get(archive, name);
        arrays = with_item(arrays, name, buffer ? array_of_buffer(buffer) : raise_failure());
    }
    PyObject *metadata = arrays ? PyDict_New() : NULL;
    for (int i = 0; metadata && i < frit_archive_metadata_count(archive); i++) {
        const char *key = frit_archive_metadata_key(archive, i);
        metadata =
            with_item(metadata, key, PyUnicode_FromString(frit_archive_metadata(archive, key)));
    }
    return Py_BuildValue("NN", arrays, metadata);
}

static PyObject *load_archive(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *path = NULL;
    if (!PyArg_ParseTuple(args, "y:load", &path))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    frit_archive *archive = frit_archive_load(path);
    PyEval_RestoreThread(thread);
    PyObject *fields = archive ? archive_fields(archive) : raise_failure();
    frit_archive_free(archive);
    return fields;
}

static PyObject *load_array(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *path = NULL;
    if (!PyArg_ParseTuple(args, "y:load", &path))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    frit_buffer *buffer = frit_buffer_load(path);
    PyEval_RestoreThread(thread);
    return buffer ? (PyObject *)array_of_buffer(buffer) : raise_failure();
}

static PyObject *save_graph(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *path = NULL;
    Trace *trace = NULL;
    const char *name = NULL;
    if (!PyArg_ParseTuple(args, "yO!z:export", &path, &TraceType, &trace, &name))
        return NULL;
    if (name)
        frit_graph_set_name(trace->graph, name);
    PyThreadState *thread = PyEval_SaveThread();
    frit_status status = frit_graph_save(trace->graph, path);
    PyEval_RestoreThread(thread);
    return none_unless(status);
}

const frit_graph *loaded_graph(PyObject *capsule) {
    return PyCapsule_GetPointer(capsule, "frit.graph");
}

static void free_graph(PyObject *capsule) {
    frit_graph_free((frit_graph *)loaded_graph(capsule));
}

static PyObject *argument_at(const void *graph, int index) {
    const frit_value *argument = frit_graph_argument(graph, index);
    frit_shape shape = frit_value_shape(argument);
    return Py_BuildValue("zONN", frit_graph_argument_name(graph, index),
                         dtype_object(frit_value_dtype(argument)), shape_object(&shape),
                         PyBool_FromLong(frit_graph_argument_update(graph, index) != NULL));
}

static PyObject *result_name_at(const void *graph, int index) {
    return Py_BuildValue("z", frit_graph_result_name(graph, index));
}

static PyObject *load_graph(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *path = NULL;
    if (!PyArg_ParseTuple(args, "y:load_graph", &path))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    frit_graph *graph = frit_graph_load(path);
    PyEval_RestoreThread(thread);
    PyObject *capsule = graph ? PyCapsule_New(graph, "frit.graph", free_graph) : raise_failure();
    if (!capsule) {
        frit_graph_free(graph);
        return NULL;
    }
    PyObject *arguments = tuple_of(graph, frit_graph_argument_count(graph), argument_at);
    PyObject *results =
        arguments ? tuple_of(graph, frit_graph_result_count(graph), result_name_at) : NULL;
    return Py_BuildValue("NzNN", capsule, frit_graph_name(graph), arguments, results);
}

static PyMethodDef functions[] = {
    {"save_graph", save_graph, METH_VARARGS, NULL},
    {"load_graph", load_graph, METH_VARARGS, NULL},
    {"save_archive", save_archive, METH_VARARGS, NULL},
    {"load_archive", load_archive, METH_VARARGS, NULL},
    {"load_array", load_array, METH_VARARGS, NULL},
    {0},
};

bool files_init(PyObject *module) {
    return PyModule_AddFunctions(module, functions) == 0;
}
