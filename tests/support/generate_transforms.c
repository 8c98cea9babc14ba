/* The generator's transforms, which it applies to whatever it has made so far. */
#include "support/generator.h"

#include <frit/frit.h>
#include <string.h>

enum { MOST_VARIABLES = 3 };

static bool is_float(const Node *x) {
    return dtype_is(x->type.dtype, KIND_FLOAT);
}

/* A float that `y` is made from, most often one from far back; or else `y`. */
static Node *random_ancestor(Generator *g, Node *y) {
    Node *node = y;
    for (int tries = 0; tries < 40 && node->operand_count; tries++) {
        Node *operand = node->operands[roll(g->dice, 0, node->operand_count - 1)];
        if (operand->op != OP_LOOP && !is_float(operand))
            continue;
        node = operand;
        y = node->op == OP_LOOP ? y : node;
        if (node == y && chance(g->dice, 10))
            break;
    }
    return y;
}

/* A loop with no bound has no gradient. Any other error stays, and fails the test. */
static bool was_refused(Generator *g) {
    return g->graph->status && !g->bounds_loops && strstr(g->graph->error, "needs a bound") &&
           frit_graph_take_error(g->graph);
}

Node *step_gradient(Generator *g, Node *y) {
    if (!is_float(y))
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
