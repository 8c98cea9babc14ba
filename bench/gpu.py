"""Times frit on a GPU beside the peers that this Python has, against the targets for a GPU.

Start it with scripts/gpu-check. Whatever fails or runs out of time is reported and left out. The
status is a failure only if frit fails, or if its losses differ from a peer's.
"""

import argparse
import ctypes
import importlib.util
import json
import math
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from compare import HERE, LOSS_TOLERANCE, Record, duration, print_table, step_losses

WORKLOADS = ["mlp", "tiny", "chain", "wide", "mnist"]
PEERS = ["jax", "torch", "torch.compile"]  # the slowest to start comes last
SPEED_UPS = {"mlp": 2.0, "tiny": 2.0, "wide": 1.0}  # over the fastest peer
CHAIN_SHARE = 0.85  # of copy bandwidth
MOST_SECONDS = 75  # for one process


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


class Session:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.deadline = time.monotonic() + options.seconds
        self.records: dict[str, dict[str, Record]] = {name: {} for name in WORKLOADS}
        self.passed = True

    def run(self, workload: str, system: str, command: list[str], **variables: str) -> None:
        """Keeps the record that the command prints last, and logs all that it prints."""
        left = min(self.deadline - time.monotonic(), MOST_SECONDS)
        if left < 5:
            print(f"{workload}, {system}: no time is left")
            return
        log = self.options.logs / f"{workload}-{system}.log"
        try:
            with log.open("w") as output:
                subprocess.run(
                    command,
                    env=os.environ | variables,
                    stdout=output,
                    stderr=output,
                    timeout=left,
                    check=True,
                )
            lines = [line for line in log.read_text().splitlines() if line.startswith('{"')]
            record = self.records[workload][system] = json.loads(lines[-1])
            print(f"{workload}, {system}: {duration(record['step'])}")
        except (OSError, LookupError, ValueError, subprocess.SubprocessError) as error:
            last_words = log.read_text(errors="replace").strip().rpartition("\n")[2][:240]
            print(f"{workload}, {system}: FAILED, {type(error).__name__}; {last_words} ({log})")

    def run_frit(self, workload: str) -> None:
        command = [str(self.options.build / "bench" / "frit_bench"), workload, "--device", "cuda"]
        command += ["--json", "--report", "--seconds", self.timed_seconds()]
        if self.options.rehearse:
            command += ["--batch", "4096" if workload == "chain" else "8"]
            command += ["--widths", "32,16,10"] if workload in ("wide", "mnist") else []
        self.run(workload, "frit", command)
        self.passed &= "frit" in self.records[workload]

    def run_peer(self, workload: str, peer: str) -> None:
        """JAX is held to float32, which frit and PyTorch keep by default."""
        records, device = self.records[workload], "cpu" if self.options.rehearse else "cuda"
        shape = json.dumps(records["frit"]["workload"])
        self.run(
            workload,
            peer,
            [sys.executable, str(HERE / "runners.py"), peer, shape, self.timed_seconds(), device],
            JAX_PLATFORMS=device,
            JAX_DEFAULT_MATMUL_PRECISION="highest",
            XLA_PYTHON_CLIENT_PREALLOCATE="false",
        )
        if peer in records:
            ours, theirs = step_losses(records["frit"]), step_losses(records[peer])
            pairs = zip(ours, theirs, strict=True)
            if not all(math.isclose(a, b, rel_tol=LOSS_TOLERANCE) for a, b in pairs):
                print(f"{workload}, {peer}: THE LOSSES DIFFER\n{ours}\n{theirs}")
                self.passed = False

    def timed_seconds(self) -> str:
        return "0.01" if self.options.rehearse else "1"


def step_row(workload: str, records: dict[str, Record], bandwidth: float) -> dict[str, str]:
    steps = {system: record["step"] for system, record in records.items()}
    row = {"workload": workload}
    row |= {
        system: duration(steps[system]) if system in steps else "" for system in ["frit", *PEERS]
    }
    fastest = min((steps[peer] for peer in PEERS if peer in steps), default=math.nan)
    speed_up = fastest / steps["frit"]
    row["speed-up"] = "" if math.isnan(speed_up) else f"{speed_up:.2f}x"
    if workload == "chain":
        reached, target = records["frit"]["bytes"] / steps["frit"] / bandwidth, CHAIN_SHARE
        row["target"] = f"{target:.0%} of copy; has {reached:.0%}"
    else:
        reached, target = speed_up, SPEED_UPS.get(workload, math.nan)
        row["target"] = "" if math.isnan(target) else f"{target}x"
    row["reached"] = "yes" if reached >= target else "MISSED" if reached < target else ""
    return row | {"frit's first call": duration(records["frit"]["first_call"])}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--build", type=Path, required=True, help="has bench/frit_bench")
    parser.add_argument("--logs", type=Path, required=True, help="gets each process's output")
    parser.add_argument("--seconds", type=float, default=600, help="for everything")
    parser.add_argument("--rehearse", action="store_true", help="small shapes, peers on the CPU")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    session = Session(options)
    try:
        driver = Driver()
        bandwidth = driver.copy_bandwidth(2**20 if options.rehearse else 2**29)
    except OSError as error:
        sys.exit(f"No GPU can be used: {error}")
    print(f"{driver.device_name()}: a copy moves {bandwidth / 1e9:.0f} GB/s, read plus written.")
    for workload in WORKLOADS:
        session.run_frit(workload)
    timed = {name: records for name, records in session.records.items() if records}
    for peer in PEERS:
        if not importlib.util.find_spec(peer.partition(".")[0]):
            print(f"{peer} is not installed")
            continue
        for workload in timed:
            session.run_peer(workload, peer)
    if timed:
        print_table(
            "Median step. frit is called from C. On a GPU, PyTorch replays a CUDA graph.",
            [step_row(name, records, bandwidth) for name, records in timed.items()],
        )
    sys.exit(0 if session.passed else 1)


if __name__ == "__main__":
    main()
