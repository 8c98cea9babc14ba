/* Determinants, from the diagonal of U. Inside this file each is a matrix of side 1. */
#include "ir/graph/region.h"
#include "ir/graph/stand_in.h"
#include "ops/linalg/operands.h"

#include <frit/linalg.h>
#include <frit/ops.h>

/* Up to this side, derivatives are those of the polynomial, and so right at any matrix to any
 * order. A side of 4 has 28 products, and one of 5 has 75. */
enum { LONGEST_POLYNOMIAL = 4 };

static Node *over_entries(Op combine, Node *x) {
    AxisSet sides = x ? 3U << (node_rank(x) - 2) : 0;
    return keep_axes(build_reduce(combine, x, sides), frit_value_shape(x), sides);
}

/* For each step of the factorisation, -1 if it swapped two rows and 1 if not. */
static Node *swap_signs(const LuFactors *lu) {
    Node *stays = equal(build_cast(lu->pivots, FRIT_INT32), row_numbers(lu->pivots));
    return offset_by(scale(build_cast(stays, frit_value_dtype(lu->factors)), 2), -1);
}

/* A column whose product is the determinant. */
static Node *signed_pivots(Node *a) {
    LuFactors lu = build_lu(a);
    return multiply(stop_gradient(diagonal_of(lu.factors)), swap_signs(&lu));
}

static Node *sign_of(Node *pivots) {
    return over_entries(OP_MUL, frit_sign(pivots));
}

static Node *logarithm_of(Node *pivots) {
    return over_entries(OP_ADD, build_unary(OP_LOG, absolute(pivots)));
}

/* The plain product is the more precise, unless it has overflowed or underflowed on the way. */
static Node *product_of(Node *pivots) {
    Node *plain = over_entries(OP_MUL, pivots);
    Node *size = build_unary(OP_EXP, logarithm_of(pivots));
    Node *safe = multiply(sign_of(pivots), build_cast(size, frit_value_dtype(pivots)));
    Node *tolerance = scale(size, sqrt(epsilon_of(size)));
    return build_select(less(absolute(subtract(plain, safe)), tolerance), plain,
                        offset_by(safe, 0));
}

/* ---- Derivatives ---- */

/* Laplace's expansion along the last row, of the first rows and a set of columns. */
static Node *minor_of(Node *a, unsigned columns) {
    int row = __builtin_popcount(columns) - 1;
    Node *sum = NULL;
    for (int j = LONGEST_POLYNOMIAL - 1, terms = 0; j >= 0; j--) {
        if (!(columns >> j & 1))
            continue;
        Node *term = block_of(a, row, 1, j, 1);
        term = row ? multiply(term, minor_of(a, columns & ~(1U << j))) : term;
        sum = terms++ ? build_binary(terms % 2 ? OP_ADD : OP_SUB, sum, term) : term;
    }
    return sum;
}

/* The adjugate of [A B; 0 D] is [det(D) adj(A), -adj(A) B adj(D); 0, det(A) adj(D)], which needs no
 * division. Each step joins the blocks on the diagonal in pairs. It takes none unless `is_wanted`.
 */
static Node *adjugate_by_blocks(Node *u, Node *is_wanted) {
    enum { ADJUGATES = LOOP_FIRST_VALUE, DETERMINANTS };
    if (!u)
        return NULL;
    int64_t levels = 64 - __builtin_clzll((uint64_t)rows_of(u) - 1);
    Node *bound = masked(is_wanted, build_int64(u->graph, levels));
    Node *identity = identity_like(u);
    Node *diagonal = diagonal_of(u);
    Region *region = region_begin(bound, build_bool(u->graph, true), levels);
    Node *level = region_current(region, LOOP_COUNTER);
    Node *adjugates = region_carry(region, identity);
    Node *determinants = region_carry(region, diagonal); /* of the block that each row is in */

    Node *rows = row_numbers(diagonal);
    Node *shift = spread_like(level, rows);
    Node *block = build_binary(OP_XOR, build_binary(OP_SHR, rows, shift), ones_like(rows));
    Node *partner = build_binary(OP_SHL, block, shift);
    Node *other = build_select(less(partner, build_like(rows, (double)rows_of(u))),
                               take_rows(determinants, partner), ones_like(diagonal));
    Node *distance = build_binary(OP_XOR, row_numbers(u), column_numbers(u));
    Node *joins = equal(build_binary(OP_SHR, distance, stretched(shift, u)), ones_like(distance));
    Node *corners = build_dot(build_dot(adjugates, masked(joins, u)), adjugates);
    region_set_next(region, ADJUGATES, subtract(multiply(stretched(other, u), adjugates), corners));
    region_set_next(region, DETERMINANTS, multiply(determinants, other));
    return build_result(region_end(region), ADJUGATES);
}

