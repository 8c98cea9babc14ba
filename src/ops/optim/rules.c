/* The update rule of each optimiser, as optax defines it: a formula from gradients and state to
 * updates and new state. optim.c has checked the arguments. */
#include "ir/graph/stand_in.h"
#include "ops/array/array.h"
#include "ops/optim/optim.h"

/* Settings are combined as float64 scalars, and meet an array only at the end. */
static Node *times(Node *scalar, Node *x) {
    return multiply(spread_like(scalar, x), x);
}

static Node *complement(Node *x) {
    return subtract(ones_like(x), x);
}

static Node *zero_below(Node *x, Node *least) {
    return differentiated_as(build_select(less(absolute(x), least), zeros_like(x), x), x);
}

Node *zero_if_decayed(Node *average) {
    return zero_below(average, build_like(average, least_normal(frit_value_dtype(average))));
}

/* An average that is about to be multiplied by `rate` is zeroed as soon as that product would be
 * subnormal: below 1 / |rate| times the least normal float. For a rate of 1e-3 and a decay of 0.9,
 * that spares 66 steps of slow arithmetic. The rate is taken as at least 2^-24, so that a rate of 0
 * does not erase every average. */
static Node *margin_for(Node *rate) {
    Node *size = frit_clip(absolute(rate), build_like(rate, 0x1p-24), ones_like(rate));
    return divide(ones_like(rate), size);
}

static Node *zero_if_spent(Node *average, Node *margin) {
    return zero_below(average,
                      scale(spread_like(margin, average), least_normal(frit_value_dtype(average))));
}

static Node *moving_average(Node *decay, Node *average, Node *sample) {
    return add(times(decay, average), times(complement(decay), sample));
}

/* A sample whose share would be subnormal is taken as 0, before it is squared. */
static Node *moving_mean_square(Node *decay, Node *average, Node *sample) {
    Node *least_share = build_like(decay, least_normal(frit_value_dtype(sample)));
    Node *least = build_unary(OP_SQRT, divide(least_share, complement(decay)));
    sample = zero_below(sample, spread_like(least, sample));
    return moving_average(decay, average, square(sample));
}

/* The root of a mean square. Its slope at 0 is taken as 0, like that of an absolute value. The
 * formula for it gives 0 / 0 there, so both the operand and the result are masked: reverse mode
 * needs the first mask, and forward mode the second. */
static Node *root(Node *x) {
    Node *varies = not_equal(x, zeros_like(x));
    Node *y = build_unary(OP_SQRT, differentiated_as(x, masked(varies, x)));
    return differentiated_as(y, masked(varies, y));
}

static Node *or_default(Node *setting, const Node *learning_rate, double usual) {
    return setting ? setting : frit_float(frit_value_graph(learning_rate), usual);
}

/* ---- Pieces of a step ---- */

static void scale_updates(Node *factor, const OptimizerStep *step) {
    for (int i = 0; i < step->count; i++)
        step->updates[i] = times(factor, step->updates[i]);
}

static void add_parameters(Node *factor, const OptimizerStep *step) {
    for (int i = 0; i < step->count; i++) {
        Node *parameter = build_cast(step->parameters[i], frit_value_dtype(step->updates[i]));
        step->updates[i] = add(step->updates[i], times(factor, parameter));
    }
}

/* `rate` is what the updates are still to be multiplied by. */
static void gather_momentum(Node *momentum, Node *rate, Node **velocities, bool looks_ahead,
                            const OptimizerStep *step) {
    for (int i = 0; i < step->count; i++) {
        Node *push = step->updates[i];
        velocities[i] = zero_if_spent(add(times(momentum, velocities[i]), push), margin_for(rate));
        step->updates[i] = looks_ahead ? add(times(momentum, velocities[i]), push) : velocities[i];
    }
}

/* ---- Gradient descent ---- */

/* Settings: the rate, and a momentum or none. */
static void step_sgd(Node *const *settings, const OptimizerStep *step) {
    if (settings[1])
        gather_momentum(settings[1], settings[0], step->state, false, step);
    scale_updates(negate(settings[0]), step);
}

static void step_nesterov(Node *const *settings, const OptimizerStep *step) {
    gather_momentum(settings[1], settings[0], step->state, true, step);
    scale_updates(negate(settings[0]), step);
}

