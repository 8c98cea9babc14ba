/* Error control for the derivatives of an adaptive loop (ir/graph/adaptive.h), by a probe.
 *
 * The loop is copied with one tangent beside its values, and each step_error also measures the
 * error of that tangent. The copy is differentiated in the loop's place, so the derivatives are
 * those of steps that suit them, while the values stay those of the original.
 *
 * In forward mode the probe is the tangent that was asked for. In reverse mode it is pseudo-random,
 * and so has a part along every direction. The copy is adaptive too: a second derivative adds a
 * probe of the probe. */
#include "ir/graph/adaptive.h"
#include "ir/graph/formula.h"
#include "ir/graph/layout.h"
#include "ir/graph/region.h"
#include "passes/autodiff/autodiff.h"

typedef struct Probing {
    Arena arena;
    Graph *graph;
    const Node *loop;
    const Graph *body;
    Node *const *tangents;
    bool follows_tangents;
    Node **copies, **probes; /* by id in the body */
    Node *probed;
} Probing;

/* Hashes each element's position, by the finaliser of MurmurHash3, to a number of either sign whose
 * size is from 1/2 to 3/2. None is near zero, so that no element goes unprobed. */
static Node *noise_like(Node *like, int salt) {
    if (node_is_complex(like)) {
        Node *re = noise_like(real_part(like), salt);
        return re ? build_complex(re, noise_like(re, salt + MAX_NODES)) : NULL;
    }
    Type type = {FRIT_UINT32, like->type.shape};
    Node *bits = flat_positions(like->graph, type, all_axes(node_rank(like)));
    bits = offset_by(bits, (uint32_t)salt * 0x9E3779B9U);
    static const double factors[] = {0x85EBCA6BU, 0xC2B2AE35U};
    for (int round = 0; round < 2; round++) {
        Node *high = build_binary(OP_SHR, bits, build_like(bits, round ? 13 : 16));
        bits = scale(build_binary(OP_XOR, bits, high), factors[round]);
    }
    Node *uniform = scale(build_cast(build_bitcast(bits, FRIT_INT32), like->type.dtype), 0x1p-31);
    return add(uniform, build_binary(OP_COPYSIGN, build_like(uniform, 0.5), uniform));
}

/* The larger of a float64 scalar and the sizes of the elements of `x`. */
static Node *with_largest(Node *size, Node *x) {
    return larger(size, build_cast(reduce_all(OP_MAX, absolute(x)), FRIT_FLOAT64));
}

/* By position, how much each element of the operands with a `first` tangent changes the first
 * step's drifts, which are summed with pseudo-random weights. */
static Node **influences(Probing *p, Node *const *first) {
    int count = p->loop->operand_count;
    Node **inputs = NEW_ARRAY(&p->arena, Node *, count);
    NodeVec variables = {0};
    for (int k = 0; k < count; k++) {
        Node *operand = k == LOOP_COUNTER ? zeros_like(p->loop->operands[k]) : p->loop->operands[k];
        inputs[k] = first[k] ? build_unary(OP_VARIABLE, operand) : operand;
        if (first[k])
            (void)VEC_PUSH(&p->arena, variables, inputs[k]);
    }
    Node **copies = graph_inline(&p->arena, p->graph, p->body, inputs);
    NodeVec drifts = {0};
    NodeVec weights = {0};
    VEC_EACH (node, p->body->nodes) {
        Node *marker = is_step_error(*node) ? copies[(*node)->id] : NULL;
        if (marker) {
            (void)VEC_PUSH(&p->arena, drifts, marker->operands[ERROR_DRIFT]);
            (void)VEC_PUSH(&p->arena, weights, noise_like(marker, -drifts.count));
        }
    }
    stop_if_failed(&p->arena, p->graph);
    pull_back(&(Pullback){p->graph, drifts.items, weights.items, drifts.count, variables.items,
                          variables.count, variables.items, NULL});
    for (int k = 0, i = 0; k < count; k++)
        inputs[k] = first[k] ? stop_gradient(variables.items[i++]) : NULL;
    return inputs;
}

