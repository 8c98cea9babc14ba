/* Gathers roots into groups that share a loop nest.
 *
 * Roots are taken in order. Each joins the latest group that it reads element for element, as an
 * elementwise step or as the epilogue of a dot or reduction; failing that, a group that reads the
 * same array; failing that, a new one. It then draws in the groups of its domain that only it
 * reads. A root that reads a reduction broadcast back along its rows may join it too, as a later
 * sweep. Levels keep the groups free of cycles without a search.
 *
 * Last, work on several values of an earlier group, such as an activation's slope, moves back to
 * that group if one array then does for them all. */
#include "passes/fuse/fusion.h"

#include "base/integer.h"

/* A row that is swept several times belongs to one thread, or one block of a GPU. It must stay in
 * cache meanwhile, and be no more work than a barrier or a launch unless there are rows for all. */
enum { SHORT_ROW = 4096, LONGEST_ROW = 1 << 16, LENGTH_PER_ROW = 512, MOST_SWEEPS = 8 };

/* A root, input or constant that the root in hand reads. */
typedef struct Leaf {
    const Node *node;
    int64_t repeats; /* element i needs element i / repeats of it, and no other; or else 0 */
} Leaf;

/* A place in a kernel. */
typedef struct Seat {
    Group *group;
    Part part;
} Seat;

typedef struct Grouper {
    Fusion *fusion;
    Seat *last_reader; /* by node id: who last read it in order */
    VEC(Leaf) leaves;
} Grouper;

/* Where the work of a seat is done now. */
static Seat follow_merges(Seat seat) {
    while (seat.group && seat.group->merged_into)
        seat = (Seat){seat.group->merged_into,
                      seat.part == PART_INNER ? seat.group->merged_as : PART_OUTER};
    return seat;
}

static Group *group_of(const Grouper *grouper, const Node *node) {
    return facts_of(grouper->fusion, node)->group;
}

/* The elements of a shape's last axes, as far back as they are in the set or have extent 1. */
static int64_t trailing_elements(const Shape *shape, AxisSet axes) {
    int64_t elements = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        elements = axis_in(axes, axis) || shape->dims[axis] == 1 ? elements * shape->dims[axis] : 1;
    return elements;
}

/* As for a leaf, of the node's own operands. */
static int64_t repeats_of(const Node *node) {
    if (node->op != OP_BROADCAST)
        return keeps_order(node);
    const Node *x = node->operands[0];
    int added = node_rank(node) - node_rank(x);
    AxisSet spread = all_axes(added);
    for (int axis = 0; axis < node_rank(x); axis++)
        spread |= (AxisSet)(x->type.shape.dims[axis] == 1) << (added + axis);
    int64_t repeats = trailing_elements(&node->type.shape, spread);
    return repeats * node_elements(x) == node_elements(node) ? repeats : 0;
}

static int64_t sweepable_row(const Node *anchor) {
    if (anchor->op != OP_REDUCE)
        return 0;
    const Node *terms = anchor->operands[0];
    int64_t length = trailing_elements(&terms->type.shape, anchor->reduce.axes);
    int64_t rows = node_elements(anchor);
    bool pays = length <= SHORT_ROW || (length <= LONGEST_ROW && length / LENGTH_PER_ROW <= rows);
    return pays && length * rows == node_elements(terms) ? length : 0;
}

static void find_leaves(Grouper *grouper, const Node *node, int64_t repeats) {
    for (int i = 0; i < node->operand_count; i++) {
        const Node *operand = node->operands[i];
        if (i && operand == node->operands[i - 1])
            continue;
        if (is_given(operand) || facts_of(grouper->fusion, operand)->is_root)
            (void)VEC_PUSH(grouper->fusion->arena, grouper->leaves, (Leaf){operand, repeats});
        else
            find_leaves(grouper, operand, repeats * repeats_of(operand));
    }
}

/* Whether a leaf of the seat's group is the value of the same point, or a total of its row. */
static bool is_at_hand(const Grouper *grouper, const Leaf *leaf, Seat seat) {
    const NodeFacts *facts = facts_of(grouper->fusion, leaf->node);
    if (facts->part == seat.part)
        return leaf->repeats == 1;
    return seat.part == PART_INNER && leaf->repeats && leaf->repeats == seat.group->row &&
           facts->waits < MOST_SWEEPS;
}

