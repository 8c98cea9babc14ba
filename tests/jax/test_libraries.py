"""Training steps of JAX's libraries, unchanged, against the same on XLA."""

import sys
from pathlib import Path

import equinox
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from against_xla import assert_close, on

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))
import jax_programs as programs  # noqa: E402

SMALL = {
    "flax cnn": lambda: programs.cnn(batch=2),
    "flax transformer": lambda: programs.transformer(batch=2, length=8, width=16, words=11),
    "equinox with diffrax": lambda: programs.adaptive("Tsit5", batch=3, times=4),
    "numpyro": lambda: programs.nuts(rows=20, features=3),
    "gaussian process": lambda: programs.gaussian_process(points=12),
}


@pytest.mark.parametrize("name", SMALL)
def test_a_step_agrees_with_xla(name):
    step, state = SMALL[name]()

    def checked(state):
        """Adam's first moment is the gradient. Its update of one near 0 has any sign."""
        after, loss = step(state)
        if name == "numpyro":
            return after[0].z, after[0].num_steps, loss
        return jnp.concatenate([x.ravel() for x in jax.tree.leaves(after[1][0].mu)]), loss

    assert_close(on("frit", checked, state), on("cpu", checked, state), steps=400)


def test_an_nnx_model_with_batch_norm_and_dropout_trains_as_on_xla():
    # Flax 0.12.12 cannot import it under JAX 0.12, on any platform.
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)

    def losses(platform):
        with jax.default_device(jax.devices(platform)[0]):
            rngs = nnx.Rngs(0)
            layers = nnx.Linear(4, 8, rngs=rngs), nnx.BatchNorm(8, rngs=rngs), nnx.relu
            model = nnx.Sequential(
                *layers, nnx.Dropout(0.2, rngs=rngs), nnx.Linear(8, 1, rngs=rngs)
            )
            optimizer = nnx.Optimizer(model, optax.sgd(0.1), wrt=nnx.Param)

            @nnx.jit
            def step(model, optimizer, x):
                loss, gradient = nnx.value_and_grad(lambda m: ((m(x) - x[:, :1]) ** 2).mean())(
                    model
                )
                optimizer.update(model, gradient)
                return loss

            return [np.asarray(step(model, optimizer, programs.normal(16, 4))) for _ in range(5)]

    assert_close(losses("frit"), losses("cpu"), steps=100)


def test_equinox_raises_its_errors_only_when_they_happen():
    root = equinox.filter_jit(lambda x: jnp.sqrt(equinox.error_if(x, x < 0, "x is negative")))
    assert root(jnp.float32(9)) == 3
    with pytest.raises(equinox.EquinoxRuntimeError, match="x is negative"):
        root(jnp.float32(-1))
    assert root(jnp.float32(4)) == 2


def test_pytensor_takes_steps_of_gradient_descent():
    with jax.enable_x64():
        import pytensor
        import pytensor.tensor as pt

        x, y = np.random.default_rng(0).normal(size=(30, 3)), np.arange(30) % 2
        weights, data = pytensor.shared(np.zeros(3)), pt.matrix()
        logits = data @ weights
        loss = pt.mean(pt.softplus(logits) - y * logits)
        descent = {weights: weights - 0.5 * pytensor.grad(loss, weights)}
        step = pytensor.function([data], loss, updates=descent, mode="JAX")
        expected = np.zeros(3)
        for _ in range(3):
            value = step(x)
            assert value.device.platform == "frit"
            np.testing.assert_allclose(
                value, np.mean(np.logaddexp(0, x @ expected) - y * (x @ expected))
            )
            expected -= 0.5 * x.T @ (1 / (1 + np.exp(-x @ expected)) - y) / len(y)
        np.testing.assert_allclose(weights.get_value(), expected)
