"""The parts of frit.linalg that factor nothing, against NumPy."""

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from oracle import call

import frit

X = np.random.default_rng(0).normal(size=(2, 3, 5))
ORDERS = [2, 1, 0, 3, 0.5, -1, -2.5, np.inf, -np.inf]


def test_values_are_numpys():
    counts = np.arange(12, dtype=np.int8).reshape(3, 4) * 10
    cases = [
        *(call("linalg.diagonal", X, offset=k) for k in (-9, -3, -1, 0, 3, 5)),
        call("linalg.diagonal", X[:, :0]),
        call("linalg.trace", X, offset=1),
        call("linalg.trace", counts),
        call("linalg.trace", counts, dtype=np.int8),
        call("linalg.cross", X, X[0, :, :1], axis=-2),
        call("linalg.outer", X[0, 0], X[0, :, 0]),
        call("linalg.matmul", X, X[0].T),
        call("linalg.tensordot", X, X[0]),
        call("linalg.vecdot", X, X[0], axis=-2),
        call("linalg.matrix_transpose", X),
        *(call("linalg.vector_norm", X, axis=(0, 2), keepdims=True, ord=p) for p in ORDERS),
        *(call("linalg.vector_norm", X[:, :0], ord=p) for p in (2, 3, np.inf)),
        *(call("linalg.matrix_norm", X, ord=p) for p in ("fro", 1, -1, np.inf, -np.inf)),
        call("linalg.matrix_norm", counts, keepdims=True),
        call("linalg.norm", X, 1, (2, 0), True),
    ]
    for case in cases:
        oracle.check_eager(case, frit, ulps=16)
    oracle.check_compiled(cases, np, ulps=16)


@pytest.mark.parametrize("dtype", oracle.FLOATS)
def test_norms_neither_overflow_nor_underflow(dtype):
    info = np.finfo(dtype)
    units = np.array([info.max / 64, 1, info.smallest_normal * 4], dtype)
    plain = np.array([3, -4, 1], dtype)

    def norms(x):
        return frit.stack([frit.linalg.vector_norm(x, axis=1, ord=p) for p in (2, 3, -2)])

    expected = np.outer([np.linalg.norm(plain, p) for p in (2, 3, -2)], units)
    for function in norms, frit.compile(norms):
        assert_allclose(function(np.outer(units, plain)), expected, 8 * info.eps)
    slopes = frit.grad(lambda x: norms(x)[0].sum())(frit.asarray(np.outer(units, plain)))
    assert_allclose(slopes, [plain / np.sqrt(26)] * 3, 8 * info.eps)


def test_norms_of_special_values():
    x = np.array([[0, 0], [0, 2], [np.inf, 1], [np.inf, np.inf], [np.nan, 1], [np.inf, np.nan]])
    for order in ORDERS:
        oracle.check_eager(call("linalg.vector_norm", x, axis=1, ord=order), frit, ulps=4)


@pytest.mark.parametrize(
    "expression",
    """trace(x[0, 0]); cross(x, x); cross(x, x[..., :2], axis=1); outer(x, x); norm(x, 2)
    matrix_norm(x, ord=3); matrix_norm(x[0, 0]); norm(x[0, 0], 'fro'); vector_norm(x, ord=nan)
    vector_norm(x[:0], ord=-inf)""".replace("\n", ";").split(";"),
)
def test_bad_arguments_are_refused(expression):
    with pytest.raises(ValueError, match=expression.strip().split("(")[0]):
        eval(expression.strip(), {**vars(frit.linalg), "x": X, "nan": np.nan, "inf": np.inf})
