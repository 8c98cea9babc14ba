/* The eigenproblem of the Hermitian matrix that has the operand's lower triangle. It packs the
 * values, and then the vectors.
 *
 * The diagonal of V^H dA V is the change of the values, and the rest of it, over the gaps between
 * them, is V^H dV (Giles, "Collected matrix derivative results", 2008). */
#include "ir/routine/spectral.h"

static Node *derive_values(Node *values, Node *const *tangents) {
    if (!tangents[1])
        return NULL;
    Node *v = build_eigh(values->operands[1], WITH_VECTORS).right;
    return real_column_products(v, build_dot(hermitian_from_lower(tangents[1]), v));
}

static Node *derive_vectors(Node *vectors, Node *const *tangents) {
    if (!tangents[1])
        return NULL;
    Spectrum s = build_eigh(vectors->operands[1], WITH_VECTORS);
    Node *inner =
        build_dot(adjoint(s.right), build_dot(hermitian_from_lower(tangents[1]), s.right));
    return build_dot(s.right, by_real(OP_DIV, without_diagonal(inner), gaps_between(s.values)));
}

const CompositeRule eigh_values_rule = {"eigh_values", 1, derive_values, takes_square};
const CompositeRule eigh_vectors_rule = {"eigh_vectors", 1, derive_vectors, takes_square};

Spectrum build_eigh(Node *a, SpectralMode mode) {
    int64_t side = rows_of(a);
    int64_t at = 0;
    Node *packed = build_spectral(OP_EIGH, mode, a, frit_value_dtype(a), side * (1 + mode * side));
    Node *values = real_part(unpack(packed, &at, FRIT_SHAPE(1, side)));
    Spectrum s = {.values = ruled_by(&eigh_values_rule, values, a)};
    if (mode == WITH_VECTORS)
        s.left = s.right =
            ruled_by(&eigh_vectors_rule, unpack_transpose(packed, &at, side, side), a);
    return s;
}

static const char *check(const Node *eigh) {
    const Node *a = eigh->operands[0];
    const char *broken = check_matrices(eigh);
    if (broken || rows_of(a) != columns_of(a))
        return broken ? broken : "the matrices must be square";
    int mode = eigh->routine.mode;
    return check_spectral(eigh, a->type.dtype, rows_of(a) * (1 + mode * rows_of(a)),
                          mode * EIGH_SQUARES);
}

static NativeCall call(const Node *eigh) {
    int mode = eigh->routine.mode;
    return spectral_call(eigh, (NativeCall){NATIVE(eigh)}, mode * EIGH_SQUARES, mode ? 20 : 8);
}

static Node *lower(Node *eigh, int threads) {
    if (!expands(eigh, threads))
        return with_lapack_threads(eigh, threads);
    Spectrum s = jacobi_eigh(columns_first(eigh));
    return pack_from_columns(eigh, (Node *[]){s.values, s.right}, 1 + eigh->routine.mode);
}

const RoutineRules eigh_rules = {.check = check,
                                 .call = call,
                                 .derive = derive_packed,
                                 .lower = lower,
                                 .is_faster_compiled = true};
