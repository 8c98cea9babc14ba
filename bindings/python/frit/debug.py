"""Looking at values from inside compiled code, each time that it runs and in the order written."""

import builtins
import string
from collections.abc import Callable
from typing import Any

from frit import _core
from frit._callbacks import HostCall
from frit._core import fail, ops

__all__ = ["callback", "print"]


def callback(
    function: Callable[..., Any], /, *args: Any, ordered: bool = True, **kwargs: Any
) -> None:
    """Calls `function(*args, **kwargs)` with NumPy arrays in place of frit's.

    Calls are always `ordered`. An exception fails the compiled call, which then changes nothing.
    """
    call = HostCall("debug.callback", function, args, kwargs)
    arrays = call.arrays_among(args, kwargs)
    if _core.current_trace() is None:
        call.on_arrays(arrays)
    else:
        ops.debug_callback(call.on_bytes, arrays)


def print(fmt: str, /, *args: Any, ordered: bool = True, **kwargs: Any) -> None:
    """Prints `fmt.format(*args, **kwargs)`."""
    if not isinstance(fmt, str):
        fail(TypeError, 'debug.print: the first argument is a format, as in print("x = {}", x)')
    if (args or kwargs) and all(name is None for _, name, _, _ in string.Formatter().parse(fmt)):
        fail(ValueError, "debug.print: the format has no {} for its arguments. Is it an f-string?")
    callback(lambda args, kwargs: builtins.print(fmt.format(*args, **kwargs)), args, kwargs)
