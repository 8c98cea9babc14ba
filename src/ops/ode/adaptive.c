/* Steps that are chosen by an estimate of their error, with an integral controller.
 *
 * Each step of the loop is one attempt, traced twice. The first trace gives the values and the
 * tangents, and decides whether to accept. The second, its path (ir/graph/stand_in.h), gives only
 * gradients. It has a length of zero if the attempt is rejected, so that an overflow there cannot
 * reach a gradient. It runs only in the backward pass, so a gradient keeps no more than the state
 * for each step. */
#include "ir/graph/adaptive.h"

#include "ops/ode/ode.h"

#include <inttypes.h>

/* None of it is differentiated. */
typedef struct Controller {
    Problem *problem;
    Node *rtol, *atol, *max_step;
    Node *start, *end, *span, *direction;
} Controller;

/* The loop's carries, in the order of their positions, and then three lists of arrays. `size` is
 * that of the next attempt, and has no sign. */
enum { TIME = LOOP_FIRST_VALUE, CLOCK, PASSED, SIZE, SAVED, SAMPLED, STUCK, FIRST_ARRAY };
enum { STATE, RATES, SOLUTION, LISTS };

static Node *power(Node *x, double exponent) {
    return build_unary(OP_EXP, scale(build_unary(OP_LOG, x), exponent));
}

/* Sets the operands that give the tolerance for an array of the state. */
static void set_tolerance(const Controller *c, Node **operands, const Node *like) {
    Node *rtol = at_least(c->rtol, 2 * epsilon_of(like));
    operands[ERROR_ATOL] = spread_like(c->atol, like);
    operands[ERROR_RTOL] = spread_like(rtol, like);
}

static Node *mean_of(const Controller *c, State x) {
    int64_t count = 0;
    for (int i = 0; i < c->problem->count; i++)
        count += node_elements(c->problem->u0[i]);
    return scale(total_of(c->problem, x), 1.0 / (double)max64(count, 1));
}

/* The root mean square of `x`, in units of the tolerance for the first state. */
static Node *norm_at_start(const Controller *c, State x) {
    State squares = new_state(c->problem);
    for (int i = 0; i < c->problem->count; i++) {
        Node *u = c->problem->u0[i];
        Node *operands[ERROR_OPERANDS] = {[ERROR_ESTIMATE] = x[i], u, u};
        set_tolerance(c, operands, u);
        squares[i] = squared_error(operands);
    }
    return build_unary(OP_SQRT, mean_of(c, squares));
}

/* The mean square of an attempt's error, in units of the tolerance. */
static Node *error_of(const Controller *c, const Arc *arc, Node *may_shrink) {
    State squares = new_state(c->problem);
    for (int i = 0; i < c->problem->count; i++) {
        const Node *like = c->problem->u0[i];
        Node *operands[ERROR_OPERANDS] = {[ERROR_ESTIMATE] = arc->attempt.error[i],
                                          [ERROR_BEFORE] = arc->u[i],
                                          [ERROR_AFTER] = arc->attempt.u[i],
                                          [ERROR_DRIFT] =
                                              multiply(spread_like(c->span, like), arc->rates[i]),
                                          [ERROR_MAY_SHRINK] = spread_like(may_shrink, like)};
        set_tolerance(c, operands, like);
        squares[i] = step_error(operands);
    }
    return decision(mean_of(c, squares));
}

/* From Hairer, Norsett and Wanner, "Solving Ordinary Differential Equations I", section II.4: guess
 * from the state and its rate, then correct by how far an Euler step changes the rate. */
