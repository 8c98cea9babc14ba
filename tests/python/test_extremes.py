"""Values and derivatives at zero and at huge, tiny and infinite inputs, against closed forms."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pytest
from scipy import special, stats

import frit
from frit import nn, optim

inf, nan = math.inf, math.nan
DTYPES = ["float32", "float64"]
SIZES = [0, 1e-310, 1e-40, 1e-20, 1e-4, 0.5, 3, 6, 9, 13, 20, 37, 80, 100, 700, 1e4, 1e20, 1e38]
POINTS = np.array([sign * size for size in (*SIZES, 1e160, 1e308, inf) for sign in (1, -1)])

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def assert_close(actual: Any, exact: Any, ulps: Any = 8, label: object = "") -> None:
    """A subnormal result has the precision of the least normal one."""
    actual = np.asarray(actual)
    info = np.finfo(actual.dtype)
    exact = np.broadcast_to(np.asarray(exact, np.longdouble), actual.shape)
    rounded = exact.astype(actual.dtype)
    bound = ulps * np.longdouble(info.eps) * np.maximum(abs(exact), info.smallest_normal)
    close = np.where(np.isfinite(rounded), abs(actual - exact) <= bound, actual == rounded)
    close |= np.isnan(actual) & np.isnan(exact)
    assert close.all(), f"{label} at {np.argwhere(~close).T}: {actual[~close]}, not {exact[~close]}"


def both_ways(function: Callable[..., Any]) -> list[Callable[..., Any]]:
    return [function, frit.compile(function)]


def slope(function: Callable[..., Any]) -> Callable[..., Any]:
    return frit.grad(lambda *x: function(*x).sum())


def forward_slope(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x: frit.jvp(function, (x,), (frit.ones_like(x),))[1]


# ---- Functions of one variable. The closed forms take long doubles, which have range to spare.


def sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def bell(x: Any) -> Any:
    return sigmoid(x) * sigmoid(-x)


def density(x: Any) -> Any:
    return np.exp(-x * x / 2) / np.sqrt(8 * np.arctan(np.longdouble(1)))


def normal_cdf(x: Any) -> Any:
    tail = np.exp(-x * x / 2) * special.erfcx(abs(x.astype(float)) / 2**0.5) / 2
    return np.where(x < 0, tail, 1 - tail)


def cubic(x: Any, power: int = 1) -> Any:
    return math.sqrt(8 / math.pi) * (x + power * 0.044715 * x**3)


def huber(x: Any) -> Any:
    return frit.vmap(lambda error: nn.huber_loss(error, 0.0))(x)


def surprise(x: Any) -> Any:
    return frit.vmap(lambda logit: nn.binary_cross_entropy(logit, 1.0))(x)


# Each has frit's function, its value, its slope, and the exponent that magnifies roundings.
CURVES: dict[str, tuple[Callable[..., Any], ...]] = {
    "sigmoid": (nn.sigmoid, sigmoid, bell),
    "log_sigmoid": (nn.log_sigmoid, lambda x: -np.logaddexp(0, -x), lambda x: sigmoid(-x)),
    "softplus": (nn.softplus, lambda x: np.logaddexp(0, x), sigmoid),
    "logaddexp": (lambda x: frit.logaddexp(x, 0.0), lambda x: np.logaddexp(0, x), sigmoid),
    "silu": (nn.silu, lambda x: x * sigmoid(x), lambda x: sigmoid(x) + x * bell(x), abs),
    "gelu": (
        nn.gelu,
        lambda x: x * sigmoid(cubic(x)),
        lambda x: sigmoid(cubic(x)) + cubic(x, 3) * bell(cubic(x)),
        cubic,
    ),
    "exact gelu": (
        partial(nn.gelu, approximate=False),
        lambda x: x * normal_cdf(x),
        lambda x: normal_cdf(x) + x * density(x),
        lambda x: x * x / 2,
    ),
    "relu": (nn.relu, lambda x: np.maximum(x, 0), lambda x: x > 0),
    "leaky_relu": (
        nn.leaky_relu,
        lambda x: np.maximum(x, x / 100),
        lambda x: np.where(x < 0, 0.01, 1),
    ),
    "elu": (nn.elu, lambda x: np.where(x > 0, x, np.expm1(x)), lambda x: np.exp(np.minimum(x, 0))),
    "huber": (
        huber,
        lambda x: np.where(abs(x) > 1, abs(x) - 0.5, x * x / 2),
        lambda x: np.clip(x, -1, 1),
    ),
    "binary_cross_entropy": (surprise, lambda x: np.logaddexp(0, -x), lambda x: -sigmoid(-x)),
    "tanh": (frit.tanh, np.tanh, lambda x: 4 * bell(2 * x)),
    "sinh": (frit.sinh, np.sinh, np.cosh),
    "cosh": (frit.cosh, np.cosh, np.sinh),
    "exp": (frit.exp, np.exp, np.exp),
    "expm1": (frit.expm1, np.expm1, np.exp),
    "atan": (frit.atan, np.arctan, lambda x: 1 / (1 + x * x)),
    "asinh": (frit.asinh, np.arcsinh, lambda x: 1 / np.hypot(x, 1)),
    "erf": (
        frit.erf,
        lambda x: special.erf(x.astype(float)),
        lambda x: np.exp(-x * x) * 2 / math.sqrt(math.pi),
        np.square,
    ),
    "hypot": (lambda x: frit.hypot(x, 1.0), lambda x: np.hypot(x, 1), lambda x: x / np.hypot(x, 1)),
    "atan2": (lambda x: frit.atan2(1.0, x), lambda x: np.arctan2(1, x), lambda x: -1 / (1 + x * x)),
    "zeroth power": (lambda x: x ** frit.zeros_like(x), np.ones_like, np.zeros_like),
}
POSITIVE_CURVES: dict[str, tuple[Callable[..., Any], ...]] = {
    "sqrt": (frit.sqrt, np.sqrt, lambda x: 0.5 / np.sqrt(x)),
    "log": (frit.log, np.log, np.reciprocal),
    "log2": (frit.log2, np.log2, lambda x: 1 / (x * math.log(2))),
    "log10": (frit.log10, np.log10, lambda x: 1 / (x * math.log(10))),
    "log1p": (frit.log1p, np.log1p, lambda x: 1 / (1 + x)),
    "reciprocal": (frit.reciprocal, np.reciprocal, lambda x: -1 / (x * x)),
    "power": (lambda x: x**1.5, lambda x: x**1.5, lambda x: 1.5 * x**0.5),
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", CURVES | POSITIVE_CURVES)
def test_values_and_slopes(name: str, dtype: str) -> None:
    function, value, derivative, *exponent = (CURVES | POSITIVE_CURVES)[name]
    x = (POINTS if name in CURVES else abs(POINTS)).astype(dtype)
    # Where a formula has no value at infinity, its limit is its value far beyond float64.
    wide = np.clip(x.astype(np.longdouble), -np.longdouble("1e1000"), np.longdouble("1e1000"))
    exact = value(x.astype(np.longdouble))
    exact = np.where(np.isnan(exact), value(wide), exact)
    ulps = 8 + 2 * np.minimum(abs(exponent[0](wide)), 800) if exponent else 8

    def results(x: Any) -> Any:
        return function(x), slope(function)(x), forward_slope(function)(x)

    for run in both_ways(results):
        y, reverse, forward = run(x)
        assert_close(y, exact, ulps, "value")
        assert_close(reverse, derivative(wide), ulps, "reverse mode")
        assert_close(forward, derivative(wide), ulps, "forward mode")


@pytest.mark.parametrize(
    ("function", "second", "third_at_zero"),
    [
        (nn.sigmoid, lambda x: -bell(x) * np.tanh(x / 2), -1 / 8),
        (frit.tanh, lambda x: -8 * bell(2 * x) * np.tanh(x), -2),
        (nn.softplus, bell, 0),
        (nn.silu, lambda x: bell(x) * (2 - x * np.tanh(x / 2)), 0),
        (partial(nn.gelu, approximate=False), lambda x: density(x) * (2 - x * x), 0),
    ],
)
def test_higher_derivatives(function: Any, second: Any, third_at_zero: float) -> None:
    x = np.float32([0, 0.5, -0.5, 6, -6, 12, -12, 1e20, -1e20, inf, -inf])
    exact = second(np.clip(x.astype(np.longdouble), -1e30, 1e30))
    assert_close(slope(slope(function))(x), exact, 100)
    assert_close(forward_slope(slope(function))(x), exact, 100)
    assert float(slope(slope(slope(function)))(x[0])) == pytest.approx(third_at_zero, abs=1e-6)


@pytest.mark.parametrize("dtype", DTYPES)
def test_exact_gelu_everywhere(dtype: str) -> None:
    x = np.linspace(-38, 10, 4001, dtype=dtype)
    wide = x.astype(np.longdouble)
    assert_close(nn.gelu(x, approximate=False), wide * normal_cdf(wide), 8 + x * x / 2)


def test_slopes_by_a_second_operand() -> None:
    assert float(frit.grad(lambda a: nn.leaky_relu(np.float32([inf, -2]), a).sum())(0.1)) == -2
    assert float(frit.grad(lambda y: frit.pow(np.float32(inf), y))(np.float32(-1))) == 0


@pytest.mark.parametrize("choose", [frit.maximum, frit.minimum])
def test_two_nans_tie(choose: Any) -> None:
    x = np.float32([nan, 1, inf])
    assert_close(slope(lambda x: choose(x, x))(x), 1, 0)
    assert_close(forward_slope(lambda x: choose(x, x))(x), 1, 0)


# ---- Subnormals


def test_subnormals_are_kept() -> None:
    for run in both_ways(lambda x: frit.log(frit.prod(x))):
        assert float(run(frit.full(40, 0.1))) == pytest.approx(40 * math.log(0.1), abs=1e-4)
    for run in both_ways(lambda p: frit.log(p + 1e-40)):
        assert float(run(frit.zeros(()))) == pytest.approx(40 * math.log(0.1), abs=1e-4)
    for run in both_ways(lambda x, y: (frit.exp(x), y > 0)):
        power, is_positive = run(np.array([-740.0]), np.array([1e-310]))
        assert (power.item(), is_positive.item()) == (math.exp(-740), True)


# ---- Softmax and its losses


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("lead", [0, 3, 20, 80, 1e30, -20, -80])
def test_a_confident_softmax(lead: float, dtype: str) -> None:
    x = np.array([lead, 0, -inf], dtype)
    right, wrong = sigmoid(np.longdouble(lead)), sigmoid(-np.longdouble(lead))
    loss, towards = np.logaddexp(0, -np.longdouble(lead)), np.array([1, -1, 0])
    cases: list[tuple[Callable[..., Any], Any, Any]] = [
        (lambda x: nn.softmax(x)[0], right, right * wrong * towards),
        (lambda x: nn.log_softmax(x)[0], -loss, wrong * towards),
        (lambda x: nn.logsumexp(x - float(lead)), loss, [right, wrong, 0]),
        (lambda x: nn.cross_entropy(x, np.int32(0)), loss, -wrong * towards),
        (lambda x: nn.cross_entropy(x, np.array([1, 0, 0], dtype)), loss, -wrong * towards),
    ]
    for number, (function, value, gradient) in enumerate(cases):
        y, reverse = frit.value_and_grad(function)(x)
        assert_close(y, value, label=number)
        assert_close(reverse, gradient, label=number)
        _, forward = frit.jvp(function, (x,), (np.array([1, 0, 0], dtype),))
        assert_close(forward, gradient[0], label=number)


def test_the_curvature_of_cross_entropy() -> None:
    x = np.array([0.3, -1.0, 2.0])
    p = special.softmax(x)
    gradient = frit.grad(lambda x: nn.cross_entropy(x, np.int32(1)))
    rows = [frit.jvp(gradient, (x,), (direction,))[1] for direction in np.eye(3)]
    np.testing.assert_allclose(rows, np.diag(p) - np.outer(p, p), rtol=1e-13)


# ---- Norms

SCALES = [("float32", 1e-30), ("float32", 1), ("float32", 1e19), ("float32", 1e36)]
SCALES += [("float64", 1e-200), ("float64", 1e200)]


@pytest.mark.parametrize(("dtype", "size"), SCALES)
@pytest.mark.parametrize("name", ["layer_norm", "rms_norm", "batch_norm_train"])
def test_normalisation_at_any_scale(name: str, dtype: str, size: float) -> None:
    def normalize(x: Any) -> Any:
        epsilon = 1e-30 if size >= 1 else 0
        if name != "batch_norm_train":
            return getattr(nn, name)(x, epsilon=epsilon)
        running = np.zeros(1, dtype), np.ones(1, dtype)
        return nn.batch_norm_train(x[:, None], None, None, *running, epsilon=epsilon)[0][:, 0]

    x = (np.array([3, -4, 9, 0]) * size).astype(dtype)
    centring = np.eye(4) - (name != "rms_norm") / 4
    deviation = centring @ x.astype(np.longdouble)
    spread = np.sqrt(np.mean(deviation**2))
    y = deviation / spread
    for run in both_ways(lambda x: (normalize(x), frit.grad(lambda x: normalize(x)[0])(x))):
        value, gradient = run(x)
        assert_close(value, y)
        assert_close(gradient, (centring[0] - y[0] * y / 4) / spread, 32)


@pytest.mark.parametrize(
    ("dtype", "size"), [*SCALES, ("float32", 8e37), ("float32", 2.0**-148), ("float64", 4e307)]
)
def test_clipping_at_any_scale(dtype: str, size: float) -> None:
    tree = [np.array([3 * size, 0], dtype), np.array([[-4 * size]], dtype)]
    limit = min(size, 1)

    def measure(tree: Any) -> Any:
        clipped, _ = optim.clip_by_global_norm(limit).update(tree, ())
        return clipped, frit.value_and_grad(optim.global_norm)(tree)

    for run in both_ways(measure):
        clipped, (norm, direction) = run(tree)
        assert_close(norm, 5 * np.longdouble(size))
        assert_close(frit.concat(clipped, axis=None), np.array([0.6, 0, -0.8]) * limit)
        assert_close(frit.concat(direction, axis=None), [0.6, 0, -0.8])


def test_clipping_zeros_and_nan() -> None:
    def clip(x: Any) -> Any:
        return optim.clip_by_global_norm(1.0).update(x, ())[0]

    assert_close(slope(clip)(np.zeros(2, np.float32)), 1, 0)
    assert_close(forward_slope(clip)(np.zeros(2, np.float32)), 1, 0)
    assert_close(clip(np.float32([nan, 1])), nan)


# ---- Random numbers


@pytest.mark.parametrize("dtype", DTYPES)
def test_truncated_normal_has_the_right_quantiles(dtype: str) -> None:
    bounds = [(6, 7), (2, inf), (1.9, 3), (-1, 8), (-7, -6), (-inf, -30), (10, 10.01), (1e3, inf)]
    low, high = np.array(bounds, dtype).T
    key, shape = frit.random.key(1), (500, len(bounds))
    shares = np.asarray(frit.random.uniform(key, shape, dtype), float)
    draws = frit.random.truncated_normal(key, low, high, shape, dtype)
    exact = stats.truncnorm.ppf(shares, low.astype(float), high.astype(float))
    tolerance = 1e-4 if dtype == "float32" else 1e-7
    np.testing.assert_allclose(draws, exact, rtol=tolerance / 100, atol=tolerance)
    constant = frit.random.truncated_normal(key, 6, 7, shape, dtype)
    np.testing.assert_allclose(constant[:, 0], exact[:, 0], atol=tolerance)
    assert float(frit.random.truncated_normal(key, 1e30, inf, (), dtype)) == pytest.approx(1e30)


def test_truncated_normal_moves_with_its_bounds() -> None:
    def draw(low: Any) -> Any:
        return frit.random.truncated_normal(frit.random.key(0), low, low + 1, dtype="float64")

    low = np.array([-9.0, -0.5, 1, 6])
    differences = (draw(low + 1e-4) - draw(low - 1e-4)) / 2e-4
    np.testing.assert_allclose(slope(draw)(low), differences, rtol=1e-6)


def test_rare_events_are_as_rare_as_asked() -> None:
    """The counts are Poisson's. A float32 draw alone would give about 16 for both of the first."""
    count = frit.compile(lambda key, p: frit.random.bernoulli(key, p, (2**27,)).sum())
    key = frit.random.key(0)
    assert count(key, 1e-12) == 0
    assert count(key, 2.0**-26) < 8
    assert abs(int(count(key, 2.0**-17)) - 1024) < 4 * 32


