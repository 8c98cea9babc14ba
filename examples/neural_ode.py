"""Learns the field of a spiral from short stretches of it, through an adaptive solver."""

import argparse
from pathlib import Path
from typing import Any

import network
import numpy as np
import report

import frit

POINTS, STRETCH, BATCH, STEPS = 400, 16, 32, 4000
TIMES = np.linspace(0, 16, POINTS, dtype=np.float32)


def true_field(u: frit.Array, t: frit.Array, _: None) -> frit.Array:
    """It turns faster far from the centre."""
    return (1 + frit.sum(u * u)) * (u @ frit.asarray([[-0.07, 1.0], [-1.0, -0.07]]))


def learned_field(u: frit.Array, t: frit.Array, layers: network.Layers) -> frit.Array:
    return network.apply(layers, u, frit.tanh)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, default=Path("neural-ode.svg"))
    options = parser.parse_args()

    spiral = frit.ode.solve(true_field, frit.asarray([1.5, 0.0]), TIMES)

    def loss(layers: network.Layers, key: frit.Array) -> Any:
        starts = frit.random.randint(key, BATCH, 0, POINTS - STRETCH + 1)
        stretches = spiral[starts + frit.arange(STRETCH)[:, None]]
        predicted = frit.ode.solve(
            learned_field, stretches[0], TIMES[:STRETCH], layers, rtol=1e-4, atol=1e-6
        )
        return frit.mean((predicted - stretches) ** 2)

    layers = network.fit(loss, network.new_layers(frit.random.key(0), [2, 64, 2]), 0.02, STEPS)
    learned = frit.ode.solve(learned_field, spiral[0], TIMES, layers)
    print(f"largest error {abs(learned - spiral).max():.3f}, from the first point alone")
    report.save_curves(options.plot, "A neural ODE", {"true": spiral, "learned": learned})


if __name__ == "__main__":
    main()
