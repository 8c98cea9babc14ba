"""frit.nn, frit.optim and frit.random, against formulas in NumPy and values from JAX."""

import math
from typing import Any

import numpy as np
import oracle
import pytest
from oracle import Case

import frit
from frit import nn, optim, random


def test_activations_and_losses() -> None:
    x, labels = oracle.elements(0, "float64", (3, 4)), np.array([0, 3, 1])
    p = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)
    formulas = [
        (nn.relu, np.maximum(x, 0)),
        (nn.sigmoid, 1 / (1 + np.exp(-x))),
        (nn.softplus, np.logaddexp(x, 0)),
        (nn.silu, x / (1 + np.exp(-x))),
        (nn.gelu, x * (1 + np.tanh(inner)) / 2),
        (lambda x: nn.gelu(x, False), x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2),
        (nn.softmax, p),
        (lambda x: nn.log_softmax(x.T, axis=0), np.log(p).T),
        (nn.logsumexp, np.log(np.exp(x).sum())),
        (lambda x: nn.logsumexp(x, 0, keepdims=True), np.log(np.exp(x).sum(0, keepdims=True))),
        (lambda x: nn.cross_entropy(x, labels), -np.log(p[range(3), labels]).mean()),
        (lambda x: nn.mean_squared_error(x, p), np.mean((x - p) ** 2)),
        (lambda x: nn.one_hot(labels, 4), np.eye(4, dtype=np.float32)[labels]),
    ]
    cases = [Case(lambda xp, x, f=f: f(x), [x], i, y) for i, (f, y) in enumerate(formulas)]
    for case in cases:
        oracle.check_eager(case, frit, ulps=200)
    oracle.check_compiled(cases, frit, ulps=200)


def by_formula(name: str, x: Any, steps: int) -> Any:
    """Descends sum(x ** 2), at a rate of 0.1."""
    m = v = 0
    for t in range(1, steps + 1):
        g = 2 * x
        if name == "adam":
            m, v = 0.8 * m + 0.2 * g, 0.999 * v + 0.001 * g * g
            x = x - 0.1 * (m / (1 - 0.8**t)) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
        else:
            m = (0.5 if name == "momentum" else 0) * m + g
            x = x - 0.1 * m
    return x


OPTIMIZERS = {
    "sgd": optim.sgd,
    "momentum": lambda rate: optim.sgd(rate, momentum=0.5),
    "adam": lambda rate: optim.adam(rate, b1=0.8),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizers(name: str) -> None:
    def step(params: Any, state: Any, rate: float) -> Any:
        grads = frit.tree.map(lambda x: 2 * x, dict(reversed(params.items())))
        updates, state = OPTIMIZERS[name](rate).update(grads, state, params)
        return optim.apply_updates(params, updates), state

    start = {"w": [np.array([[1.0, -2]]), None], "b": (np.array([3, 0.5], np.float32),)}
    compiled = frit.compile(step)
    for run in (step, compiled):
        params, state = start, OPTIMIZERS[name](0.1).init(start)
        for _ in range(3):
            params, state = run(params, state, 0.1)
        expected = [by_formula(name, x, 3) for x in frit.tree.leaves(start)]
        oracle.assert_same(frit.tree.leaves(params), expected, ulps=32)
    assert compiled.stats().compiles == 1


def test_optimizers_refuse_what_does_not_match() -> None:
    adam = optim.adam(0.1)
    state = adam.init({"w": frit.ones(2)})
    with pytest.raises(ValueError, match="trees differ"):
        adam.update({"v": frit.ones(2)}, state)
    with pytest.raises(ValueError, match=r"adam.*float32\[3\]"):
        adam.update({"w": frit.ones(3)}, state)
    with pytest.raises(TypeError, match="floats"):
        adam.update({"w": frit.arange(2)}, state)


def test_random_numbers_are_those_of_jax() -> None:
    def draws(seed: int) -> list[Any]:
        key = random.key(seed)
        return [
            random.split(key),
            random.split(key, (2, 1)),
            random.fold_in(key, 7),
            random.bits(key, (2,)),
            random.bernoulli(key, 0.6, (4,)),
            random.uniform(key, (2,), minval=1, maxval=3),
            random.normal(key, (2,)),
        ]

    expected = [
        [[1832780943, 270669613], [64467757, 2916123636]],
        [[[1832780943, 270669613]], [[64467757, 2916123636]]],
        [2547012911, 1371500959],
        [2098992034, 2919706841],
        [True, False, False, True],
        [1.977419137954712, 2.3595943450927734],
        [-0.02830461598932743, 0.4671318531036377],
    ]
    for results in (draws(42), frit.compile(draws)(42)):
        for result, numbers in zip(results, expected, strict=True):
            oracle.assert_same(result, np.array(numbers, result.dtype), ulps=8)


def test_distributions() -> None:
    key = random.PRNGKey(1)
    dice = np.asarray(random.randint(key, 6000, 1, 7))
    assert np.bincount(dice)[0] == 0 and abs(np.bincount(dice)[1:] - 1000).max() < 120
    assert random.bernoulli(key, [0.0, 1.0]).tolist() == [False, True]
    kept = nn.dropout(key, frit.ones(6000), 0.75)
    assert set(kept.tolist()) == {0, 4} and abs(kept.mean() - 1) < 0.1
