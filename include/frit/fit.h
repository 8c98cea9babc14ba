/* Minima and roots, found by loops inside the compiled program. Ownership, errors and threads are
 * as in frit/ops.h.
 *
 * The unknowns are a list of real floats, which a call replaces with what it finds. The function
 * may use any value of the graph. First and second derivatives reach all that it uses, by the
 * implicit function theorem. Higher ones are not finite, and after a search that fails all are
 * zeros.
 *
 * A search backs away from a point where the function is not finite, or fails a check that depends
 * on the unknowns, as a solve that diverges does. It never fails the call for that. */
#ifndef FRIT_FIT_H
#define FRIT_FIT_H

#include <frit/graph.h>

/* It is called once, while the search is traced, and fails by failing the graph. */
typedef frit_value *(*frit_fit_function)(frit_value *const *x, int count, void *user);

typedef struct frit_fit_options {
    /* A step is negligible if it changes each unknown by less than this share of its size. NULL
     * gives 1e-8. It is taken as no less than the types can meet. */
    frit_value *tol;
    int64_t max_steps; /* the most evaluations of the function; 0 for 1024 */
} frit_fit_options;

/* Scalars, which are NULL if the graph has failed. */
typedef struct frit_fit_report {
    frit_value *success; /* a bool */
    frit_value *steps;   /* the evaluations, as an int64 */
} frit_fit_report;

/* In both, `options` may be NULL. */

/* A local minimum of a float scalar, by L-BFGS. Its derivatives take the Hessian, and are NaN if
 * the function has none in forward mode. */
FRIT_API frit_fit_report frit_optim_minimize(frit_fit_function function, void *user, frit_value **x,
                                             int count, const frit_fit_options *options);

/* A zero of an array with as many elements as the unknowns have, by Newton's method. Its Jacobian
 * is taken in forward mode. */
FRIT_API frit_fit_report frit_optim_root(frit_fit_function function, void *user, frit_value **x,
                                         int count, const frit_fit_options *options);

#endif
