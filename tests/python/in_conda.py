"""frit uses the MPI and the NVRTC of the environment that it is in, without that being activated.

scripts/check-conda runs this, in environments that differ in their versions of both.
"""

import os
import sys
from pathlib import Path

import jobs
import pytest

import frit

START = "import frit; d = frit.distributed; d.init()\n"


@pytest.fixture
def own_mpirun(monkeypatch):
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin:{os.environ['PATH']}")


def test_nvrtc():
    """Only NVRTC 12 knows sm_70, and 12.6 does not know sm_120."""
    has_12 = any(Path(sys.prefix).glob("lib/*/site-packages/nvidia/cuda_nvrtc"))
    for target in "cuda:sm_70" if has_12 else "cuda:sm_90", "cuda:sm_120":
        assert "registers" in frit.compile(frit.sin).explain(frit.ones(9), target=target).report
    loaded = Path("/proc/self/maps").read_text().split()
    assert any(path.startswith(sys.prefix) and "libnvrtc.so" in path for path in loaded)


def test_mpi(own_mpirun):
    script = """
import sys
assert d.all_reduce(d.rank() + 1).item() == 3
assert sys.prefix + "/lib/libmpi.so" in open("/proc/self/maps").read()
"""
    job = jobs.run(2, "-c", START + script)
    assert job.returncode == 0, job.stderr


def test_another_mpirun_never_leaves_a_rank_alone(monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    job = jobs.run(2, "-c", START + "assert d.size() == 2")
    assert job.returncode == 0 or "finds only this one" in job.stderr, job.stderr


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core is all that there is")
def test_a_binding_that_leaves_cores_idle_is_warned_of(own_mpirun):
    job = jobs.run(1, "-c", START + "import os; print(len(os.sched_getaffinity(0)))", binds=True)
    assert ("--bind-to none" in job.stderr) == (int(job.stdout) < len(os.sched_getaffinity(0)))
