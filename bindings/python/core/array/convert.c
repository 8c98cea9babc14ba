/* Element types, and buffers for what Python passes in place of a frit array. */
#include "trace/trace.h"

static PyObject *dtypes;             /* a tuple, indexed by frit_dtype */
static PyObject *weak_dtype;         /* equal to float64, but another object */
static PyObject *weak_complex_dtype; /* likewise for complex128 */
static PyObject *numpy_dtype;        /* the class */
static PyObject *numpy_array;        /* the class */
static PyObject *numpy_scalar;       /* the class */
static PyObject *numpy_int64;        /* the class */
static bool has_ml_dtypes;

PyObject *dtype_object(frit_dtype dtype) {
    return PyTuple_GET_ITEM(dtypes, dtype);
}

PyObject *array_dtype_object(const Array *array) {
    if (!array->is_weak || !holds_weak_arrays(array->dtype))
        return dtype_object(array->dtype);
    return array->dtype == FRIT_FLOAT64 ? weak_dtype : weak_complex_dtype;
}

bool is_weak_dtype(const PyObject *object) {
    return object == weak_dtype || object == weak_complex_dtype;
}

bool numpy_computes_with(frit_dtype dtype) {
    return dtype != FRIT_BFLOAT16 || has_ml_dtypes;
}

static void raise_unsupported_dtype(PyObject *dtype) {
    raise_at_user_line(PyExc_TypeError,
                       "frit does not support the element type %S; it has bool, integers of 8 to "
                       "64 bits, floats of 16 to 64 bits, bfloat16, complex64 and complex128",
                       dtype);
}

bool parse_dtype(PyObject *object, frit_dtype *dtype) {
    for (*dtype = 0; *dtype < PyTuple_GET_SIZE(dtypes); ++*dtype)
        if (object == dtype_object(*dtype) ||
            (PyUnicode_Check(object) &&
             !PyUnicode_CompareWithASCIIString(object, frit_dtype_name(*dtype))))
            return true;
    if (object == Py_None)
        return raise_at_user_line(PyExc_TypeError, "expected an element type, not None") != NULL;
    PyObject *described = PyObject_CallOneArg(numpy_dtype, object);
    if (!described)
        return false;
    Py_ssize_t index = PySequence_Index(dtypes, described);
    if (index < 0) {
        PyErr_Clear();
        raise_unsupported_dtype(described);
    }
    Py_DECREF(described);
    *dtype = index < 0 ? FRIT_BOOL : (frit_dtype)index;
    return index >= 0;
}

static bool is_numpy(PyObject *object) {
    return PyObject_TypeCheck(object, (PyTypeObject *)numpy_array) ||
           PyObject_TypeCheck(object, (PyTypeObject *)numpy_scalar);
}

/* NumPy's float64 and complex128 are subclasses of Python's types, but are not weakly typed. */
bool is_host_number(PyObject *object) {
    return PyFloat_CheckExact(object) || PyLong_Check(object) ||
           ((PyFloat_Check(object) || PyComplex_Check(object)) && !is_numpy(object));
}

bool is_plain_integer(PyObject *object) {
    return PyLong_CheckExact(object) || Py_IS_TYPE(object, (PyTypeObject *)numpy_int64);
}

static bool has_dlpack(PyObject *object) {
    return PyObject_HasAttrString((PyObject *)Py_TYPE(object), "__dlpack__");
}

static bool converts_to_numpy(PyObject *object) {
    return PyObject_HasAttrString((PyObject *)Py_TYPE(object), "__array__");
}

static bool has_memory(PyObject *object) {
    return PyObject_CheckBuffer(object) && !PyBytes_Check(object) && !PyUnicode_Check(object);
}

bool is_operand(PyObject *object) {
    return is_array(object) || is_host_number(object) || has_memory(object) || has_dlpack(object) ||
           converts_to_numpy(object);
}

static frit_buffer *checked(frit_buffer *buffer) {
    return buffer ? buffer : raise_failure();
}

