"""What tells each topic: its words, its typical texts, the other columns, and the layers."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from gpuclust.data.labels import NOISE
from gpuclust.data.wording import shortened
from gpuclust.embedding.estimator import EmbeddingClustering
from gpuclust.ops.plan import spans
from gpuclust.table.columns import Columns
from gpuclust.table.profile import Profile, make_profile
from gpuclust.table.topics.finding import FoundTopics
from gpuclust.table.topics.pretrained import PretrainedModel
from gpuclust.table.topics.reading import Texts
from gpuclust.table.topics.subject import BESIDE, Roles
from gpuclust.table.topics.tfidf import TermVectors
from gpuclust.table.topics.words import WordIndex

Record = dict[str, Any]

_MOST_TOPICS = 2000
_WORDS = 8
_NAMING_WORDS = 3
_COUNTED_TEXTS = 100_000
_LONGEST_TEXT = 500
_ROWS_AT_A_TIME = 16_384
_NO_LETTERS = re.compile(r"[\s!-/:-@]+")  # spaces and ASCII punctuation
_OUTCOMES = 3
_LEAST_EFFECT = 0.3
_RARE = 0.2
_STANDARD_ERRORS = 3.5  # hundreds of topics and columns are compared


class Vocabulary:
    """The words of groups of rows. A text counts once, however often it is repeated."""

    def __init__(self, texts: Texts | None) -> None:
        self._rows = np.array([], np.intp)
        counted: list[str] = []
        if texts:
            codes, firsts = np.unique(texts.codes, return_index=True)
            firsts = np.random.default_rng(0).permutation(firsts[codes >= 0])
            self._rows = firsts[:_COUNTED_TEXTS]
            counted = [texts.distinct[code] for code in texts.codes[self._rows]]
        self._index = WordIndex(counted)

    def of(self, labels: np.ndarray, most: int) -> list[list[str]]:
        return self._index.distinctive(labels[self._rows], int(labels.max()) + 1, most)


def describe_topics(
    table: Columns, roles: Roles, found: FoundTopics, weights: np.ndarray | None
) -> tuple[Profile, Record]:
    """The profile, and the summary's "topics"."""
    fit = found.fit
    labels = fit.placed["cluster"]
    oddness = _oddness(found)
    profile = make_profile(
        table, roles, labels, fit.sizes, fit.noise, weights, oddness, _MOST_TOPICS
    )
    vocabulary = Vocabulary(found.texts)
    words = vocabulary.of(labels, _WORDS)
    for record in profile.records:
        cluster = record["cluster"]
        own = [] if cluster == NOISE else words[cluster]
        record["words"] = own
        record["description"] = ", ".join(own)
        record["name"] = "no topic" if cluster == NOISE else ", ".join(own[:_NAMING_WORDS])
        record["outcomes"] = _telling_outcomes(record, roles)
        record["typical"] = [row for row in record["typical"] if oddness[row["row"]] < np.inf]
        for row in record["typical"]:
            text = found.texts.written[row["row"]] if found.texts else ""
            row["text"] = shortened(text, _LONGEST_TEXT) or None
            if not found.subject.embedder:
                del row["values"][str(found.subject.embeddings)]
    return profile, _source(found) | found.embedded.skipped | {"layers": _layers(found, vocabulary)}


def _source(found: FoundTopics) -> Record:
    subject = found.subject
    embedder = subject.embedder
    return {
        "texts": list(map(str, subject.texts)),
        "embeddings": None if embedder else str(subject.embeddings),
        "model": embedder.name if isinstance(embedder, PretrainedModel) else None,
        "terms": len(embedder.terms) if isinstance(embedder, TermVectors) else None,
        "dimensions": subject.width,
    }


