"""Arrays on their way to and from other libraries: buffers, DLPack and pickle."""

import array
import copy
import operator
import pickle
import sys
from typing import Any

import numpy as np
import pytest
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
        np.zeros(2, np.complex64),
        np.zeros(2, np.float16),
        np.array(["a"]),
        np.array([None]),
        np.zeros(2, "M8[s]"),
        np.timedelta64(1, "s"),
        Producer(np.zeros(2, np.complex64)),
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
