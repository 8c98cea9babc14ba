"""Runs scripts under mpirun, on this machine alone."""

import os
import subprocess
import sys
from pathlib import Path

# Ranks talk through shared memory, may outnumber the cores, and yield while they wait.
SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
}
SECONDS = 240


def run(ranks, *arguments, cwd=None, binds=False, **variables):
    """The finished job of `python ARGUMENTS`. One that hangs is ended, and fails the test."""
    launcher = [
        "mpirun",
        "--oversubscribe",
        "-n",
        str(ranks),
        *([] if binds else ["--bind-to", "none"]),
    ]
    for name, value in variables.items():
        launcher += ["-x", f"{name}={value}"]
    job = subprocess.run(
        ["timeout", "-k", "5", str(SECONDS), *launcher, sys.executable, "-B", *arguments],
        env=os.environ | SETTINGS,
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    assert job.returncode != 124, f"the job hung:\n{job.stdout}{job.stderr}"
    return job


def run_cases(ranks, *arguments):
    """Has every rank run the cases of rank_cases.py."""
    job = run(ranks, Path(__file__).with_name("rank_cases.py"), *arguments)
    assert job.returncode == 0 and "stand-in fault" not in job.stderr, job.stdout + job.stderr
    assert job.stdout.count("passed") == ranks
