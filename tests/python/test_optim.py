"""frit.optim against optax."""

import functools
from typing import Any

import jax
import numpy as np
import optax
import pytest

import frit
from frit import optim

jax.config.update("jax_disable_most_optimizations", True)

START = {"w": np.float32([[1, -2, 0.5], [0.3, 0, 1.5]]), "b": [np.float32([0.25, -1, 2])]}


def gradients(params: Any) -> Any:
    """Of sum((w * w + b) ** 2) / 2, with the keys in another order."""
    residual = params["w"] * params["w"] + params["b"][0]
    return {"b": [residual.sum(0)], "w": 2 * params["w"] * residual}


def step(xp: Any, optimizer: Any, params: Any, state: Any) -> Any:
    updates, state = optimizer.update(gradients(params), state, params)
    return xp.apply_updates(params, updates), state


def falling(xp: Any) -> Any:
    return xp.warmup_cosine_decay_schedule(0.01, 0.05, 3, 8, 0.001)


def halving(xp: Any) -> Any:
    def update(updates: Any, state: Any, params: Any = None) -> Any:
        return jax.tree.map(lambda x: x / 2, updates), state

    return xp.GradientTransformation(lambda params: (), update)


OPTIMIZERS = {
    "sgd": lambda xp: xp.sgd(0.03),
    "momentum": lambda xp: xp.sgd(falling(xp), momentum=0.8),
    "nesterov": lambda xp: xp.sgd(0.02, 0.8, nesterov=True),
    "adam": lambda xp: xp.adam(0.05),
    "tuned adam": lambda xp: xp.adam(falling(xp), b1=0.5, b2=0.75, eps=0.1),
    "adamw": lambda xp: xp.adamw(falling(xp), weight_decay=0.5),
    "masked adamw": lambda xp: xp.adamw(0.05, weight_decay=2.0, mask={"w": True, "b": False}),
    "scheduled decay": lambda xp: xp.adamw(0.05, weight_decay=xp.linear_schedule(2.0, 0.0, 7.5)),
    "scheduled penalty": lambda xp: xp.chain(xp.add_decayed_weights(falling(xp)), xp.sgd(0.03)),
    "rmsprop": lambda xp: xp.rmsprop(0.02),
    "tuned rmsprop": lambda xp: xp.rmsprop(falling(xp), 0.7, 0.1, momentum=0.6),
    "chain": lambda xp: xp.chain(
        xp.clip_by_global_norm(9.0),
        xp.add_decayed_weights(0.3, lambda params: jax.tree.map(lambda x: x.ndim < 2, params)),
        xp.sgd(0.03, 0.5),
    ),
    "nested chain": lambda xp: xp.chain(xp.chain(xp.clip_by_global_norm(9.0)), xp.sgd(falling(xp))),
    "two masks": lambda xp: xp.chain(
        xp.add_decayed_weights(0.3, {"w": False, "b": True}),
        xp.adamw(0.05, weight_decay=2.0, mask={"w": True, "b": False}),
    ),
    "a part in Python": lambda xp: xp.chain(halving(xp), xp.sgd(falling(xp), 0.5)),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_ten_steps(name: str) -> None:
    def train(xp: Any, compile: Any) -> Any:
        optimizer = OPTIMIZERS[name](xp)
        run = compile(lambda params, state: step(xp, optimizer, params, state))
        params, state = START, optimizer.init(START)
        for _ in range(10):
            params, state = run(params, state)
        assert compile is not frit.compile or run.stats().compiles == 1
        return np.concatenate([np.ravel(x) for x in frit.tree.leaves(params)])

    expected = train(optax, jax.jit)
    for compile in (frit.compile, lambda f: f):
        np.testing.assert_allclose(train(optim, compile), expected, atol=1e-5, strict=True)


def test_schedules() -> None:
    def rates(xp: Any, count: Any) -> Any:
        schedules = [
            xp.linear_schedule(1.0, 0.1, 5, 2),
            xp.linear_schedule(1.0, 0.1, 0),
            xp.exponential_decay(2.0, 3, 0.5),
            xp.exponential_decay(2.0, 2, 0.5, 1, staircase=True, end_value=0.2),
            xp.exponential_decay(1.0, 4, 2.0, end_value=3.0),
            xp.cosine_decay_schedule(3.0, 7, 0.1),
            xp.warmup_cosine_decay_schedule(0.5, 2.0, 0, 9),
            falling(xp),
            xp.piecewise_constant_schedule(2.0, {6: 0.1, 3: 0.5}),
            xp.join_schedules([xp.constant_schedule(1.0), falling(xp)], [4]),
            xp.linear_schedule(1.0, 0.1, 4.5, 1.25),
            xp.exponential_decay(2.0, 2.5, 0.5, 0.5, staircase=True),
            xp.cosine_decay_schedule(3.0, 7.5),
            xp.warmup_cosine_decay_schedule(0.0, 2.0, 0.3 * 11, 11.0),
            xp.piecewise_constant_schedule(2.0, {6.0: 0.1, 3.5: 0.5}),
            xp.join_schedules([xp.constant_schedule(1.0), falling(xp)], [2.5]),
        ]
        return [schedule(count) + 0.0 * count for schedule in schedules]

    counts = np.arange(13)
    expected = np.array(jax.jit(lambda counts: rates(optax, counts))(counts))
    np.testing.assert_allclose(rates(optim, frit.asarray(counts)), expected, 1e-5, 1e-7)
    np.testing.assert_allclose([float(rate) for rate in rates(optim, 5)], expected[:, 5], 1e-5)


@pytest.mark.parametrize(
    ("name", "setting"),
    [("sgd", "momentum"), ("adam", "b1"), ("adam", "eps"), ("rmsprop", "decay")],
)
def test_any_setting_may_be_a_schedule(name: str, setting: str) -> None:
    def train(xp: Any, make: Any) -> Any:
        optimizer = make(0.01, **{setting: xp.linear_schedule(0.9, 0.5, 3)})
        params, state = START, optimizer.init(START)
        for _ in range(4):
            params, state = step(xp, optimizer, params, state)
        return params["w"]

    expected = train(optax, optax.inject_hyperparams(getattr(optax, name)))
    np.testing.assert_allclose(train(optim, getattr(optim, name)), expected, atol=1e-5)


def test_a_parameter_that_is_a_host_number_decays() -> None:
    assert optim.add_decayed_weights(0.5).update(frit.ones(()), (), 4.0)[0] == 3


def test_states_have_the_documented_fields() -> None:
    w, schedule = frit.ones(2), falling(optim)

    def dtypes(optimizer: Any, params: Any = w) -> Any:
        return frit.tree.map(lambda leaf: str(leaf.dtype), optimizer.init(params))

    assert dtypes(optim.sgd(0.1)) == optim.SgdState(None, None)
    assert dtypes(optim.sgd(schedule)) == optim.SgdState("int64", None)
    assert dtypes(optim.sgd(0.1, 0.9)) == optim.SgdState(None, "float32")
    assert dtypes(optim.adam(schedule)) == optim.AdamState("int64", "float32", "float32")
    assert dtypes(optim.adam(0.1), {}) == optim.AdamState("int64", {}, {})
    assert dtypes(optim.rmsprop(0.1)) == optim.RmsPropState(None, "float32", None)
    assert dtypes(optim.add_decayed_weights(schedule)) == optim.WeightDecayState("int64")
    assert dtypes(optim.add_decayed_weights(0.1)) == dtypes(optim.clip_by_global_norm(1)) == ()


def test_a_chain_calls_a_wrapper_of_a_library_part() -> None:
    inner = optim.sgd(1.0)
    doubled = functools.wraps(inner.update)(lambda g, *rest: inner.update(2 * g, *rest))
    chain, w = optim.chain(inner._replace(update=doubled)), frit.ones(())
    assert chain.update(w, chain.init(w))[0] == -2


def test_global_norm() -> None:
    assert optim.global_norm({"a": frit.asarray([[3.0], [4]]), "b": [frit.full(4, 6.0)]}) == 13
    assert optim.global_norm({}) == 0


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        *[("adam", setting) for setting in ("learning_rate", "b1", "b2", "eps")],
        *[("adamw", setting) for setting in ("b1", "b2", "eps", "weight_decay")],
        *[("rmsprop", setting) for setting in ("decay", "eps")],
        ("sgd", "learning_rate"),
    ],
)
@pytest.mark.parametrize("value", [None, lambda count: None], ids=["constant", "scheduled"])
def test_none_does_not_stand_for_a_default(name: str, setting: str, value: Any) -> None:
    alone = getattr(optim, name)(**{"learning_rate": 0.1, setting: value})
    for optimizer in (alone, optim.chain(optim.clip_by_global_norm(1), alone)):
        with pytest.raises(TypeError, match=f"{name}: expected an array or a real .* not NoneType"):
            optimizer.update(START, optimizer.init(START), START)


def test_mistakes() -> None:
    with pytest.raises(ValueError, match="adamw: weight decay needs the parameters"):
        optim.adamw(0.1).update(START, optim.adamw(0.1).init(START))
    with pytest.raises(ValueError, match="state was made without one"):
        optim.sgd(falling(optim)).update(START, optim.sgd(0.1).init(START))
    with pytest.raises(TypeError, match="adam: expected an array or a real number, not str"):
        optim.adam("fast").update(START, optim.adam(0.1).init(START))
    with pytest.raises(ValueError, match="sgd: 2 gradients take 3 arrays of state, not 1"):
        optim.sgd(falling(optim), 0.9).update(START, optim.sgd(falling(optim)).init(START))
    with pytest.raises(ValueError, match="2 parts, but 1 states"):
        optim.chain(optim.sgd(1), optim.sgd(1)).update(START, ((),))
    with pytest.raises(ValueError, match="steps include the warm-up"):
        optim.warmup_cosine_decay_schedule(0, 1, 10, 10)(0)
