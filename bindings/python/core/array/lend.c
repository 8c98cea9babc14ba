/* Arrays as read-only memory for NumPy and pickle. A loan holds a share of the storage, so it
 * outlives the array, and a call that is donated the array works on a copy. */
#include "trace/trace.h"

typedef struct Loan {
    frit_buffer *buffer;
    Py_ssize_t shape[FRIT_MAX_RANK];
    Py_ssize_t strides[FRIT_MAX_RANK];
} Loan;

/* In the letters of the struct module. NumPy's own 64-bit integers are C's long. */
static const char *const formats[] = {
    [FRIT_BOOL] = "?",       [FRIT_INT8] = "b",        [FRIT_INT16] = "h",   [FRIT_INT32] = "i",
    [FRIT_INT64] = "l",      [FRIT_UINT8] = "B",       [FRIT_UINT16] = "H",  [FRIT_UINT32] = "I",
    [FRIT_UINT64] = "L",     [FRIT_FLOAT32] = "f",     [FRIT_FLOAT64] = "d", [FRIT_FLOAT16] = "e",
    [FRIT_COMPLEX64] = "Zf", [FRIT_COMPLEX128] = "Zd",
};
_Static_assert(sizeof(long) == sizeof(int64_t), "the formats assume a long of 64 bits");

static void describe(Loan *loan, int flags, Py_buffer *view) {
    frit_dtype dtype = frit_buffer_dtype(loan->buffer);
    frit_shape shape = frit_buffer_shape(loan->buffer);
    size_t stride = frit_dtype_size(dtype);
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        loan->shape[axis] = shape.dims[axis];
        loan->strides[axis] = (Py_ssize_t)stride;
        stride *= (size_t)shape.dims[axis];
    }
    bool has_shape = (flags & PyBUF_ND) == PyBUF_ND;
    *view = (Py_buffer){
        .buf = (void *)frit_buffer_data(loan->buffer),
        .len = (Py_ssize_t)frit_buffer_bytes(loan->buffer),
        .itemsize = (Py_ssize_t)frit_dtype_size(dtype),
        .readonly = true,
        .ndim = has_shape ? shape.rank : 1,
        .format = flags & PyBUF_FORMAT ? (char *)formats[dtype] : NULL,
        .shape = has_shape && shape.rank ? loan->shape : NULL,
        .strides = (flags & PyBUF_STRIDES) == PyBUF_STRIDES && shape.rank ? loan->strides : NULL,
        .internal = loan,
    };
}

static int get_buffer(Array *array, Py_buffer *view, int flags) {
    view->obj = NULL;
    bool wants_columns = (flags & PyBUF_F_CONTIGUOUS) == PyBUF_F_CONTIGUOUS;
    if (flags & PyBUF_WRITABLE || (wants_columns && array->shape.rank > 1)) {
        PyErr_SetString(PyExc_BufferError, "a frit array's memory is read-only and row-major");
        return -1;
    }
    if (is_gpu(array->device)) {
        PyErr_Format(PyExc_BufferError, "the array is on %s, not in host memory", array->device);
        return -1;
    }
    if (array->dtype == FRIT_BFLOAT16) {
        PyErr_SetString(PyExc_BufferError, "the buffer protocol has no format for bfloat16");
        return -1;
    }
    if (!require_no_derivative(array))
        return -1;
    Loan *loan = PyMem_Malloc(sizeof *loan);
    if (!loan) {
        PyErr_NoMemory();
        return -1;
    }
    loan->buffer = host_dense(array_contents(array));
    if (!loan->buffer) {
        PyMem_Free(loan);
        explain_unknown(array, "numpy");
        return -1;
    }
    describe(loan, flags, view);
    view->obj = Py_NewRef(array);
    return 0;
}

static void release_buffer(Array *Py_UNUSED(array), Py_buffer *view) {
    Loan *loan = view->internal;
    frit_buffer_free(loan->buffer);
    PyMem_Free(loan);
}

PyBufferProcs array_buffer_procs = {(getbufferproc)get_buffer, (releasebufferproc)release_buffer};

/* The array itself, or a copy if it is on a GPU. */
static PyObject *on_host(Array *array, bool may_copy) {
    if (!is_gpu(array->device))
        return Py_NewRef(array);
    if (!may_copy)
        return PyErr_Format(PyExc_ValueError, "the array is on %s, so NumPy needs a copy of it",
                            array->device);
    return (PyObject *)array_of_buffer(host_dense(array_contents(array)));
}

static void free_buffer(void *buffer) {
    frit_buffer_free(buffer);
}

/* A NumPy array on the memory of one of bfloat16, which goes there as uint16. */
static PyObject *bfloat16_view(Array *array) {
    frit_buffer *dense = host_dense(array_contents(array));
    if (!dense) {
        explain_unknown(array, "numpy");
        return NULL;
    }
    frit_buffer *bits = frit_buffer_borrow(FRIT_UINT16, array->shape, frit_buffer_data(dense), NULL,
                                           free_buffer, dense);
    if (!bits) {
        frit_buffer_free(dense);
        return raise_failure();
    }
    PyObject *view = (PyObject *)array_of_buffer(bits);
    if (view)
        Py_SETREF(view, PyObject_CallMethod(view, "__array__", NULL));
    if (view)
        Py_SETREF(view, PyObject_CallMethod(view, "view", "O", dtype_object(FRIT_BFLOAT16)));
    return view;
}

static PyObject *numpy_view(Array *array, PyObject *dtype, PyObject *copy) {
    PyObject *host = require_no_derivative(array) ? on_host(array, copy != Py_False) : NULL;
    PyObject *memory = !host                           ? NULL
                       : array->dtype == FRIT_BFLOAT16 ? bfloat16_view((Array *)host)
                                                       : PyMemoryView_FromObject(host);
    PyObject *asarray = memory ? import_attribute("numpy", "asarray") : NULL;
    PyObject *args = asarray ? PyTuple_Pack(2, memory, dtype) : NULL;
    PyObject *kwargs = args ? Py_BuildValue("{sO}", "copy", copy) : NULL;
    PyObject *view = kwargs ? PyObject_Call(asarray, args, kwargs) : NULL;
    Py_XDECREF(host);
    Py_XDECREF(memory);
    Py_XDECREF(asarray);
    Py_XDECREF(args);
    Py_XDECREF(kwargs);
    return view;
}

PyObject *array_to_numpy(Array *array, PyObject *args, PyObject *kwargs) {
    static char *names[] = {"dtype", "copy", NULL};
    PyObject *dtype = Py_None;
    PyObject *copy = Py_None;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|OO:__array__", names, &dtype, &copy))
        return NULL;
    if (numpy_computes_with(array->dtype))
        return numpy_view(array, dtype, copy);
    if (copy == Py_False)
        return PyErr_Format(
            PyExc_ValueError,
            "NumPy has no bfloat16 without ml_dtypes, so it needs a copy in float32");
    PyObject *wide = PyObject_CallMethod((PyObject *)array, "astype", "s", "float32");
    PyObject *view = wide ? numpy_view((Array *)wide, dtype, copy) : NULL;
    Py_XDECREF(wide);
    return view;
}

PyObject *array_reduce(Array *array, PyObject *Py_UNUSED(unused)) {
    PyObject *restore =
        array->is_weak ? Py_NewRef(weak_array_hook) : import_attribute("frit._core", "to_array");
    PyObject *view = restore ? numpy_view(array, Py_None, Py_None) : NULL;
    PyObject *recipe = view ? Py_BuildValue("O(O)", restore, view) : NULL;
    Py_XDECREF(restore);
    Py_XDECREF(view);
    return recipe;
}
