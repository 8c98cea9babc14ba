"""Runs frit beside JAX and PyTorch, each in a process of its own and in turns, and prints ratios.

Start it with bench/run, which builds frit first. Steps are called from Python. frit_bench, which
runs the same steps from C, defines the workloads and gives the other figures. Those that solve an
ODE run only from Python.
"""

import argparse
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent / "build"
FRIT_BENCH = str(BUILD / "release" / "bench" / "frit_bench")
FRIT_PACKAGE = BUILD / "release" / "python"

FROM_C = "frit from C"
WARM = "frit, warm"
PEERS = ["jax", "torch", "torch.compile", "diffrax"]
SHAPE_OPTIONS = ["widths", "batch", "activation", "loss"]
SECTIONS = ["steps", "threads", "total", "sharing", "compile"]
# The speed-ups over the fastest peer that frit must reach, and that it aims for.
TARGETS = {
    "mlp": (1.8, 2.5),
    "tiny": (4.0, 10.0),
    "mnist": (1.3, 1.8),
    "wide": (1.0, 1.25),
    "chain": (1.3, 2.0),
    "rk4": (7.0, 15.0),
    "ode": (7.0, 20.0),
}
SOLVES = {
    "rk4": dict(solver="rk4", batch=100, widths=[2, 50, 2], activation="tanh", loss="mse"),
    "ode": dict(solver="adaptive", batch=8, widths=[2, 2], activation="", loss="mse"),
}
USUAL_PEERS = ["jax", "torch", "torch.compile"]
SOLVE_PEERS = {"rk4": ["jax", "torch"], "ode": ["jax", "diffrax"]}
LOSS_TOLERANCE = 1e-3
MACHINE = "machine"

Record = dict[str, Any]


@dataclass
class Results:
    """What each system printed for one workload, a record a round."""

    records: dict[str, list[Record]] = field(default_factory=lambda: defaultdict(list))

    def step(self, system: str) -> float:
        return statistics.median(float(record["step"]) for record in self.records[system])

    def start_up(self, system: str) -> float:
        records = self.records[system]
        return statistics.median(float(each["first_call"] - each["step"]) for each in records)


def install_peers() -> Path:
    """Makes a private environment, unless it is there already, and returns its Python."""
    prefix = BUILD / "peers"
    python, finished = prefix / "bin" / "python", prefix / "finished"
    if finished.exists() and finished.read_text() == " ".join(PEERS):
        return python
    print(f"Installing JAX, diffrax and PyTorch in {prefix}", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    conda = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
    if conda:
        options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
        packages = ["python=3.12", "jax", "jaxlib=*=cpu*", "pytorch-cpu", "pip"]
        subprocess.run([conda, "create", "--prefix", prefix, *options, *packages], check=True)
    else:
        print(
            "The default torch may bring several GB of CUDA libraries. To avoid them, set "
            "PIP_EXTRA_INDEX_URL to PyTorch's index of CPU builds.",
            file=sys.stderr,
        )
        subprocess.run([sys.executable, "-m", "venv", prefix], check=True)
        subprocess.run([python, "-m", "pip", "install", "jax", "torch", "setuptools"], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "diffrax"], check=True)
    finished.write_text(" ".join(PEERS))
    return python


def peer_environment(python: Path, peer: str) -> dict[str, str]:
    """Each peer in its best form, and with no compiled code kept from an earlier run of JAX."""
    unwanted = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "JAX_COMPILATION_CACHE_DIR")
    environment = {name: value for name, value in os.environ.items() if name not in unwanted}
    environment["JAX_PLATFORMS"] = "cpu"
    environment["TORCHINDUCTOR_CACHE_DIR"] = str(BUILD / "inductor")
    sleef = python.parent.parent / "lib" / "libsleef.so"
    if peer == "torch.compile" and sleef.exists():  # or conda-forge's build emits scalar code
        environment["LD_PRELOAD"] = str(sleef)
    return environment


def read_record(command: list[str], environment: dict[str, str] | None = None) -> Record:
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    if process.returncode:
        sys.exit(f"{process.stderr}Failed with status {process.returncode}: {' '.join(command)}")
    record: Record = json.loads(process.stdout.splitlines()[-1])
    return record


def run_from_c(options: argparse.Namespace, workload: str, *extra: str) -> Record:
    shape = [word for name in shape_changes(options) for word in (f"--{name}", vars(options)[name])]
    seconds = ["--seconds", str(options.seconds)]
    return read_record([FRIT_BENCH, workload, "--json", *seconds, *shape, *extra])


