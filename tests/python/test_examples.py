"""The Python examples learn, compile each step once, and save a plot."""

import gzip
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import jobs
import numpy as np
import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def output_of(name: str, folder: Path, *arguments: Path | str) -> str:
    command = [sys.executable, "-B", EXAMPLES / name, *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout


def run(name: str, folder: Path, *arguments: Path | str, curve: str = "validation") -> str:
    output = output_of(name, folder, *arguments)
    (plot,) = folder.glob("*.svg")
    assert curve in ElementTree.parse(plot).getroot().itertext()
    assert ("with 2 compiles" if curve == "validation" else ", 1 compile\n") in output
    return output


def test_regression(tmp_path: Path) -> None:
    assert re.search(r"final loss [\d.]+e-0[4-9]", run("regression.py", tmp_path))


@pytest.mark.parametrize(
    ("name", "curve", "bound"),
    [
        ("neural_ode.py", "learned", 0.25),
        ("stiff_neural_ode.py", "learned", 0.08),
        ("dosing.py", "predicted", 0.1),
        ("gaussian_process.py", "predicted", 0.06),
        ("gru.py", "predicted", 0.2),
        ("pinn.py", "learned", 0.01),
    ],
)
def test_the_error_ends_small(tmp_path: Path, name: str, curve: str, bound: float) -> None:
    (error,) = re.findall(r"error ([\d.]+)", run(name, tmp_path, curve=curve))
    assert float(error) < bound


@pytest.fixture
def bright_rows(tmp_path: Path) -> Path:
    """A folder like Fashion-MNIST's, of images whose label is a bright row."""
    labels = np.arange(1000, dtype=np.uint8) % 10
    images = np.random.default_rng(0).integers(0, 99, (1000, 28, 28), np.uint8)
    images[np.arange(1000), labels] = 255
    for part in ("train", "t10k"):
        for name, x in (("images-idx3", images), ("labels-idx1", labels)):
            header = bytes([0, 0, 8, x.ndim]) + np.array(x.shape, ">u4").tobytes()
            (tmp_path / f"{part}-{name}-ubyte.gz").write_bytes(
                gzip.compress(header + x.tobytes(), 1)
            )
    return tmp_path


@pytest.mark.parametrize("command", ["fashion_mnist.py", "cnn.py --epochs=3"])
def test_fashion_mnist(bright_rows: Path, command: str) -> None:
    name, *options = command.split()
    assert "test accuracy 1.00" in run(name, bright_rows, bright_rows, *options)


def test_fashion_mnist_learns_the_same_on_three_ranks(bright_rows: Path) -> None:
    alone = output_of("fashion_mnist_ranks.py", bright_rows, bright_rows)
    job = jobs.run(3, EXAMPLES / "fashion_mnist_ranks.py", bright_rows, cwd=bright_rows)
    assert re.search(r"test accuracy 1.00 .* ranks: 3", job.stdout), job.stderr
    losses = [np.float64(re.findall(r"loss ([\d.]+)", text)) for text in (alone, job.stdout)]
    np.testing.assert_allclose(*losses, atol=2e-3)


def test_the_transformer_continues_a_text_that_needs_context(tmp_path: Path) -> None:
    text = "aabbcé" * 50
    (tmp_path / "text").write_text(text, "utf-8")
    output = output_of("transformer.py", tmp_path, "text", "--steps=50", "--length=20")
    assert output.endswith(f", 1 compile\n\n{text[: 64 + 20]}\n")


def test_c_programs_classify_and_train_with_exported_libraries(bright_rows: Path) -> None:
    output_of("export/export.py", bright_rows, bright_rows, "--epochs=5")
    subprocess.run(["gunzip", *bright_rows.glob("*.gz")], check=True)
    for program, library in ("classify", "./classifier.so"), ("train", "./trainer.so"):
        source = EXAMPLES / "export" / f"{program}.c"
        flags = ["-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-I."]
        subprocess.run(["cc", *flags, source, library, "-o", program], cwd=bright_rows, check=True)
        output = subprocess.check_output([f"./{program}"], cwd=bright_rows, text=True)
        assert output.endswith("test accuracy 1.0000\n")
