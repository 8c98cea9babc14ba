/* Poisson draws. Keys are split and used as JAX's are: each step has new ones, which all elements
 * share, and draws float32. */
#include "ops/array/array.h"
#include "ops/random/generator.h"
#include "ops/special/iteration.h"
#include "ops/special/special.h"

#include <frit/random.h>

enum {
    LEAST_LARGE_MEAN = 10, /* from here on the constants of the rejection method hold */
    MOST_STEPS = 128,      /* neither method ever takes this many */
};

static Node *draw_unit_like(CipherBlock key, const Node *like) {
    if (!like)
        return NULL;
    return unit_of(threefry(key, position_blocks(like->graph, like->type.shape)), FRIT_FLOAT32);
}

/* Knuth's method counts the events of a Poisson process until its time is up. */
static Node *count_events(CipherBlock key, Node *mean, Node *goes_on) {
    Node *count = zeros_like(mean), *time = count;
    Node **state[] = {&goes_on, &count, &time, &key.high, &key.low};

    Region *region = iteration_begin(state, COUNT_OF(state), MOST_STEPS);
    time = subtract(time, natural_log(draw_unit_like(subkey(key, 1), mean)));
    goes_on = both(goes_on, less(time, mean));
    count = add(count, build_cast(goes_on, FRIT_FLOAT32));
    advance_keys(&key);
    iteration_end(region, state, COUNT_OF(state));
    return count;
}

/* Hörmann, "The transformed rejection method for generating Poisson random variables" (1993). It is
 * in float64, which holds any likely count exactly. The paper's squeezes would only save a branch.
 */
static Node *transformed_rejection(CipherBlock key, Node *mean, Node *goes_on) {
    Node *b = offset_by(scale(build_unary(OP_SQRT, mean), 2.53), 0.931);
    Node *a = offset_by(scale(b, 0.02483), -0.059);
    Node *hat = offset_by(divide(build_like(b, 1.1328), offset_by(b, -3.4)), 1.1239);
    Node *count = zeros_like(mean);
    Node **state[] = {&goes_on, &count, &key.high, &key.low};

    Region *region = iteration_begin(state, COUNT_OF(state), MOST_STEPS);
    Node *u = offset_by(build_cast(draw_unit_like(subkey(key, 1), mean), FRIT_FLOAT64), -0.5);
    /* A v of 0 would accept any count, however unlikely. */
    Node *v = at_least(build_cast(draw_unit_like(subkey(key, 2), mean), FRIT_FLOAT64), 0x1p-24);
    Node *margin = offset_by(negate(absolute(u)), 0.5);
    Node *stretch = divide(a, margin);
    Node *k =
        build_unary(OP_FLOOR, offset_by(add(multiply(add(scale(stretch, 2), b), u), mean), 0.43));
    Node *height = divide(multiply(v, hat), add(divide(stretch, margin), b));
    /* The weight is the mean times the probability of k. */
    Node *log_weight = log_gamma_weight(offset_by(k, 1), mean, natural_log(mean));
    Node *is_accepted =
        both(is_not(is_negative(k)), less_equal(natural_log(multiply(height, mean)), log_weight));
    count = build_select(goes_on, k, count);
    goes_on = both(goes_on, is_not(is_accepted));
    advance_keys(&key);
    iteration_end(region, state, COUNT_OF(state));
    return count;
}

frit_value *frit_random_poisson(frit_value *key, frit_dtype dtype, frit_shape shape,
                                frit_value *mean) {
    OpCall call = CALL("random_poisson", key, mean);
    if (!check_draw(&call, (Type){dtype, shape}, KIND_INTEGER))
        return NULL;
    mean = stop_gradient(convert(&call, mean, FRIT_FLOAT64));
    call_assert(&call, both(less_equal(zeros_like(mean), mean), is_finite(mean)), FRIT_ERROR_VALUE,
                "the mean is negative or not finite");
    mean = flattened(call_broadcast(&call, mean, shape));
    Node *is_small = is_below(mean, LEAST_LARGE_MEAN);
    Node *few = count_events(key_words(key), build_cast(mean, FRIT_FLOAT32), is_small);
    Node *many =
        transformed_rejection(key_words(key), mean, both(is_not(is_small), is_finite(mean)));
    Node *count = build_select(is_small, build_cast(few, FRIT_FLOAT64), many);
    int bits = 8 * dtype_size(dtype) - dtype_is(dtype, KIND_SIGNED);
    call_assert(&call, is_below(count, ldexp(1, bits)), FRIT_ERROR_OVERFLOW,
                "a count does not fit %s", frit_dtype_name(dtype));
    return build_reshape(build_cast(count, dtype), shape);
}
