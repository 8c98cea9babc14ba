"""Fourier transforms on the stand-in driver, whose folder must come first in LD_LIBRARY_PATH."""

import pytest
from test_cuda import no_faults, on_gpu  # noqa: F401
from test_fft import check, sample

import frit


@pytest.mark.parametrize(
    "name, n, dtype",
    [
        ("fft", 11, "float64"),
        ("ifft", 64, "float32"),
        ("rfft", 210, "float32"),
        ("irfft", 20, "float64"),
    ],
)
def test_transforms(name, n, dtype):
    x = sample(name, (2, n), dtype)
    result = frit.compile(lambda x: getattr(frit.fft, name)(x, n))(on_gpu(x))
    check(result.to_device("cpu"), name, x, n)
