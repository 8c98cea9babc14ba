"""frit.compile: signatures, static arguments, its forms, and the errors of tracing."""

import dataclasses
import gc
import inspect
import operator
import pickle
import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import frit

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def line_of(function: Callable[..., Any], offset: int) -> str:
    return f"{__file__}:{inspect.unwrap(function).__code__.co_firstlineno + offset})"


@frit.compile
def scale(x: Any, factor: Any = 2) -> Any:
    """Multiplies."""
    return x * factor


def test_a_compiled_function_looks_like_the_original() -> None:
    assert (scale.__name__, scale.__doc__) == ("scale", "Multiplies.")
    assert list(inspect.signature(scale).parameters) == ["x", "factor"]
    assert pickle.loads(pickle.dumps(scale)) is scale
    assert float(pickle.loads(pickle.dumps(frit.compile(abs)))(-2.0)) == 2


def test_one_program_for_each_signature() -> None:
    f = frit.compile(lambda x, factor=2: x * factor)
    for _ in range(2):
        assert_array_equal(f(X), 2 * X, strict=True)
        assert_array_equal(f(frit.asarray(X)), 2 * X, strict=True)
        assert_array_equal(f(X.T), 2 * X.T, strict=True)
        assert_array_equal(f(X.astype(np.float64)), 2 * X.astype(np.float64), strict=True)
        assert_array_equal(f(factor=3, x=X), 3 * X, strict=True)
    assert f.stats() == (4, 0, 10)


def test_keywords_are_matched_by_name() -> None:
    f = frit.compile(lambda a, b: a - b)
    assert [int(f(a=5, b=2)), int(f(b=5, a=2)), int(f(5, b=2))] == [3, -3, 3]


def test_host_numbers_are_weak_run_time_inputs() -> None:
    f = frit.compile(lambda x, rate: x * rate)
    for rate in (0.1, 0.2):
        assert_array_equal(f(X, rate), X * rate, strict=True)
    assert f.stats().compiles == 1
    assert_array_equal(f(X.astype(np.float64), 0.1), X.astype(np.float64) * 0.1, strict=True)
    assert f(X, np.float64(0.1)).dtype == np.float64
    with pytest.raises(OverflowError, match="int8"):
        f(X.astype(np.int8), 300)
    with pytest.raises(OverflowError, match="64 bits"):
        f(X, 2**70)


def test_a_total_that_starts_as_a_host_number_costs_one_more_compile() -> None:
    add = frit.compile(lambda total, x: total + x.sum(), donate_argnums=0)
    total = 0.0
    for _ in range(5):
        total = add(total, X)
    assert (float(total), add.stats().compiles) == (75, 2)


@dataclasses.dataclass(frozen=True)
class Settings:
    value: Any


def test_static_arguments_count_by_type_and_bits() -> None:
    seen = []
    f = frit.compile(lambda value: seen.append(repr(value)), static_argnums=0)
    values = [1, True, 1.0, np.float32(1), 0.0, -0.0, float("nan"), "1", None, (1,), (True,), abs]
    values += [Settings(1), Settings(1.0)]
    for value in [*values, *values, float("nan"), Settings(1)]:
        f(value)
    assert seen == [repr(value) for value in values]
    with pytest.raises(TypeError, match="must be hashable"):
        f([1])


@pytest.mark.parametrize(
    "choice", [{"static_argnums": 1}, {"static_argnums": [-1]}, {"static_argnames": "axis"}]
)
def test_a_static_argument_may_come_by_position_or_name(choice: dict[str, Any]) -> None:
    @frit.compile(**choice)
    def total(x: Any, axis: int) -> Any:
        assert type(axis) is int
        return x.sum(axis=axis)

    assert_array_equal(total(X, 0), X.sum(0))
    assert_array_equal(total(X, axis=1), X.sum(1))


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"static_argnums": 2}, "static_argnums.*no argument 2"),
        ({"donate_argnums": -3}, "donate_argnums.*no argument -3"),
        ({"static_argnames": "z"}, "no argument 'z'"),
        ({"static_argnames": "y", "donate_argnums": 1}, "both static and donated"),
    ],
)
def test_bad_choices_of_arguments(choice: dict[str, Any], message: str) -> None:
    with pytest.raises(ValueError, match=message):
        frit.compile(lambda x, y: x, **choice)


def test_methods() -> None:
    @dataclasses.dataclass
    class Model:
        weight: Any

        @frit.compile
        def apply(self, x: Any) -> Any:
            return self.weight * x

    class Plain:
        @frit.compile(static_argnums=0)
        def apply(self, x: Any) -> Any:
            return -x

    for weight in (2.0, 3.0):
        assert_array_equal(Model(weight).apply(X), weight * X)
    assert Model(1.0).apply.stats().compiles == 1
    assert Model(1.0).apply.explain(X).kernels
    assert_array_equal(Plain().apply(X), -X)


def test_compiled_functions_call_each_other() -> None:
    inner = frit.compile(lambda x, power: x**power, static_argnums=1, donate_argnums=0)
    outer = frit.compile(lambda x: inner(x, 2) + inner(X, 3) + x)
    assert_array_equal(outer(X), X**2 + X**3 + X)
    assert inner.stats().compiles == 0
    assert len(outer.explain(X).kernels) == 1


