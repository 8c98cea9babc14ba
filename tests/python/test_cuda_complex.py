"""Complex arrays on the stand-in driver, whose folder must come first in LD_LIBRARY_PATH."""

import numpy as np
import pytest
from test_complex import COMPLEX, assert_close, sample
from test_cuda import no_faults, on_gpu  # noqa: F401

import frit


@pytest.mark.parametrize("dtype", COMPLEX)
def test_arrays_and_host_numbers(dtype):
    host = sample((5, 7), dtype)
    z = on_gpu(host)
    f = frit.compile(lambda z, c, x: np.exp(z * c) @ z.T.conj() + x)
    for c in 0.5j, 0.1 - 0.2j:
        assert_close(f(z, c, 2.0), np.exp(host * c) @ host.T.conj() + 2)
    for x in z, host:
        x[1:, ::2] = 2j
        x[0] *= x[2]
    assert_close(z.T[::-1], host.T[::-1])
    assert_close(frit.from_dlpack(z), host)
    assert_close(frit.full(3, 1 - 2j, dtype=dtype, device="cuda"), np.full(3, 1 - 2j, dtype))
