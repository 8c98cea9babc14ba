"""Cholesky, LU and what rests on them, against NumPy, SciPy, JAX and finite differences."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest
import scipy.linalg

import frit
from frit import linalg

# Expanded; the longest that is; LAPACK's shortest; one that a GPU takes in halves.
SIDES_AND_TYPES = [(1, "f"), (3, "d"), (8, "f"), (9, "d"), (70, "f"), (3, "F"), (9, "F"), (40, "D")]


def general(*shape, dtype=np.float64, seed=0):
    generator = np.random.default_rng([seed, *shape])
    x = generator.normal(size=shape)
    if np.dtype(dtype).kind == "c":
        x = x + 1j * generator.normal(size=shape)
    return x.astype(dtype)


def definite(*shape, **options):
    x = general(*shape, **options)
    return x @ x.conj().mT / shape[-1] + np.eye(shape[-1], dtype=x.dtype)


def both_ways(function, *arguments):
    """What the function gives outside a compiled function, and inside one."""
    yield function(*map(frit.asarray, arguments))
    yield frit.compile(function)(*arguments)


def assert_close(actual, expected, digits=0.6):
    for got, wanted in zip(frit.tree.leaves(actual), frit.tree.leaves(expected), strict=True):
        got, wanted = np.asarray(got), np.asarray(wanted)
        assert got.shape == wanted.shape
        precision = np.finfo(got.dtype).eps if got.dtype.kind in "fc" else 0
        tolerance = precision**digits * np.abs(wanted).max(initial=0)
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance)


def everything(a, s, b, module=linalg):
    return (
        module.cholesky(s),
        module.solve(a, b),
        module.solve(a, b[0, :, 0]),
        module.inv(a),
        module.det(s),
        tuple(module.slogdet(a)),
    )


@pytest.mark.parametrize(("side", "dtype"), SIDES_AND_TYPES)
def test_values(side, dtype):
    s = definite(2, side, side, dtype=dtype)
    a, b = s[:, np.random.default_rng(1).permutation(side)], general(2, side, 2, dtype=dtype)
    for results in both_ways(lambda *x: everything(*x, np.linalg), a, s, b):
        assert results[0].dtype == dtype
        assert_close(results, everything(a, s, b, np.linalg))


def scipy_forms(a, s, b, module=linalg):
    factors = module.lu_factor(a)
    return (
        factors,
        [module.lu_solve(factors, b, trans) for trans in range(3)],
        [module.cho_solve(module.cho_factor(s, lower), b) for lower in (False, True)],
        [module.solve_triangular(s, b, *mode) for mode in [(0, 0, 0), (1, 1, 1), ("C", 0, 1)]],
        module.solve_triangular(s, b[:, 0], lower=True),
    )


@pytest.mark.parametrize(("side", "dtype"), [(3, "d"), (2, "D"), (12, "D"), (70, "d")])
def test_scipy_forms(side, dtype):
    a, b = general(side, side, dtype=dtype), general(side, 9, dtype=dtype)
    x = a, definite(side, side, dtype=dtype), b
    for results in both_ways(scipy_forms, *x):
        assert_close(results, scipy_forms(*x, scipy.linalg))


@pytest.mark.parametrize(("side", "dtype"), [(2, "f"), (3, "D"), (20, "d")])
def test_expm(side, dtype):
    a = general(4, side, side, dtype=dtype) * np.array([0, 0.01, 1, 9], dtype)[:, None, None]
    for results in both_ways(linalg.expm, a):
        assert_close(list(np.asarray(results)), list(scipy.linalg.expm(a * np.ones(1))))
    assert np.isnan(linalg.expm(np.array([[1e30, 0], [0, 1]]))).all()


@pytest.mark.parametrize("side", [3, 10])
@pytest.mark.parametrize("batches", [((), (2, 3)), ((2, 1), (3,)), ((3,), ()), ((0,), (2, 1))])
def test_batches_broadcast(side, batches):
    a, b = general(*batches[0], side, side), general(*batches[1], side, 2)
    for x in both_ways(linalg.solve, a, b):
        assert_close(x, np.linalg.solve(a, b))


@pytest.mark.parametrize(("side", "dtype"), [(250, "d"), (200, "F")])
def test_a_team_factors_by_blocks(side, dtype, request):
    request.addfinalizer(lambda: frit.set_threads(0))
    s = definite(1, side, side, dtype=dtype)
    x = s[:, np.random.default_rng(1).permutation(side)], s, general(1, side, 100, dtype=dtype)
    bits = []
    for count in (1, 3):
        frit.set_threads(count)
        solve = frit.compile(lambda a, s, b: (linalg.cholesky(s), linalg.solve(a, b)))
        assert ("all threads" in str(solve.explain(*x))) == (count > 1)
        assert_close(solve(*x), (np.linalg.cholesky(s), np.linalg.solve(x[0], x[2])))
        bits.append([np.asarray(result).tobytes() for result in solve(*x)])
    assert bits[0] == bits[1]
    s[0, 150] = s[0, :, 150] = 0
    factor, solution = map(np.asarray, solve(s, s, x[2]))
    assert np.isnan(factor[0, np.tri(side, dtype=bool)]).all() and np.isnan(solution).all()


def test_empty_matrices():
    x = np.zeros((2, 0, 0)), np.zeros((2, 0, 0)), np.zeros((2, 0, 3))
    for results in both_ways(everything, *x):
        assert_close(results, everything(*x, np.linalg))
    assert linalg.expm(x[0]).shape == (2, 0, 0)
    assert linalg.solve(np.eye(9), np.zeros((9, 0))).shape == (9, 0)


def test_types():
    whole = np.array([[2, 1], [1, 3]])
    assert_close(np.asarray(linalg.inv(whole), np.float64), np.linalg.inv(whole))
    assert_close(linalg.matrix_power(whole * 1.0, -3), np.linalg.matrix_power(whole, -3))
    assert linalg.solve(whole.astype(np.float32), whole).dtype == frit.float32
    half = linalg.solve(whole.astype(np.float16), np.float16([1, 2]))
    np.testing.assert_array_equal(half, np.float16([0.2, 0.6]), strict=True)
    assert linalg.slogdet(whole.astype(np.complex64)).logabsdet.dtype == frit.float32
    assert linalg.lu_factor(whole)[1].dtype == frit.int64


@pytest.mark.parametrize("side", [3, 40])
def test_singular_and_indefinite_matrices_give_nan(side):
    s = definite(5, side, side)
    s[1, :, 1] = s[1, 1] = 0
    s[2, -1, -1] = -5
    s[3, -1, 0] = np.nan
    s[4, 1, 1] = np.inf
    lower = np.tri(side, dtype=bool)
    for results in both_ways(everything, s, s, general(5, side, 2)):
        factor, x, _, inverse, det, (sign, logarithm) = frit.tree.map(np.asarray, results)
        assert np.isnan(factor[1:, lower]).all() and not factor[:, ~lower].any()
        assert np.isnan(x[[1, 3]]).all() and np.isnan(inverse[[1, 3]]).all()
        assert (det[1], sign[1], logarithm[1]) == (0, 0, -np.inf) and np.isnan(det[3])
        assert np.isfinite(factor[0]).all() and np.isfinite(x[[0, 2]]).all()


def test_a_determinant_does_not_overflow_on_the_way():
    for sizes in ([1e30, 1e30, 1e-30, 1e-30], [1e-30, 1e-30, 1e30, -1e30]):
        for det in both_ways(linalg.det, np.diag(np.float32(sizes))):
            assert float(det) == pytest.approx(np.sign(sizes[-1]), 1e-4)


@pytest.mark.parametrize("side", [2, 4, 5, 11])
def test_the_gradient_of_det_at_singular_matrices(side):
    repeated = general(side, side)
    repeated[:, 0] = 0
    a = np.stack([np.eye(side, k=1), repeated, np.ones((side, side)), general(side, side)])
    cofactors = np.empty_like(a)
    for i, j in np.ndindex(side, side):
        minor = np.delete(np.delete(a, i, 1), j, 2)
        cofactors[:, i, j] = (-1) ** (i + j) * np.linalg.det(minor)
    for gradient in both_ways(frit.grad(lambda a: linalg.det(a).sum()), a):
        assert_close(list(np.asarray(gradient)), list(cofactors))


@pytest.mark.parametrize("side", [2, 9])
def test_complex_derivatives(side):
    def loss(a):
        a = a / side + np.eye(side)
        forms = scipy_forms(a[::-1], a, a[:, :2]), linalg.expm(9 * a) / 1e4
        results = frit.tree.leaves((forms, everything(a[::-1], a, a[None, :, :2])))
        return sum(np.real(np.sum(x * (1 + 2j))) for x in results)

    a, direction = (frit.asarray(general(side, side, dtype="D", seed=i) / 3) for i in (0, 1))
    slope = float(loss(a + 1e-6 * direction) - loss(a - 1e-6 * direction)) / 2e-6
    assert float(frit.jvp(loss, (a,), (direction,))[1]) == pytest.approx(slope, 1e-6)
    assert float(np.real(np.sum(frit.grad(loss)(a) * direction))) == pytest.approx(slope, 1e-6)


def test_the_hessian_of_a_small_det_at_zero():
    hessian = np.asarray(frit.hessian(linalg.det)(np.zeros((2, 2)))).reshape(4, 4)
    np.testing.assert_array_equal(hessian, np.diag([1.0, -1, -1, 1])[::-1])


@pytest.mark.parametrize(
    "function",
    [linalg.cholesky, linalg.inv, linalg.expm, lambda a: linalg.solve(a, a[0]), linalg.det],
)
def test_gradients_take_memory_of_the_order_of_the_matrix(function):
    a = np.zeros((400, 400), np.float32)
    plan = frit.compile(frit.grad(lambda a: (function(a) ** 2).sum())).explain(a)
    assert plan.peak_bytes < 32 * a.nbytes


def test_vmap_factors_a_shared_matrix_once():
    def loss(a, bs):
        return frit.vmap(lambda b: linalg.solve(a, b))(bs).sum()

    a, bs = general(100, 100), general(200, 100)
    gradient = frit.compile(frit.grad(loss))
    assert gradient.explain(a, bs).peak_bytes < 32 * a.nbytes
    inverse = np.linalg.inv(a)
    assert_close(gradient(a, bs), -np.outer(inverse.sum(0), inverse @ bs.sum(0)))


def test_small_matrices_need_no_call():
    a, b = general(1000, 4, 4), general(1000, 4, 1)
    assert "call" not in str(frit.compile(linalg.solve).explain(a, b))


def test_multivariate_normal_draws_as_jax_does():
    jax = pytest.importorskip("jax")
    mean, cov = general(2, 3, dtype=np.float32), definite(3, 3, dtype=np.float32)
    for shape in (None, (5, 2)):
        expected = jax.random.multivariate_normal(jax.random.key(7), mean, cov, shape, np.float32)
        assert_close(
            frit.random.multivariate_normal(frit.random.key(7), mean, cov, shape), expected
        )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: linalg.cholesky(np.ones((2, 3))), "must be square"),
        (lambda: linalg.det(np.ones(3)), "must be square"),
        (lambda: linalg.solve(np.eye(2), np.ones(3)), "differ in their rows"),
        (lambda: linalg.solve(np.eye(2), 1.0), "is a scalar"),
        (lambda: linalg.solve(np.ones((2, 1, 1)), np.ones((3, 1, 1))), "broadcast"),
        (lambda: linalg.solve_triangular(np.eye(2), np.ones(2), "H"), "trans is 'H'"),
        (lambda: linalg.lu_solve((np.eye(2), [0.0, 1.0]), np.ones(2)), "the pivots are"),
        (lambda: linalg.lu_solve((np.eye(2), [0, 2]), np.ones(2)), "out of range"),
        (lambda: frit.random.multivariate_normal(frit.random.key(0), [0.0], np.eye(2)), "side"),
    ],
)
def test_errors(call, message):
    with pytest.raises((ValueError, IndexError), match=message):
        call()


# ---- LAPACK ----


def run_python(code, **environment):
    command = [sys.executable, "-c", f"import frit, os, numpy as np\n{code}"]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_without_lapack_small_matrices_work_and_the_error_names_it(tmp_path):
    code = """
