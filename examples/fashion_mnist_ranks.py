"""Trains the network of fashion_mnist.py on several ranks, each with its share of every batch.

    mpirun -n 2 --bind-to none python fashion_mnist_ranks.py

Without mpirun it runs as one rank, and learns the same to within rounding.
"""

import time
from typing import Any

import network
import numpy as np
import report
from fashion_mnist import BATCH, dense_logits, load, parse_options

import frit
from frit import distributed

optimizer = frit.optim.adam(1e-3)


@frit.compile(donate_argnames=("layers", "state", "total"))
def train(layers: network.Layers, state: Any, total: frit.Array, data: Any, rows: Any) -> Any:
    images, labels = data

    def share_of_loss(layers: network.Layers) -> frit.Array:
        """Weighted, since the ranks may not divide the batch evenly."""
        logits = dense_logits(layers, images[rows] * (1 / 255))
        return frit.nn.cross_entropy(logits, labels[rows]) * (len(rows) / BATCH)

    value, grads = distributed.all_reduce(frit.value_and_grad(share_of_loss)(layers))
    updates, state = optimizer.update(grads, state)
    return frit.optim.apply_updates(layers, updates), state, total + value


@frit.compile
def count_correct(layers: network.Layers, images: frit.Array, labels: frit.Array) -> frit.Array:
    guesses = dense_logits(layers, images * (1 / 255)).argmax(axis=1)
    return distributed.all_reduce(frit.sum(guesses == labels))


def main() -> None:
    options = parse_options(__doc__, "fashion-mnist-ranks-loss.svg", epochs=10)
    distributed.init()
    rank, size = distributed.rank(), distributed.size()
    training, test = load(options.folder, "train"), load(options.folder, "t10k")
    own_test = [frit.asarray(x[rank::size], copy=True) for x in test]
    layers = network.new_layers(frit.random.key(rank), [28 * 28, 128, 10])
    layers = distributed.broadcast(layers)
    state = optimizer.init(layers)

    shuffler = np.random.default_rng(0)  # the same order on every rank
    losses = []
    start = time.perf_counter()
    for epoch in range(1, options.epochs + 1):
        order = shuffler.permutation(len(training[0]))
        total, batches = frit.zeros(()), order[len(order) % BATCH :].reshape(-1, BATCH)
        for rows in batches[:, rank::size].copy():
            layers, state, total = train(layers, state, total, training, rows)
        losses.append(total.item() / len(batches))
        accuracy = count_correct(layers, *own_test).item() / len(test[0])
        if rank == 0:
            print(f"epoch {epoch}: loss {losses[-1]:.4f}, accuracy {accuracy:.4f}", flush=True)
    if rank == 0:
        print(f"test accuracy {accuracy:.2f} in {time.perf_counter() - start:.2f} s; ranks: {size}")
        report.save_plot(options.plot, "Fashion-MNIST: cross-entropy", {"training": losses})


if __name__ == "__main__":
    main()
