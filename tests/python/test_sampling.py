"""Draws against SciPy's distributions, and against what JAX 0.12.2 drew for the same key."""

import numpy as np
import pytest
from scipy import stats

import frit
from frit import random

KEY = random.key(7)
COUNT = 20_000
UNLIKELY = 1e-3


def test_the_draws_are_jaxs():
    a = np.float32([0.2, 0.9, 1, 1.1, 4, 300])
    for actual, expected in [
        (
            random.exponential(KEY, 6),
            [1.121134, 3.673671, 0.3607455, 0.5869124, 1.312622, 0.9967678],
        ),
        (random.gumbel(KEY, 6), [0.9304105, 3.660843, -0.1777602, 0.2082252, 1.159966, 0.7753099]),
        (random.gamma(KEY, a), [3.472793e-10, 0.5854715, 0.2527778, 2.266543, 2.241049, 290.8945]),
        (
            random.beta(KEY, a, a[::-1]),
            [1.082005e-7, 0.1937279, 0.2580002, 0.5823678, 0.8170861, 0.994334],
        ),
        (random.gamma(KEY, 1, 2000).mean(), 1.0047615),  # some of these redraw the normal alone
        (random.poisson(KEY, [0, 0.5, 9, 10, 40, 1000]), [0, 1, 9, 16, 34, 1002]),
        (random.categorical(KEY, np.log(a[:5]), shape=6), [1, 4, 4, 4, 4, 1]),
        (random.categorical(KEY, np.log(a).reshape(3, 2), 0, (3, 2)), [[2, 2], [2, 2], [1, 2]]),
    ]:
        np.testing.assert_allclose(actual, expected, rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("draw", "distribution", "parameters"),
    [
        (random.exponential, stats.expon, [()]),
        (random.gumbel, stats.gumbel_r, [()]),
        (random.gamma, stats.gamma, [(0.1,), (1.0,), (2.5,), (1e7,)]),
        (random.beta, stats.beta, [(0.1, 0.6), (2.0, 5.0), (1e6, 1e6)]),
    ],
)
def test_continuous_distributions(draw, distribution, parameters, dtype):
    compiled = frit.compile(lambda key, *given: draw(key, *given, COUNT, dtype))
    for given in parameters:
        x = np.asarray(compiled(KEY, *given))
        assert x.dtype == dtype
        assert stats.kstest(x, distribution(*given).cdf).pvalue > UNLIKELY, given


def test_poisson():
    compiled = frit.compile(lambda key, mean: random.poisson(key, mean, COUNT))
    jitter = np.random.default_rng(0).random(COUNT)
    for mean in 0.01, 3.0, 9.99, 10.0, 200.0, 1e9:
        k, distribution = np.asarray(compiled(KEY, mean)), stats.poisson(mean)
        levels = distribution.cdf(k - 1) + jitter * distribution.pmf(k)
        assert stats.kstest(levels, "uniform").pvalue > UNLIKELY, mean


def test_categorical():
    shares = np.array([[0.1, 0.5], [0.9, 0.2], [0, 0.3]])
    with np.errstate(divide="ignore"):
        labels = np.asarray(random.categorical(KEY, np.log(shares) + 50, 0, (COUNT, 2)))
    counts = (labels == np.arange(3)[:, None, None]).sum(1)
    assert counts[2, 0] == 0
    assert stats.chisquare(counts[shares > 0], COUNT * shares[shares > 0]).pvalue > UNLIKELY


def quantile_slope(distribution, x, parameters, which):
    level = distribution.cdf(x, *parameters)
    step = 1e-6 * np.eye(len(parameters))[which][:, None] * parameters
    ends = (
        distribution.ppf(level, *(parameters + step)),
        distribution.ppf(level, *(parameters - step)),
    )
    return (ends[0] - ends[1]) / (2 * step[which])


def test_a_gamma_draw_has_the_slope_of_its_quantile():
    a = np.repeat([0.05, 0.7, 1, 2, 30, 1e4], 5)
    x, slope = frit.jvp(lambda a: random.gamma(KEY, a, dtype=np.float64), (a,), (np.ones(30),))
    np.testing.assert_allclose(slope, quantile_slope(stats.gamma, np.asarray(x), a[None], 0), 1e-6)


def test_the_gradient_of_a_beta_mean_is_unbiased():
    gradient = frit.compile(frit.grad(lambda a, b: random.beta(KEY, a, b, 10**5).mean(), (0, 1)))
    for a, b in (2.0, 3.0), (0.02, 0.05):
        np.testing.assert_allclose(gradient(a, b), np.array([b, -a]) / (a + b) ** 2, rtol=0.05)


def test_each_key_of_a_map_draws_as_it_would_alone():
    def draw(key):
        return random.gamma(key, 0.8, 3), random.poisson(key, [2, 50])

    keys = random.split(KEY, 300)
    for mapped, alone in zip(frit.compile(frit.vmap(draw))(keys), draw(keys[299]), strict=True):
        np.testing.assert_allclose(mapped[299], alone, rtol=1e-5)


def test_edges():
    a = [0, np.inf, -0.1, -5, np.nan]
    np.testing.assert_array_equal(random.gamma(KEY, a), [0, np.inf, np.nan, np.nan, np.nan])
    assert np.isfinite(random.beta(KEY, 1e-4, 1e-4, 100)).all()
    assert np.isfinite(frit.grad(lambda a: random.gamma(KEY, a, 100).sum())(1e-4))
    assert random.gamma(KEY, 1, (0, 2)).shape == random.poisson(KEY, 1, (0, 2)).shape == (0, 2)


def test_errors():
    for mean in -1.0, np.nan, np.inf:
        with pytest.raises(ValueError, match="negative or not finite"):
            random.poisson(KEY, mean)
    with pytest.raises(OverflowError, match="does not fit int8"):
        random.poisson(KEY, 1000, dtype=np.int8)
    with pytest.raises(ValueError, match="no classes"):
        random.categorical(KEY, np.zeros((2, 0)))
    with pytest.raises(ValueError, match="fewer axes"):
        random.categorical(KEY, np.zeros((2, 3)), shape=())
    with pytest.raises(ValueError, match="random_gamma"):
        random.gamma(KEY, np.ones(3), 2)
    with pytest.raises(NotImplementedError, match="no second derivative"):
        frit.grad(frit.grad(lambda a: random.gamma(KEY, a)))(2.0)
