/* The peephole rules of simplification, with constant folding. Each takes a node whose operands are
 * simplified, and builds its result through the other rules, so one pass over a graph, in order,
 * reaches a fixed point. */
#include "passes/simplify/rewrite.h"

#include "base/integer.h"
#include "base/system/float_mode.h"
#include "ir/graph/build.h"
#include "ir/graph/layout.h"
#include "ir/interpreter/interpret.h"
#include "ir/routine/routine.h"

#include <string.h>

/* In elements. Folding more, such as a causal mask of 1,024 by 1,024, would trade a little
 * arithmetic for memory and compile time. */
enum { LARGEST_FOLD = 4096 };

static bool is_foldable(const Node *node) {
    /* The interpreter's math functions would give other bits than compiled code's. */
    if (!node->operand_count || node->op == OP_BROADCAST || op_has(node->op, OP_MATH | OP_UNIQUE) ||
        node_elements(node) > LARGEST_FOLD)
        return false;
    for (int i = 0; i < node->operand_count; i++)
        if (node->operands[i]->op != OP_CONSTANT || node_elements(node->operands[i]) > LARGEST_FOLD)
            return false;
    /* Those could fail here, where nothing can. */
    NativeCall call = op_has(node->op, OP_ROUTINE) ? routine_call(node) : (NativeCall){0};
    return !call.calls_lapack && !call.scratch_bytes;
}

