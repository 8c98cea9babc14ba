/* QR, eigenvalues and singular values, and the one form that their vectors are given. */
#include "ir/graph/stand_in.h"
#include "ir/routine/spectral.h"
#include "ops/array/array.h"
#include "ops/linalg/operands.h"

#include <frit/linalg.h>

/* ---- QR ---- */

/* The further columns of a product of as many Householder reflections as `q` has columns. The
 * product differs from the identity only within the span of q - I, and that fixes them. */
static Node *further_columns(Node *q) {
    int64_t side = columns_of(q);
    int64_t rest = rows_of(q) - side;
    Node *span = subtract(q, identity_like(q));
    Node *weights = build_solve(adjoint(block_of(span, 0, side, 0, side)),
                                adjoint(block_of(span, side, rest, 0, side)));
    Node *change = build_dot(span, weights);
    Node *is_own = equal(row_numbers(change), offset_by(column_numbers(change), (double)side));
    return add(change, build_cast(is_own, frit_value_dtype(q)));
}

/* Columns of zeros add no reflections. They would leave no derivative, so that has another path. */
static QrFactors complete_qr(Node *a) {
    QrFactors reduced = build_qr(a, WITH_VECTORS);
    int64_t rows = rows_of(a);
    if (rows <= columns_of(a))
        return reduced;
    int axis = node_rank(a) - 2;
    QrFactors whole = build_qr(pad_along(a, 0, axis + 1, 0, rows), WITH_VECTORS);
    return (QrFactors){
        differentiated_as(whole.q, side_by_side(reduced.q, further_columns(reduced.q))),
        differentiated_as(block_of(whole.r, 0, rows, 0, columns_of(a)),
                          pad_along(reduced.r, 0, axis, 0, rows))};
}

frit_qr_factors frit_qr(frit_value *x, frit_qr_mode mode) {
    OpCall call = CALL("qr", x);
    call_require(&call, (unsigned)mode <= FRIT_QR_R, FRIT_ERROR_VALUE,
                 "the mode is not a frit_qr_mode");
    Node *a = as_matrices(&call, x);
    QrFactors qr = mode == FRIT_QR_COMPLETE
                       ? complete_qr(a)
                       : build_qr(a, mode == FRIT_QR_R ? NO_VECTORS : WITH_VECTORS);
    frit_qr_factors made = {as_computed(&call, qr.q), as_computed(&call, qr.r)};
    return has_failed(&call) ? (frit_qr_factors){0} : made;
}

/* ---- The form of a vector ---- */

/* The greatest element itself would not do: rounding would choose between those of (1, -1). */
static const double LARGE_SHARE = 0.93;

/* As a row, the factor of magnitude 1 that makes the first large element of each column positive.
 */
static Node *phases_of(Node *vectors) {
    if (!vectors)
        return NULL;
    Shape shape = vectors->type.shape;
    AxisSet down = 1U << (shape.rank - 2);
    Node *sizes = absolute_square(vectors);
    Node *least = scale(build_reduce(OP_MAX, sizes, down), LARGE_SHARE * LARGE_SHARE);
    Node *rows = row_numbers(vectors);
    Node *candidates =
        build_select(less(sizes, spread(least, shape, down)), build_like(rows, INT32_MAX), rows);
    Node *is_first = equal(rows, spread(build_reduce(OP_MIN, candidates, down), shape, down));
    Node *first = keep_axes(build_reduce(OP_ADD, masked(is_first, vectors), down), shape, down);
    if (node_is_complex(vectors))
        return by_real(OP_DIV, conjugate(first), absolute(first));
    return build_select(is_negative(first), build_like(first, -1), ones_like(first));
}

static Node *turned(Node *vectors, Node *phases) {
    return multiply(vectors, stretched(phases, vectors));
}

/* ---- Eigenvalues ---- */

frit_eigenpairs frit_eigh(frit_value *x) {
    OpCall call = CALL("eigh", x);
    Spectrum s = build_eigh(as_square(&call, x), WITH_VECTORS);
    frit_eigenpairs made = {as_computed_vectors(&call, s.values),
                            as_computed(&call, turned(s.right, phases_of(s.right)))};
    return has_failed(&call) ? (frit_eigenpairs){0} : made;
}

frit_value *frit_eigvalsh(frit_value *x) {
    OpCall call = CALL("eigvalsh", x);
    return as_computed_vectors(&call, build_eigh(as_square(&call, x), NO_VECTORS).values);
}

frit_eigenpairs frit_eig(frit_value *x) {
    OpCall call = CALL("eig", x);
    Spectrum s = build_eig(as_square(&call, x));
    Node *lengths = build_unary(OP_SQRT, real_column_products(s.right, s.right));
    Node *vectors = turned(s.right, by_real(OP_DIV, phases_of(s.right), lengths));
    frit_eigenpairs made = {as_computed_vectors(&call, s.values), as_computed(&call, vectors)};
    return has_failed(&call) ? (frit_eigenpairs){0} : made;
}

frit_value *frit_eigvals(frit_value *x) {
    OpCall call = CALL("eigvals", x);
    return as_computed_vectors(&call, build_eig(as_square(&call, x)).values);
}

/* ---- Singular values ---- */

/* Any basis would do for the rest, but this one depends only on the vectors. */
static Node *filled_out(Node *vectors) {
    int64_t side = rows_of(vectors);
    int64_t count = columns_of(vectors);
    if (count == side)
        return vectors;
    Node *rest = block_of(complete_qr(vectors).q, 0, side, count, side - count);
    return side_by_side(vectors, turned(rest, phases_of(rest)));
}

frit_svd_factors frit_svd(frit_value *x, bool full_matrices) {
    OpCall call = CALL("svd", x);
    Spectrum s = build_svd(as_matrices(&call, x), WITH_VECTORS);
    Node *phases = phases_of(s.right);
    Node *u = turned(s.left, phases);
    Node *v = turned(s.right, phases);
    frit_svd_factors made = {as_computed(&call, full_matrices ? filled_out(u) : u),
                             as_computed_vectors(&call, s.values),
                             as_computed(&call, adjoint(full_matrices ? filled_out(v) : v))};
    return has_failed(&call) ? (frit_svd_factors){0} : made;
}

frit_value *frit_svdvals(frit_value *x) {
    OpCall call = CALL("svdvals", x);
    return as_computed_vectors(&call, build_svd(as_matrices(&call, x), NO_VECTORS).values);
}
