"""Small updates of large arrays, which are made in place, against NumPy and closed forms."""

import numpy as np
import pytest

import frit

LENGTH = 300
TWO = np.array([0, 0, 2])

# Each takes the index of a step. The long axis is the first, the second or the last.
PARTS = {
    "row's start": ((LENGTH, 16), lambda i: np.s_[i, :8]),
    "fixed row": ((LENGTH, 16), lambda i: np.s_[0]),
    "column": ((16, LENGTH), lambda i: np.s_[:, i]),
    "fixed columns": ((16, LENGTH), lambda i: np.s_[::-3, 7:2:-2]),
    "middle": ((3, LENGTH, 5), lambda i: np.s_[1:, i, None, ::2]),
    "apart": ((4, 3, LENGTH), lambda i: np.s_[2, :, -1 - i]),
    "list": ((5, 4 * LENGTH), lambda i: np.s_[1:4, i + TWO]),
    "reversed rows": ((4, LENGTH, 2), lambda i: np.s_[::-1, i]),
}


def whole_numbers(shape, seed=0):
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(np.float64)


def changed(x, key, values, how):
    if not isinstance(x, np.ndarray):
        return getattr(x.at[key], how)(values)
    x = x.copy()
    if how == "set":
        x[key] = values
    else:
        {"add": np.add, "max": np.maximum}[how].at(x, key, values)
    return x


def python_loop(lower, upper, body, carry):
    for i in range(lower, upper):
        carry = body(i, carry)
    return carry


def python_cond(condition, first, second):
    return first() if condition else second()


def program(part, how, loop, cond):
    def step(i, carry):
        x, total = carry
        y = changed(x, part(i), x[part(i + 1)] - total, how)
        between = y[part(i)].sum() - x[part(i)].sum()
        z = cond(i % 3 == 0, lambda: y, lambda: changed(y, part(i + 2), between, "add"))
        z = cond(i % 2 == 0, lambda: changed(z, part(i), 2 * y[part(i + 2)], "set"), lambda: z)
        return z, between - z[part(0)].sum()

    def run(x):
        x, total = loop(0, 5, step, (x, x.sum() * 0))
        return x + total

    return run


@pytest.mark.parametrize("name", PARTS)
@pytest.mark.parametrize("how", ["set", "add"])
def test_updates_in_loops_and_branches(name, how):
    shape, part = PARTS[name]
    x, direction, weights = (whole_numbers(shape, seed) for seed in range(3))
    ours = program(part, how, frit.fori_loop, frit.cond)
    numpys = program(part, how, python_loop, python_cond)

    def loss(x):
        y = ours(x)
        return (y * weights).sum(), y

    slope, y = frit.compile(frit.grad(loss, has_aux=True))(x)
    np.testing.assert_array_equal(y, numpys(x))
    # The program is linear.
    assert (np.asarray(slope) * direction).sum() == (numpys(direction) * weights).sum()


@pytest.mark.parametrize("name", ["column", "fixed columns", "middle"])
def test_updates_under_vmap(name):
    shape, part = PARTS[name]
    xs = whole_numbers((2, *shape))
    ours = frit.compile(frit.vmap(program(part, "max", frit.fori_loop, frit.cond)))
    numpys = program(part, "max", python_loop, python_cond)
    np.testing.assert_array_equal(ours(xs), [numpys(x) for x in xs])


def test_branches_may_exchange_or_repeat_arrays():
    @frit.compile
    def choose(p, x, y):
        return frit.cond(p, lambda: (x, y, x.at[0].set(y[1])), lambda: (y, x.at[1].add(x[0]), x))

    x, y = whole_numbers(LENGTH, 1), whole_numbers(LENGTH, 2)
    np.testing.assert_array_equal(choose(True, x, y), [x, y, changed(x, 0, y[1], "set")])
    np.testing.assert_array_equal(choose(False, x, y), [y, changed(x, 1, x[0], "add"), x])


def test_a_gradient_keeps_only_the_parts_that_are_read():
    def loss(x):
        return frit.fori_loop(1, len(x), lambda i, x: x.at[i, :8].set(x[0, :8] * x[i, 8:]), x).sum()

    x = whole_numbers((2000, 16))
    assert frit.compile(frit.grad(loss)).explain(x).peak_bytes < 8 * x.nbytes


def test_unrolled_assignments_cost_what_they_write():
    def loss(x):
        out = frit.zeros_like(x)
        for i in range(1, len(x)):
            out[i] = out[i - 1] + x[i] * x[i]
        return out.sum()

    x = whole_numbers((100, 16))
    slope = frit.compile(frit.grad(loss))
    later = np.arange(len(x), 0, -1)[:, None] * (np.arange(len(x)) > 0)[:, None]
    np.testing.assert_array_equal(slope(x), 2 * x * later)
    assert slope.explain(x).peak_bytes < 6 * x.nbytes


def test_a_gradient_keeps_only_what_a_branch_reads():
    def loss(x):
        def step(i, x):
            return frit.cond(i % 2 == 1, lambda: x.at[i].set(x[i - 1] ** 2 * x[i]), lambda: x)

        return frit.fori_loop(0, len(x), step, x).sum()

    x = whole_numbers((1000, 16))
    expected = np.stack([1 + 2 * x[::2] * x[1::2], x[::2] ** 2], 1).reshape(x.shape)
    slope = frit.compile(frit.grad(loss))
    np.testing.assert_array_equal(slope(x), expected)
    assert slope.explain(x).peak_bytes < 8 * x.nbytes

    curvature = frit.compile(frit.grad(lambda x: frit.grad(loss)(x).sum()))
    expected = np.stack([2 * x[1::2] + 2 * x[::2], 2 * x[::2]], 1).reshape(x.shape)
    np.testing.assert_array_equal(curvature(x), expected)
