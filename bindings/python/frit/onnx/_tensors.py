"""Element types, and the contents of tensors, in a model's file or in files beside it."""

from __future__ import annotations

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import SparseTensorProto, TensorProto, helper, numpy_helper

from frit import _core
from frit._base.types import DType

TYPE_CODES = {dtype: helper.np_dtype_to_tensor_dtype(dtype) for dtype in _core.dtypes}
_DTYPES: dict[int, DType] = {code: dtype for dtype, code in TYPE_CODES.items()}


def element_type(code: int) -> DType:
    if code not in _DTYPES:
        is_named = code in TensorProto.DataType.values()
        name = TensorProto.DataType.Name(code).lower() if is_named else code
        raise NotImplementedError(f"the element type {name}")
    return _DTYPES[code]


def _frozen(array: NDArray[Any]) -> NDArray[Any]:
    """A compiled function need not watch an array that cannot change."""
    array.flags.writeable = False
    return array


def read_tensor(tensor: TensorProto, model: Path | None) -> NDArray[Any]:
    """`model` is the model's file, if it has one."""
    dtype = element_type(tensor.data_type)
    try:
        if any(extent < 0 for extent in tensor.dims):
            raise ValueError(f"its shape is {list(tensor.dims)}")
        if tensor.data_location == TensorProto.EXTERNAL:
            return _frozen(_read_external(tensor, dtype, model))
        return _frozen(np.asarray(numpy_helper.to_array(tensor)))
    except ValueError as error:
        raise ValueError(f"tensor {tensor.name!r}: {error}") from None


def read_sparse_tensor(tensor: SparseTensorProto, model: Path | None) -> NDArray[Any]:
    values, indices = read_tensor(tensor.values, model), read_tensor(tensor.indices, model)
    dense = np.zeros(tuple(tensor.dims), values.dtype)
    coordinates = np.unravel_index(indices, dense.shape) if indices.ndim == 1 else indices.T
    np.put(dense, np.ravel_multi_index(tuple(coordinates), dense.shape), values)
    return _frozen(dense)


def refuse_pointer(start: bytes, what: str) -> None:
    if start.startswith(b"version https://git-lfs"):
        raise ValueError(
            f"{what} is a Git LFS pointer; fetch the file that it stands for, with git lfs pull"
        )


def _locate(location: str, model: Path | None) -> Path:
    """A model comes from anywhere, so it must not be able to name the user's other files.

    A download cache, such as Hugging Face's, makes the model and its data links into one folder.
    """
    if model is None:
        raise ValueError(f"its data is in {location!r}; load the model from its file")
    folder = model.parent.resolve()
    absent = ValueError(f"its data is in {location!r}, but {folder} has no such regular file")
    try:
        path = Path(os.path.realpath(folder / location, strict=True))
    except OSError:
        raise absent from None
    is_named_inside = Path(os.path.normpath(folder / location)).is_relative_to(folder)
    is_cached = is_named_inside and path.parent == model.resolve().parent
    if Path(location).is_absolute() or not (path.is_relative_to(folder) or is_cached):
        raise ValueError(f"its data is in {location!r}, which is outside the model's folder")
    if not path.is_file():
        raise absent
    with path.open("rb") as file:
        refuse_pointer(file.read(64), f"its data, {location!r},")
    return path


def _read_external(tensor: TensorProto, dtype: DType, model: Path | None) -> NDArray[Any]:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    path = _locate(entries.get("location", ""), model)
    count = math.prod(tensor.dims)
    size = count * dtype.itemsize
    offset = int(entries.get("offset", 0))
    if int(entries.get("length", size)) != size:
        raise ValueError(f"its shape needs {size} bytes, but its length is {entries['length']}")
    if not 0 <= offset <= path.stat().st_size - size:
        raise ValueError(f"{path.name!r} does not hold its {size} bytes at offset {offset}")
    return np.fromfile(path, dtype, count, offset=offset).reshape(tuple(tensor.dims))
