"""custom_jvp, mostly with true rules for functions whose own derivatives are hidden."""

import numpy as np
import pytest

import frit

X = np.array([0.3, -0.7, 1.1])


@frit.custom_jvp
def sine(x):
    return frit.stop_gradient(frit.sin(x))


@sine.defjvp
def _(primals, tangents):
    return sine(primals[0]), tangents[0] * sine(primals[0] + np.pi / 2)


def forward(f):
    return lambda x: frit.jvp(f, (x,), (frit.ones_like(x),))[1]


def reverse(f):
    return frit.grad(lambda x: frit.sum(f(x)))


def with_rule(rule, f=lambda x: x):
    custom = frit.custom_jvp(f)
    custom.defjvp(lambda xs, ts: (f(*xs), rule(*xs, *ts)))
    return custom


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize("first", [forward, reverse])
@pytest.mark.parametrize("second", [forward, reverse])
def test_the_rule_holds_at_every_order(first, second):
    assert_close(first(sine)(X), np.cos(X))
    assert_close(second(first(sine))(X), -np.sin(X))
    assert_close(first(second(first(sine)))(X), -np.cos(X))


def in_scan(sin):
    def step(state, x):
        return frit.cond(x > 0, lambda: sin(state * x), lambda: state + sin(x)), state

    return lambda xs: frit.scan(step, xs[2], xs)[1]


def in_lanes_that_end_apart(sin):
    def lane(x, shared):
        def step(state):
            return state[0] + 1, sin(state[1] * shared) + sin(shared)

        return frit.while_loop(lambda state: state[0] < 3 * x, step, (0, x), max_steps=5)[1]

    return lambda xs: frit.vmap(lane, (0, None))(xs, xs[0])


def in_checkpoint(sin):
    return frit.checkpoint(lambda x: sin(sin(x) * x))


@pytest.mark.parametrize("wrap", [in_scan, in_lanes_that_end_apart, in_checkpoint])
def test_in_loops_and_lanes(wrap):
    def derivatives(f):
        return frit.jacfwd(f)(X), reverse(f)(X), frit.hessian(f)(X), reverse(forward(f))(X)

    frit.tree.map(assert_close, derivatives(wrap(sine)), derivatives(wrap(frit.sin)))


def test_in_a_differential_equation():
    def solve(sin):
        ts = np.array([0.0, 1.0])
        return lambda k: frit.ode.solve(lambda u, t, k: sin(k * u), X, ts, k, rtol=1e-9, atol=1e-9)

    for mode in forward, reverse:
        np.testing.assert_allclose(mode(solve(sine))(X), mode(solve(frit.sin))(X), atol=1e-6)


def test_a_graph_file_keeps_the_rule_for_two_derivatives(tmp_path):
    frit.compile(in_scan(sine)).export(tmp_path / "f.frit", X)
    graph = frit.load_graph(tmp_path / "f.frit")
    assert_close(frit.hessian(lambda x: graph(x)[0])(X), frit.hessian(in_scan(frit.sin))(X))
    for mode in forward, reverse:
        with pytest.raises(NotImplementedError, match="more than twice"):
            mode(mode(mode(lambda x: graph(x)[0])))(X)


def test_implicit_derivative_of_a_loop_without_a_bound():
    @frit.custom_jvp
    def root(a):
        return frit.while_loop(lambda x: abs(x * x - a) > 1e-14, lambda x: (x + a / x) / 2, a)

    root.defjvps(lambda t, x, a: t / (2 * x))
    assert_close(frit.vmap(frit.grad(frit.grad(root)))(abs(X)), -(abs(X) ** -1.5) / 4)


def test_a_rule_may_hold_loops_checks_and_other_derivatives():
    def smooth(x):
        return frit.scan(lambda c, x: (frit.tanh(c + x),) * 2, x[0] * 0, x)[1][frit.arange(3) % 2]

    def jointly(xs, ts):
        def step(state, pair):
            y = frit.tanh(state[0] + pair[0])
            return ((y, (1 - y * y) * (state[1] + pair[1])),) * 2

        ys, changes = frit.scan(step, (xs[0][0] * 0,) * 2, (xs[0], ts[0]))[1]
        return ys[frit.arange(3) % 2], changes[frit.arange(3) % 2]

    expected = frit.jacrev(smooth)(X), frit.hessian(smooth)(X)
    for rule in jointly, lambda xs, ts: frit.jvp(smooth, xs, ts):
        custom = frit.custom_jvp(smooth)
        custom.defjvp(rule)
        frit.tree.map(assert_close, (frit.jacrev(custom)(X), frit.hessian(custom)(X)), expected)


