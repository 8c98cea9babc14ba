"""The namespace has the array API standard's names and signatures, and what is not arithmetic."""

import inspect
import re
from pathlib import Path
from typing import Any

import numpy as np
import oracle
import pytest

import frit

# Revision 2025.12.
SIGNATURES = """
arange(start, /, stop=None, step=1, *, dtype=None, device=None)
asarray(obj, /, *, dtype=None, device=None, copy=None)
empty ones zeros(shape, *, dtype=None, device=None)
empty_like ones_like zeros_like(x, /, *, dtype=None, device=None)
eye(n_rows, n_cols=None, /, *, k=0, dtype=None, device=None)
from_dlpack(x, /, *, device=None, copy=None)
full(shape, fill_value, *, dtype=None, device=None)
full_like(x, /, fill_value, *, dtype=None, device=None)
linspace(start, stop, /, num, *, dtype=None, device=None, endpoint=True)
meshgrid(*arrays, indexing="xy")
tril triu(x, /, *, k=0)
astype(x, dtype, /, *, copy=True, device=None)
can_cast(from_, to, /)
finfo iinfo(type, /)
isdtype(dtype, kind)
result_type(*arrays_and_dtypes)
abs acos acosh asin asinh atan atanh bitwise_invert ceil conj cos cosh exp expm1 floor imag(x, /)
isfinite isinf isnan log log1p log2 log10 logical_not negative positive real reciprocal(x, /)
round sign signbit sin sinh square sqrt tan tanh trunc matrix_transpose(x, /)
add atan2 bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor(x1, x2, /)
copysign divide equal floor_divide greater greater_equal hypot less less_equal logaddexp(x1, x2, /)
logical_and logical_or logical_xor maximum minimum multiply nextafter not_equal pow(x1, x2, /)
remainder subtract matmul(x1, x2, /)
clip(x, /, min=None, max=None)
take(x, indices, /, *, axis=None)
take_along_axis(x, indices, /, *, axis=-1)
tensordot(x1, x2, /, *, axes=2)
vecdot(x1, x2, /, *, axis=-1)
broadcast_arrays(*arrays)
broadcast_shapes(*shapes)
broadcast_to(x, /, shape)
concat stack(arrays, /, *, axis=0)
expand_dims squeeze(x, /, axis)
flip(x, /, *, axis=None)
moveaxis(x, source, destination, /)
permute_dims(x, /, axes)
repeat(x, repeats, /, *, axis=None)
reshape(x, /, shape, *, copy=None)
roll(x, /, shift, *, axis=None)
tile(x, repetitions, /)
unstack(x, /, *, axis=0)
all any argmax argmin count_nonzero max mean min(x, /, *, axis=None, keepdims=False)
prod sum(x, /, *, axis=None, dtype=None, keepdims=False)
std var(x, /, *, axis=None, correction=0.0, keepdims=False)
cumulative_prod cumulative_sum(x, /, *, axis=None, dtype=None, include_initial=False)
diff(x, /, *, axis=-1, n=1, prepend=None, append=None)
searchsorted(x1, x2, /, *, side="left", sorter=None)
where(condition, x1, x2, /)
isin(x1, x2, /, *, invert=False)
nonzero unique_all unique_counts unique_inverse unique_values(x, /)
argsort sort(x, /, *, axis=-1, descending=False, stable=True)
__array_namespace_info__()
"""


def test_every_standard_function_has_its_signature() -> None:
    for line in SIGNATURES.strip().splitlines():
        names, parameters = line[:-1].split("(")
        standard = inspect.signature(eval(f"lambda {parameters}: None")).parameters
        for name in names.split():
            function = getattr(frit, name)
            own = inspect.signature(function).parameters
            assert function.__name__ == name and function.__doc__
            assert [key for key in own if key in standard] == list(standard), name
            for key, parameter in own.items():
                if key not in standard:
                    assert parameter.default is not parameter.empty, name
                    continue
                assert parameter.kind == standard[key].kind, name
                assert standard[key].default in (parameter.default, parameter.empty), name


def test_no_helper_is_a_public_name() -> None:
    manual = "".join(page.read_text() for page in Path(__file__).parents[2].glob("docs/*.md"))
    constants = {"e", "inf", "nan", "newaxis", "pi", *oracle.DTYPES}
    known = {*re.findall(r"\w+", SIGNATURES + manual), *constants}
    public = {name: value for name, value in vars(frit).items() if not name.startswith("_")}
    assert set(public) - known == set()
    for value in public.values():
        if inspect.ismodule(value):
            assert value.__name__.startswith("frit.") and value.__all__