/* The trace of adj(A) dA, where adj(A) is adj(U) L^-1 P but for the sign. */
static Node *derive_determinant(Node *determinant, Node *const *tangents) {
    if (!tangents[1] || rows_of(tangents[1]) < 2)
        return tangents[1];
    LuFactors lu = build_lu(determinant->operands[1]);
    Node *u = triangle_of(lu.factors, TRIANGLE_UPPER);
    Node *vanishes = is_zero(determinant);
    Node *sign = stretched(over_entries(OP_MUL, swap_signs(&lu)), u);
    Node *exact = multiply(sign, transposed(adjugate_by_blocks(u, reduce_all(OP_MAX, vanishes))));
    Node *inverse =
        build_substitute(lu.factors, identity_like(u), TRIANGLE_UPPER | TRIANGLE_TRANSPOSED);
    Node *slopes =
        build_select(stretched(vanishes, u), exact, multiply(stretched(determinant, u), inverse));
    slopes = build_substitute(lu.factors, slopes, TRIANGLE_UNIT | TRIANGLE_TRANSPOSED);
    return over_entries(OP_ADD, multiply(slopes, take_rows(tangents[1], lu.sources)));
}

const CompositeRule determinant_rule = {"determinant", 1, derive_determinant, takes_matrices};

static Node *derive_log_determinant(Node *logarithm, Node *const *tangents) {
    return over_entries(OP_ADD,
                        multiply(transposed(build_inverse(logarithm->operands[1])), tangents[1]));
}

const CompositeRule log_determinant_rule = {"log_determinant", 1, derive_log_determinant,
                                            takes_matrices};

/* ---- The ops ---- */

static Node *as_scalars(const OpCall *call, Node *x) {
    Shape shape = frit_value_shape(x);
    shape.rank -= 2;
    return x ? as_computed(call, build_reshape(x, shape)) : NULL;
}

frit_value *frit_det(frit_value *x) {
    OpCall call = CALL("det", x);
    Node *a = as_square(&call, x);
    Node *value = product_of(signed_pivots(a));
    if (rows_of(a) > LONGEST_POLYNOMIAL)
        value = build_composite(&determinant_rule, value, &a, 1);
    else if (rows_of(a))
        value = differentiated_as(value, minor_of(a, all_axes((int)rows_of(a))));
    return as_scalars(&call, value);
}

frit_signed_logarithm frit_slogdet(frit_value *x) {
    OpCall call = CALL("slogdet", x);
    Node *a = as_square(&call, x);
    Node *pivots = signed_pivots(a);
    Node *sign = offset_by(sign_of(pivots), 0);
    Node *size = build_cast(logarithm_of(pivots), frit_value_dtype(a));
    Node *logarithm = build_composite(&log_determinant_rule, size, &a, 1);
    if (logarithm && node_is_complex(logarithm)) { /* whose imaginary part is 0, but has a slope */
        Node *angle = imag_part(logarithm);
        Node *turn = build_complex(build_unary(OP_COS, angle), build_unary(OP_SIN, angle));
        sign = differentiated_as(sign, multiply(sign, turn));
    }
    frit_signed_logarithm made = {as_scalars(&call, sign), as_scalars(&call, real_part(logarithm))};
    return made.sign && made.logabsdet ? made : (frit_signed_logarithm){0};
}
