"""An ONNX graph, written as arithmetic on its tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partialmethod
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper, version_converter

OPSETS = {"": 20, "ai.onnx.ml": 3}  # the first with RegexFullMatch
CONVERTER_OPSETS = OPSETS | {"": 15}  # the newest that all of the trees' converters write
IR_VERSION = 9
PREFIX = "samefit/"  # keeps the graph's own names apart from those of its inputs


@dataclass(frozen=True, eq=False)
class Tensor:
    graph: "Graph"
    name: str
    dtype: np.dtype

    def op(
        self, kind: str, *others: Any, gives: DTypeLike | None = None, **settings: Any
    ) -> "Tensor":
        """Plain numbers and arrays of floats take this tensor's dtype."""
        inputs = [self, *(self.graph.tensor(each, self.dtype) for each in others)]
        return self.graph.node(kind, inputs, gives or self.dtype, **settings)

    __add__ = partialmethod(op, "Add")
    __sub__ = partialmethod(op, "Sub")
    __mul__ = partialmethod(op, "Mul")
    __truediv__ = partialmethod(op, "Div")
    __matmul__ = partialmethod(op, "MatMul")

    def __floordiv__(self, divisor: int) -> "Tensor":
        return (self / divisor).op("Floor")

    def __mod__(self, divisor: int) -> "Tensor":
        return self - self // divisor * divisor

    def cast(self, dtype: DTypeLike) -> "Tensor":
        if self.dtype == dtype:
            return self
        return self.op("Cast", gives=dtype, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def columns(self, places: Sequence[int]) -> "Tensor":
        return self.op("Gather", np.array(places, np.int64), axis=1)

    def reshape(self, *shape: int) -> "Tensor":
        """A 0 keeps that axis as it is."""
        return self.op("Reshape", np.array(shape, np.int64))

    def replace(self, where: "Tensor", instead: Any) -> "Tensor":
        inputs = [where, self.graph.tensor(instead, self.dtype), self]
        return self.graph.node("Where", inputs, self.dtype)

    def named(self, name: str) -> "Tensor":
        return self.graph.node("Identity", [self], self.dtype, name)


class Graph:
    def __init__(self) -> None:
        self.proto, self._numbers = helper.make_graph([], "samefit", [], []), count()

    def input(self, name: str, dtype: DTypeLike, *shape: int) -> Tensor:
        """Its first axis is the rows."""
        tensor = Tensor(self, name, np.dtype(dtype))
        self.proto.input.append(describe(tensor, shape))
        return tensor

    def tensor(self, value: Any, dtype: DTypeLike) -> Tensor:
        if isinstance(value, Tensor):
            return value
        has_own_type = isinstance(value, np.ndarray) and value.dtype.kind != "f"
        array = value if has_own_type else np.asarray(value, dtype)
        self.proto.initializer.append(numpy_helper.from_array(array, name := self._new_name()))
        return Tensor(self, name, array.dtype)

    def node(
        self, kind: str, inputs: Sequence[Tensor], dtype: DTypeLike, name: str = "", **settings: Any
    ) -> Tensor:
        name = name or self._new_name()
        self.proto.node.append(helper.make_node(kind, [i.name for i in inputs], [name], **settings))
        return Tensor(self, name, np.dtype(dtype))

    def include(self, content: bytes, X: Tensor) -> Tensor:
        """The last output of another model, with `X` as its one input."""
        model = onnx.load_from_string(content)
        if any(each.domain == "" for each in model.opset_import):
            model = version_converter.convert_version(model, OPSETS[""])
        other = onnx.compose.add_prefix_graph(model.graph, self._new_name())
        [given] = other.input
        X.cast(helper.tensor_dtype_to_np_dtype(given.type.tensor_type.elem_type)).named(given.name)
        self.proto.node.extend(other.node)
        self.proto.initializer.extend(other.initializer)
        output = other.output[-1]
        dtype = helper.tensor_dtype_to_np_dtype(output.type.tensor_type.elem_type)
        return Tensor(self, output.name, dtype)

    def model(self, outputs: Sequence[Any], metadata: Mapping[str, str] | None = None) -> bytes:
        """`outputs` are made by `describe`."""
        self.proto.output.extend(outputs)
        opsets = [helper.make_opsetid(*each) for each in OPSETS.items()]
        model = helper.make_model(
            self.proto, opset_imports=opsets, ir_version=IR_VERSION, producer_name="SameFit"
        )
        helper.set_model_props(model, dict(metadata or {}))
        return model.SerializeToString()

    def _new_name(self) -> str:
        return f"{PREFIX}{next(self._numbers)}/"


def describe(tensor: Tensor, shape: Sequence[int], about: str = "") -> Any:
    kind = helper.np_dtype_to_tensor_dtype(tensor.dtype)
    return helper.make_tensor_value_info(tensor.name, kind, ["rows", *shape], about)
