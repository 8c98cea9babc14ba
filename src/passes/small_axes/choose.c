/* Chooses the axes to unroll, by union-find. The small axes that ops pair up form a class, across
 * the boundaries of loops too. A class is unrolled if the work that mixes its positions clearly
 * outweighs that of taking arrays apart and stacking them again, and if its code stays bounded.
 *
 * It needs a simplified graph, and changes nothing. Work is counted in elements, for a whole call.
 */
#include "ir/graph/layout.h"
#include "ir/graph/region.h"
#include "passes/small_axes/unrolling.h"

enum {
    /* A longer axis, as of 16 features, fills vectors by itself. */
    LONGEST_SMALL_AXIS = 8,
    /* Of one array: a matrix over two small axes, such as a Jacobian. */
    MOST_COMPONENTS = 64,
    /* The nodes that a class may add. The gradient of an adaptive solve of 8 states fits. */
    MOST_ADDED_NODES = 1 << 14,
    /* An element that is taken apart or stacked is moved with a stride, and is then read again. So
     * a lone sum or stack of [10000, 3] is left to the schedulers, which transpose it in registers.
     */
    BOUNDARY_WEIGHT = 2,
};

typedef struct AxisClass {
    int parent;
    bool is_refused;
    double mixed;    /* by stacks, slices, pads, broadcasts, sums and products along it */
    double boundary; /* what is made or wanted whole */
    int64_t added_nodes;
} AxisClass;

typedef struct AxisChooser {
    Arena *arena;
    UnrollPolicy policy;
    VEC(AxisClass) classes;
    VEC(AxisChoice *) choices;
} AxisChooser;

/* A node, and the choice for its graph. */
typedef struct Member {
    const AxisChoice *choice;
    const Node *node;
} Member;

static AxisSet long_axes(const Node *node) {
    AxisSet axes = 0;
    for (int axis = 0; axis < node_rank(node); axis++)
        axes |= (AxisSet)(node->type.shape.dims[axis] > LONGEST_SMALL_AXIS) << axis;
    return axes;
}

static AxisSet small_axes(const Node *node) {
    AxisSet axes = 0;
    for (int axis = 0; axis < node_rank(node); axis++)
        axes |= (AxisSet)(node->type.shape.dims[axis] > 1) << axis;
    return node_elements(node) ? axes & ~long_axes(node) : 0;
}

/* NULL unless the axis is small. */
static AxisClass *class_of(const AxisChooser *c, Member member, int axis) {
    if (!axis_in(small_axes(member.node), axis))
        return NULL;
    AxisClass *classes = c->classes.items;
    int at = member.choice->first_class[member.node->id] + axis;
    for (; classes[at].parent != at; at = classes[at].parent)
        classes[at].parent = classes[classes[at].parent].parent;
    return &classes[at];
}

/* Either may be NULL. */
static AxisClass *unite(AxisClass *a, AxisClass *b) {
    if (!a || !b || a == b)
        return a ? a : b;
    b->parent = a->parent;
    a->is_refused |= b->is_refused;
    a->mixed += b->mixed;
    a->boundary += b->boundary;
    return a;
}

/* Pairs `count` axes of `a`, from `first` on, with those of `b` from `start` on. */
static void pair_axes(const AxisChooser *c, Member a, int first, Member b, int start, int count) {
    for (int i = 0; i < count; i++)
        unite(class_of(c, a, first + i), class_of(c, b, start + i));
}

static void pair_all(const AxisChooser *c, Member a, Member b) {
    pair_axes(c, a, 0, b, 0, node_rank(b.node));
}

/* Makes one class of `into`, which may be NULL, and these axes. */
static AxisClass *unite_axes(const AxisChooser *c, AxisClass *into, Member member, AxisSet axes) {
    for (int axis = 0; axis < node_rank(member.node); axis++)
        if (axis_in(axes, axis))
            into = unite(into, class_of(c, member, axis));
    return into;
}

static Member operand_of(Member member, int i) {
    return (Member){member.choice, member.node->operands[i]};
}

static void add_boundary(const AxisChooser *c, Member member, double runs) {
    for (int axis = 0; axis < node_rank(member.node); axis++)
        if (class_of(c, member, axis))
            class_of(c, member, axis)->boundary += runs * (double)node_elements(member.node);
}

/* Mixing counts only where a long axis is left for vectors to run along. */
static void add_mixing(AxisClass *class, const Node *from, const Node *to, double runs) {
    if (class && (long_axes(from) || long_axes(to)))
        class->mixed += runs * ((double)node_elements(from) + (double)node_elements(to));
}

