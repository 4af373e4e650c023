"""Objects that are not vectors: strings, sequences of symbols, and whatever a function compares.

Rows whose blanks are skipped pair by pair count as such too. The distances are computed on the
host, as float64. An algorithm then treats them as given.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuclust.data.arrays import Source
from gpuclust.data.frames import column_names, from_arrow, named_columns
from gpuclust.data.memory import require_memory
from gpuclust.distances.blanks import distances_with_blanks, read_rows_with_blanks
from gpuclust.distances.catalogue import skips_blanks
from gpuclust.distances.duplicates import first_equal_rows
from gpuclust.ops.host import free_host_memory, thread_count
from gpuclust.ops.records import Neighbours
from gpuclust.ops.transfer import is_array, to_numpy

_STRIPE = 512  # objects that are compared with all later ones at a time
_BLOCK_CELLS = 1 << 22
ROUNDING = 16 * 2.0**-23  # how far from zero 1 - cos and the like may come out in float32


@dataclass(frozen=True)
class Objects:
    """Objects and their metric, which is taken to be symmetric and 0 from an object to itself."""

    items: list[Any]
    name: str
    metric: str | Callable[..., float]
    params: dict[str, Any]  # keywords of a callable, or `min_periods`
    columns: list[Any] | None = None  # of the frame whose rows these are

    def __len__(self) -> int:
        return len(self.items)

    @property
    def array(self) -> np.ndarray:
        """As for a `Source`, results are of this kind."""
        return np.empty(0)

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    def take(self, rows: Iterable[int]) -> "Objects":
        return replace(self, items=[self.items[row] for row in rows])

    def read(self, data: Any, name: str = "X") -> "Objects":
        """More objects for the same metric. Frames are matched by name."""
        return read_objects(named_columns(data, self.columns, name), name, self.metric, self.params)

    def originals(self) -> np.ndarray:
        """For each object, the first that is known to equal it."""
        if callable(self.metric):  # whose objects need not be hashable
            return np.arange(len(self))
        if skips_blanks(self.metric):
            return first_equal_rows(np.array(self.items))
        first: dict[Hashable, int] = {}
        return np.array([first.setdefault(item, row) for row, item in enumerate(self.items)])

    def require_rows(self, least: int) -> None:
        if len(self) < least:
            raise ValueError(f"{self.name} has {len(self)} object(s), but needs at least {least}")

    def to(self, others: "Objects", infinite: bool = False) -> np.ndarray:
        """The distance from each of these objects to each of the others, finite by default."""
        what = f"A matrix of {len(self):,} x {len(others):,} distances"
        if len(self) * len(others) > _BLOCK_CELLS:
            require_memory(8 * len(self) * len(others), free_host_memory(), what, "Pass fewer.")
        if skips_blanks(self.metric):
            return distances_with_blanks(self.items, others.items, str(self.metric), self.params)
        if not callable(self.metric):
            return _edit_distances(self.items, others.items)
        block = np.empty((len(self), len(others)))
        for row, item in zip(block, self.items, strict=True):
            row[:] = [self._call(item, other, infinite) for other in others.items]
        return block

    def nearest(self, others: "Objects") -> Neighbours:
        """For each of these objects, the first of the nearest others."""
        n = len(self)
        step = max(1, _BLOCK_CELLS // len(others))
        indices = []
        values = []
        for start in range(0, n, step):
            block = self.take(range(start, min(start + step, n))).to(others)
            indices.append(block.argmin(axis=1))
            values.append(block.min(axis=1))
        return Neighbours(np.concatenate(indices), np.concatenate(values))

    def later(self, infinite: bool = False) -> Iterable[np.ndarray]:
        """For each object but the last, its distances to the objects after it."""
        n = len(self)
        step = 1 if callable(self.metric) else _STRIPE
        for start in range(0, n - 1, step):
            rows = range(start, min(start + step, n - 1))
            block = self.take(rows).to(self.take(range(start + 1, n)), infinite)
            yield from (block[i, i:] for i in range(len(rows)))

    def condensed(self, max_memory: float | None = None) -> Source:
        """All distances, in SciPy's condensed form. They may be infinite, as `linkage` allows."""
        cells = len(self) * (len(self) - 1) // 2
        at = 0
        self._require_room(cells, max_memory)
        values = np.empty(cells)
        for row in self.later(infinite=True):
            values[at : at + len(row)] = row
            at += len(row)
        return Source(values, self.name, None)

    def square(self, max_memory: float | None = None) -> Source:
        """All distances, as a matrix. A function is called once for each pair."""
        self._require_room(len(self) ** 2, max_memory)
        if not callable(self.metric):
            return Source(self.to(self), self.name, None)
        values = np.zeros((len(self), len(self)))
        for i, row in enumerate(self.later()):
            values[i, i + 1 :] = values[i + 1 :, i] = row
        return Source(values, self.name, None)

    def _require_room(self, cells: int, max_memory: float | None) -> None:
        way_out = 'Use fewer objects, or KMedoids with method="clara", which needs no such matrix.'
        what = f"The distance matrix of {len(self):,} objects"
        require_memory(8 * cells, free_host_memory(), what, way_out, max_memory)

    def _call(self, a: Any, b: Any, infinite: bool) -> float:
        assert callable(self.metric)
        if a is b:
            return 0.0
        value = self.metric(a, b, **self.params)
        try:
            if value >= -ROUNDING and (infinite or value < math.inf):
                return max(float(value), 0.0)
        except (TypeError, ValueError):
            pass
        raise ValueError(
            f"the metric gave {value!r:.40} for {a!r:.40} and {b!r:.40}, but a distance must be "
            "one finite number that is not negative"
        )


