"""From a table to the matrix that is clustered: which columns, their blanks and their scale."""

import difflib
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from gpuclust.table.numbers import looks_numeric
from gpuclust.table.options import ROW_SHAPE_METRICS, Options
from gpuclust.table.source import Table, quote


@dataclass(frozen=True)
class Features:
    """The matrix, and an account of every column."""

    X: np.ndarray  # n x d, finite, scaled
    unscaled: pd.DataFrame  # the same in the file's units, under its names
    label: str | None
    left_out: dict[str, str]  # column -> reason
    blanks: dict[str, int]  # used column -> how many blanks it had, if any
    blank_rule: str


def select_features(table: Table, options: Options) -> Features:
    """Choose, fill and scale the columns. No row is dropped."""
    names = list(table.values.columns)
    label = table.label if options.label is None else _find(options.label, names, "--label")
    ignored = {_find(name, names, "--ignore") for name in options.ignore}
    if options.label is None and label in ignored:
        label = None

    used, left_out = {}, {}
    for name, heading in zip(names, table.cells.columns, strict=True):
        if name == label:
            continue
        column = _as_flags(table.values[name], options.metric)
        if name in ignored:
            left_out[name] = "ignored"
        elif name in table.doubts and options.metric != "hamming":
            raise ValueError(
                f"column {quote(name)} looks numeric, but {table.doubts[name]}; "
                f"correct the file, or leave the column out with --ignore {quote(name)}"
            )
        elif reason := _reason_to_leave_out(column, heading, options.metric):
            left_out[name] = reason
        else:
            used[name] = column
    if not used:
        raise ValueError(_nothing_to_cluster(table, left_out, label))

    frame = pd.DataFrame(used)
    _warn_of_identifiers(frame)
    _warn_of_blank_rows(table, frame)
    blanks = {name: int(count) for name, count in frame.isna().sum().items() if count}
    unscaled, blank_rule = _fill(frame, options.metric)
    X = unscaled.to_numpy(dtype=np.float64)
    if options.chosen_scale == "standard":
        X = _standardise(X)
    _check_rows(X, table, options.metric)
    return Features(X, unscaled, label, left_out, blanks, blank_rule)


def _find(name: str, names: list[str], flag: str) -> str:
    if name in names:
        return name
    alike = [other for other in names if other.casefold() == name.strip().casefold()]
    if len(alike) == 1:
        return alike[0]
    close = difflib.get_close_matches(name, names, n=1)
    shown = ", ".join(map(quote, names[:12])) + (", ..." if len(names) > 12 else "")
    hint = f"did you mean {quote(close[0])}?" if close else f"the columns are {shown}"
    raise ValueError(f"{flag}: there is no column {quote(name)}; {hint}")


def _as_flags(column: pd.Series, metric: str) -> pd.Series:
    """For Jaccard, a nominal attribute {0, 1} is a number."""
    nominal = isinstance(column.dtype, pd.CategoricalDtype)
    if metric == "jaccard" and nominal and set(column.cat.categories) <= {"0", "1"}:
        return column.astype(object).astype(np.float64)
    return column


def _reason_to_leave_out(column: pd.Series, heading: str, metric: str) -> str | None:
    filled = column.dropna()
    if filled.empty:
        return "all blank"
    if is_datetime64_any_dtype(column):
        return "dates"
    if metric != "hamming" and not is_numeric_dtype(column):
        if isinstance(column.dtype, pd.CategoricalDtype):
            return "categorical"
        if all(looks_numeric(cell) for cell in filled.unique()):
            padded = next((cell for cell in filled if cell.startswith("0")), filled.iloc[0])
            return f"codes, such as {quote(padded)}"
        return f"text, such as {quote(filled.iloc[0])}"
    if metric not in ROW_SHAPE_METRICS and column.nunique(dropna=metric != "hamming") == 1:
        return "constant"
    if not heading and _counts_rows(column):
        return "row numbers"
    return None


def _counts_rows(column: pd.Series) -> bool:
    return is_numeric_dtype(column) and bool((column.diff().iloc[1:] == 1).all())


def _nothing_to_cluster(table: Table, left_out: dict[str, str], label: str | None) -> str:
    reasons = ({} if label is None else {label: "the label"}) | left_out
    shown = [f"{quote(name)} ({reason})" for name, reason in list(reasons.items())[:5]]
    more = f" and {len(reasons) - 5} more" if len(reasons) > 5 else ""
    message = f"no column is left to cluster: {', '.join(shown)}{more}"
    if len(reasons) == 1 and " " in str(table.values.columns[0]):
        return f"{message}; columns must be separated by commas, semicolons, tabs or |"
    if any(reason.startswith(("categorical", "text", "codes")) for reason in left_out.values()):
        return f"{message}; --metric hamming clusters on categories"
    return message


def _warn_of_identifiers(frame: pd.DataFrame) -> None:
    for name, column in frame.items():
        if len(column) >= 10 and _counts_rows(column):
            warnings.warn(
                f"column {quote(name)} counts the rows, like an identifier; "
                f"--ignore {quote(name)} leaves it out",
                stacklevel=3,
            )


def _warn_of_blank_rows(table: Table, frame: pd.DataFrame) -> None:
    empty = np.flatnonzero(frame.isna().all(axis="columns"))
    if len(empty):
        more = f" (and {len(empty) - 1:,} more)" if len(empty) > 1 else ""
        warnings.warn(
            f"line {table.lines[empty[0]]}{more} is blank in every clustered column, "
            "so its cluster means little",
            stacklevel=3,
        )


def _fill(frame: pd.DataFrame, metric: str) -> tuple[pd.DataFrame, str]:
    if metric == "hamming":
        return frame.apply(lambda column: pd.factorize(column)[0]), "counted as a category"
    frame = frame.astype(np.float64)
    if metric == "jaccard":  # a mean would be nonzero, and so read as present
        return frame.fillna(0.0), "counted as 0"
    # Divided before the sum, which could overflow; clipped, so that a constant column stays one.
    means = (frame / frame.count()).sum().clip(frame.min(), frame.max())
    return frame.fillna(means), "filled with the column's mean"


def _standardise(X: np.ndarray) -> np.ndarray:
    # Dividing by a power of two first is exact, and keeps the squares in range in any units.
    X = np.ldexp(X, -np.frexp(np.abs(X).max(axis=0))[1])
    varies = np.ptp(X, axis=0) > 0
    return np.where(varies, X - X.mean(axis=0), 0.0) / np.where(varies, X.std(axis=0), 1.0)


def _check_rows(X: np.ndarray, table: Table, metric: str) -> None:
    """Name the line, where the estimator could only name the row of the matrix."""
    if metric not in ("cosine", "correlation"):
        return
    level, word = (0, "0") if metric == "cosine" else (X[:, :1], "the same")
    flat = np.equal(X, level).all(axis=1)
    if flat.any():
        raise ValueError(
            f"line {table.lines[int(flat.argmax())]} is {word} in every clustered column, "
            f"so it has no {metric} distance; choose another --metric"
        )
