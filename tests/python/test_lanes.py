"""Loops over many lanes, which a CPU takes a block at a time."""

import re

import numpy as np
import pytest

import frit

LANES = 333  # no block divides it
RATES = np.array([0.7, 1.3])


def is_blocked(f, *args):
    """Whether a loop has another in it. None of the programs here nests loops itself."""
    return any(k.kind == "loop" and k.loop is not None for k in f.explain(*args).kernels)


def starts(lanes=LANES):
    return np.random.default_rng(0).uniform(0.1, 1, (lanes, 2))


def swing(xp, u, rates):
    """One step of a damped pendulum, whose state is the last axis."""
    angle, speed = u[..., 0], u[..., 1]
    force = -rates[0] * xp.sin(angle) - rates[1] * speed
    return u + 0.1 * xp.stack([speed, force], axis=-1)


def fixed(u, rates):
    return frit.fori_loop(0, 20, lambda _, u: swing(frit, u, rates), u)


def until_slow(u, rates):
    def goes_on(u):
        return (u * u).sum() > 0.05

    return frit.while_loop(goes_on, lambda u: swing(frit, u, rates), u, max_steps=200)


def numpy_fixed(u, rates):
    for _ in range(20):
        u = swing(np, u, rates)
    return u


def numpy_until_slow(u, rates):
    while (goes_on := (u * u).sum(-1, keepdims=True) > 0.05).any():
        u = np.where(goes_on, swing(np, u, rates), u)
    return u


def differences(f, x, step=1e-7):
    """By each element along the last axis, of a function whose results add up."""
    changes = [(f(x + step * e) - f(x - step * e)) / (2 * step) for e in np.eye(x.shape[-1])]
    return np.stack(changes, axis=-1)


ENSEMBLES = {
    "by hand": (fixed, numpy_fixed),
    "vmap": (frit.vmap(fixed, in_axes=(0, None)), numpy_fixed),
    "vmap of while": (frit.vmap(until_slow, in_axes=(0, None)), numpy_until_slow),
}


@pytest.mark.parametrize("name", ENSEMBLES)
def test_an_ensemble_and_its_gradients_run_in_blocks(name):
    run, oracle = ENSEMBLES[name]

    @frit.compile
    def f(u, rates):
        def loss(u, rates):
            return (run(u, rates) ** 2).sum() + (rates**2).sum()

        return run(u, rates), frit.grad(loss, argnums=(0, 1))(u, rates)

    u = starts()
    assert all(k.loop is not None for k in f.explain(u, RATES).kernels if "sin" in k.ops)
    assert is_blocked(f, u, RATES)
    ends, (by_starts, by_rates) = f(u, RATES)
    np.testing.assert_allclose(ends, oracle(u, RATES), atol=1e-13)
    expected = differences(lambda u: (oracle(u, RATES) ** 2).sum(-1), u)
    np.testing.assert_allclose(by_starts, expected, atol=1e-7)
    expected = differences(lambda rates: (oracle(u, rates) ** 2).sum() + (rates**2).sum(), RATES)
    np.testing.assert_allclose(by_rates, expected, rtol=1e-6)


@pytest.mark.parametrize("lanes", [128, 129, 512, 1001])
def test_lanes_keep_their_numbers_inputs_and_histories(lanes):
    def program(xp, scan, xs, u):
        def step(u, x):
            for _ in range(4):
                u = (xp.sin(u * x) + xp.cos(u + xp.arange(lanes, dtype=u.dtype))) / 2
            return u, (u, u.sum())

        last, (path, totals) = scan(step, u, xs)
        return path, totals, last.max(), (1 + last / 100).prod()

    def numpy_scan(step, u, xs):
        ys = []
        for x in xs:
            u, y = step(u, x)
            ys.append(y)
        return u, map(np.array, zip(*ys, strict=True))

    f = frit.compile(lambda xs, u: program(frit, frit.scan, xs, u))
    args = np.random.default_rng(1).uniform(0, 1, (6, lanes)), starts(lanes)[:, 0]
    assert is_blocked(f, *args)
    for actual, expected in zip(f(*args), program(np, numpy_scan, *args), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-9)


