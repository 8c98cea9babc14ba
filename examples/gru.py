"""Trains a GRU, written with scan, to predict a wave of unknown frequency from noisy samples."""

import argparse
from pathlib import Path

import network
import report

import frit

LENGTH, BATCH, HIDDEN, STEPS, NOISE = 80, 32, 32, 1500, 0.3

Weights = dict[str, network.Layers]


def waves(key: frit.Array, count: int) -> tuple[frit.Array, frit.Array]:
    """Noisy samples and the clean ones that follow them, of shape (time, wave, 1)."""
    keys = frit.random.split(key, 3)
    frequency = frit.random.uniform(keys[0], (count, 1), minval=0.1, maxval=0.5)
    phase = frit.random.uniform(keys[1], (count, 1), maxval=2 * frit.pi)
    clean = frit.sin(frit.arange(LENGTH + 1.0)[:, None, None] * frequency + phase)
    return clean[:-1] + NOISE * frit.random.normal(keys[2], (LENGTH, count, 1)), clean[1:]


def predict(weights: Weights, samples: frit.Array) -> frit.Array:
    def cell(h: frit.Array, x: frit.Array) -> tuple[frit.Array, frit.Array]:
        mixed = network.apply(weights["hidden"], h)
        gates = frit.nn.sigmoid(x[:, : 2 * HIDDEN] + mixed[:, : 2 * HIDDEN])
        reset, keep = gates[:, :HIDDEN], gates[:, HIDDEN:]
        proposal = frit.tanh(x[:, 2 * HIDDEN :] + reset * mixed[:, 2 * HIDDEN :])
        h = keep * h + (1 - keep) * proposal
        return h, h

    first = frit.zeros((samples.shape[1], HIDDEN))
    _, states = frit.scan(cell, first, network.apply(weights["input"], samples))
    return network.apply(weights["output"], states)


def loss(weights: Weights, key: frit.Array) -> frit.Array:
    samples, targets = waves(key, BATCH)
    return frit.mean((predict(weights, samples) - targets) ** 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, default=Path("gru.svg"))
    options = parser.parse_args()

    keys = frit.random.split(frit.random.key(0), 5)
    weights = {
        "input": network.new_layers(keys[0], [1, 3 * HIDDEN]),
        "hidden": network.new_layers(keys[1], [HIDDEN, 3 * HIDDEN]),
        "output": network.new_layers(keys[2], [HIDDEN, 1]),
    }
    weights = network.fit(loss, weights, 0.01, STEPS)
    print(f"error {loss(weights, keys[3]) ** 0.5:.3f} on new waves, under noise of {NOISE}")

    samples, targets = waves(keys[4], 1)
    report.save_curves(
        options.plot,
        "A GRU predicts the next sample",
        {
            "true": enumerate(targets.ravel(), 1),
            "predicted": enumerate(predict(weights, samples).ravel(), 1),
            "input": enumerate(samples.ravel()),
        },
    )


if __name__ == "__main__":
    main()
