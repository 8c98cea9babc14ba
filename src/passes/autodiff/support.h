/* Keeps a derivative that a selection has made zero from becoming NaN, by a forward dataflow
 * analysis of the nodes that derivative rules build.
 *
 * In `where(x > 0, sqrt(x), 0)`, the branch that is not taken has an infinite or NaN slope, and
 * zero times that is NaN. So each tangent and cotangent has a support: a mask of the elements that
 * the selections before it let through. The mask is applied again after a product that could put
 * NaN outside it. */
#ifndef FRIT_PASSES_AUTODIFF_SUPPORT_H
#define FRIT_PASSES_AUTODIFF_SUPPORT_H

#include "ir/graph/graph.h"

typedef struct Support {
    bool is_known;
    Node *mask; /* NULL for every element */
    bool leaks; /* whether there may be NaN outside the mask */
} Support;

/* Of the nodes from `first` on. Earlier ones count as having every element. */
typedef struct Supports {
    Arena *arena;
    int first;
    VEC(Support) of_nodes;
} Supports;

/* The derivative, with zeros outside its support. It may be NULL. */
Node *confine(Supports *supports, Node *derivative);

#endif
