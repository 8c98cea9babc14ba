"""Discrete Fourier transforms: the array API's `fft` extension, and NumPy's forms for two axes.

`n` or `s` is the number of points of the signal, and `x` is cut or filled out with zeros to suit.
`norm` says which direction is divided by it: "backward", "forward", or both by its root, "ortho".
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from frit._base.types import Array, ArrayLike, Axes, DTypeLike
from frit._core import ops
from frit._functions.creation import _new
from frit._functions.dtypes import float32
from frit._semantics.operands import as_array, operand

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift",
    "ihfft", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

_NORMS = {"backward": 0, None: 0, "ortho": 1, "forward": 2}  # frit_fft_norm
_Ints = Sequence[int] | None
_Norm = str | None


def _transform(
    op: Callable[..., Array], x: ArrayLike, n: int | _Ints, axes: Axes, norm: _Norm
) -> Array:
    if norm not in _NORMS:
        raise ValueError(f"the norm of an FFT is 'backward', 'ortho' or 'forward', not {norm!r}")
    return op(operand(x), () if n is None else n, axes, _NORMS[norm])


def _transform_axes(
    op: Callable[..., Array], x: ArrayLike, s: _Ints, axes: _Ints, norm: _Norm
) -> Array:
    """Where -1 in `s` stands for the extent of its axis."""
    if s is not None and -1 in s:
        shape = as_array(x).shape
        own = range(-len(s), 0) if axes is None else axes
        if len(own) == len(s) and all(-len(shape) <= axis < len(shape) for axis in own):
            s = [shape[axis] if n == -1 else n for n, axis in zip(s, own, strict=True)]
    return _transform(op, x, s, axes, norm)


def fft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> Array:
    """The spectrum along an axis."""
    return _transform(ops.fft, x, n, (axis,), norm)


def ifft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> Array:
    """The inverse of `fft`."""
    return _transform(ops.ifft, x, n, (axis,), norm)


def rfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> Array:
    """The first n // 2 + 1 frequencies of a real signal."""
    return _transform(ops.rfft, x, n, (axis,), norm)


def irfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> Array:
    """The inverse of `rfft`. Without `n`, it takes the signal's length to be even."""
    return _transform(ops.irfft, x, n, (axis,), norm)


def hfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> Array:
    """The real spectrum of a Hermitian signal, of which `x` is the first half."""
    return _transform(ops.hfft, x, n, (axis,), norm)


def ihfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> Array:
    """The inverse of `hfft`."""
    return _transform(ops.ihfft, x, n, (axis,), norm)


def fftn(x: ArrayLike, /, s: _Ints = None, axes: _Ints = None, norm: _Norm = "backward") -> Array:
    """`fft` along each of `axes`."""
    return _transform_axes(ops.fft, x, s, axes, norm)


def ifftn(x: ArrayLike, /, s: _Ints = None, axes: _Ints = None, norm: _Norm = "backward") -> Array:
    """The inverse of `fftn`."""
    return _transform_axes(ops.ifft, x, s, axes, norm)


def rfftn(x: ArrayLike, /, s: _Ints = None, axes: _Ints = None, norm: _Norm = "backward") -> Array:
    """`rfft` along the last of `axes`, and `fft` along the others."""
    return _transform_axes(ops.rfft, x, s, axes, norm)


def irfftn(x: ArrayLike, /, s: _Ints = None, axes: _Ints = None, norm: _Norm = "backward") -> Array:
    """The inverse of `rfftn`."""
    return _transform_axes(ops.irfft, x, s, axes, norm)


def fft2(
    x: ArrayLike, /, s: _Ints = None, axes: _Ints = (-2, -1), norm: _Norm = "backward"
) -> Array:
    """`fftn` of each matrix."""
    return _transform_axes(ops.fft, x, s, axes, norm)


def ifft2(
    x: ArrayLike, /, s: _Ints = None, axes: _Ints = (-2, -1), norm: _Norm = "backward"
) -> Array:
    """`ifftn` of each matrix."""
    return _transform_axes(ops.ifft, x, s, axes, norm)


def rfft2(
    x: ArrayLike, /, s: _Ints = None, axes: _Ints = (-2, -1), norm: _Norm = "backward"
) -> Array:
    """`rfftn` of each matrix."""
    return _transform_axes(ops.rfft, x, s, axes, norm)


def irfft2(
    x: ArrayLike, /, s: _Ints = None, axes: _Ints = (-2, -1), norm: _Norm = "backward"
) -> Array:
    """`irfftn` of each matrix."""
    return _transform_axes(ops.irfft, x, s, axes, norm)


def fftfreq(
    n: int, /, d: ArrayLike = 1.0, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Array:
    """The frequencies that `fft` gives for `n` samples that are `d` apart."""
    return _new(ops.fftfreq(n, operand(d), float32 if dtype is None else dtype), device)


def rfftfreq(
    n: int, /, d: ArrayLike = 1.0, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Array:
    """The frequencies that `rfft` gives for `n` samples that are `d` apart."""
    return _new(ops.rfftfreq(n, operand(d), float32 if dtype is None else dtype), device)


def fftshift(x: ArrayLike, /, axes: Axes = None) -> Array:
    """Rolls frequency 0 to the middle of each of `axes`."""
    return ops.fftshift(operand(x), axes)


def ifftshift(x: ArrayLike, /, axes: Axes = None) -> Array:
    """The inverse of `fftshift`."""
    return ops.ifftshift(operand(x), axes)
