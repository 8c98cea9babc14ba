/* Factorisations and triangular solves: StableHLO's two ops, and the custom calls that JAX emits.
 *
 * A program that was exported for a CPU calls LAPACK by name. The last result of such a call says
 * whether it failed, and is 0 here, since frit's factors are then NaN already. */
#include "ir/routine/matrix.h"
#include "stablehlo/import.h"

#include <frit/linalg.h>
#include <string.h>

static Node *matrices(const OpSite *s, int position) {
    Node *x = s->x[position];
    site_require(s, node_rank(x) >= 2 && node_is_inexact(x), "it takes matrices of floats");
    return x;
}

/* Zeros stand for the results that have not been stored. */
static Node *with_zeros(OpSite *s, Node *first) {
    s->results[0] = first;
    for (int i = 0; i < s->result_count; i++)
        if (!s->results[i])
            s->results[i] = build_filled(s->graph, site_result_type(s, i), 0);
    return s->results[0];
}

/* ---- Triangles ---- */

Node *translate_cholesky(OpSite *s) {
    return frit_cholesky(s->x[0], !site_integer(s, "lower"));
}

static Node *potrf(OpSite *s) {
    return with_zeros(s, frit_cholesky(s->x[0], site_option(s, "uplo") == 'U'));
}

/* X A = B is A' X' = B'. */
static Node *solve_triangle(OpSite *s, bool is_left, bool is_lower, frit_matrix_form form,
                            bool is_unit) {
    Node *a = matrices(s, 0);
    Node *b = matrices(s, 1);
    if (is_left)
        return frit_solve_triangular(a, b, form, is_lower, is_unit);
    return transposed(frit_solve_triangular(form == FRIT_ADJOINT ? conjugate(a) : a, transposed(b),
                                            form == FRIT_AS_GIVEN ? FRIT_TRANSPOSED : FRIT_AS_GIVEN,
                                            is_lower, is_unit));
}

Node *translate_triangular_solve(OpSite *s) {
    enum { TRANSPOSE = 2, ADJOINT };
    int64_t form = site_integer(s, "transpose_a");
    return solve_triangle(s, site_integer(s, "left_side"), site_integer(s, "lower"),
                          form == ADJOINT     ? FRIT_ADJOINT
                          : form == TRANSPOSE ? FRIT_TRANSPOSED
                                              : FRIT_AS_GIVEN,
                          site_integer(s, "unit_diagonal"));
}

static Node *trsm(OpSite *s) {
    int64_t form = site_option(s, "trans_x");
    return solve_triangle(s, site_option(s, "side") == 'L', site_option(s, "uplo") == 'L',
                          form == 'C'   ? FRIT_ADJOINT
                          : form == 'T' ? FRIT_TRANSPOSED
                                        : FRIT_AS_GIVEN,
                          site_option(s, "diag") == 'U');
}

/* ---- LU ---- */

/* frit factors only squares. Columns of zeros after a tall matrix change nothing before them, and
 * the further columns of a wide one are a triangular solve. */
static Node *lu(OpSite *s) {
    Node *a = matrices(s, 0);
    int last = node_rank(a) - 1;
    int64_t rows = rows_of(a);
    int64_t side = min64(rows, columns_of(a));
    frit_lu_factors f = frit_lu_factor(frame_along(a, 0, last, 0, rows));
    s->results[1] = build_cast(slice_along(f.pivots, last - 1, 0, side), FRIT_INT32);
    s->results[2] = build_cast(f.permutation, FRIT_INT32);
    if (!f.lu || columns_of(a) <= rows)
        return slice_along(f.lu, last, 0, side);
    Node *rest = take_rows(slice_along(a, last, side, columns_of(a) - side),
                           build_reshape(f.permutation, with_sides(a, rows, 1)));
    return side_by_side(f.lu, frit_solve_triangular(f.lu, rest, FRIT_AS_GIVEN, true, true));
}

static Node *getrf(OpSite *s) {
    Node *factors = lu(s);
    s->results[1] = offset_by(s->results[1], 1);
    s->results[2] = NULL;
    return with_zeros(s, factors);
}

/* ---- QR ---- */

static Node *qr(OpSite *s) {
    bool is_complete = site_result_type(s, 0).shape.rank >= 2 &&
                       s->type.shape.dims[s->type.shape.rank - 1] == rows_of(matrices(s, 0));
    frit_qr_factors f = frit_qr(s->x[0], is_complete ? FRIT_QR_COMPLETE : FRIT_QR_REDUCED);
    s->results[1] = f.r;
    return f.q;
}

/* frit's own QR does not give Householder's reflections. So for the programs that want them, these
 * two take a column at a time, in a loop. Reflection j is I - tau v v^H. Its v is column j of the
 * matrix, below a 1 on the diagonal. */

static Node *column_sums(Node *x) {
    Shape shape = frit_value_shape(x);
    AxisSet down = x ? 1U << (shape.rank - 2) : 0;
    return keep_axes(build_reduce(OP_ADD, x, down), shape, down);
}

static Node *reflected(Node *x, Node *v, Node *tau) {
    Node *weights = column_sums(multiply(stretched(conjugate(v), x), x));
    return subtract(
        x, multiply(stretched(v, x), stretched(multiply(stretched(tau, weights), weights), x)));
}

/* How the row or column of each entry compares with a scalar. */
static Node *is_at(Node *numbers, Node *position) {
    return equal(numbers, spread_like(position, numbers));
}

static Node *is_past(Node *numbers, Node *position) {
    return less(spread_like(position, numbers), numbers);
}

static Node *reflector(Node *column, Node *j) {
    Node *rows = row_numbers(column);
    return build_select(is_at(rows, j), ones_like(column), masked(is_past(rows, j), column));
}

