"""Libraries exported from Python, called through ctypes and from C and C++, against NumPy."""

import ctypes
import dataclasses
import os
import platform
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pytest
from solver_cases import SOLVERS

import frit

VALUE, INDEX, UNSUPPORTED = 1, 3, 7
ARGUMENT, NUMBER, UPDATED, RESULT = range(4)


class Call(ctypes.Structure):
    _fields_ = (
        ("workspace", ctypes.c_void_p),
        ("workspace_bytes", ctypes.c_size_t),
        ("threads", ctypes.c_int),
        ("device", ctypes.c_int),
        ("stream", ctypes.c_void_p),
        ("error", ctypes.c_char * 512),
    )


class Parameter(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("role", ctypes.c_int),
        ("dtype", ctypes.c_char_p),
        ("rank", ctypes.c_int),
        ("dims", ctypes.POINTER(ctypes.c_int64)),
        ("bytes", ctypes.c_size_t),
    )


class Info(ctypes.Structure):
    """Version 1, which every library that says so must keep to."""

    _fields_ = (
        ("version", ctypes.c_int),
        ("name", ctypes.c_char_p),
        ("compiler", ctypes.c_char_p),
        ("target", ctypes.c_char_p),
        ("parameter_count", ctypes.c_int),
        ("parameters", ctypes.POINTER(Parameter)),
        ("workspace_bytes", ctypes.c_size_t),
        ("threads", ctypes.c_int),
        ("generic", ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.POINTER(Call))),
    )

    def signature(self):
        return [
            (p.name.decode(), p.role, p.dtype.decode(), tuple(p.dims[: p.rank]))
            for p in self.parameters[: self.parameter_count]
        ]

    def __call__(self, *arrays, call=None):
        pointers = [a.ctypes.data if isinstance(a, np.ndarray) else a for a in arrays]
        return self.generic((ctypes.c_void_p * len(arrays))(*pointers), call)


def find(path, name):
    getter = getattr(ctypes.CDLL(str(path)), name + "_info")
    getter.restype = ctypes.POINTER(Info)
    return getter().contents


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


W1, W2 = normal(784, 128) / 28, normal(128, 10)


def predict(x):
    return frit.nn.relu(x @ W1) @ W2


def expected_prediction(x):
    return np.maximum(x.astype(np.float64) @ W1, 0) @ W2


def step(params, x, labels, rate):
    def loss(params):
        return frit.nn.cross_entropy(x @ params["w"] + params["b"], labels)

    value, grads = frit.value_and_grad(loss)(params)
    return value, {key: params[key] - rate * grads[key] for key in reversed(params)}


def step_arguments():
    return {"w": normal(3, 4), "b": normal(4)}, normal(5, 3), np.int32([0, 1, 2, 3, 0]), 0.5


class Pair(NamedTuple):
    first: object
    second: object


@dataclasses.dataclass(frozen=True)
class Layer:
    kind: str = dataclasses.field(metadata={"static": True})
    w: object


def awkward(new, layer, mode, *rest, call):
    return {"int": call * 2, '"*/\n??/é': new.first, "empty": layer.w, "2": rest[0] > 0}


def swap(a, b, total, spare):
    return {"loss": a.sum(), "total": total + 1, "b": a, "a": b}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("a folder's name")


@pytest.fixture(scope="module")
def model(folder):
    library = frit.Library(threads=3)
    library.add(predict, normal(1, 784))
    library.add(predict, normal(256, 784), name="predict_256")
    library.add(predict, normal(256, 784), name="launch")  # the same code; a name of the runtime's
    library.add(frit.compile(step, donate_argnums=0), *step_arguments())
    scalar = np.float32(0)
    library.add(frit.compile(swap, donate_argnums=range(4)), normal(9), normal(9), scalar, W2)
    library.add(
        frit.compile(awkward, static_argnames="mode"),
        Pair(normal(2), None),
        Layer("dense", normal(0, 3)),
        "fast",
        np.uint8([1]),
        call=3,
    )
    library.save(folder / "model.so")
    return folder / "model.so"


@pytest.mark.parametrize(
    ("name", "batch"), [("model_predict", 1), ("predict_256", 256), ("launch", 256)]
)
def test_each_batch_size_agrees_with_numpy(model, name, batch):
    x, y = normal(batch, 784, seed=1), np.empty((batch, 10), np.float32)
    assert find(model, name)(x, y) == 0
    np.testing.assert_allclose(y, expected_prediction(x), atol=1e-4)


