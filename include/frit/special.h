/* Special functions, with the names, arguments and special values of scipy.special.
 *
 * Each is elementwise: operands are broadcast together and promoted to a float. An operand outside
 * the domain gives NaN. The manual's special.md has the error bounds. Ownership, errors and threads
 * are as in frit/ops.h, which has frit_erf. */
#ifndef FRIT_SPECIAL_H
#define FRIT_SPECIAL_H

#include <frit/graph.h>

/* 1 - erf(x); that times exp(x^2); and the inverse of erf. */
FRIT_API frit_value *frit_erfc(frit_value *x);
FRIT_API frit_value *frit_erfcx(frit_value *x);
FRIT_API frit_value *frit_erfinv(frit_value *x);

/* The standard normal's mass below x; its logarithm; and its inverse. */
FRIT_API frit_value *frit_ndtr(frit_value *x);
FRIT_API frit_value *frit_log_ndtr(frit_value *x);
FRIT_API frit_value *frit_ndtri(frit_value *p);

/* log |gamma(x)|; its derivative; and the derivative of that of an order from 0 to 8. */
FRIT_API frit_value *frit_gammaln(frit_value *x);
FRIT_API frit_value *frit_digamma(frit_value *x);
FRIT_API frit_value *frit_polygamma(int order, frit_value *x);
/* log |beta(a, b)| */
FRIT_API frit_value *frit_betaln(frit_value *a, frit_value *b);

/* The gamma distribution's mass below x, and above. They have no second derivative by `a`. */
FRIT_API frit_value *frit_gammainc(frit_value *a, frit_value *x);
FRIT_API frit_value *frit_gammaincc(frit_value *a, frit_value *x);
/* The beta distribution's mass below x. It has no derivative by `a` or `b`. */
FRIT_API frit_value *frit_betainc(frit_value *a, frit_value *b, frit_value *x);

/* x log(y) and x log1p(y), but 0 where x is 0 and y is not NaN. */
FRIT_API frit_value *frit_xlogy(frit_value *x, frit_value *y);
FRIT_API frit_value *frit_xlog1py(frit_value *x, frit_value *y);
/* log(p / (1 - p)), the inverse of frit_sigmoid. */
FRIT_API frit_value *frit_logit(frit_value *p);

/* The modified Bessel functions of the first kind and orders 0 and 1, times exp(-|x|). */
FRIT_API frit_value *frit_i0e(frit_value *x);
FRIT_API frit_value *frit_i1e(frit_value *x);

#endif
