"""JAX on frit's GPU back end. Without a GPU, the tests' stand-in for the driver runs this."""

import gc
import os

os.environ["FRIT_JAX_DEVICE"] = "cuda"

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpy as np  # noqa: E402
import pytest  # noqa: E402
from against_xla import check  # noqa: E402

import frit  # noqa: E402

X = np.linspace(-1, 1, 24, dtype=np.float32).reshape(6, 4)


def test_nothing_is_reserved_up_front():
    device = jax.devices()[0]
    assert device.device_kind == "cuda:0" and device.memory_stats()["bytes_reserved"] == 0


def test_a_step_agrees_with_xla():
    def step(x, rows):
        loss = lambda x: jax.lax.scan(lambda c, r: (jnp.tanh(c + r), c), x[0], x)[1].sum()  # noqa: E731
        return jax.grad(loss)(x), x.at[rows].set(7), jnp.argsort(-x, 0), jnp.argmax(x), x @ x.T

    check(step, X, np.array([1, 9, 4]), steps=8)


def test_donation_and_callbacks():
    x = jnp.asarray(X.T) * jnp.ones(6)
    y = jax.jit(lambda x: x + jax.pure_callback(np.sin, x, x), donate_argnums=0)(x)
    assert x.is_deleted()
    np.testing.assert_allclose(y.block_until_ready(), X.T + np.sin(X.T), rtol=1e-6)


def test_the_cap_is_exact_and_memory_goes_back():
    frit.memory.set_limit(8 << 20, "cuda")
    x = jax.device_put(np.ones(1 << 20, np.float32))
    with pytest.raises(Exception, match="RESOURCE_EXHAUSTED"):
        jax.device_put(np.ones(2 << 20, np.float32))
    del x
    gc.collect()
    jax.clear_caches()
    frit.memory.release("cuda")
    assert jax.devices()[0].memory_stats()["bytes_reserved"] == 0
