"""A table as blocks of rows, to which functions are sent and from which small results return."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from gpuclust.data.rows import first_row, on_host, take_rows
from gpuclust.ops.plan import LloydSpace, Workspace
from gpuclust.ops.records import Array
from gpuclust.ops.transfer import to_numpy


class Workload(NamedTuple):
    """What is going to be done with the rows, which decides their device and their blocks."""

    device: str
    passes: int = 1  # over the table, counting each cluster as one
    workspace: Workspace = LloydSpace(1)  # what the work needs on a GPU
    job: str = "k-means"  # the name of its trial on a new GPU
    encoded: bool = False  # the host makes its own form of the rows
    wide: bool = False  # in float64, whatever the input is
    spherical: bool = False  # the device makes a copy of the rows, of length 1


# It brings a block to a device, as a record with the back end as its `ops`, and as its `kind` an
# array of the library in which results are returned.
Loader = Callable[[Workload, "Block"], AbstractContextManager[Any]]
Visitor = Callable[["Block"], Any]
Encoded = TypeVar("Encoded")


class Block:
    """Some adjacent rows, and their weights on the host or None.

    `notes`, for the host, and `held`, for the device, keep work from one pass for the next. Either
    may be empty or out of date, as when a worker has died, which may affect rounding alone.
    """

    def __init__(
        self,
        rows: Any,
        weights: Any = None,
        start: int = 0,
        loader: Callable[["Block"], AbstractContextManager[Any]] | None = None,
    ) -> None:
        self.rows = rows
        self.weights = weights
        self.start = start
        self.loader = loader
        self.notes: dict[str, Any] = {}
        self.held: dict[str, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Block, (self.rows, self.weights, self.start, self.loader)

    def encoded(self, encode: Callable[[Any], Encoded]) -> Encoded:
        """`encode(rows)`, unless `Blocks.learn` has already made that of these very rows."""
        return self.held["encoded"] if "encoded" in self.held else encode(self.rows)

    def load(self) -> Any:
        """The rows on their device; None without a loader, or if none of them has weight."""
        if "data" not in self.held and self.loader and (self.weights is None or self.weights.any()):
            with counted_from(self.start), self.loader(self) as data:
                self.held["data"] = data
        return self.held.get("data")

    def visit(self, function: Visitor) -> Any:
        """With a loader, `function` finds the block's device current, or else is not called."""
        if self.loader is None:
            with counted_from(self.start):
                return function(self)
        if (data := self.load()) is None:
            return None
        with data.ops.activate():
            return function(self)


class Output(NamedTuple):
    """The form of a result for each row."""

    dtype: Any
    columns: tuple[int, ...] = ()


