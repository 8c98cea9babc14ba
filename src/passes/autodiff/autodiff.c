/* Forward mode, and reverse mode: linearise, then transpose.
 *
 * Ids are in topological order, so each phase is one sweep over a range of them. The linearised
 * nodes stay in the graph, but no gradient refers to them, so they are never compiled. */
#include "passes/autodiff/autodiff.h"

#include "ir/graph/adaptive.h"
#include "ir/graph/formula.h"
#include "passes/autodiff/support.h"

/* What is known about a node from the first input to the last output. */
typedef struct Primal {
    bool is_input;
    bool needed; /* an output depends on it through floats */
    Node *seed;  /* of an input: the tangent given, or in reverse mode a placeholder */
    Node *tangent;
    /* If set, what is differentiated in its place: a probed loop, or work on that loop's steps. */
    Node *twin;
} Primal;

/* What is known about a node that linearisation added. */
typedef struct Added {
    bool linear; /* it is, or depends on, a placeholder */
    Node *cotangent;
    VEC(LoopUse) uses; /* of a loop or a rule */
} Added;

typedef struct Sweep {
    const Pushforward *forward; /* in reverse mode, only its inputs and outputs are set */
    const Pullback *request;
    Graph *graph;
    Arena arena;
    Primal *primals;
    int first_primal;
    int primal_count;
    Added *added;
    int first_added;
    int added_count;
    Supports supports; /* of the derivatives that are computed: tangents, or else cotangents */
} Sweep;

/* NULL for a node outside the range, which is not between an input and an output. */
static Primal *primal_of(const Sweep *sweep, const Node *node) {
    int index = node->id - sweep->first_primal;
    return index >= 0 && index < sweep->primal_count ? &sweep->primals[index] : NULL;
}

static Node *tangent_of(const Sweep *sweep, const Node *node) {
    const Primal *primal = primal_of(sweep, node);
    return primal ? primal->tangent : NULL;
}

static Added *added_of(const Sweep *sweep, const Node *node) {
    return &sweep->added[node->id - sweep->first_added];
}

static bool is_linear(const Sweep *sweep, const Node *node) {
    return node->id >= sweep->first_added && added_of(sweep, node)->linear;
}

static void require_rule(Sweep *sweep, bool exists, const char *kind, Op op) {
    if (!exists)
        arena_escape(&sweep->arena,
                     fail(FRIT_ERROR_INTERNAL, "%s has no %s", op_table[op].name, kind));
    stop_if_failed(&sweep->arena, sweep->graph);
}

/* A node of its own, so that all that is built on it is new, and has a support. */
static Node *as_seed(Node *derivative) {
    return derivative ? build_unary(OP_VARIABLE, derivative) : NULL;
}

static void find_range(Sweep *sweep) {
    const Pushforward *request = sweep->forward;
    int first = sweep->graph->nodes.count;
    int end = 0;
    for (int i = 0; i < request->input_count; i++)
        if (request->inputs[i]->id < first)
            first = request->inputs[i]->id;
    for (int i = 0; i < request->output_count; i++)
        if (request->outputs[i]->id >= end)
            end = request->outputs[i]->id + 1;
    sweep->first_primal = first;
    sweep->primal_count = end > first ? end - first : 0;
    sweep->primals = NEW_ARRAY(&sweep->arena, Primal, sweep->primal_count);
    for (int i = 0; i < request->input_count; i++) {
        Primal *primal = primal_of(sweep, request->inputs[i]);
        if (primal && request->tangents)
            primal->seed = tangent_add(primal->seed, as_seed(request->tangents[i]));
        else if (primal)
            primal->is_input = true;
    }
}

static bool can_vary(const Node *node) {
    return dtype_is(node->type.dtype, KIND_FLOAT) || node->op == OP_LOOP;
}

bool derivative_flows(const Node *user, const Node *operand) {
    return user->op != OP_STOP_GRADIENT && can_vary(user) && can_vary(operand);
}

static void need(const Sweep *sweep, const Node *node) {
    Primal *primal = primal_of(sweep, node);
    if (primal && can_vary(node))
        primal->needed = true;
}

static void mark_needed(const Sweep *sweep) {
    for (int i = 0; i < sweep->forward->output_count; i++)
        need(sweep, sweep->forward->outputs[i]);
    for (int index = sweep->primal_count - 1; index >= 0; index--) {
        const Node *node = sweep->graph->nodes.items[sweep->first_primal + index];
        if (sweep->primals[index].needed && node->op != OP_STOP_GRADIENT)
            for (int i = 0; i < node->operand_count; i++)
                need(sweep, node->operands[i]);
    }
}

