"""What a fit asks of a streamed table, whose pieces stay with their workers."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter, methodcaller
from typing import Any, Self

import numpy as np
import pandas as pd

from gpuclust.data.labels import count_labels
from gpuclust.estimator import Membership, Model
from gpuclust.io.streaming import Stream
from gpuclust.rows.contract import Blocks
from gpuclust.sampling.blockwise import Drawn
from gpuclust.sampling.mapping import in_blocks
from gpuclust.sampling.rows import draw_sample
from gpuclust.table.features import Encoding
from gpuclust.table.prediction import Landmarks, RowCounts, added_counts, place_rows, renumbered
from gpuclust.table.weights import checked_weights


@dataclass(frozen=True)
class EncodedStream:
    stream: Stream
    frames: list[Any]  # kept for each piece: its clustered columns
    encoding: Encoding
    weights: np.ndarray | None = None  # of all rows; 0 for those that are set aside

    def __len__(self) -> int:
        return len(self.stream)

    def weighted_by(self, name: Hashable) -> Self:
        """By a column of the frames, which leaves them."""
        workers = self.stream.workers
        values = np.concatenate(workers.map("Weighing", itemgetter(name), self.frames))
        weights = checked_weights(
            values, name, lambda row: self.stream.excerpt(np.array([row])).place(0)
        )
        frames = workers.keep("Weighing", methodcaller("drop", columns=[name]), self.frames)
        return replace(self, frames=frames, weights=weights)

    def without(self, pieces: list[Any], labels: np.ndarray) -> Self:
        """With no weight on the rows to which `place` gave these labels."""
        flags = np.concatenate(self.stream.workers.map("Counting", partial(_among, labels), pieces))
        return replace(
            self, weights=np.where(flags, 0.0, 1 if self.weights is None else self.weights)
        )

    def draw(self, size: int, rng: np.random.Generator, probabilities: str) -> Drawn:
        """Balanced on the columns as they are, and then encoded."""
        blocks = self.stream.blocks(self.frames)
        drawn = draw_sample(blocks, size, rng, "cpu", probabilities=probabilities)
        counted = np.arange(len(drawn.indices))
        if self.weights is not None:
            counted = np.flatnonzero(self.weights[drawn.indices])
        return drawn._replace(
            indices=drawn.indices[counted],
            weights=drawn.weights[counted],
            table=_encoded(self.encoding, drawn.rows),
            positions=counted,
        )

    def blocks(self, device: str) -> Blocks:
        encoded = self.stream.workers.keep(
            "Encoding", partial(_encoded, self.encoding), self.frames
        )
        return self.stream.blocks(encoded, device, self.weights)

    def place(self, model: Model, landmarks: Landmarks | None) -> tuple[list[Any], np.ndarray]:
        """What is kept for `piece_columns`, and `count_labels` of all rows."""
        workers = self.stream.workers
        place = partial(_placed, model, landmarks, self.encoding)
        pieces = workers.keep("Labelling", place, self.frames)
        return pieces, added_counts(workers.map("Counting", itemgetter(1), pieces)).sizes


def piece_columns(
    numbers: np.ndarray, names: dict[str, str], _: Any, kept: tuple[Membership, RowCounts]
) -> tuple[dict[str, np.ndarray], None]:
    """For `Stream.write`: some parts of a piece's membership, under their names in the file."""
    placed = renumbered(numbers, kept[0])
    return {name: placed[part] for part, name in names.items()}, None


def _among(labels: np.ndarray, kept: tuple[Membership, RowCounts]) -> np.ndarray:
    return np.isin(kept[0]["cluster"], labels)


def _values(frame: pd.DataFrame) -> dict[Hashable, Any]:
    return {
        name: cells.to_numpy() if cells.dtype.kind == "f" else pd.Categorical(cells)
        for name, cells in frame.items()
    }


def _encoded(encoding: Encoding, frame: pd.DataFrame) -> Any:
    return encoding.encode(_values(frame))


def _placed(
    model: Model, landmarks: Landmarks | None, encoding: Encoding, frame: pd.DataFrame
) -> tuple[Membership, RowCounts]:
    placed = in_blocks(
        lambda block: place_rows(model, landmarks, _encoded(encoding, block), distances=False),
        frame,
        len(encoding.owners),
    )
    return placed, RowCounts(count_labels(placed["cluster"]), encoding.unseen(_values(frame)), {})
