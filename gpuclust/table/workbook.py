"""The sheets that follow the rows in a workbook: the segments, their profile and the settings."""

import math
from typing import Any

from gpuclust import __version__
from gpuclust.io.source import RESULT_SHEETS
from gpuclust.io.writing import Percentage, Sheets
from gpuclust.table.dates import date_text
from gpuclust.table.display import Summary, agreement_text, facts, headline, outcome_texts
from gpuclust.table.profile import Profile
from gpuclust.table.topics.wording import example_texts


def result_sheets(summary: Summary, profile: Profile, source: str) -> Sheets:
    sheets = _segments(summary, profile), _figures(summary, profile), _settings(summary, source)
    return dict(zip(RESULT_SHEETS, sheets, strict=True))


def _segments(summary: Summary, profile: Profile) -> list[list[Any]]:
    """Columns that no segment fills are left out."""
    records = [
        {
            "cluster": segment["cluster"],
            "name": segment.get("name"),
            "rows": segment["rows"],
            "share": Percentage(segment["share"]),
            "stability": segment.get("stability"),
            "rule": segment["rule"],
            "traits": "\n".join(trait["text"] for trait in segment["traits"]),
            "words": ", ".join(segment.get("words", ())),
            "typical rows": "\n".join(example_texts(segment) if "words" in segment else ()),
            "not clustered on": "\n".join(outcome_texts(segment, summary["label"])),
        }
        for segment in profile.records
    ]
    filled = [key for key in records[0] if any(own[key] not in (None, "") for own in records)]
    return [filled, *([record[key] for key in filled] for record in records)]


def _figures(summary: Summary, profile: Profile) -> list[list[Any]]:
    figures = profile.figures
    headings = [f"cluster {name}" if name.isdecimal() else name for name in figures.columns]
    kinds = {
        f"{statistic} {name}": _as_date if "date" in column else float
        for name, column in summary["columns"].items()
        for statistic in ("median", "mean")
    }
    lines: list[list[Any]] = [["figure", *headings]]
    for name, values in zip(figures.index, figures.to_numpy().tolist(), strict=True):
        lines.append([name, *map(kinds.get(name, Percentage), values)])
    return lines


def _as_date(days: float) -> str | None:
    return None if math.isnan(days) else date_text(days)


def _settings(summary: Summary, source: str) -> list[list[Any]]:
    lines: list[list[Any]] = [
        ["setting", "value"],
        ["Input", source],
        ["Result", headline(summary)],
    ]
    lines += map(list, facts(summary))
    if summary["selection"]:
        lines.append(["Choice of k", " ".join(summary["selection"]["verdict"])])
    if summary["label"]:
        lines.append(["Agreement", agreement_text(summary)])
    lines += (["Warning", text] for text in summary["warnings"])
    lines += [["Version", f"gpuclust {__version__}"], []]
    treatment = summary.get("treatment") or {}
    for name, column in summary["columns"].items():
        parts = f"{column['role']} ({column['reason']})", *treatment.get(name, ())
        lines.append([f"Column {name}", "; ".join(parts)])
    return lines