def _oddness(found: FoundTopics) -> np.ndarray:
    """Each row's squared distance from the mean of its topic, in which a text counts once.

    It is infinite for a row that is no example: a repeat, or one that has nothing to show.
    """
    X = found.embedded.vectors
    rows = found.embedded.rows
    labels = found.fit.placed["cluster"][rows] - NOISE
    k = int(labels.max()) + 1
    shown = np.ones(len(rows), bool)
    if texts := found.texts:
        alike = pd.Series(
            [_NO_LETTERS.sub("", text.lower()) for text in texts.distinct]
        ).factorize()
        codes = np.append(alike[0], -1)[texts.codes[rows]]
        repeats = pd.DataFrame({"text": codes, "topic": labels}).duplicated().to_numpy()
        shown = (codes >= 0) & ~repeats
        shown |= ~np.isin(labels, labels[shown])

    def piece(span: slice) -> np.ndarray:
        vectors = X[span].astype(np.float64)
        if found.subject.spherical:
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors

    sums = np.zeros((k, X.shape[1]))
    for span in spans(len(X), _ROWS_AT_A_TIME):
        own = labels[span]
        places = own, np.arange(len(own))
        sums += scipy.sparse.csr_array((1.0 * shown[span], places), (k, len(own))) @ piece(span)
    means = sums / np.maximum(np.bincount(labels, shown), 1)[:, None]
    oddness = np.full(found.embedded.n, np.inf)
    for span in spans(len(X), _ROWS_AT_A_TIME):
        squares = np.square(piece(span) - means[labels[span]]).sum(axis=1)
        oddness[rows[span]] = np.where(shown[span], squares, np.inf)
    return oddness


def _telling_outcomes(record: Record, roles: Roles) -> list[Record]:
    """Those of the columns that were asked for, and the few others that differ beyond chance."""
    unasked: set[Hashable] = {str(name) for name, c in roles.items() if c.reason == BESIDE}
    least = max(_LEAST_EFFECT, _STANDARD_ERRORS / record["rows"] ** 0.5) * (1 - record["share"])
    asked = [trait for trait in record["outcomes"] if trait["column"] not in unasked]
    others = [trait for trait in record["outcomes"] if trait["column"] in unasked]
    others = [t for t in others if abs(t["effect"]) > least > 0 and not _lacks_a_rarity(t)]
    return asked + sorted(others, key=lambda trait: -abs(trait["effect"]))[:_OUTCOMES]


def _lacks_a_rarity(trait: Record) -> bool:
    """As all topics but one may."""
    return bool(trait["statistic"] == "share" and trait["effect"] < 0 and trait["overall"] < _RARE)


def _layers(found: FoundTopics, vocabulary: Vocabulary) -> list[Record]:
    """From coarse to fine. The topics are listed down to the layer after the chosen one."""
    estimator = found.fit.estimator
    if not isinstance(estimator, EmbeddingClustering):
        return []
    layers = []
    parents: np.ndarray | None = None
    for depth, own in enumerate(estimator.layers_):
        layer: Record = {
            "n_clusters": int(own.max()) + 1,
            "chosen": depth == estimator.layer_,
            "silhouette": float(estimator.layer_scores_[depth]),
            "topics": [],
        }
        layers.append(layer)
        if depth > estimator.layer_ + 1:
            continue
        if layer["chosen"]:
            labels = found.fit.placed["cluster"]
        else:
            if found.fit.seen is not None:
                own = estimator.predict(found.embedded.vectors, layer=depth)
            labels = found.embedded.spread({"cluster": own})["cluster"]
        words = vocabulary.of(labels, _WORDS)
        for cluster, first, size in zip(*_present(labels), strict=True):
            parent = None if parents is None else int(parents[first])
            topic = {"cluster": cluster, "rows": size, "parent": parent, "words": words[cluster]}
            layer["topics"].append(topic)
        parents = labels
    return layers


def _present(labels: np.ndarray) -> list[list[int]]:
    """The clusters that have rows, the first row of each, and their sizes."""
    found = np.unique(labels, return_index=True, return_counts=True)
    return [part[found[0] != NOISE].tolist() for part in found]
