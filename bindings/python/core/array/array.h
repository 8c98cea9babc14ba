/* Arrays: the type, its element types and devices, and exchanging memory with other libraries. */
#ifndef FRIT_PYTHON_ARRAY_ARRAY_H
#define FRIT_PYTHON_ARRAY_ARRAY_H

#include "core.h"

#pragma GCC visibility push(hidden)

typedef struct Trace Trace;

typedef struct ArrayType {
    frit_dtype dtype;
    bool is_weak;
    frit_shape shape;
} ArrayType;

/* An array is concrete if it has a buffer, traced if it has a value, and otherwise donated. */
typedef struct Array {
    PyObject ob_base;
    frit_buffer *buffer;
    frit_value *value;
    const char *device;   /* of the buffer; NULL for host memory that goes where it is needed */
    frit_buffer *donated; /* the spent handle, which a late failure on a GPU brings back */
    Trace *trace;         /* owns the value */
    uint64_t body;        /* the number of the trace's body that made the value, or 0 */
    frit_dtype dtype;
    bool is_weak;
    bool is_argument;
    frit_shape shape;
    uint64_t version; /* counts the assignments to it */
    PyObject *alias;  /* for frit._semantics.views, which makes no cycle through it */
    PyObject *weak_references;
    /* A pending view (parts.c) is in a ring with its base. Its key is that of parent[key], or else
     * a Step of frit._semantics.views. */
    struct Array *parent;
    PyObject *key;
    struct Array *next, *previous;
    int64_t row;      /* the one of its base that it lies in, if that is known; else negative */
    bool is_detached; /* it is known to have memory of its own */
} Array;

/* ---- convert.c ---- */

/* NumPy's object for the type; a borrowed reference. */
PyObject *dtype_object(frit_dtype dtype);
/* False for bfloat16, unless ml_dtypes is installed. */
bool numpy_computes_with(frit_dtype dtype);
/* The same for an array's. Weak floats show a float64 of their own, which makes weak arrays again,
 * so that `zeros(n, dtype=x.dtype)` does not widen a model. */
PyObject *array_dtype_object(const Array *array);
bool is_weak_dtype(const PyObject *object);
/* Outside a trace, weak arrays have only these types. */
static inline bool holds_weak_arrays(frit_dtype dtype) {
    return dtype == FRIT_FLOAT64 || dtype == FRIT_COMPLEX128;
}

bool parse_dtype(PyObject *object, frit_dtype *dtype);

bool is_host_number(PyObject *object);
bool is_plain_integer(PyObject *object); /* exactly an int, or NumPy's int64 */
bool is_operand(PyObject *object);

/* A new handle on the contents of an operand that is not traced. A host number gives a weak scalar.
 * Host memory is borrowed unless `copy` is true. */
frit_buffer *operand_buffer(PyObject *operand, bool copy);
/* Frees the buffer, and gives one with the same contents in dense memory of its own. */
frit_buffer *own_copy(frit_buffer *buffer);
bool parse_range(PyObject *slice, frit_range *range);

/* Operands as the library takes them outside a trace. Those of arrays are their own handles, so
 * they last only until Python code runs. */
typedef struct DirectOperands {
    frit_operand list[FRIT_MAX_OPERANDS];
    frit_buffer *owned[FRIT_MAX_OPERANDS];
    const char *device; /* as in an Array */
    bool has_arrays;
} DirectOperands;

/* False, perhaps with no exception, unless all are numbers or concrete arrays in host memory. */
bool direct_operands(PyObject *const *objects, int count, DirectOperands *operands);
void direct_operands_end(DirectOperands *operands);
bool convert_init(PyObject *module);

/* ---- array.c ---- */

extern PyTypeObject *array_type; /* the class of every array */

static inline bool is_array(PyObject *object) {
    return Py_IS_TYPE(object, array_type);
}

/* These pass NULL along. The first takes the buffer, even if it fails. */
Array *array_of_buffer(frit_buffer *buffer);
Array *array_of_value(Trace *trace, frit_value *value);
/* array_of_buffer, for a caller that need not ask what the buffer holds, or where. */
Array *array_of_typed_buffer(frit_buffer *buffer, const ArrayType *type, const char *device);
PyObject *list_of_arrays(Trace *trace, frit_value *const *values, int count);

/* A new handle on the contents. A traced array is evaluated, if it can be. */
frit_buffer *array_contents(Array *array);
/* Fails if another library that took the contents would silently cut a derivative. */
bool require_no_derivative(const Array *array);
/* Whether the array has a buffer, perhaps because the call that it was donated to has failed. */
bool array_is_concrete(Array *array);
void *raise_donated(const Array *array);
PyObject *shape_object(const frit_shape *shape);
bool array_init(PyObject *module);

/* ---- parts.c ---- */

/* Methods of an array, which frit/_core.pyi describes. */
PyObject *array_get_item(Array *array, PyObject *object);
PyObject *array_set_item(Array *array, PyObject *const *args, Py_ssize_t count);
PyObject *array_defer_view(Array *array, PyObject *const *args, Py_ssize_t count);
PyObject *array_take_over(Array *array, PyObject *object);
PyObject *array_detach(Array *array, PyObject *unused);
PyObject *array_make_views_known(Array *base, PyObject *unused);

/* Gives a view its alias, if it is pending. */
bool make_known(Array *view);
void end_pending(Array *view);
bool parts_init(PyObject *module);

/* ---- device.c ---- */

extern const char *cpu_name;

static inline bool is_gpu(const char *device) {
    return device && device != cpu_name;
}

/* As Array.device, for any operand and its buffer. */
const char *operand_device(PyObject *operand, const frit_buffer *buffer);
/* Makes `common` the device that both it and `device` allow; NULL allows any. */
bool join_device(const char **common, const char *device);

/* These take the buffer, even if they fail, and pass NULL along. The second gives memory that
 * frit_buffer_data can show. */
frit_buffer *move_buffer(frit_buffer *buffer, const char *device);
frit_buffer *host_dense(frit_buffer *buffer);

/* Around a call that may wait for a GPU. */
PyThreadState *release_gil_for(const char *device);
void retake_gil(PyThreadState *thread);
bool device_init(PyObject *module);

/* ---- lend.c, dlpack.c ---- */

extern PyBufferProcs array_buffer_procs;
PyObject *array_to_numpy(Array *array, PyObject *args, PyObject *kwargs);
PyObject *array_reduce(Array *array, PyObject *unused);

PyObject *array_dlpack(Array *array, PyObject *args, PyObject *kwargs);
PyObject *array_dlpack_device(Array *array, PyObject *unused);
/* Borrows the memory of an object that has __dlpack__. */
frit_buffer *dlpack_borrow(PyObject *producer);

#pragma GCC visibility pop

#endif
