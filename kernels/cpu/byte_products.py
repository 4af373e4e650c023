"""Products of 8-bit rows, with their totals held in vector registers.

The totals are exact integers, so every processor gives the same ones. AVX-512 VNNI multiplies and
adds 64 pairs of bytes in one instruction; elsewhere the bytes are widened to 16 bits.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gpuclust.kernels.cpu.hints import has_instructions, intrinsic

WIDTH = 32  # rows in a panel, which holds four columns of each of them, then the next four
QUERIES = 8

_LANES = 16
_INT = ir.IntType(32)
_INTS = ir.VectorType(_INT, _LANES)
_SHORTS = ir.VectorType(ir.IntType(16), 2 * _LANES)


class ByteInstructions(NamedTuple):
    # (builder, totals, unsigned, signed) -> totals, each lane gaining the product of four bytes
    add_products: Callable[[Any, Any, Any, Any], Any]
    queries: int  # and vectors of a panel, whose totals the registers hold together
    vectors: int


def _add_with_vnni(builder: Any, totals: Any, unsigned: Any, signed: Any) -> Any:
    kind = ir.FunctionType(_INTS, [_INTS] * 3)
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx512.vpdpbusd.512")
    return builder.call(function, [totals, unsigned, signed])


def add_pairs(builder: Any, totals: Any, x: Any, y: Any) -> Any:
    """Each total gains the products of two 16-bit lanes, in the shape of x86's `pmaddwd`."""
    wide = ir.VectorType(_INT, x.type.count)
    products = builder.mul(builder.sext(x, wide), builder.sext(y, wide))
    even, odd = (
        builder.shuffle_vector(products, products, totals.type([*range(first, wide.count, 2)]))
        for first in (0, 1)
    )
    return builder.add(totals, builder.add(even, odd))


def _add_widened(builder: Any, totals: Any, unsigned: Any, signed: Any) -> Any:
    eight = _SHORTS([8] * _SHORTS.count)
    x, y = builder.bitcast(unsigned, _SHORTS), builder.bitcast(signed, _SHORTS)
    for high_x, high_y in (x, y), (builder.shl(x, eight), builder.shl(y, eight)):
        totals = add_pairs(
            builder, totals, builder.lshr(high_x, eight), builder.ashr(high_y, eight)
        )
    return totals


VNNI = ByteInstructions(_add_with_vnni, queries=8, vectors=2)
WIDENING = ByteInstructions(_add_widened, queries=4, vectors=1)


def product_with(instructions: ByteInstructions | None) -> Any:
    """`multiply_bytes` on the given instructions, or else on the best of the target."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        best = VNNI if has_instructions("avx512vnni") else WIDENING
        arrays = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        _emit(builder, instructions or best, *arrays)
        return context.get_dummy_value()

    @intrinsic
    def multiply_bytes(context: Any, queries: Any, panels: Any, totals: Any) -> Any:
        """`totals[i, j]` becomes the product of query i and row j of the panels.

        All are C-contiguous: int8 (QUERIES, depth), uint8 (panels, depth / 4, WIDTH, 4) and
        int32 (QUERIES, panels * WIDTH or more).
        """
        kinds = [(array.dtype, array.ndim, array.layout) for array in (queries, panels, totals)]
        if kinds == [(types.int8, 2, "C"), (types.uint8, 4, "C"), (types.int32, 2, "C")]:
            return types.void(queries, panels, totals), generate
        return None

    return multiply_bytes


def _emit(
    builder: Any, instructions: ByteInstructions, queries: Any, panels: Any, totals: Any
) -> None:
    panel_count, steps = cgutils.unpack_tuple(builder, panels.shape)[:2]
    totals_width = cgutils.unpack_tuple(builder, totals.shape)[1]
    index = steps.type

    def at(array: Any, row: Any, row_length: Any, column: Any, kind: Any = _INTS) -> Any:
        """In units of four bytes."""
        offset = builder.add(builder.mul(row, row_length), column)
        address = builder.gep(builder.bitcast(array.data, _INT.as_pointer()), [offset])
        return builder.bitcast(address, kind.as_pointer())

    def spread(value: Any) -> Any:
        first = builder.insert_element(_INTS(ir.Undefined), value, _INT(0))
        return builder.shuffle_vector(first, first, _INTS(None))

    def tile(panel: Any, rows: range, columns: range) -> None:
        registers = {(i, j): cgutils.alloca_once(builder, _INTS) for i in rows for j in columns}
        for register in registers.values():
            builder.store(_INTS(None), register)
        with cgutils.for_range(builder, steps) as step:
            line = builder.add(builder.mul(panel, steps), step.index)
            y = {
                j: builder.load(at(panels, line, index(WIDTH), index(j)), align=1) for j in columns
            }
            for i in rows:
                x = spread(builder.load(at(queries, index(i), steps, step.index, _INT), align=1))
                for j in columns:
                    total = builder.load(registers[i, j])
                    total = instructions.add_products(builder, total, y[j], x)
                    builder.store(total, registers[i, j])
        for (i, j), register in registers.items():
            column = builder.add(builder.mul(panel, index(WIDTH)), index(j))
            builder.store(
                builder.load(register), at(totals, index(i), totals_width, column), align=4
            )

    height = instructions.queries
    width = instructions.vectors * _LANES
    with cgutils.for_range(builder, panel_count) as panel:
        for top in range(0, QUERIES, height):
            for left in range(0, WIDTH, width):
                tile(panel.index, range(top, top + height), range(left, left + width, _LANES))


multiply_bytes = product_with(None)


@intrinsic
def not_positive(context: Any, values: Any, start: Any) -> Any:
    """A word whose bit j says that `values[start + j] <= 0`, for WIDTH contiguous float32."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats = ir.VectorType(ir.FloatType(), WIDTH)
        data = context.make_array(values)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), floats.as_pointer())
        holds = builder.fcmp_ordered("<=", builder.load(address, align=4), floats(None))
        return builder.zext(builder.bitcast(holds, ir.IntType(WIDTH)), ir.IntType(64))

    if values.dtype == types.float32 and values.layout == "C":
        return types.int64(values, types.intp), generate
    return None
