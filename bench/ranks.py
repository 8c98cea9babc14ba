"""Times a training step on one rank and on several, of one thread each, at a fixed total batch."""

import argparse
import dataclasses
import functools
import json
import os
import statistics
import sys
from typing import Any

import frit
import models
from frit import distributed
from runners import Record, agree, first_steps, read_record, sample, step_losses
from systems import BETA1, BETA2, EPSILON, RATE, Runner
from systems.frit import Frit
from tables import duration
from workloads import Workload, add_size_options, count, resized, starting_data

BATCHED = ["mlp", "tiny", "mnist", "wide", "cnn", "gpt"]
ROUNDS, SAMPLES = 3, 30


def time_this_rank(workload: Workload, device: str, seconds: float) -> Record:
    """A lone rank takes the plain step, with no collective."""
    rank, size = distributed.rank(), distributed.size()
    system, share = Frit(device), dataclasses.replace(workload, batch=workload.batch // size)
    loss = functools.partial(models.loss, system, share)
    optimizer = frit.optim.adam(RATE, BETA1, BETA2, EPSILON)

    @frit.compile(donate_argnums=0)
    def train(state: Any, *inputs: frit.Array) -> Any:
        total, parameters, moments = state
        value, gradients = frit.value_and_grad(loss)(parameters, *inputs)
        if size > 1:
            value, gradients = distributed.all_reduce((value, gradients), "mean")
        updates, moments = optimizer.update(gradients, moments)
        return total + value, frit.optim.apply_updates(parameters, updates), moments

    parameters, inputs = starting_data(workload)
    parameters = system.place(parameters)
    inputs = system.place([x.reshape(size, -1, *x.shape[1:])[rank] for x in inputs])
    total = frit.zeros((), dtype=workload.dtype, device=device)
    state = total, parameters, optimizer.init(parameters)

    def step() -> None:
        nonlocal state
        state = train(state, *inputs)

    runner = Runner(step, lambda: system.finished(state[0]))
    record = first_steps(runner)
    # All ranks must take the same number of steps, whatever their clocks say.
    steps = distributed.broadcast(1 + int(seconds / SAMPLES / sample(runner, 5)))
    record["step"] = statistics.median(sample(runner, int(steps)) for _ in range(SAMPLES))
    kernels = train.explain(state, *inputs).kernels
    record["bytes"] = sum(kernel.bytes for kernel in kernels if kernel.kind == "exchange")
    return record


def compare(ranks: int) -> None:
    """The two take turns, so that a drift in the machine's speed falls on both."""
    own = [sys.executable, __file__, *sys.argv[1:], "--as-rank"]
    commands = [own, ["mpirun", "-n", str(ranks), *own]]
    environment = os.environ | {"FRIT_THREADS": "1"}
    rounds = [[read_record(words, environment) for words in commands] for _ in range(ROUNDS)]
    alone, together = rounds[0]
    if not agree(step_losses(alone), step_losses(together)):
        sys.exit(f"The losses differ: {step_losses(alone)} and {step_losses(together)}")
    one, many = (statistics.median(r["step"] for r in side) for side in zip(*rounds, strict=True))
    print(
        f"1 rank {duration(one)}, {ranks} ranks {duration(many)}: {one / many:.2f}x,",
        f"with a message of {together['bytes']} bytes",
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run ranks", description=__doc__)
    parser.add_argument("workload", nargs="?", choices=BATCHED, default="mlp")
    parser.add_argument("--ranks", type=count, default=2)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seconds", type=float, default=1, help="for each turn (1)")
    parser.add_argument(
        "--as-rank", action="store_true", help="be one rank of your own mpirun, and print JSON"
    )
    add_size_options(parser)
    options = parser.parse_args()
    workload = resized(options.workload, parser, options)
    if options.as_rank:
        distributed.init()
    ranks = distributed.size() if options.as_rank else options.ranks
    if workload.batch % ranks:
        parser.error(f"{ranks} ranks cannot share a batch of {workload.batch} evenly")
    if not options.as_rank:
        compare(ranks)
        return
    record = time_this_rank(workload, options.device, options.seconds)
    if distributed.rank() == 0:
        print(json.dumps(record))


if __name__ == "__main__":
    main()
