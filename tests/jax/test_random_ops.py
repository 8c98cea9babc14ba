"""XLA's general ops with random dimension numbers, windows and indices, against XLA itself.

The elements are small integers, so that every sum is exact and results must be equal.
"""

import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_xla import assert_close, check, on
from jax import lax

FIRST = int(os.environ.get("FRIT_TEST_SEED", "1"))
seeds = pytest.mark.parametrize(
    "seed", range(FIRST, FIRST + int(os.environ.get("FRIT_TEST_COUNT", "8")))
)


class Dice:
    def __init__(self, seed):
        self.generator = np.random.default_rng(seed)

    def roll(self, low, high, count=None):
        return self.generator.integers(low, high + 1, count).tolist()

    def pick(self, *choices):
        return choices[self.roll(0, len(choices) - 1)]

    def shuffled(self, items):
        return [items[i] for i in self.generator.permutation(len(items))]

    def array(self, shape, dtype=np.float32, low=-9, high=9):
        return self.generator.integers(low, high + 1, shape).astype(dtype)


def random_indexing(dice):
    """An array, indices of which many are out of range, the sizes of a window, and the axes."""
    shape = dice.roll(1, 6, dice.roll(1, 4))
    roles = [dice.pick("window", "window", "collapsed", "batch") for _ in shape]
    axes = {role: [i for i, own in enumerate(roles) if own == role] for role in roles}
    lanes = axes.get("batch", [])
    sizes = [
        dice.pick(n, dice.roll(1, n)) if role == "window" else 1
        for n, role in zip(shape, roles, strict=True)
    ]
    indexed = dice.shuffled([i for i in range(len(shape)) if i not in lanes and dice.roll(0, 3)])
    listed = dice.shuffled([*lanes, *[None] * dice.roll(0, 2)])
    batch = [dice.roll(1, 4) if lane is None else shape[lane] for lane in listed]
    indices = dice.array([*batch, len(indexed)], dice.pick(np.int32, np.int8, np.uint8), -1, 5)
    windows = axes.get("window", [])
    within = sorted(dice.shuffled(list(range(len(batch) + len(windows))))[: len(windows)])
    picked = list(batch)
    for place, axis in zip(within, windows, strict=True):
        picked.insert(place, sizes[axis])
    numbers = within, axes.get("collapsed", []), indexed, lanes, [listed.index(i) for i in lanes]
    return dice.array(shape), indices, sizes, picked, tuple(map(tuple, numbers))


@seeds
def test_gather(seed):
    dice = Dice(seed)
    cases = [random_indexing(dice) for _ in range(4)]

    def gathers(arrays):
        return [
            lax.gather(
                x, i, lax.GatherDimensionNumbers(*case[4]), case[2], mode="promise_in_bounds"
            )
            for (x, i), case in zip(arrays, cases, strict=True)
        ]

    check(gathers, [case[:2] for case in cases])


@seeds
def test_scatter(seed):
    dice = Dice(seed)
    x, indices, sizes, picked, numbers = random_indexing(dice)
    numbers = lax.ScatterDimensionNumbers(*numbers)

    def scatters(x, indices, updates):
        kinds = lax.scatter_add, lax.scatter_sub, lax.scatter_min, lax.scatter_max
        results = [kind(x, indices, updates, numbers, mode="drop") for kind in kinds]
        # Which of two updates to one place wins is not fixed, so these all write the same.
        places = jnp.arange(x.size, dtype=x.dtype).reshape(x.shape) + 10
        as_gather = lax.GatherDimensionNumbers(*numbers)
        own = lax.gather(places, indices, as_gather, sizes, mode="fill", fill_value=-1)
        results.append(lax.scatter(x, indices, own, numbers, mode="drop"))
        twice = lambda x: 2 * x + 1  # noqa: E731
        return results, lax.scatter_apply(
            x.astype(int), indices, twice, numbers, update_shape=picked, mode="drop"
        )

    check(scatters, x, indices, dice.array(picked))


@seeds
def test_dynamic_slices(seed):
    dice = Dice(seed)
    shape = dice.roll(1, 20, dice.roll(1, 3))
    sizes = [dice.pick(1, n, dice.roll(0, n)) for n in shape]
    fixed = [dice.pick(None, dice.roll(0, 20)) for _ in shape]

    def slices(x, update, starts):
        starts = [s if known is None else known for s, known in zip(starts, fixed, strict=True)]
        return lax.dynamic_slice(x, starts, sizes), lax.dynamic_update_slice(x, update, starts)

    check(slices, dice.array(shape), dice.array(sizes), dice.array(len(shape), np.int32, -25, 25))