/* A lone small vector that is summed from, or spread over, a long array would become scalars, each
 * with work of its own. One trajectory through a network of 2-50-2 is then slower. */
static void add_lone_vector(const AxisChooser *c, const Node *vector, Member array, double runs) {
    if (small_axes(vector) && !long_axes(vector) && long_axes(array.node))
        add_boundary(c, array, runs);
}

/* A reshape splits or merges runs of axes. It is separable if no run has both small and long ones,
 * as [N, 3] to [3 N] has. The runs are united only if `c` is given. */
static bool pair_reshaped(const AxisChooser *c, Member reshape) {
    const Node *x = reshape.node->operands[0];
    const Shape *from = &x->type.shape;
    const Shape *to = &reshape.node->type.shape;
    for (int last = 0, end = 0; end < to->rank;) {
        AxisSet taken = 0;
        AxisSet made = 1U << end;
        for (int64_t given = 1, wanted = to->dims[end++]; given != wanted;) {
            if (given < wanted) {
                taken |= 1U << last;
                given *= from->dims[last++];
            } else {
                made |= 1U << end;
                wanted *= to->dims[end++];
            }
        }
        if (((taken & small_axes(x)) || (made & small_axes(reshape.node))) &&
            ((taken & long_axes(x)) || (made & long_axes(reshape.node))))
            return false;
        if (c)
            unite_axes(c, unite_axes(c, NULL, reshape, made), operand_of(reshape, 0), taken);
    }
    return true;
}

static int first_index(const Node *node) {
    return node->op == OP_SCATTER ? 2 : 1;
}

static AxisSet indexed_axes(const Node *node) {
    return all_axes(node->operand_count - first_index(node));
}

/* Whether a gather or scatter names whole components, as `u[[1, 2, 0]]` does. */
static bool has_constant_indices(const Node *node) {
    for (int i = first_index(node); i < node->operand_count; i++)
        if (long_axes(node->operands[i]) ||
            (node->operands[i]->op != OP_CONSTANT && !node->operands[i]->filler))
            return false;
    return !(long_axes(node->operands[0]) & indexed_axes(node));
}

/* With two long axes, a dot reuses its operands in register tiles, and is best left as it is. */
static bool is_small_dot(const Node *dot) {
    int rows = node_rank(dot) - 2;
    return axis_in(long_axes(dot), rows) + axis_in(long_axes(dot), rows + 1) +
               axis_in(long_axes(dot->operands[0]), rows + 1) <=
           1;
}

static bool is_separable(Member member) {
    const Node *node = member.node;
    switch (node->op) {
    case OP_IOTA:
    case OP_BARRIER:
    case OP_BROADCAST:
    case OP_TRANSPOSE:
    case OP_SLICE:
    case OP_REDUCE:
        return true;
    case OP_RESHAPE:
        return pair_reshaped(NULL, member);
    case OP_PAD:
    case OP_CONCAT:
        for (int i = 0; i < node->operand_count; i++)
            if (small_axes(node->operands[i]) & long_axes(node))
                return false;
        return true;
    case OP_GATHER:
    case OP_SCATTER:
        return !(small_axes(node->operands[0]) & indexed_axes(node)) || has_constant_indices(node);
    case OP_DOT:
        return is_small_dot(node);
    default:
        return op_is(node->op, CLASS_ELEMENTWISE);
    }
}

/* A slice, a pad or a concat. */
static void pair_pieces(const AxisChooser *c, Member member, double runs) {
    const Node *node = member.node;
    for (int i = 0; i < (node->op == OP_CONCAT ? node->operand_count : 1); i++) {
        const Node *x = node->operands[i];
        const Node *piece = node->op == OP_SLICE ? node : x;
        for (int axis = 0; axis < node_rank(node); axis++) {
            AxisClass *class =
                unite(class_of(c, member, axis), class_of(c, operand_of(member, i), axis));
            if (x->type.shape.dims[axis] != node->type.shape.dims[axis] &&
                !axis_in(long_axes(x), axis))
                add_mixing(class, piece, piece, runs);
        }
    }
}

/* A sum that runs along a long axis too, as a norm of all of [N, 3] does, is fast as it is. */
static void pair_reduced(const AxisChooser *c, Member reduce, double runs) {
    Member terms = operand_of(reduce, 0);
    AxisSet axes = reduce.node->reduce.axes;
    for (int axis = 0, kept = 0; axis < node_rank(terms.node); axis++)
        if (!axis_in(axes, axis))
            pair_axes(c, reduce, kept++, terms, axis, 1);
    if (!(axes & long_axes(terms.node)))
        add_mixing(unite_axes(c, NULL, terms, axes), terms.node, reduce.node, runs);
    add_lone_vector(c, reduce.node, terms, runs);
}

