/* x[key] and x[key] = values, outside a trace, for keys of positions and slices.
 *
 * frit._semantics.views gives NumPy's aliasing to any array, but takes microseconds to learn of a
 * view. So a view starts out pending: it is only in a ring with its base. An assignment to a base
 * whose views are all pending writes in place, and takes again the few that it may change. For
 * anything else they are made known, and the package does the work. */
#include "trace/trace.h"

enum {
    MOST_SUBSCRIPTS = 2 * FRIT_MAX_RANK,
    MOST_RETAKEN_VIEWS = 8,
    LONGEST_RING = 4096, /* going round a longer one takes more than the package's index does */
    ANY_ROW = -1,        /* in place of a row */
    NOT_INDEXED = -2,    /* the same, for a view that a Step took */
    DEEPEST_PENDING = 4, /* each keeps its parent alive, as all of `x = x[1:]` in a loop would */
    ALIAS_FAMILY = 0,    /* the fields of an Alias */
    ALIAS_BASE = 1,
};

static PyObject *get_item_hook, *set_item_hook, *adopt_hook; /* of frit._indexing */

typedef struct BasicKey {
    int count;
    int positions; /* how many of them are */
    frit_subscript subscripts[MOST_SUBSCRIPTS];
} BasicKey;

static bool is_plain_bound(PyObject *bound) {
    return bound == Py_None || is_plain_integer(bound);
}

/* These set no exception, and run no Python code. */
static bool add_subscript(BasicKey *key, PyObject *item) {
    if (key->count == MOST_SUBSCRIPTS)
        return false;
    frit_subscript *subscript = &key->subscripts[key->count++];
    const PySliceObject *slice = (PySliceObject *)item;
    int overflow = 0;
    if (is_plain_integer(item)) {
        subscript->kind = FRIT_SUBSCRIPT_POSITION;
        subscript->position = PyLong_AsLongLongAndOverflow(item, &overflow);
        key->positions++;
        return !overflow;
    }
    if (!PySlice_Check(item)) {
        subscript->kind = item == Py_None ? FRIT_SUBSCRIPT_NEW_AXIS : FRIT_SUBSCRIPT_ELLIPSIS;
        return item == Py_None || item == Py_Ellipsis;
    }
    subscript->kind = FRIT_SUBSCRIPT_RANGE;
    if (!is_plain_bound(slice->start) || !is_plain_bound(slice->stop) ||
        !is_plain_bound(slice->step))
        return false;
    if (parse_range(item, &subscript->range))
        return true;
    PyErr_Clear();
    return false;
}

static bool add_subscripts(BasicKey *key, PyObject *object) {
    if (!PyTuple_CheckExact(object))
        return add_subscript(key, object);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(object); i++)
        if (!add_subscript(key, PyTuple_GET_ITEM(object, i)))
            return false;
    return true;
}

static bool parse_key(PyObject *object, BasicKey *key) {
    key->count = key->positions = 0;
    return add_subscripts(key, object);
}

static bool is_on_cpu_now(const Array *array) {
    return !current_trace && array->buffer && !is_gpu(array->device) && array->shape.rank;
}

static Array *base_of(Array *array) {
    while (array->parent)
        array = array->parent;
    PyObject *base = array->alias ? PyTuple_GET_ITEM(array->alias, ALIAS_BASE) : Py_None;
    return base == Py_None ? array : (Array *)base;
}

static bool is_too_deep(const Array *array) {
    int depth = 0;
    for (; array->parent; array = array->parent)
        depth++;
    return depth >= DEEPEST_PENDING;
}

static int64_t row_of(const Array *base, const BasicKey *key) {
    if (!key->count || key->subscripts->kind != FRIT_SUBSCRIPT_POSITION)
        return ANY_ROW;
    int64_t position = key->subscripts->position;
    return position < -base->shape.dims[0] ? ANY_ROW
                                           : position + (position < 0 ? base->shape.dims[0] : 0);
}

/* A view goes after its parent in the ring. */
static void begin_pending(Array *view, Array *parent, PyObject *key, int64_t row) {
    Array *base = base_of(parent);
    view->parent = (Array *)Py_NewRef(parent);
    view->key = Py_NewRef(key);
    view->row = row;
    view->is_detached = false;
    view->next = base;
    view->previous = base->previous;
    base->previous = base->previous->next = view;
}

