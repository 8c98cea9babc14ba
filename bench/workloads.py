"""The workloads: their sizes, their starting data and the work that they cannot do without."""

import argparse
import dataclasses
import importlib
import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # NumPy's, frit's, JAX's or PyTorch's

RK4_STEP = 0.04
TAPS, POOL = 3, 2  # the sides of a convolution's filter and of a pool
EXPANSION = 4  # of the width, inside a transformer's block


@dataclass(frozen=True)
class Workload:
    """A step of training, but for the model "chain", which is only a sum over `batch` elements.

    mlp            `widths` go from the input to the output
    rk4, adaptive  the same network is the field of an ODE, and `batch` counts a trajectory's times
    cnn            `widths` are the channels and then the classes; `length` is an image's side
    gpt            `widths` are the vocabulary and the width; `length` is the context
    """

    model: str
    batch: int
    widths: tuple[int, ...] = ()
    activation: str = ""
    loss: str = ""
    length: int = 0
    depth: int = 0
    heads: int = 0
    dtype: str = "float32"

    @property
    def is_solve(self) -> bool:
        return self.model in ("rk4", "adaptive")

    @property
    def tables(self) -> int:
        """How many of the first parameters are embeddings."""
        return 2 if self.model == "gpt" else 0


WORKLOADS = {
    "mlp": Workload("mlp", 1000, (4, 100, 100, 100, 1), "relu", "mse"),
    "tiny": Workload("mlp", 32, (8, 32, 32, 1), "tanh", "mse"),
    "mnist": Workload("mlp", 128, (784, 128, 10), "relu", "cross_entropy"),
    "wide": Workload("mlp", 512, (1024, 1024, 1024, 10), "relu", "cross_entropy"),
    "chain": Workload("chain", 2**24),
    "rk4": Workload("rk4", 100, (2, 50, 2), "tanh", "mse"),
    "ode": Workload("adaptive", 8, (2, 2), "tanh", "mse"),
    "cnn": Workload("cnn", 64, (1, 16, 32, 10), "relu", "cross_entropy", length=28),
    "gpt": Workload("gpt", 16, (256, 128), "gelu", "cross_entropy", length=64, depth=2, heads=4),
}
ACTIVATIONS = ["relu", "tanh", "sigmoid", "silu", "softplus", "gelu"]
SIZES = ["batch", "widths", "activation", "loss", "length", "depth", "heads", "dtype"]


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def counts(text: str) -> tuple[int, ...]:
    return tuple(map(count, text.split(",")))


def add_size_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("other sizes, for each workload that has them")
    group.add_argument("--batch", type=count, help="for chain, elements; for an ODE, times")
    group.add_argument(
        "--widths",
        type=counts,
        metavar="A,B,...",
        help="from input to output; for cnn, channels then classes; for gpt, vocabulary and width",
    )
    group.add_argument("--activation", choices=ACTIVATIONS)
    group.add_argument("--loss", choices=["mse", "cross_entropy"])
    group.add_argument("--length", type=count, help="an image's side, or the context")
    group.add_argument("--depth", type=count, help="a transformer's blocks")
    group.add_argument("--heads", type=count)
    group.add_argument("--dtype", choices=["float32", "float64"])


def misfit(workload: Workload) -> str | None:
    widths = workload.widths
    if len(widths) == 1:
        return "it needs at least two widths"
    if workload.is_solve and (widths[0], widths[-1], workload.loss) != (2, 2, "mse"):
        return "its first and last widths are 2, and its loss is mse"
    if workload.model == "cnn" and workload.length < POOL ** (len(widths) - 2):
        return "the image is too small for so many pools"
    if workload.model == "gpt" and (len(widths) != 2 or widths[1] % workload.heads):
        return "it has two widths, and the heads divide the second"
    return None


def resized(name: str, parser: argparse.ArgumentParser, options: argparse.Namespace) -> Workload:
    """A named workload, with those of the options' sizes that it has."""
    usual = WORKLOADS[name]
    sizes = {size: getattr(options, size) for size in SIZES if getattr(usual, size)}
    workload = dataclasses.replace(usual, **{size: new for size, new in sizes.items() if new})
    if reason := misfit(workload):
        parser.error(f"{name} cannot have these sizes: {reason}")
    return workload


def random_bits(stream: int, shape: tuple[int, ...]) -> Array:
    """The same bits as in workload.c."""
    bits: Array = np.arange(math.prod(shape), dtype=np.uint32)
    bits += np.uint32((stream + 1) * 0x9E3779B9 % 2**32)
    bits = (bits ^ bits >> 16) * np.uint32(0x85EBCA6B)
    bits = (bits ^ bits >> 13) * np.uint32(0xC2B2AE35)
    return (bits >> 8).reshape(shape)