@pytest.mark.parametrize("shape", [(50, 5000), (50, 5000, 16), (50, 16, 5000)])
def test_blocks_read_their_part_of_the_inputs_where_it_lies(shape):
    def step(u, x):
        return frit.tanh(frit.sin(u) + frit.cos(x)), None

    f = frit.compile(lambda xs: frit.scan(step, xs[0], xs)[0])
    xs = np.zeros(shape, np.float32)
    assert is_blocked(f, xs)
    per_thread = xs.nbytes * 256 / 5000
    assert f.explain(xs).peak_bytes < 1.1 * xs.nbytes + frit.get_threads() * per_thread


MIXES = {
    "mean": lambda xp, u: u.mean(0),
    "max": lambda xp, u: u.max(0),
    "neighbour": lambda xp, u: xp.roll(u, 1, axis=0),
    "mirror": lambda xp, u: u[::-1],
    "first": lambda xp, u: u[0],
    "pairs": lambda xp, u: xp.tanh(u[:, None] - u[None]).mean(1),
    "shuffle": lambda xp, u: u[xp.arange(LANES) * 2 % LANES],
    "reshape": lambda xp, u: u.reshape(2, LANES).T,
}


@pytest.mark.parametrize("name", MIXES)
def test_lanes_that_read_each_other_stay_in_step(name):
    def step(xp, u):
        return swing(xp, u, RATES) + 0.1 * MIXES[name](xp, u)

    f = frit.compile(lambda u: frit.fori_loop(0, 20, lambda _, u: step(frit, u), u))
    u = expected = starts()
    for _ in range(20):
        expected = step(np, expected)
    assert not is_blocked(f, u)
    np.testing.assert_allclose(f(u), expected, atol=1e-12)


def test_a_loop_by_hand_goes_on_in_every_lane_while_any_asks():
    def goes_on(u):
        return (u * u).sum(-1).max() > 0.05

    f = frit.compile(lambda u: frit.while_loop(goes_on, lambda u: swing(frit, u, RATES), u))
    u = expected = np.sort(starts(), axis=0)
    while goes_on(expected):
        expected = swing(np, expected, RATES)
    np.testing.assert_allclose(f(u), expected, atol=1e-12)


def test_a_gradient_that_needs_the_whole_ensemble_first():
    """The backward loop cannot go with the forward one, whose histories it reads."""
    run, oracle = ENSEMBLES["vmap of while"]
    u = np.sort(starts(), axis=0)
    f = frit.compile(frit.grad(lambda rates, u: run(u, rates).std()))
    expected = differences(lambda rates: oracle(u, rates).std(), RATES)
    np.testing.assert_allclose(f(RATES, u), expected, rtol=1e-5)


def test_a_gradient_that_cannot_be_blocked_keeps_one_copy_of_its_histories():
    def loss(rates, u):
        return frit.fori_loop(0, 100, lambda _, u: swing(frit, u, rates * rates), u).sum()

    u = starts(10_000)
    assert frit.compile(frit.grad(loss)).explain(RATES, u).peak_bytes < 200 * u.nbytes


def test_ensembles_in_a_row_and_in_a_loop():
    def twice(run, u):
        u = run(u, RATES)
        return run(u - u.mean(0), RATES)

    f = frit.compile(lambda u: frit.fori_loop(0, 2, lambda _, u: twice(fixed, u), u))
    u = starts()
    assert sum(k.kind == "loop" for k in f.explain(u).kernels) == 5
    np.testing.assert_allclose(f(u), twice(numpy_fixed, twice(numpy_fixed, u)), atol=1e-12)


def decay(u, rate, max_steps=64):
    times = np.array([0.0, 1.0])
    return frit.ode.solve(lambda u, t, rate: -rate * u, u, times, rate, max_steps=max_steps)[-1]