class Blocks(ABC):
    """The rows of a fit or a prediction, from `as_blocks`.

    Functions and their arguments must pickle, and what a visit returns must be on the host.
    """

    device: str
    workload: Workload  # which `as_blocks` sets, with this device
    sizes: np.ndarray
    weighted: bool
    resident = False  # all rows are in memory, so that a pass reads nothing
    spread = False  # over several processes, so that each pass costs a round of messages
    _loader: Callable[[Block], AbstractContextManager[Any]] | None = None

    def __len__(self) -> int:
        return int(self.sizes.sum())

    @abstractmethod
    def gather(self, functions: Mapping[int, Visitor], finish: Callable[[list[Any]], Any]) -> Any:
        """Visit the blocks with these ascending numbers, and `finish` their results near them."""

    @abstractmethod
    def fold(self, function: Visitor, combine: Callable[[Sequence[Any]], Any]) -> Any:
        """Combine the results that are not None, in an order that the blocks alone decide."""

    @abstractmethod
    def joined(self, function: Callable[[Any], Any], output: Output) -> Any:
        """An array with a result for each row, from a function of rows. Lazy if `spread`."""

    def attach(self, loader: Loader) -> None:
        """Bring each block to its device with this, unless it is there and stays there."""
        self._loader = partial(loader, self.workload)

    def map(self, function: Visitor, finish: Callable[[list[Any]], Any] = list) -> Any:
        """The result of each block, in order."""
        return self.gather(dict.fromkeys(range(len(self.sizes)), function), finish)

    def total(self, function: Visitor) -> Any:
        """The sum of numbers or arrays, or field by field of tuples and lists of them."""
        return self.fold(function, added)

    def learn(
        self, learn: Callable[[Any], Encoded], cover: Callable[[Any], np.ndarray] | None = None
    ) -> Encoded:
        """Call `learn` here, on rows that show all there is to know about the columns.

        `cover` gives the numbers of such rows in any table; without it, the first is enough.
        `learn` returns its rows encoded, which `Block.encoded` keeps if they were all of them.
        """
        if cover is None:
            return learn(self.gather({0: partial(_covering, first_row)}, self.concatenate))
        fewer = partial(_covering_all, self.concatenate, cover)
        return learn(self.fold(partial(_covering, cover), fewer))

    @cached_property
    def weighted_sizes(self) -> np.ndarray:
        """How many rows of each block have a weight above 0."""
        if not self.weighted:
            return self.sizes
        return np.array([count or 0 for count in self.map(_count_weighted)], np.int64)

    def take(self, ranks: np.ndarray, finish: Callable[[np.ndarray, Block], Any]) -> Any:
        """Call `finish`, near the blocks, on one block that holds some rows, and their ranks in it.

        Ranks ascend, and count only the rows that have weight.
        """
        starts = np.cumsum(self.weighted_sizes) - self.weighted_sizes
        parts = enumerate(np.split(ranks, np.searchsorted(ranks, starts[1:])))
        functions = {i: partial(_taken, own - starts[i]) for i, own in parts if len(own)}
        return self.gather(functions, partial(_visit_taken, self.concatenate, self._loader, finish))

    def returned(self, result: Array) -> Array:
        """A result of a fit, in the kind of array that these rows get back."""
        return to_numpy(result)

    def require_resident(self, refusal: str) -> None:
        if not self.resident:
            raise ValueError(refusal)

    @staticmethod
    def concatenate(parts: Sequence[Any]) -> Any:
        """One table from rows of several blocks."""
        if isinstance(parts[0], pd.DataFrame):
            return pd.concat(parts, ignore_index=True)
        return np.concatenate(parts)


def added(parts: Sequence[Any]) -> Any:
    first = parts[0]
    if not isinstance(first, tuple | list):
        return sum(parts[1:], first)
    fields = [added(field) for field in zip(*parts, strict=True)]
    return first._make(fields) if hasattr(first, "_make") else type(first)(fields)


def combine_present(combine: Callable[[Sequence[Any]], Any], *parts: Any) -> Any:
    present = [part for part in parts if part is not None]
    return combine(present) if present else None


@contextmanager
def counted_from(start: int) -> Iterator[None]:
    """Keep the row numbers in a block's errors meaningful."""
    try:
        yield
    except ValueError as error:
        if start == 0 or " row " not in f" {error}":
            raise
        raise ValueError(f"{error} (counting from row {start} of the whole table)") from error


def _count_weighted(block: Block) -> int:
    return int(np.count_nonzero(block.weights))


def _taken(ranks: np.ndarray, block: Block) -> tuple[Any, np.ndarray | None]:
    if block.weights is None:
        return on_host(take_rows(block.rows, ranks)), None
    own = np.flatnonzero(block.weights)[ranks]
    return on_host(take_rows(block.rows, own)), block.weights[own]


def _visit_taken(
    concatenate: Callable[..., Any], loader: Any, finish: Callable[..., Any], parts: list[Any]
) -> Any:
    tables, weights = zip(*parts, strict=True)
    rows = concatenate(tables)
    block = Block(rows, None if weights[0] is None else np.concatenate(weights), 0, loader)
    return block.visit(partial(finish, np.arange(rows.shape[0])))


def _covering(cover: Callable[[Any], np.ndarray], block: Block) -> Any:
    return on_host(take_rows(block.rows, cover(block.rows)))


def _covering_all(
    concatenate: Callable[..., Any], cover: Callable[[Any], np.ndarray], parts: Sequence[Any]
) -> Any:
    return _covering(cover, Block(concatenate(parts)))