/* Sets the first probes to noise, scaled down for each captured value that has a large influence.
 * The tolerance is relative to the whole probe, so in `1e6 * a + b * sin(30 * t)`, where a and b
 * are 0, the part from `a` would hide the error of the derivative by `b`. An influence counts as
 * large beside the state's own, which says how fast a disturbance decays, or beside HARMLESS. */
static void probe_by_noise(Probing *p, Node **first) {
    enum { HARMLESS = 16 };
    Node **influence = influences(p, first);
    Node *damping = build_like(build_scalar(p->graph, FRIT_FLOAT64, 0), HARMLESS);
    for (int k = 0; k < p->loop->operand_count; k++)
        if (first[k] && body_update(p->loop, k))
            damping = with_largest(damping, influence[k]);
    for (int k = 0; k < p->loop->operand_count; k++) {
        if (!p->tangents[k])
            continue;
        first[k] = noise_like(p->loop->operands[k], k);
        if (body_update(p->loop, k))
            continue;
        Node *excess = divide(absolute(influence[k]), spread_like(damping, real_part(first[k])));
        Node *is_excessive = both(less(ones_like(excess), excess), is_finite(excess));
        Node *damped = divide(first[k], build_cast(excess, frit_value_dtype(first[k])));
        first[k] = build_select(is_excessive, damped, first[k]);
    }
}

/* Tiny tangents are scaled up, so that they do not pass under `atol`. */
static void probe_by_tangents(const Probing *p, Node **first) {
    Node *size = build_scalar(p->graph, FRIT_FLOAT64, 0);
    for (int k = 0; k < p->loop->operand_count; k++)
        if (p->tangents[k])
            size = with_largest(size, p->tangents[k]);
    Node *is_small = both(is_positive(size), less(size, ones_like(size)));
    size = stop_gradient(build_select(is_small, size, ones_like(size)));
    for (int k = 0; k < p->loop->operand_count; k++)
        if (p->tangents[k])
            first[k] = divide(p->tangents[k], spread_like(size, p->tangents[k]));
}

/* Perturbs the probe by a few roundings at each step. One that decayed to zero, or missed a mode,
 * would show no error and let the steps grow unstable. A probe may be NaN where a gradient is not,
 * as for sqrt(max(u, 0)), and then restarts from zero. */
static Node *next_probe(Node *probe, Node *noise) {
    double epsilon = epsilon_of(probe);
    probe = masked(is_finite(probe), probe);
    Node *size = scale(offset_by(absolute(probe), epsilon), 16 * epsilon);
    return add(probe, multiply(build_cast(size, frit_value_dtype(probe)), noise));
}

/* The larger of the two errors. The original loop has found whether there is a solution, so this
 * one never gives up: it takes the shortest step whatever its error, and lets a NaN run its course.
 */
static Node *joint_error(const Node *marker, Node **values, Node **probes) {
    Graph *graph = frit_value_graph(values[0]);
    Node *may_shrink = is_positive(values[ERROR_MAY_SHRINK]);
    values[0] = masked(both(may_shrink, is_finite(values[ERROR_BEFORE])), values[0]);
    Node *error = graph_clone(graph, marker, values);
    if (!probes[ERROR_ESTIMATE])
        return error;
    for (int i = ERROR_ESTIMATE; i <= ERROR_DRIFT; i++)
        values[i] = probes[i] ? probes[i] : zeros_like(values[i]);
    /* An `atol` that suits a state of millions would hide a probe, whose size is about 1. */
    Node *loosest = at_least(values[ERROR_RTOL], 1e-5);
    values[ERROR_ATOL] = smaller(values[ERROR_ATOL], loosest);
    Node *squares = squared_error(values);
    values[0] = masked(both(may_shrink, equal(squares, squares)), squares);
    return larger(error, graph_clone(graph, marker, values));
}

