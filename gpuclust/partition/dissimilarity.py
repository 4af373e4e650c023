"""Costs that the user's functions give, called as kmodes calls them: once a row, on the host."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from gpuclust.data.mixed import UNSEEN
from gpuclust.ops.portable import Ops
from gpuclust.ops.portable.partition import Assignment, DeviceTable, Prototypes, Statistics
from gpuclust.rows.contract import Block, Loader, Workload
from gpuclust.rows.upload import Loaded

Function = Callable[..., Any]

_ROUNDING = 1e-6  # by which a formula such as 1 - cos may fall below 0


class Dissimilarities(NamedTuple):
    """None stands for the usual cost."""

    numbers: Function | None
    categories: Function | None
    order: np.ndarray  # in which the function gets the categorical columns


class FunctionAssignment(Assignment):
    """Means and modes need not lower such a cost, so rows count as moved only while it falls."""

    def __init__(self, table: DeviceTable, ops: Ops, functions: Dissimilarities) -> None:
        super().__init__(table, ops)
        self._functions = functions
        self._numbers = _read_only(table.numbers)
        self._codes = self._as_in_kmodes(table.codes)
        self._members: np.ndarray | None = None  # (k, n), at the last `statistics`
        self._cost = np.inf

    def renewed(self) -> "FunctionAssignment":
        return FunctionAssignment(self.table, self.ops, self._functions)

    def statistics(self) -> Statistics:
        statistics = super().statistics()
        if (
            self._members is not None
        ):  # the first cost knew no members, so it may be of another kind
            before = self._cost
            self._cost = self.total_cost()
            if self._cost >= before:
                statistics = statistics._replace(moved=0)
        self._members = np.arange(len(statistics.weights))[:, None] == self.labels
        return statistics

    def _blocks(self, prototypes: Prototypes) -> Iterator[np.ndarray]:
        of_numbers = self._functions.numbers or self._squares
        of_categories = self._functions.categories or _mismatches
        means = _read_only(prototypes.means)
        modes = self._as_in_kmodes(prototypes.modes)
        k = len(means)
        members = self._members if self._members is not None and len(self._members) == k else None
        costs = _checked([of_numbers(means, row) for row in self._numbers], k, "num_dissim")
        if modes.size:
            found = [
                of_categories(modes, row, X=self._codes, membship=members) for row in self._codes
            ]
            costs += prototypes.gammas * _checked(found, k, "cat_dissim")
        yield costs.T

    def _squares(self, means: np.ndarray, row: np.ndarray) -> np.ndarray:
        return np.asarray(np.nansum(self.table.scales * np.square(means - row), axis=1))

    def _as_in_kmodes(self, codes: np.ndarray) -> np.ndarray:
        """The sorted levels count from 0, a blank follows them, and an unseen level is -1."""
        numbered = np.where(codes == UNSEEN, -1, (codes - 1) % self.table.levels)
        return _read_only(numbered[:, self._functions.order])


class _LoadedForFunctions(Loaded):
    functions: Dissimilarities

    def assignment(self) -> Assignment:
        return FunctionAssignment(self.table, self.ops, self.functions)


@contextmanager
def load_for_functions(
    functions: Dissimilarities, loader: Loader, workload: Workload, block: Block
) -> Iterator[Loaded]:
    with loader(workload._replace(device="cpu", wide=True), block) as plain:
        loaded = _LoadedForFunctions(*plain)
        loaded.functions = functions
        yield loaded


def _mismatches(modes: np.ndarray, row: np.ndarray, **_: Any) -> np.ndarray:
    return np.asarray((modes != row).sum(axis=1))


def _read_only(values: np.ndarray) -> np.ndarray:
    view = values.view()
    view.flags.writeable = False
    return view


def _checked(results: list[Any], k: int, name: str) -> np.ndarray:
    """Of shape (n, k)."""
    for result in results:
        if np.shape(result) != (k,):
            raise ValueError(
                f"{name}(centres, row) must give a number for each of the {k} centres, but its "
                f"result has the shape {np.shape(result)}"
            )
    costs = np.array(results, np.float64)
    for row, centre in np.argwhere(~(np.isfinite(costs) & (costs >= -_ROUNDING)))[:1]:
        raise ValueError(
            f"{name} must give finite numbers, 0 or more, but gave {costs[row, centre]} "
            f"for row {row}"
        )
    return costs.clip(min=0)
