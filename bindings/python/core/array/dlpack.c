/* DLPack, both ways. The structures are those of version 1 of its ABI, and of the one before. */
#include "trace/trace.h"

enum { DEVICE_CPU = 1, DEVICE_CUDA = 2, DEVICE_PINNED_HOST = 3, DEVICE_CUDA_MANAGED = 13 };
enum {
    CODE_INT = 0,
    CODE_UINT = 1,
    CODE_FLOAT = 2,
    CODE_BFLOAT = 4,
    CODE_COMPLEX = 5,
    CODE_BOOL = 6
};
enum { FLAG_READ_ONLY = 1, FLAG_COPIED = 2 };

typedef struct Tensor {
    void *data;
    int32_t device_type;
    int32_t device_id;
    int32_t rank;
    uint8_t code;
    uint8_t bits;
    uint16_t lanes;
    int64_t *shape;
    int64_t *strides; /* in elements; NULL for row-major */
    uint64_t byte_offset;
} Tensor;

typedef struct Unversioned {
    Tensor tensor;
    void *context;
    void (*deleter)(struct Unversioned *self);
} Unversioned;

typedef struct Versioned {
    uint32_t major;
    uint32_t minor;
    void *context;
    void (*deleter)(struct Versioned *self);
    uint64_t flags;
    Tensor tensor;
} Versioned;

static const char UNVERSIONED[] = "dltensor";
static const char VERSIONED[] = "dltensor_versioned";

static uint8_t type_code(frit_dtype dtype) {
    if (dtype == FRIT_BOOL)
        return CODE_BOOL;
    if (dtype == FRIT_BFLOAT16)
        return CODE_BFLOAT;
    if (dtype == FRIT_COMPLEX64 || dtype == FRIT_COMPLEX128)
        return CODE_COMPLEX;
    if (dtype <= FRIT_INT64)
        return CODE_INT;
    return dtype <= FRIT_UINT64 ? CODE_UINT : CODE_FLOAT;
}

typedef struct Place {
    int type;
    int id;
} Place;

static Place place_of(const char *device) {
    if (!is_gpu(device))
        return (Place){DEVICE_CPU, 0};
    return (Place){DEVICE_CUDA, (int)strtol(strchr(device, ':') + 1, NULL, 10)};
}

static const char *device_at(Place place) {
    if (place.type == DEVICE_CPU || place.type == DEVICE_PINNED_HOST)
        return cpu_name;
    if (place.type != DEVICE_CUDA && place.type != DEVICE_CUDA_MANAGED)
        return raise_at_user_line(PyExc_BufferError,
                                  "frit has no device of DLPack's type %d, only the CPU and CUDA",
                                  place.type);
    char name[24];
    snprintf(name, sizeof name, "cuda:%d", place.id);
    const char *device = frit_device_name(name);
    return device ? device : raise_failure();
}

/* ---- Lending ---- */

/* The consumer is given one of the two headers, and may delete it on any thread. */
typedef struct Loan {
    Unversioned unversioned;
    Versioned versioned;
    frit_buffer *buffer;
    frit_shape shape;
    int64_t strides[FRIT_MAX_RANK];
} Loan;

static void loan_free(Loan *loan) {
    frit_buffer_free(loan->buffer);
    free(loan);
}

static void delete_unversioned(Unversioned *self) {
    loan_free(self->context);
}

static void delete_versioned(Versioned *self) {
    loan_free(self->context);
}

/* A consumer renames the capsule when it takes the tensor. */
static void destroy_capsule(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, VERSIONED))
        delete_versioned(PyCapsule_GetPointer(capsule, VERSIONED));
    else if (PyCapsule_IsValid(capsule, UNVERSIONED))
        delete_unversioned(PyCapsule_GetPointer(capsule, UNVERSIONED));
}

