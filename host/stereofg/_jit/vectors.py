"""Explicit SIMD vectors for Numba kernels, in generic LLVM IR that every processor's back end can lower.

A vector has a dtype and a constant number of lanes. Arithmetic, bitwise and comparison operators work lane by lane,
between two vectors of one type or a vector and a scalar. Integers wrap and never widen. A comparison gives a mask.
`load` and `store` take a flat element index into a contiguous array and check no bounds.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike, NDArray

LANES = 32  # of bytes: one AVX2 register, or two of NEON
_CACHE_LINE = 64
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
REGISTER_BYTES = 64 if "+avx512bw" in _FEATURES else LANES  # for kernels that gain from the widest registers

constant_intrinsic = intrinsic(prefer_literal=True)


def aligned_zeros(shape: int | tuple[int, ...], dtype: DTypeLike = np.uint8) -> NDArray:
    """An array that starts on a cache line. Python calls this and the next; the rest of the module is for kernels."""
    return aligned_empty(shape, dtype, np.zeros)


def aligned_empty(shape: int | tuple[int, ...], dtype: DTypeLike, allocate: Any = np.empty) -> NDArray:
    size = shape if isinstance(shape, int) else math.prod(shape)
    spare = allocate(size + _CACHE_LINE, dtype)
    start = -spare.ctypes.data % _CACHE_LINE // spare.itemsize
    return spare[start : start + size].reshape(shape)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")

    @property
    def kind(self) -> str:
        """LLVM's letter for these lanes: f, s or u."""
        return "f" if isinstance(self.dtype, types.Float) else "s" if getattr(self.dtype, "signed", False) else "u"

    @property
    def llvm(self) -> ir.VectorType:
        if self.kind == "f":
            return ir.VectorType(ir.FloatType() if self.dtype.bitwidth == 32 else ir.DoubleType(), self.lanes)
        return ir.VectorType(ir.IntType(getattr(self.dtype, "bitwidth", 1)), self.lanes)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    """Emit the choice of `lanes` from two vectors laid end to end."""
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes)))


def call_llvm(builder: Any, name: str, *values: Any) -> Any:
    """Emit a call of the lane-wise intrinsic `llvm.<name>`."""
    vector = values[0].type
    signature = ir.FunctionType(vector, [value.type for value in values])
    full_name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), values)


def address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, pointee: Any) -> Any:
    """Emit a pointer to a `pointee` at a flat index."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), pointee.as_pointer())


def _spread(context: Any, builder: Any, value: Any, value_type: Any, vector: Vector) -> Any:
    if isinstance(value_type, Vector):
        return value
    lane = context.cast(builder, value, value_type, vector.dtype)
    single = builder.insert_element(ir.Constant(vector.llvm, ir.Undefined), lane, ir.IntType(32)(0))
    return shuffle(builder, single, single, [0] * vector.lanes)


def _shared_type(*operands: Any) -> Vector | None:
    vectors = {operand for operand in operands if not isinstance(operand, types.Number)}
    return vector if len(vectors) == 1 and isinstance(vector := vectors.pop(), Vector) else None


def _is_contiguous(array: Any) -> bool:
    return isinstance(array, types.Array) and array.layout == "C"


@constant_intrinsic
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    if not (_is_contiguous(array) and isinstance(lanes, types.IntegerLiteral)):
        return None
    vector = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(address(context, builder, array, args[0], args[1], vector.llvm), align=1)

    return vector(array, types.intp, lanes), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    if not (_is_contiguous(array) and isinstance(vector, Vector) and vector.dtype == array.dtype):
        return None

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], address(context, builder, array, args[0], args[1], vector.llvm), align=1)

    return types.void(array, types.intp, vector), emit


@constant_intrinsic
def splat(_: Any, value: Any, dtype: Any, lanes: Any) -> Any:
    """`value` in every lane. `dtype` is a NumPy scalar type or an array's `.dtype`."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(dtype.dtype, lanes.literal_value)
    return vector(value, dtype, lanes), lambda context, builder, _, args: _spread(
        context, builder, args[0], value, vector
    )


@constant_intrinsic
def lane_numbers(_: Any, dtype: Any, lanes: Any) -> Any:
    """0, 1, 2 and so on."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(dtype.dtype, lanes.literal_value)
    return vector(dtype, lanes), lambda *_: ir.Constant(vector.llvm, list(range(vector.lanes)))


@intrinsic
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """The same values in another dtype. Integers wrap; floats must be in range, and lose their fraction."""
    result = Vector(dtype.dtype, vector.lanes)
    grows = result.dtype.bitwidth > getattr(vector.dtype, "bitwidth", 1)
    if vector.kind == "f":
        name = ("fpext" if grows else "fptrunc") if result.kind == "f" else f"fpto{result.kind}i"
    elif result.kind == "f":
        name = f"{vector.kind}itofp"
    else:
        name = ("sext" if vector.kind == "s" else "zext") if grows else "trunc"
    return result(vector, dtype), lambda _, builder, __, args: getattr(builder, name)(args[0], result.llvm)


@intrinsic
def reinterpret(_: Any, vector: Any, dtype: Any) -> Any:
    """The same bits as lanes of another dtype."""
    result = Vector(dtype.dtype, vector.lanes * vector.dtype.bitwidth // dtype.dtype.bitwidth)
    return result(vector, dtype), lambda _, builder, __, args: builder.bitcast(args[0], result.llvm)


@intrinsic
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    if (vector := _shared_type(chosen, other)) is None:
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sides = (_spread(context, builder, args[side], signature.args[side], vector) for side in (1, 2))
        return builder.select(args[0], *sides)

    return vector(mask, chosen, other), emit


@intrinsic
def mask_bits(_: Any, mask: Any) -> Any:
    """A mask as an int64, with lane 0 in the lowest bit."""
    return types.int64(mask), lambda _, builder, __, args: builder.zext(
        builder.bitcast(args[0], ir.IntType(mask.lanes)), ir.IntType(64)
    )


@intrinsic
def popcount(_: Any, value: Any) -> Any:
    """The number of set bits, of an integer or of each lane."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return call_llvm(builder, "ctpop", args[0]) if isinstance(value, Vector) else builder.ctpop(args[0])

    return value(value), emit


