"""Loading and calling ONNX models, and what the onnx package's node tests leave out."""

import inspect
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper, parser
from onnx.reference import ReferenceEvaluator

import frit

random = np.random.default_rng(0)


def floats(*shape):
    return random.normal(size=shape).astype(np.float32)


def parse(text, opset=18, **initializers):
    model = parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(a, k) for k, a in initializers.items())
    return model


def load(text, opset=18, **initializers):
    return frit.onnx.load(parse(text, opset, **initializers))


def assert_close(actual, expected):
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=1e-4, atol=1e-5)


SCALE = "g (float[N, 3] x) => (float[N, 3] y) { y = Mul(x, w) }"


# ---- Calls ----


def test_names_and_example_inputs():
    model = load("g (float[N, ?] x, int32[N] n) => (float y, int32 z) { y = Neg(x) z = Neg(n) }")
    assert (model.input_names, model.output_names) == (("x", "n"), ("y", "z"))
    assert model.dim_names == ("N", "x.1")
    x, n = model.example_inputs({"N": 2, "x.1": 5})
    assert (x.shape, x.dtype, n.shape, n.dtype) == ((2, 5), np.float32, (2,), np.int32)
    for dims, message in [
        ({}, "no size is given .* 'N', 'x.1'"),
        ({"batch": 1}, "no dynamic dimension 'batch'; it has 'N', 'x.1'"),
        ({"N": -1, "x.1": 1}, "negative size .* 'N'"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.example_inputs(dims)


def test_the_signature_has_the_inputs_names():
    model = load(
        'g (float "input.1", float input_1, float "0", float weights) => (float weights) {}'
    )
    assert str(inspect.signature(model)) == "(input_1, input_1_, _0, weights_, /, *, weights=None)"


def test_arguments_are_checked():
    model = load(SCALE, w=np.float32([1, 2, 3]))
    assert model([[1, 1, 2]])[0].tolist() == [[1, 2, 6]]
    with pytest.raises(TypeError, match=r"takes 1 inputs \('x'\), but was given 0"):
        model()
    with pytest.raises(TypeError, match="'x' must hold float32, not float64"):
        model(np.ones((1, 3)))
    with pytest.raises(ValueError, match=r"'x' must have shape \[N, 3\], not \[2, 1\]"):
        model(floats(2, 1))
    with pytest.raises(ValueError, match="has no weight 'v'"):
        model(floats(1, 3), weights={"v": floats(3)})
    with pytest.raises(ValueError, match=r"'w' must have shape \[3\]"):
        model(floats(1, 3), weights={"w": floats(1)})


def test_results_and_weights_are_the_callers_own():
    model = load("g (float[3] x) => (float[3] x, float[3] w) {}", w=np.float32([1, 2, 3]))
    x = frit.zeros(3)
    for array in (*model(x), model.weights()["w"]):
        array[0] = 9
    assert [array.tolist() for array in model(x)] == [[0, 0, 0], [1, 2, 3]]


def test_weights_leave_out_what_training_must_not_change():
    model = load(
        """g (float[1, 2, 2, 2] x) => (float y) {
            variance = Identity(ones)
            a = BatchNormalization(x, scale, bias, mean, variance)
            b = Resize(a, "", scales)
            c = Mul(b, half)
            y = Reshape(c, shape)
        }""",
        **{name: floats(2) for name in ("scale", "bias", "mean", "ones")},
        scales=np.float32([1, 1, 2, 2]),
        half=np.array(0.5, np.float32),
        shape=np.int64([-1]),
    )
    assert list(model.weights()) == ["scale", "bias"]


def test_a_failure_names_the_node():
    model = load("g (float[N] x) => (float y) { [total] y = Add(x, w) }", w=floats(3))
    with pytest.raises(ValueError, match=r"Add 'total': add\(float32\[2\], float32\[3\]\)"):
        model(floats(2))


def test_a_shape_may_come_from_shapes_but_not_from_arguments():
    folded = load("""g (float[N, M] x) => (float y) {
        shape = Shape(x)
        count = ReduceProd(shape)
        two = Constant<value_ints = [2]>()
        half = Div(count, two)
        target = Concat<axis = 0>(two, half)
        y = Reshape(x, target)
    }""")
    assert frit.compile(folded)(floats(3, 4))[0].shape == (2, 6)
    model = load("g (float[N] x, int64[2] shape) => (float y) { y = Reshape(x, shape) }")
    with pytest.raises(frit.TracerError, match="Reshape: frit's shapes are static"):
        frit.compile(model)(floats(6), np.int64([2, 3]))
    assert frit.compile(lambda x: model(x, [2, 3]))(floats(6))[0].shape == (2, 3)


# ---- What is refused ----


def test_one_error_names_all_that_is_unsupported():
    text = """g (float8e5m2[2] x, bool c) => (float y) {
        a = NonZero(x)
        b = own.Mystery(a)
        d = own.Wrapper(b)
        e = Relu<novel = 1>(d)
        y = If(c) <then_branch = t () => (float u) { u = Det(e) },
                   else_branch = f () => (float v) { v = NonZero(e) }>
    }
    <domain: "own", opset_import: ["": 18]> Wrapper (p) => (q) { q = Unique(p) }"""
    with pytest.raises(NotImplementedError) as raised:
        load(text)
    assert str(raised.value) == (
        "frit does not support Det; NonZero; Relu with the attribute novel; Unique; own.Mystery; "
        "the element type float8e5m2"
    )


def test_opsets():
    text = "g (float[2, 2, 2] x) => (float y) { y = Softmax<axis = 1>(x) }"
    x = np.zeros((2, 2, 2), np.float32)
    assert_close(load(text, 12)(x)[0], 0.25)
    assert_close(load(text, 13)(x)[0], 0.5)
    with pytest.raises(NotImplementedError, match="Softmax as it was before opset 11"):
        load(text, 10)
    with pytest.raises(NotImplementedError, match="opset 999, which is newer"):
        load(text, 999)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Neg(z) }", "Neg uses 'z', which nothing before it defines"),
        ("z = Neg(x) }", "an output uses 'y'"),
        ("y = Add(x) }", "Add: missing a required argument"),
        ('y = Add(x, "") }', "Add: the input .* is missing"),
        ("y = Concat(x) }", "Concat: missing a required .*axis"),
        ('y = own.F(x) } <domain: "own"> F (p) => (q) { q = own.F(p) }', "nest more than 64"),
    ],
)
def test_malformed_graphs(nodes, message):
    with pytest.raises(ValueError, match=message):
        load("g (float[2] x) => (float y) { " + nodes)


