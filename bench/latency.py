"""Times one call of an exported forward pass, beside ONNX Runtime on the same weights."""

import argparse
import ctypes
import dataclasses
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

import frit
import models
from runners import median_step
from systems import Runner
from systems.frit import Frit
from tables import duration, print_table, size
from workloads import POOL, TAPS, WORKLOADS, Array, Workload, count, starting_data

Contender = Callable[[int], tuple[Callable[[], Any], Array]]  # of threads: a call, and its result


def onnx_model(workload: Workload, parameters: list[Array], x: Array) -> bytes:
    """The network as PyTorch would export it, for an input that has its channels first."""
    nodes: list[onnx.NodeProto] = []
    constants: list[onnx.TensorProto] = []

    def apply(op: str, *arrays: Array, **attributes: Any) -> None:
        names = [f"constant{len(constants) + i}" for i in range(len(arrays))]
        constants.extend(map(onnx.numpy_helper.from_array, arrays, names))
        operand, result = f"value{len(nodes)}", f"value{len(nodes) + 1}"
        nodes.append(onnx.helper.make_node(op, [operand, *names], [result], **attributes))

    layers = list(zip(parameters[::2], parameters[1::2], strict=True))
    for weights, bias in layers[:-1]:
        if weights.ndim == 2:
            apply("Gemm", weights, bias)
            apply("Relu")
        else:
            apply("Conv", weights.transpose(3, 2, 0, 1), bias, pads=[TAPS // 2] * 4)
            apply("Relu")
            apply("MaxPool", kernel_shape=[POOL] * 2, strides=[POOL] * 2)
    weights, bias = layers[-1]
    if workload.model == "cnn":
        apply("Flatten")
        by_pixel = weights.reshape(-1, workload.widths[-2], len(bias))
        weights = by_pixel.transpose(1, 0, 2).reshape(weights.shape)
    apply("Gemm", weights, bias)

    given, result = (
        [onnx.helper.make_tensor_value_info(f"value{index}", onnx.TensorProto.FLOAT, shape)]
        for index, shape in [(0, x.shape), (len(nodes), (len(x), len(bias)))]
    )
    graph = onnx.helper.make_graph(nodes, "network", given, result, constants)
    opsets = [onnx.helper.make_opsetid("", 17)]
    model: bytes = onnx.helper.make_model_gen_version(
        graph, opset_imports=opsets
    ).SerializeToString()
    return model


class Network:
    """Each method prepares a call from Python, with its arrays bound beforehand if it can."""

    def __init__(self, workload: Workload, folder: Path) -> None:
        self.workload, self.folder = workload, folder
        self.parameters, (self.x, _) = starting_data(workload)
        layers = list(zip(self.parameters[::2], self.parameters[1::2], strict=True))
        self.channels_first = np.ascontiguousarray(np.moveaxis(self.x, -1, 1))
        model = models.MODELS[workload.model]
        self.forward = lambda x: model(Frit("cpu"), workload, layers, x)

    def new_result(self) -> Array:
        return np.zeros((self.workload.batch, self.workload.widths[-1]), np.float32)

    def exported(self, threads: int) -> tuple[Callable[[], Any], Array]:
        path, result = self.folder / f"{threads}.so", self.new_result()
        if not path.exists():
            frit.compile(self.forward).export(path, self.x, name="forward", threads=threads)
        entry = ctypes.CDLL(str(path)).forward
        x, y = (array.ctypes.data_as(ctypes.c_void_p) for array in (self.x, result))
        return lambda: entry(x, y, None), result

    def jit(self, threads: int) -> tuple[Callable[[], Any], Array]:
        frit.set_threads(threads)
        compiled, x = frit.compile(self.forward), frit.asarray(self.x)
        return lambda: compiled(x), np.asarray(compiled(x))

    def onnx_runtime(self, threads: int) -> tuple[Callable[[], Any], Array]:
        x, result = self.channels_first, self.new_result()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        model = onnx_model(self.workload, self.parameters, x)
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        binding = session.io_binding()
        binding.bind_cpu_input("value0", x)
        name = session.get_outputs()[0].name
        binding.bind_output(name, "cpu", 0, np.float32, result.shape, result.ctypes.data)
        return lambda: session.run_with_iobinding(binding), result


def measure(contender: Contender, threads: int, seconds: float, expected: Array) -> float:
    """A session is gone by the end, so its threads do not spin beside the next contender."""
    call, result = contender(threads)
    call()
    np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-5)
    return median_step(Runner(call, lambda: None), seconds)


def compare(network: Network, threads: int, options: argparse.Namespace) -> dict[str, str]:
    contenders = [network.exported, network.jit, network.onnx_runtime]
    expected = network.jit(threads)[1]
    rounds = [
        [measure(each, threads, options.seconds / options.rounds, expected) for each in contenders]
        for _ in range(options.rounds)
    ]
    exported, jit, peer = map(statistics.median, zip(*rounds, strict=True))
    return {
        "Threads": str(threads),
        "Exported": duration(exported),
        "JIT": duration(jit),
        "ONNX Runtime": duration(peer),
        "Speed-up": f"{peer / exported:.2f}x",
        "Library": size((network.folder / f"{threads}.so").stat().st_size),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run latency", description=__doc__)
    parser.add_argument("--batch", type=count, default=1)
    parser.add_argument("--seconds", type=float, default=1, help="for each figure (1)")
    parser.add_argument("--rounds", type=count, default=3, help="in which they take turns (3)")
    options = parser.parse_args()
    rows, thread_counts = [], sorted({1, frit.get_threads()})
    for name in "mnist", "cnn":
        with tempfile.TemporaryDirectory() as folder:
            workload = dataclasses.replace(WORKLOADS[name], batch=options.batch)
            network = Network(workload, Path(folder))
            rows += [{"Workload": name, **compare(network, n, options)} for n in thread_counts]
    title = f"A forward pass on a batch of {options.batch}; ONNX Runtime {onnxruntime.__version__}"
    print_table(title, rows)


if __name__ == "__main__":
    main()