static frit_buffer *integer_buffer(PyObject *number) {
    int overflow = 0;
    long long value = PyLong_AsLongLongAndOverflow(number, &overflow);
    if (!overflow)
        return checked(frit_buffer_from_int(value));
    uint64_t large = PyLong_AsUnsignedLongLong(number);
    if (!PyErr_Occurred())
        return checked(frit_buffer_new(FRIT_UINT64, FRIT_SCALAR, &large));
    PyErr_Clear();
    return raise_at_user_line(PyExc_OverflowError,
                              "the number %R does not fit 64 bits; write it as a float", number);
}

static frit_buffer *number_buffer(PyObject *number) {
    if (PyFloat_Check(number))
        return checked(frit_buffer_from_float(PyFloat_AS_DOUBLE(number)));
    if (PyComplex_Check(number))
        return checked(frit_buffer_from_complex(PyComplex_RealAsDouble(number),
                                                PyComplex_ImagAsDouble(number)));
    if (PyBool_Check(number))
        return checked(frit_buffer_from_bool(number == Py_True));
    return integer_buffer(number);
}

/* Reads a format of the struct module, in this machine's byte order. */
static bool view_dtype(const Py_buffer *view, frit_dtype *dtype) {
    const char *format = view->format ? view->format : "B";
    format += *format == '@' || *format == '=' || *format == (PY_LITTLE_ENDIAN ? '<' : '>');
    if (!strcmp(format, "Zf") || !strcmp(format, "Zd")) {
        *dtype = format[1] == 'f' ? FRIT_COMPLEX64 : FRIT_COMPLEX128;
        return frit_dtype_size(*dtype) == (size_t)view->itemsize;
    }
    if (!format[0] || format[1])
        return false;
    frit_dtype first = FRIT_BOOL;
    frit_dtype last = FRIT_BOOL;
    if (*format == 'e') {
        first = last = FRIT_FLOAT16;
    } else if (strchr("fd", *format)) {
        first = FRIT_FLOAT32;
        last = FRIT_FLOAT64;
    } else if (strchr("bhilqn", *format)) {
        first = FRIT_INT8;
        last = FRIT_INT64;
    } else if (strchr("BHILQN", *format)) {
        first = FRIT_UINT8;
        last = FRIT_UINT64;
    } else if (*format != '?') {
        return false;
    }
    for (*dtype = first; *dtype <= last; ++*dtype)
        if (frit_dtype_size(*dtype) == (size_t)view->itemsize)
            return true;
    return false;
}

/* Called by whichever thread drops the last use of the memory. */
static void release_view(void *view) {
    if (Py_IsInitialized()) {
        PyGILState_STATE state = PyGILState_Ensure();
        PyBuffer_Release(view);
        PyGILState_Release(state);
    }
    PyMem_RawFree(view);
}

static frit_buffer *borrow_view(Py_buffer *view, frit_dtype dtype) {
    if (view->ndim > FRIT_MAX_RANK)
        return raise_at_user_line(PyExc_ValueError, "an array has %d axes, over the limit of %d",
                                  view->ndim, FRIT_MAX_RANK);
    frit_shape shape = {.rank = view->ndim};
    int64_t strides[FRIT_MAX_RANK] = {0};
    for (int axis = 0; axis < view->ndim; axis++) {
        shape.dims[axis] = view->shape[axis];
        strides[axis] = view->strides ? view->strides[axis] : 0;
    }
    return checked(frit_buffer_borrow(dtype, shape, view->buf, view->strides ? strides : NULL,
                                      release_view, view));
}

/* Sets no exception if the object will not show its memory, or has an element type that frit lacks.
 * If `holds_bfloat16`, its elements are the bits of those. */
