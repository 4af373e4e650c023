"""The inner product of the float32 filters, with its totals held in vector registers.

Numba vectorises only an innermost loop, so it would load and store each total for every few
columns. This writes the loops in LLVM's own vectors, which suit any processor. All arrays are
C-contiguous, and the rows of a panel may be padded beyond WIDTH.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gpuclust.kernels.cpu.byte_products import add_pairs
from gpuclust.kernels.cpu.hints import has_instructions, intrinsic, lowered

WIDTH = 256  # points in a panel
QUERIES = 4
# Points whose totals take half of the registers: 16 of AVX-512's 32, or 8 of AVX2's 16.
STRIP = 64 if has_instructions("avx512f") else 16


class _Strip:
    """Writes the code for as many points of a panel as one LLVM vector has."""

    def __init__(self, builder: Any, index: Any, panel: Any) -> None:
        self.builder = builder
        self.index = index
        self.vector = ir.VectorType(panel.data.type.pointee, STRIP)
        self.totals = [cgutils.alloca_once(builder, self.vector) for _ in range(QUERIES)]

    def at(self, array: Any, row: Any, column: Any, row_length: Any = None) -> Any:
        builder = self.builder
        row_length = row_length or cgutils.unpack_tuple(builder, array.shape)[-1]
        return builder.gep(array.data, [builder.add(builder.mul(row, row_length), column)])

    def vector_at(self, *place: Any) -> Any:
        first = self.at(*place)
        vector = ir.VectorType(first.type.pointee, STRIP)
        return self.builder.bitcast(first, vector.as_pointer())

    def spread(self, value: Any) -> Any:
        undefined = ir.VectorType(value.type, STRIP)(ir.Undefined)
        first = self.builder.insert_element(undefined, value, ir.IntType(32)(0))
        zeros = ir.VectorType(ir.IntType(32), STRIP)(None)
        return self.builder.shuffle_vector(first, first, zeros)

    def add_products(self, queries: Any, row: Any, first: Any, panel: Any, j: Any) -> None:
        """Add to the totals those of four queries from `row` on, with the strip at `j`."""
        builder = self.builder
        with cgutils.for_range(builder, cgutils.unpack_tuple(builder, panel.shape)[0]) as loop:
            y = builder.load(self.vector_at(panel, loop.index, j), align=4)
            column = builder.add(first, loop.index)
            for i, register in enumerate(self.totals):
                x = builder.load(self.at(queries, builder.add(row, self.index(i)), column))
                builder.store(self._gained(builder.load(register), self.spread(x), y), register)

    def _gained(self, total: Any, x: Any, y: Any) -> Any:
        builder = self.builder
        if self.vector.element == ir.FloatType():
            return builder.fadd(total, builder.fmul(x, y, flags=["contract"]), flags=["contract"])
        shorts = ir.VectorType(ir.IntType(16), 2 * STRIP)
        return add_pairs(builder, total, builder.bitcast(x, shorts), builder.bitcast(y, shorts))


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
    index = first.type
    strip = _Strip(builder, index, panel)
    with cgutils.for_range_slice(builder, index(0), index(WIDTH), index(STRIP)) as (j, _):
        homes = [strip.vector_at(totals, index(i), j, index(WIDTH)) for i in range(QUERIES)]
        for home, register in zip(homes, strip.totals, strict=True):
            builder.store(builder.load(home, align=4), register)
        strip.add_products(queries, index(0), first, panel, j)
        for home, register in zip(homes, strip.totals, strict=True):
            builder.store(builder.load(register), home, align=4)
    return context.get_dummy_value()


@intrinsic
def rank_four(
    context: Any, queries: Any, offsets: Any, first: Any, panel: Any, j: Any, units: Any,
    ranks: Any,
) -> Any:  # fmt: skip
    """Offer `offsets + queries @ panel`, for four queries from `first` and a STRIP from `j` on.

    `ranks` (3, WIDTH) keeps each point's least score, its second least, and the bits of the first
    query that has the least. Queries and panel are float32, or int32 that each hold two columns
    of 16 bits. Products of those are multiplied by the points' `units`.
    """
    if _are_float32(offsets, units, ranks) and queries.dtype == panel.dtype:
        index = types.intp
        return types.void(queries, offsets, index, panel, index, units, ranks), _rank_four
    return None


def _rank_four(context: Any, builder: Any, *call: Any) -> Any:
    queries, offsets, first, panel, j, units, ranks = lowered(context, builder, *call)
    strip = _Strip(builder, first.type, panel)
    index = strip.index
    numbers = [builder.add(first, index(i)) for i in range(QUERIES)]
    for register in strip.totals:
        builder.store(strip.vector(None), register)
    strip.add_products(queries, first, index(0), panel, j)
    homes = [strip.vector_at(ranks, index(i), j) for i in range(3)]
    best, second, winner = (builder.load(home, align=4) for home in homes)
    for number, register in zip(numbers, strip.totals, strict=True):
        score = builder.load(register)
        if score.type != best.type:
            unit = builder.load(strip.vector_at(units, index(0), j), align=4)
            score = builder.fmul(builder.sitofp(score, best.type), unit, flags=["contract"])
        offset = strip.spread(builder.load(strip.at(offsets, index(0), number)))
        score = builder.fadd(score, offset, flags=["contract"])
        wins = builder.fcmp_ordered("<", score, best)
        higher = builder.select(wins, best, score)
        second = builder.select(builder.fcmp_ordered("<", higher, second), higher, second)
        own = builder.bitcast(strip.spread(builder.trunc(number, ir.IntType(32))), best.type)
        winner = builder.select(wins, own, winner)
        best = builder.select(wins, score, best)
    for home, value in zip(homes, (best, second, winner), strict=True):
        builder.store(value, home, align=4)
    return context.get_dummy_value()
