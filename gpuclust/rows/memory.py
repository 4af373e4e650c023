"""A table in memory: a single block, which stays on its device from pass to pass."""

from collections.abc import Callable, Mapping, Sequence, Sized
from functools import cached_property
from typing import Any

import numpy as np

from gpuclust.data.arguments import as_row_weights
from gpuclust.ops.records import Array
from gpuclust.ops.transfer import as_array, is_array, to_kind_of
from gpuclust.rows.contract import Block, Blocks, Encoded, Loader, Output, Visitor, Workload


class SingleBlock(Blocks):
    """It may hold any input, which is not checked until it is learnt from or loaded."""

    resident = True

    def __init__(self, table: Any, sample_weight: Any, workload: Workload) -> None:
        self.table = table
        self.workload = workload
        self.device = workload.device
        self.weighted = sample_weight is not None
        self._sample_weight = sample_weight

    @cached_property
    def sizes(self) -> np.ndarray:  # type: ignore[override]
        table = self.table
        if hasattr(table, "shape"):
            shape = table.shape
        elif is_array(table):
            shape = as_array(table).shape
        else:
            shape = (len(table),) if isinstance(table, Sized) else np.asarray(table).shape
        return np.array([shape[0] if shape else 1], np.int64)

    @cached_property
    def block(self) -> Block:
        weights = as_row_weights(self._sample_weight, len(self)) if self.weighted else None
        return Block(self.table, weights)

    def gather(self, functions: Mapping[int, Visitor], finish: Callable[[list[Any]], Any]) -> Any:
        return finish([self.block.visit(functions[0])])

    def fold(self, function: Visitor, combine: Callable[[Sequence[Any]], Any]) -> Any:
        return self.block.visit(function)

    def joined(self, function: Callable[[Any], Any], output: Output) -> Any:
        self.block.held.clear()  # to make room, as the function loads the rows itself
        return function(self.table)

    def attach(self, loader: Loader) -> None:
        super().attach(loader)
        self.block.loader = self._loader

    def learn(
        self, learn: Callable[[Any], Encoded], cover: Callable[[Any], np.ndarray] | None = None
    ) -> Encoded:
        encoded = learn(self.table)
        self.block.held["encoded"] = encoded
        return encoded

    def take(self, ranks: np.ndarray, finish: Callable[[np.ndarray, Block], Any]) -> Any:
        return self.block.visit(lambda block: finish(ranks, block))

    def returned(self, result: Array) -> Array:
        return to_kind_of(self.block.load().kind, result)
