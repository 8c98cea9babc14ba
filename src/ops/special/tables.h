/* The polynomials of the special functions, for each float type. scripts/fit_special.py fits them.
 */
#ifndef FRIT_OPS_SPECIAL_TABLES_H
#define FRIT_OPS_SPECIAL_TABLES_H

enum { MOST_FITTED_TERMS = 48 };

/* A polynomial in x - centre, from the highest power down. */
typedef struct FittedPolynomial {
    double centre;
    int count;
    double terms[MOST_FITTED_TERMS];
} FittedPolynomial;

/* Each is the P of its formula. */
typedef struct SpecialTables {
    /* The slope of Mills' ratio is P((x - 4) / (x + 4)) / (x + 4)^2, for x >= 1. */
    FittedPolynomial mills_slope;

    /* With w = -log(1 - x^2): */
    FittedPolynomial erfinv;      /* erfinv(x) = x P(w), for w <= 6.25 */
    FittedPolynomial erfinv_tail; /* erfinv(x) = x P(sqrt(w)), on to the last float below 1 */
    FittedPolynomial ndtri_tail;  /* erfinv(x) = x sqrt(w) P(w^(-1/4)), until exp(-w) underflows */

    FittedPolynomial gammaln;      /* gammaln(x) = (x - 1) (x - 2) P(x), from 1 to 3 */
    FittedPolynomial stirling;     /* gammaln(x) = Stirling's formula + P(1 / x^2) / x, from 3 on */
    FittedPolynomial digamma;      /* digamma(x) = (x - its root) P(x) / x, from 1 to 3 */
    FittedPolynomial digamma_tail; /* digamma(x) = log(x) - 1 / 2x - P(1 / x^2) / x^2, from 3 on */

    FittedPolynomial i0e_tail, i1e_tail; /* P(1 / x) / sqrt(x), from 10 on */
} SpecialTables;

extern const SpecialTables float32_special_tables, float64_special_tables;

#endif
