/* The mass matrix of M du/dt = f. If it is singular, Q projects on the equations Q f = 0 that hold
 * no derivative. They have index 1 if M - Q J is regular, where J is the field's Jacobian. */
#include "ops/linalg/operands.h"
#include "ops/ode/ode.h"

#include <frit/linalg.h>
#include <inttypes.h>

/* The rows are scaled first, so that a small capacitance beside a large one is not taken for zero.
 */
static MassMatrix with_projectors(Node *matrix) {
    Node *mass = stop_gradient(matrix);
    Node *sizes = build_reduce(OP_MAX, absolute(mass), 1U << 1);
    sizes = build_select(is_zero(sizes), ones_like(sizes), sizes);
    Node *rows = spread(sizes, frit_value_shape(mass), 1U << 1);
    Node *even = divide(mass, rows);
    Node *inverse = frit_pinv(even, NULL);
    Node *left = subtract(identity_like(mass), build_dot(even, inverse));
    Node *right = subtract(identity_like(mass), build_dot(inverse, even));
    /* A projector's trace is its rank. Of a regular matrix, nothing but rounding is left. */
    Node *rank = reduce_all(OP_ADD, diagonal_of(left));
    Node *is_singular = build_broadcast(less(build_like(rank, 0.5), rank), frit_value_shape(mass));
    return (MassMatrix){matrix, masked(is_singular, multiply(left, divide(rows, transposed(rows)))),
                        right};
}

/* A change that raised the rank would make another kind of problem. This is built in the loop, so
 * that the probe of a gradient (passes/autodiff/adaptive.c) makes no such change either. */
Node *mass_of(const Problem *problem) {
    const MassMatrix *mass = &problem->mass;
    Node *raising = build_dot(build_dot(mass->algebraic, mass->matrix), mass->null_space);
    return differentiated_as(mass->matrix, subtract(mass->matrix, raising));
}

void take_mass_matrix(Problem *problem) {
    const OpCall *call = &problem->call;
    Node *given = problem->options->mass_matrix;
    if (!given)
        return;
    Node *u = as_column(problem, problem->u0);
    if (call_check_list(call, "options", &given, 1) &&
        (!shape_equal(&given->type.shape, &FRIT_SHAPE(rows_of(u), rows_of(u))) ||
         node_is_complex(given)))
        call_fail(call, FRIT_ERROR_VALUE,
                  "the mass matrix is %s, but must be real, with a row and a column for each of "
                  "the state's %" PRId64 " elements",
                  type_text(&given->type).chars, rows_of(u));
    Node *mass =
        require_node(&problem->arena, problem->graph, convert(call, given, frit_value_dtype(u)));
    problem->mass = with_projectors(mass);
}

static Node *solve_reduced(const Problem *problem, const Linearised *field, Node *right) {
    return build_solve(
        subtract(mass_of(problem), build_dot(problem->mass.algebraic, field->jacobian)), right);
}

static Node *velocity_of(const Problem *problem, const Linearised *field) {
    Node *pull = field->by_time ? build_dot(problem->mass.algebraic, field->by_time) : NULL;
    return solve_reduced(problem, field, combine_optional(OP_ADD, field->rates, pull));
}

State velocity_at(Problem *problem, const Stretch *stretch, State u, Node *t) {
    if (!problem->mass.matrix)
        return rates_at(problem, stretch, u, t);
    Linearised field = linearise_field(problem, stretch, u, t);
    return from_column(problem, velocity_of(problem, &field));
}

/* Q (f - M du/dt). The second term is zero, but its derivative by M is not. */
static Node *algebraic_residual(const Problem *problem, const Linearised *field) {
    Node *mass = mass_of(problem);
    Node *inertia = build_dot(subtract(mass, stop_gradient(mass)), velocity_of(problem, field));
    return build_dot(problem->mass.algebraic,
                     differentiated_as(field->rates, subtract(field->rates, inertia)));
}

/* By Newton's method, whose steps leave M u as it is. Their derivatives converge a step behind
 * them, so it ends at the second that is negligible. */
State made_consistent(Problem *problem, const Stretch *stretch, State u, Node *is_wanted) {
    enum { MOST_STEPS = 64 };
    if (!problem->mass.matrix)
        return u;
    Node *first = as_column(problem, u);
    Region *region = region_begin(build_int64(problem->graph, MOST_STEPS), is_wanted, MOST_STEPS);
    stop_if_failed(&problem->arena, problem->graph);
    region->recomputes = true;
    Node *x = region_carry(region, first);
    Linearised field = linearise_field(problem, stretch, from_column(problem, x), stretch->t);
    Node *change = solve_reduced(problem, &field, algebraic_residual(problem, &field));
    Node *negligible = scale(reduce_all(OP_MAX, absolute(x)), sqrt(epsilon_of(first)));
    Node *is_large = less(negligible, reduce_all(OP_MAX, absolute(change)));
    Node *was_large = region_current(region, region_yield(region, is_large));
    region_set_next(region, LOOP_RUNNING, either(is_large, was_large));
    region_set_next(region, LOOP_FIRST_VALUE, add(x, change));
    Node *loop = region_end(region);
    Node *has_failed = build_broadcast(build_result(loop, LOOP_RUNNING), frit_value_shape(first));
    return from_column(problem, build_select(has_failed, build_like(first, NAN),
                                             build_result(loop, LOOP_FIRST_VALUE)));
}