/* Whether all that the root needs of the seat's group is at hand there. */
static bool reads_in_place(const Grouper *grouper, Seat seat) {
    VEC_EACH (leaf, grouper->leaves)
        if (group_of(grouper, leaf->node) == seat.group && !is_at_hand(grouper, leaf, seat))
            return false;
    return true;
}

static bool same_reduction(const Node *a, const Node *b) {
    return a->op == OP_REDUCE && a->reduce.axes == b->reduce.axes &&
           shape_equal(&a->operands[0]->type.shape, &b->operands[0]->type.shape);
}

/* Whether the root can be computed there; or for a reduction, whether its terms can. */
static bool can_take(const Grouper *grouper, const Node *root, Seat seat) {
    const Group *group = seat.group;
    if (!group || group->round != facts_of(grouper->fusion, root)->round ||
        (group->anchor && facts_of(grouper->fusion, group->anchor)->is_written_in_pieces) ||
        group->size + facts_of(grouper->fusion, root)->size > LARGEST_GROUP)
        return false;
    if (root->op == OP_REDUCE) {
        /* Readers of a plain loop would have to wait for the reduction that it became. */
        bool fits = group->anchor ? same_reduction(group->anchor, root) : !group->is_read;
        if (!fits || seat.part != PART_INNER)
            return false;
    }
    /* A group that is read already cannot rise, so it may depend only on lower ones. */
    VEC_EACH (leaf, grouper->leaves) {
        const Group *other = group_of(grouper, leaf->node);
        if (group->is_read && other && other != group && other->level >= group->level)
            return false;
    }
    return reads_in_place(grouper, seat);
}

static bool is_better(const Group *group, const Group *best) {
    if (!best || !group->anchor != !best->anchor)
        return !best || group->anchor;
    return group->level > best->level;
}

static Seat find_seat(const Grouper *grouper, const Node *root) {
    Seat best = {0};
    VEC_EACH (leaf, grouper->leaves) {
        const NodeFacts *facts = facts_of(grouper->fusion, leaf->node);
        Seat producer = {facts->group, leaf->repeats == 1 ? facts->part : PART_INNER};
        if (leaf->repeats && can_take(grouper, root, producer) &&
            is_better(producer.group, best.group))
            best = producer;
    }
    VEC_EACH (leaf, grouper->leaves) {
        Seat sibling = follow_merges(grouper->last_reader[leaf->node->id]);
        if (!best.group && leaf->repeats == 1 && can_take(grouper, root, sibling))
            best = sibling;
    }
    return best;
}

static void add_member(Grouper *grouper, const Node *root, Seat seat) {
    NodeFacts *facts = facts_of(grouper->fusion, root);
    facts->group = seat.group;
    facts->part = seat.part;
    seat.group->size += facts->size;
    (void)VEC_PUSH(grouper->fusion->arena, seat.group->members, (Node *)root);
}

static bool can_absorb(const Grouper *grouper, Seat seat, Group *other) {
    const Group *group = seat.group;
    if (!other || other == group || other->is_read || other->round != group->round ||
        other->size + group->size > LARGEST_GROUP ||
        (group->is_read && other->level > group->level))
        return false;
    if (!other->anchor)
        return reads_in_place(grouper, (Seat){other, PART_INNER});
    return group->row && same_reduction(other->anchor, group->anchor) &&
           reads_in_place(grouper, (Seat){other, seat.part});
}

static void absorb(Grouper *grouper, Seat seat, Group *other) {
    other->merged_into = seat.group;
    other->merged_as = other->anchor ? PART_INNER : seat.part;
    VEC_EACH (member, other->members)
        add_member(grouper, *member,
                   follow_merges((Seat){other, facts_of(grouper->fusion, *member)->part}));
    seat.group->level = (int)max64(seat.group->level, other->level);
}

static void record_reads(Grouper *grouper, const Node *root, Seat seat) {
    int64_t waits = 0;
    VEC_EACH (leaf, grouper->leaves) {
        NodeFacts *facts = facts_of(grouper->fusion, leaf->node);
        if (leaf->repeats == 1)
            grouper->last_reader[leaf->node->id] = seat;
        if (facts->group == seat.group) {
            waits = max64(waits, facts->waits);
        } else if (facts->group) {
            facts->outside_reads++;
            facts->group->is_read = true;
            seat.group->level = (int)max64(seat.group->level, facts->group->level + 1);
        }
    }
    facts_of(grouper->fusion, root)->waits = (int)waits + (root->op == OP_REDUCE);
}

