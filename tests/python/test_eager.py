"""Ops outside a compiled function: kernels that serve any length and layout, and views."""

import gc
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import frit

RNG = np.random.default_rng(0)
OFTEN = 70  # calls, after which a kernel has taken over from the interpreter


def integers(*shape, dtype=np.float32):
    """Their sums and products are exact in any order."""
    return RNG.integers(-4, 5, shape).astype(dtype)


def warm(function, *arguments):
    first = np.array(function(*arguments))
    for _ in range(OFTEN):
        last = np.asarray(function(*arguments))
    assert last.dtype == first.dtype and last.tobytes() == first.tobytes()
    return last


def in_use():
    gc.collect()
    return frit.memory.stats().in_use


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.float32, np.float64])
def test_every_length(dtype):
    host = integers(9000, dtype=dtype)
    x = frit.asarray(host)
    for n in [*range(140), 4095, 4096, 4097, 8999]:
        a, b = x[:n], x[1 : n + 1]
        np.testing.assert_array_equal(a * 2 + b, host[:n] * 2 + host[1 : n + 1])
        np.testing.assert_array_equal(frit.where(a > b, a, 1), np.where(a > b, host[:n], 1))
        assert a.sum().item() == host[:n].sum()
        assert not n or a.argmax().item() == host[:n].argmax()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "function",
    [frit.tanh, frit.log, frit.sin, frit.nn.sigmoid, lambda x: x**-1.5, lambda x: x**x % 0.3],
)
def test_math_has_the_bits_of_compiled_code(function, dtype):
    special = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-40, 1e30]
    x = frit.asarray(np.concatenate([special, RNG.normal(0, 3, 30)]).astype(dtype))
    expected = np.asarray(frit.compile(function)(x))
    for n in (37, 5, 1):
        result = np.asarray(function(x[:n]))
        np.testing.assert_array_equal(result, expected[:n])
        known = ~np.isnan(result)
        assert (np.signbit(result) == np.signbit(expected[:n]))[known].all()


@pytest.mark.parametrize("dtype", [np.int8, np.uint64, np.float32])
def test_kernels_take_over_from_the_interpreter_unnoticed(dtype):
    extremes = [-0.0, np.inf, -np.inf, np.nan, 1e-40] if dtype == np.float32 else []
    host = np.concatenate([np.array(extremes, dtype), integers(70, dtype=dtype)])
    x, y = frit.asarray(host), frit.asarray(RNG.permutation(host))
    for name in ["floor_divide", "remainder", "maximum", "less", "nextafter", "logical_xor"]:
        warm(getattr(frit, name), x, y)
    for to in (frit.bool, frit.int16, frit.float64):
        warm(frit.astype, x[::-1], to)


