"""A graph as it is once read, and running one, which adds its work to the current trace."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from frit import _core
from frit._base.types import Array
from frit.onnx._weights import Initializer

# A tensor, a sequence of tensors, or an input or optional that is absent.
Value: TypeAlias = "Array | list[Array] | None"
Scope: TypeAlias = "ChainMap[str, Value]"

_REPORTED = (_core.TracerError, NotImplementedError, TypeError, IndexError, ValueError)


@dataclass(frozen=True)
class Node:
    """`operator(*inputs, **attributes)` gives a value, or a tuple of them."""

    label: str
    operator: Callable[..., Any]
    inputs: tuple[str, ...]  # here and in `outputs`, "" is one that is left out
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    columns: int | None = None  # of a product: the axis of its second input that has the outputs

    def run(self, scope: Scope) -> None:
        inputs = [scope[name] if name else None for name in self.inputs]
        attributes = {
            name: Body(value, scope) if isinstance(value, Graph) else value
            for name, value in self.attributes.items()
        }
        try:
            results = self.operator(*inputs, **attributes)
        except _REPORTED as error:
            kind = next(kind for kind in _REPORTED if isinstance(error, kind))
            raise kind(f"{self.label}: {error}").with_traceback(error.__traceback__) from None
        except ZeroDivisionError:
            raise ValueError(f"{self.label}: a size or a step is zero") from None
        if not isinstance(results, tuple):
            results = (results,)
        if any(self.outputs[len(results) :]):
            raise ValueError(f"{self.label}: has {len(results)} outputs, not {len(self.outputs)}")
        scope.update(zip(self.outputs, results, strict=False))


@dataclass(frozen=True)
class Graph:
    """Every name is defined before it is used, here or in an enclosing graph."""

    inputs: tuple[str, ...]
    initializers: dict[str, Initializer]
    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]

    def run(self, scope: Scope) -> tuple[Value, ...]:
        """`scope` starts with the inputs, and with any values to use in place of initializers."""
        for name, initializer in self.initializers.items():
            if name not in scope.maps[0]:
                scope[name] = initializer.value()
        for node in self.nodes:
            node.run(scope)
        return tuple(scope[name] if name else None for name in self.outputs)


@dataclass(frozen=True)
class Body:
    """A graph as a function of its inputs, which also sees the values of the scope around it."""

    graph: Graph
    outer: Scope

    def __call__(self, *inputs: Value) -> tuple[Any, ...]:
        names = self.graph.inputs
        if len(inputs) != len(names):
            raise ValueError(f"the body takes {len(names)} inputs, but is given {len(inputs)}")
        return self.graph.run(self.outer.new_child(dict(zip(names, inputs, strict=True))))


def call_function(graph: Graph, inputs: Sequence[Value]) -> tuple[Value, ...]:
    """A function sees nothing but its inputs, and the last of them may be left out."""
    return Body(graph, ChainMap())(*inputs, *[None] * (len(graph.inputs) - len(inputs)))


def constant(contents: Any, dtype: Any = None) -> Array:
    """An array that goes to any device."""
    return _core.unplace(_core.to_array(np.asarray(contents, dtype)))
