/* Type promotion. It follows NumPy 2, but integers that meet a float take its type, and weak values
 * count by their kind alone. */
#include "ops/promote.h"

#include "ir/graph/formula.h"

#include <frit/ops.h>
#include <inttypes.h>

/* Bool, integer, float, complex. */
static int category(frit_dtype dtype) {
    if (dtype_is(dtype, KIND_COMPLEX))
        return 3;
    return dtype_is(dtype, KIND_FLOAT) ? 2 : dtype != FRIT_BOOL;
}

static frit_dtype promote_pair(frit_dtype a, frit_dtype b) {
    if (dtype_is(a, KIND_COMPLEX) || dtype_is(b, KIND_COMPLEX))
        return dtype_complex(promote_pair(dtype_real(a), dtype_real(b)));
    if (category(a) != category(b))
        return category(a) > category(b) ? a : b;
    if (a != b && dtype_is_half(a) && dtype_is_half(b))
        return FRIT_FLOAT32;
    if (dtype_table[a].kind == dtype_table[b].kind)
        return dtype_size(a) > dtype_size(b) ? a : b;
    frit_dtype with_sign = dtype_is(a, KIND_SIGNED) ? a : b;
    frit_dtype without_sign = dtype_is(a, KIND_SIGNED) ? b : a;
    if (dtype_size(with_sign) > dtype_size(without_sign))
        return with_sign;
    return without_sign == FRIT_UINT64 ? FRIT_FLOAT64
                                       : dtype_with(KIND_SIGNED, 2 * dtype_size(without_sign));
}

frit_status frit_promote_types(frit_dtype a, frit_dtype b, frit_dtype *result) {
    if (!result)
        return fail(FRIT_ERROR_VALUE, "promote_types: the result is NULL");
    if (type_validate(&(Type){.dtype = a}, "promote_types") ||
        type_validate(&(Type){.dtype = b}, "promote_types"))
        return FRIT_ERROR_TYPE;
    *result = promote_pair(a, b);
    return FRIT_OK;
}

bool all_weak(Node *const *values, int count) {
    for (int i = 0; i < count; i++)
        if (!frit_value_is_weak(values[i]))
            return false;
    return true;
}

frit_dtype common_dtype(Node *const *values, int count) {
    /* Floats are kept apart, or uint64 with int64 would widen a float32 that came after them. */
    frit_dtype integers = FRIT_BOOL;
    frit_dtype floats = FRIT_BOOL;
    frit_dtype numbers = FRIT_BOOL;
    for (int i = 0; i < count; i++) {
        frit_dtype dtype = values[i]->type.dtype;
        if (frit_value_is_weak(values[i]))
            numbers = promote_pair(numbers, dtype);
        else if (dtype_is(dtype, KIND_INEXACT))
            floats = promote_pair(floats, dtype);
        else
            integers = promote_pair(integers, dtype);
    }
    frit_dtype arrays = floats != FRIT_BOOL ? floats : integers;
    if (floats != FRIT_BOOL && dtype_is(numbers, KIND_COMPLEX))
        return dtype_complex(floats);
    return category(numbers) <= category(arrays) ? arrays : numbers;
}

static frit_dtype float_for(frit_dtype dtype) {
    return dtype_is(dtype, KIND_INEXACT) ? dtype : FRIT_FLOAT64;
}

frit_dtype common_float_dtype(Node *const *values, int count) {
    return working_dtype(float_for(common_dtype(values, count)));
}

frit_dtype accumulator_dtype(frit_dtype dtype) {
    if (dtype_is(dtype, KIND_INEXACT))
        return dtype;
    return dtype_is(dtype, KIND_UNSIGNED) ? FRIT_UINT64 : FRIT_INT64;
}

/* The int64 values that an integer type holds. */
static int64_t least_fit(frit_dtype dtype) {
    return scalar_to_int(dtype, scalar_lowest(dtype));
}

static int64_t greatest_fit(frit_dtype dtype) {
    return dtype == FRIT_UINT64 ? INT64_MAX : scalar_to_int(dtype, scalar_highest(dtype));
}

static bool known_to_fit(const Node *number, frit_dtype dtype) {
    Scalar value = 0;
    return known_scalar(number, &value) && (int64_t)value >= least_fit(dtype) &&
           (int64_t)value <= greatest_fit(dtype);
}

Node *clamp_number(Node *number, frit_dtype dtype) {
    Graph *graph = number->graph;
    Node *least = build_int64(graph, least_fit(dtype));
    Node *greatest = build_int64(graph, greatest_fit(dtype));
    return smaller(larger(number, least), greatest);
}

static void require_fit(const OpCall *call, Node *number, frit_dtype dtype) {
    if (dtype == FRIT_INT64 || known_to_fit(number, dtype))
        return;
    Scalar value = 0;
    if (known_scalar(number, &value))
        call_fail(call, FRIT_ERROR_OVERFLOW, "the number %" PRId64 " does not fit %s",
                  (int64_t)value, frit_dtype_name(dtype));
    else
        call_assert(call, equal(clamp_number(number, dtype), number), FRIT_ERROR_OVERFLOW,
                    "a host number does not fit %s", frit_dtype_name(dtype));
}

/* A cast whose result is never weak. A reshape to the same shape hides the marker, and still lets a
 * gradient reach it. */
