"""Makes frit a platform of JAX. The plugin itself is in C, inside the extension module."""

import os

import jax

from frit import _core
from frit._jax import callbacks, private


def register() -> None:
    # JAX runs a callback's own arithmetic on its CPU platform, and so do many libraries.
    platforms = jax.config.jax_platforms
    if "cpu" not in platforms.split(","):
        jax.config.update("jax_platforms", f"{platforms},cpu")
    device = os.environ.get("FRIT_JAX_DEVICE") or "cpu"
    private.register(_core.__file__, {"device": device, "callback": callbacks.ADDRESS})
