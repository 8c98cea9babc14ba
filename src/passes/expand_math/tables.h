/* The constants that expand_math needs for each float type. scripts/fit_math.py computes them. */
#ifndef FRIT_PASSES_EXPAND_MATH_TABLES_H
#define FRIT_PASSES_EXPAND_MATH_TABLES_H

enum { MAX_TERMS = 20 };

/* Each is exact in its float type. */
typedef struct Terms {
    int count;
    double terms[MAX_TERMS];
} Terms;

typedef struct MathTables {
    int fraction_bits;
    int exponent_bias;
    double angle_limit; /* the largest angle that `half_pi` can reduce */
    double erf_limit;   /* from here on erf rounds to 1 */

    /* Minimax polynomials P, from the constant term up. */
    Terms exp;      /* exp(r) = 1 + r P(r), for |r| <= ln(2) / 2 */
    Terms expm1;    /* expm1(r) = r + r^2 P(r), for the same r */
    Terms tanh;     /* tanh(r) = r + r^3 P(r^2), for |r| <= ln(2) / 4 */
    Terms log;      /* 2 atanh(s) = 2 s + s^3 P(s^2), for |s| <= 3 - sqrt(8) */
    Terms sin;      /* sin(r) = r + r^3 P(r^2), for |r| <= pi / 4 */
    Terms cos;      /* cos(r) = 1 + r^2 P(r^2), for the same r */
    Terms erf;      /* erf(x) = x P(x^2), for |x| <= 1 */
    Terms erf_tail; /* erf(x) = 1 - exp(P(x - 1)), for x from 1 to erf_limit */
    Terms asin;     /* asin(x) = x + x^3 P(x^2), for |x| <= 1/2 */
    Terms atan;     /* atan(x) = x + x^3 P(x^2), for |x| <= 1 */

    /* Constants as sums of positive parts, largest first. All parts but the last are short enough
     * that their products with an exponent, or a count of quadrants, are exact. */
    Terms ln2, log10_2, half_pi;
    Terms half_pi_fused; /* its parts are not short, so it needs a fused multiply-add */

    /* For float64 alone, whose pow needs a logarithm to 64 bits. */
    Terms log_tail; /* 2 atanh(s) = 2 s + 2/3 s^3 + s^5 P(s^2), for the s of `log` */
    Terms two_thirds;
} MathTables;

extern const MathTables float32_math_tables, float64_math_tables;

#endif
