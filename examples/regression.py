"""Fits v1^2 + 2 v2 - v3 v4 on 10,000 uniform points with a 4-100-100-100-1 network."""

import argparse
import time
from pathlib import Path

import network
import numpy as np
import report
from tqdm import trange

import frit

POINTS, VALIDATION_POINTS, BATCH, EPOCHS = 10_000, 2_000, 1_000, 100


def make_data(key: frit.Array, count: int) -> tuple[frit.Array, frit.Array]:
    v = frit.random.uniform(key, (count, 4))
    return v, (v[:, 0] ** 2 + 2 * v[:, 1] - v[:, 2] * v[:, 3])[:, None]


def loss(layers: network.Layers, points: frit.Array, targets: frit.Array) -> frit.Array:
    return frit.mean((network.apply(layers, points) - targets) ** 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, default=Path("regression-loss.svg"))
    options = parser.parse_args()

    keys = frit.random.split(frit.random.key(0), 3)
    training, validation = make_data(keys[0], POINTS), make_data(keys[1], VALIDATION_POINTS)
    layers = network.new_layers(keys[2], [4, 100, 100, 100, 1])
    optimizer = frit.optim.adam(1e-3)
    state = optimizer.init(layers)
    train, validate = network.training_step(loss, optimizer), network.validation_step(loss)

    shuffler = np.random.default_rng(0)
    curves: dict[str, list[float]] = {"training": [], "validation": []}
    start = time.perf_counter()
    for _ in (progress := trange(EPOCHS, unit="epoch")):
        total, batches = frit.zeros(()), shuffler.permutation(POINTS).reshape(-1, BATCH)
        for rows in batches:
            layers, state, total = train(layers, state, total, training, rows)
        curves["training"].append(total.item() / len(batches))

        total, batches = frit.zeros(1), np.arange(VALIDATION_POINTS).reshape(-1, BATCH)
        for rows in batches:
            total = validate(layers, total, validation, rows)
        curves["validation"].append(total.item() / len(batches))
        progress.set_postfix_str(f"validation loss {curves['validation'][-1]:.2e}", refresh=False)

    seconds = time.perf_counter() - start
    compiles = train.stats().compiles + validate.stats().compiles
    print(f"final loss {curves['validation'][-1]:.2e} in {seconds:.2f} s, with {compiles} compiles")
    report.save_plot(options.plot, "Regression: mean squared error", curves)


if __name__ == "__main__":
    main()
