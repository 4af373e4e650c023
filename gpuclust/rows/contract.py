"""A table as blocks of rows, to which functions are sent and from which small results return."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuclust.data.rows import first_row, on_host, take_rows

# From rows and their weights to a record of them on a device, with the back end as its `ops`.
Loader = Callable[[Any, Any], AbstractContextManager[Any]]
Visitor = Callable[["Block"], Any]


class Block:
    """Some adjacent rows, at least one.

    `notes`, for the host, and `held`, for the device, keep work from one pass for the next. Either
    may be empty or out of date, as when a worker has died, which may affect rounding alone.
    """

    def __init__(self, rows: Any, weights: Any, start: int, loader: Loader | None = None) -> None:
        self.rows = rows
        self.weights = weights
        self.start = start
        self.loader = loader
        self.notes: dict[str, Any] = {}
        self.held: dict[str, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Block, (self.rows, self.weights, self.start, self.loader)

    def load(self) -> Any:
        """The rows on their device; None without a loader, or if none of them has weight."""
        if "data" not in self.held and self.loader and (self.weights is None or self.weights.any()):
            with counted_from(self.start), self.loader(self.rows, self.weights) as data:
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
    """Functions and their arguments must pickle, and results must be on the host."""

    device: str  # for loaders to ask for
    spread: bool  # over several processes
    weighted: bool

    @property
    @abstractmethod
    def sizes(self) -> np.ndarray: ...

    def __len__(self) -> int:
        return int(self.sizes.sum())

    @abstractmethod
    def attach(self, loader: Loader) -> None:
        """From now on, bring each block to its device with this."""

    @abstractmethod
    def map(self, function: Visitor) -> list[Any]:
        """The result of each block, in order."""

    @abstractmethod
    def fold(self, function: Visitor, combine: Callable[[Sequence[Any]], Any]) -> Any:
        """Combine the results that are not None, in an order that the blocks alone decide."""

    @abstractmethod
    def gather(self, functions: Mapping[int, Visitor], finish: Callable[[list[Any]], Any]) -> Any:
        """Visit the blocks with these ascending numbers, and `finish` their results near them."""

    @abstractmethod
    def joined(self, function: Callable[[Any], Any], output: Output) -> Any:
        """An array with a result for each row, from a function of rows. Lazy if `spread`."""

    @staticmethod
    @abstractmethod
    def concatenate(parts: Sequence[Any]) -> Any:
        """One table from rows of several blocks."""

    def total(self, function: Visitor) -> Any:
        """The sum of numbers or arrays, or field by field of tuples and lists of them."""
        return self.fold(function, added)

    def count_weighted(self) -> np.ndarray:
        """How many rows of each block have a weight above 0."""
        return np.array(self.map(_count_weighted), np.int64) if self.weighted else self.sizes

    def take(self, ranks: np.ndarray, finish: Callable[[Any, Any], Any]) -> Any:
        """`finish` some rows, as one host table, and their weights, near the blocks.

        `ranks` ascend, and count only the rows that have weight.
        """
        counts = self.count_weighted()
        starts = np.cumsum(counts) - counts
        parts = enumerate(np.split(ranks, np.searchsorted(ranks, starts[1:])))
        functions = {i: partial(_taken, own - starts[i]) for i, own in parts if len(own)}
        return self.gather(functions, partial(_finish_taken, self.concatenate, finish))

    def first_row(self) -> Any:
        return self.gather({0: partial(_witnesses, first_row)}, self.concatenate)

    def witnesses(self, choose: Callable[[Any], np.ndarray]) -> Any:
        """A few rows on the host that show all there is to learn about the columns.

        `choose` gives the numbers of such rows for a table.
        """
        return self.fold(partial(_witnesses, choose), partial(_fewer, self.concatenate, choose))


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


def _finish_taken(
    concatenate: Callable[..., Any], finish: Callable[[Any, Any], Any], parts: list[Any]
) -> Any:
    rows, weights = zip(*parts, strict=True)
    return finish(concatenate(rows), None if weights[0] is None else np.concatenate(weights))


def _witnesses(choose: Callable[[Any], np.ndarray], block: Block) -> Any:
    return on_host(take_rows(block.rows, choose(block.rows)))


def _fewer(
    concatenate: Callable[..., Any], choose: Callable[[Any], np.ndarray], parts: Sequence[Any]
) -> Any:
    rows = concatenate(parts)
    return take_rows(rows, choose(rows))
