/* Matrix and tensor products, as views around one `dot` or sum. */
#include "ir/graph/convolution.h"
#include "ir/graph/stand_in.h"
#include "ops/array/array.h"

#include <frit/linalg.h>

/* Bools are counted as integers, and the count cast back. */
static Node *as_factor(const OpCall *call, Node *x) {
    frit_dtype dtype = common_dtype(call->operands, 2);
    return widened(convert(call, x, dtype == FRIT_BOOL ? FRIT_INT64 : dtype));
}

static Node *as_product(const OpCall *call, Node *x, Shape shape) {
    return as_result(call, build_cast(build_reshape(x, shape), common_dtype(call->operands, 2)));
}

/* The caller knows that there is room. */
static Shape with_axis(Shape shape, int64_t extent) {
    shape.dims[shape.rank++] = extent;
    return shape;
}

/* One side of a matmul. A vector is a matrix of one row or column, which the result lacks. */
typedef struct Matrices {
    Shape batch;
    int64_t rows;
    int64_t columns;
} Matrices;

static Matrices matrices_of(const Node *x, bool vector_is_row) {
    Shape shape = x->type.shape;
    if (shape.rank == 1)
        return (Matrices){.rows = vector_is_row ? 1 : shape.dims[0],
                          .columns = vector_is_row ? shape.dims[0] : 1};
    shape.rank -= 2;
    return (Matrices){shape, shape.dims[shape.rank], shape.dims[shape.rank + 1]};
}

static Node *as_batch(Node *x, const Matrices *matrices, Shape batch) {
    Shape own = with_axis(with_axis(matrices->batch, matrices->rows), matrices->columns);
    Shape shared = with_axis(with_axis(batch, matrices->rows), matrices->columns);
    return build_broadcast(build_reshape(x, own), shared);
}

frit_value *frit_matmul(frit_value *a, frit_value *b) {
    OpCall call = CALL("matmul", a, b);
    if (!call.graph)
        return NULL;
    if (!node_rank(a) || !node_rank(b))
        return call_fail(&call, FRIT_ERROR_VALUE, "an operand is a scalar");
    Matrices left = matrices_of(a, true);
    Matrices right = matrices_of(b, false);
    if (left.columns != right.rows)
        return call_fail(&call, FRIT_ERROR_VALUE, "the inner dimensions differ");
    Shape batch = left.batch;
    if (!call_merge_shapes(&call, &batch, &right.batch))
        return NULL;
    Shape shape = node_rank(a) > 1 ? with_axis(batch, left.rows) : batch;
    if (node_rank(b) > 1)
        shape = with_axis(shape, right.columns);

    /* With one matrix on the right, the batch is just more rows. */
    if (shape_elements(&right.batch) == 1) {
        left.rows *= shape_elements(&left.batch);
        batch = left.batch = right.batch = FRIT_SCALAR;
    }
    Node *product = build_dot(as_batch(as_factor(&call, a), &left, batch),
                              as_batch(as_factor(&call, b), &right, batch));
    return as_product(&call, product, shape);
}

frit_value *frit_vecdot(frit_value *a, frit_value *b, int axis) {
    OpCall call = CALL("vecdot", a, b);
    int a_axis = axis;
    int b_axis = axis;
    if (!call.graph || !call_resolve_axis(&call, &a_axis, node_rank(a)) ||
        !call_resolve_axis(&call, &b_axis, node_rank(b)))
        return NULL;
    if (a->type.shape.dims[a_axis] != b->type.shape.dims[b_axis])
        return call_fail(&call, FRIT_ERROR_VALUE, "the vectors differ in length");
    Shape batch = shape_without(&a->type.shape, 1U << a_axis);
    Shape b_batch = shape_without(&b->type.shape, 1U << b_axis);
    if (!call_merge_shapes(&call, &batch, &b_batch))
        return NULL;
    Node *left = conjugate(as_factor(&call, a));
    Node *terms = frit_multiply(frit_moveaxis(left, FRIT_AXES(axis), FRIT_AXES(-1)),
                                frit_moveaxis(as_factor(&call, b), FRIT_AXES(axis), FRIT_AXES(-1)));
    return as_product(&call, build_reduce(OP_ADD, terms, 1U << batch.rank), batch);
}

/* Past the ends of `x` both factors are 0, since a tap that is infinite would give NaN. */
static Node *sum_over_windows(Node *x, Node *taps, Sliding sliding, int64_t positions) {
    int64_t count = node_elements(taps);
    int64_t length = positions + count - 1;
    Node *everywhere = build_filled(x->graph, (Type){FRIT_BOOL, x->type.shape}, true);
    Node *inside = build_window(pad_along(everywhere, false, 0, sliding.before, length), 0, sliding,
                                positions, count);
    Node *windows =
        build_window(pad_along(x, 0, 0, sliding.before, length), 0, sliding, positions, count);
    Node *weights = masked(inside, build_broadcast(taps, FRIT_SHAPE(positions, count)));
    return build_reduce(OP_ADD, multiply(windows, weights), 1U << 1);
}

