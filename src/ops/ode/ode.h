/* What the ODE solvers share. The field is the right-hand side, f(u, t). A switch is a place where
 * it is not smooth, such as a comparison, a floor or an abs.
 *
 *     solve.c       the public side; problem.c checks the state and settles its types
 *     field.c       traces a callback once, as a graph, and copies it in wherever it is evaluated
 *     switches.c    finds where the field is not smooth
 *     stretch.c     ends a step where the field switches in time
 *     jumps.c       differentiates a step in which it jumps with the state
 *     methods.c     takes one explicit step; rosenbrock.c a linearly implicit one
 *     mass.c        what a mass matrix adds
 *     fixed.c       takes equal steps; adaptive.c takes those that controller.c chooses
 *     events.c      ends a step where a condition reaches zero
 *     output.c      gives the states at the times that were asked for
 *     outcome.c     fails the call, or reports
 *     stochastic.c  takes equal steps with noise, which brownian.c makes
 *
 * A new method is an OdeMethod, and touches no other part. All but the tracing of callbacks runs
 * inside an arena_run on the problem's arena. Once the graph has failed, any node may be NULL. */
#ifndef FRIT_OPS_ODE_H
#define FRIT_OPS_ODE_H

#include "ir/graph/region.h"
#include "ir/graph/stand_in.h"
#include "ops/array/array.h"

#include <frit/ode.h>

/* A state, or a rate of change of one: a list of arrays. */
typedef Node **State;

/* A traced callback. The field's outputs are the rates, and then the tests of any stops. */
typedef struct StateFunction {
    Graph *graph; /* from the state, the time and the captures */
    NodeVec captures;
    /* By id: the nodes that its values need, without and with its checks; and those that depend on
     * the state or the time. */
    bool *for_values, *for_checks, *varies;
    bool reads_time;
} StateFunction;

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

typedef struct MassMatrix {
    Node *matrix;     /* NULL for the identity */
    Node *algebraic;  /* projects the rates on the equations that hold no derivative */
    Node *null_space; /* projects a state on what has none in any */
} MassMatrix;

/* What a solver leaves: its one loop, and what follows from that. */
typedef struct SolveOutcome {
    Node *loop;
    State solution;
    Node *status, *t_final, *steps;
} SolveOutcome;

typedef struct Problem {
    Arena arena;
    OpCall call;
    Graph *graph;
    const frit_ode_options *options;
    const OdeMethod *method;
    bool adapts;
    bool reports; /* a failure is a value */
    int count;    /* of arrays in a state */
    State u0;
    Node *ts; /* in the type of time */
    int64_t time_count;
    StateFunction field;
    Switches in_time, in_state; /* those that do not read the state, and those that do */
    MassMatrix mass;
    StateFunction conditions; /* of the events, as one vector */
    StateFunction *affects;   /* for each event; without a graph if it ends the solve */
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

static inline Node *status_node(const Problem *problem, frit_ode_status status) {
    return build_scalar(problem->graph, FRIT_INT32, scalar_from_int(FRIT_INT32, status));
}

/* The least step that surely changes the time, despite rounding. Near zero, where any would, it is
 * bounded by the span, but leaves room for the first 1e-5 s of a reaction that takes 1e11. */
static inline Node *least_step(Node *now, Node *span) {
    return scale(larger(absolute(now), scale(span, pow(epsilon_of(now), 2))), epsilon_of(now));
}

/* ---- problem.c ---- */

/* Checks the state and the times, and traces the field. False if the graph has failed. */
bool begin_problem(Problem *problem, frit_ode_field field, void *user, Node *const *u0, Node *ts);
/* Gives the solution the types of the first state, or clears it if the graph has failed. */
void end_problem(const Problem *problem, Node *const *u0, Node **solution);

/* Fails the call unless the times are finite and in order. */
void check_order(const Problem *problem);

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
    bool is_literal;         /* see evaluate_field */
    Node *is_cut;            /* whether it ends at a switch */
    TimeCursor next;
} Stretch;

/* From `t` to `end`, whatever lies between. */
Stretch whole_stretch(Node *t, Node *end);

/* From the cursor to `target`, or to the first switch on the way. */
Stretch stretch_toward(Problem *problem, TimeCursor cursor, Node *target, Node *direction);

