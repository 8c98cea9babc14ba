/* Gathers roots into groups that share a loop nest.
 *
 * Roots are taken in order. Each joins the latest group that it reads element for element, as an
 * elementwise step or as the epilogue of a dot or reduction; failing that, a group that reads the
 * same array; failing that, a new one. It then draws in the elementwise groups that only it reads.
 * Levels keep the groups free of cycles without a search. */
#include "passes/fuse/fusion.h"

#include "base/integer.h"

/* A root, input or constant that the root in hand reads. */
typedef struct Leaf {
    const Node *node;
    bool in_order; /* element i is read for element i, and for no other */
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
        seat = (Seat){seat.group->merged_into, seat.group->merged_as};
    return seat;
}

static Group *group_of(const Grouper *grouper, const Node *node) {
    return facts_of(grouper->fusion, node)->group;
}

static void find_leaves(Grouper *grouper, const Node *node, bool in_order) {
    for (int i = 0; i < node->operand_count; i++) {
        const Node *operand = node->operands[i];
        if (i && operand == node->operands[i - 1])
            continue;
        if (is_given(operand) || facts_of(grouper->fusion, operand)->is_root)
            (void)VEC_PUSH(grouper->fusion->arena, grouper->leaves, (Leaf){operand, in_order});
        else
            find_leaves(grouper, operand, in_order && keeps_order(operand));
    }
}

/* Whether all that the root needs of the seat's group is at hand there. */
static bool reads_in_place(const Grouper *grouper, Seat seat) {
    VEC_EACH (leaf, grouper->leaves)
        if (group_of(grouper, leaf->node) == seat.group &&
            (!leaf->in_order || facts_of(grouper->fusion, leaf->node)->part != seat.part))
            return false;
    return true;
}

static bool same_reduction(const Node *a, const Node *b) {
    return a->op == OP_REDUCE && a->attributes.axes == b->attributes.axes &&
           shape_equal(&a->operands[0]->type.shape, &b->operands[0]->type.shape);
}

/* Whether the root can be computed there; or for a reduction, whether its terms can. */
static bool can_take(const Grouper *grouper, const Node *root, Seat seat) {
    const Group *group = seat.group;
    if (!group || (group->anchor && is_written_in_pieces(group->anchor)) ||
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
        Seat producer = {facts->group, facts->part};
        if (leaf->in_order && can_take(grouper, root, producer) &&
            is_better(producer.group, best.group))
            best = producer;
    }
    VEC_EACH (leaf, grouper->leaves) {
        Seat sibling = follow_merges(grouper->last_reader[leaf->node->id]);
        if (!best.group && leaf->in_order && can_take(grouper, root, sibling))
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
    return other && other != seat.group && !other->anchor && !other->is_read &&
           other->size + seat.group->size <= LARGEST_GROUP &&
           (!seat.group->is_read || other->level <= seat.group->level) &&
           reads_in_place(grouper, (Seat){other, PART_INNER});
}

static void absorb(Grouper *grouper, Seat seat, Group *other) {
    VEC_EACH (member, other->members)
        add_member(grouper, *member, seat);
    seat.group->level = (int)max64(seat.group->level, other->level);
    other->merged_into = seat.group;
    other->merged_as = seat.part;
}

static void record_reads(Grouper *grouper, Seat seat) {
    VEC_EACH (leaf, grouper->leaves) {
        NodeFacts *facts = facts_of(grouper->fusion, leaf->node);
        if (leaf->in_order)
            grouper->last_reader[leaf->node->id] = seat;
        if (facts->group && facts->group != seat.group) {
            facts->is_shared = true;
            facts->group->is_read = true;
            seat.group->level = (int)max64(seat.group->level, facts->group->level + 1);
        }
    }
}

static void place(Grouper *grouper, const Node *root) {
    Fusion *fusion = grouper->fusion;
    bool reduces = root->op == OP_REDUCE || root->op == OP_DOT;
    bool stands_alone = root->op == OP_DOT || is_written_in_pieces(root);
    if (root->op == OP_RESULT || root->op == OP_HISTORY) {
        add_member(grouper, root, (Seat){group_of(grouper, root->operands[0]), PART_INNER});
        return;
    }
    grouper->leaves.count = 0;
    find_leaves(grouper, root, keeps_order(root) || root->op == OP_REDUCE);

    Seat seat = stands_alone ? (Seat){0} : find_seat(grouper, root);
    if (!seat.group) {
        seat = (Seat){NEW(fusion->arena, Group), PART_INNER};
        (void)VEC_PUSH(fusion->arena, fusion->groups, seat.group);
    }
    if (!seat.group->anchor && (reduces || stands_alone))
        seat.group->anchor = root;
    add_member(grouper, root, (Seat){seat.group, reduces ? PART_OUTER : seat.part});
    VEC_EACH (leaf, grouper->leaves)
        if (can_absorb(grouper, seat, group_of(grouper, leaf->node)))
            absorb(grouper, seat, group_of(grouper, leaf->node));
    record_reads(grouper, seat);
}

void group_roots(Fusion *fusion) {
    Grouper grouper = {fusion, NEW_ARRAY(fusion->arena, Seat, fusion->graph->nodes.count), {0}};
    VEC_EACH (node, fusion->graph->nodes)
        if (facts_of(fusion, *node)->is_root)
            place(&grouper, *node);
}