/* The same but for such NaNs. Its gradients are convolutions too, where that of a window would be a
 * sum with a term for each tap. */
static Node *as_convolution(Node *x, Node *taps, Sliding sliding, int64_t positions) {
    Convolution c = {.role = ROLE_RESPONSE,
                     .shapes = {FRIT_SHAPE(1, 1, node_elements(x), 1, 1),
                                FRIT_SHAPE(1, node_elements(taps), 1, 1, 1),
                                FRIT_SHAPE(1, 1, positions, 1, 1)},
                     .sliding = {{1, 1, 0}, sliding}};
    c.arrays[ROLE_IMAGE] = build_reshape(x, c.shapes[ROLE_IMAGE]);
    c.arrays[ROLE_FILTER] = build_reshape(taps, c.shapes[ROLE_FILTER]);
    return build_reshape(build_convolve(&c), FRIT_SHAPE(positions));
}

frit_value *frit_correlate(frit_value *x, frit_value *taps, int64_t before, int64_t after) {
    OpCall call = CALL("correlate", x, taps);
    if (!call.graph)
        return NULL;
    if (node_rank(x) != 1 || node_rank(taps) != 1)
        return call_fail(&call, FRIT_ERROR_VALUE, "an operand is not a vector");
    int64_t count = node_elements(taps);
    if (before < 0 || after < 0 || before >= count || after >= count || count > node_elements(x))
        return call_fail(&call, FRIT_ERROR_VALUE,
                         "each margin must be from 0 to below the number of taps, which must be at "
                         "most the length");
    int64_t positions = before + node_elements(x) + after - count + 1;
    Sliding sliding = {1, 1, before};
    x = as_factor(&call, x);
    taps = as_factor(&call, taps);
    if (!x || !taps)
        return NULL;
    Node *sums = sum_over_windows(x, taps, sliding, positions);
    if (node_is_inexact(x))
        sums = differentiated_as(sums, as_convolution(x, taps, sliding, positions));
    return as_product(&call, sums, FRIT_SHAPE(positions));
}

/* A matrix whose columns run over `axes` in the order given. */
static Node *contracted_last(Node *x, frit_axes axes) {
    if (!x)
        return NULL;
    frit_axes last = axes_from(node_rank(x) - axes.count, axes.count);
    return as_matrix(frit_moveaxis(x, axes, last), axis_set(&last));
}

frit_value *frit_tensordot(frit_value *a, frit_value *b, frit_axes a_axes, frit_axes b_axes) {
    OpCall call = CALL("tensordot", a, b);
    if (!call.graph || !call_resolve_axes(&call, &a_axes, node_rank(a)) ||
        !call_resolve_axes(&call, &b_axes, node_rank(b)))
        return NULL;
    if (a_axes.count != b_axes.count)
        return call_fail(&call, FRIT_ERROR_VALUE, "%d axes cannot pair with %d", a_axes.count,
                         b_axes.count);
    for (int i = 0; i < a_axes.count; i++)
        if (a->type.shape.dims[a_axes.axes[i]] != b->type.shape.dims[b_axes.axes[i]])
            return call_fail(&call, FRIT_ERROR_VALUE, "axes %d and %d differ in extent",
                             a_axes.axes[i], b_axes.axes[i]);
    Shape shape = shape_without(&a->type.shape, axis_set(&a_axes));
    Shape b_kept = shape_without(&b->type.shape, axis_set(&b_axes));
    if (!call_check_rank(&call, shape.rank + b_kept.rank))
        return NULL;
    for (int axis = 0; axis < b_kept.rank; axis++)
        shape = with_axis(shape, b_kept.dims[axis]);
    Node *product = build_dot(contracted_last(as_factor(&call, a), a_axes),
                              build_matrix_transpose(contracted_last(as_factor(&call, b), b_axes)));
    return as_product(&call, product, shape);
}

/* By repeated squaring. */
frit_value *frit_matrix_power(frit_value *x, int64_t power) {
    OpCall call = CALL("matrix_power", x);
    if (!call.graph)
        return NULL;
    const int64_t *end = x->type.shape.dims + node_rank(x);
    if (!call_require(&call, node_rank(x) >= 2 && end[-1] == end[-2], FRIT_ERROR_VALUE,
                      "the matrices must be square"))
        return NULL;
    if (!power) {
        Node *identity = frit_eye(call.graph, x->type.dtype, end[-1], end[-1], 0);
        return as_result(&call, build_broadcast(identity, x->type.shape));
    }
    x = power < 0 ? frit_inv(widened(x)) : widened(x);
    for (; power % 2 == 0; power /= 2)
        x = frit_matmul(x, x);
    Node *product = x;
    while (power /= 2) {
        x = frit_matmul(x, x);
        product = power % 2 ? frit_matmul(product, x) : product;
    }
    return as_result(&call, product);
}
