"""A loaded model: what it takes, its weights, and calling it."""

from __future__ import annotations

import inspect
import keyword
import operator
import re
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from frit import _core, tree
from frit._autodiff import in_trace
from frit._base.types import Array, DType, kind_of
from frit._control import is_number
from frit._functions.creation import zeros
from frit._semantics.operands import as_array, with_dtype
from frit.onnx._graph import Graph, Value


def _names(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names)) or "none"


@dataclass(frozen=True)
class Parameter:
    """What a model declares of an input or a weight."""

    name: str
    dtype: DType
    shape: tuple[int | str, ...] | None  # a dynamic extent has a name; None is any rank
    is_sequence: bool = False
    is_optional: bool = False

    def accept(self, argument: Any) -> Value:
        if argument is None and self.is_optional:
            return None
        if not self.is_sequence:
            return self._accept_tensor(argument)
        if not isinstance(argument, list | tuple):
            raise TypeError(f"{self.name!r} must be a list of {self.dtype} arrays")
        return [self._accept_tensor(element) for element in argument]

    def _accept_tensor(self, argument: Any) -> Array:
        x = as_array(argument)
        # Numbers and lists of them have no type of their own, and take one of no lower a kind.
        is_untyped = is_number(argument) or isinstance(argument, list | tuple)
        if is_untyped and kind_of(self.dtype) in {"b": "biuf", "i": "iuf"}.get(x.dtype.kind, "f"):
            x = with_dtype(argument, self.dtype)
        if x.dtype != self.dtype:
            raise TypeError(f"{self.name!r} must hold {self.dtype}, not {x.dtype}")
        if self.shape is not None and not _fits(x.shape, self.shape):
            wanted = ", ".join(map(str, self.shape))
            raise ValueError(f"{self.name!r} must have shape [{wanted}], not {list(x.shape)}")
        return x

    def example(self, dims: Mapping[str, int]) -> Array:
        if self.shape is None or self.is_sequence:
            raise ValueError(f"the model does not declare the shape of its input {self.name!r}")
        shape = [dims[extent] if isinstance(extent, str) else extent for extent in self.shape]
        return zeros(shape, dtype=self.dtype)


def _fits(shape: Sequence[int], declared: Sequence[int | str]) -> bool:
    return len(shape) == len(declared) and all(
        isinstance(wanted, str) or extent == wanted
        for extent, wanted in zip(shape, declared, strict=True)
    )


def _signature(names: Sequence[str]) -> inspect.Signature:
    """It names the arguments in an exported header, and in the reasons for a recompile."""
    kinds = inspect.Parameter
    taken = ["weights"]
    for name in names:
        word = re.sub(r"\W|^(?=\d)|^$", "_", name, flags=re.ASCII)
        while word in taken or keyword.iskeyword(word):
            word += "_"
        taken.append(word)
    inputs = [inspect.Parameter(word, kinds.POSITIONAL_ONLY) for word in taken[1:]]
    weights = inspect.Parameter("weights", kinds.KEYWORD_ONLY, default=None)
    return inspect.Signature([*inputs, weights])


class Model:
    """A function of a model's inputs, in their order, that returns a tuple of its outputs."""

    def __init__(
        self, name: str, graph: Graph, inputs: Sequence[Parameter], weight_names: Sequence[str]
    ) -> None:
        self.__name__ = self.__qualname__ = name
        self.__signature__ = _signature([parameter.name for parameter in inputs])
        self._graph = graph
        self._inputs = inputs
        self._weight_names = weight_names

    def __repr__(self) -> str:
        return f"<ONNX model {self.__name__}({', '.join(self.input_names)})>"

    @property
    def input_names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self._inputs)

    @property
    def output_names(self) -> tuple[str, ...]:
        return self._graph.outputs

    @property
    def dim_names(self) -> tuple[str, ...]:
        """The inputs' dynamic dimensions. One that the model leaves unnamed is "INPUT.AXIS"."""
        extents = [extent for parameter in self._inputs for extent in parameter.shape or ()]
        return tuple(dict.fromkeys(extent for extent in extents if isinstance(extent, str)))

    def example_inputs(self, dims: Mapping[str, int] | None = None) -> tuple[Array, ...]:
        """Zeros of the type and shape of each input, given the size of each of `dim_names`."""
        sizes = {name: operator.index(size) for name, size in (dims or {}).items()}
        if unknown := [name for name in sizes if name not in self.dim_names]:
            raise ValueError(
                f"the model has no dynamic dimension {_names(unknown)}; it has "
                f"{_names(self.dim_names)}"
            )
        if missing := [name for name in self.dim_names if name not in sizes]:
            raise ValueError(f"no size is given for the dynamic dimensions {_names(missing)}")
        if negative := [name for name, size in sizes.items() if size < 0]:
            raise ValueError(f"a negative size is given for {_names(negative)}")
        return tuple(parameter.example(sizes) for parameter in self._inputs)

    def weights(self) -> dict[str, Array]:
        """A copy of each weight, by name: the float initializers that training could change."""
        return {name: self._graph.initializers[name].value() for name in self._weight_names}

    def __call__(self, *inputs: Any, weights: Mapping[str, Any] | None = None) -> tuple[Any, ...]:
        """`weights` gives arrays to use in place of any of the model's initializers."""
        if len(inputs) != len(self._inputs):
            raise TypeError(
                f"{self.__name__} takes {len(self._inputs)} inputs ({_names(self.input_names)}), "
                f"but was given {len(inputs)}"
            )
        parameters = [*self._inputs, *map(self._initializer, weights or {})]
        arguments = [*inputs, *(weights or {}).values()]

        def run() -> Any:
            pairs = zip(parameters, arguments, strict=True)
            outputs = self._graph.run(ChainMap({p.name: p.accept(given) for p, given in pairs}))
            return tree.map(_core.to_array, outputs)  # none is a view of an input

        outputs: tuple[Any, ...] = in_trace(self.__name__, run)
        return outputs

    def _initializer(self, name: str) -> Parameter:
        if name not in self._graph.initializers:
            raise ValueError(f"{self.__name__} has no weight {name!r}")
        initializer = self._graph.initializers[name]
        return Parameter(name, initializer.dtype, initializer.shape)
