/* The array type: its state, its attributes, and reading one element. Python adds the rest. */
#include "trace/trace.h"

PyTypeObject *array_type;

/* The memory of dead arrays, since a step that is called in a loop drops as many as it makes. */
enum { MOST_IDLE_ARRAYS = 256 };
static Array *idle_arrays[MOST_IDLE_ARRAYS];
static int idle_count;

static Array *array_new(const ArrayType *type) {
    Array *array = idle_count ? idle_arrays[--idle_count] : PyObject_Malloc(sizeof *array);
    if (!array)
        return (Array *)PyErr_NoMemory();
    PyObject_Init(&array->ob_base, array_type);
    array->buffer = array->donated = NULL;
    array->value = NULL;
    array->device = NULL;
    array->trace = NULL;
    array->body = array->version = 0;
    array->is_argument = false;
    array->alias = array->weak_references = NULL;
    array->parent = NULL;
    array->key = NULL;
    array->next = array->previous = array;
    array->dtype = type->dtype;
    array->is_weak = type->is_weak;
    array->shape = type->shape;
    return array;
}

Array *array_of_typed_buffer(frit_buffer *buffer, const ArrayType *type, const char *device) {
    Array *array = array_new(type);
    if (!array) {
        frit_buffer_free(buffer);
        return NULL;
    }
    array->buffer = buffer;
    array->device = device;
    return array;
}

Array *array_of_buffer(frit_buffer *buffer) {
    if (!buffer)
        return NULL;
    ArrayType type = {frit_buffer_dtype(buffer), frit_buffer_is_weak(buffer),
                      frit_buffer_shape(buffer)};
    const char *device = frit_buffer_device(buffer);
    bool is_number = type.is_weak && !type.shape.rank && !is_gpu(device);
    return array_of_typed_buffer(buffer, &type, is_number ? NULL : device);
}

Array *array_of_value(Trace *trace, frit_value *value) {
    if (!value)
        return NULL;
    Array *array = array_new(
        &(ArrayType){frit_value_dtype(value), frit_value_is_weak(value), frit_value_shape(value)});
    if (!array)
        return NULL;
    array->value = value;
    array->trace = (Trace *)Py_NewRef(trace);
    array->body = trace_body_number(trace);
    return array;
}

PyObject *list_of_arrays(Trace *trace, frit_value *const *values, int count) {
    PyObject *list = PyList_New(count);
    for (int i = 0; list && i < count; i++) {
        Array *array = array_of_value(trace, values[i]);
        if (array)
            PyList_SET_ITEM(list, i, (PyObject *)array);
        else
            Py_CLEAR(list);
    }
    return list;
}

static void array_dealloc(Array *array) {
    /* First, since a weak reference's callback may go round the ring. */
    Array *parent = (Array *)Py_XNewRef(array->parent);
    if (parent || array->next != array)
        end_pending(array);
    if (array->weak_references)
        PyObject_ClearWeakRefs((PyObject *)array);
    Py_XDECREF(parent);
    Py_XDECREF(array->alias);
    if (array->buffer)
        frit_buffer_free(array->buffer);
    if (array->donated)
        frit_buffer_free(array->donated);
    Py_XDECREF(array->trace);
    Py_DECREF(Py_TYPE(array));
    if (idle_count < MOST_IDLE_ARRAYS)
        idle_arrays[idle_count++] = array;
    else
        PyObject_Free(array);
}

static PyObject *extent_at(const void *shape, int axis) {
    return PyLong_FromLongLong(((const frit_shape *)shape)->dims[axis]);
}

PyObject *shape_object(const frit_shape *shape) {
    return tuple_of(shape, shape->rank, extent_at);
}

static PyObject *get_shape(const Array *array, void *Py_UNUSED(closure)) {
    return shape_object(&array->shape);
}

static int64_t element_count(const Array *array) {
    uint64_t count = 1; /* the extents of an empty array may have any product */
    for (int axis = 0; axis < array->shape.rank; axis++)
        count *= (uint64_t)array->shape.dims[axis];
    return (int64_t)count;
}

