"""x[key], x[key] = v and x.at[key] against NumPy."""

from typing import Any

import numpy as np
import oracle
import pytest
from hypothesis import strategies as st
from oracle import Case, Draw

import frit

UFUNCS = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
}


def draw_key(draw: Draw, shape: tuple[int, ...], kinds: str) -> tuple[Any, ...]:
    """Subscripts of these kinds: i integer, s slice, a array, 0 array of rank 0, m mask."""
    random = np.random.default_rng(draw(st.integers(0, 999)))
    length = draw(st.integers(1, 3))
    key: list[Any] = []
    for extent in shape:
        kind = draw(st.sampled_from(kinds)) if extent else "s"
        if kind == "s":
            key.append(draw(st.slices(extent)))
        elif kind == "m":
            key.append(
                random.permutation(extent) < min(length, extent)
                if length <= extent
                else slice(None)
            )
        else:
            sizes = [(length,), (2, 1), (2, length)][random.integers(3)] if kind == "a" else ()
            positions = random.integers(-extent, extent, sizes)
            key.append(int(positions) if kind == "i" else np.asarray(positions))
    first = draw(st.integers(0, len(key)))
    if draw(st.booleans()):
        key[first : draw(st.integers(first, len(key)))] = [...]
    if key and key[-1] is ... and draw(st.booleans()):
        key.pop()
    for _ in range(draw(st.integers(0, 2))):
        key.insert(draw(st.integers(0, len(key))), None)
    return tuple(key)


def keyed(function: Any, key: tuple[Any, ...], *arrays: Any) -> Case:
    """The key's integer arrays vary, like `arrays`. Its masks are constants."""
    varies = [isinstance(item, np.ndarray) and item.dtype != bool for item in key]

    def apply(xp: Any, *given: Any) -> Any:
        supply = iter(given[len(arrays) :])
        own = tuple(next(supply) if v else item for item, v in zip(key, varies, strict=True))
        return function(own, *given[: len(arrays)])

    return Case(
        apply, [*arrays, *(item for item, v in zip(key, varies, strict=True) if v)], (key, arrays)
    )


def draw_values(draw: Draw, x: Any, key: tuple[Any, ...]) -> Any:
    shape = np.shape(x[key])
    shape = tuple(draw(st.sampled_from([n, n, 1])) for n in shape[draw(st.integers(0, 1)) :])
    return oracle.array(draw, shape, [x.dtype], special=0)


def test_get() -> None:
    def make(draw: Draw) -> Case:
        x = oracle.array(draw, oracle.shapes(0, 4))
        return keyed(lambda key, x: x[key], draw_key(draw, x.shape, "ssiaa0m"), x)

    oracle.check(make, examples=200, compiled=25, namespaces=[frit])


def test_set() -> None:
    def assign(key: tuple[Any, ...], x: Any, values: Any) -> Any:
        x = x.copy()
        x[key] = values
        return x

    def make(draw: Draw) -> Case:
        x = oracle.array(draw, oracle.shapes(0, 4))
        key = draw_key(draw, x.shape, "ssiaa0m")
        return keyed(assign, key, x, draw_values(draw, x, key))

    oracle.check(make, examples=200, compiled=20, namespaces=[frit])


@pytest.mark.parametrize("method", UFUNCS)
def test_at(method: str) -> None:
    def change(key: tuple[Any, ...], x: Any, values: Any) -> Any:
        if isinstance(x, frit.Array):
            return getattr(x.at[key], method)(values)
        UFUNCS[method].at(x, key, np.broadcast_to(values, np.shape(x[key])).copy())
        return x

    def make(draw: Draw) -> Case:
        x = oracle.array(draw, oracle.shapes(1, 3), oracle.NUMBERS, special=0)
        key = draw_key(draw, x.shape, "ssiaa0m" if method in ("add", "subtract") else "ssi0")
        return keyed(change, key, x, draw_values(draw, x, key))

    oracle.check(make, examples=40, ulps=0.01, namespaces=[frit])


