"""Draws the speed-ups. The chart has no background, and its colours suit light and dark."""

from dataclasses import dataclass
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

TEXT, BAR = "#787f87", "#2f81d8"
PEER_NAMES = {"jax": "JAX", "jax.highest": "JAX", "torch": "PyTorch"}

# An SVG keeps its text as text, and the same figures give the same file.
matplotlib.rcParams.update(
    {"svg.fonttype": "none", "svg.hashsalt": "frit", "font.sans-serif": ["DejaVu Sans"]}
)


def rounded(seconds: float) -> str:
    unit, scale = ("µs", 1e6) if seconds < 0.9995e-3 else ("ms", 1e3)
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


@dataclass
class Bar:
    workload: str
    seconds: float
    peer: str  # the fastest
    peer_seconds: float

    @property
    def speed_up(self) -> float:
        return self.peer_seconds / self.seconds

    @property
    def times(self) -> str:
        peer = PEER_NAMES.get(self.peer, self.peer)
        return f"frit {rounded(self.seconds)}, {peer} {rounded(self.peer_seconds)}"


def draw(path: Path, title: str, bars: list[Bar]) -> None:
    bars = sorted(bars, key=lambda bar: bar.speed_up)
    figure = Figure((8, 0.8 + 0.3 * len(bars)), layout="constrained")
    axes = figure.add_subplot(frame_on=False)
    drawn = axes.barh([bar.workload for bar in bars], [bar.speed_up for bar in bars], color=BAR)
    axes.bar_label(drawn, fmt="{:.1f}×", padding=4, color=TEXT, weight="bold")
    axes.axvline(1, color=TEXT, linestyle="--", linewidth=1)
    axes.set_title(title, loc="left", color=TEXT, weight="bold")
    axes.set_xticks([1], ["1×"])
    axes.margins(x=0.12, y=0.02)
    right = axes.secondary_yaxis("right", frame_on=False)
    right.set_yticks(range(len(bars)), [bar.times for bar in bars])
    for each in axes, right:
        each.tick_params(length=0, labelcolor=TEXT)
    figure.savefig(path, format=path.suffix[1:] or "svg", transparent=True, metadata={"Date": None})
