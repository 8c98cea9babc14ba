"""Times frit on a GPU beside the peers that this Python has, against the targets for a GPU.

Start it with scripts/gpu-check. All processes compile first, and then they are timed in turns.
Whatever fails or runs out of time is reported and left out. The status is a failure only if frit
fails, or if its losses differ from a peer's.
"""

import argparse
import ctypes
import dataclasses
import importlib.util
import json
import math
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from runners import PEERS, READY, Record, agree, can_run, command, step_losses
from tables import duration, print_table
from workloads import WORKLOADS, Workload, least_bytes

SPEED_UPS = {"mlp": 2.0, "tiny": 2.0, "wide": 1.0, "cnn": 1.0, "gpt": 1.0}  # over the fastest peer
CHAIN_SHARE = 0.85  # of copy bandwidth
COMPILES_ALONE = "jax"  # it chooses among kernels by timing them, which others would disturb
SHARE_FOR_COMPILING = 0.8  # of the time allowed
# So that the processes can share the GPU and the cores.
SETTINGS = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
# The stand-in driver interprets every instruction.
REHEARSED = {
    "tiny": dataclasses.replace(WORKLOADS["tiny"], batch=8),
    "chain": dataclasses.replace(WORKLOADS["chain"], batch=4096),
}


class Driver:
    """The CUDA driver, with the context of the first device current."""

    def __init__(self) -> None:
        self.library = ctypes.CDLL("libcuda.so.1")
        self.context = ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(self.context), 0)
        self.call("cuCtxPushCurrent_v2", self.context)

    def call(self, name: str, *arguments: object) -> None:
        if result := getattr(self.library, name)(*arguments):
            raise OSError(f"{name} failed with error {result}")

    def device_name(self) -> str:
        name = ctypes.create_string_buffer(256)
        self.call("cuDeviceGetName", name, len(name), 0)
        return name.value.decode()

    def copy_bandwidth(self, size: int) -> float:
        """The bytes read plus the bytes written in a second."""
        source, target, copies = ctypes.c_uint64(), ctypes.c_uint64(), 10
        for address in source, target:
            self.call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(size))
        self.call("cuMemsetD8Async", source, 0x5A, ctypes.c_size_t(size), None)
        times = []
        for _ in range(9):
            start = time.perf_counter()
            for _ in range(copies):
                self.call("cuMemcpyDtoDAsync_v2", target, source, ctypes.c_size_t(size), None)
            self.call("cuCtxSynchronize")
            times.append(time.perf_counter() - start)
        for address in source, target:
            self.call("cuMemFree_v2", address)
        return 2 * size * copies / statistics.median(times)


