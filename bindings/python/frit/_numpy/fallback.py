"""What becomes of a NumPy call that frit has no equivalent for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from frit import _core
from frit._base.types import is_array
from frit._semantics.operands import as_array


class Unsupported(Exception):
    """The call has no equivalent. The message, if there is one, says which part of it."""


class NumPyDestination(Unsupported):
    """The call would store its result in a NumPy array."""


_NO_ROOM = (
    "with a NumPy array to change in place is not supported on traced arrays, which NumPy's memory"
    " cannot hold. For `total += x`, write `total = total + x`, or make `total` with frit.zeros or"
    " numpy.zeros_like(x)"
)


def with_numpy_integers(result: Any) -> Any:
    """NumPy's functions give int64 or bool for host numbers, where frit's give host numbers."""
    if isinstance(result, tuple):
        return tuple.__new__(type(result), map(with_numpy_integers, result))  # it may be named
    return as_array(result) if is_array(result) else result


def require_operands(argument: Any) -> None:
    """Refuses NumPy data that frit cannot hold, such as long doubles or a masked array."""
    if isinstance(argument, (list, tuple)):
        for item in argument:
            if type(item) is not float:
                require_operands(item)
    elif type(argument) is int:
        if not -(2**63) <= argument < 2**64:
            raise Unsupported("an integer of more than 64 bits")
    elif isinstance(argument, (np.ndarray, np.generic)):
        if np.result_type(argument).newbyteorder("=") not in _core.dtypes:
            raise Unsupported(f"an operand of {np.result_type(argument)}")
        if isinstance(argument, np.ndarray) and type(argument) not in (np.ndarray, np.memmap):
            raise Unsupported(f"a {type(argument).__name__}")


def _on_host(argument: Any) -> Any:
    if type(argument) in (list, tuple):
        return type(argument)(map(_on_host, argument))
    return np.asarray(argument) if is_array(argument) else argument


def _is_traced(argument: Any) -> bool:
    if isinstance(argument, (list, tuple)):
        return any(map(_is_traced, argument))
    return is_array(argument) and argument._is_traced


def fall_back(
    name: str,
    reason: Unsupported | TypeError,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    """Lets NumPy do the work on read-only views of concrete arrays. Traced ones are an error.

    A TypeError is frit's refusal of an operand or an element type, such as a string or longdouble.
    """
    if not _is_traced((*args, *kwargs.values())):
        return function(*_on_host(args), **{key: _on_host(value) for key, value in kwargs.items()})
    if isinstance(reason, TypeError):
        raise reason
    if isinstance(reason, NumPyDestination):
        raise TypeError(f"{name} {_NO_ROOM}") from None
    detail = f" with {reason}" if reason.args else ""
    raise TypeError(f"{name}{detail} is not supported on traced arrays") from None
