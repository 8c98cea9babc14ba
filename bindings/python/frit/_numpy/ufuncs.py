"""NumPy's ufuncs, and their methods reduce, accumulate, outer and at."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from frit import _core
from frit._base.types import Array, is_array
from frit._core import ops
from frit._functions import elementwise, products, reductions
from frit._indexing import Part
from frit._numpy import numerics
from frit._numpy.fallback import (
    NumPyDestination,
    Unsupported,
    fall_back,
    require_operands,
    with_numpy_integers,
)
from frit._semantics import views
from frit._semantics.in_place import fitted, store
from frit._semantics.operands import as_array, operands, with_dtype

_NO_UFUNCS = ("angle", "complex", "conj", "imag", "real", "where")
# By name, which also finds SciPy's special functions.
UFUNCS: dict[str, Callable[..., Any]] = {
    **{name: getattr(ops, name) for name in _core.elementwise if name not in _NO_UFUNCS},
    **{f"arc{name}": getattr(ops, f"a{name}") for name in ("sin", "cos", "tan", "tan2")},
    **{f"arc{name}": getattr(ops, f"a{name}") for name in ("sinh", "cosh", "tanh")},
    "absolute": ops.abs,
    "invert": ops.bitwise_invert,
    "left_shift": ops.bitwise_left_shift,
    "right_shift": ops.bitwise_right_shift,
    "power": ops.pow,
    "matmul": ops.matmul,
    "vecdot": products.vecdot,
    "conjugate": elementwise.conj,
    "expit": ops.sigmoid,
    "psi": ops.digamma,
    "cbrt": numerics.cbrt,
    "fmod": numerics.fmod,
    "heaviside": numerics.heaviside,
    "reciprocal": numerics.reciprocal,
    "fabs": lambda x: ops.abs(numerics.as_float(x)),
    "rint": lambda x: ops.round(numerics.as_float(x)),
    "exp2": lambda x: ops.pow(2, numerics.as_float(x)),
    "float_power": lambda a, b: ops.pow(ops.multiply(a, np.float64(1)), b),
    "fmax": lambda a, b: ops.where(ops.logical_or(ops.isnan(b), ops.greater_equal(a, b)), a, b),
    "fmin": lambda a, b: ops.where(ops.logical_or(ops.isnan(b), ops.less_equal(a, b)), a, b),
    "divmod": lambda a, b: (ops.floor_divide(a, b), ops.remainder(a, b)),
    **dict.fromkeys(("deg2rad", "radians"), lambda x: ops.multiply(x, math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: ops.multiply(x, 180 / math.pi)),
}
_REDUCTIONS: dict[str, Callable[..., Array]] = {
    "add": reductions.sum,
    "multiply": reductions.prod,
    "maximum": reductions.max,
    "minimum": reductions.min,
    "logical_and": reductions.all,
    "logical_or": reductions.any,
}
_ACCUMULATIONS = {"add": reductions.cumulative_sum, "multiply": reductions.cumulative_prod}
_RUNNING_EXTREMES = {"maximum": reductions.cummax, "minimum": reductions.cummin}
_CHANGES = {
    "add": Part.add,
    "subtract": Part.subtract,
    "multiply": Part.multiply,
    "maximum": Part.max,
    "minimum": Part.min,
}


def _look_up(table: dict[str, Any], ufunc: np.ufunc) -> Any:
    if ufunc.__name__ not in table:
        raise Unsupported
    return table[ufunc.__name__]


def _refuse_others(kwargs: dict[str, Any], *known: str) -> None:
    for keyword in kwargs:
        if keyword not in known:
            raise Unsupported(f"the keyword {keyword!r}")


def _call(ufunc: np.ufunc, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    function = _look_up(UFUNCS, ufunc)
    dtype = kwargs.pop("dtype", None)
    _refuse_others(kwargs, *(["axis"] if function is products.vecdot else []))
    if dtype is None:
        return function(*operands(*inputs), **kwargs)
    if np.dtype(dtype).kind == "b":
        raise Unsupported("the keyword 'dtype'")
    return function(*(with_dtype(x, dtype) for x in inputs), **kwargs)


def _apply(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if method == "__call__":
        return _call(ufunc, inputs, kwargs)
    if method == "outer":
        a, b = map(as_array, operands(*inputs))
        return _call(ufunc, (ops.reshape(a, a.shape + (1,) * b.ndim), b), kwargs)
    typed = ["dtype"] if ufunc.__name__ in _ACCUMULATIONS else []
    if method == "reduce":
        _refuse_others(kwargs, "axis", "keepdims", *typed)
        return _look_up(_REDUCTIONS, ufunc)(*inputs, **{"axis": 0, **kwargs})
    if method == "accumulate":
        _refuse_others(kwargs, "axis", *typed)
        return _look_up(_ACCUMULATIONS | _RUNNING_EXTREMES, ufunc)(*inputs, **{"axis": 0, **kwargs})
    if method != "at":
        raise Unsupported
    change = _look_up(_CHANGES, ufunc)
    x, key, values = inputs
    if not is_array(x):
        raise NumPyDestination
    return views.assign(x, change(Part(x, key), values))


def _into(name: str, out: Any, result: Array, where: Any) -> Array:
    if where is not True:
        result = ops.where(operands(where)[0], fitted(name, result, out.dtype, out.shape), out)
    return store(name, out, result)


def array_ufunc(self: Array, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    # The commonest call needs none of the checks below, unless it fails.
    if (
        method == "__call__"
        and not kwargs
        and {type(self), float, int}.issuperset(map(type, inputs))
    ):
        try:
            return with_numpy_integers(_look_up(UFUNCS, ufunc)(*inputs))
        except (Unsupported, TypeError, OverflowError):
            pass
    if any(hasattr(x, "__array_ufunc__") and not _core.is_operand(x) for x in inputs):
        return NotImplemented
    name = f"numpy.{ufunc.__name__}" + ("" if method == "__call__" else f".{method}")
    options = {key: value for key, value in kwargs.items() if key != "dtype" or value is not None}
    out, *more = options.pop("out", [None])
    where = options.pop("where", True)
    try:
        require_operands(inputs)
        if more or (where is not True and (out is None or method != "__call__")):
            raise Unsupported(f"the keyword {'out' if more else 'where'!r}")
        if out is not None and not is_array(out):
            raise NumPyDestination
        result = with_numpy_integers(_apply(ufunc, method, inputs, options))
    except (Unsupported, TypeError) as reason:
        if method == "at" and is_array(inputs[0]):
            if isinstance(reason, TypeError):
                raise
            raise TypeError(f"{name} is not supported on frit arrays") from None
        return fall_back(name, reason, getattr(ufunc, method), inputs, kwargs)
    return result if out is None else _into(name, out, result, where)