def test_a_rule_may_apply_custom_functions_to_its_tangents():
    @frit.custom_jvp
    def scaled(a, x):
        return frit.cumsum(a * x)

    scaled.defjvps(lambda t, y, a, x: scaled(t, x), lambda t, y, a, x: scaled(a, t))
    for transform in frit.jacrev, frit.hessian, lambda f: frit.jacrev(frit.jacrev(f)):
        expected = transform(lambda x: frit.cumsum(x**3))(X)
        assert_close(transform(lambda x: scaled(x * x, x))(X), expected)

    doubled = frit.custom_vjp(lambda x: 2 * frit.stop_gradient(x))
    doubled.defvjp(lambda x: (doubled(x), None), lambda _, g: (doubled(g),))
    assert frit.grad(with_rule(lambda x, t: doubled(t * x)))(3.0) == 6


def test_a_check_of_the_tangents_sees_the_real_ones():
    f = with_rule(lambda x, t: x[frit.where(t[0] == 0, 9, 1)] * t)
    assert_close(forward(f)(X), [X[1]] * 3)
    with pytest.raises(IndexError):
        frit.jvp(f, (X,), (0 * X,))


def test_trees_integers_and_other_arguments():
    def f(name, p, n, scale=2.0):
        return {"sum": p["a"] + p["b"], "n": n, "flat": p["a"] * scale}

    custom = frit.custom_jvp(f, nondiff_argnums=(0,))

    @custom.defjvp
    def _(name, primals, tangents):
        p, n, scale = tangents
        change = len(name) * p["a"] + primals[1] * p["b"] + n + scale
        return f(name, *primals), {"n": None, "flat": None, "sum": change}

    def total(p):
        result = custom("abc", p, n=frit.asarray(5))
        return result["sum"] + result["flat"] + result["n"]

    for jacobian in frit.jacfwd, frit.jacrev:
        assert jacobian(total)({"b": frit.ones(()), "a": 1.0}) == {"a": 3, "b": 5}


def test_a_rule_may_use_any_linear_op():
    def rule(x, t):
        moved = frit.cumsum(frit.tile(t, (400,)))[-3:].at[frit.asarray([2, 0])].add(t[:2] / x[:2])
        return frit.outer(x, x) @ frit.where(x > 0, moved, t.mean()).at[1].set(0)

    expected = np.stack([rule(frit.asarray(X), t) for t in frit.eye(3, dtype=frit.float64)], 1)
    assert_close(frit.jacrev(with_rule(rule))(X), expected)


def in_a_loop(x, t):
    return frit.fori_loop(0, 3, lambda _, pair: (pair[0] * pair[1], t), (x, x))[0]


@pytest.mark.parametrize(
    "rule", [lambda x, t: t * t, lambda x, t: x / t, lambda x, t: frit.clip(t, -1, 1), in_a_loop]
)
def test_a_rule_that_is_not_linear_has_no_gradient(rule):
    assert_close(forward(with_rule(rule))(X), rule(X, frit.ones(3, dtype=frit.float64)))
    with pytest.raises(ValueError, match="linear in its tangents"):
        reverse(with_rule(rule))(X)


@pytest.mark.parametrize("mode", [forward, reverse])
def test_refusals(mode):
    with pytest.raises(NotImplementedError, match="custom_jvp: the function closes over"):
        mode(lambda w: with_rule(lambda x, t: t, lambda x: x * w)(w))(X)
    with pytest.raises(TypeError, match=r"tangent 0 is float64\[\], but its result is float64"):
        mode(with_rule(lambda x, t: t[0]))(X)
    with pytest.raises(TypeError, match="but the tangent tuple"):
        mode(with_rule(lambda x, t: (t, t)))(X)
    with pytest.raises(AttributeError, match="call defjvp"):
        mode(frit.custom_jvp(frit.sin))(X)