def test_uniform_over_the_whole_range() -> None:
    key = frit.random.key(0)
    shares = np.asarray(frit.random.uniform(key, (100,)), float)
    draws = frit.random.uniform(key, (100,), minval=-3e38, maxval=3e38)
    np.testing.assert_allclose(draws, (2 * shares - 1) * 3e38, atol=1e32)


# ---- Pooling and attention


@pytest.mark.parametrize(
    ("x", "options", "gradient"),
    [
        ([-inf, -3, -2, -7], {"size": 2, "padding": 1}, [1, 0, 1, 1]),
        ([-inf, -inf, -inf], {"size": 3, "stride": 1, "padding": "same"}, [2, 1, 0]),
        ([-inf], {"size": 1, "padding": 1}, [1]),
    ],
)
def test_padding_takes_no_gradient(x: list[float], options: Any, gradient: list[float]) -> None:
    for run in both_ways(slope(lambda x: nn.max_pool1d(x[None, :, None], **options))):
        assert run(np.float32(x)).tolist() == gradient


def test_padding_takes_no_gradient_from_large_windows_under_vmap() -> None:
    pool = frit.vmap(lambda x: nn.max_pool2d(x, 5, stride=1, padding=2))
    gradient = slope(pool)(frit.full((2, 1, 4, 4, 1), -inf))
    assert (gradient[:, 0, :2, :2, 0] == np.outer([3, 1], [3, 1])).all()
    assert gradient.sum() == 32


