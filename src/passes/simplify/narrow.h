/* Doing in float32 what would give the same bits in float64 and a cast. */
#ifndef FRIT_PASSES_SIMPLIFY_NARROW_H
#define FRIT_PASSES_SIMPLIFY_NARROW_H

#include "passes/simplify/rewrite.h"

static inline bool is_narrowing(const Node *node) {
    return node->op == OP_CAST && node->type.dtype == FRIT_FLOAT32 &&
           node->operands[0]->type.dtype == FRIT_FLOAT64;
}

/* The simplest form of `x` cast to float32, where `x` is a simplified float64 that is not empty. */
Node *narrow(Simplifier *s, Node *x);

#endif
