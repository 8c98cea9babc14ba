/* The local rules of simplification. */
#ifndef FRIT_PASSES_SIMPLIFY_REWRITE_H
#define FRIT_PASSES_SIMPLIFY_REWRITE_H

#include "ir/graph/graph.h"

typedef struct Simplifier {
    Arena *arena;
    Graph *simple;
    bool flush_subnormals;
    NodeVec narrowed; /* by id in `simple`: the node as float32, if that has been built */
} Simplifier;

/* The node, unless it is NULL: then the graph has failed, and this ends the arena_run. */
Node *built(Simplifier *s, Node *node);

/* The value of a node whose operands are constants. */
Node *as_constant(Simplifier *s, const Node *node);

/* The simplest form of `pattern`, which is not control flow and has simplified operands.
 * `owns_operand` if nothing else uses the first of them. */
Node *rewrite(Simplifier *s, const Node *pattern, bool owns_operand);

#endif