def hiding(length: int) -> dict[str, dict[str, Any]]:
    """Ways to hide the last two keys from every query."""
    seen = np.arange(length) < length - 2
    return {
        "lengths": {"key_value_seq_lengths": np.int32([length - 2])},
        "mask": {"mask": seen},
        "bias": {"bias": np.where(seen, 0, -inf).astype(np.float32)},
        "causal": {"is_causal": True},
        "window": {"local_window_size": (2, 0)},
    }


def attention_operands(length: int) -> list[Any]:
    random = np.random.default_rng(0)
    shapes = [(length - 2, 2, 3), (length, 1, 3), (length, 1, 3)]
    return [random.standard_normal(shape, np.float32) for shape in shapes]


@pytest.mark.parametrize(("way", "length"), [*((way, 6) for way in hiding(6)), ("lengths", 140)])
def test_attention_ignores_what_is_hidden(way: str, length: int) -> None:
    def loss(*operands: Any) -> Any:
        *arrays, scale = operands
        result = nn.dot_product_attention(*arrays, scale=scale, **hiding(length)[way])
        return (result**2).sum()

    run = frit.compile(frit.value_and_grad(loss, argnums=(0, 1, 2, 3)))
    query, key, value = attention_operands(length)
    clean = frit.tree.leaves(run(query, key, value, np.float32(0.5)))
    key[-2:, 0, 0] = value[-2:, 0, 1] = nan, inf
    dirty = frit.tree.leaves(run(query, key, value, np.float32(0.5)))
    for actual, expected in zip(dirty, clean, strict=True):
        assert np.isfinite(expected).all() and (actual == expected).all()


