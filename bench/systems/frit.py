"""frit: the whole step is one compiled function, with its state donated."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import frit
from systems import (
    ATOL,
    BETA1,
    BETA2,
    EPSILON,
    MAX_STEPS,
    NORM_EPSILON,
    RATE,
    RTOL,
    Function,
    Layer,
    Runner,
    repeating,
)
from systems.functional import Functional
from workloads import Array


class Frit(Functional):
    transforms = arrays = loops = frit

    def place(self, arrays: list[Array]) -> list[Array]:
        return [frit.asarray(x, device=self.device) for x in arrays]

    def finished(self, x: Array) -> Array:
        frit.synchronize(self.device)
        return x

    def compile_step(
        self, loss: Function, parameters: list[Array], inputs: list[Array]
    ) -> tuple[Any, tuple[Array, ...], list[Array]]:
        """The step, its first state and its inputs."""
        optimizer = frit.optim.adam(RATE, BETA1, BETA2, EPSILON)

        def train(state: tuple[Array, ...], *inputs: Array) -> tuple[Array, ...]:
            total, parameters, moments = state
            value, gradients = frit.value_and_grad(loss)(parameters, *inputs)
            updates, moments = optimizer.update(gradients, moments)
            return total + value, frit.optim.apply_updates(parameters, updates), moments

        def add(state: tuple[Array], *inputs: Array) -> tuple[Array]:
            return (state[0] + loss([], *inputs),)

        parameters, inputs = self.place(parameters), self.place(inputs)
        total = frit.zeros((), dtype=(parameters or inputs)[0].dtype, device=self.device)
        state = (total, parameters, optimizer.init(parameters)) if parameters else (total,)
        return frit.compile(train if parameters else add, donate_argnums=0), state, inputs

    def train(
        self, loss: Function, parameters: list[Array], inputs: list[Array], tables: int = 0
    ) -> Runner:
        compiled, state, inputs = self.compile_step(loss, parameters, inputs)

        def step() -> None:
            nonlocal state
            state = compiled(state, *inputs)

        return Runner(
            step,
            lambda: self.finished(state[0]),
            lambda: compiled.explain(state, *inputs).peak_bytes,
            compiled,
            [state, *inputs],
        )

    def repeat(self, function: Function, inputs: list[Array]) -> Runner:
        return repeating(frit.compile(function), self.place(inputs), self.finished)

    def elementwise(self, name: str, *operands: Array) -> Array:
        return getattr(frit, name)(*operands)

    def special(self, name: str, *operands: Array) -> Array:
        return getattr(frit.special, name)(*operands)

    def linalg(self, name: str, *operands: Array, **options: object) -> Array:
        return getattr(frit.linalg, name)(*operands, **options)

    def fourier(self, name: str, x: Array) -> Array:
        return getattr(frit.fft, name)(x)

    def activate(self, name: str, x: Array) -> Array:
        return getattr(frit if name == "tanh" else frit.nn, name)(x)

    def conv(self, x: Array, weights: Array, bias: Array, stride: int = 1) -> Array:
        padding = [(taps // 2, taps // 2) for taps in weights.shape[:2]]
        return frit.nn.conv2d(x, weights, stride, padding) + bias

    def depthwise(self, x: Array, weights: Array) -> Array:
        return frit.nn.conv2d(x, weights, 1, "valid", groups=x.shape[-1])

    def max_pool(self, x: Array, size: int) -> Array:
        return frit.nn.max_pool2d(x, size)

    def layer_norm(self, x: Array, scale: Array, bias: Array) -> Array:
        return frit.nn.layer_norm(x, scale, bias, epsilon=NORM_EPSILON)

    def causal_attention(self, query: Array, key: Array, value: Array) -> Array:
        return frit.nn.dot_product_attention(query, key, value, is_causal=True)

    def softmax(self, x: Array, axis: int) -> Array:
        return frit.nn.softmax(x, axis)

    def maximum(self, x: Array, axis: int) -> Array:
        return frit.max(x, axis=axis)

    def along(self, name: str, x: Array, axis: int) -> Array:
        return getattr(frit, name)(x, axis=axis)

    def top_k(self, x: Array, k: int) -> Array:
        return frit.top_k(x, k)[1]

    def take(self, x: Array, indices: Array, axis: int) -> Array:
        return frit.take(x, indices, axis=axis)

    def permute(self, x: Array, axes: tuple[int, ...]) -> Array:
        return frit.permute_dims(x, axes)

    def embed(self, table: Array, indices: Array) -> Array:
        return frit.nn.embedding(table, indices)

    def concat(self, pieces: Sequence[Array], axis: int) -> Array:
        return frit.concat(pieces, axis=axis)

    def split(self, x: Array, parts: int, axis: int) -> Sequence[Array]:
        shape = (*x.shape[:axis], parts, -1, *x.shape[axis + 1 :])
        return frit.unstack(x.reshape(shape), axis=axis)

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        return frit.nn.cross_entropy(logits, labels)

    def solve(self, field: Function, layers: list[Layer], u0: Array, ts: Array) -> Array:
        return frit.ode.solve(
            lambda u, t, _: field(layers, u), u0, ts, rtol=RTOL, atol=ATOL, max_steps=MAX_STEPS
        )


def run_onnx(path: Path, inputs: dict[str, Array], dims: dict[str, int]) -> Runner:
    """The dimensions follow from the inputs."""
    model = frit.onnx.load(path)
    return Frit("cpu").repeat(lambda *x: model(*x)[0], [inputs[name] for name in model.input_names])
