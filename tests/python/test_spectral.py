"""QR, eigenvalues, singular values and least squares, against NumPy and finite differences.

Eager calls go to LAPACK, as compiled ones of large matrices do. Small ones are expanded.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import frit
from frit import linalg

SHAPES = [
    (1, 1, "float64"), (2, 2, "float32"), (3, 3, "float64"), (4, 4, "float32"), (5, 3, "float32"),
    (2, 4, "float64"), (6, 5, "float32"), (19, 11, "float64"), (13, 40, "float32"),
    (4, 3, "complex64"), (2, 2, "complex128"), (10, 12, "complex128"),
]  # fmt: skip
PLAIN, SPOILT = 3, 2  # how many of the hard matrices come first, and last


def normal(*shape, dtype="float64", seed=0):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def adjoint(x):
    return x.conj().mT


def hard_matrices(m, n, dtype):
    x, info, k = normal(m, n, dtype=dtype), np.finfo(dtype), min(m, n)
    u, _, vh = np.linalg.svd(x, full_matrices=False)
    rows, columns = np.indices((m, n))
    last = (rows == m - 1) & (columns == 0)
    plain = [x, x * (info.max / 256), x * (info.smallest_normal * 1024)]
    graded = [x * 0.1**rows, x * 0.1**columns, 1 / (1 + rows + columns), np.eye(m, n) * 1e-9**rows]
    deficient = [u[:, : k // 2] @ vh[: k // 2], x * (rows > 0), x * (columns > 0), x**0, 0 * x]
    repeated = [np.eye(m, n), u @ vh, np.eye(m, n) + 1, np.eye(m, n)[::-1]]
    spoilt = [np.where(last, np.nan, x), np.where(last, -np.inf, x)]
    return np.array(plain + graded + deficient + repeated + spoilt, dtype)


def both_ways(function, x):
    """The results for the sound matrices, in the widest type. Those for the others must be NaN."""
    runs = [function(frit.asarray(x)), frit.compile(function)(x)]
    runs = [[np.asarray(leaf) for leaf in frit.tree.leaves(run)] for run in runs]
    for eager, compiled in zip(*runs, strict=True):
        assert eager.dtype == compiled.dtype == (x.dtype if eager.ndim == 3 else x.real.dtype)
        assert np.isnan(eager[-SPOILT:, ..., -1]).all()
        assert np.isnan(compiled[-SPOILT:, ..., -1]).all()
        assert_near(eager[:PLAIN], compiled[:PLAIN], x.dtype, 300)  # so the signs agree
    return [[widened(leaf) for leaf in run] for run in runs]


def widened(x):
    return x[:-SPOILT].astype(np.result_type(x, np.float64))


def assert_near(actual, expected, dtype, ulps=40):
    """Each member of the batch, beside its greatest element."""
    assert actual.shape == expected.shape
    errors, sizes = (abs(x).reshape(len(x), -1).max(1) for x in (actual - expected, expected))
    assert (errors <= ulps * np.finfo(dtype).eps * sizes).all(), errors / sizes


def assert_orthonormal(q, dtype):
    assert_near(adjoint(q) @ q, np.array([np.eye(q.shape[-1])] * len(q)), dtype)


@pytest.mark.parametrize("m, n, dtype", SHAPES)
def test_qr(m, n, dtype):
    x = hard_matrices(m, n, dtype)
    modes = "reduced", "complete", "r"
    for *factors, alone in both_ways(lambda x: [linalg.qr(x, mode=mode) for mode in modes], x):
        for q, r, mode in zip(factors[::2], factors[1::2], modes, strict=False):
            assert_near(q @ r, widened(x), dtype)
            assert_orthonormal(q, dtype)
            assert_array_equal(r, np.triu(r))
            assert_near(q[:PLAIN], np.linalg.qr(x[:PLAIN], mode).Q, dtype, 300)
        assert_near(alone, factors[1], dtype)


@pytest.mark.parametrize("n, dtype", [shape[1:] for shape in SHAPES])
def test_eigh(n, dtype):
    x = hard_matrices(n, n, dtype)
    x[:, ~np.tri(n, dtype=bool)] = np.nan  # which is not read
    below = np.tril(widened(x), -1)
    whole = below + adjoint(below) + np.tril(widened(x)).real * np.eye(n)
    for values, vectors, alone in both_ways(lambda x: (linalg.eigh(x), linalg.eigvalsh(x)), x):
        assert_near(vectors * values[:, None] @ adjoint(vectors), whole, dtype, 40 + 4 * n)
        assert_orthonormal(vectors, dtype)
        for each in values, alone:
            assert_near(each, np.linalg.eigvalsh(whole), dtype)
            assert (np.diff(each) >= 0).all()


@pytest.mark.parametrize("m, n, dtype", SHAPES)
def test_svd(m, n, dtype):
    x, k = hard_matrices(m, n, dtype), min(m, n)
    for u, s, vh, alone in both_ways(lambda x: (linalg.svd(x), linalg.svdvals(x)), x):
        assert (u.shape[1:], vh.shape[1:]) == ((m, m), (n, n))
        assert_near(u[..., :k] * s[:, None] @ vh[:, :k], widened(x), dtype)
        assert_orthonormal(u, dtype)
        assert_orthonormal(vh, dtype)
        for each in s, alone:
            assert_near(each, np.linalg.svdvals(widened(x)), dtype)
            assert (np.diff(each) <= 0).all() and (each >= 0).all()


@pytest.mark.parametrize(
    "n, dtype", [(1, "float64"), (4, "float32"), (21, "float64"), (5, "complex64")]
)
def test_eig(n, dtype):
    x = hard_matrices(n, n, dtype)
    for values, vectors in linalg.eig(x), frit.compile(linalg.eig)(x):
        assert values.dtype == vectors.dtype == np.result_type(dtype, np.complex64)
        assert np.isnan(values[-SPOILT:]).all() and np.isnan(vectors[-SPOILT:]).all()
        values, vectors = widened(np.asarray(values)), widened(np.asarray(vectors))
        size = abs(widened(x)).max((1, 2), keepdims=True)
        misses = abs(widened(x) @ vectors - vectors * values[:, None])
        assert (misses <= 40 * n * np.finfo(dtype).eps * size).all()
        assert_near(np.linalg.norm(vectors, axis=1), np.ones(values.shape), dtype)
        expected = np.sort(abs(np.linalg.eigvals(x[:PLAIN])))
        assert_near(np.sort(abs(values[:PLAIN])), expected, dtype, 300)


def test_eig_is_refused_for_a_gpu():
    with pytest.raises(NotImplementedError, match="only on a CPU"):
        frit.compile(linalg.eigvals).explain(np.eye(3), target="cuda:sm_90")


def test_the_first_large_element_of_a_vector_is_positive():
    x = np.array([[2.0, 1], [1, 2]])
    for call in (lambda f: f), frit.compile:
        assert_allclose(call(linalg.eigh)(x).eigenvectors * 2**0.5, [[1, 1], [-1, 1]])
        assert_allclose(call(linalg.svd)(-x).Vh * 2**0.5, [[1, 1], [1, -1]])
        assert_array_equal(call(linalg.eigh)(np.eye(3)).eigenvectors, np.eye(3))


@pytest.mark.parametrize("m, n", [(4, 3), (3, 3), (11, 20)])
def test_rank_and_least_squares(m, n):
    a = np.array([normal(m, n), normal(m, 2) @ normal(2, n), np.zeros((m, n))])
    b = normal(m, 2, seed=1)

    def solve(a, b):
        rank = linalg.matrix_rank(a, rtol=[1e-9, 1, 0.5])
        return linalg.pinv(a), rank, linalg.lstsq(a, b), linalg.lstsq(a, b[:, 0]).x

    for inverse, rank, fit, vector in solve(a, b), frit.compile(solve)(a, b):
        assert_allclose(inverse, np.linalg.pinv(a), atol=1e-12)
        assert_allclose(fit.x, np.linalg.pinv(a) @ b, atol=1e-12)
        assert_allclose(vector, fit.x[..., 0], atol=1e-12)
        assert_allclose(fit.residuals, ((a @ np.linalg.pinv(a) @ b - b) ** 2).sum(1), atol=1e-12)
        assert_allclose(fit.s, np.linalg.svdvals(a), atol=1e-12)
        assert rank.tolist() == [min(m, n), 0, 0] and fit.rank.tolist() == [min(m, n), 2, 0]


def test_what_is_not_finite_has_no_rank():
    for x in np.array([[1, np.nan], [0, 1]]), np.full((2, 2), 1e308):
        for call in (lambda f: f), frit.compile:
            assert np.isnan(call(linalg.pinv)(x)).all()
            assert np.isnan(call(linalg.lstsq)(x, np.ones(2)).x).all()
            with pytest.raises(ValueError, match="matrix_rank.*not finite"):
                call(linalg.matrix_rank)(x)


def test_norms_and_condition_numbers():
    x = np.array([normal(3, 3), np.zeros((3, 3)), np.diag([1.0, 2, 0])])
    for order in 2, -2, "nuc", "fro", 1, -np.inf:
        assert_allclose(linalg.matrix_norm(x, ord=order), np.linalg.matrix_norm(x, ord=order))
        assert_allclose(linalg.cond(x, order)[0], np.linalg.cond(x[0], order))
        assert linalg.cond(x, order)[1:].tolist() == [np.inf, 0 if order == -2 else np.inf]
        assert np.isnan(linalg.cond(x * np.nan, order)).all()


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (0, 0), (0, 3, 2)])
def test_empty_matrices(shape):
    def results(xp, x):
        factors = xp.qr(x), xp.qr(x, mode="complete"), xp.svd(x), xp.svd(x, full_matrices=False)
        return *factors, xp.eigh(x.mT @ x), xp.pinv(x), xp.matrix_norm(x, ord="nuc")

    x = np.zeros(shape)
    expected = frit.tree.leaves(results(np.linalg, x))
    for actual in results(linalg, frit.asarray(x)), frit.compile(lambda x: results(linalg, x))(x):
        for one, other in zip(frit.tree.leaves(actual), expected, strict=True):
            assert_array_equal(one, other, strict=True)
    assert not linalg.matrix_rank(x).any()
    total = frit.grad(lambda x: sum(leaf.sum() for leaf in frit.tree.leaves(results(linalg, x))))
    assert total(x).shape == shape


def weighted_sum(function):
    def total(x):
        leaves = frit.tree.leaves(function(x))
        return sum((y * normal(*y.shape, dtype=y.dtype, seed=2)).sum().real for y in leaves)

    return total


def assert_slopes(total, x, second_order=True):
    """Forward, in reverse and to second order, along one direction."""
    step = normal(*x.shape, dtype=x.dtype, seed=3)

    def difference(f):
        return (np.asarray(f(x + 1e-6 * step)) - np.asarray(f(x - 1e-6 * step))) / 2e-6

    gradient = frit.grad(total)
    assert_allclose(frit.jvp(total, (x,), (step,))[1], difference(total), 1e-6, 1e-8)
    assert_allclose((gradient(x) * step).sum().real, difference(total), 1e-6, 1e-8)
    if second_order:
        assert_allclose(frit.jvp(gradient, (x,), (step,))[1], difference(gradient), 1e-5, 1e-6)


DIFFERENTIABLE = {
    "qr": lambda x: (linalg.qr(x), linalg.qr(x, mode="r")),
    "complete qr": lambda x: linalg.qr(x, mode="complete"),
    "eigh": lambda x: (linalg.eigh(x[..., :3, :3]), linalg.eigvalsh(x[..., :3, :3], UPLO="U")),
    "eig": lambda x: (linalg.eig(x[..., :3, :3]), linalg.eigvals(x[..., :3, :3])),
    "svd": lambda x: (linalg.svd(x), linalg.svdvals(x)),
    "pinv": lambda x: (linalg.pinv(x), frit.vmap(linalg.pinv, -1)(frit.moveaxis(x, 0, -1))),
    "lstsq": lambda x: linalg.lstsq(x, x[..., :2] ** 2)[:2],
    "cond": lambda x: (linalg.cond(x), linalg.cond(x[..., :3, :3], 1)),
}


@pytest.mark.parametrize("shape, dtype", [((5, 3), float), ((3, 3), float), ((3, 5), complex)])
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_derivatives(name, shape, dtype):
    assert_slopes(weighted_sum(DIFFERENTIABLE[name]), normal(2, *shape, dtype=dtype))


def test_derivatives_at_a_short_rank():
    total = weighted_sum(lambda x: linalg.pinv(x[:5] @ x[5:].T, rtol=1e-9))
    assert_slopes(total, normal(9, 2))


def test_values_and_inverses_have_slopes_where_values_repeat():
    def values(x):
        squares = [linalg.eigvalsh(x[:3]), linalg.eigh(x[:3])[0], linalg.svd(x).S]
        return frit.sum(frit.stack(squares) ** 2) + linalg.matrix_norm(x, ord="nuc")

    x = 2 * np.eye(4, 3)
    for gradient in frit.grad(values), frit.compile(frit.grad(values)):
        assert_allclose(gradient(x), 13 * np.eye(4, 3), atol=1e-14)
    assert_slopes(weighted_sum(lambda x: (linalg.pinv(x), linalg.lstsq(x, np.ones(4)).x)), x)
    assert not np.isfinite(frit.grad(weighted_sum(linalg.eigh))(x[:3])).all()


def test_a_gradient_takes_memory_of_the_order_of_the_matrix():
    def results(x):
        reduced = linalg.qr(x), linalg.svd(x, full_matrices=False), linalg.eigh(x[:20])
        return reduced, linalg.pinv(x), linalg.pinv(x.T), linalg.lstsq(x, x[:, 0]).x

    x = normal(5000, 20)
    report = frit.compile(frit.grad(weighted_sum(results))).explain(x)
    assert report.peak_bytes < 40 * x.nbytes


def test_integers_and_halves_are_computed_as_wider_floats():
    x = np.array([[2, 1], [1, 3], [0, 1]])
    for given, dtype in (x, np.float64), (x.astype(np.float16), np.float16):
        values, inverse, norm = linalg.svd(given).S, linalg.pinv(given), linalg.norm(100 * given)
        assert values.dtype == inverse.dtype == norm.dtype == dtype
        assert_allclose(values, np.linalg.svdvals(x), 4 * np.finfo(dtype).eps)
        assert norm == 400
    assert linalg.eigvals(x[:2].astype(np.float16)).dtype == np.complex64


@pytest.mark.parametrize("side", [2, 10])
def test_in_a_loop_under_vmap_and_grad(side):
    def total(x):
        def step(x, _):
            q, r = linalg.qr(x)
            return r @ q, linalg.eigvalsh(x.T @ x).sum()

        return frit.scan(step, x, length=3)[1].sum()

    x = normal(5, side, side)
    assert_allclose(frit.compile(frit.vmap(frit.grad(total)))(x), 6 * x, 1e-9)


def test_small_matrices_call_nothing():
    def factors(x):
        return linalg.qr(x), linalg.eigh(x), linalg.svd(x)

    kernels = frit.compile(factors).explain(normal(64, 2, 2)).view("kernels")
    assert ": call " not in kernels
    assert frit.compile(factors).explain(normal(30, 30)).view("kernels").count(": call ") == 3


@pytest.mark.parametrize(
    "expression",
    """qr(v); qr(x, mode='raw'); eigh(x); eigvalsh(v); eigh(x[:2], UPLO='x'); svd(v); svdvals(v)
    pinv(v); pinv(x, rtol=v); matrix_rank(v); lstsq(v, v); lstsq(x, v); cond(x, 1); cond(x, 3)
    cond(x[:0])""".replace("\n", ";").split(";"),
)
def test_bad_arguments_are_refused(expression):
    with pytest.raises(ValueError, match=expression.strip().split("(")[0]):
        eval(expression.strip(), {**vars(linalg), "x": normal(3, 2), "v": normal(2)})