def test_adaptive_ensembles_take_memory_for_little_but_their_results():
    threads = frit.get_threads()
    solve = frit.compile(frit.vmap(decay))
    slope = frit.compile(frit.vmap(frit.grad(lambda rate, u: decay(u, rate).sum())))
    u, rates = starts(200_000), np.linspace(0.1, 3, 200_000)
    ends = u * np.exp(-rates)[:, None]
    assert solve.explain(u, rates).peak_bytes < rates.nbytes + 3.2 * u.nbytes + threads * 200_000
    assert slope.explain(rates, u).peak_bytes < u.nbytes + 3.2 * rates.nbytes + threads * 3_000_000
    np.testing.assert_allclose(solve(u, rates), ends, rtol=1e-4)
    np.testing.assert_allclose(slope(rates, u), -ends.sum(1), rtol=1e-4)


@pytest.mark.parametrize("member", [0, 200, LANES - 1])
def test_one_member_fails_the_call(member):
    f = frit.compile(frit.vmap(decay), donate_argnums=0)
    u, rates = frit.asarray(starts()), np.ones(LANES)
    rates[member] = 1e6
    with pytest.raises(Exception, match="max_steps"):
        f(u, rates)
    np.testing.assert_array_equal(u, starts())


def test_a_profile_counts_the_steps_of_every_thread():
    f = frit.compile(fixed)
    u = starts(1 << 16)
    rows = f.profile(u, RATES, calls=1).kernels
    blocks = next(k for k in f.explain(u, RATES).kernels if k.kind == "loop")
    steps = 20 * int(re.search(r"\d+", blocks)[0])
    assert {row.runs for row in rows if row.kernel and "sin" in row.kernel.ops} == {steps}


def pendulum(xp, u, p):
    """The last parameter is unused."""
    pull = xp.sqrt(p[0]) / p[1] * xp.sin(u[..., 0])
    return xp.stack([u[..., 1], -pull - p[2] * u[..., 1]], axis=-1)


def swung(u, p):
    return frit.fori_loop(0, 50, lambda _, u: u + 0.02 * pendulum(frit, u, p), u)


def solved(u, p):
    def field(u, _, p):
        return pendulum(frit, u, p)

    return frit.ode.solve(field, u, np.linspace(0, 1, 3), p, rtol=1e-9, atol=1e-9, max_steps=64)


@pytest.mark.parametrize(
    "run",
    [swung, frit.vmap(swung, (0, None)), frit.vmap(solved, (0, None))],
    ids=["hand", "vmap", "ode"],
)
def test_a_gradient_through_shared_work_runs_in_blocks(run):
    u, p = starts(), np.array([9.8, 2, 0.1, 5])
    loss = frit.compile(lambda p: (run(u, p) ** 2).mean())
    slope = frit.compile(frit.grad(loss))
    assert is_blocked(slope, p)
    np.testing.assert_allclose(slope(p), differences(loss, p, 1e-5), rtol=1e-4)


def test_shared_work_has_second_derivatives():
    u, p, direction = starts(), np.array([9.8, 2, 0.1, 5]), np.array([1, -2, 3, 1.0])
    slope = frit.compile(frit.grad(lambda p: (swung(u, p) ** 2).mean()))
    got = frit.compile(frit.grad(lambda p: slope(p) @ direction))(p)
    wanted = (slope(p + 1e-6 * direction) - slope(p - 1e-6 * direction)) / 2e-6
    np.testing.assert_allclose(got, wanted, rtol=1e-6)


@pytest.mark.parametrize(
    ("steps", "limit"), [(0, -np.inf), (5, np.inf)], ids=["no step", "no lane"]
)
def test_shared_work_that_is_never_used_adds_zero_to_a_gradient(steps, limit):
    def loss(p, steps):
        def step(state):
            count, u = state
            pushed = u + frit.sqrt(p)
            return count + 1, frit.where(u > limit, pushed, u) if limit > 0 else pushed

        state = (np.int32(0), starts()[:, 0])
        return frit.while_loop(lambda state: state[0] < steps, step, state, max_steps=8)[1].sum()

    assert frit.compile(frit.grad(loss))(np.float64(0), np.int32(steps)) == 0