@pytest.mark.parametrize("contents", [b"", b"plain text", parse(SCALE).SerializeToString()[:-20]])
def test_files_that_are_not_models(tmp_path, contents):
    (tmp_path / "m.onnx").write_bytes(contents)
    with pytest.raises(ValueError, match="m.onnx: this is not an ONNX model"):
        frit.onnx.load(tmp_path / "m.onnx")


def test_the_onnx_package_is_needed_only_to_load():
    script = "import sys; sys.modules['onnx'] = None; import frit; frit.onnx.load('m.onnx')"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "ImportError: frit.onnx.load needs the onnx package" in run.stderr


# ---- External and sparse data ----


@pytest.fixture
def with_external_data(tmp_path):
    """Writes model/m.onnx. Both model/data/w.bin and secret.bin hold the floats 0 to 3."""
    folder = tmp_path / "model"
    (folder / "data").mkdir(parents=True)
    for path in (folder / "data/w.bin", tmp_path / "secret.bin"):
        np.arange(4, dtype=np.float32).tofile(path)
    (folder / "link").symlink_to(tmp_path / "secret.bin")
    (folder / "up").symlink_to(tmp_path)
    os.mkfifo(folder / "pipe")

    def write(**entries):
        model = parse(SCALE)
        tensor = model.graph.initializer.add(name="w", dims=[3], data_type=onnx.TensorProto.FLOAT)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, value in entries.items():
            tensor.external_data.add(key=key, value=str(value))
        (folder / "m.onnx").write_bytes(model.SerializeToString())
        return folder / "m.onnx"

    return write


def test_external_data(with_external_data):
    path = with_external_data(location="data/w.bin", offset=4, length=12)
    assert frit.onnx.load(path).weights()["w"].tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match="load the model from its file"):
        frit.onnx.load(onnx.load(path, load_external_data=False))


def test_external_data_in_a_download_cache(with_external_data, tmp_path):
    """Hugging Face keeps the files in blobs/, and links to them from a snapshot."""
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "main" / "onnx"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    for name in "m.onnx", "m.onnx_data":
        (snapshot / name).symlink_to(f"../../../blobs/{len(name)}")
    np.float32([4, 5, 6]).tofile(blobs / "11")
    with_external_data(location="m.onnx_data").rename(blobs / "6")
    assert frit.onnx.load(snapshot / "m.onnx").weights()["w"].tolist() == [4, 5, 6]
    for name in "11", "6":
        (blobs / name).write_text("version https://git-lfs.github.com/spec/v1\n")
        with pytest.raises(ValueError, match="is a Git LFS pointer"):
            frit.onnx.load(snapshot / "m.onnx")
    (snapshot / "link").symlink_to(tmp_path / "secret.bin")
    for location in "link", "../../../blobs/11":
        with_external_data(location=location).rename(blobs / "6")
        with pytest.raises(ValueError, match="outside the model's folder"):
            frit.onnx.load(snapshot / "m.onnx")


