"""Learns the rate of one of Robertson's three reactions, whose time scales span nine decades."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import network
import numpy as np
import report

import frit

TIMES = np.r_[0, np.logspace(-4, 5, 46)].astype(np.float32)
SCALES = np.array([1, 2e4, 1], np.float32)  # of the three species, so that each counts in the loss


def amounts(conversion: Callable[[frit.Array], frit.Array]) -> Any:
    """`conversion` gives the rate at which a unit of the second species turns into the first."""

    def field(u: frit.Array, t: frit.Array, _: None) -> frit.Array:
        made, back, lost = 0.04 * u[0], conversion(u) * u[1], 3e7 * u[1] ** 2
        return frit.stack([back - made, made - back - lost, lost])

    first = frit.asarray([1.0, 0.0, 0.0])
    return SCALES * frit.ode.solve(field, first, TIMES, method="rosenbrock", rtol=1e-4, atol=1e-8)


def learned(layers: network.Layers) -> Any:
    return amounts(lambda u: 5e3 * frit.nn.softplus(network.apply(layers, u, frit.tanh))[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, default=Path("stiff-neural-ode.svg"))
    options = parser.parse_args()

    true = amounts(lambda u: 1e4 * u[2])
    layers = network.new_layers(frit.random.key(0), [3, 16, 1])
    layers = network.fit(lambda w, _: frit.mean((learned(w) - true) ** 2), layers, 0.05, 1000)
    found = learned(layers)
    print(f"largest error {abs(found - true).max():.3f}")
    curves = {
        "true": zip(TIMES[1:], true[1:, 1], strict=True),
        "learned": zip(TIMES[1:], found[1:, 1], strict=True),
    }
    report.save_curves(options.plot, "The short-lived species", curves, xscale="log")


if __name__ == "__main__":
    main()
