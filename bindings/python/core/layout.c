/* Takes the trees of a call apart, and puts them together. frit/_containers.py says which classes
 * are containers, and how to open those that are not built in. */
#include "core.h"

/* The word of a node has its kind in the low bits, and its number of children above them. */
typedef enum NodeKind {
    NODE_LEAF,
    NODE_NONE,
    NODE_TUPLE, /* with its class among the objects */
    NODE_LIST,
    NODE_DICT,   /* with a key among the objects before each child */
    NODE_RECORD, /* with its class, and then the names of its fields, among the objects */
    NODE_CUSTOM, /* with its class's `join`, and then its details, among the objects */
} NodeKind;

enum { KIND_BITS = 3, MAX_DEPTH = 200 };

struct Layout {
    PyObject ob_base;
    PyObject *words;   /* bytes */
    PyObject *objects; /* a tuple */
    Py_ssize_t leaf_count;
};

enum { CONTAINER_SPLIT, CONTAINER_JOIN, CONTAINER_FIELDS };

static PyObject *containers; /* maps a class to a tuple of those, or to None for a leaf */

/* ---- Flattening ---- */

/* Moves `count` items of eight bytes to the heap, with room for `wanted`. */
static void *grow(void *items, const void *first, Py_ssize_t count, Py_ssize_t wanted) {
    void *grown = PyMem_Realloc(items == first ? NULL : items, (size_t)wanted * sizeof(int64_t));
    if (!grown)
        return PyErr_NoMemory();
    if (items == first)
        memcpy(grown, first, (size_t)count * sizeof(int64_t));
    return grown;
}

int64_t *flattening_add_words(Flattening *flat, Py_ssize_t count) {
    Words *words = &flat->words;
    if (words->count + count > words->capacity) {
        Py_ssize_t capacity = 2 * (words->count + count);
        int64_t *items = grow(words->items, words->first, words->count, capacity);
        if (!items)
            return NULL;
        words->items = items;
        words->capacity = capacity;
    }
    words->count += count;
    return words->items + words->count - count;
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
}

void flattening_end(Flattening *flat) {
    if (flat->words.items != flat->words.first)
        PyMem_Free(flat->words.items);
    objects_end(&flat->objects);
    objects_end(&flat->leaves);
}

