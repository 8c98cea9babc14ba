"""A network of dense layers with ReLU between them, and its training, for the Python examples."""

import itertools
from collections.abc import Callable
from typing import Any

import frit

Layers = list[dict[str, frit.Array]]
Measure = Callable[[Layers, frit.Array, frit.Array], frit.Array]  # of inputs and targets


def new_layers(key: frit.Array, widths: list[int]) -> Layers:
    keys = frit.random.split(key, len(widths) - 1)
    return [
        {"w": frit.random.normal(own, (m, n)) * (2 / m) ** 0.5, "b": frit.zeros(n)}
        for own, (m, n) in zip(keys, itertools.pairwise(widths), strict=True)
    ]


def apply(layers: Layers, x: frit.Array) -> frit.Array:
    for layer in layers[:-1]:
        x = frit.nn.relu(x @ layer["w"] + layer["b"])
    return x @ layers[-1]["w"] + layers[-1]["b"]


def training_step(loss: Measure, optimizer: frit.optim.GradientTransformation) -> Any:
    """The compiled step. It picks its own batch out of the data, and adds to a running total."""

    @frit.compile(donate_argnames=("layers", "state", "total"))
    def step(layers: Layers, state: Any, total: frit.Array, data: Any, rows: Any) -> Any:
        inputs, targets = data
        value, grads = frit.value_and_grad(loss)(layers, inputs[rows], targets[rows])
        updates, state = optimizer.update(grads, state)
        return frit.optim.apply_updates(layers, updates), state, total + value

    return step


def validation_step(*measures: Measure) -> Any:
    """The compiled step. It adds each measure of a batch to a total that stays on the device."""

    @frit.compile(donate_argnames="totals")
    def step(layers: Layers, totals: frit.Array, data: Any, rows: Any) -> frit.Array:
        inputs, targets = data
        return totals + frit.stack([f(layers, inputs[rows], targets[rows]) for f in measures])

    return step
