/* Builds the kernels of a group, by asking each node for its element at a position. A view only
 * changes the position that it asks its operand for, and so leaves nothing in the kernel. It needs
 * the groups, and a buffer for each value that is stored. */
#include "passes/fuse/fusion.h"

#include "ir/loop/index.h"

#include <stdlib.h>

typedef struct Position {
    Inst *at[MAX_AXES];
    Inst *guard; /* NULL, or false where the position is out of range and the value unwanted */
} Position;

typedef struct Pusher {
    Fusion *fusion;
    const Group *group;
    Kernel *kernel;
    Function *f;
    Position domain;
} Pusher;

static Inst *compute(Pusher *p, const Node *node, const Position *position);

static Inst *offset_in(Pusher *p, const Node *node, const Position *position) {
    return index_flatten(p->f, position->at, node->type.shape.dims, node_rank(node));
}

static Inst *element(Pusher *p, const Node *node, const Position *position) {
    const NodeFacts *facts = facts_of(p->fusion, node);
    if (facts->group == p->group)
        return facts->value; /* grouping saw to it that this is the element wanted */
    if (facts->is_root || is_given(node))
        return kernel_load(p->kernel, facts->buffer, offset_in(p, node, position), position->guard);
    return compute(p, node, position);
}

static Inst *both(Pusher *p, Inst *a, Inst *b) {
    return a ? loop_binary(p->f, OP_AND, a, b) : b;
}

static Inst *is_within(Pusher *p, Inst *index, int64_t extent) {
    return both(p, loop_binary(p->f, OP_LE, index_constant(p->f, 0), index),
                loop_binary(p->f, OP_LT, index, index_constant(p->f, extent)));
}

static Position through_window(Pusher *p, const Node *window, const Position *position) {
    int slid = window->window.axis;
    Sliding sliding = window->window.sliding;
    Position source = {.guard = position->guard};
    for (int axis = 0; axis < node_rank(window) - 1; axis++)
        source.at[axis] = position->at[axis + (axis > slid)];
    source.at[slid] =
        index_sum(p->f, &position->at[slid], (int64_t[]){sliding.stride, sliding.dilation}, 2, 0);
    return source;
}

/* Each run of axes that is split or merged is taken apart from the others. Under a pad, a position
 * may be out of range, and would otherwise seem to carry into the axes before it. */
static Position through_reshape(Pusher *p, const Node *reshape, const Position *position) {
    const Shape *from = &reshape->type.shape;
    const Shape *to = &reshape->operands[0]->type.shape;
    Position source = {.guard = position->guard};
    for (int first = 0, start = 0, last = 0, end = 0; end < to->rank; first = last, start = end) {
        int64_t wanted = to->dims[end++];
        for (int64_t given = 1; given != wanted;) {
            if (given < wanted)
                given *= from->dims[last++];
            else
                wanted *= to->dims[end++];
        }
        Inst *offset = index_flatten(p->f, position->at + first, from->dims + first, last - first);
        index_unflatten(p->f, offset, to->dims + start, end - start, source.at + start);
    }
    return source;
}

static Position through_view(Pusher *p, const Node *view, const Position *position) {
    const Node *x = view->operands[0];
    if (view->op == OP_RESHAPE)
        return through_reshape(p, view, position);
    if (view->op == OP_WINDOW)
        return through_window(p, view, position);
    Position source = {.guard = position->guard};
    int added = node_rank(view) - node_rank(x);
    for (int axis = 0; axis < node_rank(x); axis++) {
        Inst *at = position->at[added + axis];
        if (view->op == OP_TRANSPOSE)
            source.at[view->transpose.permutation[axis]] = at;
        else if (view->op == OP_SLICE)
            source.at[axis] =
                index_sum(p->f, &at, &view->spacing.step[axis], 1, view->spacing.start[axis]);
        else
            source.at[axis] = x->type.shape.dims[axis] == 1 ? index_constant(p->f, 0) : at;
    }
    return source;
}

