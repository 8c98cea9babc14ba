/* Gathers roots into groups that share a loop nest: greedy producer-consumer and sibling fusion. It
 * needs the roots, and leaves each with a group and a part.
 *
 * Roots are taken in order. Each joins a group that it reads element for element, as an elementwise
 * step or as the epilogue of a dot or reduction; failing that, a group that reads the same array;
 * failing that, a new one. It then absorbs the groups of its domain that only it reads. A root that
 * reads a reduction broadcast back along its rows may join it too, as a later pass over each row.
 * Each group has a level above those that it reads, which keeps the groups free of cycles without a
 * search.
 *
 * Last, work on several values of an earlier group, such as an activation's slope, moves back to
 * that group if one array is then stored in place of them all. */
#include "base/integer.h"
#include "ir/graph/layout.h"
#include "passes/fuse/fusion.h"

/* A kernel of several passes gives each row to one thread, or to one block of a GPU. That pays for
 * a softmax of [512, 1000], whose rows then stay in cache. For one of [7, 50000] it would leave
 * threads idle, so each reduction keeps a kernel that they can share. Lengths are in elements. */
enum {
    SHORT_ROW = 4096,      /* is less work than a barrier or a launch, however few the rows */
    LONGEST_ROW = 1 << 16, /* fits the second-level cache */
    LENGTH_PER_ROW = 512,  /* between the two, there must be a row for each so many elements */
    MOST_PASSES = 8,       /* bounds the code, since passes may recompute what earlier ones did */
};

/* A root, input or constant that the root in hand reads, or a column through which it reads one. */
typedef struct Leaf {
    const Node *node;
    int64_t repeats; /* n, if the root's element i needs only element i / n of it; or else 0 */
} Leaf;

/* Where a root is computed: a group, and a part of its kernel. */
typedef struct RootSite {
    Group *group;
    Part part;
} RootSite;

typedef struct RootGrouper {
    Fusion *fusion;
    RootSite *last_reader;   /* by node id: the latest to read it element for element */
    RootSite *column_reader; /* the same, for any of its columns */
    VEC(Leaf) leaves;
} RootGrouper;

/* The site, after any merges of its group into others. */
static RootSite follow_merges(RootSite at) {
    while (at.group && at.group->merged_into)
        at = (RootSite){at.group->merged_into,
                        at.part == PART_INNER ? at.group->merged_as : PART_OUTER};
    return at;
}

static Group *group_of(const RootGrouper *grouper, const Node *node) {
    return facts_of(grouper->fusion, node)->group;
}

static int largest_group(const RootGrouper *grouper) {
    return grouper->fusion->list->is_body ? LARGEST_GROUP_IN_LOOP : LARGEST_GROUP;
}

/* The elements of a shape's last axes, as far back as they are in the set or have extent 1. */
static int64_t trailing_elements(const Shape *shape, AxisSet axes) {
    int64_t elements = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        elements = axis_in(axes, axis) || shape->dims[axis] == 1 ? elements * shape->dims[axis] : 1;
    return elements;
}

/* Leaf.repeats, for how the node reads its own operands. A barrier hides a broadcast, so that work
 * which passes/recompute_pairs.h has copied for another kernel does not come back as a later pass.
 */
static int64_t repeats_of(const Node *node) {
    if (node->op == OP_BARRIER)
        return node->operands[0]->op != OP_BROADCAST;
    if (node->op != OP_BROADCAST)
        return keeps_order(node);
    Shape from = broadcast_source_shape(node);
    AxisSet spread = 0;
    for (int axis = 0; axis < from.rank; axis++)
        spread |= (AxisSet)(from.dims[axis] == 1) << axis;
    int64_t repeats = trailing_elements(&node->type.shape, spread);
    return repeats * shape_elements(&from) == node_elements(node) ? repeats : 0;
}

/* The length of the anchor's rows, if its kernel may make several passes over each; or else 0. */
static int64_t multipass_row(const Node *anchor) {
    if (anchor->op != OP_REDUCE)
        return 0;
    const Node *terms = anchor->operands[0];
    int64_t length = trailing_elements(&terms->type.shape, anchor->reduce.axes);
    int64_t rows = node_elements(anchor);
    bool pays = length <= SHORT_ROW || (length <= LONGEST_ROW && length / LENGTH_PER_ROW <= rows);
    return pays && length * rows == node_elements(terms) ? length : 0;
}

/* One element of every pair, such as a part of a complex array. A vector of it takes the same loads
 * as one of the other column, so the readers of both are siblings. */
static bool is_column(const RootGrouper *grouper, const Node *node) {
    if (node->op != OP_SLICE || facts_of(grouper->fusion, node)->is_root)
        return false;
    const Node *pairs = node->operands[0];
    int last = node_rank(node) - 1;
    return last >= 0 && node->type.shape.dims[last] == 1 && pairs->type.shape.dims[last] == 2 &&
           2 * node_elements(node) == node_elements(pairs);
}

