/* The vocabulary that the expansions are written in. */
#ifndef FRIT_PASSES_EXPAND_MATH_BUILDER_H
#define FRIT_PASSES_EXPAND_MATH_BUILDER_H

#include "ir/loop/loop.h"
#include "passes/expand_math/tables.h"

#include <math.h>

/* Builds in one float type. */
typedef struct Math {
    Function *f;
    frit_dtype real;
    frit_dtype bits; /* the unsigned type of that size */
    const MathTables *tables;
    bool has_fma;
} Math;

static inline Math math_in(Function *f, frit_dtype real, bool has_fma) {
    return (Math){f, real, dtype_with(KIND_UNSIGNED, dtype_size(real)),
                  real == FRIT_FLOAT32 ? &float32_math_tables : &float64_math_tables, has_fma};
}

static inline Inst *number(const Math *m, double value) {
    return loop_number(m->f, m->real, value);
}

static inline Inst *integer(const Math *m, int64_t value) {
    return loop_constant(m->f, m->bits, scalar_from_int(m->bits, value));
}

static inline Inst *add(const Math *m, Inst *a, Inst *b) {
    return loop_binary(m->f, OP_ADD, a, b);
}

static inline Inst *sub(const Math *m, Inst *a, Inst *b) {
    return loop_binary(m->f, OP_SUB, a, b);
}

static inline Inst *mul(const Math *m, Inst *a, Inst *b) {
    return loop_binary(m->f, OP_MUL, a, b);
}

static inline Inst *divide(const Math *m, Inst *a, Inst *b) {
    return loop_binary(m->f, OP_DIV, a, b);
}

static inline Inst *mul_add(const Math *m, Inst *a, Inst *b, Inst *c) {
    return loop_fma(m->f, a, b, c);
}

/* `x op value`, for a float x. */
static inline Inst *with_number(const Math *m, Op op, Inst *x, double value) {
    return loop_binary(m->f, op, x, number(m, value));
}

/* `x op value`, for the bits of x. */
static inline Inst *with_integer(const Math *m, Op op, Inst *x, int64_t value) {
    return loop_binary(m->f, op, loop_bitcast(m->f, x, m->bits), integer(m, value));
}

static inline Inst *as_real(const Math *m, Inst *bits) {
    return loop_bitcast(m->f, bits, m->real);
}

static inline Inst *exceeds(const Math *m, Inst *x, double value) {
    return loop_binary(m->f, OP_LT, number(m, value), x);
}

static inline Inst *magnitude(const Math *m, Inst *x) {
    return loop_unary(m->f, OP_ABS, x);
}

static inline Inst *with_sign_of(const Math *m, Inst *size, Inst *sign) {
    return loop_binary(m->f, OP_COPYSIGN, size, sign);
}

static inline Inst *square_root(const Math *m, Inst *x) {
    return loop_unary(m->f, OP_SQRT, x);
}

/* 1 / power, for a power of two that is normal, as its inverse must be too. */
static inline Inst *invert_power_of_two(const Math *m, Inst *power) {
    int64_t twice_bias = (int64_t)m->tables->exponent_bias << (m->tables->fraction_bits + 1);
    return as_real(m, sub(m, integer(m, twice_bias), loop_bitcast(m->f, power, m->bits)));
}

/* NaN stays NaN. */
static inline Inst *clamp(const Math *m, Inst *x, double low, double high) {
    return with_number(m, OP_MIN, with_number(m, OP_MAX, x, low), high);
}

/* a - b, except that equal operands give -0, which leaves a zero of either sign as it is. */
static inline Inst *neutral_difference(const Math *m, Inst *a, Inst *b) {
    return loop_unary(m->f, OP_NEG, sub(m, b, a));
}

static inline Inst *polynomial(const Math *m, const Terms *p, Inst *x) {
    Inst *sum = number(m, p->terms[p->count - 1]);
    for (int i = p->count - 2; i >= 0; i--)
        sum = mul_add(m, sum, x, number(m, p->terms[i]));
    return sum;
}

/* 1 + x P(x) */
static inline Inst *one_plus_series(const Math *m, const Terms *p, Inst *x) {
    return mul_add(m, polynomial(m, p, x), x, number(m, 1));
}

/* x = count * period + rest, with the nearest whole count. */
typedef struct ReducedArgument {
    Inst *count, *rest;
    Inst *biased; /* a float whose low bits hold count + offset */
} ReducedArgument;

static inline ReducedArgument reduce(const Math *m, Inst *x, const Terms *period, int offset) {
    double whole_period = 0;
    for (int i = 0; i < period->count; i++)
        whole_period += period->terms[i];
    /* Floats of this size are spaced by 1, so adding it rounds to an integer. */
    Inst *rounder = number(m, ldexp(1.5, m->tables->fraction_bits) + offset);
    Inst *biased = mul_add(m, x, number(m, 1 / whole_period), rounder);
    Inst *count = sub(m, biased, rounder);
    for (int i = 0; i < period->count; i++)
        x = mul_add(m, count, number(m, -period->terms[i]), x);
    return (ReducedArgument){count, x, biased};
}

/* ---- Double-word arithmetic, after Dekker: about twice the precision of the float type ---- */

/* The sum of a float and a much smaller one. */
typedef struct Pair {
    Inst *high, *low;
} Pair;

/* Fast2Sum. `larger` is at least `smaller` in size, or is 0. */
Pair exact_sum(const Math *m, Inst *larger, Inst *smaller);

/* Exact if the operands and the product are a precision's width from both ends of the range. */
Pair exact_product(const Math *m, Inst *a, Inst *b);

/* x - a * b in one rounding, on any target, for a product that is 0 or within a factor of 2 of x.
 */
Inst *residual(const Math *m, Inst *x, Inst *a, Inst *b);

/* `small` goes to the low part. */
Pair pair_plus(const Math *m, Pair a, Inst *small);
Pair pair_times(const Math *m, Pair a, Inst *b);
Pair pair_product(const Math *m, Pair a, Pair b);

#endif
