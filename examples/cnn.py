"""Trains a convolutional network on Fashion-MNIST."""

import fashion_mnist
import network

import frit
from frit import nn, optim

FILTERS = [(3, 3, 1, 16), (3, 3, 16, 32)]
WIDTHS = [7 * 7 * 32, 128, 10]


def new_layers(key: frit.Array) -> network.Layers:
    dense_key, *keys = frit.random.split(key, 1 + len(FILTERS))
    convolutions = [
        {"w": nn.initializers.he_normal()(own, shape), "b": frit.zeros(shape[-1])}
        for own, shape in zip(keys, FILTERS, strict=True)
    ]
    return convolutions + network.new_layers(dense_key, WIDTHS)


def logits(layers: network.Layers, images: frit.Array) -> frit.Array:
    x = images[..., None]
    for layer in layers[: len(FILTERS)]:
        x = nn.max_pool2d(nn.relu(nn.conv2d(x, layer["w"]) + layer["b"]), 2)
    return network.apply(layers[len(FILTERS) :], x.reshape(len(x), -1))


def optimizer_for(steps: int) -> optim.GradientTransformation:
    rate = optim.warmup_cosine_decay_schedule(0, 5e-3, steps // 10, steps)
    return optim.adamw(rate, weight_decay=0.05)


if __name__ == "__main__":
    options = fashion_mnist.parse_options(__doc__, "cnn-loss.svg", epochs=5)
    fashion_mnist.train_and_test(logits, new_layers(frit.random.key(0)), optimizer_for, options)
