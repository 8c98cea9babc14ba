/* A forward walk finds the pairwise nodes, a backward one finds which traversals need each, and a
 * second forward one builds a copy for each traversal. */
#include "passes/recompute_pairs.h"

#include "base/integer.h"
#include "ir/graph/build.h"
#include "ir/graph/layout.h"
#include "ir/graph/region.h"

enum {
    /* Fewer pairs than 256 by 256 stay in cache, and are cheaper to load than to work out. */
    FEWEST_PAIRS = 1 << 16,
    /* For each element that is read. A layer of 64 units on a batch of scalars has too few. */
    LEAST_REPEATS = 128,
    /* A matrix that more traversals read, as the iterations of a linear solver do, is stored. */
    MOST_TRAVERSALS = 4,
};

/* Reductions that can share a kernel: they run along the same axes, and none waits for another's
 * kernel to end. The one with no axes stands for a kernel that stores its result. */
typedef struct Traversal {
    AxisSet axes;
    int stage;
} Traversal;

typedef struct PairFacts {
    bool is_pairwise;
    bool is_stored; /* and so shared by all its users */
    /* Twice the stages that must have ended before it is known. It is one more if it needs totals
     * of the next stage, but only of its own row, which a later pass of that kernel can use. */
    int half_stages;
    int count;
    Traversal traversals[MOST_TRAVERSALS];
    Node *copies[MOST_TRAVERSALS];
    struct PairPlan *body;
} PairFacts;

typedef struct PairPlan {
    const Graph *graph;
    const int *uses;
    PairFacts *facts; /* by node id */
    bool changes;     /* anything, here or in a body */
} PairPlan;

static PairFacts *facts_in(const PairPlan *plan, const Node *node) {
    return &plan->facts[node->id];
}

static bool is_pair_source(const Node *node) {
    return node->op == OP_BROADCAST || node->op == OP_IOTA;
}

static bool is_pairwise(const PairPlan *plan, const Node *node) {
    if (node_elements(node) < FEWEST_PAIRS)
        return false;
    if (is_pair_source(node)) {
        int64_t read = node->op == OP_IOTA ? node->type.shape.dims[node->iota.axis]
                                           : node_elements(node->operands[0]);
        return node_elements(node) / read >= LEAST_REPEATS;
    }
    for (int i = 0; i < node->operand_count; i++)
        if (!facts_in(plan, node->operands[i])->is_pairwise)
            return false;
    return op_is(node->op, CLASS_ELEMENTWISE) || node->op == OP_RESHAPE ||
           node->op == OP_TRANSPOSE || node->op == OP_BARRIER;
}

static bool reduces_pairs(const PairPlan *plan, const Node *node) {
    return node->op == OP_REDUCE && facts_in(plan, node->operands[0])->is_pairwise;
}

/* Sets of axes leave out those of extent 1 from here on, so that sums of [n, n, 1] and of [n, n]
 * are alike. */
static Shape squeezed(const Node *node) {
    AxisSet units = 0;
    for (int axis = 0; axis < node_rank(node); axis++)
        units |= (AxisSet)(node->type.shape.dims[axis] == 1) << axis;
    return shape_without(&node->type.shape, units);
}

/* A reduction to a vector or a scalar looks through a transpose, such as nested vmaps leave. */
static const Node *terms_of(const Node *reduce) {
    const Node *x = reduce->operands[0];
    return x->op == OP_TRANSPOSE && squeezed(reduce).rank <= 1 ? x->operands[0] : x;
}

static AxisSet reduced_axes(const Node *reduce) {
    const Node *x = reduce->operands[0];
    const Node *terms = terms_of(reduce);
    AxisSet own = 0;
    for (int axis = 0; axis < node_rank(x); axis++)
        if (axis_in(reduce->reduce.axes, axis))
            own |= 1U << (terms == x ? axis : x->transpose.permutation[axis]);
    AxisSet axes = 0;
    for (int axis = 0, place = 0; axis < node_rank(terms); axis++)
        if (terms->type.shape.dims[axis] > 1)
            axes |= (AxisSet)axis_in(own, axis) << place++;
    return axes;
}

