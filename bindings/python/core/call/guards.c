/* Checking, on every call, that the host state which a program was traced in is still there.
 * frit/_state/guards.py describes the kinds of guard. */
#include "call/call.h"

typedef enum GuardKind {
    GUARD_ENTRY,
    GUARD_ATTRIBUTE,
    GUARD_SLOT,
    GUARD_CELL,
    GUARD_FUNCTION,
    GUARD_ITEMS,
    GUARD_LENGTH,
    GUARD_VERSION,
    GUARD_MEMORY,
    GUARD_TEST,
} GuardKind;

/* Its objects are borrowed from the check's `sources`. */
typedef struct Guard {
    GuardKind kind;
    PyObject *owner;
    PyObject *key;
    PyObject *value;
    uint64_t stamp; /* of the dict that it reads, when it last held; or 0 */
    union {
        Py_ssize_t position; /* where PyDict_Next first found the key, or -1 */
        uint64_t version;
        const void *memory;
    };
} Guard;

struct Check {
    PyVarObject ob_base;
    PyObject *sources; /* a tuple of the guards as Python gave them */
    Guard guards[];
};

static PyObject *missing;

/* A number or a string that was made anew is as good as the old one. `value` may be NULL. */
static inline bool is_same(PyObject *value, PyObject *expected) {
    if (!value || value == expected)
        return value || expected == missing;
    if (!Py_IS_TYPE(value, Py_TYPE(expected)))
        return false;
    if (PyFloat_Check(value)) {
        double now = PyFloat_AS_DOUBLE(value);
        double before = PyFloat_AS_DOUBLE(expected);
        return now == before && !signbit(now) == !signbit(before);
    }
    return (PyLong_CheckExact(value) || PyUnicode_CheckExact(value)) &&
           PyObject_RichCompareBool(value, expected, Py_EQ) > 0;
}

/* Looking where the key was is several times faster than looking it up. */
static inline bool has_entry(PyObject *dict, const Guard *guard) {
    Py_ssize_t position = guard->position;
    PyObject *key = NULL;
    PyObject *value = NULL;
    if (position < 0 || !PyDict_Next(dict, &position, &key, &value) || key != guard->key)
        value = PyDict_GetItemWithError(dict, guard->key);
    return is_same(value, guard->value);
}

static bool has_slot(const Guard *guard) {
    PyObject *value = Py_TYPE(guard->key)->tp_descr_get(guard->key, guard->owner, NULL);
    if (!value)
        PyErr_Clear();
    bool holds = is_same(value, guard->value);
    Py_XDECREF(value);
    return holds;
}

static inline PyObject *or_none(PyObject *object) {
    return object ? object : Py_None;
}

static inline bool has_parts(PyObject *function, PyObject *parts) {
    return PyFunction_GET_CODE(function) == PyTuple_GET_ITEM(parts, 0) &&
           or_none(PyFunction_GET_DEFAULTS(function)) == PyTuple_GET_ITEM(parts, 1) &&
           or_none(PyFunction_GET_KW_DEFAULTS(function)) == PyTuple_GET_ITEM(parts, 2);
}

static bool has_items(PyObject *list, PyObject *items) {
    bool holds = PyList_GET_SIZE(list) == PyTuple_GET_SIZE(items);
    for (Py_ssize_t i = 0; holds && i < PyList_GET_SIZE(list); i++)
        holds = is_same(PyList_GET_ITEM(list, i), PyTuple_GET_ITEM(items, i));
    return holds;
}

static bool has_entries(PyObject *dict, PyObject *items) {
    bool holds = 2 * PyDict_GET_SIZE(dict) == PyTuple_GET_SIZE(items);
    PyObject *key = NULL;
    PyObject *value = NULL;
    for (Py_ssize_t i = 0, position = 0; holds && PyDict_Next(dict, &position, &key, &value);
         i += 2)
        holds = is_same(key, PyTuple_GET_ITEM(items, i)) &&
                is_same(value, PyTuple_GET_ITEM(items, i + 1));
    return holds;
}

/* Until Python 3.12, each change gives a dict a number that no other has had (PEP 509). */
static inline uint64_t stamp_of(PyObject *dict) {
#if PY_VERSION_HEX < 0x030C0000
    return ((PyDictObject *)dict)->ma_version_tag;
#else
    (void)dict;
    return 0;
#endif
}

static inline bool dict_holds(PyObject *dict, Guard *guard) {
    uint64_t stamp = stamp_of(dict);
    if (stamp && stamp == guard->stamp)
        return true;
    bool holds =
        guard->kind == GUARD_ITEMS ? has_entries(dict, guard->value) : has_entry(dict, guard);
    guard->stamp = holds ? stamp : 0;
    return holds;
}

static bool has_attribute(Guard *guard) {
    PyObject *dict = PyObject_GenericGetDict(guard->owner, NULL);
    bool holds = dict && dict_holds(dict, guard);
    Py_XDECREF(dict);
    return holds;
}

static inline uint64_t version_of(const Array *array) {
    return array->version << 1 | !array->buffer;
}

static bool passes(PyObject *test) {
    PyObject *verdict = PyObject_CallNoArgs(test);
    bool holds = verdict && PyObject_IsTrue(verdict) > 0;
    Py_XDECREF(verdict);
    return holds;
}

