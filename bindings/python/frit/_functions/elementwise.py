"""Functions of each element. Operands are broadcast together and promoted."""

from __future__ import annotations

from collections.abc import Callable

from frit import _core
from frit._base.types import Array, ArrayLike
from frit._core import ops
from frit._devices import beside
from frit._semantics import views
from frit._semantics.operands import as_array, operand, operands

__all__ = [
    "abs", "acos", "acosh", "add", "angle", "asin", "asinh", "atan", "atan2", "atanh",
    "bitwise_and", "bitwise_invert", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift",
    "bitwise_xor", "ceil", "clip", "complex", "conj", "copysign", "cos", "cosh", "divide", "equal",
    "erf", "exp", "expm1", "floor", "floor_divide", "greater", "greater_equal", "hypot", "imag",
    "isfinite", "isinf", "isnan", "less", "less_equal", "log", "log10", "log1p", "log2",
    "logaddexp", "logical_and", "logical_not", "logical_or", "logical_xor", "maximum", "minimum",
    "multiply", "negative", "nextafter", "not_equal", "positive", "pow", "real", "reciprocal",
    "remainder", "round", "sign", "signbit", "sin", "sinh", "sqrt", "square", "subtract", "tan",
    "tanh", "trunc", "where",
]  # fmt: skip


def _describe(function: Callable[..., Array], name: str, doc: str) -> None:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc


def unary(name: str, doc: str) -> Callable[[ArrayLike], Array]:
    op: Callable[..., Array] = getattr(ops, name)

    def function(x: ArrayLike, /) -> Array:
        return op(operand(x))

    _describe(function, name, doc)
    return function


def binary(name: str, doc: str) -> Callable[[ArrayLike, ArrayLike], Array]:
    op: Callable[..., Array] = getattr(ops, name)

    def function(x1: ArrayLike, x2: ArrayLike, /) -> Array:
        return op(operand(x1), operand(x2))

    _describe(function, name, doc)
    return function


abs = unary("abs", "The absolute value.")
acos = unary("acos", "The inverse cosine.")
acosh = unary("acosh", "The inverse hyperbolic cosine.")
angle = unary("angle", "The argument of a complex number, from -pi to pi.")
asin = unary("asin", "The inverse sine.")
asinh = unary("asinh", "The inverse hyperbolic sine.")
atan = unary("atan", "The inverse tangent.")
atanh = unary("atanh", "The inverse hyperbolic tangent.")
bitwise_invert = unary("bitwise_invert", "Every bit flipped.")
ceil = unary("ceil", "The least whole number that is not below x.")
cos = unary("cos", "The cosine.")
cosh = unary("cosh", "The hyperbolic cosine.")
erf = unary("erf", "The error function.")
exp = unary("exp", "e to the power x.")
expm1 = unary("expm1", "exp(x) - 1, accurate near 0.")
floor = unary("floor", "The greatest whole number that is not above x.")
isfinite = unary("isfinite", "Whether x is neither infinite nor NaN.")
isinf = unary("isinf", "Whether x is infinite.")
isnan = unary("isnan", "Whether x is NaN.")
log = unary("log", "The natural logarithm.")
log1p = unary("log1p", "log(1 + x), accurate near 0.")
log2 = unary("log2", "The logarithm to base 2.")
log10 = unary("log10", "The logarithm to base 10.")
logical_not = unary("logical_not", "Whether x is zero.")
negative = unary("negative", "-x.")
positive = unary("positive", "+x.")
reciprocal = unary("reciprocal", "1 / x, as a float.")
round = unary("round", "The nearest whole number; ties go to the even one.")
sign = unary("sign", "-1, 0 or 1, or NaN for NaN; for a complex number, x / abs(x) or 0.")
signbit = unary("signbit", "Whether the sign bit is set.")
sin = unary("sin", "The sine.")
sinh = unary("sinh", "The hyperbolic sine.")
sqrt = unary("sqrt", "The square root.")
square = unary("square", "x * x.")
tan = unary("tan", "The tangent.")
tanh = unary("tanh", "The hyperbolic tangent.")
trunc = unary("trunc", "x, rounded toward zero.")

add = binary("add", "x1 + x2.")
atan2 = binary("atan2", "The angle of the point (x2, x1).")
bitwise_and = binary("bitwise_and", "x1 & x2.")
bitwise_left_shift = binary("bitwise_left_shift", "x1 << x2.")
bitwise_or = binary("bitwise_or", "x1 | x2.")
bitwise_right_shift = binary("bitwise_right_shift", "x1 >> x2.")
bitwise_xor = binary("bitwise_xor", "x1 ^ x2.")
complex = binary("complex", "x1 + i * x2, which keeps infinite parts and the signs of zeros.")
copysign = binary("copysign", "x1 with the sign of x2.")
divide = binary("divide", "x1 / x2, as a float.")
equal = binary("equal", "x1 == x2.")
floor_divide = binary("floor_divide", "x1 // x2. An integer divided by zero gives 0.")
greater = binary("greater", "x1 > x2.")
greater_equal = binary("greater_equal", "x1 >= x2.")
hypot = binary("hypot", "sqrt(x1**2 + x2**2), without overflow.")
less = binary("less", "x1 < x2.")
less_equal = binary("less_equal", "x1 <= x2.")
logaddexp = binary("logaddexp", "log(exp(x1) + exp(x2)), without overflow.")
logical_and = binary("logical_and", "Whether neither is zero.")
logical_or = binary("logical_or", "Whether either is not zero.")
logical_xor = binary("logical_xor", "Whether just one is zero.")
maximum = binary("maximum", "The greater, or NaN if either is.")
minimum = binary("minimum", "The lesser, or NaN if either is.")
multiply = binary("multiply", "x1 * x2.")
nextafter = binary("nextafter", "The next float after x1 toward x2.")
not_equal = binary("not_equal", "x1 != x2.")
pow = binary("pow", "x1 ** x2.")
remainder = binary("remainder", "x1 % x2, which has the sign of x2.")
subtract = binary("subtract", "x1 - x2.")


def clip(x: ArrayLike, /, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Array:
    """`x`, raised to `min` and then lowered to `max`."""
    return ops.clip(*operands(x, min, max))


def where(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1` where the condition holds, and `x2` elsewhere."""
    return views.new_array(ops.where(operand(condition), *operands(x1, x2)), row_major=False)


def real(x: ArrayLike, /) -> Array:
    """The real part. That of a complex array is a copy; any other array is its own."""
    x = as_array(x)
    return ops.real(x) if x.dtype.kind == "c" else x


def imag(x: ArrayLike, /) -> Array:
    """The imaginary part, as a copy."""
    x = as_array(x)
    return ops.imag(x) if x.dtype.kind == "c" else beside(ops.zeros(x.dtype, x.shape), x)


def conj(x: ArrayLike, /) -> Array:
    """The complex conjugate."""
    x = _core.to_array(operand(x))
    return ops.conj(x) if x.dtype.kind == "c" else x
