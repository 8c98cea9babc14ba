#include "op/callback.h"

static Py_ssize_t bytes_of(const frit_host_array *array) {
    Py_ssize_t bytes = (Py_ssize_t)frit_dtype_size(array->dtype);
    for (int axis = 0; axis < array->shape.rank; axis++)
        bytes *= array->shape.dims[axis];
    return bytes;
}

static PyObject *copy_of(const void *arrays, int index) {
    const frit_host_array *array = (const frit_host_array *)arrays + index;
    return PyByteArray_FromStringAndSize(array->data, bytes_of(array));
}

static bool store_result(PyObject *list, int index, const frit_host_array *result) {
    PyObject *item = PyList_GetItem(list, index);
    char *data = NULL;
    Py_ssize_t bytes = 0;
    if (!item || PyBytes_AsStringAndSize(item, &data, &bytes))
        return false;
    if (bytes != bytes_of(result))
        return PyErr_Format(PyExc_ValueError, "result %d of a callback has another size", index);
    memcpy(result->data, data, (size_t)bytes);
    return true;
}

/* An exception stays set, for raise_failure. The function is outside any trace in progress. */
static const char *call_python(const frit_host_array *arguments, int argument_count,
                               const frit_host_array *results, int result_count, void *function) {
    PyGILState_STATE state = PyGILState_Ensure();
    Trace *trace = current_trace;
    current_trace = NULL;
    PyObject *copies = tuple_of(arguments, argument_count, copy_of);
    PyObject *list = copies ? PyObject_CallOneArg(function, copies) : NULL;
    bool ok = list != NULL;
    for (int i = 0; ok && i < result_count; i++)
        ok = store_result(list, i, &results[i]);
    Py_XDECREF(copies);
    Py_XDECREF(list);
    current_trace = trace;
    PyGILState_Release(state);
    return ok ? NULL : "it raised an exception";
}

static bool keep(Trace *trace, PyObject *function) {
    trace->communicates = true;
    if (!trace->callbacks)
        trace->callbacks = PyList_New(0);
    return trace->callbacks && PyList_Append(trace->callbacks, function) == 0;
}

frit_value *trace_debug_callback(OpCall *call, const Argument *a) {
    if (op_results(call, 0) && keep(call->trace, a[0].object))
        frit_debug_callback(call->trace->graph, call_python, a[0].object, a[1].values, a[1].count);
    return NULL;
}

frit_value *trace_pure_callback(OpCall *call, const Argument *a) {
    int count = a[2].count;
    frit_host_array *like = op_scratch(call, (size_t)count, sizeof *like);
    frit_value **results = like ? op_results(call, count) : NULL;
    if (!results || !keep(call->trace, a[0].object))
        return NULL;
    for (int i = 0; i < count; i++)
        like[i] = (frit_host_array){frit_value_dtype(a[2].values[i]),
                                    frit_value_shape(a[2].values[i]), NULL};
    frit_pure_callback(call->trace->graph, call_python, a[0].object, a[1].values, a[1].count, like,
                       results, count);
    return NULL;
}
