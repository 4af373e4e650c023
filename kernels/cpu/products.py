"""The inner product of the float32 filters, with its totals held in vector registers.

Numba vectorises only an innermost loop, so it would load and store each total for every few
columns. This writes the loop in LLVM's own vectors, which suit any processor.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gpuclust.kernels.cpu.hints import intrinsic

WIDTH = 256  # points in a panel
QUERIES = 4


@intrinsic
def add_four_products(context: Any, queries: Any, first: Any, panel: Any, totals: Any) -> Any:
    """`totals[i * WIDTH + j] += queries[i, first : first + len(panel)] @ panel[:, j]` for i < 4.

    All arrays are C-contiguous float32. The rows of `panel` may be padded beyond WIDTH.
    """
    arrays = queries, panel, totals
    if all(array.dtype == types.float32 and array.layout == "C" for array in arrays):
        return types.void(queries, types.intp, panel, totals), _generate
    return None


def _generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    queries, panel, totals = (
        context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 2, 3)
    )
    # The totals take half of the registers: 16 of AVX-512's 32, or 8 of AVX2's 16.
    lanes = 64 if "+avx512f" in context.codegen().magic_tuple()[2] else 16
    vector = ir.VectorType(ir.FloatType(), lanes)
    index = context.get_value_type(types.intp)
    depth, stride = cgutils.unpack_tuple(builder, panel.shape)
    query_stride = cgutils.unpack_tuple(builder, queries.shape)[1]
    zeros = ir.Constant(ir.VectorType(ir.IntType(32), lanes), None)

    def at(array: Any, row: Any, row_length: Any, column: Any) -> Any:
        return builder.gep(array.data, [builder.add(builder.mul(row, row_length), column)])

    def as_vector(pointer: Any) -> Any:
        return builder.bitcast(pointer, vector.as_pointer())

    def spread(value: Any) -> Any:
        first = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, zeros)

    registers = [cgutils.alloca_once(builder, vector) for _ in range(QUERIES)]
    with cgutils.for_range_slice(builder, index(0), index(WIDTH), index(lanes)) as (j, _):
        homes = [as_vector(at(totals, index(i), index(WIDTH), j)) for i in range(QUERIES)]
        for home, register in zip(homes, registers, strict=True):
            builder.store(builder.load(home, align=4), register)
        with cgutils.for_range(builder, depth) as loop:
            y = builder.load(as_vector(at(panel, loop.index, stride, j)), align=4)
            column = builder.add(arguments[1], loop.index)
            for i, register in enumerate(registers):
                x = spread(builder.load(at(queries, index(i), query_stride, column)))
                product = builder.fmul(x, y, flags=["contract"])
                total = builder.fadd(builder.load(register), product, flags=["contract"])
                builder.store(total, register)
        for home, register in zip(homes, registers, strict=True):
            builder.store(builder.load(register), home, align=4)
    return context.get_dummy_value()
