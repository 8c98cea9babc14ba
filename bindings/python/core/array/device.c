/* Where arrays live, and moving them. A device is the library's own copy of its full name. */
#include "trace/trace.h"

const char *cpu_name;

PyThreadState *release_gil_for(const char *device) {
    return is_gpu(device) ? PyEval_SaveThread() : NULL;
}

void retake_gil(PyThreadState *thread) {
    if (thread)
        PyEval_RestoreThread(thread);
}

const char *operand_device(PyObject *operand, const frit_buffer *buffer) {
    if (is_array(operand))
        return ((Array *)operand)->device;
    const char *device = frit_buffer_device(buffer);
    return is_gpu(device) ? device : NULL;
}

bool join_device(const char **common, const char *device) {
    if (device && *common && device != *common)
        return raise_at_user_line(PyExc_ValueError,
                                  "arrays on %s and on %s cannot be used together; move one with "
                                  "x.to_device(\"%s\")",
                                  *common, device, is_gpu(device) ? device : *common) != NULL;
    if (device)
        *common = device;
    return true;
}

frit_buffer *move_buffer(frit_buffer *buffer, const char *device) {
    if (!buffer || frit_buffer_device(buffer) == device)
        return buffer;
    PyThreadState *thread = PyEval_SaveThread();
    frit_buffer *moved = frit_buffer_to_device(buffer, device);
    PyEval_RestoreThread(thread);
    if (!moved)
        raise_failure();
    frit_buffer_free(buffer);
    return moved;
}

frit_buffer *host_dense(frit_buffer *buffer) {
    buffer = move_buffer(buffer, cpu_name);
    return !buffer || frit_buffer_data(buffer) ? buffer : own_copy(buffer);
}

static const char *parse_device(PyObject *name) {
    if (!PyUnicode_Check(name))
        return raise_at_user_line(
            PyExc_ValueError, "there is no device %R; a device is a name, such as \"cuda\"", name);
    const char *text = PyUnicode_AsUTF8(name);
    const char *device = text ? frit_device_name(text) : NULL;
    return device || !text ? device : raise_failure();
}

static PyObject *device_name(PyObject *Py_UNUSED(module), PyObject *name) {
    const char *device = parse_device(name);
    return device ? PyUnicode_FromString(device) : NULL;
}

static PyObject *add_library_folder(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *path = NULL;
    if (!PyArg_ParseTuple(args, "y:add_library_folder", &path))
        return NULL;
    return none_unless(frit_add_library_folder(path));
}

static PyObject *cuda_device_count(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyLong_FromLong(frit_cuda_device_count());
}

static PyObject *synchronize(PyObject *Py_UNUSED(module), PyObject *name) {
    const char *device = parse_device(name);
    if (!device)
        return NULL;
    PyThreadState *thread = release_gil_for(device);
    frit_status status = frit_synchronize(device);
    retake_gil(thread);
    return none_unless(status);
}

static bool parse_array(PyObject *object, Array **array) {
    *array = (Array *)object;
    return is_array(object) ||
           PyErr_Format(PyExc_TypeError, "expected an array, not %s", Py_TYPE(object)->tp_name);
}

static PyObject *device_of(PyObject *Py_UNUSED(module), PyObject *object) {
    Array *array = NULL;
    if (!parse_array(object, &array))
        return NULL;
    const char *device = array->value ? array->trace->device : array->device;
    return PyUnicode_FromString(device ? device : cpu_name);
}

/* An eager trace is evaluated where its inputs are, so it is given one. */
static bool anchor_trace(Trace *trace, const char *device) {
    trace->device = device;
    if (trace->kind == TRACE_COMPILED)
        return true;
    frit_buffer *buffer = frit_buffer_new_on(device, FRIT_BOOL, FRIT_SCALAR, NULL);
    Array *anchor = buffer ? array_of_buffer(buffer) : raise_failure();
    bool ok = anchor && trace_value(trace, (PyObject *)anchor);
    Py_XDECREF(anchor);
    return ok;
}

/* A trace runs on one device. If nothing has decided which, this does. */
static PyObject *place_traced(Array *array, const char *device) {
    Trace *trace = array->trace;
    if (!require_current_trace(array))
        return NULL;
    if (trace->device && trace->device != device)
        return raise_at_user_line(TracerError,
                                  "%U runs on %s, so a traced array cannot move to %s; move the "
                                  "function's arguments or results instead",
                                  trace->name, trace->device, device);
    if (is_gpu(device) && !trace->device && !anchor_trace(trace, device))
        return NULL;
    return Py_NewRef(array);
}

static PyObject *place(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *object = NULL;
    PyObject *name = NULL;
    Array *array = NULL;
    if (!PyArg_ParseTuple(args, "OO:place", &object, &name) || !parse_array(object, &array))
        return NULL;
    const char *device = parse_device(name);
    if (!device)
        return NULL;
    if (array->value)
        return place_traced(array, device);
    if (!array->device && device == cpu_name)
        array->device = cpu_name;
    if (array->device == device)
        return Py_NewRef(array);
    return (PyObject *)array_of_buffer(move_buffer(array_contents(array), device));
}

static PyObject *unplace(PyObject *Py_UNUSED(module), PyObject *object) {
    Array *array = NULL;
    if (!parse_array(object, &array))
        return NULL;
    if (array->device == cpu_name)
        array->device = NULL;
    return Py_NewRef(array);
}

static PyObject *host_copy(PyObject *Py_UNUSED(module), PyObject *host) {
    Array *array = array_of_buffer(operand_buffer(host, true));
    if (array)
        array->device = NULL;
    return (PyObject *)array;
}

static PyMethodDef functions[] = {
    {"device_name", device_name, METH_O, NULL},
    {"add_library_folder", add_library_folder, METH_VARARGS, NULL},
    {"cuda_device_count", cuda_device_count, METH_NOARGS, NULL},
    {"synchronize", synchronize, METH_O, NULL},
    {"device_of", device_of, METH_O, NULL},
    {"place", place, METH_VARARGS, NULL},
    {"unplace", unplace, METH_O, NULL},
    {"host_copy", host_copy, METH_O, NULL},
    {0},
};

bool device_init(PyObject *module) {
    cpu_name = frit_device_name("cpu");
    return PyModule_AddFunctions(module, functions) == 0;
}
