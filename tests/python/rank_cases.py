"""What each rank of a test's job runs: `rank_cases.py DEVICE [CASE...]`.

Every rank can make every other's data, so it works out for itself what to expect.
"""

import os
import signal
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import frit
from frit import distributed
from frit.distributed import all_reduce, broadcast

distributed.init()

from mpi4py import MPI  # noqa: E402  (it finds MPI started)

DEVICE, RANK, SIZE = sys.argv[1], distributed.rank(), distributed.size()
LAST = SIZE - 1
CASES = {}


def case(function):
    CASES[function.__name__] = function


def own(x):
    return frit.asarray(x[RANK], device=DEVICE)


def samples(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal((SIZE, *shape)).astype(np.float32)


def assert_close(actual, expected):
    assert_allclose(np.asarray(actual), expected, rtol=2e-5, atol=2e-6)


def assert_identical_on_all(tree):
    bits = [np.asarray(leaf).tobytes() for leaf in frit.tree.leaves(tree)]
    assert MPI.COMM_WORLD.allgather(bits) == [bits] * SIZE


def exchanges(function, *arguments):
    return [kernel for kernel in function.explain(*arguments).kernels if kernel.kind == "exchange"]


@case
def place():
    assert (distributed.rank(), distributed.size()) == (MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size)
    assert (distributed.local_rank(), distributed.local_size()) == (RANK, SIZE)
    assert frit.get_threads() <= max(len(os.sched_getaffinity(0)) // SIZE, 1)
    if DEVICE == "cuda":
        assert own(samples(1)).device == f"cuda:{RANK % (len(frit.devices()) - 1)}"


@case
def values_of_every_type():
    bits = np.random.default_rng(0).integers(0, 256, (SIZE, 8 * 70), np.uint8)
    integers = [bits.view(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
    floats = [samples(3, 5), samples(70).astype(np.float64), samples(), samples(0, 2)]
    arrays = [bits > 200, *integers, *floats]

    @frit.compile
    def combine(xs):
        return all_reduce(xs), all_reduce(xs, "max"), all_reduce(xs, "mean"), broadcast(xs, LAST)

    results = combine([own(x) for x in arrays])
    assert_identical_on_all(results)
    for x, total, most, mean, copy in zip(arrays, *results, strict=True):
        assert most.dtype == copy.dtype == x.dtype
        assert_array_equal(np.asarray(most), x.max(0))
        assert_array_equal(np.asarray(copy), x[LAST])
        assert_allclose(np.asarray(mean), x.mean(0), atol=1e-6 * np.abs(x * 1.0).max(initial=0))
        check = assert_close if x.dtype.kind == "f" else assert_array_equal
        check(np.asarray(total), x.sum(0, np.int64 if x.dtype == bool else x.dtype))


@case
def floats_of_16_bits():
    """Their sum overflows, unless it is taken in float32."""
    x = np.full((SIZE, 3), 2.0**15, np.float16)
    x[:, 1] = np.arange(SIZE)
    assert_array_equal(np.asarray(all_reduce(own(x), "mean")), x.mean(0), strict=True)
    assert_array_equal(np.asarray(broadcast(own(x), LAST)), x[LAST], strict=True)
    slope = frit.grad(lambda x: broadcast(x, 0).sum())(own(x).astype(frit.bfloat16))
    assert slope.dtype == frit.bfloat16 and slope.tolist() == [SIZE * (RANK == 0)] * 3


@case
def maxima_of_nans_and_zeros():
    x = np.where(np.eye(SIZE), np.float32([[[np.nan]], [[0.0]]]), np.float32([[[9]], [[-0.0]]]))
    most = np.asarray(all_reduce(own(x.transpose(1, 0, 2)), "max"))
    assert np.isnan(most[0]).all() and most[1].tobytes() == bytes(4 * SIZE)


@case
def outside_a_compiled_function():
    x = samples(300, 400)
    tree = all_reduce({"large": own(x), "none": None, "rank": RANK})
    assert_close(tree["large"], x.sum(0))
    assert tree["none"] is None and tree["rank"].item() == sum(range(SIZE))
    assert_close(frit.grad(lambda x: all_reduce(x * x).sum())(own(x)[0]), 2 * SIZE * x[RANK, 0])


@case
def gradients():
    x, weights = samples(5), samples(5, seed=1)
    x[:, 0] = 1  # a tie

    @frit.compile
    def derivatives(x, w):
        functions = [lambda x, op=op: all_reduce(x, op) for op in ("sum", "mean", "max")]
        functions.append(lambda x: broadcast(x, LAST))
        backward = [frit.grad(lambda x, f=f: (f(x) * w).sum())(x) for f in functions]
        second = frit.grad(lambda x: frit.grad(lambda x: (all_reduce(x) ** 3).sum())(x).sum())(x)
        return backward, [frit.jvp(f, (x,), (w,))[1] for f in functions], second

    backward, forward, second = derivatives(own(x), own(weights))
    won = (x == x.max(0)) / (x == x.max(0)).sum(0)
    shares = [np.ones_like(x), np.ones_like(x) / SIZE, won, np.eye(SIZE)[:, LAST:]]
    for share, gradient, tangent in zip(shares, backward, forward, strict=True):
        assert_close(gradient, share[RANK] * weights.sum(0))
        assert_close(tangent, (share * weights).sum(0))
    assert_close(second, 6 * SIZE**2 * x.sum(0))


@case
def collectives_are_effects():
    x = samples(4)

    @frit.compile
    def uneven(x):
        first, second = all_reduce(x), all_reduce(x)
        third = all_reduce(second * x if RANK else second * 0)
        return (third, first)[RANK == 0]

    assert [k.split(":")[0] for k in exchanges(uneven, own(x))] == [
        "exchange of 2 arrays",
        "exchange of 1 array",
    ]
    assert_close(uneven(own(x)), x.sum(0) * (x[1:].sum(0) if RANK else 1))


@case
def loops_and_vmap():
    x = samples(4, 3)

    def total(rows):
        def step(state, row):
            state = 0.5 * state + all_reduce(row * row) + all_reduce(frit.ones(3), "max")
            return state, None

        return frit.checkpoint(all_reduce)(frit.scan(step, frit.zeros(3), rows)[0].sum())

    @frit.compile
    def everything(x):
        doubled = frit.fori_loop(0, 3, lambda _, x: all_reduce(x), x)
        return *frit.value_and_grad(total)(x), doubled, frit.vmap(all_reduce, in_axes=1)(x)

    value, gradient, doubled, mapped = everything(own(x))
    decay = 0.5 ** np.arange(4)[::-1, None]
    assert_close(value, SIZE * (decay * ((x * x).sum(0) + 1)).sum())
    assert_close(gradient, SIZE**2 * decay * 2 * x[RANK])
    assert_close(doubled, SIZE**2 * x.sum(0))
    assert_close(mapped, x.sum(0).T)


def train(inputs, targets, combine, steps):
    generator = np.random.default_rng(1)
    shapes = [(4, 16), (16,), (16, 1)]
    params = [own([generator.normal(0, 0.5, s).astype(np.float32)] * SIZE) for s in shapes]
    optimizer = frit.optim.adam(1e-2)
    state = optimizer.init(params)

    def loss(params, x, y):
        return frit.mean((frit.tanh(x @ params[0] + params[1]) @ params[2] - y) ** 2)

    @frit.compile(donate_argnums=(0, 1))
    def step(params, state, x, y):
        value, grads = combine(frit.value_and_grad(loss)(params, x, y))
        updates, state = optimizer.update(grads, state)
        return frit.optim.apply_updates(params, updates), state, value

    losses = []
    for _ in range(steps):
        params, state, value = step(params, state, inputs, targets)
        losses.append(value.item())
    return params, losses, len(exchanges(step, params, state, inputs, targets))


@case
def training_matches_one_process():
    steps = 100 if DEVICE == "cpu" else 5
    inputs = samples(24, 4)
    targets = np.sin(inputs.sum(-1, keepdims=True))
    whole = [frit.asarray(np.concatenate(x), device=DEVICE) for x in (inputs, targets)]
    expected, expected_losses, _ = train(*whole, lambda tree: tree, steps)
    params, losses, messages = train(
        own(inputs), own(targets), lambda tree: all_reduce(tree, "mean"), steps
    )
    assert messages == 1 and losses[-1] < losses[0]
    assert_identical_on_all(params)
    assert_allclose(losses, expected_losses, rtol=1e-4)
    for actual, wanted in zip(params, expected, strict=True):
        assert_allclose(np.asarray(actual), np.asarray(wanted), atol=1e-4)


@case
def ranks_with_teams_of_threads():
    x = samples(512, 512)

    @frit.compile(donate_argnums=0)
    def smooth(x, at):
        x = frit.fori_loop(0, 3, lambda _, x: all_reduce(frit.tanh(x), "mean"), x)
        return all_reduce(frit.tanh(x * x[at, 0]), "mean")

    frit.set_threads(2 + RANK % 2)
    assert "all threads" in smooth.explain(own(x), 0).report
    expected = np.tanh(np.tanh(np.tanh(x).mean(0)))
    argument = own(x)
    with pytest.raises(IndexError if RANK == LAST else RuntimeError):
        smooth(argument, 512 * (RANK == LAST))
    with pytest.raises(RuntimeError, match="disagree"):
        smooth(own(x)[RANK:], 0)
    assert_close(smooth(argument, 0), np.tanh(expected * expected[0, 0]))
    frit.set_threads(0)


@case
def disagreements():
    def disagree(wanted, function, *arguments):
        with pytest.raises(RuntimeError, match=f"the ranks disagree on array {wanted}"):
            function(*arguments)

    is_odd = RANK == LAST
    x = own(samples(2, 3))
    disagree(
        rf"1 of .*rank 0 has a sum of float32\[2, 3\], but rank {LAST} has .*32\[3, 2\]",
        all_reduce,
        [x, x.T if is_odd else x],
    )
    disagree("1 of .*no more arrays", all_reduce, [x] * (1 + is_odd))
    disagree("0 of .*a maximum", all_reduce, x, "max" if is_odd else "sum")
    disagree("0 of .*float64", all_reduce, x.astype(np.float64) if is_odd else x)
    disagree("0", all_reduce, x[:0] if is_odd else x)
    disagree("0 of .*root 1", broadcast, x, int(is_odd))
    repeat = frit.compile(lambda x: frit.fori_loop(0, 2 + is_odd, lambda _, x: all_reduce(x), x))
    disagree("0 of .*the end of the call", repeat, x)
    with pytest.raises(ValueError, match=f"the root is {SIZE}"):
        broadcast(x, SIZE)
    assert_close(all_reduce(x), samples(2, 3).sum(0))


@case
def a_failure_on_one_rank_changes_no_rank():
    x = samples(4)
    step = frit.compile(lambda x, at: x + all_reduce(x[at]), donate_argnums=0)
    argument = own(x)
    expected = (IndexError, "^index|take") if RANK == LAST else (RuntimeError, f"rank {LAST} fail")
    with pytest.raises(expected[0], match=expected[1]):
        step(argument, 9 if RANK == LAST else 0)
    assert_array_equal(np.asarray(argument), x[RANK])
    assert_close(step(argument, 1), x[RANK] + x[:, 1].sum())


@case
def a_rank_that_runs_out_of_memory():
    step = frit.compile(lambda x: all_reduce(frit.broadcast_to(x, (2**22,)))[0])
    x = own(samples())
    frit.memory.set_limit("8MiB" if RANK == 0 else None, DEVICE)
    with pytest.raises(RuntimeError if RANK else MemoryError, match="over the memory limit"):
        step(x)
    frit.memory.set_limit(None, DEVICE)


@case
def a_call_that_is_cancelled_on_one_rank():
    def interrupt(*_):
        raise KeyboardInterrupt

    @frit.compile(donate_argnums=0)
    def endless(x):
        return frit.fori_loop(0, 10**12, lambda _, x: all_reduce(x, "mean"), x)

    x = own(samples())
    with pytest.raises(RuntimeError, match="disagree"):  # so that it has been compiled
        endless(x) if RANK == LAST else all_reduce(x, "max")
    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.2 * (RANK == LAST))
    with pytest.raises(KeyboardInterrupt if RANK == LAST else RuntimeError):
        endless(x)
    assert_close(all_reduce(x), samples().sum())


@case
def diagnostics():
    step = frit.compile(lambda x: all_reduce(frit.sqrt(x)) + 1)
    assert step.profile(own(np.ones(SIZE, np.float32))).kinds["exchange"].runs == 1
    origin = "made by sqrt" if RANK == LAST else "came from another rank"
    with frit.debug_nans(), pytest.raises(FloatingPointError, match=origin):
        step(own(np.float32(LAST - 0.5 - np.arange(SIZE))))


@case
def a_forked_child_is_no_rank():
    step, x = frit.compile(all_reduce), own(samples())
    step(x)
    child = os.fork()
    if not child:
        with pytest.raises(RuntimeError, match="forked child"):
            step(x)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    assert_close(step(x), samples().sum())


for name in sys.argv[2:] or CASES:
    CASES[name]()
print("passed")