def test_traced_masks_choose() -> None:
    def masked(xp: Any, x: Any) -> Any:
        a, b, c = x.copy(), x.copy(), x.copy()
        a[x > 0] = 7
        b[x[:, 0] > 0] = x[0]
        c[1:, x[0] < 0] = x[1:, :1]
        return a, b, c

    case = Case(masked, [oracle.elements(1, "float32", (5, 6))])
    oracle.check_eager(case, frit)
    oracle.check_compiled([case], frit)
    leaky = frit.compile(lambda x: x.at[x < 0].multiply(0.5))
    assert leaky(frit.asarray([-2.0, 3.0])).tolist() == [-1, 3]


def test_a_mask_picks_only_if_it_is_known() -> None:
    x = frit.arange(6).reshape(2, 3)
    assert x[x % 2 == 0].tolist() == [0, 2, 4]
    assert x[[False, True]].tolist() == [[3, 4, 5]]
    for needs_count in (lambda x: x[x > 1], lambda x: x.at[x > 1].set(frit.arange(4))):
        with pytest.raises(NotImplementedError, match="depends on the data"):
            frit.compile(needs_count)(x)


@pytest.mark.parametrize("flag", [False, True])
def test_masks_of_rank_zero_and_empty_ones(flag: bool) -> None:
    host, mask = np.arange(6).reshape(2, 3), np.asarray(flag)
    x = frit.asarray(host)
    assert x[0, 0][frit.asarray(flag)].shape == (int(flag),)
    empty = [np.zeros(shape, bool) for shape in [(0,), (2, 0), (0, 0)]]
    for key in [mask, flag, (1, mask), (..., mask), (None, slice(1), mask, [0]), *empty]:
        assert x[key].shape == host[key].shape and x[key].tolist() == host[key].tolist()
        for values in (7, -host[key]):
            expected = host.copy()
            expected[key] = values
            assert x.at[key].set(values).tolist() == expected.tolist()
    with pytest.raises(IndexError, match="does not match"):
        x[np.zeros((3, 0), bool)]


def test_host_numbers_and_lists_as_indices() -> None:
    x = frit.arange(6).reshape(2, 3)
    row = frit.compile(lambda x, i: x[i, [0, i]])
    assert (row(x, 1).tolist(), row(x, -2).tolist()) == ([3, 4], [0, 1])
    assert row.stats().compiles == 1
    assert x[[]].shape == (0, 3)
    assert x[np.int8(1), range(2)].tolist() == [3, 4]
    assert x[: frit.asarray(1)].shape == (1, 3)


def test_gradients_pass_through_indexing() -> None:
    def loss(x: Any) -> Any:
        y = x * 1
        y[0] = 3 * x[2]
        return y[[0, 0, 1]].sum()

    assert frit.compile(frit.grad(loss))(frit.ones(3)).tolist() == [0, 1, 6]


@pytest.mark.parametrize(
    "key",
    [2, (0, -4), (0, 0, 0), (..., ...), 1.0, "a", [0.5], [0, 2], ([0, 1], [0, 1, 2]), [True], 2**70,
     ([0], [True, False])],
)  # fmt: skip
def test_bad_keys(key: Any) -> None:
    for access in (lambda x: x[key], lambda x: x.at[key].set(0)):
        for run in (access, frit.compile(access)):
            with pytest.raises(IndexError):
                run(frit.ones((2, 3)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_many_additions_into_a_small_array_give_zeros_their_signs(dtype):
    x = np.full(4, -0.0, dtype)
    indices = np.tile([0, 1, 2, 2], 50_000)
    updates = np.tile(np.array([0.0, -0.0, 1, -1], dtype), 50_000)
    add = frit.compile(lambda x, indices, updates: x.at[indices].add(updates))
    result = np.asarray(add(x, indices, updates))
    np.add.at(x, indices, updates)
    assert result.tobytes() == x.tobytes()
