/* The transpose of each primitive that derivative rules apply to tangents.
 *
 * Those rules never multiply two tangents or divide by one, and reduce one only by adding. An
 * operand that is added or copied in but is not linear is zero. */
#include "ir/graph/convolution.h"
#include "ir/graph/formula.h"
#include "ir/graph/layout.h"
#include "ir/graph/part.h"
#include "ir/routine/routine.h"
#include "passes/autodiff/autodiff.h"

static Node *transpose_broadcast(const Node *node, Node *cotangent) {
    Shape from = node->operands[0]->type.shape;
    const Shape *to = &node->type.shape;
    int added = to->rank - from.rank;
    AxisSet repeated = all_axes(added);
    for (int axis = added; axis < to->rank; axis++)
        if (from.dims[axis - added] != to->dims[axis])
            repeated |= 1U << axis;
    return build_reshape(build_reduce(OP_ADD, cotangent, repeated), from);
}

static Node *transpose_transpose(const Node *node, Node *cotangent) {
    int inverse[FRIT_MAX_RANK] = {0};
    for (int axis = 0; axis < node_rank(node); axis++)
        inverse[node->transpose.permutation[axis]] = axis;
    return build_transpose(cotangent, inverse);
}

static Node *transpose_pad(const Node *node, int operand, Node *cotangent) {
    Shape inner = node->operands[0]->type.shape;
    if (operand == 0)
        return build_slice(cotangent, &node->spacing, inner);
    Node *inside = build_filled(node->graph, (Type){FRIT_BOOL, inner}, false);
    Node *is_filler =
        build_pad(inside, build_bool(node->graph, true), &node->spacing, node->type.shape);
    return reduce_all(OP_ADD, masked(is_filler, cotangent));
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

static Node *transpose_scatter(const Node *node, int operand, Node *cotangent) {
    Node *const *indices = node->operands + 2;
    int count = node->operand_count - 2;
    if (node->scatter.combine == OP_ADD)
        return operand == 0 ? cotangent : build_gather(cotangent, indices, count);
    if (operand == 0)
        return build_scatter(OP_SELECT, cotangent, zeros_like(node->operands[1]), indices, count);
    Node *gathered = build_gather(cotangent, indices, count);
    return has_distinct_places(node) ? gathered : masked(surviving_updates(node), gathered);
}

static Node *transpose_convolve(const Node *node, int operand, Node *cotangent) {
    Convolution c = convolution_of(node);
    c.arrays[c.role] = cotangent;
    c.role = operand_role(c.role, operand);
    return build_convolve(&c);
}

/* The share of the node's cotangent `c` that goes to its linear operand `i`. */
static Node *share_of(const Node *node, int i, Node *c) {
    Node *const *x = node->operands;
    Shape shape = x[i]->type.shape;
    switch (node->op) {
    case OP_NEG:
        return negate(c);
    case OP_ADD:
        return c;
    case OP_SUB:
        return i == 0 ? c : negate(c);
    case OP_MUL:
        return multiply(c, x[1 - i]);
    case OP_DIV:
        return divide(c, x[1]);
    case OP_SELECT:
        return i == 1 ? masked(x[0], c) : build_select(x[0], zeros_like(c), c);
    case OP_CAST:
        return build_cast(c, x[0]->type.dtype);
    case OP_COMPLEX:
        return i == 0 ? cotangent_part(OP_REAL, c) : negate(cotangent_part(OP_IMAG, c));
    case OP_REAL:
        return build_complex(c, zeros_like(c));
    case OP_IMAG:
        return build_complex(zeros_like(c), negate(c));
    case OP_BROADCAST:
        return transpose_broadcast(node, c);
    case OP_RESHAPE:
        return build_reshape(c, shape);
    case OP_TRANSPOSE:
        return transpose_transpose(node, c);
    case OP_SLICE:
        return build_pad(c, build_scalar(node->graph, node->type.dtype, 0), &node->spacing, shape);
    case OP_WINDOW:
        return overlap_add(c, node->window.axis, node->window.sliding,
                           shape.dims[node->window.axis]);
    case OP_PAD:
        return transpose_pad(node, i, c);
    case OP_GATHER:
        return build_scatter(OP_ADD, zeros_like(x[0]), c, x + 1, node->operand_count - 1);
    case OP_SCATTER:
        return transpose_scatter(node, i, c);
    case OP_REDUCE:
        return spread(c, shape, node->reduce.axes);
    case OP_DOT:
        return i == 0 ? build_dot(c, build_matrix_transpose(x[1]))
                      : build_dot(build_matrix_transpose(x[0]), c);
    case OP_CONVOLVE:
        return transpose_convolve(node, i, c);
    case OP_ALL_REDUCE:
        return build_all_reduce(OP_ADD, c);
    case OP_FROM_ROOT:
        return build_collective(OP_TO_ROOT, c, node->collective);
    case OP_TO_ROOT:
        return build_collective(OP_FROM_ROOT, c, node->collective);
    case OP_COMPOSITE: /* a stand-in (ir/graph/stand_in.h): all goes to its path */
        return i == 1 ? c : NULL;
    default:
        if (op_has(node->op, OP_ROUTINE))
            return routine_rules(node->op)->transpose(node, c);
        return graph_fail(node->graph, FRIT_ERROR_INTERNAL, "%s has no transpose", node_name(node));
    }
}

static void transpose_concat(const Transposition *step) {
    int axis = step->node->concat.axis;
    int64_t start = 0;
    for (int i = 0; i < step->node->operand_count; i++) {
        int64_t length = step->node->operands[i]->type.shape.dims[axis];
        if (step->linear[i])
            step->shares[i] = slice_along(step->cotangent, axis, start, length);
        start += length;
    }
}

void find_shares(const Transposition *step) {
    if (step->node->op == OP_LOOP)
        transpose_loop(step);
    else if (step->node->op == OP_RULE)
        transpose_rule(step);
    else if (step->node->op == OP_UNDERIVED)
        refuse_underived(step->node->graph);
    else if (step->node->op == OP_CONCAT)
        transpose_concat(step);
    else
        for (int i = 0; i < step->node->operand_count; i++)
            if (step->linear[i])
                step->shares[i] = share_of(step->node, i, step->cotangent);
}
