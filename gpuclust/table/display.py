"""A clustering's summary for people to read, as lines of text or as HTML."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

from gpuclust.data.labels import NOISE
from gpuclust.data.wording import shortened, some
from gpuclust.table.columns import level_name
from gpuclust.table.stability import stability_text
from gpuclust.table.topics.wording import example_texts, topic_facts, topic_tree
from gpuclust.table.traits import figure, percent

Summary = dict[str, Any]

_MOST_SEGMENTS = 40
_MOST_TOPICS = 200
_MOST_TREATMENTS = 8
_PRINTED_EXTREMES = 5
_SCALES = {
    "auto": "standardised",
    "standard": "standardised",
    "rank": "replaced by their ranks",
    "none": "not scaled",
}
_NOTHING = "nothing sets it apart from the whole table"
_TOO_SMALL = "too small to be among the profiled rows"


class Line(NamedTuple):
    style: str | None  # in rich's words
    text: str


def summary_lines(summary: Summary, name: str) -> Iterator[Line]:
    yield Line("bold", f"{name}: {headline(summary)}")
    yield from fact_lines(facts(summary))
    if summary["selection"]:
        yield Line(None, "")
        yield from _selection_lines(summary["selection"])
    elif text := stability_verdict(summary):
        yield Line(None, "")
        yield Line(None if summary["stability"]["stable"] else "yellow", text)
    yield Line(None, "")
    most, kind = (_MOST_TOPICS, "topics") if "topics" in summary else (_MOST_SEGMENTS, "clusters")
    yield from segment_lines(summary["segments"][:most], summary["label"])
    if rest := summary["sizes"][most:]:
        yield Line(None, f"and {len(rest):,} more {kind}, with {sum(rest):,} rows in all")
    if noise := summary.get("noise"):
        yield from segment_lines([noise])
    if texts := extreme_texts(summary, _PRINTED_EXTREMES):
        yield Line(None, "")
        yield Line("bold", texts[0])
        yield from (Line(None, f"  {text}") for text in texts[1:])
    if summary["label"]:
        yield Line(None, "")
        yield Line(None, agreement_text(summary))


def prediction_lines(summary: Summary, name: str) -> Iterator[Line]:
    n = summary["rows"]
    yield Line("bold", f"{name}: {n:,} rows")
    for cluster, size in enumerate(summary["sizes"][:_MOST_SEGMENTS]):
        yield Line(None, f"Cluster {cluster}: {size:,} ({size / n:.1%})")
    if rest := summary["sizes"][_MOST_SEGMENTS:]:
        yield Line(None, f"and {sum(rest):,} in {len(rest):,} more clusters")
    if noise := summary.get("noise"):
        kind = "No topic" if "empty" in summary else "Noise"
        yield Line(None, f"{kind}, labelled {NOISE}: {noise:,} ({noise / n:.1%})")


def segment_lines(segments: list[Summary], label: Summary | None = None) -> Iterator[Line]:
    for segment in segments:
        if segment["cluster"]:
            yield Line(None, "")
        if "words" in segment:
            yield from _topic_lines(segment, label)
            continue
        name = "Noise, labelled" if segment["cluster"] == NOISE else "Cluster"
        yield Line("bold", f"{name} {segment['cluster']}: {size_text(segment)}{_title(segment)}")
        for text in trait_texts(segment):
            yield Line(None, f"  {text}")
        for text in outcome_texts(segment, label):
            yield Line("cyan", f"  not clustered on: {text}")
        if segment["typical"]:
            yield Line("dim", f"  typical: {typical_text(segment)}")


def _topic_lines(topic: Summary, label: Summary | None) -> Iterator[Line]:
    name = "No topic, labelled" if topic["cluster"] == NOISE else "Topic"
    words = f": {topic['description']}" if topic["words"] else ""
    yield Line("bold", f"{name} {topic['cluster']}: {size_text(topic)}{words}")
    for text in example_texts(topic):
        yield Line(None, f"  {text}")
    for text in outcome_texts(topic, label):
        yield Line("cyan", f"  not clustered on: {text}")


def as_html(part: str, *arguments: Any) -> str:
    """One of the macros of summary.html."""
    return str(getattr(templates().get_template("table/summary.html").module, part)(*arguments))


def headline(summary: Summary) -> str:
    noise = summary["noise"]["rows"] if summary.get("noise") else 0
    kind, rest = ("topic", "in none") if "topics" in summary else ("cluster", "of noise")
    clustered = f"{summary['rows'] - noise:,} rows in {_counted(summary['n_clusters'], kind)}"
    return f"{clustered}, and {_counted(noise, 'row')} {rest}" if noise else clustered


def fact_lines(facts: Iterable[tuple[str, str]]) -> list[Line]:
    return [Line(None, f"{heading + ':':<13}{text}") for heading, text in facts]


def aligned(cells: list[list[str]]) -> list[str]:
    """Rows of a table: the first column to the left, the others to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return ["  ".join([head.ljust(first), *map(str.rjust, rest, widths)]) for head, *rest in cells]


