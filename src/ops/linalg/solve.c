/* Cholesky and LU factors, and the solutions of linear systems. */
#include "ir/graph/region.h"
#include "ops/array/array.h"
#include "ops/linalg/operands.h"

#include <frit/linalg.h>

/* ---- Factors ---- */

frit_value *frit_cholesky(frit_value *x, bool upper) {
    OpCall call = CALL("cholesky", x);
    x = as_square(&call, x);
    return as_computed(&call,
                       upper ? transposed(build_cholesky(transposed(x))) : build_cholesky(x));
}

static Node *as_vectors(Node *columns) {
    Shape shape = frit_value_shape(columns);
    shape.rank--;
    return columns ? build_reshape(columns, shape) : NULL;
}

frit_lu_factors frit_lu_factor(frit_value *x) {
    OpCall call = CALL("lu_factor", x);
    LuFactors lu = build_lu(as_square(&call, x));
    frit_lu_factors made = {as_computed(&call, lu.factors), as_vectors(lu.pivots),
                            as_vectors(lu.sources)};
    return made.permutation ? made : (frit_lu_factors){0};
}

/* ---- Solving with square matrices, and columns of the same batch ---- */

static Node *solve_with_lu(Node *factors, Node *sources, Node *b) {
    return build_substitute(
        factors, build_substitute(factors, take_rows(b, sources), TRIANGLE_UNIT), TRIANGLE_UPPER);
}

/* The arguments are A, B, and then A's factors and the sources of their rows. Those two are here so
 * that vmap repeats them, where it would otherwise repeat A, and the rule factor each copy. */
static Node *derive_solve(Node *x, Node *const *tangents) {
    Node *change = tangents[2];
    if (tangents[1]) {
        Node *product = build_dot(tangents[1], x);
        change = change ? subtract(change, product) : negate(product);
    }
    return solve_with_lu(x->operands[3], x->operands[4], change);
}

const CompositeRule solve_rule = {"solve", 4, derive_solve, takes_matrices};

Node *build_solve(Node *a, Node *b) {
    LuFactors lu = build_lu(a);
    Node *arguments[] = {a, b, lu.factors, lu.sources};
    return build_composite(&solve_rule, solve_with_lu(lu.factors, lu.sources, b), arguments, 4);
}

static Node *derive_inverse(Node *inverse, Node *const *tangents) {
    return negate(build_dot(build_dot(inverse, tangents[1]), inverse));
}

const CompositeRule inverse_rule = {"inverse", 1, derive_inverse, takes_matrices};

Node *build_inverse(Node *a) {
    LuFactors lu = build_lu(a);
    Node *columns = column_numbers(a);
    Node *p = build_cast(equal(stretched(build_cast(lu.sources, FRIT_INT32), a), columns),
                         frit_value_dtype(a));
    Node *factors = lu.factors;
    Node *inverse =
        build_substitute(factors, build_substitute(factors, p, TRIANGLE_UNIT), TRIANGLE_UPPER);
    return build_composite(&inverse_rule, inverse, &a, 1);
}

frit_value *frit_inv(frit_value *x) {
    OpCall call = CALL("inv", x);
    return as_computed(&call, build_inverse(as_square(&call, x)));
}

/* ---- Solving with a vector, and batches that broadcast ---- */

typedef struct LinearSystem {
    Node *a, *b;    /* of one batch; NULL if the call has failed */
    Node *whole;    /* `b` before it was folded */
    AxisSet shared; /* the axes that were folded into its columns */
    bool is_vector;
} LinearSystem;

static Shape batch_of(const Node *x) {
    Shape shape = x->type.shape;
    shape.rank -= 2;
    return shape;
}

static Shape with_matrices(Shape batch, int64_t rows, int64_t columns) {
    return shape_with_axis(shape_with_axis(batch, batch.rank, rows), batch.rank + 1, columns);
}

/* The call's operands are A and B. Where one matrix serves many of B, it is factored once. */
static LinearSystem begin_system(const OpCall *call) {
    Node *a = as_square(call, call->operands[0]);
    Node *b = as_working(call, call->operands[1]);
    if (!a || !b ||
        !call_require(call, node_rank(b), FRIT_ERROR_VALUE, "the right side is a scalar"))
        return (LinearSystem){0};
    LinearSystem system = {.is_vector = node_rank(b) == 1};
    b = system.is_vector ? build_reshape(b, FRIT_SHAPE(node_elements(b), 1)) : b;
    if (!call_require(call, rows_of(b) == rows_of(a), FRIT_ERROR_VALUE,
                      "the two sides differ in their rows") ||
        !b)
        return (LinearSystem){0};
    Shape batch = batch_of(b);
    Shape own = batch_of(a);
    if (!call_merge_shapes(call, &batch, &own))
        return (LinearSystem){0};
    while (own.rank < batch.rank)
        own = shape_with_axis(own, 0, 1);
    for (int axis = 0; axis < batch.rank; axis++)
        system.shared |= (AxisSet)(own.dims[axis] != batch.dims[axis]) << axis;
    system.whole = build_broadcast(b, with_matrices(batch, rows_of(b), columns_of(b)));
    system.a =
        build_reshape(a, with_matrices(shape_without(&own, system.shared), rows_of(a), rows_of(a)));
    system.b = fold_into_columns(system.whole, system.shared);
    return system;
}

