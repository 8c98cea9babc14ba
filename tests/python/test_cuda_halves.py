"""Floats of 16 bits on the stand-in driver, whose folder must come first in LD_LIBRARY_PATH."""

import pytest
from test_cuda import count, no_faults, on_gpu  # noqa: F401
from test_halves import assert_rounded, assert_same, conversions, each_type, normal, wide

import frit

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@each_type
def test_conversions(dtype):
    convert, arguments, expected = conversions(dtype)
    results = frit.compile(convert)(*(on_gpu(x[::7]) for x in arguments))
    assert_same(results, [x[::7] for x in expected])


@each_type
@pytest.mark.parametrize(("side", "library_calls"), [(33, 0), (640, 1)])
def test_products(dtype, side, library_calls):
    a, b = normal(dtype, side, side + 1), normal(dtype, side + 2, side + 1)
    before = count("matmuls")
    product = frit.compile(lambda a, b: a @ b.T)(on_gpu(a), on_gpu(b))
    assert_rounded(product, wide(a) @ wide(b).T, dtype, 0.501)
    assert count("matmuls") - before == library_calls