def test_a_library_carries_the_native_functions_that_it_calls(tmp_path):
    x, y = normal(3, 200, seed=1), np.empty((3, 200), np.float32)
    library = frit.Library()
    library.add(lambda x: frit.cumsum(frit.sort(x), 1), x, name="ranked")
    library.save(tmp_path / "ranked.so")
    assert find(tmp_path / "ranked.so", "ranked")(x, y) == 0
    np.testing.assert_allclose(y, np.cumsum(np.sort(x), 1), atol=1e-3)


def test_complex_arrays_and_numbers_are_those_of_c(tmp_path):
    frit.compile(lambda z, c: z * c).export(tmp_path / "turn.a", np.complex64([0, 0]), 1j, name="f")
    (tmp_path / "main.c").write_text("""
        #include <complex.h>
        #include "turn.h"
        int main(void) {
            float complex z[2] = {1, 2 + I}, w[2];
            return f(z, 3 - I, w, NULL) || w[0] != 3 - I || w[1] != 7 + I;
        }""")
    run("cc", "-Wall", "-Wpedantic", "-Werror", "main.c", "turn.a", "-lm", cwd=tmp_path)
    run("c++", "-x", "c++", "-Wall", "-Werror", "-fsyntax-only", "turn.h", cwd=tmp_path)
    run(tmp_path / "a.out")


def test_a_library_opens_lapack_and_says_so(tmp_path):
    a, x = normal(20, 20, seed=1) + 9 * np.eye(20, dtype=np.float32), np.empty((20, 20), np.float32)
    library = frit.Library()
    library.add(frit.linalg.inv, a, name="inverse")
    library.save(tmp_path / "inverse.so")
    assert "It opens LAPACK" in (tmp_path / "inverse.h").read_text()
    frit.linalg.inv(a)  # which loads the environment's own, where the system has none
    assert find(tmp_path / "inverse.so", "inverse")(a, x) == 0
    np.testing.assert_allclose(x, np.linalg.inv(a), atol=1e-5)


def test_a_library_carries_a_fourier_transform_and_its_table(tmp_path):
    x, y = normal(3, 134, seed=1), np.empty((3, 68), np.float32)
    library = frit.Library()
    library.add(lambda x: frit.abs(frit.fft.rfft(x)), x, name="spectrum")
    library.save(tmp_path / "spectrum.so")
    assert find(tmp_path / "spectrum.so", "spectrum")(x, y) == 0
    np.testing.assert_allclose(y, abs(np.fft.rfft(x)), atol=1e-4)


def test_a_library_carries_each_spectral_function(tmp_path):
    def sizes(x):
        q, r = frit.linalg.qr(x)
        values = abs(frit.linalg.eigvals(r)) + frit.linalg.eigvalsh(r.T @ r)
        return frit.sum(values) + frit.linalg.svdvals(q)

    a, x = normal(10, 10, seed=1), np.empty(10, np.float32)
    frit.compile(sizes).export(tmp_path / "sizes.so", a, name="sizes")
    expected = sizes(a)
    assert find(tmp_path / "sizes.so", "sizes")(a, x) == 0
    np.testing.assert_allclose(x, expected, 1e-5)


def test_functions_share_their_weights(model):
    assert model.stat().st_size < W1.nbytes + W2.nbytes + 100_000


def test_metadata(model):
    info = find(model, "model_step")
    assert (info.version, info.name, info.target) == (1, b"model_step", b"cpu")
    assert info.compiler.decode() == f"frit {frit.__version__}"
    assert info.signature() == [
        ("params.w", UPDATED, "float32", (3, 4)),
        ("params.b", UPDATED, "float32", (4,)),
        ("x", ARGUMENT, "float32", (5, 3)),
        ("labels", ARGUMENT, "int32", (5,)),
        ("rate", NUMBER, "float64", ()),
        ("result.0", RESULT, "float32", ()),
    ]
    assert [name for name, *_ in find(model, "model_awkward").signature()] == [
        *("new.first", "layer.w", "rest.0", "call"),
        *("int", '"*/\n??/é', "empty", "2"),
    ]


