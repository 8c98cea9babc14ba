"""Comparing frit with NumPy on cases that Hypothesis draws, at once and compiled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import frit

FLOATS = ["float32", "float64"]
INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
NUMBERS = FLOATS + INTEGERS
DTYPES = [*NUMBERS, "bool"]

Draw = st.DrawFn


@dataclass
class Case:
    """`function(xp, *arrays)` for a namespace `xp`. By default, NumPy's result is expected."""

    function: Callable[..., Any]
    arrays: Sequence[Any]
    label: Any = None
    expected: Any = None


def call(name: str, *args: Any, **kwargs: Any) -> Case:
    """The case `xp.name(*args, **kwargs)`. NumPy arrays among `args`, or listed there, vary."""
    leaves, structure = frit.tree.flatten(args)

    def function(xp: Any, *arrays: Any) -> Any:
        supply = iter(arrays)
        given = [next(supply) if isinstance(leaf, np.ndarray) else leaf for leaf in leaves]
        for part in name.split("."):
            xp = getattr(xp, part)
        return xp(*frit.tree.unflatten(structure, given), **kwargs)

    arrays = [leaf for leaf in leaves if isinstance(leaf, np.ndarray)]
    return Case(function, arrays, (name, args, kwargs))


def special_values(dtype: np.dtype[Any]) -> list[Any]:
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0.0, 0.5, 1, 1.5, 2, 2.5, 1e-8, 90, 1e10, info.max, info.smallest_normal, np.inf]
        return [*sizes, *(-size for size in sizes), np.nan]
    if dtype.kind == "b":
        return [False, True]
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return [0, 1, 2, 7, high - 1, high, *([low, -1, -3] if low else [])]


def elements(seed: int, dtype: Any, shape: tuple[int, ...], special: float = 0) -> Any:
    """Small numbers whose sums are exact, and a share of special values."""
    dtype = np.dtype(dtype)
    random = np.random.default_rng(seed)
    numbers = random.integers(
        0 if dtype.kind in "ub" else -9, 2 if dtype.kind == "b" else 10, shape
    )
    plain = np.asarray(numbers / 4 if dtype.kind == "f" else numbers).astype(dtype)
    rare = random.choice(np.array(special_values(dtype), dtype), shape)
    return np.where(random.random(shape) < special, rare, plain)


def shapes(min_dims: int = 0, max_dims: int = 3, min_side: int = 0) -> Any:
    """Mostly without an empty axis."""
    sides = st.sampled_from([side for side in (3, 2, 1, 4, 2, 3, 9, 1, 0) if side >= min_side])
    return st.lists(sides, min_size=min_dims, max_size=max_dims).map(tuple)


def array(
    draw: Draw, shape: Any = None, dtypes: Sequence[Any] = DTYPES, special: float = 0.2
) -> Any:
    """Draws an array. `shape` is one, or a strategy for one."""
    extents = shape if isinstance(shape, tuple) else draw(shapes() if shape is None else shape)
    return elements(draw(st.integers(0, 999)), draw(st.sampled_from(dtypes)), extents, special)


def axis_of(draw: Draw, rank: int) -> int:
    return draw(st.integers(-rank, rank - 1))


def axes_of(draw: Draw, rank: int) -> Any:
    choices = [npst.valid_tuple_axes(rank), st.none()]
    return draw(st.one_of([st.integers(-rank, rank - 1), *choices] if rank else choices))


def assert_same(actual: Any, expected: Any, ulps: float = 0, label: Any = None) -> None:
    """Types, shapes and values agree; and with no tolerance, so do the signs of zeros."""
    if isinstance(expected, tuple | list):
        assert len(actual) == len(expected), label
        for one, other in zip(actual, expected, strict=True):
            assert_same(one, other, ulps, label)
        return
    assert isinstance(actual, frit.Array), label
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), label
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, err_msg=str(label))
        return
    info = np.finfo(expected.dtype)
    floor = ulps * info.smallest_subnormal
    close = np.isclose(actual, expected, ulps * info.eps, floor, equal_nan=True)
    if not ulps:
        close &= (np.signbit(actual) == np.signbit(expected)) | np.isnan(expected)
    assert close.all(), f"{label}: {actual[~close]}, not {expected[~close]}"


def numpy_result(case: Case) -> Any:
    if case.expected is not None:
        return case.expected
    with np.errstate(all="ignore"):
        return case.function(
            np, *(np.copy(x) if isinstance(x, np.ndarray) else x for x in case.arrays)
        )


def check_eager(case: Case, xp: ModuleType, ulps: float = 0) -> None:
    arrays = [frit.asarray(x) if isinstance(x, np.ndarray) else x for x in case.arrays]
    assert_same(case.function(xp, *arrays), numpy_result(case), ulps, case.label)


def check_compiled(cases: Sequence[Case], xp: ModuleType, ulps: float = 0) -> None:
    """One program computes all the cases."""

    @frit.compile
    def together(arrays: list[Any]) -> list[Any]:
        return [case.function(xp, *own) for case, own in zip(cases, arrays, strict=True)]

    for case, result in zip(cases, together([list(case.arrays) for case in cases]), strict=True):
        assert_same(result, numpy_result(case), ulps, case.label)


def check(
    make: Callable[[Draw], Case],
    *,
    ulps: float = 0,
    examples: int = 25,
    compiled: int = 4,
    namespaces: Sequence[ModuleType] = (frit, np),
) -> None:
    """Runs each case at once in each namespace, and the largest few compiled in the last."""
    seen: list[Case] = []

    @settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.composite(lambda draw: make(draw))())
    def run(case: Case) -> None:
        for xp in namespaces:
            check_eager(case, xp, ulps)
        seen.append(case)

    run()
    seen.sort(key=lambda case: sum(np.size(x) for x in case.arrays))
    check_compiled(seen[-compiled:], namespaces[-1], ulps)
