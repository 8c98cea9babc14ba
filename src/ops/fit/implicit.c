/* The function's derivatives, and those of its root by the implicit function theorem. */
#include "ir/graph/stand_in.h"
#include "ops/fit/fit.h"
#include "ops/linalg/operands.h"

#include <frit/transforms.h>

static Node **inline_outputs(Fit *fit, Graph *graph, const Graph *function, Node *const *inputs) {
    Node **copies = graph_inline(&fit->arena, graph, function, inputs);
    Node **outputs = NEW_ARRAY(&fit->arena, Node *, function->outputs.count);
    for (int i = 0; i < function->outputs.count; i++)
        outputs[i] = copies[function->outputs.items[i]->id];
    return outputs;
}

Node **outputs_at(Fit *fit, const Graph *function, Node *x) {
    Node **inputs = NEW_ARRAY(&fit->arena, Node *, function->inputs.count);
    for (int i = 0; i < function->inputs.count; i++)
        inputs[i] = i ? fit->captures.items[i - 1] : x;
    return inline_outputs(fit, fit->graph, function, inputs);
}

/* A copy of the function without its output. This stores that, and its unknowns. */
static Graph *begin_copy(Fit *fit, const Graph *function, Node **x, Node **value) {
    Graph *copy = graph_new_body(fit->graph);
    stop_if_failed(&fit->arena, fit->graph);
    copy->location = fit->graph->location;
    Node **inputs = NEW_ARRAY(&fit->arena, Node *, function->inputs.count);
    for (int i = 0; i < function->inputs.count; i++)
        inputs[i] = build_input(copy, function->inputs.items[i].node->type);
    *x = inputs[0];
    *value = inline_outputs(fit, copy, function, inputs)[0];
    return copy;
}

Graph *gradient_of(Fit *fit, const Graph *function) {
    Node *x = NULL;
    Node *value = NULL;
    Graph *copy = begin_copy(fit, function, &x, &value);
    frit_grad(value, &x, 1, &value);
    graph_add_output(&fit->arena, copy, value);
    return copy;
}

Graph *with_jacobian(Fit *fit, const Graph *function) {
    Node *x = NULL;
    Node *value = NULL;
    Graph *copy = begin_copy(fit, function, &x, &value);
    graph_add_output(&fit->arena, copy, value);
    frit_jacfwd(&value, 1, &x, 1, &x);
    graph_add_output(&fit->arena, copy, x);
    return copy;
}

Node *solve_for(Node *matrix, Node *vector) {
    return build_reshape(build_solve(matrix, frit_expand_dims(vector, FRIT_AXES(1))),
                         frit_value_shape(vector));
}

/* Each step of Newton's from the root, with the Jacobian frozen, makes one more order right. They
 * are in a branch, so that under vmap a lane that has failed adds no NaN to a shared gradient. Only
 * a derivative runs them, so they keep no effects. */
Node *as_implicit(Fit *fit, const Graph *residuals, const Graph *linearised, Node *x,
                  Node *success) {
    enum { ORDERS = 2 };
    Graph *graph = fit->graph;
    Region *region = region_begin(build_int64(graph, 1), success, 1);
    stop_if_failed(&fit->arena, graph);
    region->recomputes = true;
    Node *root = region_carry(region, x);
    Type square = {x->type.dtype, FRIT_SHAPE(node_elements(x), node_elements(x))};
    Node *jacobian = linearised->status ? build_like(build_filled(graph, square, 0), NAN)
                                        : stop_gradient(outputs_at(fit, linearised, x)[1]);
    for (int order = 0; order < ORDERS; order++)
        root = differentiated_as(
            x, subtract(root, solve_for(jacobian, outputs_at(fit, residuals, root)[0])));
    /* This is zero, as are its derivatives up to that order. The next would be wrong, and is not
     * finite. */
    Node *moved = subtract(root, x);
    root = add(root, build_binary(OP_POW, moved, build_like(moved, ORDERS + 0.5)));
    region_set_next(region, LOOP_FIRST_VALUE, root);
    graph->effects.count = region->first_effect;
    return differentiated_as(x, build_result(region_end(region), LOOP_FIRST_VALUE));
}
