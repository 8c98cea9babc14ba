"""What frit and each peer give the benchmark: their layers, and their best form of a step."""

import abc
import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from workloads import Array

Layer: TypeAlias = tuple[Array, Array]  # the weights and the bias
Function: TypeAlias = Callable[..., Array]

RATE, BETA1, BETA2, EPSILON = 1e-3, 0.9, 0.999, 1e-8  # Adam's
NORM_EPSILON = 1e-5
RTOL, ATOL, MAX_STEPS = 1e-6, 1e-8, 64

SYSTEMS = {
    "frit": ("frit", "Frit"),
    "jax": ("jax", "Jax"),
    "jax.highest": ("jax", "HighestJax"),
    "torch": ("torch", "Torch"),
    "torch.compile": ("torch", "CompiledTorch"),
    "diffrax": ("diffrax", "Diffrax"),
}


@dataclass
class Runner:
    step: Callable[[], object]  # it may return before its work is done
    wait: Callable[[], Array]  # for the running total, or the last result
    peak_bytes: Callable[[], int | None] = lambda: None  # that the compiler plans for a step
    compiled: Function | None = None  # what a step calls, if that is one function
    arguments: Sequence[Array] = ()  # of its first call


def repeating(compiled: Function, inputs: list[Array], finished: Function) -> Runner:
    """A step calls `compiled`, and `finished` waits for a result."""
    result = None

    def step() -> None:
        nonlocal result
        result = compiled(*inputs)

    return Runner(step, lambda: finished(result), compiled=compiled, arguments=inputs)


class System(abc.ABC):
    """Images are NHWC, and attention's operands are [batch, time, heads, width]."""

    def __init__(self, device: str) -> None:
        self.device = device

    @abc.abstractmethod
    def train(
        self, loss: Function, parameters: list[Array], inputs: list[Array], tables: int = 0
    ) -> Runner:
        """A step adds `loss(parameters, *inputs)` to a total, and Adam updates any parameters.

        These are NumPy's arrays: `tables` embeddings, and then weights with their outputs last.
        """

    @abc.abstractmethod
    def repeat(self, function: Function, inputs: list[Array]) -> Runner:
        """A step calls the function."""

    @abc.abstractmethod
    def elementwise(self, name: str, *operands: Array) -> Array:
        """`erf`, or a function of the array API standard."""

    @abc.abstractmethod
    def special(self, name: str, *operands: Array) -> Array:
        """A function of scipy.special."""

    @abc.abstractmethod
    def linalg(self, name: str, *operands: Array, **options: object) -> Array:
        """A function of the array API's linalg, or `lu_factor`, `solve_triangular` or `expm`."""

    @abc.abstractmethod
    def grad(self, function: Function) -> Function: ...

    @abc.abstractmethod
    def fold(self, function: Function, first: Array, inputs: Array) -> Array:
        """The state after `function(state, x)` for each of the inputs."""

    @abc.abstractmethod
    def fourier(self, name: str, x: Array) -> Array:
        """A transform of numpy.fft."""

    @abc.abstractmethod
    def activate(self, name: str, x: Array) -> Array: ...

    @abc.abstractmethod
    def conv(self, x: Array, weights: Array, bias: Array, stride: int = 1) -> Array:
        """With half the filter's side of padding all round. The weights are as `train` has them."""

    @abc.abstractmethod
    def depthwise(self, x: Array, weights: Array) -> Array:
        """A convolution of each channel alone, unpadded. The weights are [height, width, 1, C]."""

    @abc.abstractmethod
    def max_pool(self, x: Array, size: int) -> Array: ...

    @abc.abstractmethod
    def layer_norm(self, x: Array, scale: Array, bias: Array) -> Array: ...

    @abc.abstractmethod
    def causal_attention(self, query: Array, key: Array, value: Array) -> Array: ...

    @abc.abstractmethod
    def softmax(self, x: Array, axis: int) -> Array: ...

    @abc.abstractmethod
    def maximum(self, x: Array, axis: int) -> Array: ...

    @abc.abstractmethod
    def along(self, name: str, x: Array, axis: int) -> Array:
        """`sort`, `argsort` or `cumsum`."""

    @abc.abstractmethod
    def top_k(self, x: Array, k: int) -> Array:
        """The positions of the greatest along the last axis, in descending order."""

    @abc.abstractmethod
    def take(self, x: Array, indices: Array, axis: int) -> Array: ...

    @abc.abstractmethod
    def permute(self, x: Array, axes: tuple[int, ...]) -> Array: ...

    @abc.abstractmethod
    def embed(self, table: Array, indices: Array) -> Array: ...

    @abc.abstractmethod
    def concat(self, pieces: Sequence[Array], axis: int) -> Array: ...

    @abc.abstractmethod
    def split(self, x: Array, parts: int, axis: int) -> Sequence[Array]: ...

    @abc.abstractmethod
    def cross_entropy(self, logits: Array, labels: Array) -> Array: ...

    @abc.abstractmethod
    def iterate(self, function: Function, first: Array, steps: int) -> Array:
        """The state after each step."""

    def solve(self, field: Function, layers: list[Layer], u0: Array, ts: Array) -> Array:
        """The solution of u' = field(layers, u) at each time."""
        raise NotImplementedError(f"{type(self).__name__} has no adaptive solver")

    def dense(self, x: Array, weights: Array, bias: Array) -> Array:
        return x @ weights + bias

    def mean_squared_error(self, predictions: Array, targets: Array) -> Array:
        return ((predictions - targets) ** 2).mean()


def load(name: str, device: str) -> System:
    """Imports only the one that is asked for."""
    module, kind = SYSTEMS[name]
    system: System = getattr(importlib.import_module(f"systems.{module}"), kind)(device)
    return system