@seeds
def test_dot_general(seed):
    dice = Dice(seed)
    batch, summed, left, right = (dice.roll(1, 5, dice.roll(0, 2)) for _ in range(4))
    operands, axes = [], []
    for own in left, right:
        extents = batch + summed + own
        order = dice.shuffled(list(range(len(extents))))
        operands.append(dice.array([extents[i] for i in order], np.float32))
        axes.append([order.index(i) for i in range(len(batch + summed))])
    numbers = [own[len(batch) :] for own in axes], [own[: len(batch)] for own in axes]
    check(lambda a, b: lax.dot_general(a, b, numbers) + 1, *operands)


@seeds
def test_convolution_and_its_gradients(seed):
    dice = Dice(seed)
    rank = dice.pick(0, 1, 2, 2, 2, 3)
    feature_groups, batch_groups = dice.pick((1, 1), (1, 1), (2, 1), (3, 1), (1, 2))
    channels = dice.roll(1, 3)
    image = [batch_groups * dice.roll(1, 3), feature_groups * channels, *dice.roll(5, 8, rank)]
    kernel = [feature_groups * batch_groups * dice.roll(1, 3), channels, *dice.roll(1, 3, rank)]
    numbers = [tuple(dice.shuffled(list(range(rank + 2)))) for _ in range(3)]
    x, w = (
        dice.array(shape, low=-3, high=3).transpose(np.argsort(order))
        for shape, order in zip((image, kernel), numbers, strict=False)
    )
    settings = {
        "window_strides": dice.pick([1] * rank, dice.roll(1, 3, rank)),
        "padding": [(dice.roll(-1, 4), dice.roll(1, 3)) for _ in range(rank)],
        "lhs_dilation": dice.pick([1] * rank, dice.roll(1, 3, rank)),
        "rhs_dilation": dice.roll(1, 2, rank),
        "dimension_numbers": lax.ConvDimensionNumbers(*numbers),
        "feature_group_count": feature_groups,
        "batch_group_count": batch_groups,
    }

    def convolve(x, w):
        y, back = jax.vjp(lambda x, w: lax.conv_general_dilated(x, w, **settings), x, w)
        return jax.tree.map(lambda x: x + 0.5, (y, back(y % 5)))

    check(convolve, x, w)


def random_windows(dice, shape, most=4):
    sizes = [dice.pick(1, dice.roll(1, min(n, most))) for n in shape]
    return sizes, dice.roll(1, 3, len(shape)), [tuple(dice.roll(0, n - 1, 2)) for n in sizes]


@seeds
def test_reduce_window(seed):
    dice = Dice(seed)
    shape = dice.roll(3, 8, dice.roll(1, 4))
    dilations = [dice.pick([1] * len(shape), dice.roll(1, 2, len(shape))) for _ in range(2)]
    settings = *random_windows(dice, shape), *dilations

    def windows(x):
        pair = lambda a, b: (a[0] ^ b[0], jnp.maximum(a[1], b[1]))  # noqa: E731
        return (
            lax.reduce_window(x, 0, lax.add, *settings),
            lax.reduce_window(x, -20, lax.max, *settings),
            lax.reduce_window((x, x + 9), (0, 0), pair, *settings),
        )

    check(windows, dice.array(shape, np.int32))


@seeds
def test_select_and_scatter(seed):
    dice = Dice(seed)
    shape = dice.roll(3, 12, dice.roll(1, 3))
    settings = random_windows(dice, shape, dice.pick(3, 12))
    best, worst = dice.pick((lax.max, -np.inf), (lax.min, np.inf))

    def gradient(x):
        y, back = jax.vjp(lambda x: lax.reduce_window(x, worst, best, *settings), x)
        return back(jnp.arange(y.size, dtype=y.dtype).reshape(y.shape))

    x = dice.array(shape)
    if not np.any(settings[2]):  # after a NaN, XLA's CPU platform would choose its padding
        x[x == 9] = np.nan
    check(gradient, x)


