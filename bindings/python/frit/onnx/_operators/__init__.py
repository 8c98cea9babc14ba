"""The standard operators, a module for each family. `table` says how one is written."""

from frit.onnx._operators import (  # noqa: F401
    activations,
    control,
    convolution,
    creation,
    elementwise,
    grid_sample,
    indexing,
    normalization,
    pooling,
    products,
    quantization,
    recurrent,
    reductions,
    resize,
    sequences,
    shapes,
)
from frit.onnx._operators.table import FIRST_OPSET, LAST_OPSET, Operator, find_operator

__all__ = ["FIRST_OPSET", "LAST_OPSET", "Operator", "find_operator"]