/* Takes the buffer. */
static PyObject *make_capsule(frit_buffer *contents, intptr_t stream, bool is_versioned,
                              uint64_t flags) {
    const char *device = frit_buffer_device(contents);
    const void *data = NULL;
    PyThreadState *thread = release_gil_for(device);
    frit_buffer *buffer = frit_buffer_lend(contents, stream, &data);
    retake_gil(thread);
    if (!buffer)
        raise_failure();
    frit_buffer_free(contents);
    if (!buffer)
        return NULL;
    Loan *loan = malloc(sizeof *loan);
    if (!loan) {
        frit_buffer_free(buffer);
        return PyErr_NoMemory();
    }
    loan->buffer = buffer;
    loan->shape = frit_buffer_shape(buffer);
    uint64_t stride = 1;
    for (int axis = loan->shape.rank - 1; axis >= 0; axis--) {
        loan->strides[axis] = (int64_t)stride;
        stride *= (uint64_t)loan->shape.dims[axis];
    }
    frit_dtype dtype = frit_buffer_dtype(buffer);
    Tensor tensor = {.data = (void *)data,
                     .device_type = place_of(device).type,
                     .device_id = place_of(device).id,
                     .rank = loan->shape.rank,
                     .code = type_code(dtype),
                     .bits = (uint8_t)(8 * frit_dtype_size(dtype)),
                     .lanes = 1,
                     .shape = loan->shape.dims,
                     .strides = loan->strides};
    loan->unversioned = (Unversioned){tensor, loan, delete_unversioned};
    loan->versioned = (Versioned){1, 0, loan, delete_versioned, flags, tensor};
    PyObject *capsule = is_versioned
                            ? PyCapsule_New(&loan->versioned, VERSIONED, destroy_capsule)
                            : PyCapsule_New(&loan->unversioned, UNVERSIONED, destroy_capsule);
    if (!capsule)
        loan_free(loan);
    return capsule;
}

/* Leaves the numbers as they are for None. */
static bool parse_pair(PyObject *pair, const char *name, int *first, int *second) {
    if (pair == Py_None)
        return true;
    if (!PyTuple_Check(pair))
        return PyErr_Format(PyExc_TypeError, "__dlpack__: %s must be a tuple of two ints", name);
    return PyArg_ParseTuple(pair, "ii:__dlpack__", first, second);
}

/* On a GPU, None stands for the legacy default stream. */
static bool parse_stream(PyObject *object, const char *device, intptr_t *stream) {
    *stream = FRIT_STREAM_LEGACY;
    if (object == Py_None)
        return true;
    if (!is_gpu(device))
        return PyErr_Format(PyExc_ValueError, "__dlpack__: an array on the CPU takes no stream");
    *stream = PyLong_AsSsize_t(object);
    return !PyErr_Occurred();
}

static const char *home_of(const Array *array) {
    const char *device = array->value ? array->trace->device : array->device;
    return device ? device : cpu_name;
}

/* A consumer may ask for the array's own device, or for a copy on the CPU. */
static const char *loan_device(const Array *array, PyObject *pair, PyObject *copy) {
    Place home = place_of(home_of(array));
    Place wanted = home;
    if (!parse_pair(pair, "dl_device", &wanted.type, &wanted.id))
        return NULL;
    if (wanted.type == home.type && wanted.id == home.id)
        return home_of(array);
    if (wanted.type == DEVICE_CPU && wanted.id == 0 && copy != Py_False)
        return cpu_name;
    PyErr_Format(PyExc_BufferError, "__dlpack__: cannot export to device %R", pair);
    return NULL;
}

PyObject *array_dlpack(Array *array, PyObject *args, PyObject *kwargs) {
    static char *names[] = {"stream", "max_version", "dl_device", "copy", NULL};
    PyObject *stream_object = Py_None;
    PyObject *version = Py_None;
    PyObject *pair = Py_None;
    PyObject *copy = Py_None;
    int major = 0;
    int minor = 0;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|$OOOO:__dlpack__", names, &stream_object,
                                     &version, &pair, &copy) ||
        !parse_pair(version, "max_version", &major, &minor))
        return NULL;
    int must_copy = PyObject_IsTrue(copy);
    const char *device = must_copy < 0 ? NULL : loan_device(array, pair, copy);
    intptr_t stream = 0;
    if (!device || !parse_stream(stream_object, device, &stream) || !require_no_derivative(array))
        return NULL;
    bool is_moved = device != home_of(array);
    frit_buffer *buffer = move_buffer(array_contents(array), device);
    if (buffer && must_copy && !is_moved)
        buffer = own_copy(buffer);
    uint64_t flags = must_copy || is_moved ? FLAG_COPIED : FLAG_READ_ONLY;
    return buffer ? make_capsule(buffer, stream, major >= 1, flags) : NULL;
}

PyObject *array_dlpack_device(Array *array, PyObject *Py_UNUSED(unused)) {
    Place place = place_of(home_of(array));
    return Py_BuildValue("ii", place.type, place.id);
}

/* ---- Borrowing ---- */

/* A producer's deleter may be called on any thread, but most need the interpreter. */
static void release_versioned(void *owner) {
    Versioned *header = owner;
    if (header->deleter && Py_IsInitialized())
        header->deleter(header);
}

static void release_unversioned(void *owner) {
    Unversioned *header = owner;
    if (header->deleter && Py_IsInitialized())
        header->deleter(header);
}

/* What __dlpack__ needs to be told: for a GPU, the stream that must wait for the producer's work.
 */