def test_a_step_updates_in_place_unless_it_fails(model):
    params, x, labels, rate = step_arguments()
    w, b, loss, call = params["w"].copy(), params["b"].copy(), np.zeros((), np.float32), Call()
    function = find(model, "model_step")
    assert function(w, b, x, labels + 1, np.array(rate), loss, call=call) == INDEX
    assert re.match(r"model_step: .*label.*test_export.py", call.error.decode())
    assert (w == params["w"]).all() and (b == params["b"]).all()

    assert function(w, b, x, labels, np.array(rate), loss) == 0
    odds = np.exp(x @ params["w"] + params["b"])
    chances = odds / odds.sum(1, keepdims=True)
    slopes = (chances - np.eye(4)[labels]) / 5
    np.testing.assert_allclose(loss, -np.log(chances[range(5), labels]).mean(), rtol=1e-5)
    np.testing.assert_allclose(w, params["w"] - rate * x.T @ slopes, atol=1e-5)
    np.testing.assert_allclose(b, params["b"] - rate * slopes.sum(0), atol=1e-5)


def test_results_succeed_the_donated_arguments_of_their_names(model):
    function = find(model, "model_swap")
    assert [role for _, role, *_ in function.signature()] == [*[UPDATED] * 3, ARGUMENT, RESULT]
    a, b = normal(9, seed=1), normal(9, seed=2)
    total, loss = np.ones((), np.float32), np.ones((), np.float32)
    assert function(a, b, total, W2, loss) == 0
    assert (a == normal(9, seed=2)).all() and (b == normal(9, seed=1)).all() and total == 2
    np.testing.assert_allclose(loss, b.sum(), atol=1e-5)


def test_calls_at_once_give_the_same_bits_on_any_threads_and_workspace(model):
    function = find(model, "predict_256")
    assert function.threads == 3 and function.workspace_bytes > 0

    def predict_with(seed, threads, offset):
        x, y = normal(256, 784, seed=seed), np.empty((256, 10), np.float32)
        memory = np.full(function.workspace_bytes + 128, 0xFF, np.uint8)
        workspace = None if offset is None else memory.ctypes.data + offset
        assert function(x, y, call=Call(workspace, function.workspace_bytes, threads)) == 0
        assert offset is None or (memory[offset + function.workspace_bytes :] == 0xFF).all()
        assert (offset is None) == (memory == 0xFF).all()
        return y

    expected = [predict_with(seed, 1, None) for seed in range(5)]
    jobs = [(i % 5, (0, 1, 2, 3, 50)[i // 8], (None, 0, None, 37)[i % 4]) for i in range(40)]
    with ThreadPoolExecutor(4) as pool:
        for job, y in zip(jobs, pool.map(lambda job: predict_with(*job), jobs), strict=True):
            assert (y == expected[job[0]]).all()


def test_bad_calls_say_what_is_wrong(model):
    function = find(model, "predict_256")
    x, y = normal(256, 784), np.zeros((256, 10), np.float32)
    size = function.workspace_bytes
    memory = np.zeros(size, np.uint8)
    for arrays, call, message in [
        ((None, y), Call(), "x is NULL"),
        ((x.ctypes.data + 1, y), Call(), "x is not aligned as a float32"),
        ((x, x[255]), Call(), "result is written, and so cannot overlap x"),
        ((x, y), Call(memory.ctypes.data, size - 1), f"has {size - 1} bytes, but needs {size}"),
        ((x, y), Call(x.ctypes.data, size), "x overlaps the workspace"),
        ((x, y), Call(threads=-1), "threads cannot be negative"),
    ]:
        assert function(*arrays, call=call) == VALUE
        assert message in call.error.decode()
    assert function.generic(None, None) == VALUE
    assert not y.any()


def needed(path):
    names = re.findall(r"NEEDED.*\[(\w+)", run("readelf", "-d", path))
    return set(names) - {"ld", "libm"}


def test_an_mlp_is_small_and_needs_only_the_c_library(model, folder):
    @frit.compile
    def mlp(layers, x):
        for w, b in layers:
            x = frit.nn.relu(x @ w + b)
        return x

    layers = [(normal(m, n), normal(n)) for m, n in [(4, 100), (100, 100), (100, 100), (100, 1)]]
    mlp.export(folder / "mlp.so", layers, normal(1000, 4), threads=1)
    assert (folder / "mlp.so").stat().st_size < 100_000
    assert needed(folder / "mlp.so") == {"libc"}
    assert needed(model) - {"libgomp", "libomp"} == {"libc"}
    symbols = run("nm", "-D", "--defined-only", "--format=just-symbols", folder / "mlp.so")
    assert symbols.split() == ["mlp_mlp", "mlp_mlp_generic", "mlp_mlp_info"]


PROGRAM = r"""
#include "first.h"
#include "model.h"
#include "second.h"
#include <stdio.h>

int main(void) {
    static char workspace[FIRST_SCALE_WORKSPACE_BYTES + 1];
    static frit_call call;
    call.workspace = workspace;
    call.workspace_bytes = sizeof workspace;
    float x[2] = {1, 2}, y[2], z[2], copy[2];
    uint8_t byte = 1;
    int64_t doubled;
    bool is_positive;
    if (first_scale(x, 3, y, &call) || again(y, 0.5, z, &call) ||
        model_awkward(z, NULL, &byte, 21, &doubled, copy, NULL, &is_positive, &call))
        return printf("%d %s\n", first_scale(x, 3, y, NULL), call.error) < 0;
    printf("%g %g %d %d %s\n", copy[0], copy[1], (int)doubled, is_positive, again_info()->name);
}
"""


@pytest.fixture(scope="module")
def program(model, folder):
    @frit.compile
    def scale(x, factor):
        return x * factor

    target = "cpu:x86-64-v3" if platform.machine() == "x86_64" else "cpu"
    scale.export(folder / "first.a", normal(2), 1.0, target=target)
    scale.export(folder / "second.o", normal(2), 1.0, target=target, name="again")
    (folder / "main.c").write_text(PROGRAM)
    flags = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "main.c"]
    run("c++", "-x", "c++", "-c", *flags, cwd=folder)
    run("cc", "main.o", "first.a", "second.o", model, "-lm", "-o", "main", cwd=folder)
    run("cc", "-std=c99", "-fsyntax-only", *flags, cwd=folder)
    return folder / "main"


def test_three_libraries_of_three_forms_share_a_program(program):
    assert run(program) == "1.5 3 42 1 again\n"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="emulates an older x86-64")
@pytest.mark.parametrize(("cpu", "feature"), [("Nehalem", "avx"), ("max,-fma", "fma")])
def test_a_processor_that_lacks_a_feature_gets_an_error(program, cpu, feature):
    output = run("qemu-x86_64", "-cpu", cpu, program)
    assert output.startswith(f"{UNSUPPORTED} first_scale: this processor lacks {feature},")


@pytest.mark.parametrize(
    ("compiler", "error", "message"),
    [
        ("no-such-compiler", NotImplementedError, "cannot run no-such-compiler.*FRIT_CC"),
        ("cc -Wl,--no-such-option", OSError, "cc failed: .*no-such-option"),
    ],
)
def test_a_failure_to_link_leaves_nothing(tmp_path, monkeypatch, compiler, error, message):
    (tmp_path / "old.so").write_text("library")
    (tmp_path / "old.h").write_text("header")
    monkeypatch.setenv("FRIT_CC", compiler)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with pytest.raises(error, match=message):
        frit.compile(frit.sin).export(tmp_path / "old.so", normal(2))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "old.so": "library",
        "old.h": "header",
    }


