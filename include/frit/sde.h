/* Solvers for du = f(u, t) dt + g(u, t) dW, where W is a Brownian motion. The state, the times, the
 * callbacks and derivatives are as for equal steps in frit/ode.h, but the state is real. */
#ifndef FRIT_SDE_H
#define FRIT_SDE_H

#include <frit/ode.h>

typedef enum frit_sde_method {
    FRIT_SDE_EULER, /* Euler and Maruyama's, for Ito's integral */
    FRIT_SDE_HEUN,  /* Heun's, for Stratonovich's */
} frit_sde_method;

typedef struct frit_sde {
    frit_ode_field drift;
    /* For each array of the state, it stores a scalar or an array of that shape, and each element
     * then has a motion of its own. Or it stores an array with one more axis, last, which is summed
     * over. All such arrays share the motions along that axis. */
    frit_ode_field diffusion;
    void *user;
} frit_sde;

/* Takes `substeps` equal steps from each time to the next. The motion is a function of the key and
 * the steps. Halving every step, by more times or by more substeps, refines the same motion. */
FRIT_API void frit_sde_solve(const frit_sde *equation, frit_value *const *u0, int count,
                             frit_value *ts, frit_value *key, frit_sde_method method,
                             int64_t substeps, frit_value **solution);

#endif