/* A smooth function of the time. */
typedef Node *TimeFunction(Node *t, const void *context);

/* Stores its value at `t`, and returns its slope there. */
Node *slope_in_time(Problem *problem, TimeFunction *function, const void *context, Node *t,
                    Node **value);
/* `t`, with the derivatives of the time at which the scalar `gap` has the value that it has there.
 */
Node *as_root(Problem *problem, TimeFunction *gap, const void *context, Node *t);

/* ---- switches.c ---- */

/* Only for a solver that adapts are there switches in the state, and at the peaks of pulses. */
void find_switches(Problem *problem);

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

/* A callback that is being traced, and what it is given. */
typedef struct Tracing {
    Region *region;
    State u;
    Node *t;
} Tracing;

/* The caller adds outputs to the region between these two. The second is false after a failure. */
Tracing begin_function(const Problem *problem);
bool end_function(Tracing tracing, StateFunction *function);

/* Adds outputs that have the types of the state. `what` is a singular noun. */
void give_state(const Problem *problem, Region *region, const char *what, Node *const *arrays);

/* Calls the user's function, which stores `rates`. False if the graph has failed. */
bool trace_field(Problem *problem, frit_ode_field function, void *user, State rates);

/* Works out the rest of a function whose values are its first `count` outputs. */
void analyse_function(Problem *problem, StateFunction *function, int count);

/* By id, the nodes of a function that depend on any of these inputs. */
bool *dependents_of(Problem *problem, const StateFunction *function, int first_input, int count);

/* Copies the wanted nodes of the field, and returns the copies by id. `u` may be NULL if they do
 * not depend on it. With a literal stretch, or none, derivatives by the state and the time are
 * those of the formula, whatever stop_gradient and custom_vjp say. */
Node **evaluate_field(Problem *problem, const bool *wanted, const Stretch *stretch, State u,
                      Node *t);

/* The first `count` outputs of any function, as the stretch asks. Only the field has holds. */
Node **values_of(Problem *problem, const StateFunction *function, int count, const Stretch *stretch,
                 State u, Node *t);

/* The nearest time that the field may be given, with the derivatives of `t`. */
Node *time_within(const Stretch *stretch, Node *t);

State rates_at(Problem *problem, const Stretch *stretch, State u, Node *t);

/* ---- methods.c ---- */

typedef struct Attempt {
    State u; /* at its end */
    /* The rest is for a method that adapts. */
    State rates;       /* at its end, if the method finds them anyway */
    State errors[2];   /* at its end; and unless NULL, of the polynomial within it */
    Node *is_at_limit; /* whether a longer step would be unstable; NULL if none is */
    /* After a fraction x of the step, the state has moved by x h (dense[0] + x dense[1] + ...). */
    State *dense;
} Attempt;

struct OdeMethod {
    const char *name;
    int error_order; /* the power of the step that its estimate follows; 0 if it has none */
    int dense_count;
    double least_rtol; /* in units of the type's epsilon */
    bool ends_with_rates;
    /* `rates` are those at the start. */
    Attempt (*attempt)(Problem *problem, const Stretch *stretch, State u, State rates);
};

extern const OdeMethod tsit5_method, rk4_method, rosenbrock_method;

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

/* ---- controller.c ---- */

/* None of it is differentiated. */
typedef struct Controller {
    Problem *problem;
    Node *rtol, *atol, *max_step;
    Node *start, *end, *span, *direction;
} Controller;

/* Where the next attempt aims. */
typedef struct Aim {
    Node *time;
    Node *is_sample;
} Aim;

Controller new_controller(Problem *problem);

/* The mean square of an attempt's error, in units of the tolerance. */
Node *error_of(const Controller *c, const Arc *arc, Node *may_shrink);

/* Sizes have no sign. `rates` are those of the first state. */
Node *first_size(const Controller *c, const Stretch *whole, State rates);
Node *next_size(const Controller *c, Node *size, Node *error);

/* `sampled` counts the aims that were samples, and were reached. */
Aim take_aim(const Controller *c, Node *now, Node *size, Node *sampled);

/* ---- rosenbrock.c ---- */

/* The field and its derivatives at one place, over all the elements of the state. */
typedef struct Linearised {
    Node *rates, *by_time; /* columns; the second is NULL if the field does not read the time */
    Node *jacobian;
} Linearised;

