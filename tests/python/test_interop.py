"""Arrays on their way to and from other libraries: buffers, DLPack and pickle."""

import array
import copy
import inspect
import math
import operator
import pickle
import sys
import typing
from typing import Any

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.special
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal

import frit

DTYPES = ["bool", "float32", "float64"]
DTYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
identity = frit.compile(lambda x: x)


class Producer:
    """Offers an array by DLPack alone."""

    def __init__(self, source: Any) -> None:
        self.source = source

    def __dlpack__(self, **options: Any) -> Any:
        return self.source.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.source.__dlpack_device__()


class OldProducer(Producer):
    def __dlpack__(self, stream: None = None) -> Any:
        return self.source.__dlpack__()


@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_way_out_and_back(dtype: str, shape: tuple[int, ...]) -> None:
    source = np.arange(np.prod(shape, dtype=int)).astype(dtype).reshape(shape)
    x = frit.asarray(source)
    for result in (
        np.asarray(x),
        x.__array__(),
        np.from_dlpack(x),
        np.from_dlpack(OldProducer(x)),
        frit.maximum(Producer(source), OldProducer(source)),
        pickle.loads(pickle.dumps(x)),
        copy.deepcopy(x),
    ):
        assert_array_equal(result, source, strict=True)


def test_exports_share_memory_and_are_read_only() -> None:
    x = frit.arange(4.0)
    views = [np.asarray(x), np.from_dlpack(x), x.__array__(copy=False)]
    copies = [np.array(x), np.from_dlpack(x, copy=True), x.__array__(np.float64)]
    del x
    assert all(np.shares_memory(view, views[0]) and not view.flags.writeable for view in views)
    assert all(not np.shares_memory(each, views[0]) and each.flags.writeable for each in copies)
    assert_array_equal(views + copies, [[0, 1, 2, 3]] * 6)


def test_an_export_keeps_its_contents_when_the_array_changes() -> None:
    x = frit.zeros(2)
    view = np.asarray(x)
    x += 1
    assert_array_equal([view, x], [[0, 0], [1, 1]])


def test_asarray_copies_unless_asked_not_to() -> None:
    source = np.zeros((2, 3), np.float32)
    references = sys.getrefcount(source)
    copied, borrowed = frit.asarray(source), frit.asarray(source, copy=False)
    source += 1
    assert (float(copied.sum()), float(borrowed.sum())) == (0, 6)
    del borrowed
    assert sys.getrefcount(source) == references


def test_producers_as_arguments() -> None:
    source = np.arange(6.0).reshape(2, 3)
    references = sys.getrefcount(source)
    assert_array_equal(identity(Producer(source.T[::-1])), source.T[::-1], strict=True)
    assert sys.getrefcount(source) == references
    assert_array_equal(identity(array.array("h", [1, 2])), np.int16([1, 2]), strict=True)


def test_a_capsule_that_nobody_takes_is_freed() -> None:
    before = frit.memory.stats().in_use
    frit.ones(100).__dlpack__()
    frit.ones(100).__dlpack__(max_version=(1, 0))
    assert frit.memory.stats().in_use == before
    with pytest.raises(BufferError, match="device"):
        frit.ones(1).__dlpack__(dl_device=(99, 0))


@pytest.mark.parametrize(
    "bad",
    [
        np.zeros(2, np.clongdouble),
        np.zeros(2, np.longdouble),
        np.array(["a"]),
        np.array([None]),
        np.zeros(2, "M8[s]"),
        np.timedelta64(1, "s"),
    ],
)
def test_element_types_that_frit_lacks(bad: Any) -> None:
    with pytest.raises(TypeError, match="does not support"):
        identity(bad)


def test_too_many_axes() -> None:
    for bad in (np.zeros([1] * 9), Producer(np.zeros([1] * 9))):
        with pytest.raises(ValueError, match="9 axes"):
            identity(bad)


def test_one_element_as_a_host_number() -> None:
    assert frit.asarray(np.uint64(2**64 - 1)).item() == 2**64 - 1
    assert operator.index(frit.asarray(np.int8(-3))) == -3
    assert (int(frit.asarray(-2.5)), bool(frit.asarray([0.0]))) == (-2, False)
    with pytest.raises(ValueError, match="ambiguous"):
        bool(frit.ones(2))
    with pytest.raises(TypeError, match="integer scalar"):
        operator.index(frit.ones(()))


@pytest.mark.parametrize("options", [{}, {"max_version": (1, 0)}])
def test_a_consumed_capsule_is_renamed(options: dict[str, Any]) -> None:
    source = np.arange(3.0)
    references = sys.getrefcount(source)
    capsule = source.__dlpack__(**options)

    class Holder:
        def __dlpack__(self, **_: Any) -> Any:
            return capsule

    x = frit.from_dlpack(Holder())
    assert "used_dltensor" in repr(capsule) and x.tolist() == [0, 1, 2]
    del x
    assert sys.getrefcount(source) == references


