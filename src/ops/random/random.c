/* Random numbers from the Threefry-2x32 block cipher with 20 rounds, of Salmon, Moraes, Dror and
 * Shaw. Each element enciphers its own row-major position, as in JAX, so a draw is elementwise. */
#include "ops/array/array.h"
#include "ops/random/gaussian.h"

#include <frit/random.h>

/* Two uint32 arrays of one shape. */
typedef struct CipherBlock {
    Node *high;
    Node *low;
} CipherBlock;

static Node *shift_left(Node *x, int bits) {
    return build_binary(OP_SHL, x, build_like(x, bits));
}

static Node *shift_right(Node *x, int bits) {
    return build_binary(OP_SHR, x, build_like(x, bits));
}

static Node *rotate_left(Node *x, int bits) {
    return either(shift_left(x, bits), shift_right(x, 32 - bits));
}

static Node *exclusive_or(Node *a, Node *b) {
    return build_binary(OP_XOR, a, b);
}

static Node *key_word(Node *key, int index) {
    return build_reshape(slice_along(key, 0, index, 1), FRIT_SCALAR);
}

static CipherBlock threefry(Node *key, CipherBlock block, Shape shape) {
    static const int rotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
    Node *words[3] = {key_word(key, 0), key_word(key, 1)};
    words[2] = exclusive_or(exclusive_or(words[0], words[1]), build_like(words[0], 0x1BD11BDA));
    for (int round = 0; round <= 20; round++) {
        if (round % 4 == 0) {
            int turn = round / 4;
            block.high = add(block.high, build_broadcast(words[turn % 3], shape));
            block.low =
                add(block.low, build_broadcast(offset_by(words[(turn + 1) % 3], turn), shape));
        }
        if (round < 20) {
            block.high = add(block.high, block.low);
            block.low = exclusive_or(rotate_left(block.low, rotations[round % 8]), block.high);
        }
    }
    return block;
}

/* The bits of integers. Of a type under 64 bits, the high word is zero. */
static CipherBlock halves(Node *x) {
    Node *low = build_cast(x, FRIT_UINT32);
    if (!x || dtype_size(x->type.dtype) < 8)
        return (CipherBlock){zeros_like(low), low};
    return (CipherBlock){build_cast(shift_right(x, 32), FRIT_UINT32), low};
}

static CipherBlock encipher_positions(Node *key, Shape shape) {
    Type type = {position_dtype(shape_elements(&shape)), shape};
    return threefry(key, halves(flat_positions(key->graph, type, all_axes(shape.rank))), shape);
}

static Node *draw_bits(Node *key, Type type) {
    CipherBlock block = encipher_positions(key, type.shape);
    if (type.dtype != FRIT_UINT64)
        return build_cast(exclusive_or(block.high, block.low), type.dtype);
    return either(shift_left(build_cast(block.high, FRIT_UINT64), 32),
                  build_cast(block.low, FRIT_UINT64));
}

/* Random bits under the exponent of 1 make a float in [1, 2). */
static Node *as_unit(Node *bits, frit_dtype dtype) {
    int sign_and_exponent = dtype == FRIT_FLOAT32 ? 9 : 12;
    Node *one = bits ? build_filled(bits->graph, bits->type, scalar_from_int(dtype, 1)) : NULL;
    return offset_by(build_bitcast(either(shift_right(bits, sign_and_exponent), one), dtype), -1);
}

static Node *draw_unit(Node *key, Type type) {
    Type word = {dtype_with(KIND_UNSIGNED, dtype_size(type.dtype)), type.shape};
    return as_unit(draw_bits(key, word), type.dtype);
}

/* Checks the key, which is the call's first operand, and the type that is to be drawn. */
static bool check_draw(const OpCall *call, Type type, DtypeKind kinds) {
    if (!call_check_type(call, type))
        return false;
    if (!dtype_is(type.dtype, kinds))
        return call_refuse(call, FRIT_ERROR_TYPE, "cannot give %s", frit_dtype_name(type.dtype));
    return call_require(call,
                        type_equal(&call->operands[0]->type, &(Type){FRIT_UINT32, FRIT_SHAPE(2)}),
                        FRIT_ERROR_TYPE, "a key is uint32[2]");
}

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
    return as_keys(threefry(key, halves(data), FRIT_SCALAR));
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
    return normal_quantile(offset_by(scale(draw_unit(key, type), 2), -below_one(dtype)));
}

frit_value *frit_random_truncated_normal(frit_value *key, frit_dtype dtype, frit_shape shape,
                                         frit_value *low, frit_value *high) {
    OpCall call = CALL("random_truncated_normal", key, low, high);
    Type type = {dtype, shape};
    if (!check_draw(&call, type, KIND_FLOAT))
        return NULL;
    low = convert(&call, low, dtype);
    high = convert(&call, high, dtype);
    if (!call_broadcast(&call, low, shape) || !call_broadcast(&call, high, shape))
        return NULL;
    return frit_clip(truncated_normal_quantile(draw_unit(key, type), low, high), low, high);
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

/* The draws are new floats, so they are float32 unless the probability has a type of its own. */
frit_value *frit_random_bernoulli(frit_value *key, frit_shape shape, frit_value *probability) {
    OpCall call = CALL("random_bernoulli", key, probability);
    if (!check_draw(&call, (Type){FRIT_BOOL, shape}, KIND_BOOL))
        return NULL;
    bool is_wide = probability->type.dtype == FRIT_FLOAT64 && !frit_value_is_weak(probability);
    Node *threshold =
        call_broadcast(&call, is_wide ? probability : build_cast(probability, FRIT_FLOAT32), shape);
    if (!threshold)
        return NULL;
    return is_wide ? less(draw_unit(key, threshold->type), threshold)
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
