"""The frit command, as CMake builds it and as the Python package holds it."""

import ctypes
import io
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.numpy

import frit

NATIVE = [Path(frit._core.__file__).parents[2] / "tools" / "frit"]
PYTHON = [sys.executable, "-m", "frit"]
X = np.arange(6, dtype=np.float32).reshape(2, 3)
PARAMS = {"w": np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4), "b": np.ones(4, np.float32)}
Y = X @ PARAMS["w"] + PARAMS["b"]


@frit.compile
def affine(params, x, scale):
    return (x @ params["w"] + params["b"]) * scale


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(frit._core.__file__).parents[1]))
    monkeypatch.chdir(tmp_path)
    affine.export("affine.frit", PARAMS, X, 1.0)
    frit.save("state.safetensors", {"params": PARAMS, "unused": 1})
    np.save("x.npy", X)


def run(line, command=NATIVE, status=0, **environment):
    """The standard output; or after a failure, which must leave nothing, the standard error."""
    before = sorted(os.listdir())
    done = subprocess.run(
        [*command, *line.split()], capture_output=True, text=True, env=os.environ | environment
    )
    assert done.returncode == status, done.stderr
    assert not (done.stdout if status else done.stderr)
    assert not status or sorted(os.listdir()) == before
    return done.stderr if status else done.stdout


def test_run_takes_inputs_by_name_from_archives_and_in_order():
    for inputs in ["state.safetensors x.npy 2", "scale=2 x.npy state.safetensors"]:
        printed = run(f"run affine.frit {inputs}")
        assert printed.startswith("# result: float32[2, 4]\n")
        np.testing.assert_allclose(np.loadtxt(io.StringIO(printed)), 2 * Y, rtol=1e-6)
    np.save("b.npy", 3 * PARAMS["b"])
    assert run("run affine.frit -o y.npy state.safetensors params.b=b.npy x.npy -- -1") == ""
    np.testing.assert_allclose(np.load("y.npy"), -Y - 2, rtol=1e-6)


def test_every_type_and_layout_passes_between_numpy_and_frit():
    # The format of safetensors lacks complex128.
    arrays = [X.astype(dtype) for dtype in frit._core.dtypes if dtype != np.complex128]
    frit.compile(lambda *xs: xs).export("same.frit", *arrays)
    for i, x in enumerate(arrays):
        np.save(f"{i}.npy", np.asfortranarray(x).astype(x.dtype.newbyteorder("<>"[i % 2])))
    run("run same.frit -o out.safetensors " + " ".join(f"{i}.npy" for i in range(len(arrays))))
    saved = safetensors.numpy.load_file("out.safetensors")
    for i, x in enumerate(arrays):
        np.testing.assert_array_equal(saved[f"result.{i}"], x, strict=True)


def test_complex128_passes_through_npy_files():
    x = X * (1 + 2j) / np.float64(3)
    frit.compile(lambda x: x).export("same.frit", x)
    np.save("x.npy", np.asfortranarray(x).astype(">c16"))
    run("run same.frit -o out.npy x.npy")
    np.testing.assert_array_equal(np.load("out.npy"), x, strict=True)


def test_numbers_are_read_and_printed_exactly():
    numbers = np.int8(-128), np.uint64(2**64 - 1), np.float32(0.1), np.True_
    frit.compile(lambda *xs: xs).export("same.frit", *numbers)
    words = ["-128", "18446744073709551615", "0.100000001", "true"]
    assert run("run same.frit -- " + " ".join(words)).splitlines()[1::2] == words
    for i, word in enumerate(["128", "-1", "1e39", "2"]):
        line = " ".join([*words[:i], word, *words[i + 1 :]])
        assert "nor a value of" in run(f"run same.frit -- {line}", status=1)


def test_build_puts_several_graphs_in_one_library():
    affine.export("one.frit", PARAMS, X[:1], 1.0)
    assert "affine" in run("build affine.frit one.frit -o model.so", status=1)
    run("build affine.frit one.frit --name two --name one --threads 1 -o model.so")
    library = ctypes.CDLL("./model.so")
    for function, rows in (library.two, 2), (library.one, 1):
        y = np.zeros((rows, 4), np.float32)
        w, b, x, out = (ctypes.c_void_p(a.ctypes.data) for a in (*PARAMS.values(), X, y))
        assert function(w, b, x, ctypes.c_double(2), out, None) == 0
        np.testing.assert_allclose(y, 2 * Y[:rows], rtol=1e-6)
    assert "one(" in Path("model.h").read_text()


@pytest.mark.parametrize(("option", "product"), [("", 2.0**-140), ("--flush-subnormals", 0)])
def test_subnormals_are_kept_unless_an_option_flushes_them(option, product):
    x = np.float32([2.0**-100])
    frit.compile(lambda x: x * 2.0**-40).export("shrink.frit", x)
    np.save("x.npy", x)
    assert np.float32(run(f"run shrink.frit x.npy {option}").split()[-1]) == product
    library = f"./shrink{option}.so"
    run(f"build shrink.frit --name shrink --threads 1 -o {library} {option}")
    y = np.ones(1, np.float32)
    assert ctypes.CDLL(library).shrink(*(ctypes.c_void_p(a.ctypes.data) for a in (x, y)), None) == 0
    assert y[0] == product