static inline bool add_node(Flattening *flat, NodeKind kind, Py_ssize_t children) {
    int64_t *word = flattening_add_words(flat, 1);
    if (word)
        *word = children << KIND_BITS | kind;
    return word != NULL;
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

static bool flatten_node(Flattening *flat, PyObject *node, int depth) {
    if (PyTuple_CheckExact(node))
        return flatten_tuple(flat, node, depth);
    if (PyList_CheckExact(node))
        return flatten_items(flat, NODE_LIST, node, depth);
    if (PyDict_CheckExact(node))
        return flatten_dict(flat, node, depth);
    if (node == Py_None)
        return add_node(flat, NODE_NONE, 0);
    PyObject *container = PyObject_GetItem(containers, (PyObject *)Py_TYPE(node));
    if (!container)
        return false;
    bool ok = false;
    if (container == Py_None)
        ok = add_node(flat, NODE_LEAF, 0) && objects_push(&flat->leaves, node);
    else if (PyTuple_Check(node))
        ok = flatten_tuple(flat, node, depth);
    else if (PyTuple_GET_ITEM(container, CONTAINER_FIELDS) != Py_None)
        ok = flatten_record(flat, node, PyTuple_GET_ITEM(container, CONTAINER_FIELDS), depth);
    else
        ok = flatten_custom(flat, node, container, depth);
    Py_DECREF(container);
    return ok;
}

bool flatten(Flattening *flat, PyObject *tree) {
    return flatten_child(flat, tree, 0);
}

/* ---- Rebuilding ---- */

typedef struct Cursor {
    const int64_t *word;
    PyObject *const *object;
    PyObject *const *leaf;
} Cursor;

static PyObject *rebuild_node(Cursor *cursor);

/* Fills a new tuple or list. */
static PyObject *rebuild_items(Cursor *cursor, PyObject *sequence) {
    for (Py_ssize_t i = 0; sequence && i < Py_SIZE(sequence); i++) {
        PyObject *child = rebuild_node(cursor);
        if (child)
            PySequence_Fast_ITEMS(sequence)[i] = child;
        else
            Py_CLEAR(sequence);
    }
    return sequence;
}

static PyObject *rebuild_tuple(Cursor *cursor, Py_ssize_t count) {
    PyTypeObject *class = (PyTypeObject *)*cursor->object++;
    PyObject *items = rebuild_items(cursor, PyTuple_New(count));
    if (!items || class == &PyTuple_Type)
        return items;
    PyObject *args = PyTuple_Pack(1, items);
    PyObject *named = args ? PyTuple_Type.tp_new(class, args, NULL) : NULL;
    Py_XDECREF(args);
    Py_DECREF(items);
    return named;
}

static PyObject *rebuild_dict(Cursor *cursor, Py_ssize_t count) {
    PyObject *dict = PyDict_New();
    for (Py_ssize_t i = 0; dict && i < count; i++) {
        PyObject *key = *cursor->object++;
        PyObject *child = rebuild_node(cursor);
        if (!child || PyDict_SetItem(dict, key, child) < 0)
            Py_CLEAR(dict);
        Py_XDECREF(child);
    }
    return dict;
}

static PyObject *rebuild_record(Cursor *cursor, Py_ssize_t count) {
    PyTypeObject *class = (PyTypeObject *)*cursor->object++;
    PyObject *fields = *cursor->object++;
    PyObject *nothing = PyTuple_New(0);
    PyObject *record = nothing ? PyBaseObject_Type.tp_new(class, nothing, NULL) : NULL;
    Py_XDECREF(nothing);
    for (Py_ssize_t i = 0; record && i < count; i++) {
        PyObject *child = rebuild_node(cursor);
        if (!child || PyObject_GenericSetAttr(record, PyTuple_GET_ITEM(fields, i), child) < 0)
            Py_CLEAR(record);
        Py_XDECREF(child);
    }
    return record;
}

static PyObject *rebuild_custom(Cursor *cursor, Py_ssize_t count) {
    PyObject *join = *cursor->object++;
    PyObject *details = *cursor->object++;
    PyObject *children = rebuild_items(cursor, PyTuple_New(count));
    PyObject *node = children ? PyObject_CallFunctionObjArgs(join, details, children, NULL) : NULL;
    Py_XDECREF(children);
    return node;
}

static PyObject *rebuild_node(Cursor *cursor) {
    int64_t word = *cursor->word++;
    Py_ssize_t count = word >> KIND_BITS;
    switch ((NodeKind)(word & ((1 << KIND_BITS) - 1))) {
    case NODE_LEAF:
        return Py_NewRef(*cursor->leaf++);
    case NODE_TUPLE:
        return rebuild_tuple(cursor, count);
    case NODE_LIST:
        return rebuild_items(cursor, PyList_New(count));
    case NODE_DICT:
        return rebuild_dict(cursor, count);
    case NODE_RECORD:
        return rebuild_record(cursor, count);
    case NODE_CUSTOM:
        return rebuild_custom(cursor, count);
    default:
        Py_RETURN_NONE;
    }
}

PyObject *layout_rebuild(const Layout *layout, PyObject *const *leaves) {
    return rebuild_node(&(Cursor){(const int64_t *)PyBytes_AS_STRING(layout->words),
                                  PySequence_Fast_ITEMS(layout->objects), leaves});
}

/* ---- The Python class ---- */

static PyObject *tuple_of_objects(const Objects *objects) {
    PyObject *tuple = PyTuple_New(objects->count);
    for (Py_ssize_t i = 0; tuple && i < objects->count; i++)
        PyTuple_SET_ITEM(tuple, i, Py_NewRef(objects->items[i]));
    return tuple;
}

Layout *layout_new(const Flattening *flat) {
    Layout *layout = (Layout *)LayoutType.tp_alloc(&LayoutType, 0);
    if (!layout)
        return NULL;
    layout->leaf_count = flat->leaves.count;
    layout->words = PyBytes_FromStringAndSize((const char *)flat->words.items,
                                              flat->words.count * (Py_ssize_t)sizeof(int64_t));
    layout->objects = layout->words ? tuple_of_objects(&flat->objects) : NULL;
    if (!layout->objects)
        Py_CLEAR(layout);
    return layout;
}

static int layout_traverse(Layout *layout, visitproc visit, void *arg) {
    Py_VISIT(layout->objects);
    return 0;
}

static void layout_dealloc(Layout *layout) {
    PyObject_GC_UnTrack(layout);
    Py_XDECREF(layout->words);
    Py_XDECREF(layout->objects);
    Py_TYPE(layout)->tp_free(layout);
}

/* Objects match only if their types do: the keys 1 and True differ. */
static int has_parts(const Layout *layout, const void *words, Py_ssize_t word_bytes,
                     PyObject *const *objects, Py_ssize_t object_count) {
    if (PyBytes_GET_SIZE(layout->words) != word_bytes ||
        PyTuple_GET_SIZE(layout->objects) != object_count ||
        memcmp(PyBytes_AS_STRING(layout->words), words, (size_t)word_bytes) != 0)
        return 0;
    int equal = 1;
    for (Py_ssize_t i = 0; equal == 1 && i < object_count; i++) {
        PyObject *own = PyTuple_GET_ITEM(layout->objects, i);
        if (own != objects[i])
            equal = Py_IS_TYPE(own, Py_TYPE(objects[i]))
                        ? PyObject_RichCompareBool(own, objects[i], Py_EQ)
                        : 0;
    }
    return equal;
}

int layout_matches(const Layout *layout, const Flattening *flat) {
    return has_parts(layout, flat->words.items, flat->words.count * (Py_ssize_t)sizeof(int64_t),
                     flat->objects.items, flat->objects.count);
}

static PyObject *layout_compare(const Layout *layout, const Layout *other, int operation) {
    if (operation != Py_EQ || !Py_IS_TYPE((PyObject *)other, &LayoutType))
        Py_RETURN_NOTIMPLEMENTED;
    int equal = has_parts(layout, PyBytes_AS_STRING(other->words), PyBytes_GET_SIZE(other->words),
                          PySequence_Fast_ITEMS(other->objects), PyTuple_GET_SIZE(other->objects));
    return equal < 0 ? NULL : PyBool_FromLong(equal);
}

static Py_hash_t layout_hash(const Layout *layout) {
    Py_hash_t hash = PyObject_Hash(layout->objects);
    return hash == -1 ? -1 : (hash ^ PyObject_Hash(layout->words)) & PY_SSIZE_T_MAX;
}

static PyObject *layout_rebuild_from(const Layout *layout, PyObject *sequence) {
    PyObject *leaves = PySequence_Tuple(sequence);
    if (!leaves)
        return NULL;
    PyObject *tree = PyTuple_GET_SIZE(leaves) == layout->leaf_count
                         ? layout_rebuild(layout, PySequence_Fast_ITEMS(leaves))
                         : PyErr_Format(PyExc_ValueError, "expected %zd leaves, not %zd",
                                        layout->leaf_count, PyTuple_GET_SIZE(leaves));
    Py_DECREF(leaves);
    return tree;
}

static PyMethodDef layout_methods[] = {{"rebuild", METHOD(layout_rebuild_from), METH_O, NULL}, {0}};

PyTypeObject LayoutType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "frit._core.Layout",
    .tp_basicsize = sizeof(Layout),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_traverse = (traverseproc)layout_traverse,
    .tp_dealloc = (destructor)layout_dealloc,
    .tp_richcompare = (richcmpfunc)layout_compare,
    .tp_hash = (hashfunc)layout_hash,
    .tp_methods = layout_methods,
};

static PyObject *flatten_tree(PyObject *Py_UNUSED(module), PyObject *tree) {
    Flattening flat;
    flattening_begin(&flat);
    PyObject *leaves = flatten(&flat, tree) ? tuple_of_objects(&flat.leaves) : NULL;
    Layout *layout = leaves ? layout_new(&flat) : NULL;
    PyObject *pair = layout ? PyTuple_Pack(2, leaves, layout) : NULL;
    Py_XDECREF(leaves);
    Py_XDECREF(layout);
    flattening_end(&flat);
    return pair;
}

static PyMethodDef functions[] = {{"flatten", flatten_tree, METH_O, NULL}, {0}};

bool layout_init(PyObject *module) {
    containers = import_attribute("frit._containers", "CONTAINERS");
    return containers && PyModule_AddType(module, &LayoutType) == 0 &&
           PyModule_AddFunctions(module, functions) == 0;
}