static Node *first_size(const Controller *c, const Stretch *whole, State rates) {
    Problem *problem = c->problem;
    State u = problem->u0;
    Node *span = c->span;
    Node *extent = norm_at_start(c, u);
    Node *speed = norm_at_start(c, rates);
    Node *is_telling = both(less(build_like(span, 1e-5), smaller(extent, speed)),
                            less(speed, build_like(span, (double)FLT_MAX)));
    Node *guess = smaller(
        build_select(is_telling, scale(divide(extent, speed), 0.01), scale(span, 1e-4)), span);

    Node *h = multiply(c->direction, guess);
    State euler = step_by(problem, u, h, (double[]){1}, &rates, 1);
    State next[] = {rates_at(problem, whole, euler, add(c->start, h)), rates};
    State change = step_by(problem, NULL, divide(ones_like(h), guess), (double[]){1, -1}, next, 2);
    Node *fitted = power(scale(larger(speed, norm_at_start(c, change)), 100),
                         -1.0 / problem->method->error_order);
    return stop_gradient(
        build_select(is_positive(fitted), smaller(scale(guess, 100), fitted), guess));
}

/* `error` is a mean square. A step neither shrinks more than 5 times nor grows more than 10. */
static Node *next_size(const Controller *c, Node *size, Node *error) {
    Node *least = build_like(size, 0.2);
    Node *factor = scale(power(error, -0.5 / c->problem->method->error_order), 0.9);
    factor = at_most(factor, 10);
    return multiply(size, build_select(less(least, factor), factor, least));
}

/* The least step that surely changes the time, despite rounding. */
static Node *least_size(const Controller *c, Node *now) {
    Node *near_zero = scale(c->span, epsilon_of(now));
    return scale(larger(absolute(now), near_zero), epsilon_of(now));
}

/* A field that reads the time may have a pulse that falls between the stages of a long step. So a
 * step is made to end between each two output times. It ends at their golden section, which avoids
 * the round numbers at which a field is often singular. */
static Node *sample_time(const Controller *c, Node *number) {
    Node *ts = stop_gradient(c->problem->ts);
    Node *from = build_entry(ts, number);
    Node *to = build_entry(ts, offset_by(number, 1));
    return add(from, scale(subtract(to, from), 0.6180339887498949));
}

/* Where the next attempt aims. */
typedef struct Aim {
    Node *time;
    Node *is_sample;
} Aim;

static Aim take_aim(const Controller *c, Node *now, Node *size, Node *sampled) {
    size = larger(size, least_size(c, now));
    Node *left = absolute(subtract(c->end, now));
    Node *is_near = less_equal(left, scale(size, 1.01));
    if (c->max_step) {
        is_near = both(is_near, less_equal(left, c->max_step));
        size = smaller(size, c->max_step);
    }
    Node *time = build_select(is_near, c->end, add(now, multiply(c->direction, size)));
    if (!c->problem->field.reads_time)
        return (Aim){time, build_bool(c->problem->graph, false)};
    Node *sample = sample_time(c, sampled);
    Node *is_sample = is_not(precedes(c->direction, time, sample));
    return (Aim){build_select(is_sample, sample, time), is_sample};
}

static State carried(Problem *problem, const Region *region, int list) {
    State state = new_state(problem);
    for (int i = 0; i < problem->count; i++)
        state[i] = region_current(region, FIRST_ARRAY + list * problem->count + i);
    return state;
}

static Node *if_accepted(const SolverState *progress, Node *tried, Node *old) {
    return old ? build_select(build_broadcast(progress->accepted, old->type.shape), tried, old)
               : NULL;
}

/* Where nothing switches, a step starts with the rates that the last one ended with. */
static Arc try_step(Problem *problem, const Stretch *stretch, State u, State last_rates) {
    Stretch start = *stretch;
    start.is_checked = problem->in_time.list.count > 0;
    State rates = rates_at(problem, &start, u, start.t);
    for (int i = 0; !start.is_checked && i < problem->count; i++)
        rates[i] = differentiated_as(last_rates[i], rates[i]);
    return (Arc){stretch->t, stretch->h, u, rates,
                 problem->method->attempt(problem, stretch, u, rates)};
}

static Arc retrace_step(Problem *problem, Stretch stretch, State u, Node *accepted) {
    stretch.h = masked(accepted, stretch.h);
    stretch.is_checked = false;
    State rates = rates_at(problem, &stretch, u, stretch.t);
    return (Arc){stretch.t, stretch.h, u, rates,
                 problem->method->attempt(problem, &stretch, u, rates)};
}

