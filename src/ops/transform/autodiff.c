/* The public side of automatic differentiation: checking what is asked, and the markers. */
#include "passes/autodiff/autodiff.h"
#include "ir/graph/formula.h"
#include "ops/promote.h"

#include <frit/transforms.h>
#include <stdlib.h>

frit_value *frit_stop_gradient(frit_value *x) {
    return as_weak_as(stop_gradient(x), x);
}

frit_value *frit_variable(frit_value *x) {
    return as_weak_as(build_unary(OP_VARIABLE, x), x);
}

frit_value *frit_barrier(frit_value *x) {
    return as_weak_as(build_unary(OP_BARRIER, x), x);
}

/* Without memory for the search, the cautious answer is yes. A loop has no one element type. */
bool frit_reaches_variable(const frit_value *x) {
    if (!x)
        return false;
    bool *reached = calloc((size_t)x->id + 1, sizeof *reached);
    bool found = !reached;
    for (int id = x->id; !found && id >= 0; id--) {
        const Node *node = x->graph->nodes.items[id];
        bool carries =
            node_is_inexact(node) || (op_is(node->op, CLASS_CONTROL) && node->op != OP_RESULT);
        if ((node != x && !reached[id]) || !carries || node->op == OP_STOP_GRADIENT)
            continue;
        found = node->op == OP_VARIABLE;
        for (int i = 0; i < node->operand_count; i++)
            reached[node->operands[i]->id] = true;
    }
    free(reached);
    return found;
}

static const Node *under_weak(const Node *x) {
    return x && frit_value_is_weak(x) ? x->operands[0] : x;
}

/* Without memory for the search, the graph fails. */
bool frit_depends_on(const frit_value *y, frit_value *const *xs, int count) {
    if (!y || !xs)
        return false;
    int first = y->id + 1;
    for (int i = 0; i < count; i++)
        if (xs[i] && xs[i]->graph == y->graph && under_weak(xs[i])->id < first)
            first = under_weak(xs[i])->id;
    if (first > y->id)
        return false;
    bool *depends = calloc((size_t)y->id - (size_t)first + 1, sizeof *depends);
    if (!depends)
        return graph_fail(y->graph, FRIT_ERROR_MEMORY, "depends_on: out of memory") != NULL;
    for (int i = 0; i < count; i++)
        if (xs[i] && xs[i]->graph == y->graph && under_weak(xs[i])->id <= y->id)
            depends[under_weak(xs[i])->id - first] = true;
    for (int id = first; id <= y->id; id++) {
        const Node *node = y->graph->nodes.items[id];
        for (int i = 0; i < node->operand_count; i++)
            if (node->operands[i]->id >= first)
                depends[id - first] |= depends[node->operands[i]->id - first];
    }
    bool found = depends[y->id - first];
    free(depends);
    return found;
}

static bool check_variables(const OpCall *call, Node *const *xs, int count) {
    if (!call_check_list(call, "variables", xs, count))
        return false;
    for (int i = 0; i < count; i++)
        if (!node_is_inexact(xs[i]))
            return call_refuse(call, FRIT_ERROR_TYPE,
                               "variable %d is %s, but only floats have gradients", i,
                               type_text(&xs[i]->type).chars);
    return true;
}

/* What the errors about a list of tangents or cotangents call things. */
typedef struct Wording {
    const char *list, *entry, *operand;
} Wording;

/* A tangent or cotangent for each operand of the call, in exactly its type. */
static Node **fit_changes(const OpCall *call, Wording wording, Node *const *changes) {
    if (!call_check_list(call, wording.list, changes, call->count))
        return NULL;
    Node **fitted = call_new_list(call, call->count);
    for (int i = 0; fitted && i < call->count; i++) {
        Node *y = call->operands[i];
        if (!node_is_inexact(y))
            continue;
        bool adapts = frit_value_is_weak(y) || frit_value_is_weak(changes[i]);
        fitted[i] = adapts ? convert(call, changes[i], y->type.dtype) : changes[i];
        if (fitted[i] && !type_equal(&fitted[i]->type, &y->type))
            call_fail(
                call, fitted[i]->type.dtype == y->type.dtype ? FRIT_ERROR_VALUE : FRIT_ERROR_TYPE,
                "%s %d is %s, but its %s is %s", wording.entry, i,
                type_text(&changes[i]->type).chars, wording.operand, type_text(&y->type).chars);
    }
    return call->graph->status ? NULL : fitted;
}

