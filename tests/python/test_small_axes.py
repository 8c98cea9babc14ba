"""Small axes live in registers, and pairwise work stores no matrix: values against NumPy."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import frit

Function = Callable[..., Any]

RANDOM = np.random.default_rng(0)
MEMBERS, STEPS = 100, 5
SPIN = RANDOM.normal(size=(4, 4))


def lorenz(u: Any) -> Any:
    x, y, z = u[..., 0], u[..., 1], u[..., 2]
    return np.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z], axis=-1)


def kepler(u: Any) -> Any:
    q, p = u[..., :3], u[..., 3:]
    squared = (q * q).sum(-1, keepdims=True) + 1
    return np.concatenate([p, -q / (squared * np.sqrt(squared))], axis=-1)


def ring(u: Any) -> Any:
    return (np.roll(u, -1, -1) - np.roll(u, 2, -1)) * np.roll(u, 1, -1) - u + 8


def linear(u: Any) -> Any:
    return u @ SPIN


def permuted(u: Any) -> Any:
    return u[..., np.array([1, 2, 0])] * u[..., ::-1]


def rk4(field: Function, u: Any, h: float = 0.01) -> Any:
    a = field(u)
    b = field(u + h / 2 * a)
    c = field(u + h / 2 * b)
    return u + h / 6 * (a + 2 * b + 2 * c + field(u + h * c))


def stepped(field: Function) -> Function:
    return lambda u: frit.scan(lambda u, _: (rk4(field, u), None), u, length=STEPS)[0]


def in_numpy(field: Function, u: Any, steps: int = STEPS) -> Any:
    for _ in range(steps):
        u = rk4(field, u)
    return u


def slope(f: Function, x: Any, direction: Any, h: float = 1e-6) -> Any:
    return (f(x + h * direction) - f(x - h * direction)) / (2 * h)


def in_loops(f: Any, *args: Any) -> list[str]:
    """The kinds of the kernels in innermost loops."""
    kernels = f.explain(*args).kernels
    outer = {None} | {kernel.loop for kernel in kernels if kernel.kind == "loop"}
    return [kernel.kind for kernel in kernels if kernel.loop not in outer]


every_batching = pytest.mark.parametrize("batch", [frit.vmap, lambda f: f], ids=["vmap", "by_hand"])


@every_batching
@pytest.mark.parametrize(
    ("field", "size"), [(lorenz, 3), (kepler, 6), (ring, 8), (linear, 4), (permuted, 3)]
)
def test_a_step_of_an_ensemble_is_one_kernel(batch: Function, field: Function, size: int) -> None:
    u = RANDOM.normal(size=(MEMBERS, size))
    f = frit.compile(batch(stepped(field)))
    assert_allclose(f(u), in_numpy(field, u), rtol=1e-10)
    assert in_loops(f, u) == ["map"]


@every_batching
def test_the_gradient_of_an_ensemble(batch: Function) -> None:
    u, direction = RANDOM.normal(size=(2, MEMBERS, 3))
    f = frit.compile(frit.grad(lambda u: (batch(stepped(lorenz))(u) ** 2).sum()))
    expected = slope(lambda u: (in_numpy(lorenz, u) ** 2).sum(-1), u, direction)
    assert_allclose((np.asarray(f(u)) * direction).sum(-1), expected, rtol=1e-6, atol=1e-6)
    assert in_loops(f, u) == ["map", "map"]


def test_inputs_outputs_and_parameters_of_a_scan() -> None:
    def step(u: Any, p: Any, push: Any) -> Any:
        return rk4(lambda u: lorenz(u) * p, u) + push

    def run(u: Any, p: Any, pushes: Any) -> Any:
        return frit.scan(lambda u, push: (step(u, p, push), u), u, pushes)[1]

    u, p = RANDOM.normal(size=(2, MEMBERS, 3))
    pushes = RANDOM.normal(size=(20, MEMBERS, 3)) / 10
    expected = [u]
    for push in pushes[:-1]:
        expected.append(step(expected[-1], p, push))
    assert_allclose(frit.compile(run)(u, p, pushes), expected, rtol=1e-10)
    assert_allclose(frit.compile(frit.vmap(run, (0, 0, 1), 1))(u, p, pushes), expected, rtol=1e-10)


def test_an_adaptive_ensemble() -> None:
    def solve(u: Any) -> Any:
        return frit.ode.solve(lambda u, t, _: lorenz(u), u, [0, 0.1], rtol=1e-8, atol=1e-8)[-1]

    u = RANDOM.normal(size=(MEMBERS, 3))
    f = frit.compile(frit.vmap(solve))
    assert_allclose(f(u), in_numpy(lorenz, u, 10), atol=1e-3)
    assert len(in_loops(f, u)) == 1


def test_a_step_of_one_trajectory_is_one_kernel() -> None:
    def run(u: Any) -> Any:
        return frit.scan(lambda u, _: (rk4(lorenz, u), None), u, length=100)[0]

    u = RANDOM.normal(size=3)
    f = frit.compile(run)
    assert_allclose(f(u), in_numpy(lorenz, u, 100), rtol=1e-9)
    assert in_loops(f, u) == ["map"]


def test_a_half_power_of_a_distance_keeps_its_special_values() -> None:
    x = np.array([0.0, -0.0, -2.0, np.inf, -np.inf, np.nan])
    f = frit.compile(lambda x: [(x * x + x * x) ** -1.5, (x * x + x) ** -1.5, (x * x + -5) ** 1.5])
    with np.errstate(all="ignore"):
        assert_allclose(f(x), [(2 * x * x) ** -1.5, (x * x + x) ** -1.5, (x * x - 5) ** 1.5])


def test_a_sum_of_negative_zeros_is_zero() -> None:
    f = frit.compile(lambda x: (x[:, None] * x[None] * -1).sum(-1))
    assert_array_equal(np.signbit(np.asarray(f(np.zeros((MEMBERS, 3))))), False)


def squared_distances(x: Any) -> Any:
    d = x[:, None] - x[None]
    return (d * d).sum(-1)


def gravity(x: Any) -> Any:
    d = x[:, None] - x[None]
    return (d * ((d * d).sum(-1, keepdims=True) + 0.01) ** -1.5).sum(1)


def lennard_jones(x: Any) -> Any:
    cube = (1 / (squared_distances(x) + 1)) ** 3
    return (cube * cube - cube).sum()


def gravity_and_energy(x: Any) -> Any:
    d = x[:, None] - x[None]
    inverse = 1 / np.sqrt((d * d).sum(-1, keepdims=True) + 1)
    return (d * inverse**3).sum(1) + inverse.sum()


def pressure(x: Any) -> Any:
    weights = np.exp(-squared_distances(x))
    density = weights.sum(1)
    return (weights * (density[:, None] + density[None])).sum(1)


def traversals(f: Any, x: Any) -> int:
    """The kernels that visit every pair. None may store them."""
    explanation = f.explain(x)
    assert explanation.peak_bytes < len(x) ** 2
    return sum(kernel.flops >= len(x) ** 2 for kernel in explanation.kernels)


@pytest.mark.parametrize(
    ("work", "count"), [(gravity, 1), (gravity_and_energy, 1), (lennard_jones, 1), (pressure, 2)]
)
def test_pairwise_work_stores_no_pairs(work: Function, count: int) -> None:
    x = RANDOM.normal(size=(500, 3))
    f = frit.compile(work)
    assert_allclose(f(x), work(x), rtol=1e-9)
    assert traversals(f, x) == count


@pytest.mark.parametrize("size", [1, 2, 3])
def test_a_potential_and_its_gradient_visit_each_pair_twice(size: int) -> None:
    x, direction = RANDOM.normal(size=(2, 500, size))
    f = frit.compile(frit.value_and_grad(lennard_jones))
    value, gradient = f(x)
    assert_allclose(value, lennard_jones(x), rtol=1e-9)
    expected = slope(lennard_jones, x, direction)
    assert_allclose((np.asarray(gradient) * direction).sum(), expected, rtol=1e-5)
    assert traversals(f, x) == 2


def test_pairs_from_nested_vmaps() -> None:
    def energy(x: Any) -> Any:
        return frit.vmap(lambda a: frit.vmap(lambda b: 1 / (1 + ((a - b) ** 2).sum()))(x))(x).sum()

    x = RANDOM.normal(size=(500, 3))
    f = frit.compile(frit.value_and_grad(energy))
    value, gradient = f(x)
    terms = 1 / (1 + squared_distances(x))
    assert_allclose(value, terms.sum(), rtol=1e-9)
    assert_allclose(gradient, -4 * (terms[..., None] ** 2 * (x[:, None] - x)).sum(1), atol=1e-9)
    assert traversals(f, x) == 2


def test_forces_in_a_loop_store_no_pairs() -> None:
    def descend(x: Any) -> Any:
        return x - 1e-3 * frit.grad(lennard_jones)(x)

    x = RANDOM.normal(size=(500, 3))
    f = frit.compile(lambda x: frit.fori_loop(0, 2, lambda _, x: descend(x), x))
    step = frit.compile(descend)
    assert_allclose(f(x), step(step(x)), rtol=1e-9)
    assert traversals(f, x) == 2


@pytest.mark.parametrize("members", [67, 100, 1003])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_step_that_is_cut_into_slices_keeps_its_bits(members: int, dtype: str) -> None:
    def step(xp: Any, u: Any) -> Any:
        is_high = u[0] > 0
        for _ in range(12):
            u = (u[1] * u[0] + 0.25, (u[0] - u[1]) * xp.where(is_high, u[1], u[0]) / 2)
        return u[0] - u[1], u[1]

    u = tuple(RANDOM.uniform(-0.4, 0.4, (2, members)).astype(dtype))
    f = frit.compile(lambda u: frit.fori_loop(0, STEPS, lambda _, u: step(frit, u), u))
    assert " array " in f.explain(u, target="cpu:x86-64-v3").view("loops")
    got = f(u)
    for _ in range(STEPS):
        u = step(np, u)
    assert_array_equal(got, u)


def test_the_gradient_of_each_adaptive_solve_is_unrolled() -> None:
    def last(u: Any) -> Any:
        ts = np.array([0, 0.2])
        return frit.ode.solve(lambda u, t, _: lorenz(u), u, ts, rtol=1e-9, max_steps=64)[-1].sum()

    u, direction = RANDOM.normal(size=(2, MEMBERS, 3))
    slopes = frit.compile(frit.vmap(frit.grad(last)))
    assert len(in_loops(slopes, u)) < 10
    wanted = slope(frit.compile(frit.vmap(last)), u, direction)
    assert_allclose((np.asarray(slopes(u)) * direction).sum(1), wanted, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("update", ["set", "add"])
def test_each_member_reads_and_writes_its_own_row(update: str) -> None:
    def run(rows: Any, places: Any) -> Any:
        def step(i: Any, rows: Any) -> Any:
            row = rk4(lorenz, rows[places[i]])
            return getattr(rows.at[places[i + 1]], update)(row)

        return frit.fori_loop(0, 20, step, rows)

    rows, places = RANDOM.normal(size=(4, 3, MEMBERS)) / 64, RANDOM.integers(0, 4, (21, MEMBERS))
    f = frit.compile(frit.vmap(run, in_axes=(2, 1), out_axes=2))
    got = f(rows, places)
    members = np.arange(MEMBERS)
    for i in range(20):
        row = np.asarray(rk4(lorenz, rows[places[i], :, members]))
        rows[places[i + 1], :, members] *= update == "add"
        rows[places[i + 1], :, members] += row
    assert_allclose(got, rows, rtol=1e-9)
    assert not any(
        "concat" in str(k) for k in f.explain(rows, places).kernels if k.loop is not None
    )
