"""Turns a model's protocol buffers into a graph, in which every node has its operator.

An operator is one of the model's own functions, one of `_operators`, or else the function by which
the standard defines it. Whatever is none of them is collected, so that one error names it all.
"""

from __future__ import annotations

import contextlib
import inspect
import os
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
    TypeProto,
    helper,
)
from onnx.defs import OpSchema

from frit import _core
from frit._base.types import Array, kind_of
from frit.onnx._graph import Graph, Node, Value, call_function
from frit.onnx._model import Model, Parameter
from frit.onnx._operators import FIRST_OPSET, LAST_OPSET, Operator, find_operator
from frit.onnx._stream import stream_initializers
from frit.onnx._tensors import (
    TYPE_CODES,
    element_type,
    read_sparse_tensor,
    read_tensor,
    refuse_pointer,
)
from frit.onnx._weights import Initializer

_MAX_CALL_DEPTH = 64


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _opsets(owner: ModelProto | FunctionProto) -> dict[str, int]:
    return {_domain(opset.domain): opset.version for opset in owner.opset_import}


@dataclass(frozen=True)
class _Context:
    """What the nodes of a graph can refer to."""

    opsets: dict[str, int]
    names: ChainMap[str, None] = field(default_factory=ChainMap)
    attributes: dict[str, AttributeProto] = field(default_factory=dict)  # of a function's caller
    depth: int = 0  # of function calls

    def require(self, names: Iterable[str], user: str) -> None:
        for name in names:
            if name and name not in self.names:
                raise ValueError(f"{user} uses {name!r}, which nothing before it defines")

    def substitute(self, node: NodeProto) -> NodeProto:
        """The node, with the caller's attributes in place of references to them."""
        if not any(attribute.ref_attr_name for attribute in node.attribute):
            return node
        copy = NodeProto()
        copy.CopyFrom(node)
        del copy.attribute[:]
        for attribute in node.attribute:
            reference = attribute.ref_attr_name
            if not reference or reference in self.attributes:
                copy.attribute.append(self.attributes[reference] if reference else attribute)
                copy.attribute[-1].name = attribute.name
        return copy


def _schema(node: NodeProto, opset: int) -> OpSchema:
    """The version of a standard operator that an opset has, if frit knows its meaning."""
    name = node.op_type
    if not isinstance(name, str):
        raise ValueError(f"the name of the operator {name!r} is not text")
    if _domain(node.domain):
        raise NotImplementedError(f"{node.domain}.{name}")
    if opset > onnx.defs.onnx_opset_version():
        raise NotImplementedError(f"opset {opset}, which is newer than the installed onnx package")
    try:
        schema = onnx.defs.get_schema(name, opset)
        later = onnx.defs.get_schema(name, max(opset, FIRST_OPSET))
    except onnx.defs.SchemaError:
        raise NotImplementedError(f"{name}, which is not in opset {opset}") from None
    if schema.since_version != later.since_version:
        raise NotImplementedError(f"{name} as it was before opset {FIRST_OPSET}")
    if schema.since_version > LAST_OPSET:
        raise NotImplementedError(f"{name} as it is after opset {LAST_OPSET}")
    return schema


def _type_of(value: Value) -> TypeProto:
    if isinstance(value, list):
        return helper.make_sequence_type_proto(_type_of(value[0] if value else None))
    if value is None:
        return TypeProto()
    return helper.make_tensor_type_proto(TYPE_CODES[value.dtype], value.shape)


def _nearest(versions: Sequence[int], opset: int) -> int:
    """Each version of a definition means the same, in the operators of another opset."""
    return max((version for version in versions if version <= opset), default=min(versions))


def _text(value: Any) -> Any:
    return value.decode() if isinstance(value, bytes) else value


def _columns_by_name(nodes: Iterable[Node]) -> dict[str, int | None]:
    """Node.columns of each value, if all its uses agree."""
    columns: dict[str, int | None] = {}
    for node in nodes:
        for position, name in enumerate(node.inputs):
            own = node.columns if position == 1 else None
            columns[name] = own if columns.get(name, own) == own else None
    return columns