def column_facts(summary: Summary) -> Iterator[tuple[str, str]]:
    groups: dict[tuple[str, str], list[str]] = {}
    for name, column in summary["columns"].items():
        reason = column["reason"] if column["role"] in ("vectors", "left out") else ""
        groups.setdefault((column["role"], reason), []).append(name)
    clustered = ("text", "embeddings", "numeric", "categorical")
    for role in (*clustered, "described", "label", "weight", "vectors", "left out"):
        for (own, reason), names in groups.items():
            if own == role:
                yield role.capitalize(), some(names) + (f" ({reason})" if reason else "")


def facts(summary: Summary) -> Iterator[tuple[str, str]]:
    """What was clustered and how, under headings."""
    if log := summary.get("per"):
        yield "Log", _log_text(log)
    yield from column_facts(summary)
    if "topics" in summary:
        yield from topic_facts(summary["topics"])
    yield from _treatment_facts(summary)
    if summary["blanks"]:
        counts = [f"{count:,} in {name}" for name, count in summary["blanks"].items()]
        yield "Blanks", f"{some(counts, 6)} ({summary['blank_rule']})"
    yield "Method", _method_text(summary)
    if summary.get("weighted"):
        yield "Weights", "shares, medians and means are weighted; counts of rows are not"
    if summary["sample"]:
        yield "Sample", f"fitted to a balanced sample of {summary['sample']:,} rows"
    if summary["trial_rows"]:
        yield "Starts", f"compared on {summary['trial_rows']:,} rows; the best then ran on all"
    if (count := summary["profiled_rows"]) < summary["rows"]:
        yield (
            "Streamed",
            f"sizes count all rows; every other figure is from {count:,} random ones",
        )
    yield "Device", summary["device"]


def _log_text(log: Summary) -> str:
    parts = [f"{log['rows']:,} rows, made into one for each {shortened(log['key'])}"]
    if log["last_dates"]:
        parts.append(f"days count back from {some(list(log['last_dates'].values()))}")
    if log["left_out"]:
        parts.append(f"without {some([f'{n} ({why})' for n, why in log['left_out'].items()], 6)}")
    return "; ".join(parts)


def size_text(segment: Summary) -> str:
    return f"{_counted(segment['rows'], 'row')} ({percent(segment['share'])})"


def stability_verdict(summary: Summary) -> str | None:
    """Models of the first release have none of what this and the next tell."""
    return stability_text(summary["stability"]) if summary.get("stability") else None


def extreme_texts(summary: Summary, most: int | None = None) -> list[str]:
    """A heading and a line for each listed row, if any row is extreme."""
    extremes = summary.get("extreme_rows")
    if not extremes or not extremes["count"]:
        return []
    scope = summary["profiled_rows"]
    among = f" among {scope:,} random ones" * (scope < summary["rows"])
    texts = [f"{_counted(extremes['count'], 'extreme row')}{among}, labelled like any other"]
    listed = extremes["rows"][:most]
    for row in listed:
        text = f"{shortened(row['name'], 40)} ({row['place']})" if row["name"] else row["place"]
        text += ": noise" if row["cluster"] == NOISE else f": cluster {row['cluster']}"
        if (column := row["column"]) is not None:
            text += f", {shortened(column, 30)} {cell_text(row['values'][column])}"
        texts.append(text)
    more = extremes["count"] - len(listed)
    return texts + [f"and {more:,} more"] * (more > 0)


def _title(segment: Summary) -> str:
    stability = segment.get("stability")
    title = "" if stability is None else f", stability {stability:.2f}"
    is_named = segment.get("name") and segment["cluster"] != NOISE
    return f'{title}: "{segment["name"]}"' if is_named else title


def _treatment_facts(summary: Summary) -> Iterator[tuple[str, str]]:
    """The columns of each step. Caps differ from column to column, so they are told as one."""
    columns: dict[str, list[str]] = {}
    for name, steps in summary.get("treatment", {}).items():
        for step in dict.fromkeys(
            "wild cells capped" if s.endswith("capped there") else s for s in steps
        ):
            columns.setdefault(step, []).append(name)
    for step, names in list(columns.items())[:_MOST_TREATMENTS]:
        yield "Treated", f"{some(names, 8)} ({step})"
    if len(columns) > _MOST_TREATMENTS:
        yield "Treated", f"in {len(columns) - _MOST_TREATMENTS:,} more ways, which the report lists"


def trait_texts(segment: Summary) -> list[str]:
    rule = [f"rule: {segment['rule']}"] if segment["rule"] else []
    return rule + [trait["text"] for trait in segment["traits"]] or [
        _NOTHING if segment["typical"] else _TOO_SMALL
    ]