PyObject *array_defer_view(Array *array, PyObject *const *args, Py_ssize_t count) {
    if (count != 2 || !is_array(args[0]))
        return PyErr_Format(PyExc_TypeError, "expected a new array and a step");
    bool can_wait = is_on_cpu_now(array) && !is_too_deep(array);
    if (can_wait)
        begin_pending((Array *)args[0], array, args[1], NOT_INDEXED);
    return PyBool_FromLong(can_wait);
}

void end_pending(Array *view) {
    view->previous->next = view->next;
    view->next->previous = view->previous;
    view->next = view->previous = view;
    Py_CLEAR(view->key);
    Py_CLEAR(view->parent);
}

bool make_known(Array *view) {
    if (!view->parent)
        return true;
    PyObject *arguments = PyTuple_Pack(3, view->parent, view->key, view);
    if (!arguments)
        return false;
    end_pending(view);
    PyObject *done = PyObject_Call(adopt_hook, arguments, NULL);
    Py_DECREF(arguments);
    Py_XDECREF(done);
    return done != NULL;
}

PyObject *array_make_views_known(Array *base, PyObject *Py_UNUSED(unused)) {
    while (!base->parent && base->next != base)
        if (!make_known(base->next))
            return NULL;
    Py_RETURN_NONE;
}

PyObject *array_get_item(Array *array, PyObject *object) {
    BasicKey key;
    frit_buffer *buffer = is_on_cpu_now(array) && !is_too_deep(array) && parse_key(object, &key)
                              ? frit_buffer_index(array->buffer, key.subscripts, key.count)
                              : NULL;
    if (!buffer)
        return PyObject_CallFunctionObjArgs(get_item_hook, array, object, NULL);
    Array *part = array_of_buffer(buffer);
    if (part && part->device)
        part->device = array->device;
    if (part && (part->shape.rank || key.positions < key.count))
        begin_pending(part, array, object, array->parent ? array->row : row_of(array, &key));
    return (PyObject *)part;
}

/* The views that are taken again after a write, each after its parent. */
typedef struct Retaken {
    int count;
    Array *views[MOST_RETAKEN_VIEWS];
} Retaken;

static bool detach(Array *array) {
    if (frit_buffer_is_view(array->buffer)) {
        frit_buffer *own = frit_buffer_copy(array->buffer);
        if (!own)
            return false;
        frit_buffer_free(array->buffer);
        array->buffer = own;
    }
    return array->is_detached = true;
}

/* Lists the views that may lie in a row. False if they are many, or the ring is not plain. */
static bool list_views(const Array *base, int64_t row, Retaken *retaken) {
    int length = 0;
    retaken->count = 0;
    for (Array *view = base->next; view != base; view = view->next) {
        if (!view->buffer || view->row == NOT_INDEXED || ++length > LONGEST_RING)
            return false;
        if (row == ANY_ROW || view->row == ANY_ROW || view->row == row) {
            if (retaken->count == MOST_RETAKEN_VIEWS)
                return false;
            retaken->views[retaken->count++] = view;
        } else if (!view->is_detached && !detach(view)) {
            return false;
        }
    }
    return true;
}

/* Readies a base for a write to a row, or gives False. While a view shares its memory, a write
 * would copy all of that. So views let go of it for the while or, if they are many, those in other
 * rows get copies. */
static bool drop_views(Array *base, int64_t row, Retaken *retaken) {
    if (!is_on_cpu_now(base) || base->is_weak || base->is_argument ||
        (base->alias && PyTuple_GET_ITEM(base->alias, ALIAS_FAMILY) != Py_None) ||
        !(list_views(base, ANY_ROW, retaken) || list_views(base, row, retaken)))
        return false;
    for (int i = 0; i < retaken->count; i++) {
        frit_buffer_free(retaken->views[i]->buffer);
        retaken->views[i]->buffer = NULL;
    }
    return true;
}

