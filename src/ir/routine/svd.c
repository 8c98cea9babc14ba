/* The reduced SVD A = U S V^H, of matrices with no more columns than rows. It packs the values, and
 * then U and V^H.
 *
 * The diagonal of U^H dA V is the change of the values. Its Hermitian part turns U and V together,
 * and its skew part turns them apart (Townsend, "Differentiating the singular value decomposition",
 * 2016). */
#include "ir/routine/spectral.h"

static Node *derive_values(Node *values, Node *const *tangents) {
    if (!tangents[1])
        return NULL;
    Spectrum s = build_svd(values->operands[1], WITH_VECTORS);
    return real_column_products(s.left, build_dot(tangents[1], s.right));
}

/* U^H dU if `apart` is OP_ADD, and V^H dV if it is OP_SUB. Real vectors have no phase to turn. */
static Node *turn_of(Node *inner, Node *values, Op apart) {
    Node *later = stretched(values, inner);
    Node *skew = subtract(inner, adjoint(inner));
    skew = by_real(OP_DIV, skew, add(later, transposed(later)));
    Node *hermitian =
        by_real(OP_DIV, without_diagonal(add(inner, adjoint(inner))), gaps_between(values));
    bool has_phases = inner && node_is_complex(inner) && apart == OP_ADD;
    Node *phases = has_phases ? subtract(skew, without_diagonal(skew)) : NULL;
    return combine_optional(
        OP_ADD, scale(build_binary(apart, hermitian, without_diagonal(skew)), 0.5), phases);
}

static Node *derive_left(Node *u, Node *const *tangents) {
    if (!tangents[1])
        return NULL;
    Spectrum s = build_svd(u->operands[1], WITH_VECTORS);
    Node *moved = build_dot(tangents[1], s.right);
    Node *inner = build_dot(adjoint(s.left), moved);
    Node *within = build_dot(s.left, turn_of(inner, s.values, OP_ADD));
    if (rows_of(u) == columns_of(u))
        return within;
    Node *outside = subtract(moved, build_dot(s.left, inner));
    return add(within, by_real(OP_DIV, outside, stretched(s.values, outside)));
}

static Node *derive_right(Node *v, Node *const *tangents) {
    if (!tangents[1])
        return NULL;
    Spectrum s = build_svd(v->operands[1], WITH_VECTORS);
    Node *inner = build_dot(adjoint(s.left), build_dot(tangents[1], s.right));
    return build_dot(s.right, turn_of(inner, s.values, OP_SUB));
}

static bool takes_tall(const Node *composite) {
    const Node *a = composite->operands[1];
    return takes_matrices(composite) && rows_of(a) >= columns_of(a);
}

const CompositeRule svd_values_rule = {"svd_values", 1, derive_values, takes_tall};
const CompositeRule svd_left_rule = {"svd_left", 1, derive_left, takes_tall};
const CompositeRule svd_right_rule = {"svd_right", 1, derive_right, takes_tall};

static int64_t packed_length(int64_t rows, int64_t side, int mode) {
    return side * (1 + mode * (rows + side));
}

Spectrum build_svd(Node *a, SpectralMode mode) {
    int64_t rows = rows_of(a);
    int64_t side = columns_of(a);
    if (rows < side) {
        Spectrum s = build_svd(adjoint(a), mode);
        return (Spectrum){s.right, s.values, s.left};
    }
    int64_t at = 0;
    Node *packed =
        build_spectral(OP_SVD, mode, a, frit_value_dtype(a), packed_length(rows, side, (int)mode));
    Node *values = real_part(unpack(packed, &at, FRIT_SHAPE(1, side)));
    Spectrum s = {.values = ruled_by(&svd_values_rule, values, a)};
    if (mode == WITH_VECTORS) {
        s.left = ruled_by(&svd_left_rule, unpack_transpose(packed, &at, rows, side), a);
        s.right =
            ruled_by(&svd_right_rule, conjugate(unpack(packed, &at, FRIT_SHAPE(side, side))), a);
    }
    return s;
}

static const char *check(const Node *svd) {
    const Node *a = svd->operands[0];
    const char *broken = check_matrices(svd);
    if (broken || rows_of(a) > columns_of(a))
        return broken ? broken : "it takes the transposes of tall matrices";
    int mode = svd->routine.mode;
    return check_spectral(svd, a->type.dtype, packed_length(columns_of(a), rows_of(a), mode),
                          mode * SVD_SQUARES);
}

static NativeCall call(const Node *svd) {
    int mode = svd->routine.mode;
    return spectral_call(svd, (NativeCall){NATIVE(svd)}, mode * SVD_SQUARES, mode ? 40 : 16);
}

static Node *lower(Node *svd, int threads) {
    if (!expands(svd, threads))
        return with_lapack_threads(svd, threads);
    Spectrum s = jacobi_svd(columns_first(svd));
    Node *results[] = {s.values, s.left, conjugate(build_swap(s.right, COLUMN_AXIS, ROW_AXIS))};
    return pack_from_columns(svd, results, 1 + 2 * svd->routine.mode);
}

const RoutineRules svd_rules = {.check = check,
                                .call = call,
                                .derive = derive_packed,
                                .lower = lower,
                                .is_faster_compiled = true};