/* `format` has %s for the array's element type and then %S for its shape. */
static void *raise_about(const Array *array, PyObject *type, const char *format) {
    PyObject *shape = get_shape(array, NULL);
    if (shape)
        raise_at_user_line(type, format, frit_dtype_name(array->dtype), shape);
    Py_XDECREF(shape);
    return NULL;
}

void *raise_donated(const Array *array) {
    return raise_about(array, PyExc_ValueError,
                       "this %s array of shape %S was donated to a compiled function, which took "
                       "its memory; use the function's result instead, and donate an array only "
                       "once");
}

static frit_buffer *evaluate_traced(Array *array) {
    if (!require_current_trace(array))
        return NULL;
    frit_buffer *buffer = NULL;
    frit_status status = trace_evaluate(array->trace, &array->value, 1, &buffer);
    if (status == FRIT_ERROR_UNSUPPORTED)
        return raise_about(
            array, TracerError,
            "the contents of this traced %s array of shape %S are not known until the compiled "
            "function runs, so Python cannot branch on them or convert them. Choose between values "
            "with frit.where(condition, a, b), branch with frit.cond, loop with frit.while_loop, "
            "name the argument that they come from in "
            "static_argnums or static_argnames, or debug under frit.disable_compile()");
    return status ? raise_failure() : buffer;
}

bool array_is_concrete(Array *array) {
    if (!array->buffer && array->donated && frit_buffer_device(array->donated)) {
        array->buffer = array->donated;
        array->donated = NULL;
    }
    return array->buffer != NULL;
}

frit_buffer *array_contents(Array *array) {
    if (array->value)
        return evaluate_traced(array);
    if (!array_is_concrete(array))
        return raise_donated(array);
    frit_buffer *share = frit_buffer_share(array->buffer);
    return share ? share : raise_failure();
}

bool require_no_derivative(const Array *array) {
    if (!array->value || array->trace != current_trace || !frit_reaches_variable(array->value))
        return true;
    return raise_about(
               array, TracerError,
               "this %s array of shape %S is being differentiated, and a host number or a "
               "NumPy array would lose its derivative. Keep it in frit's arrays, such as "
               "those of frit.zeros and frit.asarray, or take only its value, with .item(), "
               ".tolist() or frit.stop_gradient") != NULL;
}

static PyObject *get_ndim(const Array *array, void *Py_UNUSED(closure)) {
    return PyLong_FromLong(array->shape.rank);
}

static PyObject *get_size(const Array *array, void *Py_UNUSED(closure)) {
    return PyLong_FromLongLong(element_count(array));
}

static PyObject *get_dtype(const Array *array, void *Py_UNUSED(closure)) {
    return Py_NewRef(array_dtype_object(array));
}

static PyObject *get_is_traced(const Array *array, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(array->value != NULL);
}

static PyObject *get_is_weak(const Array *array, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(array->is_weak);
}

static PyObject *get_is_donated(Array *array, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(!array->value && !array_is_concrete(array));
}

static PyObject *get_is_argument(const Array *array, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(array->is_argument);
}

static PyObject *get_alias(Array *array, void *Py_UNUSED(closure)) {
    return make_known(array) ? Py_NewRef(array->alias ? array->alias : Py_None) : NULL;
}

static int set_alias(Array *array, PyObject *alias, void *Py_UNUSED(closure)) {
    if (!alias || !PyTuple_Check(alias) || PyTuple_GET_SIZE(alias) < 2) {
        PyErr_SetString(PyExc_TypeError, "expected an Alias");
        return -1;
    }
    if (!make_known(array))
        return -1;
    Py_XSETREF(array->alias, Py_NewRef(alias));
    return 0;
}

static bool is_captured(const Array *array) {
    return current_trace && (!array->value || array->body != trace_body_number(current_trace));
}

static PyObject *get_is_captured(const Array *array, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(is_captured(array));
}

static PyObject *array_share(Array *array) {
    if (!array->value)
        return (PyObject *)array_of_buffer(array_contents(array));
    return require_current_trace(array) ? (PyObject *)array_of_value(array->trace, array->value)
                                        : NULL;
}

