"""How the engine's loops are compiled, and the vector operation that numba lacks."""

from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

kernel: Any = njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True)

WIDTH = 16  # float32 values in a table row: one cache line
LANES = 32  # uint16 table indices worked out at once: one cache line


def _row(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    """Point at a row of a C-contiguous table of cache lines, as one LLVM vector."""
    element = context.get_data_type(array_type.dtype)
    vector = ir.VectorType(element, 512 // array_type.dtype.bitwidth)
    data = context.make_array(array_type)(context, builder, array).data
    return builder.gep(builder.bitcast(data, vector.as_pointer()), [index])


@intrinsic
def add_rows(_: Any, target: Any, at: Any, table: Any, rows: Any) -> Any:
    """target[at] += the sum of table[row] over a tuple of rows, kept in registers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        add = builder.fadd if isinstance(table.dtype, types.Float) else builder.add
        terms = [
            builder.load(_row(context, builder, table, args[2], row), align=1)
            for row in cgutils.unpack_tuple(builder, args[3])
        ]
        while len(terms) > 1:  # pairwise, so that the additions overlap
            terms = [*terms[2:], add(terms[0], terms[1])]
        pointer = _row(context, builder, target, args[0], args[1])
        builder.store(add(builder.load(pointer, align=1), terms[0]), pointer, align=1)

    return types.void(target, types.int64, table, types.UniTuple(types.int64, len(rows))), generate
