"""JSON Lines: an object on each line, which DuckDB parses.

Its `read_json` would guess at dates, rename keys that differ in case and miscount lines, so the
keys are extracted by name.
"""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.data.wording import quoted
from gpuclust.io.cells.store import CellStore, check_memory, clean, plain_errors
from gpuclust.io.cells.values import fill_values
from gpuclust.io.source import FileTable, repeats_note

_WHOLE = {"BIGINT", "UBIGINT"}
_EMPTY = {"NULL", "NULL[]"}


def parse_json_lines(lines: Iterable[str], decimal: str | None) -> FileTable:
    """Columns are in the order in which their keys first occur. A key that is absent is blank."""
    objects = {number: line for number, line in enumerate(lines, 1) if not line.isspace()}
    if not objects:
        raise ValueError("the file is empty")
    numbers = np.array(list(objects))
    store = CellStore()
    with plain_errors("the lines cannot be read"):
        text = pd.Series(list(objects.values()), dtype=object)
        store.connection.register("objects", pd.DataFrame({"line": numbers, "text": text}))
        types = _types_by_key(store.connection, objects)
        check_memory(len(objects), len(types), "Save it as Parquet.")
        pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for key in types]
        casts = (f"cell[{i + 1}]::{_type(own)} AS c{i}" for i, own in enumerate(types.values()))
        cells = "SELECT json_extract_string(text, ?) AS cell FROM objects"
        query = f"SELECT {', '.join(casts)} FROM ({cells})"
        store.keep(store.connection.sql(query, params=[pointers]))
        store.connection.unregister("objects")
    names = list(map(clean, types))
    strings = [i for i, own in enumerate(types.values()) if own - _EMPTY == {"VARCHAR"}]
    table = FileTable(store, names, numbers, notes=repeats_note(names), declared=strings)
    return fill_values(table, decimal)


def _types_by_key(connection: Any, objects: dict[int, str]) -> dict[str, set[str]]:
    """The types of each key's values, in DuckDB's words."""
    shape = "CASE WHEN json_valid(text) THEN json_structure(text) END"
    query = f"SELECT min(line), {shape} FROM objects GROUP BY 2 ORDER BY 1"
    types: dict[str, set[str]] = {}
    for line, structure in connection.execute(query).fetchall():
        fields = json.loads(structure or "null")
        if not isinstance(fields, dict):
            if structure and objects[line].lstrip().startswith("{"):  # one without keys
                continue
            fault = "is not a JSON object" if structure else "is not valid JSON"
            raise ValueError(
                f"line {line} {fault}: {quoted(objects[line].strip())}; "
                'each line must hold one whole row, as in {"a": 1, "b": "x"}'
            )
        for key, kind in fields.items():
            types.setdefault(key, set()).add(f"{kind[0]}[]" if type(kind) is list else str(kind))
    if not types:
        raise ValueError("the file holds no values")
    return types


def _type(found: set[str]) -> str:
    """Whole numbers stay as written, as does anything mixed, for the rules that read CSV."""
    found = found - _EMPTY
    if found == {"BOOLEAN"}:
        return "BOOLEAN"
    if found - _WHOLE == {"DOUBLE"}:
        return "DOUBLE"
    if found - {f"{whole}[]" for whole in _WHOLE} == {"DOUBLE[]"}:
        return "JSON::DOUBLE[]"
    return "VARCHAR"
