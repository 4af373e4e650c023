"""SPSS, Stata and SAS files with their value labels, through pyreadstat."""

import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from gpuclust.data.wording import listed, quoted
from gpuclust.io.atomic import scratch_folder
from gpuclust.io.cells.store import CellStore, check_memory, clean, whole_if_possible
from gpuclust.io.cells.values import typed_table
from gpuclust.io.source import FileTable


class StatisticalFormat(NamedTuple):
    program: str
    suffixes: tuple[str, ...]
    start: bytes  # a pattern for a file's first bytes
    reader: str  # pyreadstat's


_FORMATS = [
    StatisticalFormat("SPSS", (".sav", ".zsav"), rb"\$FL[23]", "read_sav"),
    StatisticalFormat("Stata", (".dta",), rb"<stata_dta>|[h-s][\x01\x02]\x01", "read_dta"),
    StatisticalFormat("SAS", (".sas7bdat",), rb"\x00{12}\xc2\xea\x81\x60", "read_sas7bdat"),
    StatisticalFormat("SAS", (".xpt",), rb"HEADER RECORD\*{7}LIB", "read_xport"),
]
_XPORT_RECORD = 80  # bytes
_SCALE_POINTS = range(3, 12)
_LEAST_QUESTIONS = 3  # that share their answers, for those to be a scale
_DEGREE = re.compile(
    r"\b(very|somewhat|strongly|slightly|fairly|quite|extremely|(dis)?agree|(dis)?satisfied|never"
    r"|rarely|sometimes|often|always|daily|weekly|monthly|none|some|low(er|est)?|medium|middle"
    r"|moderate|high(er|est)?|small|large|poor|fair|good|excellent|mild|severe|less|more|worse"
    r"|better|primary|secondary|tertiary)\b",
    re.IGNORECASE,
)


def statistical_format(data: bytes, suffix: str) -> StatisticalFormat | None:
    by_content = (kind for kind in _FORMATS if re.match(kind.start, data))
    by_name = (kind for kind in _FORMATS if suffix in kind.suffixes)
    return next(by_content, None) or next(by_name, None)


def parse_statistical(
    data: bytes, kind: StatisticalFormat, path: Path, encoding: str, decimal: str | None
) -> FileTable:
    """`path` is the file's own, beside which SAS keeps the labels."""
    frame, metadata, labels = _read(data, kind, path, encoding)
    store = CellStore()
    columns = {
        name: _storable(column, metadata.readstat_variable_types.get(name))
        for name, column in frame.items()
    }
    named = {name: _labelled(frame[name], labels[name]) for name in frame if labels.get(name)}
    # 99 = "refused" does not make a category of every age.
    partly = [
        name
        for name in named
        if frame[name].dtype.kind in "iuf" and not frame[name].dropna().isin(labels[name]).all()
    ]
    categories = [name for name in named if name not in partly]
    for name in categories:
        columns[name] = named[name].to_numpy(object, na_value=None)
    store.load_arrays(list(columns.values()))
    for i, name in enumerate(frame):
        if infer_dtype(frame[name]) == "date":
            store.connection.execute(f"ALTER TABLE cells ALTER c{i} TYPE DATE")

    table = typed_table(store, [clean(name) for name in frame], decimal)
    own = dict(zip(frame, table.positions, strict=True))
    uses = Counter(tuple(labels[name].items()) for name in categories)
    for name in categories:
        measure = metadata.variable_measure.get(name)
        is_ordinal = measure == "ordinal" or (
            measure != "nominal" and _is_scale(labels[name], uses[tuple(labels[name].items())])
        )
        table.values[own[name]] = named[name].cat.as_ordered() if is_ordinal else named[name]
        table.doubts.pop(own[name], None)
        if frame[name].dtype.kind in "iuf":
            table.own_numbers[table.positions[own[name]]] = frame[name].to_numpy(np.float64)
    table.value_labels = {own[name]: named[name] for name in partly}
    table.notes += _partly_note(frame, {name: labels[name] for name in partly})
    return table


