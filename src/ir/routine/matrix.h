/* What the routines on matrices share, and their builders. A matrix is the last two axes of a node.
 *
 * Each routine has three lowerings. Up to SMALL_SIDE it is expanded into arithmetic on entries,
 * which are arrays over the batch, so it fuses and vectors run across the batch. Beyond that a CPU
 * calls LAPACK, and a GPU has primitives: halves that are joined by dots, down to a loop.
 *
 * Like all builders these pass NULL along, and the sides of NULL are 0. */
#ifndef FRIT_IR_ROUTINE_MATRIX_H
#define FRIT_IR_ROUTINE_MATRIX_H

#include "ir/graph/formula.h"
#include "ir/graph/layout.h"
#include "ir/routine/routine.h"

/* ---- Builders ---- */

/* The lower factor, from the lower triangle. native/native.h says when these give NaN. */
Node *build_cholesky(Node *a);

/* X such that T X = B, where T is the triangle of `a` that the TRIANGLE_ bits name. It is linear in
 * `b`, so a derivative may apply it to a tangent. */
Node *build_substitute(Node *a, Node *b, int mode);

/* P A = L U, of square matrices. The positions are int64 columns. */
typedef struct LuFactors {
    Node *factors; /* U, and below it L without its diagonal of ones */
    Node *pivots;  /* step i swapped row i with this one */
    Node *sources; /* the row of A that each row of P A is */
} LuFactors;

LuFactors build_lu(Node *a);

/* ---- Shapes and parts ---- */

static inline int64_t rows_of(const Node *x) {
    return x ? x->type.shape.dims[node_rank(x) - 2] : 0;
}

static inline int64_t columns_of(const Node *x) {
    return x ? x->type.shape.dims[node_rank(x) - 1] : 0;
}

/* The shape of `x`, with other sides. */
Shape with_sides(const Node *x, int64_t rows, int64_t columns);

static inline Node *transposed(Node *x) {
    return build_matrix_transpose(x);
}

static inline Node *adjoint(Node *x) {
    return conjugate(transposed(x));
}

Node *block_of(Node *x, int64_t row, int64_t rows, int64_t column, int64_t columns);
Node *side_by_side(Node *left, Node *right);
Node *one_above_other(Node *top, Node *bottom);
/* A row, a column or an entry, repeated to the shape of `like`. */
Node *stretched(Node *x, const Node *like);

/* The row of each entry, and its column, as int32. */
Node *row_numbers(const Node *like);
Node *column_numbers(const Node *like);

Node *identity_like(Node *x);
/* The diagonal of square matrices, as a column. */
Node *diagonal_of(Node *x);
/* With zeros outside the triangle. TRIANGLE_UNIT leaves the diagonal out. */
Node *triangle_of(Node *x, int mode);
/* The Hermitian matrix that has the lower triangle of `x`. */
Node *hermitian_from_lower(Node *x);
/* Row i is row `sources[i]` of `x`, where that is a column of integers. */
Node *take_rows(Node *x, Node *sources);
/* NaN, in both parts if it is complex. */
Node *nan_like(Node *x);
/* `x` in each matrix where all the flags are true, and NaN in the others. */
Node *nan_unless_all(Node *flags, Node *x);

/* Where one matrix serves the batch along the `shared` axes, those become more columns of `b`. */
Node *fold_into_columns(Node *b, AxisSet shared);
Node *unfold_columns(Node *x, const Node *b, AxisSet shared);

/* ---- For the rules ---- */

/* The rule that is broken unless every operand is a matrix of floats, of one type and batch, and
 * with sides that LAPACK can count; or else NULL. */
const char *check_matrices(const Node *routine);
/* The `takes` of a composite whose value and arguments are matrices of one batch. */
bool takes_matrices(const Node *composite);

/* The call, with its cycles for so many real operations, and `calls_lapack` if a side is long. */
NativeCall matrix_call(const Node *routine, NativeCall call, double operations);
/* The same for a factorisation by blocks, with its team and the scratch for that. */
NativeCall blocked_call(const Node *routine, NativeCall call, double operations);

/* ---- For expansions ---- */

typedef struct Entries {
    Node *at[SMALL_SIDE][SMALL_SIDE]; /* each a matrix of side 1 */
} Entries;

/* It sees through what join_entries built, so it is only for after autodiff. */
Entries entries_of(Node *x);
Node *join_entries(const Entries *entries, int64_t rows, int64_t columns);

/* ---- For a GPU ---- */

/* The longest side that a loop takes whole, in a factorisation of this side. */
int64_t longest_looped_side(int64_t side);
/* The row or the column at an int64 scalar position. */
Node *row_at(Node *x, Node *position);
Node *column_at(Node *x, Node *position);
/* build_substitute without routines, for a mode that is not transposed. It makes no NaN of its own.
 */
Node *substitute_in_halves(Node *t, Node *b, int mode, int64_t longest_looped);

#endif