def test_a_result_does_not_follow_a_captured_array() -> None:
    captured = X.copy()
    f = frit.compile(lambda x: x + captured.T)
    first = f(1.0)
    captured[:] = 0
    assert_array_equal(first, X.T + 1)
    assert_array_equal(f(1.0), np.ones((3, 2)))


def test_flushing_subnormals_is_an_option() -> None:
    a, b = np.float32(2**-100), np.float32(2**-40)
    assert frit.compile(operator.mul)(a, b).item() == 2**-140
    flushing = frit.compile(operator.mul, flush_subnormals=True)
    assert flushing(a, b).item() == pickle.loads(pickle.dumps(flushing))(a, b).item() == 0


def test_python_can_read_what_depends_on_no_argument() -> None:
    f = frit.compile(lambda x: x.reshape(int(frit.prod(frit.asarray(x.shape)))))
    assert f(X).shape == (6,)


def test_what_is_not_an_array() -> None:
    with pytest.raises(TypeError, match="not str; name such an argument in static_argnums"):
        scale("text")
    with pytest.raises(TypeError, match="returned an object of type str"):
        frit.compile(lambda: "text")()


@pytest.mark.parametrize("read", [bool, int, float, np.asarray, pickle.dumps])
def test_reading_a_traced_array(read: Callable[[Any], Any]) -> None:
    def f(x: Any) -> Any:
        return read(x.sum())

    with pytest.raises(frit.TracerError, match="frit.where.*static_argnums") as caught:
        frit.compile(f)(X)
    assert line_of(f, 1) in str(caught.value)


def test_an_array_that_escapes_its_trace() -> None:
    kept = []

    def leaky(x: Any) -> None:
        kept.append(x + 1)

    frit.compile(leaky)(X)
    for use in (frit.exp, scale, np.asarray, lambda x: frit.compile(lambda y: x + y)(X)):
        with pytest.raises(frit.TracerError, match="traced in .*leaky, and escaped.*test_compile"):
            use(kept[0])


def test_a_trace_belongs_to_its_thread() -> None:
    outcomes = []

    def elsewhere(x: Any) -> None:
        outcomes.append(float(frit.sum(X)))
        with pytest.raises(frit.TracerError, match="another thread"):
            frit.exp(x)
        outcomes.append("refused")

    def f(x: Any) -> None:
        thread = threading.Thread(target=elsewhere, args=[x])
        thread.start()
        thread.join()

    frit.compile(f)(X)
    assert outcomes == [15, "refused"]


def test_errors_name_the_op_the_shapes_and_the_line() -> None:
    def multiply(x: Any) -> Any:
        return np.matmul(x, x)

    def pick(x: Any, i: Any) -> Any:
        x = x + 1
        return x[i]

    for f in (multiply, frit.compile(multiply)):
        with pytest.raises(ValueError, match=r"matmul.*\[2, 3\]") as caught:
            f(frit.asarray(X))
        assert line_of(multiply, 1) in str(caught.value)
    with pytest.raises(IndexError, match="out of range") as failure:
        frit.compile(pick)(X, 2)
    assert line_of(pick, 2) in str(failure.value)


def test_tracing_goes_on_after_an_error_is_caught() -> None:
    def f(x: Any) -> Any:
        try:
            return x @ x
        except ValueError:
            return x @ x.T

    assert_array_equal(frit.compile(f)(X), X @ X.T)


def test_disable_compile_runs_op_by_op() -> None:
    @frit.compile
    def f(x: Any, rate: Any) -> Any:
        return x * rate if x.sum() > 0 else x

    with frit.disable_compile():
        assert_array_equal(f(X, 0.5), X * 0.5, strict=True)
        assert_array_equal(f(-X, 0.5), -X, strict=True)
        assert_array_equal(frit.grad(lambda x: f(x, 3.0).sum())(X), np.full_like(X, 3))
    assert f.stats().compiles == 0
    with pytest.raises(frit.TracerError):
        f(X, 0.5)


def test_explain_neither_runs_nor_donates() -> None:
    f = frit.compile(lambda x: frit.tanh(x) + 1, donate_argnums=0)
    x = frit.asarray(X)
    explanation = f.explain(x)
    assert (len(explanation.kernels), explanation.peak_bytes) == (1, X.nbytes)
    assert "tanh" in str(explanation) and "define" in explanation.source
    assert "aarch64" in str(f.explain(x, target="cpu:aarch64"))
    assert_array_equal(x, X)
    assert f.stats() == (0, 0, 0)
    with pytest.raises((ValueError, NotImplementedError), match="z80"):
        f.explain(x, target="cpu:z80")


def test_the_thread_setting_is_part_of_the_signature() -> None:
    f = frit.compile(frit.sum)
    try:
        for threads in (1, 3, 1):
            frit.set_threads(threads)
            assert (frit.get_threads(), float(f(X))) == (threads, 15)
        with pytest.raises(ValueError, match="threads"):
            frit.set_threads(-1)
    finally:
        frit.set_threads(0)
    assert f.stats().compiles == 2


def test_a_function_in_a_cycle_with_its_static_argument_is_collected() -> None:
    class Owner:
        def __init__(self) -> None:
            self.f = frit.compile(lambda _, x: x, static_argnums=0)

    owner = Owner()
    owner.f(owner, X)
    reference = weakref.ref(owner)
    del owner
    gc.collect()
    assert reference() is None