static inline bool guard_holds(Guard *guard) {
    PyObject *owner = guard->owner;
    switch (guard->kind) {
    case GUARD_ENTRY:
        return dict_holds(owner, guard);
    case GUARD_ATTRIBUTE:
        return has_attribute(guard);
    case GUARD_SLOT:
        return has_slot(guard);
    case GUARD_CELL:
        return is_same(PyCell_GET(owner), guard->value);
    case GUARD_FUNCTION:
        return has_parts(owner, guard->value);
    case GUARD_ITEMS:
        return PyList_Check(owner) ? has_items(owner, guard->value) : dict_holds(owner, guard);
    case GUARD_LENGTH:
        return PyObject_Size(owner) == PyLong_AsSsize_t(guard->value);
    case GUARD_VERSION:
        return guard->version == version_of((Array *)owner);
    case GUARD_MEMORY:
        return memcmp(guard->memory, PyBytes_AS_STRING(guard->value),
                      (size_t)PyBytes_GET_SIZE(guard->value)) == 0;
    default:
        return passes(guard->value);
    }
}

int check_holds(Check *check) {
    for (Py_ssize_t i = 0, count = Py_SIZE(check); i < count; i++)
        if (!guard_holds(&check->guards[i]))
            return PyErr_Occurred() ? -1 : 0;
    return 1;
}

/* ---- The Python class ---- */

static void locate_key(PyObject *dict, Guard *guard) {
    PyObject *key = NULL;
    for (Py_ssize_t next = guard->position = 0; PyDict_Next(dict, &next, &key, NULL);
         guard->position = next)
        if (key == guard->key)
            return;
    guard->position = -1;
}

static bool parse_guard(PyObject *source, Guard *guard) {
    int kind = 0;
    PyObject *name = NULL;
    if (!PyArg_ParseTuple(source, "iOOOU", &kind, &guard->owner, &guard->key, &guard->value, &name))
        return false;
    guard->kind = (GuardKind)kind;
    if (kind == GUARD_ENTRY) {
        if (PyType_Check(guard->owner))
            guard->owner = ((PyTypeObject *)guard->owner)->tp_dict;
        locate_key(guard->owner, guard);
    } else if (kind == GUARD_ATTRIBUTE) {
        PyObject *dict = PyObject_GenericGetDict(guard->owner, NULL);
        if (!dict)
            return false;
        locate_key(dict, guard);
        Py_DECREF(dict);
    } else if (kind == GUARD_VERSION) {
        guard->version = PyLong_AsUnsignedLongLong(guard->value);
    } else if (kind == GUARD_MEMORY) {
        guard->memory = PyLong_AsVoidPtr(guard->key);
    }
    return !PyErr_Occurred();
}

static PyObject *check_construct(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(kwargs)) {
    PyObject *guards = NULL;
    PyObject *sources =
        PyArg_ParseTuple(args, "O:Check", &guards) ? PySequence_Tuple(guards) : NULL;
    Check *check = sources ? (Check *)type->tp_alloc(type, PyTuple_GET_SIZE(sources)) : NULL;
    if (!check) {
        Py_XDECREF(sources);
        return NULL;
    }
    check->sources = sources;
    for (Py_ssize_t i = 0; check && i < Py_SIZE(check); i++)
        if (!parse_guard(PyTuple_GET_ITEM(sources, i), &check->guards[i]))
            Py_CLEAR(check);
    return (PyObject *)check;
}

static int check_traverse(Check *check, visitproc visit, void *arg) {
    Py_VISIT(check->sources);
    return 0;
}

static void check_dealloc(Check *check) {
    PyObject_GC_UnTrack(check);
    Py_XDECREF(check->sources);
    Py_TYPE(check)->tp_free(check);
}

static PyObject *check_failures(Check *check, PyObject *Py_UNUSED(unused)) {
    PyObject *failures = PyList_New(0);
    for (Py_ssize_t i = 0; failures && i < Py_SIZE(check); i++)
        if (!guard_holds(&check->guards[i]) &&
            (PyErr_Occurred() || PyList_Append(failures, PyTuple_GET_ITEM(check->sources, i)) < 0))
            Py_CLEAR(failures);
    return failures;
}

static PyMethodDef check_methods[] = {{"failures", METHOD(check_failures), METH_NOARGS, NULL}, {0}};

static PyTypeObject CheckType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "frit._core.Check",
    .tp_basicsize = sizeof(Check),
    .tp_itemsize = sizeof(Guard),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_new = check_construct,
    .tp_traverse = (traverseproc)check_traverse,
    .tp_dealloc = (destructor)check_dealloc,
    .tp_methods = check_methods,
};

static PyObject *get_version(PyObject *Py_UNUSED(module), PyObject *args) {
    Array *array = NULL;
    if (!PyArg_ParseTuple(args, "O!:version_of", array_type, &array))
        return NULL;
    return PyLong_FromUnsignedLongLong(version_of(array));
}

static PyMethodDef functions[] = {{"version_of", get_version, METH_VARARGS, NULL}, {0}};

bool guards_init(PyObject *module) {
    missing = PyObject_CallNoArgs((PyObject *)&PyBaseObject_Type);
    return missing && PyModule_AddObjectRef(module, "missing", missing) == 0 &&
           PyModule_AddType(module, &CheckType) == 0 &&
           PyModule_AddFunctions(module, functions) == 0;
}
