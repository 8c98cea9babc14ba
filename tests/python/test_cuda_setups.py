"""Where NVIDIA's libraries are found, and GPUs that NVRTC does not know, on the stand-in driver."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

STANDIN = Path(os.environ.get("LD_LIBRARY_PATH", "").split(":")[0])
if not (STANDIN / "libaware_mpi.so").exists():
    pytest.skip("the stand-in driver is not on the library path", allow_module_level=True)

SQUARES = """
import frit
square = frit.compile(lambda x: x * x)
assert square(frit.asarray([2.0, 3.0], device="cuda")).tolist() == [4, 9]
"""


def run(script, **variables):
    job = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | variables, capture_output=True, text=True
    )
    assert job.returncode == 0 and "stand-in fault" not in job.stderr, job.stderr
    return job.stdout


@pytest.mark.parametrize(
    ("variable", "folders"),
    [
        ("PYTHONPATH", ["nvidia/cu13/lib"] * 2),
        ("PYTHONPATH", ["nvidia/cuda_nvrtc/lib", "nvidia/cublas/lib"]),
        ("CONDA_PREFIX", ["lib"] * 2),
    ],
)
def test_an_environment_s_libraries_come_before_the_system_s(tmp_path, variable, folders):
    """Only the stand-in's NVRTC makes code that its driver runs, so the system's would not do."""
    copies = []
    for name, folder in zip(["cuda", "nvrtc", "cublasLt"], ["driver", *folders], strict=True):
        (library,) = STANDIN.glob(f"lib{name}.so.*")
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        copies.append(tmp_path / folder / library.name)
        copies[-1].write_bytes(library.read_bytes())
    script = """
square = frit.ones((1024, 1024))
frit.compile(frit.matmul).explain(square, square, target="cuda")
print(open("/proc/self/maps").read())
"""
    value = f"{tmp_path}:{os.getenv(variable, '')}" if variable == "PYTHONPATH" else str(tmp_path)
    maps = run(SQUARES + script, LD_LIBRARY_PATH=str(tmp_path / "driver"), **{variable: value})
    assert all(str(copy) in maps for copy in copies)


def test_a_gpu_that_is_newer_than_nvrtc_gets_ptx_from_the_disk_cache_too(tmp_path):
    settings = {"STANDIN_ARCHITECTURE": "210", "FRIT_CACHE": "1", "FRIT_CACHE_DIR": str(tmp_path)}
    for hits in "01":
        assert run(SQUARES + "print(square.stats().disk_hits)", **settings).strip() == hits
