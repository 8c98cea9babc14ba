"""Simulates large teams, from the time that each thread's tasks take on one core of this machine.

Start it with bench/run cores. frit_tasks measures the tasks. A stage then lasts as long as its
slowest thread, and a barrier and the start of a team take the times that the options assume.
"""

import argparse
import functools
import json
import math
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import frit
from call_jobs import JOBS, Job
from calls import fetch_model
from peers import FRIT_BENCH
from runners import training_runner
from systems import Runner
from systems.frit import Frit
from tables import duration, print_table
from workloads import WORKLOADS, Array, count, uniform

SYSTEM = Frit("cpu")
WORST_STAGES = 8


def repeated(function: Callable[..., Array], *shapes: tuple[int, ...]) -> Callable[[], Runner]:
    return lambda: SYSTEM.repeat(function, [uniform(i, shape) for i, shape in enumerate(shapes)])


def start_job(job: Job) -> Runner:
    if job.is_published:
        fetch_model(job.workload)
    return job.start("frit", job.size)


PROGRAMS: dict[str, Callable[[], Runner]] = {
    **{name: functools.partial(training_runner, SYSTEM, w) for name, w in WORKLOADS.items()},
    **{
        name: functools.partial(start_job, job)
        for name, job in JOBS.items()
        if job.workload != "eager"
    },
    "product, 512": repeated(frit.matmul, (512, 512), (512, 512)),
    "product, 2048": repeated(frit.matmul, (2048, 2048), (2048, 2048)),
    "product, transposed": repeated(lambda a, b: a.T @ b.T, (1021, 769), (1531, 1021)),
    "product, deep": repeated(frit.matmul, (96, 8192), (8192, 96)),
    "product, batched": repeated(frit.matmul, (6, 256, 256), (6, 256, 256)),
    "convolution": repeated(SYSTEM.conv, (1, 14, 14, 256), (3, 3, 256, 256), (256,)),
}


@dataclass
class Simulation:
    report: str
    stages: Array  # seconds, by stage and thread; a loop's stages come once for each of its steps
    seconds: float

    @property
    def team(self) -> int:
        return int(self.stages.shape[1])

    def idlest_stages(self) -> list[dict[str, str]]:
        longest, mean = self.stages.max(1), self.stages.mean(1)
        return [
            {"stage": str(i), "slowest thread": duration(longest[i]), "mean": duration(mean[i])}
            for i in np.argsort(mean - longest)[:WORST_STAGES]
        ]


def makespan(stages: Array, start: float, barrier: float) -> float:
    """A barrier takes `barrier` for each doubling of the team, and so does the end of the call."""
    count, team = stages.shape
    waits = start + count * barrier * math.log2(team) if team > 1 else 0
    return float(stages.max(1).sum()) + waits


def save_call(runner: Runner, folder: Path) -> list[Path]:
    """Writes the files of the graph and of its arguments."""
    compiled: Any = runner.compiled
    compiled.export(graph := folder / "graph.frit", *runner.arguments)
    arrays = frit.tree.leaves(runner.arguments)
    paths = [folder / f"{i}.npy" for i in range(len(arrays))]
    for path, array in zip(paths, arrays, strict=True):
        np.save(path, np.asarray(array))
    return [graph, *paths]


def simulate(files: list[Path], threads: int, options: argparse.Namespace) -> Simulation:
    program = Path(FRIT_BENCH).with_name("frit_tasks")
    words = [program, files[0], threads, options.calls, *files[1:]]
    output = subprocess.run(list(map(str, words)), stdout=subprocess.PIPE, text=True, check=True)
    report, _, last_line = output.stdout.rstrip().rpartition("\n")
    record = json.loads(last_line)
    stages = 1e-9 * np.reshape(record["turns"], (-1, record["team"]))
    seconds = makespan(stages, 1e-6 * options.start, 1e-6 * options.barrier)
    return Simulation(report, stages, seconds)


def table_row(name: str, options: argparse.Namespace) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        files = save_call(PROGRAMS[name](), Path(folder))
        alone = simulate(files, 1, options).seconds
        row = {"program": name, "one thread": duration(alone)}
        for threads in options.threads:
            result = simulate(files, threads, options)
            row |= {
                f"time on {threads}": duration(result.seconds),
                f"speed-up on {threads}": f"{alone / result.seconds:.1f}x",
                f"team of {threads}": str(result.team),
                f"busy of {threads}": f"{result.stages.sum() / result.seconds / threads:.0%}",
            }
            if options.stages:
                print(result.report)
                print_table(f"The idlest stages of {name}, simulated.", result.idlest_stages())
    return row


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run cores", description=__doc__.splitlines()[0])
    workloads = list(dict.fromkeys(name.split(",")[0] for name in PROGRAMS))
    parser.add_argument("--workloads", nargs="+", choices=workloads, default=workloads)
    parser.add_argument("--threads", nargs="+", type=count, default=[16, 64])
    parser.add_argument("--calls", type=count, default=10, help="each task's best counts (10)")
    parser.add_argument("--start", type=float, default=10, help="us to start a team (10)")
    parser.add_argument(
        "--barrier", type=float, default=0.6, help="us for each doubling of the team (0.6)"
    )
    parser.add_argument("--stages", action="store_true", help="print plans, and the idlest stages")
    options = parser.parse_args()
    rows = []
    for name in PROGRAMS:
        if name.split(",")[0] in options.workloads:
            print(name, file=sys.stderr)
            rows.append(table_row(name, options))
    print_table(
        f"SIMULATED, from tasks that were timed on one core. It assumes {options.start:g} us to"
        f" start a team, a barrier of {options.barrier:g} us\nfor each doubling of it, and that"
        " cores do not slow each other down through memory or caches.",
        rows,
    )


if __name__ == "__main__":
    main()