frit_optimizer *frit_sgd(frit_value *learning_rate, frit_value *momentum) {
    static const UpdateRule plain = {"sgd", step_sgd, .has_rate = true};
    static const UpdateRule heavy = {"sgd", step_sgd, .slots = 1, .has_rate = true};
    return optimizer_new(momentum ? &heavy : &plain, (Node *[]){learning_rate, momentum},
                         momentum ? 2 : 1);
}

frit_optimizer *frit_nesterov(frit_value *learning_rate, frit_value *momentum) {
    static const UpdateRule rule = {"nesterov", step_nesterov, .slots = 1, .has_rate = true};
    return optimizer_new(&rule, (Node *[]){learning_rate, momentum}, 2);
}

/* ---- Adam ---- */

/* 1 - beta^taken. This form is cheaper than the power, and does not underflow in a long run, but
 * its derivative is NaN where beta is 0. */
static Node *bias_correction(Node *beta, Node *taken) {
    Node *value = negate(build_unary(OP_EXPM1, multiply(taken, build_unary(OP_LOG, beta))));
    return differentiated_as(value, negate(build_binary(OP_POW, beta, taken)));
}

/* What applies to parameter `i`, of a value that is one for all or has an element for each. */
static Node *of_parameter(Node *x, int i) {
    return x && node_rank(x) ? build_reshape(slice_along(x, 0, i, 1), FRIT_SCALAR) : x;
}

/* With bias corrections c1 and c2, (m / c1) / (sqrt(v / c2) + epsilon) is
 * (sqrt(c2) / c1) * m / (sqrt(v) + epsilon * sqrt(c2)): one root and one division an element. */
static void step_adam(Node *const *settings, const OptimizerStep *step) {
    Node *beta1 = settings[1];
    Node *beta2 = settings[2];
    Node *taken = build_cast(step->state[0], FRIT_FLOAT64);
    Node *c1 = bias_correction(spread_like(beta1, taken), taken);
    Node *root_c2 = build_unary(OP_SQRT, bias_correction(spread_like(beta2, taken), taken));
    Node *rate = negate(divide(times(settings[0], root_c2), c1));
    Node *epsilon = times(settings[3], root_c2);
    Node *margin = margin_for(rate);

    Node **first = step->state + 1;
    Node **second = first + step->count;
    for (int i = 0; i < step->count; i++) {
        Node *mean = moving_average(beta1, first[i], step->updates[i]);
        Node *mean_square = moving_mean_square(beta2, second[i], step->updates[i]);
        Node *norm = add(root(mean_square), spread_like(of_parameter(epsilon, i), mean));
        step->updates[i] = divide(times(of_parameter(rate, i), mean), norm);
        first[i] = zero_if_spent(mean, of_parameter(margin, i));
        second[i] = zero_if_decayed(mean_square);
    }
    if (settings[4]) /* AdamW's weight decay */
        add_parameters(negate(multiply(settings[0], settings[4])), step);
}

/* NULL `weight_decay` stands for none. */
static frit_optimizer *new_adam(const UpdateRule *rule, Node *rate, Node *beta1, Node *beta2,
                                Node *epsilon, Node *weight_decay) {
    Node *settings[] = {rate, or_default(beta1, rate, 0.9), or_default(beta2, rate, 0.999),
                        or_default(epsilon, rate, 1e-8), weight_decay};
    return optimizer_new(rule, settings, COUNT_OF(settings) - !weight_decay);
}

frit_optimizer *frit_adam(frit_value *learning_rate, frit_value *beta1, frit_value *beta2,
                          frit_value *epsilon) {
    static const UpdateRule rule = {"adam", step_adam, .slots = 2, .counts_steps = true,
                                    .has_rate = true};
    return new_adam(&rule, learning_rate, beta1, beta2, epsilon, NULL);
}

frit_optimizer *frit_adamw(frit_value *learning_rate, frit_value *beta1, frit_value *beta2,
                           frit_value *epsilon, frit_value *weight_decay) {
    static const UpdateRule rule = {"adamw",          step_adam,
                                    .slots = 2,       .counts_steps = true,
                                    .has_rate = true, .reads_parameters = true};
    return new_adam(&rule, learning_rate, beta1, beta2, epsilon,
                    or_default(weight_decay, learning_rate, 1e-4));
}

/* ---- RMSProp ---- */

static void descend_by_mean_square(Node *const *settings, bool adds_outside,
                                   const OptimizerStep *step) {
    Node **squares = step->state;
    for (int i = 0; i < step->count; i++) {
        Node *mean_square = moving_mean_square(settings[1], squares[i], step->updates[i]);
        Node *epsilon = spread_like(settings[2], mean_square);
        Node *norm =
            adds_outside ? add(root(mean_square), epsilon) : root(add(mean_square, epsilon));
        step->updates[i] = divide(step->updates[i], norm);
        squares[i] = zero_if_decayed(mean_square);
    }
    scale_updates(negate(settings[0]), step);
}

