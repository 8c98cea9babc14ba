/* Layouts: the containers of a flattened tree, kept to be built again. */
#include "tree/layout.h"

struct Layout {
    PyObject ob_base;
    PyObject *words;   /* bytes */
    PyObject *objects; /* a tuple */
    Py_ssize_t leaf_count;
};

/* ---- Rebuilding ---- */

typedef struct Cursor {
    const int64_t *word;
    PyObject *const *object;
    PyObject *const *leaf;
} Cursor;

static PyObject *rebuild_container(Cursor *cursor, NodeKind kind, Py_ssize_t count);

static inline PyObject *rebuild_node(Cursor *cursor) {
    int64_t word = *cursor->word++;
    NodeKind kind = (NodeKind)(word & ((1 << KIND_BITS) - 1));
    return kind == NODE_LEAF ? *cursor->leaf++ : rebuild_container(cursor, kind, word >> KIND_BITS);
}

/* Fills a new tuple or list. */
static PyObject *rebuild_items(Cursor *cursor, PyObject *sequence) {
    if (!sequence)
        return NULL;
    PyObject **items = PySequence_Fast_ITEMS(sequence);
    for (Py_ssize_t i = 0, count = Py_SIZE(sequence); i < count; i++) {
        items[i] = rebuild_node(cursor);
        if (!items[i]) {
            Py_DECREF(sequence);
            return NULL;
        }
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

static PyObject *rebuild_container(Cursor *cursor, NodeKind kind, Py_ssize_t count) {
    switch (kind) {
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
    Cursor cursor = {(const int64_t *)PyBytes_AS_STRING(layout->words),
                     PySequence_Fast_ITEMS(layout->objects), leaves};
    PyObject *tree = rebuild_node(&cursor);
    for (; cursor.leaf < leaves + layout->leaf_count; cursor.leaf++)
        Py_DECREF(*cursor.leaf);
    return tree;
}

/* ---- The Python class ---- */

PyObject *tuple_of_objects(const Objects *objects) {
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

static PyObject *layout_rebuild_from(const Layout *layout, PyObject *sequence) {
    PyObject *leaves = PySequence_Tuple(sequence);
    if (!leaves)
        return NULL;
    PyObject *tree = NULL;
    if (PyTuple_GET_SIZE(leaves) == layout->leaf_count) {
        for (Py_ssize_t i = 0; i < layout->leaf_count; i++)
            Py_INCREF(PyTuple_GET_ITEM(leaves, i));
        tree = layout_rebuild(layout, PySequence_Fast_ITEMS(leaves));
    } else {
        PyErr_Format(PyExc_ValueError, "expected %zd leaves, not %zd", layout->leaf_count,
                     PyTuple_GET_SIZE(leaves));
    }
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
    return flatten_init() && arguments_init() && PyModule_AddType(module, &LayoutType) == 0 &&
           PyModule_AddFunctions(module, functions) == 0;
}
