"""Elementwise functions and operators against NumPy: types, broadcasting and special values."""

import itertools
import operator
from typing import Any

import numpy as np
import oracle
import pytest
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from oracle import DTYPES, FLOATS, INTEGERS, NUMBERS, Case, Draw

import frit

BITS = [*INTEGERS, "bool"]
ROUNDED = """acos acosh asin asinh atan atan2 atanh cos cosh exp expm1 hypot log log10 log1p
    log2 logaddexp pow sin sinh tan tanh""".split()
OF_FLOATS = [
    *(name for name in ROUNDED if name != "pow"),
    "copysign",
    "divide",
    "nextafter",
    "sqrt",
]
DOMAINS = {
    **dict.fromkeys(OF_FLOATS, DTYPES),
    **dict.fromkeys(
        """abs add ceil equal floor floor_divide greater greater_equal isfinite isinf isnan
    less less_equal logical_and logical_not logical_or logical_xor maximum
    minimum multiply not_equal pow remainder square trunc""".split(),
        DTYPES,
    ),
    **dict.fromkeys("conj negative positive round sign signbit subtract".split(), NUMBERS),
    **dict.fromkeys(["bitwise_and", "bitwise_invert", "bitwise_or", "bitwise_xor"], BITS),
    **dict.fromkeys(["bitwise_left_shift", "bitwise_right_shift"], BITS),
    "reciprocal": FLOATS,
}


def arity(name: str) -> int:
    return getattr(getattr(np, name), "nin", 1)


def case_of(name: str, *arrays: Any) -> Case:
    """NumPy's result, once integers have taken the float type that they would in frit."""
    floats = [x.dtype for x in arrays if x.dtype.kind == "f"]
    if name == "pow" and arrays[1].dtype.kind == "i" and not floats:
        arrays = (arrays[0], np.asarray(arrays[1] & 127))
    case = oracle.call(name, *arrays)
    dtype = np.result_type(*floats) if floats else np.result_type(*arrays)
    if dtype.kind != "f" and name in OF_FLOATS:
        dtype = np.dtype("float64")
    if name == "logaddexp":  # NumPy's own loses digits near a result of 0
        wide = (x.astype(dtype).astype(np.float64) for x in arrays)
        case.expected = oracle.numpy_result(oracle.call(name, *wide)).astype(dtype)
    elif floats or name in OF_FLOATS:
        case.expected = oracle.numpy_result(oracle.call(name, *(x.astype(dtype) for x in arrays)))
    return case


def tolerance(name: str) -> float:
    """Both sides may be 4 ULP off. NumPy's own choice between equal zeros varies by machine."""
    if name == "logaddexp":
        return 32  # its two terms cancel near a result of 0, in NumPy too
    return 8 if name in ROUNDED else 0.01 if name in ("maximum", "minimum") else 0


@pytest.mark.parametrize("name", sorted(DOMAINS))
def test_every_pair_of_special_values(name: str) -> None:
    cases = []
    for dtype in DOMAINS[name]:
        values = np.array(oracle.special_values(np.dtype(dtype)), dtype)
        cases.append(case_of(name, *[values, values[:, None]][: arity(name)]))
        oracle.check_eager(cases[-1], frit, tolerance(name))
    kept = [case for case in cases if case.arrays[0].dtype in (*FLOATS, "int8", "uint64", "bool")]
    oracle.check_compiled(kept[:2] if name in OF_FLOATS else kept, np, tolerance(name))


@pytest.mark.parametrize("name", sorted(name for name in DOMAINS if arity(name) == 2))
def test_broadcasting_and_promotion(name: str) -> None:
    def make(draw: Draw) -> Case:
        pair = draw(npst.mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_dims=3))
        dtypes = [dtype for dtype in DOMAINS[name] if dtype != "uint64"]
        return case_of(name, *(oracle.array(draw, shape, dtypes) for shape in pair.input_shapes))

    oracle.check(make, ulps=tolerance(name), examples=15, compiled=2)


def test_promotion_of_every_pair_of_types() -> None:
    for a, b in itertools.product(DTYPES, repeat=2):
        floats = [dtype for dtype in (a, b) if dtype in FLOATS]
        expected = np.result_type(*(floats or (a, b)))
        assert (frit.ones(1, dtype=a) * frit.ones(1, dtype=b)).dtype == expected
        assert frit.result_type(a, frit.ones(1, dtype=b)) == expected
        assert frit.can_cast(a, b) == (expected == b)


ARITHMETIC = "add sub mul floordiv mod pow and or xor lshift rshift".split()
OPERATORS = [*ARITHMETIC, "lt", "le", "gt", "ge", "eq", "ne"]


def test_operators_on_either_side() -> None:
    a, b = np.array([[1], [2], [5]], np.int16), np.array([3, 2, 0, 1], np.int16)
    cases = []
    for name in OPERATORS:
        op = getattr(operator, f"__{name}__")

        def every_way(xp: Any, x: Any, y: Any, op: Any = op) -> Any:
            return op(x, y), op(x, 2), op(2, y), op(a, y), op(x, b), op(np.int32(3), y)

        cases.append(Case(every_way, [a, b], name))
    cases.append(Case(lambda xp, x: (-x, +x, abs(-x), ~x, *divmod(x, 2), *divmod(7, x)), [a]))
    cases.append(Case(lambda xp, x: (x / 3, 1 / x, x @ x.T, x * [0.1]), [a.astype(float)]))
    for case in cases:
        oracle.check_eager(case, frit)
    oracle.check_compiled(cases[::3], frit)


@pytest.mark.parametrize("name", ARITHMETIC)
def test_in_place_operators_keep_the_type_and_the_object(name: str) -> None:
    def change(xp: Any, x: Any, y: Any) -> Any:
        x = x.copy()
        assert getattr(operator, f"__i{name}__")(x, y) is x
        return x

    oracle.check_eager(Case(change, [np.array([5, 100], np.int8), np.array([2, 3])]), frit)


def test_other_objects_are_not_operands() -> None:
    x = frit.ones(2)
    assert (x == None, x != "a") == (False, True)  # noqa: E711
    with pytest.raises(TypeError, match="unsupported operand"):
        x + None
    with pytest.raises(TypeError, match="unhashable"):
        hash(x)


def test_where() -> None:
    def make(draw: Draw) -> Case:
        shapes = draw(npst.mutually_broadcastable_shapes(num_shapes=3, min_side=0)).input_shapes
        a = oracle.array(draw, shapes[1])
        b = draw(st.sampled_from([oracle.array(draw, shapes[2], [a.dtype]), True]))
        return oracle.call("where", oracle.array(draw, shapes[0]), a, b)

    oracle.check(make)


def test_clip() -> None:
    def make(draw: Draw) -> Case:
        x = oracle.array(draw, dtypes=NUMBERS)
        bounds = st.sampled_from([None, 1, oracle.array(draw, x.shape[-1:], [x.dtype])])
        return oracle.call("clip", x, draw(bounds), draw(bounds))

    oracle.check(make, ulps=0.01)


@pytest.mark.parametrize("name", ["real", "imag"])
def test_parts_of_real_numbers(name: str) -> None:
    oracle.check(lambda draw: oracle.call(name, oracle.array(draw)), examples=5, compiled=1)
