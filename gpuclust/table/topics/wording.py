"""The sentences that tell of topics, for the terminal and for HTML."""

from collections.abc import Iterator
from typing import Any

from gpuclust.data.labels import NOISE
from gpuclust.data.wording import shortened, some

Record = dict[str, Any]

_PRINTED_TEXT = 160


def topic_facts(topics: Record) -> Iterator[tuple[str, str]]:
    source = f"column {shortened(topics['embeddings'])}"
    if topics["model"]:
        source = f"the model {topics['model']}"
    elif topics["terms"]:
        source = f"TF-IDF of {topics['terms']:,} terms"
    yield "Vectors", f"{source}, in {topics['dimensions']:,} dimensions"
    if text := skipped_text(topics):
        yield "No topic", text
    if len(topics["layers"]) > 1:
        counts = [f"{own['n_clusters']}{' (shown)' * own['chosen']}" for own in topics["layers"]]
        yield "Layers", f"{some(counts)} topics"


def skipped_text(skipped: Record) -> str | None:
    """Of the rows that have no vector, from their counts under "empty" and "unknown"."""
    kinds = {
        "empty": ("row is empty", "rows are empty"),
        "unknown": ("text has no known word", "texts have no known word"),
    }
    parts = [f"{n:,} {words[n > 1]}" for key, words in kinds.items() if (n := skipped[key])]
    return f"{', and '.join(parts)} (labelled {NOISE})" if parts else None


def example_texts(topic: Record, most: int = _PRINTED_TEXT) -> list[str]:
    """Each typical row on one line: its text or its name, and where it is."""
    lines = []
    for row in topic["typical"]:
        shown = shortened(" ".join(str(row["text"] or row["name"] or "").split()), most)
        shown = f'"{shown}"' if row["text"] else shown
        lines.append(f"{shown} ({row['place']})" if shown else row["place"])
    return lines


def topic_tree(layers: list[Record]) -> list[Record]:
    """The topics of the coarsest layer, each with those of the next as its "parts"."""
    parts: list[Record] = []
    for layer in reversed(layers):
        topics = {
            topic["cluster"]: topic | {"chosen": layer["chosen"], "parts": []}
            for topic in layer["topics"]
        }
        for part in parts:
            topics[part["parent"]]["parts"].append(part)
        parts = list(topics.values())
    return parts