LAYOUTS = {
    "dense": lambda x: x,
    "transposed": lambda x: x.transpose(2, 0, 1),
    "reversed": lambda x: x[::-1, 1:, ::-2],
    "column": lambda x: x[:, :, 3:4],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_broadcasts_and_reductions_of_any_layout(layout):
    whole = integers(3, 70, 131)
    x, host = LAYOUTS[layout](frit.asarray(whole)), LAYOUTS[layout](whole)
    for key in [np.s_[:1], np.s_[:, :1], np.s_[..., :1], np.s_[0, 0]]:
        np.testing.assert_array_equal(warm(frit.subtract, x, x[key]), host - host[key])
    for axis in [None, 0, 1, 2, (0, 1), (0, 2), (1, 2)]:
        np.testing.assert_array_equal(x.sum(axis), host.sum(axis))
    np.testing.assert_array_equal(warm(x.argmin, 1), host.argmin(1))
    np.testing.assert_array_equal(warm(x.cumsum, 1), host.cumsum(1))
    np.testing.assert_array_equal(warm(x.reshape, -1, 3), host.reshape(-1, 3))
    np.testing.assert_array_equal(warm(x.__getitem__, [2, -1, 0]), host[[2, -1, 0]])


def test_unaligned_host_memory():
    packed = np.zeros(100, [("tag", np.int8), ("value", np.float32)])
    packed["value"] = integers(100)
    np.testing.assert_array_equal(frit.exp(packed["value"]), frit.exp(packed["value"].copy()))


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_products(dtype):
    sides = [
        (1, 9, 1),
        (1, 300, 70),
        (70, 300, 1),
        (7, 1, 3),
        (5, 600, 9),
        (301, 17, 33),
        (2, 3, 700),
    ]
    for m, k, n in sides:
        a, b = integers(2, m, k, dtype=dtype), integers(k, n, dtype=dtype)
        np.testing.assert_array_equal(warm(frit.matmul, a, b), a @ b)
        np.testing.assert_array_equal(frit.asarray(b).T @ frit.asarray(a).mT, b.T @ a.mT)


@pytest.mark.parametrize("shape", [(1 << 22,), (1 << 20, 2), (1 << 14, 64)])
def test_long_sums_are_blocked(shape):
    total = frit.full(shape, 0.1).sum(axis=0)
    np.testing.assert_allclose(total, shape[0] * float(np.float32(0.1)), rtol=3e-6)


def test_threads_change_no_bit():
    x = frit.asarray(RNG.random((700, 1000), np.float32))
    setting = frit.get_threads()
    results = []
    try:
        for threads in (1, 3):
            frit.set_threads(threads)
            results.append([np.asarray(y).tobytes() for y in (x.sum(), x.std(0), x @ x[:9].T)])
    finally:
        frit.set_threads(setting)
    assert results[0] == results[1]


def test_a_number_is_never_mistaken_for_an_earlier_one():
    host = np.arange(1, 20, dtype=np.int8)
    x = frit.asarray(host)
    for n in [*range(OFTEN), 2, 3]:
        np.testing.assert_array_equal(x + n, host + n)
        np.testing.assert_array_equal(x < 9 * n, host < 9 * n)
        np.testing.assert_allclose(x ** (n % 4 / 2), host.astype(float) ** (n % 4 / 2))
    assert (x + 1.0).dtype == np.float64 and (x + True).dtype == np.int8
    with pytest.raises(OverflowError, match="300 does not fit int8"):
        x + 300


def test_an_index_is_checked_by_its_kernel_too():
    x, good = frit.arange(9), frit.asarray([1, -9])
    assert warm(x.__getitem__, good).tolist() == [1, 0]
    with pytest.raises(IndexError, match="out of range"):
        x[frit.asarray([1, 9])]


def test_threads_share_an_array():
    host = integers(64, 500)
    x = frit.asarray(host)
    barrier = threading.Barrier(4)

    def work(start):
        barrier.wait()
        return [(x[i, start:].T[1:] * i).sum().item() for i in range(64)]

    with ThreadPoolExecutor(4) as pool:
        for start, totals in enumerate(pool.map(work, range(4))):
            assert totals == [(host[i, start + 1 :] * i).sum() for i in range(64)]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_makes_and_runs_kernels():
    x = frit.ones(1 << 20)
    assert (x + x).sum().item() == 1 << 21
    if not (child := os.fork()):
        os._exit(int(frit.log2(x + x).sum().item() != 1 << 20))
    assert os.waitpid(child, 0)[1] == 0


# ---- Views ----


def test_views_take_no_memory_and_copies_do():
    x = frit.zeros((256, 256))
    before = in_use()
    views = [x[3:], x[:, ::2], x.T, x.reshape(-1), x[None, 5], frit.flip(x), x[1:][2:]]
    assert in_use() == before
    copies = [x.copy(), x.flatten(), x.astype(x.dtype), +x, x.reshape(-1, copy=True)]
    assert in_use() == before + len(copies) * x.nbytes and views


def test_an_element_does_not_keep_its_array_alive():
    before = in_use()
    element = frit.ones(1 << 16)[7]
    assert in_use() - before <= 64 and element == 1


@pytest.mark.parametrize(("living", "is_known"), [(0, False), (3, False), (50, False), (50, True)])
def test_assignments_do_not_copy_the_array(living, is_known):
    host = integers(300, 100)
    x = frit.asarray(host)
    rows, host_rows = [x[i] for i in range(living)], list(host[:living])
    if is_known:
        x._make_views_known()

    def address():
        return np.asarray(x).ctypes.data

    for a in (x, host):
        a[0] = 1  # which parts it from the living views, if they are many
    before = address()
    for i in range(1, 60):
        for a in (x, host):
            a[i] = a[i - 1]
            assert address() == before
            a[i] += a[i + 1]
            assert address() == before
            a[i][np.int64(3)] = i
            assert address() == before
    np.testing.assert_array_equal(x, host)
    for row, host_row in zip(rows, host_rows, strict=True):
        np.testing.assert_array_equal(row, host_row)


def test_overlapping_assignments_and_living_views():
    host = integers(40, 40)
    x = frit.asarray(host)
    seen = []
    for a in (x, host):
        column, corner = a[:, 1], a[5:][:, ::-1]
        a[1:] = a[:-1]
        a[:, ::-1] = a
        column += 3
        a *= 2
        corner[0] = column
        a[...] = a.T
        seen.append((a, column, corner))
    for result, expected in zip(*seen, strict=True):
        np.testing.assert_array_equal(result, expected)


def test_what_was_lent_keeps_its_contents():
    x = frit.zeros((40, 40))
    lent = [np.asarray(x[2]), np.asarray(x.T), np.from_dlpack(x[3:]), np.from_dlpack(x[:, 1])]
    x[...] = 1
    assert not any(loan.any() for loan in lent)


def test_a_slice_of_borrowed_memory_is_a_copy():
    host = np.zeros(100, np.float32)
    part = frit.asarray(host, copy=False)[10:]
    host[:] = 1
    assert not part.any()


def test_donating_a_view_or_its_base_leaves_the_other():
    step = frit.compile(lambda a, b: a + b.sum(), donate_argnums=0)
    host = integers(40, 40)
    x = frit.asarray(host)
    np.testing.assert_array_equal(step(x[:], x[:, ::2]), host + host[:, ::2].sum())
    transposed = x.T
    np.testing.assert_array_equal(step(x, transposed), host + host.sum())
    np.testing.assert_array_equal(transposed, host.T)


def test_compiled_functions_see_a_view_change():
    x = frit.zeros((40, 40))
    column = x[:, 1]
    takes, captures = frit.compile(frit.sum), frit.compile(lambda: column.sum())
    for total in range(3):
        x[0, 1] = total
        assert takes(column) == total and captures() == total


def test_a_long_chain_of_views():
    x = base = frit.zeros(20_000)
    for _ in range(19_000):
        x = x[1:]
    x[0] = 1
    assert base[19_000] == 1


def random_key(rng, shape):
    def subscript(extent):
        if extent and rng.random() < 0.3:
            return int(rng.integers(-extent, extent))
        start, stop = (int(rng.integers(-3, 3)) or None for _ in range(2))
        return slice(start, stop if rng.random() < 0.3 else None, int(rng.choice([1, 1, 2, -1])))

    return (*map(subscript, shape[: rng.integers(len(shape) + 1)]), ...)


@pytest.mark.parametrize("seed", range(int(os.environ.get("FRIT_TEST_COUNT", 10))))
def test_random_views_and_assignments(seed):
    rng = np.random.default_rng(seed)
    host = rng.integers(0, 99, (8, 9, 10))
    pairs = [(frit.asarray(host), host)]
    pairs += [(pairs[0][0][i], host[i]) for i in range(-8, 8) if seed % 2]
    for step in range(60):
        x, a = pairs[rng.integers(len(pairs))]
        key = random_key(rng, a.shape)
        action = rng.integers(7)
        if action < 2:
            pairs.append((x[key], a[key]) if action or step % 3 else (x.T, a.T))
        elif action == 2:
            x[key], a[key] = step, step
        elif action == 3:
            x[key] += step
            a[key] += step
        elif action == 4:
            x[...], a[...] = frit.flip(x), np.flip(a).copy()
        elif len(pairs) > 1:
            del pairs[rng.integers(1, len(pairs))]
        for x, a in pairs:
            np.testing.assert_array_equal(x, a, strict=True)