static AxisSet last_axis(const Node *pairs) {
    return 1U << (squeezed(pairs).rank - 1);
}

static int64_t row_length(const Node *pairs) {
    Shape shape = squeezed(pairs);
    return shape.dims[shape.rank - 1];
}

/* A total of everything, such as an energy, is taken row by row, beside the forces. */
static Traversal traversal_of(const PairPlan *plan, const Node *reduce) {
    const Node *terms = terms_of(reduce);
    int half_stages = facts_in(plan, terms)->half_stages;
    if (row_length(terms) >= LEAST_REPEATS && (reduced_axes(reduce) & last_axis(terms)))
        return (Traversal){last_axis(terms), half_stages / 2};
    return (Traversal){reduced_axes(reduce), (half_stages + 1) / 2};
}

static bool keeps_rows(const PairPlan *plan, const Node *node) {
    if (node->op != OP_BROADCAST || !facts_in(plan, node)->is_pairwise)
        return op_is(node->op, CLASS_ELEMENTWISE) || node->op == OP_RESHAPE;
    Shape source = broadcast_source_shape(node);
    int last = source.rank - 1;
    while (node->type.shape.dims[last] == 1)
        last--;
    return source.dims[last] == 1 &&
           shape_elements(&source) * row_length(node) == node_elements(node);
}

static int half_stages_before(const PairPlan *plan, const Node *node) {
    if (reduces_pairs(plan, node))
        return 2 * traversal_of(plan, node).stage +
               (reduced_axes(node) == last_axis(terms_of(node)) ? 1 : 2);
    int64_t most = 0;
    for (int i = 0; i < node->operand_count; i++)
        most = max64(most, facts_in(plan, node->operands[i])->half_stages);
    return (int)(keeps_rows(plan, node) ? most : round_up(most, 2));
}

/* Its place in the list, or else the list's length. */
static int find_traversal(const PairFacts *facts, Traversal wanted) {
    int i = 0;
    while (i < facts->count &&
           (facts->traversals[i].axes != wanted.axes || facts->traversals[i].stage != wanted.stage))
        i++;
    return i;
}

static void need_in(PairFacts *facts, Traversal traversal) {
    if (find_traversal(facts, traversal) < facts->count)
        return;
    if (facts->count == MOST_TRAVERSALS)
        facts->is_stored = true;
    else
        facts->traversals[facts->count++] = traversal;
}

/* Whether its copy will have another form, which it may then share with others. */
static bool is_regrouped(const PairPlan *plan, const Node *reduce) {
    const Node *terms = terms_of(reduce);
    return terms != reduce->operands[0] || squeezed(terms).rank != node_rank(terms) ||
           traversal_of(plan, reduce).axes != reduce->reduce.axes;
}

/* Settles the node's traversals, which its users have all added to, and passes them on. */
static void need_operands(PairPlan *plan, const Node *node) {
    PairFacts *facts = facts_in(plan, node);
    if (facts->is_stored || !facts->is_pairwise) {
        facts->count = 1;
        facts->traversals[0] = (Traversal){0};
    }
    bool is_inner = facts->is_pairwise && !is_pair_source(node);
    plan->changes |= is_inner && facts->count > 1;
    if (reduces_pairs(plan, node)) {
        plan->changes |= !is_pair_source(terms_of(node)) && is_regrouped(plan, node);
        need_in(facts_in(plan, terms_of(node)), traversal_of(plan, node));
        return;
    }
    for (int i = 0; i < node->operand_count; i++) {
        PairFacts *operand = facts_in(plan, node->operands[i]);
        operand->is_stored |= !is_inner;
        for (int k = 0; is_inner && k < facts->count; k++)
            need_in(operand, facts->traversals[k]);
    }
}

