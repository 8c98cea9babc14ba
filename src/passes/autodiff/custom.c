/* Differentiating through a custom gradient (ir/graph/custom.h). Linearisation leaves an opaque
 * linear node, the tangent of the rule, which cannot be evaluated. Transposing that node inlines
 * the user's backward graph. */
#include "ir/graph/custom.h"
#include "ir/graph/formula.h"
#include "ir/graph/region.h"
#include "passes/autodiff/autodiff.h"
#include "passes/liveness.h"

Node *derive_rule(Node *node, Node **tangents) {
    if (is_rule_tangent(node))
        return NULL;
    RuleParts parts = rule_parts(node);
    bool varies = false;
    for (int i = parts.arguments; i < parts.results; i++) {
        varies |= tangents[i] != NULL;
        if (!tangents[i])
            tangents[i] = zeros_like(node->operands[i]);
    }
    tangents[parts.results] = node;
    return varies ? build_rule(node->graph, NULL, 0, tangents, parts.results + 1) : NULL;
}

/* The zeros only give the tangent its type. The barrier stops anything from folding them. */
Node *derive_custom(Node *node, Node **tangents) {
    if (!tangents[1])
        return NULL;
    return build_custom(build_unary(OP_BARRIER, zeros_like(node)), tangents[1],
                        node->custom.result);
}

/* The backward graph is given each result as a `custom` node again, so that a second derivative
 * through it uses the custom gradient too. */
void transpose_rule(const Transposition *step) {
    Node *rule = rule_of_tangent(step->node);
    const Graph *body = rule->rule.body;
    RuleParts parts = rule_parts(rule);
    int result_count = rule->rule.result_count;
    for (int i = parts.closure; i < parts.results; i++)
        if (step->linear[i])
            graph_fail(rule->graph, FRIT_ERROR_UNSUPPORTED,
                       "custom_vjp: the function closes over a %s that is being differentiated by; "
                       "pass it as an argument, and give its gradient",
                       type_text(&step->node->operands[i]->type).chars);
    stop_if_failed(step->arena, rule->graph);

    Node **inputs = NEW_ARRAY(step->arena, Node *, body->inputs.count);
    for (int i = 0; i < step->use_count; i++) {
        Node **cotangent = &inputs[step->uses[i].node->custom.result];
        *cotangent = tangent_add(*cotangent, step->uses[i].cotangent);
    }
    for (int i = 0; i < rule->operand_count - parts.results; i++) {
        Node *operand = rule->operands[parts.results + i];
        inputs[result_count + i] = i < result_count ? build_custom(operand, rule, i) : operand;
        if (i < result_count && !inputs[i])
            inputs[i] = zeros_like(operand);
    }
    Node **copies = graph_inline(step->arena, rule->graph, body, inputs);
    for (int i = 0; i < body->outputs.count; i++)
        step->shares[parts.arguments + i] = copies[body->outputs.items[i]->id];
}

static const Node *find_rule_tangent(const Graph *graph, const Liveness *liveness) {
    VEC_EACH (entry, graph->nodes) {
        const Node *node = *entry;
        if (!liveness->live[node->id])
            continue;
        if (node->op == OP_LOOP)
            node = find_rule_tangent(node->loop.body, liveness->bodies[node->id]);
        if (node && is_rule_tangent(node))
            return node;
    }
    return NULL;
}

typedef struct TangentSearch {
    Arena arena;
    Graph part; /* the graph's nodes, with the tangents as outputs */
    Graph *graph;
} TangentSearch;

static void search(void *context) {
    TangentSearch *s = context;
    const Node *found = find_rule_tangent(&s->part, find_liveness(&s->arena, &s->part));
    if (!found)
        return;
    s->graph->location = found->location;
    graph_fail(s->graph, FRIT_ERROR_UNSUPPORTED,
               "jvp: a custom_vjp function has no forward-mode derivative; use grad or vjp");
}

void refuse_custom_tangents(Graph *graph, Node **tangents, int count) {
    TangentSearch s = {.part = {.nodes = graph->nodes, .outputs = {tangents, count, count}},
                       .graph = graph};
    graph_run(graph, &s.arena, search, &s);
}
