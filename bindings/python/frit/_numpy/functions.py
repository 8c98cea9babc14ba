"""NumPy's other functions: the equivalent of each, and how its arguments get there."""

from __future__ import annotations

import functools
import inspect
import operator
import sys
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from frit import fft, linalg
from frit._base.foreign import expects_numpy
from frit._base.types import Array, is_array
from frit._functions import (
    creation,
    dtypes,
    elementwise,
    joining,
    products,
    reductions,
    shapes,
    sorting,
)
from frit._numpy import arranging, linear_algebra, numerics, ordering, statistics
from frit._numpy.fallback import (
    NumPyDestination,
    Unsupported,
    fall_back,
    require_operands,
    with_numpy_integers,
)
from frit._semantics.in_place import store

_LIKE = "/ dtype order subok shape"
_TOTAL = "a / axis dtype out keepdims initial where"
_EXTREME = "a / axis out keepdims initial where"
_FFT = "a / n axis norm out"
_FFTN = "a / s axes norm out"
_QUANTILE = "a q / axis out overwrite_input method keepdims"
_SPREAD = "a / axis dtype out ddof=correction keepdims"

# NumPy's name, the equivalent, and NumPy's positional parameters in order. Those before the slash
# are passed on by position. The rest, and any other keywords, are passed by name if the equivalent
# has it; "old=new" changes the name. A slash alone passes on every positional argument.
FUNCTIONS: dict[str, tuple[Callable[..., Any], str]] = {
    "all": (reductions.all, "a / axis out keepdims"),
    "amax": (reductions.max, _EXTREME),
    "amin": (reductions.min, _EXTREME),
    "angle": (numerics.angle, "z / deg"),
    "any": (reductions.any, "a / axis out keepdims"),
    "append": (arranging.append, "arr values / axis"),
    "argmax": (reductions.argmax, "a / axis out"),
    "argmin": (reductions.argmin, "a / axis out"),
    "argsort": (ordering.argsort, "a / axis kind order"),
    "around": (numerics.round, "a / decimals out"),
    "array": (arranging.array, "object / dtype"),
    "array_split": (arranging.array_split, "ary indices_or_sections / axis"),
    "asarray": (arranging.asarray, "a / dtype order"),
    "astype": (creation.astype, "x dtype /"),
    "atleast_1d": (arranging.at_least(1), "/"),
    "atleast_2d": (arranging.at_least(2), "/"),
    "atleast_3d": (arranging.at_least(3), "/"),
    "average": (numerics.average, "a / axis weights returned"),
    "bincount": (statistics.bincount, "x / weights minlength"),
    "broadcast_arrays": (shapes.broadcast_arrays, "/"),
    "broadcast_to": (shapes.broadcast_to, "array shape / subok"),
    "clip": (elementwise.clip, "a / a_min=min a_max=max out"),
    "column_stack": (arranging.column_stack, "tup /"),
    "concatenate": (arranging.concatenate, "arrays / axis out"),
    "convolve": (numerics.convolve, "a v / mode"),
    "copy": (creation.array, "a / order subok"),
    "copyto": (arranging.copyto, "dst src / casting where"),
    "correlate": (numerics.correlate, "a v / mode"),
    "count_nonzero": (reductions.count_nonzero, "a / axis"),
    "cov": (statistics.cov, "m / y rowvar bias ddof fweights aweights"),
    "cross": (linalg.cross, "a b / axisa axisb axisc axis"),
    "cumprod": (reductions.cumprod, "a / axis dtype out"),
    "cumsum": (reductions.cumsum, "a / axis dtype out"),
    "cumulative_prod": (reductions.cumulative_prod, "x /"),
    "cumulative_sum": (reductions.cumulative_sum, "x /"),
    "diag": (linear_algebra.diag, "v / k"),
    "diagonal": (linear_algebra.diagonal, "a / offset axis1 axis2"),
    "diff": (reductions.diff, "a / n axis prepend append"),
    "dot": (products.dot, "a b / out"),
    "dstack": (arranging.dstack, "tup /"),
    "einsum": (products.einsum, "/"),
    "empty": (arranging.float64_by_default(creation.empty), "shape / dtype order"),
    "empty_like": (creation.empty_like, f"prototype {_LIKE}"),
    "expand_dims": (shapes.expand_dims, "a axis /"),
    "fft.fft": (fft.fft, _FFT),
    "fft.fft2": (fft.fft2, _FFTN),
    "fft.fftn": (fft.fftn, _FFTN),
    "fft.fftshift": (fft.fftshift, "x / axes"),
    "fft.hfft": (fft.hfft, _FFT),
    "fft.ifft": (fft.ifft, _FFT),
    "fft.ifft2": (fft.ifft2, _FFTN),
    "fft.ifftn": (fft.ifftn, _FFTN),
    "fft.ifftshift": (fft.ifftshift, "x / axes"),
    "fft.ihfft": (fft.ihfft, _FFT),
    "fft.irfft": (fft.irfft, _FFT),
    "fft.irfft2": (fft.irfft2, _FFTN),
    "fft.irfftn": (fft.irfftn, _FFTN),
    "fft.rfft": (fft.rfft, _FFT),
    "fft.rfft2": (fft.rfft2, _FFTN),
    "fft.rfftn": (fft.rfftn, _FFTN),
    "flip": (shapes.flip, "m / axis"),
    "fliplr": (lambda x: shapes.flip(x, axis=1), "m /"),
    "flipud": (lambda x: shapes.flip(x, axis=0), "m /"),
    "full": (arranging.full, "shape fill_value / dtype order"),
    "full_like": (creation.full_like, f"a fill_value {_LIKE}"),
    "gradient": (numerics.gradient, "/"),
    "histogram": (statistics.histogram, "a / bins range density weights"),
    "hstack": (arranging.hstack, "tup /"),
    "imag": (elementwise.imag, "val /"),
    "inner": (linear_algebra.inner, "a b /"),
    "interp": (numerics.interp, "x xp fp / left right period"),
    "isclose": (numerics.isclose, "a b / rtol atol equal_nan"),
    "iscomplex": (lambda x: x.imag != 0, "x /"),
    "iscomplexobj": (lambda x: x.dtype.kind == "c", "x /"),
    "isin": (joining.isin, "element test_elements / assume_unique invert"),
    "isreal": (lambda x: x.imag == 0, "x /"),
    "isrealobj": (lambda x: x.dtype.kind != "c", "x /"),
    "kron": (linear_algebra.kron, "a b /"),
    "linalg.cholesky": (linalg.cholesky, "a /"),
    "linalg.cond": (linalg.cond, "x / p"),
    "linalg.cross": (linalg.cross, "x1 x2 /"),
    "linalg.det": (linalg.det, "a /"),
    "linalg.diagonal": (linalg.diagonal, "x /"),
    "linalg.eig": (linalg.eig, "a /"),
    "linalg.eigh": (linalg.eigh, "a / UPLO"),
    "linalg.eigvals": (linalg.eigvals, "a /"),
    "linalg.eigvalsh": (linalg.eigvalsh, "a / UPLO"),
    "linalg.inv": (linalg.inv, "a /"),
    "linalg.lstsq": (linear_algebra.lstsq, "a b / rcond"),
    "linalg.matmul": (linalg.matmul, "x1 x2 /"),
    "linalg.matrix_norm": (linalg.matrix_norm, "x /"),
    "linalg.matrix_power": (linear_algebra.matrix_power, "a n /"),
    "linalg.matrix_rank": (linear_algebra.matrix_rank, "A / tol hermitian"),
    "linalg.matrix_transpose": (linalg.matrix_transpose, "x /"),
    "linalg.norm": (linalg.norm, "x / ord axis keepdims"),
    "linalg.outer": (linalg.outer, "x1 x2 /"),
    "linalg.pinv": (linear_algebra.pinv, "a / rcond hermitian"),
    "linalg.qr": (linear_algebra.qr, "a / mode"),
    "linalg.slogdet": (linalg.slogdet, "a /"),
    "linalg.solve": (linalg.solve, "a b /"),
    "linalg.svd": (linear_algebra.svd, "a / full_matrices compute_uv hermitian"),
    "linalg.svdvals": (linalg.svdvals, "x /"),
    "linalg.tensordot": (linalg.tensordot, "x1 x2 /"),
    "linalg.trace": (linalg.trace, "x /"),
    "linalg.vecdot": (linalg.vecdot, "x1 x2 /"),
    "linalg.vector_norm": (linalg.vector_norm, "x /"),
    "linspace": (arranging.linspace, "start stop / num endpoint retstep dtype axis"),
    "matrix_transpose": (shapes.matrix_transpose, "x /"),
    "max": (reductions.max, _EXTREME),
    "mean": (reductions.mean, _TOTAL),
    "median": (sorting.median, "a / axis out overwrite_input keepdims"),
    "meshgrid": (creation.meshgrid, "/"),
    "min": (reductions.min, _EXTREME),
    "moveaxis": (shapes.moveaxis, "a source destination /"),
    "nan_to_num": (numerics.nan_to_num, "x / copy nan posinf neginf"),
    "nanmean": (numerics.nanmean, _TOTAL),
    "nansum": (numerics.nansum, _TOTAL),
    "ndim": (operator.attrgetter("ndim"), "a /"),
    "ones": (arranging.float64_by_default(creation.ones), "shape / dtype order"),
    "ones_like": (creation.ones_like, f"a {_LIKE}"),
    "outer": (products.outer, "a b / out"),
    "pad": (arranging.pad, "array pad_width / mode"),
    "percentile": (ordering.percentile, _QUANTILE),
    "polyval": (numerics.polyval, "p x /"),
    "prod": (reductions.prod, _TOTAL),
    "ptp": (numerics.ptp, _EXTREME),
    "quantile": (ordering.quantile, _QUANTILE),
    "ravel": (shapes.ravel, "a / order"),
    "real": (elementwise.real, "val /"),
    "repeat": (joining.repeat, "a repeats / axis"),
    "reshape": (shapes.reshape, "a / shape order newshape=shape"),
    "result_type": (dtypes.result_type, "/"),
    "roll": (joining.roll, "a shift / axis"),
    "round": (numerics.round, "a / decimals out"),
    "searchsorted": (joining.searchsorted, "a v / side sorter"),
    "select": (numerics.select, "condlist choicelist / default"),
    "shape": (operator.attrgetter("shape"), "a /"),
    "sinc": (numerics.sinc, "x /"),
    "size": (lambda x, axis=None: x.size if axis is None else x.shape[axis], "a / axis"),
    "sort": (ordering.sort, "a / axis kind order"),
    "split": (shapes.split, "ary indices_or_sections / axis"),
    "squeeze": (shapes.squeeze, "a / axis"),
    "stack": (arranging.stack, "arrays / axis out"),
    "std": (reductions.std, _SPREAD),
    "sum": (reductions.sum, _TOTAL),
    "swapaxes": (shapes.swapaxes, "a axis1 axis2 /"),
    "take": (joining.take, "a indices / axis out mode"),
    "take_along_axis": (joining.take_along_axis, "arr indices / axis"),
    "tensordot": (products.tensordot, "a b / axes"),
    "tile": (joining.tile, "A reps /"),
    "trace": (linear_algebra.trace, "a / offset axis1 axis2 dtype out"),
    "transpose": (shapes.transpose, "a / axes"),
    "trapezoid": (numerics.trapezoid, "y / x dx axis"),
    "tril": (creation.tril, "m / k"),
    "triu": (creation.triu, "m / k"),
    "unstack": (shapes.unstack, "x /"),
    "var": (reductions.var, _SPREAD),
    "vdot": (linear_algebra.vdot, "a b /"),
    "vstack": (arranging.vstack, "tup /"),
    "where": (arranging.where, "/"),
    "zeros": (arranging.float64_by_default(creation.zeros), "shape / dtype order"),
    "zeros_like": (creation.zeros_like, f"a {_LIKE}"),
}

