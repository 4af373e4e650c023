"""What every fitted mixture can do."""

import math
from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from gpuclust.data.arguments import as_count, as_generator
from gpuclust.data.arrays import is_dask
from gpuclust.data.memory import require_memory
from gpuclust.estimator import Abilities, Findings, device_after_fit
from gpuclust.mixture.attributes import with_weights
from gpuclust.mixture.family import Components
from gpuclust.mixture.fitting import MixtureFitting
from gpuclust.mixture.loading import Data
from gpuclust.ops.plan import EmSpace
from gpuclust.ops.portable.mixture import Memberships
from gpuclust.ops.records import Array
from gpuclust.partition.loading import Demand
from gpuclust.rows.choice import blocks_after_fit, by_cluster, by_rows, on_block
from gpuclust.rows.contract import Block, Output


class Mixture(DensityMixin, MixtureFitting):
    @abstractmethod
    def _draw(self, components: Components, labels: np.ndarray, rng: np.random.Generator) -> Any:
        """A row for each of the labels, which ascend."""

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit, and return each row's likeliest component."""
        if not is_dask(X):
            return self.fit(X, sample_weight=sample_weight).predict(X)
        blocks = self._fit_and_warn(X, sample_weight)  # so that X is computed once
        assert blocks is not None
        return blocks.joined(on_block(self, "predict", blocks), Output(np.int32))

    @by_rows(lambda model, X: Output(np.int32))
    def predict(self, X: Any) -> Array:
        """The likeliest component of each row; the first, if several tie."""
        with self._load_new(X) as data:
            return data.returned(self._memberships(data).labels)

    @by_rows(by_cluster)
    def predict_proba(self, X: Any) -> Array:
        """The probability that each row came from each component, of shape (n, k)."""
        with self._load_new(X) as data:
            n = len(data.rows)
            k = self._count()
            what = f"A matrix of {n:,} x {k:,} probabilities"
            way_out = "Pass fewer rows at a time."
            size = data.ops.xp.finfo(data.rows.numbers.dtype).bits // 8
            require_memory(n * k * size, data.ops.free_memory(), what, way_out)
            return data.returned(self._memberships(data, True).probabilities)

    @by_rows(lambda model, X: Output(np.float64))
    def score_samples(self, X: Any) -> Array:
        """The log-density of each row, in float64."""
        with self._load_new(X) as data:
            densities = self._memberships(data).densities
            if data.shared is not None:
                densities = densities + data.ops.upload(data.shared)
            return data.returned(densities)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-density of the rows."""
        likelihood, total = self._likelihood(X, sample_weight)
        return likelihood / total

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """The Bayesian information criterion; lower is better. n is the total weight."""
        likelihood, total = self._likelihood(X, sample_weight)
        return self._family.count_parameters(self._count()) * math.log(total) - 2 * likelihood

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Akaike's information criterion; lower is better."""
        likelihood, _ = self._likelihood(X, sample_weight)
        return 2 * self._family.count_parameters(self._count()) - 2 * likelihood

    def sample(self, n_samples: int = 1) -> tuple[Any, np.ndarray]:
        """New rows on the host, drawn with `random_state`, and their components, which ascend."""
        check_is_fitted(self)
        rng = as_generator(self.random_state)
        components = self._parameters()
        weights = components.weights
        sizes = rng.multinomial(as_count(n_samples, "n_samples"), weights / weights.sum())
        labels = np.repeat(np.arange(len(sizes)), sizes)
        return self._draw(components, labels, rng), labels

    def _abilities(self) -> Abilities:
        return replace(super()._abilities(), streams=True)

    def _findings(self) -> Findings:
        """Parameters that were set by hand come with no verdict."""
        return replace(super()._findings(), degenerate=getattr(self, "degenerate_", None))

    def _count(self) -> int:
        """Of components, which users may add or drop."""
        return len(with_weights(self._components, self.weights_).weights)

    def _load_new(self, X: Any) -> AbstractContextManager[Data]:
        check_is_fitted(self)
        k = self._count()
        space = EmSpace(k, correlated=self._family.correlated)
        demand = Demand(device_after_fit(self.device), k, workspace=space)
        return self._load(X, demand, False)

    def _memberships(self, data: Data, probabilities: bool = False) -> Memberships:
        scores = self._family.scores(self._parameters())
        widths = data.rows.numbers.shape[1], data.rows.counts.shape[1]
        if (scores.anchors.shape[1], scores.table.shape[1]) != widths:
            raise ValueError("the model's attributes disagree on its columns; fit it again")
        return data.ops.sweep(data.rows).memberships(scores, probabilities)

    def _likelihood(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        """The log-likelihood, and the total weight."""
        if (blocks := blocks_after_fit(self, X, sample_weight)) is None:
            return self._whole_likelihood(X, sample_weight)
        return blocks.total(partial(_if_weighted, on_block(self, "_whole_likelihood", blocks)))

    def _whole_likelihood(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        with self._load_new(X) as everything:
            data = everything.weighted(sample_weight)
            xp = everything.ops.xp
            densities = self._memberships(data).densities
            if data.rows.weights is not None:
                densities = densities * data.ops.upload(data.rows.weights)
            (likelihood,) = data.ops.download(xp.sum(densities))
            return float(likelihood) + data.total_shared(), data.rows.total_weight


def _if_weighted(function: Callable[[Any, Any], Any], block: Block) -> Any:
    counts = block.weights is None or block.weights.any()
    return function(block.rows, block.weights) if counts else None
