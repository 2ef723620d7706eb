"""Arithmetic on SIDES float64 values at once, which numba would otherwise do one by one."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

SIDES = 16
_LLVM = ir.VectorType(ir.DoubleType(), SIDES)


class Vector(types.Type):
    def __init__(self) -> None:
        super().__init__("Vector")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, _LLVM)


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, row: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.gep(builder.bitcast(data, _LLVM.as_pointer()), [row])


@intrinsic
def row_of(_: Any, array: Any, row: Any) -> Any:
    """array[row], of a C-contiguous array with SIDES columns."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, array, *args), align=8)

    return Vector()(array, types.int64), generate


@intrinsic
def set_row(_: Any, array: Any, row: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, array, *args[:2]), align=8)

    return types.void(array, types.int64, vector), generate


@intrinsic
def repeated(_: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _picked(builder, builder.insert_element(_LLVM(None), args[0], ir.IntType(32)(0)), [0] * SIDES)

    return Vector()(types.float64), generate


@intrinsic
def shifted(_: Any, vector: Any) -> Any:
    """Give each place the value of the one before it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _picked(builder, args[0], [0, *range(SIDES - 1)])

    return vector(vector), generate


@intrinsic
def add(_: Any, left: Any, right: Any) -> Any:
    return left(left, right), lambda context, builder, signature, args: builder.fadd(*args)


@intrinsic
def times(_: Any, left: Any, right: Any) -> Any:
    return left(left, right), lambda context, builder, signature, args: builder.fmul(*args)


def _picked(builder: Any, vector: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), SIDES)(places))
