/* Converts the arguments of an op, by the letters that ops.def explains. */
#include "op/op.h"

static bool parse_integer(const OpCall *call, PyObject *object, int64_t *integer) {
    if (!PyIndex_Check(object))
        return raise_at_user_line(PyExc_TypeError, "%s: expected an integer, not %s", call->name,
                                  Py_TYPE(object)->tp_name) != NULL;
    int overflow = 0;
    *integer = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow)
        raise_at_user_line(PyExc_OverflowError, "%s: %S does not fit 64 bits", call->name, object);
    return *integer != -1 || !PyErr_Occurred();
}

static bool parse_real(PyObject *object, double *real) {
    *real = PyFloat_AsDouble(object);
    return !PyErr_Occurred();
}

static bool narrow(const OpCall *call, int64_t integer, int *small) {
    if (integer < INT_MIN || integer > INT_MAX)
        return raise_at_user_line(PyExc_ValueError, "%s: %lld is out of range", call->name,
                                  (long long)integer) != NULL;
    *small = (int)integer;
    return true;
}

static bool parse_operand(OpCall *call, PyObject *object, frit_value **value) {
    if (call->trace)
        return (*value = trace_value(call->trace, object)) != NULL;
    call->needs_trace |= call->operand_count == FRIT_MAX_OPERANDS;
    if (!call->needs_trace) {
        call->slots[call->operand_count] = value;
        call->operands[call->operand_count++] = Py_NewRef(object);
    }
    return true;
}

static bool parse_optional(OpCall *call, PyObject *object, frit_value **value) {
    *value = NULL;
    return object == Py_None || parse_operand(call, object, value);
}

static bool parse_subscript(OpCall *call, PyObject *object, frit_subscript *subscript) {
    if (object == Py_None || object == Py_Ellipsis) {
        subscript->kind = object == Py_None ? FRIT_SUBSCRIPT_NEW_AXIS : FRIT_SUBSCRIPT_ELLIPSIS;
        return true;
    }
    if (PySlice_Check(object)) {
        subscript->kind = FRIT_SUBSCRIPT_RANGE;
        return parse_range(object, &subscript->range);
    }
    if (PyLong_CheckExact(object)) {
        subscript->kind = FRIT_SUBSCRIPT_POSITION;
        subscript->position = PyNumber_AsSsize_t(object, PyExc_IndexError);
        return !PyErr_Occurred();
    }
    subscript->kind = FRIT_SUBSCRIPT_ARRAY;
    return parse_operand(call, object, &subscript->array);
}

static bool parse_items(OpCall *call, char letter, PyObject *tuple, Argument *argument) {
    if (!narrow(call, PyTuple_GET_SIZE(tuple), &argument->count))
        return false;
    size_t size = letter == 'K' ? sizeof(frit_subscript) : sizeof(int64_t);
    void *items = op_scratch(call, (size_t)argument->count, size);
    bool ok = items != NULL;
    argument->integers = items;
    for (int i = 0; ok && i < argument->count; i++) {
        PyObject *item = PyTuple_GET_ITEM(tuple, i);
        if (letter == 'X')
            ok = parse_optional(call, item, &argument->values[i]);
        else if (letter == 'F')
            ok = parse_real(item, &argument->reals[i]);
        else if (letter == 'K')
            ok = parse_subscript(call, item, &argument->subscripts[i]);
        else
            ok = parse_integer(call, item, &argument->integers[i]);
    }
    return ok;
}

static bool parse_sequence(OpCall *call, char letter, PyObject *object, Argument *argument) {
    PyObject *tuple = PySequence_Tuple(object);
    bool ok = tuple && parse_items(call, letter, tuple, argument);
    Py_XDECREF(tuple);
    return ok;
}

static bool is_scalar(PyObject *object) {
    if (PyTuple_Check(object) || PyList_Check(object))
        return false;
    if (PyLong_Check(object) || !PySequence_Check(object))
        return true;
    bool has_length = PySequence_Size(object) >= 0;
    PyErr_Clear();
    return !has_length;
}

