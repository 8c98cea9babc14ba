"""Arrays on a GPU, on the stand-in driver: its folder must come first in LD_LIBRARY_PATH."""

import ctypes
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pytest

import frit

try:
    standin = ctypes.CDLL("libcuda.so.1")
    standin.standin_count.restype = ctypes.c_int64
    standin.standin_fault.restype = ctypes.c_char_p
except (OSError, AttributeError):
    pytest.skip("the stand-in driver is not on the library path", allow_module_level=True)

HOST = np.arange(6, dtype=np.float32).reshape(2, 3)
MIB = 2**20


def count(name: str) -> int:
    return int(standin.standin_count(name.encode()))


def on_gpu(x: Any = HOST) -> Any:
    return frit.asarray(x, device="cuda")


@pytest.fixture(autouse=True)
def no_faults() -> Iterator[None]:
    yield
    frit.synchronize()
    assert standin.standin_fault() == b""


def test_moving() -> None:
    assert frit.devices() == ("cpu", "cuda:0", "cuda:1", "cuda:2")
    x = on_gpu(HOST.T)
    assert x.device == "cuda:0" and x.to_device("cuda") is x
    assert repr(x).endswith("device='cuda:0')")
    moved = x.to_device("cuda:1")
    assert (moved.device, frit.zeros_like(moved).device) == ("cuda:1", "cuda:1")
    assert moved.to_device("cpu").device == "cpu"
    np.testing.assert_array_equal(np.asarray(moved), HOST.T)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(x)), HOST.T)
    with pytest.raises(ValueError, match="cuda:7"):
        x.to_device("cuda:7")
    with pytest.raises(ValueError, match="needs a copy"):
        x.__array__(copy=False)


def test_arrays_on_two_devices_do_not_mix() -> None:
    add = frit.compile(frit.add)
    for other in (frit.asarray(HOST), frit.asarray(HOST, device="cuda:1")):
        for function in (frit.add, add, frit.grad(lambda a, b: frit.sum(a * b))):
            with pytest.raises(ValueError, match=f"on cuda:0 and on {other.device}"):
                function(on_gpu(), other)
    with pytest.raises(frit.TracerError, match="cannot move to cpu"):
        frit.compile(lambda x: x.to_device("cpu"))(on_gpu())


def assign(x: Any) -> Any:
    x = x.copy()
    x[[1, 0], 0] = [7, 8]
    return x


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + HOST,
        lambda x: x * [1, 2, 3],
        lambda x: x[[1, 0]],
        lambda x: x[np.array(1)],
        lambda x: x[x > 2],
        lambda x: np.diff(x, prepend=1),
        lambda x: np.diag(x[0]),
        lambda x: np.polyval([1, 2], x),
        lambda x: np.convolve(np.append(x, 2), [1, 2]),
        lambda x: np.imag(x),
        assign,
    ],
)
def test_ops_stay_on_the_device_and_host_operands_follow(function: Callable[[Any], Any]) -> None:
    result = function(on_gpu())
    assert result.device == "cuda:0"
    np.testing.assert_array_equal(np.asarray(result), function(HOST))


def test_an_op_is_compiled_once_whatever_its_numbers() -> None:
    x = on_gpu()
    results = [x * 0.5]
    before = count("instantiations"), count("waits"), count("bytes_to_device")
    results += [x * float(i) for i in range(5)]
    assert (count("instantiations"), count("waits"), count("bytes_to_device")) == before
    np.testing.assert_array_equal(np.asarray(results[-1]), HOST * 4)


def test_a_function_is_compiled_for_each_device() -> None:
    captured = on_gpu()
    function = frit.compile(lambda x: x + captured + frit.ones_like(x))
    for device in ("cpu", "cuda:0", "cuda:1", "cuda:0"):
        result = function(frit.asarray(HOST, device=device))
        assert result.device == device
        np.testing.assert_array_equal(np.asarray(result), 2 * HOST + 1)
    assert function.stats().compiles == 3


def test_creation_chooses_the_device_of_a_trace() -> None:
    def total(scale: Any) -> Any:
        return frit.sum(frit.ones(3, device="cuda:1") * scale)

    for function in (frit.compile(total), frit.grad(total)):
        result = function(np.float32(1))
        assert (result.device, float(result)) == ("cuda:1", 3)


def train(device: str) -> tuple[float, dict[str, int]]:
    optimizer = frit.optim.adam(0.1)

    @frit.compile(donate_argnums=(0, 1))
    def step(w: Any, state: Any, total: Any, x: Any, labels: Any) -> Any:
        loss, grads = frit.value_and_grad(lambda w: frit.nn.cross_entropy(x @ w, labels))(w)
        updates, state = optimizer.update(grads, state)
        return frit.optim.apply_updates(w, updates), state, total + loss

    random = np.random.default_rng(0)
    w = frit.zeros((5, 3), device=device)
    state, total = optimizer.init(w), frit.zeros((), device=device)
    names = (
        "graph_launches",
        "launches",
        "waits",
        "allocations",
        "instantiations",
        "bytes_to_host",
    )
    for i in range(12):
        if i == 2:
            before = {name: count(name) for name in names}
        x = random.normal(size=(8, 5)).astype(np.float32)
        w, state, total = step(w, state, total, x, x[:, :3].argmax(1))
    costs = {name: count(name) - before[name] for name in names}
    return float(total), {name: cost for name, cost in costs.items() if cost}


def test_training_on_host_batches_is_one_launch_a_step() -> None:
    total, costs = train("cuda")
    assert costs == {"graph_launches": 10}
    assert total == pytest.approx(train("cpu")[0], rel=1e-5)


