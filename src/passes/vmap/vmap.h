/* Vectorisation by a batching rule for each primitive, as in JAX's `vmap`. A lane is one instance
 * of the mapped function.
 *
 * It needs the graph for one lane, as traced, and adds the work of all the lanes to another graph.
 * A value that differs between lanes gains an axis for them, wherever that suits its op, and the
 * rest stay as they were. Markers and checks are kept, so the result can be differentiated or
 * mapped again. */
#ifndef FRIT_PASSES_VMAP_VMAP_H
#define FRIT_PASSES_VMAP_VMAP_H

#include "ir/graph/graph.h"
#include "passes/liveness.h"

enum { NO_AXIS = -1 };

/* What stands for a node of the graph for one lane. */
typedef struct Batched {
    Node *node;
    int axis; /* of the lanes, or NO_AXIS if they share the value */
    /* If set, a carry of the enclosing loop that this value equals in every idle lane. The loop
     * then need not select between the two to keep those lanes unchanged. */
    const Node *origin;
    const struct Batched *results, *histories; /* of a loop, which has no node */
} Batched;

/* The functions that take one escape from its arena's run once the graph has failed. */
typedef struct Batch {
    Arena *arena;
    Graph *graph; /* that gains the new nodes */
    int64_t lanes;
    /* In a loop that some lanes have left, a bool for each lane: whether it is still there. Idle
     * lanes work on what they hold, but that must not reach a result, a check or a gradient. */
    Node *active;
    const Liveness *liveness; /* of the graph for one lane */
} Batch;

/* Adds the work of `graph` and its checks, and stores its outputs. */
void batch_graph(const Batch *outer, const Graph *graph, const Batched *inputs, Batched *outputs);

/* The same for a graph that is no loop's body. If some value in it has no room for another axis,
 * the lanes run one after another in a loop. */
void map_graph(const Batch *batch, const Graph *graph, const Batched *inputs, Batched *outputs);

/* The value with its lanes on this axis: moved there, or repeated along it. */
Node *with_lanes(const Batch *batch, Batched value, int axis);

/* ---- For the rules ---- */

/* What stands for `node`. At least one operand has lanes, unless the op is control flow. */
typedef Batched (*BatchRule)(const Batch *batch, const Node *node, const Batched *operands);

/* NULL only for an op that has no operands. */
BatchRule batching_rule(Op op);

Batched batch_loop(const Batch *outer, const Node *loop, const Batched *operands);
Batched batch_custom_rule(const Batch *batch, const Node *rule, const Batched *operands);

/* Applies the node's rule. `values` holds its operands, by id. */
Batched batch_node(const Batch *batch, const Node *node, const Batched *values);

static inline bool has_lanes(Batched value) {
    return value.axis != NO_AXIS;
}

static inline Batched on_axis(Node *node, int axis) {
    return (Batched){.node = node, .axis = axis};
}

/* Returns `node`, or ends the arena_run if the graph has failed. */
Node *made(const Batch *batch, Node *node);

void require_room_for_lanes(const Batch *batch, const Shape *shape);
Shape shape_with_lanes(const Batch *batch, Shape shape, int axis);

/* Where lanes go when there is a choice: first, but last for a small value. For 1,000 lanes of a
 * state of 3 elements, vectors then run across the lanes; along the state they would be mostly
 * empty. */
int preferred_axis(const Batch *batch, const Shape *shape);

/* `a` in the lanes whose flag is true, and `b` in the others. */
Node *select_lanes(Node *flags, int axis, Node *a, Node *b);

/* Equal to `x`, but its idle lanes pass on no derivative. A zero cotangent is not enough to keep
 * them out of a gradient, since zero times their garbage may be NaN. */
Node *guarded(const Batch *batch, Node *x, int axis);

#endif
