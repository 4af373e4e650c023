"""What the estimators for documents and sequences share: a row is a bag of counted outcomes."""

from abc import abstractmethod
from typing import Any

import numpy as np

from gpuclust.mixture import starts
from gpuclust.mixture.arguments import as_amount
from gpuclust.mixture.base import Mixture
from gpuclust.mixture.fitting import Labeller
from gpuclust.mixture.independent import Independent
from gpuclust.mixture.loading import Data


class OutcomeMixture(Mixture):
    """Densities are conditional on a row's length, and `sample` draws lengths like the fit's."""

    _family: Independent

    def __init__(
        self,
        n_components: int = 1,
        *,
        alpha: float = 0.1,
        tol: float = 1e-8,
        max_iter: int = 1000,
        n_init: int = 4,
        init_params: Any = "kmeans",
        weights_init: Any = None,
        hard: bool = False,
        accelerate: bool = True,
        warm_start: bool = False,
        random_state: Any = None,
        device: str = "auto",
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.hard = hard
        self.accelerate = accelerate
        self.warm_start = warm_start
        self.random_state = random_state
        self.device = device
        self.verbose = verbose

    @abstractmethod
    def _sizes(self) -> np.ndarray:
        """Of the groups of outcomes."""

    def _family_for(self, data: Data) -> Independent:
        self._lengths, which = np.unique(data.rows.counts.sum(axis=1), return_inverse=True)
        self._length_shares = np.bincount(which, data.rows.weights) / data.rows.total_weight
        return Independent([], np.empty(0), self._sizes(), as_amount(self.alpha, "alpha"))

    def _labeller(self, data: Data) -> Labeller:
        return starts.Directions(data).labels

    def _draw_lengths(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.choice(self._lengths, count, p=self._length_shares).astype(np.int64)
