"""A network of dense layers, and its training, for the Python examples."""

import itertools
import time
from collections.abc import Callable
from typing import Any

from tqdm import trange

import frit

Layers = list[dict[str, frit.Array]]
Activation = Callable[[frit.Array], frit.Array]
Measure = Callable[[Layers, frit.Array, frit.Array], frit.Array]  # of inputs and targets


def new_layers(key: frit.Array, widths: list[int]) -> Layers:
    keys = frit.random.split(key, len(widths) - 1)
    return [
        {"w": frit.random.normal(own, (m, n)) * (2 / m) ** 0.5, "b": frit.zeros(n)}
        for own, (m, n) in zip(keys, itertools.pairwise(widths), strict=True)
    ]


def apply(layers: Layers, x: frit.Array, activation: Activation = frit.nn.relu) -> frit.Array:
    for layer in layers[:-1]:
        x = activation(x @ layer["w"] + layer["b"])
    return x @ layers[-1]["w"] + layers[-1]["b"]


def training_step(loss: Measure, optimizer: frit.optim.GradientTransformation) -> Any:
    """The compiled step. It picks its own batch out of the data, and adds to a running total."""

    @frit.compile(donate_argnames=("layers", "state", "total"))
    def step(layers: Layers, state: Any, total: frit.Array, data: Any, rows: Any) -> Any:
        inputs, targets = data
        value, grads = frit.value_and_grad(loss)(layers, inputs[rows], targets[rows])
        updates, state = optimizer.update(grads, state, layers)
        return frit.optim.apply_updates(layers, updates), state, total + value

    return step


def validation_step(*measures: Measure) -> Any:
    """The compiled step. It adds each measure of a batch to a total that stays on the device."""

    @frit.compile(donate_argnames="totals")
    def step(layers: Layers, totals: frit.Array, data: Any, rows: Any) -> frit.Array:
        inputs, targets = data
        return totals + frit.stack([f(layers, inputs[rows], targets[rows]) for f in measures])

    return step


def fit(
    loss: Callable[[Any, frit.Array], frit.Array], weights: Any, rate: float, steps: int
) -> Any:
    """Minimises `loss(weights, key)` by Adam, with a fresh key for each step and a falling rate."""

    @frit.compile(donate_argnames=("weights", "state"))
    def step(weights: Any, state: Any, number: int) -> Any:
        value, grads = frit.value_and_grad(loss)(weights, frit.random.key(number))
        updates, state = frit.optim.adam(rate * (1 - number / steps)).update(grads, state)
        return frit.optim.apply_updates(weights, updates), state, value

    state = frit.optim.adam(rate).init(weights)
    start = time.perf_counter()
    for number in (progress := trange(1, steps + 1, unit="step")):
        weights, state, value = step(weights, state, number)
        if number % 100 == 0:
            progress.set_postfix_str(f"loss {value:.2e}", refresh=False)
    print(f"{steps} steps in {time.perf_counter() - start:.2f} s, {step.stats().compiles} compile")
    return weights
