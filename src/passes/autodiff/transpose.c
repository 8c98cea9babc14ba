/* The transpose of each primitive that derivative rules apply to tangents.
 *
 * Those rules never multiply two tangents or divide by one, and reduce one only by adding. An
 * operand that is added or copied in but is not linear is zero. */
#include "ir/graph/convolution.h"
#include "ir/graph/formula.h"
#include "ir/graph/layout.h"
#include "passes/autodiff/autodiff.h"

static Shape operand_shape(const Transposition *step, int i) {
    return step->node->operands[i]->type.shape;
}

static void transpose_neg(const Transposition *step) {
    step->shares[0] = negate(step->cotangent);
}

static void transpose_add(const Transposition *step) {
    step->shares[0] = step->cotangent;
    step->shares[1] = step->cotangent;
}

static void transpose_sub(const Transposition *step) {
    step->shares[0] = step->cotangent;
    step->shares[1] = negate(step->cotangent);
}

static void transpose_mul(const Transposition *step) {
    int linear = step->linear[0] ? 0 : 1;
    step->shares[linear] = multiply(step->cotangent, step->node->operands[1 - linear]);
}

static void transpose_div(const Transposition *step) {
    step->shares[0] = divide(step->cotangent, step->node->operands[1]);
}

static void transpose_select(const Transposition *step) {
    Node *condition = step->node->operands[0];
    if (step->linear[1])
        step->shares[1] = masked(condition, step->cotangent);
    if (step->linear[2])
        step->shares[2] = build_select(condition, zeros_like(step->cotangent), step->cotangent);
}

static void transpose_cast(const Transposition *step) {
    step->shares[0] = build_cast(step->cotangent, step->node->operands[0]->type.dtype);
}

static void transpose_broadcast(const Transposition *step) {
    Shape from = operand_shape(step, 0);
    const Shape *to = &step->node->type.shape;
    int added = to->rank - from.rank;
    AxisSet repeated = all_axes(added);
    for (int axis = added; axis < to->rank; axis++)
        if (from.dims[axis - added] != to->dims[axis])
            repeated |= 1U << axis;
    step->shares[0] = build_reshape(build_reduce(OP_ADD, step->cotangent, repeated), from);
}

static void transpose_reduce(const Transposition *step) {
    step->shares[0] = spread(step->cotangent, operand_shape(step, 0), step->node->reduce.axes);
}

static void transpose_reshape(const Transposition *step) {
    step->shares[0] = build_reshape(step->cotangent, operand_shape(step, 0));
}

static void transpose_transpose(const Transposition *step) {
    int inverse[FRIT_MAX_RANK] = {0};
    for (int axis = 0; axis < node_rank(step->node); axis++)
        inverse[step->node->transpose.permutation[axis]] = axis;
    step->shares[0] = build_transpose(step->cotangent, inverse);
}

static void transpose_slice(const Transposition *step) {
    const Node *node = step->node;
    step->shares[0] = build_pad(step->cotangent, build_scalar(node->graph, node->type.dtype, 0),
                                &node->spacing, operand_shape(step, 0));
}

static void transpose_window(const Transposition *step) {
    int axis = step->node->window.axis;
    step->shares[0] = overlap_add(step->cotangent, axis, step->node->window.sliding,
                                  operand_shape(step, 0).dims[axis]);
}

static void transpose_pad(const Transposition *step) {
    const Node *node = step->node;
    const Spacing *spacing = &node->spacing;
    if (step->linear[0])
        step->shares[0] = build_slice(step->cotangent, spacing, operand_shape(step, 0));
    if (step->linear[1]) {
        Node *inside = build_filled(node->graph, (Type){FRIT_BOOL, operand_shape(step, 0)}, false);
        Node *is_filler =
            build_pad(inside, build_bool(node->graph, true), spacing, node->type.shape);
        step->shares[1] = reduce_all(OP_ADD, masked(is_filler, step->cotangent));
    }
}

static void transpose_concat(const Transposition *step) {
    int axis = step->node->concat.axis;
    int64_t start = 0;
    for (int i = 0; i < step->node->operand_count; i++) {
        int64_t length = operand_shape(step, i).dims[axis];
        if (step->linear[i])
            step->shares[i] = slice_along(step->cotangent, axis, start, length);
        start += length;
    }
}

static void transpose_gather(const Transposition *step) {
    const Node *node = step->node;
    step->shares[0] = build_scatter(OP_ADD, zeros_like(node->operands[0]), step->cotangent,
                                    node->operands + 1, node->operand_count - 1);
}

