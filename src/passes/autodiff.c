/* Reverse mode: linearise, then transpose.
 *
 * Ids are in topological order, so each phase is one sweep over a range of them. The linearised
 * nodes stay in the graph, but no gradient refers to them, so they are never compiled. */
#include "passes/autodiff.h"

#include "ir/formula.h"

/* What is known about a node from the first input to the last output. */
typedef struct Primal {
    bool is_input;
    bool needed; /* an output depends on it through floats */
    Node *placeholder;
    Node *tangent;
} Primal;

/* What is known about a node that linearisation added. */
typedef struct Added {
    bool linear; /* it is, or depends on, a placeholder */
    Node *cotangent;
} Added;

typedef struct Reversal {
    const Pullback *request;
    Graph *graph;
    Arena arena;
    Primal *primals;
    int first_primal;
    int primal_count;
    Added *added;
    int first_added;
    int added_count;
} Reversal;

/* NULL for a node outside the range, which is not between an input and an output. */
static Primal *primal_of(const Reversal *reversal, const Node *node) {
    int index = node->id - reversal->first_primal;
    return index >= 0 && index < reversal->primal_count ? &reversal->primals[index] : NULL;
}

static Node *tangent_of(const Reversal *reversal, const Node *node) {
    const Primal *primal = primal_of(reversal, node);
    return primal ? primal->tangent : NULL;
}

static Added *added_of(const Reversal *reversal, const Node *node) {
    return &reversal->added[node->id - reversal->first_added];
}

static bool is_linear(const Reversal *reversal, const Node *node) {
    return node->id >= reversal->first_added && added_of(reversal, node)->linear;
}

static void stop_if_failed(Reversal *reversal) {
    if (reversal->graph->status)
        arena_escape(&reversal->arena, frit_graph_status(reversal->graph));
}

static void require_rule(Reversal *reversal, bool exists, const char *kind, Op op) {
    if (!exists)
        graph_fail(reversal->graph, FRIT_ERROR_INTERNAL, "%s has no %s", op_table[op].name, kind);
    stop_if_failed(reversal);
}

static void find_range(Reversal *reversal) {
    const Pullback *request = reversal->request;
    int first = reversal->graph->nodes.count;
    int end = 0;
    for (int i = 0; i < request->input_count; i++)
        if (request->inputs[i]->id < first)
            first = request->inputs[i]->id;
    for (int i = 0; i < request->output_count; i++)
        if (request->outputs[i]->id >= end)
            end = request->outputs[i]->id + 1;
    reversal->first_primal = first;
    reversal->primal_count = end > first ? end - first : 0;
    reversal->primals = NEW_ARRAY(&reversal->arena, Primal, reversal->primal_count);
    for (int i = 0; i < request->input_count; i++)
        if (request->inputs[i]->id < end)
            primal_of(reversal, request->inputs[i])->is_input = true;
}

static void need(const Reversal *reversal, const Node *node) {
    Primal *primal = primal_of(reversal, node);
    if (primal && dtype_is(node->type.dtype, KIND_FLOAT))
        primal->needed = true;
}

static void mark_needed(const Reversal *reversal) {
    for (int i = 0; i < reversal->request->output_count; i++)
        need(reversal, reversal->request->outputs[i]);
    for (int index = reversal->primal_count - 1; index >= 0; index--) {
        const Node *node = reversal->graph->nodes.items[reversal->first_primal + index];
        if (reversal->primals[index].needed && node->op != OP_STOP_GRADIENT)
            for (int i = 0; i < node->operand_count; i++)
                need(reversal, node->operands[i]);
    }
}

static Node *derive(Reversal *reversal, Node *node) {
    Node **tangents = NEW_ARRAY(&reversal->arena, Node *, node->operand_count);
    bool varies = false;
    for (int i = 0; i < node->operand_count; i++) {
        tangents[i] = tangent_of(reversal, node->operands[i]);
        varies |= tangents[i] != NULL;
    }
    if (!varies)
        return NULL;
    require_rule(reversal, derivative_rules[node->op] != NULL, "derivative", node->op);
    return derivative_rules[node->op](node, tangents);
}