class _Reader:
    def __init__(self, file: Path | None) -> None:
        self._functions: dict[tuple[str, str, str], FunctionProto] = {}
        self._file = file
        self._unsupported: set[str] = set()
        self.settings: set[str] = set()  # the values that some operator takes as a fixed setting

    def define(self, functions: Iterable[FunctionProto]) -> None:
        self._functions |= {(_domain(f.domain), f.name, f.overload): f for f in functions}

    @contextlib.contextmanager
    def noting_unsupported(self) -> Iterator[None]:
        try:
            yield
        except NotImplementedError as error:
            self._unsupported.add(str(error))

    def require_supported(self) -> None:
        if self._unsupported:
            raise NotImplementedError(
                f"frit does not support {'; '.join(sorted(self._unsupported))}"
            )

    def tensors(
        self, tensors: Iterable[TensorProto | SparseTensorProto]
    ) -> dict[str, Array | None]:
        """By name, with None for one that is not supported."""
        arrays: dict[str, Array | None] = {}
        for tensor in tensors:
            name = (tensor if isinstance(tensor, TensorProto) else tensor.values).name
            arrays[name] = None
            with self.noting_unsupported():
                contents = self._decode(tensor)
                del tensor
                arrays[name] = _core.host_copy(contents)
                del contents
        return arrays

    def graph(self, graph: GraphProto, outer: _Context, tensors: dict[str, Array | None]) -> Graph:
        """`tensors` has the dense initializers, and is emptied."""
        tensors |= self.tensors(graph.sparse_initializer)
        # Older files list each initializer among the inputs too.
        inputs = tuple(i.name for i in graph.input if i.name not in tensors)
        outputs = tuple(output.name for output in graph.output)
        names = outer.names.new_child(dict.fromkeys((*inputs, *tensors)))
        nodes = self._nodes(graph.node, outputs, replace(outer, names=names))
        columns = _columns_by_name(nodes)
        initializers = {
            name: Initializer.of(array, columns.get(name))
            for name in list(tensors)
            if (array := tensors.pop(name)) is not None
        }
        return Graph(inputs, initializers, nodes, outputs)

    def _nodes(
        self, protos: Sequence[NodeProto], outputs: Sequence[str], context: _Context
    ) -> tuple[Node, ...]:
        nodes = []
        for proto in protos:
            label = f"{proto.op_type} {proto.name!r}" if proto.name else proto.op_type
            context.require(proto.input, label)
            with self.noting_unsupported():
                nodes.append(self._node(label, context.substitute(proto), context))
            context.names.update(dict.fromkeys(proto.output))
        context.require(outputs, "an output")
        # Exporters store equal tensors once, and copy them to their other names.
        for proto in reversed(protos):
            if proto.op_type == "Identity" and self.settings.intersection(proto.output):
                self.settings.update(proto.input)
        return tuple(nodes)

    def _node(self, label: str, node: NodeProto, context: _Context) -> Node:
        domain = _domain(node.domain)
        operator: Callable[..., Any]
        attributes: dict[str, Any] = {}
        columns = None
        if function := self._functions.get((domain, node.op_type, node.overload)):
            operator = self._function(function, function.attribute_proto, node, context)
        elif domain not in context.opsets:
            raise ValueError(f"{label} is of the domain {domain!r}, which has no opset")
        else:
            opset = context.opsets[domain]
            schema = _schema(node, opset)
            if known := find_operator(node.op_type, schema.since_version):
                operator = known.function
                attributes = self._attributes(label, known, node, context)
                self.settings.update(node.input[known.settings])
                columns = known.columns(attributes)
            else:
                operator = self._definition(schema, opset, node, context)
        return Node(label, operator, tuple(node.input), tuple(node.output), attributes, columns)

    def _attributes(
        self, label: str, operator: Operator, node: NodeProto, context: _Context
    ) -> dict[str, Any]:
        """The keyword arguments of the node's operator, once it is sure that they fit."""
        parameters = operator.signature.parameters
        attributes: dict[str, Any] = {}
        for attribute in node.attribute:
            if attribute.name not in parameters:
                raise NotImplementedError(f"{node.op_type} with the attribute {attribute.name}")
            value = helper.get_attribute_value(attribute)
            if isinstance(value, GraphProto):
                value = self.graph(value, context, self.tensors(value.initializer))
            elif attribute.name in operator.element_types:
                value = element_type(value) if value else None
            attributes[attribute.name] = self._decode(value)
        if "output_count" in parameters:
            attributes["output_count"] = len(node.output)
        try:
            inputs = operator.signature.bind(*node.input, **attributes).arguments
        except TypeError as error:
            raise ValueError(f"{label}: {error}") from None
        for name in list(inputs)[: len(node.input)]:
            if inputs[name] == "" and parameters[name].default is inspect.Parameter.empty:
                raise ValueError(f"{label}: the input {name} is missing")
        return attributes

    def _decode(self, value: Any) -> Any:
        if isinstance(value, TensorProto):
            return read_tensor(value, self._file)
        if isinstance(value, SparseTensorProto):
            return read_sparse_tensor(value, self._file)
        return list(map(_text, value)) if isinstance(value, list) else _text(value)

    def _function(
        self,
        function: FunctionProto,
        defaults: Iterable[AttributeProto],
        call: NodeProto,
        caller: _Context,
    ) -> Callable[..., Any]:
        if caller.depth >= _MAX_CALL_DEPTH:
            raise ValueError(f"calls of {function.name} nest more than {_MAX_CALL_DEPTH} deep")
        context = _Context(
            caller.opsets | _opsets(function),
            ChainMap(dict.fromkeys(function.input)),
            {attribute.name: attribute for attribute in (*defaults, *call.attribute)},
            caller.depth + 1,
        )
        # A definition need not compute an output that its caller leaves out.
        pairs = zip(function.output, call.output, strict=False)
        outputs = tuple(name if wanted else "" for name, wanted in pairs)
        graph = Graph(
            tuple(function.input), {}, self._nodes(function.node, outputs, context), outputs
        )
        return lambda *inputs: call_function(graph, inputs)

    def _definition(
        self, schema: Any, opset: int, node: NodeProto, context: _Context
    ) -> Callable[..., Any]:
        """An operator that the standard defines in terms of others."""
        defaults = [a.default_value for a in schema.attributes.values() if a.default_value.name]
        if schema.has_function:
            version = _nearest(schema.function_opset_versions, opset)
            function = FunctionProto.FromString(schema.get_function_with_opset_version(version))
            return self._function(function, defaults, node, context)
        if not schema.has_context_dependent_function:
            raise NotImplementedError(node.op_type)
        version = _nearest(schema.context_dependent_function_opset_versions, opset)
        call = node.SerializeToString()

        def expand(*inputs: Value) -> Any:
            """This definition depends on the types of the inputs, so it waits for them."""
            types = [_type_of(value).SerializeToString() for value in inputs]
            function = schema.get_context_dependent_function_with_opset_version(
                version, call, types
            )
            if not function:
                raise ValueError("the standard has no definition for these inputs and attributes")
            reader = _Reader(None)
            operator = reader._function(
                FunctionProto.FromString(function), defaults, NodeProto.FromString(call), context
            )
            reader.require_supported()
            return operator(*inputs)

        return expand


