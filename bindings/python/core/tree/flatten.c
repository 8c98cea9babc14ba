/* Takes the trees of a call apart. frit/_introspection/containers.py says which classes are
 * containers, and how to open those that are not built in. */
#include "tree/layout.h"

enum { MAX_DEPTH = 200 };

enum {
    CONTAINER_SPLIT,
    CONTAINER_JOIN,
    CONTAINER_FIELDS,
    CONTAINER_ALL_FIELDS,
    CONTAINER_HAS_MEMBERS
};

static PyObject *containers; /* maps a class to a tuple of those, or to None for a leaf */

/* Moves `count` items of eight bytes to the heap, with room for `wanted`. */
static void *grow(void *items, const void *first, Py_ssize_t count, Py_ssize_t wanted) {
    void *grown = PyMem_Realloc(items == first ? NULL : items, (size_t)wanted * sizeof(int64_t));
    if (!grown)
        return PyErr_NoMemory();
    if (items == first)
        memcpy(grown, first, (size_t)count * sizeof(int64_t));
    return grown;
}

bool words_grow(Words *words, Py_ssize_t more) {
    Py_ssize_t capacity = 2 * (words->count + more);
    int64_t *items = grow(words->items, words->first, words->count, capacity);
    if (!items)
        return false;
    words->items = items;
    words->capacity = capacity;
    return true;
}

static inline bool objects_push(Objects *objects, PyObject *object) {
    if (objects->count == objects->capacity) {
        void *items = grow((void *)objects->items, (void *)objects->first, objects->count,
                           2 * objects->count);
        if (!items)
            return false;
        objects->items = (PyObject **)items;
        objects->capacity *= 2;
    }
    objects->items[objects->count++] = Py_NewRef(object);
    return true;
}

bool objects_add(Objects *objects, PyObject *object) {
    return objects_push(objects, object);
}

bool flattening_add_object(Flattening *flat, PyObject *object) {
    return objects_push(&flat->objects, object);
}

static void objects_begin(Objects *objects) {
    objects->items = objects->first;
    objects->count = 0;
    objects->capacity = INLINE_OBJECTS;
}

static void objects_end(Objects *objects) {
    for (Py_ssize_t i = 0; i < objects->count; i++)
        Py_DECREF(objects->items[i]);
    if (objects->items != objects->first)
        PyMem_Free((void *)objects->items);
}

void flattening_begin(Flattening *flat) {
    flat->words.items = flat->words.first;
    flat->words.count = 0;
    flat->words.capacity = INLINE_WORDS;
    objects_begin(&flat->objects);
    objects_begin(&flat->leaves);
    objects_begin(&flat->opened);
    flat->attributes = NULL;
    flat->in_object = false;
}

void flattening_end(Flattening *flat) {
    if (flat->words.items != flat->words.first)
        PyMem_Free(flat->words.items);
    objects_end(&flat->leaves);
    if (flat->objects.count)
        objects_end(&flat->objects);
    if (flat->opened.count)
        objects_end(&flat->opened);
}

static inline bool add_node(Flattening *flat, NodeKind kind, Py_ssize_t children) {
    int64_t *word = flattening_add_words(flat, 1);
    if (word)
        *word = children << KIND_BITS | kind;
    return word != NULL;
}

bool flatten_leaf(Flattening *flat, PyObject *leaf) {
    return add_node(flat, NODE_LEAF, 0) && objects_push(&flat->leaves, leaf);
}

static bool flatten_node(Flattening *flat, PyObject *node, int depth);

static inline bool flatten_child(Flattening *flat, PyObject *child, int depth) {
    if (Py_IS_TYPE(child, array_type))
        return add_node(flat, NODE_LEAF, 0) && objects_push(&flat->leaves, child);
    if (depth == MAX_DEPTH)
        return raise_at_user_line(PyExc_ValueError,
                                  "containers are nested more than %d deep, or hold themselves",
                                  MAX_DEPTH) != NULL;
    Py_INCREF(child);
    bool ok = flatten_node(flat, child, depth + 1);
    Py_DECREF(child);
    return ok;
}

bool flatten_part(Flattening *flat, PyObject *child, int depth) {
    return flatten_child(flat, child, depth);
}

/* Opening a custom container runs Python code, and so lets other threads change a list or dict. */
static bool is_unchanged(Py_ssize_t size, Py_ssize_t expected) {
    if (size != expected)
        PyErr_SetString(PyExc_RuntimeError, "a container changed size during a call");
    return size == expected;
}

/* `sequence` is a tuple or a list. */
static bool flatten_items(Flattening *flat, NodeKind kind, PyObject *sequence, int depth) {
    Py_ssize_t count = PySequence_Fast_GET_SIZE(sequence);
    bool ok = add_node(flat, kind, count);
    for (Py_ssize_t i = 0; ok && i < count; i++)
        ok = flatten_child(flat, PySequence_Fast_GET_ITEM(sequence, i), depth) &&
             is_unchanged(PySequence_Fast_GET_SIZE(sequence), count);
    return ok;
}

