/* Keys, and the distributions that are a formula of one draw. */
#include "ops/array/array.h"
#include "ops/random/gaussian.h"
#include "ops/random/generator.h"
#include "ops/special/special.h"

#include <frit/linalg.h>
#include <frit/random.h>

static bool check_integer_scalar(const OpCall *call, const Node *x, const char *reason) {
    return call->graph && call_require(call, dtype_is(x->type.dtype, KIND_INTEGER) && !node_rank(x),
                                       FRIT_ERROR_TYPE, reason);
}

static Node *as_keys(CipherBlock block) {
    return frit_stack((Node *[]){block.high, block.low}, 2, -1);
}

frit_value *frit_random_key(frit_value *seed) {
    OpCall call = CALL("random_key", seed);
    if (!check_integer_scalar(&call, seed, "the seed must be an integer scalar"))
        return NULL;
    return as_keys(halves(seed));
}

frit_value *frit_random_split_array(frit_value *key, int64_t count) {
    OpCall call = CALL("random_split", key);
    if (!check_draw(&call, (Type){FRIT_UINT32, FRIT_SHAPE(count)}, KIND_ANY))
        return NULL;
    return as_keys(encipher_positions(key, FRIT_SHAPE(count)));
}

void frit_random_split(frit_value *key, int count, frit_value **keys) {
    OpCall call = CALL("random_split", key);
    Node *rows = frit_random_split_array(key, count);
    if (call_require(&call, keys || !count, FRIT_ERROR_VALUE, "the list of keys is NULL"))
        for (int i = 0; i < count; i++)
            keys[i] = build_reshape(slice_along(rows, 0, i, 1), FRIT_SHAPE(2));
    clear_on_failure(&call, keys, count);
}

frit_value *frit_random_fold_in(frit_value *key, frit_value *data) {
    OpCall call = CALL("random_fold_in", key, data);
    if (!check_draw(&call, (Type){.dtype = FRIT_UINT32}, KIND_ANY) ||
        !check_integer_scalar(&call, data, "the data must be an integer scalar"))
        return NULL;
    return as_keys(threefry(key_words(key), halves(data)));
}

frit_value *frit_random_bits(frit_value *key, frit_dtype dtype, frit_shape shape) {
    OpCall call = CALL("random_bits", key);
    Type type = {dtype, shape};
    return check_draw(&call, type, KIND_UNSIGNED) ? draw_bits(key, type) : NULL;
}

frit_value *frit_random_uniform(frit_value *key, frit_dtype dtype, frit_shape shape,
                                frit_value *low, frit_value *high) {
    Graph *graph = frit_value_graph(key);
    OpCall call = CALL("random_uniform", key, low ? low : frit_float(graph, 0),
                       high ? high : frit_float(graph, 1));
    Type type = {dtype, shape};
    if (!check_draw(&call, type, KIND_FLOAT))
        return NULL;
    Node *unit = draw_unit(key, type);
    if (!low && !high)
        return unit;
    Node *start = convert_to(&call, call.operands[1], type);
    Node *end = convert_to(&call, call.operands[2], type);
    /* A range that is wider than the greatest float is drawn at half its size. */
    Node *size =
        build_select(is_infinite(subtract(end, start)), build_like(end, 2), ones_like(end));
    start = divide(start, size);
    return multiply(add(multiply(unit, subtract(divide(end, size), start)), start), size);
}

frit_value *frit_random_normal(frit_value *key, frit_dtype dtype, frit_shape shape) {
    OpCall call = CALL("random_normal", key);
    Type type = {dtype, shape};
    if (!check_draw(&call, type, KIND_FLOAT))
        return NULL;
    return build_cast(normal_of_unit(draw_unit(key, working_type(type))), dtype);
}

