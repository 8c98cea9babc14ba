"""Ordinary objects, dataclasses and bools as arguments of a compiled function."""

import dataclasses
import random
import types
import warnings
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import frit

X = np.arange(1, 4, dtype=np.float32)


class Dense:
    training = True

    def __init__(self, w: Any, activation: Callable[[Any], Any] = frit.negative) -> None:
        self.w = w
        self.activation = activation
        self.repeats = 2
        self.name = "dense"
        self.ranks = {1}
        self.history: list[float] = []
        self.owner: Any = self

    def apply(self, x: Any) -> Any:
        for _ in range(self.owner.repeats):
            x = x * self.w
        return self.activation(x) if self.training and x.ndim in self.ranks else x


def test_an_object_s_arrays_are_inputs() -> None:
    f = frit.compile(Dense.apply, recompile="error")
    for scale in (1, 2, 3):
        layer = Dense(X * scale)
        layer.history += [0.0] * scale
        assert_array_equal(f(layer, X), layer.apply(X))
        layer.w[0] = 7
        assert_array_equal(f(layer, X), layer.apply(X))
    assert f.explain(layer, X).kernels and f.profile(layer, X, calls=1).kernels
    layer.repeats = 3
    with pytest.raises(frit.RecompileError, match="self.repeats changed from 2"):
        f(layer, X)


@pytest.mark.parametrize("static", [None, 0])
def test_an_argument_s_attributes_are_noticed(static: Any, monkeypatch: Any) -> None:
    f = frit.compile(lambda model, x: model.apply(x), static_argnums=static, recompile="allow")
    layer = Dense(X.copy())
    for owner, name, value in [
        (layer, "w", X * 5),
        (layer, "repeats", 1),
        (layer, "activation", frit.square),
        (Dense, "training", False),
        (layer, "training", True),
        (layer, "owner", Dense(X)),
        (layer, "apply", frit.positive),
    ]:
        assert_array_equal(f(layer, X), layer.apply(X))
        monkeypatch.setattr(owner, name, value)
        assert_array_equal(f(layer, X), layer.apply(X))


def test_objects_within_objects(tmp_path: Any) -> None:
    class Stack:
        __slots__ = ("layers", "unset")

        def __init__(self, *layers: Any) -> None:
            self.layers = list(layers)

        @frit.compile
        def __call__(self, x: Any) -> Any:
            for layer in self.layers:
                x = layer.apply(x)
            return x

    a, b = Dense(X), Dense(2 * X)
    for first, second in [(a, a), (a, b), (b, a)]:
        assert_array_equal(Stack(first, second)(X), second.apply(first.apply(X)))
    assert Stack.__call__.stats().compiles == 2
    assert_array_equal(frit.grad(lambda x: Stack(a)(x).sum())(X), -(X**2))
    Stack.__call__.export(tmp_path / "stack.frit", Stack(a), X)
    assert frit.load_graph(tmp_path / "stack.frit").input_names == ("self.layers.0.w", "x")


def test_an_attribute_that_no_code_names() -> None:
    f = frit.compile(lambda model: X * int("{0.repeats}".format(model)))  # noqa: UP030, UP032
    layer = Dense(X)
    for layer.repeats in (2, 3):
        assert_array_equal(f(layer), X * layer.repeats)


@dataclasses.dataclass
class Model:
    w: Any
    training = True

    def apply(self, x: Any) -> Any:
        return x * self.w * (2 if self.training else 1)


def test_a_dataclass_keeps_attributes_that_are_not_fields() -> None:
    f, model = frit.compile(Model.apply), Model(3.0)
    assert_array_equal(f(model, X), 6 * X)
    model.training = False
    assert_array_equal(f(model, X), 3 * X)
    assert frit.grad(lambda model: model.apply(X).sum())(model).w == X.sum()
    assert not frit.tree.map(abs, model).training
    assert not frit.compile(lambda model: model)(model).training


def test_a_dataclass_keeps_what_post_init_made() -> None:
    @dataclasses.dataclass
    class Scaled:
        w: Any

        def __post_init__(self) -> None:
            self.twice = 2 * self.w

    for read in (lambda m: m.twice, lambda m: getattr(m, "twice", 0.0)):
        f = frit.compile(read)
        assert_array_equal([f(Scaled(X)), f(Scaled(2 * X))], [2 * X, 4 * X])


@pytest.mark.parametrize(
    ("make", "static"), [(Dense, None), (Dense, 0), (Model, None)], ids=["object", "static", "data"]
)
def test_assigning_to_an_argument_is_refused(make: Any, static: Any) -> None:
    @frit.compile(static_argnums=static)
    def step(model: Any, x: Any) -> Any:
        model.w = model.w - x
        return model.w

    model = make(X)
    with pytest.raises(frit.TracerError, match="assigns to `model.w`.*Return the new value"):
        step(model, X)
    assert model.w is X


def test_a_changed_container_must_be_returned() -> None:
    def count(state: Any) -> Any:
        state["n"] = state["n"] + 1
        return state

    assert frit.compile(count)({"n": 1})["n"] == 2
    dropping = frit.compile(lambda state: count(state)["n"] * 2)
    for f in (dropping, frit.compile(lambda state: dropping(state))):
        with pytest.raises(frit.TracerError, match=r"assigns to `state\['n'\]`"):
            f({"n": 1})


def test_a_generator_in_an_argument() -> None:
    f = frit.compile(lambda holder: holder.rng.normal())
    with pytest.raises(frit.TracerError, match=r"`holder\.rng`.*frit\.random"):
        f(types.SimpleNamespace(rng=np.random.default_rng(0)))


def test_a_bool_is_part_of_the_signature() -> None:
    f = frit.compile(lambda x, train: x * (2 if train is True else 1), recompile="error")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for train in (True, False, True):
            assert_array_equal(f(X, train), X * (1 + train))
            assert_array_equal(frit.compile(lambda x, on=train: f(x, on))(X), X * (1 + train))
    assert f.stats().compiles == 2


def test_a_bool_is_an_input_of_an_export(tmp_path: Any) -> None:
    path = tmp_path / "f.frit"
    frit.compile(lambda x, train: frit.where(train, 2 * x, x)).export(path, X, True)
    assert_array_equal(frit.load_graph(path)(X, False)[0], X)
    with pytest.raises(frit.TracerError, match="`train` is a run-time input"):
        frit.compile(lambda x, train: x * (2 if train is True else 1)).export(path, X, True)


def test_awkward_values_in_a_branch_that_is_not_taken() -> None:
    class Own(random.Random):
        def __getattr__(self, name: str) -> Any:
            raise RuntimeError(name)

    own, number, cycle = Own(0), 1, []
    cycle.append(cycle)
    gone = weakref.proxy(Model(1))
    f = frit.compile(lambda x: x if x.ndim else [gone, gone.w, own.a, len(number), cycle])
    assert_array_equal(f(X), X)
