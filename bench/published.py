"""Fetches the published models from Hugging Face, and leaves each as an ONNX file."""

import itertools
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import safetensors.numpy

from workloads import Array

SOURCES = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "resnet18": ("timm/resnet18.a1_in1k", "model.safetensors"),
}
NORM_EPSILON = 1e-5


def resnet(weights: dict[str, Array]) -> onnx.ModelProto:
    """A ResNet of basic blocks, from timm's weights. As in PyTorch's export for inference, each
    batch normalisation is folded into its convolution."""
    nodes: list[onnx.NodeProto] = []
    constants: list[onnx.TensorProto] = []

    def constant(array: Array) -> str:
        constants.append(onnx.numpy_helper.from_array(array, f"constant{len(constants)}"))
        return str(constants[-1].name)

    def apply(op: str, *operands: str, **attributes: Any) -> str:
        nodes.append(onnx.helper.make_node(op, operands, [f"value{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    def conv(x: str, name: str, norm: str, stride: int) -> str:
        scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + NORM_EPSILON)
        bias = weights[f"{norm}.bias"] - scale * weights[f"{norm}.running_mean"]
        filters = weights[f"{name}.weight"] * scale[:, None, None, None]
        pads = [filters.shape[-1] // 2] * 4
        return apply("Conv", x, constant(filters), constant(bias), pads=pads, strides=[stride] * 2)

    x = apply("Relu", conv("image", "conv1", "bn1", 2))
    x = apply("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
    for stage, index in itertools.product(range(1, 5), range(2)):
        block = f"layer{stage}.{index}"
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        y = apply("Relu", conv(x, f"{block}.conv1", f"{block}.bn1", stride))
        y = conv(y, f"{block}.conv2", f"{block}.bn2", 1)
        if stride > 1:
            x = conv(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = apply("Relu", apply("Add", y, x))
    x = apply("Flatten", apply("GlobalAveragePool", x))
    logits = apply(
        "Gemm", x, constant(weights["fc.weight"]), constant(weights["fc.bias"]), transB=1
    )

    describe, single = onnx.helper.make_tensor_value_info, onnx.TensorProto.FLOAT
    image = describe("image", single, [1, 3, "side", "side"])
    result = describe(logits, single, [1, len(weights["fc.bias"])])
    graph = onnx.helper.make_graph(nodes, "resnet", [image], [result], constants)
    opsets = [onnx.helper.make_opsetid("", 17)]
    return onnx.helper.make_model_gen_version(graph, opset_imports=opsets)


def fetch(path: Path) -> None:
    """Makes the file of the model that it is named for. It appears whole or not at all."""
    from huggingface_hub import hf_hub_download

    repository, name = SOURCES[path.stem]
    print(f"Fetching {repository} into {path.parent}", file=sys.stderr)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        file = Path(hf_hub_download(repository, name, local_dir=folder))
        if file.suffix == ".safetensors":
            model, file = resnet(safetensors.numpy.load_file(file)), file.with_suffix(".onnx")
            onnx.save(model, file)
        file.replace(path)