Node *as_constant(Simplifier *s, const Node *node) {
    const void **operands = NEW_ARRAY(s->arena, const void *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = node->operands[i]->constant.data;
    void *result = arena_alloc(s->arena, 1, type_bytes(&node->type));
    FloatMode mode = float_mode_enter(s->flush_subnormals);
    interpret_node(node, operands, result);
    float_mode_restore(mode);
    return built(s, build_constant(s->simple, node->type, result));
}

/* The node, or a constant if that is what it comes to. */
static Node *fold(Simplifier *s, Node *node) {
    return is_foldable(built(s, node)) ? as_constant(s, node) : node;
}

static Node *filled(Simplifier *s, Type type, Scalar value) {
    Node *scalar = built(s, build_scalar(s->simple, type.dtype, value));
    return shape_elements(&type.shape) == 1 ? fold(s, build_reshape(scalar, type.shape))
                                            : built(s, build_broadcast(scalar, type.shape));
}

/* Here and below, two views of a kind become one, so that inverse ones cancel. */
static Node *reshape(Simplifier *s, Node *x, Shape shape) {
    if (x->op == OP_RESHAPE)
        x = x->operands[0];
    return fold(s, build_reshape(x, shape));
}

static Node *broadcast(Simplifier *s, Node *x, Shape shape) {
    if (node_elements(x) == shape_elements(&shape))
        return reshape(s, x, shape);
    if (x->op == OP_BROADCAST)
        x = x->operands[0];
    if (node_elements(x) == 1)
        x = reshape(s, x, FRIT_SCALAR);
    return built(s, build_broadcast(x, shape));
}

/* A transpose that moves only axes of extent 1, as that of the groups in a plain convolution does,
 * is a reshape. Fusion sees through a reshape, but a transpose would end the dot's kernel. */
static Node *transpose(Simplifier *s, Node *x, const int *axes) {
    int permutation[FRIT_MAX_RANK] = {0};
    bool composes = x->op == OP_TRANSPOSE;
    for (int axis = 0; axis < node_rank(x); axis++)
        permutation[axis] = composes ? x->transpose.permutation[axes[axis]] : axes[axis];
    if (composes)
        x = x->operands[0];

    Shape shape = x->type.shape;
    bool keeps_order = true;
    for (int axis = 0, last = -1; axis < shape.rank; axis++) {
        shape.dims[axis] = x->type.shape.dims[permutation[axis]];
        if (shape.dims[axis] > 1) {
            keeps_order &= permutation[axis] > last;
            last = permutation[axis];
        }
    }
    return keeps_order ? reshape(s, x, shape) : fold(s, build_transpose(x, permutation));
}

/* The smallest shape that all the operands are broadcast from. */
static Shape shape_before_broadcasts(const Node *node) {
    Shape core = node->type.shape;
    for (int axis = 0; axis < core.rank; axis++)
        core.dims[axis] = 1;
    for (int i = 0; i < node->operand_count; i++) {
        const Node *operand = node->operands[i];
        const Shape *from =
            &(operand->op == OP_BROADCAST ? operand->operands[0] : operand)->type.shape;
        int64_t *dims = core.dims + core.rank - from->rank;
        for (int axis = 0; axis < from->rank; axis++)
            dims[axis] = max64(dims[axis], from->dims[axis]);
    }
    return shape_elements(&core) == 1 ? FRIT_SCALAR : core;
}

/* Whether it works on a few constant integers and a scalar, as wrapping the indices of
 * `u[[1, 2, -1]]` does. Folded, those can name the components of a small axis. */
static bool is_constant_indexing(const Node *node) {
    enum { FEW_INDICES = 64 };
    for (int i = 0; i < node->operand_count; i++) {
        const Node *operand = node->operands[i];
        const Node *source = operand->op == OP_BROADCAST ? operand->operands[0] : operand;
        if (node_is_float(source) || source->op != OP_CONSTANT)
            return false;
    }
    return node_elements(node) <= FEW_INDICES;
}

static Node *fold_indexing(Simplifier *s, const Node *pattern) {
    Node *operands[3];
    for (int i = 0; i < pattern->operand_count; i++) {
        Node *operand = pattern->operands[i];
        operands[i] = operand->op == OP_CONSTANT ? operand : as_constant(s, operand);
    }
    return fold(s, graph_clone(s->simple, pattern, operands));
}

/* Does an elementwise op before its operands' broadcasts, so that Adam's bias correction is worked
 * out once, and not for each weight. The operands of `pattern` are simplified. */
static Node *elementwise(Simplifier *s, const Node *pattern) {
    Node core = *pattern;
    core.type.shape = shape_before_broadcasts(pattern);
    if (node_elements(&core) == node_elements(pattern))
        return is_constant_indexing(pattern) ? fold_indexing(s, pattern)
                                             : fold(s, graph_add(s->simple, pattern));
    Node *operands[3];
    for (int i = 0; i < pattern->operand_count; i++)
        operands[i] = broadcast(s, pattern->operands[i]->operands[0], core.type.shape);
    return broadcast(s, fold(s, graph_clone(s->simple, &core, operands)), pattern->type.shape);
}

static Node *binary(Simplifier *s, Op op, Node *a, Node *b) {
    return elementwise(
        s, &(Node){.op = op, .type = a->type, .operand_count = 2, .operands = (Node *[]){a, b}});
}

static Node *reduce(Simplifier *s, Op combine, Node *x, AxisSet axes, Type type) {
    for (int axis = 0; axis < node_rank(x); axis++)
        if (x->type.shape.dims[axis] == 1)
            axes &= ~(1U << axis);
    if (axes)
        return reshape(s, fold(s, build_reduce(combine, x, axes)), type.shape);
    /* Not x itself: the sum of a lone -0 is 0. */
    Node *identity = filled(s, type, op_identity(combine, type.dtype));
    return binary(s, combine, identity, reshape(s, x, type.shape));
}

static Shape with_matrix(Shape shape, int64_t rows, int64_t columns) {
    shape.dims[shape.rank - 2] = rows;
    shape.dims[shape.rank - 1] = columns;
    return shape;
}

/* Whether the matrix joins the last two axes of a transpose, as a view of packed weights does. Kept
 * apart, they can each have a loop. */
static bool has_split_columns(const Node *matrix) {
    const Node *x = matrix->op == OP_RESHAPE ? matrix->operands[0] : NULL;
    return x && x->op == OP_TRANSPOSE && node_rank(matrix) == 2 && node_rank(x) == 3 &&
           x->type.shape.dims[0] == matrix->type.shape.dims[0];
}

/* The same, less columns at the end, which fill out the last panel. */
static bool has_padded_columns(const Node *matrix) {
    Spacing dense = spacing_dense();
    return matrix->op == OP_SLICE && has_split_columns(matrix->operands[0]) &&
           !memcmp(matrix->spacing.start, dense.start, 2 * sizeof *dense.start) &&
           !memcmp(matrix->spacing.step, dense.step, 2 * sizeof *dense.step) &&
           matrix->type.shape.dims[0] == matrix->operands[0]->type.shape.dims[0];
}

static bool is_large_constant(const Node *x) {
    while (x->op == OP_RESHAPE || x->op == OP_TRANSPOSE)
        x = x->operands[0];
    return x->op == OP_CONSTANT && node_elements(x) > LARGEST_FOLD;
}

static Node *times_vector(Simplifier *s, Oriented m, Node *vector, Type type) {
    int rank = type.shape.rank;
    int axis = rank - (m.sums_rows ? 1 : 2);
    Shape shape = with_matrix(type.shape, 1, 1);
    shape.dims[axis] = m.matrix->type.shape.dims[axis];
    if (!m.sums_rows && has_split_columns(m.matrix)) {
        m.matrix = m.matrix->operands[0];
        shape = shape_with_axis(shape, rank, 1);
    }
    vector = broadcast(s, reshape(s, vector, shape), m.matrix->type.shape);
    return reduce(s, OP_ADD, binary(s, OP_MUL, m.matrix, vector), 1U << axis, type);
}

/* A product with a vector reuses no element of the matrix, so it becomes a sum of products, which
 * fuses more freely. Schedulers rely on this: no dot has an axis of extent 1. */
static Node *dot(Simplifier *s, Node *a, Node *b, Type type) {
    int rank = type.shape.rank;
    int64_t rows = type.shape.dims[rank - 2];
    int64_t columns = type.shape.dims[rank - 1];
    int64_t depth = a->type.shape.dims[rank - 1];
    if (depth == 1) {
        Node *product = binary(s, OP_MUL, broadcast(s, a, type.shape), broadcast(s, b, type.shape));
        return reduce(s, OP_ADD, product, 0, type);
    }
    if (columns == 1)
        return times_vector(s, orient(s, a, true), b, type);
    if (rows == 1 && has_padded_columns(b)) {
        type.shape.dims[1] = b->operands[0]->type.shape.dims[1];
        return built(s, slice_along(dot(s, a, b->operands[0], type), 1, 0, columns));
    }
    if (rows == 1 && !(s->awaits_packing && is_large_constant(b)))
        return times_vector(s, orient(s, b, false), a, type);
    s->has_kept_dot |= rows == 1;
    return fold(s, build_dot(a, b));
}

static Node *concat(Simplifier *s, const Node *pattern) {
    NodeVec pieces = {0};
    for (int i = 0; i < pattern->operand_count; i++)
        if (node_elements(pattern->operands[i]))
            (void)VEC_PUSH(s->arena, pieces, pattern->operands[i]);
    return fold(s, build_concat(pieces.items, pieces.count, pattern->concat.axis));
}

/* A result that a lowered routine has packed is taken as it was before, so that it can fuse. */
static Node *slice(Simplifier *s, const Node *pattern) {
    const Node *x = pattern->operands[0];
    bool is_packed =
        s->lowers_routines && x->op == OP_CONCAT && x->operand_count <= MOST_PACKED_RESULTS;
    Spacing own = spacing_dense();
    size_t bytes = (size_t)node_rank(x) * sizeof *own.start;
    for (int i = 0; is_packed && i < x->operand_count; i++) {
        Node *piece = x->operands[i];
        if (type_equal(&piece->type, &pattern->type) &&
            !memcmp(own.start, pattern->spacing.start, bytes) &&
            !memcmp(own.step, pattern->spacing.step, bytes))
            return piece;
        own.start[x->concat.axis] += piece->type.shape.dims[x->concat.axis];
    }
    return fold(s, graph_add(s->simple, pattern));
}

/* Along the axes that a broadcast adds, every index picks the same. */
static Node *gather(Simplifier *s, const Node *pattern) {
    const Node *x = pattern->operands[0];
    int added = x->op == OP_BROADCAST ? node_rank(x) - node_rank(x->operands[0]) : 0;
    return added >= pattern->operand_count - 1 ? broadcast(s, x->operands[0], pattern->type.shape)
                                               : fold(s, graph_add(s->simple, pattern));
}

/* Simplifies the few nodes that an expansion has built on the operands of `expanded`. */
static Node *rewrite_expansion(Simplifier *s, Node *node, const Node *expanded) {
    if (node == expanded->operands[0] || node == expanded->operands[1])
        return node;
    Node **operands = NEW_ARRAY(s->arena, Node *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = rewrite_expansion(s, node->operands[i], expanded);
    Node pattern = *node;
    pattern.operands = operands;
    return rewrite(s, &pattern, false);
}

static Node *convolve(Simplifier *s, const Node *pattern) {
    Convolution c = convolution_of(pattern);
    return rewrite_expansion(s, built(s, expand_convolve(&c)), pattern);
}

static bool has_empty_operand(const Node *node) {
    for (int i = 0; i < node->operand_count; i++)
        if (!node_elements(node->operands[i]))
            return true;
    return false;
}

static Node *without_empty_operands(Simplifier *s, const Node *pattern) {
    switch (pattern->op) {
    case OP_CONCAT:
        return concat(s, pattern);
    case OP_PAD:
        return broadcast(s, pattern->operands[1], pattern->type.shape);
    case OP_SCATTER:
        return pattern->operands[0];
    case OP_REDUCE:
        return filled(s, pattern->type, op_identity(pattern->reduce.combine, pattern->type.dtype));
    default: /* a product or a gather */
        return filled(s, pattern->type, 0);
    }
}

/* The permutation of a node's transposed operands, if they agree and all others are broadcast. */
static const int *shared_permutation(const Node *node) {
    const int *shared = NULL;
    for (int i = 0; i < node->operand_count; i++) {
        const Node *operand = node->operands[i];
        const int *own = operand->transpose.permutation;
        if (operand->op == OP_BROADCAST)
            continue;
        if (operand->op != OP_TRANSPOSE ||
            (shared && memcmp(shared, own, (size_t)node_rank(node) * sizeof *own) != 0))
            return NULL;
        shared = own;
    }
    return shared;
}

static Shape permuted(Shape shape, const int *permutation) {
    Shape result = shape;
    for (int axis = 0; axis < shape.rank; axis++)
        result.dims[axis] = shape.dims[permutation[axis]];
    return result;
}

static Node *transpose_before_broadcast(Simplifier *s, Node *x, const int *permutation) {
    if (x->op != OP_BROADCAST)
        return transpose(s, x, permutation);
    Node *source = transpose(s, reshape(s, x->operands[0], broadcast_source_shape(x)), permutation);
    return broadcast(s, source, permuted(x->type.shape, permutation));
}

/* Does an elementwise op, a slice or a concat before its operands' transposes. They then move
 * toward the outputs and cancel where they meet their inverses. Without this, a channels-first ONNX
 * model would transpose each layer's image there and back. */
static Node *sink_transposes(Simplifier *s, const Node *pattern, const int *permutation) {
    Node before = *pattern;
    int inverse[FRIT_MAX_RANK] = {0};
    for (int axis = 0; axis < node_rank(pattern); axis++)
        inverse[permutation[axis]] = axis;
    for (int axis = 0; pattern->op == OP_SLICE && axis < node_rank(pattern); axis++) {
        before.spacing.start[axis] = pattern->spacing.start[inverse[axis]];
        before.spacing.step[axis] = pattern->spacing.step[inverse[axis]];
    }
    if (pattern->op == OP_CONCAT)
        before.concat.axis = permutation[pattern->concat.axis];
    before.type.shape = permuted(pattern->type.shape, inverse);
    Node **operands = NEW_ARRAY(s->arena, Node *, pattern->operand_count);
    for (int i = 0; i < pattern->operand_count; i++)
        operands[i] = transpose_before_broadcast(s, pattern->operands[i], inverse);
    before.operands = operands;
    return transpose(s, rewrite(s, &before, false), permutation);
}

static bool commutes_with_transposes(Op op) {
    return op_is(op, CLASS_ELEMENTWISE) || op == OP_SLICE || op == OP_CONCAT;
}

Node *rewrite(Simplifier *s, const Node *pattern, bool owns_operand) {
    Node *x = pattern->operand_count ? pattern->operands[0] : NULL;
    Scalar value = 0;
    if (pattern->op != OP_INPUT && !node_elements(pattern))
        return built(s, build_constant(s->simple, pattern->type, NULL));
    if (!x)
        return built(s, graph_add(s->simple, pattern));
    if (op_is(pattern->op, CLASS_MARKER) && pattern->op != OP_BARRIER)
        return x;
    if (pattern->op != OP_ARRIVED && pattern->op != OP_CALLBACK && has_empty_operand(pattern))
        return without_empty_operands(s, pattern);
    /* Otherwise `where(is_training, dropout(x), x)` would compute both, whatever the constant. */
    if (pattern->op == OP_SELECT && node_is_filled(x, &value))
        return pattern->operands[value ? 1 : 2];
    /* This is what is left of a loop's status, if its checks are known to pass. */
    if (pattern->op == OP_SELECT && pattern->operands[1] == pattern->operands[2])
        return pattern->operands[1];
    const int *permutation =
        commutes_with_transposes(pattern->op) ? shared_permutation(pattern) : NULL;
    if (permutation)
        return sink_transposes(s, pattern, permutation);
    if (op_is(pattern->op, CLASS_ELEMENTWISE))
        return elementwise(s, pattern);

    switch (pattern->op) {
    case OP_RESHAPE:
        return reshape(s, x, pattern->type.shape);
    case OP_BROADCAST:
        return broadcast(s, x, pattern->type.shape);
    case OP_TRANSPOSE:
        /* (a b)' is b' a', as in the gradient of attention's keys. What follows can then be the
         * dot's epilogue, and needs no kernel of its own to transpose. */
        if (x->op == OP_DOT && owns_operand && swaps_matrix_axes(pattern))
            return dot(s, transpose(s, x->operands[1], pattern->transpose.permutation),
                       transpose(s, x->operands[0], pattern->transpose.permutation), pattern->type);
        return transpose(s, x, pattern->transpose.permutation);
    case OP_SLICE:
        return slice(s, pattern);
    case OP_GATHER:
        return gather(s, pattern);
    case OP_REDUCE:
        if (pattern->reduce.bounds_lanes && node_elements(x) > 1)
            return fold(s, build_lane_bound(x));
        return reduce(s, pattern->reduce.combine, x, pattern->reduce.axes, pattern->type);
    case OP_DOT:
        return dot(s, x, pattern->operands[1], pattern->type);
    case OP_CONVOLVE:
        return convolve(s, pattern);
    case OP_CHECK:
        return node_is_filled(x, &value) && value ? x : built(s, graph_add(s->simple, pattern));
    default:
        return fold(s, graph_add(s->simple, pattern));
    }
}
