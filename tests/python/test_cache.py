"""The disk cache, the bound on programs in memory, and what is said of recompiles."""

import dataclasses
import gc
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
import warnings
import weakref
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import frit


@pytest.fixture(autouse=True)
def defaults() -> Iterator[None]:
    yield
    frit.cache.set_enabled(False)
    frit.cache.set_directory(None)
    frit.cache.set_limit(None)
    frit.cache.set_programs(None)
    frit.cache.set_recompile(None)


def twice(x: Any) -> Any:
    return x + x


SCRIPT = """
import frit
f = frit.compile(frit.grad(lambda x: frit.sum(x**3)))
print(float(f(frit.asarray([2.0]))[0]), *f.stats())
"""


def run_script(**settings: str) -> subprocess.CompletedProcess[str]:
    environment = {name: value for name, value in os.environ.items() if "FRIT_CACHE" not in name}
    command = [sys.executable, "-c", SCRIPT]
    return subprocess.run(command, env=environment | settings, capture_output=True, text=True)


def test_the_disk_cache_is_on_by_default(tmp_path: Path) -> None:
    assert run_script(XDG_CACHE_HOME=str(tmp_path)).stdout == "12.0 1 0 1\n"
    assert run_script(FRIT_CACHE_DIR=str(tmp_path / "frit")).stdout == "12.0 1 1 1\n"
    assert run_script(XDG_CACHE_HOME=str(tmp_path), FRIT_CACHE="0").stdout == "12.0 1 0 1\n"
    assert 'ValueError: FRIT_CACHE is "perhaps"' in run_script(FRIT_CACHE="perhaps").stderr


def test_the_disk_cache_can_be_set_up_and_cleared_by_calls(tmp_path: Path) -> None:
    frit.cache.set_directory(tmp_path / "cache")
    frit.cache.set_enabled(True)
    frit.cache.set_limit("1MiB")
    assert frit.cache.stats() == (True, tmp_path / "cache", 0, 0, 2**20)
    for hits in (0, 1):
        f = frit.compile(twice)
        assert np.asarray(f(np.arange(3))).tolist() == [0, 2, 4]
        assert f.stats().disk_hits == hits and frit.cache.stats().entries == 1
    frit.cache.clear()
    assert not list((tmp_path / "cache").iterdir())
    (tmp_path / "cache").chmod(0o777)
    with pytest.raises(ValueError, match="others can write"):
        frit.cache.stats()


@pytest.mark.parametrize("size", [1, 3, 5000])
def test_captured_values_never_come_from_another_program(tmp_path: Path, size: int) -> None:
    frit.cache.set_directory(tmp_path)
    frit.cache.set_enabled(True)
    for last in (2, 3, 2):
        captured = np.arange(size, dtype=np.float32)
        captured[-1] = last
        f = frit.compile(lambda x, captured=captured: x * captured)
        np.testing.assert_array_equal(f(np.full(size, 5, np.float32)), 5 * captured)


def test_the_program_unused_for_longest_makes_way() -> None:
    frit.cache.set_programs(3)
    f = frit.compile(twice)
    counts = []
    for length in [1, 2, 3, 1, 4, 1, 3, 4, 2]:
        assert np.asarray(f(np.ones(length))).tolist() == [2] * length
        counts.append(f.stats().compiles)
    assert counts == [1, 2, 3, 3, 4, 4, 4, 4, 5]


def test_a_dropped_program_lets_go_of_its_static_arguments() -> None:
    class Token:
        pass

    frit.cache.set_programs(2)
    f = frit.compile(lambda x, _: x + x, static_argnums=1, recompile="allow")
    alive: weakref.WeakSet[Token] = weakref.WeakSet()
    for _ in range(10):
        alive.add(token := Token())
        f(1.0, token)
    gc.collect()
    assert len(alive) == 2


def test_threads_compile_once_and_survive_dropped_programs() -> None:
    barrier = threading.Barrier(6)

    @frit.compile(recompile="allow")
    def slow(x: Any) -> Any:
        time.sleep(0.01)
        return x + x

    def call(length: int) -> bool:
        barrier.wait()
        return bool(np.asarray(slow(np.ones(length))).sum() == 2 * length)

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(call, [1, 2] * 3)) and slow.stats().compiles == 2
        frit.cache.set_programs(1)
        assert all(pool.map(call, [3, 4, 5, 3, 4, 1] * 6))