/* A custom gradient has no tangent, so the probe follows the function's own formula. Its result is
 * behind a stop_gradient, and any views that vmap has added. */
static Node *probe_of_custom(const Probing *p, const Node *value) {
    enum { MOST_VIEWS = 3 * FRIT_MAX_RANK };
    const Node *views[MOST_VIEWS];
    int count = 0;
    for (; op_is(value->op, CLASS_VIEW) && count < MOST_VIEWS; value = value->operands[0])
        views[count++] = value;
    Node *probe = p->probes[(value->op == OP_STOP_GRADIENT ? value->operands[0] : value)->id];
    while (probe && count)
        probe = graph_clone(p->graph, views[--count], &probe);
    return probe;
}

static void copy_with_probe(Probing *p, const Node *node) {
    Node **values = node_copied_operands(&p->arena, node, p->copies);
    Node **probes = node_copied_operands(&p->arena, node, p->probes);
    bool varies = false;
    for (int i = 0; i < node->operand_count; i++)
        varies |= probes[i] && derivative_flows(node, node->operands[i]);
    p->graph->location = node->location;
    Node *copy = p->copies[node->id] = is_step_error(node) ? joint_error(node, values, probes)
                                                           : graph_clone(p->graph, node, values);
    stop_if_failed(&p->arena, p->graph);
    if (node->op == OP_CUSTOM)
        p->probes[node->id] = probe_of_custom(p, node->operands[0]);
    else if (varies && node->op != OP_RULE && !is_step_error(node))
        p->probes[node->id] = derivative_rule(node->op)(copy, probes);
}

/* The copy has the original's positions and outputs, and then carries the probes. */
static void build_probed_loop(void *context) {
    Probing *p = context;
    const Node *loop = p->loop;
    Node **first = first_tangents(&p->arena, loop, p->tangents);
    if (p->follows_tangents)
        probe_by_tangents(p, first);
    else
        probe_by_noise(p, first);
    p->copies = NEW_ARRAY(&p->arena, Node *, p->body->nodes.count);
    p->probes = NEW_ARRAY(&p->arena, Node *, p->body->nodes.count);
    Region *region = region_begin_copy(loop, loop->operands, p->copies);
    for (int k = 0; k < loop->operand_count; k++)
        p->probes[body_input(loop, k)->id] = region_carry(region, first[k]);
    stop_if_failed(&p->arena, p->graph);

    const int *uses = graph_count_uses(&p->arena, p->body);
    VEC_EACH (node, p->body->nodes)
        if ((*node)->op != OP_INPUT && uses[(*node)->id])
            copy_with_probe(p, *node);
    p->graph->location = loop->location;

    region_connect_copy(region, p->body, p->copies);
    for (int k = 0, position = loop->operand_count; k < loop->operand_count; k++) {
        const Node *update = body_update(loop, k);
        Node *probe = update ? p->probes[update->id] : NULL;
        if (first[k] && probe)
            region_set_next(region, position, next_probe(probe, noise_like(probe, k)));
        position += first[k] != NULL;
    }
    p->probed = region_end(region);
}

Node *probed_loop(const Node *loop, Node *const *tangents, bool follows_tangents) {
    Probing p = {.graph = loop->graph,
                 .loop = loop,
                 .body = loop->loop.body,
                 .tangents = tangents,
                 .follows_tangents = follows_tangents};
    graph_run(p.graph, &p.arena, build_probed_loop, &p);
    return p.probed;
}

void check_probed_loop(Node *loop) {
    build_check(is_not(build_result(loop, LOOP_RUNNING)), FRIT_ERROR_LIMIT,
                "ode: the derivative of the solve needs more than max_steps to meet the "
                "tolerance, as it may if the field is stiff or has many kinks, such as relu's");
}
