"""frit as a platform of JAX: arrays, donation, callbacks, errors, and what it leaves alone."""

import gc
import os
import subprocess
import sys
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_xla import assert_close, check, on
from jax import lax
from jax.experimental import io_callback

X = np.arange(12, dtype=np.float32).reshape(3, 4)


def python(script, **environment):
    environment = {name: value for name, value in (os.environ | environment).items() if value}
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, env=environment
    )
    return done.stdout + done.stderr


def test_the_variable_is_all_that_it_takes():
    script = "import jax; x = jax.numpy.ones(3) + 1; print(x.device.platform, x)"
    assert python(script) == "frit [2. 2. 2.]\n"


@pytest.mark.parametrize("platforms", ["", "cpu"])
def test_it_is_not_even_imported_unless_it_is_asked_for(platforms):
    script = "import jax, sys; print(jax.devices()[0].platform, 'frit' in sys.modules)"
    assert python(script, JAX_PLATFORMS=platforms).splitlines()[0] == "cpu False"


@pytest.mark.parametrize("version", ["0.9.2", "0.13.0"])
def test_another_version_of_jax_is_refused(version):
    numbers = tuple(map(int, version.split(".")))
    script = f"import jax; jax.__version__, jax.__version_info__ = '{version}', {numbers}\n"
    assert f"frit works with JAX 0.10 to 0.12, but this is JAX {version}" in python(
        script + "jax.devices()"
    )


def test_a_device_that_is_not_there_is_named():
    assert "abacus" in python("import jax; jax.devices()", FRIT_JAX_DEVICE="abacus")


def test_numpy_reads_an_array_in_place():
    x = jnp.asarray(X) + 1
    view = np.asarray(x)
    assert view.ctypes.data == x.unsafe_buffer_pointer() and not view.flags.writeable
    x.delete()
    gc.collect()
    jnp.zeros(X.shape).block_until_ready()
    np.testing.assert_array_equal(view, X + 1)


def test_host_arrays_of_any_layout_are_copied():
    for host in X.copy(), X.copy().T, X.copy()[::-1, ::2], np.zeros((0, 3), np.float32):
        expected, x = host.copy(), jax.device_put(host)
        host[...] = -1
        np.testing.assert_array_equal(x, expected)


def test_a_donated_array_is_updated_in_place():
    add = jax.jit(lambda x, y: x + y, donate_argnums=0)
    x = jnp.asarray(X) + 0
    address = x.unsafe_buffer_pointer()
    y = add(x, 1)
    assert x.is_deleted() and y.unsafe_buffer_pointer() == address
    with pytest.raises((RuntimeError, ValueError), match="deleted"):
        add(x, 1)
    view = np.asarray(y)
    np.testing.assert_array_equal(add(y, y), 2 * X + 2)
    np.testing.assert_array_equal(view, X + 1)


def test_a_call_that_fails_keeps_what_was_donated():
    def refuse(x):
        raise KeyError("no such thing")

    step = jax.jit(lambda x: x + jax.pure_callback(refuse, x, x), donate_argnums=0)
    x = jnp.asarray(X) + 0
    with pytest.raises(Exception, match="KeyError: 'no such thing'"):
        step(x)
    np.testing.assert_array_equal(x, X)


def test_callbacks_run_in_order_in_loops_and_branches(capsys):
    seen = []

    def note(x):
        seen.append(int(x))
        return np.int32(len(seen))

    @jax.jit
    def run(xs):
        def step(total, x):
            lax.cond(x % 2, lambda: jax.debug.print("odd {}", x, ordered=True), lambda: None)
            io_callback(note, x, 10 * x, ordered=True)
            return total + jax.pure_callback(np.square, x, x), None

        return lax.scan(step, 0, xs)[0]

    gc.collect()
    for _ in range(2):
        assert run(jnp.arange(4)) == 14
        gc.collect()
    jax.effects_barrier()
    assert seen == [0, 10, 20, 30] * 2 and capsys.readouterr().out == "odd 1\nodd 3\n" * 2


def test_a_callback_of_the_wrong_shape_is_an_error():
    with pytest.raises(Exception, match=r"float32\[4\], not float32\[3, 4\]"):
        jax.pure_callback(lambda x: x[0], X, X)


def test_one_error_names_all_that_is_lacked():
    def program(x):
        return lax.rng_uniform(0.0, 1.0, (2,)), x.astype(jnp.float8_e5m2), x.astype(jnp.int4)

    with pytest.raises(Exception, match="frit lacks") as error:
        jax.jit(program)(X)
    assert all(name in str(error.value) for name in ("rng_v1", "float8_e5m2", "int4"))