static RootSite *last_reader(const RootGrouper *grouper, const Node *leaf) {
    return is_column(grouper, leaf) ? &grouper->column_reader[leaf->operands[0]->id]
                                    : &grouper->last_reader[leaf->id];
}

static void find_leaves(RootGrouper *grouper, const Node *node, int64_t repeats) {
    for (int i = 0; i < node->operand_count; i++) {
        const Node *operand = node->operands[i];
        if (i && operand == node->operands[i - 1])
            continue;
        bool is_stored = is_given(operand) || facts_of(grouper->fusion, operand)->is_root;
        if (is_stored || is_column(grouper, operand))
            (void)VEC_PUSH(grouper->fusion->arena, grouper->leaves, (Leaf){operand, repeats});
        if (!is_stored)
            find_leaves(grouper, operand, repeats * repeats_of(operand));
    }
}

/* Whether a leaf that the group computes is in registers at this site: it is the value of the
 * same point, or a total of that point's row. */
static bool is_available(const RootGrouper *grouper, const Leaf *leaf, RootSite at) {
    const NodeFacts *facts = facts_of(grouper->fusion, leaf->node);
    if (facts->part == at.part)
        return leaf->repeats == 1;
    return at.part == PART_INNER && leaf->repeats && leaf->repeats == at.group->row &&
           facts->passes < MOST_PASSES;
}

/* Whether that holds for every leaf that the site's group computes. */
static bool reads_in_place(const RootGrouper *grouper, RootSite at) {
    VEC_EACH (leaf, grouper->leaves)
        if (group_of(grouper, leaf->node) == at.group && !is_available(grouper, leaf, at))
            return false;
    return true;
}

static bool same_reduction(const Node *a, const Node *b) {
    return a->op == OP_REDUCE && a->reduce.axes == b->reduce.axes &&
           shape_equal(&a->operands[0]->type.shape, &b->operands[0]->type.shape);
}

/* Whether the root can be computed there; or for a reduction, whether its terms can. */
static bool can_take(const RootGrouper *grouper, const Node *root, RootSite at) {
    const Group *group = at.group;
    if (!group || group->round != facts_of(grouper->fusion, root)->round ||
        group->epoch != facts_of(grouper->fusion, root)->epoch ||
        (group->anchor && facts_of(grouper->fusion, group->anchor)->is_written_in_pieces) ||
        group->size + facts_of(grouper->fusion, root)->size > largest_group(grouper))
        return false;
    if (root->op == OP_REDUCE) {
        /* An elementwise group becomes a reduction only if no other reads it, or those would have
         * to wait for the reduction to end. */
        bool fits = group->anchor ? same_reduction(group->anchor, root) : !group->is_read;
        if (!fits || at.part != PART_INNER)
            return false;
    }
    /* The level of a group that is read already cannot rise, so it may read only lower ones. */
    VEC_EACH (leaf, grouper->leaves) {
        const Group *other = group_of(grouper, leaf->node);
        if (group->is_read && other && other != group && other->level >= group->level)
            return false;
    }
    return reads_in_place(grouper, at);
}

/* The first group that the root reads in order and can join, as `relu(x @ w + b)` joins the dot.
 * Failing that, one that reads the same array, so that `sum(x)` and `max(x)` load it once. */
static RootSite find_site(const RootGrouper *grouper, const Node *root) {
    VEC_EACH (leaf, grouper->leaves) {
        const NodeFacts *facts = facts_of(grouper->fusion, leaf->node);
        RootSite producer = {facts->group, leaf->repeats == 1 ? facts->part : PART_INNER};
        if (leaf->repeats && can_take(grouper, root, producer))
            return producer;
    }
    VEC_EACH (leaf, grouper->leaves) {
        RootSite sibling = follow_merges(*last_reader(grouper, leaf->node));
        if (leaf->repeats == 1 && can_take(grouper, root, sibling))
            return sibling;
    }
    return (RootSite){0};
}

static void add_member(RootGrouper *grouper, const Node *root, RootSite at) {
    NodeFacts *facts = facts_of(grouper->fusion, root);
    facts->group = at.group;
    facts->part = at.part;
    at.group->size += facts->size;
    (void)VEC_PUSH(grouper->fusion->arena, at.group->members, (Node *)root);
}

/* A root joins only one of the groups that it reads. It absorbs the others if nothing else reads
 * them, so that a sum of several terms, as in an ODE solver's step, stores none of them. */
static bool can_absorb(const RootGrouper *grouper, RootSite at, Group *other) {
    const Group *group = at.group;
    if (!other || other == group || other->is_read || other->round != group->round ||
        other->epoch != group->epoch || other->size + group->size > largest_group(grouper) ||
        (group->is_read && other->level > group->level))
        return false;
    if (!other->anchor)
        return reads_in_place(grouper, (RootSite){other, PART_INNER});
    return group->row && same_reduction(other->anchor, group->anchor) &&
           reads_in_place(grouper, (RootSite){other, at.part});
}

