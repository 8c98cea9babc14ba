/* The reduced QR factorisation. It packs R, and then Q. */
#include "base/integer.h"
#include "ir/routine/spectral.h"

/* dQ = Q turn + (I - Q Q^H) ratio */
typedef struct QrChange {
    QrFactors qr;
    Node *ratio; /* dA R^-1, in the columns that R has a diagonal for */
    Node *along; /* Q^H times that */
    Node *turn;  /* Q^H dQ */
} QrChange;

/* `along` is the sum of `turn`, which is skew, and of dR R^-1, which is an upper triangle with a
 * real diagonal (Walter and Lehmann, "Algorithmic differentiation of linear algebra functions"). */
static QrChange change_of(Node *a, Node *da) {
    QrFactors qr = build_qr(a, WITH_VECTORS);
    int64_t side = rows_of(qr.r);
    Node *ratio = transposed(build_substitute(block_of(qr.r, 0, side, 0, side),
                                              transposed(block_of(da, 0, rows_of(a), 0, side)),
                                              TRIANGLE_UPPER | TRIANGLE_TRANSPOSED));
    Node *along = build_dot(adjoint(qr.q), ratio);
    Node *half = scale(add(triangle_of(along, 0), triangle_of(along, TRIANGLE_UNIT)), 0.5);
    return (QrChange){qr, ratio, along, subtract(half, adjoint(half))};
}

static Node *derive_q(Node *q, Node *const *tangents) {
    if (!tangents[1])
        return NULL;
    QrChange c = change_of(q->operands[1], tangents[1]);
    return add(c.ratio, build_dot(c.qr.q, subtract(c.turn, c.along)));
}

static Node *derive_r(Node *r, Node *const *tangents) {
    if (!tangents[1])
        return NULL;
    QrChange c = change_of(r->operands[1], tangents[1]);
    return triangle_of(subtract(build_dot(adjoint(c.qr.q), tangents[1]), build_dot(c.turn, c.qr.r)),
                       TRIANGLE_UPPER);
}

const CompositeRule qr_q_rule = {"qr_q", 1, derive_q, takes_matrices};
const CompositeRule qr_r_rule = {"qr_r", 1, derive_r, takes_matrices};

static int64_t packed_length(int64_t rows, int64_t columns, int mode) {
    return min64(rows, columns) * (columns + mode * rows);
}

QrFactors build_qr(Node *a, SpectralMode mode) {
    int64_t rows = rows_of(a);
    int64_t columns = columns_of(a);
    int64_t side = min64(rows, columns);
    int64_t at = 0;
    Node *packed = build_spectral(OP_QR, mode, a, frit_value_dtype(a),
                                  packed_length(rows, columns, (int)mode));
    QrFactors qr = {.r = ruled_by(&qr_r_rule, unpack_transpose(packed, &at, side, columns), a)};
    if (mode == WITH_VECTORS)
        qr.q = ruled_by(&qr_q_rule, unpack_transpose(packed, &at, rows, side), a);
    return qr;
}

static const char *check(const Node *qr) {
    const Node *a = qr->operands[0];
    const char *broken = check_matrices(qr);
    return broken ? broken
                  : check_spectral(qr, a->type.dtype,
                                   packed_length(columns_of(a), rows_of(a), qr->routine.mode), 0);
}

static NativeCall call(const Node *qr) {
    return spectral_call(qr, (NativeCall){NATIVE(qr)}, 0, qr->routine.mode ? 4 : 2);
}

static Node *lower(Node *qr, int threads) {
    if (!expands(qr, threads))
        return with_lapack_threads(qr, threads);
    QrFactors factors = householder_qr(columns_first(qr));
    return pack_from_columns(qr, (Node *[]){factors.r, factors.q}, 1 + qr->routine.mode);
}

const RoutineRules qr_rules = {.check = check,
                               .call = call,
                               .derive = derive_packed,
                               .lower = lower,
                               .is_faster_compiled = true};
