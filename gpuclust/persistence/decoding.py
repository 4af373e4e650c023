"""From JSON values and plain arrays to a model. Only the classes of the registry are made."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from gpuclust.persistence import registry
from gpuclust.persistence.archive import require_room
from gpuclust.persistence.checks import check_fields
from gpuclust.persistence.scalars import NULLABLE, SCALARS
from gpuclust.released import with_added_fields


class UnknownTypeError(Exception):
    """What a later release may have added."""


def decode(node: Any, take_array: Callable[[int], np.ndarray]) -> Any:
    def inner(item: Any) -> Any:
        return decode(item, take_array)

    if isinstance(node, list):
        return [inner(item) for item in node]
    if not isinstance(node, dict):
        return node
    tag = node["type"]
    if tag == "array":
        return take_array(node["number"])
    if tag in SCALARS:
        return SCALARS[tag].read(node["text"])
    if tag in _BUILDERS:
        return _BUILDERS[tag](**{key: inner(part) for key, part in node.items() if key != "type"})
    if tag not in registry.ESTIMATORS and tag not in registry.RECORDS:
        raise UnknownTypeError(tag)
    kind = registry.class_of(tag)
    fields = with_added_fields(kind, {name: inner(item) for name, item in node["fields"].items()})
    if tag in registry.ESTIMATORS:
        made = _estimator(kind, fields)
        if not any(name.endswith("_") for name in fields):
            return made  # an argument of another estimator, which is not fitted
    else:
        made = kind(**fields)
    check_fields(tag, made)
    return made


def _estimator(kind: Any, fields: dict[str, Any]) -> Any:
    model = kind(**{name: fields.pop(name) for name in kind._get_param_names()})
    if not isinstance(getattr(model, "device", ""), str):
        raise ValueError("its device is no name")
    for name, value in fields.items():
        member = getattr(kind, name, None)
        if name.startswith("__") or callable(member) or hasattr(member, "__get__"):
            raise ValueError(f"the field {name!r} would hide a method")
        setattr(model, name, value)
    return model


def _range(start: int, stop: int, step: int) -> range:
    """The one value whose size the file's does not bound."""
    numbers = range(start, stop, step)
    require_room(64 * len(numbers))
    return numbers


def _own_type(values: Any) -> Any:
    """The type of a list is inferred; an array keeps its own."""
    return getattr(values, "dtype", None)


def _index(values: Any, names: list[Any]) -> pd.Index:
    return pd.Index(values, dtype=_own_type(values)).set_names(names)


def _series(values: Any, index: pd.Index, name: Any = None) -> pd.Series:
    if len(values) != len(index):
        raise ValueError("a column is not as long as its index")
    return pd.Series(values, index, _own_type(values), name)


def _frame(values: list[Any], index: pd.Index, names: pd.Index) -> pd.DataFrame:
    rows = pd.RangeIndex(len(index))
    frame = pd.DataFrame({i: _series(column, rows) for i, column in enumerate(values)}, rows)
    return frame.set_axis(index).set_axis(names, axis="columns")


def _nullable(dtype: str, items: list[Any]) -> Any:
    if dtype not in NULLABLE:
        raise UnknownTypeError(dtype)
    return pd.array(items, dtype)


def _sparse(shape: list[int], data: Any, indices: Any, pointers: Any) -> scipy.sparse.csr_array:
    rows = scipy.sparse.csr_array((data, indices, pointers), shape=tuple(shape))
    rows.check_format(full_check=True)
    return rows


_BUILDERS: dict[str, Callable[..., Any]] = {
    "scalar": lambda value: value[()],
    "tuple": lambda items: tuple(items),
    "set": lambda items: set(items),
    "dict": lambda items: dict(items),
    "interval": lambda left, right, closed: pd.Interval(left, right, closed),
    "categorical": lambda codes, levels, ordered: pd.Categorical.from_codes(codes, levels, ordered),
    "range": _range,
    "objects": lambda shape, items: np.fromiter(items, object, len(items)).reshape(shape),
    "index": _index,
    "series": _series,
    "frame": _frame,
    "nullable": _nullable,
    "sparse": _sparse,
}