static PyObject *array_concrete(Array *array, PyObject *Py_UNUSED(unused)) {
    return array->buffer ? Py_NewRef(array) : (PyObject *)array_of_buffer(array_contents(array));
}

static PyObject *array_rebind(Array *array, PyObject *source) {
    if (!is_array(source))
        return PyErr_Format(PyExc_TypeError, "expected an array, not %s", Py_TYPE(source)->tp_name);
    if (array->value && !require_current_trace(array))
        return NULL;
    if (is_captured(array))
        return raise_about(array, TracerError,
                           "this %s array of shape %S was made outside the function that is being "
                           "traced, which cannot change it; return the new value instead");
    Array *copy = (Array *)array_share((Array *)source);
    if (!copy)
        return NULL;
    /* The two swap their contents, so that releasing the copy releases the old ones. */
    Array old = *array;
    array->buffer = copy->buffer;
    array->donated = NULL;
    array->device = copy->device;
    array->value = copy->value;
    array->trace = copy->trace;
    array->body = copy->body;
    array->dtype = copy->dtype;
    array->is_weak = copy->is_weak;
    array->shape = copy->shape;
    array->version++;
    copy->buffer = old.buffer;
    copy->donated = old.donated;
    copy->trace = old.trace;
    Py_DECREF(copy);
    Py_RETURN_NONE;
}

static bool is_plain_on_cpu(const Array *array) {
    return array->buffer && !array->is_weak && !is_gpu(array->device);
}

/* Takes a (start, step, length) for each axis, and an array of that many elements. Gives False, and
 * changes nothing, for arrays that need more than a copy of bytes. */
static PyObject *array_write(Array *array, PyObject *args) {
    PyObject *sides = NULL;
    Array *source = NULL;
    if (!PyArg_ParseTuple(args, "O!O!:_write", &PyList_Type, &sides, array_type, &source))
        return NULL;
    if (current_trace || !is_plain_on_cpu(array) || !is_plain_on_cpu(source) ||
        source->dtype != array->dtype || PyList_GET_SIZE(sides) != array->shape.rank)
        Py_RETURN_FALSE;
    int64_t starts[FRIT_MAX_RANK] = {0};
    int64_t steps[FRIT_MAX_RANK] = {0};
    frit_shape shape = array->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (!PyArg_Parse(PyList_GET_ITEM(sides, axis), "(lll)", &starts[axis], &steps[axis],
                         &shape.dims[axis])) {
            PyErr_Clear(); /* a step beyond 64 bits */
            Py_RETURN_FALSE;
        }
    }
    frit_buffer *contents = host_dense(array_contents(source));
    if (!contents)
        return NULL;
    frit_status status =
        frit_buffer_write_part(array->buffer, starts, steps, shape, frit_buffer_data(contents),
                               frit_buffer_bytes(contents));
    frit_buffer_free(contents);
    if (status)
        return raise_failure();
    array->device = source->device ? source->device : array->device;
    array->version++;
    Py_RETURN_TRUE;
}

typedef union Element {
    int8_t int8;
    int16_t int16;
    int32_t int32;
    int64_t int64;
    uint8_t uint8;
    uint16_t uint16;
    uint32_t uint32;
    uint64_t uint64;
    float float32;
    double float64;
    float complex64[2];
    double complex128[2];
} Element;

static PyObject *host_number(frit_dtype dtype, Element element) {
    switch (dtype) {
    case FRIT_BOOL:
        return PyBool_FromLong(element.uint8);
    case FRIT_INT8:
        return PyLong_FromLong(element.int8);
    case FRIT_INT16:
        return PyLong_FromLong(element.int16);
    case FRIT_INT32:
        return PyLong_FromLong(element.int32);
    case FRIT_INT64:
        return PyLong_FromLongLong(element.int64);
    case FRIT_UINT8:
        return PyLong_FromLong(element.uint8);
    case FRIT_UINT16:
        return PyLong_FromLong(element.uint16);
    case FRIT_UINT32:
        return PyLong_FromUnsignedLong(element.uint32);
    case FRIT_UINT64:
        return PyLong_FromUnsignedLongLong(element.uint64);
    case FRIT_FLOAT16:
    case FRIT_BFLOAT16:
        return PyFloat_FromDouble(frit_half_to_double(dtype, element.uint16));
    case FRIT_FLOAT32:
        return PyFloat_FromDouble(element.float32);
    case FRIT_COMPLEX64:
        return PyComplex_FromDoubles(element.complex64[0], element.complex64[1]);
    case FRIT_COMPLEX128:
        return PyComplex_FromDoubles(element.complex128[0], element.complex128[1]);
    default:
        return PyFloat_FromDouble(element.float64);
    }
}

