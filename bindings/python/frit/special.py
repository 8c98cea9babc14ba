"""Special functions, with the names, arguments and special values of scipy.special.

Each is elementwise. SciPy's own ufuncs of these names also take frit's arrays, traced or not.
"""

from __future__ import annotations

from frit._base.types import Array, ArrayLike
from frit._core import ops
from frit._functions.elementwise import binary, erf, unary
from frit._semantics.operands import operand

__all__ = [
    "betainc", "betaln", "digamma", "erf", "erfc", "erfcx", "erfinv", "expit", "gammainc",
    "gammaincc", "gammaln", "i0e", "i1e", "log_ndtr", "logit", "ndtr", "ndtri", "polygamma",
    "xlog1py", "xlogy",
]  # fmt: skip

digamma = unary("digamma", "The derivative of gammaln.")
erfc = unary("erfc", "1 - erf(x).")
erfcx = unary("erfcx", "exp(x**2) * erfc(x).")
erfinv = unary("erfinv", "The inverse of erf.")
gammaln = unary("gammaln", "The logarithm of the absolute value of the gamma function.")
i0e = unary("i0e", "The modified Bessel function of order 0, times exp(-abs(x)).")
i1e = unary("i1e", "The modified Bessel function of order 1, times exp(-abs(x)).")
log_ndtr = unary("log_ndtr", "The logarithm of ndtr.")
logit = unary("logit", "log(x / (1 - x)), the inverse of expit.")
ndtr = unary("ndtr", "The standard normal distribution's mass below x.")
ndtri = unary("ndtri", "The inverse of ndtr.")

betaln = binary("betaln", "The logarithm of the absolute value of the beta function.")
gammainc = binary("gammainc", "The mass below x2 of the gamma distribution of shape x1.")
gammaincc = binary("gammaincc", "The mass above x2 of the gamma distribution of shape x1.")
xlog1py = binary("xlog1py", "x1 * log1p(x2), but 0 where x1 is 0 and x2 is not NaN.")
xlogy = binary("xlogy", "x1 * log(x2), but 0 where x1 is 0 and x2 is not NaN.")


def betainc(a: ArrayLike, b: ArrayLike, x: ArrayLike, /) -> Array:
    """The beta distribution's mass below `x`. It has no derivative by `a` or `b`."""
    return ops.betainc(operand(a), operand(b), operand(x))


def expit(x: ArrayLike, /) -> Array:
    """1 / (1 + exp(-x)), as `frit.nn.sigmoid`."""
    return ops.sigmoid(operand(x))


def polygamma(n: int, x: ArrayLike) -> Array:
    """The derivative of digamma of order `n`, which is a Python int from 0 to 8."""
    return ops.polygamma(n, operand(x))
