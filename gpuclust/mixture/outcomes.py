"""What the estimators for documents and sequences share: a row is a bag of counted outcomes."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuclust.mixture import starts
from gpuclust.mixture.arguments import as_amount
from gpuclust.mixture.base import Mixture
from gpuclust.mixture.independent import Independent
from gpuclust.mixture.observations import Observations
from gpuclust.rows.contract import Block, Blocks

# The rows' distinct lengths, the weight of each, and the total weight.
Lengths = tuple[np.ndarray, np.ndarray, float]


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

    def _family_for(self, data: Observations) -> Independent:
        return Independent([], np.empty(0), self._sizes(), as_amount(self.alpha, "alpha"))

    def _labeller(self, data: Observations) -> starts.Labeller:
        return starts.Directions(data).labels

    def _learn_lengths(self, blocks: Blocks) -> None:
        self._lengths, weights, total = blocks.fold(_block_lengths, _pooled_lengths)
        self._length_shares = weights / total

    def _draw_lengths(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.choice(self._lengths, count, p=self._length_shares).astype(np.int64)


def _block_lengths(block: Block) -> Lengths:
    rows = block.load().rows
    lengths, which = np.unique(rows.counts.sum(axis=1), return_inverse=True)
    return lengths, np.bincount(which, rows.weights), rows.total_weight


def _pooled_lengths(parts: Sequence[Lengths]) -> Lengths:
    lengths, weights, totals = zip(*parts, strict=True)
    distinct, which = np.unique(np.concatenate(lengths), return_inverse=True)
    return distinct, np.bincount(which, np.concatenate(weights)), sum(totals)
