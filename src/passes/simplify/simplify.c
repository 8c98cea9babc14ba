/* Simplification: dead-code elimination, peephole rewriting, common-subexpression elimination and
 * loop-invariant code motion, in one pass. simplify.h says what it leaves.
 *
 * It rebuilds the live nodes in order, each through the rules of rewrite.c, and hash-consing merges
 * equal results. A loop's body is rebuilt in the same graph, as if it were being traced again. So
 * the rules see through its boundary, and work that is the same in every step is simply built
 * outside the loop. */
#include "passes/simplify/simplify.h"

#include "ir/graph/build.h"
#include "ir/graph/region.h"
#include "ir/graph/widen.h"
#include "ir/routine/routine.h"
#include "passes/liveness.h"
#include "passes/simplify/rewrite.h"

/* What became of a loop's values: by position, and by the number of an output. */
typedef struct RebuiltLoop {
    Node **results;
    Node **histories;
} RebuiltLoop;

/* One graph, the whole or a body, being rebuilt. The arrays are by node id. */
typedef struct Rebuild {
    Simplifier *s;
    const Scope *branch; /* the innermost one around it, or NULL */
    const Graph *graph;
    const Liveness *liveness;
    const int *uses;
    Node **simplified;
    RebuiltLoop *loops;
} Rebuild;

static Rebuild begin_rebuild(Simplifier *s, const Scope *branch, const Graph *graph,
                             const Liveness *liveness) {
    return (Rebuild){s,
                     branch,
                     graph,
                     liveness,
                     graph_count_uses(s->arena, graph),
                     NEW_ARRAY(s->arena, Node *, graph->nodes.count),
                     NEW_ARRAY(s->arena, RebuiltLoop, graph->nodes.count)};
}

static void rebuild_loop(Rebuild *outer, const Node *loop, Node *const *operands);

/* The outermost scope that has all of a node's operands. Work never leaves a branch, which may be
 * there to avoid it, and an exchange stays put: the host may act on it, or answer differently in
 * each step. */
static Scope *home_of(const Rebuild *r, const Node *node) {
    Scope *scope = r->s->simple->scope;
    for (; scope != r->branch && !op_has(node->op, OP_EXCHANGES); scope = scope->outer)
        for (int i = 0; i < node->operand_count; i++)
            if (node->operands[i] && node->operands[i]->scope == scope)
                return scope;
    return scope;
}

/* A large array of 16 bits is widened in the loop that reads it, as the weights of a decoder are.
 * Widened before, it would take three times the memory, and each step would read twice the bytes.
 */
static Node *widened_here(Simplifier *s, Node *x) {
    enum { MOST_CACHED_ELEMENTS = 1 << 16 };
    const Node *widening = x->scope != s->simple->scope ? widening_under_views(x) : NULL;
    if (!widening || node_elements(widening) <= MOST_CACHED_ELEMENTS)
        return x;
    Node *operand = x == widening ? x->operands[0] : widened_here(s, x->operands[0]);
    return built(s, graph_clone(s->simple, x, &operand));
}

/* A loop stays where it is: run on speculation, it might not end. */
static Node *rebuild_node(Rebuild *r, const Node *node) {
    Simplifier *s = r->s;
    Node **operands = node_copied_operands(s->arena, node, r->simplified);
    s->simple->location = node->location;
    if (node->op == OP_LOOP) {
        rebuild_loop(r, node, operands);
        return NULL;
    }
    if (op_is(node->op, CLASS_CONTROL) && node_elements(node)) {
        const RebuiltLoop *loop = &r->loops[node->operands[0]->id];
        return node->op == OP_RESULT ? loop->results[node->result.position]
                                     : loop->histories[node->history.output];
    }
    Node pattern = *node;
    pattern.operands = operands;
    if (s->lowers_routines && op_has(node->op, OP_ROUTINE))
        return built(s, routine_rules(node->op)->lower(built(s, graph_add(s->simple, &pattern)),
                                                       s->threads));
    bool owns_operand = node->operand_count && operands[0] && r->uses[node->operands[0]->id] == 1 &&
                        node->operands[0]->op == operands[0]->op;
    Scope *scope = s->simple->scope;
    s->simple->scope = home_of(r, &pattern);
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = operands[i] ? widened_here(s, operands[i]) : NULL;
    bool narrows = node->op == OP_CAST && node->type.dtype == FRIT_FLOAT32 &&
                   node->operands[0]->type.dtype == FRIT_FLOAT64;
    Node *simplified = narrows && node_elements(node) ? narrow(s, operands[0])
                                                      : rewrite(s, &pattern, owns_operand);
    s->simple->scope = scope;
    return simplified;
}

