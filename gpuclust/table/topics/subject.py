"""Whether a table is clustered by its texts or its embeddings, and by which columns."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from gpuclust.data.wording import quoted, some
from gpuclust.table.columns import Columns
from gpuclust.table.methods import MATRIX, METHODS, methods_taking
from gpuclust.table.options import Options
from gpuclust.table.roles import (
    CATEGORICAL,
    DESCRIBED,
    FREE_TEXT,
    MANY_LEVELS,
    NAMES,
    NUMERIC,
    VECTORS,
    Column,
)
from gpuclust.table.topics.words import words_of

TEXT = "text"  # roles
EMBEDDINGS = "embeddings"
BESIDE = "beside the topics"  # a reason

LEAST_WIDTH = 8  # shorter vectors are more likely places or colours than embeddings

Roles = dict[Hashable, Column]

_READ_TEXTS = 200
_PHRASE = 1.8  # words of a mean text
_SENTENCE = 5
_FEW_LEVELS = 20
_OF_COLUMNS = ("numeric", "categorical", "ordinal", "column_weights", "gamma")


def with_subject(table: Columns, roles: Roles, options: Options) -> Roles:
    """The roles with TEXT, EMBEDDINGS or both among them, if the table is one of topics."""
    texts = [_named_text(table, name, options) for name in options.named("text")]
    written = _written_columns(table, roles)
    usable = [name for name, column in roles.items() if column.role in (NUMERIC, CATEGORICAL)]
    only_texts = len(usable) <= 1 and set(usable) <= set(written)
    if usable and not options.asks_for_topics and _is_about_columns(options):
        return roles
    least = LEAST_WIDTH if usable or texts or written else 0
    widths = _widths(table, roles) if options.embed is None else {}
    vectors = [name for name, width in widths.items() if width >= least]
    if not (texts or vectors or (written and (only_texts or options.embed))):
        if options.embed is None:
            return roles
        raise ValueError(
            f"{options.spell('embed')} needs a column of texts, and none of {some(table.names)} "
            f"looks like one; name it with {options.spell('text')}"
        )

    roles = roles | dict.fromkeys(texts, Column(TEXT, "as asked"))
    if written and not texts:
        longest = max(written, key=written.__getitem__)
        roles[longest] = Column(TEXT, "the longest texts" if len(written) > 1 else FREE_TEXT)
        if len(written) > 1 and not vectors:
            table.notes[longest] = (
                f"the topics are those of {quoted(longest)}, the column with the longest texts; "
                f"{options.spell('text')} names another, or several"
            )
    if vectors:
        first, *more = vectors
        roles[first] = Column(EMBEDDINGS, f"{widths[first]:,} numbers each")
        if more:
            table.notes[first] = (
                f"of several columns of vectors, {quoted(first)} is taken as the embeddings; "
                f"{options.spell('ignore', first)} takes the next"
            )
    return roles


def has_subject(roles: Roles) -> bool:
    return any(column.role in (TEXT, EMBEDDINGS) for column in roles.values())


def beside_the_subject(roles: Roles) -> Roles:
    """What would have been clustered on is profiled."""
    return {
        name: column._replace(role=DESCRIBED, reason=BESIDE)
        if column.role in (NUMERIC, CATEGORICAL)
        else column
        for name, column in roles.items()
    }


def topic_options(options: Options, width: int | None) -> Options:
    """Resolved: the embedding method unless another is asked for, and no scaling.

    `width` is that of a column of vectors, if those are clustered.
    """
    if options.scale not in (None, "auto", "none"):
        raise ValueError(f"{options.spell('scale')} is for columns, not for texts or embeddings")
    own = [name for name, value in options.arguments.items() if value is not None]
    takes_all = all("embedding" in (methods_taking(name) or ["embedding"]) for name in own)
    takes_metric = options.metric in (None, *METHODS["embedding"].metrics)
    if options.method == "auto" and takes_all and takes_metric:
        options = replace(options, method="embedding")
    if options.method == "embedding" and width and width < LEAST_WIDTH:
        options = replace(options, metric=options.metric or "euclidean")
    options = replace(options, scale="none").resolved(numbers=True, categories=False)
    if options.form != MATRIX or options.definition.columns:
        what = options.metric or options.variant or options.method
        raise ValueError(
            f"{what} is not for texts or embeddings; use {options.spell('method', 'embedding')}, "
            "or another method for numbers, such as kmeans"
        )
    return options


def _is_about_columns(options: Options) -> bool:
    """Whether the options make sense only for a table's own numbers and categories."""
    is_scaled = options.scale in ("standard", "rank")
    is_named = any(getattr(options, name) is not None for name in _OF_COLUMNS)
    return is_scaled or is_named or options.form != MATRIX or bool(options.definition.columns)


def _named_text(table: Columns, given: Hashable, options: Options) -> Hashable:
    option = options.spell("text")
    name = table.find(given, option)
    if table.vectors(name) is not None:
        raise ValueError(
            f"{option}: column {quoted(name)} holds vectors, which need no option to be clustered"
        )
    if table.kind(name) not in ("text", "levels") and table[name].notna().any():
        raise ValueError(f"{option}: column {quoted(name)} holds {table.kind(name)}, not text")
    return name


def _widths(table: Columns, roles: Roles) -> dict[Hashable, int]:
    blocks = {name: table.vectors(name) for name in roles if roles[name].role == VECTORS}
    return {name: block.shape[1] for name, block in blocks.items() if block is not None}


def _written_columns(table: Columns, roles: Roles) -> dict[Hashable, float]:
    """The mean number of words in each that holds phrases or sentences, and no other use."""
    written = {}
    for name, column in roles.items():
        levels = column.values
        if column.reason in (FREE_TEXT, NAMES, MANY_LEVELS) and table.kind(name) != "numbers":
            least = _PHRASE
            texts = table[name].dropna().head(_READ_TEXTS)
        elif (
            column.role == CATEGORICAL
            and column.reason != "as asked"
            and isinstance(levels, pd.Categorical)
        ):
            least = _SENTENCE  # and few different ones, each of them many times
            texts = levels.categories[:_READ_TEXTS]
            if len(texts) <= _FEW_LEVELS:
                continue
        else:
            continue
        if len(texts) and (length := np.mean([_length(str(text)) for text in texts])) >= least:
            written[name] = float(length)
    return written


def _length(text: str) -> int:
    """In words. An address or a code in ASCII without spaces is one."""
    words = sum(word.isalpha() or not word.isascii() for word in words_of(text))
    return min(words, len(text.split())) if text.isascii() else words