# Values that ask for nothing, so that an equivalent need not have the parameter.
_NEUTRAL: dict[str, tuple[Any, ...]] = {
    "assume_unique": (False, True),
    "casting": ("same_kind",),
    "copy": (True,),
    "device": (None,),
    "dtype": (None,),
    "mode": ("raise",),
    "order": ("C", None),
    "overwrite_input": (False, True),
    "shape": (None,),
    "subok": (False, True),
    "where": (True,),
}


@functools.cache
def _keywords_of(function: Callable[..., Any]) -> Collection[str]:
    return inspect.signature(function).parameters


@functools.cache
def _parsed(parameters: str) -> tuple[list[str], list[str], dict[str, str]]:
    """Those that are passed by position, NumPy's names for all, and the names that change."""
    by_position, by_name = (part.split() for part in parameters.split("/"))
    names = [entry.partition("=")[0] for entry in by_position + by_name]
    return by_position, names, dict(entry.split("=") for entry in by_name if "=" in entry)


def _translate(
    name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """The arguments for the equivalent of a NumPy function, with `out` still among them."""
    function, parameters = FUNCTIONS[name]
    by_position, names, renamed = _parsed(parameters)
    named = {key: value for key, value in kwargs.items() if value is not np._NoValue}
    if not by_position:
        positional = list(args)
    else:
        named.update(zip(names, args, strict=False))
        positional = [named.pop(key) for key in by_position]
    keywords = {}
    for key, value in named.items():
        if key == "out" or renamed.get(key, key) in _keywords_of(function):
            keywords[renamed.get(key, key)] = value
        elif not isinstance(value, (str, bool, type(None))) or value not in _NEUTRAL.get(key, ()):
            raise Unsupported(f"the keyword {key!r}")
    return positional, keywords


def _apply(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """The result, and the array that it is to be stored in, if any."""
    if name not in FUNCTIONS:
        raise Unsupported
    require_operands((*args, *kwargs.values()))
    positional, keywords = _translate(name, args, kwargs)
    out = keywords.pop("out", None)
    if out is not None and not is_array(out):
        raise NumPyDestination
    return with_numpy_integers(FUNCTIONS[name][0](*positional, **keywords)), out


def array_function(
    self: Array,
    function: Callable[..., Any],
    types: Collection[type],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    if not all(issubclass(kind, (type(self), np.ndarray)) for kind in types):
        return NotImplemented
    name = f"{function.__module__}.{function.__name__}"
    if expects_numpy(sys._getframe(1)):
        return fall_back(name, Unsupported(), function, args, kwargs)
    try:
        result, out = _apply(name.removeprefix("numpy."), args, kwargs)
    except (Unsupported, TypeError) as reason:
        if name == "numpy.copyto" and isinstance(reason, TypeError):
            raise
        return fall_back(name, reason, function, args, kwargs)
    return result if out is None else store(name, out, result)
