"""frit.nn against JAX: values, gradients, tangents and lanes, over odd sizes and every option."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax import lax

import frit
from frit import nn

jax.config.update("jax_disable_most_optimizations", True)

Function = Callable[..., Any]


def draw(*shapes: Any, seed: int = 0) -> tuple[Any, ...]:
    random = np.random.default_rng(seed)
    return tuple(random.standard_normal(shape).astype(np.float32) for shape in shapes)


def assert_close(actual: Any, expected: Any) -> None:
    for one, other in zip(frit.tree.leaves(actual), frit.tree.leaves(expected), strict=True):
        one, other = np.asarray(one), np.asarray(other)
        size = np.abs(other).max(initial=1)
        np.testing.assert_allclose(one, other, 0, 2e-5 * size, equal_nan=False, strict=True)


def pulled_back(xp: Any, f: Function, weights: Any, *args: Any) -> Any:
    y, pull = xp.vjp(f, *args)
    return y, pull(weights)


def check(ours: Function, theirs: Function, *shapes: Any, lanes: bool = True) -> None:
    args, tangents = draw(*shapes), draw(*shapes, seed=1)
    (weights,) = draw(jax.eval_shape(theirs, *args).shape, seed=2)
    backward = partial(pulled_back, frit, ours, weights)
    y, gradients = jax.jit(partial(pulled_back, jax, theirs))(weights, *args)
    assert_close(frit.compile(backward)(*args), (y, gradients))

    # Forward mode is the transpose of reverse mode.
    terms = np.asarray(frit.jvp(ours, args, tangents)[1], np.float64) * weights
    expected = sum(np.vdot(np.float64(g), t) for g, t in zip(gradients, tangents, strict=True))
    assert abs(terms.sum() - expected) <= 1e-5 * np.abs(terms).sum() + 1e-6

    if lanes:
        # The first argument has its lanes last, the last has them first, and the rest have none.
        axes = (-1, *[None] * (len(args) - 2), 0)[: len(args)]
        second = [x if a is None else t for x, t, a in zip(args, tangents, axes, strict=True)]
        both = [
            x if a is None else np.stack([x, t], a)
            for x, t, a in zip(args, second, axes, strict=True)
        ]
        looped = frit.tree.map(lambda *xs: np.stack(xs), (y, gradients), backward(*second))
        assert_close(frit.vmap(backward, axes)(*both), looped)
        total = frit.vjp(frit.vmap(ours, axes), *both)[1](np.stack([weights] * 2))
        assert_close(total[0], np.moveaxis(looped[1][0], 0, -1))


def test_activations() -> None:
    def all_of(xp: Any, x: Any) -> Any:
        names = "relu sigmoid log_sigmoid softplus silu gelu leaky_relu elu softmax log_softmax"
        x = 3 * x
        return [
            *(getattr(xp, name)(x) for name in names.split()),
            xp.gelu(x, approximate=False),
            xp.leaky_relu(x, 0.3),
            xp.elu(x, 0.5),
            xp.softmax(x, axis=0),
            xp.softmax(x, axis=(0, 2)),
            xp.logsumexp(x, axis=1, keepdims=True) + x,
        ]

    check(lambda x: frit.stack(all_of(nn, x)), lambda x: jnp.stack(all_of(jax.nn, x)), (3, 2, 5))


def their_conv(
    x: Any, w: Any, stride: Any = 1, padding: Any = "same", dilation: Any = 1, groups: int = 1
) -> Any:
    axes = x.ndim - 2
    layout = tuple(form.format("DHW"[-axes:]) for form in ("N{}C", "{}IO", "N{}C"))
    steps, gaps = np.broadcast_to(stride, axes), np.broadcast_to(dilation, axes)
    return lax.conv_general_dilated(
        x, w, tuple(steps), their_padding(padding, axes), None, tuple(gaps), layout, groups
    )


def their_padding(padding: Any, axes: int) -> Any:
    if isinstance(padding, str):
        return padding.upper()
    sides = [padding] * axes if isinstance(padding, int) else padding
    return [(side, side) if isinstance(side, int) else side for side in sides]


def test_convolutions_that_differ_only_in_their_windows_share_no_program() -> None:
    x, w = draw((4, 16, 8), (3, 8, 8))
    for padding in [(2, 0)], [(0, 2)], [(1, 1)]:
        assert_close(nn.conv1d(x, w, padding=padding), their_conv(x, w, padding=padding))


@pytest.mark.parametrize(
    ("x", "w", "options"),
    [
        ((2, 7, 5, 3), (3, 3, 3, 5), {}),
        ((1, 9, 8, 1), (4, 2, 1, 17), {"stride": (2, 3)}),
        ((3, 9, 7, 6), (2, 3, 2, 9), {"padding": "VALID", "dilation": (3, 2), "groups": 3}),
        ((2, 5, 6, 4), (3, 1, 1, 4), {"padding": [(0, 4), 1], "stride": 2, "groups": 4}),
        ((2, 11, 3), (4, 3, 2), {"stride": 3, "dilation": 2}),
        ((3, 2, 4), (5, 2, 6), {"padding": 2, "groups": 2}),
        ((2, 5, 4, 3, 2), (3, 2, 3, 2, 3), {}),
        (
            (1, 8, 3, 5, 4),
            (2, 1, 3, 2, 6),
            {"padding": [(2, 1), 0, 1], "stride": (3, 1, 2), "dilation": (2, 1, 1), "groups": 2},
        ),
    ],
    ids=str,
)
def test_convolution(x: Any, w: Any, options: Any) -> None:
    ours = getattr(nn, f"conv{len(x) - 2}d")
    check(partial(ours, **options), partial(their_conv, **options), x, w)


@pytest.mark.parametrize(
    ("x", "w", "result", "extra", "options"),
    [
        ((2, 3, 4, 5), (3, 4, 2, 5), (2, 6, 12, 2), 0, {"stride": (2, 3)}),
        (
            (1, 3, 2, 4),
            (3, 2, 3, 4),
            (1, 6, 2, 6),
            (1, 0),
            {"stride": 2, "padding": 1, "groups": 2},
        ),
        ((2, 5, 3), (3, 2, 3), (2, 19, 2), 2, {"stride": 3, "padding": "valid", "dilation": 2}),
        ((2, 3, 2, 2, 4), (3, 2, 1, 3, 4), (2, 6, 2, 4, 6), 0, {"stride": (2, 1, 2), "groups": 2}),
        (
            (1, 2, 2, 3, 2),
            (2, 2, 2, 3, 2),
            (1, 6, 2, 4, 3),
            (2, 0, 0),
            {"stride": (3, 1, 1), "padding": [(1, 0), (0, 1), 0]},
        ),
    ],
    ids=str,
)
def test_transposed_convolution(x: Any, w: Any, result: Any, extra: Any, options: Any) -> None:
    def theirs(x: Any, w: Any) -> Any:
        return jax.vjp(partial(their_conv, w=w, **options), jnp.zeros(result))[1](x)[0]

    ours = getattr(nn, f"conv_transpose{len(x) - 2}d")
    check(partial(ours, output_padding=extra, **options), theirs, x, w)


def their_pool(
    x: Any, combine: Any, size: Any, stride: Any = None, padding: Any = "valid", dilation: Any = 1
) -> Any:
    axes = x.ndim - 2
    sizes, steps, gaps = (
        (1, *np.broadcast_to(each, axes).tolist(), 1) for each in (size, stride or size, dilation)
    )
    sides = their_padding(padding, axes)
    sides = sides if isinstance(sides, str) else [(0, 0), *sides, (0, 0)]
    start = -np.inf if combine is lax.max else 0.0
    return lax.reduce_window(x, start, combine, sizes, steps, sides, window_dilation=gaps)


@pytest.mark.parametrize(
    ("x", "size", "options"),
    [
        ((2, 7, 6, 3), 2, {}),
        ((1, 7, 8, 5), (3, 2), {"stride": (2, 1), "padding": "same"}),
        ((2, 9, 7, 2), (5, 4), {"stride": (2, 1), "padding": [(2, 1), (0, 3)]}),
        ((3, 10, 2), 3, {"stride": 4, "padding": [(2, 1)]}),
        ((2, 5, 4, 3, 2), (3, 2, 2), {"stride": (2, 1, 2), "padding": [(2, 1), 0, (0, 1)]}),
    ],
    ids=str,
)
def test_pooling(x: Any, size: Any, options: Any) -> None:
    greatest, mean = (getattr(nn, f"{kind}_pool{len(x) - 2}d") for kind in ("max", "avg"))

    def ours(x: Any) -> Any:
        inside = mean(x, size, count_include_pad=False, **options)
        ties = greatest(with_ties(frit, frit, x), size, **options)
        return frit.stack([greatest(x, size, **options), ties, mean(x, size, **options), inside])

    def theirs(x: Any) -> Any:
        sums, counts = (their_pool(y, lax.add, size, **options) for y in (x, jnp.ones_like(x)))
        peaks = [their_pool(y, lax.max, size, **options) for y in (x, with_ties(jnp, lax, x))]
        return jnp.stack([*peaks, sums / np.broadcast_to(size, x.ndim - 2).prod(), sums / counts])

    check(ours, theirs, x)


def with_ties(xp: Any, transforms: Any, x: Any) -> Any:
    """Whole numbers, with the derivative of `x`."""
    return xp.round(x) + (x - transforms.stop_gradient(x))


def test_the_memory_of_pooling_does_not_grow_with_the_area_of_a_window() -> None:
    x = frit.zeros((1, 64, 64, 4))
    slope = frit.compile(frit.grad(lambda x: frit.sum(nn.max_pool2d(x, 25, 1, "same") ** 2)))
    assert slope.explain(x).peak_bytes < 4 * 25 * x.nbytes


def test_dilated_pooling() -> None:
    """JAX has no gradient for it, so the windows are spelled out."""

    def theirs(x: Any) -> Any:
        taps = jnp.stack([x[:, i : i + 5 : 2, j : j + 2] for i in (0, 2) for j in (0, 3)])
        return taps.max(0) + 2 * taps.mean(0)

    def ours(x: Any) -> Any:
        options = {"size": 2, "stride": (2, 1), "dilation": (2, 3)}
        return nn.max_pool2d(x, **options) + 2 * nn.avg_pool2d(x, **options)

    check(ours, theirs, (2, 7, 5, 3))


def test_softmax_of_some_elements() -> None:
    where = np.array([[1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 0, 0]], bool)

    def all_of(xp: Any, layers: Any, x: Any) -> Any:
        logarithms = layers.log_softmax(x, where=where), layers.logsumexp(x, 0, where=where)
        return layers.softmax(x, where=where) + 2 * xp.exp(logarithms[0]) + logarithms[1]

    check(partial(all_of, frit, nn), partial(all_of, jnp, jax.nn), (3, 4), lanes=False)


def test_one_hot_along_any_axis() -> None:
    labels = np.array([[0, 3, 1], [2, 2, 0]])
    for axis in (0, 1, 2, -2):
        assert_close(nn.one_hot(labels, 4, axis=axis), jax.nn.one_hot(labels, 4, axis=axis))


def test_embedding() -> None:
    indices = np.array([[4, 0, 4], [6, 4, 1]], np.uint8)
    check(lambda table: nn.embedding(table, indices), lambda table: table[indices], (7, 5))


def standardized(x: Any, axis: Any, epsilon: float = 1e-5) -> Any:
    return (x - x.mean(axis, keepdims=True)) / jnp.sqrt(x.var(axis, keepdims=True) + epsilon)


def test_layer_norm() -> None:
    check(nn.layer_norm, lambda x, w, b: standardized(x, -1) * w + b, (3, 2, 19), 19, 19)
    options = {"axis": (0, 2), "epsilon": 0.1}
    check(partial(nn.layer_norm, **options), partial(standardized, **options), (3, 2, 5))


def test_rms_norm() -> None:
    def theirs(x: Any, w: Any) -> Any:
        return x / jnp.sqrt((x * x).mean(1, keepdims=True) + 0.01) * w

    check(partial(nn.rms_norm, axis=1, epsilon=0.01), theirs, (3, 7, 2), (7, 1))


def test_batch_norm() -> None:
    def ours(x: Any, mean: Any, root: Any, w: Any, b: Any) -> Any:
        y, mean, variance = nn.batch_norm_train(x, w, b, mean, root**2, axis=1, momentum=0.8)
        later = nn.batch_norm(x, w, b, mean, variance, axis=1, epsilon=0.1)
        return frit.stack([y, later, nn.batch_norm(x.mT, None, None, mean, variance).mT])

    def theirs(x: Any, *vectors: Any) -> Any:
        mean, root, w, b = (vector[:, None] for vector in vectors)
        seen = lax.stop_gradient(x)
        centred = x - (0.8 * mean + 0.2 * seen.mean((0, 2))[:, None])
        variance = 0.8 * root**2 + 0.2 * seen.var((0, 2))[:, None]
        later = centred / jnp.sqrt(variance + 0.1) * w + b
        plain = centred / jnp.sqrt(variance + 1e-5)
        return jnp.stack([standardized(x, (0, 2)) * w + b, later, plain])

    check(ours, theirs, (5, 3, 7), 3, 3, 3, 3)


def test_second_derivatives_pass_through_custom_rules() -> None:
    def slope(xp: Any, layer: Function) -> Function:
        return xp.grad(lambda x: (layer(x) ** 3 * np.arange(5, dtype=np.float32)).sum())

    def ours(x: Any) -> Any:
        return nn.softmax(nn.layer_norm(x)) + nn.rms_norm(x, epsilon=0)

    def theirs(x: Any) -> Any:
        return jax.nn.softmax(standardized(x, -1)) + x / jnp.sqrt((x * x).mean(-1, keepdims=True))

    check(slope(frit, ours), slope(jax, theirs), (3, 5))


def sight(*shape: int) -> Any:
    """A random mask that hides no first key."""
    return (draw(shape)[0] > -0.5) | (np.arange(shape[-1]) == 0)


def lengths(queries: Any, keys: Any) -> Any:
    return {"query_seq_lengths": np.int32(queries), "key_value_seq_lengths": np.int32(keys)}


# The last three are long enough to be taken a block of queries at a time.
ATTENTION = {
    "plain": ((2, 5, 3, 7), (2, 9, 3, 7), None, {}),
    "causal": ((7, 4, 3), (7, 2, 3), (4, 7, 7), {"is_causal": True, "scale": 0.9}),
    "masked": ((2, 5, 6, 3), (2, 4, 1, 3), (1, 1, 1, 4), {"mask": sight(2, 6, 5, 4)}),
    "padded": (
        (2, 6, 1, 3),
        (2, 7, 1, 3),
        None,
        {"local_window_size": 2, **lengths([6, 3], [5, 2])},
    ),
    "long": ((1, 263, 2, 3), (1, 301, 1, 3), (1, 2, 263, 301), {"mask": sight(1, 1, 263, 301)}),
    "long causal": ((2, 259, 1, 5), (2, 259, 1, 5), None, {"is_causal": True}),
    "long local": (
        (2, 259, 1, 2),
        (2, 270, 1, 2),
        (1, 1, 1, 270),
        {"local_window_size": (40, 3), **lengths([259, 99], [240, 270])},
    ),
}


@pytest.mark.parametrize("name", ATTENTION)
def test_attention(name: str) -> None:
    query, key, bias, options = ATTENTION[name]
    ours, theirs = (partial(xp.dot_product_attention, **options) for xp in (nn, jax.nn))
    shapes = [query, key, key, *([bias] if bias else [])]
    check(ours, theirs, *shapes, lanes=name not in ("long causal", "long local"))


def test_losses() -> None:
    labels = np.array([[0, 4, 2], [4, 1, 1]])

    def ours(x: Any, y: Any) -> Any:
        return frit.stack([
            nn.cross_entropy(x, labels),
            nn.cross_entropy(x, nn.softmax(y)),
            nn.binary_cross_entropy(4 * x, nn.sigmoid(y)),
            nn.mean_squared_error(x, y),
            nn.huber_loss(x, y),
            nn.huber_loss(x, 0.5, delta=0.3),
        ])  # fmt: skip

    def theirs(x: Any, y: Any) -> Any:
        losses = [
            optax.softmax_cross_entropy_with_integer_labels(x, labels),
            optax.softmax_cross_entropy(x, jax.nn.softmax(y)),
            optax.sigmoid_binary_cross_entropy(4 * x, jax.nn.sigmoid(y)),
            optax.squared_error(x, y),
            optax.huber_loss(x, y),
            optax.huber_loss(x - 0.5, delta=0.3),
        ]
        return jnp.stack([loss.mean() for loss in losses])

    check(ours, theirs, (2, 3, 5), (2, 3, 5))


def test_initializers_draw_what_those_of_jax_do() -> None:
    def weights(xp: Any, key: Any) -> Any:
        of = xp.nn.initializers
        schemes = [
            f"{who}_{how}" for who in ("glorot", "he", "lecun") for how in ("normal", "uniform")
        ]
        initializers = [
            *(getattr(of, name)() for name in schemes),
            of.variance_scaling(3, "fan_out", "normal", in_axis=(0, 1), out_axis=2, batch_axis=3),
            of.variance_scaling(0.5, "fan_geo_avg", "uniform"),
            of.normal(2),
            of.uniform(3),
            of.truncated_normal(2, lower=-0.5, upper=1),
            of.constant(1.5),
            of.zeros,
            of.ones,
        ]
        return [initializer(key, (2, 3, 5, 7)) for initializer in initializers]

    expected = jax.jit(partial(weights, jax))(jax.random.key(3))
    assert_close(weights(frit, frit.random.key(3)), expected)
