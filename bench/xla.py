"""Times programs of JAX's libraries through `jax.jit`, on frit and on XLA's CPU platform."""

import argparse
import os
import statistics
import sys
import time
from contextlib import ExitStack
from typing import Any

from runners import Record, take_turns
from systems import Runner
from tables import duration, print_table
from turns import play, start_player

NAMES = ["tiny", "mnist", "cnn", "transformer", "rk4", "tsit5", "nuts", "kvaerno5", "process"]
PLATFORMS = ["frit", "cpu"]


def start(name: str) -> tuple[Runner, Record]:
    """Tracing and lowering are JAX's work on either platform, and are timed apart."""
    import jax

    from jax_programs import PROGRAMS

    function, first = PROGRAMS[name]()
    state = jax.block_until_ready(jax.tree.map(lambda x: jax.numpy.array(x, copy=True), first))
    compiled = jax.jit(function, donate_argnums=0)
    began = time.perf_counter()
    compiled.lower(state)
    lowered = time.perf_counter()
    state, loss = compiled(state)
    record = {"loss": float(loss), "lowering": lowered - began}
    record["first"] = time.perf_counter() - lowered

    def step() -> None:
        nonlocal state, loss
        state, loss = compiled(state)

    def wait() -> Any:
        return loss.block_until_ready()

    return Runner(step, wait), record


def compare(name: str, seconds: float) -> list[Record]:
    with ExitStack() as stack:
        players = [
            stack.enter_context(
                start_player(
                    [sys.executable, __file__],
                    os.environ | {"JAX_PLATFORMS": platform, "FRIT_CACHE": "0"},
                    name,
                )
            )
            for platform in PLATFORMS
        ]
        play(players, seconds)
        return [player.record() for player in players]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run xla", description=__doc__)
    parser.add_argument("--programs", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--seconds", type=float, default=2, help="for each figure (2)")
    parser.add_argument("--turns", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.turns:
        take_turns(start)
        return
    rows, ratios = [], []
    for name in options.programs:
        ours, theirs = compare(name, options.seconds)
        ratios.append(theirs["step"] / ours["step"])
        rows.append(
            {
                "Program": name,
                "frit": duration(ours["step"]),
                "XLA": duration(theirs["step"]),
                "Speed-up": f"{ratios[-1]:.2f}",
                "Lowering": duration(theirs["lowering"]),
                "frit's first call": duration(ours["first"]),
                "XLA's first call": duration(theirs["first"]),
                "Share": f"{ours['first'] / theirs['first']:.2f}",
                "Loss differs by": f"{abs(ours['loss'] / theirs['loss'] - 1):.0e}",
            }
        )
    print_table(f"The geometric mean is {statistics.geometric_mean(ratios):.2f}", rows)


if __name__ == "__main__":
    main()
