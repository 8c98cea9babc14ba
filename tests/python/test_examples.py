"""The Python examples learn, compile each step once, and save a plot."""

import gzip
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def run(name: str, folder: Path, *arguments: Path, curve: str = "validation") -> str:
    command = [sys.executable, "-B", EXAMPLES / name, *arguments]
    output = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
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
        ("gru.py", "predicted", 0.2),
        ("pinn.py", "learned", 0.01),
    ],
)
def test_the_error_ends_small(tmp_path: Path, name: str, curve: str, bound: float) -> None:
    (error,) = re.findall(r"error ([\d.]+)", run(name, tmp_path, curve=curve))
    assert float(error) < bound


def test_fashion_mnist_on_images_whose_label_is_a_bright_row(tmp_path: Path) -> None:
    labels = np.arange(1000, dtype=np.uint8) % 10
    images = np.random.default_rng(0).integers(0, 99, (1000, 28, 28), np.uint8)
    images[np.arange(1000), labels] = 255
    for part in ("train", "t10k"):
        for name, x in (("images-idx3", images), ("labels-idx1", labels)):
            header = bytes([0, 0, 8, x.ndim]) + np.array(x.shape, ">u4").tobytes()
            (tmp_path / f"{part}-{name}-ubyte.gz").write_bytes(
                gzip.compress(header + x.tobytes(), 1)
            )
    assert "test accuracy 1.00" in run("fashion_mnist.py", tmp_path, tmp_path)
