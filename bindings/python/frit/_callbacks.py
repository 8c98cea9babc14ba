"""Python functions that compiled code calls: trees on this side, and bytes on the other."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from frit import _core, tree
from frit._base.types import is_array
from frit._core import fail, ops

_VMAP_METHODS = (None, "sequential", "sequential_unrolled", "expand_dims", "broadcast_all")


class ShapeDtypeStruct:
    """The shape and the type of an array, without its contents."""

    def __init__(self, shape: Sequence[int], dtype: Any) -> None:
        self.shape = tuple(shape)
        self.dtype = np.dtype(dtype)

    def __repr__(self) -> str:
        return f"ShapeDtypeStruct(shape={self.shape}, dtype={self.dtype})"


class HostCall:
    """A function and its arguments, of which the arrays are known only when it is called."""

    def __init__(self, who: str, function: Callable[..., Any], args: Any, kwargs: Any) -> None:
        if not callable(function):
            fail(TypeError, f"{who}: expected a function, not {type(function).__name__}")
        self._function = function
        leaves, self._structure = tree.flatten((args, kwargs))
        self._types = {
            place: ShapeDtypeStruct(leaf.shape, leaf.dtype)
            for place, leaf in enumerate(leaves)
            if is_array(leaf) or (isinstance(leaf, np.ndarray) and _core.is_operand(leaf))
        }
        self._statics = [None if i in self._types else leaf for i, leaf in enumerate(leaves)]

    def arrays_among(self, args: Any, kwargs: Any) -> list[Any]:
        leaves = tree.leaves((args, kwargs))
        return [leaves[place] for place in self._types]

    def on_arrays(self, arrays: Sequence[Any]) -> Any:
        leaves = list(self._statics)
        for place, array in zip(self._types, arrays, strict=True):
            leaves[place] = np.array(array)
        args, kwargs = tree.unflatten(self._structure, leaves)
        return self._function(*args, **kwargs)

    def on_bytes(self, contents: Sequence[bytearray]) -> Any:
        pairs = zip(contents, self._types.values(), strict=True)
        return self.on_arrays(
            [np.frombuffer(data, like.dtype).reshape(like.shape) for data, like in pairs]
        )


def _fit(results: Any, likes: list[Any], structure: tree.Structure) -> list[Any]:
    leaves, found = tree.flatten(results)
    if len(leaves) != len(likes):
        raise TypeError(f"pure_callback: the function gave {found}, and not {structure}")
    arrays = [np.asarray(leaf) for leaf in leaves]
    for number, (array, like) in enumerate(zip(arrays, likes, strict=True)):
        if array.shape != like.shape or not np.can_cast(array.dtype, like.dtype, "same_kind"):
            raise TypeError(
                f"pure_callback: result {number} is {array.dtype}{list(array.shape)}, "
                f"and not {like.dtype}{list(like.shape)}"
            )
    return [array.astype(like.dtype) for array, like in zip(arrays, likes, strict=True)]


def pure_callback(
    callback: Callable[..., Any],
    result_shape_dtypes: Any,
    /,
    *args: Any,
    vmap_method: str | None = None,
    **kwargs: Any,
) -> Any:
    """Computes `callback(*args, **kwargs)` in Python, on NumPy arrays, whenever the code runs.

    `result_shape_dtypes` is a tree like its results, of anything with a `shape` and a `dtype`. The
    function may be called again for a gradient, or not at all if nothing needs its results. Under
    `vmap` it is called for each lane, whatever the `vmap_method`.
    """
    if vmap_method not in _VMAP_METHODS:
        fail(ValueError, f"pure_callback: vmap_method is one of {_VMAP_METHODS}")
    call = HostCall("pure_callback", callback, args, kwargs)
    given, structure = tree.flatten(result_shape_dtypes)
    if not all(hasattr(leaf, "shape") and hasattr(leaf, "dtype") for leaf in given):
        fail(TypeError, "pure_callback: describe each result by an array or a ShapeDtypeStruct")
    likes = [ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in given]
    arrays = call.arrays_among(args, kwargs)

    def on_bytes(contents: Sequence[bytearray]) -> list[bytes]:
        return [array.tobytes() for array in _fit(call.on_bytes(contents), likes, structure)]

    if _core.current_trace() is None:
        results = [_core.to_array(x) for x in _fit(call.on_arrays(arrays), likes, structure)]
    else:
        results = ops.pure_callback(on_bytes, arrays, [ops.zeros(x.dtype, x.shape) for x in likes])
    return tree.unflatten(structure, results)
