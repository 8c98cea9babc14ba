/* The table of elementwise functions, and the public functions that apply its rows. */
#include "ops/array/array.h"
#include "ops/special/special.h"

#include <frit/special.h>
#include <string.h>

static Node *compose_add(Node *a, Node *b) {
    return a->type.dtype == FRIT_BOOL ? either(a, b) : add(a, b);
}

static Node *compose_multiply(Node *a, Node *b) {
    return a->type.dtype == FRIT_BOOL ? both(a, b) : multiply(a, b);
}

static Node *compose_positive(Node *x) {
    return x;
}

/* The parts are first brought to where their hypotenuse neither overflows nor loses digits. */
static Node *complex_sign(Node *z) {
    Node *re = real_part(z);
    Node *im = imag_part(z);
    Node *size = stop_gradient(larger(absolute(re), absolute(im)));
    Node *is_null = is_zero(size);
    size = build_select(is_null, ones_like(size), size);
    re = divide(re, size);
    im = divide(im, size);
    Node *radius = build_select(is_null, size, build_binary(OP_HYPOT, re, im));
    return masked(is_not(is_null), build_complex(divide(re, radius), divide(im, radius)));
}

static Node *compose_sign(Node *x) {
    if (node_is_complex(x))
        return complex_sign(x);
    frit_dtype dtype = x->type.dtype;
    Node *sign = subtract(build_cast(is_positive(x), dtype), build_cast(is_negative(x), dtype));
    return dtype_is(dtype, KIND_FLOAT) ? build_select(is_nan(x), x, sign) : sign;
}

static Node *compose_from_parts(Node *re, Node *im) {
    frit_dtype dtype = dtype_real(dtype_complex(re->type.dtype));
    return build_complex(build_cast(re, dtype), build_cast(im, dtype));
}

static Node *compose_angle(Node *z) {
    return build_binary(OP_ATAN2, imag_part(z), real_part(z));
}

static Node *compose_reciprocal(Node *x) {
    return divide(ones_like(x), x);
}

static Node *compose_greater(Node *a, Node *b) {
    return less(b, a);
}

static Node *compose_greater_equal(Node *a, Node *b) {
    return less_equal(b, a);
}

static Node *compose_signbit(Node *x) {
    return is_negative(build_bitcast(x, dtype_with(KIND_SIGNED, dtype_size(x->type.dtype))));
}

enum {
#define FUNCTION(name, ...) ROW_##name,
#include "ops/array/elementwise.def"
#undef FUNCTION
    ROW_COUNT
};

static const Elementwise functions[ROW_COUNT] = {
#define FUNCTION(name, arity, promotion, kinds, ...) \
    {#name, arity, PROMOTE_##promotion, KIND_##kinds, __VA_ARGS__},
#include "ops/array/elementwise.def"
#undef FUNCTION
};

static Node *evaluate(const Elementwise *function, Node *const *x) {
    if (function->arity == 3)
        return function->ternary(x[0], x[1], x[2]);
    if (function->arity == 2)
        return function->binary ? function->binary(x[0], x[1])
                                : build_binary(function->op, x[0], x[1]);
    if (function->unary)
        return function->unary(x[0]);
    bool applies =
        node_is_complex(x[0]) || dtype_is(x[0]->type.dtype, op_table[function->op].kinds);
    return applies ? build_unary(function->op, x[0]) : x[0];
}

Node *elementwise_apply(const Elementwise *function, Node *const *operands) {
    OpCall call = call_begin(function->name, operands, function->arity);
    Node *promoted[MAX_ARITY] = {0};
    if (!call.graph || !promote_operands(&call, function->promotion, promoted))
        return NULL;
    frit_dtype dtype = promoted[0]->type.dtype;
    if (!dtype_is(dtype, function->kinds))
        return call_fail(&call, FRIT_ERROR_TYPE, "not defined for %s", frit_dtype_name(dtype));
    Node *result = evaluate(function, promoted);
    if (call.graph->status)
        return NULL;
    if (!node_rank(result) && all_weak(operands, function->arity))
        return as_weak_as(result, operands[0]);
    int first = function->promotion == PROMOTE_CHOICE;
    return as_made_from(result, operands + first, function->arity - first);
}

#define DEFINE_1(name, row)                                       \
    frit_value *name(frit_value *x) {                             \
        return elementwise_apply(&functions[row], (Node *[]){x}); \
    }
#define DEFINE_2(name, row)                                          \
    frit_value *name(frit_value *a, frit_value *b) {                 \
        return elementwise_apply(&functions[row], (Node *[]){a, b}); \
    }
#define DEFINE_3(name, row)                                             \
    frit_value *name(frit_value *a, frit_value *b, frit_value *c) {     \
        return elementwise_apply(&functions[row], (Node *[]){a, b, c}); \
    }
#define FUNCTION(name, arity, ...) DEFINE_##arity(frit_##name, ROW_##name)
#include "ops/array/elementwise.def"
#undef FUNCTION

/* As in NumPy, a bound that is a host integer may lie outside the type of `x`. */
static Node *bound_by(Op op, Node *x, Node *bound) {
    if (!bound || !x)
        return x;
    if (!frit_value_is_weak(x) && dtype_is(x->type.dtype, KIND_INTEGER) &&
        frit_value_is_weak(bound) && bound->type.dtype == FRIT_INT64)
        bound = build_cast(clamp_number(bound, x->type.dtype), x->type.dtype);
    return elementwise_apply(&(Elementwise){"clip", 2, PROMOTE_COMMON, KIND_REAL, .op = op},
                             (Node *[]){x, bound});
}

frit_value *frit_clip(frit_value *x, frit_value *low, frit_value *high) {
    OpCall call = CALL("clip", x, low ? low : x, high ? high : x);
    return call.graph ? bound_by(OP_MIN, bound_by(OP_MAX, x, low), high) : NULL;
}

int frit_elementwise_count(void) {
    return ROW_COUNT;
}

static const Elementwise *row_at(int function) {
    return function >= 0 && function < ROW_COUNT ? &functions[function] : NULL;
}

const char *frit_elementwise_name(int function) {
    return row_at(function) ? functions[function].name : NULL;
}

int frit_elementwise_arity(int function) {
    return row_at(function) ? functions[function].arity : 0;
}

int frit_elementwise_find(const char *name) {
    for (int function = 0; name && function < ROW_COUNT; function++)
        if (!strcmp(functions[function].name, name))
            return function;
    return -1;
}

frit_value *frit_elementwise_apply(int function, frit_value *const *operands, int count) {
    const Elementwise *row = row_at(function);
    OpCall call = call_begin(row ? row->name : "elementwise_apply", operands, count);
    if (!row)
        return call_fail(&call, FRIT_ERROR_VALUE, "no function has the number %d", function);
    if (count != row->arity)
        return call_fail(&call, FRIT_ERROR_VALUE, "the number of operands must be %d", row->arity);
    return elementwise_apply(row, operands);
}