def test_attention_ignores_a_padded_query() -> None:
    query, key, value = attention_operands(6)
    gradient = frit.grad(
        lambda key: nn.dot_product_attention(query, key, value, query_seq_lengths=[3]).sum()
    )
    clean = gradient(key)
    query[3] = nan
    assert (gradient(key) == clean).all()


@pytest.mark.parametrize("bad", [nan, inf, -inf])
def test_attention_shows_what_is_seen(bad: float) -> None:
    query, key, value = attention_operands(6)
    expected = np.array(nn.dot_product_attention(query, key, value, is_causal=True))
    value[2, 0, 1] = expected[2:, :, 1] = bad
    result = nn.dot_product_attention(query, key, value, is_causal=True)
    np.testing.assert_array_equal(result, expected)


# ---- Optimisers

OPTIMIZERS: dict[str, Callable[..., optim.GradientTransformation]] = {
    "momentum": lambda rate: optim.sgd(rate, 0.9),
    "nesterov": lambda rate: optim.sgd(rate, 0.9, nesterov=True),
    "adam": lambda rate: optim.adam(rate, b2=0.95),
    "adamw": lambda rate: optim.adamw(rate, b2=0.95),
    "rmsprop": lambda rate: optim.rmsprop(rate, momentum=0.9),
    "clipped": lambda rate: optim.chain(optim.clip_by_global_norm(1.0), optim.adam(rate, b2=0.95)),
}


