/* The general eigenproblem, which only LAPACK solves. It packs the values and then the vectors,
 * which are complex. It always gives both: the values are in no order, and their derivative must be
 * in the same one.
 *
 * The derivatives are those of eigh.c, with the inverse of V for its adjoint. They let the length
 * of a vector drift, so whoever uses the vectors must normalise them. */
#include "ir/routine/spectral.h"

static Node *change_in_basis(Node *v, Node *da) {
    LuFactors lu = build_lu(v);
    Node *moved = take_rows(build_dot(build_cast(da, frit_value_dtype(v)), v), lu.sources);
    return build_substitute(lu.factors, build_substitute(lu.factors, moved, TRIANGLE_UNIT),
                            TRIANGLE_UPPER);
}

static Node *derive_values(Node *values, Node *const *tangents) {
    if (!tangents[1])
        return NULL;
    return transposed(
        diagonal_of(change_in_basis(build_eig(values->operands[1]).right, tangents[1])));
}

static Node *derive_vectors(Node *vectors, Node *const *tangents) {
    if (!tangents[1])
        return NULL;
    Spectrum s = build_eig(vectors->operands[1]);
    Node *inner = without_diagonal(change_in_basis(s.right, tangents[1]));
    return build_dot(s.right, divide(inner, gaps_between(s.values)));
}

const CompositeRule eig_values_rule = {"eig_values", 1, derive_values, takes_square};
const CompositeRule eig_vectors_rule = {"eig_vectors", 1, derive_vectors, takes_square};

Spectrum build_eig(Node *a) {
    if (!a)
        return (Spectrum){0};
    int64_t side = rows_of(a);
    int64_t at = 0;
    Node *packed = build_spectral(OP_EIG, 0, a, dtype_complex(a->type.dtype), side * (1 + side));
    Spectrum s = {.values =
                      ruled_by(&eig_values_rule, unpack(packed, &at, FRIT_SHAPE(1, side)), a)};
    s.right = ruled_by(&eig_vectors_rule, unpack_transpose(packed, &at, side, side), a);
    return s;
}

static const char *check(const Node *eig) {
    const Node *a = eig->operands[0];
    const char *broken = check_matrices(eig);
    if (broken || rows_of(a) != columns_of(a))
        return broken ? broken : "the matrices must be square";
    return check_spectral(eig, dtype_complex(a->type.dtype), rows_of(a) * (1 + rows_of(a)),
                          EIG_SQUARES);
}

static NativeCall call(const Node *eig) {
    return spectral_call(eig, (NativeCall){NATIVE(eig)}, EIG_SQUARES, 100);
}

static Node *lower(Node *eig, int threads) {
    if (threads)
        return with_lapack_threads(eig, threads);
    return graph_fail(
        eig->graph, FRIT_ERROR_UNSUPPORTED,
        "eig and eigvals run only on a CPU; eigh, for Hermitian matrices, runs anywhere");
}

const RoutineRules eig_rules = {.check = check,
                                .call = call,
                                .derive = derive_packed,
                                .lower = lower,
                                .is_faster_compiled = true};
