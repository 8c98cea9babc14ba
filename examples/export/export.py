"""Trains a network on Fashion-MNIST, and exports it for the two C programs beside this file.

classifier.so holds the trained weights, for classify.c. trainer.so holds none: it has a function
that makes them, a step of training and a test, for train.c.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np

import frit

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
import network
from fashion_mnist import dense_logits, load

BATCH = 100
optimizer = frit.optim.adam(1e-3)


def classify(layers: network.Layers, images: frit.Array) -> frit.Array:
    return dense_logits(layers, images * (1 / 255)).argmax(axis=1)


def start(seed: int) -> Any:
    layers = network.new_layers(frit.random.key(seed), [28 * 28, 128, 10])
    return {"state": (layers, optimizer.init(layers))}


# In C, a donated argument is updated in place by the result that matches it.
@frit.compile(donate_argnames="state")
def step(state: Any, images: frit.Array, labels: frit.Array) -> Any:
    def loss(layers: network.Layers) -> frit.Array:
        return frit.nn.cross_entropy(dense_logits(layers, images * (1 / 255)), labels)

    layers, moments = state
    value, grads = frit.value_and_grad(loss)(layers)
    updates, moments = optimizer.update(grads, moments)
    return {"state": (frit.optim.apply_updates(layers, updates), moments), "loss": value}


def count_right(state: Any, images: frit.Array, labels: frit.Array) -> frit.Array:
    return frit.sum(classify(state[0], images) == labels, dtype=frit.int32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--target", default="cpu", help="such as cpu:x86-64-v3 or cuda:sm_90")
    options = parser.parse_args()

    images, labels = (np.asarray(array) for array in load(options.folder, "train"))
    state = start(0)["state"]
    for _ in range(options.epochs):
        for first in range(0, len(images) - BATCH + 1, BATCH):
            state = step(state, images[first:][:BATCH], labels[first:][:BATCH])["state"]

    # Arrays that a function finds outside itself become constants of the library.
    classifier = frit.compile(lambda image: {"label": classify(state[0], image[None])[0]})
    classifier.export("classifier.so", images[0], name="classify", target=options.target)

    trainer = frit.Library(options.target)
    trainer.add(start, 0)
    trainer.add(step, state, images[:BATCH], labels[:BATCH])
    trainer.add(count_right, state, images[:BATCH], labels[:BATCH])
    trainer.save("trainer.so")
    print("wrote classifier.so, classifier.h, trainer.so and trainer.h")


if __name__ == "__main__":
    main()
