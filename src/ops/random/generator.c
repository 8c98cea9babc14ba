#include "ops/random/generator.h"

#include "ir/graph/formula.h"
#include "ir/graph/layout.h"
#include "ops/special/special.h"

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

CipherBlock key_words(Node *key) {
    Node *high = key_word(key, 0);
    return (CipherBlock){high, key_word(key, 1)};
}

CipherBlock threefry(CipherBlock key, CipherBlock block) {
    static const int rotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
    Node *words[3] = {key.high, key.low};
    Shape shape = frit_value_shape(block.high);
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

CipherBlock halves(Node *x) {
    Node *low = build_cast(x, FRIT_UINT32);
    if (!x || dtype_size(x->type.dtype) < 8)
        return (CipherBlock){zeros_like(low), low};
    return (CipherBlock){build_cast(shift_right(x, 32), FRIT_UINT32), low};
}

CipherBlock position_blocks(Graph *graph, Shape shape) {
    Type type = {position_dtype(shape_elements(&shape)), shape};
    return halves(flat_positions(graph, type, all_axes(shape.rank)));
}

CipherBlock encipher_positions(Node *key, Shape shape) {
    CipherBlock positions = position_blocks(key->graph, shape);
    return threefry(key_words(key), positions);
}

CipherBlock subkey(CipherBlock key, int index) {
    return threefry(key, (CipherBlock){zeros_like(key.low), build_like(key.low, index)});
}

static Node *bits_of(CipherBlock block, frit_dtype dtype) {
    if (dtype != FRIT_UINT64)
        return build_cast(exclusive_or(block.high, block.low), dtype);
    return either(shift_left(build_cast(block.high, FRIT_UINT64), 32),
                  build_cast(block.low, FRIT_UINT64));
}

Node *draw_bits(Node *key, Type type) {
    return bits_of(encipher_positions(key, type.shape), type.dtype);
}

/* Random bits under the exponent of 1 make a float in [1, 2). */
Node *as_unit(Node *bits, frit_dtype dtype) {
    int spare = 8 * dtype_size(frit_value_dtype(bits)) - dtype_table[dtype].fraction_bits;
    bits = build_cast(shift_right(bits, spare), dtype_with(KIND_UNSIGNED, dtype_size(dtype)));
    Node *one = bits ? build_filled(bits->graph, bits->type, scalar_from_int(dtype, 1)) : NULL;
    return offset_by(build_bitcast(either(bits, one), dtype), -1);
}

/* As in JAX, one byte serves a bfloat16. */
Node *unit_of(CipherBlock block, frit_dtype dtype) {
    int bytes = dtype == FRIT_BFLOAT16 ? 1 : dtype_size(dtype);
    return as_unit(bits_of(block, dtype_with(KIND_UNSIGNED, bytes)), dtype);
}

Node *draw_unit(Node *key, Type type) {
    return unit_of(encipher_positions(key, type.shape), type.dtype);
}

Node *draw_gumbel(Node *key, Type type) {
    Node *unit = at_least(draw_unit(key, type), least_normal(type.dtype));
    return negate(natural_log(negate(natural_log(unit))));
}

Type working_type(Type type) {
    return (Type){working_dtype(type.dtype), type.shape};
}

frit_dtype choosing_dtype(const Node *parameter) {
    bool is_wide = parameter->type.dtype == FRIT_FLOAT64 && !frit_value_is_weak(parameter);
    return is_wide ? FRIT_FLOAT64 : FRIT_FLOAT32;
}

bool check_key(const OpCall *call) {
    Type type = {FRIT_UINT32, FRIT_SHAPE(2)};
    return call->graph && call_require(call, type_equal(&call->operands[0]->type, &type),
                                       FRIT_ERROR_TYPE, "a key is uint32[2]");
}

bool check_draw(const OpCall *call, Type type, DtypeKind kinds) {
    if (!call_check_type(call, type))
        return false;
    if (!dtype_is(type.dtype, kinds))
        return call_refuse(call, FRIT_ERROR_TYPE, "cannot give %s", frit_dtype_name(type.dtype));
    return check_key(call);
}
