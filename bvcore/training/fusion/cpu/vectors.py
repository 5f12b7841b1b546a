"""SIMD vectors for Numba. Its own vectoriser does not keep a block of sums in registers, and convolutions need that.

Numba has no bfloat16, so uint16 stands for it. It needs a CPU with AVX-512 BF16.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable


class _BFloat(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"


_INT, _BFLOAT = ir.IntType(32), _BFloat()


class Vector(types.Type):
    def __init__(self, dtype: types.Number, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager[kind.dtype].get_value_type(), kind.lanes))


def _widened(dtype: types.Number) -> types.Float:
    return types.float32 if dtype == types.uint16 else dtype


def _pick(builder: Any, vectors: Sequence[Any], lanes: Iterable[int]) -> Any:
    """From one vector, or from two laid end to end."""
    picked = list(lanes)
    return builder.shuffle_vector(vectors[0], vectors[-1], ir.VectorType(_INT, len(picked))(picked))


def _spread(builder: Any, value: Any, lanes: int) -> Any:
    """A vector as it is, or a number in every lane."""
    if isinstance(value.type, ir.VectorType):
        return value
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, _INT(0))
    return _pick(builder, [first], [0] * lanes)


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    """An LLVM intrinsic whose result is like its first argument."""
    kind = ir.FunctionType(arguments[0].type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, lanes: int) -> Any:
    kind, given = signature.args[:2]
    index = context.cast(builder, arguments[1], given, types.UniTuple(types.intp, kind.ndim))
    array = context.make_array(kind)(context, builder, arguments[0])
    first = cgutils.get_item_pointer(context, builder, kind, array, cgutils.unpack_tuple(builder, index))
    return builder.bitcast(first, ir.VectorType(context.get_data_type(kind.dtype), lanes).as_pointer())


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """``lanes`` numbers, a constant, along the last axis from ``index``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, lanes.literal_value), align=1)

    return Vector(array.dtype, lanes.literal_value)(array, index, lanes), generate


