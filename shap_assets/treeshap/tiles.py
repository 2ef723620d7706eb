"""The vector operations that numba lacks, on tiles: one cache line for each of TILE data rows, held in registers.

They are plain LLVM vectors, which compile for any processor. A table here is a C-contiguous array of cache lines.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LINE_BYTES = 64
WIDTH = 16  # float32 values in a cache line
LANES = 32  # uint16 table indices in a cache line
TILE = WIDTH  # so that a tile of values is square
INT32, INT64 = ir.IntType(32), ir.IntType(64)


class Tile(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Tile({dtype})")


@register_model(Tile)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, tile: Tile) -> None:
        line = ir.VectorType(manager.lookup(tile.dtype).get_value_type(), 8 * LINE_BYTES // tile.dtype.bitwidth)
        super().__init__(manager, tile, ir.ArrayType(line, TILE))


def _lines(builder: Any, tile: Any) -> list[Any]:
    return [builder.extract_value(tile, i) for i in range(TILE)]


def _tile(builder: Any, lines: list[Any]) -> Any:
    tile = ir.ArrayType(lines[0].type, TILE)(ir.Undefined)
    for i, line in enumerate(lines):
        tile = builder.insert_value(tile, line, i)
    return tile


def _line_at(context: Any, builder: Any, table_type: Any, table: Any, row: Any) -> Any:
    line = context.get_value_type(Tile(table_type.dtype)).element
    data = context.make_array(table_type)(context, builder, table).data
    return builder.gep(builder.bitcast(data, line.as_pointer()), [row])


def _numbers(context: Any, builder: Any, array_type: Any, array: Any, at: Any, step: Any) -> list[Any]:
    """Load TILE unsigned numbers, `step` apart, from `at` in a flattened array."""
    first = builder.gep(context.make_array(array_type)(context, builder, array).data, [at])
    numbers = [builder.load(builder.gep(first, [builder.mul(step, step.type(i))])) for i in range(TILE)]
    return [builder.zext(number, at.type) for number in numbers]


@intrinsic
def gather(_: Any, table: Any, first: Any, rows: Any, at: Any, step: Any) -> Any:
    """Make the tile whose line i is table[first + rows.flat[at + i * step]]."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = _line_at(context, builder, table, *args[:2])
        picks = _numbers(context, builder, rows, *args[2:])
        return _tile(builder, [builder.load(builder.gep(start, [row]), align=1) for row in picks])

    return Tile(table.dtype)(table, types.int64, rows, types.int64, types.int64), generate


@intrinsic
def plus(_: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        add = builder.fadd if isinstance(left.dtype, types.Float) else builder.add
        return _tile(builder, list(map(add, _lines(builder, args[0]), _lines(builder, args[1]), strict=True)))

    return left(left, right), generate


@intrinsic
def store(_: Any, tile: Any, table: Any, first: Any) -> Any:
    """table[first + i] = line i of the tile."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = _line_at(context, builder, table, *args[1:])
        for i, line in enumerate(_lines(builder, args[0])):
            builder.store(line, builder.gep(start, [INT64(i)]), align=1)

    return types.void(tile, table, types.int64), generate


def _transposed(builder: Any, lines: list[Any]) -> list[Any]:
    """Swap the bits of the line and column numbers, one at a time."""
    mask = ir.VectorType(INT32, WIDTH)
    for bit in (1, 2, 4, 8):
        low = mask([WIDTH + (j ^ bit) if j & bit else j for j in range(WIDTH)])
        high = mask([WIDTH + j if j & bit else j ^ bit for j in range(WIDTH)])
        lines = [builder.shuffle_vector(lines[i & ~bit], lines[i | bit], high if i & bit else low) for i in range(TILE)]
    return lines


@intrinsic
def add_columns(_: Any, tile: Any, table: Any, first: Any, rows: Any, at: Any) -> Any:
    """table[first + rows.flat[at + j]] += column j of the tile. A row that is named twice ends up with rubbish."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = _line_at(context, builder, table, *args[1:3])
        picks = _numbers(context, builder, rows, args[3], args[4], INT64(1))
        pointers = [builder.gep(start, [row]) for row in picks]
        before = [builder.load(pointer, align=1) for pointer in pointers]
        for pointer, line, column in zip(pointers, before, _transposed(builder, _lines(builder, args[0])), strict=True):
            builder.store(builder.fadd(line, column), pointer, align=1)

    return types.void(tile, table, types.int64, rows, types.int64), generate


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start loading array.flat[at], which may lie past the end."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        item = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        builder.call(hint, [builder.bitcast(item, cgutils.voidptr_t), INT32(0), INT32(3), INT32(1)])

    return types.void(array, types.int64), generate
