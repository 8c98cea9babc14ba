/* The collectives, as users call them. No graph depends on the number of ranks. */
#include "ir/graph/formula.h"
#include "ops/promote.h"

#include <frit/distributed.h>

/* The call keeps the values as they were given, though its errors do not list them. */
static OpCall begin_collective(const char *name, Node *const *values, int count) {
    Graph *graph = NULL;
    for (int i = 0; values && i < count && !graph; i++)
        graph = frit_value_graph(values[i]);
    OpCall call = call_on_graph(name, graph);
    call_check_list(&call, "values", values, count);
    call_check_lockstep(&call);
    Node **given = graph && !graph->status ? call_new_list(&call, count) : NULL;
    for (int i = 0; given && i < count; i++)
        given[i] = values[i];
    call = call_on_graph(name, call.graph);
    call.operands = given;
    return call;
}

/* An empty array would vanish from the program, and a rank whose array is not empty would not find
 * out. So one element goes in its place, in a shape that no other array is likely to have. */
static Node *placeholder_if_empty(Node *x) {
    if (!x || node_elements(x))
        return x;
    return build_filled(x->graph, (Type){x->type.dtype, FRIT_SHAPE(1, 1, 1, 1, 1, 1, 1, 1)}, 0);
}

/* Applies one collective to each value, and makes an effect of them. */
static void exchange_all(const OpCall *call, Op op, Collective collective, Node **values,
                         int count) {
    Node **results = call_new_list(call, count);
    for (int i = 0; results && i < count; i++) {
        results[i] = build_collective(op, placeholder_if_empty(values[i]), collective);
        if (values[i] && node_elements(values[i]))
            values[i] = results[i];
    }
    if (results && !call->graph->status)
        build_effect(results, count);
}

static void end_collective(const OpCall *call, Node **values, int count) {
    for (int i = 0; call->graph && i < count; i++)
        values[i] = as_made_from(values[i], &call->operands[i], 1);
    clear_on_failure(call, values, count);
}

/* The ranks are counted along with the sums, in the same message. */
static void divide_by_ranks(Graph *graph, Node **sums, int count) {
    Node *ranks[DTYPE_COUNT] = {0};
    for (int i = 0; i < count && sums[i]; i++) {
        frit_dtype dtype = sums[i]->type.dtype;
        if (!ranks[dtype])
            ranks[dtype] =
                build_all_reduce(OP_ADD, build_scalar(graph, dtype, scalar_from_int(dtype, 1)));
        sums[i] = divide(sums[i], build_broadcast(ranks[dtype], sums[i]->type.shape));
    }
}

static Node *as_term(Node *x, frit_reduce_op op) {
    if (op == FRIT_REDUCE_MEAN)
        return as_float_array(x);
    return op == FRIT_REDUCE_SUM && x->type.dtype == FRIT_BOOL ? build_cast(x, FRIT_INT64) : x;
}

void frit_all_reduce(frit_value **values, int count, frit_reduce_op op) {
    OpCall call = begin_collective("all_reduce", values, count);
    if (call_require(&call, (unsigned)op <= FRIT_REDUCE_MAX, FRIT_ERROR_VALUE,
                     "the op must be a sum, a mean or a maximum")) {
        for (int i = 0; i < count; i++)
            values[i] = as_term(values[i], op);
        Collective collective = {.combine = op == FRIT_REDUCE_MAX ? OP_MAX : OP_ADD};
        exchange_all(&call, OP_ALL_REDUCE, collective, values, count);
        if (op == FRIT_REDUCE_MEAN)
            divide_by_ranks(call.graph, values, count);
    }
    end_collective(&call, values, count);
}

void frit_broadcast_from(frit_value **values, int count, int root) {
    OpCall call = begin_collective("broadcast", values, count);
    if (call_require(&call, root >= 0, FRIT_ERROR_VALUE, "the root must not be negative"))
        exchange_all(&call, OP_FROM_ROOT, (Collective){.root = root}, values, count);
    end_collective(&call, values, count);
}