/* An adaptive loop's float results are the same, within its tolerance, whatever steps it takes.
 * Whatever reads the steps themselves, as a gradient's backward loop does, must follow the twin. */
static Node *twin_of(const Sweep *sweep, const Node *node) {
    const Primal *primal = primal_of(sweep, node);
    if (!primal || !primal->twin)
        return NULL;
    bool is_solution =
        node->op == OP_RESULT && can_vary(node) && is_adaptive_loop(node->operands[0]);
    return is_solution ? NULL : primal->twin;
}

static Node *follow_twins(Sweep *sweep, const Node *node) {
    bool follows = false;
    for (int i = 0; i < node->operand_count; i++)
        follows |= twin_of(sweep, node->operands[i]) != NULL;
    if (!follows || node->op == OP_CHECK || !node_is_in_scope(node))
        return NULL;
    Node **operands = NEW_ARRAY(&sweep->arena, Node *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) {
        Node *twin = twin_of(sweep, node->operands[i]);
        operands[i] = twin ? twin : node->operands[i];
    }
    return graph_clone(sweep->graph, node, operands);
}

/* In reverse mode a tangent is never computed, so no check may keep it alive. */
static Node *apply_rule(Sweep *sweep, Node *node, Node **tangents) {
    Graph *graph = sweep->graph;
    int effects = graph->effects.count;
    Node *tangent = derivative_rules[node->op](node, tangents);
    if (!sweep->request)
        return confine(&sweep->supports, tangent);
    graph->effects.count = effects;
    return tangent;
}

static Node *derive_adaptive_loop(Sweep *sweep, Primal *primal, Node *loop, Node **tangents) {
    bool is_forward = !sweep->request;
    primal->twin = probed_loop(loop, tangents, is_forward);
    stop_if_failed(&sweep->arena, sweep->graph);
    Node **padded = NEW_ARRAY(&sweep->arena, Node *, primal->twin->operand_count);
    for (int i = 0; i < loop->operand_count; i++)
        padded[i] = tangents[i];
    Node *tangent = apply_rule(sweep, primal->twin, padded);
    check_probed_loop(is_forward ? tangent : primal->twin);
    return tangent;
}

static Node *derive(Sweep *sweep, Primal *primal, Node *node) {
    Node **tangents = NEW_ARRAY(&sweep->arena, Node *, node->operand_count);
    bool varies = false;
    for (int i = 0; i < node->operand_count; i++) {
        tangents[i] = tangent_of(sweep, node->operands[i]);
        varies |= tangents[i] != NULL;
    }
    if (!varies)
        return NULL;
    require_rule(sweep, derivative_rules[node->op] != NULL, "derivative", node->op);
    node = primal->twin ? primal->twin : node;
    return is_adaptive_loop(node) ? derive_adaptive_loop(sweep, primal, node, tangents)
                                  : apply_rule(sweep, node, tangents);
}

static Location derivative_location(const Node *node) {
    Location location = node->location;
    if (!location.derivative_of)
        location.derivative_of =
            node->op == OP_COMPOSITE ? node->composite.rule->name : node_name(node);
    return location;
}

static void linearise(Sweep *sweep) {
    Graph *graph = sweep->graph;
    find_range(sweep);
    mark_needed(sweep);
    sweep->first_added = graph->nodes.count;
    for (int index = 0; index < sweep->primal_count; index++) {
        Primal *primal = &sweep->primals[index];
        Node *node = graph->nodes.items[sweep->first_primal + index];
        graph->location = derivative_location(node);
        primal->twin = follow_twins(sweep, node);
        if (!primal->needed)
            continue;
        if (primal->is_input)
            primal->seed = as_seed(zeros_like(node));
        /* An input may itself depend on another input. */
        primal->tangent = tangent_add(primal->seed, derive(sweep, primal, node));
        stop_if_failed(&sweep->arena, sweep->graph);
    }
    sweep->added_count = graph->nodes.count - sweep->first_added;
}

static void mark_linear(Sweep *sweep) {
    sweep->added = NEW_ARRAY(&sweep->arena, Added, sweep->added_count);
    for (int index = 0; index < sweep->primal_count; index++)
        if (sweep->primals[index].seed)
            added_of(sweep, sweep->primals[index].seed)->linear = true;
    for (int index = 0; index < sweep->added_count; index++) {
        const Node *node = sweep->graph->nodes.items[sweep->first_added + index];
        for (int i = 0; i < node->operand_count; i++)
            sweep->added[index].linear |= is_linear(sweep, node->operands[i]);
    }
}

static bool adds_to_zeros(const Node *node) {
    return node && node->op == OP_SCATTER && node->scatter.combine == OP_ADD &&
           is_zeros(node->operands[0]);
}

