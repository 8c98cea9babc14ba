import jax
import jax.numpy as jnp
import numpy as np


def on(platform, function, *arguments):
    """The leaves of the compiled function's result, which must have been made on that platform."""
    device = jax.devices(platform)[0]
    with jax.default_device(device):
        leaves = jax.tree.leaves(jax.jit(function)(*jax.device_put(arguments, device)))
    assert all(leaf.devices() == {device} for leaf in leaves)
    is_key = lambda x: jnp.issubdtype(x.dtype, jax.dtypes.prng_key)  # noqa: E731
    return [np.asarray(jax.random.key_data(x) if is_key(x) else x) for x in leaves]


def assert_close(actual, expected, steps):
    """Within so many rounding steps of each element, or of the largest. With none, bit for bit."""
    assert [(x.dtype, x.shape) for x in actual] == [(x.dtype, x.shape) for x in expected]
    for ours, theirs in zip(actual, expected, strict=True):
        if not jnp.issubdtype(ours.dtype, jnp.inexact):
            np.testing.assert_array_equal(ours, theirs)
            continue
        error = steps * float(jnp.finfo(ours.dtype).eps)
        ours, theirs = (x.astype(complex if x.dtype.kind == "c" else float) for x in (ours, theirs))
        largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        np.testing.assert_allclose(ours, theirs, rtol=error, atol=error * largest)
        if not steps and ours.dtype == float:
            np.testing.assert_array_equal(
                np.signbit(ours[ours == 0]), np.signbit(theirs[ours == 0])
            )


def check(function, *arguments, steps=0):
    assert_close(on("frit", function, *arguments), on("cpu", function, *arguments), steps)
