"""Blocks that one process reads afresh in each pass, so that it holds two at a time."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from gpuclust.data.memory import require_memory
from gpuclust.data.rows import take_rows
from gpuclust.ops.choice import back_end
from gpuclust.ops.host import free_host_memory
from gpuclust.ops.portable import Ops
from gpuclust.ops.transfer import to_numpy
from gpuclust.rows.contract import Block, Blocks, Output, Visitor, combine_present


class Uploaded(NamedTuple):
    rows: Any
    ops: Ops


class HostBlocks(Blocks):
    def __init__(
        self,
        read: Callable[[int], Any],
        sizes: Sequence[int],
        device: str,
        weights: np.ndarray | None = None,
        plain: bool = False,
    ) -> None:
        """`read` gives a block's rows by its number. `plain` floats go to a device as they are."""
        self.read = read
        self.device = device
        self.weights = weights
        self.plain = plain
        self.weighted = weights is not None
        self.sizes = np.array(sizes, np.int64)
        self._starts = (np.cumsum(self.sizes) - self.sizes).tolist()
        self._notes: dict[int, dict[str, Any]] = defaultdict(dict)

    @classmethod
    def of_table(cls, table: Any, step: int, *others: Any) -> "HostBlocks":
        n = table.shape[0]
        spans = [slice(start, min(start + step, n)) for start in range(0, n, step)]
        sizes = [span.stop - span.start for span in spans]
        return cls(lambda number: take_rows(table, spans[number]), sizes, *others)

    def fold(self, function: Visitor, combine: Callable[[Sequence[Any]], Any]) -> Any:
        total = None
        for result in self._visit(dict.fromkeys(range(len(self.sizes)), function)):
            total = combine_present(combine, total, result)
        return total

    def gather(self, functions: Mapping[int, Visitor], finish: Callable[[list[Any]], Any]) -> Any:
        return finish(list(self._visit(functions)))

    def joined(self, function: Callable[[Any], Any], output: Output) -> np.ndarray:
        shape = len(self), *output.columns
        what = f"A result of {' x '.join(f'{count:,}' for count in shape)} numbers"
        size = math.prod(shape) * np.dtype(output.dtype).itemsize
        require_memory(size, free_host_memory(), what, "Pass fewer rows at a time.")
        out = np.empty(shape, output.dtype)

        def fill(block: Block) -> None:
            found = function(block.load().rows if self.plain else block.rows)
            out[block.start : block.start + block.rows.shape[0]] = to_numpy(found)

        unweighted = HostBlocks(self.read, self.sizes.tolist(), self.device)
        unweighted._loader = self._upload if self.plain else None
        unweighted.map(fill)
        return out

    @contextmanager
    def _upload(self, block: Block) -> Iterator[Uploaded]:
        with back_end(block.rows, self.device) as ops:
            yield Uploaded(ops.upload(block.rows), ops)

    def _visit(self, functions: Mapping[int, Visitor]) -> Iterator[Any]:
        """A second thread reads, encodes and uploads each block while the last one is visited."""
        numbers = iter(functions)
        with back_end(np.empty(0), self.device) as ops, ThreadPoolExecutor(1) as reader:
            beside = ops.second_stream()

            def read_next() -> Block | None:
                with beside():
                    number = next(numbers, None)
                    return None if number is None else self._loaded(number)

            coming = reader.submit(read_next)
            for function in functions.values():
                block = coming.result()
                coming = reader.submit(read_next)
                assert block is not None
                result = block.visit(function)
                ops.download()  # the reader's stream may overwrite a block as soon as it is dropped
                yield result

    def _loaded(self, number: int) -> Block:
        start = self._starts[number]
        size = self.sizes[number]
        weights = None if self.weights is None else self.weights[start : start + size]
        block = Block(self.read(number), weights, start, self._loader)
        block.notes = self._notes[number]
        block.load()
        return block
