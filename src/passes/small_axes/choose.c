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
    BOUNDARY_WEIGHT = 3,
    /* The mixed elements that repay compiling one more node. A step on one state of 3 has too few,
     * unless a loop takes it many times. */
    NODE_WEIGHT = 32,
    /* A lone small vector that is summed from a long array, or spread over one, becomes scalars
     * that each take a fold or a broadcast. So one trajectory through a network of 2-50-2 would be
     * slower. Each counts as this many elements of boundary. */
    LONE_ELEMENT_WEIGHT = 128,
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
typedef struct AxisOwner {
    const AxisChoice *choice;
    const Node *node;
} AxisOwner;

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
static AxisClass *class_of(const AxisChooser *c, AxisOwner owner, int axis) {
    if (axis < 0 || axis >= FRIT_MAX_RANK || !axis_in(small_axes(owner.node), axis))
        return NULL;
    AxisClass *classes = c->classes.items;
    int at = owner.choice->first_class[owner.node->id] + axis;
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
static void pair_axes(const AxisChooser *c, AxisOwner a, int first, AxisOwner b, int start,
                      int count) {
    for (int i = 0; i < count; i++)
        unite(class_of(c, a, first + i), class_of(c, b, start + i));
}

static void pair_all(const AxisChooser *c, AxisOwner a, AxisOwner b) {
    pair_axes(c, a, 0, b, 0, node_rank(b.node));
}

/* Makes one class of `into`, which may be NULL, and these axes. */
static AxisClass *unite_axes(const AxisChooser *c, AxisClass *into, AxisOwner owner, AxisSet axes) {
    for (int axis = 0; axis < node_rank(owner.node); axis++)
        if (axis_in(axes, axis))
            into = unite(into, class_of(c, owner, axis));
    return into;
}

static void refuse(AxisClass *class) {
    if (class)
        class->is_refused = true;
}

static AxisOwner operand_of(AxisOwner owner, int i) {
    return (AxisOwner){owner.choice, owner.node->operands[i]};
}

static void add_boundary(const AxisChooser *c, AxisOwner owner, double runs) {
    for (int axis = 0; axis < node_rank(owner.node); axis++)
        if (class_of(c, owner, axis))
            class_of(c, owner, axis)->boundary += runs * (double)node_elements(owner.node);
}

/* The class may be NULL. */
static void add_mixing(AxisClass *class, const Node *from, const Node *to, double runs) {
    if (class)
        class->mixed += runs * ((double)node_elements(from) + (double)node_elements(to));
}

static void add_lone_vector(const AxisChooser *c, AxisOwner vector, const Node *array,
                            double runs) {
    if (!long_axes(vector.node) && long_axes(array))
        add_boundary(c, vector, runs * LONE_ELEMENT_WEIGHT);
}

/* A reshape splits or merges runs of axes. It is separable if no run has both small and long ones,
 * as [N, 3] to [3 N] has. The runs are united only if `c` is given. */
static bool pair_reshaped(const AxisChooser *c, AxisOwner reshape) {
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

AxisSet passed_axes(const Node *node) {
    const Node *array = node->operands[0];
    int count = node->operand_count - first_index(node);
    AxisSet passed = 0;
    AxisSet counted = 0;
    for (int axis = 0; axis < count; axis++) {
        const Node *index = node->operands[first_index(node) + axis];
        if (index->op == OP_IOTA && axis_in(small_axes(array), axis) &&
            index->type.shape.dims[index->iota.axis] == array->type.shape.dims[axis] &&
            !axis_in(counted, index->iota.axis)) {
            passed |= 1U << axis;
            counted |= 1U << index->iota.axis;
        }
    }
    return passed == all_axes(count) ? 0 : passed;
}

static AxisSet indexed_axes(const Node *node) {
    return all_axes(node->operand_count - first_index(node)) & ~passed_axes(node);
}

/* Whether a gather or scatter names whole components, as `u[[1, 2, 0]]` does. */
static bool has_constant_indices(AxisOwner owner) {
    const Node *node = owner.node;
    for (int i = first_index(node); i < node->operand_count; i++)
        if (long_axes(node->operands[i]) ||
            (!owner.choice->is_constant[node->operands[i]->id] && !node->operands[i]->filler))
            return false;
    return !(long_axes(node->operands[0]) & indexed_axes(node));
}

/* With two long axes, a dot reuses its operands in register tiles, and is best left as it is. */
static bool is_small_dot(const Node *dot) {
    int64_t rows = dot->type.shape.dims[node_rank(dot) - 2];
    int64_t columns = dot->type.shape.dims[node_rank(dot) - 1];
    int64_t depth = dot->operands[0]->type.shape.dims[node_rank(dot) - 1];
    return (rows > LONGEST_SMALL_AXIS) + (columns > LONGEST_SMALL_AXIS) +
               (depth > LONGEST_SMALL_AXIS) <=
           1;
}

static bool is_separable(AxisOwner owner) {
    const Node *node = owner.node;
    switch (node->op) {
    case OP_IOTA:
    case OP_BARRIER:
    case OP_BROADCAST:
    case OP_TRANSPOSE:
    case OP_SLICE:
    case OP_REDUCE:
        return true;
    case OP_RESHAPE:
        return pair_reshaped(NULL, owner);
    case OP_PAD:
    case OP_CONCAT:
        for (int i = 0; i < node->operand_count; i++)
            if (small_axes(node->operands[i]) & long_axes(node))
                return false;
        return true;
    case OP_GATHER:
    case OP_SCATTER: /* all but `u[i]`, which is better served by stacking u */
        return has_constant_indices(owner) ||
               !(small_axes(node->operands[0]) & indexed_axes(node)) ||
               (small_axes(node->operands[0]) & ~indexed_axes(node));
    case OP_DOT:
        return is_small_dot(node);
    default:
        return op_is(node->op, CLASS_ELEMENTWISE);
    }
}

/* A slice, a pad or a concat. */
static void pair_pieces(const AxisChooser *c, AxisOwner owner, double runs) {
    const Node *node = owner.node;
    for (int i = 0; i < (node->op == OP_CONCAT ? node->operand_count : 1); i++) {
        const Node *x = node->operands[i];
        const Node *piece = node->op == OP_SLICE ? node : x;
        for (int axis = 0; axis < node_rank(node); axis++) {
            AxisClass *class =
                unite(class_of(c, owner, axis), class_of(c, operand_of(owner, i), axis));
            if (x->type.shape.dims[axis] != node->type.shape.dims[axis] &&
                !axis_in(long_axes(x), axis))
                add_mixing(class, piece, piece, runs);
        }
    }
}

/* A sum that runs along a long axis too, as a norm of all of [N, 3] does, is fast as it is. */
static void pair_reduced(const AxisChooser *c, AxisOwner reduce, double runs) {
    AxisOwner terms = operand_of(reduce, 0);
    AxisSet axes = reduce.node->reduce.axes;
    for (int axis = 0, kept = 0; axis < node_rank(terms.node); axis++)
        if (!axis_in(axes, axis))
            pair_axes(c, reduce, kept++, terms, axis, 1);
    if (!(axes & long_axes(terms.node)))
        add_mixing(unite_axes(c, NULL, terms, axes), terms.node, reduce.node, runs);
    add_lone_vector(c, reduce, terms.node, runs);
}

/* An axis that is indexed at run time stays whole, as the steps of a short history do. So do the
 * updates of such a scatter, which may name one place twice and must keep their order. */
static void pair_indexed(const AxisChooser *c, AxisOwner owner, double runs) {
    const Node *node = owner.node;
    AxisOwner array = operand_of(owner, 0);
    AxisOwner picked = node->op == OP_SCATTER ? operand_of(owner, 1) : owner;
    int count = node->operand_count - first_index(node);
    int rank = node_rank(node->operands[first_index(node)]);
    pair_axes(c, array, count, picked, rank, node_rank(array.node) - count);
    for (int i = first_index(node); i < node->operand_count; i++)
        pair_all(c, picked, operand_of(owner, i));
    if (node->op == OP_SCATTER)
        pair_all(c, owner, array);
    AxisSet places = all_axes(rank);
    for (int axis = 0; axis < count; axis++) {
        if (axis_in(passed_axes(node), axis)) {
            pair_axes(c, array, axis, picked, passed_to(node, axis), 1);
            places &= ~(1U << passed_to(node, axis));
        }
    }
    AxisClass *indexed = unite_axes(c, NULL, array, indexed_axes(node));
    if (indexed && has_constant_indices(owner)) {
        add_mixing(unite_axes(c, indexed, picked, all_axes(rank)), picked.node, picked.node, runs);
        return;
    }
    refuse(indexed);
    if (node->op == OP_SCATTER)
        refuse(unite_axes(c, NULL, picked, places));
}

/* What is worked out for each lane and then repeated along a small axis, as a solver's step is for
 * each of two saved times, would be stored for a kernel of another shape. */
static void pair_broadcast(const AxisChooser *c, AxisOwner broadcast, double runs) {
    const Node *x = broadcast.node->operands[0];
    int added = node_rank(broadcast.node) - node_rank(x);
    pair_axes(c, broadcast, added, operand_of(broadcast, 0), 0, node_rank(x));
    Shape source = broadcast_source_shape(broadcast.node);
    bool is_computed = op_is((x->op == OP_RESHAPE ? x->operands[0] : x)->op, CLASS_ELEMENTWISE);
    for (int axis = 0; is_computed && axis < source.rank; axis++)
        if (source.dims[axis] == 1)
            add_mixing(class_of(c, broadcast, axis), x, x, runs);
    if (is_computed)
        add_lone_vector(c, operand_of(broadcast, 0), broadcast.node, runs);
}

static void pair_multiplied(const AxisChooser *c, AxisOwner dot, double runs) {
    int rows = node_rank(dot.node) - 2;
    AxisSet matrix = ~(all_axes(node_rank(dot.node)) >> 2);
    AxisClass *class = unite_axes(c, NULL, dot, matrix);
    for (int i = 0; i < 2; i++) {
        pair_axes(c, dot, 0, operand_of(dot, i), 0, rows);
        class = unite_axes(c, class, operand_of(dot, i), matrix);
    }
    if (class_of(c, operand_of(dot, 1), rows))
        add_mixing(class, dot.node, dot.node, runs);
}

static void pair_operands(const AxisChooser *c, AxisOwner owner, double runs) {
    const Node *node = owner.node;
    switch (node->op) {
    case OP_RESHAPE:
        pair_reshaped(c, owner);
        break;
    case OP_TRANSPOSE:
        for (int axis = 0; axis < node_rank(node); axis++)
            pair_axes(c, owner, axis, operand_of(owner, 0), node->transpose.permutation[axis], 1);
        break;
    case OP_SLICE:
    case OP_PAD:
    case OP_CONCAT:
        pair_pieces(c, owner, runs);
        break;
    case OP_REDUCE:
        pair_reduced(c, owner, runs);
        break;
    case OP_GATHER:
    case OP_SCATTER:
        pair_indexed(c, owner, runs);
        break;
    case OP_DOT:
        pair_multiplied(c, owner, runs);
        break;
    case OP_BROADCAST:
        pair_broadcast(c, owner, runs);
        break;
    default:
        for (int i = 0; i < node->operand_count; i++)
            pair_all(c, owner, operand_of(owner, i));
        /* One sine of a lone vector of 4 is cheaper than four sines of scalars. */
        if (op_has(node->op, OP_MATH) && !long_axes(node))
            add_boundary(c, owner, runs * op_table[node->op].cost);
    }
}

static AxisChoice *new_choice(AxisChooser *c, const Graph *graph) {
    int count = graph->nodes.count;
    AxisChoice *choice = NEW(c->arena, AxisChoice);
    *choice = (AxisChoice){.graph = graph,
                           .uses = graph_count_uses(c->arena, graph),
                           .unrolled = NEW_ARRAY(c->arena, AxisSet, count),
                           .is_separable = NEW_ARRAY(c->arena, bool, count),
                           .bodies = NEW_ARRAY(c->arena, AxisChoice *, count),
                           .first_class = NEW_ARRAY(c->arena, int, count),
                           .is_constant = NEW_ARRAY(c->arena, bool, count)};
    (void)VEC_PUSH(c->arena, c->choices, choice);
    return choice;
}

static void find_classes(AxisChooser *c, AxisChoice *choice, double runs);

/* A loop that may end early is taken to run to its bound. */
static void pair_loop(AxisChooser *c, AxisOwner owner, double runs) {
    const Node *loop = owner.node;
    double steps = (double)most_loop_steps(loop, loop->operands[LOOP_COUNTER]);
    AxisChoice *body = owner.choice->bodies[loop->id] = new_choice(c, loop->loop.body);
    for (int k = LOOP_FIRST_VALUE; k < loop->operand_count; k++)
        body->is_constant[body_input(loop, k)->id] =
            !body_update(loop, k) && owner.choice->is_constant[loop->operands[k]->id];
    find_classes(c, body, runs * steps);
    for (int k = LOOP_FIRST_VALUE; k < loop->operand_count; k++) {
        pair_all(c, operand_of(owner, k), (AxisOwner){body, body_input(loop, k)});
        if (body_update(loop, k))
            pair_all(c, operand_of(owner, k), (AxisOwner){body, body_update(loop, k)});
    }
}

static void pair_loop_value(const AxisChooser *c, AxisOwner owner) {
    const Node *node = owner.node;
    const AxisChoice *body = owner.choice->bodies[node->operands[0]->id];
    const Node *source = body_source(node);
    bool is_history = node->op == OP_HISTORY;
    pair_axes(c, owner, is_history, (AxisOwner){body, source}, 0, node_rank(source));
    if (is_history)
        refuse(class_of(c, owner, 0));
}

/* `runs` is how often the graph is run in one call. */
static void find_classes(AxisChooser *c, AxisChoice *choice, double runs) {
    const Graph *graph = choice->graph;
    for (int id = 0; id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        AxisOwner owner = {choice, node};
        if (!choice->uses[id])
            continue;
        choice->first_class[id] = c->classes.count;
        for (int axis = 0; small_axes(node) >> axis; axis++) {
            AxisClass class = {.parent = c->classes.count};
            (void)VEC_PUSH(c->arena, c->classes, class);
        }
        choice->is_constant[id] |= node->op == OP_CONSTANT;
        choice->is_separable[id] = is_separable(owner);
        if (choice->is_separable[id]) {
            pair_operands(c, owner, runs);
        } else if (node->op == OP_LOOP) {
            pair_loop(c, owner, runs);
        } else if (op_is(node->op, CLASS_CONTROL)) {
            pair_loop_value(c, owner);
        } else if (node->op != OP_INPUT) {
            add_boundary(c, owner, runs);
            for (int i = 0; i < node->operand_count; i++)
                add_boundary(c, operand_of(owner, i), runs);
        }
    }
}

static void add_arguments_and_results(const AxisChooser *c, const AxisChoice *whole) {
    VEC_EACH (input, whole->graph->inputs) {
        add_boundary(c, (AxisOwner){whole, input->node}, 1);
        if (input->update)
            add_boundary(c, (AxisOwner){whole, input->update}, 1);
    }
    VEC_EACH (output, whole->graph->outputs)
        add_boundary(c, (AxisOwner){whole, *output}, 1);
}

static bool pays(const AxisClass *class) {
    return class->mixed >
           BOUNDARY_WEIGHT * class->boundary + NODE_WEIGHT * (double)class->added_nodes;
}

static AxisSet paying_axes(const AxisChooser *c, AxisOwner owner) {
    AxisSet axes = 0;
    for (int axis = 0; axis < node_rank(owner.node); axis++) {
        const AxisClass *class = class_of(c, owner, axis);
        if (class && !class->is_refused && (c->policy == UNROLL_EVERYWHERE || pays(class)))
            axes |= 1U << axis;
    }
    return axes;
}

/* Charges the node's copies to its classes, and refuses those that come to too much code. */
static void charge_code(const AxisChooser *c, AxisOwner owner) {
    const Node *node = owner.node;
    AxisSet axes = paying_axes(c, owner);
    int64_t components = axes_elements(&node->type.shape, axes);
    int64_t copies = node_is_work(node) ? components - 1 : 0;
    if (node->op == OP_DOT && class_of(c, operand_of(owner, 1), node_rank(node) - 2))
        copies *= 2 * node->operands[1]->type.shape.dims[node_rank(node) - 2];
    for (int axis = 0; axis < node_rank(node); axis++) {
        if (!axis_in(axes, axis))
            continue;
        AxisClass *class = class_of(c, owner, axis);
        class->added_nodes += copies;
        class->is_refused |= components > MOST_COMPONENTS || class->added_nodes > MOST_ADDED_NODES;
    }
}

const AxisChoice *choose_axes(Arena *arena, const Graph *graph, UnrollPolicy policy) {
    AxisChooser c = {.arena = arena, .policy = policy};
    AxisChoice *whole = new_choice(&c, graph);
    find_classes(&c, whole, 1);
    add_arguments_and_results(&c, whole);
    VEC_EACH (choice, c.choices)
        VEC_EACH (node, (*choice)->graph->nodes)
            if ((*choice)->uses[(*node)->id])
                charge_code(&c, (AxisOwner){*choice, *node});
    AxisSet any = 0;
    VEC_EACH (choice, c.choices)
        VEC_EACH (node, (*choice)->graph->nodes)
            if ((*choice)->uses[(*node)->id])
                any |= (*choice)->unrolled[(*node)->id] =
                    paying_axes(&c, (AxisOwner){*choice, *node});
    return any ? whole : NULL;
}
