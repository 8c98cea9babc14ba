/* What the ODE solvers share. The field is the right-hand side, f(u, t). A switch is a place where
 * it is not smooth, such as a comparison, a floor or an abs.
 *
 *     solve.c      checks what was given
 *     field.c      traces the field once, as a graph, and copies it in wherever it is evaluated
 *     switches.c   finds where the field is not smooth
 *     stretch.c    ends a step where the field switches in time
 *     jumps.c      differentiates a step in which it jumps with the state
 *     methods.c    takes one step
 *     fixed.c      chooses equal steps; adaptive.c chooses them by their error
 *     output.c     gives the states at the times that were asked for
 *
 * A new method is an OdeMethod, and touches no other part. All but the tracing of the field runs
 * inside an arena_run on the problem's arena. Once the graph has failed, any node may be NULL. */
#ifndef FRIT_OPS_ODE_H
#define FRIT_OPS_ODE_H

#include "ir/graph/region.h"
#include "ir/graph/stand_in.h"
#include "ops/array/array.h"

#include <frit/ode.h>

/* A state, or a rate of change of one: a list of arrays. */
typedef Node **State;

typedef struct VectorField {
    /* From the state, the time and the captures, to the rates and then the tests of any stops. */
    Graph *graph;
    NodeVec captures;
    /* By id, the nodes that the rates need, without and with the field's checks. */
    bool *for_rates, *for_checks;
    bool reads_time;
} VectorField;

/* A place in the field's graph where it jumps or bends. */
typedef struct FieldSwitch {
    const Node *node;
    Node *side; /* constant between the switchings, and different after each */
    Node *gap;  /* a smooth function that has a fixed value at each; or NULL */
    bool jumps; /* the node's own value does */
} FieldSwitch;

typedef struct Switches {
    VEC(FieldSwitch) list;
    bool *needed;     /* by id, the nodes that their sides and gaps need */
    int64_t expected; /* about how many times they switch, unless they are periodic */
} Switches;

typedef struct OdeMethod OdeMethod;

typedef struct Problem {
    Arena arena;
    OpCall call;
    Graph *graph;
    const frit_ode_options *options;
    const OdeMethod *method;
    int count; /* of arrays in a state */
    State u0;
    Node *ts; /* in the type of time */
    int64_t time_count;
    VectorField field;
    Switches in_time, in_state; /* those that do not read the state, and those that do */
    State solution;
} Problem;

static inline State new_state(Problem *problem) {
    return NEW_ARRAY(&problem->arena, Node *, problem->count);
}

/* By id in the field. */
static inline bool *new_marks(Problem *problem) {
    return NEW_ARRAY(&problem->arena, bool, problem->field.graph->nodes.count);
}

/* 1 if time rises from `start` to `end` or stays, and otherwise -1. */
static inline Node *direction_of(Node *start, Node *end) {
    return build_select(less(end, start), build_like(start, -1), ones_like(start));
}

/* Whether `a` comes before `b`. The direction is a scalar. */
static inline Node *precedes(Node *direction, Node *a, Node *b) {
    return less(multiply(spread_like(direction, a), a), multiply(spread_like(direction, b), b));
}

/* gap / slope, or zero where the gap does not cross its level at a finite angle. */
static inline Node *newton_shift(Node *gap, Node *slope) {
    Node *is_simple = is_finite(divide(gap, slope));
    return divide(masked(is_simple, gap), build_select(is_simple, slope, ones_like(slope)));
}

/* ---- stretch.c ---- */

/* How far a solve has come. */
typedef struct TimeCursor {
    Node *t;
    Node *clock;  /* the same to within rounding, but on the side of a switch that is in force */
    Node *passed; /* of several elements that switch at this time, the number of the last passed */
} TimeCursor;

/* Keeps some elements of a switch on a given side. */
typedef struct Hold {
    Node *elements, *side;
} Hold;

/* The extent of one step, over which the field is smooth. */
typedef struct Stretch {
    Node *t, *h;
    Node *earliest, *latest; /* bounds on the times that the field is given */
    const Hold *holds;       /* by id in the field, or NULL */
    bool is_checked;         /* whether the field's checks are made */
    Node *is_cut;            /* whether it ends at a switch */
    TimeCursor next;
} Stretch;

/* From `t` to `end`, whatever lies between. */
Stretch whole_stretch(Node *t, Node *end);

/* From the cursor to `target`, or to the first switch on the way. */
Stretch stretch_toward(Problem *problem, TimeCursor cursor, Node *target, Node *direction);

/* ---- switches.c ---- */

