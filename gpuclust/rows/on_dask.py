"""Blocks that stay on Dask's workers. Its scheduler places the tasks and repeats lost ones."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
import pandas as pd
from dask.array.utils import meta_from_array
from dask.sizeof import sizeof

from gpuclust.data.arguments import as_row_weights
from gpuclust.data.arrays import Source, is_dask
from gpuclust.data.mixed import is_frame
from gpuclust.ops.transfer import to_kind_of, to_numpy
from gpuclust.rows.contract import (
    Block,
    Blocks,
    Loader,
    Output,
    Visitor,
    combine_present,
    counted_from,
)

_FAN_IN = 8


@sizeof.register(Block)
def _block_bytes(block: Block) -> int:
    """So that tasks go to their blocks, and not blocks to their tasks."""
    return int(sizeof(block.rows))


class _KeptArray(da.Array):
    """A result that is held where it was computed, and falls back on its input once it is lost.

    So a model's labels outlive the client that fitted it.
    """

    kept: da.Array | None = None  # with the same keys

    @property
    def dask(self) -> Any:
        if self.kept is None:
            return self._from_input
        chunks = self.kept.dask.values()
        lost = any(getattr(chunk, "status", None) == "cancelled" for chunk in chunks)
        return self._from_input if lost else self.kept.dask

    @dask.setter
    def dask(self, graph: Any) -> None:
        self._from_input = graph
        self.kept = None  # as after an assignment to some entries


class DaskBlocks(Blocks):
    spread = True

    def __init__(
        self, parts: Sequence[Any], lengths: Sequence[float], like: Any, device: str, weights: Any
    ) -> None:
        """From delayed tables, their lengths or NaN, and an array of the kind to return."""
        self._parts = parts
        self._lengths = lengths
        self._like = like
        self.device = device
        self._weights = weights
        self.weighted = weights is not None
        self._computed: Sequence[Any] = ()  # the parts, once a pass has needed them

    @classmethod
    def of_collection(cls, X: Any, device: str, weights: Any) -> "DaskBlocks":
        if is_frame(X):
            return cls(X.to_delayed(), [np.nan] * X.npartitions, np.empty(0), device, weights)
        if X.ndim != 2:
            raise ValueError(f"X must be 2D (rows by columns) but has {X.ndim} dimension(s)")
        X = X.rechunk({1: -1}) if X.numblocks[1] > 1 else X
        return cls(list(X.to_delayed().ravel()), X.chunks[0], meta_from_array(X), device, weights)

    @cached_property
    def _filled(self) -> tuple[list[Any], np.ndarray]:
        """The parts that have rows, computed once when the first pass needs them, and how many."""
        parts = self._computed = dask.persist(*self._parts)
        shapes = dask.compute(*(dask.delayed(np.shape)(part) for part in parts))
        lengths = np.array([shape[0] for shape in shapes])
        Source(np.broadcast_to(0, (lengths.sum(), shapes[0][1])), "X", None).require_rows(1)
        return [parts[i] for i in np.flatnonzero(lengths)], lengths[lengths > 0]

    @property
    def sizes(self) -> np.ndarray:  # type: ignore[override]
        return self._filled[1]

    @cached_property
    def _blocks(self) -> list[Any]:
        parts, sizes = self._filled
        starts = (np.cumsum(sizes) - sizes).tolist()
        pieces = zip(parts, _split_weights(self._weights, sizes), starts, strict=True)
        return list(dask.persist(*(dask.delayed(_block)(*piece) for piece in pieces)))

    def attach(self, loader: Loader) -> None:
        super().attach(loader)
        task = dask.delayed(partial(_with_loader, self._loader))
        self._blocks = list(dask.persist(*(task(block) for block in self._blocks)))

    def fold(self, function: Visitor, combine: Callable[[Sequence[Any]], Any]) -> Any:
        level = list(map(_visit_task(function), self._blocks))
        task = dask.delayed(partial(combine_present, combine))
        while len(level) > _FAN_IN:
            level = [task(*level[at : at + _FAN_IN]) for at in range(0, len(level), _FAN_IN)]
        # The last few meet here, which saves a round of the scheduler in each pass.
        return combine_present(combine, *dask.compute(*level, optimize_graph=False))

    def gather(self, functions: Mapping[int, Visitor], finish: Callable[[list[Any]], Any]) -> Any:
        visits = [_visit_task(function)(self._blocks[i]) for i, function in functions.items()]
        return dask.delayed(partial(_finish, finish))(*visits).compute()

    def joined(self, function: Callable[[Any], Any], output: Output) -> Any:
        """It has a chunk for each of the input's. After a fit, it comes from the computed parts."""
        like = self._like if hasattr(self._like, "__cuda_array_interface__") else np.empty(0)
        meta = np.empty_like(like, output.dtype, shape=(0,) * (1 + len(output.columns)))
        task = dask.delayed(partial(_for_rows, function, output))
        name = f"by-rows-{uuid4().hex}"

        def of_parts(parts: Sequence[Any]) -> da.Array:
            chunks = [
                da.from_delayed(task(part, i), (n, *output.columns), meta=meta, name=f"{name}-{i}")
                for i, (part, n) in enumerate(zip(parts, self._lengths, strict=True))
            ]
            return da.concatenate(chunks)

        lazy = of_parts(self._parts)
        if not self._computed:
            return lazy
        result = _KeptArray(lazy.dask, lazy.name, lazy.chunks, meta=meta)
        result.kept = of_parts(self._computed).persist()
        return result

    @staticmethod
    def concatenate(parts: Sequence[Any]) -> Any:
        if isinstance(parts[0], pd.DataFrame):
            from dask.dataframe.dispatch import concat

            return concat(list(parts), ignore_index=True)  # which unites the parts' categories
        return da.core.concatenate_lookup.dispatch(type(parts[0]))(parts, axis=0)


