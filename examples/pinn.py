"""Solves u'' + 2 d u' + w^2 u = 0, u(0) = 1, u'(0) = 0, with a network that sees only the equation.

The loss holds a second derivative of the network, so its gradient is a third.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import network
import numpy as np
import report

import frit

DAMPING, FREQUENCY, END, BATCH, STEPS = 0.3, 2.0, 8.0, 128, 10_000

Curve = Callable[[frit.Array], frit.Array]


def position(layers: network.Layers) -> Curve:
    return lambda t: network.apply(layers, t[:, None] - END / 2, frit.sin)[:, 0]


def derivative(u: Curve) -> Curve:
    """Each value depends on its own time alone, so the gradient of the sum has every slope."""
    return frit.grad(lambda t: frit.sum(u(t)))


def loss(layers: network.Layers, key: frit.Array) -> frit.Array:
    u = position(layers)
    speed = derivative(u)
    t, start = frit.random.uniform(key, BATCH, maxval=END), frit.zeros(1)
    residual = derivative(speed)(t) + 2 * DAMPING * speed(t) + FREQUENCY**2 * u(t)
    return frit.mean(residual**2) + frit.sum((u(start) - 1) ** 2 + speed(start) ** 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, default=Path("pinn.svg"))
    options = parser.parse_args()

    layers = network.fit(loss, network.new_layers(frit.random.key(0), [1, 32, 32, 1]), 3e-3, STEPS)
    t, w = np.linspace(0, END, 200), np.sqrt(FREQUENCY**2 - DAMPING**2)
    exact = np.exp(-DAMPING * t) * (np.cos(w * t) + DAMPING / w * np.sin(w * t))
    learned = position(layers)(frit.asarray(t))
    print(f"largest error {abs(learned - exact).max():.4f}")
    report.save_curves(
        options.plot,
        "A physics-informed network for a damped oscillator",
        {"exact": zip(t, exact, strict=True), "learned": zip(t, learned, strict=True)},
    )


if __name__ == "__main__":
    main()
