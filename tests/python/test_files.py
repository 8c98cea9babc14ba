"""frit.save and frit.load, against the safetensors package and NumPy."""

import collections
import dataclasses
import errno
import json
import os
import pickle
import resource
import signal
import struct
import zipfile
from typing import Any, NamedTuple

import numpy as np
import pytest
import safetensors.numpy

import frit

DTYPES = ["bool", "float32", "float64"] + [f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)]


class Layer(NamedTuple):
    w: Any
    b: Any


@dataclasses.dataclass(frozen=True)
class Model:
    layers: Any
    activation: Any = dataclasses.field(default="relu", metadata={"static": True})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.safetensors"


def assorted():
    rng = np.random.default_rng(0)
    return {
        f'{dtype} é"\\\n{shape}': np.asarray(rng.uniform(0, 100, shape) // 3).astype(dtype)
        for dtype in DTYPES
        for shape in [(), (3,), (2, 0), (3, 1, 5)]
    }


def assert_same(actual, expected):
    assert frit.tree.structure(actual) == frit.tree.structure(expected)
    for a, b in zip(frit.tree.leaves(actual), frit.tree.leaves(expected), strict=True):
        assert type(a) is (frit.Array if hasattr(b, "dtype") else type(b))
        a, b = np.asarray(a), np.asarray(b)
        assert (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())


def write(path, header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def entry(begin, end, shape=(2,), dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


def test_the_safetensors_package_reads_what_frit_writes(path):
    arrays = assorted()
    frit.save(path, arrays)
    assert_same(frit.tree.map(frit.asarray, safetensors.numpy.load_file(path)), arrays)
    assert list(frit.load(path)) == list(arrays)


def test_frit_reads_what_the_safetensors_package_writes(path):
    safetensors.numpy.save_file(assorted(), path, metadata={"format": "pt"})
    assert_same(frit.load(path), assorted())


def test_every_float_of_16_bits_is_kept(path):
    bits = np.arange(1 << 16, dtype=np.uint16)
    size = bits.nbytes
    header = {
        "h": entry(0, size, bits.shape, "F16"),
        "b": entry(size, 2 * size, bits.shape, "BF16"),
    }
    write(path, header, 2 * bits.tobytes())
    loaded = frit.load(path)
    assert (loaded["h"].dtype, loaded["b"].dtype) == (frit.float16, frit.bfloat16)
    frit.save(path, loaded)
    assert path.read_bytes().endswith(2 * bits.tobytes())
    assert (frit.load(path)["h"].dtype, frit.load(path)["b"].dtype) == (frit.float16, frit.bfloat16)

    wide = frit.load(path, like=dict.fromkeys("hb", np.zeros(bits.shape, np.float32)))
    np.testing.assert_array_equal(wide["h"], bits.view(np.float16).astype(np.float32))
    assert np.asarray(wide["b"]).tobytes() == (bits.astype(np.uint32) << 16).tobytes()


def test_any_layout_is_saved_row_major(path):
    x = np.arange(24.0).reshape(4, 6)
    views = [x.T, x[::-1, 1::2], np.broadcast_to(x[0], (3, 6)), frit.asarray(x).T]
    frit.save(path, [*views, x.astype(">f8")])
    assert_same(frit.load(path), [*views, x])


def test_containers_come_back(path):
    x = np.arange(3, dtype=np.float32)
    tree = {
        "model": Model([Layer(x, None), Layer(x + 1, x + 2)], ("gelu", 2)),
        "numbers": (3, 0.1, True, -0.0, np.float32(2)),
        "ordered": collections.OrderedDict(z=x, a={2: x, "2": -x, (1, "b"): x}),
        "model.layers.0.w": x * 7,
        "__metadata__": x,
        "note": "ünïcode\0",
        "empty": [(), {}],
    }
    frit.save(path, tree)
    assert_same(frit.load(path), tree)
    assert_same(frit.load(path, like=tree), tree)
    np.testing.assert_array_equal(safetensors.numpy.load_file(path)["model.layers.1.b"], x + 2)
    for lone in x, None, 5, {}:
        frit.save(path, lone)
        assert_same(frit.load(path), lone)


def test_like_supplies_what_a_file_cannot(path):
    local = collections.namedtuple("Local", "w")(np.ones(2))
    frit.save(path, local)
    assert_same(frit.load(path).w, local.w)
    assert_same(frit.load(path, like=local), local)

    model = Model(np.ones(2), frit.nn.relu)
    frit.save(path, model)
    with pytest.raises(ValueError, match="static field of type function; pass a tree"):
        frit.load(path)
    assert_same(frit.load(path, like=Model(np.zeros(2), frit.nn.relu)), model)


def test_like_gives_form_to_a_foreign_file_and_must_match_it(path):
    w = np.ones((2, 3), np.float32)
    safetensors.numpy.save_file({"0.w": w, "0.b": 2 * w}, path)
    assert_same(frit.load(path, like=[Layer(w, w)]), [Layer(w, 2 * w)])
    for like, message in [
        ([Layer(w, w)] * 2, "lacks the array '1.w' and 1 more"),
        ([Layer(w, None)], "beyond what `like` does, the array '0.b'"),
        ([Layer(w, w.T)], r"'0.b' as float32\[2, 3\], not float32\[3, 2\]"),
        ([Layer(w, w.astype(int))], r"not int64\[2, 3\]"),
        ([Layer(w, 1.0)], "not as a number"),
    ]:
        with pytest.raises(ValueError, match=message):
            frit.load(path, like=like)


def test_resumed_training_continues_bit_for_bit(path):
    optimizer = frit.optim.adam(1e-2)

    @frit.compile(donate_argnums=0)
    def step(run):
        key, subkey = frit.random.split(run["key"])
        x = frit.random.normal(subkey, (8, 4))
        grads = frit.grad(lambda p: frit.sum(frit.tanh(x @ p.w + p.b) ** 2))(run["params"])
        updates, state = optimizer.update(grads, run["state"])
        return {
            "key": key,
            "params": frit.optim.apply_updates(run["params"], updates),
            "state": state,
        }

    params = Layer(frit.ones((4, 3)), frit.zeros(3))
    run = step(step({"key": frit.random.key(1), "params": params, "state": optimizer.init(params)}))
    frit.save(path, run)
    assert_same(step(step(frit.load(path))), step(step(run)))
    assert step.stats().compiles == 1


def test_a_file_cut_anywhere_is_refused(path):
    frit.save(path, [np.ones(3), np.zeros(2, np.int8)])
    whole = path.read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"state\.safetensors is truncated"):
            frit.load(path)


@pytest.mark.parametrize(
    ("header", "size", "message"),
    [
        ({"a": entry(0, 8)}, 9, "inconsistent: its arrays take 8 bytes, and it has 9"),
        ({"a": entry(0, 4)}, 4, "takes 8 bytes, but its offsets span 4"),
        ({"a": entry(0, 8), "b": entry(4, 12)}, 12, '"b" overlaps another array'),
        ({"a": entry(4, 12)}, 12, '"a" follows a gap'),
        ({"a": entry(8, 0)}, 8, "the second offset must be from 8"),
        ({"a": entry(0, 8, [-2])}, 8, "an extent must be from 0"),
        ({"a": entry(0, 0, [2**32, 2**32])}, 0, "over the limit of 2\\^48"),
        ({"a": entry(0, 4, [1] * 9)}, 4, "rank is over the limit"),
        ({"a": {"dtype": "F32"}}, 0, "needs a dtype, a shape and data_offsets"),
        (b'{"a":%s,"a":%s}' % (2 * (json.dumps(entry(0, 0, [0])).encode(),)), 0, "two arrays"),
        (b'{"\xff": 1}', 0, "not UTF-8"),
        (b"[]", 0, "at byte 0 of the header: expected '{'"),
        ({"__metadata__": {"frit.tree": '[1, ["array", "a"]]'}}, 0, "lacks the array 'a'"),
        ({"__metadata__": {"frit.tree": '[1, ["list", []]]'}, "a": entry(0, 8)}, 8, "no place"),
        ({"__metadata__": {"frit.tree": "[" * 100_000}}, 0, "does not fit the containers"),
        ({"__metadata__": {"frit.tree": "[2, []]"}}, 0, "version 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_inconsistent_file_is_refused(path, header, size, message):
    write(path, header, bytes(size))
    with pytest.raises(ValueError, match=message):
        frit.load(path)


def test_bad_arguments_are_named(path):
    write(path, {"a": entry(0, 2, dtype="F8_E4M3")}, bytes(2))
    with pytest.raises(TypeError, match="F8_E4M3, which frit lacks"):
        frit.load(path)
    with pytest.raises(TypeError, match=r"'a\.1' is of type set"):
        frit.save(path, {"a": [1, set()]})
    with pytest.raises(TypeError, match="save takes a path first, not dict"):
        frit.save({}, path)
    with pytest.raises(FileNotFoundError, match=r"cannot read .*absent"):
        frit.load(path.with_name("absent"))
    with pytest.raises(IsADirectoryError):
        frit.save(path.parent, {})
    with pytest.raises(frit.TracerError):
        frit.compile(lambda x: frit.save(path, x))(1.0)


def test_a_save_that_fails_leaves_the_old_file(path):
    frit.save(path, [1])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OSError, match="cannot write") as caught:
            frit.save(path, np.zeros(1 << 20))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert caught.value.errno == errno.EFBIG
    assert os.listdir(path.parent) == [path.name]
    assert frit.load(path) == [1]


def test_a_save_keeps_permissions_and_follows_links(path):
    frit.save(path, [1])
    path.chmod(0o600)
    link = path.with_name("latest")
    link.symlink_to(path.name)
    frit.save(link, [2])
    assert link.is_symlink()
    assert (frit.load(path), path.stat().st_mode & 0o777) == ([2], 0o600)


def test_numpy_s_files(tmp_path):
    arrays = assorted() | {"half": np.float16([1.5, -2]), "swapped": np.array([1, 2], ">i4")}
    arrays["columns"] = np.asfortranarray(np.arange(6.0).reshape(2, 3))
    np.savez(tmp_path / "plain.npz", **arrays)
    np.savez_compressed(tmp_path / "packed.npz", **arrays)
    singles = {}
    for name, x in arrays.items():
        np.save(tmp_path / "x.npy", x)
        singles[name] = frit.load(tmp_path / "x.npy")
    for loaded in singles, frit.load(tmp_path / "plain.npz"), frit.load(tmp_path / "packed.npz"):
        assert list(loaded) == list(arrays)
        for name, x in arrays.items():
            assert isinstance(loaded[name], frit.Array)
            assert loaded[name].dtype.name == x.dtype.name
            np.testing.assert_array_equal(loaded[name], x)
    with pytest.raises(ValueError, match=r"as float64\[2, 3\], not float32\[6\]"):
        frit.load(tmp_path / "x.npy", like=frit.zeros(6))


def test_a_bad_npz_file_is_refused(tmp_path):
    path = tmp_path / "x.npz"
    np.savez(path, x=np.array([{}]))
    with pytest.raises(ValueError, match=r"x\.npz cannot be read .* Object arrays"):
        frit.load(path)
    np.savez(path, x=np.clongdouble([1]))
    with pytest.raises(TypeError, match="'x' has the element type complex256"):
        frit.load(path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match=r"x\.npz cannot be read"):
        frit.load(path)


def test_other_formats_are_named(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({}))
    for contents, name in [
        (path.read_bytes(), "a PyTorch checkpoint"),
        (pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2), "a PyTorch checkpoint"),
        (pickle.dumps({"w": [1.0]}), "a Python pickle"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "a Git LFS pointer"),
        (b"<!DOCTYPE html>\n<html>", "a web page"),
    ]:
        path.write_bytes(contents)
        for load in frit.load, frit.load_graph:
            with pytest.raises(ValueError, match=f"is {name}"):
                load(path)


def test_a_tensor_may_have_fields_that_the_format_lacks(path):
    extra = {"note": "}", "scale": -1.5e-3, "more": {"a": [None, True, {}], "b": []}}
    write(path, {"a": extra | entry(0, 2, dtype="U8") | {"shape": [2], "last": 1}}, b"\1\2")
    assert frit.load(path)["a"].tolist() == safetensors.numpy.load_file(path)["a"].tolist()


def test_a_weak_float_stays_weak(path):
    tree = {"rates": frit.arange(3) / 10, "wide": frit.asarray(np.zeros(3))}
    frit.save(path, tree)
    for loaded in frit.load(path), frit.load(path, like=tree):
        assert loaded["rates"].tolist() == [0, 0.1, 0.2]
        assert (loaded["rates"] * frit.ones(3)).dtype == np.float32
        assert (loaded["wide"] * frit.ones(3)).dtype == np.float64
    frit.save(path, tree | {"rates": frit.ones(3)})  # as 0.1.0 saved such a value
    assert frit.load(path, like=tree)["rates"].tolist() == [1, 1, 1]
