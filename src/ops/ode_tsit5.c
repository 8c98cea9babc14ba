/* The adaptive solver: Ch. Tsitouras, "Runge-Kutta pairs of order 5(4) satisfying only the first
 * column simplifying assumption", Computers & Mathematics with Applications 62 (2011).
 *
 * Each step of the loop is one attempt, traced twice. The first gives the values, and decides. The
 * second gives only the derivatives, and has a length of zero if the attempt is rejected, so that
 * an overflow in a rejected attempt cannot reach a gradient. It runs only in the backward pass, and
 * so a gradient keeps no more than the state and its rate for each step. */
#include "base/integer.h"
#include "ir/formula.h"
#include "ir/region.h"
#include "ir/stand_in.h"
#include "ops/ode.h"
#include "ops/promote.h"

#include <float.h>
#include <frit/ops.h>
#include <inttypes.h>
#include <stdio.h>

enum { STAGES = 7, DEGREE = 4 };

/* The last row gives the new state, so the last stage is also the next step's first. */
static const double nodes[STAGES] = {0, 0.161, 0.327, 0.9, 0.9800255409045097, 1, 1};
static const double tableau[STAGES][STAGES] = {
    {0},
    {0.161},
    {-0.008480655492356989, 0.335480655492357},
    {2.8971530571054935, -6.359448489975075, 4.3622954328695815},
    {5.325864828439257, -11.748883564062828, 7.4955393428898365, -0.09249506636175525},
    {5.86145544294642, -12.92096931784711, 8.159367898576159, -0.071584973281401,
     -0.028269050394068383},
    {0.09646076681806523, 0.01, 0.4798896504144996, 1.379008574103742, -3.290069515436081,
     2.324710524099774},
};
static const double error_weights[STAGES] = {
    -0.00178001105222577714, -0.0008164344596567469, 0.007880878010261995, -0.1447110071732629,
    0.5823571654525552,      -0.45808210592918697,   0.015151515151515152};
/* The stages' weights in each power of the fraction of the step, from the first power up. */
static const double interpolant[DEGREE][STAGES] = {
    {1},
    {-2.763706197274826, 0.13169999999999998, 3.9302962368947516, -12.411077166933676,
     37.50931341651104, -27.896526289197286, 1.5},
    {2.9132554618219126, -0.2234, -5.941033872131505, 30.33818863028232, -88.1789048947664,
     65.09189467479366, -4},
    {-1.0530884977290216, 0.1017, 2.490627285651253, -16.548102889244902, 47.37952196281928,
     -34.87065786149661, 2.5},
};

typedef struct Solver {
    Problem problem;
    Graph *graph;
    Node *rtol, *atol;
    Node *start, *end, *direction; /* none of them differentiated */
} Solver;

typedef struct Attempt {
    State rates[STAGES];
    State u; /* at its end */
} Attempt;

/* The loop's carries, in the order of their positions, and then the state's, the rates' and the
 * solution's. `size` is that of the next attempt, and has no sign. */
enum { TIME = LOOP_FIRST_VALUE, SIZE, SAVED, STUCK, FIRST_ARRAY };

static Node *constant(Node *x) {
    return build_unary(OP_STOP_GRADIENT, x);
}

static Node *larger(Node *a, Node *b) {
    return build_binary(OP_MAX, a, b);
}

static Node *smaller(Node *a, Node *b) {
    return build_binary(OP_MIN, a, b);
}

static Node *at_most(Node *a, Node *b) {
    return build_binary(OP_LE, a, b);
}

static Node *power(Node *x, double exponent) {
    return build_unary(OP_EXP, scale(build_unary(OP_LOG, x), exponent));
}

static double epsilon_of(const Node *x) {
    return frit_value_dtype(x) == FRIT_FLOAT64 ? DBL_EPSILON : FLT_EPSILON;
}

static Attempt attempt(const Problem *problem, State u, State first_rates, Node *t, Node *h) {
    Attempt result = {.rates = {first_rates}};
    for (int stage = 1; stage < STAGES; stage++) {
        result.u = step_by(problem, u, h, tableau[stage], result.rates, stage);
        result.rates[stage] = rates_at(problem, result.u, add(t, scale(h, nodes[stage])));
    }
    return result;
}

/* The mean square of `x`, in units of the tolerance for the larger of two states. It is NaN if the
 * second is not finite. */