/* The updates of a scatter may name one place twice, so they stay together and in order. */
static void pair_indexed(const AxisChooser *c, Member member, double runs) {
    const Node *node = member.node;
    Member array = operand_of(member, 0);
    Member picked = node->op == OP_SCATTER ? operand_of(member, 1) : member;
    int count = node->operand_count - first_index(node);
    int rank = node_rank(node->operands[first_index(node)]);
    pair_axes(c, array, count, picked, rank, node_rank(array.node) - count);
    for (int i = first_index(node); i < node->operand_count; i++)
        pair_all(c, picked, operand_of(member, i));
    if (node->op == OP_SCATTER)
        pair_all(c, member, array);
    AxisClass *indexed = unite_axes(c, NULL, array, indexed_axes(node));
    if (indexed) {
        add_mixing(unite_axes(c, indexed, picked, all_axes(rank)), picked.node, picked.node, runs);
    } else if (node->op == OP_SCATTER) {
        AxisClass *order = unite_axes(c, NULL, picked, all_axes(rank));
        if (order)
            order->is_refused = true;
    }
}

/* What is worked out for each lane and then repeated along a small axis, as a solver's step is for
 * each of two saved times, would be stored for a kernel of another shape. */
static void pair_broadcast(const AxisChooser *c, Member broadcast, double runs) {
    const Node *x = broadcast.node->operands[0];
    int added = node_rank(broadcast.node) - node_rank(x);
    pair_axes(c, broadcast, added, operand_of(broadcast, 0), 0, node_rank(x));
    Shape source = broadcast_source_shape(broadcast.node);
    bool is_computed = op_is((x->op == OP_RESHAPE ? x->operands[0] : x)->op, CLASS_ELEMENTWISE);
    for (int axis = 0; is_computed && axis < source.rank; axis++)
        if (source.dims[axis] == 1)
            add_mixing(class_of(c, broadcast, axis), x, x, runs);
    if (is_computed)
        add_lone_vector(c, x, broadcast, runs);
}

static void pair_multiplied(const AxisChooser *c, Member dot, double runs) {
    int rows = node_rank(dot.node) - 2;
    AxisSet matrix = 3U << rows;
    AxisClass *class = unite_axes(c, NULL, dot, matrix);
    for (int i = 0; i < 2; i++) {
        pair_axes(c, dot, 0, operand_of(dot, i), 0, rows);
        class = unite_axes(c, class, operand_of(dot, i), matrix);
    }
    if (class_of(c, operand_of(dot, 1), rows))
        add_mixing(class, dot.node, dot.node, runs);
}

static void pair_operands(const AxisChooser *c, Member member, double runs) {
    const Node *node = member.node;
    switch (node->op) {
    case OP_RESHAPE:
        pair_reshaped(c, member);
        break;
    case OP_TRANSPOSE:
        for (int axis = 0; axis < node_rank(node); axis++)
            pair_axes(c, member, axis, operand_of(member, 0), node->transpose.permutation[axis], 1);
        break;
    case OP_SLICE:
    case OP_PAD:
    case OP_CONCAT:
        pair_pieces(c, member, runs);
        break;
    case OP_REDUCE:
        pair_reduced(c, member, runs);
        break;
    case OP_GATHER:
    case OP_SCATTER:
        pair_indexed(c, member, runs);
        break;
    case OP_DOT:
        pair_multiplied(c, member, runs);
        break;
    case OP_BROADCAST:
        pair_broadcast(c, member, runs);
        break;
    default:
        for (int i = 0; i < node->operand_count; i++)
            pair_all(c, member, operand_of(member, i));
    }
}

static AxisChoice *find_classes(AxisChooser *c, const Graph *graph, double runs);

/* A loop that may end early is taken to run to its bound. */
static void pair_loop(AxisChooser *c, Member member, double runs) {
    const Node *loop = member.node;
    double steps = (double)most_loop_steps(loop, loop->operands[LOOP_COUNTER]);
    AxisChoice *body = find_classes(c, loop->loop.body, runs * steps);
    member.choice->bodies[loop->id] = body;
    for (int k = LOOP_FIRST_VALUE; k < loop->operand_count; k++) {
        pair_all(c, operand_of(member, k), (Member){body, body_input(loop, k)});
        if (body_update(loop, k))
            pair_all(c, operand_of(member, k), (Member){body, body_update(loop, k)});
    }
}

