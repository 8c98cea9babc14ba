/* Solvers for du/dt = f(u, t), as loops inside the compiled program. Ownership, errors and threads
 * are as in frit/ops.h.
 *
 * The state is a list of float arrays of any shapes. The field may use any value of the graph, and
 * gradients reach all that it uses, the first state and the times, through the steps that were
 * taken. The choice of step sizes is not differentiated. */
#ifndef FRIT_ODE_H
#define FRIT_ODE_H

#include <frit/graph.h>

/* Stores the rate of change of each array of `u`, with that array's shape, at the scalar time `t`.
 * It is called several times while the solve is traced, and fails by failing the graph. */
typedef void (*frit_ode_field)(frit_value *const *u, frit_value *t, frit_value **rates, int count,
                               void *user);

/* Both solvers take the state `u0` at the first of the times `ts`, a vector that never rises after
 * falling or falls after rising. They store the state at each time in `solution`, stacked on a new
 * first axis. Time has the widest type among the state's. */

/* Tsitouras' adaptive method of order 5, with an interpolant of order 4 at the times. Each step
 * keeps the root mean square of error / (atol + rtol * |u|) under 1, where `rtol` is taken as no
 * less than the state's type can meet. NULL gives `rtol` 1e-5 and `atol` 1e-7.
 *
 * The call of the compiled program fails with FRIT_ERROR_LIMIT if it needs more than `max_steps`
 * steps, rejected ones included; and with FRIT_ERROR_VALUE if the times are out of order, or no
 * step is short enough to keep the state finite and within tolerance. */
FRIT_API void frit_ode_tsit5(frit_ode_field field, void *user, frit_value *const *u0, int count,
                             frit_value *ts, frit_value *rtol, frit_value *atol, int64_t max_steps,
                             frit_value **solution);

/* The classical method of order 4, with `substeps` equal steps from each time to the next. The
 * call fails with FRIT_ERROR_VALUE if the state does not stay finite. */
FRIT_API void frit_ode_rk4(frit_ode_field field, void *user, frit_value *const *u0, int count,
                           frit_value *ts, int64_t substeps, frit_value **solution);

#endif