static Node *mean_square(const Solver *solver, State x, State before, State after) {
    const Problem *problem = &solver->problem;
    Node *total = zeros_like(solver->start);
    int64_t count = 0;
    for (int i = 0; i < problem->count && !solver->graph->status; i++) {
        Node *u = after[i];
        Node *rtol = larger(solver->rtol, build_like(solver->rtol, 2 * epsilon_of(u)));
        Node *unit = add(spread_like(solver->atol, u),
                         multiply(spread_like(rtol, u), larger(absolute(before[i]), absolute(u))));
        unit = larger(unit, build_like(u, u->type.dtype == FRIT_FLOAT64 ? DBL_MIN : FLT_MIN));
        Node *squares = add(square(divide(x[i], unit)), scale(u, 0));
        total =
            add(total, spread_like(build_reduce(OP_ADD, squares, all_axes(node_rank(u))), total));
        count += node_elements(u);
    }
    return constant(scale(total, 1.0 / (double)max64(count, 1)));
}

/* From Hairer, Norsett and Wanner, "Solving Ordinary Differential Equations I", section II.4: guess
 * from the state and its rate, then correct by how far an Euler step changes the rate. */
static Node *first_size(const Solver *solver, State rates) {
    const Problem *problem = &solver->problem;
    State u = problem->u0;
    Node *span = absolute(subtract(solver->end, solver->start));
    Node *extent = build_unary(OP_SQRT, mean_square(solver, u, u, u));
    Node *speed = build_unary(OP_SQRT, mean_square(solver, rates, u, u));
    Node *is_telling = both(less(build_like(span, 1e-5), smaller(extent, speed)),
                            less(speed, build_like(span, (double)FLT_MAX)));
    Node *guess = smaller(
        build_select(is_telling, scale(divide(extent, speed), 0.01), scale(span, 1e-4)), span);

    Node *h = multiply(solver->direction, guess);
    State next[] = {
        rates_at(problem, step_by(problem, u, h, (double[]){1}, &rates, 1), add(solver->start, h)),
        rates};
    State change = step_by(problem, NULL, divide(ones_like(h), guess), (double[]){1, -1}, next, 2);
    Node *bend = build_unary(OP_SQRT, mean_square(solver, change, u, u));
    Node *fitted = power(scale(larger(speed, bend), 100), -0.2);
    return build_select(is_positive(fitted), smaller(scale(guess, 100), fitted), guess);
}

static Node *next_size(Node *size, Node *error) {
    Node *least = build_like(size, 0.2);
    Node *factor = smaller(scale(power(error, -0.1), 0.9), build_like(size, 10));
    return multiply(size, build_select(less(least, factor), factor, least));
}

/* The polynomial that an accepted step follows, and the times that it covers. */
typedef struct Arc {
    Node *t, *h, *later;
    Node *accepted, *is_last;
    State coefficients[1 + DEGREE];
} Arc;

static Node *is_after(const Solver *solver, Node *times, Node *t) {
    Node *direction = spread_like(solver->direction, times);
    return less(multiply(direction, spread_like(t, times)), multiply(direction, times));
}

static Node *is_on_arc(const Solver *solver, const Arc *arc, Node *times) {
    Node *is_begun = is_after(solver, times, arc->t);
    Node *is_within = either(spread_like(arc->is_last, is_begun),
                             build_unary(OP_NOT, is_after(solver, times, arc->later)));
    return both(spread_like(arc->accepted, is_begun), both(is_begun, is_within));
}

/* Repeats a value for each time along the axes of an array of the state. */
static Node *along_state(Node *x, const Node *like) {
    return x && like
               ? spread(x, like->type.shape, ~all_axes(node_rank(x)) & all_axes(node_rank(like)))
               : NULL;
}

/* One array of the state, at a scalar or a vector of fractions of the step. */
static Node *interpolate(const Problem *problem, const Arc *arc, int i, Node *fractions,
                         const Node *like) {
    Node *x = along_state(build_cast(fractions, frit_value_dtype(like)), like);
    Node *value = spread_like(part(problem, arc->coefficients[DEGREE], i), like);
    for (int degree = DEGREE - 1; degree >= 0; degree--)
        value =
            add(multiply(value, x), spread_like(part(problem, arc->coefficients[degree], i), like));
    return value;
}

static Node *fractions_of(const Arc *arc, Node *times) {
    return divide(subtract(times, spread_like(arc->t, times)), spread_like(arc->h, times));
}

/* A small solution is rewritten whole at each step, which costs less than a loop. */
static void save_all_at_once(const Solver *solver, const Arc *arc, State solution) {
    const Problem *problem = &solver->problem;
    Node *is_covered = is_on_arc(solver, arc, problem->ts);
    Node *fractions = masked(is_covered, fractions_of(arc, problem->ts));
    for (int i = 0; i < problem->count; i++)
        solution[i] =
            build_select(along_state(is_covered, solution[i]),
                         interpolate(problem, arc, i, fractions, solution[i]), solution[i]);
}