static frit_buffer *try_borrow(PyObject *object, bool holds_bfloat16) {
    Py_buffer *view = PyMem_RawMalloc(sizeof *view);
    if (!view)
        return (frit_buffer *)PyErr_NoMemory();
    if (PyObject_GetBuffer(object, view, PyBUF_RECORDS_RO) < 0) {
        PyErr_Clear();
        PyMem_RawFree(view);
        return NULL;
    }
    /* Scalars that have no format, such as times, show their memory as bytes. */
    bool is_opaque = view->ndim && PyObject_TypeCheck(object, (PyTypeObject *)numpy_scalar);
    frit_dtype dtype = FRIT_BFLOAT16;
    bool is_known = holds_bfloat16 || (!is_opaque && view_dtype(view, &dtype));
    frit_buffer *buffer = is_known ? borrow_view(view, dtype) : NULL;
    if (!buffer)
        release_view(view);
    return buffer;
}

/* For a NumPy array that is in the other byte order, or has a type that no format names. */
static frit_buffer *borrow_by_dtype(PyObject *array) {
    PyObject *given = PyObject_GetAttrString(array, "dtype");
    PyObject *native = given ? PyObject_CallMethod(given, "newbyteorder", "s", "=") : NULL;
    PyObject *asarray = native ? import_attribute("numpy", "asarray") : NULL;
    frit_dtype dtype = FRIT_BOOL;
    PyObject *plain = asarray && parse_dtype(native, &dtype)
                          ? PyObject_CallFunction(asarray, "OO", array, dtype_object(dtype))
                          : NULL;
    if (plain && dtype == FRIT_BFLOAT16)
        Py_SETREF(plain, PyObject_CallMethod(plain, "view", "s", "uint16"));
    frit_buffer *buffer = plain ? try_borrow(plain, dtype == FRIT_BFLOAT16) : NULL;
    Py_XDECREF(given);
    Py_XDECREF(native);
    Py_XDECREF(asarray);
    Py_XDECREF(plain);
    return buffer;
}

static frit_buffer *borrow_plain(PyObject *object) {
    frit_buffer *buffer = has_memory(object) ? try_borrow(object, false) : NULL;
    if (!buffer && !PyErr_Occurred() && is_numpy(object))
        buffer = borrow_by_dtype(object);
    if (buffer || PyErr_Occurred())
        return buffer;
    if (has_dlpack(object))
        return dlpack_borrow(object);
    return raise_at_user_line(PyExc_TypeError, "expected an array or a number, not %s",
                              Py_TYPE(object)->tp_name);
}

/* A subclass of ndarray, or what only converts to one, may be more than its elements. */
static frit_buffer *borrow(PyObject *object) {
    bool is_foreign = PyObject_TypeCheck(object, (PyTypeObject *)numpy_array)
                          ? !Py_IS_TYPE(object, (PyTypeObject *)numpy_array)
                          : !has_memory(object) && !has_dlpack(object) && converts_to_numpy(object);
    PyObject *plain = is_foreign ? plain_array(object) : Py_NewRef(object);
    frit_buffer *buffer = plain ? borrow_plain(plain) : NULL;
    Py_XDECREF(plain);
    return buffer;
}

frit_buffer *own_copy(frit_buffer *buffer) {
    frit_buffer *copy = checked(frit_buffer_copy(buffer));
    frit_buffer_free(buffer);
    return copy;
}

frit_buffer *operand_buffer(PyObject *operand, bool copy) {
    if (is_array(operand))
        return array_contents((Array *)operand);
    if (is_host_number(operand))
        return number_buffer(operand);
    frit_buffer *buffer = borrow(operand);
    return buffer && copy ? own_copy(buffer) : buffer;
}

bool parse_range(PyObject *slice, frit_range *range) {
    Py_ssize_t start = 0;
    Py_ssize_t stop = 0;
    Py_ssize_t step = 0;
    bool ok = PySlice_Unpack(slice, &start, &stop, &step) == 0;
    *range = (frit_range){start, stop, step};
    return ok;
}