/* For each of a scatter's few updates, the greatest of the numbers that go to the same place. */
static Node *winners_by_pairs(Node *numbers, Node *const *indices, const Shape *places) {
    int64_t count = node_elements(indices[0]);
    Shape pairs = FRIT_SHAPE(count, count);
    Node *rivals = spread(numbers, pairs, 1U << 0);
    for (int axis = 0; axis < places->rank; axis++) {
        Node *index = indices[axis];
        index = smaller(index, build_like(index, (double)(places->dims[axis] - 1)));
        index = larger(index, zeros_like(index));
        rivals =
            masked(equal(spread(index, pairs, 1U << 0), spread(index, pairs, 1U << 1)), rivals);
    }
    return build_reshape(build_reduce(OP_MAX, rivals, 1U << 1), indices[0]->type.shape);
}

/* Which of a scatter's updates no later one overwrites: those that, having scattered their own
 * numbers, read them back. A few updates of a large array cost nothing for the rest of it. */
static Node *surviving_updates(const Node *scatter) {
    Node *const *indices = scatter->operands + 2;
    int count = scatter->operand_count - 2;
    int64_t updates = node_elements(indices[0]);
    frit_dtype dtype = position_dtype(updates);
    Type places = {dtype, shape_without(&scatter->type.shape, ~all_axes(count))};
    AxisSet listed = all_axes(node_rank(indices[0]));
    Node *numbers = flat_positions(scatter->graph, (Type){dtype, indices[0]->type.shape}, listed);
    Node *winners = NULL;
    if (updates <= shape_elements(&places.shape) / updates) {
        winners = winners_by_pairs(numbers, indices, &places.shape);
    } else {
        Node *blank = build_filled(scatter->graph, places, 0);
        winners =
            build_gather(build_scatter(OP_SELECT, blank, numbers, indices, count), indices, count);
    }
    return spread(equal(winners, numbers), scatter->operands[1]->type.shape, ~listed);
}

static void transpose_scatter(const Transposition *step) {
    const Node *node = step->node;
    Node *const *indices = node->operands + 2;
    int count = node->operand_count - 2;
    bool replaces = node->scatter.combine == OP_SELECT;
    step->shares[0] = step->cotangent;
    if (step->linear[0] && replaces)
        step->shares[0] = build_scatter(OP_SELECT, step->cotangent, zeros_like(node->operands[1]),
                                        indices, count);
    if (step->linear[1]) {
        Node *gathered = build_gather(step->cotangent, indices, count);
        bool may_collide = replaces && node_elements(indices[0]) > 1;
        step->shares[1] = may_collide ? masked(surviving_updates(node), gathered) : gathered;
    }
}

static void transpose_dot(const Transposition *step) {
    Node *const *operands = step->node->operands;
    if (step->linear[0])
        step->shares[0] = build_dot(step->cotangent, build_matrix_transpose(operands[1]));
    else
        step->shares[1] = build_dot(build_matrix_transpose(operands[0]), step->cotangent);
}

/* A sum to every rank is its own transpose, and the two that have a root are each other's. */
static void transpose_collective(const Transposition *step) {
    Op op = step->node->op;
    if (op != OP_ALL_REDUCE)
        op = op == OP_FROM_ROOT ? OP_TO_ROOT : OP_FROM_ROOT;
    step->shares[0] = build_collective(op, step->cotangent, step->node->collective);
}

static void transpose_convolve(const Transposition *step) {
    int linear = step->linear[0] ? 0 : 1;
    Convolution c = convolution_of(step->node);
    c.arrays[c.role] = step->cotangent;
    c.role = operand_role(c.role, linear);
    step->shares[linear] = build_convolve(&c);
}

/* Of the composites, only a stand-in (ir/graph/stand_in.h) is applied to tangents. The cotangent
 * goes to its path, and none to its value. */
static void transpose_stand_in(const Transposition *step) {
    step->shares[1] = step->cotangent;
}

const TransposeRule transpose_rules[OP_COUNT] = {
    [OP_NEG] = transpose_neg,
    [OP_ADD] = transpose_add,
    [OP_SUB] = transpose_sub,
    [OP_MUL] = transpose_mul,
    [OP_DIV] = transpose_div,
    [OP_SELECT] = transpose_select,
    [OP_CAST] = transpose_cast,
    [OP_BROADCAST] = transpose_broadcast,
    [OP_RESHAPE] = transpose_reshape,
    [OP_TRANSPOSE] = transpose_transpose,
    [OP_SLICE] = transpose_slice,
    [OP_PAD] = transpose_pad,
    [OP_CONCAT] = transpose_concat,
    [OP_GATHER] = transpose_gather,
    [OP_SCATTER] = transpose_scatter,
    [OP_REDUCE] = transpose_reduce,
    [OP_DOT] = transpose_dot,
    [OP_COMPOSITE] = transpose_stand_in,
    [OP_LOOP] = transpose_loop,
    [OP_RULE] = transpose_rule,
    [OP_WINDOW] = transpose_window,
    [OP_CONVOLVE] = transpose_convolve,
    [OP_ALL_REDUCE] = transpose_collective,
    [OP_FROM_ROOT] = transpose_collective,
    [OP_TO_ROOT] = transpose_collective,
};