/* The element of x if `inside`, which guards the loads; or else `outside`. */
static Inst *choose(Pusher *p, const Node *x, Position source, Inst *inside, Inst *outside) {
    source.guard = both(p, source.guard, inside);
    return loop_select(p->f, inside, element(p, x, &source), outside);
}

static Inst *compute_pad(Pusher *p, const Node *pad, const Position *position) {
    const Node *x = pad->operands[0];
    const Spacing *spacing = &pad->spacing;
    Position source = {.guard = position->guard};
    Inst *inside = loop_constant(p->f, FRIT_BOOL, true);
    for (int axis = 0; axis < node_rank(x); axis++) {
        int64_t sign = spacing->step[axis] < 0 ? -1 : 1;
        int64_t stride = sign * spacing->step[axis];
        Inst *distance =
            index_sum(p->f, &position->at[axis], &sign, 1, -sign * spacing->start[axis]);
        Inst *gap = index_remainder(p->f, distance, stride);
        source.at[axis] = index_quotient(p->f, distance, stride);
        inside = both(p, inside, loop_binary(p->f, OP_EQ, gap, index_constant(p->f, 0)));
        inside = both(p, inside, is_within(p, source.at[axis], x->type.shape.dims[axis]));
    }
    return choose(p, x, source, inside, element(p, pad->operands[1], &(Position){0}));
}

static Inst *compute_concat(Pusher *p, const Node *concat, const Position *position) {
    int axis = concat->concat.axis;
    Position source = *position;
    Inst *value = loop_constant(p->f, concat->type.dtype, 0);
    for (int i = 0; i < concat->operand_count; i++) {
        const Node *piece = concat->operands[i];
        int64_t extent = piece->type.shape.dims[axis];
        value = choose(p, piece, source, is_within(p, source.at[axis], extent), value);
        source.at[axis] = index_plus(p->f, source.at[axis], -extent);
    }
    return value;
}

/* The position in the first operand of a gather or scatter, whose indices start at `first`. */
static Position through_indices(Pusher *p, const Node *node, int first, const Position *position) {
    const Shape *shape = &node->operands[0]->type.shape;
    int count = node->operand_count - first;
    Position source = {.guard = position->guard};
    for (int axis = 0; axis < count; axis++) {
        Inst *index = element(p, node->operands[first + axis], position);
        index = loop_binary(p->f, OP_MAX, index, index_constant(p->f, 0));
        source.at[axis] = index_min(p->f, index, index_constant(p->f, shape->dims[axis] - 1));
    }
    for (int axis = count; axis < shape->rank; axis++)
        source.at[axis] = position->at[node_rank(node->operands[first]) + axis - count];
    return source;
}

static bool is_index(const Inst *x) {
    return x->dtype == FRIT_INT64 && x->range.low >= -MAX_ELEMENTS && x->range.high <= MAX_ELEMENTS;
}

/* A sum of indices, such as a clamped start and a count, is seen to be evenly spaced and in range.
 */
static Inst *compute_elementwise(Pusher *p, const Node *node, const Position *position) {
    Inst *operands[3] = {0};
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = i && node->operands[i] == node->operands[i - 1]
                          ? operands[i - 1]
                          : element(p, node->operands[i], position);
    if (node->op == OP_ADD && node->operand_count == 2 && is_index(operands[0]) &&
        is_index(operands[1]))
        return index_add(p->f, operands[0], operands[1]);
    return loop_apply(p->f, node->op, node->type.dtype, operands);
}

/* The last three axes of the domain are the rows, the columns and the depth. */
static Inst *compute_dot(Pusher *p, const Node *dot) {
    int rank = node_rank(dot);
    Position left = p->domain;
    Position right = p->domain;
    left.at[rank - 1] = right.at[rank - 2] = p->domain.at[rank];
    Inst *term = element(p, dot->operands[0], &left);
    return kernel_reduce(p->kernel, OP_ADD, term, element(p, dot->operands[1], &right));
}

static void note(Pusher *p, const Node *node) {
    NodeFacts *facts = facts_of(p->fusion, node);
    if (facts->noted_by != p->kernel)
        (void)VEC_PUSH(p->fusion->arena, p->kernel->nodes, (Node *)node);
    facts->noted_by = p->kernel;
}