static void step_rmsprop(Node *const *settings, const OptimizerStep *step) {
    descend_by_mean_square(settings, false, step);
    if (settings[3])
        gather_momentum(settings[3], ones_like(settings[0]), step->state + step->count, false,
                        step);
}

static void step_rmsprop_epsilon_outside(Node *const *settings, const OptimizerStep *step) {
    descend_by_mean_square(settings, true, step);
}

/* NULL `momentum` stands for none. */
static frit_optimizer *new_rmsprop(const UpdateRule *rule, Node *rate, Node *decay, Node *epsilon,
                                   Node *momentum) {
    Node *settings[] = {rate, or_default(decay, rate, 0.9), or_default(epsilon, rate, 1e-8),
                        momentum};
    return optimizer_new(rule, settings, COUNT_OF(settings) - !momentum);
}

frit_optimizer *frit_rmsprop(frit_value *learning_rate, frit_value *decay, frit_value *epsilon,
                             frit_value *momentum) {
    static const UpdateRule plain = {"rmsprop", step_rmsprop, .slots = 1, .has_rate = true};
    static const UpdateRule heavy = {"rmsprop", step_rmsprop, .slots = 2, .has_rate = true};
    return new_rmsprop(momentum ? &heavy : &plain, learning_rate, decay, epsilon, momentum);
}

frit_optimizer *frit_rmsprop_epsilon_outside(frit_value *learning_rate, frit_value *decay,
                                             frit_value *epsilon) {
    static const UpdateRule rule = {"rmsprop", step_rmsprop_epsilon_outside, .slots = 1,
                                    .has_rate = true};
    return new_rmsprop(&rule, learning_rate, decay, epsilon, NULL);
}

/* ---- Changes to the gradients ---- */

/* The sum of the squares of all the elements of the call's operands. */
static SumOfSquares global_squares(const OpCall *call) {
    Node **arrays = call_new_list(call, call->count);
    if (!arrays)
        return (SumOfSquares){0};
    frit_dtype dtype = common_float_dtype(call->operands, call->count);
    for (int i = 0; i < call->count; i++)
        arrays[i] = dtype_is(call->operands[i]->type.dtype, KIND_FLOAT)
                        ? convert(call, call->operands[i], dtype)
                        : call_fail(call, FRIT_ERROR_TYPE, "entry %d is not an array of floats", i);
    return sum_of_squares(arrays, call->count, all_axes(FRIT_MAX_RANK), 0);
}

frit_value *frit_global_norm(frit_value *const *values, int count) {
    OpCall call = call_begin("global_norm", values, count);
    SumOfSquares squares = global_squares(&call);
    return as_result(&call, divide(root(squares.total), squares.unit));
}

/* The norm, or its inverse, may be beyond the range of floats. So the updates are first multiplied
 * by `unit`, the factor by which sum_of_squares scaled them, and then divided by the norm of the
 * scaled values. A norm that is NaN makes every update NaN. */
static void step_clip(Node *const *settings, const OptimizerStep *step) {
    if (!step->count)
        return;
    OpCall call = call_begin("clip_by_global_norm", step->updates, step->count);
    SumOfSquares squares = global_squares(&call);
    Node *unit = build_cast(squares.unit, FRIT_FLOAT64);
    Node *norm = build_cast(root(squares.total), FRIT_FLOAT64);
    Node *fits = less_equal(divide(norm, unit), settings[0]);
    Node *one = ones_like(norm);
    scale_updates(build_select(fits, one, unit), step);
    scale_updates(divide(build_select(fits, one, settings[0]), build_select(fits, one, norm)),
                  step);
}

frit_optimizer *frit_clip_by_global_norm(frit_value *max_norm) {
    static const UpdateRule rule = {.name = "clip_by_global_norm", .step = step_clip};
    return optimizer_new(&rule, &max_norm, 1);
}

static void step_decay(Node *const *settings, const OptimizerStep *step) {
    add_parameters(settings[0], step);
}

frit_optimizer *frit_add_decayed_weights(frit_value *weight_decay) {
    static const UpdateRule rule = {"add_decayed_weights", step_decay, .reads_parameters = true};
    return optimizer_new(&rule, &weight_decay, 1);
}
