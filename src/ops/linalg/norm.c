/* Norms of vectors and matrices. Zero is a kink of each, where the slope is taken as 0, as that of
 * abs is. */
#include "ir/routine/spectral.h"
#include "ops/array/array.h"
#include "ops/linalg/operands.h"

#include <frit/linalg.h>

/* Of magnitudes, so the greatest of none is 0. */
static Node *extreme(const OpCall *call, bool is_greatest, Node *sizes, AxisSet axes) {
    if (!sizes || axes_elements(&sizes->type.shape, axes))
        return build_reduce(is_greatest ? OP_MAX : OP_MIN, sizes, axes);
    return is_greatest ? build_reduce(OP_ADD, sizes, axes)
                       : call_fail(call, FRIT_ERROR_VALUE, "there is no element to choose");
}

static Node *to_power(Node *x, double exponent) {
    return x ? frit_pow(x, frit_float(x->graph, exponent)) : NULL;
}

static Node *root(Node *total, double order) {
    Node *safe = build_select(is_zero(total), ones_like(total), total);
    Node *root = order == 2 ? build_unary(OP_SQRT, safe) : to_power(safe, 1 / order);
    return build_select(is_zero(total), build_like(total, order > 0 ? 0 : INFINITY), root);
}

static Node *euclidean_norm(Node *x, AxisSet axes) {
    Node *parts[] = {real_part(x), imag_part(x)};
    SumOfSquares squares = sum_of_squares(parts, x && node_is_complex(x) ? 2 : 1, axes, 0);
    return divide(root(squares.total, 2), squares.unit);
}

/* In units of the element whose power is greatest. */
static Node *power_norm(Node *sizes, AxisSet axes, double order) {
    Node *unit = stop_gradient(build_reduce(order > 0 ? OP_MAX : OP_MIN, sizes, axes));
    unit = build_select(both(is_positive(unit), is_finite(unit)), unit, ones_like(unit));
    Node *ratios = divide(sizes, spread(unit, frit_value_shape(sizes), axes));
    return multiply(unit, root(build_reduce(OP_ADD, to_power(ratios, order), axes), order));
}

static Node *vector_norm(const OpCall *call, Node *x, AxisSet axes, double order) {
    if (order == 2)
        return euclidean_norm(x, axes);
    Node *sizes = absolute(x);
    if (order == 0)
        sizes = build_cast(build_cast(sizes, FRIT_BOOL), frit_value_dtype(sizes));
    if (order == 0 || order == 1)
        return build_reduce(OP_ADD, sizes, axes);
    return isinf(order) ? extreme(call, order > 0, sizes, axes) : power_norm(sizes, axes, order);
}

frit_value *frit_vector_norm(frit_value *x, frit_axes axes, bool keepdims, double order) {
    OpCall call = CALL("vector_norm", x);
    ReducedAxes reduction;
    if (!reduction_begin(&call, axes, keepdims, &reduction) ||
        !call_require(&call, !isnan(order), FRIT_ERROR_VALUE, "the order is NaN"))
        return NULL;
    Node *norm = vector_norm(&call, as_working(&call, x), reduction.axes, order);
    return as_computed(&call, reduction_end(&reduction, norm));
}

static Node *matrix_norm(const OpCall *call, Node *x, frit_norm norm) {
    AxisSet rows = 1U << (node_rank(call->operands[0]) - 2);
    switch (norm) {
    case FRIT_NORM_FROBENIUS:
        return euclidean_norm(x, rows | rows << 1);
    case FRIT_NORM_MAX_COLUMN:
    case FRIT_NORM_MIN_COLUMN:
        return extreme(call, norm == FRIT_NORM_MAX_COLUMN, vector_norm(call, x, rows, 1), rows);
    case FRIT_NORM_MAX_ROW:
    case FRIT_NORM_MIN_ROW:
        return extreme(call, norm == FRIT_NORM_MAX_ROW, vector_norm(call, x, rows << 1, 1), rows);
    case FRIT_NORM_MAX_SINGULAR:
    case FRIT_NORM_MIN_SINGULAR:
        return extreme(call, norm == FRIT_NORM_MAX_SINGULAR, build_svd(x, NO_VECTORS).values,
                       rows | rows << 1);
    case FRIT_NORM_NUCLEAR:
        return build_reduce(OP_ADD, build_svd(x, NO_VECTORS).values, rows | rows << 1);
    }
    return call_fail(call, FRIT_ERROR_VALUE, "there is no norm %d", (int)norm);
}

frit_value *frit_matrix_norm(frit_value *x, frit_norm norm) {
    OpCall call = CALL("matrix_norm", x);
    x = as_matrices(&call, x);
    return x ? as_computed(&call, matrix_norm(&call, x, norm)) : NULL;
}

frit_value *frit_cond_number(frit_value *x, frit_norm norm) {
    OpCall call = CALL("cond", x);
    bool is_singular_value = norm == FRIT_NORM_MAX_SINGULAR || norm == FRIT_NORM_MIN_SINGULAR;
    x = is_singular_value ? as_matrices(&call, x) : as_square(&call, x);
    if (!x || !call_require(&call, rows_of(x) && columns_of(x), FRIT_ERROR_VALUE,
                            "the matrices are empty"))
        return NULL;
    frit_norm other =
        norm == FRIT_NORM_MAX_SINGULAR ? FRIT_NORM_MIN_SINGULAR : FRIT_NORM_MAX_SINGULAR;
    Node *size = matrix_norm(&call, x, norm);
    Node *number = is_singular_value ? divide(size, matrix_norm(&call, x, other))
                                     : multiply(size, matrix_norm(&call, build_inverse(x), norm));
    Node *is_singular = both(is_nan(number), is_finite(size));
    return as_computed(&call, build_select(is_singular, build_like(number, INFINITY), number));
}
