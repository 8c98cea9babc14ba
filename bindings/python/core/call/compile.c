/* A call that has no program yet. The library's cache decides whether to warn or fail, and the
 * subclass in frit/_compile.py says what has changed and does the tracing. */
#include "call/dispatch.h"

static PyObject *RecompileWarning;
static PyObject *RecompileError;

static PyObject *call_subclass(const Dispatch *call, const char *method) {
    return PyObject_CallMethod((PyObject *)call->function, method, "ON", call->args,
                               call->kwargs ? Py_NewRef(call->kwargs) : PyDict_New());
}

/* A compile that a guard has caused belongs to no family, and so always counts. */
static bool set_family(Dispatch *call, PyObject *description, const PyObject *stale) {
    PyObject *family = stale ? NULL : PyObject_GetAttrString(description, "family");
    call->key.family = family ? PyLong_AsUnsignedLongLongMask(family) : 0;
    Py_XDECREF(family);
    return !PyErr_Occurred();
}

static bool complain(const Dispatch *call, frit_recompile action, PyObject *reason) {
    enum { ROOM_FOR_LIBRARY_WORDS = 1024 };
    const char *name = NULL;
    const char *change = NULL;
    if (!PyArg_ParseTuple(reason, "sz", &name, &change))
        return false;
    size_t size = strlen(name) + (change ? strlen(change) : 0) + ROOM_FOR_LIBRARY_WORDS;
    char *message = PyMem_Malloc(size);
    if (!message)
        PyErr_NoMemory();
    else if (frit_lookup_explain(&call->lookup, name, change, message, size))
        raise_failure();
    else if (action == FRIT_RECOMPILE_ERROR)
        PyErr_SetString(RecompileError, message);
    else
        PyErr_WarnEx(RecompileWarning, message, 1);
    PyMem_Free(message);
    return !PyErr_Occurred();
}

static bool review(Dispatch *call, PyObject *description, PyObject *stale) {
    if (!set_family(call, description, stale))
        return false;
    frit_recompile action = frit_lookup_review(&call->lookup);
    if (action == FRIT_RECOMPILE_DEFAULT)
        return raise_failure() != NULL;
    if (action == FRIT_RECOMPILE_ALLOW)
        return true;
    PyObject *reason = PyObject_CallMethod(
        (PyObject *)call->function, "_reason", "OOO", description,
        PyTuple_GET_ITEM(call->lookup.data, KEPT_CALL),
        stale ? PyTuple_GET_ITEM(PyList_GET_ITEM(stale, 0), KEPT_VERSION) : Py_None);
    bool ok = reason && complain(call, action, reason);
    Py_XDECREF(reason);
    return ok;
}

static bool drop_obsolete(const Dispatch *call, PyObject *stale) {
    for (Py_ssize_t i = 0; stale && i < PyList_GET_SIZE(stale); i++) {
        PyObject *kept = PyList_GET_ITEM(stale, i);
        PyObject *answer = PyObject_CallMethod((PyObject *)call->function, "_is_obsolete", "(O)",
                                               PyTuple_GET_ITEM(kept, KEPT_VERSION));
        if (!answer)
            return false;
        if (answer == Py_True)
            frit_program_cache_drop(call->function->cache, kept);
        Py_DECREF(answer);
    }
    return true;
}

/* Tracing may find that more attributes are needed, or change a setting, and so change the key. */
static bool update_key(Dispatch *call, PyObject *version) {
    if (!flatten_again(call, PyTuple_GET_ITEM(version, VERSION_ATTRIBUTES)) || !hash_objects(call))
        return false;
    call->lookup.threads = frit_get_threads();
    call->lookup.debug_nans = frit_get_debug_nans();
    return (call->lookup.threads && call->lookup.debug_nans >= 0) || raise_failure();
}

static bool add_version(Dispatch *call, PyObject *compiled, PyObject *stale) {
    PyObject *version = NULL;
    PyObject *description = NULL;
    if (!PyArg_ParseTuple(compiled, "O!O", &PyTuple_Type, &version, &description) ||
        !update_key(call, version) || !set_family(call, description, stale) ||
        !drop_obsolete(call, stale))
        return false;
    PyObject *kept =
        Py_BuildValue("NOO", tuple_of_objects(&call->flat.objects), version, description);
    if (!kept)
        return false;
    frit_program *program = program_handle((Program *)PyTuple_GET_ITEM(version, VERSION_PROGRAM));
    if (!frit_lookup_add(&call->lookup, program, kept))
        return true;
    raise_failure();
    Py_DECREF(kept);
    return false;
}

bool compile_call(Dispatch *call, PyObject *stale) {
    PyObject *description = call_subclass(call, "_describe");
    bool is_allowed = description && review(call, description, stale);
    Py_XDECREF(description);
    PyObject *compiled = is_allowed ? call_subclass(call, "_compile") : NULL;
    bool ok = compiled && add_version(call, compiled, stale);
    Py_XDECREF(compiled);
    return ok;
}

bool compile_init(PyObject *module) {
    RecompileWarning = PyErr_NewExceptionWithDoc(
        "frit.RecompileWarning", "A compiled function keeps meeting new signatures.",
        PyExc_RuntimeWarning, NULL);
    if (PyModule_AddObjectRef(module, "RecompileWarning", RecompileWarning) < 0)
        return false;
    RecompileError = PyErr_NewExceptionWithDoc(
        "frit.RecompileError",
        "A compiled function met a new signature, and may not compile again.", PyExc_ValueError,
        NULL);
    return PyModule_AddObjectRef(module, "RecompileError", RecompileError) == 0;
}
