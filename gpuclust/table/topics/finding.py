"""Fit an estimator to a table's texts or embeddings."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuclust.data.wording import quoted, some
from gpuclust.estimator import Model, abilities, findings
from gpuclust.table.choosing import choose_k
from gpuclust.table.columns import Columns
from gpuclust.table.features import Encoding
from gpuclust.table.fitting import Fit, Rows
from gpuclust.table.methods import MATRIX
from gpuclust.table.options import Options
from gpuclust.table.sizes import fit_large_enough, least_size
from gpuclust.table.topics.reading import Embedded, Subject, Texts, learn_subject, read_texts
from gpuclust.table.topics.subject import EMBEDDINGS, TEXT, Roles, topic_options

NO_COLUMNS = Encoding(MATRIX, [], [], [], [], [], [])

Builder = Callable[[bool, Options, int], Model]  # from `verbose`, the options and the rows


class FoundTopics(NamedTuple):
    subject: Subject
    texts: Texts | None
    embedded: Embedded
    options: Options  # resolved
    fit: Fit  # in which rows without a vector are noise
    selection: dict[str, Any] | None
    least: int | None  # rows in a topic, as asked
    notes: list[str]


def find_topics(
    table: Columns,
    roles: Roles,
    options: Options,
    weights: np.ndarray | None,
    build: Builder,
    verbose: bool,
) -> FoundTopics:
    names = [name for name, column in roles.items() if column.role == TEXT]
    given = [name for name, column in roles.items() if column.role == EMBEDDINGS]
    block = table.vectors(given[0]) if given else None
    options = topic_options(options, None if block is None else block.shape[1])
    texts = read_texts(table, names) if names else None
    if texts and block is None:
        subject = learn_subject(names, texts, options, verbose)
        embedded = subject.embed_texts(texts, options.device, verbose)
    else:
        assert block is not None
        subject = Subject(names, given[0], None, block.shape[1], options.metric == "cosine")
        embedded = subject.embed(table, given, options.device, verbose)
    n = len(embedded.rows)
    _check_count(n, subject.needed, options)

    rows = Rows(embedded.vectors, None if weights is None else weights[embedded.rows], None)
    least = least_size(options, n, is_automatic=False)
    selection = None
    if ks := options.candidates:
        owners = list(range(subject.width))
        selection = choose_k(partial(build, False), rows, owners, least, options, verbose)
        options = replace(options, n_clusters=selection["best"] if selection else ks[0])
    sized = fit_large_enough(
        lambda own: build(verbose, own, options.sample_count(n)), rows, options, least
    )
    fit = sized.fit
    fit = fit._replace(
        placed=embedded.spread(fit.placed),
        noise=fit.noise + embedded.n - n,
        sample=None if fit.sample is None else embedded.rows[fit.sample],
        seen=None if fit.seen is None else embedded.rows[fit.seen],
    )
    notes = [sized.note] if sized.note else []
    notes += findings(fit.estimator).shortcuts
    if weights is not None and not abilities(fit.estimator).takes_weights and fit.sample is None:
        notes.append(f"{options.method} takes no weights, so they count only in the profile")
    return FoundTopics(subject, texts, embedded, options, fit, selection, least, notes)


def _check_count(n: int, names: list[Hashable], options: Options) -> None:
    needed = max(2, options.k or 0)
    if n < needed:
        aim = f"{options.spell('n_clusters')} is {needed:,}" if needed > 2 else "topics need two"
        columns = some(list(map(quoted, names)))
        raise ValueError(f"{aim}, but only {n:,} of the rows can be clustered by {columns}")