for inv in (frit.linalg.inv, frit.compile(frit.linalg.inv)):
    assert inv(np.eye(8)).sum() == 8
    try:
        inv(np.eye(9))
    except Exception as error:
        print(error)
"""
    assert run_python(code, FRIT_LAPACK=str(tmp_path / "none.so")).count("needs LAPACK") == 2


def test_numpys_own_library_serves_and_keeps_its_threads():
    """It has integers of 64 bits, and other names."""
    code = """
import ctypes, sys
path = [line.split()[-1] for line in open("/proc/self/maps") if "scipy_openblas64" in line][:1]
if path:
    os.environ["FRIT_LAPACK"] = path[0]
    library = ctypes.CDLL(path[0])
    library.scipy_openblas_set_num_threads64_(3)
    a = np.random.default_rng(0).normal(size=(30, 30))
    assert np.allclose(frit.linalg.inv(a), np.linalg.inv(a))
    assert library.scipy_openblas_get_num_threads64_() == 3
"""
    run_python(code)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forks_get_the_same_bits():
    solve = frit.compile(linalg.solve)
    systems = [(general(side, side), general(side)) for side in (20, 400)]
    expected = [np.asarray(solve(*system)).tobytes() for system in systems]
    agreed = []

    def work(i):
        return all(np.asarray(solve(*systems[i])).tobytes() == expected[i] for _ in range(5))

    threads = [threading.Thread(target=lambda i=i: agreed.append(work(i))) for i in (0, 1, 0, 1)]
    for thread in threads:
        thread.start()
    child = os.fork()
    if not child:
        os._exit(not work(1))
    for thread in threads:
        thread.join()
    assert agreed == [True] * 4 and os.waitpid(child, 0)[1] == 0