/* `saved` counts the times that are done with. Returns the new count. */
static Node *save_one_by_one(const Solver *solver, const Arc *arc, State solution, Node *saved) {
    const Problem *problem = &solver->problem;
    Node *left = subtract(build_like(saved, (double)problem->time_count), saved);
    Region *region = region_begin(left, is_on_arc(solver, arc, build_entry(problem->ts, saved)),
                                  problem->time_count);
    Node *at = add(saved, region_current(region, LOOP_COUNTER));
    Node *fraction = fractions_of(arc, build_entry(problem->ts, at));
    for (int i = 0; i < problem->count; i++) {
        Node *value = interpolate(problem, arc, i, fraction, problem->u0[i]);
        region_set_next(region, LOOP_FIRST_VALUE + i,
                        build_scatter(OP_SELECT, region_carry(region, solution[i]), value, &at, 1));
    }
    region_set_next(region, LOOP_RUNNING,
                    is_on_arc(solver, arc, build_entry(problem->ts, offset_by(at, 1))));
    Node *loop = region_end(region);
    for (int i = 0; i < problem->count; i++)
        solution[i] = build_result(loop, LOOP_FIRST_VALUE + i);
    return add(saved, build_result(loop, LOOP_COUNTER));
}

static bool has_small_solution(const Problem *problem) {
    enum { SMALL = 1024 };
    int64_t elements = 0;
    for (int i = 0; i < problem->count; i++)
        elements += min64(node_elements(problem->u0[i]), SMALL + 1);
    return problem->time_count <= DEGREE || elements <= SMALL / problem->time_count;
}

/* The carries of one of the loop's three lists of arrays. */
static State carried(const Problem *problem, const Region *region, int list) {
    State state = new_state(problem);
    for (int i = 0; state && i < problem->count; i++)
        state[i] = region_current(region, FIRST_ARRAY + list * problem->count + i);
    return state;
}

static void carry_on(const Problem *problem, Region *region, int list, State state) {
    for (int i = 0; i < problem->count; i++)
        region_set_next(region, FIRST_ARRAY + list * problem->count + i, part(problem, state, i));
}

/* Keeps the tried values if the attempt is accepted, and gives them the other's derivatives. */
static State settle(const Problem *problem, Node *accepted, State tried, State old, State path) {
    State state = new_state(problem);
    for (int i = 0; i < problem->count && !problem->call.graph->status; i++) {
        Node *value = build_select(build_broadcast(accepted, old[i]->type.shape), tried[i], old[i]);
        state[i] = differentiated_as(value, path[i]);
    }
    return state;
}

static void trace_step(const Solver *solver, Region *region) {
    const Problem *problem = &solver->problem;
    State u = carried(problem, region, 0);
    State rates = carried(problem, region, 1);
    State solution = carried(problem, region, 2);
    Node *t = region_current(region, TIME);
    Node *now = constant(t);
    Node *size = region_current(region, SIZE);
    Node *is_last = at_most(absolute(subtract(solver->end, now)), scale(size, 1.01));
    /* Rounded as the time will be, so that the two do not drift apart. */
    Node *h = subtract(
        build_select(is_last, solver->end, add(now, multiply(solver->direction, size))), now);

    Attempt tried = attempt(problem, u, rates, t, h);
    State estimate = step_by(problem, NULL, h, error_weights, tried.rates, STAGES);
    Node *error = mean_square(solver, estimate, u, tried.u);
    Node *accepted = at_most(error, ones_like(error));
    region_output(region, accepted); /* so that a gradient need not make the attempt again */
    Node *taken = masked(accepted, h);
    Attempt path = attempt(problem, u, rates, t, taken);
    State stages[STAGES] = {rates};
    for (int stage = 1; stage < STAGES; stage++)
        stages[stage] = settle(problem, accepted, tried.rates[stage], rates, path.rates[stage]);
    if (solver->graph->status)
        return;

    Node *later = add(t, taken);
    Arc arc = {t, h, later, accepted, is_last, {u}};
    for (int degree = 0; degree < DEGREE; degree++)
        arc.coefficients[1 + degree] =
            step_by(problem, NULL, h, interpolant[degree], stages, STAGES);
    if (has_small_solution(problem))
        save_all_at_once(solver, &arc, solution);
    else
        region_set_next(region, SAVED,
                        save_one_by_one(solver, &arc, solution, region_current(region, SAVED)));

    Node *is_unfinished = build_unary(OP_NOT, both(accepted, is_last));
    size = next_size(absolute(h), error);
    Node *least = scale(absolute(subtract(solver->end, solver->start)), epsilon_of(t));
    least = scale(larger(absolute(later), least), epsilon_of(t));
    Node *can_move = less(least, size);
    region_set_next(region, LOOP_RUNNING, both(is_unfinished, can_move));
    region_set_next(region, STUCK, both(is_unfinished, build_unary(OP_NOT, can_move)));
    region_set_next(region, TIME, later);
    region_set_next(region, SIZE, constant(size));
    carry_on(problem, region, 0, settle(problem, accepted, tried.u, u, path.u));
    carry_on(problem, region, 1, stages[STAGES - 1]);
    carry_on(problem, region, 2, solution);
}

