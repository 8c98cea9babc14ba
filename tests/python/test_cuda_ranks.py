"""Ranks on the stand-in driver's GPUs. Its folder must come first in LD_LIBRARY_PATH."""

import os
from pathlib import Path

import jobs
import pytest

AWARE_MPI = Path(os.environ.get("LD_LIBRARY_PATH", "").split(":")[0], "libaware_mpi.so")
if not AWARE_MPI.exists():
    pytest.skip("the stand-in driver is not on the library path", allow_module_level=True)


def test_messages_are_staged_through_the_host():
    cases = "place gradients loops_and_vmap training_matches_one_process"
    failures = "a_failure_on_one_rank_changes_no_rank a_rank_that_runs_out_of_memory"
    jobs.run_cases(2, "cuda", *cases.split(), *failures.split())


def test_an_mpi_that_takes_device_memory_is_given_it_in_one_call():
    script = """
import ctypes, frit
frit.distributed.init()
x = frit.full(5, frit.distributed.rank() + 1.0, device="cuda")
step = frit.compile(lambda x: frit.distributed.all_reduce([x * x, x[:2], x.sum()]))
assert [y.tolist() for y in step(x)] == [[14] * 5, [6] * 2, 30]
assert frit.distributed.all_reduce(x, "max").tolist() == [3] * 5
assert ctypes.c_int.in_dll(ctypes.CDLL(None), "device_calls").value == 1
assert x.device == f"cuda:{frit.distributed.rank() % 2}"
"""
    job = jobs.run(3, "-c", script, LD_PRELOAD=str(AWARE_MPI), STANDIN_DEVICES="2")
    assert job.returncode == 0 and "stand-in fault" not in job.stderr, job.stderr


def test_an_mpi_that_is_built_for_cuda_but_has_it_off_is_not_given_device_memory():
    """So it is with conda-forge's Open MPI 4.1, whose query tells only how it was built."""
    script = """
import ctypes, frit
frit.distributed.init()
process = ctypes.CDLL(None)
ctypes.c_bool.in_dll(process, "opal_built_with_cuda_support").value = True
ctypes.c_bool.in_dll(process, "opal_cuda_support").value = False
assert frit.distributed.all_reduce(frit.ones(2, device="cuda")).tolist() == [2, 2]
assert ctypes.c_int.in_dll(process, "device_calls").value == 0
"""
    job = jobs.run(2, "-c", script, LD_PRELOAD=str(AWARE_MPI))
    assert job.returncode == 0 and "stand-in fault" not in job.stderr, job.stderr