@pytest.mark.parametrize("make", [frit.Array.copy, copy.copy, copy.deepcopy, np.copy, frit.array])
def test_a_copy_has_memory_of_its_own(make: Any) -> None:
    """A consumer of DLPack may write to it, as PyTorch does."""
    x = frit.arange(3.0)
    assert not np.shares_memory(np.from_dlpack(make(x)), np.from_dlpack(x))


def test_a_weak_array_is_pickled_as_one() -> None:
    thirds = pickle.loads(pickle.dumps(frit.arange(3) / 3))
    assert (thirds * frit.ones(3)).dtype == np.float32 and thirds[1].item() == 1 / 3


def test_an_array_of_rank_0_from_a_scalar_has_views() -> None:
    for x in (np.ones(3), frit.ones(3)):
        a = x.sum()[...]
        b = a.reshape(-1)
        b += 1
        assert a == 4


class Metres(np.ndarray):
    unit = "m"


class Tagged(np.ndarray):
    pass


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    ("make", "lost"),
    [
        (lambda x: np.ma.masked_less(x, 0), "mask"),
        (np.matrix, "arithmetic"),
        (lambda x: x.view(Metres), "unit"),
    ],
)
def test_an_array_that_is_more_than_its_elements_is_refused(make: Any, lost: str) -> None:
    x = make(np.array([1.0, 2, -9999]))
    captures = frit.compile(lambda: frit.mean(x))
    for use in (frit.mean, frit.asarray, identity, frit.grad(frit.sum), lambda _: captures()):
        with pytest.raises(TypeError, match=f"would lose .*{lost}"):
            use(x)
    with pytest.raises(TypeError, match="would lose"):
        frit.stack([x, x])


def test_subclasses_that_add_no_meaning(tmp_path: Any) -> None:
    mapped = np.memmap(tmp_path / "x", np.float64, "w+", shape=3)
    mapped[:] = 1
    for x in (mapped, np.ones(3).view(Tagged)):
        assert identity(x).tolist() == [1, 1, 1]


def test_pandas() -> None:
    table = pd.DataFrame({"a": [1.0, 2], "b": [3, 4]})
    assert_array_equal(identity(table), table.to_numpy(), strict=True)
    assert_array_equal(identity(table["b"]), table["b"].to_numpy(), strict=True)
    assert_array_equal(frit.grad(lambda w, x: (w * x).sum())(np.ones(2), table["a"]), [1, 2])
    with pytest.raises(TypeError, match="does not support"):
        identity(pd.Series(["a"]))


def test_matplotlib() -> None:
    axes = Figure().subplots()
    x = frit.arange(200.0).reshape(50, 4)
    medians = [line.get_ydata()[0] for line in axes.boxplot(x)["medians"]]
    assert medians == [98, 99, 100, 101]
    assert [bar.get_height() for bar in axes.bar(frit.arange(4), x[0])] == [0, 1, 2, 3]
    assert len(axes.plot(x)) == 4
    assert axes.hist(x[:, 0], bins=2)[0].tolist() == [25, 25]
    axes.scatter(x[:, 0], x[:, 1], c=x[:, 2])
    axes.errorbar(x[0], x[1], x[2])
    axes.fill_between(x[0], x[1], x[2])
    axes.imshow(x)
    axes.contourf(x)


@pytest.mark.parametrize("method", ["L-BFGS-B", "BFGS", "CG", "SLSQP", "TNC", "trust-constr"])
def test_scipy_minimizes_a_compiled_function(method: str) -> None:
    f = frit.compile(frit.value_and_grad(lambda x: ((x - np.arange(3)) ** 2).sum()))
    result = scipy.optimize.minimize(f, np.full(3, 5.0), jac=True, method=method)
    np.testing.assert_allclose(result.x, [0, 1, 2], atol=1e-4)


@pytest.mark.parametrize(
    ("f", "words"),
    [
        (lambda x, i: np.r_[0, x], r"numpy\.r_.*numpy\.hstack"),
        (lambda x, i: np.eye(3)[i], r"frit\.asarray\(table\)\[i\]"),
        (lambda x, i: range(i), r"frit\.fori_loop"),
        (lambda x, i: f"{x[0]:.3f}", "formatted.*after the call"),
        (lambda x, i: math.exp(x[0]), "Python number"),
        (lambda x, i: scipy.special.logsumexp(x), r"scipy\.special\.logsumexp.*frit\.nn\.logsum"),
    ],
)
def test_what_needs_the_contents_of_a_traced_array(f: Any, words: str) -> None:
    with pytest.raises(frit.TracerError, match=f"{words}.*test_interop.py"):
        frit.compile(f)(np.ones(3), 1)


def test_type_hints_resolve() -> None:
    pending: list[Any] = [frit]
    count = 0
    while pending:
        for name, value in vars(pending.pop()).items():
            home = getattr(value, "__name__" if inspect.ismodule(value) else "__module__", "")
            if name.startswith("_") or not str(home).startswith("frit"):
                continue
            if inspect.isclass(value) or home == f"frit.{name}":
                pending.append(value)
            elif inspect.isfunction(value):
                count += bool(typing.get_type_hints(value))
    assert count > 200
