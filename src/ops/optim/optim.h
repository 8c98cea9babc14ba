/* An optimiser is a chain of parts, as in optax. Each part is an update rule, such as Adam, with
 * its hyperparameters, which are called settings here. */
#ifndef FRIT_OPS_OPTIM_OPTIM_H
#define FRIT_OPS_OPTIM_OPTIM_H

#include "ir/graph/graph.h"

#include <frit/optim.h>

enum { MAX_SETTINGS = 5, MAX_PARTS = 64 };

/* The arrays of one step. A rule reads `updates` and `state`, and then overwrites them. */
typedef struct OptimizerStep {
    int count;
    Node *const *parameters; /* may be NULL, unless the rule reads them */
    Node **updates;          /* at first, the gradients */
    Node **state;
} OptimizerStep;

/* The state is an int64 count of steps if the rule keeps one, then each slot in turn, which has
 * an array like each parameter. All of it starts at zero. */
typedef struct UpdateRule {
    const char *name;
    void (*step)(Node *const *settings, const OptimizerStep *step); /* or NULL, only to count */
    int slots;
    bool counts_steps; /* `step` finds the count with this step included */
    bool has_rate;     /* its first setting is a learning rate */
    bool reads_parameters;
} UpdateRule;

typedef struct RateSchedule {
    frit_schedule trace;
    void *user;
    const struct RateSchedule *next;
} RateSchedule;

typedef struct ChainPart {
    const UpdateRule *rule;
    Node *settings[MAX_SETTINGS];  /* float64 scalars, in the constructor's order; then NULL */
    const RateSchedule *schedules; /* if there are any, their count of steps precedes the state */
} ChainPart;

struct frit_optimizer {
    Graph *graph;
    ChainPart *parts;
    int part_count;
};

/* A running average, or 0 once it is subnormal. One that is fed zeros would stay subnormal for
 * good, since its decay rounds to nothing, and would slow every later step. Derivatives pass
 * through. */
Node *zero_if_decayed(Node *average);

/* An optimiser of one part. */
frit_optimizer *optimizer_new(const UpdateRule *rule, Node *const *settings, int count);

#endif
