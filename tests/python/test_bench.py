"""The benchmark's models train as JAX's do, at small and odd sizes."""

import dataclasses
import os
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))

import systems  # noqa: E402
from runners import command, first_steps, step_losses, training_runner  # noqa: E402
from turns import play, start_player  # noqa: E402
from workloads import WORKLOADS  # noqa: E402

SIZES = {
    "cnn": {"batch": 3, "length": 9, "widths": (2, 3, 5, 4)},
    "gpt": {"batch": 2, "length": 5, "widths": (7, 6), "heads": 2, "depth": 1},
}


@pytest.mark.parametrize("name", SIZES)
def test_the_first_losses_agree(name):
    workload = dataclasses.replace(WORKLOADS[name], **SIZES[name])
    ours, theirs = (
        step_losses(first_steps(training_runner(systems.load(system, "cpu"), workload)))
        for system in ("frit", "jax")
    )
    assert ours == pytest.approx(theirs, rel=1e-4)
    assert ours[-1] < 0.99 * ours[0]


def start_tiny(*options):
    words = [sys.executable, *command("frit", {"": WORKLOADS["tiny"]}, *options)]
    return start_player(words, dict(os.environ))


def test_players_take_every_turn_and_then_end():
    with start_tiny() as first, start_tiny() as second:
        play([first, second], 0.3)
    assert len(first.steps) == len(second.steps) == 3
    assert first.record()["totals"] == second.record()["totals"]
    assert first.child.returncode == second.child.returncode == 0


def test_a_player_that_fails_says_why():
    with pytest.raises(SystemExit, match="abacus"), start_tiny("--device=abacus"):
        pass