/* False for an integer beyond int64, which is an array. */
static bool read_number(PyObject *number, frit_operand *operand) {
    if (!PyFloat_CheckExact(number) && !PyLong_Check(number) && PyComplex_Check(number)) {
        Py_complex z = PyComplex_AsCComplex(number);
        *operand = (frit_operand){.dtype = FRIT_COMPLEX128, .number.parts = {z.real, z.imag}};
        return true;
    }
    int overflow = 0;
    operand->dtype = PyBool_Check(number)   ? FRIT_BOOL
                     : PyLong_Check(number) ? FRIT_INT64
                                            : FRIT_FLOAT64;
    if (operand->dtype == FRIT_FLOAT64)
        operand->number.real = PyFloat_AS_DOUBLE(number);
    else if (operand->dtype == FRIT_BOOL)
        operand->number.truth = number == Py_True;
    else
        operand->number.integer = PyLong_AsLongLongAndOverflow(number, &overflow);
    return !overflow;
}

bool direct_operands(PyObject *const *objects, int count, DirectOperands *operands) {
    *operands = (DirectOperands){0};
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        if (is_array(objects[i]) ||
            (is_host_number(objects[i]) && read_number(objects[i], &operands->list[i])))
            continue;
        operands->owned[i] = is_numpy(objects[i]) ? borrow(objects[i]) : NULL;
        operands->list[i].buffer = operands->owned[i];
        operands->has_arrays = ok = operands->owned[i] != NULL;
    }
    for (int i = 0; ok && i < count; i++) {
        const Array *array = (Array *)objects[i];
        if (!is_array(objects[i]))
            continue;
        operands->list[i].buffer = array->buffer;
        operands->device = array->device ? array->device : operands->device;
        operands->has_arrays = ok = array->buffer && !is_gpu(array->device);
    }
    if (!ok)
        direct_operands_end(operands);
    return ok;
}

void direct_operands_end(DirectOperands *operands) {
    for (int i = 0; i < FRIT_MAX_OPERANDS; i++)
        if (operands->owned[i])
            frit_buffer_free(operands->owned[i]);
}

/* NumPy has no bfloat16. Without that of ml_dtypes, a record of two bytes stands for it. */
static PyObject *make_bfloat16(void) {
    PyObject *class = import_attribute("ml_dtypes", "bfloat16");
    has_ml_dtypes = class != NULL;
    if (class)
        return PyObject_CallFunction(numpy_dtype, "N", class);
    if (!PyErr_ExceptionMatches(PyExc_ImportError))
        return NULL;
    PyErr_Clear();
    return PyObject_CallFunction(numpy_dtype, "[(ss)]", "bfloat16", "V2");
}

static bool make_dtypes(void) {
    int count = 0;
    while (frit_dtype_name((frit_dtype)count))
        count++;
    dtypes = PyTuple_New(count);
    for (int i = 0; dtypes && i < count; i++) {
        PyObject *dtype =
            i == FRIT_BFLOAT16
                ? make_bfloat16()
                : PyObject_CallFunction(numpy_dtype, "s", frit_dtype_name((frit_dtype)i));
        if (!dtype)
            return false;
        PyTuple_SET_ITEM(dtypes, i, dtype);
    }
    weak_dtype =
        dtypes ? PyObject_CallFunction(numpy_dtype, "sOO", "float64", Py_False, Py_True) : NULL;
    weak_complex_dtype =
        weak_dtype ? PyObject_CallFunction(numpy_dtype, "sOO", "complex128", Py_False, Py_True)
                   : NULL;
    return weak_complex_dtype != NULL;
}

bool convert_init(PyObject *module) {
    numpy_dtype = import_attribute("numpy", "dtype");
    numpy_array = numpy_dtype ? import_attribute("numpy", "ndarray") : NULL;
    numpy_scalar = numpy_array ? import_attribute("numpy", "generic") : NULL;
    numpy_int64 = numpy_scalar ? import_attribute("numpy", "int64") : NULL;
    return numpy_int64 && make_dtypes() && PyModule_AddObjectRef(module, "dtypes", dtypes) == 0 &&
           PyModule_AddObjectRef(module, "weak_dtype", weak_dtype) == 0 &&
           PyModule_AddObjectRef(module, "weak_complex_dtype", weak_complex_dtype) == 0;
}
