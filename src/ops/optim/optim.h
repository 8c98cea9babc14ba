/* An optimiser is a chain of parts. Each is a method, which says what state it keeps and how it
 * takes a step, with its settings. */
#ifndef FRIT_OPS_OPTIM_OPTIM_H
#define FRIT_OPS_OPTIM_OPTIM_H

#include "ir/graph/graph.h"

#include <frit/optim.h>

enum { MAX_SETTINGS = 5, MAX_PARTS = 64 };

/* The lists of one step. A method reads the last two and then overwrites them. */
typedef struct Step {
    int count;
    Node *const *parameters; /* may be NULL, unless the method reads them */
    Node **updates;          /* at first, the gradients */
    Node **state;
} Step;

/* The state is an int64 count of steps if the method keeps one, then each slot in turn, which has
 * an array like each parameter. All of it starts at zero. */
typedef struct Method {
    const char *name;
    void (*step)(Node *const *settings, const Step *step);
    int slots;
    bool counts_steps;
    bool has_rate; /* its first setting is a learning rate */
    bool reads_parameters;
} Method;

typedef struct RateSchedule {
    frit_schedule trace;
    void *user;
    const struct RateSchedule *next;
} RateSchedule;

typedef struct Part {
    const Method *method;
    Node *settings[MAX_SETTINGS];  /* float64 scalars, in the order that the constructor has them */
    const RateSchedule *schedules; /* if there are any, their count of steps precedes the state */
} Part;

struct frit_optimizer {
    Graph *graph;
    Part *parts;
    int part_count;
};

extern const Method momentum_method, adam_method;

/* A running average, or 0 once it is subnormal. One that is fed zeros would stay subnormal for
 * good, since its decay rounds to nothing, and would slow every later step. Derivatives pass
 * through. */
Node *zero_if_decayed(Node *average);

/* An optimiser of one part. */
frit_optimizer *optimizer_new(const Method *method, Node *const *settings, int count);

/* Which of `count` parameters an entry of the state is shaped like, or -1 for a count of steps. */
int optimizer_state_model(const frit_optimizer *optimizer, int count, int entry);

#endif
