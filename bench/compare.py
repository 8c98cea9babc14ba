"""Runs frit beside JAX and PyTorch, each in a process of its own and in turns, and prints ratios.

Start it with bench/run, which builds frit first. Steps are called from Python. frit_bench runs
most of them from C too, and gives the other figures.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from peers import FRIT_BENCH, add_peer_options, chosen_peers, process_of, python_with_peers
from runners import (
    BASELINE,
    LOSS_TOLERANCE,
    PEERS,
    Record,
    agree,
    can_run,
    command,
    read_record,
    step_losses,
)
from tables import duration, print_table, size, verdict
from turns import play, start_player
from workloads import WORKLOADS, Workload, add_size_options, least_bytes, least_flops, resized

FROM_C = "frit from C"
WARM = "frit, warm"
MACHINE = "machine"
FAR_BEHIND = 2  # a peer that takes this many times as long as another runs in only one round
SECTIONS = ["steps", "memory", "threads", "total", "sharing", "compile"]
# The speed-ups over the fastest peer that frit must reach, and that it aims for.
TARGETS = {
    "mlp": (2.4, 4.0),
    "tiny": (8.0, 16.0),
    "mnist": (2.0, 3.0),
    "wide": (1.1, 1.5),
    "chain": (1.6, 2.5),
    "rk4": (6.0, 12.0),
    "ode": (6.0, 14.0),
    "cnn": (4.0, 11.0),
    "gpt": (1.6, 3.8),
}


@dataclass
class Results:
    """What each system printed for one workload, a record a round."""

    name: str
    workload: Workload
    peers: list[str]
    records: dict[str, list[Record]] = field(default_factory=lambda: defaultdict(list))

    def step(self, system: str) -> float:
        return statistics.median(float(record["step"]) for record in self.records[system])

    def start_up(self, system: str) -> float:
        records = self.records[system]
        return statistics.median(float(each["first_call"] - each["step"]) for each in records)

    def fastest_peer(self) -> str:
        return min(self.peers, key=self.step)

    def contenders(self) -> list[str]:
        """The peers that are worth another round."""
        if not all(self.records[peer] for peer in self.peers):
            return self.peers
        limit = FAR_BEHIND * min(map(self.step, self.peers), default=0)
        return [peer for peer in self.peers if self.step(peer) < limit]


def runs_from_c(workload: Workload) -> bool:
    return not workload.is_solve and workload.dtype == "float32"


def run_from_c(options: argparse.Namespace, workload: Workload, *extra: str) -> Record:
    words = [workload.model, "--json", "--seconds", str(options.seconds / 2), *extra]
    for name in ["batch", "widths", "activation", "loss", "length", "depth", "heads"]:
        if value := getattr(workload, name):
            words += [f"--{name}", ",".join(map(str, value)) if name == "widths" else str(value)]
    return read_record([FRIT_BENCH, *words])


def peer_process(
    options: argparse.Namespace, peer: str, workload: Workload, *extra: str
) -> tuple[list[str], dict[str, str]]:
    python, system, environment = process_of(options, peer)
    return [python, *command(system, {"": workload}, *extra)], environment


def empty_cache(stack: ExitStack) -> dict[str, str]:
    return {"FRIT_CACHE": "1", "FRIT_CACHE_DIR": stack.enter_context(tempfile.TemporaryDirectory())}


def run_from_python(options: argparse.Namespace, results: Results) -> dict[str, Record]:
    """frit starts with an empty disk cache, and then again with what that left there."""
    words = [sys.executable, *command("frit", {"": results.workload})]
    with ExitStack() as stack:
        environment = os.environ | empty_cache(stack)
        players = {"frit": stack.enter_context(start_player(words, environment))}
        if not os.listdir(cache := environment["FRIT_CACHE_DIR"]):
            sys.exit(f"frit left nothing in {cache}, so a warm start cannot be timed.")
        warm = read_record([*words, f"--seconds={options.seconds / 10}"], environment)
        for peer in results.contenders():
            words, environment = peer_process(options, peer, results.workload)
            if peer == BASELINE:
                environment |= empty_cache(stack)
            players[peer] = stack.enter_context(start_player(words, environment))
        play(list(players.values()), options.seconds)
        return {system: player.record() for system, player in players.items()} | {WARM: warm}


def run_systems(options: argparse.Namespace, results: Results) -> dict[str, Record]:
    """Runs one round, and stops unless all the systems trained alike."""
    workload = results.workload
    records = {FROM_C: run_from_c(options, workload)} if runs_from_c(workload) else {}
    records |= run_from_python(options, results)
    ours = step_losses(records["frit"])
    for system, record in records.items():
        if not agree(ours, theirs := step_losses(record)):
            sys.exit(f"The losses differ on {results.name}:\n{ours} (frit)\n{theirs} ({system})")
    return records


def run_rounds(options: argparse.Namespace, name: str, workload: Workload) -> Results:
    results = Results(name, workload, [peer for peer in options.peers if can_run(peer, workload)])
    for number in range(options.rounds if {"steps", "threads"} & set(options.sections) else 0):
        print(f"{name}: round {number + 1} of {options.rounds}", file=sys.stderr)
        if "steps" in options.sections:
            if not number:
                results.records[MACHINE].append(read_record([FRIT_BENCH, MACHINE, "--json"]))
            for system, record in run_systems(options, results).items():
                results.records[system].append(record)
        if "threads" in options.sections and runs_from_c(workload):
            for threads in "12":
                results.records[threads].append(run_from_c(options, workload, "--threads", threads))
    return results


def step_row(options: argparse.Namespace, results: Results, peak: Record) -> dict[str, str]:
    row, workload = {"workload": results.name}, results.workload
    for system in [FROM_C, "frit", *options.peers]:
        row[system] = duration(results.step(system)) if results.records[system] else ""
    if results.peers:
        ratio = results.step(results.fastest_peer()) / results.step("frit")
        row["speed-up"] = f"{ratio:.2f}x"
        if workload == WORKLOADS[results.name] and not options.baseline:
            must, goal = TARGETS[results.name]
            row |= {"must": f"{must}x", "goal": f"{goal}x", "reached": verdict(ratio, must, goal)}
    if workload.is_solve or workload.dtype != "float32":  # bound by latency, or by another peak
        return row
    floor = least_flops(workload) / peak["flops"] + least_bytes(workload) / peak["bytes"]
    return row | {"of peak": f"{floor / results.step('frit'):.0%}"}


def start_up_row(results: Results) -> dict[str, str]:
    row = {"workload": results.name, "frit": duration(results.start_up("frit"))}
    if results.records["jax"]:
        ratio = results.start_up("jax") / results.start_up("frit")
        row["jax"] = duration(results.start_up("jax"))
        row |= {"speed-up": f"{ratio:.2f}x", "reached": "must" if ratio > 3 else "MISSED"}
    if results.records[BASELINE]:
        row[BASELINE] = duration(results.start_up(BASELINE))
    row[WARM] = duration(results.start_up(WARM))
    if results.records["jax"]:
        ratio = results.start_up("jax") / results.start_up(WARM)
        row |= {
            "warm speed-up": f"{ratio:.1f}x",
            "warm reached": "must" if ratio > 10 else "MISSED",
        }
    return row


def thread_row(results: Results) -> dict[str, str]:
    one, two = results.step("1"), results.step("2")
    return {
        "workload": results.name,
        "one": duration(one),
        "two": duration(two),
        "gain": f"{one / two:.2f}x",
    }


def print_steps(options: argparse.Namespace, results: list[Results]) -> None:
    # A shared machine can be slow for seconds on end, so the peak is the best of many tries.
    tries = [record for each in results for record in each.records[MACHINE]]
    peak = {name: max(record[name] for record in tries) for name in tries[0]}
    print(
        f"\nPeak on {peak['threads']} threads: {peak['flops'] / 1e9:.0f} GFLOP/s, "
        f"{peak['bytes'] / 1e9:.1f} GB/s."
    )
    if options.peers:
        print(f"Every peer's first losses are within {LOSS_TOLERANCE:.1%} of frit's.")
    print_table(
        "Median step, and speed-up over the fastest peer. The peak for chain is bandwidth.",
        [step_row(options, each, peak) for each in results],
    )
    print_table(
        "Start-up: the first call less one step. Must: 3x as fast as JAX, and with a warm disk "
        "cache 10x.",
        [start_up_row(each) for each in results],
    )


def write_chart(path: Path, results: list[Results]) -> None:
    import chart  # which alone needs Matplotlib

    bars = []
    for each in results:
        if each.peers:
            peer = each.fastest_peer()
            bars.append(chart.Bar(each.name, each.step("frit"), peer, each.step(peer)))
    threads = results[0].records[MACHINE][0]["threads"]
    title = f"Speed-up of a step over the fastest peer, on {threads} cores"
    chart.draw(path, title, bars)


def memory_row(options: argparse.Namespace, results: Results) -> dict[str, str]:
    extra = ["--seconds=0", "--memory"]
    words = [sys.executable, *command("frit", {"": results.workload}, *extra)]
    ours = read_record(words)["peak_bytes"]
    row = {"workload": results.name, "frit": size(ours)}
    if "jax" in results.peers:
        theirs = read_record(*peer_process(options, "jax", results.workload, *extra))["peak_bytes"]
        row |= {"XLA": size(theirs), "ratio": f"{ours / theirs:.2f}"}
    return row


def print_total_cost(options: argparse.Namespace, workload: Workload) -> None:
    records = [run_from_c(options, workload, "--total-cost") for _ in range(options.rounds)]
    cost = statistics.median(each["step"] / each["step_without_total"] - 1 for each in records)
    print(f"\nAdding the loss to a running total, against returning it, costs {cost:+.2%} on mlp.")


def parse_options() -> tuple[argparse.Namespace, dict[str, Workload]]:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description=__doc__.splitlines()[0],
        epilog="See also the --help of bench/run calls, sweep, alone, latency and ranks.",
    )
    parser.add_argument("--workloads", nargs="+", choices=list(WORKLOADS), default=list(WORKLOADS))
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS)
    add_peer_options(parser, [*PEERS, "jax.highest"])  # which on a GPU is the only JAX
    parser.add_argument(
        "--rounds", type=int, default=2, help="times that each system is started (2)"
    )
    parser.add_argument(
        "--seconds", type=float, default=1, help="timed on each system in a round (1)"
    )
    parser.add_argument("--chart", type=Path, metavar="SVG", help="draws the speed-ups there")
    add_size_options(parser)
    options = parser.parse_args()
    options.peers = chosen_peers(options)
    if options.rounds < 1 or not options.seconds > 0:
        parser.error("--rounds and --seconds must be positive")
    workloads = {name: resized(name, parser, options) for name in options.workloads}
    compared = any(can_run(peer, each) for peer in options.peers for each in workloads.values())
    if options.chart and not (compared and "steps" in options.sections):
        parser.error("--chart needs the section steps, and a peer")
    if compared and {"steps", "memory"} & set(options.sections):
        options.python = python_with_peers(options)
    return options, workloads


def main() -> None:
    options, workloads = parse_options()
    results = [run_rounds(options, name, workload) for name, workload in workloads.items()]
    if "steps" in options.sections:
        print_steps(options, results)
    if options.chart:
        write_chart(options.chart, results)
    if "memory" in options.sections:
        print_table(
            "Planned peak of a step: arguments, results and temporaries.",
            [memory_row(options, each) for each in results],
        )
    if rows := [thread_row(each) for each in results if each.records["1"]]:
        print_table("Two threads against one.", rows)
    if "total" in options.sections and "mlp" in workloads and runs_from_c(workloads["mlp"]):
        print_total_cost(options, workloads["mlp"])
    if "sharing" in options.sections:
        print("\nMean step alone, and beside a second process. Must: at most 2.5x.\n", flush=True)
        subprocess.run([FRIT_BENCH, "sharing", "--seconds", str(2 * options.seconds)], check=True)
    if "compile" in options.sections:
        print("\nCompile time and memory against the size of the graph.\n", flush=True)
        sys.exit(subprocess.run([FRIT_BENCH, "compile", "--nodes", "100000"]).returncode)


if __name__ == "__main__":
    main()
