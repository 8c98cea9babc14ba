"""A progress bar and plots, so that the Python examples need nothing but frit."""

import math
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

BAR_WIDTH = 30
LEFT, RIGHT, TOP, BOTTOM = 70, 610, 40, 350  # of the plot's frame, in pixels
COLORS = ("#1f6fb2", "#d9730d", "#999")


def positive(text: str) -> int:
    """The type of a command-line option that counts epochs or steps."""
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def show_progress(epoch: int, epochs: int, note: str) -> None:
    """Redraws the bar on a terminal. Elsewhere it prints about ten lines in all."""
    filled = BAR_WIDTH * epoch // epochs
    line = f"[{'#' * filled:<{BAR_WIDTH}}] {epoch}/{epochs}  {note}"
    if sys.stdout.isatty():
        print(f"\r{line}", end="\n" if epoch == epochs else "", flush=True)
    elif epoch == epochs or epoch % max(epochs // 10, 1) == 0:
        print(line, flush=True)


def _text(x: float, y: float, words: str, anchor: str = "middle", color: str = "black") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{color}">{words}</text>'


def _line(points: list[tuple[float, float]], color: str, width: int) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{color}" stroke-width="{width}"/>'


def _save(path: Path, parts: list[str]) -> None:
    path.write_text(
        '<svg xmlns="http://www.w3.org/2000/svg" width="640" height="400" font-family="sans-serif"'
        f' font-size="13"><rect width="640" height="400" fill="white"/>{"".join(parts)}</svg>\n'
    )
    print(f"saved {path}")


def _round_ticks(low: float, high: float) -> list[float]:
    """Round numbers from just under `low` to just over `high`."""
    digits = (1,) if high > 100 * low else (1, 2, 5) if high > 5 * low else range(1, 10)
    decades = range(math.floor(math.log10(low)) - 1, math.floor(math.log10(high)) + 2)
    ticks = [digit * 10.0**decade for decade in decades for digit in digits]
    first, last = max(t for t in ticks if t < low), min(t for t in ticks if t > high)
    return [tick for tick in ticks if first <= tick <= last]


def save_plot(path: Path, title: str, curves: dict[str, list[float]]) -> None:
    """Writes an SVG of each epoch's losses, on a logarithmic scale."""
    epochs = max(map(len, curves.values()))
    ticks = _round_ticks(min(map(min, curves.values())), max(map(max, curves.values())))

    def place(epoch: int, loss: float) -> tuple[float, float]:
        height = math.log(loss / ticks[0]) / math.log(ticks[-1] / ticks[0])
        return LEFT + (RIGHT - LEFT) * epoch / epochs, BOTTOM - (BOTTOM - TOP) * height

    middle = (LEFT + RIGHT) / 2
    parts = [_text(middle, TOP - 16, title), _text(middle, BOTTOM + 40, "epoch")]
    for tick in ticks:
        left, right = place(0, tick), place(epochs, tick)
        parts += [_line([left, right], "#ddd", 1), _text(LEFT - 8, left[1] + 4, f"{tick:g}", "end")]
    for epoch in range(0, epochs + 1, max(epochs // 10, 1)):
        parts.append(_text(place(epoch, ticks[0])[0], BOTTOM + 20, str(epoch)))
    for i, ((name, losses), color) in enumerate(zip(curves.items(), COLORS, strict=False)):
        parts.append(_line([place(*point) for point in enumerate(losses, 1)], color, 2))
        parts.append(_text(RIGHT - 8, TOP + 20 + 18 * i, name, "end", color))
    _save(path, parts)


def _even_ticks(values: list[float]) -> list[float]:
    """Evenly spaced round numbers that span the values."""
    least = (max(values) - min(values)) / 8
    step = min(s for s in _round_ticks(least / 3, least * 3) if s >= least)
    first, last = math.floor(min(values) / step), math.ceil(max(values) / step)
    return [i * step for i in range(first, last + 1)]


def save_curves(path: Path, title: str, curves: dict[str, Iterable[tuple[Any, Any]]]) -> None:
    """Writes an SVG of curves through (x, y) points. Each is drawn thinner than the one before."""
    lines = {name: [(float(x), float(y)) for x, y in points] for name, points in curves.items()}
    xs, ys = (_even_ticks([p[axis] for line in lines.values() for p in line]) for axis in (0, 1))

    def place(x: float, y: float) -> tuple[float, float]:
        across, up = (x - xs[0]) / (xs[-1] - xs[0]), (y - ys[0]) / (ys[-1] - ys[0])
        return LEFT + (RIGHT - LEFT) * across, BOTTOM - (BOTTOM - TOP) * up

    parts = [_text((LEFT + RIGHT) / 2, TOP - 16, title)]
    for x in xs:
        foot, head = place(x, ys[0]), place(x, ys[-1])
        parts += [_line([foot, head], "#ddd", 1), _text(foot[0], BOTTOM + 20, f"{x:g}")]
    for y in ys:
        left, right = place(xs[0], y), place(xs[-1], y)
        parts += [_line([left, right], "#ddd", 1), _text(LEFT - 8, left[1] + 4, f"{y:g}", "end")]
    for i, ((name, line), color) in enumerate(zip(lines.items(), COLORS, strict=False)):
        parts.append(_line([place(*point) for point in line], color, 4 >> i))
        parts.append(_text(LEFT + 150 * i, BOTTOM + 42, name, "start", color))
    _save(path, parts)
