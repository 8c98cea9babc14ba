"""Times workloads on one system, from Python, and prints a line of JSON for each.

turns.py and gpu.py start this once for each system, so that no two share a process.
"""

import argparse
import dataclasses
import json
import math
import statistics
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import models
import systems
from systems import Runner, System
from workloads import Workload, starting_data

Record = dict[str, Any]

CHECKED_STEPS = 5
LOSS_TOLERANCE = 1e-3
MIN_SAMPLES = 5
SAMPLE_SECONDS = 2e-3
READY = "ready"

PEERS = ["jax", "torch", "torch.compile", "diffrax"]
BASELINE = "baseline"  # a peer that is another build of frit
NETWORK_PEERS = ["jax", "jax.highest", "torch", "torch.compile"]
SOLVE_PEERS = {"rk4": ["jax", "torch"], "adaptive": ["jax", "diffrax"]}


def can_run(peer: str, workload: Workload) -> bool:
    return peer in [BASELINE, *SOLVE_PEERS.get(workload.model, NETWORK_PEERS)]


def command(system: str, workloads: dict[str, Workload], *options: str) -> list[str]:
    """The words that follow a Python's name to start this program."""
    sizes = {name: dataclasses.asdict(workload) for name, workload in workloads.items()}
    return [str(Path(__file__).resolve()), system, json.dumps(sizes), *options]


def read_record(words: list[str], environment: dict[str, str] | None = None) -> Record:
    process = subprocess.run(words, env=environment, capture_output=True, text=True)
    if process.returncode:
        sys.exit(f"{process.stderr}Failed with status {process.returncode}: {' '.join(words)}")
    record: Record = json.loads(process.stdout.splitlines()[-1])
    return record


def step_losses(record: Record) -> list[float]:
    totals = [0.0, *map(float, record["totals"])]
    return [after - before for before, after in zip(totals, totals[1:], strict=False)]


def agree(ours: Iterable[float], theirs: Iterable[float]) -> bool:
    pairs = zip(ours, theirs, strict=True)
    return all(math.isclose(a, b, rel_tol=LOSS_TOLERANCE) for a, b in pairs)


def training_runner(system: System, workload: Workload) -> Runner:
    def loss(*arguments: Any) -> Any:
        return models.loss(system, workload, *arguments)

    return system.train(loss, *starting_data(workload), workload.tables)


def sample(runner: Runner, steps: int) -> float:
    """The mean time of a step."""
    start, step = time.perf_counter(), runner.step
    for _ in range(steps):
        step()
    runner.wait()
    return (time.perf_counter() - start) / steps


def first_steps(runner: Runner, steps: int = CHECKED_STEPS) -> Record:
    first_call = sample(runner, 1)
    totals = [float(runner.wait())]
    while len(totals) < steps:
        runner.step()
        totals.append(float(runner.wait()))
    return {"totals": totals, "first_call": first_call}


def median_step(runner: Runner, seconds: float, least_samples: int = MIN_SAMPLES) -> float:
    steps = 1
    while sample(runner, steps) * steps < SAMPLE_SECONDS:
        steps *= 2
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while len(samples) < least_samples or time.perf_counter() < end:
        samples.append(sample(runner, steps))
    return statistics.median(samples)


def take_turns(start: Callable[[str], tuple[Runner, Record]]) -> None:
    """Answers a Player of turns.py. Each line of the input is JSON: a name asks to start that
    workload, and a number to time the latest for so many seconds."""
    for request in map(json.loads, sys.stdin):
        if isinstance(request, str):
            runner, record = start(request)
        else:
            record = {"step": median_step(runner, request, 1)}
        print(json.dumps(record), flush=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("system", choices=list(systems.SYSTEMS))
    parser.add_argument("workloads", type=json.loads, help="the sizes of each, by name")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seconds", type=float, default=1, help="for each; 0 times no steps")
    parser.add_argument("--memory", action="store_true", help="also give the planned peak")
    parser.add_argument(
        "--wait", action="store_true", help=f"print '{READY}' once compiled, and wait for a line"
    )
    parser.add_argument(
        "--turns", action="store_true", help="take the turns that the input asks for"
    )
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    system = systems.load(options.system, options.device)
    started = {}
    for name, sizes in options.workloads.items():
        workload = Workload(**sizes | {"widths": tuple(sizes["widths"])})
        try:
            runner = training_runner(system, workload)
            started[name] = runner, {"name": name} | first_steps(runner)
        except Exception:  # the other workloads can still be timed
            traceback.print_exc()
    if options.wait:
        print(READY, flush=True)
        sys.stdin.readline()
    if options.turns:
        take_turns(started.__getitem__)
        return
    for runner, record in started.values():
        if options.seconds:
            record["step"] = median_step(runner, options.seconds)
        if options.memory:
            record["peak_bytes"] = runner.peak_bytes()
        print(json.dumps(record), flush=True)
    sys.exit(len(started) < len(options.workloads))


if __name__ == "__main__":
    main()