frit_value *frit_random_truncated_normal(frit_value *key, frit_dtype dtype, frit_shape shape,
                                         frit_value *low, frit_value *high) {
    OpCall call = CALL("random_truncated_normal", key, low, high);
    Type type = {dtype, shape};
    if (!check_draw(&call, type, KIND_FLOAT))
        return NULL;
    low = widened(convert(&call, low, dtype));
    high = widened(convert(&call, high, dtype));
    if (!call_broadcast(&call, low, shape) || !call_broadcast(&call, high, shape))
        return NULL;
    Node *draw = truncated_normal_quantile(draw_unit(key, working_type(type)), low, high);
    return build_cast(frit_clip(draw, low, high), dtype);
}

frit_value *frit_random_exponential(frit_value *key, frit_dtype dtype, frit_shape shape) {
    OpCall call = CALL("random_exponential", key);
    Type type = {dtype, shape};
    if (!check_draw(&call, type, KIND_FLOAT))
        return NULL;
    return build_cast(negate(log_one_plus(negate(draw_unit(key, working_type(type))))), dtype);
}

frit_value *frit_random_gumbel(frit_value *key, frit_dtype dtype, frit_shape shape) {
    OpCall call = CALL("random_gumbel", key);
    Type type = {dtype, shape};
    if (!check_draw(&call, type, KIND_FLOAT))
        return NULL;
    return build_cast(draw_gumbel(key, working_type(type)), dtype);
}

/* The greatest of the logits, once each has had a Gumbel draw added to it. */
frit_value *frit_random_categorical(frit_value *key, frit_shape shape, frit_value *logits,
                                    int axis) {
    OpCall call = CALL("random_categorical", key, logits);
    if (!check_draw(&call, (Type){FRIT_INT64, shape}, KIND_INTEGER) ||
        !call_resolve_axis(&call, &axis, node_rank(logits)) ||
        !call_check_rank(&call, shape.rank + 1))
        return NULL;
    int64_t classes = logits->type.shape.dims[axis];
    int added = shape.rank + 1 - node_rank(logits);
    if (!call_require(&call, added >= 0, FRIT_ERROR_VALUE,
                      "the shape has fewer axes than the batch of logits") ||
        !call_require(&call, classes > 0, FRIT_ERROR_VALUE, "there are no classes"))
        return NULL;
    Type type = {choosing_dtype(logits), shape_with_axis(shape, added + axis, classes)};
    if (!call_check_type(&call, type))
        return NULL;
    Node *scores = add(draw_gumbel(key, type), convert_to(&call, logits, type));
    return frit_argmax(scores, FRIT_AXES(added + axis), false);
}

/* A float32 draw is a multiple of 2^-23, which would make a rare event too likely. It is made of
 * the exclusive or of two words, so either word is independent of it, and can give it more digits.
 */
static Node *draw_float32_below(Node *key, Node *threshold) {
    const double rare = 0x1p-13; /* from here on the plain draw is right to 0.1%, and is JAX's */
    Node *unit = draw_unit(key, threshold->type);
    Node *digits = as_unit(encipher_positions(key, threshold->type.shape).low, FRIT_FLOAT32);
    return build_select(less(threshold, build_like(threshold, rare)),
                        less(scale(digits, FLT_EPSILON), subtract(threshold, unit)),
                        less(unit, threshold));
}

frit_value *frit_random_bernoulli(frit_value *key, frit_shape shape, frit_value *probability) {
    OpCall call = CALL("random_bernoulli", key, probability);
    if (!check_draw(&call, (Type){FRIT_BOOL, shape}, KIND_BOOL))
        return NULL;
    frit_dtype dtype = choosing_dtype(probability);
    Node *threshold = call_broadcast(&call, build_cast(probability, dtype), shape);
    if (!threshold)
        return NULL;
    return dtype == FRIT_FLOAT64 ? less(draw_unit(key, threshold->type), threshold)
                                 : draw_float32_below(key, threshold);
}

/* 64 bits modulo the span: the bias is at most span / 2^64. An empty range has span 0, and so
 * remainder 0. */