static void rebuild_nodes(Rebuild *r) {
    VEC_EACH (node, r->graph->nodes) {
        int id = (*node)->id;
        if (r->liveness->live[id] && !r->simplified[id])
            r->simplified[id] = rebuild_node(r, *node);
    }
}

/* The steps that the loop takes, if that is known now; or else -1. */
static int64_t known_steps(const Node *loop, Node *const *operands) {
    int64_t most = most_loop_steps(loop, operands[LOOP_COUNTER]);
    Scalar running = 0;
    bool knows_running = node_is_filled(operands[LOOP_RUNNING], &running);
    if (!most || (knows_running && !running))
        return 0;
    bool is_counted = knows_running && !body_update(loop, LOOP_RUNNING);
    return is_counted && operands[LOOP_COUNTER]->filler ? most : -1;
}

static bool is_carried(const Rebuild *body, const GraphInput *input) {
    return input->update && body->liveness->live[input->node->id] && node_elements(input->node);
}

static Node *repeated_history(Simplifier *s, const Node *loop, int output, Node *entry) {
    Type type = history_type(loop, output);
    return rewrite(
        s, &(Node){.op = OP_BROADCAST, .type = type, .operand_count = 1, .operands = &entry},
        false);
}

/* A loop of no steps, or of one that it has room for exactly, needs no loop. */
static void unroll(Rebuild *body, const Node *loop, int64_t steps, RebuiltLoop *values) {
    Simplifier *s = body->s;
    const Graph *graph = body->graph;
    body->simplified[graph->inputs.items[LOOP_COUNTER].node->id] =
        built(s, build_int64(s->simple, 0));
    if (steps)
        rebuild_nodes(body);
    for (int position = 0; steps && position < graph->inputs.count; position++)
        if (is_carried(body, &graph->inputs.items[position]))
            values->results[position] = body->simplified[graph->inputs.items[position].update->id];
    for (int i = 0; i < graph->outputs.count; i++) {
        const Node *output = graph->outputs.items[i];
        if (body->liveness->live_outputs[i])
            values->histories[i] =
                repeated_history(s, loop, i,
                                 steps ? body->simplified[output->id]
                                       : built(s, build_scalar(s->simple, output->type.dtype, 0)));
    }
}

