/* Derivatives and vectorising. What they add to the graph are ordinary values, so they nest in any
 * order. Ownership, errors and threads are as in frit/ops.h, and regions as in frit/control.h.
 *
 * Complex values count as floats, but for the `y` of frit_grad. A cotangent c stands for the real
 * part of c * y, so the gradient by x + iy is df/dx - i df/dy. frit_jacfwd moves along the real
 * axis and frit_jacrev takes real parts, which both give a holomorphic function's derivative. */
#ifndef FRIT_TRANSFORMS_H
#define FRIT_TRANSFORMS_H

#include <frit/control.h>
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

/* Forward mode: stores in `changes` the rate at which each of `ys` changes as the floats `xs` move
 * along their tangents, which have their shapes and types. It is zeros if `y` is not a float. */
FRIT_API void frit_jvp(frit_value *const *xs, frit_value *const *tangents, int x_count,
                       frit_value *const *ys, int y_count, frit_value **changes);

/* Store the derivative of ys[i] by xs[j], which are all floats, in blocks[i * x_count + j]. It has
 * the axes of the one and then those of the other. The first maps forward mode over the elements of
 * `xs` and gives the types of `ys`; the second maps reverse mode over those of `ys` and gives the
 * types of `xs`. So choose the side that has fewer elements. */
FRIT_API void frit_jacfwd(frit_value *const *ys, int y_count, frit_value *const *xs, int x_count,
                          frit_value **blocks);
FRIT_API void frit_jacrev(frit_value *const *ys, int y_count, frit_value *const *xs, int x_count,
                          frit_value **blocks);

/* Stores the second derivative of `y` by xs[i] and xs[j] in blocks[i * count + j]. */
FRIT_API void frit_hessian(frit_value *y, frit_value *const *xs, int count, frit_value **blocks);

#define FRIT_UNMAPPED INT32_MIN

/* Maps what is traced in the region over an axis of its arguments, whose positions are the lanes:
 *
 *     frit_region *map = frit_vmap_begin(graph, -1, &x, NULL, 1);
 *     frit_value *y = frit_matmul(weights, x);
 *     frit_vmap_end(map, &y, NULL, 1);
 *
 * The first call replaces each argument with one lane's part of it. The second replaces each result
 * with those of all lanes, stacked. `axes` has an axis for each value, which counts from the end if
 * it is negative, or is NULL for 0 throughout. A value with the axis FRIT_UNMAPPED is the same in
 * every lane. `lanes` is their number, or -1 to take it from the arguments. */
FRIT_API frit_region *frit_vmap_begin(frit_graph *graph, int64_t lanes, frit_value **arguments,
                                      const int *axes, int count);
FRIT_API void frit_vmap_end(frit_region *map, frit_value **results, const int *axes, int count);

/* Gives results a gradient of your own, with respect to the arguments:
 *
 *     frit_region *custom = frit_custom_vjp_begin(graph, &x, 1);
 *     frit_value *y = frit_exp(x), *cotangent = NULL;
 *     frit_custom_vjp_backward(custom, &y, 1, &cotangent);
 *     frit_value *gradient = frit_multiply(cotangent, y);
 *     frit_custom_vjp_end(custom, &gradient, &y);
 *
 * The first call replaces the arguments with values to compute the results from. The second
 * replaces the results with what the gradient may use as them, and stores a cotangent for each.
 * Between it and the third is a region, which may use any earlier value as well. The third takes a
 * gradient for each argument, or NULL for zeros, and stores the results.
 *
 * Only floats have gradients: those of other arguments are ignored, and the cotangents of other
 * results are zeros. It is an error to take frit_jvp through the results, or a gradient by a value
 * that they depend on other than through the arguments. */
FRIT_API frit_region *frit_custom_vjp_begin(frit_graph *graph, frit_value **arguments, int count);
FRIT_API void frit_custom_vjp_backward(frit_region *custom, frit_value **results, int count,
                                       frit_value **cotangents);
FRIT_API void frit_custom_vjp_end(frit_region *custom, frit_value *const *gradients,
                                  frit_value **results);

/* Gives results a derivative of your own, in both modes:
 *
 *     frit_value *tangent = NULL;
 *     frit_region *custom = frit_custom_jvp_begin(graph, &x, 1, &tangent);
 *     frit_value *y = frit_exp(x), *change = frit_multiply(tangent, y);
 *     frit_custom_jvp_end(custom, &y, &change, 1);
 *
 * The first call replaces the arguments with values to compute from, and stores a tangent for each.
 * The second takes the change of each result along those tangents, or NULL for zeros, and replaces
 * the results. Higher derivatives are those of the changes.
 *
 * Only floats vary: the tangents of other arguments are zeros, and the changes of other results are
 * ignored. It is an error to take a gradient if a change is not linear in the tangents, or any
 * derivative by a value that the results depend on other than through the arguments. */
FRIT_API frit_region *frit_custom_jvp_begin(frit_graph *graph, frit_value **arguments, int count,
                                            frit_value **tangents);
FRIT_API void frit_custom_jvp_end(frit_region *custom, frit_value **results,
                                  frit_value *const *changes, int count);

/* Whether a derivative could pass from `x` to a frit_variable; false for NULL. A binding asks this
 * before it lets the contents of `x` leave the graph, where the derivative would be lost. */
FRIT_API bool frit_reaches_variable(const frit_value *x);

/* Whether `y` is computed from any of `xs`; false for NULL. A value that a region has replaced,
 * such as a loop's carry, is computed from nothing. */
FRIT_API bool frit_depends_on(const frit_value *y, frit_value *const *xs, int count);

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
