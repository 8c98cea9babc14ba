"""What JAX imports of frit. Unless the user has asked for the platform, it does nothing."""

import jax


def initialize() -> None:
    if "frit" in (jax.config.jax_platforms or "").split(","):
        from frit._jax import register

        register()
