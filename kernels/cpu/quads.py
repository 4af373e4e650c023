"""Fetching, transposing and adding up the rows of k-means, in LLVM's own vectors.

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


def _load(builder: Any, first: Any, offset: Any, count: int = COLUMNS) -> Any:
    return builder.load(_pointer(builder, first, offset, count), align=4)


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
        parts = [_load(builder, first, c) for first in firsts]
        while len(parts) > 1:
            both = range(2 * parts[0].type.count)
            parts = [_pick(builder, parts[i], parts[i + 1], both) for i in range(0, len(parts), 2)]
        centres = _load(builder, origin.data, c)
        factors = _load(builder, stretch.data, c)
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
def add_shifts(context: Any, row: Any, anchor: Any, weight: Any, sums: Any, errors: Any) -> Any:
    """Add `weight * (row - anchor)`, or 0 for NaN, to the first of the float64 sums.

    Knuth's two-sum keeps what each sum loses in `errors`.
    """
    if row.layout == "C":
        return types.void(row, anchor, types.float64, sums, errors), _add_shifts
    return None


def _add_shifts(context: Any, builder: Any, *call: Any) -> Any:
    row, anchor, weight, sums, errors = lowered(context, builder, *call)
    (d,) = cgutils.unpack_tuple(builder, row.shape)
    index = d.type

    def add(x: Any, y: Any) -> Any:
        return builder.fadd(x, y, flags=_UNFUSED)

    def subtract(x: Any, y: Any) -> Any:
        return builder.fsub(x, y, flags=_UNFUSED)

    def add_columns(c: Any, count: int) -> None:
        doubles = ir.VectorType(ir.DoubleType(), count)
        numbers = _load(builder, row.data, c, count)
        if numbers.type != doubles:
            numbers = builder.fpext(numbers, doubles)
        shifts = subtract(numbers, _load(builder, anchor.data, c, count))
        weights = builder.insert_element(doubles(ir.Undefined), weight, ir.IntType(32)(0))
        values = builder.fmul(_pick(builder, weights, weights, [0] * count), shifts, flags=_UNFUSED)
        values = builder.select(builder.fcmp_ordered("==", shifts, shifts), values, doubles(None))
        before = _load(builder, sums.data, c, count)
        after = add(before, values)
        added = subtract(after, before)
        lost = add(subtract(before, subtract(after, added)), subtract(values, added))
        lost = add(_load(builder, errors.data, c, count), lost)
        builder.store(after, _pointer(builder, sums.data, c, count), align=8)
        builder.store(lost, _pointer(builder, errors.data, c, count), align=8)

    with cgutils.for_range_slice(builder, index(0), builder.and_(d, index(-8)), index(8)) as (c, _):
        add_columns(c, 8)
    for count in 4, 2, 1:
        with builder.if_then(cgutils.is_not_null(builder, builder.and_(d, index(count)))):
            add_columns(builder.and_(d, index(-2 * count)), count)
    return context.get_dummy_value()