def test_external_data_stays_in_the_folder(with_external_data, tmp_path):
    for location in ("../secret.bin", tmp_path / "secret.bin", "link", "up/secret.bin"):
        with pytest.raises(ValueError, match="tensor 'w': .* outside the model's folder"):
            frit.onnx.load(with_external_data(location=location))


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "absent"}, "no such regular file"),
        ({"location": "pipe"}, "no such regular file"),
        ({"location": "data/w.bin", "offset": 8}, "does not hold its 12 bytes at offset 8"),
        ({"location": "data/w.bin", "offset": -4}, "does not hold"),
        ({"location": "data/w.bin", "length": 16}, "needs 12 bytes, but its length is 16"),
    ],
)
def test_bad_external_data(with_external_data, entries, message):
    with pytest.raises(ValueError, match=message):
        frit.onnx.load(with_external_data(**entries))


@pytest.mark.parametrize("indices", [[1, 3], [[0, 1], [1, 0]]])
def test_sparse_initializers(indices):
    model = parse("g () => (float y) { y = Identity(w) }")
    parts = (
        numpy_helper.from_array(np.float32([5, 7]), "w"),
        numpy_helper.from_array(np.int64(indices)),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    assert frit.onnx.load(model)()[0].tolist() == [[0, 5, 0], [7, 0, 0]]


# ---- Functions and control flow ----


def test_complex_tensors_are_moved():
    z = floats(2) + 1j * floats(2)
    model = load("g (complex64[2] x) => (complex64[4] y) { y = Concat<axis = 0>(x, w) }", w=z * 1j)
    assert_close(model(z)[0], np.concatenate([z, z * 1j]))


def test_functions_nest_and_take_attributes():
    model = load("""g (float[2] x) => (float a, float b) {
        a = own.Outer<slope = 0.5>(x)
        b = own.Outer(x)
    }
    <domain: "own", opset_import: ["own": 1]>
    Outer <slope: float = 0.25> (x) => (y) { y = own.Inner<k: float = @slope>(x) }
    <domain: "own", opset_import: ["": 18]>
    Inner <k> (x, unused) => (y) { y = LeakyRelu<alpha: float = @k>(x) }""")
    assert [y.tolist() for y in model([-4, 4])] == [[-2, 4], [-1, 4]]


def test_a_branch_on_data_is_compiled_and_differentiated():
    model = load("""g (float[2] x, bool[1] c) => (float y) {
        y = If(c) <then_branch = t () => (float u) { u = Mul(x, x) },
                   else_branch = f () => (float v) { v = Neg(x) }>
    }""")
    slope = frit.compile(frit.grad(lambda x, c: model(x, c)[0].sum()))
    assert slope(np.float32([1, 2]), np.bool_([True])).tolist() == [2, 4]
    assert slope(np.float32([1, 2]), np.bool_([False])).tolist() == [-1, -1]


def loop(body, count=5, stacks=False):
    """Its body is given `state` and the step `i`, and gives `next` and `more`."""
    return load(
        f"""g (float[1] x) => (float y {", float all" * stacks}) {{
            yes = Constant<value = bool {{1}}>()
            y {", all" * stacks} = Loop(count, yes, x) <
                body = b (int64 i, bool c, float state)
                    => (bool more, float next {", float state" * stacks}) {{
                    {body}
                }}>
        }}""",
        count=np.array(count, np.int64),
        limit=np.float32([20]),
    )


def test_a_counted_loop_is_a_scan():
    body = "more = Identity(c) next = Mul(state, x)"
    last, stacked = frit.compile(loop(body, stacks=True))(np.float32([2]))
    assert (last.tolist(), stacked.tolist()) == ([64], [[2], [4], [8], [16], [32]])
    assert frit.grad(lambda x: loop(body)(x)[0].sum())(np.float32([2])).tolist() == [6 * 32]
    sizes = [len(frit.compile(loop(body, n)).explain(floats(1)).kernels) for n in (5, 5000)]
    assert sizes[0] == sizes[1]
    assert loop(body, 0, stacks=True)([2])[1].shape == (0, 1)


@pytest.mark.parametrize("count", [100, 2**63 - 1])
def test_a_loop_may_end_on_its_data(count):
    body = "next = Add(state, state) more = Less(next, limit)"
    doubled = frit.compile(loop(body, count))
    assert [doubled(np.float32([x]))[0].item() for x in (1, 3)] == [32, 24]
    assert loop(body, count, stacks=True)([3])[1].tolist() == [[3], [6], [12]]
    with pytest.raises(frit.TracerError, match="Loop: .* the number of steps cannot depend"):
        frit.compile(loop(body, count, stacks=True))(floats(1))


def test_a_loop_that_ends_on_its_data_keeps_to_its_count():
    model = loop("next = Add(state, state) more = Less(next, limit)", 3)
    assert frit.compile(frit.grad(lambda x: model(x)[0].sum()))(np.float32([1])).tolist() == [8]


def test_a_loop_whose_state_grows_is_unrolled():
    model = loop("more = Identity(c) next = Concat<axis = 0>(state, x)", 3)
    assert frit.compile(model)(np.float32([2]))[0].tolist() == [2, 2, 2, 2]


def test_scan_axes_and_directions():
    model = load("""g (float[2] start, float[2, 3] x) => (float total, float sums) {
        total, sums = Scan(start, x) <
            num_scan_inputs = 1, scan_input_axes = [-1], scan_input_directions = [1],
            scan_output_axes = [1], scan_output_directions = [1],
            body = b (float s, float e) => (float t, float u) { t = Add(s, e) u = Identity(t) }>
    }""")
    x = floats(2, 3)
    assert_close(model([0, 0], x)[1], np.cumsum(x[:, ::-1], axis=1)[:, ::-1])


# ---- Operators ----


@pytest.mark.parametrize(
    ("node", "shapes"),
    [
        ("Conv<strides = [2, 1, 2], pads = [1, 0, 1, 0, 1, 1], dilations = [2, 1, 1]>(x, w)",
         [(2, 2, 6, 4, 5), (3, 2, 2, 2, 3)]),
        ('Conv<auto_pad = "SAME_LOWER", strides = [2], group = 2>(x, w)', [(2, 4, 7), (6, 2, 4)]),
        ("ConvTranspose<strides = [3], pads = [2, 0], output_padding = [2]>(x, w)",
         [(1, 2, 4), (2, 3, 3)]),
    ],
)  # fmt: skip
def test_convolutions_against_the_reference(node, shapes):
    x, w = (floats(*shape) for shape in shapes)
    model = parse(f"g (float[] x) => (float[] y) {{ y = {node} }}", w=w)
    assert_close(frit.onnx.load(model)(x)[0], ReferenceEvaluator(model).run(None, {"x": x})[0])


def test_recurrent_layers_stop_at_each_length():
    weights = {"w": floats(2, 12, 2), "r": floats(2, 12, 3), "b": floats(2, 24)}
    text = """g (float[T, N, 2] x, int32[N] n) => (float y, float h, float c) {
        y, h, c = LSTM<direction = "bidirectional", hidden_size = 3>(x, w, r, b, n)
    }"""
    model, x = load(text, **weights), floats(4, 3, 2)
    y, h, c = model(x, [4, 2, 0])
    alone = model(x[:2, 1:2], [2])
    for part, expected in zip((y[:2, :, 1:2], h[:, 1:2], c[:, 1:2]), alone, strict=True):
        assert_close(part, np.asarray(expected))
    assert not (y[2:, :, 1].any() or y[:, :, 2].any() or h[:, 2].any())


def test_top_k_orders_ties_infinities_and_nan():
    text = "g (float[6] x) => (float v, int64 i) {{ v, i = TopK<largest = {}>(x, k) }}"
    x = np.float32([1, -np.inf, np.nan, 1, np.inf, -np.inf])
    orders = [load(text.format(largest), k=np.int64([6]))(x)[1].tolist() for largest in (1, 0)]
    assert orders == [[2, 4, 0, 3, 1, 5], [1, 5, 0, 3, 4, 2]]


@pytest.mark.parametrize("name", ["Elu", "Selu", "Celu", "Softplus", "Mish", "LogSoftmax"])
def test_activations_have_gradients_at_the_extremes(name):
    model = load(f"g (float[2] x) => (float y) {{ y = {name}(x) }}")
    assert frit.isfinite(frit.grad(lambda x: model(x)[0].sum())(np.float32([-200, 200]))).all()


def test_layers_between_convolutions_need_no_change_of_layout():
    w, bias = floats(16, 16, 3, 3), floats(16)
    model = load(
        """g (float[2, 12, 12, 16] last) => (float y) {
            x = Transpose<perm = [0, 3, 1, 2]>(last)
            a = Conv<pads = [1, 1, 1, 1]>(x, w, bias)
            b = Relu(a)
            c = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(b)
            d = Conv<pads = [1, 1, 1, 1]>(c, w)
            e = BatchNormalization(d, bias, bias, bias, bias)
            f = Add(e, c)
            h = Conv(f, w)
            y = Transpose<perm = [0, 2, 3, 1]>(h)
        }""",
        w=w,
        bias=bias,
    )

    def native(x):
        nn, taps = frit.nn, w.transpose(2, 3, 1, 0)
        c = nn.max_pool2d(nn.relu(nn.conv2d(x, taps) + bias), 2)
        return nn.conv2d(nn.batch_norm(nn.conv2d(c, taps), *[bias] * 4) + c, taps, 1, "valid")

    plans = [frit.compile(f).explain(floats(2, 12, 12, 16)) for f in (model, native)]
    assert [k.ops for k in plans[0].kernels] == [k.ops for k in plans[1].kernels]
    assert plans[0].peak_bytes == plans[1].peak_bytes


def test_windows_of_four_spatial_axes():
    x, w = floats(1, 2, 3, 4, 3, 4), floats(3, 2, 2, 2, 2, 2)
    model = load(
        """g (float[1, 2, 3, 4, 3, 4] x) => (float[] y, float[] z) {
            y = Conv(x, w)
            z = MaxPool<kernel_shape = [2, 2, 2, 2]>(x)
        }""",
        w=w,
    )
    windows = np.lib.stride_tricks.sliding_window_view(x[0], (2, 2, 2, 2), (1, 2, 3, 4))
    y, z = model(x)
    assert_close(y[0], np.einsum("cpqrsijkl,ocijkl->opqrs", windows, w))
    assert_close(z[0], windows.max((5, 6, 7, 8)))


# ---- Weights ----

PACKED = """g (float[N, 32, 5, 5] x) => (float[N, 64] y) {
    image = Conv<pads = [1, 1, 1, 1]>(x, filter)
    rows = Flatten(image)
    hidden = Gemm<transB = 1>(rows, first)
    y = MatMul(hidden, second)
}"""


def packed_weights():
    shapes = {"filter": (48, 32, 3, 3), "first": (160, 1200), "second": (160, 64)}
    return {name: floats(*shape) / shape[1] for name, shape in shapes.items()}


@pytest.mark.parametrize("batch", [1, 3])
def test_a_program_reads_a_models_weights_where_they_are(batch, tmp_path):
    weights, x = packed_weights(), floats(batch, 32, 5, 5)
    proto = parse(PACKED, **weights)
    onnx.save(proto, tmp_path / "model.onnx")
    model = frit.onnx.load(tmp_path / "model.onnx")
    for name, weight in model.weights().items():
        np.testing.assert_array_equal(weight, weights[name])
    (expected,) = ReferenceEvaluator(proto).run(None, {"x": x})
    assert_close(model(x)[0], expected)
    compiled = frit.compile(model)
    assert_close(compiled(x)[0], expected)
    slope = frit.compile(frit.grad(lambda x: model(x)[0].sum()))(x)
    np.testing.assert_allclose((slope * x).sum(), expected.sum(), rtol=1e-3, atol=1e-4)  # linear
    kernels = compiled.explain(x).view("kernels")
    for stored in ["[3, 3, 3, 32, 16]", "[10, 1200, 16]", "[4, 160, 16]"]:
        assert f"float32{stored}\n" in kernels


def test_a_model_outlives_the_trace_that_loaded_it():
    models, x = [], floats(2, 3)
    w = floats(3)

    def f(x):
        models.append(load(SCALE, w=w))
        return models[0](x)[0]

    assert_close(frit.grad(lambda x: f(x).sum())(x), np.tile(w, (2, 1)))
    assert_close(models[0](x)[0], x * w)


def test_changing_a_models_weights_leaves_the_model_alone():
    w = floats(3)
    model = load(SCALE, w=w)
    model.weights()["w"][:] = 0
    assert_close(model(np.ones((1, 3), np.float32))[0], [w])


def test_a_file_that_is_cut_anywhere_is_refused(tmp_path):
    whole = parse(SCALE, w=floats(3)).SerializeToString()
    for length in range(len(whole)):
        (tmp_path / "cut.onnx").write_bytes(whole[:length])
        try:
            onnx.ModelProto.FromString(whole[:length])
        except DecodeError:
            with pytest.raises(ValueError, match="not an ONNX model"):
                frit.onnx.load(tmp_path / "cut.onnx")
