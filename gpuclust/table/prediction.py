"""The cluster of encoded rows under a fitted estimator, and how well each row belongs to it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuclust.data.metric import learn_metric
from gpuclust.medoids.fitting import Centres

MOST_LANDMARKS = 1000
_BLOCK_CELLS = 2**22


@dataclass(frozen=True)
class Landmarks:
    """Encoded rows that stand for clusters that have no centres."""

    rows: Centres
    labels: np.ndarray


def choose_landmarks(model: Any, X: np.ndarray, most: int, rng: np.random.Generator) -> Landmarks:
    """Some of the rows that the model was fitted on: one of each cluster, then any."""
    labels, order = np.asarray(model.labels_), rng.permutation(len(X))
    firsts = order[np.unique(labels[order], return_index=True)[1]]
    rest = order[~np.isin(order, firsts)][: max(0, most - len(firsts))]
    chosen = np.sort(np.append(firsts, rest))
    metric, (source,) = learn_metric(model.metric, model.metric_params, X=X)
    rows = Centres(chosen, X.shape[1], metric, replace(source, array=source.array[chosen]))
    return Landmarks(rows, labels[chosen])


def membership(model: Any, landmarks: Landmarks | None, X: Any) -> dict[str, np.ndarray]:
    """Each row's "cluster", and its "distance" or "probability" unless it follows splits."""
    if landmarks:
        source = landmarks.rows.read(X, "the model")
        nearest, distances = landmarks.rows.nearest(source, model.device)
        return {"cluster": landmarks.labels[nearest], "distance": distances}
    if hasattr(model, "linkage_matrix_"):
        return {"cluster": model.predict(X)}
    k = getattr(model, "n_clusters", None) or model.n_components
    step = max(1, _BLOCK_CELLS // max(k, X.shape[1]))  # nothing of size n x k is held
    blocks = [_of_block(model, X[start : start + step]) for start in range(0, len(X), step)]
    return {key: np.concatenate([block[key] for block in blocks]) for key in blocks[0]}


def _of_block(model: Any, X: np.ndarray) -> dict[str, np.ndarray]:
    labels, rows = model.predict(X), np.arange(len(X))
    if hasattr(model, "predict_proba"):
        return {"cluster": labels, "probability": model.predict_proba(X)[rows, labels]}
    if hasattr(model, "transform"):
        return {"cluster": labels, "distance": model.transform(X)[rows, labels]}
    centres = np.asarray(model.cluster_centers_, np.float64)[labels]
    differs = (centres != X) & ~(np.isnan(X) & np.isnan(centres))
    if not hasattr(model, "gamma_"):  # k-modes
        return {"cluster": labels, "distance": differs.sum(axis=1)}
    numeric = X.shape[1] - len(model.categorical)
    squares = np.nansum((X[:, :numeric] - centres[:, :numeric]) ** 2, axis=1)
    costs = squares + model.gamma_ * differs[:, numeric:].sum(axis=1)
    return {"cluster": labels, "distance": np.sqrt(costs)}