static bool parse_shape(OpCall *call, PyObject *object, frit_shape *shape) {
    *shape = (frit_shape){.rank = 1};
    if (is_scalar(object))
        return parse_integer(call, object, &shape->dims[0]);
    Argument list = {0};
    if (!parse_sequence(call, 'I', object, &list))
        return false;
    if (list.count > FRIT_MAX_RANK)
        return raise_at_user_line(PyExc_ValueError, "%s: %d axes are over the limit of %d",
                                  call->name, list.count, FRIT_MAX_RANK) != NULL;
    shape->rank = list.count;
    memcpy(shape->dims, list.integers, (size_t)list.count * sizeof(int64_t));
    return true;
}

static bool parse_axes(OpCall *call, PyObject *object, frit_axes *axes) {
    *axes = FRIT_ALL_AXES;
    if (object == Py_None)
        return true;
    frit_shape list;
    bool ok = parse_shape(call, object, &list);
    axes->count = list.rank;
    for (int i = 0; ok && i < list.rank; i++)
        ok = narrow(call, list.dims[i], &axes->axes[i]);
    return ok;
}

/* Whether the padding is `same`, then the stride, dilation and two paddings of each spatial axis.
 */
static bool parse_window(OpCall *call, PyObject *object, frit_window *window) {
    Argument list = {0};
    if (!parse_sequence(call, 'I', object, &list))
        return false;
    bool is_same = list.count && list.integers[0];
    *window = (frit_window){.padding = is_same ? FRIT_PADDING_SAME : FRIT_PADDING_EXPLICIT};
    const int64_t *fields = list.integers + 1;
    if (list.count > 1 + 4 * FRIT_MAX_SPATIAL_AXES) {
        window->depth.stride = *fields++;
        window->depth.dilation = *fields++;
        window->depth.before = *fields++;
        window->depth.after = *fields++;
        list.count -= 4;
    }
    for (int axis = 0; axis < FRIT_MAX_SPATIAL_AXES && 4 * axis + 4 < list.count; axis++) {
        window->stride[axis] = *fields++;
        window->dilation[axis] = *fields++;
        window->before[axis] = *fields++;
        window->after[axis] = *fields++;
    }
    return true;
}

static bool parse_text(const OpCall *call, PyObject *object, const char **text) {
    if (!PyUnicode_Check(object))
        return raise_at_user_line(PyExc_TypeError, "%s: expected a string, not %s", call->name,
                                  Py_TYPE(object)->tp_name) != NULL;
    return PyArg_Parse(object, "s", text);
}

bool op_parse(OpCall *call, char letter, PyObject *object, Argument *argument) {
    int64_t integer = 0;
    switch (letter) {
    case 'x':
        if (!is_operand(object))
            return raise_at_user_line(PyExc_TypeError,
                                      "%s: expected an array or a real number, not %s", call->name,
                                      Py_TYPE(object)->tp_name) != NULL;
        return parse_operand(call, object, &argument->value);
    case 'o':
        return parse_optional(call, object, &argument->value);
    case 'X':
    case 'I':
    case 'F':
    case 'K':
        return parse_sequence(call, letter, object, argument);
    case 'u':
        return parse_text(call, object, &argument->text);
    case 't':
        if (!parse_dtype(object, &argument->dtype))
            return false;
        if (is_weak_dtype(object))
            argument->dtype = argument->dtype == FRIT_FLOAT64 ? FRIT_FLOAT32 : FRIT_COMPLEX64;
        return true;
    case 'T':
        call->gives_weak = is_weak_dtype(object);
        return parse_dtype(object, &argument->dtype);
    case 's':
        return parse_shape(call, object, &argument->shape);
    case 'a':
        return parse_axes(call, object, &argument->axes);
    case 'w':
        return parse_window(call, object, &argument->window);
    case 'i':
        return parse_integer(call, object, &argument->integer);
    case 'n':
        return parse_integer(call, object, &integer) && narrow(call, integer, &argument->small);
    case 'f':
        return parse_real(object, &argument->real);
    case 'b':
        argument->truth = PyObject_IsTrue(object) > 0;
        return !PyErr_Occurred();
    default:
        argument->object = object;
        return true;
    }
}
