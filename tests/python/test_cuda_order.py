"""Sorts and scans on the stand-in driver, whose folder must come first in LD_LIBRARY_PATH."""

import numpy as np
import pytest
from test_cuda import no_faults, on_gpu  # noqa: F401
from test_order import check_sorts, sample, sorts

import frit


@pytest.mark.parametrize(
    "shape, dtype", [((3, 37), "float32"), (150, "uint64"), ((9, 4), "float64")]
)
def test_sorts(shape, dtype):
    x = sample(shape, dtype)
    check_sorts(x, [result.to_device("cpu") for result in frit.compile(sorts)(on_gpu(x))])


def test_scans_in_blocks():
    def totals(x):
        return frit.logcumsumexp(x), frit.grad(lambda x: frit.cumprod(1 + x / 9).sum())(x)

    x = sample(301, "float64", "plain")
    for result, expected in zip(frit.compile(totals)(on_gpu(x)), totals(x), strict=True):
        np.testing.assert_allclose(result.to_device("cpu"), expected, rtol=1e-12)
