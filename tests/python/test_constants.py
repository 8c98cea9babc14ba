"""Captured arrays as constants: the order that they are stored in, and changes to them."""

import numpy as np
import pytest

import frit

random = np.random.default_rng(0)


def whole_numbers(*shape, dtype=np.float32):
    """Their sums are exact in any order."""
    return random.integers(-4, 5, shape).astype(dtype)


def stored_shapes(f, *arguments, target="cpu:x86-64-v3"):
    kernels = frit.compile(f).explain(*arguments, target=target).view("kernels")
    return [line.split(", ", 1)[1] for line in kernels.splitlines() if " is constant " in line]


@pytest.mark.parametrize(
    ("rows", "depth", "columns", "dtype"),
    [
        (1, 130, 96, np.float32),
        (1, 130, 101, np.float32),
        (2, 130, 96, np.float32),
        (17, 2500, 50, np.float32),
        (301, 97, 1001, np.float32),
        (13, 67, 131, np.float64),
        (9, 130, 96, np.int32),
        (7, 3000, 5, np.float32),
    ],
)
@pytest.mark.parametrize("is_transposed", [False, True])
def test_products_with_packed_weights(rows, depth, columns, dtype, is_transposed):
    x, w = whole_numbers(rows, depth, dtype=dtype), whole_numbers(depth, columns, dtype=dtype)
    held = frit.asarray(w.T if is_transposed else w)
    f = frit.compile(lambda x: x @ (held.T if is_transposed else held) + 1)
    np.testing.assert_array_equal(f(x), x @ w + 1)


def test_a_batch_of_packed_weights():
    x, w = whole_numbers(3, 5, 70), whole_numbers(50, 3, 70)
    held = frit.asarray(w)
    f = frit.compile(lambda x: x @ frit.permute_dims(held, (1, 2, 0)))
    np.testing.assert_array_equal(f(x), x @ w.transpose(1, 2, 0))


def test_any_chain_of_views_keeps_its_value():
    source = np.arange(2 * 3 * 4 * 5 * 6 * 16, dtype=np.float32)
    held = frit.asarray(source)
    chains = []
    for _ in range(24):
        shapes = [random.permutation([2, 3, 4, 5, 6, 16]) for _ in range(random.integers(1, 4))]
        chains.append([(shape.tolist(), random.permutation(6).tolist()) for shape in shapes])

    def view(xp, x, chain):
        for shape, order in chain:
            x = xp.permute_dims(xp.reshape(x, shape), order)
        return xp.reshape(x, (120, 96))

    # Each has a constant of its own, since one with several uses stays as it is.
    constants = [held + number for number in range(len(chains))]
    pairs = list(zip(constants, chains, strict=True))
    results = frit.compile(lambda x: [x @ view(frit, *pair) for pair in pairs])(frit.eye(120))
    for result, (constant, chain) in zip(results, pairs, strict=True):
        np.testing.assert_array_equal(result, view(np, np.asarray(constant), chain))


def test_weights_are_stored_in_the_only_order_that_is_read():
    w, x = frit.asarray(whole_numbers(100, 300)), frit.ones((9, 300))
    assert stored_shapes(lambda x: x @ w.T, x) == ["float32[7, 300, 16]"]
    assert stored_shapes(lambda x: x @ w.T, x[0]) == ["float32[7, 300, 16]"]
    assert stored_shapes(lambda x: x @ w.T, x, target="cuda:sm_90") == ["float32[300, 100]"]
    assert stored_shapes(lambda x: x + w.T, frit.ones((300, 100))) == ["float32[300, 100]"]
    assert set(stored_shapes(lambda x: x @ w.T @ w, x)) == {"float32[100, 300]"}


def test_a_call_packs_nothing():
    w, x = frit.asarray(whole_numbers(512, 512)), frit.ones((40, 512))
    assert "workspace 0\n" in frit.compile(lambda x: x @ w.T).explain(x).view("report")


def test_a_program_follows_a_captured_array_that_it_shares():
    table = frit.ones((1000, 100))
    f = frit.compile(lambda i: table[i])
    first = np.array(f(0))
    table[0] = 2
    assert (first == 1).all()
    assert (np.asarray(f(0)) == 2).all()
    assert (np.asarray(f(1)) == 1).all()
