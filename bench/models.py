"""The loss of each workload, written once for all systems."""

import functools
from collections.abc import Callable

from systems import Layer, System
from workloads import POOL, RK4_STEP, Array, Workload, times


def mlp(system: System, workload: Workload, layers: list[Layer], x: Array) -> Array:
    for layer in layers[:-1]:
        x = system.activate(workload.activation, system.dense(x, *layer))
    return system.dense(x, *layers[-1])


def rk4_step(field: Callable[[Array], Array], u: Array, step: float = RK4_STEP) -> Array:
    k1 = field(u)
    k2 = field(u + step / 2 * k1)
    k3 = field(u + step / 2 * k2)
    k4 = field(u + step * k3)
    return u + step / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


def rk4(system: System, workload: Workload, layers: list[Layer], u0: Array) -> Array:
    field = functools.partial(mlp, system, workload, layers)
    return system.iterate(functools.partial(rk4_step, field), u0, workload.batch)


def adaptive(system: System, workload: Workload, layers: list[Layer], u0: Array) -> Array:
    return system.solve(functools.partial(mlp, system, workload), layers, u0, times(workload))


def cnn(system: System, workload: Workload, layers: list[Layer], x: Array) -> Array:
    for layer in layers[:-1]:
        x = system.max_pool(system.activate(workload.activation, system.conv(x, *layer)), POOL)
    return system.dense(x.reshape(workload.batch, -1), *layers[-1])


def block(system: System, workload: Workload, layers: list[Layer], x: Array) -> Array:
    first_norm, to_heads, from_heads, second_norm = layers[:4]
    heads = system.dense(system.layer_norm(x, *first_norm), *to_heads)
    heads = heads.reshape(workload.batch, workload.length, 3 * workload.heads, -1)
    attended = system.causal_attention(*system.split(heads, 3, axis=2))
    x = x + system.dense(attended.reshape(x.shape), *from_heads)
    return x + mlp(system, workload, layers[4:], system.layer_norm(x, *second_norm))


def gpt(system: System, workload: Workload, layers: list[Layer], tokens: Array) -> Array:
    (table, positions), norm, head = layers[0], layers[-2], layers[-1]
    x = system.embed(table, tokens) + positions
    for first in range(1, len(layers) - 2, 6):
        x = block(system, workload, layers[first : first + 6], x)
    return system.dense(system.layer_norm(x, *norm), *head).reshape(-1, workload.widths[0])


def chain(system: System, a: Array, b: Array, y: Array) -> Array:
    wave = system.activate("tanh", a * b + 0.5)
    return ((wave * system.activate("sigmoid", b) - y) ** 2).sum()


MODELS = {"mlp": mlp, "rk4": rk4, "adaptive": adaptive, "cnn": cnn, "gpt": gpt}


def loss(system: System, workload: Workload, parameters: list[Array], *inputs: Array) -> Array:
    if workload.model == "chain":
        return chain(system, *inputs)
    x, targets = inputs
    layers = list(zip(parameters[::2], parameters[1::2], strict=True))
    predictions = MODELS[workload.model](system, workload, layers, x)
    if workload.loss == "mse":
        return system.mean_squared_error(predictions, targets)
    return system.cross_entropy(predictions, targets)
