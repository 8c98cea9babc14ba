"""Gaussian-process regression, whose three hyperparameters maximise the marginal likelihood."""

import argparse
from pathlib import Path

import numpy as np
import report

import frit
from frit import linalg

POINTS, NOISE, STEPS = 300, 0.2, 200

Parameters = dict[str, frit.Array]  # logarithms, so that each stays positive


def truth(x: frit.Array) -> frit.Array:
    return frit.sin(3 * x) + x / 2


def kernel(parameters: Parameters, a: frit.Array, b: frit.Array) -> frit.Array:
    distance = (a[:, None] - b) / frit.exp(parameters["length"])
    return frit.exp(2 * parameters["scale"] - distance**2 / 2)


def factor(parameters: Parameters, x: frit.Array) -> frit.Array:
    noise = frit.exp(2 * parameters["noise"]) * frit.eye(x.size, dtype=x.dtype)
    return linalg.cholesky(kernel(parameters, x, x) + noise)


def loss(parameters: Parameters, x: frit.Array, y: frit.Array) -> frit.Array:
    """The negative log marginal likelihood of each point, but for a constant."""
    lower = factor(parameters, x)
    whitened = linalg.solve_triangular(lower, y, lower=True)
    return frit.mean(whitened**2 / 2 + frit.log(linalg.diagonal(lower)))


@frit.compile
def predict(
    parameters: Parameters, x: frit.Array, y: frit.Array, at: frit.Array
) -> tuple[frit.Array, frit.Array]:
    """The posterior's mean and standard deviation."""
    lower = factor(parameters, x)
    weights = linalg.solve_triangular(lower, kernel(parameters, x, at), lower=True)
    variance = frit.exp(2 * parameters["scale"]) - frit.sum(weights**2, axis=0)
    return linalg.solve_triangular(lower, y, lower=True) @ weights, frit.sqrt(variance)


def fit(x: frit.Array, y: frit.Array) -> Parameters:
    optimizer = frit.optim.adam(0.1)

    @frit.compile(donate_argnums=(0, 1))
    def step(parameters: Parameters, state: object) -> tuple[Parameters, object]:
        updates, state = optimizer.update(frit.grad(loss)(parameters, x, y), state)
        return frit.optim.apply_updates(parameters, updates), state

    parameters = {name: frit.zeros((), dtype=x.dtype) for name in ("length", "scale", "noise")}
    state: object = optimizer.init(parameters)
    for _ in range(STEPS):
        parameters, state = step(parameters, state)
    learned = (f"{name} {float(frit.exp(value)):.3f}" for name, value in parameters.items())
    print(f"{', '.join(learned)}, {step.stats().compiles} compile")
    return parameters


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, default=Path("gaussian_process.svg"))
    options = parser.parse_args()

    for_places, for_noise = frit.random.split(frit.random.key(0))
    x = frit.random.uniform(for_places, POINTS, frit.float64, -3, 3)
    y = truth(x) + NOISE * frit.random.normal(for_noise, POINTS, frit.float64)
    at = frit.linspace(-4, 4, 200, dtype=frit.float64)
    mean, deviation = predict(fit(x, y), x, y, at)
    error = np.asarray(mean - truth(at))[np.asarray(abs(at) < 3)]
    print(f"mean error {abs(error).mean():.4f} among the data")
    report.save_band(
        options.plot, "Gaussian-process regression", (x, y), at, truth(at), mean, 2 * deviation
    )


if __name__ == "__main__":
    main()
