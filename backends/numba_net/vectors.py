"""Vector code, written as Python. LLVM would not vectorise these loops well by itself.

A function marked `@operation` runs once, while Numba compiles. Its arithmetic on `Value`s emits
instructions for this processor's vectors. It works on one flat array at integer offsets, and
nothing checks their bounds: `layout` pads every row to whole vectors.
"""

import math
import operator
import platform
from collections.abc import Callable, Iterable, Iterator
from functools import partialmethod
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic

_FEATURES = config.CPU_FEATURES
_FEATURES = codegen.get_host_cpu_features() if _FEATURES is None else _FEATURES
VECTOR_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
_IS_ARM = platform.machine() in ("arm64", "aarch64")  # on a Mac, LLVM reports no features at all
REGISTERS = 32 if "+avx512f" in _FEATURES or _IS_ARM else 16

I32, I64 = ir.IntType(32), ir.IntType(64)


class Value:
    """An integer, or a vector of floats, unsigned words or booleans, in the code being emitted."""

    def __init__(self, memory: "Memory", code: Any) -> None:
        self.memory, self.code, self.dtype = memory, code, memory.dtype

    def _binary(self, on_floats: str, on_integers: str, other: Any, swap: bool = False) -> Any:
        memory, builder = self.memory, self.memory.builder
        kinds = [self.code.type, other.code.type if isinstance(other, Value) else self.code.type]
        kind = memory.floats if memory.floats in kinds else max(kinds, key=_is_vector)
        pair = [memory.convert(each, kind) for each in ((other, self) if swap else (self, other))]
        if on_floats in ("<", ">"):
            compare = builder.fcmp_ordered if kind == memory.floats else builder.icmp_unsigned
            return Value(memory, compare(on_floats, *pair))
        if kind == memory.floats:
            return Value(memory, getattr(builder, on_floats)(*pair, flags=["contract"]))
        return Value(memory, getattr(builder, on_integers)(*pair))

    __add__ = __radd__ = partialmethod(_binary, "fadd", "add")
    __mul__ = __rmul__ = partialmethod(_binary, "fmul", "mul")
    __sub__ = partialmethod(_binary, "fsub", "sub")
    __rsub__ = partialmethod(_binary, "fsub", "sub", swap=True)
    __truediv__ = partialmethod(_binary, "fdiv", "")
    __rtruediv__ = partialmethod(_binary, "fdiv", "", swap=True)
    __floordiv__ = partialmethod(_binary, "", "udiv")
    __xor__ = partialmethod(_binary, "", "xor")
    __rshift__ = partialmethod(_binary, "", "lshr")
    __lt__ = partialmethod(_binary, "<", "<")
    __gt__ = partialmethod(_binary, ">", ">")

    def __neg__(self) -> "Value":
        return Value(self.memory, self.memory.builder.fneg(self.code))

    def __abs__(self) -> "Value":
        return self.memory.call("fabs", self)

    def __array_ufunc__(self, function: np.ufunc, _: str, *arguments: Any) -> "Value":
        return NUMPY_FUNCTIONS[function](*arguments)

    def __array_function__(self, function: Any, _: Any, arguments: Any, __: Any) -> "Value":
        return NUMPY_FUNCTIONS[function](*arguments)


class Variable:
    """A vector that a loop may change."""

    def __init__(self, first: Value) -> None:
        self.memory = first.memory
        self.slot = cgutils.alloca_once_value(self.memory.builder, first.code)

    @property
    def value(self) -> Any:
        return Value(self.memory, self.memory.builder.load(self.slot))

    @value.setter
    def value(self, new: Value) -> None:
        self.memory.builder.store(new.code, self.slot)