def test_bad_requests(tmp_path):
    f = frit.compile(lambda x: x + 1)
    with pytest.raises(FileNotFoundError):
        f.export(tmp_path / "absent" / "f.so", 1.0)
    with pytest.raises(TypeError, match="takes a path first"):
        f.export(normal(2), 1.0)
    with pytest.raises(ValueError, match="unknown target"):
        f.export(tmp_path / "f.so", 1.0, target="cpu:z80")
    with pytest.raises(NotImplementedError, match="has a collective"):
        frit.compile(frit.distributed.all_reduce).export(tmp_path / "f.so", normal(2))
    library = frit.Library()
    library.add(f, 1.0)
    library.add(f, 1)
    with pytest.raises(ValueError, match='"f_run" clashes'):
        library.save(tmp_path / "f.so")
    assert not os.listdir(tmp_path)


def test_a_method_is_exported_with_its_instance(tmp_path):
    @dataclasses.dataclass(frozen=True)
    class Shift:
        by: object

        @frit.compile
        def apply(self, x):
            return x + self.by

    Shift(normal(3)).apply.export(tmp_path / "shift.so", normal(3))
    names = [name for name, *_ in find(tmp_path / "shift.so", "shift_apply").signature()]
    assert names == ["self.by", "x", "result"]


@pytest.mark.parametrize("function, value, slope", SOLVERS)
def test_a_solver_and_its_derivative(function, value, slope, tmp_path):
    p, found = np.array(2.0), np.zeros(2)
    both = frit.compile(lambda p: np.stack(frit.value_and_grad(function)(p)))
    both.export(tmp_path / "solver.so", p, name="both")
    assert find(tmp_path / "solver.so", "both")(p, found) == 0
    np.testing.assert_allclose(found, [value, slope], rtol=1e-5)
