"""What a fit asks of a streamed table, whose pieces stay with their workers."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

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


@dataclass(frozen=True)
class EncodedStream:
    stream: Stream
    frames: list[Any]  # kept for each piece: its clustered columns
    encoding: Encoding

    def __len__(self) -> int:
        return len(self.stream)

    def draw(self, size: int, rng: np.random.Generator, probabilities: str) -> Drawn:
        """Balanced on the columns as they are, and then encoded."""
        blocks = self.stream.blocks(self.frames)
        drawn = draw_sample(blocks, size, rng, "cpu", probabilities=probabilities)
        return drawn._replace(
            table=_encoded(self.encoding, drawn.rows), positions=np.arange(len(drawn.indices))
        )

    def blocks(self, device: str) -> Blocks:
        encoded = self.stream.workers.keep(
            "Encoding", partial(_encoded, self.encoding), self.frames
        )
        return self.stream.blocks(encoded, device)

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