def _split_weights(weights: Any, sizes: np.ndarray) -> list[Any]:
    if weights is None:
        return [None] * len(sizes)
    if not is_dask(weights):
        return np.split(
            np.asarray(as_row_weights(weights, int(sizes.sum()))), np.cumsum(sizes)[:-1]
        )
    weights = weights.copy() if isinstance(weights, da.Array) else weights.to_dask_array()
    if np.isnan(weights.shape).any():
        weights.compute_chunk_sizes()
    if weights.shape != (sizes.sum(),):
        raise ValueError(f"sample_weight must have the shape ({sizes.sum()},), not {weights.shape}")
    if not weights.any().compute():
        raise ValueError("sample_weight must contain at least one non-zero number")
    return list(weights.rechunk((tuple(sizes.tolist()),)).to_delayed())


def _visit_task(function: Visitor) -> Any:
    """Inside a partial, Dask does not take the function's arguments apart."""
    return dask.delayed(partial(Block.visit, function=function))


def _block(rows: Any, weights: Any, start: int) -> Block:
    if weights is not None:
        weights = to_numpy(weights).astype(np.float64)
        if weights.any():
            with counted_from(start):
                as_row_weights(weights, len(weights))
    return Block(rows, weights, start)


def _with_loader(loader: Any, block: Block) -> Block:
    return Block(block.rows, block.weights, block.start, loader)


def _finish(finish: Callable[[list[Any]], Any], *results: Any) -> Any:
    return finish(list(results))


def _for_rows(function: Callable[[Any], Any], output: Output, rows: Any, number: int) -> Any:
    if not rows.shape[0]:
        empty = np.empty((0, *output.columns), output.dtype)
        return to_kind_of(rows, empty) if hasattr(rows, "__cuda_array_interface__") else empty
    try:
        return function(rows).astype(output.dtype, copy=False)
    except ValueError as error:
        raise ValueError(f"{error} (in chunk {number})") from error