def _parameter(name: str, declared: TypeProto) -> Parameter:
    kind = declared.WhichOneof("value")
    if kind == "optional_type":
        return replace(_parameter(name, declared.optional_type.elem_type), is_optional=True)
    if kind == "sequence_type" and declared.sequence_type.elem_type.HasField("tensor_type"):
        return replace(_parameter(name, declared.sequence_type.elem_type), is_sequence=True)
    if kind != "tensor_type":
        raise NotImplementedError(f"the type of the input {name!r}")
    tensor = declared.tensor_type
    shape = tuple(
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else dim.dim_param or f"{name}.{axis}"
        for axis, dim in enumerate(tensor.shape.dim)
    )
    return Parameter(
        name, element_type(tensor.elem_type), shape if tensor.HasField("shape") else None
    )


def _read(
    proto: ModelProto, initializers: Iterable[TensorProto], name: str, file: Path | None
) -> Model:
    reader = _Reader(file)
    tensors = reader.tensors(initializers)  # first, since a stream of them fills in `proto`
    if not proto.graph.output:
        raise ValueError("this is not an ONNX model: it has no graph with an output")
    reader.define(proto.functions)
    graph = reader.graph(proto.graph, _Context(_opsets(proto)), tensors)
    types = {declared.name: declared.type for declared in proto.graph.input}
    inputs = []
    for input_name in graph.inputs:
        with reader.noting_unsupported():
            inputs.append(_parameter(input_name, types[input_name]))
    reader.require_supported()
    # Exporters keep literals, such as the 0.5 of an activation, as initializers of rank 0.
    weight_names = [
        weight
        for weight, array in graph.initializers.items()
        if kind_of(array.dtype) == "f" and array.shape and weight not in reader.settings
    ]
    return Model(name, graph, inputs, weight_names)


def read_model(source: str | os.PathLike[str] | ModelProto) -> Model:
    if isinstance(source, ModelProto):
        return _read(source, source.graph.initializer, source.graph.name or "model", None)
    path = Path(source)
    try:
        with path.open("rb") as file:
            refuse_pointer(file.peek(), "this")
            proto = ModelProto()
            return _read(proto, stream_initializers(file, proto), path.stem, path.absolute())
    except DecodeError as error:
        raise ValueError(f"{path}: this is not an ONNX model: {error}") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    except NotImplementedError as error:
        raise NotImplementedError(f"{path}: {error}") from None