def uniform(stream: int, shape: tuple[int, ...], bound: float = 1) -> Array:
    return ((random_bits(stream, shape) * 2.0**-23 - 1) * bound).astype(np.float32)


def labels(stream: int, shape: tuple[int, ...], classes: int) -> Array:
    return (random_bits(stream, shape) % classes).astype(np.int32)


def times(workload: Workload) -> Array:
    if workload.model == "rk4":
        return RK4_STEP * np.arange(1, workload.batch + 1, dtype=workload.dtype)
    return np.linspace(0, 1, workload.batch, dtype=workload.dtype)


def weight_shapes(workload: Workload) -> list[tuple[int, ...]]:
    """Of each layer in order. One axis makes a norm, two a dense layer and four a convolution."""
    widths = workload.widths
    if workload.model == "cnn":
        side = workload.length // POOL ** (len(widths) - 2)
        filters = [(TAPS, TAPS, *channels) for channels in pairwise(widths[:-1])]
        return [*filters, (side * side * widths[-2], widths[-1])]
    if workload.model == "gpt":
        vocabulary, width = widths
        attention = [(width,), (width, 3 * width), (width, width)]
        mlp = [(width,), (width, EXPANSION * width), (EXPANSION * width, width)]
        return [*(attention + mlp) * workload.depth, (width,), (width, vocabulary)]
    return list(pairwise(widths))


def starting_parameters(workload: Workload) -> list[Array]:
    """Any tables, and then each layer's weights and bias."""
    parameters: list[Array] = []
    if workload.tables:
        for rows in workload.widths[0], workload.length:
            parameters.append(uniform(2 + len(parameters), (rows, workload.widths[1])))
    for shape in weight_shapes(workload):
        stream, bound = 2 + len(parameters), (3 / math.prod(shape[:-1])) ** 0.5
        weights = uniform(stream, shape, bound) if len(shape) > 1 else np.ones(shape, np.float32)
        parameters += [weights, uniform(stream + 1, shape[-1:], 0.1)]
    return parameters


def spiral(ts: Array) -> list[Array]:
    """A first state, and targets that a field can fit. So training settles, and an adaptive solver
    has as much to do in a system that has trained for longer."""
    targets = np.exp(-0.1 * ts)[:, None] * np.stack([np.cos(2 * ts), np.sin(2 * ts)], axis=1)
    return [np.array([1, 0], np.float32), targets]


def starting_inputs(workload: Workload) -> list[Array]:
    batch, widths, length = workload.batch, workload.widths, workload.length
    if workload.model == "chain":
        return [uniform(stream, (batch,)) for stream in range(3)]
    if workload.is_solve:
        return spiral(times(workload))
    if workload.model == "gpt":
        x = labels(0, (batch, length), widths[0])
    else:
        x = uniform(0, (batch, length, length, widths[0]) if length else (batch, widths[0]))
    rows, outputs = x.size if workload.model == "gpt" else batch, weight_shapes(workload)[-1][-1]
    if workload.loss == "mse":
        return [x, uniform(1, (rows, outputs))]
    return [x, labels(1, (rows,), outputs)]


def with_dtype(arrays: list[Array], dtype: str) -> list[Array]:
    if dtype == "bfloat16":
        importlib.import_module("ml_dtypes")  # which teaches NumPy the name
    return [x.astype(dtype, copy=False) if x.dtype.kind == "f" else x for x in arrays]


def starting_data(workload: Workload) -> tuple[list[Array], list[Array]]:
    """The parameters and the inputs."""
    parameters, inputs = starting_parameters(workload), starting_inputs(workload)
    return with_dtype(parameters, workload.dtype), with_dtype(inputs, workload.dtype)


def least_flops(workload: Workload) -> float:
    """Of the products. A layer has three, but one whose input is data needs no gradient for it."""
    batch, length, shapes = workload.batch, workload.length, weight_shapes(workload)
    if workload.model == "gpt":
        weights = sum(math.prod(shape) for shape in shapes if len(shape) > 1)
        attention = workload.depth * 2 * length * workload.widths[1]
        return 3 * 2 * batch * length * (weights + attention)
    flops = 0
    for layer, shape in enumerate(shapes):
        points = (length // POOL**layer) ** 2 if len(shape) > 2 else 1
        flops += (3 if layer else 2) * 2 * batch * points * math.prod(shape)
    return flops


def least_bytes(workload: Workload) -> float:
    """That the chain reads. The others are bound by their products."""
    size = np.dtype(workload.dtype).itemsize
    return 3 * size * workload.batch if workload.model == "chain" else 0
