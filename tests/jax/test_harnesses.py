"""A seeded sample of JAX's own harnesses for its primitives, with some from every group.

FRIT_TEST_SEED picks another sample, and FRIT_TEST_COUNT says how many to take of each group.
"""

import os
import random
from collections import defaultdict

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_xla import assert_close, on

jax.config.update("jax_enable_x64", True)

from jax._src.internal_test_util.test_harnesses import all_harnesses  # noqa: E402

SEED = int(os.environ.get("FRIT_TEST_SEED", "1"))
COUNT = int(os.environ.get("FRIT_TEST_COUNT", "2"))


def is_comparable(harness):
    """It is not if frit lacks the op, or if XLA leaves the result open."""
    p = harness.params
    is_unstable = harness.group_name == "sort" and not p.get("is_stable", True)
    lacked = harness.group_name == "rng_uniform" or p.get("compute_left_eigenvectors")
    is_narrow = harness.dtype and jnp.dtype(harness.dtype).name.startswith(("float8", "float4"))
    return harness.filter("cpu") and not (is_unstable or lacked or is_narrow)


def sample():
    groups = defaultdict(list)
    for harness in filter(is_comparable, all_harnesses):
        groups[harness.group_name].append(harness)
    dice = random.Random(SEED)
    return [h for group in groups.values() for h in dice.sample(group, min(COUNT, len(group)))]


def rebuilt(u, s, vh):
    k = s.shape[-1]
    return [s, (u[..., :k] * s[..., None, :]) @ vh[..., :k, :]]


# What is the same in any factorisation that is right.
CANONICAL = {
    "cholesky": lambda results: [np.tril(results[0]) @ np.tril(results[0]).conj().mT],
    "eig": lambda results: [np.sort(np.abs(results[0]))],
    "eigh": lambda results: rebuilt(results[0], results[1], results[0].conj().mT),
    "svd": lambda results: rebuilt(results[1], results[0], results[2]) if results[1:] else results,
    "approx_top_k": lambda results: results[:1],
}

# Rounding steps, where the error of a result grows with a sum's length or a condition number.
STEPS = defaultdict(lambda: 16) | dict.fromkeys(
    ["eig", "eigh", "svd", "qr", "lu", "cholesky", "triangular_solve", "custom_linear_solve"], 2000
)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("harness", sample(), ids=lambda harness: harness.fullname[:100])
def test_it_agrees_with_xla(harness):
    arguments = harness.dyn_args_maker(np.random.RandomState(SEED))
    canonical = CANONICAL.get(harness.group_name, list)
    actual, expected = (canonical(on(p, harness.dyn_fun, *arguments)) for p in ("frit", "cpu"))
    is_narrow = any(x.dtype.itemsize == 2 for x in expected)
    assert_close(actual, expected, 16 if is_narrow else STEPS[harness.group_name])