def test_a_function_that_keeps_recompiling_warns_once() -> None:
    f = frit.compile(lambda scale, batch: scale * batch["images"][1])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for length in range(1, 20):
            f(2.0, {"images": [1.0, np.ones(length, np.float32)]})
    (warning,) = caught
    assert warning.category is frit.RecompileWarning and warning.filename == __file__
    assert "batch['images'][1] changed from float32[7] to float32[8]" in str(warning.message)


@dataclasses.dataclass
class Layer:
    bias: Any


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ((1, 0), (1.0, 0), "argument x changed from a Python int to a Python float"),
        ((1, 0.0), (1, -0.0), "argument mode changed from 0.0 (float) to -0.0 (float)"),
        (([1], 0), ([1, 2], 0), "argument x changed from a list of 1 to a list of 2"),
        (({"a": 1}, 0), ({"b": 1}, 0), "from a dict with ('a',) to a dict with ('b',)"),
        ((Layer(frit.ones(2)), 0), (Layer(None), 0), "x.bias changed from float32[2] to None"),
        ((1, 0), (1,), "arguments changed from 2 by position to 1 by position"),
    ],
)
def test_a_recompile_can_be_an_error(first: Any, second: Any, words: str) -> None:
    f = frit.compile(lambda x, mode=0: x, static_argnums=1, recompile="error")
    f(*first)
    with pytest.raises(frit.RecompileError, match=re.escape(words)):
        f(*second)
    f(*first)
    assert f.stats().compiles == 1


def test_a_function_s_own_policy_comes_first(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("FRIT_RECOMPILE", "error")
    lenient = pickle.loads(pickle.dumps(frit.compile(twice, recompile="allow")))
    following = frit.compile(twice)
    assert lenient(1) == lenient(1.0) == following(1) == 2
    with pytest.raises(frit.RecompileError):
        following(1.0)
    frit.cache.set_recompile("warn")
    assert following(1.0) == 2


def test_bad_settings_are_named(monkeypatch: pytest.MonkeyPatch) -> None:
    bad: Any = "often"
    with pytest.raises(ValueError, match="recompile must be"):
        frit.compile(twice, recompile=bad)
    with pytest.raises(ValueError, match="cache limit"):
        frit.cache.set_limit(bad)
    with pytest.raises(ValueError, match="number of programs"):
        frit.cache.set_programs(0)
    for name in ["FRIT_CACHE_LIMIT", "FRIT_RECOMPILE", "FRIT_CACHE_PROGRAMS"]:
        monkeypatch.setenv(name, bad)
        with pytest.raises(ValueError, match=name):
            frit.compile(twice)(1)


def test_a_function_that_its_own_program_keeps_alive_is_collected() -> None:
    class Holder:
        function: Any

    holder = Holder()
    holder.function = frit.compile(lambda x, _: x + x, static_argnums=1)
    holder.function(1.0, holder)
    alive = weakref.ref(holder)
    del holder
    gc.collect()
    assert alive() is None


def test_a_static_argument_may_call_the_function_while_it_is_compared() -> None:
    class Meddler:
        def __hash__(self) -> int:
            return 0

        def __eq__(self, other: object) -> bool:
            f(np.ones(f.stats().compiles), None)  # evicts the program that is being tried
            gc.collect()
            return True

    frit.cache.set_programs(1)
    f = frit.compile(lambda x, _: x + x, static_argnums=1, recompile="allow")
    assert f(1.0, Meddler()) == f(1.0, Meddler()) == 2


def test_a_signal_stops_the_wait_for_another_thread_s_compile() -> None:
    is_tracing, may_end = threading.Lock(), threading.Lock()

    @frit.compile
    def slow(x: Any) -> Any:
        is_tracing.release()
        with may_end:
            return x + x

    is_tracing.acquire()
    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with ThreadPoolExecutor(1) as pool, may_end:
            first = pool.submit(slow, 1.0)
            is_tracing.acquire()
            with pytest.raises(KeyboardInterrupt):
                threading.Timer(0.1, signal.raise_signal, [signal.SIGUSR1]).start()
                slow(2.0)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert first.result() == 2 and slow(2.0) == 4 and slow.stats() == (1, 0, 2)


def test_a_change_of_threads_is_named() -> None:
    f = frit.compile(twice, recompile="error")
    try:
        frit.set_threads(1)
        f(1.0)
        frit.set_threads(2)
        with pytest.raises(
            frit.RecompileError, match="twice may not .* threads changed from 1 to 2"
        ):
            f(1.0)
    finally:
        frit.set_threads(0)