/* A gather's cotangent is added where it lands, so that it costs nothing for the rest of the array.
 */
static void accumulate(const Sweep *sweep, const Node *node, Node *cotangent) {
    Added *added = added_of(sweep, node);
    Node *sparse = adds_to_zeros(cotangent) ? cotangent : added->cotangent;
    Node *base = sparse == cotangent ? added->cotangent : cotangent;
    if (base && adds_to_zeros(sparse))
        added->cotangent = build_scatter(OP_ADD, base, sparse->operands[1], sparse->operands + 2,
                                         sparse->operand_count - 2);
    else
        added->cotangent = tangent_add(added->cotangent, cotangent);
}

static void transpose_node(Sweep *sweep, const Node *node) {
    const Added *added = added_of(sweep, node);
    if (node->op == OP_RESULT || node->op == OP_HISTORY || node->op == OP_CUSTOM) {
        const Node *whole = node->operands[node->operand_count - 1];
        (void)VEC_PUSH(&sweep->arena, added_of(sweep, whole)->uses,
                       (LoopUse){node, added->cotangent});
        return;
    }
    bool *linear = NEW_ARRAY(&sweep->arena, bool, node->operand_count);
    Node **shares = NEW_ARRAY(&sweep->arena, Node *, node->operand_count);
    bool is_placeholder = true;
    for (int i = 0; i < node->operand_count; i++) {
        linear[i] = is_linear(sweep, node->operands[i]);
        is_placeholder &= !linear[i];
    }
    if (is_placeholder)
        return;
    for (int i = 0; node->op == OP_LOOP && i < node->operand_count; i++) {
        if (linear[i]) {
            shares[i] = added_of(sweep, node->operands[i])->cotangent;
            added_of(sweep, node->operands[i])->cotangent = NULL;
        }
    }
    sweep->graph->location = node->location;
    require_rule(sweep, transpose_rules[node->op] != NULL, "transpose", node->op);
    transpose_rules[node->op](&(Transposition){node, added->cotangent, added->uses.items,
                                               added->uses.count, linear, shares});
    for (int i = 0; i < node->operand_count; i++)
        if (linear[i])
            accumulate(sweep, node->operands[i], confine(&sweep->supports, shares[i]));
}

static void transpose(Sweep *sweep) {
    const Pullback *request = sweep->request;
    sweep->supports = (Supports){&sweep->arena, sweep->graph->nodes.count, {0}};
    for (int i = 0; i < request->output_count; i++) {
        const Node *tangent = tangent_of(sweep, request->outputs[i]);
        if (tangent && is_linear(sweep, tangent))
            accumulate(sweep, tangent, as_seed(request->cotangents[i]));
    }
    for (int index = sweep->added_count - 1; index >= 0; index--)
        if (sweep->added[index].cotangent || sweep->added[index].uses.count)
            transpose_node(sweep, sweep->graph->nodes.items[sweep->first_added + index]);
}

static void collect_gradients(const Sweep *sweep) {
    const Pullback *request = sweep->request;
    for (int i = 0; i < request->input_count; i++) {
        const Primal *primal = primal_of(sweep, request->inputs[i]);
        Node *gradient = NULL;
        if (primal && primal->seed)
            gradient = added_of(sweep, primal->seed)->cotangent;
        request->gradients[i] = gradient ? gradient : zeros_like(request->inputs[i]);
    }
}

static void reverse(void *context) {
    Sweep *sweep = context;
    linearise(sweep);
    mark_linear(sweep);
    transpose(sweep);
    collect_gradients(sweep);
}

static void forward(void *context) {
    Sweep *sweep = context;
    sweep->supports = (Supports){&sweep->arena, sweep->graph->nodes.count, {0}};
    linearise(sweep);
    for (int i = 0; i < sweep->forward->output_count; i++)
        sweep->forward->changes[i] = tangent_of(sweep, sweep->forward->outputs[i]);
}

static void run(void (*work)(void *context), const Pushforward *ends, const Pullback *request) {
    Graph *graph = ends->graph;
    Location location = graph->location;
    Sweep sweep = {.forward = ends, .request = request, .graph = graph};
    if (arena_run(&sweep.arena, work, &sweep))
        graph_adopt_failure(graph);
    graph->location = location;
    arena_free(&sweep.arena);
}

void push_forward(const Pushforward *request) {
    run(forward, request, NULL);
}

void pull_back(const Pullback *request) {
    Pushforward ends = {.graph = request->graph,
                        .inputs = request->inputs,
                        .input_count = request->input_count,
                        .outputs = request->outputs,
                        .output_count = request->output_count};
    run(reverse, &ends, request);
}
