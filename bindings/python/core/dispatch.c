/* The call path of a compiled function: flatten the arguments, find the program for their
 * signature, and run it. Whatever is rare is left to the subclass in frit/_compile.py. */
#include "core.h"

#include <structmember.h>

typedef struct Dispatcher {
    PyObject ob_base;
    PyObject *statics;        /* a frozenset of the positions and names of static arguments */
    PyObject *programs;       /* a dict from signatures, which are layouts */
    PyObject *last_signature; /* of the latest call, or NULL */
    PyObject *last_program;
    long long calls;
} Dispatcher;

/* Words of a signature that no tree has. */
enum { WORD_STATIC = -1, WORD_KEYWORD = -2 };

static _Thread_local bool is_compile_disabled;
static PyObject *static_key; /* gives a hashable object that is equal only for the same bits */

static bool add_word(Flattening *flat, int64_t word) {
    int64_t *room = flattening_add_words(flat, 1);
    if (room)
        *room = word;
    return room != NULL;
}

static bool add_static(Flattening *flat, PyObject *argument) {
    bool is_plain = PyLong_CheckExact(argument) || PyBool_Check(argument) ||
                    PyUnicode_CheckExact(argument) || argument == Py_None;
    PyObject *key = is_plain ? Py_NewRef(argument) : PyObject_CallOneArg(static_key, argument);
    bool ok = key && add_word(flat, WORD_STATIC) && flattening_add_object(flat, key);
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
        ok = add_word(flat, WORD_KEYWORD) && flattening_add_object(flat, name) &&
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
                                  "a compiled function takes arrays, numbers and containers of "
                                  "them, not %s; name such an argument in static_argnums or "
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
    return add_word(flat, threads) && add_word(flat, debug_nans) &&
           (!is_gpu(device) || add_word(flat, (intptr_t)device));
}

static PyObject *look_up_or_compile(Dispatcher *self, PyObject *signature, PyObject *args,
                                    PyObject *kwargs) {
    PyObject *program = PyDict_GetItemWithError(self->programs, signature);
    if (program || PyErr_Occurred())
        Py_XINCREF(program);
    else
        program = PyObject_CallMethod((PyObject *)self, "_compile", "OON", signature, args,
                                      kwargs ? Py_NewRef(kwargs) : PyDict_New());
    if (program && !Py_IS_TYPE(program, &ProgramType)) {
        PyErr_Format(PyExc_TypeError, "expected a program, not %R", program);
        Py_CLEAR(program);
    }
    return program;
}

/* Comparing or dropping a signature may run Python code, and so other calls of the function. */
static PyObject *find_program(Dispatcher *self, const Flattening *flat, PyObject *args,
                              PyObject *kwargs) {
    PyObject *signature = Py_XNewRef(self->last_signature);
    PyObject *program = Py_XNewRef(self->last_program);
    int is_same = signature ? layout_matches((Layout *)signature, flat) : 0;
    Py_XDECREF(signature);
    if (is_same > 0)
        return program;
    Py_XDECREF(program);
    signature = is_same ? NULL : (PyObject *)layout_new(flat);
    program = signature ? look_up_or_compile(self, signature, args, kwargs) : NULL;
    if (program) {
        program_mark_used((Program *)program, self->calls);
        PyObject *previous = self->last_program;
        self->last_program = Py_NewRef(program);
        Py_XSETREF(self->last_signature, Py_NewRef(signature));
        Py_XDECREF(previous);
    }
    Py_XDECREF(signature);
    return program;
}

static PyObject *dispatcher_call(Dispatcher *self, PyObject *args, PyObject *kwargs) {
    if (!self->programs)
        return PyErr_Format(PyExc_RuntimeError, "the compiled function is not initialised");
    if (current_trace || is_compile_disabled)
        return PyObject_CallMethod((PyObject *)self, "_call_uncompiled", "ON", args,
                                   kwargs ? Py_NewRef(kwargs) : PyDict_New());
    Flattening flat;
    flattening_begin(&flat);
    PyObject *program = add_arguments(self, &flat, args, kwargs) && add_types(&flat)
                            ? find_program(self, &flat, args, kwargs)
                            : NULL;
    PyObject *results = NULL;
    if (program) {
        self->calls++;
        results =
            program_call((Program *)program, (Array **)flat.leaves.items, (int)flat.leaves.count);
        Py_DECREF(program);
    }
    flattening_end(&flat);
    return results;
}

static int dispatcher_init(Dispatcher *self, PyObject *args, PyObject *Py_UNUSED(kwargs)) {
    PyObject *statics = NULL;
    if (!PyArg_ParseTuple(args, "O!", &PyFrozenSet_Type, &statics))
        return -1;
    Py_XSETREF(self->statics, Py_NewRef(statics));
    Py_XSETREF(self->programs, PyDict_New());
    return self->programs ? 0 : -1;
}

static int dispatcher_traverse(Dispatcher *self, visitproc visit, void *arg) {
    Py_VISIT(self->programs);
    Py_VISIT(self->last_signature);
    Py_VISIT(self->last_program);
    return 0;
}

static int dispatcher_clear(Dispatcher *self) {
    Py_CLEAR(self->programs);
    Py_CLEAR(self->last_signature);
    Py_CLEAR(self->last_program);
    Py_CLEAR(self->statics);
    return 0;
}

static void dispatcher_dealloc(Dispatcher *self) {
    PyObject_GC_UnTrack(self);
    dispatcher_clear(self);
    Py_TYPE(self)->tp_free(self);
}

static PyMemberDef dispatcher_members[] = {
    {"_programs", T_OBJECT_EX, offsetof(Dispatcher, programs), READONLY, NULL},
    {"_calls", T_LONGLONG, offsetof(Dispatcher, calls), READONLY, NULL},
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
    static_key = import_attribute("frit._containers", "static_key");
    return static_key && PyModule_AddType(module, &ProgramType) == 0 &&
           PyModule_AddType(module, &DispatcherType) == 0 &&
           PyModule_AddFunctions(module, functions) == 0;
}