static Node *tolerance(const Solver *solver, Node *given, double usual, const char *name) {
    const Call *call = &solver->problem.call;
    if (!given)
        return build_like(solver->start, usual);
    if (!call_check_list(call, "tolerances", &given, 1) || node_rank(given))
        return call_fail(call, FRIT_ERROR_VALUE, "%s must be a scalar", name);
    given = constant(spread_like(given, solver->start));
    build_check(at_most(zeros_like(given), given), FRIT_ERROR_VALUE,
                "ode_tsit5: a tolerance is negative or NaN");
    return given;
}

static void read_times(Solver *solver) {
    Node *ts = constant(solver->problem.ts);
    solver->start = build_entry(ts, build_scalar(solver->graph, FRIT_INT64, 0));
    solver->end = build_entry(
        ts, build_scalar(solver->graph, FRIT_INT64, (Scalar)(solver->problem.time_count - 1)));
    solver->direction =
        build_binary(OP_COPYSIGN, ones_like(solver->start), subtract(solver->end, solver->start));
    Node *gaps = frit_diff(ts, 0, 1);
    build_check(frit_isfinite(ts), FRIT_ERROR_VALUE, "ode_tsit5: a time is not finite");
    build_check(at_most(zeros_like(gaps), multiply(gaps, spread_like(solver->direction, gaps))),
                FRIT_ERROR_VALUE, "ode_tsit5: the times are out of order");
}

static Node *solve(const Solver *solver, int64_t max_steps) {
    const Problem *problem = &solver->problem;
    Graph *graph = solver->graph;
    Node *t = build_entry(problem->ts, build_scalar(graph, FRIT_INT64, 0));
    State rates = rates_at(problem, problem->u0, t);
    Node *size = constant(first_size(solver, rates));
    size = larger(size, scale(absolute(solver->start), 8 * epsilon_of(t)));
    Node *saved = frit_count_nonzero(frit_equal(problem->ts, solver->start), FRIT_ALL_AXES, false);
    Node *stuck = build_scalar(graph, FRIT_BOOL, false);
    State first = new_state(problem); /* the solution, which is right at the first time */
    for (int i = 0; first && i < problem->count; i++) {
        Node *row = frit_expand_dims(problem->u0[i], FRIT_AXES(0));
        Shape shape = frit_value_shape(row);
        shape.dims[0] = problem->time_count;
        first[i] = build_broadcast(row, shape);
    }

    Region *region = region_begin(build_scalar(graph, FRIT_INT64, (Scalar)max_steps),
                                  not_equal(solver->start, solver->end), max_steps);
    if (!region)
        return NULL;
    region->recomputes = true;
    Node *scalars[] = {t, size, saved, stuck};
    State lists[] = {problem->u0, rates, first};
    for (int i = 0; i < COUNT_OF(scalars); i++)
        region_carry(region, scalars[i]);
    for (int i = 0; i < COUNT_OF(lists) * problem->count; i++)
        region_carry(region, lists[i / problem->count][i % problem->count]);
    trace_step(solver, region);
    return region_end(region);
}

void frit_ode_tsit5(frit_ode_field field, void *user, frit_value *const *u0, int count,
                    frit_value *ts, frit_value *rtol, frit_value *atol, int64_t max_steps,
                    frit_value **solution) {
    Solver solver = {.problem = {.field = field, .user = user, .count = count}};
    if (!problem_begin(&solver.problem, "ode_tsit5", u0, ts, solution))
        return;
    if (max_steps < 0)
        call_fail(&solver.problem.call, FRIT_ERROR_VALUE, "max_steps is negative: %" PRId64,
                  max_steps);
    solver.graph = solver.problem.call.graph;
    read_times(&solver);
    solver.rtol = tolerance(&solver, rtol, 1e-5, "rtol");
    solver.atol = tolerance(&solver, atol, 1e-7, "atol");
    Node *loop = solve(&solver, max_steps);

    char message[96];
    snprintf(message, sizeof message, "ode_tsit5: the solve needs more than max_steps, %" PRId64,
             max_steps);
    build_check(build_unary(OP_NOT, build_result(loop, STUCK)), FRIT_ERROR_VALUE,
                "ode_tsit5: no step is short enough to keep the state finite and within tolerance");
    build_check(build_unary(OP_NOT, build_result(loop, LOOP_RUNNING)), FRIT_ERROR_LIMIT, message);
    for (int i = 0; i < count && !solver.graph->status; i++)
        solution[i] = build_result(loop, FIRST_ARRAY + 2 * count + i);
}
