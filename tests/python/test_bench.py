"""The benchmark's models train as JAX's do, at small and odd sizes."""

import dataclasses
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import frit

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))

import chart  # noqa: E402
import sweep  # noqa: E402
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


def test_the_sweep_times_each_point_on_two_builds():
    baseline = Path(frit.__file__).parents[1]
    options = ["--families=rows", "--match=softmax", "--seconds=0.003", "--must=0", "--all"]
    words = [sys.executable, "-B", sweep.__file__, f"--baseline={baseline}", *options]
    lines = subprocess.check_output(words, text=True).splitlines()
    rows = [line for line in lines if line.startswith("| rows: ")]
    assert len(rows) == sum("softmax" in name for name in sweep.all_points(["rows"], False)) > 1
    assert all(row.count("s |") == 2 for row in rows)


def test_the_chart_gives_speed_ups_and_times(tmp_path):
    chart.draw(tmp_path / "speed.svg", "Title", [chart.Bar("mlp", 2e-3, "jax", 5e-3)])
    texts = set(ElementTree.parse(tmp_path / "speed.svg").getroot().itertext())
    assert {"Title", "mlp", "2.5×", "frit 2 ms, JAX 5 ms"} <= texts
