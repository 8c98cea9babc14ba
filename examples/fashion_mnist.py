"""Trains a 784-128-10 network on Fashion-MNIST.

The images stay as bytes. Picking out a batch and scaling it are part of the compiled step.
"""

import argparse
import gzip
import sys
import time
from collections.abc import Callable
from pathlib import Path

import network
import numpy as np
import report
from tqdm import trange

import frit

BATCH, TEST_BATCH = 128, 1_000


def read_idx(path: Path, rank: int) -> frit.Array:
    """An IDX file of bytes, which may have been gzipped."""
    zipped = path.with_name(f"{path.name}.gz")
    if not path.exists() and not zipped.exists():
        sys.exit(f"error: there is no {zipped}; Debian's package dataset-fashion-mnist has it")
    contents = path.read_bytes() if path.exists() else gzip.decompress(zipped.read_bytes())
    if contents[:4] != bytes([0, 0, 8, rank]):
        sys.exit(f"error: {path} is not an IDX file of bytes with {rank} axes")
    shape = np.frombuffer(contents, ">u4", rank, 4)
    return frit.asarray(np.frombuffer(contents, np.uint8, offset=4 + 4 * rank).reshape(shape))


def load(folder: Path, part: str) -> tuple[frit.Array, frit.Array]:
    images = read_idx(folder / f"{part}-images-idx3-ubyte", 3)
    return images, read_idx(folder / f"{part}-labels-idx1-ubyte", 1)


def parse_options(description: str, plot: str, epochs: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", nargs="?", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--epochs", type=report.positive, default=epochs)
    parser.add_argument("--plot", type=Path, default=Path(plot))
    return parser.parse_args()


def train_and_test(
    logits: Callable[[network.Layers, frit.Array], frit.Array],
    layers: network.Layers,
    optimizer_for: Callable[[int], frit.optim.GradientTransformation],  # of the number of steps
    options: argparse.Namespace,
) -> None:
    def loss(layers: network.Layers, images: frit.Array, labels: frit.Array) -> frit.Array:
        return frit.nn.cross_entropy(logits(layers, images * (1 / 255)), labels)

    def accuracy(layers: network.Layers, images: frit.Array, labels: frit.Array) -> frit.Array:
        return frit.mean(logits(layers, images * (1 / 255)).argmax(axis=1) == labels)

    training, test = load(options.folder, "train"), load(options.folder, "t10k")
    optimizer = optimizer_for(options.epochs * (len(training[0]) // BATCH))
    state = optimizer.init(layers)
    train = network.training_step(loss, optimizer)
    validate = network.validation_step(loss, accuracy)

    shuffler = np.random.default_rng(0)
    curves: dict[str, list[float]] = {"training": [], "validation": []}
    start = time.perf_counter()
    for _ in (progress := trange(options.epochs, unit="epoch")):
        # A last, short batch would be another shape to compile for, so it is left out.
        order = shuffler.permutation(len(training[0]))
        total, batches = frit.zeros(()), order[len(order) % BATCH :].reshape(-1, BATCH)
        for rows in batches:
            layers, state, total = train(layers, state, total, training, rows)
        curves["training"].append(total.item() / len(batches))

        totals, batches = frit.zeros(2), np.arange(len(test[0])).reshape(-1, TEST_BATCH)
        for rows in batches:
            totals = validate(layers, totals, test, rows)
        test_loss, test_accuracy = (totals / len(batches)).tolist()
        curves["validation"].append(test_loss)
        note = f"loss {test_loss:.4f}, accuracy {test_accuracy:.4f}"
        progress.set_postfix_str(note, refresh=False)

    seconds = time.perf_counter() - start
    compiles = train.stats().compiles + validate.stats().compiles
    print(f"test accuracy {test_accuracy:.2f} in {seconds:.2f} s, with {compiles} compiles")
    report.save_plot(options.plot, "Fashion-MNIST: cross-entropy", curves)


def dense_logits(layers: network.Layers, images: frit.Array) -> frit.Array:
    return network.apply(layers, images.reshape(len(images), -1))


def main() -> None:
    options = parse_options(__doc__, "fashion-mnist-loss.svg", epochs=10)
    layers = network.new_layers(frit.random.key(0), [28 * 28, 128, 10])
    train_and_test(dense_logits, layers, lambda steps: frit.optim.adam(1e-3), options)


if __name__ == "__main__":
    main()
