"""Looks for cliffs: times shapes that nothing was tuned for, beside JAX, PyTorch and NumPy.

Start it with bench/run sweep. Each system takes its turns in a process of its own, which is this
program again, with --turns.
"""

import argparse
import math
import statistics
import sys
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np

import systems
from peers import FRIT_BENCH, add_peer_options, chosen_peers, process_of, python_with_peers
from points import FAMILIES, Point, all_points
from runners import Record, agree, read_record, take_turns
from tables import duration, print_table
from turns import Player, play, start_player
from workloads import Array

NUMPY = "numpy"  # with SciPy, at the points that have a form for them
PEERS = ["jax", "torch", NUMPY]
LEAST_RATIO = 0.8  # of the faster peer's time to frit's
LEAST_SHARE = 0.85  # of the peak, for a large square product
LEAST_TURNS = 3
RETRIES = 3


def fingerprint(result: Array) -> list[float]:
    """Sums with no cancellation, which change if elements are wrong or out of place."""
    x = np.asarray(result.float() if str(result.dtype) == "torch.bfloat16" else result).ravel()
    sample = x[:: 1 + x.size // 1009].astype(np.float64)
    weights = np.arange(sample.size) % 7 + 1
    return [x.size, float(np.abs(sample) @ weights), float(np.abs(sample + 1) @ weights)]


def take_turns_on(system_name: str) -> None:
    """What the process of one system does."""
    system = None if system_name == NUMPY else systems.load(system_name, "cpu")
    points = all_points(list(FAMILIES), True) | all_points(list(FAMILIES), False)

    def start(name: str) -> tuple[systems.Runner, Record]:
        point = points[name]
        runner = point.start(system) if system else point.start_numpy and point.start_numpy()
        assert runner
        runner.step()
        return runner, {"fingerprint": fingerprint(runner.wait())}

    take_turns(start)


@dataclass
class Result:
    name: str
    point: Point
    steps: dict[str, float] = field(default_factory=dict)  # the best of each system's tries
    fingerprints: dict[str, list[float]] = field(default_factory=dict)

    def add(self, system: str, record: Record) -> None:
        self.steps[system] = min(self.steps.get(system, math.inf), record["step"])
        self.fingerprints[system] = record["fingerprint"]

    def ratio(self) -> float:
        peers = (step for system, step in self.steps.items() if system != "frit")
        return min(peers, default=math.inf) / self.steps["frit"]

    def share(self, peak: float) -> float:
        return self.point.flops / self.steps["frit"] / peak

    def misses(self, must: float, peak: float) -> bool:
        return self.ratio() < must or 0 < self.share(peak) < LEAST_SHARE

    def differs(self) -> bool:
        ours = self.fingerprints["frit"]
        return not all(agree(ours, theirs) for theirs in self.fingerprints.values())

    def row(self) -> dict[str, str]:
        row = {"point": self.name} | {system: duration(step) for system, step in self.steps.items()}
        return row | ({"ratio": f"{self.ratio():.2f}x"} if len(self.steps) > 1 else {})


def time_points(options: argparse.Namespace, results: list[Result], seconds: float) -> None:
    players: dict[str, Player] = {}
    print(f"Timing {len(results)} points", file=sys.stderr)
    with ExitStack() as stack:
        for result in results:
            names = ["frit", *(p for p in options.peers if p != NUMPY or result.point.start_numpy)]
            for name in names:
                if name in players:
                    players[name].start(result.name)
                else:
                    python, system, environment = process_of(options, name)
                    words = [python, __file__, f"--system={system}"]
                    player = start_player(words, environment, result.name)
                    players[name] = stack.enter_context(player)
            play([players[name] for name in names], seconds, LEAST_TURNS)
            for name in names:
                result.add(name, players[name].record())


def measure_peak() -> float:
    tries = [read_record([FRIT_BENCH, "machine", "--json"]) for _ in range(RETRIES)]
    return max(float(record["flops"]) for record in tries)


def print_families(results: list[Result], must: float) -> None:
    families = defaultdict(list)
    for result in results:
        if len(result.steps) > 1:
            families[result.name.partition(":")[0]].append(result.ratio())
    rows = [
        {
            "family": family,
            "points": str(len(ratios)),
            f"under {must}x": str(sum(ratio < must for ratio in ratios)),
            "worst": f"{min(ratios):.2f}x",
            "geometric mean": f"{statistics.geometric_mean(ratios):.2f}x",
        }
        for family, ratios in families.items()
    ]
    print_table(f"The faster peer's time over frit's. Must: {must}x at every point.", rows)


def print_results(options: argparse.Namespace, results: list[Result], peak: float) -> None:
    if options.peers and not options.all:
        worst = sorted(results, key=Result.ratio)
        shown = max(10, sum(result.ratio() < options.must for result in results))
        print_table("The worst points.", [result.row() for result in worst[:shown]])
    else:
        print_table("Median time of a call.", [result.row() for result in results])
    if options.peers:
        print_families(results, options.must)
    if squares := [result for result in results if result.point.flops]:
        print_table(
            f"Large products, against a peak of {peak / 1e9:.0f} GFLOP/s. Must: {LEAST_SHARE:.0%}.",
            [result.row() | {"of peak": f"{result.share(peak):.0%}"} for result in squares],
        )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run sweep", description=__doc__.splitlines()[0])
    parser.add_argument("--families", nargs="+", choices=list(FAMILIES), default=list(FAMILIES))
    parser.add_argument(
        "--match", default="", metavar="TEXT", help="only points with it in their name"
    )
    parser.add_argument("--full", action="store_true", help="about twice as many points")
    parser.add_argument("--all", action="store_true", help="print every point, not just the worst")
    parser.add_argument(
        "--must",
        type=float,
        default=LEAST_RATIO,
        metavar="RATIO",
        help=f"a point that is slower than this is timed again ({LEAST_RATIO})",
    )
    parser.add_argument("--seconds", type=float, default=0.08, help="timed at each point (0.08)")
    add_peer_options(parser, PEERS)
    parser.add_argument("--system", help=argparse.SUPPRESS)
    parser.add_argument("--turns", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    if options.turns:
        take_turns_on(options.system)
        return
    options.peers = chosen_peers(options)
    points = all_points(options.families, options.full)
    results = {name: Result(name, point) for name, point in points.items() if options.match in name}
    if not results:
        sys.exit(f'No point has "{options.match}" in its name.')
    if options.peers:
        options.python = python_with_peers(options)
    # A shared machine can be slow for a while. So the peak is the best of several tries, and a miss
    # is timed again, on every system.
    needs_peak = any(result.point.flops for result in results.values())
    peak = measure_peak() if needs_peak else math.inf
    pending, seconds = list(results.values()), options.seconds
    for _ in range(1 + RETRIES):
        time_points(options, pending, seconds)
        peak = max(peak, measure_peak()) if needs_peak else peak
        pending = [result for result in results.values() if result.misses(options.must, peak)]
        seconds = 2 * options.seconds
        if not pending:
            break
    print_results(options, list(results.values()), peak)
    if differing := [name for name, result in results.items() if result.differs()]:
        sys.exit("\nTHE RESULTS DIFFER at\n" + "\n".join(differing))


if __name__ == "__main__":
    main()
