"""The name and the parameters of a user's function."""

import inspect
import operator
from collections.abc import Callable, Iterable
from typing import Any

Positions = int | Iterable[int] | None
Names = str | Iterable[str] | None


def name_of(function: Callable[..., Any]) -> str:
    return str(getattr(function, "__qualname__", None) or type(function).__name__)


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """A builtin that does not tell is taken to have `*argument` and `**keywords`."""
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:
        return parameters_of(lambda *argument, **keywords: None)


def select_parameters(
    function: Callable[..., Any], what: str, positions: Positions, names: Names
) -> frozenset[int | str]:
    """The position and the name of each chosen parameter, as a caller may use either."""
    if positions is None:
        positions = ()
    numbers = [
        operator.index(i) for i in (positions if isinstance(positions, Iterable) else [positions])
    ]
    words = [names] if isinstance(names, str) else list(names or ())
    if not numbers and not words:
        return frozenset()
    parameters = parameters_of(function)
    kinds = {parameter.kind for parameter in parameters}
    positional = [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    named = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    takes_any_number = inspect.Parameter.VAR_POSITIONAL in kinds

    chosen: set[int | str] = set(words)
    for number in numbers:
        if not (number >= 0 if takes_any_number else -len(positional) <= number < len(positional)):
            raise ValueError(f"{what}_argnums: {name_of(function)} has no argument {number}")
        chosen.add(number if number >= 0 else number + len(positional))
    for word in words:
        if not isinstance(word, str):
            raise TypeError(f"{what}_argnames takes strings, not {word!r}")
        if word not in named and inspect.Parameter.VAR_KEYWORD not in kinds:
            raise ValueError(f"{what}_argnames: {name_of(function)} has no argument {word!r}")
    for position, parameter in enumerate(positional):
        if parameter.name in named and not chosen.isdisjoint((position, parameter.name)):
            chosen |= {position, parameter.name}
    return frozenset(chosen)