static PairPlan *plan_pairs(Arena *arena, const Graph *graph) {
    PairPlan *plan = NEW(arena, PairPlan);
    *plan = (PairPlan){graph, graph_count_uses(arena, graph),
                       NEW_ARRAY(arena, PairFacts, graph->nodes.count), false};
    VEC_EACH (node, graph->nodes) {
        PairFacts *facts = facts_in(plan, *node);
        if (!plan->uses[(*node)->id])
            continue;
        facts->is_pairwise = is_pairwise(plan, *node);
        facts->half_stages = half_stages_before(plan, *node);
        if ((*node)->op == OP_LOOP) {
            facts->body = plan_pairs(arena, (*node)->loop.body);
            plan->changes |= facts->body->changes;
        }
    }
    VEC_EACH (output, graph->outputs)
        facts_in(plan, *output)->is_stored = true;
    VEC_EACH (input, graph->inputs)
        if (input->update)
            facts_in(plan, input->update)->is_stored = true;
    for (int id = graph->nodes.count - 1; id >= 0; id--)
        if (plan->uses[id])
            need_operands(plan, graph->nodes.items[id]);
    return plan;
}

static Node *copy_for(const PairPlan *plan, const Node *node, Traversal traversal) {
    const PairFacts *facts = facts_in(plan, node);
    int i = find_traversal(facts, traversal);
    return facts->copies[i < facts->count ? i : 0];
}

static void copy_nodes(Arena *arena, Graph *graph, const PairPlan *plan, Node **copies);

static Node *copy_loop(Arena *arena, Graph *graph, const Node *loop, Node *const *operands,
                       const PairPlan *body) {
    Node **copies = NEW_ARRAY(arena, Node *, body->graph->nodes.count);
    Region *region = region_begin_copy(loop, operands, copies);
    stop_if_failed(arena, graph);
    copy_nodes(arena, graph, body, copies);
    region_connect_copy(region, body->graph, copies);
    graph->location = loop->location;
    return region_end(region);
}

/* Barriers on the sources keep the copies from being merged. A total of the traversal's own kernel
 * has none, so that fusion can make a later pass of what reads it. */
static Node *copy_node(Arena *arena, Graph *graph, const PairPlan *plan, const Node *node,
                       Traversal traversal) {
    if (reduces_pairs(plan, node)) {
        traversal = traversal_of(plan, node);
        Node *terms = copy_for(plan, terms_of(node), traversal);
        Node *totals = build_reduce(node->reduce.combine, build_reshape(terms, squeezed(terms)),
                                    traversal.axes);
        totals = build_reduce(node->reduce.combine, totals, reduced_axes(node) & ~traversal.axes);
        return build_reshape(totals, node->type.shape);
    }
    Node **operands = NEW_ARRAY(arena, Node *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = copy_for(plan, node->operands[i], traversal);
    if (node->op == OP_LOOP)
        return copy_loop(arena, graph, node, operands, facts_in(plan, node)->body);
    Node *copy = graph_clone(graph, node, operands);
    if (!is_pair_source(node) || !traversal.axes || node->filler)
        return copy;
    bool is_own_total = traversal.axes == last_axis(node) &&
                        facts_in(plan, node)->half_stages == 2 * traversal.stage + 1;
    return is_own_total ? copy : build_unary(OP_BARRIER, copy);
}

/* `copies` is by node id. It has a body's inputs, and receives the first copy of each node. */
static void copy_nodes(Arena *arena, Graph *graph, const PairPlan *plan, Node **copies) {
    VEC_EACH (node, plan->graph->nodes) {
        PairFacts *facts = facts_in(plan, *node);
        Node **first = &copies[(*node)->id];
        graph->location = (*node)->location;
        for (int k = 0; k < facts->count; k++)
            facts->copies[k] = require_node(
                arena, graph,
                *first ? *first : copy_node(arena, graph, plan, *node, facts->traversals[k]));
        *first = facts->copies[0];
    }
}

bool recompute_pairs(Arena *arena, const Graph *graph, Graph *copy) {
    const PairPlan *plan = plan_pairs(arena, graph);
    if (!plan->changes)
        return false;
    Node **copies = NEW_ARRAY(arena, Node *, graph->nodes.count);
    copy_nodes(arena, copy, plan, copies);
    graph_copy_results(arena, copy, graph, copies);
    return true;
}