static void carry_arrays(Problem *problem, Region *region, const SolverState *progress,
                         State solution) {
    State rates = carried(problem, region, RATES);
    const Attempt *tried = &progress->tried.attempt;
    for (int i = 0; i < problem->count; i++) {
        Node *u = if_accepted(progress, tried->u[i], progress->tried.u[i]);
        Node *next[LISTS] = {[STATE] = transposed_as(u, progress->path.attempt.u[i]),
                             [RATES] =
                                 stop_gradient(if_accepted(progress, tried->rates[i], rates[i])),
                             [SOLUTION] = solution[i]};
        for (int list = 0; list < LISTS; list++)
            region_set_next(region, FIRST_ARRAY + list * problem->count + i, next[list]);
    }
}

static void trace_step(const Controller *c, Region *region) {
    Problem *problem = c->problem;
    TimeCursor cursor = {region_current(region, TIME), region_current(region, CLOCK),
                         region_current(region, PASSED)};
    Node *now = stop_gradient(cursor.t);
    Node *size = region_current(region, SIZE);
    Node *sampled = region_current(region, SAMPLED);
    Aim aim = take_aim(c, now, size, sampled);
    /* As the time moves with the first, or with a switch, the step keeps its length. */
    Stretch stretch =
        stretch_toward(problem, cursor, differentiated_as(aim.time, cursor.t), c->direction);
    Node *length = stop_gradient(absolute(stretch.h));
    Node *may_shrink = less(scale(least_size(c, now), 2), length);

    State u = carried(problem, region, STATE);
    Arc tried = try_step(problem, &stretch, u, carried(problem, region, RATES));
    Node *error = error_of(c, &tried, may_shrink);
    Node *accepted = less_equal(error, ones_like(error));
    Node *has_arrived = both(accepted, is_not(stretch.is_cut));
    Arc path = retrace_step(problem, stretch, u, accepted);
    Node *jumped = has_jumped(problem, &stretch, &tried);
    jumped = jumped ? both(accepted, jumped) : NULL;
    tried.attempt.u = with_saltation(problem, &stretch, &tried, jumped);
    path.attempt.u = with_saltation(problem, &stretch, &path, jumped);
    SolverState progress = {.tried = tried,
                            .path = path,
                            .accepted = accepted,
                            .is_last = both(has_arrived, equal(aim.time, c->end)),
                            .later = build_select(accepted, stretch.next.t, cursor.t),
                            .direction = c->direction};
    State solution = carried(problem, region, SOLUTION);
    region_set_next(region, SAVED,
                    save_progress(problem, &progress, solution, region_current(region, SAVED)));
    carry_arrays(problem, region, &progress, solution);

    /* A step that was cut short says little about a longer one, so the size does not fall after it.
     */
    Node *was_cut = both(accepted, either(stretch.is_cut, aim.is_sample));
    size = larger(next_size(c, length, error), masked(was_cut, size));
    Node *is_stuck = is_not(either(accepted, may_shrink));
    region_set_next(region, LOOP_RUNNING, is_not(either(progress.is_last, is_stuck)));
    region_set_next(region, TIME, progress.later);
    region_set_next(region, CLOCK, if_accepted(&progress, stretch.next.clock, cursor.clock));
    region_set_next(region, PASSED, if_accepted(&progress, stretch.next.passed, cursor.passed));
    region_set_next(region, SIZE, size);
    region_set_next(region, SAMPLED,
                    add(sampled, spread_like(both(has_arrived, aim.is_sample), sampled)));
    region_set_next(region, STUCK, is_stuck);
}

static Node *scalar_option(const Controller *c, Node *given, const char *name) {
    const OpCall *call = &c->problem->call;
    if (!call_check_list(call, "options", &given, 1) || node_rank(given))
        return call_fail(call, FRIT_ERROR_VALUE, "%s must be a scalar", name);
    return stop_gradient(spread_like(given, c->start));
}