@seeds
def test_reductions_and_running_totals(seed):
    dice = Dice(seed)
    shape = dice.roll(1, 11, dice.roll(1, 3))
    axis, reverse = dice.roll(0, len(shape) - 1), dice.pick(False, True)
    axes = sorted({axis, dice.roll(0, len(shape) - 1)})

    def totals(x, n):
        return (
            [total(x, axis, reverse) + 0.5 for total in (lax.cumsum, lax.cummax, lax.cummin)],
            lax.cumprod(n, axis, reverse),
            lax.cumsum(n * (1 + 2j), axis, reverse) + 0.5,
            (jnp.argmax(x, axis), jnp.argmin(x, axis), jnp.argmax(n > 0, axis)),
            lax.reduce(n, 0, lax.bitwise_xor, axes),
            lax.reduce(n, 7 * (shape[axis] > 1), lax.add, axes),
            lax.reduce((n, n), (0, 1), lambda a, b: (a[0] | b[0], a[1] * b[1]), axes),
        )

    x = dice.array(shape)
    x[x == 9] = np.nan
    check(totals, x, dice.array(shape, np.int32))


@seeds
def test_sorts(seed):
    dice = Dice(seed)
    shape = dice.roll(1, 30, dice.roll(1, 2))
    axis, k = dice.roll(0, len(shape) - 1), dice.roll(0, shape[-1])

    def sorts(x, n):
        return (
            (jnp.sort(x, axis), jnp.sort(n, axis), jnp.argsort(x, axis, descending=True)),
            lax.sort((n // 4, x, n), axis, num_keys=2),
            jnp.sort(x + 1j * n, axis).imag,
            lax.top_k(x, k),
        )

    x = dice.array(shape, dice.pick(np.float32, np.float16))
    x[x == 9], x[x == 8], x[x == 7] = np.nan, -0.0, -np.nan
    check(sorts, x, dice.array(shape, np.int32))


@seeds
def test_pads(seed):
    dice = Dice(seed)
    shape = dice.roll(4, 7, dice.roll(1, 3))
    edges = [(dice.roll(-2, 3), dice.roll(-2, 3), dice.roll(0, 2)) for _ in shape]
    check(lambda x: lax.pad(x, 0.5, edges), dice.array(shape))


@seeds
def test_loops(seed):
    dice = Dice(seed)
    length, reverse, unroll = dice.roll(0, 7), dice.pick(False, True), dice.pick(1, 1, 2, 3)
    first, end, step = dice.roll(-2, 3), dice.roll(-1, 6), dice.pick(1, 1, 2)
    row = dice.pick(lambda i: i, lambda i: length - 1 - i, lambda i: i + 1, lambda i: i // 2)

    def scans(xs):
        def advance(total, x):
            branches = [lambda: total + x, lambda: total - 1, lambda: 2 * x]
            return lax.switch(x[0].astype(int) % 4, branches), (total * x, x[1])

        def scan(xs):
            return lax.scan(advance, jnp.ones(3), xs, reverse=reverse, unroll=unroll)

        return scan(xs), jax.grad(lambda xs: scan(xs)[1][0].sum())(xs) + 0.5

    def loops(xs, n):
        def write(state):
            i, rows, total = state
            place = dict(index=row(i), axis=0, allow_negative_indices=False)
            return i + step, lax.dynamic_update_index_in_dim(rows, total, **place), total + i

        rows = jnp.concatenate([xs, xs, jnp.ones((1, 3))])[: max(length, 1)]
        return (
            lax.while_loop(lambda s: s[0] < end, write, (first, rows, rows[0])),
            lax.while_loop(lambda s: s[0] < length, write, (0, rows, rows[0])),
            lax.fori_loop(first, n, lambda i, rows: rows.at[i].set(rows[i - 1] + i), rows),
        )

    xs = dice.array([length, 3], low=1)
    check(scans, xs)
    # Op by op, since XLA 0.10 takes one step too few from -1 to 2 by 2.
    with jax.disable_jit():
        expected = on("cpu", loops, xs, np.int32(end))
    assert_close(on("frit", loops, xs, np.int32(end)), expected, 0)


@seeds
def test_random_bits(seed):
    dice = Dice(seed)
    shape = dice.roll(1, 6, dice.roll(0, 3))
    dtype = dice.pick(np.uint8, np.uint16, np.uint32, np.uint32, np.uint64)
    key = np.array([dice.roll(0, 2**32 - 1), 5, dice.pick(7, 2**32 - 1), 2**32 - 1], np.uint32)

    def draws(key):
        return [lax.rng_bit_generator(key, shape, dtype, way) for way in lax.RandomAlgorithm]

    with jax.enable_x64():
        check(draws, key)
