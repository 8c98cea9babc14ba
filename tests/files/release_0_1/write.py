"""What frit 0.1.0 was asked to write into this folder, which test_released_files.py reads.

Every later frit must take those files as they stand, so never write them again. A later release
gets a folder of its own.
"""

import numpy as np

import frit
from frit import nn, optim

TABLE = np.arange(90.0).reshape(6, 15) / 45 - 1
TARGET = np.array([[1.0, -2.0, 0.5], [3.0, 0.25, -1.0]])


def activations(x):
    return {
        "gelu_erf": nn.gelu(x, approximate=False),
        "gelu_tanh": nn.gelu(x, approximate=True),
        "logaddexp": frit.logaddexp(x, 0.5),
        "max_pool": nn.max_pool1d(x.reshape(1, 6, 1), 2).reshape(3),
        "normalization": nn.layer_norm(x, epsilon=1e-5),
        "relu": nn.relu(x),
        "remainder": frit.remainder(x, 1.25),
        "rms_norm": nn.rms_norm(x, epsilon=1e-5),
        "sigmoid": nn.sigmoid(x),
        "silu": nn.silu(x),
        "softmax": nn.softmax(x),
        "softplus": nn.softplus(x),
        "weights": x @ TABLE,
    }


def loops(x, rate, steps, halves):
    """The last three are host numbers."""
    grown = frit.fori_loop(0, steps, lambda _, y: y + rate * y, x)
    _, sums = frit.scan(lambda total, item: (total + item * item,) * 2, x[0] * 0, x)
    doubled = frit.while_loop(lambda y: y < 100, lambda y: 2 * y, x[0])
    chosen = frit.cond(halves, lambda: x / 2, lambda: x)
    return {"grown": grown, "sums": sums, "doubled": doubled, "chosen": chosen, "item": x[steps]}


def decay(u0, k):
    return frit.ode.solve(lambda u, t, k: -k * u, u0, np.array([0.0, 2.0]), k, rtol=1e-9)[-1]


def decay_gradient(u0, k):
    return frit.value_and_grad(lambda u0, k: decay(u0, k).sum(), argnums=(0, 1))(u0, k)


def optimizers():
    schedule = optim.linear_schedule(0.1, 0.02, 8)
    return {
        "adamw": optim.chain(optim.clip_by_global_norm(2.0), optim.adamw(schedule)),
        "sgd": optim.sgd(schedule, momentum=0.9),
        "rmsprop": optim.rmsprop(0.05, momentum=0.5),
    }


def train(optimizer, params, state, steps):
    """Moves params["w"] toward TARGET."""
    for _ in range(steps):
        updates, state = optimizer.update({"w": params["w"] - TARGET}, state, params)
        params = optim.apply_updates(params, updates)
    return params, state


def step(w, x, label, rate):
    """One step of softmax regression."""
    loss, gradient = frit.value_and_grad(lambda w: nn.cross_entropy(x @ w, label))(w)
    return {"w": w - rate * gradient, "loss": loss}


def export_trainer(path):
    example = np.zeros((2, 3), np.float32), np.zeros((1, 2), np.float32), np.int32([0]), 0.1
    frit.compile(step, donate_argnames="w").export(path, *example, threads=1)


if __name__ == "__main__":
    frit.compile(activations).export("activations.frit", np.zeros(6))
    frit.compile(loops).export("loops.frit", np.zeros(4), 0.5, 2, True)
    frit.compile(decay).export("decay.frit", np.zeros(2), 0.5)
    frit.compile(decay_gradient).export("decay_gradient.frit", np.zeros(2), np.float64(0))
    run = {"epoch": 3, "note": "three steps", "key": frit.random.key(7)}
    for name, optimizer in optimizers().items():
        start = {"w": frit.asarray(np.zeros((2, 3)))}
        run[name] = train(optimizer, start, optimizer.init(start), 3)
    frit.save("run.safetensors", run)
    export_trainer("trainer.so")
