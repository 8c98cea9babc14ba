/* Differentiating through a custom rule (ir/graph/custom.h). Linearisation leaves an opaque linear
 * node, the tangent of the rule, which cannot be evaluated. Transposing that node inlines a
 * backward rule's body, or takes the gradient of a forward rule's: that of a linear function is its
 * transpose. Forward mode inlines a forward rule's body in that node's place. */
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
    return varies ? build_rule(node->graph, NULL, 0, 0, tangents, parts.results + 1) : NULL;
}

/* The zeros only give the tangent its type. The barrier stops anything from folding them. */
Node *derive_custom(Node *node, Node **tangents) {
    if (!tangents[1])
        return NULL;
    return build_custom(build_unary(OP_BARRIER, zeros_like(node)), tangents[1],
                        node->custom.result);
}

static void refuse_closure(Arena *arena, const Node *rule, const Node *operand) {
    graph_fail(rule->graph, FRIT_ERROR_UNSUPPORTED,
               "%s: the function closes over a %s that is being differentiated by; pass it as an "
               "argument, and give its %s",
               is_forward_rule(rule) ? "custom_jvp" : "custom_vjp", type_text(&operand->type).chars,
               is_forward_rule(rule) ? "derivative" : "gradient");
    stop_if_failed(arena, rule->graph);
}

/* Returns the body's outputs. A seed may be NULL. The body is given each result as a `custom` node
 * again, so that a second derivative through it uses the rule too. */
static Node **inline_body(Arena *arena, Node *rule, Node *const *seeds) {
    const Graph *body = rule->rule.body;
    Node **inputs = NEW_ARRAY(arena, Node *, body->inputs.count);
    for (int i = 0; i < body->inputs.count; i++) {
        Node *model = rule->operands[rule_input_model(rule, i)];
        int result = i - rule_seed_count(rule);
        if (result < 0)
            inputs[i] = seeds[i] ? seeds[i] : zeros_like(model);
        else
            inputs[i] =
                result < rule->rule.result_count ? build_custom(model, rule, result) : model;
    }
    Node **copies = graph_inline(arena, rule->graph, body, inputs);
    stop_if_failed(arena, rule->graph);
    Node **outputs = NEW_ARRAY(arena, Node *, body->outputs.count);
    for (int i = 0; i < body->outputs.count; i++)
        outputs[i] = copies[body->outputs.items[i]->id];
    return outputs;
}

Node **apply_forward_rule(Arena *arena, Node *rule, Node *const *tangents) {
    RuleParts parts = rule_parts(rule);
    bool varies = false;
    for (int i = parts.arguments; i < parts.results; i++) {
        if (tangents[i] && i >= parts.closure)
            refuse_closure(arena, rule, rule->operands[i]);
        varies |= tangents[i] != NULL;
    }
    return varies ? inline_body(arena, rule, tangents + parts.arguments) : NULL;
}

/* Stores the gradient of each argument. */
static void transpose_forward_rule(Arena *arena, Node *rule, Node *const *cotangents,
                                   Node **gradients) {
    Graph *graph = rule->graph;
    int count = rule->rule.tangent_count;
    const Node *nonlinear = find_nonlinear(arena, rule->rule.body, count);
    if (nonlinear) {
        graph->location = nonlinear->location;
        graph_fail(graph, FRIT_ERROR_VALUE,
                   "custom_jvp: a gradient needs a rule that is linear in its tangents, but this "
                   "one applies %s to them",
                   node_name(nonlinear));
    }
    Node **seeds = NEW_ARRAY(arena, Node *, count);
    for (int i = 0; i < count; i++)
        seeds[i] = build_unary(OP_VARIABLE, zeros_like(rule->operands[rule_input_model(rule, i)]));
    Node **changes = inline_body(arena, rule, seeds);
    NodeVec used = {0};
    NodeVec weights = {0};
    for (int i = 0; i < rule->rule.result_count; i++) {
        if (cotangents[i]) {
            (void)VEC_PUSH(arena, used, changes[i]);
            (void)VEC_PUSH(arena, weights, cotangents[i]);
        }
    }
    pull_back(
        &(Pullback){graph, used.items, weights.items, used.count, seeds, count, gradients, NULL});
}

void transpose_rule(const Transposition *step) {
    Node *rule = rule_of_tangent(step->node);
    RuleParts parts = rule_parts(rule);
    for (int i = parts.closure; i < parts.results; i++)
        if (step->linear[i])
            refuse_closure(step->arena, rule, rule->operands[i]);

    Node **cotangents = NEW_ARRAY(step->arena, Node *, rule->rule.result_count);
    for (int i = 0; i < step->use_count; i++) {
        Node **cotangent = &cotangents[step->uses[i].node->custom.result];
        *cotangent = tangent_add(*cotangent, step->uses[i].cotangent);
    }
    if (is_forward_rule(rule)) {
        transpose_forward_rule(step->arena, rule, cotangents, step->shares + parts.arguments);
        return;
    }
    Node **gradients = inline_body(step->arena, rule, cotangents);
    for (int i = parts.arguments; i < parts.closure; i++)
        step->shares[i] = gradients[i - parts.arguments];
}

static const Node *find_rule_tangent(const Graph *graph, const Liveness *liveness) {
    VEC_EACH (entry, graph->nodes) {
        const Node *node = *entry;
        if (!liveness->live[node->id])
            continue;
        if (node->op == OP_LOOP)
            node = find_rule_tangent(node->loop.body, liveness->bodies[node->id]);
        if (node && (is_rule_tangent(node) || node->op == OP_UNDERIVED))
            return node;
    }
    return NULL;
}

void refuse_underived(Graph *graph) {
    graph_fail(graph, FRIT_ERROR_UNSUPPORTED,
               "pure_callback has no derivative: give it one with custom_jvp or custom_vjp, or "
               "use stop_gradient");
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
    if (found->op == OP_UNDERIVED)
        refuse_underived(s->graph);
    graph_fail(
        s->graph, FRIT_ERROR_UNSUPPORTED,
        "jvp: a custom_vjp function has no forward-mode derivative; use grad or vjp. Nor can "
        "a custom_jvp function from a graph file be differentiated more than twice");
}

void refuse_custom_tangents(Graph *graph, Node **tangents, int count) {
    TangentSearch s = {.part = {.nodes = graph->nodes, .outputs = {tangents, count, count}},
                       .graph = graph};
    graph_run(graph, &s.arena, search, &s);
}
