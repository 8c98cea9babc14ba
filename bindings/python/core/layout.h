/* How a tree's containers are written down: by flatten.c, for layout.c. */
#ifndef FRIT_PYTHON_LAYOUT_H
#define FRIT_PYTHON_LAYOUT_H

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

enum { KIND_BITS = 3 };

#endif
