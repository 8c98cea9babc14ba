/* Forward mode, and reverse mode: linearise, then transpose.
 *
 * Ids are in topological order, so each phase is one walk over a range of them. The linearised
 * nodes stay in the graph, but no gradient refers to them, so they are never compiled. */
#include "passes/autodiff/autodiff.h"

#include "ir/graph/adaptive.h"
#include "ir/graph/custom.h"
#include "ir/graph/formula.h"
#include "ir/graph/region.h"

/* What is known about a node from the first input to the last output. */
typedef struct Primal {
    bool is_input;
    bool needed; /* an output depends on it through floats */
    Node *seed;  /* of an input: the tangent given, or in reverse mode a placeholder */
    Node *tangent;
    Node **changes; /* of a forward rule, in forward mode: the tangent of each result */
    /* If set, the node that is differentiated in its place: the probed copy of an adaptive loop
     * (adaptive.c), or a copy of work that reads such a loop's steps. */
    Node *twin;
} Primal;

/* What is known about a node that linearisation added. */
typedef struct Added {
    bool linear; /* it is, or depends on, a placeholder */
    Node *cotangent;
    VEC(LoopUse) uses; /* of a loop or a rule */
} Added;

typedef struct Autodiff {
    const Pushforward *forward; /* in reverse mode, only its inputs and outputs are set */
    const Pullback *reverse;    /* NULL in forward mode */
    Graph *graph;
    Arena arena;
    Primal *primals;
    int first_primal;
    int primal_count;
    Added *added;
    int first_added;
    int added_count;
    Supports supports; /* of the derivatives that are computed: tangents, or else cotangents */
} Autodiff;

/* NULL for a node outside the range, which is not between an input and an output. */
static Primal *primal_of(const Autodiff *ad, const Node *node) {
    int index = node->id - ad->first_primal;
    return index >= 0 && index < ad->primal_count ? &ad->primals[index] : NULL;
}

static Node *tangent_of(const Autodiff *ad, const Node *node) {
    const Primal *primal = primal_of(ad, node);
    return primal ? primal->tangent : NULL;
}

static Added *added_of(const Autodiff *ad, const Node *node) {
    return &ad->added[node->id - ad->first_added];
}

static bool is_linear(const Autodiff *ad, const Node *node) {
    return node->id >= ad->first_added && added_of(ad, node)->linear;
}

/* Wraps a given tangent or cotangent in a unique node. Hash-consing then cannot merge work on it
 * with an older node, which would be taken as not linear and have no support (support.c). */
static Node *as_seed(Node *derivative) {
    return build_unary(OP_VARIABLE, derivative);
}

static void find_range(Autodiff *ad) {
    const Pushforward *request = ad->forward;
    int first = ad->graph->nodes.count;
    int end = 0;
    for (int i = 0; i < request->input_count; i++)
        if (request->inputs[i]->id < first)
            first = request->inputs[i]->id;
    for (int i = 0; i < request->output_count; i++)
        if (request->outputs[i]->id >= end)
            end = request->outputs[i]->id + 1;
    ad->first_primal = first;
    ad->primal_count = end > first ? end - first : 0;
    ad->primals = NEW_ARRAY(&ad->arena, Primal, ad->primal_count);
    for (int i = 0; i < request->input_count; i++) {
        Primal *primal = primal_of(ad, request->inputs[i]);
        if (primal && request->tangents)
            primal->seed = tangent_add(primal->seed, as_seed(request->tangents[i]));
        else if (primal)
            primal->is_input = true;
    }
}

static bool can_vary(const Node *node) {
    return node_is_inexact(node) || node->op == OP_LOOP || node->op == OP_CALLBACK;
}

bool derivative_flows(const Node *user, const Node *operand) {
    return user->op != OP_STOP_GRADIENT && can_vary(user) && can_vary(operand);
}

static void need(const Autodiff *ad, const Node *node) {
    Primal *primal = primal_of(ad, node);
    if (primal && can_vary(node))
        primal->needed = true;
}

static void mark_needed(const Autodiff *ad) {
    for (int i = 0; i < ad->forward->output_count; i++)
        need(ad, ad->forward->outputs[i]);
    for (int index = ad->primal_count - 1; index >= 0; index--) {
        const Node *node = ad->graph->nodes.items[ad->first_primal + index];
        if (ad->primals[index].needed && node->op != OP_STOP_GRADIENT)
            for (int i = 0; i < node->operand_count; i++)
                need(ad, node->operands[i]);
    }
}

