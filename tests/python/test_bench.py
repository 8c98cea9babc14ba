"""The benchmark's models train as JAX's do, and its other jobs give NumPy's values, at small and
odd sizes."""

import dataclasses
import itertools
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import onnx.reference
import pytest
import scipy.integrate

import frit

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))

import call_jobs  # noqa: E402
import calls  # noqa: E402
import chart  # noqa: E402
import cores  # noqa: E402
import published  # noqa: E402
import sweep  # noqa: E402
import systems  # noqa: E402
from runners import command, first_steps, step_losses, training_runner  # noqa: E402
from turns import play, start_player  # noqa: E402
from workloads import WORKLOADS, uniform  # noqa: E402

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


def test_the_sweep_times_numpy_where_a_point_has_a_form_for_it():
    options = ["--families=order", "--match=of 8192x", "--seconds=0.003", "--must=0", "--all"]
    words = [sys.executable, "-B", sweep.__file__, f"--python={sys.executable}", "--peers=numpy"]
    lines = subprocess.check_output([*words, *options], text=True).splitlines()
    timed = {line.split()[2]: line.count("s |") for line in lines if line.startswith("| order: ")}
    assert timed == {"sort": 2, "argsort": 2, "cumsum": 2, "top": 1}


def test_the_chart_gives_speed_ups_and_times(tmp_path):
    chart.draw(tmp_path / "speed.svg", "Title", [chart.Bar("mlp", 2e-3, "jax", 5e-3)])
    texts = set(ElementTree.parse(tmp_path / "speed.svg").getroot().itertext())
    assert {"Title", "mlp", "2.5×", "frit 2 ms, JAX 5 ms"} <= texts


def result_of(job, system, size):
    runner = call_jobs.JOBS[job].start(system, size)
    runner.step()
    return np.asarray(runner.wait())


@pytest.mark.parametrize(
    ("job", "peer"), [("decode", "jax"), ("hmc", "jax"), ("eager, small", "numpy")]
)
def test_a_job_gives_its_peers_values(job, peer):
    np.testing.assert_allclose(result_of(job, "frit", 7), result_of(job, peer, 7), 1e-4, 1e-5)


@pytest.fixture(params=["frit", "numba"])
def system(request, monkeypatch):
    """numba's kernels run as plain Python, so that it need not be installed."""
    plain = SimpleNamespace(njit=lambda function, **_: function, prange=range)
    monkeypatch.setitem(sys.modules, "numba", plain)
    monkeypatch.setattr("systems.numba.BLOCK", 2)
    return request.param


def test_the_ensemble_solves_the_lorenz_system(system):
    def lorenz(t, u):
        return [10 * (u[1] - u[0]), u[0] * (28 - u[2]) - u[1], u[0] * u[1] - 8 / 3 * u[2]]

    starts = 1 + uniform(0, (5, 3), 0.5)
    ends = [scipy.integrate.solve_ivp(lorenz, (0, 1), u0, rtol=1e-8).y[:, -1] for u0 in starts]
    np.testing.assert_allclose(result_of("ensemble", system, 5), ends, 1e-4)


def test_nbody_gives_the_forces_between_pairs(system):
    x = uniform(0, (7, 3)).astype(float)
    forces = [sum((a - b) / np.hypot(np.linalg.norm(a - b), 0.1) ** 3 for b in x) for a in x]
    np.testing.assert_allclose(result_of("nbody", system, 7), forces, 1e-4, 1e-5)


def small_resnet():
    """Weights with timm's names."""
    random, weights = np.random.default_rng(0), {}

    def add(conv, norm, *shape):
        weights[f"{conv}.weight"] = random.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        for name in "weight", "bias", "running_mean", "running_var":
            weights[f"{norm}.{name}"] = random.uniform(0.5, 1, shape[0])

    add("conv1", "bn1", 2, 3, 7, 7)
    for stage, index in itertools.product(range(1, 5), range(2)):
        block, widens = f"layer{stage}.{index}", stage > 1 and not index
        add(f"{block}.conv1", f"{block}.bn1", stage + 1, stage + 1 - widens, 3, 3)
        add(f"{block}.conv2", f"{block}.bn2", stage + 1, stage + 1, 3, 3)
        if widens:
            add(f"{block}.downsample.0", f"{block}.downsample.1", stage + 1, stage, 1, 1)
    weights |= {"fc.weight": random.normal(size=(4, 5)), "fc.bias": random.normal(size=4)}
    return {name: x.astype(np.float32) for name, x in weights.items()}


def test_the_exported_resnet_runs_as_in_onnxs_reference(tmp_path, monkeypatch):
    model = published.resnet(small_resnet())
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, tmp_path / "resnet18.onnx")
    monkeypatch.setattr(call_jobs, "MODELS", tmp_path)
    inputs = {"image": uniform(0, (1, 3, 9, 9))}
    (logits,) = onnx.reference.ReferenceEvaluator(model).run(None, inputs)
    np.testing.assert_allclose(result_of("resnet18", "frit", 9), logits, 1e-4, 1e-5)


def test_values_that_are_wrong_or_out_of_place_are_noticed():
    x = uniform(0, (50, 3))
    assert calls.same_values(calls.sample(x), calls.sample(x * 1.0001))
    for wrong in x * 1.01, x[:, ::-1], x.reshape(3, 50), x * np.nan, x * np.inf:
        assert not calls.same_values(calls.sample(x), calls.sample(wrong))


def test_a_job_is_timed_beside_its_peer():
    options = ["--workloads=eager", "--size=5", "--rounds=1", "--seconds=0.003"]
    words = [sys.executable, "-B", calls.__file__, f"--python={sys.executable}", *options]
    lines = subprocess.check_output(words, text=True).splitlines()
    assert sum(line.startswith("| eager") and "numpy" in line for line in lines) == 3


def test_a_simulated_stage_lasts_as_long_as_its_slowest_thread():
    stages = np.array([[1, 5, 2, 0], [3, 3, 3, 4]])
    assert cores.makespan(stages, start=100, barrier=10) == 5 + 4 + 100 + 2 * 2 * 10
    assert cores.makespan(stages[:, :1], start=100, barrier=10) == 1 + 3


def test_a_large_team_is_simulated(monkeypatch):
    programs = Path(frit.__file__).parents[2] / "bench"
    if not (programs / "frit_tasks").exists():
        pytest.skip("the benchmarks are not built")
    monkeypatch.setenv("FRIT_BENCH", str(programs / "frit_bench"))
    words = [sys.executable, "-B", cores.__file__, "--workloads=mlp", "--threads=16", "--calls=2"]
    text = subprocess.check_output(words, text=True)
    header, _, row = ([x.strip() for x in line.split("|")] for line in text.splitlines()[-3:])
    assert "SIMULATED" in text and row[header.index("team of 16")] == "16"


def test_memory_is_judged_against_the_peers():
    result = calls.Result("resnet18", call_jobs.JOBS["resnet18"], 224, ["onnxruntime"])
    result.records["onnxruntime"] = [{"peak": 100e6}]
    for peak, reached in (90e6, "goal"), (120e6, "must"), (140e6, "MISSED"):
        result.records["frit"] = [{"peak": peak}]
        assert result.memory_row()["reached"] == reached