@intrinsic
def sqrt(_: Any, vector: Any) -> Any:
    return vector(vector), lambda _, builder, __, args: call_llvm(builder, "sqrt", args[0])


@intrinsic
def absolute(_: Any, vector: Any) -> Any:
    """Of floats."""
    return vector(vector), lambda _, builder, __, args: call_llvm(builder, "fabs", args[0])


@intrinsic
def multiply_add(_: Any, factor: Any, vector: Any, total: Any) -> Any:
    """`factor * vector + total` for a scalar factor, in one instruction where the processor has it."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return call_llvm(builder, "fmuladd", _spread(context, builder, args[0], factor, vector), args[1], args[2])

    return vector(factor, vector, total), emit


@intrinsic
def concatenate(_: Any, first: Any, second: Any) -> Any:
    """Two vectors of one type, end to end."""
    result = Vector(first.dtype, 2 * first.lanes)
    return result(first, first), lambda _, builder, __, args: shuffle(builder, args[0], args[1], range(result.lanes))


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of floats, taken by halves. The number of lanes is a power of two."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        (sums,) = args
        while half := sums.type.count // 2:
            sums = builder.fadd(*(shuffle(builder, sums, sums, range(first, first + half)) for first in (0, half)))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return vector.dtype(vector), emit


@constant_intrinsic
def delay(_: Any, earlier: Any, vector: Any, count: Any) -> Any:
    """`vector` moved up by a constant `count` of lanes, with the last lanes of `earlier` moving in."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    lanes = [vector.lanes - count.literal_value + lane for lane in range(vector.lanes)]
    return vector(vector, vector, count), lambda _, builder, __, args: shuffle(builder, args[0], args[1], lanes)


Emitter = Callable[[Any, Vector, Any, Any], Any]


def _define(function: Any, emit: Emitter, *, gives_mask: bool = False) -> None:
    """Teach Numba `function` of two vectors, or of a vector and a scalar in either order."""

    @type_callable(function)
    def _(_: Any) -> Any:
        def result(a: Any, b: Any) -> Vector | None:
            vector = _shared_type(a, b)
            return Vector(types.boolean, vector.lanes) if vector and gives_mask else vector

        return result

    @lower_builtin(function, Vector, Vector)
    @lower_builtin(function, Vector, types.Number)
    @lower_builtin(function, types.Number, Vector)
    def _(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = _shared_type(*signature.args)
        assert vector
        a, b = (_spread(context, builder, *pair, vector) for pair in zip(args, signature.args, strict=True))
        return emit(builder, vector, a, b)


def _instruction(**by_kind: str) -> Emitter:
    return lambda builder, vector, a, b: getattr(builder, by_kind[vector.kind])(a, b)


def _comparison(symbol: str) -> Emitter:
    def emit(builder: Any, vector: Vector, a: Any, b: Any) -> Any:
        floats = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        return {"f": floats, "s": builder.icmp_signed, "u": builder.icmp_unsigned}[vector.kind](symbol, a, b)

    return emit


def _extreme(name: str, symbol: str) -> Emitter:
    def emit(builder: Any, vector: Vector, a: Any, b: Any) -> Any:
        if vector.kind == "f":
            return builder.select(builder.fcmp_ordered(symbol, a, b), a, b)
        return call_llvm(builder, vector.kind + name, a, b)

    return emit


def _saturating(name: str) -> Emitter:
    return lambda builder, vector, a, b: call_llvm(builder, f"{vector.kind}{name}.sat", a, b)


def _function(emit: Emitter) -> Any:
    def lane_wise(a: Any, b: Any) -> Any:
        raise TypeError("vector functions run only inside kernels")

    _define(lane_wise, emit)
    return lane_wise


_minimum, _maximum = _extreme("min", "<"), _extreme("max", ">")
minimum, maximum = _function(_minimum), _function(_maximum)  # of floats, the second operand if either is NaN
add_saturating, subtract_saturating = _function(_saturating("add")), _function(_saturating("sub"))
distance = _function(  # |a - b|, which cannot wrap in an unsigned dtype
    lambda builder, *rest: _OPERATORS["sub"](builder, rest[0], _maximum(builder, *rest), _minimum(builder, *rest))
)

_OPERATORS: dict[str, Emitter] = {
    "add": _instruction(u="add", s="add", f="fadd"),
    "sub": _instruction(u="sub", s="sub", f="fsub"),
    "mul": _instruction(u="mul", s="mul", f="fmul"),
    "truediv": _instruction(f="fdiv"),
    "and": _instruction(u="and_", s="and_"),
    "or": _instruction(u="or_", s="or_"),
    "xor": _instruction(u="xor", s="xor"),
    "lshift": _instruction(u="shl", s="shl"),
    "rshift": _instruction(u="lshr", s="ashr"),
}
for _name, _emit in _OPERATORS.items():
    _define(getattr(operator, f"__{_name}__"), _emit)
    _define(getattr(operator, f"__i{_name}__"), _emit)
for _name, _symbol in {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "ge": ">=", "gt": ">"}.items():
    _define(getattr(operator, _name), _comparison(_symbol), gives_mask=True)