/* In the widest of the state's types. */
Node *as_column(Problem *problem, State x);
State from_column(Problem *problem, Node *column);

Linearised linearise_field(Problem *problem, const Stretch *stretch, State u, Node *t);

/* ---- mass.c ---- */

void take_mass_matrix(Problem *problem);

/* The matrix, with only those derivatives that keep its rank. */
Node *mass_of(const Problem *problem);

/* du/dt, which without a mass matrix is the rates. */
State velocity_at(Problem *problem, const Stretch *stretch, State u, Node *t);

/* If `is_wanted`, the state at the start of the stretch is moved until the algebraic equations
 * hold. It is NaN if they cannot be made to. */
State made_consistent(Problem *problem, const Stretch *stretch, State u, Node *is_wanted);

/* ---- events.c ---- */

/* What is carried from step to step. Each is a vector over the events. */
typedef struct EventWatch {
    Node *side;          /* of zero that the condition is on: 1, -1, or 0 if it has not left zero */
    Node *last;          /* its latest value; NaN if it has just fired */
    Node *slack;         /* how near zero counts as zero, if it has just fired */
    Node *is_on_surface; /* it started at zero, and has yet to be seen on its side */
} EventWatch;

/* How far along an arc the search for an event has come. */
typedef struct Sighting {
    Node *t;
    Node *fired; /* for each event, whether it happens then */
    EventWatch next;
} Sighting;

/* Where a step ends. */
typedef struct Landing {
    State u;
    Node *t;
} Landing;

/* False if the graph has failed. */
bool trace_events(Problem *problem);
void analyse_events(Problem *problem);

/* The most times at which events may change the state; 0 if none can. */
int64_t most_events(const Problem *problem);
/* Whether any that fired ends the solve; NULL if none can. */
Node *ends_solve(const Problem *problem, Node *fired);

EventWatch first_watch(const Problem *problem);

/* Searches the stretch's arc, if it was accepted. `is_fresh` says that the state has just been set.
 */
Sighting find_event(Problem *problem, const Stretch *stretch, const Arc *arc, EventWatch watch,
                    Node *is_fresh, Node *accepted);

/* Where the stretch's arc ends, with the derivatives of that time, after any events' affects. */
Landing land(Problem *problem, const Stretch *stretch, const Arc *arc, const Sighting *sighting,
             Node *accepted);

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
    /* Each of these may be NULL. */
    Node *is_halted;  /* an event has ended the solve */
    Node *event_time; /* of the latest event before this step */
} SolverState;

/* The state at a scalar time since the start of the arc. */
State state_on_arc(Problem *problem, const Arc *arc, Node *elapsed);

/* The solution before the first step: the first state at every time. */
State first_solution(Problem *problem);

/* Updates the solution at the times that the step covers. `saved` counts the times that are done
 * with, and this returns the new count. */
Node *save_progress(Problem *problem, const SolverState *progress, State solution, Node *saved);

/* ---- fixed.c and adaptive.c ---- */

SolveOutcome solve_fixed(Problem *problem);
SolveOutcome solve_adaptive(Problem *problem);

/* The time after so many of the equal steps from the first time. */
Node *time_after(const Problem *problem, Node *steps);

/* Takes a step of the values, of which the state comes first. `number` counts from the first time.
 */
typedef void EqualStep(Problem *problem, const Stretch *stretch, Node *number, Node **values,
                       const void *context);

SolveOutcome take_equal_steps(Problem *problem, EqualStep *step, const void *context, Node **values,
                              int count);

/* ---- outcome.c ---- */

/* Fails the call if the solve fails. */
void require_success(Problem *problem, const SolveOutcome *outcome);
/* Or reports that, and takes over the checks from effect number `first_effect` on. */
frit_ode_report report_failure(Problem *problem, SolveOutcome *outcome, int first_effect);

/* ---- brownian.c ---- */

/* A motion of `type.shape.dims[0]` components, over all the equal steps. */
typedef struct Brownian {
    Problem *problem;
    Node *key;
    Type type;
} Brownian;

/* What is carried from each step to the next. */
Node *first_pending(const Brownian *motion);
/* The change over the step with this number. Steps come in order, and each updates `pending`. */
Node *brownian_increment(const Brownian *motion, Node *number, Node **pending);

#endif
