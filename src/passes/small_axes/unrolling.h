/* What the files of the pass share. choose.c says which axes to unroll, components.c has a rule for
 * each op, and unroll.c rebuilds the graph and its loops through those rules. */
#ifndef FRIT_PASSES_SMALL_AXES_UNROLLING_H
#define FRIT_PASSES_SMALL_AXES_UNROLLING_H

#include "passes/small_axes/small_axes.h"

/* For one graph, the whole or a body. The arrays are by node id. */
typedef struct AxisChoice {
    const Graph *graph;
    const int *uses;
    AxisSet *unrolled;
    bool *is_separable; /* each of its components can be built from those of its operands */
    struct AxisChoice **bodies;
    /* For choosing. */
    int *first_class;  /* of its axes */
    bool *is_constant; /* or is a constant that a loop has captured */
} AxisChoice;

/* NULL if no axis is worth unrolling. Axes that a separable node or a loop pairs up are unrolled
 * together or not at all, and so are those that a reshape, a small dot or constant indices mix. */
const AxisChoice *choose_axes(Arena *arena, const Graph *graph, UnrollPolicy policy);

static inline int first_index(const Node *node) {
    return node->op == OP_SCATTER ? 2 : 1;
}

/* The small axes of a gather's or scatter's array whose index is only the position along an axis of
 * the indices, as vmap makes it for those before the lanes. Each component keeps to itself there.
 */
AxisSet passed_axes(const Node *node);

/* The axis of the indices that a passed axis has become. */
static inline int passed_to(const Node *node, int axis) {
    return node->operands[first_index(node) + axis]->iota.axis;
}

/* What a node has become. */
typedef struct Unrolled {
    Shape shape;
    AxisSet axes;      /* that are unrolled, and which the components lack */
    Node **components; /* in row-major order; with no such axes, only the whole */
    Node *whole;       /* NULL if it would have to be stacked from them */
} Unrolled;

/* Steps to the next position along `axes`, in row-major order. After the last it returns false. */
static inline bool next_position(const Shape *shape, AxisSet axes, int64_t *at) {
    for (int axis = FRIT_MAX_RANK - 1; axis >= 0; axis--) {
        if (!axis_in(axes, axis))
            continue;
        if (++at[axis] < shape->dims[axis])
            return true;
        at[axis] = 0;
    }
    return false;
}

/* The component of a separable node at a position along its unrolled `axes`, which is 0 along the
 * others. `values` is by node id. It returns NULL after failing the graph. */
Node *build_component(Graph *graph, const Node *node, AxisSet axes, const int64_t *at,
                      const Unrolled *values);

#endif
