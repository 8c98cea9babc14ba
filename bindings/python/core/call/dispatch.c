/* The call path of a compiled function: flatten the arguments, find the program for their
 * signature whose guards hold, and run it. The library's cache compares the words of the
 * flattening, and this file its objects. Whatever is rare is left to the subclass in
 * frit/_compile.py. */
#include "call/dispatch.h"

#include <structmember.h>

/* How often a thread that waits for another's compile looks for signals. */
enum { WAIT_MILLISECONDS = 50 };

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
    PyObject *label = name ? Py_NewRef(name) : PyLong_FromSsize_t(position);
    int found = label ? PySet_Contains(self->statics, label) : -1;
    Py_XDECREF(label);
    return found;
}

static inline bool add_argument(const Dispatcher *self, Flattening *flat, Py_ssize_t position,
                                PyObject *name, PyObject *argument) {
    int found = PySet_GET_SIZE(self->statics) ? is_static(self, position, name) : 0;
    return found >= 0 && (found ? add_static(flat, argument) : flatten(flat, argument));
}

static bool add_arguments(const Dispatcher *self, Flattening *flat, PyObject *args,
                          PyObject *kwargs) {
    bool ok = true;
    for (Py_ssize_t i = 0; ok && i < PyTuple_GET_SIZE(args); i++)
        ok = add_argument(self, flat, i, NULL, PyTuple_GET_ITEM(args, i));
    PyObject *name = NULL;
    PyObject *value = NULL;
    for (Py_ssize_t position = 0; ok && kwargs && PyDict_Next(kwargs, &position, &name, &value);)
        ok = flattening_add_word(flat, WORD_KEYWORD) && flattening_add_object(flat, name) &&
             add_argument(self, flat, 0, name, value);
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
    return !is_gpu(device) || flattening_add_word(flat, (intptr_t)device);
}

/* After this, even if it fails, the caller must call forget_arguments. */
static bool flatten_call(Dispatch *call, PyObject *attributes) {
    Flattening *flat = &call->flat;
    flattening_begin(flat);
    flat->attributes = Py_NewRef(attributes);
    if (!add_arguments(call->function, flat, call->args, call->kwargs) || !add_types(flat))
        return false;
    call->key.statics = flat->words.items;
    call->key.statics_size = (size_t)flat->words.count * sizeof(int64_t);
    return true;
}

static inline void forget_arguments(Dispatch *call) {
    Py_DECREF(call->flat.attributes);
    flattening_end(&call->flat);
}

bool flatten_again(Dispatch *call, PyObject *attributes) {
    Py_INCREF(attributes);
    forget_arguments(call);
    bool ok = flatten_call(call, attributes);
    Py_DECREF(attributes);
    return ok;
}

bool hash_objects(Dispatch *call) {
    uint64_t hash = 0;
    for (Py_ssize_t i = 0; i < call->flat.objects.count; i++) {
        Py_hash_t own = PyObject_Hash(call->flat.objects.items[i]);
        if (own == -1)
            return false;
        hash = hash * 1000003 + (uint64_t)own;
    }
    call->key.hash = hash;
    return true;
}

/* ---- Finding the program ---- */

typedef enum Search { SEARCH_FAILED = -1, SEARCH_GOES_ON, SEARCH_DONE } Search;

/* 1, 0, or -1 after a failure. Objects are equal only if their types are: 1 and True differ. */
static inline int objects_equal(PyObject *tuple, const Objects *objects) {
    int equal = PyTuple_GET_SIZE(tuple) == objects->count;
    for (Py_ssize_t i = 0; equal == 1 && i < objects->count; i++) {
        PyObject *kept = PyTuple_GET_ITEM(tuple, i);
        PyObject *given = objects->items[i];
        if (kept != given)
            equal =
                Py_IS_TYPE(kept, Py_TYPE(given)) ? PyObject_RichCompareBool(kept, given, Py_EQ) : 0;
    }
    return equal;
}

static bool note_stale(PyObject **stale, PyObject *kept) {
    if (!*stale)
        *stale = PyList_New(0);
    return *stale && PyList_Append(*stale, kept) == 0;
}

/* Compares what the cache could not. That may run Python code, and so other calls of the function,
 * but the lookup keeps its data alive. */
static inline Search try_found(const Dispatch *call, PyObject **stale) {
    PyObject *kept = call->lookup.data;
    int equal = objects_equal(PyTuple_GET_ITEM(kept, KEPT_OBJECTS), &call->flat.objects);
    if (equal <= 0)
        return (Search)equal;
    PyObject *version = PyTuple_GET_ITEM(kept, KEPT_VERSION);
    int holds = check_holds((Check *)PyTuple_GET_ITEM(version, VERSION_CHECK));
    return holds || note_stale(stale, kept) ? (Search)holds : SEARCH_FAILED;
}

static Search wait_for_compile(Dispatch *call) {
    PyThreadState *thread = PyEval_SaveThread();
    frit_status status = frit_lookup_wait(&call->lookup, WAIT_MILLISECONDS);
    PyEval_RestoreThread(thread);
    if (status)
        raise_failure();
    return status || PyErr_CheckSignals() < 0 ? SEARCH_FAILED : SEARCH_GOES_ON;
}

/* After the previous call's program. The search goes on, from the start, if another thread's trace
 * has changed how objects are flattened, or may do so. */
