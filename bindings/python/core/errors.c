/* The C library's failures as Python's exceptions, and finding the user's line for them. */
#include "core.h"

#include <frameobject.h>

PyObject *TracerError;

static PyObject *AxisError;       /* NumPy's, which is both a ValueError and an IndexError */
static PyObject *library_folders; /* a tuple of the folders whose code is not the user's */

static PyObject *exception_type(frit_status status) {
    switch (status) {
    case FRIT_ERROR_VALUE:
    case FRIT_ERROR_LIMIT:
        return PyExc_ValueError;
    case FRIT_ERROR_TYPE:
        return PyExc_TypeError;
    case FRIT_ERROR_INDEX:
        return PyExc_IndexError;
    case FRIT_ERROR_OVERFLOW:
        return PyExc_OverflowError;
    case FRIT_ERROR_NAN:
        return PyExc_FloatingPointError;
    case FRIT_ERROR_MEMORY:
        return PyExc_MemoryError;
    case FRIT_ERROR_UNSUPPORTED:
        return PyExc_NotImplementedError;
    default:
        return PyExc_RuntimeError;
    }
}

static bool is_library_file(PyObject *file) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(library_folders); i++)
        if (PyUnicode_Tailmatch(file, PyTuple_GET_ITEM(library_folders, i), 0, PY_SSIZE_T_MAX, -1) >
            0)
            return true;
    return false;
}

/* The file's name, which a running frame keeps alive, or NULL if all the code is the libraries'. */
static PyObject *find_user_line(int *line) {
    PyFrameObject *frame = PyEval_GetFrame();
    Py_XINCREF(frame);
    while (frame) {
        PyCodeObject *code = PyFrame_GetCode(frame);
        PyObject *file = code->co_filename;
        Py_DECREF(code);
        if (!is_library_file(file)) {
            *line = PyFrame_GetLineNumber(frame);
            Py_DECREF(frame);
            return file;
        }
        Py_SETREF(frame, PyFrame_GetBack(frame));
    }
    return NULL;
}

void locate_user_line(frit_graph *graph) {
    int line = 0;
    PyObject *file = find_user_line(&line);
    const char *name = file ? PyUnicode_AsUTF8(file) : NULL;
    if (!name)
        PyErr_Clear();
    frit_graph_set_location(graph, name, line);
}

void *raise_at_user_line(PyObject *type, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    PyObject *message = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    if (!message)
        return NULL;
    int line = 0;
    PyObject *file = find_user_line(&line);
    if (file)
        PyErr_Format(type, "%U (at %U:%d)", message, file, line);
    else
        PyErr_SetObject(type, message);
    Py_DECREF(message);
    return NULL;
}

/* OSError picks its subclass, such as FileNotFoundError, by the number. */
static void *raise_file_failure(int cause) {
    PyObject *error = PyObject_CallFunction(PyExc_OSError, "iN", cause,
                                            PyUnicode_DecodeFSDefault(frit_last_error()));
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    return NULL;
}

/* To C, an axis that is out of range is a bad value like any other. */
static bool is_axis_failure(void) {
    const char *axis = strstr(frit_last_error(), ": axis ");
    return frit_last_status() == FRIT_ERROR_VALUE && axis && strstr(axis, " is out of range for ");
}

void *raise_failure(void) {
    if (frit_last_status() == FRIT_ERROR_FILE)
        return raise_file_failure(errno);
    bool is_pythons =
        frit_last_status() == FRIT_ERROR_CANCELLED || frit_last_status() == FRIT_ERROR_CALLBACK;
    if (is_pythons && PyErr_Occurred())
        return NULL; /* a signal handler or a callback has raised */
    const char *message = frit_last_error();
    PyObject *type = is_axis_failure() ? AxisError : exception_type(frit_last_status());
    if (strstr(message, " (at "))
        return PyErr_Format(type, "%s", message);
    return raise_at_user_line(type, "%s", message);
}

PyObject *none_unless(frit_status status) {
    return status ? raise_failure() : Py_NewRef(Py_None);
}

static PyObject *package_folder(const char *name) {
    PyObject *path = import_attribute(name, "__path__");
    PyObject *first = path ? PySequence_GetItem(path, 0) : NULL;
    PyObject *folder = first ? PyUnicode_FromFormat("%S/", first) : NULL;
    Py_XDECREF(path);
    Py_XDECREF(first);
    return folder;
}

bool errors_init(PyObject *module) {
    PyObject *own = package_folder("frit");
    PyObject *numpy = own ? package_folder("numpy") : NULL;
    library_folders = numpy ? PyTuple_Pack(2, own, numpy) : NULL;
    Py_XDECREF(own);
    Py_XDECREF(numpy);
    AxisError = library_folders ? import_attribute("numpy.exceptions", "AxisError") : NULL;
    if (!AxisError)
        return false;
    TracerError = PyErr_NewExceptionWithDoc(
        "frit.TracerError", "A traced array was asked for its contents, or used outside its trace.",
        PyExc_TypeError, NULL);
    return PyModule_AddObjectRef(module, "TracerError", TracerError) == 0;
}
