/* What is built on the singular values that count: ranks, pseudo-inverses and least squares. */
#include "ir/graph/stand_in.h"
#include "ir/routine/spectral.h"
#include "ops/array/array.h"
#include "ops/composite.h"
#include "ops/linalg/operands.h"

#include <frit/linalg.h>

/* Which of the singular values of the call's first operand count. The tolerances may be NULL. */
static Node *significant(const OpCall *call, Node *values, Node *rtol, Node *atol) {
    if (!values)
        return NULL;
    const Node *a = call->operands[0];
    AxisSet sides = 3U << (node_rank(a) - 2);
    Node *largest = at_least(build_reduce(OP_MAX, values, sides), 0);
    if (!largest)
        return NULL;
    double usual = (double)max64(rows_of(a), columns_of(a)) * epsilon_of(values);
    Node *cutoff = multiply(largest, rtol ? convert_to(call, rtol, largest->type)
                                          : build_like(largest, usual));
    if (atol)
        cutoff = larger(cutoff, convert_to(call, atol, largest->type));
    return less(spread(at_least(cutoff, 0), values->type.shape, sides), values);
}

static Node *count_of(Node *flags) {
    return frit_count_nonzero(flags, FRIT_AXES(-2, -1), false);
}

frit_value *frit_matrix_rank(frit_value *x, frit_value *rtol, frit_value *atol) {
    OpCall call = CALL("matrix_rank", x);
    Node *values = build_svd(as_matrices(&call, x), NO_VECTORS).values;
    call_assert(&call, is_finite(values), FRIT_ERROR_VALUE, "a singular value is not finite");
    return count_of(significant(&call, values, rtol, atol));
}

/* The pseudo-inverse is scaled_right * left^H. Those two have no derivatives. */
typedef struct TruncatedSvd {
    Node *left, *scaled_right;
    Node *values, *rank;
} TruncatedSvd;

static TruncatedSvd truncated_svd(const OpCall *call, Node *a, Node *rtol) {
    Spectrum s = build_svd(a, WITH_VECTORS);
    Node *counts = significant(call, s.values, rtol, NULL);
    Node *divisors = build_select(counts, s.values, build_like(s.values, INFINITY));
    divisors = build_select(is_finite(s.values), divisors, build_like(s.values, NAN));
    Node *right = by_real(OP_DIV, s.right, stretched(divisors, s.right));
    return (TruncatedSvd){stop_gradient(s.left), stop_gradient(right), s.values, count_of(counts)};
}

/* Of X, the pseudo-inverse of a tall A whose rank does not change (Golub and Pereyra, 1973). The
 * order of the products keeps each no larger than A. */
static Node *change_of_pinv(Node *x, Node *a, Node *da) {
    Node *by_range = subtract(adjoint(da), build_dot(build_dot(adjoint(da), a), x));
    by_range = build_dot(build_dot(x, adjoint(x)), by_range);
    Node *by_kernel = build_dot(build_dot(adjoint(da), adjoint(x)), x);
    by_kernel = subtract(by_kernel, build_dot(build_dot(x, a), by_kernel));
    return subtract(add(by_range, by_kernel), build_dot(build_dot(x, da), x));
}

static Node *derive_pinv(Node *x, Node *const *tangents) {
    Node *a = x->operands[1];
    if (!tangents[1])
        return NULL;
    return rows_of(a) >= columns_of(a)
               ? change_of_pinv(x, a, tangents[1])
               : transposed(change_of_pinv(transposed(x), transposed(a), transposed(tangents[1])));
}

const CompositeRule pinv_rule = {"pinv", 1, derive_pinv, takes_matrices};

static Node *pseudo_inverse(Node *a, const TruncatedSvd *svd) {
    return ruled_by(&pinv_rule, build_dot(svd->scaled_right, adjoint(svd->left)), a);
}

frit_value *frit_pinv(frit_value *x, frit_value *rtol) {
    OpCall call = CALL("pinv", x);
    Node *a = as_matrices(&call, x);
    TruncatedSvd svd = truncated_svd(&call, a, rtol);
    return as_computed(&call, pseudo_inverse(a, &svd));
}

frit_least_squares frit_lstsq(frit_value *a, frit_value *b, frit_value *rtol) {
    OpCall call = CALL("lstsq", a, b);
    bool is_vector = frit_value_shape(b).rank == 1;
    a = as_matrices(&call, a);
    b = as_matrices(&call, is_vector ? frit_expand_dims(b, FRIT_AXES(1)) : b);
    if (!a || !b ||
        !call_require(&call, rows_of(a) == rows_of(b), FRIT_ERROR_VALUE,
                      "the two sides differ in their rows"))
        return (frit_least_squares){0};
    TruncatedSvd svd = truncated_svd(&call, a, rtol);
    Node *x = differentiated_as(frit_matmul(svd.scaled_right, frit_matmul(adjoint(svd.left), b)),
                                frit_matmul(pseudo_inverse(a, &svd), b));
    Node *misses = absolute_square(frit_subtract(b, frit_matmul(a, x)));
    frit_least_squares made = {as_computed(&call, is_vector ? frit_squeeze(x, FRIT_AXES(-1)) : x),
                               as_computed(&call, frit_sum(misses, FRIT_AXES(-2), false)), svd.rank,
                               as_computed_vectors(&call, svd.values)};
    return has_failed(&call) ? (frit_least_squares){0} : made;
}