static void differentiate(const OpCall *call, Node *const *cotangents, Node *const *xs, int count,
                          Node **gradients) {
    if (!check_variables(call, xs, count) ||
        !call_require(call, gradients || !count, FRIT_ERROR_VALUE, "the list of gradients is NULL"))
        return;
    Node **fitted = fit_changes(call, (Wording){"cotangents", "cotangent", "result"}, cotangents);
    Node **found = call_new_list(call, count);
    if (!fitted || !found)
        return;
    pull_back(
        &(Pullback){call->graph, call->operands, fitted, call->count, xs, count, found, NULL});
    for (int i = 0; i < count; i++)
        gradients[i] = as_weak_as(found[i], xs[i]);
}

void frit_vjp(frit_value *const *ys, frit_value *const *cotangents, int y_count,
              frit_value *const *xs, int x_count, frit_value **gradients) {
    OpCall call = {.name = "vjp"};
    if (ys && y_count > 0)
        call = call_begin("vjp", ys, y_count);
    else if (xs && x_count > 0)
        call = call_on_graph("vjp", frit_value_graph(xs[0]));
    if (call_check_list(&call, "results", ys, y_count))
        differentiate(&call, cotangents, xs, x_count, gradients);
    clear_on_failure(&call, gradients, x_count);
}

void frit_grad(frit_value *y, frit_value *const *xs, int count, frit_value **gradients) {
    OpCall call = CALL("grad", y);
    if (!y && xs && count > 0)
        frit_graph_fail(frit_value_graph(xs[0]), FRIT_ERROR_VALUE, "grad: the result is NULL");
    if (y &&
        call_require(&call, node_is_float(y), FRIT_ERROR_TYPE, "the result must be a real float") &&
        call_require(&call, !node_rank(y), FRIT_ERROR_VALUE,
                     "the result must be a scalar; sum it, or use vjp"))
        differentiate(&call, (Node *[]){ones_like(y)}, xs, count, gradients);
    clear_on_failure(&call, gradients, count);
}

static void push_tangents(const OpCall *call, Node *const *tangents, Node *const *ys, int count,
                          Node **changes) {
    if (!check_variables(call, call->operands, call->count) ||
        !call_check_list(call, "results", ys, count) ||
        !call_require(call, changes || !count, FRIT_ERROR_VALUE, "the list of changes is NULL"))
        return;
    Node **fitted = fit_changes(call, (Wording){"tangents", "tangent", "variable"}, tangents);
    Node **found = call_new_list(call, count);
    if (!fitted || !found)
        return;
    push_forward(
        &(Pushforward){call->graph, call->operands, fitted, call->count, ys, count, found});
    for (int i = 0; i < count; i++)
        found[i] = as_weak_as(found[i] ? found[i] : zeros_like(ys[i]), ys[i]);
    refuse_custom_tangents(call->graph, found, count);
    for (int i = 0; i < count; i++)
        changes[i] = found[i];
}

void frit_jvp(frit_value *const *xs, frit_value *const *tangents, int x_count,
              frit_value *const *ys, int y_count, frit_value **changes) {
    OpCall call = {.name = "jvp"};
    if (xs && x_count > 0)
        call = call_begin("jvp", xs, x_count);
    else if (ys && y_count > 0)
        call = call_on_graph("jvp", frit_value_graph(ys[0]));
    if (call_check_list(&call, "variables", xs, x_count))
        push_tangents(&call, tangents, ys, y_count, changes);
    clear_on_failure(&call, changes, y_count);
}
