"""Data frames of any library, and the names of their columns, which can be any hashable values."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust.data.wording import quoted, some

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


def from_arrow(data: Any) -> Any:
    """A pyarrow table or array as pandas' counterpart. Anything else is left as it is."""
    if type(data).__module__.startswith("pyarrow") and hasattr(data, "to_pandas"):
        return data.to_pandas(integer_object_nulls=True)  # floats would merge large codes
    return data


def column_names(table: Any) -> list[Any] | None:
    """None unless it is a frame."""
    if not hasattr(table, "columns"):
        return None
    return list(map(plain_name, table.columns))


def plain_name(name: Any) -> Any:
    """A blank name becomes None, because NaN does not equal itself."""
    is_nan = isinstance(name, float) and name != name
    return None if is_nan or type(name).__name__ == "NAType" else name


def match_columns(
    own: Sequence[Any], wanted: Sequence[Any], table: str, fault: str = "column {first!r}"
) -> list[int]:
    """The position of each wanted name among a table's own, which must hold it exactly once.

    An error says that the `table` lacks or repeats the `fault`. That template may name the
    `first` such column, or `all` of them.
    """
    counts = Counter(own)
    if faulty := [name for name in wanted if counts[name] != 1]:
        problem = "repeats" if counts[faulty[0]] else "lacks"
        columns = fault.format(first=faulty[0], all=some(list(map(quoted, faulty))))
        raise ValueError(f"{table} {problem} {columns}")
    positions = {name: position for position, name in enumerate(own)}
    return [positions[name] for name in wanted]


def named_columns(table: Any, columns: list[Any] | None, name: str) -> Any:
    """Those columns of a frame, in that order. Any other table is left as it is."""
    table = from_arrow(table)
    own = column_names(table)
    if columns is None or own is None or own == columns:
        return table
    positions = match_columns(own, columns, name)
    # By position, because pandas takes the names True and False for a mask.
    return table.iloc[:, positions] if hasattr(table, "iloc") else table[columns]


def record_columns(model: "BaseEstimator", columns: Iterable[Any] | None, width: int) -> None:
    """Set scikit-learn's two attributes. Its own way refuses repeated names, and mixed types."""
    model.n_features_in_ = width
    with suppress(AttributeError):  # those of an earlier fit
        del model.feature_names_in_
    if columns is not None and all(isinstance(name, str) for name in columns):
        model.feature_names_in_ = np.array([str(name) for name in columns], object)
