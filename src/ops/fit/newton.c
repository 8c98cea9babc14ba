/* Newton's method, damped by the natural monotonicity test of Deuflhard, "Newton Methods for
 * Nonlinear Problems" (2004): a step is taken if the old Jacobian gives a shorter correction at its
 * end than it did at its start. That does not depend on how the equations are scaled. */
#include "ir/routine/matrix.h"
#include "ops/fit/fit.h"

/* The trial point is X + DAMPING * CORRECTION. */
enum { X, CORRECTION, DAMPING, JACOBIAN, REACH, SUCCESS, CARRIES };

static Node *take_step(Fit *fit, const Graph *linearised, Node *is_first, Node *const *now,
                       Node **next) {
    Node *trial = build_unary(OP_VARIABLE, add(now[X], times(now[DAMPING], now[CORRECTION])));
    int first_effect = fit->graph->effects.count;
    Node **at = outputs_at(fit, linearised, trial);
    Node *is_valid = catch_checks(&fit->arena, fit->graph, first_effect, trial);
    Node *is_exact = is_zero(largest_of(at[0]));
    Node *correction = choose(is_exact, zeros_like(trial), negate(solve_for(at[1], at[0])));
    is_valid = both(is_valid, either(is_exact, both(all_finite(at[1]), all_finite(correction))));

    Node *allowed = multiply(largest_of(now[CORRECTION]), offset_by(scale(now[DAMPING], -0.25), 1));
    Node *improves = either(is_first, less(largest_of(solve_for(now[JACOBIAN], at[0])), allowed));
    /* A correction that is small, and yet stops shrinking, is made of rounding errors. */
    Node *tol = build_select(improves, fit->tol, at_least(fit->tol, sqrt(fit->epsilon)));
    next[SUCCESS] = both(is_valid, is_negligible(correction, trial, now[REACH], tol));
    Node *accepted = both(is_valid, improves);
    next[X] = choose(next[SUCCESS], add(trial, correction), choose(accepted, trial, now[X]));
    next[CORRECTION] = choose(accepted, correction, now[CORRECTION]);
    next[JACOBIAN] = choose(accepted, at[1], now[JACOBIAN]);
    next[REACH] = larger(now[REACH], absolute(next[X]));
    next[DAMPING] =
        build_select(accepted, at_most(scale(now[DAMPING], 4), 1), scale(now[DAMPING], 0.5));
    Node *is_stuck =
        is_negligible(times(next[DAMPING], next[CORRECTION]), next[X], next[REACH], fit->tol);
    return both(is_not(next[SUCCESS]), either(accepted, is_not(either(is_first, is_stuck))));
}

FitResult solve_by_newton(Fit *fit, const Graph *linearised) {
    Node *now[CARRIES] = {
        [X] = fit->x0,
        [CORRECTION] = zeros_like(fit->x0),
        [DAMPING] = ones_like(fit->tol),
        [JACOBIAN] = identity_like(build_filled(fit->graph, linearised->outputs.items[1]->type, 0)),
        [REACH] = absolute(fit->x0),
        [SUCCESS] = build_bool(fit->graph, false)};
    Node *next[CARRIES] = {0};
    Region *region = begin_search(fit, now, CARRIES);
    Node *goes_on =
        take_step(fit, linearised, is_zero(region_current(region, LOOP_COUNTER)), now, next);
    Node *steps = end_search(region, goes_on, next, now, CARRIES);
    return (FitResult){now[X], {now[SUCCESS], steps}};
}
