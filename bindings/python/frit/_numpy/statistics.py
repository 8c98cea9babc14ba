"""NumPy's covariance and counts, under NumPy's names and signatures."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from frit._base.types import Array, ArrayLike, DTypeLike
from frit._core import ops
from frit._numpy.arranging import with_rank
from frit._numpy.fallback import Unsupported
from frit._semantics.operands import as_array, operand, operands


def cov(
    m: ArrayLike,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike | None = None,
    aweights: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
) -> Array:
    """As NumPy's, it works in double precision unless it is given a type."""
    parts = [as_array(x) for x in (m, y) if x is not None]
    if dtype is None:
        dtype = np.complex128 if any(x.dtype.kind == "c" for x in parts) else np.float64
    rows = [with_rank(2, x) for x in parts]
    if not rowvar:  # NumPy takes a `y` of one row as one variable
        is_turned = parts[0].ndim != 1, len(rows[-1]) != 1
        rows = [x.mT if turned else x for x, turned in zip(rows, is_turned, strict=False)]
    data = ops.concat([ops.astype(x, dtype) for x in rows], 0)
    covariances = ops.cov(
        data, *operands(fweights, aweights), int(not bias) if ddof is None else ddof
    )
    return ops.squeeze(ops.astype(covariances, dtype), None)


def bincount(x: ArrayLike, weights: ArrayLike | None = None, minlength: int = 0) -> Array:
    """No shape can depend on traced elements, so with those the result has `minlength`."""
    if not getattr(x, "_is_traced", False):
        x = np.asarray(x)
        if x.dtype.kind not in "biu" or x.min(initial=0) < 0 or minlength < 0:
            raise Unsupported("elements that are not counts")
        minlength = max(minlength, int(x.max()) + 1 if x.size else 0)
    elif not minlength:
        raise Unsupported("no `minlength`, which is to be the length of the result,")
    if (x := as_array(x)).ndim != 1:
        raise ValueError(f"bincount: shape {x.shape} is not a vector's")
    if weights is not None:
        weights = ops.astype(as_array(weights), np.float64)
    return ops.bincount(x, weights, minlength)


def histogram(
    a: ArrayLike,
    bins: Any = 10,
    range: tuple[Any, Any] | None = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Array, Array]:
    if isinstance(bins, str):
        raise Unsupported(f"bins={bins!r}")
    a, bins = as_array(a), operand(bins)
    if getattr(bins, "shape", ()):
        edges = ops.copy(bins)
    else:
        low, high = (None, None) if range is None else range
        edges = ops.histogram_edges(a, operator.index(bins), low, high)
    if weights is None or density:
        return ops.histogram(a, edges, operand(weights), density), edges
    weights = as_array(weights)
    return ops.astype(ops.histogram(a, edges, weights, False), weights.dtype), edges