static void linearise(Reversal *reversal) {
    Graph *graph = reversal->graph;
    reversal->first_added = graph->nodes.count;
    for (int index = 0; index < reversal->primal_count; index++) {
        Primal *primal = &reversal->primals[index];
        Node *node = graph->nodes.items[reversal->first_primal + index];
        if (!primal->needed)
            continue;
        graph->location = node->location;
        if (primal->is_input)
            primal->placeholder = build_unary(OP_VARIABLE, zeros_like(node));
        /* An input may itself depend on another input. */
        primal->tangent = tangent_add(primal->placeholder, derive(reversal, node));
        stop_if_failed(reversal);
    }
    reversal->added_count = graph->nodes.count - reversal->first_added;
}

static void mark_linear(Reversal *reversal) {
    reversal->added = NEW_ARRAY(&reversal->arena, Added, reversal->added_count);
    for (int index = 0; index < reversal->primal_count; index++)
        if (reversal->primals[index].placeholder)
            added_of(reversal, reversal->primals[index].placeholder)->linear = true;
    for (int index = 0; index < reversal->added_count; index++) {
        const Node *node = reversal->graph->nodes.items[reversal->first_added + index];
        for (int i = 0; i < node->operand_count; i++)
            reversal->added[index].linear |= is_linear(reversal, node->operands[i]);
    }
}

static void accumulate(const Reversal *reversal, const Node *node, Node *cotangent) {
    Added *added = added_of(reversal, node);
    added->cotangent = tangent_add(added->cotangent, cotangent);
}

static void transpose_node(Reversal *reversal, const Node *node, Node *cotangent) {
    bool *linear = NEW_ARRAY(&reversal->arena, bool, node->operand_count);
    Node **shares = NEW_ARRAY(&reversal->arena, Node *, node->operand_count);
    bool is_placeholder = true;
    for (int i = 0; i < node->operand_count; i++) {
        linear[i] = is_linear(reversal, node->operands[i]);
        is_placeholder &= !linear[i];
    }
    if (is_placeholder)
        return;
    reversal->graph->location = node->location;
    require_rule(reversal, transpose_rules[node->op] != NULL, "transpose", node->op);
    transpose_rules[node->op](&(Transposition){node, cotangent, linear, shares});
    for (int i = 0; i < node->operand_count; i++)
        if (linear[i])
            accumulate(reversal, node->operands[i], shares[i]);
}

static void transpose(Reversal *reversal) {
    const Pullback *request = reversal->request;
    for (int i = 0; i < request->output_count; i++) {
        const Node *tangent = tangent_of(reversal, request->outputs[i]);
        if (tangent)
            accumulate(reversal, tangent, request->cotangents[i]);
    }
    for (int index = reversal->added_count - 1; index >= 0; index--)
        if (reversal->added[index].cotangent)
            transpose_node(reversal, reversal->graph->nodes.items[reversal->first_added + index],
                           reversal->added[index].cotangent);
}

static void collect_gradients(const Reversal *reversal) {
    const Pullback *request = reversal->request;
    for (int i = 0; i < request->input_count; i++) {
        const Primal *primal = primal_of(reversal, request->inputs[i]);
        Node *gradient = NULL;
        if (primal && primal->placeholder)
            gradient = added_of(reversal, primal->placeholder)->cotangent;
        request->gradients[i] = gradient ? gradient : zeros_like(request->inputs[i]);
    }
}

static void reverse(void *context) {
    Reversal *reversal = context;
    find_range(reversal);
    mark_needed(reversal);
    linearise(reversal);
    mark_linear(reversal);
    transpose(reversal);
    collect_gradients(reversal);
}

void pull_back(const Pullback *request) {
    Graph *graph = request->graph;
    Location location = graph->location;
    Reversal reversal = {.request = request, .graph = graph};
    if (arena_run(&reversal.arena, reverse, &reversal))
        graph_adopt_failure(graph);
    graph->location = location;
    arena_free(&reversal.arena);
}
