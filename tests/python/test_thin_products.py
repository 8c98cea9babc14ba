"""Products with a vector, and other reductions of thin arrays: values against NumPy, and the loops
that they get. The elements are small whole numbers, so that sums are exact in any order."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import frit

RANDOM = np.random.default_rng(0)
TARGETS = {"cpu:x86-64-v3": 8, "cpu:x86-64-v4": 16, "cpu:aarch64": 4}  # with their lanes


def whole(*shape, dtype="float32"):
    return RANDOM.integers(-3, 4, shape).astype(dtype)


def loops(f, *args, target="cpu:x86-64-v3"):
    return frit.compile(f).explain(*args, target=target).view("loops")


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
@pytest.mark.parametrize(
    "shape",
    [(1501, 3), (1501, 12), (1003, 25), (777, 33), (301, 100), (25, 1100), (2100, 301), (70, 4200)],
)
def test_products_on_either_side(shape, dtype):
    x = whole(*shape, dtype=dtype)
    v, w = (whole(length, dtype=dtype) for length in shape)

    def products(x, v, w):
        return x @ w + v, (v @ x) * w, x.T @ (v + 1), (w - 1) @ x.T

    for got, wanted in zip(frit.compile(products)(x, v, w), products(x, v, w), strict=True):
        assert_array_equal(got, wanted)


@pytest.mark.parametrize("axis", [0, 1, (0, 2), (1, 2)])
@pytest.mark.parametrize("shape", [(301, 21, 1), (4099, 1, 3), (130, 35, 37)])
def test_other_reductions_keep_their_special_values(shape, axis):
    x = whole(*shape) - 4
    x[7, 0, 0], x[11, 0, 0] = np.nan, -np.inf

    def totals(x):
        return x.max(axis), x.min(axis), (x * 0).sum(axis), (x < -1).all(axis)

    with np.errstate(invalid="ignore"):
        for got, wanted in zip(frit.compile(totals)(x), totals(x), strict=True):
            assert_array_equal(got, wanted)


def dear(xp, x):
    return xp.tanh(xp.sin(xp.exp(xp.tanh(x / 16))))


@pytest.mark.parametrize("product", [lambda x, w: x @ w, lambda x, w: w @ x.T.reshape(99, -1)])
def test_a_dear_epilogue(product):
    x, w = whole(1003, 99), whole(99)
    got = frit.compile(lambda x, w: dear(frit, product(x, w)))(x, w)
    assert_allclose(got, dear(np, product(x, w)), rtol=1e-5)


@pytest.mark.parametrize("target", TARGETS)
def test_the_epilogue_of_folded_rows_runs_in_vectors(target):
    code = loops(lambda x, w: frit.tanh(x @ w), whole(1024, 100), whole(100), target=target)
    assert set(re.findall(r"(\w+) div", code)) == {f"float32x{TARGETS[target]}"}
    assert " fold" not in code


def test_short_rows_share_vectors_in_a_sum_down_them():
    assert "float32x24 load" in loops(lambda v, x: v @ x, whole(4096), whole(4096, 3))


def descend(xp, x, w):
    return w - 1e-4 * (x.T @ xp.tanh(x @ w))


@pytest.mark.parametrize(
    ("columns", "steps", "copies"), [(25, 20, 1), (25, 3, 0), (100, 20, 0)], ids=str
)
def test_a_loop_reads_one_layout_of_its_matrix(columns, steps, copies):
    x, w = whole(1000, columns), whole(columns) / 8
    f = frit.compile(lambda x, w: frit.fori_loop(0, steps, lambda _, w: descend(frit, x, w), w))
    assert f.explain(x, w).peak_bytes // x.nbytes == 1 + copies
    got = f(x, w)
    for _ in range(steps):
        w = descend(np, x, w)
    assert_allclose(got, w, atol=1e-5)


def test_a_matrix_is_transposed_once_for_nested_loops_and_inside_a_branch():
    x, w = whole(200, 10), whole(10) / 8

    def rounds(x, w):
        def inner(_, w):
            return frit.fori_loop(0, 5, lambda _, w: descend(frit, x, w), w)

        return frit.fori_loop(0, 4, inner, w)

    def f(x, w, again):
        return frit.cond(again, lambda w: rounds(x, w), lambda w: w, rounds(x, w))

    compiled = frit.compile(f)
    got = compiled(x, w, np.array(True))
    for _ in range(40):
        w = descend(np, x, w)
    assert_allclose(got, w, atol=1e-5)
    assert str(compiled.explain(x, w, np.array(True))).count("map [10, 200]") <= 2


@pytest.mark.parametrize("rows", [1, 4])
def test_transposed_weights_in_main_memory_are_read_along_their_rows(rows):
    def layers(x, up, down):
        return frit.tanh(x @ up.T) @ down.T

    x, up, down = frit.zeros((rows, 2048)), frit.zeros((4096, 2048)), frit.zeros((2048, 4096))
    explanation = frit.compile(layers).explain(x, up, down, target="cpu:x86-64-v3")
    assert "partial results" not in str(explanation)
    assert rows == 1 or "prefetch" in explanation.view("loops")
