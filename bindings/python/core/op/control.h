/* The rows of ops.def that trace a Python function, which is their first argument, as a region.
 *
 * The function takes a list of arrays and returns a sequence of operands. If it raises, the region
 * is abandoned and the trace goes on as before. Each op gives a list. */
#ifndef FRIT_PYTHON_CONTROL_H
#define FRIT_PYTHON_CONTROL_H

#include "op/op.h"

/* body, carry, xs, length, reverse. The body maps carry + elements to carry + ys. */
frit_value *trace_scan(OpCall *call, const Argument *a);
/* body, carry, lower, upper. The body maps carry + [position] to the carry. */
frit_value *trace_for(OpCall *call, const Argument *a);
/* body, carry, condition, max_steps. The body maps the carry to carry + [next condition]. */
frit_value *trace_while(OpCall *call, const Argument *a);
/* first, second, condition. The branches take no arrays. */
frit_value *trace_cond(OpCall *call, const Argument *a);
/* body, which takes no arrays. */
frit_value *trace_checkpoint(OpCall *call, const Argument *a);

/* body, arguments, in_axes, lanes, out_axes: a list that the body may fill. */
frit_value *trace_vmap(OpCall *call, const Argument *a);
/* forward, backward, arguments. The first maps the arguments to results, and the second their
 * cotangents to gradients or None. It may use the arrays of the first. */
frit_value *trace_custom_vjp(OpCall *call, const Argument *a);
/* rule, arguments. The rule takes them and then their tangents, and gives its results and then
 * their changes. */
frit_value *trace_custom_jvp(OpCall *call, const Argument *a);

/* A copy of a list, with room for `spare` more values; NULL with an exception. */
frit_value **extended(OpCall *call, frit_value *const *values, int count, int spare);

/* Traces a function, unless the op has failed already. It must give at least `wanted` results. The
 * arrays that it sees and makes cannot be used afterwards. */
bool trace_body(OpCall *call, PyObject *function, frit_value *const *values, int count, int wanted,
                Argument *results);

#endif