static Node *end_system(const OpCall *call, const LinearSystem *system, Node *x) {
    x = unfold_columns(x, system->whole, system->shared);
    return as_computed(call, system->is_vector ? as_vectors(x) : x);
}

frit_value *frit_solve(frit_value *a, frit_value *b) {
    OpCall call = CALL("solve", a, b);
    LinearSystem system = begin_system(&call);
    return end_system(&call, &system, build_solve(system.a, system.b));
}

/* The system of the conjugates has the conjugate solution. Returns the bits of the mode. */
static int apply_form(const OpCall *call, LinearSystem *system, frit_matrix_form form) {
    call_require(call, (unsigned)form <= FRIT_ADJOINT, FRIT_ERROR_VALUE,
                 "the form is not a frit_matrix_form");
    system->a = form == FRIT_ADJOINT ? conjugate(system->a) : system->a;
    return form == FRIT_AS_GIVEN ? 0 : TRIANGLE_TRANSPOSED;
}

frit_value *frit_solve_triangular(frit_value *a, frit_value *b, frit_matrix_form form, bool lower,
                                  bool unit_diagonal) {
    OpCall call = CALL("solve_triangular", a, b);
    LinearSystem system = begin_system(&call);
    int mode = apply_form(&call, &system, form) | (lower ? 0 : TRIANGLE_UPPER) |
               (unit_diagonal ? TRIANGLE_UNIT : 0);
    return end_system(&call, &system, build_substitute(system.a, system.b, mode));
}

frit_value *frit_cho_solve(frit_value *factor, bool lower, frit_value *b) {
    OpCall call = CALL("cho_solve", factor, b);
    LinearSystem system = begin_system(&call);
    Node *l = lower ? system.a : adjoint(system.a);
    Node *half = build_substitute(l, system.b, 0);
    return end_system(&call, &system, build_substitute(conjugate(l), half, TRIANGLE_TRANSPOSED));
}

static Node *after_swap(Node *places, Node *pivots, Node *step) {
    Node *here = spread_like(step, places);
    Node *there = stretched(row_at(pivots, step), places);
    return build_select(equal(places, here), there,
                        build_select(equal(places, there), here, places));
}

/* Follows each row through the swaps: to where it goes, or back to where it came from. */
static Node *follow_swaps(Node *pivots, bool goes_back) {
    if (!pivots)
        return NULL;
    Graph *graph = pivots->graph;
    int64_t side = rows_of(pivots);
    Node *places = row_numbers(pivots);
    if (side <= SMALL_SIDE) {
        for (int64_t i = 0; i < side; i++)
            places = after_swap(places, pivots, build_int64(graph, goes_back ? side - 1 - i : i));
        return places;
    }
    Region *region = region_begin(build_int64(graph, side), build_bool(graph, true), side);
    Node *step = region_current(region, LOOP_COUNTER);
    step = goes_back ? offset_by(negate(step), (double)side - 1) : step;
    region_set_next(region, LOOP_FIRST_VALUE,
                    after_swap(region_carry(region, places), pivots, step));
    return build_result(region_end(region), LOOP_FIRST_VALUE);
}

/* A column of int32 for each of the system's matrices. */
static Node *checked_pivots(const OpCall *call, const LinearSystem *system, Node *pivots) {
    if (!system->a || !graph_of(call->name, (Node *[]){system->a, pivots}, 2))
        return NULL;
    Shape shape = call->operands[0]->type.shape;
    shape.rank--;
    if (!dtype_is(pivots->type.dtype, KIND_INTEGER) || !shape_equal(&pivots->type.shape, &shape))
        return call_fail(call, FRIT_ERROR_VALUE, "the pivots are %s, not an integer for each row",
                         type_text(&pivots->type).chars);
    pivots = build_cast(pivots, FRIT_INT64);
    call_assert(call, is_in_range(pivots, rows_of(system->a)), FRIT_ERROR_INDEX,
                "a pivot is out of range");
    return build_reshape(build_cast(pivots, FRIT_INT32),
                         with_sides(system->a, rows_of(system->a), 1));
}

frit_value *frit_lu_solve(frit_value *lu, frit_value *pivots, frit_value *b,
                          frit_matrix_form form) {
    OpCall call = CALL("lu_solve", lu, b);
    LinearSystem system = begin_system(&call);
    int mode = apply_form(&call, &system, form);
    Node *order = follow_swaps(checked_pivots(&call, &system, pivots), !mode);
    if (!mode)
        return end_system(&call, &system, solve_with_lu(system.a, order, system.b));
    Node *half = build_substitute(system.a, system.b, mode | TRIANGLE_UPPER);
    return end_system(&call, &system,
                      take_rows(build_substitute(system.a, half, mode | TRIANGLE_UNIT), order));
}
