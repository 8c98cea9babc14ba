/* The call path of a compiled function: flatten the arguments, find the program for their
 * signature whose guards hold, and run it. Whatever is rare is left to the subclass in
 * frit/_compile.py. */
#include "layout.h"

#include <structmember.h>

typedef struct Dispatcher {
    PyObject ob_base;
    PyObject *statics;        /* a frozenset of the positions and names of static arguments */
    PyObject *attributes;     /* as a flattening's */
    PyObject *versions;       /* a dict from signatures, which are layouts, to tuples of versions */
    PyObject *last_signature; /* of the latest call, or NULL */
    PyObject *last_version;
    long long calls;
} Dispatcher;

/* The first fields of a Version of frit/_state/guards.py. */
enum { VERSION_PROGRAM, VERSION_CHECK, VERSION_CAPTURED, VERSION_ATTRIBUTES };

static _Thread_local bool is_compile_disabled;
static PyObject *static_key; /* gives a hashable object that is equal only for the same bits */

static bool add_static(Flattening *flat, PyObject *argument) {
    bool is_plain = PyLong_CheckExact(argument) || PyBool_Check(argument) ||
                    PyUnicode_CheckExact(argument) || argument == Py_None;
    PyObject *key = is_plain ? Py_NewRef(argument) : PyObject_CallOneArg(static_key, argument);
    bool ok = key && flattening_add_word(flat, WORD_STATIC) && flattening_add_object(flat, key);
    Py_XDECREF(key);
    return ok;
}

/* `name` is NULL for an argument that came by position. */
static int is_static(const Dispatcher *self, Py_ssize_t position, PyObject *name) {
    if (!PySet_GET_SIZE(self->statics))
        return false;
    PyObject *label = name ? Py_NewRef(name) : PyLong_FromSsize_t(position);
    int found = label ? PySet_Contains(self->statics, label) : -1;
    Py_XDECREF(label);
    return found;
}

static bool add_argument(Flattening *flat, int is_static, PyObject *argument) {
    return is_static >= 0 && (is_static ? add_static(flat, argument) : flatten(flat, argument));
}

static bool add_arguments(const Dispatcher *self, Flattening *flat, PyObject *args,
                          PyObject *kwargs) {
    bool ok = true;
    for (Py_ssize_t i = 0; ok && i < PyTuple_GET_SIZE(args); i++)
        ok = add_argument(flat, is_static(self, i, NULL), PyTuple_GET_ITEM(args, i));
    PyObject *name = NULL;
    PyObject *value = NULL;
    for (Py_ssize_t position = 0; ok && kwargs && PyDict_Next(kwargs, &position, &name, &value);)
        ok = flattening_add_word(flat, WORD_KEYWORD) && flattening_add_object(flat, name) &&
             add_argument(flat, is_static(self, 0, name), value);
    return ok;
}

/* Replaces the leaf with an array, which borrows its memory. */
static bool make_concrete(PyObject **leaf) {
    if (is_array(*leaf)) {
        Array *array = (Array *)*leaf;
        return array->buffer || array_is_concrete(array) ||
               (array->value ? require_current_trace(array) : raise_donated(array) != NULL);
    }
    if (!is_operand(*leaf))
        return raise_at_user_line(PyExc_TypeError,
                                  "a compiled function takes arrays, numbers, and containers and "
                                  "your own objects that hold them, not %s; name such an argument "
                                  "in static_argnums or "
                                  "static_argnames",
                                  Py_TYPE(*leaf)->tp_name) != NULL;
    Array *array = array_of_buffer(operand_buffer(*leaf, false));
    if (!array)
        return false;
    array->device = operand_device(*leaf, array->buffer);
    Py_SETREF(*leaf, (PyObject *)array);
    return true;
}

static bool add_types(Flattening *flat) {
    const char *device = NULL;
    for (Py_ssize_t i = 0; i < flat->leaves.count; i++) {
        if (!make_concrete(&flat->leaves.items[i]))
            return false;
        const Array *array = (Array *)flat->leaves.items[i];
        if (array->device != device && !join_device(&device, array->device))
            return false;
        int rank = array->shape.rank;
        int64_t *words = flattening_add_words(flat, 1 + rank);
        if (!words)
            return false;
        words[0] = (int64_t)array->dtype << 16 | array->is_weak << 8 | rank;
        for (int axis = 0; axis < rank; axis++)
            words[1 + axis] = array->shape.dims[axis];
    }
    int threads = frit_get_threads();
    int debug_nans = frit_get_debug_nans();
    if (!threads || debug_nans < 0)
        return raise_failure() != NULL;
    return flattening_add_word(flat, threads) && flattening_add_word(flat, debug_nans) &&
           (!is_gpu(device) || flattening_add_word(flat, (intptr_t)device));
}

