"""The family in which, given the component, columns and counted outcomes are independent."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gpuclust.mixture.family import Components, Family
from gpuclust.mixture.laws import LEAST_CHANCE, Law
from gpuclust.mixture.moments import Moments
from gpuclust.ops.portable.mixture import ComponentScores

# A partition has chances of 0, and from near 0 EM climbs so slowly that it seems to have converged.
_SOFTENING = 0.05


@dataclass(frozen=True)
class Independent(Family):
    """Each numeric column has a law, and the outcomes come in groups whose chances add up to 1.

    A group is the levels of a category, a vocabulary, or the successors of a state.
    """

    laws: list[Law]
    floors: np.ndarray  # (d,) as each law defines it
    sizes: np.ndarray  # of the groups, none of them 0
    alpha: float = 0.0  # added to every tally

    def by_law(self) -> Iterator[tuple[Law, np.ndarray]]:
        """Each law, with a mask of its columns."""
        kinds = [type(law) for law in self.laws]
        for kind, law in dict(zip(kinds, self.laws, strict=True)).items():
            yield law, np.array([other is kind for other in kinds])

    def update(self, moments: Moments) -> Components:
        means, variances, floored = self._bounded(moments)
        collapsed = np.zeros(len(means), bool)
        if floored.any():
            # In a table it is usual for a whole segment to share one value, such as a balance of 0.
            # So a component has collapsed only if it is one point in all the columns that vary.
            varying = self._continuous() & ~self._bounded(moments.pooled())[2][0]
            collapsed |= floored[:, varying].all(axis=1) & varying.any()
        chances = np.maximum(self._normalised(moments.tallies + self.alpha), LEAST_CHANCE)
        return Components(moments.weights, means, variances, chances, collapsed)

    def _bounded(self, moments: Moments) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Means, variances, and where a density would be infinite without its floor."""
        means, variances = moments.means.copy(), moments.spreads.copy()
        for law, own in self.by_law():
            found = law.bounded(means[:, own], variances[:, own], self.floors[own])
            means[:, own], variances[:, own] = found
        raised = (means != moments.means) | (variances != moments.spreads)
        return means, variances, raised & self._continuous()

    def _continuous(self) -> np.ndarray:
        return np.array([not law.discrete for law in self.laws], bool)

    def _normalised(self, tallies: np.ndarray) -> np.ndarray:
        """Within each group. A group with no tallies is uniform."""
        if not len(self.sizes):
            return tallies
        tallies = tallies + 1e-200
        totals = np.add.reduceat(tallies, np.cumsum(self.sizes) - self.sizes, axis=1)
        return tallies / np.repeat(totals, self.sizes, axis=1)

    def start(self, moments: Moments) -> Components:
        pooled = moments.pooled()
        tallies = moments.tallies + _SOFTENING * moments.weights[:, None] * pooled.tallies
        means = self._off_limits(moments.means, pooled.means)
        return self.update(moments._replace(means=means, tallies=tallies))

    def _off_limits(self, means: np.ndarray, pooled: np.ndarray) -> np.ndarray:
        """Starting means, moved in from the limits of discrete laws."""
        means = means.copy()
        for law, own in self.by_law():
            if law.discrete:
                low, high = law.limits
                below, above = (np.minimum(abs(pooled[:, own] - limit), 1) for limit in law.limits)
                inner = low + _SOFTENING * below, high - _SOFTENING * above
                means[:, own] = np.clip(means[:, own], *inner)
        return means

    def scores(self, components: Components) -> ComponentScores:
        weights, means, variances, chances, _ = components
        terms = np.empty((*means.shape, 3))
        for law, own in self.by_law():
            for power, term in enumerate(law.terms(means[:, own], variances[:, own])):
                terms[:, own, power] = term
        return ComponentScores(np.log(weights), means, np.log(chances), terms)

    def log_prior(self, components: Components) -> float:
        """Dirichlet's, less its greatest value."""
        if not self.alpha:
            return 0.0
        gains = components.probabilities * np.repeat(self.sizes, self.sizes)
        return self.alpha * float(np.log(gains).sum())

    def mean_limits(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.reshape([law.limits for law in self.laws], (-1, 2)).T
        return low, high

    def count_parameters(self, k: int) -> int:
        own = sum(law.parameters for law in self.laws) + int((self.sizes - 1).sum())
        return k * own + k - 1


def draw_outcomes(chances: np.ndarray, which: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One outcome from each of the rows `which` of `chances`."""
    running = np.cumsum(chances)
    ends = np.append(0, running[chances.shape[1] - 1 :: chances.shape[1]])
    targets = ends[which] + rng.random(len(which)) * (ends[which + 1] - ends[which])
    drawn = np.searchsorted(running, targets, side="right") - which * chances.shape[1]
    return np.minimum(drawn, chances.shape[1] - 1)
