"""Checks an installed frit, after importing the modules named on the command line in that order.

scripts/check-wheel runs this outside the checkout.
"""

import ctypes
import importlib
import subprocess
import sys
from pathlib import Path

import numpy as np

SYSTEM_LIBRARIES = ("libc.", "libm.", "libdl.", "libpthread.", "libgcc_s.", "ld-", "linux-vdso")

modules = {name: importlib.import_module(name) for name in sys.argv[1:]}
frit = modules["frit"]
package = Path(frit.__file__).parent
x = np.linspace(-1, 1, 1 << 20, dtype=np.float32)
gradient = frit.compile(frit.grad(lambda x: frit.sum(frit.sin(x))))


def output_of(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, capture_output=True).stdout.decode()


def expect_cosine(result: object) -> None:
    np.testing.assert_allclose(np.asarray(result), np.cos(x), rtol=1e-6)


def check_files() -> None:
    assert "site-packages" in package.parts, package
    assert (package / "py.typed").exists() and (package / "_core.pyi").exists()
    extension = frit._core.__file__
    exported = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", extension).split()
    assert exported == ["GetPjrtApi", "PyInit__core"], exported
    for line in output_of("ldd", extension).splitlines():
        name = Path(line.split()[0]).name
        assert name.startswith(SYSTEM_LIBRARIES) or (package / name).exists(), line


def check_command() -> None:
    command = Path(sys.executable).with_name("frit")
    gradient.export("cosine.frit", x)
    np.save("x.npy", x)
    output_of(command, "run", "cosine.frit", "x.npy", "-o", "y.npy")
    expect_cosine(np.load("y.npy"))
    if onnx := modules.get("onnx"):
        text = '<ir_version: 8, opset_import: ["": 17]> g (float[n] x) => (float[n] y) {y = Cos(x)}'
        onnx.save(onnx.parser.parse_model(text), "model.onnx")
        output_of(command, "build", "model.onnx", "--dim", f"n={x.size}", "-o", "model.so")
        y = np.zeros_like(x)
        assert ctypes.CDLL("./model.so").model_run(x.ctypes, y.ctypes, None) == 0
        expect_cosine(y)


check_files()
check_command()
expect_cosine(gradient(x))
if torch := modules.get("torch"):
    expect_cosine(gradient(torch.from_numpy(x)))
    expect_cosine(torch.cos(torch.from_numpy(x)))
    result = gradient(x)
    assert torch.from_dlpack(result).data_ptr() == np.asarray(result).ctypes.data
if jax := modules.get("jax"):
    expect_cosine(gradient(jax.numpy.asarray(x)))
    expect_cosine(jax.jit(jax.numpy.cos)(jax.dlpack.from_dlpack(frit.asarray(x))))
    assert jax.default_backend() == "cpu"
if numba := modules.get("numba"):
    expect_cosine(numba.njit(parallel=True)(lambda x: np.cos(x))(x))
expect_cosine(frit.compile(frit.cos)(x))
assert np.allclose(frit.linalg.inv(2 * np.eye(20)), np.eye(20) / 2)  # which needs LAPACK
print("Works:", ", ".join(modules))
