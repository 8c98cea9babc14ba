"""Callbacks. What is expected is what the same Python would do without compiling."""

import functools
import gc
import threading
import weakref

import numpy as np
import pytest

import frit


class Log:
    def __init__(self):
        self.seen = []

    def _note(self, *values):
        self.seen.append(tuple(np.asarray(value).tolist() for value in values))

    def __call__(self, *values):
        frit.debug.callback(self._note, *values)

    def take(self):
        seen, self.seen = self.seen, []
        return seen


@pytest.fixture
def log():
    return Log()


@pytest.fixture
def put():
    return frit.asarray


def host(function, x):
    return frit.pure_callback(function, x, x)


def test_print_formats_at_every_call(capsys, put):
    @frit.compile
    def f(x, rate):
        frit.debug.print("{} {name} {:.2f} {rate}", x, x.sum(), name="and", rate=rate)
        frit.debug.print("done")

    f(put([1.0, 2.0]), 0.1)
    f(put([3.0, 4.0]), 0.5)
    assert capsys.readouterr().out == "[1. 2.] and 3.00 0.1\ndone\n[3. 4.] and 7.00 0.5\ndone\n"
    assert f.stats().compiles == 1


def test_a_log_does_not_compile_again(put):
    seen = []

    @frit.compile
    def f(x):
        frit.debug.callback(seen.append, x)
        frit.debug.callback(lambda x: seen.append(-x), x)

    for i in range(3):
        f(put(i))
    assert seen == [0, 0, 1, -1, 2, -2] and f.stats().compiles == 1


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "float64", "complex64"])
def test_arguments_are_trees_of_numpy_arrays(dtype, put):
    seen = []
    x = np.arange(6).reshape(2, 3).astype(dtype)
    frit.compile(
        lambda x: frit.debug.callback(
            lambda *a, **k: seen.append((a, k)),
            {"t": x.T, "none": x[:0]},
            "text",
            k=[x[1, 1], None],
        )
    )(put(x))
    [((first, text), keywords)] = seen
    np.testing.assert_array_equal(first["t"], x.T, strict=True)
    np.testing.assert_array_equal(first["none"], x[:0], strict=True)
    assert text == "text" and keywords == {"k": [x[1, 1], None]}


def nested(x, log):
    log(0, x[0])

    def step(total, element):
        log(1, element)
        frit.cond(element > 1, lambda: log(2, total), lambda: log(3))
        count = frit.while_loop(lambda i: i < element, lambda i: (log(4, i), i + 1)[1], 0 * element)
        log(5)
        return total + count, None

    total, _ = frit.scan(step, 0 * x[0], x)
    log(6)
    return total


def nested_in_python(x):
    seen, total = [(0, x[0])], 0
    for element in x:
        seen += [(1, element), (2, total) if element > 1 else (3,)]
        seen += [*((4, i) for i in range(element)), (5,)]
        total += element
    return [*seen, (6,)]


@pytest.mark.parametrize("wrap", [frit.compile, lambda f: f])
def test_order_in_loops_and_branches(log, wrap, put):
    assert int(wrap(lambda x: nested(x, log))(put([2, 0, 3]))) == 5
    assert log.take() == nested_in_python([2, 0, 3])


def test_order_does_not_follow_the_work(log, put):
    @frit.compile
    def f(x):
        for i in range(3):
            x = x @ x / 96
            log(i, x[0, 0])
            log(-1)
        return x

    f(put(np.ones((96, 96), np.float32)))
    assert log.take() == [(0, 1), (-1,), (1, 1), (-1,), (2, 1), (-1,)]


def test_it_sees_an_argument_before_its_update(log, put):
    @frit.compile(donate_argnums=0)
    def f(x):
        for i in range(2):
            log(x[:3])
            x = x.at[i].set(7)
        return x

    assert np.asarray(f(put(np.zeros(4000, np.int32))).to_device("cpu")).sum() == 14
    assert log.take() == [([0, 0, 0],), ([7, 0, 0],)]


def test_vmap_calls_for_each_lane_or_once(log, put):
    def f(a, b, shared):
        log(a, b, shared)
        log(b)
        log(shared[a - a])  # a check that differs between lanes
        log(shared)

    mapped = frit.vmap(frit.vmap(f, (0, None, None)), (None, 0, None))
    frit.compile(mapped)(put([1, 2]), put([10, 20, 30]), put([5]))
    pairs = [(a, b, [5]) for b in (10, 20, 30) for a in (1, 2)]
    assert log.take() == [*pairs, (10,), (20,), (30,), (5,), (5,), ([5],)]


