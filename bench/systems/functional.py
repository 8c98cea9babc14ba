"""What frit and JAX have beyond the layers: transformations of functions, and loops."""

from collections.abc import Sequence
from typing import Any

from systems import Function, System
from workloads import Array


class Functional(System):
    """The two libraries name these alike."""

    transforms: Any
    arrays: Any
    loops: Any

    def vmap(self, function: Function) -> Function:
        mapped: Function = self.transforms.vmap(function)
        return mapped

    def grad(self, function: Function) -> Function:
        slope: Function = self.transforms.grad(function)
        return slope

    def stack(self, pieces: Sequence[Array]) -> Array:
        return self.arrays.stack(pieces)

    def iterate(self, function: Function, first: Array, steps: int) -> Array:
        return self.loops.scan(lambda u, _: (function(u),) * 2, first, length=steps)[1]

    def fold(self, function: Function, first: Array, inputs: Array) -> Array:
        return self.loops.scan(lambda u, x: (function(u, x), None), first, inputs)[0]

    def advance(self, function: Function, first: Array, steps: int) -> Array:
        """The state after the last step."""
        return self.loops.scan(lambda u, _: (function(u), None), first, length=steps)[0]