static void pair_loop_value(const AxisChooser *c, Member member) {
    const Node *node = member.node;
    const AxisChoice *body = member.choice->bodies[node->operands[0]->id];
    if (node->op == OP_RESULT) {
        pair_all(c, member, (Member){body, body_input(node->operands[0], node->result.position)});
        return;
    }
    const Node *entry = body->graph->outputs.items[node->history.output];
    pair_axes(c, member, 1, (Member){body, entry}, 0, node_rank(entry));
    if (class_of(c, member, 0))
        class_of(c, member, 0)->is_refused = true;
}

/* `runs` is how often the graph is run in one call. */
static AxisChoice *find_classes(AxisChooser *c, const Graph *graph, double runs) {
    int count = graph->nodes.count;
    AxisChoice *choice = NEW(c->arena, AxisChoice);
    *choice = (AxisChoice){graph,
                           graph_count_uses(c->arena, graph),
                           NEW_ARRAY(c->arena, AxisSet, count),
                           NEW_ARRAY(c->arena, bool, count),
                           NEW_ARRAY(c->arena, AxisChoice *, count),
                           NEW_ARRAY(c->arena, int, count)};
    (void)VEC_PUSH(c->arena, c->choices, choice);
    for (int id = 0; id < count; id++) {
        const Node *node = graph->nodes.items[id];
        Member member = {choice, node};
        if (!choice->uses[id])
            continue;
        choice->first_class[id] = c->classes.count;
        for (int axis = 0; small_axes(node) >> axis; axis++) {
            AxisClass class = {.parent = c->classes.count};
            (void)VEC_PUSH(c->arena, c->classes, class);
        }
        choice->is_separable[id] = is_separable(member);
        if (choice->is_separable[id]) {
            pair_operands(c, member, runs);
        } else if (node->op == OP_LOOP) {
            pair_loop(c, member, runs);
        } else if (op_is(node->op, CLASS_CONTROL)) {
            pair_loop_value(c, member);
        } else if (node->op != OP_INPUT) {
            add_boundary(c, member, runs);
            for (int i = 0; i < node->operand_count; i++)
                add_boundary(c, operand_of(member, i), runs);
        }
    }
    return choice;
}

static void add_arguments_and_results(const AxisChooser *c, const AxisChoice *whole) {
    VEC_EACH (input, whole->graph->inputs) {
        add_boundary(c, (Member){whole, input->node}, 1);
        if (input->update)
            add_boundary(c, (Member){whole, input->update}, 1);
    }
    VEC_EACH (output, whole->graph->outputs)
        add_boundary(c, (Member){whole, *output}, 1);
}

static AxisSet paying_axes(const AxisChooser *c, Member member) {
    AxisSet axes = 0;
    for (int axis = 0; axis < node_rank(member.node); axis++) {
        const AxisClass *class = class_of(c, member, axis);
        if (class && !class->is_refused &&
            (c->policy == UNROLL_EVERYWHERE || class->mixed > BOUNDARY_WEIGHT * class->boundary))
            axes |= 1U << axis;
    }
    return axes;
}

/* Charges the node's copies to its classes, and refuses those that come to too much code. */
static void charge_code(const AxisChooser *c, Member member) {
    const Node *node = member.node;
    AxisSet axes = paying_axes(c, member);
    int64_t components = axes_elements(&node->type.shape, axes);
    int64_t copies = node_is_work(node) ? components - 1 : 0;
    if (node->op == OP_DOT && class_of(c, operand_of(member, 1), node_rank(node) - 2))
        copies *= 2 * node->operands[1]->type.shape.dims[node_rank(node) - 2];
    for (int axis = 0; axis < node_rank(node); axis++) {
        if (!axis_in(axes, axis))
            continue;
        AxisClass *class = class_of(c, member, axis);
        class->added_nodes += copies;
        class->is_refused |= components > MOST_COMPONENTS || class->added_nodes > MOST_ADDED_NODES;
    }
}

const AxisChoice *choose_axes(Arena *arena, const Graph *graph, UnrollPolicy policy) {
    AxisChooser c = {.arena = arena, .policy = policy};
    const AxisChoice *whole = find_classes(&c, graph, 1);
    add_arguments_and_results(&c, whole);
    VEC_EACH (choice, c.choices)
        VEC_EACH (node, (*choice)->graph->nodes)
            if ((*choice)->uses[(*node)->id])
                charge_code(&c, (Member){*choice, *node});
    AxisSet any = 0;
    VEC_EACH (choice, c.choices)
        VEC_EACH (node, (*choice)->graph->nodes)
            if ((*choice)->uses[(*node)->id])
                any |= (*choice)->unrolled[(*node)->id] = paying_axes(&c, (Member){*choice, *node});
    return any ? whole : NULL;
}
