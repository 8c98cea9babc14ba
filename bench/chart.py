"""Draws the speed-ups as an SVG. It has no background, and its colours suit light and dark."""

import math
from dataclasses import dataclass
from xml.sax.saxutils import escape

TEXT, BAR = "#787f87", "#2f81d8"
WIDTH, ROW, TOP, BOTTOM = 760, 28, 52, 30
LEFT, LONGEST = 64, 370  # where the bars start, and the length of the scale
PEER_NAMES = {"jax": "JAX", "torch": "PyTorch"}


@dataclass
class Bar:
    workload: str
    seconds: float
    peer: str  # the fastest
    peer_seconds: float

    @property
    def speed_up(self) -> float:
        return self.peer_seconds / self.seconds


def rounded(seconds: float) -> str:
    unit, scale = ("µs", 1e6) if seconds < 0.9995e-3 else ("ms", 1e3)
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def text(x: float, y: float, words: str, anchor: str = "start", weight: str = "normal") -> str:
    style = f'text-anchor="{anchor}" font-weight="{weight}"'
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def draw(title: str, bars: list[Bar]) -> str:
    bars = sorted(bars, key=lambda bar: -bar.speed_up)
    most = math.ceil(max(1, bars[0].speed_up))
    scale, floor = LONGEST / most, TOP + ROW * len(bars)
    ours, theirs = LEFT + LONGEST + 130, LEFT + LONGEST + 220
    parts = [
        text(0, 16, title, weight="bold"),
        text(ours, TOP - 8, "frit", "end", "bold"),
        text(theirs + 8, TOP - 8, "fastest peer", "middle", "bold"),
    ]
    for row, bar in enumerate(bars):
        y, length = TOP + ROW * row, scale * bar.speed_up
        parts += [
            text(LEFT - 10, y + 18, bar.workload, "end"),
            f'<rect x="{LEFT}" y="{y + 4}" width="{length:.1f}" height="{ROW - 8}" fill="{BAR}"/>',
            text(LEFT + max(length, scale) + 6, y + 18, f"{bar.speed_up:.1f}×", weight="bold"),
            text(ours, y + 18, rounded(bar.seconds), "end"),
            text(theirs - 8, y + 18, rounded(bar.peer_seconds), "end"),
            text(theirs, y + 18, PEER_NAMES.get(bar.peer, bar.peer)),
        ]
    parts += [
        f'<path d="M{LEFT + scale:.1f} {TOP}V{floor + 4}" stroke="{TEXT}" stroke-dasharray="3"/>',
        text(LEFT + scale, floor + 20, "1×", "middle"),
    ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" viewBox="0 0 {WIDTH} '
        f'{floor + BOTTOM}" role="img" font-family="sans-serif" font-size="14" fill="{TEXT}">'
    )
    return "\n".join([opening, f"<title>{escape(title)}</title>", *parts, "</svg>\n"])
