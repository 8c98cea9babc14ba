"""Plans for many threads, at sizes that repay them, give NumPy's values and the same bits."""

import numpy as np
import pytest

import frit


def attention(xp, q, k, v):
    weights = xp.exp(q @ k.mT)
    return weights / weights.sum(-1, keepdims=True) @ v


def convolve(xp, image, filters):
    if xp is frit:
        return frit.nn.conv2d(image, filters, 1, "valid")
    windows = np.lib.stride_tricks.sliding_window_view(image, filters.shape[:2], (1, 2))
    return np.tensordot(windows, filters, ([4, 5, 3], [0, 1, 2]))


CASES = {
    "product": (lambda xp, a, b: a @ b, [(301, 700), (700, 413)], "pieces"),
    "transposed": (lambda xp, a, b: a.T @ b.T, [(700, 203), (250, 700)], "pieces"),
    "batched": (lambda xp, a, b: a @ b, [(3, 130, 400), (3, 400, 90)], "pieces"),
    "deep": (lambda xp, a, b: a @ b, [(33, 20_000), (20_000, 47)], "partial results"),
    "deep and wide": (lambda xp, a, b: a.T @ b, [(9000, 150), (9000, 170)], "pieces"),
    "attention": (attention, [(4, 128, 256)] * 3, "pieces"),
    "convolution": (convolve, [(1, 13, 13, 100), (3, 3, 100, 300)], "pieces"),
}


@pytest.mark.parametrize("threads", [16, 64])
@pytest.mark.parametrize("name", CASES)
def test_a_large_team_gives_numpys_values(name, threads):
    function, shapes, plan = CASES[name]
    random = np.random.default_rng(0)
    arrays = [random.uniform(-0.5, 0.5, shape).astype(np.float32) for shape in shapes]
    before = frit.get_threads()
    frit.set_threads(threads)
    try:
        compiled = frit.compile(lambda *x: function(frit, *x))
        first, second = (np.asarray(compiled(*arrays)) for _ in range(2))
        assert plan in compiled.explain(*arrays).report
    finally:
        frit.set_threads(before)
    expected = function(np, *(x.astype(np.float64) for x in arrays))
    np.testing.assert_allclose(first, expected, atol=2e-5 * np.abs(expected).max())
    assert first.tobytes() == second.tobytes()
