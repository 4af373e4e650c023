"""The columns of a streamed table, each piece's read as those of the preview were."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from gpuclust.io.cells.numbers import NumberSpelling
from gpuclust.io.formats.parquet import LargeTable, Piece
from gpuclust.io.streaming import Stream
from gpuclust.table.columns import Columns, first_notes
from gpuclust.table.roles import Column


def column_frames(stream: Stream, columns: dict[Hashable, Column], preview: Columns) -> list[Any]:
    """A frame of these columns is kept for each piece. Their notes join those of the preview."""
    readings = {name: _reading(c) for name, c in columns.items() if c.values is not None}
    read = partial(_frame, replace(stream.file, pieces=[]), readings)
    frames = stream.workers.keep("Reading", read, stream.file.pieces)
    notes = stream.workers.map("Checking", lambda frame: frame.attrs["notes"], frames)
    preview.notes = first_notes([preview.notes, *notes])
    return frames


def _reading(column: Column) -> NumberSpelling | list[str]:
    if isinstance(column.values, pd.Categorical):
        return list(column.values.categories)
    return list(column.order) if column.order else column.spelling


def _frame(
    file: LargeTable, readings: dict[Hashable, NumberSpelling | list[str]], piece: Piece
) -> pd.DataFrame:
    """Numbers by their spelling, and categories by their known levels."""
    table = Columns(file.read(piece, readings))
    columns = dict[Hashable, Any]()
    for name, reading in readings.items():
        if isinstance(reading, NumberSpelling):
            columns[name] = table.read_numbers(name, reading)
        else:
            columns[name] = table.levels_like(name, reading)
    frame = pd.DataFrame(columns, copy=False)
    frame.attrs["notes"] = table.notes
    return frame
