"""Each math function is within 4 ULP wherever its inputs and its result are normal."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

import frit

POINTS = 20_000
UNARY = """acos acosh asin asinh atan atanh cos cosh erf exp expm1 log log10 log1p log2
    reciprocal sin sinh sqrt tan tanh sigmoid softplus""".split()
BINARY = ["atan2", "hypot", "pow"]
REFERENCES: dict[str, Callable[..., Any]] = {
    "erf": lambda x: np.array([math.erf(number) for number in x.astype(float)]),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softplus": lambda x: np.maximum(x, 0) + np.log1p(np.exp(-abs(x))),
}


def sweep(random: np.random.Generator, dtype: str) -> Any:
    """Every binade, the ranges where results are finite, and the places where they cancel."""
    bits = random.integers(0, 256, POINTS * np.dtype(dtype).itemsize, np.uint8).view(dtype)
    spread = [random.uniform(-reach, reach, POINTS) for reach in (1, 10, 100, 750)]
    small = random.choice([-1, 1], POINTS) * 2 ** random.uniform(-30, 0, POINTS)
    turns = random.integers(1, 10_000, POINTS) * (np.pi / 2)
    return np.concatenate([bits, *spread, small, 1 + small, small - 1, turns], dtype=dtype)


def worst_error(actual: Any, exact: Any, inputs: list[Any]) -> tuple[float, list[float]]:
    info = np.finfo(actual.dtype)
    normal = np.all(
        [(abs(x) >= info.smallest_normal) & (abs(x) < info.max) for x in (exact, *inputs)], 0
    )
    assert normal.sum() > POINTS
    unit = np.ldexp(np.longdouble(info.eps), np.frexp(exact)[1] - 1)
    errors = np.where(normal, np.nan_to_num(abs(actual - exact) / unit, nan=np.inf), 0)
    return float(errors.max()), [float(x[errors.argmax()]) for x in inputs]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", UNARY + BINARY)
def test_error_in_ulp(name: str, dtype: str) -> None:
    random = np.random.default_rng(0)
    function = getattr(frit, name, None) or getattr(frit.nn, name)
    with np.errstate(all="ignore"):
        inputs = [random.permutation(sweep(random, dtype)) for _ in range(1 + (name in BINARY))]
        wider = np.float64 if dtype == "float32" else np.longdouble
        exact = (REFERENCES.get(name) or getattr(np, name))(*(x.astype(wider) for x in inputs))
        for run in (function, frit.compile(function)):
            error, where = worst_error(np.asarray(run(*inputs)), exact, inputs)
            assert error <= 4, f"{error} ULP at {where}"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_logaddexp_of_probabilities_that_nearly_sum_to_one(dtype: str) -> None:
    random = np.random.default_rng(0)
    share = 2 ** random.uniform(-30, 0, POINTS)
    excess = random.choice([-1, 1], POINTS) * 2 ** random.uniform(-30, 0, POINTS)
    a, b = (np.log(share) + excess).astype(dtype), (np.log1p(-share) + excess).astype(dtype)
    exact = np.logaddexp(a.astype(np.longdouble), b.astype(np.longdouble))
    allowed = np.maximum(4 * np.spacing(abs(exact).astype(dtype)), 5e-16)
    for run in (frit.logaddexp, frit.compile(frit.logaddexp)):
        assert np.all(abs(np.asarray(run(a, b)) - exact) <= allowed)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["sin", "pow"])
def test_long_arrays_are_as_accurate(name: str, dtype: str) -> None:
    """They take several vectors at a time."""
    random = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        inputs = [random.choice(sweep(random, dtype), 200_003) for _ in range(1 + (name in BINARY))]
        exact = getattr(np, name)(*(x.astype(np.longdouble) for x in inputs))
        actual = np.asarray(frit.compile(getattr(frit, name))(*inputs))
        error, where = worst_error(actual, exact, inputs)
    assert error <= 4, f"{error} ULP at {where}"


EXPONENTS = [-100, -12, -3, -2.5, -1.5, -0.5, 1.5, 5, 6, 7, 20.5]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_short_powers_and_their_slopes(dtype: str) -> None:
    def powers(x: Any) -> list[Any]:
        return [(x**y, frit.grad(lambda x, y=y: (x**y).sum())(x)) for y in EXPONENTS]

    with np.errstate(all="ignore"):
        x = np.append(
            np.array([0, -0.0, np.inf, -np.inf], dtype), sweep(np.random.default_rng(0), dtype)
        )
        wide = x.astype(np.float64 if dtype == "float32" else np.longdouble)
        for y, results in zip(EXPONENTS, frit.compile(powers)(x), strict=True):
            power, slope = map(np.asarray, results)
            # NumPy has special values of its own for an exponent that is a scalar 0.5.
            exact, lower = (wide ** np.full_like(wide, each) for each in (y, y - 1))
            assert worst_error(power, exact, [x])[0] <= 3.6, y
            assert worst_error(slope / y, lower, [x, y * lower])[0] <= 5.6, y  # two more roundings
            assert power[:4].tobytes() == exact[:4].astype(dtype).tobytes(), y
            assert np.array_equal(slope[:4], y * lower[:4]), y
            assert np.array_equal(np.isnan(power), np.isnan(exact)), y


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("target", ["cpu", "cuda:sm_90"])
def test_a_short_power_takes_at_most_a_root_and_a_division(target: str, dtype: str) -> None:
    for y in 6, -1.5, -13:
        slope = frit.compile(frit.vmap(frit.grad(lambda x, y=y: x**y)))
        words = slope.explain(np.ones(1, dtype), target=target).view("loops").split()
        assert not {"pow", "bitcast"} & set(words)
        assert (words.count("sqrt"), words.count("div")) == (y % 1 != 0, y < 0)
