/* The rows of ops.def whose Python functions the library calls back, as it traces a solver. Each
 * takes a list of arrays and returns a sequence of operands, as in op/control.h. */
#ifndef FRIT_PYTHON_SOLVERS_H
#define FRIT_PYTHON_SOLVERS_H

#include "op/op.h"

/* operator, arrays, axis, reverse. The operator maps earlier + later entries to combined ones. */
frit_value *trace_associative_scan(OpCall *call, const Argument *a);

/* field, u0, ts, method, [stops, rtol, atol, max_step, mass_matrix], [max_steps, substeps,
 * max_events], events, directions, whether it reports. The field maps state + [time] to the rates.
 * `events` is a tuple of (condition, affect or None), which take the same. A report follows the
 * solution. */
frit_value *trace_ode(OpCall *call, const Argument *a);
/* drift, diffusion, u0, ts, key, method, substeps. */
frit_value *trace_sde(OpCall *call, const Argument *a);
/* function, unknowns, tol, max_steps, whether it finds a root. The report follows the unknowns. */
frit_value *trace_fit(OpCall *call, const Argument *a);

#endif
