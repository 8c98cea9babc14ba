"""Floats from host numbers and integers keep 64 bits, and yet never widen a float32 model."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import frit

TIMES = np.array([1700000001, 1700000031, 1700000061])
X = np.array([0.1, 0.2])

Run = Callable[..., Any]


@pytest.fixture(params=["eager", "compiled"])
def run(request: pytest.FixtureRequest) -> Run:
    def eager(function: Run, *args: Any) -> Any:
        return function(*(frit.asarray(x) if isinstance(x, np.ndarray) else x for x in args))

    return eager if request.param == "eager" else lambda f, *args: frit.compile(f)(*args)


def test_precision_is_kept(run: Run) -> None:
    assert run(lambda t: t - t.mean(), TIMES).tolist() == [-30, 0, 30]
    assert float(run(frit.multiply, 5.97e24, 1.99e30)) == 5.97e24 * 1.99e30
    assert run(lambda x: np.hstack([x, 1700000001.5])[-1], X).item() == 1700000001.5
    assert run(lambda x: np.fmod(x, 0.1), X).tolist() == [0, 0]
    assert_array_equal(run(lambda x: x * np.where(x > 0.15, 0.1, 0.3), X), X * [0.3, 0.1])
    assert run(frit.grad(lambda a: (a * np.array([1e50])).sum()), 0.1).item() == 1e50
    assert run(lambda x: np.dot(x, 2), np.uint8([40, 200])).tolist() == [80, 400]


def test_host_bools_count_in_arithmetic(run: Run) -> None:
    def stages(step: Any) -> Any:
        early, late = step > 100, step > 200
        return early + late, early - late, -early, early * late + late, early & late

    assert [int(x) for x in run(stages, 300)] == [2, 0, -1, 2, 1]
    assert run(lambda mask, step: mask + (step > 0), np.array([True]), 1).tolist() == [True]


def first(results: Any) -> Any:
    return results[0]


def stored(w: Any) -> Any:
    out = frit.zeros_like(w)
    out[1:] += w[1:]
    out[0] = w[0]
    return out


@frit.custom_vjp
def doubled(x: Any) -> Any:
    return 2 * x


doubled.defvjp(lambda x: (2 * x, None), lambda _, g: (2 * g,))

# Each takes a matrix of 4 by 4. NumPy's own functions are swept elsewhere.
KEEPERS: dict[str, Run] = {
    "views": lambda w: frit.flip(w.T.reshape(2, 8)[:, ::2].mT),
    "indexing": lambda w: frit.take_along_axis(w[[2, 0]], frit.asarray([[1], [0]])),
    "changing": lambda w: w.at[[0, 0]].add(0.1).at[1].set(3),
    "in place": stored,
    "joining": lambda w: frit.pad(frit.concat([w, frit.tile(w[:1], (2, 1))]), 1, "wrap"),
    "totals": lambda w: frit.cumsum(w, 0).std(0) + frit.diff(w).max() + w.prod(),
    "products": lambda w: frit.einsum("ij,kj", frit.tril(w) @ w, w),
    "its dtype": lambda w: frit.ones(4, dtype=w.dtype) * (w > 1).astype(w.dtype) / 3,
    "scan": lambda w: frit.stack([*frit.scan(lambda c, x: (c + x, c * x), w[0], w)[1], w[0]]),
    "carry": lambda w: frit.fori_loop(0, 3, lambda i, c: c * 0.1 + i, w),
    "while": lambda w: frit.while_loop(lambda c: c[0, 1] < 9, lambda c: c * 1.7, w),
    "cond": lambda w: frit.cond(w[0, 0] > 0, lambda: w / 3, lambda: w / 7),
    "checkpoint": frit.checkpoint(frit.exp),
    "vmap": frit.vmap(lambda row: row / row.sum()),
    "grad": frit.grad(lambda w: frit.sin(w).sum()),
    "jvp": lambda w: frit.jvp(frit.sin, (w,), (w,))[1],
    "vjp": lambda w: first(frit.vjp(frit.sin, w)[1](w)),
    "custom_vjp": lambda w: doubled(w) + frit.grad(lambda w: doubled(w).sum())(w),
    "compiled": frit.compile(frit.tanh),
    "copy": lambda w: frit.asarray(w).copy(),
    "softmax": lambda w: frit.nn.softmax(w) + frit.nn.log_softmax(w) + frit.nn.logsumexp(w),
    "activations": lambda w: frit.nn.gelu(w) + frit.nn.leaky_relu(-w),
    "norms": lambda w: frit.nn.layer_norm(w) + frit.nn.rms_norm(w),
    "losses": lambda w: frit.nn.cross_entropy(w, frit.arange(4)) + frit.nn.huber_loss(w, w.T),
    "pooling": lambda w: frit.nn.max_pool1d(w[None], 2) + frit.nn.avg_pool1d(w[None], 2),
    "convolution": lambda w: frit.nn.conv1d(w[None], w[None]),
    "attention": lambda w: frit.nn.dot_product_attention(*[w[None, :, None]] * 3),
    "dropout": lambda w: frit.nn.dropout(frit.random.key(0), w, 0.5),
    "global_norm": frit.optim.global_norm,
}


@pytest.mark.parametrize("name", KEEPERS)
def test_a_weak_array_stays_exact_and_weak(run: Run, name: str) -> None:
    counts = np.arange(16).reshape(4, 4)
    weak = run(lambda counts: KEEPERS[name](counts / 7), counts)
    assert_allclose(weak, KEEPERS[name](frit.asarray(counts / 7)), rtol=1e-13)
    assert (weak * frit.ones(())).dtype == frit.float32


def test_a_weak_array_takes_the_type_of_what_is_stored_in_it(run: Run) -> None:
    def change(counts: Any, x: Any) -> Any:
        scaled, changed = counts / 3, counts / 3
        scaled -= x
        changed[0] = x[0]
        carried = frit.fori_loop(0, 2, lambda i, c: c + x, counts / 3)
        return scaled, changed, carried, frit.cond(x[0] > 0, lambda: counts / 3, lambda: x)

    assert {y.dtype for y in run(change, np.arange(2), np.ones(2, np.float32))} == {frit.float32}


def test_new_floats_are_float32(run: Run) -> None:
    def create(counts: Any, number: Any) -> Any:
        noise = frit.random.normal(frit.random.key(0), (2,), (counts / 3).dtype)
        return frit.asarray(0.1), frit.asarray([0.1]), frit.full(2, number), noise

    assert {x.dtype for x in run(create, TIMES, 0.1)} == {frit.float32}


def test_results_that_are_fed_back_compile_once_and_widen_nothing() -> None:
    @frit.compile(donate_argnums=(0, 1, 2))
    def step(w: Any, rate: Any, decay: Any) -> Any:
        return w - rate * decay * w, rate * 0.9, decay * 0.9

    state = frit.ones(3), 0.1, frit.arange(3) / 7
    for _ in range(3):
        state = step(*state)
    assert (state[0].dtype, state[1].item()) == (frit.float32, 0.1 * 0.9 * 0.9 * 0.9)
    assert step.stats().compiles == 1


def test_an_optimiser_keeps_host_numbers_exact_and_weak() -> None:
    adam = frit.optim.adam(0.1)

    def fit(start: Any) -> Any:
        params = {"a": start, "w": frit.ones(2)}
        state = adam.init(params)
        for _ in range(2):
            gradient = frit.grad(lambda p: (p["a"] - 0.3) ** 2 + p["w"].sum())(params)
            updates, state = adam.update(gradient, state, params)
            params = frit.optim.apply_updates(params, updates)
        return params["a"]

    assert fit(0.1).item() == fit(np.float64(0.1)).item()
    assert (fit(0.1) * frit.ones(())).dtype == frit.float32


N = 64
TABLE = frit.sin(frit.arange(2 * N * N).reshape(2 * N, N) / 7)
# Each takes uint8 images, float32 weights, labels and a step count.
MODELS: dict[str, Run] = {
    "images": lambda u, w, labels, step: (u / 255).reshape(N, N).T @ w,
    "standardised": lambda u, w, labels, step: frit.pad((u / 255 - 0.13) / 0.31, 1)[2:, 2:] @ w,
    "positions": lambda u, w, labels, step: w @ (w + frit.arange(N) / N),
    "count": lambda u, w, labels, step: w @ w / (labels > 0).sum() * (labels == 1).mean(),
    "mask": lambda u, w, labels, step: frit.where(u > 9, 1.0, 0.0) @ w + frit.where(u, 0.1, -1e9),
    "one-hot": lambda u, w, labels, step: ((labels[:, None] == frit.arange(N)) * 0.9 + 0.01) @ w,
    "schedule": lambda u, w, labels, step: w - 0.1 * frit.minimum(step / 100, 0.99**step) * w,
    "scan": lambda u, w, labels, step: frit.scan(lambda h, x: (h @ w + x, h), w[0], u / 255)[1],
    "captured": lambda u, w, labels, step: TABLE @ w,
}


@pytest.mark.parametrize("name", MODELS)
def test_a_float32_model_holds_no_float64_array(name: str) -> None:
    random = np.random.default_rng(0)
    u = random.integers(0, 256, (N, N), np.uint8)
    arguments = u, random.random((N, N), np.float32) / N, random.integers(0, N, N), 7
    model = frit.compile(MODELS[name])
    result = model(*arguments)
    assert result.dtype == frit.float32
    eager = MODELS[name](*map(frit.asarray, arguments[:3]), 7)
    assert_allclose(result, eager, rtol=1e-5, atol=1e-6)
    assert not re.search(r"float64\[\d", model.explain(*arguments).view("kernels"))


def test_exact_operands_are_divided_in_float32_with_the_same_bits() -> None:
    def scaled(u: Any, x: Any) -> Any:
        return x * (u / 255), x * (frit.arange(256) / 77), x * frit.where(u > 9, 0.1, 0.3)

    u, ones = np.arange(256, dtype=np.uint8), np.ones(256, np.float32)
    expected = u / 255, np.arange(256) / 77, np.where(u > 9, 0.1, 0.3)
    assert_array_equal(frit.compile(scaled)(u, ones), np.float32(expected))
    assert "float64" not in frit.compile(scaled).explain(u, ones).view("simplified")
