"""Ops whose temporaries have more axes than their operands, under as many vmaps as those allow."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

import frit
from frit import nn


def attention(x: Any, **options: Any) -> Any:
    return nn.dot_product_attention(x, x[..., :1, :], frit.sin(x[..., :1, :]), **options)


def batch_norm(x: Any) -> Any:
    return nn.batch_norm_train(x, None, None, frit.zeros(2), frit.ones(2))[0] * x


# Each has the shape of one lane.
CASES: dict[str, tuple[Callable[[Any], Any], tuple[int, ...]]] = {
    "attention": (attention, (1, 5, 2, 2)),
    "long attention": (lambda x: attention(x, is_causal=True), (300, 2, 2)),
    "conv1d": (lambda x: nn.conv1d(x, x[:, :2].reshape(2, 1, 2), groups=2), (1, 4, 2)),
    "conv2d": (lambda x: nn.conv2d(x, x[0, :2, :2].reshape(2, 1, 2, 2), 2), (1, 4, 4, 2)),
    "conv_transpose2d": (lambda x: nn.conv_transpose2d(x, frit.ones((2, 2, 1, 2))), (1, 3, 3, 2)),
    "max_pool2d": (lambda x: nn.max_pool2d(x, 3, 2, "same"), (1, 4, 4, 2)),
    "avg_pool1d": (lambda x: nn.avg_pool1d(x, 2), (1, 4, 2)),
    "layer_norm": (lambda x: nn.layer_norm(x) * x, (3,)),
    "batch_norm": (batch_norm, (3, 2)),
    "cumulative_sum": (frit.cumulative_sum, (100,)),
}


def nested(function: Callable[..., Any], depth: int) -> Callable[..., Any]:
    return frit.vmap(nested(function, depth - 1)) if depth else function


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_match_each_lane(name: str) -> None:
    function, shape = CASES[name]
    lanes = (2, *[1] * (6 - len(shape)), 2)
    x = np.random.default_rng(0).standard_normal((*lanes, *shape), np.float32)

    def with_gradient(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda x: (function(x), frit.grad(lambda x: (function(x) ** 2).sum())(x))

    mapped = frit.compile(with_gradient(nested(function, len(lanes))))(x)
    alone = frit.compile(with_gradient(function))
    for lane in np.ndindex(lanes):
        for actual, expected in zip(mapped, alone(x[lane]), strict=True):
            np.testing.assert_allclose(actual[lane], expected, rtol=1e-3, atol=1e-4)


def full_rank(x: Any) -> Any:
    return frit.exp(x.reshape((1,) * 7 + (-1,))).sum()


def test_lanes_that_take_turns_share_results_and_fail_checks() -> None:
    def lane(x: Any, index: Any, shared: Any) -> Any:
        return full_rank(x) + shared[index], shared * 2

    mapped = frit.vmap(lane, in_axes=(1, 0, None), out_axes=(0, None))
    x, shared = np.arange(6.0).reshape(2, 3), frit.asarray([10.0, 20.0])
    each, doubled = mapped(x, np.array([0, 1, 0]), shared)
    np.testing.assert_allclose(each, np.exp(x).sum(0) + np.array([10, 20, 10]))
    assert doubled.tolist() == [20, 40]
    with pytest.raises(IndexError):
        mapped(x, np.array([0, 2, 0]), shared)
    assert frit.vmap(full_rank)(frit.zeros((0, 2))).shape == (0,)


def test_a_result_still_needs_an_axis_for_the_lanes() -> None:
    with pytest.raises(ValueError, match="limit of 8 axes"):
        frit.vmap(lambda x: x.reshape((1,) * 8))(frit.zeros(2))
