/* Solvers for du/dt = f(u, t), as loops inside the compiled program. Ownership, errors and threads
 * are as in frit/ops.h.
 *
 * The state is a list of float or complex arrays. The field may use any value of the graph, and
 * derivatives reach all that it uses, the first state, the times and the stops. Those of an
 * adaptive solve meet its tolerance. Steps end wherever the field switches with the time. */
#ifndef FRIT_ODE_H
#define FRIT_ODE_H

#include <frit/graph.h>

/* Stores the rate of change of each array of `u`, with that array's shape, at the scalar time `t`.
 * It is called while the solve is traced, and fails by failing the graph. */
typedef void (*frit_ode_field)(frit_value *const *u, frit_value *t, frit_value **rates, int count,
                               void *user);

typedef enum frit_ode_method {
    FRIT_ODE_TSIT5,      /* Tsitouras' adaptive method of order 5, interpolated to order 4 */
    FRIT_ODE_RK4,        /* the classical method of order 4, in equal steps */
    FRIT_ODE_ROSENBROCK, /* for stiff problems: Rodas5P, which has the orders of the first */
} frit_ode_method;

/* What happens when a continuous function of the state and the time reaches zero. Both callbacks
 * are called as the field is. A solution at the very time of an event is that from before it. */
typedef struct frit_ode_event {
    frit_value *(*condition)(frit_value *const *u, frit_value *t, int count, void *user);
    frit_ode_field affect; /* stores the new state. If it is NULL, the event ends the solve. */
    int direction;         /* 1 for zeros that the condition rises to, -1 falls to, and 0 either */
    void *user;
} frit_ode_event;

/* Each value may be NULL. A method reads only its own options. */
typedef struct frit_ode_options {
    frit_ode_method method;
    /* Times, in any order, at which the field switches in a way that its graph does not show. */
    frit_value *stops;

    /* For an adaptive method. Each step keeps the root mean square of error / (atol + rtol * |u|)
     * under 1, where `rtol` is taken as no less than the state's type can meet. */
    frit_value *rtol;     /* NULL for 1e-5 */
    frit_value *atol;     /* NULL for 1e-7 */
    frit_value *max_step; /* the longest step */
    int64_t max_steps;    /* the most attempts, rejected ones included */

    /* For equal steps: how many there are from each time to the next. */
    int64_t substeps;

    /* For an adaptive method. Events that come at once take effect in their order. */
    const frit_ode_event *events;
    int event_count;
    int64_t max_events; /* the most times at which they may change the state; 0 for 1024 */

    /* For Rosenbrock's method: M in M du/dt = f, with a row and a column for each element of a real
     * state, array after array. If it is singular the equations must have index 1, and the solve
     * first moves the state within M's null space until they hold. */
    frit_value *mass_matrix;
} frit_ode_options;

/* Takes the state `u0` at the first of the times `ts`, a vector that never rises after falling or
 * falls after rising. Stores the state at each time in `solution`, stacked on a new first axis.
 *
 * A weak value in the state is float64 if the state, the times or its own rate has that type, and
 * otherwise float32. Time is float32 if `ts` and the whole state are, and otherwise float64. Beside
 * a state that is all float32, the field sees a float64 time as a host number.
 *
 * Times after an event that ends the solve get the state at that event.
 *
 * The call of the compiled program fails with FRIT_ERROR_LIMIT if the solve or a derivative needs
 * more than `max_steps` or `max_events`; and with FRIT_ERROR_VALUE if the state does not stay
 * finite, or for an adaptive method, if the times are out of order or no step is short enough for
 * the tolerance. */
FRIT_API void frit_ode_solve(frit_ode_field field, void *user, frit_value *const *u0, int count,
                             frit_value *ts, const frit_ode_options *options,
                             frit_value **solution);

typedef enum frit_ode_status {
    FRIT_ODE_FINISHED,   /* it reached the last time */
    FRIT_ODE_EVENT,      /* an event ended it. The rest are failures. */
    FRIT_ODE_MAX_STEPS,  /* it needs more */
    FRIT_ODE_STIFF,      /* the same, and most steps were as long as Tsit5's stability allows */
    FRIT_ODE_DIVERGED,   /* no step keeps the state finite and within tolerance */
    FRIT_ODE_MAX_EVENTS, /* it needs more */
    FRIT_ODE_INVALID,    /* a check failed: of the times, an option, or an op in a callback */
} frit_ode_status;

/* Scalars, which are NULL if the graph has failed. */
typedef struct frit_ode_report {
    frit_value *success; /* a bool */
    frit_value *status;  /* a frit_ode_status, as an int32 */
    frit_value *t_final; /* how far it came, with derivatives */
    frit_value *steps;   /* the attempts, as an int64 */
} frit_ode_report;

/* As frit_ode_solve, but it never fails the call. A solve that fails gives NaN at the times that it
 * did not reach, and its derivatives are zeros. Those of one that succeeds are NaN if they alone
 * need more than `max_steps`. */
FRIT_API frit_ode_report frit_ode_integrate(frit_ode_field field, void *user, frit_value *const *u0,
                                            int count, frit_value *ts,
                                            const frit_ode_options *options, frit_value **solution);

/* frit_ode_solve for two of the methods, with their usual options. */
FRIT_API void frit_ode_tsit5(frit_ode_field field, void *user, frit_value *const *u0, int count,
                             frit_value *ts, frit_value *rtol, frit_value *atol, int64_t max_steps,
                             frit_value **solution);
FRIT_API void frit_ode_rk4(frit_ode_field field, void *user, frit_value *const *u0, int count,
                           frit_value *ts, int64_t substeps, frit_value **solution);

#endif
