/* The generator's transforms, which it applies to whatever it has made so far. */
#include "ir/routine/routine.h"
#include "support/generator.h"

#include <frit/frit.h>
#include <string.h>

enum { MOST_VARIABLES = 3 };

/* A float that `y` is made from, most often one from far back; or else `y`. */
static Node *random_ancestor(Generator *g, Node *y) {
    Node *node = y;
    bool is_sealed = false; /* between a packed routine and its stop_gradient, where no user is */
    for (int tries = 0; tries < 40 && node->operand_count; tries++) {
        Node *operand = node->operands[roll(g->dice, 0, node->operand_count - 1)];
        if (operand->op == OP_RULE || (operand->op != OP_LOOP && !node_is_inexact(operand)))
            continue;
        if (op_has(node->op, OP_ROUTINE) && routine_rules(node->op)->derive == derive_packed)
            is_sealed = true;
        else if (node->op == OP_STOP_GRADIENT)
            is_sealed = false;
        node = operand;
        y = node->op == OP_LOOP || is_sealed ? y : node;
        if (node == y && chance(g->dice, 10))
            break;
    }
    return y;
}

/* Takes back an error that a random graph may earn. Any other stays, and fails the test. */
static bool was_refused(Generator *g) {
    const char *error = g->graph->status ? g->graph->error : "";
    return ((!g->bounds_loops && strstr(error, "needs a bound")) || strstr(error, "closes over") ||
            strstr(error, "no forward-mode") || strstr(error, "an axis for the lanes")) &&
           frit_graph_take_error(g->graph);
}

Node *step_gradient(Generator *g, Node *y) {
    if (!node_is_inexact(y))
        return NULL;
    Node *xs[MOST_VARIABLES];
    int count = roll(g->dice, 1, MOST_VARIABLES);
    for (int i = 0; i < count; i++)
        xs[i] = random_ancestor(g, y);
    y = without_weakness(y);
    Node *cotangent = chance(g->dice, 40) ? y : without_weakness(value_of_type(g, y->type));
    frit_vjp(&y, &cotangent, 1, xs, count, xs);
    if (was_refused(g))
        return NULL;
    for (int i = 1; i < count; i++)
        offer_value(g, xs[i]);
    if (xs[0] && chance(g->dice, 25))
        offer_value(g, step_gradient(g, xs[0]));
    return xs[0];
}

static Node *step_tangent(Generator *g, Node *y) {
    if (!node_is_inexact(y))
        return NULL;
    Node *x = random_ancestor(g, y);
    Node *tangent = without_weakness(value_of_type(g, x->type));
    Node *change = NULL;
    frit_jvp(&x, &tangent, 1, &y, 1, &change);
    return was_refused(g) ? NULL : change;
}

/* Offers a value that a region has given, to steps that see what `like` holds. */
static void offer_stand_in(Generator *g, Node *stand_in, Node *like) {
    reference_assume(g->reference, stand_in, reference_value(g->reference, like));
    (void)VEC_PUSH(test_arena(), g->pool, stand_in);
}

/* The steps in it see the values of the first lane. */
static Node *step_vmap(Generator *g, Node *x) {
    int lanes = roll(g->dice, 1, 4);
    Node *parts[4] = {without_weakness(x)};
    if (node_rank(x) == FRIT_MAX_RANK)
        return NULL;
    for (int lane = 1; lane < lanes; lane++)
        parts[lane] = without_weakness(value_of_type(g, x->type));
    int axis = roll(g->dice, 0, node_rank(x));
    Node *value = frit_stack(parts, lanes, axis);
    int pool_count = g->pool.count;
    frit_region *map = frit_vmap_begin(g->graph, -1, &value, &axis, 1);
    offer_stand_in(g, value, parts[0]);
    g->repeats *= lanes;
    take_steps(g, roll(g->dice, 1, 3));
    g->repeats /= lanes;
    value = without_weakness(g->pool.items[g->pool.count - 1]);
    g->pool.count = pool_count;
    axis = roll(g->dice, 0, node_rank(value));
    frit_vmap_end(map, &value, &axis, 1);
    return was_refused(g) ? NULL : value;
}

static Node *step_custom_vjp(Generator *g, Node *x) {
    Node *argument = without_weakness(x);
    if (!node_is_inexact(argument))
        return NULL;
    frit_region *custom = frit_custom_vjp_begin(g->graph, &argument, 1);
    Node *y = build_binary(OP_ADD, argument, argument);
    Node *cotangent = NULL;
    frit_custom_vjp_backward(custom, &y, 1, &cotangent);
    int pool_count = g->pool.count;
    offer_stand_in(g, y, argument);
    offer_stand_in(g, cotangent, argument);
    take_steps(g, roll(g->dice, 0, 2));
    Node *gradient = without_weakness(replacement_for(g, cotangent));
    g->pool.count = pool_count;
    frit_custom_vjp_end(custom, &gradient, &y);
    return y;
}

Node *step_transform(Generator *g, Node *x) {
    enum { DEEPEST = 3 };
    static const Step steps[] = {step_gradient, step_gradient, step_gradient,  step_tangent,
                                 step_vmap,     step_vmap,     step_custom_vjp};
    bool is_deep = g->graph->scope && g->graph->scope->depth >= DEEPEST;
    return is_deep ? step_gradient(g, x) : ONE_OF(g->dice, steps)(g, x);
}