frit_value *frit_random_randint(frit_value *key, frit_dtype dtype, frit_shape shape,
                                frit_value *low, frit_value *high) {
    OpCall call = CALL("random_randint", key, low, high);
    if (!check_draw(&call, (Type){dtype, shape}, KIND_INTEGER) ||
        !call_require(&call,
                      dtype_is(low->type.dtype, KIND_INTEGER) &&
                          dtype_is(high->type.dtype, KIND_INTEGER),
                      FRIT_ERROR_TYPE, "the bounds must be integers"))
        return NULL;
    Type word = {FRIT_UINT64, shape};
    Node *start = call_broadcast(&call, build_cast(convert(&call, low, dtype), FRIT_UINT64), shape);
    Node *end = call_broadcast(&call, build_cast(high, FRIT_UINT64), shape);
    Node *greatest = build_scalar(call.graph, dtype, scalar_highest(dtype));
    Node *last = frit_subtract(frit_maximum(high, ones_like(high)), ones_like(high));
    build_check(frit_less_equal(last, greatest), FRIT_ERROR_OVERFLOW,
                "random_randint: the range does not fit the element type");
    Node *span = masked(build_broadcast(frit_less(low, high), shape), subtract(end, start));
    return build_cast(add(start, build_binary(OP_REM, draw_bits(key, word), span)), dtype);
}

frit_value *frit_dropout(frit_value *key, frit_value *x, frit_value *rate) {
    OpCall call = CALL("dropout", key, x, rate);
    x = as_float_array(x);
    if (!x || !check_draw(&call, x->type, KIND_FLOAT))
        return NULL;
    Node *wide_rate = convert(&call, rate, FRIT_FLOAT64);
    Node *kept_share = subtract(ones_like(wide_rate), wide_rate);
    build_check(both(less_equal(zeros_like(wide_rate), wide_rate),
                     less_equal(wide_rate, ones_like(wide_rate))),
                FRIT_ERROR_VALUE, "dropout: the rate is outside [0, 1]");
    Node *unit = draw_unit(key, (Type){FRIT_FLOAT32, x->type.shape});
    Node *kept = less(unit, spread_like(kept_share, unit));
    /* At a rate of 1 nothing is kept, but an infinite gain would make the gradient NaN. */
    Node *gain = masked(is_positive(kept_share), divide(ones_like(kept_share), kept_share));
    Node *y = masked(kept, multiply(x, convert_to(&call, gain, x->type)));
    return as_made_from(y, &call.operands[1], 1);
}

frit_value *frit_random_multivariate_normal(frit_value *key, frit_dtype dtype, frit_shape shape,
                                            frit_value *mean, frit_value *covariance) {
    OpCall call = CALL("random_multivariate_normal", key, mean, covariance);
    if (!check_draw(&call, (Type){dtype, shape}, KIND_FLOAT) ||
        !call_check_rank(&call, shape.rank + 2))
        return NULL;
    const int64_t *sides = covariance->type.shape.dims + node_rank(covariance);
    int64_t length = node_rank(mean) ? mean->type.shape.dims[node_rank(mean) - 1] : -1;
    if (node_rank(covariance) < 2 || sides[-1] != length || sides[-2] != length)
        return call_fail(
            &call, FRIT_ERROR_VALUE,
            "the mean must be vectors, and the covariance square matrices of that side");
    Shape vectors = shape_with_axis(shape, shape.rank, length);
    Type type = {working_dtype(dtype), shape_with_axis(vectors, shape.rank, 1)};
    call_broadcast(&call, covariance, shape_with_axis(vectors, shape.rank, length));
    Node *factor = frit_cholesky(convert(&call, covariance, type.dtype), false);
    Node *rows = build_cast(frit_random_normal(key, dtype, type.shape), type.dtype);
    Node *noise = build_reshape(frit_matmul(rows, frit_matrix_transpose(factor)), vectors);
    return build_cast(add(convert_to(&call, mean, (Type){type.dtype, vectors}), noise), dtype);
}
