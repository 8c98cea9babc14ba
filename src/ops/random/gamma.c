/* Gamma and beta draws, by the rejection method of Marsaglia and Tsang (2000). Each element has a
 * key of its own, which it splits as JAX's does. A draw is differentiated as the quantile that it
 * is, after Figurnov, Mohamed and Mnih, "Implicit reparameterization gradients" (2018). */
#include "ir/graph/stand_in.h"
#include "ops/array/array.h"
#include "ops/composite.h"
#include "ops/random/gaussian.h"
#include "ops/random/generator.h"
#include "ops/special/iteration.h"
#include "ops/special/special.h"

#include <frit/random.h>

/* Over 95% of tries succeed, so this many never all fail. */
enum { MOST_TRIES = 64 };

static CipherBlock select_block(Node *condition, CipherBlock a, CipherBlock b) {
    return (CipherBlock){build_select(condition, a.high, b.high),
                         build_select(condition, a.low, b.low)};
}

/* The v^3, with v = 1 + x / sqrt(9 d) for a normal x, that makes d v^3 a gamma draw of shape
 * d + 1/3. If v is not positive, x alone is drawn again, from `spare`. */
static Node *accepted_cube(CipherBlock key, Node *d) {
    frit_dtype dtype = frit_value_dtype(d);
    Node *width = divide(build_like(d, 1.0 / 3), build_unary(OP_SQRT, d));
    Node *goes_on = both(is_positive(d), is_finite(d));
    Node *cube = ones_like(d), *redraws = zeros_like(goes_on);
    CipherBlock spare = key;
    Node **state[] = {&goes_on, &cube, &redraws, &key.high, &key.low, &spare.high, &spare.low};

    Region *region = iteration_begin(state, COUNT_OF(state), MOST_TRIES);
    /* The spare's first subkey, or else the key's second. */
    CipherBlock index = {zeros_like(key.low), build_cast(is_not(redraws), FRIT_UINT32)};
    spare = threefry(select_block(redraws, spare, key), index);
    Node *x = normal_of_unit(unit_of(subkey(subkey(spare, 1), 0), dtype));
    Node *u = unit_of(subkey(subkey(key, 2), 0), dtype);
    Node *step = multiply(x, width);
    Node *v = offset_by(step, 1);
    cube = build_select(goes_on, multiply(square(v), v), cube);
    /* d (1 - v^3 + log(v^3)) would cancel for a large d. */
    Node *excess = multiply(multiply(d, step), offset_by(multiply(step, offset_by(step, 3)), 3));
    Node *limit = subtract(scale(square(x), 0.5), deviance(d, multiply(d, cube), excess));
    redraws = is_not(is_positive(v));
    goes_on = both(goes_on, either(redraws, less_equal(limit, natural_log(u))));
    CipherBlock tried = key;
    advance_keys(&key);
    key = select_block(redraws, tried, key);
    iteration_end(region, state, COUNT_OF(state));
    return cube;
}

/* The draw is `base` times exp(`log_boost`), which may underflow where its logarithm does not. */
typedef struct GammaDraw {
    Node *base, *log_boost;
    Node *logarithm; /* the only one with a derivative */
} GammaDraw;

/* Below 1, a draw is one of shape a + 1, times u^(1 / a). */
static GammaDraw draw_gamma(CipherBlock key, Node *parameter) {
    Node *a = flattened(stop_gradient(parameter));
    if (!a)
        return (GammaDraw){0};
    CipherBlock keys = threefry(key, position_blocks(a->graph, a->type.shape));
    Node *is_small = is_below(a, 1);
    Node *d = offset_by(build_select(is_small, offset_by(a, 1), a), -1.0 / 3);
    Node *base = fixed_where(is_negative(a), NAN, multiply(d, accepted_cube(subkey(keys, 0), d)));
    Node *log_u = log_one_plus(negate(unit_of(subkey(subkey(keys, 1), 0), a->type.dtype)));
    Node *log_boost = fixed_where(is_zero(a), -INFINITY, masked(is_small, divide(log_u, a)));
    Node *logarithm = unflattened(add(natural_log(base), log_boost), parameter);
    return (GammaDraw){unflattened(base, parameter), unflattened(log_boost, parameter),
                       with_rule(&log_gamma_draw_rule, logarithm, &parameter)};
}

static Node *derive_log_gamma_draw(Node *node, Node *const *tangents) {
    if (!tangents[1])
        return NULL;
    Node *a = node->operands[1];
    /* A draw at the edge of the domain stays where it is. */
    Node *slope = fixed_where(is_infinite(node), 0, log_gamma_quantile_slope(a, node));
    return multiply(tangents[1], with_rule(&gamma_draw_slope_rule, slope, &a));
}

static Node *derive_gamma_draw_slope(Node *node, Node *const *tangents) {
    (void)tangents;
    return graph_fail(node->graph, FRIT_ERROR_UNSUPPORTED,
                      "gamma and beta draws have no second derivative by their parameters");
}

const CompositeRule log_gamma_draw_rule = {"log_gamma_draw", 1, derive_log_gamma_draw, NULL};
const CompositeRule gamma_draw_slope_rule = {"gamma_draw_slope", 1, derive_gamma_draw_slope, NULL};

frit_value *frit_random_gamma(frit_value *key, frit_dtype dtype, frit_shape shape, frit_value *a) {
    OpCall call = CALL("random_gamma", key, a);
    Type type = {dtype, shape};
    if (!check_draw(&call, type, KIND_FLOAT))
        return NULL;
    GammaDraw draw = draw_gamma(key_words(key), convert_to(&call, a, working_type(type)));
    Node *value = multiply(draw.base, exponential(draw.log_boost));
    return build_cast(differentiated_as(value, exponential(draw.logarithm)), dtype);
}

/* x / (x + y) for two gamma draws, from their logarithms, since both may underflow. */
frit_value *frit_random_beta(frit_value *key, frit_dtype dtype, frit_shape shape, frit_value *a,
                             frit_value *b) {
    OpCall call = CALL("random_beta", key, a, b);
    Type type = {dtype, shape};
    if (!check_draw(&call, type, KIND_FLOAT))
        return NULL;
    type = working_type(type);
    GammaDraw x = draw_gamma(subkey(key_words(key), 0), convert_to(&call, a, type));
    GammaDraw y = draw_gamma(subkey(key_words(key), 1), convert_to(&call, b, type));
    Node *log_odds = add(natural_log(divide(x.base, y.base)), subtract(x.log_boost, y.log_boost));
    log_odds = differentiated_as(log_odds, subtract(x.logarithm, y.logarithm));
    return build_cast(sigmoid(log_odds), dtype);
}
