"""Signals, threads, processes, memory and large graphs. Most tests need a process of their own."""

import os
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import frit

PRELUDE = """
import os, signal, threading, time
import numpy as np
import frit

def spin(x):
    return frit.while_loop(lambda x: x[0] >= 0, lambda x: abs(frit.tanh(x)), x)

def interrupt_soon(number=signal.SIGINT, delay=0.2):
    threading.Timer(delay, os.kill, (os.getpid(), number)).start()

def is_stopped_by(error, f, *args):
    try:
        f(*args)
    except error:
        return True
    return False

def thread_count():
    return len(os.listdir("/proc/self/task"))

def layer(x):
    return frit.tanh(x @ x).sum()

signal.signal(signal.SIGINT, signal.default_int_handler)
square = np.full((256, 256), 1 / 256, np.float32)
layer_value = 256 * 256 * np.tanh(1 / 256)
"""


def run(folder: Path, source: str, **variables: str) -> None:
    script = folder / "script.py"
    script.write_text(PRELUDE + textwrap.dedent(source))
    inherited = {
        k: v for k, v in os.environ.items() if k not in ("FRIT_THREADS", "OMP_NUM_THREADS")
    }
    done = subprocess.run(
        [sys.executable, script],
        env=inherited | {"OPENBLAS_NUM_THREADS": "1"} | variables,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr


def test_ctrl_c_stops_an_endless_loop_whose_earlier_runs_were_short(tmp_path: Path) -> None:
    source = """
        f = frit.compile(spin, donate_argnums=0)
        for _ in range(20):
            f(-frit.ones(2))
        x = frit.ones(2)
        interrupt_soon()
        assert is_stopped_by(KeyboardInterrupt, f, x)
        assert x.tolist() == [1, 1] and f(-x).tolist() == [-1, -1]
    """
    run(tmp_path, source)


def test_ctrl_c_stops_an_ensemble_with_one_endless_member_on_any_thread(tmp_path: Path) -> None:
    source = """
        frit.set_threads(2)
        f = frit.compile(frit.vmap(spin), donate_argnums=0)
        assert "2 threads share the steps" in str(f.explain(frit.ones((100000, 2))))
        for member in 0, 300:
            x = (-frit.ones((100000, 2))).at[member].set(1)
            interrupt_soon()
            assert is_stopped_by(KeyboardInterrupt, f, x)
            assert x[member].tolist() == [1, 1]
    """
    run(tmp_path, source)


def test_ctrl_c_stops_work_outside_compile_and_a_single_kernel(tmp_path: Path) -> None:
    source = """
        interrupt_soon(delay=1)
        assert is_stopped_by(KeyboardInterrupt, spin, frit.ones(2))
        f = frit.compile(lambda x: frit.tanh(x + frit.arange(2**44, dtype=frit.float32)).sum())
        f.explain(1.0)
        interrupt_soon(delay=1)
        assert is_stopped_by(KeyboardInterrupt, f, 1.0)
    """
    run(tmp_path, source)


def test_a_call_goes_on_until_a_handler_raises(tmp_path: Path) -> None:
    source = """
        f = frit.compile(spin)
        f(-frit.ones(2))
        seen = []

        def handler(number, frame):
            seen.append(f(-frit.ones(2)).tolist())
            if len(seen) == 3:
                raise TimeoutError
            interrupt_soon(delay=0)

        signal.signal(signal.SIGINT, handler)
        interrupt_soon()
        assert is_stopped_by(TimeoutError, f, frit.ones(2)) and seen == [[-1, -1]] * 3

        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGALRM, lambda *_: 1 / 0)
        interrupt_soon(delay=0.05)
        interrupt_soon(signal.SIGALRM, delay=0.4)
        assert is_stopped_by(ZeroDivisionError, f, frit.ones(2))
    """
    run(tmp_path, source)


def test_one_thread_starts_no_others_until_the_setting_changes(tmp_path: Path) -> None:
    source = """
        before = thread_count()
        f = frit.compile(frit.value_and_grad(layer))
        assert frit.get_threads() == 1
        assert np.isclose(float(f(square)[0]), layer_value) and layer(frit.asarray(square)) > 0
        assert thread_count() == before
        frit.set_threads(3)
        assert np.isclose(float(f(square)[0]), layer_value)
        assert thread_count() > before
    """
    run(tmp_path, source, OMP_NUM_THREADS="1")


@pytest.mark.parametrize("granted", ["64", "5", "1"])
def test_a_plan_for_64_threads_is_right_on_any_number(tmp_path: Path, granted: str) -> None:
    source = """
        x = np.random.default_rng(0).normal(size=(512, 512)) / 16
        y = np.tanh(x @ x)
        value, gradient = frit.compile(frit.value_and_grad(layer))(x)
        assert np.isclose(float(value), y.sum())
        assert np.allclose(gradient, (1 - y * y) @ x.T + x.T @ (1 - y * y))
    """
    run(tmp_path, source, FRIT_THREADS="64", OMP_THREAD_LIMIT=granted)


def test_an_idle_program_uses_no_cpu(tmp_path: Path) -> None:
    source = """
        frit.compile(layer)(square)
        assert thread_count() > 1
        for _ in range(100):  # OpenMP's threads spin for a moment before they sleep
            start = time.process_time()
            time.sleep(0.2)
            if time.process_time() - start < 0.002:
                break
        else:
            raise AssertionError("some thread never went to sleep")
    """
    run(tmp_path, source, FRIT_THREADS="2")


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing(tmp_path: Path, method: str) -> None:
    source = f"""
        import multiprocessing
        f = frit.compile(layer)

        def work(x):
            interrupt_soon(delay=0.5)
            assert is_stopped_by(KeyboardInterrupt, spin, frit.ones(2))
            return f(x), frit.compile(frit.negative)(x)[0, 0]

        if __name__ == "__main__":
            f(square)
            with multiprocessing.get_context("{method}").Pool(2) as pool:
                for value, corner in pool.map(work, [frit.asarray(square)] * 2):
                    assert np.isclose(float(value), layer_value) and corner == -1 / 256
    """
    run(tmp_path, source, FRIT_THREADS="2")


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.parametrize("size", [1 << 14, 1 << 26])
def test_release_lowers_the_resident_size(size: int) -> None:
    host = np.ones(size, np.uint8)
    arrays = [frit.asarray(host) for _ in range((128 << 20) // size)]
    held = resident_bytes()
    del arrays
    frit.memory.release()
    assert held - resident_bytes() > 100 << 20


def test_a_call_that_cannot_fit_names_its_largest_arrays() -> None:
    def cube(x: frit.Array) -> frit.Array:
        outer = x @ x.T
        return (outer @ outer).sum()

    f = frit.compile(cube)
    large = np.ones((1024, 2), np.float32)
    frit.memory.set_limit(frit.memory.stats().in_use + (1 << 20))
    try:
        with pytest.raises(MemoryError) as caught:
            f(large)
        assert f(large[:4]) == 4**3 * 2**2
    finally:
        frit.memory.set_limit(None)
    line = cube.__code__.co_firstlineno + 1
    assert f"planned peak is {f.explain(large).peak_bytes} bytes" in str(caught.value)
    assert f"float32[1024, 1024], a temporary (at {__file__}:{line})" in str(caught.value)


def test_a_chain_100000_deep_on_a_small_stack() -> None:
    links, decay = 50_000, 0.99999

    def chain(x: frit.Array) -> frit.Array:
        y = x
        for _ in range(links):
            y = y * decay + x
        return y

    previous = threading.stack_size(512 << 10)
    try:
        with ThreadPoolExecutor(1) as pool:
            results = pool.submit(frit.compile(frit.value_and_grad(chain)), np.float64(2)).result()
    finally:
        threading.stack_size(previous)
    series = (1 - decay ** (links + 1)) / (1 - decay)
    assert_allclose(results, [2 * series, series], rtol=1e-9)
