"""ONNX models as functions of frit arrays. Loading needs the `onnx` package."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from frit.onnx._model import Model

if TYPE_CHECKING:
    from onnx import ModelProto
else:
    ModelProto = object  # for typing.get_type_hints, without importing onnx

__all__ = ["Model", "load"]


def load(model: str | os.PathLike[str] | ModelProto, /) -> Model:
    """Reads a model, from a file or as the `onnx` package holds it.

    Raises NotImplementedError, naming all that frit lacks, or ValueError for a malformed model.
    External data must lie in the file's folder or below it, or be a link to the same folder as
    the file is, as in Hugging Face's cache.
    """
    try:
        import onnx  # noqa: F401
    except ImportError as error:
        raise ImportError(
            f"frit.onnx.load needs the onnx package ({error}); install it with `pip install onnx`"
        ) from error
    from frit.onnx._reader import read_model

    return read_model(model)
