"""JAX: the whole step is one jit, with its state donated."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
from jax.experimental.ode import odeint

from systems import (
    ATOL,
    BETA1,
    BETA2,
    EPSILON,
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


def adam(state: tuple[Array, ...], gradients: list[Array]) -> tuple[Array, ...]:
    count, parameters, means, squares = state
    count += 1
    means = jax.tree.map(lambda m, g: BETA1 * m + (1 - BETA1) * g, means, gradients)
    squares = jax.tree.map(lambda v, g: BETA2 * v + (1 - BETA2) * g * g, squares, gradients)
    steps = count.astype(gradients[0].dtype)
    rate, scale = RATE / (1 - BETA1**steps), 1 / (1 - BETA2**steps)
    parameters = jax.tree.map(
        lambda p, m, v: p - rate * m / (jnp.sqrt(v * scale) + EPSILON), parameters, means, squares
    )
    return count, parameters, means, squares


class Jax(Functional):
    transforms, arrays, loops = jax, jnp, jax.lax

    def __init__(self, device: str) -> None:
        super().__init__(device)
        jax.config.update("jax_platforms", device)
        jax.config.update("jax_enable_compilation_cache", False)  # compiles are timed
        if device != "cpu":  # no TF32, as for the others
            jax.config.update("jax_default_matmul_precision", "highest")

    def place(self, tree: Array) -> Array:
        wide = any(leaf.dtype in (np.float64, np.complex128) for leaf in jax.tree.leaves(tree))
        jax.config.update("jax_enable_x64", wide)
        return jax.block_until_ready(jax.device_put(jax.tree.map(np.array, tree)))

    def train(
        self, loss: Function, parameters: list[Array], inputs: list[Array], tables: int = 0
    ) -> Runner:
        def train(state: tuple[Array, ...], *inputs: Array) -> tuple[Array, ...]:
            value, gradients = jax.value_and_grad(loss)(state[2], *inputs)
            return state[0] + value, *adam(state[1:], gradients)

        def add(state: tuple[Array], *inputs: Array) -> tuple[Array]:
            return (state[0] + loss([], *inputs),)

        zeros = [np.zeros_like(parameter) for parameter in parameters]
        total = np.zeros((), (parameters or inputs)[0].dtype)
        start = (total, np.int32(0), parameters, zeros, zeros)
        state, inputs = self.place((start if parameters else start[:1], inputs))
        compiled = jax.jit(train if parameters else add, donate_argnums=0)

        def step() -> None:
            nonlocal state
            state = compiled(state, *inputs)

        def peak_bytes() -> int:
            plan = compiled.lower(state, *inputs).compile().memory_analysis()
            results = plan.output_size_in_bytes - plan.alias_size_in_bytes
            return int(plan.argument_size_in_bytes + results + plan.temp_size_in_bytes)

        return Runner(step, lambda: jax.block_until_ready(state)[0], peak_bytes)

    def repeat(self, function: Function, inputs: list[Array]) -> Runner:
        return repeating(jax.jit(function), self.place(inputs), jax.block_until_ready)

    def elementwise(self, name: str, *operands: Array) -> Array:
        return getattr(jax.lax if name == "erf" else jnp, name)(*operands)

    def special(self, name: str, *operands: Array) -> Array:
        return getattr(jax.scipy.special, name)(*operands)

    def linalg(self, name: str, *operands: Array, **options: object) -> Array:
        return getattr(jnp.linalg if hasattr(jnp.linalg, name) else jax.scipy.linalg, name)(
            *operands, **options
        )

    def fourier(self, name: str, x: Array) -> Array:
        return getattr(jnp.fft, name)(x)

    def activate(self, name: str, x: Array) -> Array:
        return getattr(jax.nn, name)(x)

    def conv(self, x: Array, weights: Array, bias: Array, stride: int = 1) -> Array:
        padding = [(taps // 2, taps // 2) for taps in weights.shape[:2]]
        return bias + jax.lax.conv_general_dilated(
            x, weights, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
        )

    def depthwise(self, x: Array, weights: Array) -> Array:
        return jax.lax.conv_general_dilated(
            x,
            weights,
            (1, 1),
            "VALID",
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
            feature_group_count=x.shape[-1],
        )

    def max_pool(self, x: Array, size: int) -> Array:
        """On a CPU, the gradient of this is several times as fast as that of reduce_window."""
        batch, height, width, channels = x.shape
        x = x[:, : height // size * size, : width // size * size]
        return x.reshape(batch, height // size, size, width // size, size, channels).max((2, 4))

    def layer_norm(self, x: Array, scale: Array, bias: Array) -> Array:
        return jax.nn.standardize(x, epsilon=NORM_EPSILON) * scale + bias

    def causal_attention(self, query: Array, key: Array, value: Array) -> Array:
        return jax.nn.dot_product_attention(query, key, value, is_causal=True)

    def softmax(self, x: Array, axis: int) -> Array:
        return jax.nn.softmax(x, axis)

    def maximum(self, x: Array, axis: int) -> Array:
        return x.max(axis)

    def along(self, name: str, x: Array, axis: int) -> Array:
        return getattr(jnp, name)(x, axis=axis)

    def top_k(self, x: Array, k: int) -> Array:
        return jax.lax.top_k(x, k)[1]

    def take(self, x: Array, indices: Array, axis: int) -> Array:
        return jnp.take(x, indices, axis)

    def permute(self, x: Array, axes: tuple[int, ...]) -> Array:
        return x.transpose(axes)

    def embed(self, table: Array, indices: Array) -> Array:
        return table[indices]

    def concat(self, pieces: Sequence[Array], axis: int) -> Array:
        return jnp.concatenate(pieces, axis)

    def split(self, x: Array, parts: int, axis: int) -> Sequence[Array]:
        return list(jnp.split(x, parts, axis))

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        picked = jnp.take_along_axis(logits, labels[:, None], axis=1)[:, 0]
        return jnp.mean(jax.nn.logsumexp(logits, axis=1) - picked)

    def solve(self, field: Function, layers: list[Layer], u0: Array, ts: Array) -> Array:
        return odeint(lambda u, t, p: field(p, u), u0, ts, layers, rtol=RTOL, atol=ATOL)


class HighestJax(Jax):
    """On a CPU both precisions are float32's, but XLA takes other kernels for this one. They are
    faster for `cnn` and `gpt`, and up to ten times as slow for thin products."""

    def __init__(self, device: str) -> None:
        super().__init__(device)
        jax.config.update("jax_default_matmul_precision", "highest")
