"""What the estimators for tables of independent columns share."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import scipy.sparse
from sklearn.base import clone

from gpuclust.data.frames import record_columns
from gpuclust.data.levels import expecting_new_levels
from gpuclust.data.mixed import UNSEEN, Encoded, Layout
from gpuclust.data.rows import covering_rows
from gpuclust.estimator import Findings
from gpuclust.mixture import starts
from gpuclust.mixture.base import Mixture, new_level
from gpuclust.mixture.family import Components, Family
from gpuclust.mixture.independent import Independent
from gpuclust.mixture.laws import Law
from gpuclust.mixture.observations import Observations, load_from_host, require_table
from gpuclust.mixture.spread import sample_step, spreads_of
from gpuclust.rows.contract import Block, Loader, Workload

_LARGEST = 1e120  # whose square, over a floor, is still a float


class TableMixture(Mixture):
    _input_tags: ClassVar[tuple[str, ...]] = ("allow_nan",)
    _is_encoded = True

    _family: Independent
    _layout: Layout

    @abstractmethod
    def _learn_layout(self, X: Any) -> Encoded:
        """Set the layout."""

    @abstractmethod
    def _laws(self) -> list[Law]:
        """Of the layout's numeric columns."""

    def _learn_columns(self, X: Any) -> Encoded:
        require_table(X)
        encoded = self._learn_layout(X)
        record_columns(self, self._layout.columns, len(self._layout.columns))
        return encoded

    def _loader(self, family: Family | None) -> Loader:
        return partial(_load, self._layout, self._laws(), type(self).__name__)

    def _covering_rows(self, X: Any) -> np.ndarray:
        return covering_rows(clone(self)._learn_columns(X))

    def _refuse_new_levels(self, block: Block) -> None:
        layout = self._layout
        if not layout.categorical:
            return
        with expecting_new_levels():
            codes = layout.encode(block.rows, type(self).__name__).codes
        for row, c in np.argwhere(codes == UNSEEN)[:1]:
            raise new_level(f"row {row}, column {layout.columns[layout.categorical[c]]!r}")

    def _sizes(self) -> np.ndarray:
        return np.array([len(levels) for levels in self._layout.levels], int)

    def _family_for(self, data: Observations) -> Independent:
        (numbers,) = data.ops.download(data.rows.numbers)
        laws = self._laws()
        sizes = self._sizes()
        floors = np.array([law.floor(values) for _, law, _, values in _columns(numbers, laws)])
        return Independent(laws, floors, sizes[sizes > 0])

    def _labeller(self, data: Observations) -> starts.Labeller:
        (numbers,) = data.ops.download(data.rows.numbers)
        evened = np.full(numbers.shape, np.nan)
        (ranges, fill) = np.zeros((2, numbers.shape[1]))
        for c, law, known, values in _columns(numbers, self._laws()):
            if len(values):
                evened[known, c] = values = law.evened(values)
                ranges[c], fill[c] = np.ptp(values), values.mean()
        scales = spreads_of(evened[:: sample_step(len(evened))], ranges).overall ** -2.0
        peak = float(np.fmax.reduce(np.abs(evened), axis=None, initial=0))
        gaps = fill if np.isnan(evened).any() else None
        rows = starts.as_assignment(data, data.ops.upload(evened), scales, peak, gaps)
        return partial(starts.by_kmeans, rows, self.n_init == 1)

    def _draw_numbers(
        self, components: Components, labels: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        means, variances = components.means[labels], components.spreads[labels]
        numbers = np.empty(means.shape)
        for law, own in self._family.by_law():
            numbers[:, own] = law.draw(means[:, own], variances[:, own], rng)
        return numbers

    def _findings(self) -> Findings:
        return replace(super()._findings(), layout=self._layout)


def _load(
    layout: Layout, laws: list[Law], owner: str, workload: Workload, block: Block
) -> AbstractContextManager[Observations]:
    require_table(block.rows)
    numbers, codes = block.encoded(partial(layout.encode, owner=owner))
    numbers = numbers.astype(np.float64, copy=False)
    shared = np.zeros(len(numbers))
    for c, law, known, values in _columns(numbers, laws):
        _require_allowed(values, law, known, layout.columns[layout.numeric[c]])
        shared[known] += law.shared(values)
    return load_from_host(block, numbers, _one_hot(codes, layout), workload, shared, codes)


def _one_hot(codes: np.ndarray, layout: Layout) -> Any:
    """A missing or unseen level has no entry, which marginalises it out."""
    sizes = np.array([len(levels) for levels in layout.levels], int)
    known = codes > 0
    indices = (codes + (np.cumsum(sizes) - sizes - 1).astype(np.int32))[known]
    pointers = np.append(0, np.cumsum(known.sum(axis=1)))
    shape = len(codes), int(sizes.sum())
    return scipy.sparse.csr_array((np.ones(len(indices)), indices, pointers), shape=shape)


def _columns(numbers: np.ndarray, laws: list[Law]) -> Iterator[tuple[int, Law, Any, np.ndarray]]:
    """Each column's position and law, where it has values, and those values."""
    for c, law in enumerate(laws):
        column = np.ascontiguousarray(numbers[:, c])
        known = ~np.isnan(column)
        yield c, law, known, column[known]


def _require_allowed(values: np.ndarray, law: Law, known: np.ndarray, name: Any) -> None:
    peak = np.abs(values).max(initial=0)
    if peak and not 1 / _LARGEST < peak < _LARGEST:
        raise ValueError(f"values near {peak:.3g} are out of range; rescale column {name!r}")
    if (refused := ~law.allows(values)).any():
        at = np.argmax(values < 0) if values.min() < 0 else np.argmax(refused)
        raise refusal(values[at], np.flatnonzero(known)[at], name, law.holds)


def refusal(value: float, row: int, column: Any, holds: str) -> ValueError:
    opening = "Negative values in data: " if value < 0 else ""  # scikit-learn's words
    return ValueError(
        f"{opening}X has {value:.15g} at row {row}, column {column!r}, which must hold {holds}"
    )
