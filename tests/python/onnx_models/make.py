"""Writes the models of this folder with PyTorch's two exporters, and PyTorch's own results.

    pip install torch onnx onnxscript
    python tests/python/onnx_models/make.py

NAME.npz has inputs, outputs, and the gradient of the sum of squares of the first output by the
first input and by each parameter. The batch differs from that of the export.
"""

from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn
from torch.nn import functional

FOLDER = Path(__file__).parent


class Convolutional(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
        )
        self.block = nn.Sequential(
            nn.Conv2d(8, 8, 3, padding=2, dilation=2, groups=8),
            nn.GroupNorm(2, 8),
            nn.Hardswish(),
            nn.AvgPool2d(2, ceil_mode=True),
            nn.ConvTranspose2d(8, 8, 3, stride=2, padding=1, groups=2),
        )
        self.head = nn.Sequential(
            nn.Upsample(scale_factor=2, mode="bilinear"),
            nn.Conv2d(8, 6, 3, stride=2, padding=1, padding_mode="reflect"),
            nn.SiLU(),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(6, 4),
        )
        self.stem[1].running_mean.normal_()
        self.stem[1].running_var.uniform_(0.5, 2)

    def forward(self, x):
        x = self.stem(x)
        return self.head(x + self.block(x))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 5, bidirectional=True, batch_first=True)
        self.gru = nn.GRU(10, 6, batch_first=True)
        self.rnn = nn.RNN(6, 3, batch_first=True)

    def forward(self, x):
        x, (_, cell) = self.lstm(x)
        return self.rnn(self.gru(x)[0])[0], cell


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens = nn.Embedding(11, 8)
        self.places = nn.Parameter(torch.randn(16, 8))
        self.encoder = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True)
        self.norm = nn.LayerNorm(8)
        self.project = nn.Linear(8, 24)
        self.head = nn.Linear(8, 11)

    def forward(self, tokens):
        batch, length = tokens.shape
        x = self.encoder(self.tokens(tokens) + self.places[:length])
        parts = self.project(self.norm(x)).split(8, dim=-1)
        heads = [part.view(batch, length, 2, 4).transpose(1, 2) for part in parts]
        seen = functional.scaled_dot_product_attention(*heads, is_causal=True)
        return self.head(x + seen.transpose(1, 2).reshape(batch, length, 8))


def mlp():
    return nn.Sequential(
        nn.Linear(6, 16),
        nn.ReLU(),
        nn.Dropout(0.1),
        nn.Linear(16, 16),
        nn.GELU(),
        nn.Linear(16, 3),
        nn.LogSoftmax(-1),
    )


# The module, a batch for it, and the opset for the TorchScript exporter.
MODELS = {
    "mlp": (mlp, lambda n: torch.randn(n, 6), 11),
    "cnn": (Convolutional, lambda n: torch.randn(n, 3, 10, 10), 13),
    "rnn": (Recurrent, lambda n: torch.randn(n, 5, 4), 11),
    "transformer": (Transformer, lambda n: torch.randint(11, (n, 5)), 14),
}


def drop_metadata(path):
    """Stack traces are most of a small file, and name the folders of the machine that wrote it."""
    model = onnx.load(path)
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    onnx.save(model, path)


def write(name, make_module, make_batch, opset):
    torch.manual_seed(0)
    module, example = make_module().eval(), (make_batch(2),)
    exports = {
        "script": {"dynamo": False, "opset_version": opset, "dynamic_axes": {"x": {0: "batch"}}},
        "dynamo": {"dynamo": True, "external_data": False, "dynamic_shapes": ({0: "batch"},)},
    }
    for exporter, options in exports.items():
        path = FOLDER / f"{name}_{exporter}.onnx"
        torch.onnx.export(module, example, path, input_names=["x"], **options)
        drop_metadata(path)

    x = make_batch(3)
    outputs = module(x.requires_grad_(x.is_floating_point()))
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    outputs[0].square().sum().backward()
    arrays = {"x": x, **{f"output{i}": output for i, output in enumerate(outputs)}}
    for key, value in [("x", x), *module.named_parameters()]:
        if value.grad is not None:
            arrays[f"gradient:{key}"] = value.grad
    np.savez_compressed(FOLDER / name, **{key: a.detach().numpy() for key, a in arrays.items()})


if __name__ == "__main__":
    for name, model in MODELS.items():
        write(name, *model)