@pytest.mark.parametrize(("dtype", "steps"), [("float32", 2000), ("float64", 15000)])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_decayed_moments_become_zero(name: str, dtype: str, steps: int) -> None:
    optimizer, tiny = OPTIMIZERS[name](1e-3), np.finfo(dtype).smallest_normal
    params = np.ones(3, dtype)
    later = np.array([0, tiny / 64, tiny**0.5], dtype)  # dead, subnormal, and subnormal squared

    def step(state: Any, _: Any) -> Any:
        state = optimizer.update(later, state, params)[1]
        return state, [x for x in frit.tree.leaves(state) if x.ndim]

    state = optimizer.update(params, optimizer.init(params), params)[1]
    for history in frit.scan(step, state, None, length=steps)[1]:
        sizes = abs(np.asarray(history))
        assert ((sizes == 0) | (sizes >= tiny)).all()
        assert sizes[0, 0] > 0 and sizes[-1, 0] == 0


def test_the_running_statistics_of_a_dead_channel_become_zero() -> None:
    def step(running: Any, _: Any) -> Any:
        return nn.batch_norm_train(frit.zeros((2, 1)), None, None, *running)[1:], None

    running, _ = frit.scan(step, (frit.ones(1), frit.ones(1)), None, length=1200)
    assert [x.item() for x in running] == [0, 0]


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_derivatives_through_steps_where_a_gradient_is_zero(name: str) -> None:
    def loss(rate: Any) -> Any:
        optimizer, w = OPTIMIZERS[name](rate), frit.asarray(np.array([1.0, 2.0, 0.0]))
        state = optimizer.init(w)
        for _ in range(3):
            updates, state = optimizer.update(w * np.array([2.0, 0, 2]), state, w)
            w = optim.apply_updates(w, updates)
        return (w * w).sum()

    rate = np.float64(0.1)
    for function in (loss, frit.grad(loss)):
        difference = float(function(rate + 1e-6) - function(rate - 1e-6)) / 2e-6
        assert float(frit.grad(function)(rate)) == pytest.approx(difference, rel=1e-6)
        assert float(forward_slope(function)(rate)) == pytest.approx(difference, rel=1e-6)


def test_a_velocity_of_zero_has_a_derivative() -> None:
    optimizer, zeros = optim.sgd(0.5, 0.9), frit.zeros(2)
    assert_close(slope(lambda g: optimizer.update(g, optimizer.init(zeros))[0])(zeros), -0.5, 0)