static void absorb(RootGrouper *grouper, RootSite at, Group *other) {
    other->merged_into = at.group;
    other->merged_as = other->anchor ? PART_INNER : at.part;
    VEC_EACH (member, other->members)
        add_member(grouper, *member,
                   follow_merges((RootSite){other, facts_of(grouper->fusion, *member)->part}));
    at.group->level = (int)max64(at.group->level, other->level);
}

static void record_reads(RootGrouper *grouper, const Node *root, RootSite at) {
    int64_t passes = 0;
    VEC_EACH (leaf, grouper->leaves) {
        NodeFacts *facts = facts_of(grouper->fusion, leaf->node);
        if (leaf->repeats == 1)
            *last_reader(grouper, leaf->node) = at;
        if (facts->group == at.group) {
            passes = max64(passes, facts->passes);
        } else if (facts->group) {
            facts->outside_reads++;
            facts->group->is_read = true;
            at.group->level = (int)max64(at.group->level, facts->group->level + 1);
        }
    }
    facts_of(grouper->fusion, root)->passes = (int)passes + (root->op == OP_REDUCE);
}

static void place(RootGrouper *grouper, const Node *root) {
    Fusion *fusion = grouper->fusion;
    bool reduces = root->op == OP_REDUCE || root->op == OP_DOT;
    bool stands_alone = root->op == OP_DOT || facts_of(fusion, root)->is_written_in_pieces;
    if (root->op == OP_RESULT || root->op == OP_HISTORY || root->op == OP_REPLY) {
        add_member(grouper, root, (RootSite){group_of(grouper, root->operands[0]), PART_INNER});
        return;
    }
    grouper->leaves.count = 0;
    find_leaves(grouper, root, root->op == OP_REDUCE ? 1 : repeats_of(root));

    RootSite at = stands_alone ? (RootSite){0} : find_site(grouper, root);
    if (!at.group) {
        at = (RootSite){NEW(fusion->arena, Group), PART_INNER};
        at.group->round = facts_of(fusion, root)->round;
        at.group->epoch = facts_of(fusion, root)->epoch;
        (void)VEC_PUSH(fusion->arena, fusion->groups, at.group);
    }
    if (!at.group->anchor && (reduces || stands_alone)) {
        at.group->anchor = root;
        at.group->row = multipass_row(root);
    }
    add_member(grouper, root, (RootSite){at.group, reduces ? PART_OUTER : at.part});
    VEC_EACH (leaf, grouper->leaves)
        if (can_absorb(grouper, at, group_of(grouper, leaf->node)))
            absorb(grouper, at, group_of(grouper, leaf->node));
    record_reads(grouper, root, at);
}

/* The bytes that the group would not store, if it did the work on the leaves itself. */
static size_t bytes_spared(const RootGrouper *grouper, const Group *group) {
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
 * gradient of GELU needs a slope that is made from the input and its gate: the forward kernel then
 * stores the slope, rather than both. The slope of a tanh need only store no more, since it shares
 * most of the tanh's instructions there. */
static bool move_back(RootGrouper *grouper, const Node *part, const Group *reader) {
    grouper->leaves.count = 0;
    find_leaves(grouper, part, 1);
    RootSite at = find_site(grouper, part);
    size_t least_spared = type_bytes(&part->type) + (part->op != OP_SECH2);
    if (!at.group || at.group == reader || bytes_spared(grouper, at.group) < least_spared)
        return false;
    VEC_EACH (leaf, grouper->leaves)
        facts_of(grouper->fusion, leaf->node)->outside_reads -=
            group_of(grouper, leaf->node) != NULL;
    add_member(grouper, part, at);
    record_reads(grouper, part, at);
    facts_of(grouper->fusion, part)->is_root = true;
    facts_of(grouper->fusion, part)->outside_reads = 1;
    return true;
}

static void move_parts_back(RootGrouper *grouper, const Node *node, const Group *reader) {
    for (int i = 0; (keeps_order(node) || node->op == OP_REDUCE) && i < node->operand_count; i++) {
        const Node *part = node->operands[i];
        const NodeFacts *facts = facts_of(grouper->fusion, part);
        if (keeps_order(part) && !facts->is_root && facts->uses == 1 &&
            !move_back(grouper, part, reader))
            move_parts_back(grouper, part, reader);
    }
}

void group_roots(Fusion *fusion) {
    int count = fusion->graph->nodes.count;
    RootGrouper grouper = {.fusion = fusion,
                           .last_reader = NEW_ARRAY(fusion->arena, RootSite, count),
                           .column_reader = NEW_ARRAY(fusion->arena, RootSite, count)};
    VEC_EACH (node, fusion->graph->nodes)
        if (facts_of(fusion, *node)->is_root)
            place(&grouper, *node);
    VEC_EACH (node, fusion->graph->nodes)
        if (facts_of(fusion, *node)->is_root)
            move_parts_back(&grouper, *node, group_of(&grouper, *node));
}
