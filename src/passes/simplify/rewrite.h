/* What the files of simplification share. */
#ifndef FRIT_PASSES_SIMPLIFY_REWRITE_H
#define FRIT_PASSES_SIMPLIFY_REWRITE_H

#include "ir/graph/convolution.h"

typedef struct Simplifier {
    Arena *arena;
    Graph *simple;
    bool flush_subnormals;
    bool awaits_packing, has_kept_dot; /* see simplify_before_packing */
    bool lowers_routines;
    int threads;        /* that it lowers them for */
    NodeVec narrowed;   /* by id in `simple`: the node as float32, if that has been built */
    NodeVec transposed; /* likewise: the copy that orient has made of it */
} Simplifier;

/* The node, unless it is NULL: then the graph has failed, and this ends the arena_run. */
static inline Node *built(Simplifier *s, Node *node) {
    return require_node(s->arena, s->simple, node);
}

/* The value of a node whose operands are constants. */
Node *as_constant(Simplifier *s, const Node *node);

/* The simplest form of `pattern`, which is not control flow and has simplified operands.
 * `owns_operand` if nothing else uses the first of them. */
Node *rewrite(Simplifier *s, const Node *pattern, bool owns_operand);

/* The simplest form of `x` cast to float32, where `x` is a simplified float64 that is not empty. */
Node *narrow(Simplifier *s, Node *x);

/* A matrix, and whether its product with a vector sums along its rows or down its columns. */
typedef struct Oriented {
    Node *matrix;
    bool sums_rows;
} Oriented;

/* The same product's matrix, in the layout that is fastest to read. */
Oriented orient(Simplifier *s, Node *matrix, bool sums_rows);

/* Builds the value from other primitives, in the graph of its operands. No array is empty. */
Node *expand_convolve(const Convolution *c);

#endif