/* `flat` need not have begun, and must be ended. */
static bool flatten_call(const Dispatcher *self, Flattening *flat, PyObject *attributes,
                         PyObject *args, PyObject *kwargs) {
    flattening_begin(flat);
    flat->attributes = Py_NewRef(attributes);
    bool ok = add_arguments(self, flat, args, kwargs) && add_types(flat);
    Py_DECREF(attributes);
    return ok;
}

static int version_holds(PyObject *version) {
    return check_holds((Check *)PyTuple_GET_ITEM(version, VERSION_CHECK));
}

/* NULL with no exception if there is none. */
static PyObject *look_up(const Dispatcher *self, PyObject *signature) {
    PyObject *versions = Py_XNewRef(PyDict_GetItemWithError(self->versions, signature));
    PyObject *found = NULL;
    int holds = 0;
    for (Py_ssize_t i = 0; versions && !holds && i < PyTuple_GET_SIZE(versions); i++)
        if ((holds = version_holds(PyTuple_GET_ITEM(versions, i))) > 0)
            found = Py_NewRef(PyTuple_GET_ITEM(versions, i));
    Py_XDECREF(versions);
    return found;
}

/* Comparing or dropping a signature may run Python code, and so other calls of the function. */
static PyObject *find_version(Dispatcher *self, const Flattening *flat) {
    PyObject *signature = Py_XNewRef(self->last_signature);
    PyObject *version = Py_XNewRef(self->last_version);
    int is_same = signature && version ? layout_matches((Layout *)signature, flat) : 0;
    Py_XDECREF(signature);
    if (is_same > 0 && (is_same = version_holds(version)) > 0)
        return version;
    Py_XDECREF(version);
    signature = is_same ? NULL : (PyObject *)layout_new(flat);
    version = signature ? look_up(self, signature) : NULL;
    if (version) {
        program_mark_used((Program *)PyTuple_GET_ITEM(version, VERSION_PROGRAM), self->calls);
        PyObject *previous = self->last_version;
        self->last_version = Py_NewRef(version);
        Py_XSETREF(self->last_signature, Py_NewRef(signature));
        Py_XDECREF(previous);
    }
    Py_XDECREF(signature);
    return version;
}

/* Tracing may find that more attributes are needed, so this flattens the call again. */
static PyObject *compile_version(Dispatcher *self, Flattening *flat, PyObject *args,
                                 PyObject *kwargs) {
    PyObject *previous = self->last_version;
    self->last_version = NULL;
    Py_CLEAR(self->last_signature);
    Py_XDECREF(previous);
    PyObject *version = PyObject_CallMethod((PyObject *)self, "_compile", "ON", args,
                                            kwargs ? Py_NewRef(kwargs) : PyDict_New());
    if (!version)
        return NULL;
    flattening_end(flat);
    if (!flatten_call(self, flat, PyTuple_GET_ITEM(version, VERSION_ATTRIBUTES), args, kwargs))
        Py_CLEAR(version);
    return version;
}

static PyObject *run_version(PyObject *version, Objects *inputs) {
    PyObject *captured = PyTuple_GET_ITEM(version, VERSION_CAPTURED);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(captured); i++)
        if (!objects_add(inputs, PyTuple_GET_ITEM(captured, i)))
            return NULL;
    return program_call((Program *)PyTuple_GET_ITEM(version, VERSION_PROGRAM),
                        (Array **)inputs->items, (int)inputs->count);
}

