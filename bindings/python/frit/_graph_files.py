"""frit.load_graph: a .frit file as a function."""

import os
from collections.abc import Sequence
from typing import Any

from frit import _core
from frit._base.types import Array
from frit._export import dotted, leaves_by_path
from frit._files import FilePath, encode_path
from frit._functions.creation import zeros


def _in_order(argument: Any, names: Sequence[str]) -> list[Any]:
    """The leaves of an argument, in the order of the first of `names`, which end in their paths."""
    leaves = leaves_by_path(argument)
    if not leaves or () in leaves:
        return list(leaves.values())
    by_ending = {"." + dotted(*path): leaf for path, leaf in leaves.items()}
    wanted = names[: len(leaves)]
    for stem in {wanted[0].removesuffix(ending) for ending in by_ending} if wanted else ():
        if sorted(stem + ending for ending in by_ending) == sorted(wanted):
            return [by_ending[name.removeprefix(stem)] for name in wanted]
    raise TypeError(
        f"a container holds {', '.join(ending[1:] for ending in by_ending)}, "
        f"but the graph goes on with {', '.join(wanted) or 'nothing'}"
    )


class Graph:
    """A graph from a file, as a function that returns a tuple.

    It takes one array or number for each of `input_names`. A container stands for several, as it
    did when the graph was exported. It changes no argument: the new values of any that the file
    updates follow its results.
    """

    def __init__(self, path: FilePath) -> None:
        self._graph, name, self._inputs, results = _core.load_graph(encode_path("load_graph", path))
        self.__name__ = self.__qualname__ = name or os.fsdecode(os.path.basename(path))
        self.input_names = tuple(x[0] or f"argument.{i}" for i, x in enumerate(self._inputs))
        self.output_names = (
            *[name or f"result.{i}" for i, name in enumerate(results)],
            *[name for name, x in zip(self.input_names, self._inputs, strict=True) if x[3]],
        )

    def __repr__(self) -> str:
        return f"<graph {self.__name__}({', '.join(self.input_names)})>"

    def example_inputs(self) -> tuple[Array, ...]:
        """Zeros of the type and shape of each input."""
        return tuple(zeros(shape, dtype=dtype) for _, dtype, shape, _ in self._inputs)

    def __call__(self, *arguments: Any) -> tuple[Array, ...]:
        inputs: list[Any] = []
        for argument in arguments:
            inputs += _in_order(argument, self.input_names[len(inputs) :])
        if len(inputs) != len(self._inputs):
            raise TypeError(f"{self!r} takes {len(self._inputs)} inputs, not {len(inputs)}")
        return tuple(_core.ops.graph_call(self._graph, inputs))


def load_graph(path: FilePath) -> Graph:
    """Reads a .frit file. The function can be compiled, differentiated and mapped as any other."""
    return Graph(path)