static Search search_the_rest(Dispatch *call, PyObject **stale) {
    Search search = hash_objects(call) ? SEARCH_GOES_ON : SEARCH_FAILED;
    while (search == SEARCH_GOES_ON) {
        switch (frit_lookup_next(&call->lookup)) {
        case FRIT_LOOKUP_FOUND:
            search = try_found(call, stale);
            break;
        case FRIT_LOOKUP_CONTINUE:
            break;
        case FRIT_LOOKUP_WAIT:
            return wait_for_compile(call);
        case FRIT_LOOKUP_COMPILE:
            if (call->flat.attributes != call->function->attributes)
                return SEARCH_GOES_ON;
            return compile_call(call, *stale) ? SEARCH_DONE : SEARCH_FAILED;
        default:
            raise_failure();
            return SEARCH_FAILED;
        }
    }
    return search;
}

static PyObject *find_version(Dispatch *call) {
    Search search = SEARCH_GOES_ON;
    PyObject *version = NULL;
    do {
        PyObject *stale = NULL;
        frit_lookup_step step = frit_lookup_begin(&call->lookup, call->function->cache, &call->key);
        if (step == FRIT_LOOKUP_FAILED)
            return raise_failure();
        if (step == FRIT_LOOKUP_FOUND)
            search = try_found(call, &stale);
        if (search == SEARCH_GOES_ON)
            search = search_the_rest(call, &stale);
        if (search == SEARCH_DONE)
            version = Py_NewRef(PyTuple_GET_ITEM(call->lookup.data, KEPT_VERSION));
        frit_lookup_end(&call->lookup, search == SEARCH_DONE);
        Py_XDECREF(stale);
    } while (search == SEARCH_GOES_ON && flatten_again(call, call->function->attributes));
    return version;
}

/* ---- The Python class ---- */

static PyObject *run_version(PyObject *version, Objects *inputs) {
    PyObject *captured = PyTuple_GET_ITEM(version, VERSION_CAPTURED);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(captured); i++)
        if (!objects_add(inputs, PyTuple_GET_ITEM(captured, i)))
            return NULL;
    return program_call((Program *)PyTuple_GET_ITEM(version, VERSION_PROGRAM),
                        (Array **)inputs->items, (int)inputs->count);
}

static PyObject *dispatcher_call(Dispatcher *self, PyObject *args, PyObject *kwargs) {
    if (!self->cache)
        return PyErr_Format(PyExc_RuntimeError, "the compiled function is not initialised");
    if (current_trace || is_compile_disabled)
        return PyObject_CallMethod((PyObject *)self, "_call_uncompiled", "ON", args,
                                   kwargs ? Py_NewRef(kwargs) : PyDict_New());
    Dispatch call; /* too large to clear on every call */
    call.function = self;
    call.args = args;
    call.kwargs = kwargs;
    call.key = (frit_cache_key){.is_partial = true};
    PyObject *version = flatten_call(&call, self->attributes) ? find_version(&call) : NULL;
    PyObject *results = version ? run_version(version, &call.flat.leaves) : NULL;
    Py_XDECREF(version);
    forget_arguments(&call);
    return results;
}

static PyObject *dispatcher_stats(const Dispatcher *self, PyObject *Py_UNUSED(unused)) {
    frit_program_cache_counts counts = frit_program_cache_stats(self->cache);
    return Py_BuildValue("LLL", (long long)counts.compiles, (long long)counts.disk_hits,
                         (long long)counts.calls);
}

/* The cache calls this only inside calls that this module makes with the GIL. */
static void release_kept(void *kept) {
    Py_DECREF(kept);
}

static int dispatcher_init(Dispatcher *self, PyObject *args, PyObject *Py_UNUSED(kwargs)) {
    PyObject *statics = NULL;
    int policy = 0;
    if (!PyArg_ParseTuple(args, "O!i", &PyFrozenSet_Type, &statics, &policy))
        return -1;
    if (self->cache) { /* which a call may be using */
        PyErr_SetString(PyExc_RuntimeError, "the compiled function is already initialised");
        return -1;
    }
    Py_XSETREF(self->statics, Py_NewRef(statics));
    Py_XSETREF(self->attributes, PyFrozenSet_New(NULL));
    if (self->attributes &&
        !(self->cache = frit_program_cache_new((frit_recompile)policy, release_kept)))
        raise_failure();
    return self->cache ? 0 : -1;
}

static int dispatcher_traverse(Dispatcher *self, visitproc visit, void *arg) {
    const void *cursor = NULL;
    for (PyObject *kept = NULL; (kept = frit_program_cache_next_data(self->cache, &cursor));)
        Py_VISIT(kept);
    return 0;
}

static int dispatcher_clear(Dispatcher *self) {
    frit_program_cache *cache = self->cache;
    self->cache = NULL;
    frit_program_cache_free(cache);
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
    {0},
};

static PyMethodDef dispatcher_methods[] = {
    {"_stats", METHOD(dispatcher_stats), METH_NOARGS, NULL},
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
    return static_key && compile_init(module) && PyModule_AddType(module, &ProgramType) == 0 &&
           PyModule_AddType(module, &DispatcherType) == 0 &&
           PyModule_AddFunctions(module, functions) == 0;
}
