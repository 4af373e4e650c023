"""Fit an estimator to a streamed table, or to a balanced sample of it, and label every row."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import has_fit_parameter

from gpuclust.data.arguments import as_generator
from gpuclust.io.streaming import Stream
from gpuclust.sampling.blockwise import draw_from_blocks
from gpuclust.table.features import Encoding
from gpuclust.table.fitting import Fit, explained_memory, sample_count
from gpuclust.table.options import Options
from gpuclust.table.prediction import (
    Counts,
    Landmarks,
    added_counts,
    choose_landmarks,
    membership,
    warn_of_unseen,
)

_ENCODED_CELLS = 2**22


def fit_stream(
    model: Any,
    preview: Any,
    stream: Stream,
    frames: list[Any],
    encoding: Encoding,
    options: Options,
) -> Fit:
    """`preview` is encoded. The labels in the result are its own, and the sizes are of all rows."""
    workers = stream.workers
    rng = as_generator(options.random_state)
    size = sample_count(options, len(stream))
    sample = landmarks = None
    if options.sample_size:
        weighted = has_fit_parameter(model, "sample_weight")
        design = "cube", "distance" if weighted else "equal", None, "drop"
        sample, weights, _, rows = draw_from_blocks(stream.blocks(frames), size, *design, rng)
        X = _encoded(encoding, rows)
        with explained_memory(model, options):
            model.fit(X, **({"sample_weight": weights} if weighted else {}))
        if not hasattr(model, "predict"):
            landmarks = choose_landmarks(model, X, size, rng)
    else:
        encoded = workers.keep("Encoding", partial(_encoded, encoding), frames)
        _continue_on_all(model.fit(preview), stream.blocks(encoded, options.device))

    label = partial(_membership, model, landmarks, encoding)
    stream.memberships = workers.keep("Labelling", label, frames)
    sizes, unseen = added_counts(workers.map("Counting", _counts, stream.memberships))
    warn_of_unseen(unseen)
    labels = membership(model, landmarks, preview)["cluster"]
    trial = len(preview) * (sample is None)
    return Fit(model, labels, sample, landmarks, trial or None, sizes)


def renumbered(
    numbers: np.ndarray, names: list[str], _: Any, kept: Any
) -> tuple[dict[str, np.ndarray], None]:
    """For `Stream.write`: a piece's new columns, from what the fit kept for it."""
    columns = numbers[kept[0]["cluster"]], kept[0].get("probability")
    return dict(zip(names, columns, strict=False)), None


def _continue_on_all(model: Any, blocks: Any) -> None:
    asked = model.get_params(deep=False)
    if "warm_start" in asked:
        model.set_params(warm_start=True)
    else:
        model.set_params(init=model.cluster_centers_, n_clusters=model.n_clusters_)
    vars(model.fit(blocks).set_params(**asked)).pop("labels_", None)


def _values(frame: pd.DataFrame) -> dict[Hashable, Any]:
    return {
        name: cells.to_numpy() if cells.dtype.kind == "f" else pd.Categorical(cells)
        for name, cells in frame.items()
    }


def _encoded(encoding: Encoding, frame: pd.DataFrame) -> Any:
    return encoding.encode(_values(frame))


def _membership(
    model: Any, landmarks: Landmarks | None, encoding: Encoding, frame: pd.DataFrame
) -> tuple[dict[str, np.ndarray], dict[Hashable, int]]:
    """With the cells of each column whose level the preview lacks."""
    step = max(1, _ENCODED_CELLS // len(encoding.owners))
    parts = [
        membership(model, landmarks, _encoded(encoding, frame.iloc[at : at + step]), False)
        for at in range(0, len(frame), step)
    ]
    found = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    return found, encoding.unseen(_values(frame))


def _counts(kept: Any) -> Counts:
    return np.bincount(kept[0]["cluster"]), kept[1]
