/* The orthogonal factorisations as other primitives, for a GPU and for small matrices on a CPU.
 *
 * Here a batch of matrices is an array of [columns, rows, batch]. Each step works on whole arrays,
 * with masks for the parts that it leaves alone. So the code has one size for any matrix, and for a
 * small one passes/small_axes turns it into scalars, where the masks fold away.
 *
 * A matrix with an element that is not finite has factors of NaN. */
#ifndef FRIT_IR_ROUTINE_ORTHOGONAL_H
#define FRIT_IR_ROUTINE_ORTHOGONAL_H

#include "ir/routine/matrix.h"

enum { COLUMN_AXIS, ROW_AXIS, BATCH_AXIS };
enum { EACH_COLUMN = 1 << COLUMN_AXIS, EACH_ROW = 1 << ROW_AXIS };

typedef struct QrFactors {
    Node *q, *r;
} QrFactors;

/* The reduced factors, with LAPACK's signs. */
QrFactors householder_qr(Node *a);

/* The matrices are left * diag(values) * right^H. The values are real, and [columns, batch]. */
typedef struct Spectrum {
    Node *left, *values, *right;
} Spectrum;

/* Of the Hermitian matrices that have these lower triangles. The values ascend. */
Spectrum jacobi_eigh(Node *a);
/* Of matrices with no more columns than rows. The values descend. */
Spectrum jacobi_svd(Node *a);

/* ---- What the two methods share ---- */

static inline int64_t extent_of(const Node *x, int axis) {
    return frit_value_shape(x).dims[axis];
}

/* `x` repeated along the axes of `like` that it lacks. */
static inline Node *repeated(Node *x, const Node *like, AxisSet axes) {
    return spread(x, frit_value_shape(like), axes);
}

/* Each element's position along an axis. */
static inline Node *places_of(const Node *x, int axis) {
    return x ? build_iota(x->graph, (Type){FRIT_INT32, x->type.shape}, axis) : NULL;
}

static inline Node *on_diagonal(const Node *x) {
    return equal(places_of(x, COLUMN_AXIS), places_of(x, ROW_AXIS));
}

/* A product or a quotient of `z`, which may be complex, and the real `x`. */
static inline Node *by_real(Op op, Node *z, Node *x) {
    if (z && node_is_complex(z))
        return build_complex(build_binary(op, real_part(z), x), build_binary(op, imag_part(z), x));
    return build_binary(op, z, x);
}

/* For each matrix, the greatest magnitude. */
static inline Node *largest_of(Node *a) {
    return build_reduce(OP_MAX, build_reduce(OP_MAX, absolute(a), EACH_ROW), EACH_COLUMN);
}

/* `x`, but NaN for the members of the batch that are not sound. */
static inline Node *unless_spoilt(Node *is_sound, Node *x) {
    return build_select(build_broadcast(is_sound, frit_value_shape(x)), x, nan_like(x));
}

/* The Euclidean norm along an axis is `unit * norm`, of which neither overflows. */
typedef struct ScaledVectors {
    Node *unit, *scaled, *norm;
} ScaledVectors;

ScaledVectors scaled_vectors(Node *x, AxisSet along);

enum { STEP_STATE = 4 };

/* Replaces the state with that after step `number`, an int64 scalar. Entries may be NULL. */
typedef void (*FactorStep)(Node **state, Node *number);

/* Takes `count` steps, as a loop. */
void loop_steps(FactorStep step, Node **state, int64_t count);

#endif
