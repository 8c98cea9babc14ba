/* Derivatives. They are added to the graph as ordinary values, so they can be differentiated in
 * turn. Ownership, errors and threads are as in frit/ops.h. */
#ifndef FRIT_TRANSFORMS_H
#define FRIT_TRANSFORMS_H

#include <frit/graph.h>

/* Stores the gradient of the float scalar `y` with respect to each of `xs` in `gradients`: zeros
 * where `y` does not depend on it, and NULL throughout after a failure. `xs` are any floats in the
 * graph, inputs or not. Each gradient is the same whichever others are asked for. To differentiate
 * by a constant, wrap it in frit_variable first: ops may use the value of a bare one. */
FRIT_API void frit_grad(frit_value *y, frit_value *const *xs, int count, frit_value **gradients);

/* The same for the sum, over all `ys` and all their elements, of y times its cotangent, which has
 * its shape and type. A `y` that is not a float adds nothing. */
FRIT_API void frit_vjp(frit_value *const *ys, frit_value *const *cotangents, int y_count,
                       frit_value *const *xs, int x_count, frit_value **gradients);

/* Whether a derivative could pass from `x` to a frit_variable; false for NULL. A binding asks this
 * before it lets the contents of `x` leave the graph, where the derivative would be lost. */
FRIT_API bool frit_reaches_variable(const frit_value *x);

/* Each of these equals `x`, and is weakly typed if `x` is. */

/* Derivatives take the result as a constant. */
FRIT_API frit_value *frit_stop_gradient(frit_value *x);

/* A value that is distinct from every other. A graph holds equal constants, and equal ops on the
 * same operands, only once: wrap a value before using it, to get the gradient for those uses alone.
 */
FRIT_API frit_value *frit_variable(frit_value *x);

/* The compiler does not look through the result, so work on it is never merged with work on `x`. */
FRIT_API frit_value *frit_barrier(frit_value *x);

#endif
