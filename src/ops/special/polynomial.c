#include "ops/special/special.h"

enum {
    /* A processor overlaps the steps of neighbouring vectors only for a chain this short. */
    LONGEST_CHAIN = 14,
    /* The lowest terms decide the rounding, which is least when they are added one by one. */
    LOWEST_TERMS = 3,
};

static Node *every_nth_term(Node *x, const double *coefficients, int count, int n) {
    Node *sum = build_like(x, coefficients[0]);
    for (int i = n; i < count; i += n)
        sum = offset_by(multiply(sum, x), coefficients[i]);
    return sum;
}

Node *horner(Node *x, const double *coefficients, int count) {
    return every_nth_term(x, coefficients, count, 1);
}

/* Horner's rule of the fourth order: four chains in x^4, side by side. */
Node *polynomial_of(Node *x, const double *coefficients, int count) {
    if (count <= LONGEST_CHAIN)
        return horner(x, coefficients, count);
    int high = count - LOWEST_TERMS;
    Node *sum = NULL;
    for (int power = 3; power >= 0; power--) {
        int first = (high - 1 - power) % 4;
        Node *chain = every_nth_term(square(square(x)), coefficients + first, high - first, 4);
        sum = sum ? add(multiply(sum, x), chain) : chain;
    }
    for (int i = high; i < count; i++)
        sum = offset_by(multiply(sum, x), coefficients[i]);
    return sum;
}