static PyObject *array_item(Array *array, PyObject *Py_UNUSED(unused)) {
    if (element_count(array) != 1)
        return raise_about(array, PyExc_ValueError,
                           "this %s array of shape %S does not have exactly one element");
    frit_buffer *buffer = array_contents(array);
    if (!buffer)
        return NULL;
    Element element = {0};
    PyThreadState *thread = release_gil_for(frit_buffer_device(buffer));
    frit_status status = frit_buffer_read(buffer, &element, frit_buffer_bytes(buffer));
    retake_gil(thread);
    PyObject *item = status ? raise_failure() : host_number(frit_buffer_dtype(buffer), element);
    frit_buffer_free(buffer);
    return item;
}

static int array_bool(Array *array) {
    if (element_count(array) != 1) {
        raise_about(array, PyExc_ValueError,
                    "the truth value of a %s array of shape %S is ambiguous; use frit.any or "
                    "frit.all, or choose element by element with frit.where");
        return -1;
    }
    PyObject *item = array_item(array, NULL);
    int truth = item ? PyObject_IsTrue(item) : -1;
    Py_XDECREF(item);
    return truth;
}

static PyObject *convert_item(Array *array, PyObject *(*convert)(PyObject *)) {
    if (element_count(array) != 1)
        return raise_about(array, PyExc_TypeError,
                           "a %s array of shape %S cannot be converted to one number");
    PyObject *item = array_item(array, NULL);
    PyObject *number = item ? convert(item) : explain_unknown(array, "number");
    Py_XDECREF(item);
    return number;
}

static PyObject *array_int(Array *array) {
    return convert_item(array, PyNumber_Long);
}

static PyObject *array_float(Array *array) {
    return require_no_derivative(array) ? convert_item(array, PyNumber_Float) : NULL;
}

static PyObject *array_index(Array *array) {
    if (array->shape.rank || array->dtype < FRIT_INT8 || array->dtype > FRIT_UINT64)
        return raise_about(array, PyExc_TypeError,
                           "a %s array of shape %S is not an integer scalar, so it is no index");
    PyObject *item = array_item(array, NULL);
    return item ? item : explain_unknown(array, "index");
}

static PyGetSetDef array_attributes[] = {
    {"shape", (getter)get_shape, NULL, "The extent of each axis.", NULL},
    {"ndim", (getter)get_ndim, NULL, "The number of axes.", NULL},
    {"size", (getter)get_size, NULL, "The number of elements.", NULL},
    {"dtype", (getter)get_dtype, NULL, "The element type.", NULL},
    {"_alias", (getter)get_alias, (setter)set_alias, NULL, NULL},
    {"_is_traced", (getter)get_is_traced, NULL, NULL, NULL},
    {"_is_weak", (getter)get_is_weak, NULL, NULL, NULL},
    {"_is_donated", (getter)get_is_donated, NULL, NULL, NULL},
    {"_is_argument", (getter)get_is_argument, NULL, NULL, NULL},
    {"_is_captured", (getter)get_is_captured, NULL, NULL, NULL},
    {0},
};

