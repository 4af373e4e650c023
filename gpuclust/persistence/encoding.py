"""From a model to JSON values and a list of plain arrays. docs/model-files.md gives the format."""

import dataclasses
import math
import os
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from gpuclust.data.arrays import is_dask
from gpuclust.data.mixed import as_frame, is_frame
from gpuclust.ops.transfer import is_array, to_numpy
from gpuclust.persistence.registry import ESTIMATORS, name_of
from gpuclust.persistence.scalars import ARRAY_KINDS, NULLABLE, SCALARS


class Encoder:
    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []

    def encode(self, value: Any, where: str) -> Any:
        """`where` names the value in an error, as in "KMedoids.metric"."""
        if isinstance(value, np.generic):
            return {"type": "scalar", "value": self._array(np.asarray(value), where)}
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, float) and math.isfinite(value):
            return value
        if isinstance(value, np.random.Generator | np.random.RandomState):
            return None
        if name := name_of(type(value)):
            return {"type": name, "fields": self._fields(value, name, where)}
        for tag, spelling in SCALARS.items():
            if isinstance(value, spelling.kind):
                return {"type": tag, "text": spelling.write(value)}
        if isinstance(value, list):
            return [self.encode(item, where) for item in value]
        tag, parts = self._parts(value, where)
        return {"type": tag, **parts}

    def _fields(self, value: Any, name: str, where: str) -> dict[str, Any]:
        if name in ESTIMATORS:
            kept = {field: item for field, item in vars(value).items() if not is_dask(item)}
            fields = value.get_params(deep=False) | kept
        elif dataclasses.is_dataclass(value):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        else:
            fields = value._asdict()
        return {field: self.encode(item, f"{where}.{field}") for field, item in fields.items()}

    def _parts(self, value: Any, where: str) -> tuple[str, dict[str, Any]]:
        def encoded(**parts: Any) -> dict[str, Any]:
            return {name: self.encode(part, where) for name, part in parts.items()}

        if type(value) in (tuple, set, frozenset):
            return "tuple" if isinstance(value, tuple) else "set", encoded(items=list(value))
        if isinstance(value, dict):
            return "dict", encoded(items=[list(item) for item in value.items()])
        if isinstance(value, range):
            return "range", encoded(start=value.start, stop=value.stop, step=value.step)
        if isinstance(value, pd.Interval):
            return "interval", encoded(left=value.left, right=value.right, closed=value.closed)
        if isinstance(value, pd.Index):
            values = self._column(value, where)
            return "index", {"values": values, **encoded(names=list(value.names))}
        if isinstance(value, pd.Series):
            values = self._column(value, where)
            return "series", {"values": values, **encoded(index=value.index, name=value.name)}
        if isinstance(value, pd.api.extensions.ExtensionArray):
            return self._parts(pd.Series(value), where)
        if is_frame(value):
            frame = value if isinstance(value, pd.DataFrame) else as_frame(value)
            columns = [self._column(column, where) for _, column in frame.items()]
            return "frame", {"values": columns, **encoded(index=frame.index, names=frame.columns)}
        if scipy.sparse.issparse(value):
            rows = scipy.sparse.csr_array(value)
            parts = encoded(data=rows.data, indices=rows.indices, pointers=rows.indptr)
            return "sparse", {"shape": list(map(int, rows.shape)), **parts}
        if is_array(value) or hasattr(value, "to_numpy"):
            array = to_numpy(value) if is_array(value) else value.to_numpy()
            node = self._array(array, where)
            return node.pop("type"), node
        raise _refusal(value, where)

    def _array(self, array: np.ndarray, where: str) -> dict[str, Any]:
        if array.dtype.kind in "OT":
            items = self.encode(array.ravel().tolist(), where)
            return {"type": "objects", "shape": list(array.shape), "items": items}
        if array.dtype.kind not in ARRAY_KINDS:
            raise ValueError(f"{where} is an array of {array.dtype}, which cannot be saved")
        self.arrays.append(array)
        return {"type": "array", "number": len(self.arrays) - 1}

    def _column(self, column: pd.Index | pd.Series, where: str) -> Any:
        if isinstance(column, pd.RangeIndex):
            return self.encode(range(column.start, column.stop, column.step), where)
        if isinstance(column.dtype, pd.CategoricalDtype):
            own = column.array
            parts = {"codes": own.codes, "levels": own.categories, "ordered": own.ordered}
            return {"type": "categorical"} | {k: self.encode(v, where) for k, v in parts.items()}
        if isinstance(column.dtype, np.dtype) and not isinstance(column, pd.MultiIndex):
            return self._array(column.to_numpy(), where)
        items = self.encode(column.tolist(), where)
        if column.dtype.name in NULLABLE:
            return {"type": "nullable", "dtype": column.dtype.name, "items": items}
        return items


def _refusal(value: Any, where: str) -> ValueError:
    if callable(value):
        name = getattr(value, "__name__", type(value).__name__)
        return ValueError(
            f"{where} is the function {name!r}, and a model file holds no code; "
            "choose one that gpuclust knows by name, or use pickle"
        )
    kind = type(value)
    return ValueError(
        f"{where} is a {kind.__module__}.{kind.__qualname__}, which a model file cannot hold; "
        "use pickle"
    )
