"""The estimator for documents."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from scipy.special import gammaln

from gpuclust.data.arrays import Source
from gpuclust.data.frames import record_columns
from gpuclust.estimator import Abilities
from gpuclust.mixture.attributes import as_chances
from gpuclust.mixture.base import Returner
from gpuclust.mixture.columns import refusal
from gpuclust.mixture.family import Components, Family
from gpuclust.mixture.laws import Law
from gpuclust.mixture.observations import Observations, load_from_host, require_table
from gpuclust.mixture.outcomes import OutcomeMixture
from gpuclust.ops.transfer import to_numpy
from gpuclust.rows.contract import Block, Loader, Workload
from gpuclust.rows.upload import matched_source, numeric_source


class MultinomialMixture(OutcomeMixture):
    """A mixture for word counts, dense or sparse. Each component has its own word probabilities.

    Parameters
    ----------
    n_components : int
    alpha : float
        Added to each component's count of each word, so that a new word does not rule a component
        out. `lower_bounds_` then includes the logarithm of this prior.
    n_init : int
        How many starts to try. Each is k-means on the directions of TF-IDF rows, by default.
    tol, max_iter, init_params, weights_init, hard, accelerate, warm_start, random_state, device
        As for `GaussianMixture`, and so is `verbose`.

    Attributes
    ----------
    weights_ : array of shape (k,)
    probabilities_ : array of shape (k, words)
    converged_, degenerate_, lower_bound_, lower_bounds_, n_iter_, n_parameters_, device_
        As for `GaussianMixture`.

    Examples
    --------
    >>> counts = [[9, 1, 0], [6, 0, 0], [0, 2, 8], [0, 0, 5]]
    >>> model = MultinomialMixture(2, random_state=0).fit(counts)
    >>> sorted(model.probabilities_.argmax(axis=1).tolist())
    [0, 2]
    """

    _input_tags = ("sparse", "positive_only")
    _columns: list[Any] | None

    def _learn_columns(self, X: Any) -> Source:
        require_table(X)
        source = numeric_source(X)
        self._columns = source.columns
        record_columns(self, source.columns, source.shape[1])
        return source

    def _loader(self, family: Family | None) -> Loader:
        encode = partial(matched_source, self._columns, self.n_features_in_, type(self).__name__)
        return partial(_load, encode)

    def _sizes(self) -> np.ndarray:
        return np.array([self.n_features_in_])

    def _publish(self, components: Components, returned: Returner) -> None:
        self.probabilities_ = returned(components.probabilities.copy())

    def _with_attributes(self, components: Components) -> Components:
        shape = components.probabilities.shape
        chances = as_chances(self.probabilities_, "probabilities_", shape)
        return components._replace(probabilities=chances)

    def _draw(self, components: Components, labels: np.ndarray, rng: np.random.Generator) -> Any:
        chances = components.probabilities
        chances = chances / chances.sum(axis=1, keepdims=True)
        lengths = self._draw_lengths(len(labels), rng)
        documents = [
            scipy.sparse.csr_array(rng.multinomial(lengths[own], chances[labels[own]]))
            for own in np.array_split(
                np.arange(len(labels)), 1 + labels.size * chances[0].size // 2**20
            )
        ]
        return scipy.sparse.vstack(documents, format="csr")

    def _abilities(self) -> Abilities:
        """The total of a row's counts says nothing of its component."""
        return replace(super()._abilities(), metric="cosine")


def _load(
    encode: Callable[[Any], Source], workload: Workload, block: Block
) -> AbstractContextManager[Observations]:
    require_table(block.rows)
    source = block.encoded(encode)
    rows = source.array if scipy.sparse.issparse(source.array) else to_numpy(source.array)
    counts = scipy.sparse.csr_array(rows, dtype=np.float64)
    _require_counts(counts, source)
    orders = scipy.sparse.csr_array(
        (gammaln(counts.data + 1), counts.indices, counts.indptr), shape=counts.shape
    )
    shared = gammaln(counts.sum(axis=1) + 1) - orders.sum(axis=1)
    return load_from_host(block, np.empty((counts.shape[0], 0)), counts, workload, shared)


def _require_counts(counts: Any, source: Source) -> None:
    values = counts.data
    for refused in (
        ~np.isfinite(values),
        values < 0,
        (values != np.floor(values)) | (values > 2**53),
    ):
        if refused.any():
            at = np.argmax(refused)
            row = np.searchsorted(counts.indptr, at, side="right") - 1
            column = int(counts.indices[at])
            if not np.isfinite(values[at]):
                what = "NaN" if np.isnan(values[at]) else "infinity"
                raise ValueError(f"X contains {what} at row {row}, column {source.column(column)}")
            name = source.columns[column] if source.columns else column
            raise refusal(values[at], int(row), name, Law.holds)
