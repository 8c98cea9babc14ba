/* How a tree's containers are written down: by flatten.c, for layout.c. */
#ifndef FRIT_PYTHON_LAYOUT_H
#define FRIT_PYTHON_LAYOUT_H

#include "tree/tree.h"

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

enum { KIND_BITS = 3 };

/* Words that only a call's signature has, which is never rebuilt. */
enum {
    WORD_STATIC = -1,  /* with its key among the objects */
    WORD_KEYWORD = -2, /* with its name there */
    WORD_FALSE = -3,
    WORD_TRUE = -4,
    WORD_FLOAT = -5,  /* and then its bits */
    WORD_OBJECT = -6, /* with its class among the objects, and a name before each attribute */
    WORD_END = -7,    /* of an object's attributes */
    WORD_REPEAT = -8, /* and then the number of an object that came earlier */
};

/* ---- flatten.c ---- */

bool objects_add(Objects *objects, PyObject *object);
bool flatten_leaf(Flattening *flat, PyObject *leaf);
/* A child of the node at `depth`. */
bool flatten_part(Flattening *flat, PyObject *child, int depth);
/* What a table that fills itself has for the node's class. */
PyObject *class_entry(PyObject *table, PyObject *node);

/* ---- layout.c ---- */

PyObject *tuple_of_objects(const Objects *objects);

/* ---- arguments.c ---- */

/* Flattens a part of a call's arguments that is not taken as a container. */
bool flatten_object(Flattening *flat, PyObject *node, int depth);
/* The object's __dict__, or NULL with no exception. */
PyObject *own_attributes(PyObject *object);
bool arguments_init(void);

#endif
