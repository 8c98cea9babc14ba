"""Jobs of several ranks, and how they end."""

import os
import subprocess
import sys

import jobs
import numpy as np
import pytest

import frit
from frit.distributed import all_reduce, broadcast

START = "import sys, time, frit; d = frit.distributed; d.init()\n"
WITH_MPI4PY = "from mpi4py import MPI\n"


def alone(script, **variables):
    command = [sys.executable, "-c", script]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


@pytest.mark.parametrize("ranks", [2, 3])
def test_cases(ranks):
    jobs.run_cases(ranks, "cpu")


def test_without_mpirun_there_is_one_rank_and_no_mpi():
    job = alone(
        START
        + "threads = frit.get_threads(); x = frit.asarray([1.0, 2.0])\n"
        + "print(d.rank(), d.size(), d.all_reduce(x, 'mean').tolist(), d.broadcast(x).tolist())\n"
        + "print('libmpi' in open('/proc/self/maps').read(), threads)"
    )
    assert job.stdout == f"0 1 [1.0, 2.0] [1.0, 2.0]\nFalse {frit.get_threads()}\n", job.stderr


def test_init_must_come_first():
    for call in (frit.distributed.rank, lambda: all_reduce(1.0)):
        with pytest.raises(ValueError, match=r"call frit.distributed.init\(\)"):
            call()


def test_an_mpi_that_is_not_open_mpi_is_refused(tmp_path):
    subprocess.run(
        ["cc", "-shared", "-xc", os.devnull, "-o", tmp_path / "libmpi.so.40"], check=True
    )
    job = alone(START, PMI_RANK="0", LD_LIBRARY_PATH=str(tmp_path))
    assert "NotImplementedError: the MPI library lacks MPI_Initialized" in job.stderr


@pytest.mark.parametrize(
    "function",
    [
        lambda x: frit.cond(x > 0, all_reduce, lambda x: x, x),
        lambda x: frit.while_loop(lambda x: x < 9, all_reduce, x),
        lambda x: frit.fori_loop(0, x.astype(np.int32), lambda _, x: broadcast(x), x),
    ],
)
def test_no_collective_goes_where_ranks_may_differ(function):
    with pytest.raises(ValueError, match="ranks might take differently"):
        frit.compile(function)(frit.asarray(1.0))


def test_bad_arguments():
    with pytest.raises(ValueError, match="not 'min'"):
        all_reduce(1.0, "min")
    with pytest.raises(ValueError, match="negative"):
        broadcast(1.0, -1)
    with pytest.raises(TypeError, match="str"):
        all_reduce(["text"])
    with pytest.raises(frit.TracerError):
        frit.compile(lambda x: x * float(all_reduce(1.0)))(frit.asarray(1.0))


def test_mpi4py_may_start_and_end_mpi():
    script = "assert d.all_reduce(d.rank() + 1).item() == MPI.COMM_WORLD.allreduce(d.rank() + 1)"
    job = jobs.run(
        2, "-c", WITH_MPI4PY + START + script + "\nd.finalize(); MPI.COMM_WORLD.barrier()"
    )
    assert job.returncode == 0, job.stderr


def test_another_launcher_is_refused():
    job = jobs.run(1, "-c", START, PMI_SIZE="4")
    assert "4 ranks were started, but Open MPI finds only this one" in job.stderr


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "0"}, "srun (SLURM_STEP_NUM_TASKS=2)"),
        ({"SLURM_NTASKS": "2", "SLURM_PROCID": "1"}, "srun (SLURM_PROCID=1)"),
        ({"WORLD_SIZE": "2", "LOCAL_RANK": "0"}, "torchrun"),
        ({"OMPI_COMM_WORLD_SIZE": "2"}, "mpirun (OMPI_COMM_WORLD_SIZE=2) and the library is /"),
        ({"PMI_SIZE": "2", "PMI_RANK": "0"}, "MPICH's (PMI_SIZE=2)"),
    ],
)
def test_a_rank_that_cannot_reach_the_others_fails(variables, cause):
    job = alone(START, **jobs.SETTINGS, **variables)
    assert job.returncode == 1 and cause in job.stderr, job.stderr


def test_one_process_in_a_larger_slurm_job_is_a_job_of_its_own():
    script = START + "assert d.size() == 1"
    for job in (
        alone(script, SLURM_NTASKS="4", SLURM_PROCID="0"),  # a batch script
        jobs.run(1, "-c", script, SLURM_STEP_NUM_TASKS="4", SLURM_PROCID="2"),
    ):
        assert job.returncode == 0, job.stderr


def test_a_chosen_thread_count_is_kept():
    script = f"import frit; frit.set_threads(5)\n{START}assert frit.get_threads() == 5"
    job = jobs.run(2, "-c", script)
    assert job.returncode == 0, job.stderr


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core is all that there is")
def test_a_rank_keeps_to_its_binding_and_warns_if_that_leaves_cores_idle():
    script = "import os; print(frit.get_threads(), len(os.sched_getaffinity(0)))"
    job = jobs.run(1, "-c", START + script, binds=True)
    threads, cores = map(int, job.stdout.split())
    assert threads <= cores
    assert ("--bind-to none" in job.stderr) == (cores < len(os.sched_getaffinity(0)))


@pytest.mark.parametrize(
    ("before", "one", "others", "status", "message"),
    [
        (WITH_MPI4PY, "raise KeyError('lost')", "time.sleep(999)", 1, "KeyError: 'lost'"),
        ("", "sys.exit(3)", "d.all_reduce(1)", 3, ""),
        ("", "d.abort(4)", "time.sleep(999)", 4, ""),
        ("", "pass", "d.all_reduce(1)", 1, "rank 1 has left the job"),
        (WITH_MPI4PY, "pass", "d.all_reduce(1)", 1, "rank 1 has left the job"),
    ],
    ids=["exception", "exit", "abort", "early end", "early end with mpi4py"],
)
def test_a_rank_that_fails_ends_the_job(before, one, others, status, message):
    job = jobs.run(2, "-c", f"{before}{START}if d.rank() == 1: {one}\nelse: {others}")
    assert job.returncode == status and message in job.stderr, job.stderr
