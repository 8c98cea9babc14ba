/* Checking the arguments of a public op, with errors that name it and its operands. */
#ifndef FRIT_OPS_CALL_H
#define FRIT_OPS_CALL_H

#include "ir/graph/graph.h"

typedef struct OpCall {
    const char *name;
    Node *const *operands;
    int count;
    Graph *graph; /* NULL if an operand is, or if the graph has failed: the op then gives NULL */
} OpCall;

OpCall call_begin(const char *name, Node *const *operands, int count);

/* For a fixed list of operands. The call lives until the end of the enclosing block. */
#define CALL(name, ...) \
    call_begin(name, (Node *[]){__VA_ARGS__}, sizeof((Node *[]){__VA_ARGS__}) / sizeof(Node *))

/* The same, where any operand after the first `required` may be NULL. Those that are not are moved
 * up in the list. */
OpCall call_begin_optional(const char *name, Node **operands, int required, int count);

/* The call of an op that has no operands. */
OpCall call_on_graph(const char *name, Graph *graph);

/* Fails the graph with "matmul(float32[2, 3], float32[4]): <reason>". Returns NULL. */
Node *call_fail(const OpCall *call, frit_status status, const char *format, ...) PRINTF_LIKE(3);

/* The same, for a function that returns a bool: its value is false. */
#define call_refuse(...) (call_fail(__VA_ARGS__), false)

/* Makes the compiled function fail with "<name>: <reason>", unless all of `condition` is true. */
void call_assert(const OpCall *call, Node *condition, frit_status status, const char *format, ...)
    PRINTF_LIKE(4);

/* The rest return false or NULL after failing the graph, and do so at once if the call has none. */

static inline bool call_require(const OpCall *call, bool holds, frit_status status,
                                const char *reason) {
    if (!holds)
        call_fail(call, status, "%s", reason);
    return holds && call->graph;
}

/* Whether a list of values is there, and all of the call's graph. `what` is a plural noun. */
bool call_check_list(const OpCall *call, const char *what, Node *const *values, int count);

bool call_check_type(const OpCall *call, Type type);

/* For a result's rank, before there is a shape that could hold it. */
bool call_check_rank(const OpCall *call, int64_t rank);

/* For a call that holds a collective: whether every rank is sure to reach it equally often. */
bool call_check_lockstep(const OpCall *call);

/* Turns an axis that may be negative into one in [0, rank). */
bool call_resolve_axis(const OpCall *call, int *axis, int rank);

/* The same for a list, which may not repeat an axis. "Every axis" is spelled out. */
bool call_resolve_axes(const OpCall *call, frit_axes *axes, int rank);

/* `count` axes in a row. */
frit_axes axes_from(int first, int count);

/* The members of a resolved list. */
AxisSet axis_set(const frit_axes *axes);

/* Widens `shape` to what it and `other` broadcast to. */
bool call_merge_shapes(const OpCall *call, Shape *shape, const Shape *other);

/* `x`, which must broadcast to exactly this shape. */
Node *call_broadcast(const OpCall *call, Node *x, Shape shape);

/* Room for `count` values, which lives as long as the graph. */
Node **call_new_list(const OpCall *call, int count);

/* If the call has failed, sets a caller's list of results to NULL, unless the list itself is. */
void clear_on_failure(const OpCall *call, Node **values, int count);

#endif