static Inst *compute_value(Pusher *p, const Node *node, const Position *position) {
    frit_dtype dtype = node->type.dtype;
    Position source;
    switch (node->op) {
    case OP_CONSTANT:
        return loop_constant(p->f, dtype, scalar_load(dtype, node->constant.data));
    case OP_IOTA:
        return loop_cast(p->f, position->at[node->iota.axis], dtype);
    case OP_ARRIVED:
        return loop_constant(p->f, FRIT_BOOL, true);
    case OP_ALL_REDUCE:
    case OP_FROM_ROOT:
    case OP_TO_ROOT:
    case OP_BARRIER:
    case OP_CHECK:
        return element(p, node->operands[0], position);
    case OP_PAD:
        return compute_pad(p, node, position);
    case OP_CONCAT:
        return compute_concat(p, node, position);
    case OP_GATHER:
        source = through_indices(p, node, 1, position);
        return element(p, node->operands[0], &source);
    case OP_REDUCE:
        return kernel_reduce(p->kernel, node->reduce.combine,
                             element(p, node->operands[0], &p->domain), NULL);
    case OP_DOT:
        return compute_dot(p, node);
    default:
        if (op_is(node->op, CLASS_ELEMENTWISE))
            return compute_elementwise(p, node, position);
        source = through_view(p, node, position);
        return element(p, node->operands[0], &source);
    }
}

static Inst *compute(Pusher *p, const Node *node, const Position *position) {
    Inst *value = compute_value(p, node, position);
    note(p, node);
    return value;
}

static void begin_kernel(Pusher *p, const int64_t *shape, int rank, AxisSet reduced,
                         AxisSet ordered) {
    p->kernel = kernel_new(p->fusion->arena, shape, rank, reduced, ordered, p->domain.at);
    p->f = p->kernel->body;
}

static void end_kernel(Pusher *p) {
    kernel_finish(p->kernel);
    (void)VEC_PUSH(p->fusion->arena, p->fusion->list->kernels, p->kernel);
}

/* A kernel that writes `piece` into `whole`, starting at `start` along one axis. */
static void push_piece(Pusher *p, Buffer *whole, const Node *piece, int axis, int64_t start) {
    begin_kernel(p, piece->type.shape.dims, node_rank(piece), 0, 0);
    Position target = p->domain;
    if (start)
        target.at[axis] = index_plus(p->f, target.at[axis], start);
    Inst *value = element(p, piece, &p->domain);
    const Shape *shape = &whole->type.shape;
    kernel_store(p->kernel, PART_INNER, whole,
                 index_flatten(p->f, target.at, shape->dims, shape->rank), value);
    end_kernel(p);
}

void push_copy(Fusion *fusion, const Group *group, const Node *value, Buffer *buffer) {
    push_piece(&(Pusher){.fusion = fusion, .group = group}, buffer, value, 0, 0);
}

static void push_concat(Pusher *p, const Node *concat) {
    int axis = concat->concat.axis;
    int64_t start = 0;
    for (int i = 0; i < concat->operand_count; i++) {
        push_piece(p, facts_of(p->fusion, concat)->buffer, concat->operands[i], axis, start);
        start += concat->operands[i]->type.shape.dims[axis];
    }
}

/* Whether a finished scatter's places are evenly spaced and all differ, as those of `x[:, i]` do.
 * Its points can then go in any order. */
static bool has_regular_places(const Kernel *kernel, const Position *target, int count) {
    AxisSet distinct = 0;
    for (int i = 0; i < count; i++) {
        for (int axis = 0; axis < kernel->rank; axis++) {
            int64_t stride = 0;
            if (!kernel_stride(kernel, target->at[i], axis, &stride))
                return false;
            if (stride && kernel->varies[target->at[i]->id] == 1U << axis)
                distinct |= 1U << axis;
        }
    }
    return distinct == kernel->ordered;
}