static bool retake_views(const Retaken *retaken) {
    for (int i = 0; i < retaken->count; i++) {
        Array *view = retaken->views[i];
        BasicKey key;
        parse_key(view->key, &key);
        view->buffer = frit_buffer_index(view->parent->buffer, key.subscripts, key.count);
        view->device = view->parent->device;
        view->is_detached = false;
        view->version++;
        if (!view->buffer)
            return raise_failure() != NULL;
    }
    return true;
}

/* Sets `key` to what picks array[object] from the base. Only positions can go before more. */
static bool key_in_base(const Array *array, PyObject *object, BasicKey *key) {
    key->count = key->positions = 0;
    if (array->parent && !key_in_base(array->parent, array->key, key))
        return false;
    return !object || (key->positions == key->count && add_subscripts(key, object));
}

/* array[object] = values, or all of it for NULL. Gives 1, or 0 if it is not that simple, or -1. */
static int store(Array *array, PyObject *object, PyObject *values) {
    BasicKey key;
    DirectOperands operands;
    if (current_trace || !direct_operands(&values, 1, &operands))
        return PyErr_Occurred() ? -1 : 0;
    Array *base = base_of(array);
    int stored = is_on_cpu_now(base) && key_in_base(array, object, &key);
    if (stored && is_array(values) && ((Array *)values)->parent) {
        operands.list->buffer = operands.owned[0] = frit_buffer_copy(operands.list->buffer);
        stored = operands.owned[0] != NULL;
    }
    Retaken retaken;
    stored = stored && drop_views(base, row_of(base, &key), &retaken);
    if (stored) {
        stored = !frit_buffer_assign(base->buffer, key.subscripts, key.count, operands.list);
        base->device = stored && operands.device ? operands.device : base->device;
        base->version += (uint64_t)stored;
        stored = retake_views(&retaken) ? stored : -1;
    }
    direct_operands_end(&operands);
    return stored;
}

PyObject *array_set_item(Array *array, PyObject *const *args, Py_ssize_t count) {
    if (count != 2)
        return PyErr_Format(PyExc_TypeError, "expected a key and values");
    int stored = store(array, args[0], args[1]);
    if (!stored)
        return PyObject_CallFunctionObjArgs(set_item_hook, array, args[0], args[1], NULL);
    return stored < 0 ? NULL : Py_NewRef(Py_None);
}

static bool is_like(const Array *a, const Array *b) {
    return a->dtype == b->dtype && a->is_weak == b->is_weak && a->shape.rank == b->shape.rank &&
           !memcmp(a->shape.dims, b->shape.dims, (size_t)a->shape.rank * sizeof *a->shape.dims);
}

PyObject *array_take_over(Array *array, PyObject *object) {
    Array *result = (Array *)object;
    if (!is_array(object) || !is_on_cpu_now(result) || !is_like(array, result) || result->parent)
        Py_RETURN_FALSE;
    if (array->parent) {
        int stored = store(array, NULL, object);
        return stored < 0 ? NULL : PyBool_FromLong(stored);
    }
    Retaken retaken;
    if (base_of(array) != array || !drop_views(array, ANY_ROW, &retaken))
        Py_RETURN_FALSE;
    frit_buffer *old = array->buffer;
    array->buffer = result->buffer;
    result->buffer = old;
    array->device = result->device;
    array->version++;
    return retake_views(&retaken) ? Py_NewRef(Py_True) : NULL;
}

PyObject *array_detach(Array *array, PyObject *Py_UNUSED(unused)) {
    if (!array->is_weak && !detach(array))
        return raise_failure();
    Py_RETURN_NONE;
}

static PyObject *set_indexing(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *given[3];
    if (!PyArg_ParseTuple(args, "OOO:set_indexing", &given[0], &given[1], &given[2]))
        return NULL;
    Py_XSETREF(get_item_hook, Py_NewRef(given[0]));
    Py_XSETREF(set_item_hook, Py_NewRef(given[1]));
    Py_XSETREF(adopt_hook, Py_NewRef(given[2]));
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {{"set_indexing", set_indexing, METH_VARARGS, NULL}, {0}};

bool parts_init(PyObject *module) {
    return PyModule_AddFunctions(module, functions) == 0;
}
