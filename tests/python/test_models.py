"""What whole models rely on: attention's memory, checkpoints, and errors from frit.nn."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import frit
from frit import nn, optim


@pytest.mark.parametrize("is_causal", [False, True])
def test_the_memory_of_attention_is_linear_in_the_length(is_causal: bool) -> None:
    def loss(*operands: Any) -> Any:
        return frit.sum(nn.dot_product_attention(*operands, is_causal=is_causal) ** 2)

    def peak(length: int) -> int:
        x = np.zeros((1, length, 2, 16), np.float32)
        return frit.compile(frit.value_and_grad(loss, (0, 1, 2))).explain(x, x, x).peak_bytes

    short, long = peak(2048), peak(8192)
    all_scores = 2 * 8192**2 * 4
    assert long < 4.4 * short and long < all_scores / 8


IMAGE, FILTER = np.ones((1, 5, 5, 2)), np.ones((3, 3, 2, 4))
conv = partial(nn.conv2d, IMAGE, FILTER)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (partial(nn.conv1d, IMAGE, FILTER), r"conv1d: x must be \[batch, length, channels\]"),
        (partial(nn.max_pool2d, IMAGE[0], 2), r"max_pool2d: x must be .* not \(5, 5, 2\)"),
        (partial(conv, stride=0), "conv2d: stride must be an integer of at least 1"),
        (partial(conv, dilation=(1, 1, 1)), "dilation must be .* one for each spatial axis"),
        (partial(conv, padding="full"), "padding must be 'same', 'valid', .* not 'full'"),
        (partial(conv, padding=[(1, 1)]), "padding must be"),
        (partial(conv, padding=-1), "the padding is -1"),
        (partial(conv, groups=2), "the image has 2 channels, but the filter takes 2 in each of 2"),
        (partial(nn.dot_product_attention, *[IMAGE] * 3, local_window_size=()), "one size or two"),
        (partial(nn.initializers.variance_scaling, 1, "in", "normal"), "mode must be one of"),
    ],
)
def test_mistakes(mistake: Callable[[], Any], message: str) -> None:
    with pytest.raises(ValueError, match=message):
        mistake()


def test_every_optimizer_resumes_bit_for_bit(tmp_path: Path) -> None:
    rate = optim.cosine_decay_schedule(0.1, 9)
    parts = (
        optim.clip_by_global_norm(1),
        optim.adamw(rate),
        optim.rmsprop(0.1),
        optim.sgd(rate, 0.5),
    )
    optimizer = optim.chain(*parts)

    @frit.compile
    def step(w: Any, state: Any) -> Any:
        updates, state = optimizer.update(w**3, state, w)
        return optim.apply_updates(w, updates), state

    w = frit.linspace(-1, 2, 7)
    run = step(*step(w, optimizer.init(w)))
    frit.save(tmp_path / "run", run)
    ends = [frit.tree.leaves(step(*step(*start))) for start in (run, frit.load(tmp_path / "run"))]
    assert [np.asarray(x).tobytes() for x in ends[0]] == [np.asarray(x).tobytes() for x in ends[1]]
    assert step.stats().compiles == 1