class Process:
    """One system on some workloads. All that it prints goes to its log."""

    def __init__(
        self, options: argparse.Namespace, system: str, workloads: dict[str, Workload]
    ) -> None:
        self.system, self.names = system, list(workloads)
        self.log: Path = options.logs / f"{system}-{self.names[0]}.log"
        device = "cpu" if options.rehearse and system != "frit" else "cuda"
        seconds = 0.01 if options.rehearse else 0.4
        words = command(system, workloads, f"--device={device}", f"--seconds={seconds}", "--wait")
        with self.log.open("w") as output:
            self.child = subprocess.Popen(
                [sys.executable, *words],
                env=os.environ | SETTINGS | {"FRIT_CACHE": "0"},
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
            )

    def lines(self) -> list[str]:
        return self.log.read_text(errors="replace").splitlines()

    def await_compiles(self, deadline: float) -> None:
        while self.child.poll() is None and READY not in self.lines():
            if time.monotonic() > deadline:
                self.child.kill()
            time.sleep(0.1)

    def measure(self, deadline: float) -> dict[str, Record]:
        try:
            self.child.communicate(b"\n", timeout=deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            self.child.kill()
            self.child.wait()
        records = [json.loads(line) for line in self.lines() if line.startswith('{"name"')]
        by_name = {record["name"]: record for record in records}
        for name in self.names:
            if name not in by_name:
                print(f"{name}, {self.system}: FAILED, or ran out of time ({self.log})")
        return by_name


def start(
    options: argparse.Namespace, system: str, workloads: dict[str, Workload]
) -> list[Process]:
    if not importlib.util.find_spec(system.partition(".")[0]):
        print(f"{system} is not installed")
        return []
    its = {
        name: each for name, each in workloads.items() if system == "frit" or can_run(system, each)
    }
    # Its compiles are so slow that each needs a core.
    shares = [{name: its[name]} for name in its] if system == "torch.compile" else [its]
    return [Process(options, system, share) for share in shares if share]


def measure(
    options: argparse.Namespace, workloads: dict[str, Workload]
) -> dict[str, dict[str, Record]]:
    """By workload, and then by system."""
    began, processes = time.monotonic(), []
    systems = ["frit", *options.peers]
    for is_alone in False, True:
        for system in systems:
            if (system == COMPILES_ALONE) == is_alone:
                processes += start(options, system, workloads)
        for process in processes:
            process.await_compiles(began + SHARE_FOR_COMPILING * options.seconds)
    print(f"Compiling took {time.monotonic() - began:.0f} s.")
    records: dict[str, dict[str, Record]] = {name: {} for name in workloads}
    for process in processes:
        for name, record in process.measure(began + options.seconds).items():
            records[name][process.system] = record
    return records


def trains_alike(name: str, records: dict[str, Record]) -> bool:
    ours = step_losses(records["frit"])
    others = {system: step_losses(record) for system, record in records.items()}
    differing = {system: losses for system, losses in others.items() if not agree(ours, losses)}
    for system, losses in differing.items():
        print(f"{name}: THE LOSSES DIFFER\n{ours} (frit)\n{losses} ({system})")
    return not differing


def step_row(
    name: str, workload: Workload, records: dict[str, Record], bandwidth: float
) -> dict[str, str]:
    steps = {system: record["step"] for system, record in records.items()}
    row = {"workload": name}
    row |= {
        system: duration(steps[system]) if system in steps else "" for system in ["frit", *PEERS]
    }
    fastest = min((steps[peer] for peer in PEERS if peer in steps), default=math.nan)
    speed_up = fastest / steps["frit"]
    row["speed-up"] = "" if math.isnan(speed_up) else f"{speed_up:.2f}x"
    if least_bytes(workload):
        reached, target = least_bytes(workload) / steps["frit"] / bandwidth, CHAIN_SHARE
        row["target"] = f"{target:.0%} of copy; has {reached:.0%}"
    else:
        reached, target = speed_up, SPEED_UPS.get(name, math.nan)
        row["target"] = "" if math.isnan(target) else f"{target}x"
    row["reached"] = "yes" if reached >= target else "MISSED" if reached < target else ""
    return row | {"frit's first call": duration(records["frit"]["first_call"])}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--logs", type=Path, required=True, help="gets each process's output")
    parser.add_argument("--workloads", nargs="+", choices=list(WORKLOADS), default=list(WORKLOADS))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--seconds", type=float, default=600, help="for everything")
    parser.add_argument("--rehearse", action="store_true", help="small shapes, peers on the CPU")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    workloads = REHEARSED if options.rehearse else {n: WORKLOADS[n] for n in options.workloads}
    try:
        driver = Driver()
        bandwidth = driver.copy_bandwidth(2**20 if options.rehearse else 2**29)
    except OSError as error:
        sys.exit(f"No GPU can be used: {error}")
    print(f"{driver.device_name()}: a copy moves {bandwidth / 1e9:.0f} GB/s, read plus written.")
    timed = {name: each for name, each in measure(options, workloads).items() if "frit" in each}
    alike = [trains_alike(name, records) for name, records in timed.items()]
    if timed:
        print_table(
            "Median step, called from Python. On a GPU, PyTorch replays a CUDA graph.",
            [step_row(name, workloads[name], each, bandwidth) for name, each in timed.items()],
        )
    sys.exit(len(timed) < len(workloads) or not all(alike))


if __name__ == "__main__":
    main()
