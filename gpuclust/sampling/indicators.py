"""Which levels of a table's categories get a 0/1 variable of their own."""

from dataclasses import dataclass

import numpy as np

from gpuclust.sampling.population import Population

# A flight costs up to the square of the number of variables for each row, and a table of
# indicators that number times the rows.
MOST_VARIABLES = 256


@dataclass(frozen=True)
class Indicators:
    """A numbering of variables: the leading numeric columns, then levels, the heaviest first."""

    population: Population
    numeric: int
    width: int
    of_code: list[np.ndarray]  # for each categorical column, each code's variable, or -1

    def sparse(self, rows: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The standardised numbers of some rows, and the variables of their levels."""
        codes = self.population.codes[rows]
        levels = np.empty(codes.shape, np.int32)
        for c, variables in enumerate(self.of_code):
            levels[:, c] = variables[codes[:, c]]
        return np.ascontiguousarray(self.population.standardised(rows)[:, : self.numeric]), levels

    def dense(self, rows: slice | np.ndarray, height: float) -> np.ndarray:
        """All variables of some rows, with indicators of this height."""
        values, levels = self.sparse(rows)
        table = np.zeros((len(values), self.width + 1))  # the last column takes the -1s
        table[:, : self.numeric] = values
        np.put_along_axis(table, levels, height, axis=1)
        return table[:, :-1]


def for_distances(population: Population) -> Indicators:
    """All numeric columns, and the most frequent levels."""
    numeric = population.numbers.shape[1]
    return _numbered(population, numeric, population.level_totals(), MOST_VARIABLES)


def for_balancing(population: Population, expected: list[np.ndarray]) -> Indicators:
    """The first numeric columns, and the levels expected most often in the sample."""
    numeric = min(population.numbers.shape[1], MOST_VARIABLES)
    expected = [masses.copy() for masses in expected]
    for masses in expected:  # one level of each column follows from the rest and the row count
        masses[np.argmin(np.where(masses > 0, masses, np.inf))] = 0
    return _numbered(population, numeric, expected, MOST_VARIABLES - numeric)


def _numbered(
    population: Population, numeric: int, masses: list[np.ndarray], most: int
) -> Indicators:
    joined = np.concatenate([np.empty(0), *masses])
    kept = np.argsort(-joined, kind="stable")[: min(most, np.count_nonzero(joined))]
    variables = np.full(len(joined), -1, np.int32)
    variables[kept] = numeric + np.arange(len(kept))
    of_code = np.split(variables, np.cumsum([len(own) for own in masses], dtype=int))[:-1]
    return Indicators(population, numeric, numeric + len(kept), of_code)
