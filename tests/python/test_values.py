"""What a user can rely on about values, and cases that other tensor compilers got wrong."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

import frit
from frit import nn

nan, inf = np.nan, np.inf


def floats(*numbers: float) -> Any:
    return np.array(numbers, np.float32)


def ints(*numbers: int) -> Any:
    return np.array(numbers, np.int32)


def slope(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return frit.grad(lambda x: function(x).sum())


def multiply_twice(x: Any) -> Any:
    a = 1
    for _ in range(2):
        a *= x
    return a


CASES: dict[str, tuple[Callable[[Any], Any], Any, Any]] = {
    "max of NaN": (frit.max, floats(nan, 1), nan),
    "relu of NaN": (nn.relu, floats(nan), [nan]),
    "argmax of NaN": (frit.argmax, floats(3, nan, 1, 5), 1),
    "softmax of huge logits": (lambda x: nn.softmax(x * 1.1), floats(1e10, 2e10, 3e10), [0, 0, 1]),
    "tanh at the extremes": (frit.tanh, floats(50, 1e-8), floats(1, 1e-8)),
    "softplus": (nn.softplus, floats(100, -200, inf), [100, 0, inf]),
    "slope of softplus": (slope(nn.softplus), floats(100, -200), [1, 0]),
    "sigmoid": (nn.sigmoid, floats(-200, 200, -inf, inf), [0, 1, 0, 1]),
    "slope of sigmoid": (slope(nn.sigmoid), floats(-200, 200), [0, 0]),
    "logsumexp": (nn.logsumexp, floats(1e30, 0, -inf), np.float32(1e30)),
    "slope of logsumexp": (slope(nn.logsumexp), floats(1e30, 0, -inf), [1, 0, 0]),
    "slope of softmax": (slope(lambda x: nn.softmax(x)[0]), floats(1e30, -1e30), [0, 0]),
    "slope of prod": (frit.grad(frit.prod), floats(0, 2, 3), [6, 0, 0]),
    "log of a square": (lambda a: frit.log(a * a), floats(-2), np.log(floats(4))),
    "least integer over -1": (lambda x: x[0] // x[1], ints(-(2**31), -1), -(2**31)),
    "negative remainder": (lambda x: x[0] % x[1], ints(-7, 3), 2),
    "division by zero": (lambda x: frit.stack([x[0] // x[1], x[0] % x[1]]), ints(5, 0), [0, 0]),
    "integers wrap": (lambda x: x + 1, ints(2**31 - 1), [-(2**31)]),
    "empty product": (lambda x: x @ x.T, np.zeros((4, 0), np.float32), np.zeros((4, 4))),
    "reversed view": (lambda x: 2 * frit.asarray(x), np.arange(4.0)[::-1], [6, 4, 2, 0]),
    "overlapping shift": (lambda x: x.at[1:].set(x[:-1]), floats(0, 1, 2, 3), [0, 0, 1, 2]),
    "duplicates add": (
        lambda i: frit.zeros(5).at[i].add([1, 2, 3, 4, 5]),
        ints(3, 0, 0, 4, 2),
        [5, 0, 5, 1, 4],
    ),
    "last duplicate wins": (lambda i: frit.zeros(2).at[i].set([1, 2, 3]), ints(0, -2, 0), [3, 0]),
    "loop of *=": (slope(multiply_twice), floats(0.5), [1]),
    "a third": (lambda x: x * (1 / 3), floats(7), floats(7) * np.float32(1 / 3)),
    "x * 0 is not 0": (lambda x: 1 / (x * 0), floats(nan, inf, -1, 1), [nan, nan, -inf, inf]),
    "x + 0 is not x": (lambda x: 1 / (x + 0), floats(-0.0), [inf]),
    "x - x is not 0": (lambda x: x - x, floats(inf), [nan]),
    "no reassociation": (lambda x: (x + 1e8) - 1e8, floats(1), [0]),
    "no fused multiply-add": (lambda x: x * x - (1 + 2**-11), floats(1 + 2**-12), [0]),
    "subnormals are kept": (lambda x: x * 2**-40, floats(2**-100), [2**-140]),
}


@pytest.mark.parametrize("name", CASES)
def test_at_once_as_an_argument_and_as_a_constant(name: str) -> None:
    function, x, expected = CASES[name]
    constant = frit.compile(lambda: function(frit.asarray(x)))
    for result in (function(frit.asarray(x)), frit.compile(function)(x), constant()):
        np.testing.assert_array_equal(np.asarray(result), expected)


def test_the_threads_float_state_is_left_alone() -> None:
    x = frit.ones(1 << 16)
    frit.compile(frit.exp)(x), frit.exp(x)
    assert np.float32(1e-30) * np.float32(1e-10) > 0


@pytest.mark.parametrize("threads", [1, 2])
def test_long_sums_stay_accurate(threads: int) -> None:
    before = frit.get_threads()
    frit.set_threads(threads)
    try:
        mean = frit.compile(frit.mean)(np.broadcast_to(np.float32(1), 2**25))
        columns = frit.compile(lambda x: x.sum(0))(np.full((2**20, 3), 0.1, np.float32))
    finally:
        frit.set_threads(before)
    assert mean == 1
    np.testing.assert_allclose(np.asarray(columns), 2**20 / 10, rtol=1e-5)


def test_more_than_two_billion_elements() -> None:
    count = 2**31 + 8
    ones = frit.compile(lambda x: frit.broadcast_to(x, (count // 8, 8)).reshape(-1)[count - 3 :])
    assert ones(frit.arange(8)).tolist() == [5, 6, 7]


def test_rank_eight() -> None:
    x = np.arange(256.0).reshape((2,) * 8)
    result = frit.compile(lambda x: (x.T + x).sum((1, 6)))(x)
    np.testing.assert_array_equal(np.asarray(result), (x.T + x).sum((1, 6)))


def test_host_numbers_are_weak() -> None:
    def dtypes(number: Any, whole: Any) -> list[Any]:
        small, wide = frit.ones(1, dtype=frit.int8), frit.ones(1, dtype=frit.float64)
        return [small + whole, small * number, wide * number, small / small, frit.full(1, number)]

    for results in (dtypes(0.1, 2), frit.compile(dtypes)(0.1, 2)):
        assert [x.dtype for x in results] == ["int8", "float64", "float64", "float64", "float32"]
        assert results[2].item() == 0.1
    with pytest.raises(OverflowError, match="300"):
        frit.ones(1, dtype=frit.uint8) + 300


def test_the_same_bits_on_every_run() -> None:
    x = np.random.default_rng(0).standard_normal((300, 300), np.float32)
    runs = [frit.compile(lambda x: frit.tanh(x @ x).sum(0)) for _ in range(2)]
    assert len({np.asarray(run(x)).tobytes() for run in runs * 3}) == 1


@pytest.mark.parametrize(
    "name, function",
    [
        ("index", lambda i: frit.ones(3)[i]),
        ("index_change", lambda i: frit.ones(3).at[i].add(1)),
        ("take", lambda i: frit.take(frit.ones(3), i)),
        ("cross_entropy", lambda i: nn.cross_entropy(frit.ones((1, 3)), i)),
    ],
)
def test_an_index_out_of_range_fails_the_call(name: str, function: Callable[[Any], Any]) -> None:
    for run in (function, frit.compile(function)):
        for index in (3, -4, 2**31 - 1, *([-1] if name == "cross_entropy" else [])):
            with pytest.raises(IndexError, match=name):
                run(ints(index))
        run(ints(2))


def test_dropout_masks_differ_within_and_between_steps() -> None:
    @frit.compile
    def step(key: Any) -> Any:
        key, first, second = frit.random.split(key, 3)
        return key, [nn.dropout(own, frit.ones(64), 0.5) for own in (first, second)]

    key, early = step(frit.random.key(0))
    assert len({tuple(mask.tolist()) for mask in early + step(key)[1]}) == 4
