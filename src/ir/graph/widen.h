/* Floats of 16 bits are for storage. An elementwise op takes them, and rounds its result. An op
 * that accumulates is built in float32 instead, between casts, so no pass or back end meets one. */
#ifndef FRIT_IR_GRAPH_WIDEN_H
#define FRIT_IR_GRAPH_WIDEN_H

#include "ir/graph/graph.h"

/* `x`, as float32 if it is a float of 16 bits. */
Node *widened(Node *x);

/* Whether it is such a cast. That costs no more than the load before it, so it is never worth
 * storing. */
static inline bool is_widening(const Node *node) {
    return node->op == OP_CAST && node->type.dtype == FRIT_FLOAT32 &&
           dtype_is_half(node->operands[0]->type.dtype);
}

/* The widening that the node is, or is a few views of; or NULL. */
const Node *widening_under_views(const Node *node);

/* For graph_add, on a sound pattern. */
bool accumulates_halves(const Node *pattern);
Node *build_widened(Graph *graph, const Node *pattern);

#endif