def test_constants_and_inspection() -> None:
    x = frit.ones(2)
    assert x.__array_namespace__() is x.__array_namespace__(api_version="2023.12") is frit
    assert (frit.e, frit.pi, frit.inf, frit.newaxis) == (np.e, np.pi, np.inf, None)
    assert np.isnan(frit.nan) and frit.__array_api_version__ == "2025.12"
    info = frit.__array_namespace_info__()
    names = [*oracle.DTYPES, "complex64", "complex128"]
    assert info.dtypes() == {name: getattr(frit, name) for name in names}
    assert list(info.dtypes(kind=("bool", "real floating"))) == ["bool", *oracle.FLOATS]
    assert info.default_dtypes()["real floating"] == x.dtype == frit.float32
    assert not info.capabilities()["data-dependent shapes"]
    assert x.device == info.default_device() == info.devices()[0] == "cpu"
    assert x.to_device("cpu") is x
    with pytest.raises(ValueError, match="1999.01"):
        x.__array_namespace__(api_version="1999.01")
    with pytest.raises(ValueError, match="tpu"):
        frit.zeros(1, device="tpu")


def test_questions_about_types() -> None:
    assert frit.finfo(frit.ones(1))[:2] == (32, 2**-23)
    assert frit.finfo(frit.float64).smallest_normal == 2.0**-1022
    assert frit.iinfo(frit.int8) == (8, 127, -128, frit.int8)
    assert frit.isdtype(frit.uint8, "integral") and frit.isdtype(frit.int8, ("bool", frit.int8))
    assert not frit.isdtype(frit.bool, "numeric")
    assert frit.result_type(frit.int8, 1000) == frit.int8
    assert frit.result_type(frit.int8, 1.0) == frit.float64
    with pytest.raises(ValueError, match="integer"):
        frit.isdtype(frit.int8, "integer")


def test_what_is_missing_says_so() -> None:
    with pytest.raises(TypeError, match="complex"):
        frit.asarray(np.ones(2, np.clongdouble))
    with pytest.raises(frit.TracerError, match="repeat"):
        frit.compile(frit.repeat)(frit.ones(2), frit.arange(2))


@pytest.mark.parametrize(
    "given, dtype",
    [
        (1.5, "float32"), (1, "int64"), (True, "bool"), ([], "float32"), ([1, 2.5], "float32"),
        (range(3), "int64"), ([[True], (2,)], "int64"), (np.float64(0.1), "float64"),
        ([np.float64(0.1), 1], "float64"), ([np.ones(1), [0.1]], "float64"),
        ([frit.asarray(1, dtype=frit.int8), 2], "int8"), (np.ones(2, "uint16")[::-1], "uint16"),
    ],
)  # fmt: skip
def test_asarray_chooses_a_type(given: Any, dtype: str) -> None:
    for convert in (lambda: frit.asarray(given), frit.compile(lambda: frit.asarray(given))):
        oracle.assert_same(convert(), np.asarray(given, dtype))


def test_asarray_rounds_once_and_copies_as_asked() -> None:
    assert frit.asarray(0.1, dtype=frit.float64).item() == 0.1
    assert frit.asarray(2**64 - 1, dtype=frit.uint64).item() == 2**64 - 1
    assert frit.empty(3).shape == frit.empty_like([1, 2, 3]).shape == (3,)
    host = np.zeros(2)
    copied, shared = frit.asarray(host), frit.asarray(host, copy=False)
    host += 1
    assert (copied.tolist(), shared.tolist()) == ([0, 0], [1, 1])
    assert frit.asarray(copied) is copied and frit.asarray(copied, copy=True) is not copied
    for impossible in ({"dtype": frit.int8}, {}):
        with pytest.raises(ValueError, match="copy"):
            frit.asarray(host if impossible else [1], copy=False, **impossible)


def test_arrays_print_and_iterate_as_numpys_do() -> None:
    x = frit.asarray([[1.5, 2], [3, 4]])
    assert repr(x) == "Array([[1.5, 2. ],\n       [3. , 4. ]], dtype=float32)"
    assert repr(frit.zeros((0, 2))) == "Array([], shape=(0, 2), dtype=float32)"
    assert (str(x[0]), f"{x[0, 0]:.2f}", round(x[0, 0], 0), complex(x[0, 0])) == (
        "[1.5 2. ]",
        "1.50",
        2,
        1.5,
    )
    assert [row.tolist() for row in x] == x.tolist() == [[1.5, 2], [3, 4]]
    assert (len(x), x.nbytes, x.itemsize, 3 in x, 5 in x) == (2, 16, 4, True, False)
    with pytest.raises(TypeError, match="rank 0"):
        iter(x[0, 0])
    seen = []
    frit.compile(lambda x: seen.append(f"{x}"))(x)
    assert seen == ["Array(traced float32[2, 2])"]