static void place(Grouper *grouper, const Node *root) {
    Fusion *fusion = grouper->fusion;
    bool reduces = root->op == OP_REDUCE || root->op == OP_DOT;
    bool stands_alone = root->op == OP_DOT || facts_of(fusion, root)->is_written_in_pieces;
    if (root->op == OP_RESULT || root->op == OP_HISTORY) {
        add_member(grouper, root, (Seat){group_of(grouper, root->operands[0]), PART_INNER});
        return;
    }
    grouper->leaves.count = 0;
    find_leaves(grouper, root, root->op == OP_REDUCE ? 1 : repeats_of(root));

    Seat seat = stands_alone ? (Seat){0} : find_seat(grouper, root);
    if (!seat.group) {
        seat = (Seat){NEW(fusion->arena, Group), PART_INNER};
        seat.group->round = facts_of(fusion, root)->round;
        (void)VEC_PUSH(fusion->arena, fusion->groups, seat.group);
    }
    if (!seat.group->anchor && (reduces || stands_alone)) {
        seat.group->anchor = root;
        seat.group->row = sweepable_row(root);
    }
    add_member(grouper, root, (Seat){seat.group, reduces ? PART_OUTER : seat.part});
    VEC_EACH (leaf, grouper->leaves)
        if (can_absorb(grouper, seat, group_of(grouper, leaf->node)))
            absorb(grouper, seat, group_of(grouper, leaf->node));
    record_reads(grouper, root, seat);
}

/* The bytes that the group would not store, if it did the work on the leaves itself. */
static size_t bytes_spared(const Grouper *grouper, const Group *group) {
    size_t bytes = 0;
    VEC_EACH (leaf, grouper->leaves) {
        const NodeFacts *facts = facts_of(grouper->fusion, leaf->node);
        int reads = 0;
        for (const Leaf *other = grouper->leaves.items; other <= leaf; other++)
            reads += other->node == leaf->node;
        if (facts->group == group && !facts->buffer && reads == facts->outside_reads)
            bytes += type_bytes(&leaf->node->type);
    }
    return bytes;
}

/* Moves a part of a root's work back to the group that it reads, if that then stores less. The
 * slope of a tanh need only store no more, since it shares most of the tanh's instructions there.
 */
static bool move_back(Grouper *grouper, const Node *part, const Group *reader) {
    grouper->leaves.count = 0;
    find_leaves(grouper, part, 1);
    Seat seat = find_seat(grouper, part);
    size_t least_spared = type_bytes(&part->type) + (part->op != OP_SECH2);
    if (!seat.group || seat.group == reader || bytes_spared(grouper, seat.group) < least_spared)
        return false;
    VEC_EACH (leaf, grouper->leaves)
        facts_of(grouper->fusion, leaf->node)->outside_reads -=
            group_of(grouper, leaf->node) != NULL;
    add_member(grouper, part, seat);
    record_reads(grouper, part, seat);
    facts_of(grouper->fusion, part)->is_root = true;
    facts_of(grouper->fusion, part)->outside_reads = 1;
    return true;
}

static void move_parts_back(Grouper *grouper, const Node *node, const Group *reader) {
    for (int i = 0; (keeps_order(node) || node->op == OP_REDUCE) && i < node->operand_count; i++) {
        const Node *part = node->operands[i];
        const NodeFacts *facts = facts_of(grouper->fusion, part);
        if (keeps_order(part) && !facts->is_root && facts->uses == 1 &&
            !move_back(grouper, part, reader))
            move_parts_back(grouper, part, reader);
    }
}

void group_roots(Fusion *fusion) {
    Grouper grouper = {fusion, NEW_ARRAY(fusion->arena, Seat, fusion->graph->nodes.count), {0}};
    VEC_EACH (node, fusion->graph->nodes)
        if (facts_of(fusion, *node)->is_root)
            place(&grouper, *node);
    VEC_EACH (node, fusion->graph->nodes)
        if (facts_of(fusion, *node)->is_root)
            move_parts_back(&grouper, *node, group_of(&grouper, *node));
}
