"""Fetching, transposing and adding up the rows of k-means, four columns to an LLVM vector.

Numba's own loops over a short row spend longer on their checks for overlap than on the row, and it
does not vectorise a transposition. All arrays are C-contiguous.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from gpuclust.kernels.cpu.hints import intrinsic, lowered, prefetch
from gpuclust.kernels.cpu.jit import inlined

COLUMNS = 4
ROWS = 16

_UNFUSED = ("nsz",)  # Numba adds its own flags only where there are none


@inlined
def prefetch_row(numbers: np.ndarray, i: int) -> None:
    d = numbers.shape[1]
    for c in range(0, d, 64 // numbers.itemsize):
        prefetch(numbers, i * d + c)


def _pointer(builder: Any, first: Any, offset: Any, count: int) -> Any:
    vector = ir.VectorType(first.type.pointee, count)
    return builder.bitcast(builder.gep(first, [offset]), vector.as_pointer())


def _load_four(builder: Any, first: Any, offset: Any) -> Any:
    return builder.load(_pointer(builder, first, offset, COLUMNS), align=4)


def _pick(builder: Any, x: Any, y: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(x, y, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes)))


@intrinsic
def transpose_rows(
    context: Any, numbers: Any, rows: Any, j: Any, origin: Any, stretch: Any, panel: Any
) -> Any:
    """`panel[:, j : j + ROWS] = ((numbers[rows[j : j + ROWS]] - origin) * stretch).T`.

    There are at least COLUMNS columns. `origin` and `stretch` have the type of the numbers.
    """
    if numbers.layout == "C" and numbers.dtype == origin.dtype == stretch.dtype:
        return types.void(numbers, rows, types.intp, origin, stretch, panel), _transpose
    return None


def _transpose(context: Any, builder: Any, *call: Any) -> Any:
    numbers, rows, j, origin, stretch, panel = lowered(context, builder, *call)
    index = j.type
    d = cgutils.unpack_tuple(builder, numbers.shape)[1]
    stride = cgutils.unpack_tuple(builder, panel.shape)[1]
    chosen = [builder.load(builder.gep(rows.data, [builder.add(j, index(i))])) for i in range(ROWS)]
    firsts = [builder.gep(numbers.data, [builder.mul(row, d)]) for row in chosen]
    last = builder.sub(d, index(COLUMNS))
    with cgutils.for_range_slice(builder, index(0), d, index(COLUMNS)) as (step, _):
        c = builder.select(builder.icmp_signed("<", step, last), step, last)  # may overlap
        parts = [_load_four(builder, first, c) for first in firsts]
        while len(parts) > 1:
            both = range(2 * parts[0].type.count)
            parts = [_pick(builder, parts[i], parts[i + 1], both) for i in range(0, len(parts), 2)]
        centres = _load_four(builder, origin.data, c)
        factors = _load_four(builder, stretch.data, c)
        for t in range(COLUMNS):
            column = _pick(builder, parts[0], parts[0], range(t, ROWS * COLUMNS, COLUMNS))
            column = builder.fsub(column, _pick(builder, centres, centres, [t] * ROWS))
            column = builder.fmul(column, _pick(builder, factors, factors, [t] * ROWS))
            if column.type.element != ir.FloatType():
                column = builder.fptrunc(column, ir.VectorType(ir.FloatType(), ROWS))
            place = builder.add(builder.mul(builder.add(c, index(t)), stride), j)
            builder.store(column, _pointer(builder, panel.data, place, ROWS), align=4)
    return context.get_dummy_value()


@intrinsic
def add_shifts(
    context: Any, row: Any, anchor: Any, weight: Any, c: Any, sums: Any, errors: Any
) -> Any:
    """Add `weight * (row - anchor)`, or 0 for NaN, to COLUMNS float64 sums from `c` on.

    Knuth's two-sum keeps what each sum loses in `errors`.
    """
    if row.layout == "C":
        return types.void(row, anchor, types.float64, types.intp, sums, errors), _add_shifts
    return None


def _add_shifts(context: Any, builder: Any, *call: Any) -> Any:
    row, anchor, weight, c, sums, errors = lowered(context, builder, *call)
    doubles = ir.VectorType(ir.DoubleType(), COLUMNS)

    def add(x: Any, y: Any) -> Any:
        return builder.fadd(x, y, flags=_UNFUSED)

    def subtract(x: Any, y: Any) -> Any:
        return builder.fsub(x, y, flags=_UNFUSED)

    numbers = _load_four(builder, row.data, c)
    if numbers.type != doubles:
        numbers = builder.fpext(numbers, doubles)
    shifts = subtract(numbers, _load_four(builder, anchor.data, c))
    weights = builder.insert_element(doubles(ir.Undefined), weight, ir.IntType(32)(0))
    values = builder.fmul(_pick(builder, weights, weights, [0] * COLUMNS), shifts, flags=_UNFUSED)
    values = builder.select(builder.fcmp_ordered("==", shifts, shifts), values, doubles(None))
    before = _load_four(builder, sums.data, c)
    after = add(before, values)
    added = subtract(after, before)
    lost = add(subtract(before, subtract(after, added)), subtract(values, added))
    lost = add(_load_four(builder, errors.data, c), lost)
    builder.store(after, _pointer(builder, sums.data, c, COLUMNS), align=8)
    builder.store(lost, _pointer(builder, errors.data, c, COLUMNS), align=8)
    return context.get_dummy_value()
