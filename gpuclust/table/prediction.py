"""The cluster of rows under a fitted estimator, and how well each row belongs to it."""

import warnings
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.data.levels import expecting_new_levels
from gpuclust.data.wording import quoted, some
from gpuclust.distances.metric import learn_metric
from gpuclust.estimator import device_after_fit
from gpuclust.medoids.centres import Centres
from gpuclust.ops.transfer import to_numpy

MOST_LANDMARKS = 1000
_BLOCK_CELLS = 2**22

Counts = tuple[np.ndarray, dict[Hashable, int]]  # rows by cluster, and unseen cells by column


@dataclass(frozen=True)
class Landmarks:
    """Encoded rows that stand for clusters that have no centres."""

    rows: Centres
    labels: np.ndarray


def choose_landmarks(model: Any, X: np.ndarray, most: int, rng: np.random.Generator) -> Landmarks:
    """Some of the rows that the model was fitted on: one of each cluster, then any."""
    labels = np.asarray(model.labels_)
    order = rng.permutation(len(X))
    firsts = order[np.unique(labels[order], return_index=True)[1]]
    rest = order[~np.isin(order, firsts)][: max(0, most - len(firsts))]
    chosen = np.sort(np.append(firsts, rest))
    metric, (source,) = learn_metric(model.metric, model.metric_params, X=X)
    rows = Centres(chosen, X.shape[1], metric, replace(source, array=source.array[chosen]))
    return Landmarks(rows, labels[chosen])


@expecting_new_levels()  # the table reports them by name, where the estimator has only codes
def membership(
    model: Any, landmarks: Landmarks | None, X: Any, distances: bool = True
) -> dict[str, np.ndarray]:
    """Each row's "cluster", and its "distance" or "probability" unless it follows splits."""
    if landmarks:
        source = landmarks.rows.read(X, "the model")
        nearest, gaps = landmarks.rows.nearest(source, device_after_fit(model.device))
        return {"cluster": landmarks.labels[nearest], "distance": gaps}
    if hasattr(model, "linkage_matrix_") or not (distances or hasattr(model, "predict_proba")):
        return {"cluster": model.predict(X)}
    sizes = [getattr(model, name, 0) for name in ("n_clusters", "n_components", "n_features_in_")]
    step = max(1, _BLOCK_CELLS // max(sizes))  # nothing of size n x k is held
    rows = X.iloc if isinstance(X, pd.DataFrame) else X
    blocks = [_of_block(model, rows[start : start + step]) for start in range(0, len(X), step)]
    return {key: np.concatenate([block[key] for block in blocks]) for key in blocks[0]}


def added_counts(counts: Sequence[Counts]) -> Counts:
    sizes = np.zeros(max(len(own) for own, _ in counts), np.int64)
    unseen = Counter[Hashable]()
    for own, cells in counts:
        sizes[: len(own)] += own
        unseen.update(cells)
    return sizes, dict(unseen)


def warn_of_unseen(counts: dict[Hashable, int]) -> None:
    if texts := [f"{count:,} in {quoted(name)}" for name, count in counts.items()]:
        message = f"levels that the fit did not see match no cluster: {some(texts)}"
        warnings.warn(message, stacklevel=3)


def _of_block(model: Any, X: Any) -> dict[str, np.ndarray]:
    labels = model.predict(X)
    rows = np.arange(len(X))
    if hasattr(model, "predict_proba"):
        return {"cluster": labels, "probability": model.predict_proba(X)[rows, labels]}
    if hasattr(model, "transform"):
        return {"cluster": labels, "distance": np.asarray(model.transform(X))[rows, labels]}
    with model._load(X, None) as loaded:
        costs = to_numpy(model._costs(loaded))[labels, rows]
    # The cost of k-prototypes is a sum of squares, and that of k-modes a count.
    return {"cluster": labels, "distance": np.sqrt(costs) if hasattr(model, "gamma_") else costs}
