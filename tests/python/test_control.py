"""Loops, conditionals and checkpoints, against NumPy loops and finite differences."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import frit

Function = Callable[..., Any]
Mode = Callable[[Function], Function]

RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.normal(size=(3, 3)) / 2
INPUTS = RANDOM.normal(size=(5, 3))


def eagerly(f: Function) -> Function:
    return lambda *args: f(*frit.tree.map(frit.asarray, args))


def in_python(f: Function) -> Function:
    return frit.disable_compile()(frit.compile(f))


every_mode = pytest.mark.parametrize("mode", [frit.compile, eagerly, in_python])
traced_modes = pytest.mark.parametrize("mode", [frit.compile, eagerly])


def next_line() -> str:
    return f"test_control.py:{inspect.stack()[1].lineno + 1}"


def differences(f: Function, x: np.ndarray, h: float = 1e-6) -> np.ndarray:
    steps = h * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([float(f(x + e) - f(x - e)) / (2 * h) for e in steps], x.shape)


class State(NamedTuple):
    hidden: Any
    count: Any


@every_mode
@pytest.mark.parametrize(("length", "reverse"), [(5, False), (5, True), (0, False)])
def test_scan_over_containers(mode: Mode, length: int, reverse: bool) -> None:
    def run(w: Any, xs: Any) -> Any:
        def step(state: State, x: Any) -> Any:
            hidden = frit.tanh(state.hidden @ w + x["in"])
            return State(hidden, state.count + x["n"]), {"y": hidden.sum(), "none": None}

        return frit.scan(step, State(np.ones(3), np.int32(7)), xs, reverse=reverse)

    counts = np.arange(length, dtype=np.int32)
    last, ys = mode(run)(WEIGHTS, {"n": counts, "in": INPUTS[:length]})
    hidden, sums = np.ones(3), np.zeros(length)
    for i in range(length)[:: -1 if reverse else 1]:
        hidden = np.tanh(hidden @ WEIGHTS + INPUTS[i])
        sums[i] = hidden.sum()
    assert_allclose(last.hidden, hidden)
    assert last.count == 7 + counts.sum() and last.count.dtype == np.int32
    assert ys["none"] is None
    assert_allclose(ys["y"], sums, strict=True)


@every_mode
def test_scan_with_nothing(mode: Mode) -> None:
    assert mode(lambda: frit.scan(lambda c, x: (c, x), None, length=3))() == (None, None)
    last, ys = mode(lambda: frit.scan(lambda c, _: (2 * c, c), 1, length=4))()
    assert last == 16 and ys.tolist() == [1, 2, 4, 8]
    assert mode(lambda x: frit.scan(lambda _, x: (None, -x), None, x))(INPUTS)[1].shape == (5, 3)


@every_mode
@pytest.mark.parametrize("start", [1, 27])
def test_while_loop_with_a_branch(mode: Mode, start: int) -> None:
    def step(state: Any) -> Any:
        n, steps = state
        return frit.cond(n % 2, lambda n: 3 * n + 1, lambda n: n // 2, n), steps + 1

    _, steps = mode(lambda n: frit.while_loop(lambda s: s[0] != 1, step, (n, 0)))(start)
    assert steps == {1: 0, 27: 111}[start]


@every_mode
def test_max_steps_is_an_error_and_not_a_truncation(mode: Mode) -> None:
    count = mode(lambda n: frit.while_loop(lambda i: i < n, lambda i: i + 1, 0, max_steps=5))
    assert count(5) == 5
    with pytest.raises(ValueError, match="more than max_steps, 5.*test_control.py"):
        count(6)


@every_mode
def test_fori_loop(mode: Mode) -> None:
    total = mode(lambda a, b, xs: frit.fori_loop(a, b, lambda i, c: c + i * 0.1 * xs[i, 0], 0))
    for lower, upper in [(1, 4), (2, 2), (4, 1), (-2, 1)]:
        wanted = sum(i * 0.1 * INPUTS[i, 0] for i in range(lower, upper))
        assert_allclose(total(lower, upper, INPUTS), wanted, rtol=1e-14)
    with pytest.raises(IndexError):
        total(0, 6, INPUTS)


@every_mode
def test_the_branch_that_is_not_taken_fails_no_check(mode: Mode) -> None:
    get = mode(lambda x, i: frit.cond(i < 3, lambda: (x[i], 1), lambda: (-1, x[0])))
    assert [float(v) for v in get(np.arange(3.0), 2)] == [2, 1]
    assert [float(v) for v in get(np.arange(3.0), 9)] == [-1, 0]


@every_mode
@pytest.mark.parametrize(
    ("first", "dtype"), [(0, np.float32), (0.1, np.float64), (0, np.int8), (False, np.int32)]
)
def test_a_host_number_takes_the_type_that_the_body_gives(
    mode: Mode, first: Any, dtype: type
) -> None:
    last, ys = mode(lambda xs: frit.scan(lambda c, x: (c + x, c), first, xs))(np.ones(2, dtype))
    assert_array_equal(ys, np.array([first, first + 1], dtype), strict=True)
    assert last.dtype == dtype and last == first + 1 + 1


@every_mode
def test_types_spread_from_one_host_number_to_another(mode: Mode) -> None:
    a, b = mode(lambda x: frit.fori_loop(0, 3, lambda _, c: (c[1], c[0] + x), (0, 0.1)))(
        np.float64(1)
    )
    assert (a.dtype, a, b) == (np.float64, 1.1, 2)
    clock = mode(lambda x: frit.fori_loop(0, 3, lambda _, c: (c[0] + 0.1, c[0] * x), (0, x)))
    assert clock(np.float64(1))[1] == 0.2


def test_a_choice_between_host_numbers_is_one() -> None:
    scale = frit.compile(lambda p, x: frit.cond(p, lambda: 0.1, lambda: 3) * x)
    assert [scale(p, np.float64(1)).item() for p in (True, False)] == [0.1, 3]
    assert scale(True, np.float32(1)).dtype == np.float32


def test_a_body_is_traced_again_only_for_a_new_type() -> None:
    for first, traces in [(frit.zeros(()), 1), (0.0, 2)]:
        calls: list[Any] = []
        frit.scan(lambda c, x, log=calls: (c + x, log.append(c)), first, frit.ones(100))
        assert len(calls) == traces


def nested(w: Any) -> Any:
    @frit.checkpoint
    def shrink(h: Any) -> Any:
        return frit.while_loop(lambda h: h @ h > 0.3, lambda h: 0.7 * frit.sin(h), h, max_steps=9)

    def step(h: Any, x: Any) -> Any:
        h = frit.fori_loop(0, 2, lambda i, h: frit.tanh(h @ w + i * x), h)
        h = frit.cond(x[0] > 0, shrink, frit.compile(lambda h: h * w[0]), h)
        return h, h[0]

    h, ys = frit.scan(step, w[1], INPUTS)
    return h.sum() + ys @ ys


def nested_in_numpy(w: np.ndarray) -> float:
    h, total = w[1], 0.0
    for x in INPUTS:
        h = np.tanh(np.tanh(h @ w) @ w + x)
        while x[0] > 0 and h @ h > 0.3:
            h = 0.7 * np.sin(h)
        h = h if x[0] > 0 else h * w[0]
        total += h[0] ** 2
    return float(h.sum() + total)


@every_mode
def test_gradient_through_everything_nested(mode: Mode) -> None:
    value, gradient = mode(frit.value_and_grad(nested))(WEIGHTS)
    assert_allclose(value, nested_in_numpy(WEIGHTS))
    assert_allclose(gradient, differences(nested_in_numpy, WEIGHTS), rtol=1e-6, atol=1e-8)


@every_mode
@pytest.mark.parametrize("n", [0, 2, 5])
def test_first_and_second_derivatives_of_a_power(mode: Mode, n: int) -> None:
    def power(x: Any) -> Any:
        return frit.while_loop(lambda s: s[0] < n, lambda s: (s[0] + 1, s[1] * x), (0, 1.0), 8)[1]

    first, second = mode(lambda x: (frit.grad(power)(x), frit.grad(frit.grad(power))(x)))(0.5)
    assert (first, second) == (n * 0.5 ** (n - 1), n * (n - 1) * 0.5 ** (n - 2))


@every_mode
def test_gradient_inside_a_body(mode: Mode) -> None:
    def descend(target: Any) -> Any:
        slope = frit.grad(lambda x: (x - target) ** 2)
        return frit.fori_loop(0, 3, lambda _, x: x - 0.25 * slope(x), 0 * target)

    assert [float(v) for v in mode(frit.value_and_grad(descend))(8.0)] == [7, 7 / 8]


def test_a_gradient_needs_a_bound() -> None:
    with pytest.raises(ValueError, match="max_steps"):
        frit.grad(lambda x: frit.while_loop(lambda y: y < 9, lambda y: y * x, x))(2.0)


def test_checkpoint_saves_memory() -> None:
    def block(h: Any, xp: Any = frit) -> Any:
        for _ in range(8):
            h = xp.tanh(h @ WEIGHTS + 1)
        return h

    def gradient(inner: Function) -> Any:
        return frit.compile(
            frit.grad(lambda h: frit.fori_loop(0, 30, lambda _, c: c + inner(c) / 9, h).sum())
        )

    def in_numpy(h: Any) -> Any:
        for _ in range(30):
            h = h + block(h, np) / 9
        return h.sum()

    x = np.tile(INPUTS, (100, 1))
    plain, lean = gradient(block), gradient(frit.checkpoint(block))
    assert lean.explain(x).peak_bytes < plain.explain(x).peak_bytes / 3
    assert_allclose(lean(x)[:5], differences(in_numpy, INPUTS), rtol=1e-6)


def test_code_does_not_grow_with_the_length() -> None:
    def loss(x: Any, length: int) -> Any:
        return frit.scan(lambda c, _: (frit.sin(c * x), None), x, length=length)[0]

    run = frit.compile(frit.grad(loss), static_argnums=1)
    short, long = run.explain(1.0, 10), run.explain(1.0, 10_000)
    assert len(long.source.splitlines()) < 1.2 * len(short.source.splitlines())


def test_outside_compile_a_long_loop_sees_what_it_captures_each_time() -> None:
    for last in (1.0, 2.0):  # the same program serves both
        steps = np.append(np.zeros(99), last)

        def step(_: Any, total: Any, steps: Any = steps, last: float = last) -> Any:
            return frit.fori_loop(0, 2, lambda _, total: total + steps, total) + last

        assert frit.fori_loop(0, 10_000, step, np.zeros(100))[-1] == 30_000 * last


def test_disable_compile_shows_each_step() -> None:
    seen = []
    with frit.disable_compile():
        frit.scan(lambda c, x: (c, seen.append(float(x))), None, frit.arange(2.0))
        frit.fori_loop(2, 4, lambda i, c: seen.append(i), None)
        frit.while_loop(lambda i: i < 6, lambda i: seen.append(i) or i + 1, 4)
        frit.cond(False, lambda: seen.append("not taken"), lambda: seen.append(6))
    assert seen == [0, 1, 2, 3, 4, 5, 6]


@every_mode
def test_a_body_may_change_its_own_carry(mode: Mode) -> None:
    def run(x: Any) -> Any:
        def step(i: Any, row: Any) -> Any:
            row[i] = 5
            row += 1
            return row

        first = x + 0
        return frit.fori_loop(0, 2, step, first), first

    last, first = mode(run)(np.zeros(3))
    assert last.tolist() == [7, 6, 2] and first.tolist() == [0, 0, 0]


CONSTRUCTS: dict[str, Function] = {
    "scan": lambda f, x: frit.scan(lambda c, _: (f(c), None), x, length=1)[0],
    "fori_loop": lambda f, x: frit.fori_loop(0, 1, lambda _, c: f(c), x),
    "while_loop": lambda f, x: frit.while_loop(lambda c: c[0] < 2, f, x),
    "first branch": lambda f, x: frit.cond(x[0] > 0, f, lambda c: c, x),
    "second branch": lambda f, x: frit.cond(x[0] < 0, lambda c: c, f, x),
    "checkpoint": lambda f, x: frit.checkpoint(f)(x),
}
every_construct = pytest.mark.parametrize("construct", CONSTRUCTS.values(), ids=CONSTRUCTS)


@every_construct
def test_an_exception_leaves_the_trace_usable(construct: Function) -> None:
    def run(x: Any, index: Any) -> Any:
        def broken(c: Any) -> Any:
            c[index]  # its check must go with the region
            return construct(lambda c: c @ frit.ones(7), c)

        with pytest.raises(ValueError, match="matmul"):
            construct(broken, x)
        return construct(lambda c: c + x, x)

    assert frit.compile(run)(np.ones(2), 99).tolist() == [2, 2]


@every_construct
def test_an_array_cannot_escape(construct: Function) -> None:
    @frit.compile
    def run(x: Any) -> Any:
        kept = []
        construct(lambda c: kept.append(c + 1) or c + 1, x)
        for use in (frit.sum, np.asarray, lambda leaked: construct(lambda _: leaked, x)):
            with pytest.raises(frit.TracerError, match="escaped.*test_control.py"):
                use(kept[0])
        return kept[0]

    with pytest.raises(frit.TracerError, match="escaped"):
        run(np.ones(2))


@every_construct
def test_an_outer_array_cannot_change(construct: Function) -> None:
    @frit.compile
    def run(x: Any) -> Any:
        outer = x * 3
        views = []

        def add(c: Any) -> Any:
            nonlocal outer
            views.append(next_line())
            outer += c

        def assign(c: Any) -> Any:
            views.append(next_line())
            outer[0] = c[0]

        def assign_to_view(c: Any) -> Any:
            views.extend([view := outer[:1], next_line()])
            view *= 2

        for change in (add, assign, assign_to_view):
            with pytest.raises(ValueError, match="made outside the function, loop") as error:
                construct(change, x)
            assert views[-1] in str(error.value)
        outer[1] = 4
        return outer

    assert run(np.ones(2)).tolist() == [3, 4]


@traced_modes
def test_branching_on_a_carry_says_what_to_write(mode: Mode) -> None:
    with pytest.raises(frit.TracerError, match=r"frit\.cond.*frit\.while_loop.*test_control.py"):
        mode(lambda x: frit.fori_loop(0, 3, lambda _, c: c if c > 0 else -c, x))(1.0)


MISUSES: list[tuple[Function, type[Exception], str]] = [
    (lambda x: frit.scan(lambda c, x: ([c], x), x, x), TypeError, r"is \* before.*list\(\*\)"),
    (lambda x: frit.scan(lambda c, x: (x, x), x, x), TypeError, r"float64\[2\].*float64\[\]"),
    (lambda x: frit.scan(lambda c, x: (c > 0, x), x, x), TypeError, r"leaf 0.*after it bool"),
    (lambda x: frit.scan(lambda c, x: (x > 0, x), 0.5, x), TypeError, r"leaf 0.*after it bool"),
    (lambda x: frit.scan(lambda c, x: c, x, x), TypeError, "must return a pair"),
    (lambda x: frit.scan(lambda c, x: (c, "y"), x, x), TypeError, "y may hold.*not str"),
    (lambda x: frit.scan(lambda c, x: (c, x), x, (x, x[:1])), ValueError, r"differ: \[1, 2\]"),
    (lambda x: frit.scan(lambda c, x: (c, x), x, x, 3), ValueError, r"differ: \[2, 3\]"),
    (lambda x: frit.scan(lambda c, x: (c, x), x, [1, 2]), ValueError, "holds a scalar"),
    (lambda x: frit.scan(lambda c, x: (c, x), x), ValueError, "length must be given"),
    (lambda x: frit.scan(lambda c, x: (c, x), x, length=-1), ValueError, "not -1"),
    (lambda x: frit.fori_loop(0, 2.0, lambda i, c: c, x), TypeError, "integer scalars"),
    (lambda x: frit.fori_loop(0, 2, lambda i, c: None, x), TypeError, "after it None"),
    (lambda x: frit.while_loop(lambda c: c > 0, abs, x), TypeError, r"scalar, not bool\[2\]"),
    (lambda x: frit.while_loop(lambda c: None, abs, x), TypeError, "scalar, not NoneType"),
    (lambda x: frit.while_loop(frit.all, abs, x, max_steps=-1), ValueError, "negative"),
    (lambda x: frit.cond(True, x, x), TypeError, "expected a function"),
]


@every_mode
@pytest.mark.parametrize(("misuse", "kind", "message"), MISUSES)
def test_misuse(mode: Mode, misuse: Function, kind: type[Exception], message: str) -> None:
    with pytest.raises(kind, match=f"{message}.*test_control.py:{misuse.__code__.co_firstlineno}"):
        mode(misuse)(np.ones(2))


@traced_modes
def test_branches_must_agree(mode: Mode) -> None:
    with pytest.raises(TypeError, match=r"\* in the first branch.*tuple\(\*\).*test_control.py"):
        mode(lambda x: frit.cond(True, lambda: x, lambda: (x,)))(np.ones(2))
    with pytest.raises(TypeError, match=r"float64\[2\] in the first.*float64\[\].*test_control.py"):
        mode(lambda x: frit.cond(True, lambda: x, x.sum))(np.ones(2))


@every_mode
def test_lanes_that_take_different_steps(mode: Mode) -> None:
    batch = np.stack([WEIGHTS, -2 * WEIGHTS, WEIGHTS.T / 3])
    assert_allclose(mode(frit.vmap(nested))(batch), [nested_in_numpy(w) for w in batch])

    def triangle(n: Any) -> Any:
        return frit.fori_loop(0, n, lambda i, c: c + frit.cond(i % 2, lambda: i, lambda: 0.5), 0)

    assert mode(frit.vmap(triangle))(np.arange(5)).tolist() == [0, 0.5, 1.5, 2, 5]
