/* What the ODE solvers share. */
#ifndef FRIT_OPS_ODE_H
#define FRIT_OPS_ODE_H

#include "ops/call.h"

#include <frit/ode.h>

/* A state, or a rate of change of one: a list of arrays. Once the graph has failed, a list or any
 * entry of one may be NULL, and the functions here give NULL. */
typedef Node **State;

typedef struct Problem {
    Call call;
    frit_ode_field field;
    void *user;
    int count; /* of arrays in a state */
    State u0;
    Node *ts; /* in the type of time */
    int64_t time_count;
} Problem;

/* Checks what a solver was given. After a failure, the solution is all NULL. */
bool problem_begin(Problem *problem, const char *name, Node *const *u0, Node *ts, Node **solution);

State new_state(const Problem *problem);

static inline Node *part(const Problem *problem, State state, int i) {
    return problem->call.graph->status ? NULL : state[i];
}

State rates_at(const Problem *problem, State u, Node *t);

/* h * (weights[0] * rates[0] + ...), added to `u` unless that is NULL. */
State step_by(const Problem *problem, State u, Node *h, const double *weights, const State *rates,
              int count);

#endif