static void trace_again(Rebuild *body, const Node *loop, RebuiltLoop *values) {
    Simplifier *s = body->s;
    const Graph *graph = body->graph;
    Node **operands = values->results;
    Region *region =
        region_begin(operands[LOOP_COUNTER], operands[LOOP_RUNNING], loop->loop.capacity);
    built(s, region_current(region, LOOP_RUNNING));
    region->stands_alone = true;
    if (loop->loop.capacity == 1)
        body->branch = &region->scope;
    int *positions =
        NEW_ARRAY(s->arena, int, graph->inputs.count); /* in the new loop, if carried */
    for (int k = 0; k < graph->inputs.count; k++) {
        const GraphInput *input = &graph->inputs.items[k];
        if (k != LOOP_COUNTER && !is_carried(body, input))
            continue;
        positions[k] = k < LOOP_FIRST_VALUE ? k : region->carries.count;
        body->simplified[input->node->id] =
            built(s, k < LOOP_FIRST_VALUE ? region_current(region, k)
                                          : region_carry(region, operands[k]));
    }
    /* No body reads its condition, which has no memory unless it turns out to be carried. */
    body->simplified[graph->inputs.items[LOOP_RUNNING].node->id] =
        built(s, build_bool(s->simple, true));
    rebuild_nodes(body);

    int *outputs = NEW_ARRAY(s->arena, int, graph->outputs.count);
    for (int k = LOOP_RUNNING; k < graph->inputs.count; k++)
        if (positions[k])
            region_set_next(region, positions[k],
                            body->simplified[graph->inputs.items[k].update->id]);
    /* The history of what is the same in every step is not stored. JAX's gradient of a recurrent
     * cell has one of the cell's weights, if the cell joins them. */
    Node **entries = NEW_ARRAY(s->arena, Node *, graph->outputs.count);
    for (int i = 0; i < graph->outputs.count; i++) {
        if (body->liveness->live_outputs[i] && node_elements(graph->outputs.items[i]))
            entries[i] = body->simplified[graph->outputs.items[i]->id];
        if (entries[i] && entries[i]->scope == &region->scope)
            outputs[i] = 1 + region_output(region, entries[i]);
    }
    s->simple->location = loop->location;
    Node *simple = built(s, region_end(region));

    for (int k = 0; k < graph->inputs.count; k++)
        if (k == LOOP_COUNTER || positions[k])
            values->results[k] = built(s, build_result(simple, positions[k]));
    for (int i = 0; i < graph->outputs.count; i++)
        if (entries[i])
            values->histories[i] = outputs[i] ? built(s, build_history(simple, outputs[i] - 1))
                                              : repeated_history(s, loop, i, entries[i]);
}

static void rebuild_loop(Rebuild *outer, const Node *loop, Node *const *operands) {
    Simplifier *s = outer->s;
    const Graph *graph = loop->loop.body;
    Rebuild body = begin_rebuild(s, outer->branch, graph, outer->liveness->bodies[loop->id]);
    RebuiltLoop *values = &outer->loops[loop->id];
    values->results = NEW_ARRAY(s->arena, Node *, graph->inputs.count);
    values->histories = NEW_ARRAY(s->arena, Node *, graph->outputs.count);
    for (int k = 0; k < graph->inputs.count; k++)
        values->results[k] = body.simplified[graph->inputs.items[k].node->id] = operands[k];

    int64_t steps = known_steps(loop, operands);
    if (steps == 0 || (steps == 1 && loop->loop.capacity == 1))
        unroll(&body, loop, steps, values);
    else
        trace_again(&body, loop, values);
    if (steps >= 0)
        values->results[LOOP_COUNTER] = built(s, build_int64(s->simple, steps));
}

static void rebuild_graph(Simplifier *s, const Graph *graph) {
    if (graph->scope)
        arena_fail(s->arena, FRIT_ERROR_VALUE, "a loop or branch has begun but not ended");
    Rebuild whole = begin_rebuild(s, NULL, graph, find_liveness(s->arena, graph));
    rebuild_nodes(&whole);
    graph_copy_results(s->arena, s->simple, graph, whole.simplified);
}

void simplify(Arena *arena, const Graph *graph, bool flush_subnormals, Graph *simple) {
    rebuild_graph(&(Simplifier){arena, simple, flush_subnormals, .awaits_packing = false}, graph);
}

bool simplify_before_packing(Arena *arena, const Graph *graph, bool flush_subnormals,
                             Graph *simple) {
    Simplifier s = {arena, simple, flush_subnormals, .awaits_packing = true};
    rebuild_graph(&s, graph);
    return s.has_kept_dot;
}

bool has_routines(const Graph *graph) {
    VEC_EACH (node, graph->nodes)
        if (op_has((*node)->op, OP_ROUTINE) ||
            ((*node)->op == OP_LOOP && has_routines((*node)->loop.body)))
            return true;
    return false;
}

void lower_routines(Arena *arena, const Graph *graph, bool flush_subnormals, int threads,
                    Graph *lowered) {
    Simplifier s = {arena, lowered, flush_subnormals, .lowers_routines = true, .threads = threads};
    rebuild_graph(&s, graph);
}
