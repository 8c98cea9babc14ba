/* What compiled code may give for each node of a graph: the interpreter's value, and for each
 * element a bound on how far a correct compiler's may lie from it.
 *
 * Only math functions and the order of sums and products make room for error. It then flows
 * through later ops as an interval does, so a comparison of inexact values is still exact wherever
 * they are not close. */
#ifndef FRIT_TESTS_SUPPORT_REFERENCE_H
#define FRIT_TESTS_SUPPORT_REFERENCE_H

#include "ir/graph/graph.h"
#include "support/array.h"

#include <math.h>

/* The bound of an element that might be anything. Integers and bools are exact or unknown. */
#define UNKNOWN ((double)INFINITY)

typedef struct Steps Steps;

typedef struct Expected {
    Array value;
    double *errors;     /* absolute; 0 asks for the same bits, or for any NaN in place of a NaN */
    bool exact;         /* every bound is 0 */
    const Steps *steps; /* of a loop, which has no value */
} Expected;

/* Start with a graph and a mode, and the rest zeroed. */
typedef struct Reference {
    Graph *graph;
    bool flush_subnormals;
    VEC(Array) inputs;
    VEC(const Expected *) nodes; /* by id; NULL until asked for */
} Reference;

/* Adds an input to the graph, which will be given `contents`. */
Node *reference_input(Reference *reference, Array contents);

/* Evaluates the node, and those it needs, the first time that it is asked for. */
const Expected *reference_value(Reference *reference, const Node *node);

/* Gives a node its value. A parameter that is given none is zeros. */
void reference_assume(Reference *reference, const Node *node, const Expected *value);

Expected *expected_zeros(Type type);

bool expected_allows(const Expected *expected, int64_t i, Scalar actual);

/* How many elements are bounded closely enough to expose a fault: to 1% of the array's scale. */
int64_t expected_sharp_elements(const Expected *expected);

/* The outputs, then the updates. */
NodeVec results_of(const Graph *graph);

/* Fills in `result->errors`, given `result->value` and the node's operands. */
void bound_errors(const Node *node, const Expected *const *operands, bool flush_subnormals,
                  Expected *result);

/* A parameter is only ever in a region that is being traced, and the tangent of a reply is never
 * run. The rest need other ranks, or the host. */
static inline bool has_reference(Op op) {
    return op != OP_PARAMETER && op != OP_UNDERIVED && op != OP_REPLY && op != OP_ARRIVED &&
           !op_has(op, OP_EXCHANGES);
}

/* Takes a loop's steps. It keeps the list of operands, and changes it. */
const Steps *follow_loop(const Reference *outer, const Node *loop, const Expected **operands);
/* Fills in the value and the errors of a `result` or a `history`. */
void read_steps(const Steps *steps, const Node *use, Expected *result);

#endif
