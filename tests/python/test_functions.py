"""The namespace's other functions against NumPy's, called as frit's and as NumPy's."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import oracle
import pytest
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from oracle import (
    DTYPES,
    FLOATS,
    INTEGERS,
    NUMBERS,
    Case,
    Draw,
    array,
    axes_of,
    axis_of,
    call,
    shapes,
)

import frit

Maker = Callable[[Draw], Case]
EXACT: dict[str, Maker] = {}
small = st.integers(0, 4)
signed = st.integers(-5, 5)


def exact(make: Maker) -> Maker:
    EXACT[make.__name__] = make
    return make


def one_of(draw: Draw, *choices: Any) -> Any:
    return draw(st.sampled_from(choices))


@exact
def astype(draw: Draw) -> Case:
    x, dtype = array(draw), one_of(draw, *DTYPES)
    saturates = x.dtype.kind == "f" and dtype in INTEGERS
    return call(
        "astype", np.asarray(abs(array(draw, dtypes=FLOATS, special=0))) if saturates else x, dtype
    )


@exact
def like(draw: Draw) -> Case:
    name, *filler = one_of(draw, ["zeros_like"], ["ones_like"], ["full_like", 3])
    return call(name, array(draw), *filler, dtype=one_of(draw, None, *DTYPES))


@exact
def triangles(draw: Draw) -> Case:
    return call(one_of(draw, "tril", "triu"), array(draw, shapes(2)), k=draw(signed))


@exact
def meshgrid(draw: Draw) -> Case:
    vectors = [array(draw, shapes(1, 1)) for _ in range(draw(st.integers(1, 3)))]
    return call("meshgrid", *vectors, indexing=one_of(draw, "xy", "ij"))


@exact
def broadcasting(draw: Draw) -> Case:
    drawn = draw(npst.mutually_broadcastable_shapes(num_shapes=2, min_side=0))
    a, b = (array(draw, shape) for shape in drawn.input_shapes)
    assert frit.broadcast_shapes(*drawn.input_shapes) == drawn.result_shape
    return one_of(draw, call("broadcast_arrays", a, b), call("broadcast_to", a, drawn.result_shape))


@exact
def reshape(draw: Draw) -> Case:
    x = array(draw)
    shape = tuple(draw(st.permutations((*x.shape, 1))))
    return call("reshape", x, one_of(draw, shape, x.size, (-1, *shape[1:]) if x.size else shape))


@exact
def unit_axes(draw: Draw) -> Case:
    x = array(draw)
    ones = tuple(axis for axis, extent in enumerate(x.shape) if extent == 1)
    return one_of(
        draw,
        call("expand_dims", x, axis=axis_of(draw, x.ndim + 1)),
        call("expand_dims", x, (0, -1)),
        call("squeeze", x, axis=ones[:1]),
        call("squeeze", x),
        call("ravel", x),
    )


@exact
def reordering(draw: Draw) -> Case:
    x = array(draw, shapes(2, 4))
    a, b = axis_of(draw, x.ndim), axis_of(draw, x.ndim)
    return one_of(
        draw,
        call("permute_dims", x, draw(st.permutations(range(x.ndim)))),
        call("moveaxis", x, a, b),
        call("swapaxes", x, a, b),
        call("transpose", x),
        call("matrix_transpose", x),
    )


@exact
def flip(draw: Draw) -> Case:
    x = array(draw)
    return call("flip", x, axis=axes_of(draw, x.ndim))


@exact
def roll(draw: Draw) -> Case:
    x = array(draw, shapes(1))
    axis = one_of(draw, None, axis_of(draw, x.ndim), (0, -1))
    return call("roll", x, one_of(draw, draw(signed), (draw(signed), 11)), axis=axis)


@exact
def cutting(draw: Draw) -> Case:
    x = array(draw, shapes(1))
    axis = axis_of(draw, x.ndim)
    parts = one_of(draw, [1, draw(signed)], math.gcd(x.shape[axis], 6))
    return one_of(draw, call("unstack", x, axis=axis), call("split", x, parts, axis))


@exact
def concat(draw: Draw) -> Case:
    x = array(draw, shapes(1))
    axis = axis_of(draw, x.ndim)
    shape = list(x.shape)
    shape[axis] = draw(small)
    y = array(draw, tuple(shape), FLOATS if x.dtype.kind == "f" else [*INTEGERS, "bool"])
    return call(one_of(draw, "concat", "concatenate"), [x, y, x], axis=one_of(draw, axis, None))


@exact
def stack(draw: Draw) -> Case:
    x = array(draw)
    return call("stack", (x, array(draw, x.shape, [x.dtype])), axis=axis_of(draw, x.ndim + 1))


@exact
def tile(draw: Draw) -> Case:
    return call("tile", array(draw), tuple(draw(st.lists(small, max_size=4))))


@exact
def repeat(draw: Draw) -> Case:
    x = array(draw, shapes(1))
    axis = one_of(draw, None, axis_of(draw, x.ndim))
    counts = [i % 3 for i in range(x.size if axis is None else x.shape[axis])]
    return call("repeat", x, one_of(draw, draw(small), counts or 1), axis=axis)


@exact
def pad(draw: Draw) -> Case:
    x = array(draw, shapes(1, min_side=1))
    pairs = [(draw(st.integers(0, 7)), draw(small)) for _ in x.shape]
    widths = one_of(draw, pairs, pairs[0], 1)
    mode = one_of(draw, "constant", "edge", "reflect", "symmetric", "wrap")
    fillers = one_of(draw, {}, {"constant_values": 1}, {"constant_values": (1, 0)})
    return call("pad", x, widths, mode, **(fillers if mode == "constant" else {}))


def indices(draw: Draw, shape: Any, extent: int) -> Any:
    return draw(
        npst.arrays(
            one_of(draw, "int64", "int16"), shape, elements=st.integers(-extent, extent - 1)
        )
    )


@exact
def take(draw: Draw) -> Case:
    x = array(draw, shapes(1, min_side=1))
    axis = one_of(draw, None, axis_of(draw, x.ndim))
    return call(
        "take", x, indices(draw, shapes(0, 2), x.size if axis is None else x.shape[axis]), axis=axis
    )


@exact
def take_along_axis(draw: Draw) -> Case:
    x = array(draw, shapes(1, min_side=1))
    axis = axis_of(draw, x.ndim)
    shape = [one_of(draw, extent, 1) for extent in x.shape]
    shape[axis] = draw(small)
    return call("take_along_axis", x, indices(draw, tuple(shape), x.shape[axis]), axis=axis)


@exact
def searchsorted(draw: Draw) -> Case:
    x = array(draw, (draw(st.integers(0, 40)),))
    values, side = array(draw, dtypes=[x.dtype]), one_of(draw, "left", "right")
    unsorted = call("searchsorted", x, values, side=side, sorter=np.argsort(x))
    return one_of(draw, call("searchsorted", np.sort(x), values, side=side), unsorted)


@exact
def isin(draw: Draw) -> Case:
    x = array(draw)
    return call("isin", x, array(draw, dtypes=[x.dtype]), invert=draw(st.booleans()))


@exact
def diff(draw: Draw) -> Case:
    x = array(draw, shapes(1))
    ends = {
        end: one_of(draw, x, x.dtype.type(1))
        for end in one_of(draw, [], ["prepend"], ["prepend", "append"])
    }
    return call("diff", x, axis=axis_of(draw, x.ndim), n=draw(small), **ends)


@exact
def positions(draw: Draw) -> Case:
    x = array(draw, shapes(1, min_side=1))
    axis = one_of(draw, None, axis_of(draw, x.ndim))
    return call(one_of(draw, "argmax", "argmin"), x, axis=axis, keepdims=draw(st.booleans()))


@pytest.mark.parametrize("name", EXACT)
def test_exact_results(name: str) -> None:
    oracle.check(EXACT[name], examples=30)


def without_overflow(x: Any) -> Any:
    """Keeps NaN and infinities. With huge numbers, the result would depend on the order."""
    return (
        np.where(np.isfinite(x), np.round(np.clip(x, -3, 3) * 4) / 4, x)
        if x.dtype.kind == "f"
        else x
    )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", "all any count_nonzero max mean min prod std sum var".split())
def test_reductions(name: str) -> None:
    def make(draw: Draw) -> Case:
        dtypes = FLOATS if name in ("mean", "std", "var") else DTYPES
        x = without_overflow(array(draw, shapes(min_side=int(name in ("max", "min"))), dtypes))
        options = {"axis": axes_of(draw, x.ndim), "keepdims": draw(st.booleans())}
        if name in ("std", "var"):
            options["correction"] = one_of(draw, 0, 1, 0.5)
        if name in ("sum", "prod") and x.dtype.kind != "f":
            options["dtype"] = one_of(draw, None, "int8", "uint32")
        return call(name, x, **options)

    oracle.check(make, ulps=32, examples=40)


@pytest.mark.parametrize("name", ["cumulative_sum", "cumulative_prod", "cumsum", "cumprod"])
def test_running_totals(name: str) -> None:
    def make(draw: Draw) -> Case:
        x = without_overflow(array(draw, shapes(1, 2)))
        axis = axis_of(draw, x.ndim)
        if not name.startswith("cumulative"):
            return call(name, x, one_of(draw, axis, None))
        dtype = one_of(draw, None, "float64" if x.dtype.kind == "f" else "int16")
        return call(name, x, axis=axis, dtype=dtype, include_initial=draw(st.booleans()))

    oracle.check(make, ulps=32)


@pytest.mark.parametrize(
    ("shape", "axis", "dtype"),
    [((20011,), 0, "float32"), ((3, 130, 5), 1, "float64"), ((7, 1030), 1, "int64")],
)
def test_long_running_totals(shape: tuple[int, ...], axis: int, dtype: str) -> None:
    signs = np.random.default_rng(0).choice([-1, 1], shape).astype(dtype)
    x = frit.asarray(signs)
    assert np.array_equal(frit.cumulative_sum(x, axis=axis), signs.cumsum(axis))
    assert np.array_equal(frit.cumulative_prod(x, axis=axis), signs.cumprod(axis))


def test_long_running_sums_keep_signs_and_have_gradients() -> None:
    assert np.signbit(frit.cumulative_sum(frit.full(300, -0.0))).all()
    slope = frit.grad(lambda x: frit.cumulative_sum(x).sum())(frit.zeros(300))
    assert np.array_equal(slope, np.arange(300, 0, -1))


def factors(draw: Draw, *extents: tuple[int, ...]) -> list[Any]:
    dtype = one_of(draw, *DTYPES)
    return [array(draw, shape, [dtype], special=0.2 * (dtype in INTEGERS)) for shape in extents]


def matmul(draw: Draw) -> Case:
    drawn = npst.mutually_broadcastable_shapes(
        signature=np.matmul.signature, min_side=0, max_dims=2
    )
    return call("matmul", *factors(draw, *draw(drawn).input_shapes))


def vecdot(draw: Draw) -> Case:
    shape = draw(shapes(2))
    return call("vecdot", *factors(draw, shape, shape[-2:]), axis=one_of(draw, -1, -2))


def tensordot(draw: Draw) -> Case:
    left, shared, right = (draw(shapes(0, 2)) for _ in range(3))
    a, b = factors(draw, left + shared, shared + right)
    count = len(shared)
    backward = (list(range(-1, -count - 1, -1)), list(range(count))[::-1])
    return call("tensordot", a, b, axes=one_of(draw, count, backward))


def dot(draw: Draw) -> Case:
    left, right = draw(shapes()), draw(shapes())
    if left and right:
        right = (*right[:-2], left[-1], *right[-1:]) if len(right) > 1 else left[-1:]
    return call("dot", *factors(draw, left, right))


def outer(draw: Draw) -> Case:
    return call("outer", *factors(draw, draw(shapes()), draw(shapes(0, 1))))


def einsum(draw: Draw) -> Case:
    extents = dict(zip("ijkAb", draw(shapes(5, 5)), strict=True))
    terms = draw(st.lists(st.text("ijkAb", max_size=3), min_size=1, max_size=4))
    batch = draw(shapes(0, 2))
    batches = [one_of(draw, None, batch, batch[1:], (1,) * len(batch)) for _ in terms]
    equation = ",".join(
        t if b is None else f"{t[:1]}...{t[1:]}" for t, b in zip(terms, batches, strict=True)
    )
    if draw(st.booleans()):
        letters = draw(st.permutations(sorted({*"".join(terms)})))
        equation += "->..." + "".join(letters[: draw(small)])
    sizes = [[extents[letter] for letter in term] for term in terms]
    full = [(*s[:1], *(b or ()), *s[1:]) for s, b in zip(sizes, batches, strict=True)]
    dtype = one_of(draw, "float64", "int32", "uint8", "bool")
    return call("einsum", equation, *(array(draw, shape, [dtype], special=0) for shape in full))


@pytest.mark.parametrize("make", [matmul, vecdot, tensordot, dot, outer, einsum])
def test_products(make: Maker) -> None:
    count = 5 if make is einsum else 1
    oracle.check(make, ulps=1, examples=30 * count, compiled=4 * count)


def test_creation() -> None:
    def make(draw: Draw) -> Case:
        dtype, shape, start = one_of(draw, *NUMBERS), draw(shapes()), draw(small)
        end = draw(st.booleans())
        return one_of(
            draw,
            call("zeros", shape, dtype=dtype),
            call("ones", draw(small), dtype=dtype),
            call("full", shape, start, dtype=dtype),
            call("full", shape, array(draw, shape[-1:])),
            call("eye", start, one_of(draw, None, 3), k=draw(signed), dtype=dtype),
            call("arange", start, dtype=dtype),
            call("arange", start, draw(signed), one_of(draw, 1, -2, 3)),
            call("arange", start / 4, draw(signed), one_of(draw, 0.5, -0.25), dtype="float64"),
            call("arange", 2**60 + 1, 2**60 + 6, 2),
            call("linspace", start, 8, one_of(draw, 0, 1, 4 + end), endpoint=end, dtype=dtype),
            call("linspace", array(draw, shape, ["float64"], 0), 8, 4 + end, endpoint=end),
            call("asarray", [[1, start], (3, 4)], dtype=dtype),
            call("asarray", [array(draw, shape, [dtype])] * 2),
        )

    oracle.check(make, examples=120, compiled=12, namespaces=[frit])


@pytest.mark.parametrize(
    "mistake, error, text",
    [
        (lambda x: frit.sum(x, axis=2), ValueError, r"sum\(float32\[2, 3\]\): axis 2"),
        (lambda x: x.reshape(4), ValueError, r"reshape\(float32\[2, 3\]\)"),
        (lambda x: x @ x, ValueError, r"matmul\(float32\[2, 3\], float32\[2, 3\]\)"),
        (lambda x: frit.einsum("ij,jk", x, x), ValueError, "einsum.*'j'"),
        (lambda x: frit.einsum(x, [0, 1]), TypeError, "einsum"),
        (lambda x: frit.concat([]), ValueError, "concat"),
        (lambda x: frit.split(x, 2, 1), ValueError, "split"),
        (lambda x: frit.flip(x, axis=(0, -2)), ValueError, "flip.*repeated"),
        (lambda x: frit.swapaxes(x, 0, 2), ValueError, "swapaxes: axis 2"),
        (lambda x: frit.cumulative_sum(x), ValueError, "needs an axis"),
        (lambda x: frit.pad(x, 1, "median"), ValueError, "median"),
        (lambda x: frit.pad(x, (1, 2, 3)), ValueError, "pad: the widths"),
        (lambda x: frit.pad(x, -1), ValueError, "negative"),
        (lambda x: frit.searchsorted(x[0], 1, side="up"), ValueError, "side"),
        (lambda x: frit.meshgrid(x, indexing="yx"), ValueError, "indexing"),
        (lambda x: frit.tensordot(x, x, axes=-1), ValueError, "tensordot"),
        (lambda x: frit.arange(0, 3, 0), ValueError, "arange"),
        (lambda x: frit.zeros(-1), ValueError, "zeros"),
        (lambda x: frit.zeros((1,) * 9), ValueError, "limit of 8"),
        (lambda x: frit.zeros(1, dtype="longdouble"), TypeError, "float128"),
        (lambda x: frit.tanh("a"), TypeError, "tanh.*str"),
        (lambda x: frit.asarray([[1], [2, 3]]), ValueError, "shape"),
        (lambda x: frit.asarray([300], dtype=frit.int8), OverflowError, "300"),
    ],
)
def test_mistakes(mistake: Callable[[Any], Any], error: type[Exception], text: str) -> None:
    for run in (mistake, frit.compile(mistake)):
        with pytest.raises(error, match=text):
            run(frit.ones((2, 3)))


@pytest.mark.parametrize("k", [2**63, -(2**70)])
def test_a_diagonal_may_be_any_integer(k: int) -> None:
    ones = frit.ones((2, 3))
    assert not frit.eye(2, 3, k=k).any()
    assert frit.tril(ones, k=k).sum() == 6 * (k > 0) and frit.triu(ones, k=k).sum() == 6 * (k < 0)
