/* XLA's generators of random bits, which are Philox-4x32 with 10 rounds and Threefry-2x32, both of
 * Salmon, Moraes, Dror and Shaw. A state is a key and then a counter. */
#include "ops/primitives/primitives.h"
#include "ops/random/generator.h"

static Node *word_of(Node *state, int position) {
    return build_reshape(slice_along(state, 0, position, 1), FRIT_SCALAR);
}

static Node *joined(Node *low, Node *high) {
    Node *wide = build_cast(high, FRIT_UINT64);
    return either(build_cast(low, FRIT_UINT64), build_binary(OP_SHL, wide, bits_like(wide, 32)));
}

static Node *exclusive(Node *a, Node *b) {
    return build_binary(OP_XOR, a, b);
}

/* The vectors, as the columns of a matrix. */
static Node *as_columns(Node **vectors, int count) {
    for (int i = 0; i < count; i++)
        vectors[i] = build_reshape(vectors[i], FRIT_SHAPE(frit_value_shape(vectors[i]).dims[0], 1));
    return build_concat(vectors, count, 1);
}

static CipherBlock wide_product(Node *x, uint32_t factor) {
    Node *wide = build_cast(x, FRIT_UINT64);
    return halves(multiply(wide, bits_like(wide, factor)));
}

static void philox(CipherBlock key, Node **x) {
    enum { ROUNDS = 10 };
    for (int round = 0; round < ROUNDS; round++) {
        CipherBlock first = wide_product(x[0], 0xD2511F53);
        CipherBlock second = wide_product(x[2], 0xCD9E8D57);
        x[0] = exclusive(exclusive(second.high, x[1]), spread_like(key.low, x[1]));
        x[1] = second.low;
        x[2] = exclusive(exclusive(first.high, x[3]), spread_like(key.high, x[3]));
        x[3] = first.low;
        key.low = add(key.low, bits_like(key.low, 0x9E3779B9));
        key.high = add(key.high, bits_like(key.high, 0xBB67AE85));
    }
}

/* Adds to a counter of two uint64 scalars, the low one first. */
static void advance(Node **counter, Node *amount) {
    Node *low = add(spread_like(counter[0], amount), amount);
    counter[1] = add(spread_like(counter[1], amount), build_cast(less(low, amount), FRIT_UINT64));
    counter[0] = low;
}

/* A state of two words has its key for the high word of its counter. */
static Node *draw_by_philox(Node **state, int words, Type type) {
    Graph *graph = state[0]->graph;
    int per_block = dtype_size(type.dtype) == 8 ? 2 : 4;
    int64_t count = shape_elements(&type.shape);
    int64_t blocks = ceil_div(count, per_block);
    state[2] = state[words == 3 ? 2 : 0];
    Node *counters[] = {state[1], state[2]};
    advance(counters, build_iota(graph, (Type){FRIT_UINT64, FRIT_SHAPE(blocks)}, 0));
    advance(state + 1, build_scalar(graph, FRIT_UINT64, (Scalar)blocks));
    CipherBlock low = halves(counters[0]);
    CipherBlock high = halves(counters[1]);
    Node *x[] = {low.low, low.high, high.low, high.high};
    philox(halves(state[0]), x);
    for (int i = 0; per_block == 2 && i < 2; i++)
        x[i] = joined(x[i + i], x[i + i + 1]);
    Node *all = build_reshape(as_columns(x, per_block), FRIT_SHAPE(blocks * per_block));
    return slice_along(all, 0, 0, count);
}

/* The first even axis, or else the first of the longest. */
static int axis_to_halve(const Shape *shape) {
    int longest = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] % 2 == 0)
            return axis;
        longest = shape->dims[axis] > shape->dims[longest] ? axis : longest;
    }
    return longest;
}

/* A block gives one wide number, or two narrower ones that are neighbours along one axis. */
static Node *draw_by_threefry(Node **state, Type type) {
    Graph *graph = state[0]->graph;
    Shape shape = type.shape.rank ? type.shape : FRIT_SHAPE(1);
    bool is_wide = dtype_size(type.dtype) == 8;
    int axis = axis_to_halve(&shape);
    int64_t outer = axes_elements(&shape, all_axes(axis));
    int64_t inner = axes_elements(&shape, ~all_axes(axis + 1));
    int64_t pairs = ceil_div(shape.dims[axis], is_wide ? 1 : 2);
    Shape blocks = FRIT_SHAPE(outer, pairs, 1, inner);
    Node *numbers = flat_positions(graph, (Type){FRIT_UINT64, blocks}, all_axes(blocks.rank));
    CipherBlock key = halves(state[0]);
    CipherBlock text = halves(add(spread_like(state[1], numbers), numbers));
    state[1] = add(state[1], bits_like(state[1], (uint64_t)shape_elements(&blocks)));
    /* JAX's first word is the high one, and XLA's the low. */
    CipherBlock bits =
        threefry((CipherBlock){key.low, key.high}, (CipherBlock){text.low, text.high});
    if (is_wide)
        return joined(bits.high, bits.low);
    Node *both_words = build_concat((Node *[]){bits.high, bits.low}, 2, 2);
    return slice_along(build_reshape(both_words, FRIT_SHAPE(outer, 2 * pairs, inner)), 1, 0,
                       shape.dims[axis]);
}

frit_value *frit_xla_rng_bit_generator(frit_value **state, frit_xla_generator generator,
                                       frit_dtype dtype, frit_shape shape) {
    Node *old = state ? *state : NULL;
    OpCall call = CALL("rng_bit_generator", old);
    Type type = {dtype, shape};
    int words = old && node_rank(old) == 1 ? (int)min64(node_elements(old), INT32_MAX) : 0;
    if (!call_check_type(&call, type) ||
        !call_require(&call,
                      (words == 2 || words == 3) && old->type.dtype == FRIT_UINT64 &&
                          dtype_is(dtype, KIND_INTEGER) && (unsigned)generator <= FRIT_XLA_THREEFRY,
                      FRIT_ERROR_TYPE, "it takes a uint64[2] or a uint64[3], and gives integers")) {
        clear_on_failure(&call, state, 1);
        return NULL;
    }
    Node *parts[] = {word_of(old, 0), word_of(old, 1), word_of(old, words - 1)};
    Node *bits = call.graph->status               ? NULL
                 : generator == FRIT_XLA_THREEFRY ? draw_by_threefry(parts, type)
                                                  : draw_by_philox(parts, words, type);
    for (int i = 0; i < words; i++)
        parts[i] = build_reshape(parts[i], FRIT_SHAPE(1));
    *state = build_concat(parts, words, 0);
    return build_reshape(build_cast(bits, dtype), shape);
}
