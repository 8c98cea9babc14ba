"""What a call promises: layouts, donation, failure, threads, forks and memory."""

import gc
import os
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import frit

GRID = np.arange(12, dtype=np.float32).reshape(3, 4)
double = frit.compile(lambda x: 2 * x)
increment = frit.compile(lambda x: x + 1, donate_argnums=0)


def address(x: Any) -> int:
    return np.asarray(x).ctypes.data


@pytest.mark.parametrize(
    "x",
    [
        GRID.T,
        GRID[::2, 1::2],
        np.arange(4.0)[::-1],
        np.broadcast_to(GRID[0], (3, 4)),
        np.frombuffer(b"\0" + GRID.tobytes(), np.float32, offset=1),
        GRID.astype(">f4"),
        GRID[:0],
        np.array(3, np.int16),
        np.uint8(3),
    ],
)
def test_any_layout_gives_the_same_result(x: Any) -> None:
    for f in (double, lambda x: frit.multiply(2, x), lambda x: double(frit.asarray(x))):
        assert_array_equal(f(x), 2 * x, strict=True)


def test_host_arrays_are_read_in_place() -> None:
    large = np.ones(1 << 22, np.float32)
    frit.memory.set_limit(frit.memory.stats().in_use + large.nbytes // 2)
    try:
        assert float(frit.compile(frit.sum)(large)) == large.size
    finally:
        frit.memory.set_limit(None)


def test_a_result_outlives_later_calls() -> None:
    results = [double(GRID + i) for i in range(3)]
    for i, result in enumerate(results):
        assert_array_equal(result, 2 * (GRID + i))


def test_a_donated_array_is_updated_in_place_and_spent() -> None:
    x = frit.asarray(GRID)
    before = address(x)
    y = increment(x)
    assert address(y) == before
    assert_array_equal(y, GRID + 1)
    for use in (increment, double, frit.exp, np.asarray, frit.compile(lambda _: x + 1)):
        with pytest.raises(ValueError, match="donated"):
            use(x)


@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack, memoryview])
def test_donation_leaves_exports_alone(export: Any) -> None:
    x = frit.asarray(GRID)
    view = export(x)
    assert_array_equal(increment(x), GRID + 1)
    assert_array_equal(view, GRID)


def test_donation_leaves_host_arrays_alone() -> None:
    x = GRID.copy()
    assert_array_equal(increment(x), GRID + 1)
    assert_array_equal(x, GRID)


@pytest.mark.parametrize("size", [4, 1_000_000])
def test_donation_under_overlap(size: int) -> None:
    shift = frit.compile(lambda x: x.at[1:].set(x[:-1]), donate_argnums=0)
    assert_array_equal(shift(frit.arange(size)), np.maximum(np.arange(size) - 1, 0))


def test_donated_arguments_returned_swapped() -> None:
    swap = frit.compile(lambda a, b: (b, a), donate_argnums=(0, 1))
    assert_array_equal(swap(frit.zeros(3), b=frit.ones(3)), [[1, 1, 1], [0, 0, 0]])


def test_one_array_in_two_places() -> None:
    read_too = frit.compile(lambda a, b: a + b[::-1], donate_argnums=0)
    twice = frit.compile(lambda a, b: (a + 1, b + 2), donate_argnums=(0, 1))
    for _ in range(3):  # the first call gives up the GIL, and later ones keep it
        x = frit.asarray(GRID)
        with pytest.raises(ValueError, match="only once"):
            twice(x, x)
        assert_array_equal(read_too(x, x), GRID + GRID[::-1])


def test_a_donated_number_gives_an_array_like_any_other() -> None:
    count = frit.compile(lambda n: frit.asarray(n, dtype=frit.int64) + 1, donate_argnums=0)
    assert (count(1) + frit.ones(1, dtype=frit.int8)).dtype == frit.int64
    assert frit.asarray(count(1)).device == "cpu"


def test_dead_arrays_leave_nothing_to_new_ones() -> None:
    results = [double(GRID) for _ in range(1000)]
    watchers = [weakref.ref(result) for result in results]
    assert not gc.is_tracked(results[0])
    del results
    results = [double(GRID) for _ in range(1000)]
    assert not any(map(weakref.getweakrefcount, results))
    assert all(watcher() is None for watcher in watchers)


