/* What the searches for a minimum and for a root share.
 *
 * Each is one loop that evaluates the function once in a step, at a trial point, whether that
 * starts a line search or goes on with one. So the function is compiled once, and lanes that are in
 * different phases still do the same work. All runs inside an arena_run on the search's arena. */
#ifndef FRIT_OPS_FIT_H
#define FRIT_OPS_FIT_H

#include "ir/graph/region.h"
#include "ops/array/array.h"

#include <frit/fit.h>

typedef struct Fit {
    Arena arena;
    OpCall call;
    Graph *graph;
    /* From the unknowns, as one vector, and the captures; to the value, in the vector's type. */
    Graph *function;
    NodeVec captures;
    Node *x0, *tol;
    double epsilon; /* of the narrowest type among the unknowns and the value */
    int64_t max_steps;
} Fit;

/* Nothing of it has derivatives. */
typedef struct FitResult {
    Node *x;
    frit_fit_report report;
} FitResult;

FitResult minimize_by_lbfgs(Fit *fit);
/* `linearised` is as with_jacobian gives it. */
FitResult solve_by_newton(Fit *fit, const Graph *linearised);

/* ---- implicit.c ---- */

/* The outputs at `x` of a graph that has the function's inputs. */
Node **outputs_at(Fit *fit, const Graph *function, Node *x);

/* New graphs with the same inputs. One that cannot be built has failed, and the search's has not.
 */
Graph *gradient_of(Fit *fit, const Graph *function);
Graph *with_jacobian(Fit *fit, const Graph *function);

/* The root `x` of `residuals`, with its derivatives by the captures. */
Node *as_implicit(Fit *fit, const Graph *residuals, const Graph *linearised, Node *x,
                  Node *success);

/* The vector y for which `matrix` y is `vector`. */
Node *solve_for(Node *matrix, Node *vector);

/* ---- For the loops ---- */

static inline Node *all_finite(Node *x) {
    return reduce_all(OP_MIN, is_finite(x));
}

static inline Node *largest_of(Node *x) {
    return at_least(reduce_all(OP_MAX, absolute(x)), 0);
}

static inline Node *times(Node *scalar, Node *x) {
    return multiply(spread_like(scalar, x), x);
}

static inline Node *choose(Node *flag, Node *if_true, Node *if_false) {
    return build_select(build_broadcast(flag, frit_value_shape(if_true)), if_true, if_false);
}

/* `reach` is the largest size that each unknown has had. Up to 1, it gives a scale to one that ends
 * at zero. */
static inline Node *is_negligible(Node *step, Node *x, Node *reach, Node *tol) {
    return reduce_all(OP_MIN,
                      less_equal(absolute(step), times(tol, add(absolute(x), at_most(reach, 1)))));
}

/* Replaces the values with their carries in a new loop, and then with the loop's results. */
Region *begin_search(Fit *fit, Node **values, int count);
Node *end_search(Region *region, Node *goes_on, Node *const *next, Node **values, int count);

#endif
