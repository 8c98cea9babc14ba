"""These tests run JAX on frit, with XLA's CPU platform beside it for the expected values."""

import os

os.environ["JAX_PLATFORMS"] = "frit"