def _read(
    data: bytes, kind: StatisticalFormat, path: Path, encoding: str
) -> tuple[pd.DataFrame, Any, dict[str, dict[Any, str]]]:
    """The values, what the file says of them, and each column's labels by value."""
    try:
        import pyreadstat
    except ImportError:
        raise ValueError(
            f"{kind.program} files need pyreadstat; install gpuclust's stats extra, "
            "or save the table as CSV"
        ) from None
    read = getattr(pyreadstat, kind.reader)
    named = None if encoding == "utf-8" else encoding  # by default the file's own word counts
    subject = f"the {kind.program} file"
    try:
        with scratch_folder() as folder:
            (copy := folder / "rows").write_bytes(data)
            _, header = read(str(copy), encoding=named, metadataonly=True)
            check_memory(header.number_rows or 0, header.number_columns, "Save it as Parquet.")
            frame, metadata = read(str(copy), encoding=named)
        labels = metadata.variable_value_labels
        if kind.program == "SAS" and (catalog := _catalog_of(path)):
            subject = f"the catalog {catalog.name}"
            formats = pyreadstat.read_sas7bcat(str(catalog), encoding=named)[1].value_labels
            labels = {
                name: formats.get(own, {}) for name, own in metadata.variable_to_label.items()
            }
    except (
        pyreadstat.ReadstatError,
        pyreadstat.PyreadstatError,
        ArithmeticError,
        LookupError,
        UnicodeError,
    ) as error:
        raise ValueError(
            f"{subject} is damaged, or its text needs another --encoding ({error})"
        ) from None
    if len(frame) < (header.number_rows or 0):
        raise ValueError(
            f"the {kind.program} file is damaged: it has {len(frame):,} of its "
            f"{header.number_rows:,} rows"
        )
    if kind.reader == "read_xport" and len(data) % _XPORT_RECORD:  # it has no count of its rows
        raise ValueError("the SAS file is damaged: its last record is incomplete")
    if frame.empty:
        raise ValueError("the file has no rows")
    return frame, metadata, labels


def _catalog_of(path: Path) -> Path | None:
    """SAS keeps value labels in a file of their own, which it calls formats by default."""
    if str(path) == "-":
        return None
    stems = Path(path.name.removesuffix(".gz")).stem, "formats"
    catalogs = (path.expanduser().with_name(f"{stem}.sas7bcat") for stem in stems)
    return next((catalog for catalog in catalogs if catalog.is_file()), None)


def _storable(column: pd.Series, stored_as: str | None) -> Any:
    """pyreadstat widens every number, and gives dates as objects."""
    kind = infer_dtype(column)
    if kind in ("date", "datetime", "datetime64"):
        return np.array(column.to_numpy(object, na_value=None), "datetime64[us]")
    if kind in ("string", "time", "mixed"):
        return column.map(str, na_action="ignore").to_numpy(object, na_value=None)
    numbers = column.to_numpy(np.float64, na_value=np.nan)
    return whole_if_possible(numbers.astype(np.float32) if stored_as == "float" else numbers)


def _labelled(column: pd.Series, labels: dict[Any, str]) -> pd.Series:
    """Categories in the order of their values. One without a label is called by its value."""
    codes, values = pd.factorize(column.where(column != ""), sort=True)
    written = [f"{v:.15g}" if isinstance(v, float) else clean(str(v)) for v in values]
    names = [clean(labels.get(v, "")) or text for v, text in zip(values, written, strict=True)]
    # Values that share a label stay apart, under the same names whichever of them occur.
    uses = Counter(map(clean, labels.values()))
    uses.update(name for name, value in zip(names, values, strict=True) if value not in labels)
    names = [f"{n} ({text})" if uses[n] > 1 else n for n, text in zip(names, written, strict=True)]
    merged, levels = pd.factorize(np.array(names, object))
    return pd.Series(pd.Categorical.from_codes(np.append(merged, -1)[codes], list(levels)))


def _is_scale(labels: dict[Any, str], questions: int) -> bool:
    """Stata and SAS do not record whether labels have an order, and regions are numbered too.

    A scale has values in steps of 1, which a 9 for "do not know" breaks. It serves several
    questions, or its labels are degrees, or they are bands such as 18-24.
    """
    values = sorted(value for value in labels if not isinstance(value, str))
    if len(values) not in _SCALE_POINTS or (np.diff(values) != 1).any():
        return False
    texts = [labels[value] for value in values]
    degrees = sum(bool(_DEGREE.search(text)) for text in texts)
    bands = sum(bool(re.search(r"\d ?(-|\u2013|to|\+)|[<>] ?\D?\d", text)) for text in texts)
    return questions >= _LEAST_QUESTIONS or 2 * max(degrees, bands) > len(texts)


def _partly_note(frame: pd.DataFrame, labels: dict[str, dict[Any, str]]) -> list[str]:
    """Of labelled values among plain numbers, where they often stand for no answer."""
    found = {
        name: cells.iloc[0]
        for name in labels
        if len(cells := frame[name][frame[name].isin(labels[name])])
    }
    if not found:
        return []
    name, value = next(iter(found.items()))
    return [
        f"only some values have labels in {listed(list(found), ', ')}, so all count as numbers, "
        f"such as {value:g} for {quoted(labels[name][value])}; if that stands for no answer, "
        "declare it missing"
    ]