def test_a_late_failure_gives_a_donated_array_back() -> None:
    bump = frit.compile(lambda x, i: x.at[i].add(1), donate_argnums=0)
    first = on_gpu([0.0, 0.0])
    second = bump(first, 1)
    third = bump(second, 9)
    with pytest.raises(IndexError):
        np.asarray(third)
    with pytest.raises(ValueError, match="donated"):
        np.asarray(first)
    assert bump(second, 0).tolist() == [1, 1]
    bump(on_gpu([0.0, 0.0]), 9)
    with pytest.raises(IndexError):
        frit.synchronize()


def test_explain_for_another_gpu() -> None:
    explanation = frit.compile(frit.exp).explain(HOST, target="cuda:sm_80")
    assert "__global__" in explanation.source and len(explanation.kernels) == 1


class Producer:
    """Another library's array, as far as frit can tell."""

    def __init__(self, array: Any) -> None:
        self.array = array
        self.streams: list[int | None] = []

    def __dlpack_device__(self) -> Any:
        return self.array.__dlpack_device__()

    def __dlpack__(self, *, stream: int | None = None) -> Any:
        self.streams.append(stream)
        return self.array.__dlpack__(stream=stream)


def test_dlpack_shares_device_memory() -> None:
    producer = Producer(frit.asarray(HOST, device="cuda:1"))
    assert producer.__dlpack_device__() == (2, 1)
    before = count("bytes_to_host"), count("bytes_on_device")
    x = frit.from_dlpack(producer)
    doubled = frit.compile(frit.add)(producer, x)
    assert (count("bytes_to_host"), count("bytes_on_device")) == before
    assert all(stream is not None and stream > 2 for stream in producer.streams)
    assert (x.device, doubled.device, frit.asarray(producer).device) == ("cuda:1",) * 3
    np.testing.assert_array_equal(np.asarray(doubled), 2 * HOST)


def test_dlpack_arguments() -> None:
    x = on_gpu()
    for stream in (None, -1, 1):
        x.__dlpack__(stream=stream)
    with pytest.raises(ValueError, match="0 is no stream"):
        x.__dlpack__(stream=0)
    with pytest.raises(BufferError):
        x.__dlpack__(dl_device=(1, 0), copy=False)
    np.testing.assert_array_equal(np.from_dlpack(x, device="cpu"), HOST)


def test_memory() -> None:
    device = "cuda:2"
    frit.memory.set_limit(1 / 1024, device)  # of 4 GiB
    x = frit.zeros(4 * MIB, dtype=frit.uint8, device=device)
    with pytest.raises(MemoryError, match=f"{4 * MIB} allowed"):
        frit.zeros(1, device=device)
    frit.memory.set_limit("50%", device)
    frit.zeros(1, device=device)
    del x
    frit.memory.release(device)
    assert frit.memory.stats(device) == (0, 0, 4 * MIB + 256)


def test_a_forked_child_is_refused() -> None:
    x = on_gpu()
    child = os.fork()
    if not child:
        try:
            np.asarray(x)
        except RuntimeError as error:
            os._exit(0 if "forked" in str(error) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_files_and_the_command(tmp_path) -> None:
    state, graph = tmp_path / "state.safetensors", tmp_path / "square.frit"
    frit.save(state, {"x": on_gpu()})
    assert frit.load(state)["x"].device == "cpu"
    for loaded in frit.load(state, like={"x": on_gpu()}), frit.load(state, device="cuda"):
        assert loaded["x"].device == "cuda:0"
        np.testing.assert_array_equal(loaded["x"].to_device("cpu"), HOST)
    frit.compile(lambda x: x * x).export(graph, on_gpu())
    command = [sys.executable, "-m", "frit"]
    printed = subprocess.check_output([*command, "run", graph, state, "--target", "cuda:1"])
    assert printed.splitlines()[1:] == [b"0 1 4", b"9 16 25"]
    assert b"cuda:0:    sm_90" in subprocess.check_output([*command, "info"])


def test_weak_floats_stay_weak_on_a_gpu() -> None:
    counts = on_gpu(np.array([1, 2, 4]))
    step = frit.compile(lambda x, scales, rate: (x * scales * rate, scales / 3, rate / 3))
    state = on_gpu(), (frit.arange(3) / 7).to_device("cuda"), 0.1
    for _ in range(2):
        state = step(*state)
    assert (state[0].dtype, state[2].item(), step.stats().compiles) == (np.float32, 0.1 / 3 / 3, 1)
    assert (state[1] * counts.mean() * on_gpu()).dtype == np.float32
    assert (counts - counts.mean()).tolist() == [1 - 7 / 3, 2 - 7 / 3, 4 - 7 / 3]


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_large_matrices_are_factored_in_halves(dtype: type) -> None:
    """The second matrix is singular. NVRTC 13.0 has crashed on the complex solve."""
    x = np.random.default_rng(0).normal(size=(2, 35, 35)).astype(dtype)
    x = x + 1j * x[::-1] if dtype is np.complex128 else x
    a = x @ x.conj().mT + 35 * np.eye(35, dtype=dtype)
    a[1, 20] = a[1, :, 20] = 0

    def factor(a: Any) -> Any:
        return np.linalg.cholesky(a), np.linalg.solve(a[..., ::-1, :], a[..., :2] + 1)

    for actual, expected in zip(frit.compile(factor)(on_gpu(a)), factor(a[0]), strict=True):
        on_host = np.asarray(actual.to_device("cpu"))
        np.testing.assert_allclose(on_host[0], expected, atol=1e-4)
        assert np.isnan(on_host[1, :, 0]).all()
