"""From a table's texts or embeddings to the rows that are clustered, at the fit and after it."""

import os
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from gpuclust.data.labels import NOISE
from gpuclust.data.wording import quoted, some
from gpuclust.estimator import Membership
from gpuclust.released import Stored
from gpuclust.table.columns import Columns
from gpuclust.table.options import Options
from gpuclust.table.topics.pretrained import PretrainedModel, open_model
from gpuclust.table.topics.tfidf import TermVectors, learn_terms
from gpuclust.table.topics.words import without_markup

_LEARNT_TEXTS = 100_000
_FILLS = {"cluster": NOISE, "probability": 0, "distance": np.nan}


class Texts(NamedTuple):
    written: np.ndarray  # (n,) each row's, as in the table
    codes: np.ndarray  # (n,) its place in `distinct`, or -1 if it is empty
    distinct: list[str]  # without markup


class Embedded(NamedTuple):
    vectors: np.ndarray  # of the rows that have one
    rows: np.ndarray  # their positions
    n: int  # rows in all
    empty: int  # of the others, those with nothing in them. The rest have no known word.

    @property
    def skipped(self) -> dict[str, int]:
        return {"empty": self.empty, "unknown": self.n - len(self.rows) - self.empty}

    def spread(self, placed: Membership) -> Membership:
        """From the rows that have a vector to all rows."""
        whole = {part: np.full(self.n, _FILLS[part], own.dtype) for part, own in placed.items()}
        for part, own in placed.items():
            whole[part][self.rows] = own
        return whole


@dataclass(frozen=True)
class Subject(Stored):
    """The columns that topics come from, and how they become vectors."""

    texts: list[Hashable]
    embeddings: Hashable  # the column of them, if there is no embedder
    embedder: TermVectors | PretrainedModel | None
    width: int
    spherical: bool  # so that a vector of zeros is a blank

    @property
    def needed(self) -> list[Hashable]:
        return self.texts if self.embedder else [self.embeddings]

    def with_model(self, name: str | os.PathLike[str] | None) -> Self:
        """Its pretrained model, if it has one, is looked for under this name."""
        if name is None or not isinstance(self.embedder, PretrainedModel):
            return self
        return replace(self, embedder=self.embedder.found_at(os.fspath(name)))

    def embed(self, table: Columns, names: list[Hashable], device: str, verbose: bool) -> Embedded:
        """`names` are this table's for the `needed` columns."""
        if self.embedder:
            return self.embed_texts(read_texts(table, names), device, verbose)
        block = table.vectors(names[0])
        if block is None and table[names[0]].isna().all():
            block = np.full((len(table), self.width), np.nan, np.float32)
        if block is None or block.shape[1] != self.width:
            raise ValueError(
                f"column {quoted(names[0])} must hold vectors of {self.width:,} numbers, "
                "as it did at the fit"
            )
        usable = np.isfinite(block.min(axis=1)) & np.isfinite(block.max(axis=1))
        rows = np.flatnonzero(usable & block.any(axis=1) if self.spherical else usable)
        n = len(block)
        return Embedded(block if len(rows) == n else block[rows], rows, n, n - len(rows))

    def embed_texts(self, texts: Texts, device: str, verbose: bool) -> Embedded:
        """Each different text is embedded once, as a unit vector."""
        vectors = np.zeros((0, self.width), np.float32)
        if texts.distinct and isinstance(self.embedder, PretrainedModel):
            vectors = self.embedder.embed(texts.distinct, device, verbose)
        elif texts.distinct and isinstance(self.embedder, TermVectors):
            vectors = self.embedder.embed(texts.distinct)
        rows = np.flatnonzero(np.append(vectors.any(axis=1), False)[texts.codes])
        empty = int(np.count_nonzero(texts.codes < 0))
        return Embedded(vectors[texts.codes[rows]], rows, len(texts.codes), empty)


def read_texts(table: Columns, names: list[Hashable]) -> Texts:
    """Several columns are joined, a line for each."""
    columns = []
    for name in names:
        levels = table.named_levels(name)
        columns.append(np.append(levels.categories.to_numpy(object), "")[levels.codes])
    written = columns[0]
    if len(columns) > 1:
        joined = ["\n".join(filter(None, cells)) for cells in zip(*columns, strict=True)]
        written = np.array(joined, object)
    codes, raw = pd.factorize(written)
    plain, distinct = pd.factorize(np.array([without_markup(t) or None for t in raw], object))
    return Texts(written, plain[codes], distinct.tolist())


def learn_subject(names: list[Hashable], texts: Texts, options: Options, verbose: bool) -> Subject:
    """For columns of text."""
    columns = some(list(map(quoted, names)))
    if not texts.distinct:
        raise ValueError(f"every text in {columns} is empty")
    embedder: TermVectors | PretrainedModel | None
    if options.embed is None:
        embedder = learn_terms(texts.distinct[:: 1 + len(texts.distinct) // _LEARNT_TEXTS])
    else:
        embedder = open_model(os.fspath(options.embed), options.device, verbose)
    if embedder is None:
        raise ValueError(
            f"the texts in {columns} have no words in common, so TF-IDF cannot compare them; "
            f"{options.spell('embed')} names a model that can"
        )
    return Subject(names, None, embedder, embedder.width, True)