static bool flatten_dict(Flattening *flat, PyObject *dict, int depth) {
    Py_ssize_t count = PyDict_GET_SIZE(dict);
    Py_ssize_t seen = 0;
    PyObject *key = NULL;
    PyObject *value = NULL;
    bool ok = add_node(flat, NODE_DICT, count);
    for (Py_ssize_t position = 0; ok && PyDict_Next(dict, &position, &key, &value); seen++)
        ok = objects_push(&flat->objects, key) && flatten_child(flat, value, depth);
    return ok && is_unchanged(seen, count);
}

static bool flatten_record(Flattening *flat, PyObject *record, PyObject *fields, int depth) {
    bool ok = add_node(flat, NODE_RECORD, PyTuple_GET_SIZE(fields)) &&
              objects_push(&flat->objects, (PyObject *)Py_TYPE(record)) &&
              objects_push(&flat->objects, fields);
    for (Py_ssize_t i = 0; ok && i < PyTuple_GET_SIZE(fields); i++) {
        PyObject *child = PyObject_GetAttr(record, PyTuple_GET_ITEM(fields, i));
        ok = child && flatten_child(flat, child, depth);
        Py_XDECREF(child);
    }
    return ok;
}

static bool flatten_custom(Flattening *flat, PyObject *node, PyObject *container, int depth) {
    PyObject *parts = PyObject_CallOneArg(PyTuple_GET_ITEM(container, CONTAINER_SPLIT), node);
    PyObject *details = NULL;
    PyObject *children = NULL;
    bool ok = parts && PyArg_ParseTuple(parts, "OO!", &details, &PyTuple_Type, &children) &&
              objects_push(&flat->objects, PyTuple_GET_ITEM(container, CONTAINER_JOIN)) &&
              objects_push(&flat->objects, details) &&
              flatten_items(flat, NODE_CUSTOM, children, depth);
    Py_XDECREF(parts);
    return ok;
}

static bool flatten_tuple(Flattening *flat, PyObject *tuple, int depth) {
    return objects_push(&flat->objects, (PyObject *)Py_TYPE(tuple)) &&
           flatten_items(flat, NODE_TUPLE, tuple, depth);
}

/* Subscripting a subclass of dict is slow, and only a class that is new to it needs that. */
PyObject *class_entry(PyObject *table, PyObject *node) {
    PyObject *class = (PyObject *)Py_TYPE(node);
    PyObject *known = PyDict_GetItemWithError(table, class);
    return known || PyErr_Occurred() ? Py_XNewRef(known) : PyObject_GetItem(table, class);
}

/* Whether an instance of a dataclass has attributes beside its fields. Looking takes time, so this
 * looks only where their loss could be silent: otherwise a read of one raises. */
static bool has_extras(const Flattening *flat, PyObject *node, PyObject *container) {
    PyObject *fields = PyTuple_GET_ITEM(container, CONTAINER_ALL_FIELDS);
    bool looks = PyTuple_GET_ITEM(container, CONTAINER_HAS_MEMBERS) == Py_True ||
                 (flat->attributes == Py_None && fields != Py_None);
    PyObject *dict = looks ? own_attributes(node) : NULL;
    PyObject *name = NULL;
    bool found = false;
    for (Py_ssize_t i = 0, next = 0; dict && !found && PyDict_Next(dict, &next, &name, NULL); i++)
        found = (i >= PyTuple_GET_SIZE(fields) || PyTuple_GET_ITEM(fields, i) != name) &&
                PySequence_Contains(fields, name) <= 0;
    Py_XDECREF(dict);
    return found;
}

static bool flatten_container(Flattening *flat, PyObject *node, PyObject *container, int depth) {
    if (PyTuple_Check(node))
        return flatten_tuple(flat, node, depth);
    bool is_more = has_extras(flat, node, container);
    if (is_more && flat->attributes)
        return flatten_object(flat, node, depth);
    PyObject *fields = PyTuple_GET_ITEM(container, CONTAINER_FIELDS);
    return is_more || fields == Py_None ? flatten_custom(flat, node, container, depth)
                                        : flatten_record(flat, node, fields, depth);
}

static bool flatten_node(Flattening *flat, PyObject *node, int depth) {
    if (PyTuple_CheckExact(node))
        return flatten_tuple(flat, node, depth);
    if (PyList_CheckExact(node))
        return flatten_items(flat, NODE_LIST, node, depth);
    if (PyDict_CheckExact(node))
        return flatten_dict(flat, node, depth);
    if (node == Py_None)
        return add_node(flat, NODE_NONE, 0);
    PyObject *container = class_entry(containers, node);
    if (!container)
        return false;
    bool ok = false;
    if (container != Py_None)
        ok = flatten_container(flat, node, container, depth);
    else
        ok = flat->attributes ? flatten_object(flat, node, depth) : flatten_leaf(flat, node);
    Py_DECREF(container);
    return ok;
}

bool flatten(Flattening *flat, PyObject *tree) {
    return flatten_child(flat, tree, 0);
}

bool flatten_init(void) {
    containers = import_attribute("frit._introspection.containers", "CONTAINERS");
    return containers != NULL;
}