/* An adaptive loop's float results are the same, within its tolerance, whatever steps it takes.
 * Whatever reads the steps themselves, as a gradient's backward loop does, must follow the twin. */
static Node *twin_of(const Autodiff *ad, const Node *node) {
    const Primal *primal = primal_of(ad, node);
    if (!primal || !primal->twin)
        return NULL;
    bool is_solution =
        node->op == OP_RESULT && can_vary(node) && is_adaptive_loop(node->operands[0]);
    return is_solution ? NULL : primal->twin;
}

static Node *follow_twins(Autodiff *ad, const Node *node) {
    bool follows = false;
    for (int i = 0; i < node->operand_count; i++)
        follows |= twin_of(ad, node->operands[i]) != NULL;
    if (!follows || node->op == OP_CHECK || !node_is_in_scope(node))
        return NULL;
    Node **operands = NEW_ARRAY(&ad->arena, Node *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) {
        Node *twin = twin_of(ad, node->operands[i]);
        operands[i] = twin ? twin : node->operands[i];
    }
    return graph_clone(ad->graph, node, operands);
}

/* In reverse mode a tangent is never computed, so no check may keep it alive. */
static Node *apply_rule(Autodiff *ad, Node *node, Node **tangents) {
    Graph *graph = ad->graph;
    int effects = graph->effects.count;
    Node *tangent = derivative_rule(node->op)(node, tangents);
    if (!ad->reverse)
        return confine(&ad->supports, tangent);
    graph->effects.count = effects;
    return tangent;
}

static Node *derive_adaptive_loop(Autodiff *ad, Primal *primal, Node *loop, Node **tangents) {
    bool is_forward = !ad->reverse;
    primal->twin = probed_loop(loop, tangents, is_forward);
    stop_if_failed(&ad->arena, ad->graph);
    Node **padded = NEW_ARRAY(&ad->arena, Node *, primal->twin->operand_count);
    for (int i = 0; i < loop->operand_count; i++)
        padded[i] = tangents[i];
    Node *tangent = apply_rule(ad, primal->twin, padded);
    check_probed_loop(is_forward ? tangent : primal->twin);
    return tangent;
}

static Node *derive(Autodiff *ad, Primal *primal, Node *node) {
    const Primal *rule = node->op == OP_CUSTOM ? primal_of(ad, node->operands[1]) : NULL;
    if (rule && rule->changes)
        return rule->changes[node->custom.result];
    Node **tangents = NEW_ARRAY(&ad->arena, Node *, node->operand_count);
    bool varies = false;
    for (int i = 0; i < node->operand_count; i++) {
        tangents[i] = tangent_of(ad, node->operands[i]);
        varies |= tangents[i] != NULL;
    }
    if (!varies)
        return NULL;
    stop_if_failed(&ad->arena, ad->graph);
    node = primal->twin ? primal->twin : node;
    if (is_forward_rule(node) && !ad->reverse) {
        primal->changes = apply_forward_rule(&ad->arena, node, tangents);
        return NULL;
    }
    return is_adaptive_loop(node) ? derive_adaptive_loop(ad, primal, node, tangents)
                                  : apply_rule(ad, node, tangents);
}

static Location derivative_location(const Node *node) {
    Location location = node->location;
    if (!location.derivative_of)
        location.derivative_of =
            node->op == OP_COMPOSITE ? node->composite.rule->name : node_name(node);
    return location;
}

static void linearise(Autodiff *ad) {
    Graph *graph = ad->graph;
    find_range(ad);
    mark_needed(ad);
    ad->first_added = graph->nodes.count;
    for (int index = 0; index < ad->primal_count; index++) {
        Primal *primal = &ad->primals[index];
        Node *node = graph->nodes.items[ad->first_primal + index];
        graph->location = derivative_location(node);
        primal->twin = follow_twins(ad, node);
        if (!primal->needed)
            continue;
        if (primal->is_input)
            primal->seed = as_seed(zeros_like(node));
        /* An input may itself depend on another input. */
        primal->tangent = tangent_add(primal->seed, derive(ad, primal, node));
        stop_if_failed(&ad->arena, ad->graph);
    }
    ad->added_count = graph->nodes.count - ad->first_added;
}