static Node *tolerance(const Controller *c, Node *given, double usual, const char *name) {
    if (!given)
        return build_like(c->start, usual);
    given = scalar_option(c, given, name);
    call_assert(&c->problem->call, less_equal(zeros_like(given), given), FRIT_ERROR_VALUE,
                "a tolerance is negative or NaN");
    return given;
}

static Controller new_controller(Problem *problem) {
    const frit_ode_options *options = problem->options;
    Node *ts = stop_gradient(problem->ts);
    Controller c = {.problem = problem,
                    .start = build_entry(ts, build_int64(problem->graph, 0)),
                    .end = build_entry(ts, build_int64(problem->graph, problem->time_count - 1))};
    c.span = absolute(subtract(c.end, c.start));
    c.direction = direction_of(c.start, c.end);
    Node *gaps = frit_diff(ts, 0, 1);
    call_assert(&problem->call, frit_isfinite(ts), FRIT_ERROR_VALUE, "a time is not finite");
    call_assert(&problem->call,
                less_equal(zeros_like(gaps), multiply(gaps, spread_like(c.direction, gaps))),
                FRIT_ERROR_VALUE, "the times are out of order");
    c.rtol = tolerance(&c, options->rtol, 1e-5, "rtol");
    c.atol = tolerance(&c, options->atol, 1e-7, "atol");
    if (options->max_step) {
        c.max_step = scalar_option(&c, options->max_step, "max_step");
        call_assert(&problem->call, is_positive(c.max_step), FRIT_ERROR_VALUE,
                    "max_step is not positive");
    }
    return c;
}

/* max_steps, plus the steps that are forced to end at a sample time or a switch. */
static int64_t most_attempts(const Problem *problem) {
    int64_t forced =
        problem->in_time.expected + (problem->field.reads_time ? problem->time_count - 1 : 0);
    return min64(problem->options->max_steps, INT64_MAX - forced) + forced;
}

void solve_adaptive(Problem *problem) {
    Controller c = new_controller(problem);
    Stretch whole = whole_stretch(c.start, c.end);
    State rates = rates_at(problem, &whole, problem->u0, c.start);
    for (int i = 0; i < problem->count; i++)
        rates[i] = stop_gradient(rates[i]);
    Node *zero = build_int64(problem->graph, 0);
    Node *scalars[FIRST_ARRAY] = {
        [TIME] = build_entry(problem->ts, zero),    [CLOCK] = c.start, [PASSED] = zero,
        [SIZE] = first_size(&c, &whole, rates),     [SAVED] = zero,    [SAMPLED] = zero,
        [STUCK] = build_bool(problem->graph, false)};
    State lists[LISTS] = {[STATE] = problem->u0, [RATES] = rates, first_solution(problem)};

    int64_t capacity = most_attempts(problem);
    Region *region = region_begin(build_int64(problem->graph, capacity),
                                  build_bool(problem->graph, problem->time_count > 1), capacity);
    stop_if_failed(&problem->arena, problem->graph);
    region->recomputes = true;
    for (int position = TIME; position < FIRST_ARRAY; position++)
        region_carry(region, scalars[position]);
    for (int i = 0; i < LISTS * problem->count; i++)
        region_carry(region, lists[i / problem->count][i % problem->count]);
    trace_step(&c, region);
    Node *loop = region_end(region);

    call_assert(&problem->call, is_not(build_result(loop, STUCK)), FRIT_ERROR_VALUE,
                "no step is short enough to keep the state finite and within tolerance");
    call_assert(&problem->call, is_not(build_result(loop, LOOP_RUNNING)), FRIT_ERROR_LIMIT,
                "the solve needs more than max_steps, %" PRId64, problem->options->max_steps);
    for (int i = 0; i < problem->count; i++)
        problem->solution[i] = build_result(loop, FIRST_ARRAY + SOLUTION * problem->count + i);
}