static PyObject *dispatcher_call(Dispatcher *self, PyObject *args, PyObject *kwargs) {
    if (!self->versions)
        return PyErr_Format(PyExc_RuntimeError, "the compiled function is not initialised");
    if (current_trace || is_compile_disabled)
        return PyObject_CallMethod((PyObject *)self, "_call_uncompiled", "ON", args,
                                   kwargs ? Py_NewRef(kwargs) : PyDict_New());
    Flattening flat;
    PyObject *version = flatten_call(self, &flat, self->attributes, args, kwargs)
                            ? find_version(self, &flat)
                            : NULL;
    if (!version && !PyErr_Occurred())
        version = compile_version(self, &flat, args, kwargs);
    PyObject *results = NULL;
    if (version) {
        self->calls++;
        results = run_version(version, &flat.leaves);
        Py_DECREF(version);
    }
    flattening_end(&flat);
    return results;
}

static PyObject *dispatcher_signature(Dispatcher *self, PyObject *call) {
    PyObject *attributes = NULL;
    PyObject *args = NULL;
    PyObject *kwargs = NULL;
    if (!PyArg_ParseTuple(call, "OO!O!", &attributes, &PyTuple_Type, &args, &PyDict_Type, &kwargs))
        return NULL;
    Flattening flat;
    Layout *layout = flatten_call(self, &flat, attributes, args, kwargs) ? layout_new(&flat) : NULL;
    flattening_end(&flat);
    return (PyObject *)layout;
}

static int dispatcher_init(Dispatcher *self, PyObject *args, PyObject *Py_UNUSED(kwargs)) {
    PyObject *statics = NULL;
    if (!PyArg_ParseTuple(args, "O!", &PyFrozenSet_Type, &statics))
        return -1;
    Py_XSETREF(self->statics, Py_NewRef(statics));
    Py_XSETREF(self->attributes, PyFrozenSet_New(NULL));
    Py_XSETREF(self->versions, self->attributes ? PyDict_New() : NULL);
    return self->versions ? 0 : -1;
}

static int dispatcher_traverse(Dispatcher *self, visitproc visit, void *arg) {
    Py_VISIT(self->versions);
    Py_VISIT(self->last_signature);
    Py_VISIT(self->last_version);
    return 0;
}

static int dispatcher_clear(Dispatcher *self) {
    Py_CLEAR(self->versions);
    Py_CLEAR(self->last_signature);
    Py_CLEAR(self->last_version);
    Py_CLEAR(self->statics);
    Py_CLEAR(self->attributes);
    return 0;
}

static void dispatcher_dealloc(Dispatcher *self) {
    PyObject_GC_UnTrack(self);
    dispatcher_clear(self);
    Py_TYPE(self)->tp_free(self);
}

static PyMemberDef dispatcher_members[] = {
    {"_attributes", T_OBJECT_EX, offsetof(Dispatcher, attributes), 0, NULL},
    {"_versions", T_OBJECT_EX, offsetof(Dispatcher, versions), READONLY, NULL},
    {"_calls", T_LONGLONG, offsetof(Dispatcher, calls), READONLY, NULL},
    {0},
};

static PyMethodDef dispatcher_methods[] = {
    {"_signature", METHOD(dispatcher_signature), METH_VARARGS, NULL},
    {0},
};

static PyTypeObject DispatcherType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "frit._core.Dispatcher",
    .tp_basicsize = sizeof(Dispatcher),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = PyType_GenericNew,
    .tp_init = (initproc)dispatcher_init,
    .tp_call = (ternaryfunc)dispatcher_call,
    .tp_traverse = (traverseproc)dispatcher_traverse,
    .tp_clear = (inquiry)dispatcher_clear,
    .tp_dealloc = (destructor)dispatcher_dealloc,
    .tp_members = dispatcher_members,
    .tp_methods = dispatcher_methods,
};

static PyObject *set_compile_disabled(PyObject *Py_UNUSED(module), PyObject *disabled) {
    bool previous = is_compile_disabled;
    is_compile_disabled = disabled == Py_True;
    return PyBool_FromLong(previous);
}

static PyObject *compile_disabled(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyBool_FromLong(is_compile_disabled);
}

static PyMethodDef functions[] = {{"compile_disabled", compile_disabled, METH_NOARGS, NULL},
                                  {"set_compile_disabled", set_compile_disabled, METH_O, NULL},
                                  {0}};

bool dispatch_init(PyObject *module) {
    static_key = import_attribute("frit._introspection.containers", "static_key");
    return static_key && PyModule_AddType(module, &ProgramType) == 0 &&
           PyModule_AddType(module, &DispatcherType) == 0 &&
           PyModule_AddFunctions(module, functions) == 0;
}
