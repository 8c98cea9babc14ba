/* A derivative that a selection has made zero stays zero, whatever slope it then meets.
 *
 * The branch that `where` or `maximum` does not take often has an infinite slope, or none, and zero
 * times that is NaN. So each tangent and cotangent has a support: the elements that the selections
 * before it let through. It is masked again after a product that could spoil the others. */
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