static PyMethodDef array_methods[] = {
    {"item", METHOD(array_item), METH_NOARGS, "The only element, as a host number."},
    {"_rebind", METHOD(array_rebind), METH_O, NULL},
    {"_write", METHOD(array_write), METH_VARARGS, NULL},
    {"_get_item", METHOD(array_get_item), METH_O, NULL},
    {"_set_item", METHOD(array_set_item), METH_FASTCALL, NULL},
    {"_defer_view", METHOD(array_defer_view), METH_FASTCALL, NULL},
    {"_take_over", METHOD(array_take_over), METH_O, NULL},
    {"_detach", METHOD(array_detach), METH_NOARGS, NULL},
    {"_make_views_known", METHOD(array_make_views_known), METH_NOARGS, NULL},
    {"_concrete", METHOD(array_concrete), METH_NOARGS, NULL},
    {"__reduce__", METHOD(array_reduce), METH_NOARGS, NULL},
    {"__array__", METHOD(array_to_numpy), METH_VARARGS | METH_KEYWORDS, NULL},
    {"__dlpack__", METHOD(array_dlpack), METH_VARARGS | METH_KEYWORDS, NULL},
    {"__dlpack_device__", METHOD(array_dlpack_device), METH_NOARGS, NULL},
    {0},
};

static PyNumberMethods array_number_methods = {
    .nb_bool = (inquiry)array_bool,
    .nb_int = (unaryfunc)array_int,
    .nb_float = (unaryfunc)array_float,
    .nb_index = (unaryfunc)array_index,
};

static PyTypeObject ArrayBaseType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "frit._core.ArrayBase",
    .tp_basicsize = sizeof(Array),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_weaklistoffset = offsetof(Array, weak_references),
    .tp_getset = array_attributes,
    .tp_methods = array_methods,
    .tp_as_number = &array_number_methods,
    .tp_as_buffer = &array_buffer_procs,
};

static bool copy_attributes(PyObject *class, PyTypeObject *model) {
    PyObject *name = NULL;
    PyObject *value = NULL;
    for (Py_ssize_t position = 0; PyDict_Next(model->tp_dict, &position, &name, &value);)
        if (PyObject_SetAttr(class, name, value) < 0)
            return false;
    return true;
}

/* The instances of a class statement's class are tracked by the collector, and die by a general
 * routine. Arrays need neither, so their class is made here, with the attributes of such a one. */
static PyObject *array_class(PyObject *Py_UNUSED(module), PyObject *model) {
    if (!PyType_Check(model) || ((PyTypeObject *)model)->tp_base != &ArrayBaseType)
        return PyErr_Format(PyExc_TypeError, "%R is not a subclass of ArrayBase", model);
    PyType_Slot slots[] = {
        {Py_tp_base, &ArrayBaseType}, {Py_tp_dealloc, __extension__(void *) array_dealloc}, {0}};
    PyTypeObject *class = (PyTypeObject *)PyType_FromSpec(&(PyType_Spec){
        .name = "frit.Array", .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, .slots = slots});
    if (class && copy_attributes((PyObject *)class, (PyTypeObject *)model))
        array_type = (PyTypeObject *)Py_NewRef(class);
    else
        Py_CLEAR(class);
    return (PyObject *)class;
}

static Array *operand_array(PyObject *operand, bool copy) {
    if (current_trace)
        return array_of_value(current_trace, trace_value(current_trace, operand));
    frit_buffer *buffer = operand_buffer(operand, copy);
    if (frit_buffer_is_weak(buffer) && !holds_weak_arrays(frit_buffer_dtype(buffer)))
        buffer = own_copy(buffer);
    Array *array = array_of_buffer(buffer);
    if (array && is_array(operand))
        array->device = ((Array *)operand)->device;
    return array;
}

static PyObject *to_array(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *operand = NULL;
    int copy = true;
    if (!PyArg_ParseTuple(args, "O|p:to_array", &operand, &copy))
        return NULL;
    return (PyObject *)operand_array(operand, copy);
}

static PyObject *as_argument(PyObject *Py_UNUSED(module), PyObject *operand) {
    Array *array = operand_array(operand, true);
    if (array)
        array->is_argument = true;
    return (PyObject *)array;
}

static PyMethodDef functions[] = {
    {"array_class", array_class, METH_O, NULL},
    {"to_array", to_array, METH_VARARGS, NULL},
    {"as_argument", as_argument, METH_O, NULL},
    {0},
};

bool array_init(PyObject *module) {
    return PyModule_AddType(module, &ArrayBaseType) == 0 &&
           PyModule_AddFunctions(module, functions) == 0;
}