def test_a_failed_call_leaves_donated_arguments_as_they_were() -> None:
    f = frit.compile(lambda x, i: (x + 1).at[i].set(0), donate_argnums=0)
    x = frit.asarray(GRID)
    with pytest.raises(IndexError):
        f(x, 3)
    assert_array_equal(x, GRID)
    assert_array_equal(f(x, 0)[1:], GRID[1:] + 1)


def test_running_out_of_memory() -> None:
    frit.memory.release()
    frit.memory.set_limit("1MiB")
    try:
        with pytest.raises(MemoryError, match="1048576"):
            double(np.ones(1 << 20))
        assert_array_equal(double(GRID), 2 * GRID)
    finally:
        frit.memory.set_limit(None)
    for bad in ("much", "1XB", -1, 0):
        with pytest.raises(ValueError, match="memory limit"):
            frit.memory.set_limit(bad)


def test_memory_is_counted_and_released() -> None:
    before = frit.memory.stats().in_use
    x = frit.zeros(1 << 18)
    assert frit.memory.stats().in_use == before + (1 << 20)
    del x
    frit.memory.release()
    stats = frit.memory.stats()
    assert stats.in_use == stats.reserved == before <= stats.peak - (1 << 20)


def test_threads_share_one_compile() -> None:
    traces = []

    @frit.compile(donate_argnums=0)
    def step(total: Any, x: Any) -> Any:
        traces.append(x.shape)
        return total + x.sum()

    shared = [frit.ones(3), frit.ones(1 << 16)]

    def work(start: int) -> float:
        total = frit.asarray(float(start))
        for i in range(200):
            total = step(total, shared[i % 2])
        return float(total)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [i + 100 * (3 + (1 << 16)) for i in range(4)]
    assert sorted(traces) == [(3,), (1 << 16,)]


def test_a_long_call_lets_other_threads_run() -> None:
    f = frit.compile(lambda x: x @ x)
    x = frit.ones((500, 500))
    f(x)
    ticks = 0
    finished = threading.Event()

    def tick() -> None:
        nonlocal ticks
        while not finished.wait(1e-4):
            ticks += 1

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so the GIL changes hands only where it is given up
    thread = threading.Thread(target=tick)
    try:
        thread.start()
        before = ticks
        assert any(f(x).ndim and ticks > before for _ in range(1000))
    finally:
        finished.set()
        thread.join()
        sys.setswitchinterval(interval)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_runs_and_compiles() -> None:
    large = np.ones(1 << 22, np.float32)
    total = frit.compile(lambda x: frit.tanh(x).sum())
    expected = float(total(large))
    child = os.fork()
    if not child:
        right = False
        try:
            right = float(total(large)) == expected and int(frit.compile(abs)(-3)) == 3
        finally:
            os._exit(not right)
    assert os.waitpid(child, 0)[1] == 0


def resident_bytes() -> int:
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def test_a_million_calls_leak_nothing() -> None:
    @frit.compile(donate_argnums=0, static_argnames="name")
    def step(state: Any, x: Any, i: Any, *, name: Any) -> Any:
        return {"count": state["count"] + x[i]}

    x = np.ones(2, np.int32)

    def run(calls: int) -> None:
        state = {"count": frit.zeros((), dtype=frit.int32)}
        for _ in range(calls):
            state = step(state, x, 1, name="step")
        for _ in range(calls // 100):
            with pytest.raises(IndexError):
                step(state, x, 2, name=("other", 0.5))
            np.from_dlpack(frit.asarray(np.asarray(frit.add(x, 1))))
        assert int(state["count"]) == calls

    def holdings() -> tuple[int, int]:
        return frit.memory.stats().in_use, sys.getrefcount(x)

    run(10_000)
    gc.collect()  # or what earlier tests left in cycles may be freed meanwhile
    before, resident = holdings(), resident_bytes()
    run(1_000_000)
    assert holdings() == before
    assert resident_bytes() - resident < 1 << 20