def test_eager_ops_of_new_shapes_compile_no_programs():
    script = """
import jax.numpy as jnp
for n in range(1, 30):
    assert float((jnp.tanh(jnp.ones((n, 3))) * 2 + 1).sum()) > 0
print("done")"""
    assert python(script, FRIT_DEBUG="report") == "done\n"


@pytest.mark.parametrize("length", [3, 100_000])
def test_subnormals_are_flushed_as_xla_does(length):
    x = np.full(length, 1e-40, np.float32)
    check(lambda x: x * 2, x)
    check(lambda x: (x * 2, x > 0, x), x)


def test_integers_and_zeros_have_xlas_edges():
    edges = np.array([0, 1, -1, 7, -7, 31, 32, -(2**31), 2**31 - 1], np.int32)
    shifts = lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic

    def integers(a, b):
        return [op(a, b) for op in (lax.div, lax.rem, *shifts)], lax.clz(a), lax.population_count(a)

    check(integers, *np.meshgrid(edges, edges))
    floats = np.array([0.0, -0.0, 0.5, -2.5, 0.49999997, np.inf, np.nan, 3e9], np.float32)

    def reals(a, b):
        parts = lax.bitcast_convert_type(a, np.uint8)
        return (
            (lax.max(a, b), lax.min(a, b), lax.max(a, 0.0), lax.min(0.0, a), lax.sign(a)),
            (lax.round(a), a.astype(np.int32), lax.reduce_precision(a, 4, 2)),
            (parts, lax.bitcast_convert_type(parts, np.int32)),
        )

    check(reals, *np.meshgrid(floats, floats))


def test_random_numbers_are_xlas():
    def bits(key):
        keys = jax.random.split(key, 3)
        return jax.random.bits(keys[0], (5, 7)), jax.random.permutation(keys[1], 20), keys

    for kind in "threefry2x32", "rbg":
        check(bits, jax.random.key(42, impl=kind))
    check(lambda key: jax.random.normal(key, (100,)), jax.random.key(1), steps=8)


@pytest.mark.parametrize("side", [3, 11])
def test_all_of_linalg_in_64_bits(side):
    la = jnp.linalg
    a, b = np.random.default_rng(side).normal(size=(2, side, side))
    tall = np.concatenate([a, b[:2]])

    def everything(a, b, tall):
        positive = a @ a.T + jnp.eye(side)
        return (
            (la.cholesky(positive), la.solve(a, b), la.inv(a), la.det(a), la.slogdet(a)),
            (
                la.qr(tall),
                la.qr(tall, "complete"),
                la.qr(tall.T),
                la.qr(tall + 1j * tall**2, "raw"),
            ),
            (la.eigh(positive).eigenvalues, abs(la.eigh(a, "U", False).eigenvectors)),
            (la.svdvals(tall), abs(la.svd(tall, full_matrices=False).U), la.pinv(tall)),
            (la.lstsq(tall, tall[:, 0] ** 2), la.matrix_rank(a), la.cond(a), la.norm(a, "nuc")),
            (jax.scipy.linalg.lu(tall), jax.scipy.linalg.lu(tall.T), jax.scipy.linalg.expm(a)),
            (jnp.fft.rfft2(tall), jnp.fft.irfft(a), jnp.sort(abs(la.eigvals(a)))),
            jax.grad(lambda a: la.solve(a, b).sum() + la.svdvals(a).sum())(a),
        )

    with jax.enable_x64():
        check(everything, a, b, tall, steps=10_000)


def test_a_mesh_of_one_device_changes_nothing():
    mesh = jax.sharding.Mesh(jax.devices()[:1], ("data",))
    rows = jax.sharding.NamedSharding(mesh, jax.P("data"))
    total = jax.shard_map(
        lambda x: lax.psum(x, "data"), mesh=mesh, in_specs=jax.P("data"), out_specs=jax.P()
    )
    y = jax.jit(lambda x: total(lax.with_sharding_constraint(x + 1, rows)))(jax.device_put(X, rows))
    np.testing.assert_array_equal(y, X + 1)
    np.testing.assert_array_equal(jax.pmap(lambda x: lax.pmean(x, "i"), "i")(X[None]), X[None])


def test_threads_call_at_once():
    step = jax.jit(lambda x: (jnp.sin(x) @ x.T, x + 1))
    shared, results = jnp.asarray(X), []
    work = lambda: results.extend(step(shared)[0] + 0 for _ in range(200))  # noqa: E731
    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_close([np.asarray(x) for x in results], on("cpu", step, X)[:1] * 800, steps=8)


def test_memory_is_counted_and_given_back():
    def in_use():
        gc.collect()
        return jax.devices()[0].memory_stats()["bytes_in_use"]

    before = in_use()
    x = jnp.ones(1 << 20) * 2
    assert in_use() >= before + x.nbytes
    del x
    assert in_use() <= before + 1024
