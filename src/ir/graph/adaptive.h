/* Markers for a loop that chooses its steps by an estimate of their error.
 *
 * Steps that suit a state may be far too long for its derivatives: at an equilibrium the state has
 * no error at all. These markers show autodiff where the error is measured, so that it can measure
 * that of the derivatives too (passes/autodiff/adaptive.c). */
#ifndef FRIT_IR_GRAPH_ADAPTIVE_H
#define FRIT_IR_GRAPH_ADAPTIVE_H

#include "ir/graph/graph.h"

/* The operands of a step_error, after its value. All have one type. */
enum {
    ERROR_ESTIMATE = 1,
    ERROR_BEFORE, /* the state, at the two ends of the step */
    ERROR_AFTER,
    ERROR_DRIFT, /* how far the state would move in the whole loop, at its present rate */
    ERROR_ATOL,
    ERROR_RTOL,
    ERROR_MAY_SHRINK, /* zero if no shorter step is possible */
    ERROR_OPERANDS
};

/* The square of each element's estimate, in units of its tolerance; NaN where the step's result is
 * not finite. `operands` is indexed as above. */
Node *squared_error(Node *const *operands);

/* That value, marked. It has no derivative. The loop must accept a step whose errors are all zero,
 * and must end with its condition false if it finishes. */
Node *step_error(Node *const *operands);

/* A float that steers a loop. It has no derivative, and a gradient keeps it for each step rather
 * than work it out again. */
Node *decision(Node *x);

bool is_step_error(const Node *node);
bool is_decision(const Node *node);

/* Whether the node is a loop whose own body has a step_error. */
bool is_adaptive_loop(const Node *node);

#endif
