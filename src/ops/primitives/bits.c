/* The ops of XLA that work on the bits of a number. */
#include "ops/primitives/primitives.h"

static int width_of(const Node *x) {
    return 8 * dtype_size(frit_value_dtype(x));
}

Node *as_unsigned(Node *x) {
    return build_bitcast(x, dtype_with(KIND_UNSIGNED, width_of(x) / 8));
}

Node *bits_like(const Node *like, uint64_t bits) {
    return like ? build_filled(like->graph, like->type,
                               scalar_from_int(like->type.dtype, (int64_t)bits))
                : NULL;
}

static Node *with_bits(Op op, Node *x, uint64_t bits) {
    return build_binary(op, x, bits_like(x, bits));
}

Node *total_order_keys(Node *x) {
    if (!x || !node_is_float(x))
        return x;
    Node *bits = build_bitcast(x, dtype_with(KIND_SIGNED, width_of(x) / 8));
    return build_select(is_negative(bits), with_bits(OP_XOR, bits, ~float_bits(x->type.dtype).sign),
                        bits);
}

/* Neighbouring fields are added, each time twice as wide. */
Node *count_ones(Node *x) {
    Node *counts = as_unsigned(x);
    for (int field = 1; field < width_of(x); field *= 2) {
        uint64_t mask = UINT64_MAX / (((uint64_t)1 << field) + 1);
        counts = add(with_bits(OP_AND, counts, mask),
                     with_bits(OP_AND, with_bits(OP_SHR, counts, (uint64_t)field), mask));
    }
    return build_bitcast(counts, frit_value_dtype(x));
}

Node *count_leading_zeros(Node *x) {
    Node *smeared = as_unsigned(x);
    for (int shift = 1; shift < width_of(x); shift *= 2)
        smeared = either(smeared, with_bits(OP_SHR, smeared, (uint64_t)shift));
    return build_bitcast(count_ones(is_not(smeared)), frit_value_dtype(x));
}

/* Where each narrow part lies in a wide integer, along the last axis. */
static Node *part_shifts(Graph *graph, Type wide, int part_width) {
    return with_bits(OP_MUL, build_iota(graph, wide, wide.shape.rank - 1), (uint64_t)part_width);
}

frit_value *frit_xla_bitcast_convert(frit_value *x, frit_dtype dtype) {
    OpCall call = CALL("bitcast_convert", x);
    if (!call_check_type(&call, (Type){.dtype = dtype}) || x->type.dtype == dtype)
        return call.graph && !call.graph->status ? x : NULL;
    if (!dtype_is(dtype, KIND_NUMBER) || !dtype_is(x->type.dtype, KIND_NUMBER))
        return call_fail(&call, FRIT_ERROR_TYPE, "both types must be of real numbers");
    int from = dtype_size(x->type.dtype);
    int to = dtype_size(dtype);
    int rank = node_rank(x);
    Type wide = {dtype_with(KIND_UNSIGNED, (int)max64(from, to)), x->type.shape};
    Node *bits = build_cast(as_unsigned(x), wide.dtype);
    if (from > to) {
        if (!call_check_rank(&call, rank + 1))
            return NULL;
        wide.shape = shape_with_axis(wide.shape, rank, from / to);
        bits = build_binary(OP_SHR, spread(bits, wide.shape, 1U << rank),
                            part_shifts(call.graph, wide, 8 * to));
    } else if (from < to) {
        if (!rank || wide.shape.dims[rank - 1] != to / from)
            return call_fail(&call, FRIT_ERROR_VALUE, "the last axis must have %d parts",
                             to / from);
        bits = build_binary(OP_SHL, bits, part_shifts(call.graph, wide, 8 * from));
        bits = build_reduce(OP_ADD, bits, 1U << (rank - 1));
    }
    return build_bitcast(build_cast(bits, dtype_with(KIND_UNSIGNED, to)), dtype);
}

/* To the nearest, and of two to the even one. */
static Node *without_low_bits(Node *bits, int dropped) {
    uint64_t last = (uint64_t)1 << dropped;
    Node *is_odd = with_bits(OP_AND, with_bits(OP_SHR, bits, (uint64_t)dropped), 1);
    return with_bits(OP_AND, add(bits, with_bits(OP_ADD, is_odd, last / 2 - 1)), ~(last - 1));
}

frit_value *frit_xla_reduce_precision(frit_value *x, int exponent_bits, int mantissa_bits) {
    OpCall call = CALL("reduce_precision", x);
    if (!call_require(&call, x && node_is_float(x), FRIT_ERROR_TYPE, "it takes floats") ||
        !call_require(&call, exponent_bits > 0 && mantissa_bits >= 0, FRIT_ERROR_VALUE,
                      "it needs a bit of exponent, and no fewer than 0 of mantissa"))
        return NULL;
    const DtypeInfo *info = &dtype_table[x->type.dtype];
    FloatBits fields = float_bits(x->type.dtype);
    Node *whole = as_unsigned(x);
    Node *bits = whole;
    if (mantissa_bits < info->fraction_bits)
        bits = without_low_bits(bits, info->fraction_bits - mantissa_bits);
    if (exponent_bits < width_of(x) - 1 - info->fraction_bits) {
        int bias = (1 << (exponent_bits - 1)) - 1;
        Node *exponent = with_bits(OP_AND, bits, fields.exponent);
        Node *zero = with_bits(OP_AND, bits, fields.sign);
        Node *least = bits_like(bits, (uint64_t)(info->bias - bias) << info->fraction_bits);
        Node *most = bits_like(bits, (uint64_t)(info->bias + bias) << info->fraction_bits);
        bits = build_select(less(most, exponent), with_bits(OP_OR, zero, fields.exponent),
                            build_select(less(least, exponent), bits, zero));
    }
    return bits == whole ? x : build_select(is_nan(x), x, build_bitcast(bits, x->type.dtype));
}