def outcome_texts(segment: Summary, label: Summary | None) -> list[str]:
    texts = [trait["text"] for trait in segment["outcomes"]]
    if (
        label
        and segment["cluster"] != NOISE
        and (commonest := label["commonest"][segment["cluster"]])
    ):
        texts.append(
            f"commonest {shortened(label['column'])} {shortened(commonest['value'])} "
            f"({commonest['rows']:,} of {commonest['of']:,})"
        )
    return texts


def typical_text(segment: Summary) -> str:
    """Rows by name if they have one; otherwise where they are, and the first one's values."""
    rows = segment["typical"]
    if all(row["name"] is not None for row in rows):
        return ", ".join(f"{shortened(row['name'], 40)} ({row['place']})" for row in rows)
    columns = [trait["column"] for trait in segment["traits"][:3]]
    cells = [f"{shortened(c, 30)} {cell_text(rows[0]['values'][c])}" for c in columns]
    first = rows[0]["place"] + (f" ({', '.join(cells)})" if cells else "")
    return ", ".join([first, *(row["place"] for row in rows[1:])])


def cell_text(value: Any) -> str:
    if isinstance(value, float) and not value.is_integer():
        return figure(value, 7).replace(",", "")
    return "blank" if value is None else shortened(level_name(value), 40)


def agreement_text(summary: Summary) -> str:
    label = summary["label"]
    start = f"Agreement with {shortened(label['column'])}:"
    noise = summary.get("noise")
    if not label["rows"]:
        return f"{start} unknown, as every label {'outside the noise ' * bool(noise)}is blank"
    which = "random rows"
    if label["rows"] < summary["profiled_rows"]:
        which = "rows that have a label" + " and are not noise" * bool(noise)
    scope = f", on {label['rows']:,} {which}" if label["rows"] < summary["rows"] else ""
    return f"{start} ARI {label['ari']:.3f}, purity {label['purity']:.3f}{scope}"


def selection_cells(selection: Summary) -> list[list[str]]:
    """The table of candidates, under its headings."""
    marks = {selection["runner_up"]: "runner-up", selection["best"]: "chosen"}
    rows = [
        [*(_score_text(key, x) for key, x in row.items()), marks.get(row["k"], "")]
        for row in selection["table"]
    ]
    return [[*selection["table"][0], ""], *rows]


def _score_text(key: str, value: float | None) -> str:
    if value is None:
        return "-"
    if key == "smallest":
        return f"{value:.1%}" if value >= 0.0005 else "<0.1%"
    formats = {"k": "d", "bic": ",.1f", "variance_ratio": ",.1f", "stability": ".2f"}
    return format(value, formats.get(key, ".3f"))


def _selection_lines(selection: Summary) -> Iterator[Line]:
    yield Line("bold", selection["heading"])
    cells = selection_cells(selection)
    for text, (*_, mark) in zip(aligned([row[:-1] for row in cells]), cells, strict=True):
        yield Line("bold" if mark == "chosen" else None, f"  {text}  {mark}".rstrip())
    for text in selection["verdict"]:
        yield Line(None if selection["structure"] != "none" else "yellow", text)


def _method_text(summary: Summary) -> str:
    power = "" if summary["p"] is None else f" (p = {summary['p']:g})"
    roles = {column["role"] for column in summary["columns"].values()}
    scale = _SCALES[summary["scale"]]
    if summary["method"] == "kmodes" or summary["metric"] == "hamming":
        scale = "put in bins"
    elif summary["variant"] == "monothetic":
        scale = _SCALES["standard"]
    elif summary["metric"] == "gower" and summary["scale"] != "rank":
        scale = "divided by their ranges"
    parts = (
        summary["method"] + (f" ({summary['variant']})" if summary["variant"] else ""),
        summary["linkage"] and f"{summary['linkage']} linkage",
        summary["covariance_type"] and f"{summary['covariance_type']} covariances",
        summary["metric"] and f"{summary['metric']} distance{power}",
        summary["height"] is not None and f"cut at {summary['height']:g}",
        "eps" in summary and f"eps {summary['eps']:.3g}",
        "min_cluster_size" in summary
        and f"clusters of {summary['min_cluster_size']:,} rows or more",
        "min_samples" in summary and f"min samples {summary['min_samples']:,}",
        summary["n_init"] and _counted(summary["n_init"], "start"),
        summary["seed"] is not None and f"seed {summary['seed']}",
        "numeric" in roles and f"numbers {scale}",
    )
    return ", ".join(str(part) for part in parts if part)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


@cache
def templates() -> Any:
    """The package's HTML, in which every value is escaped."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    loader = PackageLoader("gpuclust", ".")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    texts = (headline, facts, size_text, trait_texts, outcome_texts, typical_text, agreement_text)
    more = (selection_cells, stability_verdict, extreme_texts, example_texts, topic_tree)
    environment.globals.update({text.__name__: text for text in (*texts, *more)})
    return environment