class Memory:
    """An array in the code being emitted. `memory[at]` is the vector that begins at `at`."""

    def __init__(self, context: Any, builder: ir.IRBuilder, array: Any, value: Any) -> None:
        self.builder = builder
        self.data = context.make_array(array)(context, builder, value).data
        self.dtype = np.dtype(array.dtype.name)
        self.lanes = VECTOR_BYTES // self.dtype.itemsize
        self.floats = ir.VectorType(context.get_value_type(array.dtype), self.lanes)
        self.words = ir.VectorType(I32, self.lanes)

    def __getitem__(self, at: Value) -> Any:
        return Value(self, self.builder.load(self._address(at), align=self.dtype.itemsize))

    def __setitem__(self, at: Any, vector: Any) -> None:
        vector = self.convert(vector, self.floats)
        self.builder.store(vector, self._address(at), align=self.dtype.itemsize)

    def number(self, at: Value) -> Value:
        """One number of the array, in every lane."""
        return self.vector(Value(self, self.builder.load(self.builder.gep(self.data, [at.code]))))

    def vector(self, value: Any) -> Value:
        return Value(self, self.convert(value, self.floats))

    def lane_numbers(self) -> Value:
        return Value(self, ir.Constant(self.words, list(range(self.lanes))))

    def convert(self, value: Any, kind: Any) -> Any:
        """A Python number, or a value of any type, as LLVM's value of this type."""
        builder, element = self.builder, getattr(kind, "element", kind)
        if not isinstance(value, Value):
            number = int(value) if isinstance(element, ir.IntType) else float(value)
            return ir.Constant(kind, [number] * self.lanes if _is_vector(kind) else number)
        if (code := value.code).type == kind:
            return code
        if _is_vector(code.type):
            return builder.uitofp(code, kind)
        if code.type == I64:
            code = builder.trunc(code, I32) if element == I32 else builder.sitofp(code, element)
        elif code.type != element:
            code = builder.fptrunc(code, element)
        first = Value(self, builder.insert_element(ir.Constant(kind, ir.Undefined), code, I32(0)))
        return self.shuffle(first, first, [0] * self.lanes).code

    def shuffle(self, left: Value, right: Value, lanes: list[int]) -> Value:
        picks = ir.Constant(self.words, lanes)
        return Value(self, self.builder.shuffle_vector(left.code, right.code, picks))

    def total(self, vector: Value, combine: Callable[..., Any] = operator.add) -> Value:
        """The sum of its lanes, or what else `combine` makes of them, in every lane."""
        half = self.lanes
        while half := half // 2:
            others = self.shuffle(vector, vector, [lane ^ half for lane in range(self.lanes)])
            vector = combine(vector, others)
        return vector

    def prefetch(self, at: Value) -> None:
        """Ask for the cache line that holds this number. Any place will do, even past the end."""
        pointer = self.builder.bitcast(self.builder.gep(self.data, [at.code]), cgutils.voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, I32, I32, I32])
        function = cgutils.get_or_insert_function(
            self.builder.module, signature, "llvm.prefetch.p0"
        )
        self.builder.call(function, [pointer, I32(0), I32(2), I32(1)])

    def call(self, name: str, *vectors: Value) -> Value:
        """One of LLVM's own functions."""
        name = f"llvm.{name}.v{self.lanes}f{8 * self.dtype.itemsize}"
        signature = ir.FunctionType(self.floats, [self.floats] * len(vectors))
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return Value(self, self.builder.call(function, [each.code for each in vectors]))

    def range(self, count: Value) -> Iterator[Value]:
        """Yield once, with the builder inside the loop."""
        with cgutils.for_range(self.builder, count.code) as loop:
            yield Value(self, loop.index)

    def columns(self, width: Value) -> Iterator[Value]:
        """A loop over where each vector of a row begins."""
        for number in self.range((width + (self.lanes - 1)) // self.lanes):
            yield number * self.lanes

    def within(self, column: Value, width: Value, vector: Any, padding: Any = 0) -> Any:
        """The vector at this column of a row, with zeros in the row's padding."""
        return _where(self.lane_numbers() < width - column, vector, padding)

    def only_lane(self, lane: Value, vector: Any) -> Value:
        """A lane outside the vector is none of them."""
        return _where((self.lane_numbers() ^ lane) < 1, vector, 0)

    def switch(self, value: Value, cases: Iterable[int]) -> Iterator[int]:
        """Yield each case in turn, with the builder inside its branch."""
        end = self.builder.append_basic_block()
        branches = self.builder.switch(value.code, end)
        for case in cases:
            branches.add_case(case, block := self.builder.append_basic_block())
            self.builder.position_at_end(block)
            yield case
            self.builder.branch(end)
        self.builder.position_at_end(end)

    def _address(self, at: Value) -> Any:
        pointer = self.builder.gep(self.data, [at.code])
        return self.builder.bitcast(pointer, self.floats.as_pointer())


class _Record:
    """The fields of a NumPy record, each read once."""

    def __init__(self, memory: Memory, context: Any, kind: Any, record: Any) -> None:
        for name, (field, offset, *_) in kind.fields.items():
            at = cgutils.get_record_member(
                memory.builder, record, offset, context.get_data_type(field)
            )
            setattr(self, name, Value(memory, memory.builder.load(at)))


def operation(emit: Callable[..., Any]) -> Any:
    """Compiled code calls it as `name(memory, (argument, ...))`, and gets a result's first lane."""
    returns_number = emit.__annotations__["return"] is not None

    def typed(_: Any, memory: Any, given: Any) -> Any:
        given = types.Tuple([types.unliteral(each) for each in given])

        def generate(context: Any, builder: ir.IRBuilder, _: Any, arguments: Any) -> Any:
            main = Memory(context, builder, memory, arguments[0])

            def wrap(kind: Any, value: Any) -> Any:
                if isinstance(kind, types.Array):
                    return Memory(context, builder, kind, value)
                if isinstance(kind, types.Record):
                    return _Record(main, context, kind, value)
                return Value(main, value)

            result = emit(main, *map(wrap, given, cgutils.unpack_tuple(builder, arguments[1])))
            return builder.extract_element(result.code, I32(0)) if returns_number else None

        return (memory.dtype if returns_number else types.void)(memory, given), generate

    typed.__name__ = emit.__name__
    return intrinsic(typed)


@intrinsic
def lanes_of(_: Any, memory: Any) -> Any:
    """A constant, where `itemsize` would cost a division at run time."""
    return types.int64(memory), lambda *_: I64(8 * VECTOR_BYTES // memory.dtype.bitwidth)


def _is_vector(kind: Any) -> bool:
    return isinstance(kind, ir.VectorType)


def _where(condition: Value, chosen: Any, other: Any) -> Value:
    memory = condition.memory
    pair = (memory.convert(each, memory.floats) for each in (chosen, other))
    return Value(memory, memory.builder.select(condition.code, *pair))


def _exp_parts(x: Any) -> tuple[Value, Value]:
    """`exp(x)` as `power * (1 + rest)`, where `power` is a power of two."""
    memory, mantissa = x.memory, np.finfo(x.dtype).nmant
    # Far below zero it stays small rather than exact, since denormal numbers are slow.
    x = np.minimum(np.maximum(x, -60 if mantissa < 32 else -300), 88 if mantissa < 32 else 709)
    rounder = 1.5 * 2.0**mantissa  # adding this leaves the nearest integer in the lowest bits
    rounded = x * math.log2(math.e) + rounder
    exponent = rounded - rounder
    r = x - exponent * 0.693359375 + exponent * 2.1219444005469057e-4  # log(2), in two parts
    series: Any = 0
    for order in range(7 if mantissa < 32 else 13, 0, -1):
        series = (series + 1 / math.factorial(order)) * r
    builder, bits = memory.builder, ir.VectorType(ir.IntType(8 * x.dtype.itemsize), memory.lanes)
    biased = Value(memory, builder.bitcast(rounded.code, bits)) + (np.finfo(x.dtype).maxexp - 1)
    power = builder.bitcast((biased * 2**mantissa).code, memory.floats)
    return Value(memory, power), series


def _exp(x: Value) -> Value:
    power, rest = _exp_parts(x)
    return power * rest + power


def _expm1(x: Value) -> Value:
    power, rest = _exp_parts(x)
    return power * rest + (power - 1)


def _tanh(x: Value) -> Value:
    grown = _expm1(np.minimum(2 * x, 60))
    return grown / (grown + 2)


NUMPY_FUNCTIONS: dict[Any, Callable[..., Value]] = {
    np.where: _where,
    np.maximum: lambda x, least: _where(x < least, least, x),  # NaN passes, as it does in NumPy
    np.minimum: lambda x, most: _where(x > most, most, x),
    np.square: lambda x: x * x,
    np.sqrt: lambda x: x.memory.call("sqrt", x),
    np.exp: _exp,
    np.expm1: _expm1,
    np.tanh: _tanh,
}
