"""The solvers on the stand-in driver, whose folder must come first in LD_LIBRARY_PATH."""

import numpy as np
import pytest
from solver_cases import SOLVERS
from test_cuda import no_faults, on_gpu  # noqa: F401

import frit


@pytest.mark.parametrize("function, value, slope", SOLVERS)
def test_an_ensemble_and_its_slopes(function, value, slope):
    found = frit.compile(frit.vmap(frit.value_and_grad(function)))(on_gpu(np.array([2.0, 3])))
    np.testing.assert_allclose([np.asarray(x)[0] for x in found], [value, slope], rtol=1e-5)


def test_a_gradient_from_checkpoints():
    def total(x):
        return frit.while_loop(lambda x: x[0] > 0.5, lambda x: x - 0.001 * x * x, x, 100_000).sum()

    gradient = frit.compile(frit.grad(total))
    x, expected = np.linspace(0.7, 0.1, 50), np.ones(50)
    assert gradient.explain(on_gpu(x)).peak_bytes < 1e6
    found = np.asarray(gradient(on_gpu(x)))
    while x[0] > 0.5:
        x, expected = x - 0.001 * x * x, expected * (1 - 0.002 * x)
    np.testing.assert_allclose(found, expected, rtol=1e-10)
