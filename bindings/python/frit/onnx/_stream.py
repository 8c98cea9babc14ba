"""Reading a model's file one initializer at a time. To parse it whole would hold them all twice."""

from __future__ import annotations

from collections.abc import Iterator
from io import BufferedReader

from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, TensorProto

# The wire format of protocol buffers. A field's tag is its number and one of these kinds.
_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_KIND_BITS = 3
_LONGEST_VARINT = 10
_LONGEST_MESSAGE = 1 << 31


def _read(file: BufferedReader, size: int) -> bytes:
    if len(contents := file.read(size)) < size:
        raise DecodeError("the file is cut short")
    return contents


def _varint(file: BufferedReader, seen: bytearray) -> int:
    number = 0
    for place in range(_LONGEST_VARINT):
        seen += _read(file, 1)
        number |= (seen[-1] & 0x7F) << 7 * place
        if seen[-1] < 0x80:
            return number
    raise DecodeError("a number is too long")


def _merge(
    file: BufferedReader, message: ModelProto | GraphProto, wanted: int, size: int | None
) -> Iterator[int]:
    """Merges the next `size` bytes, or all, into a message, but for the field numbered `wanted`.

    At each of those it gives the length, which the caller must read.
    """
    left = _LONGEST_MESSAGE if size is None else size
    while file.peek(1) if size is None else left:
        head = bytearray()
        number, kind = divmod(_varint(file, head), 1 << _KIND_BITS)
        value = _varint(file, head) if kind in (_VARINT, _DELIMITED) else 0
        length = value if kind == _DELIMITED else _FIXED_BYTES.get(kind, 0)
        if (left := left - len(head) - length) < 0:
            raise DecodeError("a field is too long")
        if (number, kind) == (wanted, _DELIMITED):
            yield length
        else:
            message.MergeFromString(bytes(head) + _read(file, length))


def stream_initializers(file: BufferedReader, model: ModelProto) -> Iterator[TensorProto]:
    """The initializers of the main graph. By their end, `model` has the rest of the file."""
    for size in _merge(file, model, ModelProto.GRAPH_FIELD_NUMBER, None):
        for length in _merge(file, model.graph, GraphProto.INITIALIZER_FIELD_NUMBER, size):
            yield TensorProto.FromString(_read(file, length))
