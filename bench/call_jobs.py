"""The workloads that train nothing: many small things at once, thin products, published models and
eager ops. Each is one call, in the form that a user would write."""

import functools
import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import systems
from models import rk4_step
from systems import Runner, repeating
from systems.functional import Functional
from workloads import EXPANSION, Array, labels, uniform

SIGMA, RHO, BETA = 10, 28, 8 / 3  # Lorenz's
LORENZ_STEP, LORENZ_STEPS = 0.005, 200
SOFTENING = 0.01
BLOCKS = 6
FEATURES, LEAPFROG_STEP, LEAPFROG_STEPS = 25, 0.01, 64

MODELS = Path(__file__).resolve().parent.parent / "build" / "models"


def functional(name: str) -> Functional:
    system = systems.load(name, "cpu")
    assert isinstance(system, Functional)
    return system


def by_hand(kernel: str, x: Array) -> Runner:
    """numba's kernels take and give one array for each coordinate."""
    function = getattr(importlib.import_module("systems.numba"), kernel)
    return repeating(function, [x.T.copy()], np.transpose)


def ensemble(name: str, members: int) -> Runner:
    starts = 1 + uniform(0, (members, 3), 0.5)
    if name == "numba":
        return by_hand("ensemble", starts)
    system = functional(name)

    def lorenz(u: Array) -> Array:
        x, y, z = u
        return system.stack([SIGMA * (y - x), x * (RHO - z) - y, x * y - BETA * z])

    def solve(u0: Array) -> Array:
        return system.advance(lambda u: rk4_step(lorenz, u, LORENZ_STEP), u0, LORENZ_STEPS)

    return system.repeat(system.vmap(solve), [starts])


def nbody(name: str, bodies: int) -> Runner:
    def forces(x: Array) -> Array:
        d = x[:, None] - x[None]
        return (d * ((d * d).sum(-1, keepdims=True) + SOFTENING) ** -1.5).sum(1)

    x = uniform(0, (bodies, 3))
    return by_hand("nbody", x) if name == "numba" else functional(name).repeat(forces, [x])


def decode(name: str, width: int) -> Runner:
    system, hidden = functional(name), EXPANSION * width

    def forward(x: Array, *weights: Array) -> Array:
        for first in range(0, len(weights), 4):
            up, up_bias, down, down_bias = weights[first : first + 4]
            x = x + system.activate("gelu", x @ up + up_bias) @ down + down_bias
        return x

    shapes = [(width, hidden), (hidden,), (hidden, width), (width,)] * BLOCKS
    weights = [uniform(1 + i, shape, shape[0] ** -0.5) for i, shape in enumerate(shapes)]
    return system.repeat(forward, [uniform(0, (1, width)), *weights])


def hmc(name: str, rows: int) -> Runner:
    system = functional(name)

    def trajectory(position: Array, momentum: Array, x: Array, y: Array) -> Array:
        @system.grad
        def slope(w: Array) -> Array:
            logits = x @ w
            return (system.activate("softplus", logits) - y * logits).sum() + (w * w).sum() / 2

        def leapfrog(state: tuple[Array, ...]) -> tuple[Array, ...]:
            position, momentum, force = state
            momentum = momentum - LEAPFROG_STEP / 2 * force
            position = position + LEAPFROG_STEP * momentum
            force = slope(position)
            return position, momentum - LEAPFROG_STEP / 2 * force, force

        start = position, momentum, slope(position)
        return system.stack(system.advance(leapfrog, start, LEAPFROG_STEPS)[:2])

    data = [uniform(2, (rows, FEATURES)), labels(3, (rows,), 2).astype(np.float32)]
    return system.repeat(trajectory, [uniform(0, (FEATURES,), 0.1), uniform(1, (FEATURES,)), *data])


def eager(name: str, elements: int) -> Runner:
    xp = importlib.import_module(name)
    x = xp.asarray(uniform(0, (elements,)))
    return repeating(lambda x: xp.sum(xp.tanh(x * 2 + 1)), [x], np.asarray)


def run_onnx(name: str, model: str, inputs: dict[str, Array], dims: dict[str, int]) -> Runner:
    """`dims` has the sizes of the model's dynamic dimensions."""
    runner: Runner = importlib.import_module(f"systems.{name}").run_onnx(
        MODELS / f"{model}.onnx", inputs, dims
    )
    return runner


def minilm(batch: int, name: str, length: int) -> Runner:
    tokens = labels(0, (batch, length), 30_000).astype(np.int64)
    inputs = {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "token_type_ids": np.zeros_like(tokens),
    }
    return run_onnx(name, "minilm", inputs, {"batch_size": batch, "sequence_length": length})


def resnet18(name: str, side: int) -> Runner:
    return run_onnx(name, "resnet18", {"image": uniform(0, (1, 3, side, side))}, {"side": side})


@dataclass(frozen=True)
class Job:
    workload: str
    start: Callable[[str, int], Runner]  # of a system's name and the size
    size: int
    peers: tuple[str, ...]
    must: float  # the speed-up over the fastest peer that frit must reach
    goal: float | None = None
    is_published: bool = False  # its model is a file in MODELS, and its memory is measured


def published(workload: str, start: Callable[[str, int], Runner], size: int) -> Job:
    return Job(workload, start, size, ("onnxruntime",), 1.1, 1.4, is_published=True)


JOBS = {
    "ensemble": Job("ensemble", ensemble, 10_000, ("numba", "jax"), 0.7, 1.1),
    "nbody": Job("nbody", nbody, 2000, ("numba", "jax"), 0.7, 1),
    "decode": Job("decode", decode, 512, ("jax",), 1.2),
    "hmc": Job("hmc", hmc, 1000, ("jax",), 1.5, 3),
    "minilm, one short": published("minilm", functools.partial(minilm, 1), 16),
    "minilm, eight long": published("minilm", functools.partial(minilm, 8), 128),
    "resnet18": published("resnet18", resnet18, 224),
    "eager, small": Job("eager", eager, 100, ("numpy",), 0.5, 1),
    "eager, medium": Job("eager", eager, 10_000, ("numpy",), 0.5, 1),
    "eager, large": Job("eager", eager, 200_000, ("numpy",), 0.5, 1),
}