def is_object_metric(metric: Any) -> bool:
    is_edit_distance = isinstance(metric, str) and metric.lower() == "levenshtein"
    return callable(metric) or is_edit_distance or skips_blanks(metric)


def read_objects(data: Any, name: str, metric: Any, params: Any = None) -> Objects:
    """The items of a list or a series, or the rows of an array or a frame, as NumPy arrays.

    `params` that are not None become the keywords of a callable metric.
    """
    if not isinstance(params, dict | None):
        raise ValueError(f"metric_params must be a dict, not {params!r}")
    params = {key: value for key, value in (params or {}).items() if value is not None}
    data = from_arrow(data)
    columns = column_names(data)
    if skips_blanks(metric):
        rows = read_rows_with_blanks(data, name, metric.lower(), params)
        return Objects(list(rows), name, metric.lower(), params, columns)
    if is_array(data):
        data = to_numpy(data)
    if isinstance(data, str | bytes | Mapping | Set) or not np.iterable(data):
        raise ValueError(
            f"{name} must be a list, series, array or frame of objects, "
            f"not one {type(data).__name__}"
        )
    items = list(data if columns is None else np.asarray(data))
    if not callable(metric):
        for key in params:
            raise ValueError(f'{key} does not apply to metric="levenshtein"')
        one_column = tuple(getattr(data, "shape", ()))[1:] == (1,)
        items = [
            _as_sequence(item[0] if one_column else item, name, position)
            for position, item in enumerate(items)
        ]
        metric = "levenshtein"
    objects = Objects(items, name, metric, params, columns)
    objects.require_rows(1)
    return objects


def _as_sequence(item: Any, name: str, position: int) -> str | tuple[Any, ...]:
    if isinstance(item, str):
        return str(item)
    symbols = item.tolist() if isinstance(item, np.ndarray) else item
    if hasattr(symbols, "to_list"):  # a cell of a polars list column
        symbols = symbols.to_list()
    problem = "neither a string nor a sequence of symbols"
    if isinstance(symbols, Sequence):
        try:
            hash(symbols := tuple(symbols))
        except TypeError:
            problem = "a sequence whose symbols cannot be hashed"
        else:
            return symbols
    raise ValueError(f"{name} has {item!r:.40} at position {position}, which is {problem}")


def _edit_distances(left: list[Any], right: list[Any]) -> np.ndarray:
    try:
        from rapidfuzz.distance import Levenshtein
        from rapidfuzz.process import cdist
    except ImportError as error:
        raise ImportError(
            'metric="levenshtein" needs rapidfuzz: pip install rapidfuzz, or install gpuclust '
            "with its text extra"
        ) from error

    if not all(isinstance(item, str) for items in (left, right) for item in items):
        # rapidfuzz compares hashes, by which 97 equals "a"; so symbols become distinct numbers.
        codes: dict[Any, int] = {}
        left, right = (
            [[codes.setdefault(symbol, len(codes)) for symbol in item] for item in items]
            for items in (left, right)
        )
    workers = thread_count() if len(left) * len(right) > 10_000 else 1
    return cdist(left, right, scorer=Levenshtein.distance, dtype=np.float64, workers=workers)
