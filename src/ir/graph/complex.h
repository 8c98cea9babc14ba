/* Arithmetic on complex values, which is composed from real primitives as it is traced.
 *
 * A complex node is only ever made from its parts, taken apart, moved, added into by a scatter, or
 * given to a routine. The builders of ir/graph/build.h take complex operands all the same, and come
 * here for any other op. So no derivative rule, rewrite or arithmetic of the interpreter is
 * complex, and node_verify refuses a complex operand to whatever has not been taught one. */
#ifndef FRIT_IR_GRAPH_COMPLEX_H
#define FRIT_IR_GRAPH_COMPLEX_H

#include "ir/graph/build.h"

typedef struct Parts {
    Node *re, *im;
} Parts;

static inline Parts parts_of(Node *z) {
    return (Parts){real_part(z), imag_part(z)};
}

/* Whether the op of a pattern with complex operands is composed. */
bool is_composed_for_complex(const Node *pattern);
/* What such a pattern stands for. Its own element type is ignored. */
Node *compose_complex(const Node *pattern);

Node *complex_cast(Node *x, frit_dtype dtype);

/* The square root and the math functions (complex_math.c). Each is a composite, whose rule is in
 * this table, by op. An op with no meaning for complex values has no name there. */
extern const CompositeRule complex_rules[OP_COUNT];
Node *complex_function(Op op, Node *const *operands);

#endif