@intrinsic
def widen(_: Any, vector: Any) -> Any:
    """From bfloat16 to float32. Other vectors stay as they are."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if vector.dtype != types.uint16:
            return arguments[0]
        short = builder.bitcast(arguments[0], ir.VectorType(_BFLOAT, vector.lanes))
        return builder.fpext(short, context.get_value_type(signature.return_type))

    return Vector(_widened(vector.dtype), vector.lanes)(vector), generate


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        value, place = arguments[2], _address(context, builder, signature, arguments, vector.lanes)
        if array.dtype != vector.dtype:
            value = builder.bitcast(builder.fptrunc(value, ir.VectorType(_BFLOAT, vector.lanes)), place.type.pointee)
        builder.store(value, place, align=1)

    return types.none(array, index, vector), generate


@intrinsic(prefer_literal=True)
def zeros(_: Any, like: Any, count: Any, lanes: Any) -> Any:
    """``count`` vectors of sums. They stay in registers, provided that only loops of constant length index them."""
    kind = Vector(_widened(like.dtype), lanes.literal_value)

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        block = ir.ArrayType(context.get_value_type(kind), count.literal_value)
        return builder.bitcast(cgutils.alloca_once_value(builder, block(None)), block.element.as_pointer())

    return types.CPointer(kind)(like, count, lanes), generate


def _unpacked(lanes: int) -> list[int]:
    """The order that x86's cheapest shuffles give: of 32 lanes, the first half of each 8, and then the second."""
    return sorted(range(lanes), key=lambda lane: (lane // 32, lane % 8 // 4))


@intrinsic
def interleave(_: Any, left: Any, right: Any) -> Any:
    """Pairs up their lanes, out of order."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _pick(builder, arguments, (lane + side for lane in _unpacked(left.lanes) for side in (0, left.lanes)))

    return Vector(left.dtype, 2 * left.lanes)(left, right), generate


@intrinsic
def in_order(_: Any, sums: Any) -> Any:
    """Of sums over interleaved pairs."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _pick(builder, arguments, map(_unpacked(sums.lanes).index, range(sums.lanes)))

    return sums(sums), generate


@intrinsic
def add_product(_: Any, sums: Any, left: Any, right: Any) -> Any:
    """``right`` is a vector or a number. In bfloat16 each sum gains two products, and a uint32 holds two numbers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start, *factors = (_spread(builder, value, sums.lanes) for value in arguments)
        if left.dtype != types.uint16:
            return builder.fadd(start, builder.fmul(*factors, flags=["contract"]), flags=["contract"])
        factors = [builder.bitcast(factor, start.type) for factor in factors]
        parts = []
        for first in range(0, sums.lanes, 16):  # the instruction takes one register
            part, *pairs = (_pick(builder, [value], range(first, first + 16)) for value in (start, *factors))
            pairs = [builder.bitcast(pair, ir.VectorType(_BFLOAT, 32)) for pair in pairs]
            parts.append(_call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", part, *pairs))
        while len(parts) > 1:
            parts = [*parts[2:], _pick(builder, parts[:2], range(2 * parts[0].type.count))]
        return parts[0]

    return sums(sums, left, right), generate


@intrinsic(prefer_literal=True)
def totals(_: Any, sums: Any, count: Any) -> Any:
    """Of each of ``count`` vectors. Adding them up together takes a third of the instructions."""
    kind, lanes = types.UniTuple(sums.dtype.dtype, count.literal_value), min(sums.dtype.lanes, 16)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def folded(vector: Any) -> Any:
            starts = range(0, vector.type.count, lanes)
            return reduce(builder.fadd, (_pick(builder, [vector], range(first, first + lanes)) for first in starts))

        def neighbours_added(pair: Sequence[Any]) -> Any:
            return builder.fadd(*(_pick(builder, pair, range(first, 2 * lanes, 2)) for first in (0, 1)))

        vectors = [folded(builder.load(builder.gep(arguments[0], [_INT(n)]))) for n in range(kind.count)]
        for _ in range(lanes.bit_length() - 1):
            vectors = [neighbours_added(vectors[n : n + 2]) for n in range(0, len(vectors), 2)]
        each = [builder.extract_element(vectors[n // lanes], _INT(n % lanes)) for n in range(kind.count)]
        return context.make_tuple(builder, kind, each)

    return kind(sums, count), generate


@intrinsic
def transpose(_: Any, tile: Any) -> Any:
    """In place, of as many vectors as they have lanes."""
    lanes = tile.dtype.lanes

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        places = [builder.gep(arguments[0], [_INT(n)]) for n in range(lanes)]
        rows, zipped = [*map(builder.load, places)], [n // 2 + n % 2 * lanes for n in range(2 * lanes)]
        for _ in range(lanes.bit_length() - 1):
            pairs = [rows[n :: lanes // 2] for n in range(lanes // 2)]
            rows = [_pick(builder, pair, half) for pair in pairs for half in (zipped[:lanes], zipped[lanes:])]
        for row, place in zip(rows, places, strict=True):
            builder.store(row, place)

    return types.none(tile), generate


@intrinsic
def rectified(_: Any, vector: Any) -> Any:
    """A NaN stays, as in torch's ReLU."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zero = arguments[0].type(None)
        return builder.select(builder.fcmp_ordered("<=", arguments[0], zero), zero, arguments[0])

    return vector(vector), generate


@intrinsic
def larger(_: Any, left: Any, right: Any) -> Any:
    """A NaN in either stays."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, second = arguments
        stays = builder.or_(builder.fcmp_ordered(">=", first, second), builder.fcmp_unordered("uno", first, first))
        return builder.select(stays, first, second)

    return left(left, right), generate


@intrinsic
def masked(_: Any, vector: Any, mask: Any) -> Any:
    """Zero where the mask is."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zero = arguments[0].type(None)
        compare = builder.icmp_unsigned if mask.dtype == types.uint16 else builder.fcmp_ordered
        return builder.select(compare("==", arguments[1], zero), zero, arguments[0])

    return vector(vector, mask), generate


def _define(operation: Callable[..., Any], instruction: str) -> None:
    """For a vector on the left, and on the right a vector or a number of its type."""

    @type_callable(operation)
    def infer(_: Any) -> Any:
        return lambda left, right: left if isinstance(left, Vector) and right in (left, left.dtype) else None

    @lower_builtin(operation, Vector, types.Any)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right = arguments
        return getattr(builder, instruction)(left, _spread(builder, right, left.type.count), flags=["contract"])


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