static Node *strong_cast(Node *x, frit_dtype dtype) {
    x = build_cast(x, dtype);
    return frit_value_is_weak(x) ? build_unary(OP_RESHAPE, x) : x;
}

Node *convert(const OpCall *call, Node *x, frit_dtype dtype) {
    if (frit_value_is_weak(x) && x->type.dtype == FRIT_INT64 && dtype_is(dtype, KIND_INTEGER))
        require_fit(call, x, dtype);
    if (x && node_is_complex(x) && dtype_is(dtype, KIND_NUMBER))
        return call_fail(call, FRIT_ERROR_TYPE,
                         "converting to %s would drop the imaginary part; take real() first",
                         frit_dtype_name(dtype));
    return strong_cast(x, dtype);
}

Node *convert_to(const OpCall *call, Node *x, Type type) {
    return call_broadcast(call, convert(call, x, type.dtype), type.shape);
}

static Node *as_weak(Node *x) {
    return frit_value_is_weak(x) ? x : build_unary(OP_WEAK, x);
}

Node *as_weak_as(Node *value, const Node *model) {
    return frit_value_is_weak(model) ? as_weak(value) : value;
}

Node *as_made_from(Node *result, Node *const *sources, int count) {
    if (result && result->type.dtype == FRIT_FLOAT32 && dtype_is_half(common_dtype(sources, count)))
        return build_cast(result, common_dtype(sources, count));
    bool is_weak = result && dtype_holds_weak(result->type.dtype);
    for (int i = 0; is_weak && i < count; i++)
        is_weak = frit_value_is_weak(sources[i]) || !node_is_inexact(sources[i]);
    return is_weak ? as_weak(result) : as_array(result);
}

Node *as_result(const OpCall *call, Node *result) {
    return call->graph ? as_made_from(result, call->operands, call->count) : NULL;
}

Node *as_array(Node *x) {
    return x ? strong_cast(x, x->type.dtype) : NULL;
}

Node *as_float_array(Node *x) {
    return x ? strong_cast(x, working_dtype(float_for(x->type.dtype))) : NULL;
}

Node *as_destination(const OpCall *call) {
    Node *x = call->operands[0];
    bool adapts = frit_value_is_weak(x) && node_is_inexact(x);
    return strong_cast(x, adapts ? common_dtype(call->operands, 2) : x->type.dtype);
}

/* In `int8_array < 300`, the host number may not fit the array's type. It then counts as an int64
 * array, so that both are widened. */
static void widen_for_comparison(Node **number, const Node *other) {
    if (frit_value_is_weak(*number) && !frit_value_is_weak(other) &&
        dtype_is(other->type.dtype, KIND_BITS) && !node_is_inexact(*number) &&
        other->type.dtype != FRIT_INT64 && !known_to_fit(*number, other->type.dtype))
        *number = as_array(*number);
}

/* No type holds both uint64 and signed integers. Where the signed one is negative, the pair is
 * replaced by 0 and 1, which compare the same way. */
static void order_as_unsigned(Node **with_sign, Node **without_sign, Shape shape) {
    if (frit_value_is_weak(*with_sign) || !dtype_is((*with_sign)->type.dtype, KIND_SIGNED) ||
        (*without_sign)->type.dtype != FRIT_UINT64)
        return;
    Node *negative = build_broadcast(is_negative(*with_sign), shape);
    Node *low = build_broadcast(build_cast(*with_sign, FRIT_UINT64), shape);
    Node *high = build_broadcast(*without_sign, shape);
    *with_sign = build_select(negative, zeros_like(low), low);
    *without_sign = build_select(negative, ones_like(high), high);
}

static bool prepare_comparison(const OpCall *call, Node **pair, Shape shape) {
    for (int i = 0; i < 2 && !call->graph->status; i++)
        widen_for_comparison(&pair[i], pair[1 - i]);
    for (int i = 0; i < 2 && !call->graph->status; i++)
        order_as_unsigned(&pair[i], &pair[1 - i], shape);
    return !call->graph->status;
}

static frit_dtype computing_dtype(Promotion promotion, frit_dtype common, bool weak) {
    if (promotion == PROMOTE_LOGICAL)
        return FRIT_BOOL;
    if (promotion == PROMOTE_NUMBER && common == FRIT_BOOL)
        return weak ? FRIT_INT64 : FRIT_INT8;
    return promotion == PROMOTE_FLOAT || promotion == PROMOTE_STORED ? float_for(common) : common;
}

bool promote_operands(const OpCall *call, Promotion promotion, Node **operands) {
    Shape shape = {0};
    for (int i = 0; i < call->count; i++) {
        operands[i] = call->operands[i];
        if (!call_merge_shapes(call, &shape, &operands[i]->type.shape))
            return false;
    }
    if (promotion == PROMOTE_COMPARISON && !prepare_comparison(call, operands, shape))
        return false;
    int first = promotion == PROMOTE_CHOICE;
    frit_dtype common = common_dtype(operands + first, call->count - first);
    frit_dtype dtype = computing_dtype(promotion, common, all_weak(operands, call->count));
    bool widens = promotion == PROMOTE_NUMBER || promotion == PROMOTE_FLOAT;
    for (int i = 0; i < call->count; i++) {
        Node *x = convert(call, operands[i], i < first ? FRIT_BOOL : dtype);
        operands[i] = build_broadcast(widens ? widened(x) : x, shape);
    }
    return !call->graph->status;
}
