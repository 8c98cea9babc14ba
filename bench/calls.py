"""Times ensembles, pair forces, inference and eager ops beside numba, JAX, ONNX Runtime and NumPy.

Start it with bench/run calls. For each job, each system takes its turns in a process of its own,
which is this program again, with --turns.
"""

import argparse
import re
import statistics
import sys
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from call_jobs import JOBS, MODELS, Job
from peers import add_peer_options, chosen_peers, process_of, python_with_peers
from runners import BASELINE, Record, take_turns
from systems import Runner
from tables import duration, print_table, size, verdict
from turns import play, start_player
from workloads import Array, count, labels

PEERS = ["numba", "jax", "onnxruntime", "numpy"]
CHECKED_ELEMENTS = 1000
TOLERANCE = 1e-3  # of the root mean square of a result
MEMORY_MUST, MEMORY_GOAL = 1.3, 1  # frit's peak over the peer's
CALLS_BEFORE_PEAK = 3  # ONNX Runtime lays out its memory anew for the second


def sample(result: Array) -> Record:
    x = np.asarray(result)
    chosen = x.ravel()[labels(0, (CHECKED_ELEMENTS,), x.size)]
    return {"shape": list(x.shape), "sample": chosen.tolist()}


def same_values(ours: Record, theirs: Record) -> bool:
    a, b = np.array(ours["sample"]), np.array(theirs["sample"])
    is_close = np.abs(a - b) <= TOLERANCE * np.sqrt(np.mean(np.minimum(a * a, b * b)))
    return bool(ours["shape"] == theirs["shape"] and is_close.all())


def peak_resident_bytes() -> int:
    """getrusage would count the process that started this one."""
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kibibytes)


def take_turns_on(system: str, chosen_size: int) -> None:
    """What the process of one system does."""

    def start(name: str) -> tuple[Runner, Record]:
        runner = JOBS[name].start(system, chosen_size)
        for _ in range(CALLS_BEFORE_PEAK):
            runner.step()
        return runner, sample(runner.wait()) | {"peak": peak_resident_bytes()}

    take_turns(start)


@dataclass
class Result:
    name: str
    job: Job
    size: int
    peers: list[str]
    records: dict[str, list[Record]] = field(default_factory=lambda: defaultdict(list))

    def median(self, system: str, figure: str) -> float:
        return statistics.median(float(record[figure]) for record in self.records[system])

    def has_targets(self) -> bool:
        return self.size == self.job.size and self.job.peers[0] in self.peers

    def time_row(self) -> dict[str, str]:
        ours = self.median("frit", "step")
        row = {"job": self.name, "size": f"{self.size:,}", "frit": duration(ours)}
        if self.peers:
            theirs, peer = min((self.median(peer, "step"), peer) for peer in self.peers)
            row |= {"fastest peer": peer, "its time": duration(theirs)}
            row["speed-up"] = f"{theirs / ours:.2f}x"
        if self.has_targets():
            must, goal = self.job.must, self.job.goal
            row |= {"must": f"{must}x", "goal": f"{goal}x" if goal else ""}
            row["reached"] = verdict(theirs / ours, must, goal or np.inf)
        return row

    def memory_row(self) -> dict[str, str]:
        peaks = {system: self.median(system, "peak") for system in self.records}
        row = {"job": self.name} | {system: size(peak) for system, peak in peaks.items()}
        if self.peers:
            ratio = peaks["frit"] / min(peaks[peer] for peer in self.peers)
            row["ratio"] = f"{ratio:.2f}"
        if self.has_targets():
            row["reached"] = verdict(1 / ratio, 1 / MEMORY_MUST, 1 / MEMORY_GOAL)
        return row


def run_round(options: argparse.Namespace, result: Result) -> None:
    """Stops, before any timing, unless all the systems give the same values."""
    with ExitStack() as stack:
        players = {}
        for name in ["frit", *result.peers]:
            python, system, environment = process_of(options, name)
            words = [python, __file__, f"--system={system}", f"--size={result.size}"]
            environment["FRIT_CACHE"] = "0"  # so that its peak counts a compile
            players[name] = stack.enter_context(start_player(words, environment, result.name))
            if not same_values(players["frit"].first_steps, players[name].first_steps):
                sys.exit(f'The values of frit and {name} differ on "{result.name}".')
        play(list(players.values()), options.seconds)
        for name, player in players.items():
            result.records[name].append(player.record())


def fetch_model(workload: str) -> None:
    if not (path := MODELS / f"{workload}.onnx").exists():
        import published  # which no system's process may load, since its memory is measured

        try:
            published.fetch(path)
        except OSError as error:
            sys.exit(f"{error}\nCould not fetch {workload}. Leave it out of --workloads.")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run calls", description=__doc__.splitlines()[0])
    workloads = list(dict.fromkeys(job.workload for job in JOBS.values()))
    parser.add_argument("--workloads", nargs="+", choices=workloads, default=workloads)
    parser.add_argument(
        "--size",
        type=count,
        help="members, bodies, decode's width, hmc's rows, tokens, an image's side, or elements",
    )
    parser.add_argument("--rounds", type=count, default=2, help="starts of each system (2)")
    parser.add_argument("--seconds", type=float, default=1, help="timed on each in a round (1)")
    add_peer_options(parser, PEERS)
    parser.add_argument("--system", help=argparse.SUPPRESS)
    parser.add_argument("--turns", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    if options.turns:
        take_turns_on(options.system, options.size)
        return
    results = []
    for name, job in JOBS.items():
        if job.workload in options.workloads:
            peers = [peer for peer in chosen_peers(options) if peer in (BASELINE, *job.peers)]
            results.append(Result(name, job, options.size or job.size, peers))
    if any(result.peers for result in results):
        options.python = python_with_peers(options)
    for result in results:
        if result.job.is_published:
            fetch_model(result.job.workload)
        for number in range(options.rounds):
            print(f"{result.name}: round {number + 1} of {options.rounds}", file=sys.stderr)
            run_round(options, result)
    print_table("Median time of a call.", [result.time_row() for result in results])
    if rows := [result.memory_row() for result in results if result.job.is_published]:
        title = "Peak resident memory of the process, from its start to its first calls."
        print_table(f"{title} Must: {MEMORY_MUST}. Goal: {MEMORY_GOAL}.", rows)


if __name__ == "__main__":
    main()
