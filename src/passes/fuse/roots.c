/* Chooses the roots: the greedy choice, in one forward walk, between computing a value once and
 * recomputing it at each use. It needs the uses and the epoch of each node, and leaves `is_root`.
 */
#include "ir/graph/layout.h"
#include "ir/graph/region.h"
#include "ir/graph/widen.h"
#include "passes/fuse/fusion.h"

static bool is_leaf(const Fusion *fusion, const Node *node) {
    return is_given(node) || facts_of(fusion, node)->is_root;
}

static int cost_as_operand(const Fusion *fusion, const Node *node) {
    return is_leaf(fusion, node) ? LOAD_COST : facts_of(fusion, node)->cost;
}

static int size_as_operand(const Fusion *fusion, const Node *node) {
    return is_leaf(fusion, node) ? LOAD_COST : facts_of(fusion, node)->size;
}

static bool repeats_operand(const Node *node, int i) {
    return op_is(node->op, CLASS_ELEMENTWISE) && i && node->operands[i] == node->operands[i - 1];
}

/* A gather at scalar indices counts: it is a slice whose start is known only at run time. Otherwise
 * each step of a scan would copy `xs[i]` before using it. So does a widening, or a dot would copy
 * its weights of 16 bits. */
static bool is_view(const Node *node) {
    return op_is(node->op, CLASS_VIEW) || is_widening(node) ||
           (node->op == OP_GATHER && !node_rank(node->operands[1]));
}

static void measure(const Fusion *fusion, const Node *node) {
    NodeFacts *facts = facts_of(fusion, node);
    facts->cost = op_table[node->op].cost;
    facts->size = facts->cost ? facts->cost : 1;
    for (int i = 0; i < node->operand_count; i++) {
        if (!repeats_operand(node, i)) {
            facts->cost += cost_as_operand(fusion, node->operands[i]);
            facts->size += size_as_operand(fusion, node->operands[i]);
        }
    }
    if (is_view(node))
        facts->cost = cost_as_operand(fusion, node->operands[0]);
    /* What is broadcast is loaded from cache, or once for the whole loop, so its load is free.
     * Otherwise `x - mean` would count as costly, and be stored for its several uses. */
    if (node->op == OP_BROADCAST && facts->cost >= LOAD_COST)
        facts->cost -= LOAD_COST;
}

/* Makes a root of the arithmetic that the node is a view of, if there is any. */
static void root_under_views(const Fusion *fusion, const Node *node) {
    if (is_leaf(fusion, node) || node->op == OP_CONSTANT)
        return;
    if (!is_view(node)) {
        facts_of(fusion, node)->is_root = true;
        return;
    }
    /* A convolution reads each element for every tap, and could not pack them a vector at a time.
     */
    const Node *widening = node->op == OP_WINDOW ? widening_under_views(node) : NULL;
    if (widening)
        facts_of(fusion, widening)->is_root = true;
    root_under_views(fusion, node->operands[0]);
    measure(fusion, node);
}

/* Whether the node reads elements of this operand several times, or reads some that it discards. A
 * costly operand is then stored: in `x * exp(scale)` for a row of scales, each row of x would take
 * the exponentials again. */
static bool rereads(const Fusion *fusion, const Node *node, int i) {
    switch (node->op) {
    case OP_BROADCAST:
    case OP_WINDOW:
    case OP_PAD:
    case OP_GATHER:
        return node_elements(node) >= 2 * node_elements(node->operands[i]);
    case OP_CONCAT:
        return !facts_of(fusion, node)->is_written_in_pieces;
    default:
        return false;
    }
}

/* A column that a broadcast lays along many rows, as `x[None, :, 0]` is in pairwise work, is copied
 * first. Otherwise each row would gather it again. */
static void root_strided_row(const Fusion *fusion, const Node *broadcast) {
    enum { MANY_ROWS = 16 };
    const Node *row = broadcast->operands[0];
    const Node *cut = row->op == OP_RESHAPE ? row->operands[0] : row;
    if (cut->op != OP_SLICE || !node_rank(row) || row->type.shape.dims[node_rank(row) - 1] == 1 ||
        node_elements(broadcast) < MANY_ROWS * node_elements(row))
        return;
    int last = node_rank(cut) - 1;
    if (cut->type.shape.dims[last] == 1 && cut->operands[0]->type.shape.dims[last] > 1)
        facts_of(fusion, cut)->is_root = true;
}

static void need_in_memory(const Fusion *fusion, const Node *node) {
    facts_of(fusion, node)->is_root = !is_given(node);
}

/* Whether a concatenation is copied piece by piece, with a kernel for each. Otherwise each element
 * is a choice among all the pieces, which fuses with its neighbours but costs more with every
 * piece.
 *
 * A few pieces are a choice, unless they are long, lie end to end and are stored anyway, as
 * flattened parameters are. More are copied, as 8 heads of [512, 40] are. The exception is a stack
 * of many short rows, such as 8 columns of 10,000, where each copy would write a little of every
 * cache line. */
static bool is_copied(const Fusion *fusion, const Node *concat) {
    enum { FEW_PIECES = 4, MOST_CHOICES = 16, SHORT_RUN = 16, MANY_ROWS = 64, LONG_RUN = 1024 };
    int64_t rows = axes_elements(&concat->type.shape, all_axes(concat->concat.axis));
    int64_t run = node_elements(concat) / rows / concat->operand_count;
    if (concat->operand_count <= FEW_PIECES)
        return facts_of(fusion, concat)->buffer && rows == 1 && run >= LONG_RUN;
    return concat->operand_count > MOST_CHOICES || run >= SHORT_RUN || rows < MANY_ROWS;
}

/* A value that is used twice is stored if it is costly, as a tanh is. The operands of a dot always
 * are, since a dot reads each element many times. */
static void decide(const Fusion *fusion, const Node *node) {
    NodeFacts *facts = facts_of(fusion, node);
    facts->is_written_in_pieces = node->op == OP_SCATTER || node->op == OP_LOOP ||
                                  op_has(node->op, OP_ROUTINE | OP_CALLS_BACK) ||
                                  (node->op == OP_CONCAT && is_copied(fusion, node));
    for (int i = 0; i < node->operand_count; i++) {
        const Node *operand = node->operands[i];
        if (node->op == OP_LOOP && loop_reads_from_memory(node, i))
            need_in_memory(fusion, operand);
        else if (op_has(node->op, OP_ROUTINE))
            need_in_memory(fusion, stored_operand(fusion, node, i));
        else if (node->op == OP_DOT ||
                 (rereads(fusion, node, i) && cost_as_operand(fusion, operand) > CHEAP))
            root_under_views(fusion, operand);
    }
    if (node->op == OP_BROADCAST)
        root_strided_row(fusion, node);
    store_early_reads(fusion, node);
    measure(fusion, node);
    if (op_is(node->op, CLASS_ANCHOR) || op_is(node->op, CLASS_CONTROL) ||
        op_is(node->op, CLASS_EFFECT) || facts->is_written_in_pieces || facts->size > LARGEST_ROOT)
        facts->is_root = true;
    else if (facts->uses > 1 && facts->cost > CHEAP && !facts->is_root)
        root_under_views(fusion, node);
}

void choose_roots(Fusion *fusion) {
    VEC_EACH (node, fusion->graph->nodes)
        if (facts_of(fusion, *node)->uses && !is_given(*node))
            decide(fusion, *node);
}
