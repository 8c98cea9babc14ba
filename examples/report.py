"""The plots of the Python examples, and a type for their command lines."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

matplotlib.rcParams["svg.fonttype"] = "none"  # text stays text, not outlines


def positive(text: str) -> int:
    """The type of a command-line option that counts epochs or steps."""
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def save_curves(
    path: Path, title: str, curves: Mapping[str, Iterable[tuple[Any, Any]]], **settings: str
) -> None:
    """Plots curves through (x, y) points. Each is drawn thinner than the one before."""
    figure = Figure(layout="constrained")
    axes = figure.add_subplot(title=title, **settings)
    for i, (name, points) in enumerate(curves.items()):
        xs, ys = zip(*((float(x), float(y)) for x, y in points), strict=True)
        axes.plot(xs, ys, label=name, linewidth=3 / 2**i)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, format=path.suffix[1:] or "svg")
    print(f"saved {path}")


def save_plot(path: Path, title: str, curves: dict[str, list[float]]) -> None:
    """Plots each epoch's losses, on a logarithmic scale."""
    points = {name: enumerate(losses, 1) for name, losses in curves.items()}
    save_curves(path, title, points, xlabel="epoch", yscale="log")