/* Only for a solver that adapts are there switches in the state, and at the peaks of pulses. */
void find_switches(Problem *problem, bool adapts);

/* The value that a node which jumps would have on this side. */
Node *held_on_side(Node *node, Node *side);

/* The elements that switch between two readings, which are evaluations of what the switches need.
 * Those that switch together may move apart as their parameters change, so each has a number, from
 * 1, and they are passed in that order. One that only follows another's jump, as the comparison
 * does in `t % 24 < 1` at 24, is no crossing. */
typedef struct Crossings {
    const Switches *switches;
    Node **before, **after;
    Node **numbers; /* for each switch; 0 where an element does not cross */
    /* For each switch: the crossings, and the elements after a jump that it leaves as they are. A
     * remainder that is held just beyond its range must not change a later test of its sign. */
    Node **held;
    Node *last; /* the highest */
} Crossings;

Node *any_flips(const Problem *problem, const Switches *switches, Node **before, Node **after);
Crossings find_crossings(Problem *problem, const Switches *switches, Node **before, Node **after);

/* The first number above `passed`, or else the last. */
Node *next_crossing(const Crossings *crossings, Node *passed);
/* The gap of the crossing that has this number, in any reading. */
Node *gap_of(const Problem *problem, const Crossings *crossings, Node *number, Node **reading);
/* The stretch, with the crossings up to `passed` held on their later side and the rest on the
 * other. */
Stretch having_passed(Problem *problem, Stretch stretch, const Crossings *crossings, Node *passed);

/* ---- field.c ---- */

/* Calls the user's function, which stores `rates`. False if the graph has failed. */
bool trace_field(Problem *problem, frit_ode_field function, void *user, bool adapts, State rates);
/* Works out the rest of the VectorField. */
void analyse_field(Problem *problem);

/* By id, the nodes of the field that depend on any of these inputs. */
bool *field_dependents(Problem *problem, int first_input, int count);

/* Copies the wanted nodes of the field, and returns the copies by id. `u` may be NULL if they do
 * not depend on it. Without a stretch, they are evaluated as written, less any custom gradients. */
Node **evaluate_field(Problem *problem, const bool *wanted, const Stretch *stretch, State u,
                      Node *t);

/* The nearest time that the field may be given, with the derivatives of `t`. */
Node *time_within(const Stretch *stretch, Node *t);

State rates_at(Problem *problem, const Stretch *stretch, State u, Node *t);

/* ---- methods.c ---- */

typedef struct Attempt {
    State u; /* at its end */
    /* The rest is for a method that adapts. */
    State rates; /* at its end */
    State error;
    /* After a fraction x of the step, the state has moved by x h (dense[0] + x dense[1] + ...). */
    State *dense;
} Attempt;

struct OdeMethod {
    const char *name;
    int error_order; /* the power of the step that its estimate follows; 0 if it has none */
    int dense_count;
    /* `rates` are those at the start. */
    Attempt (*attempt)(Problem *problem, const Stretch *stretch, State u, State rates);
};

extern const OdeMethod tsit5_method, rk4_method;

/* u + h (weights[0] * rates[0] + ...), where `u` and `h` may each be NULL, and are then left out.
 */
State step_by(Problem *problem, State u, Node *h, const double *weights, const State *rates,
              int count);

/* The sum of all the elements, in the type of time. */
Node *total_of(const Problem *problem, State x);

/* An attempt, and where it starts. */
typedef struct Arc {
    Node *t, *h;
    State u, rates;
    Attempt attempt;
} Arc;

/* ---- jumps.c ---- */

/* Whether the field jumps with the state during the attempt; NULL if it never can. */
Node *has_jumped(Problem *problem, const Stretch *stretch, const Arc *arc);
/* The state at the end of the attempt. If it has jumped, first derivatives pass through that time.
 */
State with_saltation(Problem *problem, const Stretch *stretch, const Arc *arc, Node *jumped);

/* ---- output.c ---- */

/* What an attempt adds to the solution. */
typedef struct SolverState {
    Arc tried, path; /* for the values, and for gradients */
    Node *accepted, *is_last;
    Node *later, *direction;
} SolverState;

/* The solution before the first step: the first state at every time. */
State first_solution(Problem *problem);

/* Updates the solution at the times that the step covers. `saved` counts the times that are done
 * with, and this returns the new count. */
Node *save_progress(Problem *problem, const SolverState *progress, State solution, Node *saved);

/* ---- fixed.c and adaptive.c, which set the problem's solution ---- */

void solve_fixed(Problem *problem);
void solve_adaptive(Problem *problem);

#endif
