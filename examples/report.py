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


def save(path: Path, figure: Figure) -> None:
    figure.gca().grid(alpha=0.3)
    figure.gca().legend()
    figure.savefig(path, format=path.suffix[1:] or "svg")
    print(f"saved {path}")


def save_curves(
    path: Path, title: str, curves: Mapping[str, Iterable[tuple[Any, Any]]], **settings: str
) -> None:
    """Plots curves through (x, y) points. Each is drawn thinner than the one before."""
    figure = Figure(layout="constrained")
    axes = figure.add_subplot(title=title, **settings)
    for i, (name, points) in enumerate(curves.items()):
        xs, ys = zip(*((float(x), float(y)) for x, y in points), strict=True)
        axes.plot(xs, ys, label=name, linewidth=3 / 2**i)
    save(path, figure)


def save_band(
    path: Path, title: str, data: tuple[Any, Any], x: Any, exact: Any, mean: Any, margin: Any
) -> None:
    """Plots the data, the curve that they came from, and a prediction with its margin."""
    figure = Figure(layout="constrained")
    axes = figure.add_subplot(title=title)
    axes.plot(*data, ".", color="gray", markersize=3, label="data")
    axes.plot(x, exact, label="exact", linewidth=3)
    (line,) = axes.plot(x, mean, label="predicted")
    axes.fill_between(x, mean - margin, mean + margin, color=line.get_color(), alpha=0.2)
    save(path, figure)


def save_plot(path: Path, title: str, curves: dict[str, list[float]]) -> None:
    """Plots each epoch's losses, on a logarithmic scale."""
    points = {name: enumerate(losses, 1) for name, losses in curves.items()}
    save_curves(path, title, points, xlabel="epoch", yscale="log")
