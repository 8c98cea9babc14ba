/* The reference interpreter: the meaning of the tensor graph, one node at a time. It folds
 * constants, and compiled code is tested against it. Arrays are dense and row-major. */
#ifndef FRIT_IR_INTERPRETER_INTERPRET_H
#define FRIT_IR_INTERPRETER_INTERPRET_H

#include "ir/graph/graph.h"

struct frit_cancel_token;

/* Computes one node other than an input, an effect or control flow, given the contents of its
 * operands, in the thread's current floating-point mode. Only the types of the node's operands are
 * looked at. It allocates nothing. */
void interpret_node(const Node *node, const void *const *operands, void *result);

/* The same for a routine, which stops and fails if the token is cancelled. That may be NULL. */
frit_status interpret_routine(const Node *node, const void *const *operands, void *result,
                              struct frit_cancel_token *token);

/* Whether every element is one real constant that is not differentiated by; if so, this stores it.
 */
bool known_scalar(const Node *x, Scalar *value);

/* Runs a graph. `outputs` has memory for each output, and then for each input that has an update,
 * in the order of the inputs; none of it overlaps an input. Fails with the first check that does,
 * and may by then have written some outputs. */
frit_status interpret_graph(const Graph *graph, bool flush_subnormals, const void *const *inputs,
                            void *const *outputs);

#endif
