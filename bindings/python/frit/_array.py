"""The array type: the extension's state, with NumPy's methods and operators."""

from __future__ import annotations

from collections.abc import Iterator
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from frit import _core, _devices, _indexing
from frit._base import foreign, unknown
from frit._base.types import ArrayLike, Axes, DTypeLike, dtype_name
from frit._core import ops
from frit._functions import creation, elementwise, info, joining, products, reductions, shapes
from frit._numpy import functions, linear_algebra, numerics, ordering, ufuncs
from frit._semantics.operands import operands
from frit._semantics.operators import all_forms, binary, unary


def weak_array(contents: ArrayLike) -> Array:
    """What a weak array is unpickled by."""
    return ops.as_weak(contents)


_core.set_hooks(foreign.plain_array, unknown.refuse, weak_array)
_core.set_indexing(_indexing.get_item, _indexing.set_item, _indexing.adopt)


def _listed(items: tuple[Any, ...]) -> Any:
    """A method's extents or axes, which may be spread out or come as one sequence."""
    return items[0] if len(items) == 1 else items


@_core.array_class
class Array(_core.ArrayBase):
    """An array, which is traced inside a compiled function and concrete outside.

    Make one with `frit.asarray` or a creation function.
    """

    __slots__ = ()
    __hash__: ClassVar[None] = None  # type: ignore[assignment]
    _namespace: ClassVar[ModuleType]  # `frit`, which sets this when it is imported

    __add__, __radd__, __iadd__ = all_forms("add")
    __sub__, __rsub__, __isub__ = all_forms("subtract")
    __mul__, __rmul__, __imul__ = all_forms("multiply")
    __truediv__, __rtruediv__, __itruediv__ = all_forms("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = all_forms("floor_divide")
    __mod__, __rmod__, __imod__ = all_forms("remainder")
    __pow__, __rpow__, __ipow__ = all_forms("pow")
    __matmul__, __rmatmul__, __imatmul__ = all_forms("matmul")
    __and__, __rand__, __iand__ = all_forms("bitwise_and")
    __or__, __ror__, __ior__ = all_forms("bitwise_or")
    __xor__, __rxor__, __ixor__ = all_forms("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = all_forms("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = all_forms("bitwise_right_shift")
    __eq__ = binary("equal")  # type: ignore[assignment]
    __ne__ = binary("not_equal")  # type: ignore[assignment]
    __lt__ = binary("less")
    __le__ = binary("less_equal")
    __gt__ = binary("greater")
    __ge__ = binary("greater_equal")
    __neg__ = unary("negative")
    __pos__ = unary("positive")
    __abs__ = unary("abs")
    __invert__ = unary("bitwise_invert")

    def __divmod__(self, other: ArrayLike, /) -> tuple[Array, Array]:
        return self // other, self % other

    def __rdivmod__(self, other: ArrayLike, /) -> tuple[Array, Array]:
        return ops.floor_divide(*operands(other, self)), ops.remainder(*operands(other, self))

    __getitem__ = _core.ArrayBase._get_item
    __setitem__ = _core.ArrayBase._set_item

    @property
    def at(self) -> _indexing.At:
        """`x.at[i].set(v)` is a copy of `x` after `x[i] = v`; there are also `add` and others."""
        return _indexing.At(self)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("an array of rank 0 has no length, and cannot be iterated")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, element: ArrayLike, /) -> bool:
        return bool(reductions.any(self == element))

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in info.REVISIONS:
            raise ValueError(f"the array API version {api_version!r} is none of {info.REVISIONS}")
        return self._namespace

    __array_ufunc__ = ufuncs.array_ufunc
    __array_function__ = functions.array_function

    def _known_contents(self) -> np.ndarray[Any, Any] | None:
        try:
            return None if self._is_donated else np.asarray(self._concrete())
        except _core.TracerError:
            return None

    def __repr__(self) -> str:
        contents = self._known_contents()
        if contents is None:
            state = "traced" if self._is_traced else "donated"
            return f"Array({state} {dtype_name(self.dtype)}{list(self.shape)})"
        elements = np.array2string(contents, separator=", ", prefix="Array(")
        shape = f", shape={self.shape}" if "..." in elements or not self.size else ""
        device = "" if self.device == _devices.DEFAULT_DEVICE else f", device={self.device!r}"
        return f"Array({elements}{shape}, dtype={dtype_name(self.dtype)}{device})"

    def __str__(self) -> str:
        contents = self._known_contents()
        return repr(self) if contents is None else str(contents)

    def __format__(self, specification: str, /) -> str:
        if not specification:
            return str(self)
        if self._is_traced and _core.current_trace() and self._known_contents() is None:
            unknown.refuse(self, "text")
        return format(np.asarray(self._concrete()), specification)

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, memo: object, /) -> Array:
        return self.copy()

    def __complex__(self) -> complex:
        if self.dtype.kind != "c":
            return complex(float(self))
        return complex(float(self.real), float(self.imag))

    def __round__(self, digits: int | None = None, /) -> Any:
        return round(self.item(), digits)

    def tolist(self) -> Any:
        """The elements as nested lists of host numbers."""
        return np.asarray(self._concrete()).tolist()

    def to_numpy(self) -> np.ndarray[Any, Any]:
        """np.asarray(self), under the name that Matplotlib looks for."""
        return np.asarray(self)

    @property
    def device(self) -> str:
        return _devices.device_of(self)

    def to_device(self, device: str, /, *, stream: Any = None) -> Array:
        if stream is not None:
            raise ValueError("to_device: the stream must be None")
        return _devices.place(self, device)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def T(self) -> Array:
        """The view with the order of the axes reversed."""
        return shapes.matrix_transpose(self) if self.ndim == 2 else shapes.transpose(self)

    @property
    def mT(self) -> Array:
        """The view with the last two axes exchanged."""
        return shapes.matrix_transpose(self)

    @property
    def real(self) -> Array:
        return elementwise.real(self)

    @property
    def imag(self) -> Array:
        return elementwise.imag(self)

    # The rest are the functions of the same name in `frit`, with the signatures of NumPy's methods.

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Array:
        return creation.astype(self, dtype, copy=copy)

    def copy(self) -> Array:
        return creation.copy(self)

    def fill(self, value: ArrayLike) -> None:
        self[...] = value

    def reshape(self, *shape: Any, copy: bool | None = None) -> Array:
        return shapes.reshape(self, _listed(shape), copy=copy)

    def ravel(self) -> Array:
        return shapes.ravel(self)

    def flatten(self) -> Array:
        return ops.copy(joining.flattened(self))

    def squeeze(self, axis: Axes = None) -> Array:
        return shapes.squeeze(self, axis)

    def transpose(self, *axes: Any) -> Array:
        return shapes.transpose(self, _listed(axes) if axes else None)

    def swapaxes(self, axis1: int, axis2: int) -> Array:
        return shapes.swapaxes(self, axis1, axis2)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
        return linear_algebra.diagonal(self, offset, axis1, axis2)

    def trace(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
        return linear_algebra.trace(self, offset, axis1, axis2)

    def repeat(self, repeats: ArrayLike, axis: int | None = None) -> Array:
        return joining.repeat(self, repeats, axis=axis)

    def take(self, indices: ArrayLike, axis: int | None = None) -> Array:
        return joining.take(self, indices, axis=axis)

    def clip(self, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Array:
        return elementwise.clip(self, min, max)

    def round(self, decimals: int = 0) -> Array:
        return numerics.round(self, decimals)

    def conj(self) -> Array:
        return elementwise.conj(self) if self.dtype.kind == "c" else self

    conjugate = conj

    def dot(self, other: ArrayLike, /) -> Array:
        return products.dot(self, other)

    def sum(
        self, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
    ) -> Array:
        return reductions.sum(self, axis=axis, dtype=dtype, keepdims=keepdims)

    def prod(
        self, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
    ) -> Array:
        return reductions.prod(self, axis=axis, dtype=dtype, keepdims=keepdims)

    def mean(
        self, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
    ) -> Array:
        return reductions.mean(self, axis=axis, dtype=dtype, keepdims=keepdims)

    def var(self, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
        return reductions.var(self, axis=axis, correction=ddof, keepdims=keepdims)

    def std(self, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
        return reductions.std(self, axis=axis, correction=ddof, keepdims=keepdims)

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> Array:
        return reductions.max(self, axis=axis, keepdims=keepdims)

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> Array:
        return reductions.min(self, axis=axis, keepdims=keepdims)

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> Array:
        return reductions.argmax(self, axis=axis, keepdims=keepdims)

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> Array:
        return reductions.argmin(self, axis=axis, keepdims=keepdims)

    def all(self, axis: Axes = None, *, keepdims: bool = False) -> Array:
        return reductions.all(self, axis=axis, keepdims=keepdims)

    def any(self, axis: Axes = None, *, keepdims: bool = False) -> Array:
        return reductions.any(self, axis=axis, keepdims=keepdims)

    def argsort(self, axis: int | None = -1) -> Array:
        return ordering.argsort(self, axis)

    def cumsum(self, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
        return reductions.cumsum(self, axis, dtype)

    def cumprod(self, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
        return reductions.cumprod(self, axis, dtype)
