"""The function through which a program calls back, and the callbacks that it finds by number."""

import ctypes
import itertools
import math
import threading
import traceback
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from frit import _core


class Callback:
    """Programs can call it for as long as it lives."""

    def __init__(self, function: Callable[..., Sequence[Any]]) -> None:
        self.function = function
        self.number = next(_numbers)
        _callbacks[self.number] = self


_numbers = itertools.count(1)
_callbacks: "weakref.WeakValueDictionary[int, Callback]" = weakref.WeakValueDictionary()
_failure = threading.local()


class _HostArray(ctypes.Structure):
    _fields_ = (
        ("dtype", ctypes.c_int),
        ("_", ctypes.c_int),
        ("rank", ctypes.c_int),
        ("dims", ctypes.c_int64 * 8),
        ("data", ctypes.c_void_p),
    )

    def view(self) -> "np.ndarray[Any, Any]":
        dtype, shape = np.dtype(_core.dtypes[self.dtype]), self.dims[: self.rank]
        size = dtype.itemsize * math.prod(shape)
        return np.ndarray(shape, dtype, (ctypes.c_char * size).from_address(self.data or 0))


def _store(values: Sequence[Any], results: Sequence["np.ndarray[Any, Any]"]) -> None:
    if len(values) != len(results):
        raise RuntimeError(f"the callback gave {len(values)} results, not {len(results)}")
    for i, (value, result) in enumerate(zip(values, results, strict=True)):
        if (value.dtype, value.shape) != (result.dtype, result.shape):
            raise RuntimeError(
                f"the callback's result {i} is {value.dtype}{list(value.shape)}, "
                f"not {result.dtype}{list(result.shape)}"
            )
        result[...] = value


def _call(arguments: Any, count: int, results: Any, result_count: int, number: int) -> int | None:
    try:
        values = _callbacks[number].function(*(arguments[i].view().copy() for i in range(count)))
        _store(values, [results[i].view() for i in range(result_count)])
    except BaseException as error:
        text = "".join(traceback.format_exception_only(error)).strip()
        _failure.reason = ctypes.create_string_buffer(text.encode(errors="replace"))
        return ctypes.addressof(_failure.reason)
    return None


_list = (ctypes.POINTER(_HostArray), ctypes.c_int)
_entry = ctypes.CFUNCTYPE(ctypes.c_void_p, *_list, *_list, ctypes.c_void_p)(_call)
ADDRESS = ctypes.cast(_entry, ctypes.c_void_p).value
