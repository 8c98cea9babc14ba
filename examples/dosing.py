"""Fits a model of a drug, taken twice a day, to noisy blood levels. All the starts are one vmap."""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
import report

import frit

DOSE, INTERVAL, NOISE, STARTS = 100.0, 12.0, 0.1, 128
TRUTH = {"absorption": 0.9, "capacity": 14.0, "saturation": 3.0, "volume": 20.0}


def field(u: Any, t: frit.Array, p: Any) -> Any:
    """The gut empties into the blood, and an enzyme that saturates clears that."""
    absorbed = p["absorption"] * u["gut"]
    cleared = p["capacity"] * u["level"] / (p["saturation"] + u["level"])
    return {"gut": -absorbed, "level": (absorbed - cleared) / p["volume"]}


def levels(p: Any, hours: Any) -> Any:
    dose = frit.ode.Event(
        lambda u, t, p: frit.sin(np.pi * t / INTERVAL), lambda u, t, p: u | {"gut": u["gut"] + DOSE}
    )
    first = {"gut": DOSE, "level": 0.0}
    return frit.ode.solve(field, first, hours, p, events=dose, max_steps=400)["level"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, default=Path("dosing.svg"))
    options = parser.parse_args()

    generator = np.random.default_rng(0)
    hours = np.linspace(0, 70, 71)
    measured = np.asarray(levels(TRUTH, hours)) + NOISE * generator.normal(size=hours.shape)

    def loss(logs: Any) -> Any:
        return frit.mean((levels(frit.tree.map(frit.exp, logs), hours) - measured) ** 2)

    @frit.compile
    def search(starts: Any) -> Any:
        found = frit.vmap(lambda logs: frit.optim.minimize(loss, logs, max_steps=100))(starts)
        losses = frit.vmap(lambda logs, is_found: frit.cond(is_found, loss, lambda _: np.inf, logs))
        return found.x, losses(found.x, found.success)

    starts = {name: generator.uniform(-1, 2.5, STARTS) for name in TRUTH}
    began = time.perf_counter()
    ends, losses = search(starts)
    print(
        f"{STARTS} fits in {time.perf_counter() - began:.1f} s, {search.stats().compiles} compile"
    )
    best = {name: frit.exp(logs[losses.argmin()]) for name, logs in ends.items()}
    print(f"{(losses < 1.001 * losses.min()).sum()} reached the least loss, with")
    for name, value in best.items():
        print(f"  {name} {value:.2f}, and truly {TRUTH[name]}")

    fine = np.linspace(0, 70, 701)
    exact, fitted = (np.asarray(levels(p, fine)) for p in (TRUTH, best))
    print(f"largest error {abs(fitted - exact).max():.3f} mg/l")
    report.save_band(
        options.plot, "Blood levels", (hours, measured), fine, exact, fitted, 2 * NOISE
    )


if __name__ == "__main__":
    main()