static void mark_linear(Autodiff *ad) {
    ad->added = NEW_ARRAY(&ad->arena, Added, ad->added_count);
    for (int index = 0; index < ad->primal_count; index++)
        if (ad->primals[index].seed)
            added_of(ad, ad->primals[index].seed)->linear = true;
    for (int index = 0; index < ad->added_count; index++) {
        const Node *node = ad->graph->nodes.items[ad->first_added + index];
        for (int i = 0; i < node->operand_count; i++)
            ad->added[index].linear |= is_linear(ad, node->operands[i]);
    }
}

static void accumulate(const Autodiff *ad, const Node *node, Node *cotangent) {
    Added *added = added_of(ad, node);
    added->cotangent = cotangent_add(added->cotangent, cotangent);
}

static void transpose_node(Autodiff *ad, const Node *node) {
    const Added *added = added_of(ad, node);
    if (node->op == OP_RESULT || node->op == OP_HISTORY || node->op == OP_CUSTOM) {
        const Node *whole = node->operands[node->operand_count - 1];
        (void)VEC_PUSH(&ad->arena, added_of(ad, whole)->uses, (LoopUse){node, added->cotangent});
        return;
    }
    bool *linear = NEW_ARRAY(&ad->arena, bool, node->operand_count);
    Node **shares = NEW_ARRAY(&ad->arena, Node *, node->operand_count);
    bool is_placeholder = true;
    for (int i = 0; i < node->operand_count; i++) {
        linear[i] = is_linear(ad, node->operands[i]);
        is_placeholder &= !linear[i];
    }
    if (is_placeholder)
        return;
    for (int i = 0; node->op == OP_LOOP && i < node->operand_count; i++) {
        if (linear[i]) {
            shares[i] = added_of(ad, node->operands[i])->cotangent;
            added_of(ad, node->operands[i])->cotangent = NULL;
        }
    }
    ad->graph->location = node->location;
    stop_if_failed(&ad->arena, ad->graph);
    find_shares(&(Transposition){&ad->arena, node, added->cotangent, added->uses.items,
                                 added->uses.count, linear, shares});
    for (int i = 0; i < node->operand_count; i++)
        if (linear[i])
            accumulate(ad, node->operands[i], confine(&ad->supports, shares[i]));
}

static void transpose(Autodiff *ad) {
    const Pullback *request = ad->reverse;
    ad->supports = (Supports){&ad->arena, ad->graph->nodes.count, {0}};
    for (int i = 0; i < request->output_count; i++) {
        const Node *tangent = tangent_of(ad, request->outputs[i]);
        if (tangent && is_linear(ad, tangent))
            accumulate(ad, tangent, as_seed(request->cotangents[i]));
    }
    for (int index = ad->added_count - 1; index >= 0; index--)
        if (ad->added[index].cotangent || ad->added[index].uses.count)
            transpose_node(ad, ad->graph->nodes.items[ad->first_added + index]);
}

static void collect_gradients(Autodiff *ad) {
    const Pullback *request = ad->reverse;
    for (int i = 0; i < request->input_count; i++) {
        const Primal *primal = primal_of(ad, request->inputs[i]);
        Node *gradient = primal && primal->seed ? added_of(ad, primal->seed)->cotangent : NULL;
        if (request->masks && gradient)
            request->masks[i] = support_mask(&ad->supports, gradient);
        request->gradients[i] = gradient ? gradient : zeros_like(request->inputs[i]);
    }
}

static void reverse(void *context) {
    Autodiff *ad = context;
    linearise(ad);
    mark_linear(ad);
    transpose(ad);
    collect_gradients(ad);
}

static void forward(void *context) {
    Autodiff *ad = context;
    ad->supports = (Supports){&ad->arena, ad->graph->nodes.count, {0}};
    linearise(ad);
    for (int i = 0; i < ad->forward->output_count; i++)
        ad->forward->changes[i] = tangent_of(ad, ad->forward->outputs[i]);
}

void push_forward(const Pushforward *request) {
    Autodiff ad = {.forward = request, .graph = request->graph};
    graph_run(ad.graph, &ad.arena, forward, &ad);
}

void pull_back(const Pullback *request) {
    Pushforward ends = {.inputs = request->inputs,
                        .input_count = request->input_count,
                        .outputs = request->outputs,
                        .output_count = request->output_count};
    Autodiff ad = {.forward = &ends, .reverse = request, .graph = request->graph};
    graph_run(ad.graph, &ad.arena, reverse, &ad);
}
