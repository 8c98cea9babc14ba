/* Modified Bessel functions of the first kind, times exp(-|x|): Taylor's series near 0, and a
 * polynomial in 1 / x beyond. Those are differentiated as they stand, since the usual identities,
 * such as i0e' = i1e - i0e, cancel as x grows. */
#include "ops/special/special.h"

enum { TAIL_START = 10, NARROW_TERMS = 16, WIDE_TERMS = 24 };

/* `order` is 0 or 1. Each range is fed only its own operands, or it would overflow. */
static Node *scaled_bessel(int order, const FittedPolynomial *tail, Node *x) {
    Node *is_near = is_below(absolute(x), TAIL_START);
    Node *small = masked(is_near, x);
    int count = is_narrow(x) ? NARROW_TERMS : WIDE_TERMS;
    double terms[WIDE_TERMS];
    terms[count - 1] = order ? 0.5 : 1;
    for (int k = 1; k < count; k++)
        terms[count - 1 - k] = terms[count - k] / (4.0 * k * (k + order));
    Node *near =
        multiply(polynomial_of(square(small), terms, count), exponential(negate(absolute(small))));

    Node *root = one_over(build_unary(OP_SQRT, fixed_where(is_near, TAIL_START, absolute(x))));
    Node *far = multiply(root, fitted(tail, square(root)));
    return order ? build_select(is_near, multiply(near, small), build_binary(OP_COPYSIGN, far, x))
                 : build_select(is_near, near, far);
}

Node *compose_i0e(Node *x) {
    return scaled_bessel(0, &tables_for(x)->i0e_tail, x);
}

Node *compose_i1e(Node *x) {
    return scaled_bessel(1, &tables_for(x)->i1e_tail, x);
}