def runner_command(system: str, workload: Record, seconds: float) -> list[str]:
    return [str(HERE / "runners.py"), system, json.dumps(workload), str(seconds)]


def run_peer(options: argparse.Namespace, peer: str, workload: Record) -> Record:
    command = [str(options.python), *runner_command(peer, workload, options.seconds)]
    return read_record(command, peer_environment(options.python, peer))


def run_frit(options: argparse.Namespace, workload: Record) -> dict[str, Record]:
    """One process with an empty disk cache, and then another with what the first left there."""
    with tempfile.TemporaryDirectory() as cache:
        settings = {"PYTHONPATH": str(FRIT_PACKAGE), "FRIT_CACHE": "1", "FRIT_CACHE_DIR": cache}
        records = {}
        for system, seconds in [("frit", options.seconds), (WARM, options.seconds / 10)]:
            command = [sys.executable, *runner_command("frit", workload, seconds)]
            records[system] = read_record(command, os.environ | settings)
            if not os.listdir(cache):
                sys.exit(f"frit left nothing in {cache}, so a warm start cannot be timed.")
        return records


def peers_of(options: argparse.Namespace, name: str) -> list[str]:
    return [peer for peer in options.peers if peer in SOLVE_PEERS.get(name, USUAL_PEERS)]


def run_systems(options: argparse.Namespace, name: str) -> dict[str, Record]:
    """Gives each system a turn, and stops unless all of them trained alike."""
    records = {} if name in SOLVES else {FROM_C: run_from_c(options, name)}
    workload = SOLVES.get(name) or records[FROM_C]["workload"]
    records |= run_frit(options, workload)
    for peer in peers_of(options, name):
        records[peer] = run_peer(options, peer, workload)
    ours = step_losses(records["frit"])
    for system, record in records.items():
        theirs = step_losses(record)
        if not all(
            math.isclose(a, b, rel_tol=LOSS_TOLERANCE) for a, b in zip(ours, theirs, strict=True)
        ):
            sys.exit(f"The first losses differ on {name}:\n{ours} (frit)\n{theirs} ({system})")
    return records


def step_losses(record: Record) -> list[float]:
    totals = [0.0, *map(float, record["totals"])]
    return [after - before for before, after in zip(totals, totals[1:], strict=False)]


def shape_changes(options: argparse.Namespace) -> list[str]:
    return [name for name in SHAPE_OPTIONS if vars(options)[name]]


def run_rounds(options: argparse.Namespace, workload: str) -> Results:
    results = Results()
    for number in range(options.rounds):
        print(f"{workload}: round {number + 1} of {options.rounds}", file=sys.stderr)
        if "steps" in options.sections:
            results.records[MACHINE].append(read_record([FRIT_BENCH, MACHINE, "--json"]))
            for system, record in run_systems(options, workload).items():
                results.records[system].append(record)
        if "threads" in options.sections and workload not in SOLVES:
            for threads in "12":
                results.records[threads].append(run_from_c(options, workload, "--threads", threads))
    return results


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.1f} us"
    return f"{seconds * 1e3:.2f} ms" if seconds < 0.1 else f"{seconds:.3f} s"


def verdict(ratio: float, must: float, goal: float) -> str:
    return "goal" if ratio >= goal else "must" if ratio >= must else "MISSED"


def print_table(title: str, rows: list[dict[str, str]]) -> None:
    """Prints Markdown that also reads well in a terminal."""
    names = dict.fromkeys(name for row in rows for name in row)
    widths = {name: max(len(name), *(len(row.get(name, "")) for row in rows)) for name in names}
    header = {name: name for name in widths}
    rule = {name: "-" * width for name, width in widths.items()}
    print(f"\n{title}\n")
    for row in [header, rule, *rows]:
        print("|", " | ".join(row.get(name, "").rjust(n) for name, n in widths.items()), "|")


def step_row(
    options: argparse.Namespace, name: str, results: Results, peak: Record
) -> dict[str, str]:
    row = {"workload": name}
    for system in [FROM_C, "frit", *options.peers]:
        row[system] = duration(results.step(system)) if results.records[system] else ""
    if peers := peers_of(options, name):
        ratio = min(results.step(peer) for peer in peers) / results.step("frit")
        row["speed-up"] = f"{ratio:.2f}x"
        if not shape_changes(options):
            must, goal = TARGETS[name]
            row |= {"must": f"{must}x", "goal": f"{goal}x", "reached": verdict(ratio, must, goal)}
    if name in SOLVES:  # bound by latency
        return row
    work = results.records[FROM_C][0]
    floor = work["flops"] / peak["flops"] + work["bytes"] / peak["bytes"]
    return row | {"of peak": f"{floor / results.step('frit'):.0%}"}


