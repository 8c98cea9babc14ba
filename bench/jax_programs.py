"""Training steps as JAX's libraries have them. Nothing here knows of frit.

Each program is a step from a state to the next one and a loss, and a first state.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import diffrax
import equinox
import flax.linen
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import optax

Program: TypeAlias = tuple[Callable[[Any], tuple[Any, Any]], Any]


def normal(*shape: int) -> Any:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def labels_below(count: int, *shape: int) -> Any:
    return np.random.default_rng(shape).integers(count, size=shape, dtype=np.int32)


def training(loss: Callable[..., Any], parameters: Any, *data: Any) -> Program:
    """The data are part of the state, so that they are not constants. The rate is so low that a
    solver takes the same steps however long it is timed."""
    adam = optax.adam(1e-8)

    def step(state: Any) -> Any:
        parameters, moments, data = state
        value, gradient = jax.value_and_grad(loss)(parameters, *data)
        updates, moments = adam.update(gradient, moments)
        return (optax.apply_updates(parameters, updates), moments, data), value

    return step, (parameters, adam.init(parameters), data)


def classifying(forward: Callable[[Any, Any], Any], x: Any, labels: Any) -> Program:
    module = type("Model", (flax.linen.Module,), {"__call__": flax.linen.compact(forward)})()

    def loss(parameters: Any, x: Any, labels: Any) -> Any:
        logits = module.apply(parameters, x)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    return training(loss, module.init(jax.random.key(0), x), x, labels)


def perceptron(batch: int, inputs: int, *widths: int) -> Program:
    def forward(self: Any, x: Any) -> Any:
        for width in widths[:-1]:
            x = jax.nn.relu(flax.linen.Dense(width)(x))
        return flax.linen.Dense(widths[-1])(x)

    return classifying(forward, normal(batch, inputs), labels_below(widths[-1], batch))


def cnn(batch: int = 32) -> Program:
    def forward(self: Any, x: Any) -> Any:
        for channels in 16, 32:
            x = jax.nn.relu(flax.linen.Conv(channels, (3, 3))(x))
            x = flax.linen.max_pool(x, (2, 2), (2, 2))
        return flax.linen.Dense(10)(x.reshape(len(x), -1))

    return classifying(forward, normal(batch, 28, 28, 1), labels_below(10, batch))


def transformer(batch: int = 8, length: int = 64, width: int = 64, words: int = 96) -> Program:
    nn = flax.linen

    def forward(self: Any, tokens: Any) -> Any:
        x = nn.Embed(words, width)(tokens) + nn.Embed(length, width)(jnp.arange(length))
        mask = nn.make_causal_mask(tokens)
        for _ in range(2):
            x += nn.MultiHeadDotProductAttention(num_heads=4)(nn.LayerNorm()(x), mask=mask)
            x += nn.Dense(width)(jax.nn.gelu(nn.Dense(4 * width)(nn.LayerNorm()(x))))
        return nn.Dense(words)(nn.LayerNorm()(x))

    tokens = labels_below(words, batch, length + 1)
    return classifying(forward, tokens[:, :-1], tokens[:, 1:])


def neural_field(states: int, width: int) -> tuple[Any, Callable[[Any, Any], Any]]:
    network = equinox.nn.MLP(states, states, width, 2, jnp.tanh, key=jax.random.key(0))
    parameters, rest = equinox.partition(network, equinox.is_array)
    return parameters, lambda parameters, u: equinox.combine(parameters, rest)(u)


def rk4(batch: int = 32, steps: int = 20) -> Program:
    parameters, field = neural_field(2, 32)

    def loss(parameters: Any, first: Any, targets: Any) -> Any:
        f, h = jax.vmap(functools.partial(field, parameters)), 1 / steps

        def advance(u: Any, _: None) -> Any:
            a = f(u)
            b = f(u + h / 2 * a)
            c = f(u + h / 2 * b)
            u += h / 6 * (a + 2 * b + 2 * c + f(u + h * c))
            return u, u

        return jnp.mean((jax.lax.scan(advance, first, length=steps)[1] - targets) ** 2)

    return training(loss, parameters, normal(batch, 2), normal(steps, batch, 2))


def adaptive(solver: str, batch: int = 32, times: int = 10) -> Program:
    parameters, field = neural_field(2, 32)

    def solve(parameters: Any, first: Any) -> Any:
        return diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, u, parameters: field(parameters, u)),
            getattr(diffrax, solver)(),
            0.0,
            2.0,
            0.1,
            first,
            parameters,
            saveat=diffrax.SaveAt(ts=jnp.linspace(0, 2, times)),
            stepsize_controller=diffrax.PIDController(rtol=1e-3, atol=1e-6),
        ).ys

    def loss(parameters: Any, first: Any, targets: Any) -> Any:
        return jnp.mean((jax.vmap(solve, (None, 0))(parameters, first) - targets) ** 2)

    return training(loss, parameters, normal(batch, 2), normal(batch, times, 2))


def gaussian_process(points: int = 200) -> Program:
    def loss(parameters: Any, x: Any, y: Any) -> Any:
        scale, length, noise = jnp.exp(parameters)
        distances = (((x[:, None] - x[None]) / length) ** 2).sum(-1)
        factor = jnp.linalg.cholesky(scale * jnp.exp(-distances / 2) + noise * jnp.eye(len(x)))
        weights = jax.scipy.linalg.cho_solve((factor, True), y)
        return y @ weights / 2 + jnp.log(jnp.diag(factor)).sum()

    return training(loss, jnp.zeros(3), normal(points, 3), normal(points))


def nuts(rows: int = 200, features: int = 10) -> Program:
    """A step is one draw from the posterior of a logistic regression."""
    distributions = numpyro.distributions

    def model(x: Any, y: Any) -> None:
        weights = numpyro.sample("weights", distributions.Normal().expand([features]))
        bias = numpyro.sample("bias", distributions.Normal())
        numpyro.sample("y", distributions.Bernoulli(logits=x @ weights + bias), obs=y)

    data = normal(rows, features), labels_below(2, rows)
    kernel = numpyro.infer.NUTS(model, step_size=0.02, adapt_step_size=False)

    def step(state: Any) -> Any:
        draw = kernel.sample(state[0], state[1], {})
        return (draw, state[1]), draw.potential_energy

    return step, (kernel.init(jax.random.key(0), 0, None, data, {}), data)


PROGRAMS: dict[str, Callable[[], Program]] = {
    "tiny": lambda: perceptron(32, 8, 32, 32, 4),
    "mnist": lambda: perceptron(128, 784, 128, 10),
    "cnn": cnn,
    "transformer": transformer,
    "rk4": rk4,
    "tsit5": lambda: adaptive("Tsit5"),
    "nuts": nuts,
    "kvaerno5": lambda: adaptive("Kvaerno5"),
    "process": gaussian_process,
}
