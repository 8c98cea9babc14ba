"""Runs frit alone on one workload, at any size, and times, explains or profiles its step."""

import argparse
import functools

import models
from runners import first_steps, median_step, step_losses, training_runner
from systems.frit import Frit
from tables import duration
from workloads import WORKLOADS, Workload, add_size_options, least_flops, resized, starting_data


def print_time(system: Frit, workload: Workload, seconds: float) -> None:
    runner = training_runner(system, workload)
    record = first_steps(runner)
    step, losses = median_step(runner, seconds), step_losses(record)
    flops = 0 if workload.is_solve else least_flops(workload)
    print(
        f"step {duration(step)},",
        *[f"{flops / step / 1e9:.1f} GFLOP/s,"] if flops else [],
        f"start-up {duration(record['first_call'] - step)},",
        f"loss {losses[0]:.7g} then {losses[-1]:.7g}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run alone", description=__doc__)
    parser.add_argument("workload", choices=list(WORKLOADS))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seconds", type=float, default=1, help="how long to time for (1)")
    group = parser.add_argument_group("in place of timing")
    group.add_argument("--explain", action="store_true", help="the kernels and the memory")
    group.add_argument("--view", help="another view of the program, such as kernels or assembly")
    group.add_argument("--target", help="for those two, such as cuda:sm_90")
    group.add_argument("--profile", action="store_true", help="the time of each kernel")
    add_size_options(parser)
    options = parser.parse_args()
    system, workload = Frit(options.device), resized(options.workload, parser, options)
    explains = options.explain or (options.target and not options.view)
    if not (explains or options.view or options.profile):
        print_time(system, workload, options.seconds)
        return
    loss = functools.partial(models.loss, system, workload)
    step, state, inputs = system.compile_step(loss, *starting_data(workload))
    if explains:
        print(step.explain(state, *inputs, target=options.target))
    if options.view:
        print(step.explain(state, *inputs, target=options.target).view(options.view))
    if options.profile:
        print(step.profile(state, *inputs))


if __name__ == "__main__":
    main()
