/* Updates in place: an array that a scatter or a loop changes gives its memory to the result, so
 * that an update costs what it writes. It needs the uses of each node, and leaves `modified_by`.
 *
 * That is simple for an array with no other use. Where a large array has other readers, they must
 * all come before the update. So such updates cut the graph into epochs: a node's epoch is the id
 * of the latest of them that it depends on. Each kernel is made within one epoch,
 * which keeps the order that an update imposes free of cycles. A small value that is read from the
 * array, and used in the update's epoch or after, is stored beforehand. */
#include "base/integer.h"
#include "ir/graph/part.h"
#include "passes/fuse/fusion.h"

static bool modifies_array(const Node *node) {
    return node->op == OP_SCATTER ||
           (node->op == OP_RESULT && node->result.position != LOOP_COUNTER);
}

/* The scatter itself, or the loop of a result. */
static const Node *performer_of(const Node *modifier) {
    return modifier->op == OP_RESULT ? modifier->operands[0] : modifier;
}

static int position_of(const Node *modifier) {
    return modifier->op == OP_RESULT ? modifier->result.position : 0;
}

static const Node *base_of(const Node *modifier) {
    return performer_of(modifier)->operands[position_of(modifier)];
}

bool is_modified_at(const Fusion *fusion, const Node *user, int position) {
    const Node *modifier = facts_of(fusion, user->operands[position])->modified_by;
    return modifier && performer_of(modifier) == user && position_of(modifier) == position;
}

static bool has_one_use(const Fusion *fusion, const Node *modifier) {
    const Node *user = performer_of(modifier);
    const Node *base = base_of(modifier);
    int uses = facts_of(fusion, base)->uses - (base->op == OP_INPUT);
    for (int i = 0; i < user->operand_count; i++)
        uses += i != position_of(modifier) && user->operands[i] == base;
    return uses == 1;
}

/* Whether an array with other readers is worth changing in place, and may be. Exchanges have an
 * order of their own, so among them only an input is, for which order_kernels can fall back on a
 * copy. */
static bool may_overwrite(const Fusion *fusion, const Node *array) {
    if (!is_small_part(1, &array->type.shape))
        return false;
    if (array->op != OP_INPUT)
        return modifies_array(array) && !facts_of(fusion, array)->buffer &&
               !fusion->sync_points.count;
    const GraphInput *input = &fusion->graph->inputs.items[array->input.position];
    return input->update || input->donated;
}

/* Of several modifiers of one array the last may have it, and the others are among its readers. */
static void choose_modifier(const Fusion *fusion, const Node *modifier, bool *starts_epoch) {
    const Node *base = base_of(modifier);
    NodeFacts *facts = facts_of(fusion, base);
    if (has_one_use(fusion, modifier)) {
        facts->modified_by = modifies_array(base) ? modifier : NULL;
    } else if (may_overwrite(fusion, base)) {
        facts->modified_by = modifier;
        facts->is_contended = true;
        starts_epoch[performer_of(modifier)->id] = true;
        starts_epoch[performer_of(base)->id] |= modifies_array(base);
    }
}

void plan_updates(Fusion *fusion) {
    const NodeVec *nodes = &fusion->graph->nodes;
    bool *starts_epoch = NEW_ARRAY(fusion->arena, bool, nodes->count);
    VEC_EACH (node, *nodes)
        if (facts_of(fusion, *node)->uses && modifies_array(*node))
            choose_modifier(fusion, *node, starts_epoch);
    /* So does the rest of a chain, for each version of the array to have an epoch of its own. */
    VEC_EACH (node, *nodes) {
        const Node *next = facts_of(fusion, *node)->modified_by;
        if (next && starts_epoch[performer_of(*node)->id])
            starts_epoch[performer_of(next)->id] = true;
    }
    VEC_EACH (node, *nodes) {
        NodeFacts *facts = facts_of(fusion, *node);
        facts->epoch = starts_epoch[(*node)->id] ? (*node)->id : 0;
        for (int i = 0; i < (*node)->operand_count; i++)
            facts->epoch = (int)max64(facts->epoch, facts_of(fusion, (*node)->operands[i])->epoch);
    }
}

/* The epoch from which a contended array is gone. */
static int end_of(const Fusion *fusion, const Node *array) {
    return facts_of(fusion, facts_of(fusion, array)->modified_by)->epoch;
}

/* Of the contended arrays that are loaded where the node is used, the first to go; or NULL. */
static const Node *first_to_go(const Fusion *fusion, const Node *node) {
    const NodeFacts *facts = facts_of(fusion, node);
    if (facts->is_contended)
        return node;
    return facts->is_root ? NULL : facts->first_to_go;
}

/* Makes roots of the largest expressions in `node` that could not wait for this epoch. In
 * `x.at[i].set(x[j] * 2)` that is the update. The depth is bounded by LARGEST_ROOT. */
static void store_early(const Fusion *fusion, const Node *node, int epoch) {
    NodeFacts *facts = facts_of(fusion, node);
    const Node *array = first_to_go(fusion, node);
    if (!array || array == node || end_of(fusion, array) > epoch)
        return;
    if (facts->epoch < end_of(fusion, array) && node->op != OP_BROADCAST &&
        node_elements(node) < node_elements(array)) {
        facts->is_root = true;
        return;
    }
    for (int i = 0; i < node->operand_count; i++)
        if (!i || node->operands[i] != node->operands[i - 1])
            store_early(fusion, node->operands[i], epoch);
}

void store_early_reads(const Fusion *fusion, const Node *node) {
    NodeFacts *facts = facts_of(fusion, node);
    for (int i = 0; i < node->operand_count; i++) {
        store_early(fusion, node->operands[i], facts->epoch);
        const Node *array = first_to_go(fusion, node->operands[i]);
        if (array &&
            (!facts->first_to_go || end_of(fusion, array) < end_of(fusion, facts->first_to_go)))
            facts->first_to_go = array;
    }
}

void settle_updates(Fusion *fusion) {
    const NodeVec *nodes = &fusion->graph->nodes;
    int *last_read = NEW_ARRAY(fusion->arena, int, nodes->count); /* the epoch of that kernel */
    for (int id = nodes->count - 1; id >= 0; id--) {
        const Node *node = nodes->items[id];
        NodeFacts *facts = facts_of(fusion, node);
        /* An input's update is copied to an output, and order_kernels drops that copy. */
        if (facts->is_contended && (is_given(node) || last_read[id] >= end_of(fusion, node))) {
            facts->is_contended = false;
            facts->modified_by = NULL;
        }
        int epoch = facts->is_root ? facts->epoch : last_read[id];
        for (int i = 0; facts->uses && i < node->operand_count; i++) {
            int *read = &last_read[node->operands[i]->id];
            if (!is_modified_at(fusion, node, i))
                *read = (int)max64(*read, epoch);
        }
    }
}
