/* The sizes of adaptive steps, from an estimate of their error, by an integral controller. */
#include "ir/graph/adaptive.h"
#include "ops/ode/ode.h"

static Node *power(Node *x, double exponent) {
    return build_unary(OP_EXP, scale(build_unary(OP_LOG, x), exponent));
}

/* Sets the operands that give the tolerance for an array of the state. */
static void set_tolerance(const Controller *c, Node **operands, const Node *like) {
    Node *rtol = at_least(c->rtol, c->problem->method->least_rtol * epsilon_of(like));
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

Node *error_of(const Controller *c, const Arc *arc, Node *may_shrink) {
    State squares = new_state(c->problem);
    for (int i = 0; i < c->problem->count; i++) {
        const Node *like = c->problem->u0[i];
        Node *operands[ERROR_OPERANDS] = {[ERROR_BEFORE] = arc->u[i],
                                          [ERROR_AFTER] = arc->attempt.u[i],
                                          [ERROR_DRIFT] =
                                              multiply(spread_like(c->span, like), arc->rates[i]),
                                          [ERROR_MAY_SHRINK] = spread_like(may_shrink, like)};
        set_tolerance(c, operands, like);
        for (int k = 0; k < COUNT_OF(arc->attempt.errors) && arc->attempt.errors[k]; k++) {
            operands[ERROR_ESTIMATE] = arc->attempt.errors[k][i];
            squares[i] = combine_optional(OP_MAX, squares[i], step_error(operands));
        }
    }
    return decision(mean_of(c, squares));
}

/* From Hairer, Norsett and Wanner, "Solving Ordinary Differential Equations I", section II.4: guess
 * from the state and its rate, then correct by how far an Euler step changes the rate. */
Node *first_size(const Controller *c, const Stretch *whole, State rates) {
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

/* A step neither shrinks more than 5 times nor grows more than 10. */
Node *next_size(const Controller *c, Node *size, Node *error) {
    Node *least = build_like(size, 0.2);
    Node *factor = scale(power(error, -0.5 / c->problem->method->error_order), 0.9);
    factor = at_most(factor, 10);
    return multiply(size, build_select(less(least, factor), factor, least));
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

Aim take_aim(const Controller *c, Node *now, Node *size, Node *sampled) {
    size = larger(size, least_step(now, c->span));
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

Controller new_controller(Problem *problem) {
    const frit_ode_options *options = problem->options;
    Node *ts = stop_gradient(problem->ts);
    Controller c = {.problem = problem,
                    .start = build_entry(ts, build_int64(problem->graph, 0)),
                    .end = build_entry(ts, build_int64(problem->graph, problem->time_count - 1))};
    c.span = absolute(subtract(c.end, c.start));
    c.direction = direction_of(c.start, c.end);
    check_order(problem);
    c.rtol = tolerance(&c, options->rtol, 1e-5, "rtol");
    c.atol = tolerance(&c, options->atol, 1e-7, "atol");
    if (options->max_step) {
        c.max_step = scalar_option(&c, options->max_step, "max_step");
        call_assert(&problem->call, is_positive(c.max_step), FRIT_ERROR_VALUE,
                    "max_step is not positive");
    }
    return c;
}
