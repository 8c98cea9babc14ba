/* One builder for each primitive. op.def gives their meaning. A view or cast that would change
 * nothing returns its operand. Arithmetic on complex nodes is composed, as ir/graph/complex.h says.
 */
#ifndef FRIT_IR_GRAPH_BUILD_H
#define FRIT_IR_GRAPH_BUILD_H

#include "ir/graph/graph.h"

/* Any node with at least one operand. `attributes` has those and the op. */
Node *build_node(const Node *attributes, Type type, Node *const *operands, int count);

Node *build_input(Graph *graph, Type type);
Node *build_constant(Graph *graph, Type type, const void *data);
/* With no copy of the data, which the block holds and nothing changes. The type must be valid. */
Node *build_shared_constant(Graph *graph, Type type, const void *data, SharedBlock *block);
Node *build_scalar(Graph *graph, frit_dtype dtype, Scalar value);
Node *build_int64(Graph *graph, int64_t value);
Node *build_bool(Graph *graph, bool value);
Node *build_iota(Graph *graph, Type type, int axis);

/* A broadcast scalar. */
Node *build_filled(Graph *graph, Type type, Scalar value);
/* The same with the type of `like`, which is inexact or holds `value` exactly. */
Node *build_like(Node *like, double value);
/* Whether the node is a scalar constant or a view of one, under any markers but a barrier. */
bool node_is_filled(const Node *node, Scalar *value);

Node *build_unary(Op op, Node *x);
Node *build_binary(Op op, Node *a, Node *b);
Node *build_select(Node *condition, Node *if_true, Node *if_false);
Node *build_fma(Node *a, Node *b, Node *c);
Node *build_cast(Node *x, frit_dtype dtype);
Node *build_bitcast(Node *x, frit_dtype dtype);

Node *build_complex(Node *re, Node *im);
/* These take real nodes too. */
Node *real_part(Node *z);
Node *imag_part(Node *z);
Node *conjugate(Node *z);

Node *build_broadcast(Node *x, Shape shape);
Node *build_reshape(Node *x, Shape shape);
Node *build_transpose(Node *x, const int *permutation);
Node *build_swap(Node *x, int axis, int other);
/* Swaps the last two axes. */
Node *build_matrix_transpose(Node *x);
Node *build_slice(Node *x, const Spacing *spacing, Shape shape);
Node *build_window(Node *x, int axis, Sliding sliding, int64_t positions, int64_t taps);
Node *build_pad(Node *x, Node *filler, const Spacing *spacing, Shape shape);
Node *build_concat(Node *const *pieces, int count, int axis);
Node *build_gather(Node *x, Node *const *indices, int count);

Node *build_scatter(Op combine, Node *x, Node *updates, Node *const *indices, int count);
Node *build_reduce(Op combine, Node *x, AxisSet axes);
/* Along every axis, to a scalar. */
Node *reduce_all(Op combine, Node *x);
/* The greatest of a vector that says how long each lane of a loop goes on. Steps past its own
 * change nothing in a lane, so the greatest among any lanes that include it would serve it as well.
 */
Node *build_lane_bound(Node *x);
Node *build_dot(Node *a, Node *b);

Node *build_collective(Op op, Node *x, Collective collective);
Node *build_all_reduce(Op combine, Node *x);
Type reply_type(const Node *call, int position);
Node *build_reply(Node *call, int position);
Node *build_arrived(Node *const *nodes, int count);
/* Makes every call do the work of these nodes, though no result needs it. */
void build_effect(Node *const *nodes, int count);

/* The markers but `composite` are built by build_unary. */
Node *build_composite(const CompositeRule *rule, Node *value, Node *const *arguments, int count);
/* One whose rule is not elementwise, but mixes elements along `axes` and treats the others alike.
 * The rule reads the axes from the node, since vmap moves them. */
Node *build_composite_along(const CompositeRule *rule, Node *value, Node *const *arguments,
                            int count, AxisSet axes);

/* graph_add for a sound pattern from elsewhere, put in the form that its builder would give it. */
Node *build_from(Graph *graph, const Node *pattern);

/* Adds an effect: the call fails unless all of the bool array `condition` is true. */
Node *build_check(Node *condition, frit_status status, const char *message);

#endif
