/* A library of exported functions, in the making. frit/_library.py lets one thread use it at a
 * time.
 */
#include "trace/trace.h"

typedef struct Library {
    PyObject ob_base;
    frit_library *library;
} Library;

static PyObject *library_construct(PyTypeObject *type, PyObject *args,
                                   PyObject *Py_UNUSED(kwargs)) {
    const char *target = NULL;
    int threads = 0;
    int flush_subnormals = false;
    if (!PyArg_ParseTuple(args, "si|p:Library", &target, &threads, &flush_subnormals))
        return NULL;
    Library *self = (Library *)type->tp_alloc(type, 0);
    frit_options *options = self ? frit_options_new() : NULL;
    if (options && !frit_options_set_target(options, target) &&
        !frit_options_set_threads(options, threads) &&
        !frit_options_set_keep_subnormals(options, !flush_subnormals))
        self->library = frit_library_new(options);
    frit_options_free(options);
    if (self && !self->library) {
        raise_failure();
        Py_CLEAR(self);
    }
    return (PyObject *)self;
}

static void library_dealloc(Library *self) {
    frit_library_free(self->library);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *library_add(Library *self, PyObject *args) {
    Trace *trace = NULL;
    const char *name = NULL;
    if (!PyArg_ParseTuple(args, "O!z:add", &TraceType, &trace, &name))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    frit_status status = frit_library_add(self->library, trace->graph, name);
    PyEval_RestoreThread(thread);
    return none_unless(status);
}

static PyObject *library_save(Library *self, PyObject *args) {
    const char *path = NULL;
    if (!PyArg_ParseTuple(args, "y:save", &path))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    frit_status status = frit_library_save(self->library, path);
    PyEval_RestoreThread(thread);
    return none_unless(status);
}

static PyMethodDef library_methods[] = {
    {"add", METHOD(library_add), METH_VARARGS, NULL},
    {"save", METHOD(library_save), METH_VARARGS, NULL},
    {0},
};

static PyTypeObject LibraryType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "frit._core.Library",
    .tp_basicsize = sizeof(Library),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = library_construct,
    .tp_dealloc = (destructor)library_dealloc,
    .tp_methods = library_methods,
};

bool library_init(PyObject *module) {
    return PyModule_AddType(module, &LibraryType) == 0;
}
