"""The cluster of rows under a fitted estimator, and how well each row belongs to it."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuclust.data.labels import NOISE
from gpuclust.data.levels import expecting_new_levels
from gpuclust.data.warning import warn_caller
from gpuclust.data.wording import quoted, some
from gpuclust.estimator import Membership, Model, abilities, findings, membership
from gpuclust.medoids.centres import Centres, ObjectCentres
from gpuclust.released import Stored
from gpuclust.sampling.mapping import as_centres, in_blocks, like_the_nearest
from gpuclust.table.columns import first_notes, warn_of
from gpuclust.table.drift import Tallies
from gpuclust.table.topics.wording import skipped_text


@dataclass(frozen=True)
class Landmarks(Stored):
    """Encoded rows that stand for clusters that have no centres, and for noise."""

    rows: Centres | ObjectCentres
    labels: np.ndarray


class RowCounts(NamedTuple):
    """What is told of a table, or of a piece, after its rows have been placed."""

    sizes: np.ndarray  # as from `count_labels`
    unseen: dict[Hashable, int]  # the cells of each column that hold a new level
    notes: dict[Hashable, str]  # on how columns were read
    tallies: Tallies | None = None  # for the comparison with the rows of the fit
    skipped: dict[str, int] | None = None  # of a table of topics: as `Embedded.skipped`


def choose_landmarks(model: Model, X: np.ndarray, most: int, rng: np.random.Generator) -> Landmarks:
    """Some of the rows that the model was fitted on: one of each cluster, then any."""
    labels = np.asarray(findings(model).labels)
    order = rng.permutation(len(X))
    firsts = order[np.unique(labels[order], return_index=True)[1]]
    rest = order[~np.isin(order, firsts)][: max(0, most - len(firsts))]
    chosen = np.isin(np.arange(len(X)), np.append(firsts, rest))
    return Landmarks(as_centres(X, model).keep(chosen), labels[chosen])


@expecting_new_levels()  # the table reports them by name, where the estimator has only codes
def place_rows(
    model: Model, landmarks: Landmarks | None, X: Any, distances: bool = True
) -> Membership:
    """Nothing of size n x k is held. Without `distances`, those that cost a pass are left out."""
    if landmarks:
        nearest = partial(like_the_nearest, landmarks.rows, landmarks.labels, model, "the model")
        return in_blocks(nearest, X)
    beside = abilities(model).membership
    if beside is None or (beside == "distance" and not distances):
        return {"cluster": model.predict(X)}
    return in_blocks(partial(membership, model), X, findings(model).n_clusters)


def renumbered(numbers: np.ndarray, placed: Membership) -> Membership:
    """From an estimator's labels to the table's. Noise, as an index, takes the last number."""
    return placed | {"cluster": np.append(numbers, NOISE)[placed["cluster"]]}


def added_counts(counts: Sequence[RowCounts]) -> RowCounts:
    """Of the pieces of one table. Warns of the notes and the new levels."""
    sizes = np.zeros(max(len(own.sizes) for own in counts), np.int64)
    unseen = Counter[Hashable]()
    skipped = Counter[str]()
    for own in counts:
        sizes[: len(own.sizes)] += own.sizes
        unseen.update(own.unseen)
        skipped.update(own.skipped)
    notes = first_notes(own.notes for own in counts)
    warn_of(notes)
    if texts := [f"{count:,} in {quoted(name)}" for name, count in unseen.items()]:
        warn_caller(f"levels that the fit did not see match no cluster: {some(texts)}")
    if text := skipped_text(skipped):
        warn_caller(text)
    return RowCounts(sizes, dict(unseen), notes, None, dict(skipped))
