/* Double-word arithmetic. */
#include "passes/expand_math/builder.h"

Pair exact_sum(const Math *m, Inst *larger, Inst *smaller) {
    Inst *sum = add(m, larger, smaller);
    return (Pair){sum, sub(m, smaller, sub(m, sum, larger))};
}

/* Veltkamp's split, into parts so short that their products are exact. */
static Pair halves(const Math *m, Inst *x) {
    Inst *spread = with_number(m, OP_MUL, x, ldexp(1, m->tables->fraction_bits / 2 + 1) + 1);
    Inst *high = sub(m, spread, sub(m, spread, x));
    return (Pair){high, sub(m, x, high)};
}

Pair exact_product(const Math *m, Inst *a, Inst *b) {
    Inst *product = mul(m, a, b);
    Inst *error = loop_unary(m->f, OP_NEG, product);
    if (m->has_fma)
        return (Pair){product, mul_add(m, a, b, error)};
    Pair left = halves(m, a);
    Pair right = halves(m, b);
    error = mul_add(m, left.high, right.high, error);
    error = mul_add(m, left.high, right.low, error);
    error = mul_add(m, left.low, right.high, error);
    return (Pair){product, mul_add(m, left.low, right.low, error)};
}

Inst *residual(const Math *m, Inst *x, Inst *a, Inst *b) {
    if (m->has_fma)
        return mul_add(m, loop_unary(m->f, OP_NEG, a), b, x);
    Pair product = exact_product(m, a, b);
    return sub(m, sub(m, x, product.high), product.low);
}

Pair pair_plus(const Math *m, Pair a, Inst *small) {
    return (Pair){a.high, add(m, a.low, small)};
}

Pair pair_times(const Math *m, Pair a, Inst *b) {
    Pair product = exact_product(m, a.high, b);
    return (Pair){product.high, mul_add(m, a.low, b, product.low)};
}

Pair pair_product(const Math *m, Pair a, Pair b) {
    Pair product = pair_times(m, a, b.high);
    return (Pair){product.high, mul_add(m, a.high, b.low, product.low)};
}
