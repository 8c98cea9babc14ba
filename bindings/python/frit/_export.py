"""The names that an exported function gives its inputs and results, such as `params.weight`."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from frit._introspection.callables import parameters_of
from frit._introspection.containers import CONTAINERS, Path, subtrees
from frit._tracing.arguments import Label
from frit._tracing.recording import Recording


def leaves_by_path(tree: Any) -> dict[Path, Any]:
    return {path: node for path, node in subtrees(tree) if CONTAINERS[type(node)] is None}


def _form(tree: Any) -> dict[Path, Any]:
    return {
        path: (getattr(leaf, "dtype", None), getattr(leaf, "shape", None))
        for path, leaf in leaves_by_path(tree).items()
    }


def dotted(*path: Any) -> str:
    return ".".join(map(str, path)) or "_"


def _positional_names(function: Callable[..., Any]) -> Iterator[str]:
    rest = "argument"
    for parameter in parameters_of(function):
        if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD:
            yield parameter.name
        elif parameter.kind == parameter.VAR_POSITIONAL:
            rest = parameter.name
    yield from (dotted(rest, index) for index in itertools.count())


def _result_names(results: Any, donated: dict[str, Any]) -> tuple[str, ...]:
    """The part of the results that succeeds a donated argument takes that argument's names.

    It has the same containers, types and shapes, and is under the argument's name or else first.
    """
    parts = [(path, _form(node)) for path, node in subtrees(results)] if donated else []
    names: dict[Path, str] = {}
    for by_name, (name, argument) in itertools.product((True, False), list(donated.items())):
        form = _form(argument)
        for root, candidate in parts:
            fits = name in donated and candidate == form and (not by_name or root[-1:] == (name,))
            if fits and not any((*root, *path) in names for path in form):
                names |= {(*root, *path): dotted(name, *path) for path in form}
                del donated[name]
    return tuple(
        names.get(path) or dotted(*path if path and type(path[0]) is str else ("result", *path))
        for path in leaves_by_path(results)
    )


def name_parts(
    recording: Recording, function: Callable[..., Any], donated_labels: frozenset[Label]
) -> None:
    """Names the recording's graph, its inputs and its results after the function's own."""
    arguments = recording.arguments.top
    positional = _positional_names(function)
    names = {label: label if isinstance(label, str) else next(positional) for label in arguments}
    donated = {
        names[label]: part.value for label, part in arguments.items() if label in donated_labels
    }
    own_name = getattr(function, "__name__", "")
    with recording.trace as trace:
        trace.name(
            own_name if own_name.isidentifier() else None,
            tuple(dotted(names[part.path[0]], *part.path[1:]) for part in recording.inputs),
            _result_names(recording.results, donated),
        )