/* As LAPACK's larfg: the diagonal becomes real, with the sign opposite to its own. */
static Node *geqrf(OpSite *s) {
    Node *given = matrices(s, 0);
    int64_t steps = min64(rows_of(given), columns_of(given));
    Region *region = region_begin(build_int64(s->graph, steps), build_bool(s->graph, true), steps);
    Node *j = region_current(region, LOOP_COUNTER);
    Node *a = require_node(&s->importer->arena, s->graph, region_carry(region, given));
    Node *column = require_node(&s->importer->arena, s->graph, column_at(a, j));
    Node *rows = row_numbers(column);
    Node *head = row_at(column, j);
    Node *tail = masked(is_past(rows, j), column);
    Node *tail_length = frit_vector_norm(tail, FRIT_AXES(-2), true, 2);
    Node *stays = both(is_zero(tail_length), is_zero(imag_part(head)));
    Node *beta = negate(build_binary(
        OP_COPYSIGN, build_binary(OP_HYPOT, absolute(head), tail_length), real_part(head)));
    beta = build_select(stays, head, build_cast(beta, a->type.dtype));
    Node *tau = masked(is_not(stays), divide(subtract(beta, head), beta));
    Node *v =
        divide(tail, stretched(build_select(stays, ones_like(head), subtract(head, beta)), tail));
    Node *done = build_select(is_past(rows, j), v,
                              build_select(is_at(rows, j), stretched(beta, column), column));
    Node *columns = column_numbers(a);
    Node *next =
        build_select(is_past(columns, j), reflected(a, reflector(v, j), conjugate(tau)), a);
    region_set_next(region, LOOP_FIRST_VALUE,
                    build_select(is_at(columns, j), stretched(done, a), next));
    int batch = node_rank(given) - 2;
    region_output(region, build_reshape(tau, shape_without(&given->type.shape, 3U << batch)));
    Node *loop = region_end(region);
    s->results[1] = move_axis(build_history(loop, 0), 0, batch);
    return build_result(loop, LOOP_FIRST_VALUE);
}

static Node *orgqr(OpSite *s) {
    Node *a = matrices(s, 0);
    site_require(s, node_rank(s->x[1]) == node_rank(a) - 1, "it takes a vector for each matrix");
    int64_t steps = s->x[1]->type.shape.dims[node_rank(a) - 2];
    Node *taus = build_reshape(s->x[1], with_sides(a, 1, steps));
    Node *identity = identity_like(a);
    Region *region = region_begin(build_int64(s->graph, steps), build_bool(s->graph, true), steps);
    Node *j = subtract(build_int64(s->graph, steps - 1), region_current(region, LOOP_COUNTER));
    Node *q = region_carry(region, identity);
    stop_if_failed(&s->importer->arena, s->graph);
    region_set_next(region, LOOP_FIRST_VALUE,
                    reflected(q, reflector(column_at(a, j), j), column_at(taus, j)));
    return build_result(region_end(region), LOOP_FIRST_VALUE);
}

/* ---- Eigenvalues and singular values ---- */

static Node *syevd(OpSite *s) {
    Node *a = matrices(s, 0);
    frit_eigenpairs e = frit_eigh(site_option(s, "uplo") == 'U' ? adjoint(a) : a);
    s->results[1] = e.values;
    return with_zeros(s, e.vectors);
}

static Node *geev(OpSite *s) {
    site_require(s, site_option(s, "compute_left") == 'N', "frit lacks left eigenvectors");
    frit_eigenpairs e = frit_eig(s->x[0]);
    bool is_real = !node_is_complex(s->x[0]);
    s->results[1] = is_real ? imag_part(e.values) : NULL;
    s->results[2 + is_real] = e.vectors;
    return with_zeros(s, is_real ? real_part(e.values) : e.values);
}

static Node *gesdd(OpSite *s) {
    int64_t mode = site_option(s, "mode");
    frit_svd_factors f = mode == 'N' ? (frit_svd_factors){.s = frit_svdvals(s->x[0])}
                                     : frit_svd(s->x[0], mode == 'A');
    s->results[1] = f.s;
    s->results[2] = f.u;
    s->results[3] = f.vh;
    return with_zeros(s, NULL);
}

/* LAPACK's are named without the letter of the type, as "lapack_dpotrf_ffi" is. */
static const Translation factorisations[] = {
    {"potrf_ffi", potrf, 1, 0, NULL},
    {"trsm_ffi", trsm, 2, 0, NULL},
    {"getrf_ffi", getrf, 1, 0, NULL},
    {"geqrf_ffi", geqrf, 1, 0, NULL},
    {"orgqr_ffi", orgqr, 2, 0, NULL},
    {"ungqr_ffi", orgqr, 2, 0, NULL},
    {"syevd_ffi", syevd, 1, 0, NULL},
    {"heevd_ffi", syevd, 1, 0, NULL},
    {"geev_ffi", geev, 1, 0, NULL},
    {"gesdd_ffi", gesdd, 1, 0, NULL},
    {"gesvd_ffi", gesdd, 1, 0, NULL},
    {"Qr", geqrf, 1, 0, NULL},
    {"ProductOfElementaryHouseholderReflectors", orgqr, 2, 0, NULL},
    {"frit.lu", lu, 1, 0, NULL},
    {"frit.qr", qr, 1, 0, NULL},
};

const Translation *find_factorisation(const char *target) {
    size_t length = strlen("lapack_");
    if (!strncmp(target, "lapack_", length) && target[length])
        target += length + 1;
    for (const Translation *t = factorisations; t < factorisations + COUNT_OF(factorisations); t++)
        if (!strcmp(t->name, target))
            return t;
    return NULL;
}
