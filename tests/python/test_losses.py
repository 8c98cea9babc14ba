"""The masks and reductions of losses, against NumPy on the terms that are kept."""

import numpy as np
import pytest
from scipy import special

import frit
from frit import nn

random = np.random.default_rng(0)
X, Y = 2 * random.standard_normal((2, 3, 4)), random.random((2, 3, 4))
LABELS = random.integers(0, 4, (2, 3))
KEPT = np.array([[True, False, True], [False, True, True]])

# The loss, its second argument, and its terms.
LOSSES = {
    "labels": (
        nn.cross_entropy,
        LABELS,
        lambda x: -(special.log_softmax(x, -1) * np.eye(4)[LABELS]).sum(-1),
    ),
    "weights": (nn.cross_entropy, Y, lambda x: -(special.log_softmax(x, -1) * Y).sum(-1)),
    "binary": (nn.binary_cross_entropy, Y, lambda x: np.logaddexp(0, x) - x * Y),
    "squared": (nn.mean_squared_error, Y, lambda x: (x - Y) ** 2),
    "huber": (nn.huber_loss, Y, lambda x: special.huber(1, x - Y)),
}


@pytest.mark.parametrize("name", LOSSES)
def test_what_is_masked_harms_nothing(name):
    loss, y, terms = LOSSES[name]
    mask = KEPT if loss is nn.cross_entropy else KEPT[..., None]
    x, y = X.copy(), y.copy()
    x[~KEPT], y[~KEPT] = [[np.nan], [np.inf]], -100 if name == "labels" else np.nan

    def mean(x, y, mask):
        return loss(x, y, mask=mask)

    @frit.compile
    def everything(x, y, mask):
        values = [loss(x, y, mask=mask, reduction=how) for how in ("mean", "sum", "none")]
        return (
            *values,
            frit.grad(mean)(x, y, mask),
            frit.jvp(lambda x: mean(x, y, mask), (x,), (x,))[1],
        )

    steps = 1e-6 * np.eye(X.size).reshape(-1, *X.shape)
    slopes = np.reshape([(terms(X + h) - terms(X - h))[KEPT].mean() / 2e-6 for h in steps], X.shape)
    kept = terms(X)[KEPT]
    expected = kept.mean(), kept.sum(), terms(X) * mask, slopes, np.vdot(slopes, X)
    for actual, wanted in zip(everything(x, y, mask), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, atol=1e-8, strict=True)
    assert not any(part.any() for part in everything(x, y, mask & False))
    np.testing.assert_allclose(mean(x, y, mask), kept.mean())
    np.testing.assert_allclose(loss(X, LOSSES[name][1], reduction="none"), terms(X))
    if name != "labels":
        assert not np.asarray(frit.grad(mean, 1)(x, y, mask))[~KEPT].any()


def test_a_mask_changes_no_type():
    assert nn.mean_squared_error(frit.ones(2), 0, mask=[True, False]).dtype == frit.float32
    assert nn.cross_entropy(frit.ones(2), 7, mask=False) == 0


def test_refusals():
    with pytest.raises(IndexError, match="label is out of range"):
        nn.cross_entropy(X, LABELS + 4 * KEPT, mask=KEPT)
    with pytest.raises(TypeError, match="mask must be bools"):
        nn.huber_loss(X, Y, mask=Y)
    with pytest.raises(ValueError, match="broadcast"):
        nn.cross_entropy(X, Y, mask=Y > 0)
    with pytest.raises(ValueError, match="'max'"):
        nn.huber_loss(X, Y, reduction="max")