def start_up_row(name: str, results: Results) -> dict[str, str]:
    row = {"workload": name, "frit": duration(results.start_up("frit"))}
    if results.records["jax"]:
        ratio = results.start_up("jax") / results.start_up("frit")
        row["jax"] = duration(results.start_up("jax"))
        row |= {"speed-up": f"{ratio:.2f}x", "reached": verdict(ratio, 1, 3)}
    row[WARM] = duration(results.start_up(WARM))
    if results.records["jax"]:
        ratio = results.start_up("jax") / results.start_up(WARM)
        row |= {
            "warm speed-up": f"{ratio:.1f}x",
            "warm reached": "must" if ratio > 10 else "MISSED",
        }
    return row


def thread_row(name: str, results: Results) -> dict[str, str]:
    one, two = results.step("1"), results.step("2")
    return {
        "workload": name,
        "one": duration(one),
        "two": duration(two),
        "gain": f"{one / two:.2f}x",
    }


def print_steps(options: argparse.Namespace, results: dict[str, Results]) -> None:
    # A shared machine can be slow for seconds on end, so the peak is the best of every round.
    tries = [record for each in results.values() for record in each.records[MACHINE]]
    peak = {name: max(record[name] for record in tries) for name in tries[0]}
    print(
        f"\nPeak on {peak['threads']} threads: {peak['flops'] / 1e9:.0f} GFLOP/s, "
        f"{peak['bytes'] / 1e9:.1f} GB/s."
    )
    if options.peers:
        print(f"Every peer's first losses are within {LOSS_TOLERANCE:.1%} of frit's.")
    print_table(
        "Median step, and speed-up over the fastest peer. The peak for chain is bandwidth.",
        [step_row(options, name, each, peak) for name, each in results.items()],
    )
    print_table(
        "Start-up: the first call less one step. Must: as fast as JAX. Goal: 3x. With a warm disk "
        "cache, must: 10x.",
        [start_up_row(name, each) for name, each in results.items()],
    )


def print_total_cost(options: argparse.Namespace) -> None:
    records = [run_from_c(options, "mlp", "--total-cost") for _ in range(options.rounds)]
    cost = statistics.median(each["step"] / each["step_without_total"] - 1 for each in records)
    print(f"\nAdding the loss to a running total, against returning it, costs {cost:+.2%} on mlp.")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__.splitlines()[0])
    parser.add_argument("--workloads", nargs="+", choices=list(TARGETS))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--python", type=Path, help="a Python that has the peers already")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each system (3)")
    parser.add_argument("--seconds", type=float, default=1.5, help="timed in each turn (1.5)")
    for name in SHAPE_OPTIONS:
        parser.add_argument(f"--{name}", help="changes the workloads; see frit_bench --help")
    options = parser.parse_args()
    possible = [name for name in TARGETS if name not in SOLVES or not shape_changes(options)]
    options.workloads = options.workloads or possible
    if not set(options.workloads) <= set(possible):
        parser.error(f"--{shape_changes(options)[0]} does not apply to {' or '.join(SOLVES)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.python:
        found = shutil.which(options.python)
        if not found:
            parser.error(f"--python: {options.python} is not a program")
        options.python = Path(found).absolute()
    return options


def main() -> None:
    options = parse_options()
    if "steps" in options.sections and options.peers and not options.python:
        try:
            options.python = install_peers()
        except subprocess.CalledProcessError:
            sys.exit("Could not install the peers. Pass --python with a Python that has them.")
    results = {name: run_rounds(options, name) for name in options.workloads}
    if "steps" in options.sections:
        print_steps(options, results)
    if rows := [thread_row(name, each) for name, each in results.items() if each.records["1"]]:
        print_table("Two threads against one.", rows)
    if "total" in options.sections and "mlp" in options.workloads:
        print_total_cost(options)
    if "sharing" in options.sections:
        print("\nMean step alone, and beside a second process. Must: at most 2.5x.\n", flush=True)
        subprocess.run([FRIT_BENCH, "sharing", "--seconds", str(2 * options.seconds)], check=True)
    if "compile" in options.sections:
        print("\nCompile time and memory against the size of the graph.\n", flush=True)
        sys.exit(subprocess.run([FRIT_BENCH, "compile", "--nodes", "100000"]).returncode)


if __name__ == "__main__":
    main()