def test_idle_lanes_are_skipped(log, put):
    def f(n):
        frit.cond(n > 1, lambda: log(n), lambda: None)
        frit.cond(n > 9, lambda: log(-1), lambda: log(-2))
        return frit.fori_loop(0, n, lambda i, s: (log(n, i), s + host(np.square, n))[1], 0 * n)

    assert frit.compile(frit.vmap(f))(put([1, 3, 0, 2])).to_device("cpu").tolist() == [1, 27, 0, 8]
    assert log.take() == [(3,), (2,), (-2,), (1, 0), (3, 0), (2, 0), (3, 1), (2, 1), (3, 2)]


def test_an_ensemble_calls_step_by_step(log):
    def f(x):
        return frit.fori_loop(0, 2, lambda i, x: (log(x), x + 1)[1], x)

    frit.compile(frit.vmap(f))(frit.arange(3000.0))
    assert log.take() == [(x + i,) for i in range(2) for x in range(3000)]


TRANSFORMS = {
    "grad": frit.grad,
    "jvp": lambda f: lambda x: frit.jvp(f, (x,), (x / x,))[1],
    "jacfwd": frit.jacfwd,
    "checkpoint": lambda f: frit.grad(frit.checkpoint(f)),
    "second": lambda f: lambda x: frit.grad(frit.grad(f))(x) * x / 7,
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_derivative_repeats_no_effect(log, name, put):
    def f(x):
        log(x)
        return frit.scan(lambda y, _: (log(y) or y * y, None), x, None, length=3)[0]

    assert float(frit.compile(TRANSFORMS[name](f))(put(2.0))) == 8 * 2**7
    assert log.take() == [(2,), (2,), (4,), (16,)]


def test_nor_does_the_tangent_of_an_unbounded_loop(log):
    table = frit.asarray([2.0, 2.0])

    def f(x):
        return frit.while_loop(lambda y: y < 9, lambda y: log(y) or y * table[(y > 0) * 1], x)

    assert float(frit.compile(lambda x: frit.jvp(f, (x,), (1.0,))[1])(2.0)) == 8
    assert log.take() == [(2,), (4,), (8,)]


def test_a_backward_rule_shows_gradients(log):
    @frit.custom_vjp
    def show(x):
        return x

    show.defvjp(lambda x: (x, None), lambda _, g: log(g) or (g,))

    def f(x):
        return frit.fori_loop(0, 3, lambda _, y: 2 * show(y), x)

    frit.compile(frit.grad(f))(1.0)
    assert log.take() == [(2,), (4,), (8,)]


def test_reading_an_array_under_grad_repeats_nothing(log):
    def f(x):
        log(1, x)
        assert (x * 2).item() == 6
        log(2, x)
        return x * x

    assert float(frit.grad(f)(frit.asarray(3.0))) == 6
    assert log.take() == [(1, 3), (2, 3)]


def test_tracing_calls_nothing(log):
    f = frit.compile(lambda: log(1) or frit.ones(int(frit.arange(3).sum())))
    f.explain()
    assert log.take() == [] and f().shape == (3,) and log.take() == [(1,)]


def test_none_follows_a_failed_check(log, put):
    @frit.compile
    def f(x, places):
        frit.scan(lambda _, i: (log(i), log(x[i])), None, places)
        log(-1)

    with pytest.raises(IndexError):
        f(put([10, 11]), put([1, 5, 0]))
    assert log.take() == [(1,), (11,), (5,)]


class Refusal(Exception):
    pass


def refuse_negatives(x):
    if np.any(x < 0):
        raise Refusal(x.tolist())
    return x


@pytest.mark.parametrize("call", [frit.debug.callback, host])
def test_an_exception_fails_the_call(call, log, put):
    @frit.compile(donate_argnums=0)
    def f(state, xs):
        _, ys = frit.scan(lambda _, x: (log(x), call(refuse_negatives, x)), None, xs)
        return state + 1, ys

    state = put(np.zeros(100_000, np.float32))
    with pytest.raises(Refusal, match="-2"):
        f(state, put([1, -2, 3]))
    assert log.take() == [(1,), (-2,)] and float(state.max()) == 0
    assert float(f(state, put([1, 2, 3]))[0].min()) == 1


def test_pure_results_are_trees(put):
    like = {"order": frit.ShapeDtypeStruct([3], "int32"), "rest": (np.float32(0), np.ones(0))}

    def analyse(x, *, by):
        return {"order": np.argsort(x), "rest": (x.sum() * by, np.ones(0))}

    def f(x):
        found = frit.pure_callback(analyse, like, x + 1, by=2)
        return x[found["order"]], found["rest"][0], found["order"], found["rest"][1]

    x = np.float32([[3, 1, 2], [0, 9, 4]])
    for g in (frit.compile(frit.vmap(f)), frit.vmap(f)):
        ordered, total, order, none = (np.asarray(y.to_device("cpu")) for y in g(put(x)))
        np.testing.assert_array_equal(ordered, np.sort(x))
        np.testing.assert_array_equal(order, np.int32(np.argsort(x)), strict=True)
        assert total.tolist() == [18, 32] and none.shape == (2, 0)
    assert f(frit.asarray(x[0]))[0].tolist() == [1, 2, 3]


@pytest.mark.parametrize("dtype", ["float16", "complex128"])
def test_pure_results_of_other_types(dtype):
    x = (np.arange(6).reshape(3, 2) * (1 + 2j if dtype == "complex128" else 1)).astype(dtype)
    f = frit.compile(frit.vmap(lambda x: host(np.flip, x + x) * x))
    np.testing.assert_array_equal(f(x), 2 * x[:, ::-1] * x, strict=True)


def test_an_unused_pure_callback_is_left_out():
    assert float(frit.compile(lambda x: (host(refuse_negatives, x), x)[1])(-1.0)) == -1


@frit.custom_jvp
def host_sin(x):
    return host(np.sin, x)


host_sin.defjvp(lambda xs, ts: (host_sin(*xs), host(np.cos, *xs) * ts[0]))


@pytest.mark.parametrize("wrap", [frit.checkpoint, lambda f: f])
def test_a_rule_gives_it_a_derivative(wrap, put):
    def f(x):
        return frit.fori_loop(0, 2, lambda _, y: wrap(host_sin)(y), x)

    x = np.array([0.3, 1.1])
    slopes = frit.compile(frit.vmap(frit.grad(f)))(put(x)).to_device("cpu")
    np.testing.assert_allclose(slopes, np.cos(x) * np.cos(np.sin(x)), rtol=1e-14)


def test_a_backward_rule_may_use_its_results():
    @frit.custom_vjp
    def exp(x):
        return host(np.exp, x)

    exp.defvjp(lambda x: (exp(x), host(np.exp, x)), lambda y, g: (host(np.copy, y * g),))
    slope = frit.compile(frit.grad(lambda x: frit.fori_loop(0, 2, lambda _, y: exp(y), x)))(0.5)
    assert float(slope) == pytest.approx(np.exp(0.5 + np.exp(0.5)))


def test_a_field_may_call_back():
    def solve(u0):
        return frit.ode.solve(lambda u, t, _: -host_sin(u), u0, np.array([0.0, 1.0]), rtol=1e-8)[-1]

    def exact(u0):
        return 2 * np.arctan(np.tan(u0 / 2) / np.e)

    value, slope = frit.compile(frit.value_and_grad(solve))(frit.asarray(1.0, dtype="float64"))
    assert float(value) == pytest.approx(exact(1.0), rel=1e-5)
    assert float(slope) == pytest.approx((exact(1 + 1e-6) - exact(1 - 1e-6)) / 2e-6, rel=1e-4)


@pytest.mark.parametrize("in_loop", [False, True])
def test_it_has_no_derivative_of_its_own(in_loop):
    def f(x):
        if in_loop:
            return frit.scan(lambda y, _: (y, host(np.sin, y)), x, None, length=2)[1].sum()
        return host(np.sin, x)

    with pytest.raises(NotImplementedError, match="pure_callback has no derivative"):
        frit.grad(f)(1.0)
    with pytest.raises(NotImplementedError, match="pure_callback has no derivative"):
        frit.jvp(f, (1.0,), (1.0,))
    assert float(frit.grad(lambda x: x * f(frit.stop_gradient(x)))(0.0)) == 0


def test_a_callback_may_call_the_same_function(put):
    def below(n):
        return np.asarray(factorial(put(n - 1)).to_device("cpu"))

    @frit.compile
    def factorial(n):
        kept = n * frit.arange(1000)
        return frit.cond(n > 1, lambda: host(below, n), lambda: n) * kept[host(np.sign, n)]

    assert int(factorial(put(5))) == 120


def test_threads_call_back_at_once(put):
    meeting = threading.Barrier(3, timeout=60)
    f = frit.compile(lambda x: host(lambda y: (meeting.wait(), y + 1)[1], frit.cumsum(x)) * x)
    results = {}

    def work(k):
        results[k] = float(f(put(np.full(50, k))).sum())

    threads = [threading.Thread(target=work, args=(k,)) for k in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {k: k * (k * 1275 + 50) for k in range(3)}


def test_a_callback_has_subnormals():
    f = frit.compile(lambda x: host(lambda x: x * 1e-300 * 1e-10 * 1e300, x), flush_subnormals=True)
    assert float(f(np.float64(1))) == pytest.approx(1e-10)


def test_a_callback_lives_as_long_as_its_program():
    class Model:
        def __init__(self):
            self.f = frit.compile(lambda x: host(lambda x: x + (self is not None), x))

    model = Model()
    model.f(1.0)
    gc.collect()
    assert float(model.f(1.0)) == 2
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None


def test_a_nan_is_put_down_to_it():
    with frit.debug_nans(), pytest.raises(FloatingPointError, match="came from a callback"):
        frit.compile(lambda x: 2 * host(lambda x: x * np.nan, x))(1.0)


@pytest.mark.parametrize(
    "body, error, text",
    [
        (lambda x: host(lambda x: x[:1], x), TypeError, r"float32\[1\], and not float32\[2\]"),
        (lambda x: host(lambda x: (x, x), x), TypeError, "the function gave"),
        (lambda x: host(np.sqrt, x.astype("int32")), TypeError, "and not int32"),
        (lambda x: frit.pure_callback(np.sin, (2,), x), TypeError, "ShapeDtypeStruct"),
        (lambda x: frit.debug.callback(x), TypeError, "expected a function"),
        (lambda x: frit.debug.print(x), TypeError, "a format"),
        (lambda x: frit.debug.print("x", x), ValueError, "f-string"),
    ],
)
def test_mistakes_are_named(body, error, text):
    with pytest.raises(error, match=text):
        frit.compile(body)(frit.ones(2))


def test_it_cannot_be_saved_or_exported(tmp_path):
    f = frit.compile(lambda x: frit.fori_loop(0, 2, lambda _, y: host(np.sin, y), x))
    for name in ("f.frit", "libf.so"):
        with pytest.raises(NotImplementedError, match="callback"):
            f.export(tmp_path / name, frit.ones(2))
    assert not list(tmp_path.iterdir())


def random_program(dice, log, depth=0):
    """A function of two matrices of small whole numbers, on which float arithmetic is exact."""
    k = int(dice.integers(1000))
    inner = [random_program(dice, log, depth + 1) for _ in range(2 if depth < 2 else 0)]
    plain = [
        lambda a, b: log(k, a.sum(), b[0]) or (a, b),
        lambda a, b: log(k, a.T[1, :5]) or (b, a),
        lambda a, b: (b, host(lambda x: (3 * x + 1) % 7, a)),
        lambda a, b: (a @ (b.T @ b % 3) % 7, b),
        lambda a, b: (a.at[k % len(a)].set(b[0]), b),
        lambda a, b: (a, (b + a.sum(axis=k % 2, keepdims=True)) % 7),
    ]
    nesting = [
        lambda a, b: frit.fori_loop(0, k % 4, lambda _, c: inner[0](*c), (a, b)),
        lambda a, b: frit.cond(a[0, 0] > 3, *inner, a, b),
        lambda a, b: frit.checkpoint(inner[1])(a, b),
        lambda a, b: frit.while_loop(
            lambda c: c[0] > 0, lambda c: (c[0] - 3, *inner[1](*c[1:])), (b[0, 0], a, b)
        )[1:],
    ]
    steps = dice.choice(plain + nesting * bool(inner), 4)
    return lambda *arrays: functools.reduce(lambda c, step: step(*c), steps, arrays)


@pytest.mark.parametrize("seed", range(12))
def test_random_programs(log, seed):
    dice = np.random.default_rng(seed)
    f = random_program(dice, log)
    shape = [(2, 2), (3000, 4), (400, 70)][seed % 3]
    a, b = (frit.asarray(dice.integers(0, 7, (3, *shape)), dtype="float32") for _ in range(2))
    with frit.disable_compile():
        lanes = [(f(x, y), log.take()) for x, y in zip(a, b, strict=True)]
    np.testing.assert_array_equal(frit.compile(f)(a[0], b[0]), lanes[0][0])
    assert log.take() == lanes[0][1]
    results = frit.compile(frit.vmap(f))(a, b)
    np.testing.assert_array_equal(np.stack(results, axis=1), [values for values, _ in lanes])
    assert sorted(log.take(), key=str) == sorted((x for _, seen in lanes for x in seen), key=str)
