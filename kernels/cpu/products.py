"""The inner product of the float32 filters, with its totals held in vector registers.

Numba vectorises only an innermost loop, so it would load and store each total for every few
columns. This writes the loops in LLVM's own vectors, which suit any processor. All arrays are
C-contiguous, and the rows of a panel may be padded beyond WIDTH.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gpuclust.kernels.cpu.hints import intrinsic, lowered

WIDTH = 256  # points in a panel
QUERIES = 4


class _Strip:
    """Writes the code for as many points of a panel as one LLVM vector has."""

    def __init__(self, context: Any, builder: Any) -> None:
        # The totals take half of the registers: 16 of AVX-512's 32, or 8 of AVX2's 16.
        self.lanes = 64 if "+avx512f" in context.codegen().magic_tuple()[2] else 16
        self.builder = builder
        self.index = context.get_value_type(types.intp)
        self.floats = ir.VectorType(ir.FloatType(), self.lanes)
        self.totals = [cgutils.alloca_once(builder, self.floats) for _ in range(QUERIES)]

    def over(self, stop: Any) -> Any:
        return cgutils.for_range_slice(self.builder, self.index(0), stop, self.index(self.lanes))

    def at(self, array: Any, row: Any, column: Any, row_length: Any = None) -> Any:
        builder = self.builder
        row_length = row_length or cgutils.unpack_tuple(builder, array.shape)[-1]
        return builder.gep(array.data, [builder.add(builder.mul(row, row_length), column)])

    def vector_at(self, *place: Any) -> Any:
        first = self.at(*place)
        vector = ir.VectorType(first.type.pointee, self.lanes)
        return self.builder.bitcast(first, vector.as_pointer())

    def spread(self, value: Any) -> Any:
        undefined = ir.VectorType(value.type, self.lanes)(ir.Undefined)
        first = self.builder.insert_element(undefined, value, ir.IntType(32)(0))
        zeros = ir.VectorType(ir.IntType(32), self.lanes)(None)
        return self.builder.shuffle_vector(first, first, zeros)

    def add_products(self, queries: Any, row: Any, first: Any, panel: Any, j: Any) -> None:
        """Add to the totals those of four queries from `row` on, with the strip at `j`."""
        builder = self.builder
        with cgutils.for_range(builder, cgutils.unpack_tuple(builder, panel.shape)[0]) as loop:
            y = builder.load(self.vector_at(panel, loop.index, j), align=4)
            column = builder.add(first, loop.index)
            for i, register in enumerate(self.totals):
                x = builder.load(self.at(queries, builder.add(row, self.index(i)), column))
                product = builder.fmul(self.spread(x), y, flags=["contract"])
                total = builder.fadd(builder.load(register), product, flags=["contract"])
                builder.store(total, register)


def _are_float32(*arrays: Any) -> bool:
    return all(array.dtype == types.float32 and array.layout == "C" for array in arrays)


@intrinsic
def add_four_products(context: Any, queries: Any, first: Any, panel: Any, totals: Any) -> Any:
    """`totals[i * WIDTH + j] += queries[i, first : first + len(panel)] @ panel[:, j]` for i < 4."""
    if _are_float32(queries, panel, totals):
        return types.void(queries, types.intp, panel, totals), _add_four_products
    return None


def _add_four_products(context: Any, builder: Any, *call: Any) -> Any:
    queries, first, panel, totals = lowered(context, builder, *call)
    strip = _Strip(context, builder)
    index = strip.index
    with strip.over(index(WIDTH)) as (j, _):
        homes = [strip.vector_at(totals, index(i), j, index(WIDTH)) for i in range(QUERIES)]
        for home, register in zip(homes, strip.totals, strict=True):
            builder.store(builder.load(home, align=4), register)
        strip.add_products(queries, index(0), first, panel, j)
        for home, register in zip(homes, strip.totals, strict=True):
            builder.store(builder.load(register), home, align=4)
    return context.get_dummy_value()


@intrinsic
def two_least(
    context: Any, queries: Any, offsets: Any, panel: Any, count: Any, least: Any, winners: Any
) -> Any:
    """Rank `offsets + queries @ panel[:, j]` for each j below `count`, and maybe some more.

    The two least go to `least[:2, j]`, and the first query that has the least to `winners[j]`.
    The queries come in fours. A strip of the panel stays in the first cache while all meet it.
    """
    if _are_float32(queries, offsets, panel, least) and winners.dtype == types.int32:
        return types.void(queries, offsets, panel, types.intp, least, winners), _two_least
    return None


def _two_least(context: Any, builder: Any, *call: Any) -> Any:
    queries, offsets, panel, count, least, winners = lowered(context, builder, *call)
    strip = _Strip(context, builder)
    index = strip.index
    (k,) = cgutils.unpack_tuple(builder, offsets.shape)
    with strip.over(count) as (j, _):
        homes = [strip.vector_at(least, index(i), j) for i in range(2)]
        homes.append(strip.vector_at(winners, index(0), j))
        far = strip.spread(ir.FloatType()(float("inf")))
        for home, start in zip(homes, (far, far, strip.spread(ir.IntType(32)(0))), strict=True):
            builder.store(start, home, align=4)
        with cgutils.for_range_slice(builder, index(0), k, index(QUERIES)) as (first, _):
            numbers = [builder.add(first, index(i)) for i in range(QUERIES)]
            for number, register in zip(numbers, strip.totals, strict=True):
                offset = builder.load(strip.at(offsets, index(0), number))
                builder.store(strip.spread(offset), register)
            strip.add_products(queries, first, index(0), panel, j)
            best, second, winner = (builder.load(home, align=4) for home in homes)
            for number, register in zip(numbers, strip.totals, strict=True):
                score = builder.load(register)
                wins = builder.fcmp_ordered("<", score, best)
                higher = builder.select(wins, best, score)
                second = builder.select(builder.fcmp_ordered("<", higher, second), higher, second)
                own = strip.spread(builder.trunc(number, ir.IntType(32)))
                winner = builder.select(wins, own, winner)
                best = builder.select(wins, score, best)
            for home, value in zip(homes, (best, second, winner), strict=True):
                builder.store(value, home, align=4)
    return context.get_dummy_value()