static PyObject *stream_keywords(PyObject *producer) {
    if (!PyObject_HasAttrString(producer, "__dlpack_device__"))
        return PyDict_New();
    Place place = {DEVICE_CPU, 0};
    PyObject *pair = PyObject_CallMethod(producer, "__dlpack_device__", NULL);
    bool ok = pair && parse_pair(pair, "the device", &place.type, &place.id);
    Py_XDECREF(pair);
    const char *device = ok ? device_at(place) : NULL;
    if (!is_gpu(device))
        return device ? PyDict_New() : NULL;
    intptr_t stream = 0;
    if (frit_device_stream(device, &stream))
        return raise_failure();
    return Py_BuildValue("{sn}", "stream", (Py_ssize_t)stream);
}

static PyObject *ask_for_capsule(PyObject *producer) {
    PyObject *method = PyObject_GetAttrString(producer, "__dlpack__");
    PyObject *plain = method ? stream_keywords(producer) : NULL;
    PyObject *kwargs = plain ? Py_BuildValue("{s(ii)}", "max_version", 1, 0) : NULL;
    bool ok = kwargs && PyDict_Update(kwargs, plain) == 0;
    PyObject *capsule = ok ? PyObject_VectorcallDict(method, NULL, 0, kwargs) : NULL;
    if (ok && !capsule && PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Clear();
        capsule = PyObject_VectorcallDict(method, NULL, 0, plain);
    }
    Py_XDECREF(method);
    Py_XDECREF(plain);
    Py_XDECREF(kwargs);
    return capsule;
}

static bool tensor_dtype(const Tensor *tensor, frit_dtype *dtype) {
    for (*dtype = 0; tensor->lanes == 1 && frit_dtype_size(*dtype); ++*dtype)
        if (type_code(*dtype) == tensor->code && 8 * frit_dtype_size(*dtype) == tensor->bits)
            return true;
    raise_at_user_line(
        PyExc_TypeError,
        "frit does not support DLPack's element type %d of %d bits; it has bool, "
        "integers of 8 to 64 bits, floats of 16 to 64 bits, bfloat16, complex64 and complex128",
        tensor->code, tensor->bits * tensor->lanes);
    return false;
}

static frit_buffer *borrow_tensor(const Tensor *tensor, void (*release)(void *), void *header) {
    frit_dtype dtype = FRIT_BOOL;
    const char *device = device_at((Place){tensor->device_type, tensor->device_id});
    if (!device)
        return NULL;
    if (tensor->rank < 0 || tensor->rank > FRIT_MAX_RANK)
        return raise_at_user_line(PyExc_ValueError, "an array has %d axes, over the limit of %d",
                                  tensor->rank, FRIT_MAX_RANK);
    if (!tensor_dtype(tensor, &dtype))
        return NULL;
    frit_shape shape = {.rank = tensor->rank};
    int64_t strides[FRIT_MAX_RANK] = {0};
    for (int axis = 0; axis < tensor->rank; axis++) {
        shape.dims[axis] = tensor->shape[axis];
        if (tensor->strides)
            strides[axis] = (int64_t)((uint64_t)tensor->strides[axis] * frit_dtype_size(dtype));
    }
    const char *data = tensor->data ? (const char *)tensor->data + tensor->byte_offset : NULL;
    frit_buffer *buffer = frit_buffer_borrow_on(device, FRIT_STREAM_NONE, dtype, shape, data,
                                                tensor->strides ? strides : NULL, release, header);
    return buffer ? buffer : raise_failure();
}

static frit_buffer *borrow_versioned(Versioned *header) {
    if (header->major != 1)
        return raise_at_user_line(PyExc_BufferError, "DLPack %u is not supported", header->major);
    return borrow_tensor(&header->tensor, release_versioned, header);
}

/* A capsule keeps its name, and so frees its tensor, unless that is taken. */
static frit_buffer *consume(PyObject *capsule) {
    bool is_versioned = PyCapsule_IsValid(capsule, VERSIONED);
    void *header = PyCapsule_GetPointer(capsule, is_versioned ? VERSIONED : UNVERSIONED);
    if (!header)
        return NULL;
    frit_buffer *buffer =
        is_versioned ? borrow_versioned(header)
                     : borrow_tensor(&((Unversioned *)header)->tensor, release_unversioned, header);
    if (buffer)
        PyCapsule_SetName(capsule, is_versioned ? "used_dltensor_versioned" : "used_dltensor");
    return buffer;
}

frit_buffer *dlpack_borrow(PyObject *producer) {
    PyObject *capsule = ask_for_capsule(producer);
    frit_buffer *buffer = capsule ? consume(capsule) : NULL;
    Py_XDECREF(capsule);
    return buffer;
}
