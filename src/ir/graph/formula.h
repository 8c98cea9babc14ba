/* Short names for the elementwise builders, so that a formula reads as one. As with any primitive,
 * the operands have one type and shape. */
#ifndef FRIT_IR_GRAPH_FORMULA_H
#define FRIT_IR_GRAPH_FORMULA_H

#include "ir/graph/build.h"

#include <float.h>
#include <math.h>

static inline Node *negate(Node *x) {
    return build_unary(OP_NEG, x);
}

static inline Node *absolute(Node *x) {
    return build_unary(OP_ABS, x);
}

static inline Node *add(Node *a, Node *b) {
    return build_binary(OP_ADD, a, b);
}

static inline Node *subtract(Node *a, Node *b) {
    return build_binary(OP_SUB, a, b);
}

static inline Node *multiply(Node *a, Node *b) {
    return build_binary(OP_MUL, a, b);
}

static inline Node *divide(Node *a, Node *b) {
    return build_binary(OP_DIV, a, b);
}

static inline Node *square(Node *x) {
    return multiply(x, x);
}

/* |x|^2, which is real. */
static inline Node *absolute_square(Node *x) {
    Node *re = square(real_part(x));
    return x && node_is_complex(x) ? add(re, square(imag_part(x))) : re;
}

static inline Node *larger(Node *a, Node *b) {
    return build_binary(OP_MAX, a, b);
}

static inline Node *smaller(Node *a, Node *b) {
    return build_binary(OP_MIN, a, b);
}

static inline Node *equal(Node *a, Node *b) {
    return build_binary(OP_EQ, a, b);
}

static inline Node *not_equal(Node *a, Node *b) {
    return build_binary(OP_NE, a, b);
}

static inline Node *less(Node *a, Node *b) {
    return build_binary(OP_LT, a, b);
}

static inline Node *less_equal(Node *a, Node *b) {
    return build_binary(OP_LE, a, b);
}

static inline Node *is_not(Node *flags) {
    return build_unary(OP_NOT, flags);
}

static inline Node *both(Node *a, Node *b) {
    return build_binary(OP_AND, a, b);
}

static inline Node *either(Node *a, Node *b) {
    return build_binary(OP_OR, a, b);
}

static inline Node *stop_gradient(Node *x) {
    return build_unary(OP_STOP_GRADIENT, x);
}

/* `a op b`, where a NULL operand stands for the op's identity. */
static inline Node *combine_optional(Op op, Node *a, Node *b) {
    if (a && b)
        return build_binary(op, a, b);
    return a ? a : b;
}

static inline Node *zeros_like(Node *x) {
    return build_like(x, 0);
}

static inline Node *ones_like(Node *x) {
    return build_like(x, 1);
}

static inline Node *scale(Node *x, double factor) {
    if (x && node_is_complex(x))
        return build_complex(scale(real_part(x), factor), scale(imag_part(x), factor));
    return multiply(x, build_like(x, factor));
}

static inline Node *offset_by(Node *x, double amount) {
    return add(x, build_like(x, amount));
}

static inline Node *at_least(Node *x, double least) {
    return larger(x, build_like(x, least));
}

static inline Node *at_most(Node *x, double most) {
    return smaller(x, build_like(x, most));
}

static inline Node *is_zero(Node *x) {
    return equal(x, zeros_like(x));
}

static inline Node *is_negative(Node *x) {
    return less(x, zeros_like(x));
}

static inline Node *is_positive(Node *x) {
    return less(zeros_like(x), x);
}

static inline Node *is_nan(Node *x) {
    return not_equal(x, x);
}

/* Here and in the next, `x` is inexact. */
static inline Node *is_infinite(Node *x) {
    if (x && node_is_complex(x))
        return either(is_infinite(real_part(x)), is_infinite(imag_part(x)));
    return equal(absolute(x), build_like(x, INFINITY));
}

static inline Node *is_finite(Node *x) {
    if (x && node_is_complex(x))
        return both(is_finite(real_part(x)), is_finite(imag_part(x)));
    return less(absolute(x), build_like(x, INFINITY));
}

/* Whether the node is known to hold nothing but +0. */
static inline bool is_zeros(const Node *node) {
    Scalar value = 0;
    return node_is_filled(node, &value) && !value;
}

/* Of the type of `x`, which is a float. */
static inline double epsilon_of(const Node *x) {
    return float_epsilon(frit_value_dtype(x));
}

/* `x` where `condition` holds, and zero elsewhere. */
static inline Node *masked(Node *condition, Node *x) {
    return build_select(condition, x, zeros_like(x));
}

/* The scalar in the type and shape of `like`. */
static inline Node *spread_like(Node *scalar, const Node *like) {
    return like ? build_broadcast(build_cast(scalar, like->type.dtype), like->type.shape) : NULL;
}

/* A reduction of an array of this shape, with the reduced axes back in place at extent 1. */
static inline Node *keep_axes(Node *reduced, Shape shape, AxisSet axes) {
    return build_reshape(reduced, shape_with_units(shape, axes));
}

/* The same, repeated along those axes. */
static inline Node *spread(Node *reduced, Shape shape, AxisSet axes) {
    return build_broadcast(keep_axes(reduced, shape, axes), shape);
}

#endif