def test_a_signal_or_a_failure_during_a_build_leaves_no_part_of_a_file():
    Path("cc").write_text("#!/bin/sh\nkill -TERM $PPID\nexit 1\n")
    Path("cc").chmod(0o755)
    run("build affine.frit -o model.so", status=-signal.SIGTERM, FRIT_CC=os.path.abspath("cc"))
    assert "absent" in run("build affine.frit -o model.so", status=1, FRIT_CC="absent")


def test_the_package_s_command_reads_onnx():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        net (float[batch, 3] x) => (float[batch, 3] y) <float[3] b = {-1, -2, -3}> {
            shifted = Add(x, b)
            y = Relu(shifted)
        }""")
    onnx.save(model, "net.onnx")
    assert "python -m frit" in run("build net.onnx -o net.so", status=1)
    assert "--dim batch=SIZE" in run("build net.onnx -o net.so", PYTHON, status=1)
    run("build net.onnx --dim batch=2 -o net.frit", PYTHON)
    assert run("run net.frit x=x.npy") == "# y: float32[2, 3]\n0 0 0\n2 2 2\n"


def test_explain_info_and_cache(tmp_path):
    assert "dot [2, 4] over [3]" in run("explain affine.frit --threads 1")
    assert run("explain affine.frit --view graph") == Path("affine.frit").read_text()
    assert "aarch64" in run("explain affine.frit --view llvm --target cpu:aarch64")
    info = dict(
        line.split(":", 1) for line in run("info", FRIT_THREADS="3").splitlines() if ":" in line
    )
    assert info["threads"].strip() == "3"
    assert {"llvm", "cpu", "features", "nvrtc"} < set(info) and info.keys() & {"cuda", "cuda:0"}

    cache = {"FRIT_CACHE": "1", "FRIT_CACHE_DIR": str(tmp_path / "cache")}
    run("run affine.frit state.safetensors x.npy 1", **cache)
    assert "entries:   1\n" in run("cache", **cache)
    assert run("cache clear", **cache) == ""
    assert "entries:   0\n" in run("cache stats", **cache)


def test_help_and_version():
    assert run("--version") == run("--version", PYTHON) == f"frit {frit.__version__}\n"
    for name in "build", "run", "explain", "info", "cache":
        assert f"\n  {name} " in run("--help")
        assert run(f"{name} --help") == run(f"help {name}")
        assert run(f"{name} -h").startswith(f"Usage: frit {name}")
    assert run("help help") == run("help --help") == run("-h -h") == run("--help")
    with open("/dev/full", "w") as full:
        assert subprocess.run([*NATIVE, "info"], stdout=full, stderr=full).returncode == 1


def test_failures_say_why_and_have_a_status():
    np.save("wide.npy", X.astype(np.float64))
    Path("bad.frit").write_text("frit 1\ngraph {\n  oops\n")
    for line, status, message in [
        ("", 2, "Usage: frit"),
        ("compile", 2, "no command 'compile'"),
        ("build", 2, "build needs a graph\nTry 'frit build --help'"),
        ("build affine.frit", 2, "needs a file to write"),
        ("build affine.frit -o", 2, "-o needs a value"),
        ("build affine.frit -o a.dll", 2, "must end in .so"),
        ("build affine.frit -o a.so --threads many", 2, "--threads takes a number"),
        ("build affine.frit -o a.so --name a --name b", 2, "once for each graph"),
        ("build affine.frit -o a.so --dim batch=1", 2, "--dim is for ONNX models"),
        ("build a.onnx -o a.so --dim batch", 2, "--dim takes a name and a size"),
        ("explain affine.frit --name f", 2, "explain has no option '--name'"),
        ("info more", 2, "one argument too many"),
        ("cache empty", 2, "stats or clear"),
        ("build affine.frit bad.frit -o a.so", 1, "bad.frit:3:3: expected a definition"),
        ("build affine.frit -o a.so --target z80", 1, "unknown target"),
        ("explain absent.frit", 1, "cannot read absent.frit: No such file"),
        ("explain affine.frit --view nothing", 1, "nothing"),
        ("run affine.frit state.safetensors", 1, "argument 'x', which is float32[2, 3]"),
        ("run affine.frit x=wide.npy", 1, "'x' is float32[2, 3], but wide.npy gives float64[2, 3]"),
        ("run affine.frit scale=1 scale=2", 1, "'scale' is given twice"),
        ("run affine.frit state.safetensors x.npy 1 2", 1, "no argument of the graph is left"),
        ("run affine.frit state.safetensors x.npy 1 -o no/y.npy", 1, "cannot write no/y.npy"),
    ]:
        assert message in run(line, status=status), line