/* One kernel writes the array as it was, and a second changes it. */
static void push_scatter(Pusher *p, const Node *scatter) {
    const Node *updates = scatter->operands[1];
    Buffer *buffer = facts_of(p->fusion, scatter)->buffer;
    if (!is_modified_at(p->fusion, scatter, 0))
        push_piece(p, buffer, scatter->operands[0], 0, 0);

    begin_kernel(p, updates->type.shape.dims, node_rank(updates), 0,
                 all_axes(node_rank(scatter->operands[2])));
    p->kernel->kind = KERNEL_SCATTER;
    p->kernel->scatter = (KernelScatter){buffer, scatter->scatter.combine == OP_ADD};
    Position target = through_indices(p, scatter, 2, &p->domain);
    Inst *index = offset_in(p, scatter, &target);
    Inst *value = element(p, updates, &p->domain);
    kernel_modify(p->kernel, buffer);
    if (scatter->scatter.combine != OP_SELECT)
        value = loop_binary(p->f, scatter->scatter.combine,
                            kernel_load(p->kernel, buffer, index, NULL), value);
    kernel_store(p->kernel, PART_INNER, buffer, index, value);
    note(p, scatter);
    end_kernel(p);
    if (has_regular_places(p->kernel, &target, scatter->operand_count - 2))
        p->kernel->ordered = 0;
}

/* An elementwise group takes the shape with the most axes, looking under reshapes. Over the flat
 * result of `reshape(x + row, -1)`, finding the element of `row` would take a division. */
static void begin_group_kernel(Pusher *p) {
    const Node *anchor = p->group->anchor;
    if (!anchor) {
        const Node *widest = p->group->members.items[0];
        VEC_EACH (member, p->group->members) {
            const Node *source = (*member)->op == OP_RESHAPE ? (*member)->operands[0] : *member;
            if (node_rank(source) > node_rank(widest))
                widest = source;
        }
        begin_kernel(p, widest->type.shape.dims, node_rank(widest), 0, 0);
    } else if (anchor->op == OP_REDUCE) {
        const Shape *terms = &anchor->operands[0]->type.shape;
        begin_kernel(p, terms->dims, terms->rank, anchor->reduce.axes, 0);
    } else {
        int rank = node_rank(anchor);
        int64_t shape[MAX_AXES];
        for (int axis = 0; axis < rank; axis++)
            shape[axis] = anchor->type.shape.dims[axis];
        shape[rank] = anchor->operands[0]->type.shape.dims[rank - 1];
        begin_kernel(p, shape, rank + 1, 1U << rank, 0);
    }
}

static int compare_ids(const void *a, const void *b) {
    return (*(Node *const *)a)->id - (*(Node *const *)b)->id;
}

static void push_members(Pusher *p) {
    const NodeVec *members = &p->group->members;
    begin_group_kernel(p);
    qsort((void *)members->items, (size_t)members->count, sizeof(Node *), compare_ids);
    VEC_EACH (member, *members) {
        NodeFacts *facts = facts_of(p->fusion, *member);
        AxisSet skipped = facts->part == PART_OUTER ? p->kernel->reduced : 0;
        Inst *offset = kernel_offset(p->kernel, p->f, p->kernel->axes, ~skipped);
        Position position = {0};
        index_unflatten(p->f, offset, (*member)->type.shape.dims, node_rank(*member), position.at);
        facts->value = compute(p, *member, &position);
        if (facts->buffer)
            kernel_store(p->kernel, facts->part, facts->buffer, offset, facts->value);
    }
    end_kernel(p);
}

void push_indices(Fusion *fusion, const Group *group) {
    Pusher pusher = {.fusion = fusion, .group = group};
    if (!group->anchor || !facts_of(fusion, group->anchor)->is_written_in_pieces)
        push_members(&pusher);
    else if (group->anchor->op == OP_LOOP)
        push_loop(fusion, group);
    else if (op_has(group->anchor->op, OP_ROUTINE))
        push_routine(fusion, group->anchor);
    else if (group->anchor->op == OP_CALLBACK)
        push_callback(fusion, group);
    else if (group->anchor->op == OP_SCATTER)
        push_scatter(&pusher, group->anchor);
    else
        push_concat(&pusher, group->anchor);
}
